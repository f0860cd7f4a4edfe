"""One conversation as a Temporal workflow. Temporal replays this code, so it reads no clock and no file itself.

A history that an earlier version wrote must still replay, so each later decision is behind `workflow.patched`.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import lru_cache

import msgspec
from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from planner.model.diagnostics import DylogError
from planner.runtime.core.conversation import Failed, Message, Send, Wait
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.engine import manual_resolution
from planner.runtime.engine.engine import Engine
from planner.runtime.journal import entries, plan_runner_codec
from planner.runtime.result import result_of
from planner.runtime.temporal.connection import (
    MAX_PAYLOAD_BYTES,
    AttemptOutput,
    Capabilities,
    JobInput,
    Progress,
    Start,
    Subscription,
    decode,
)

HEARTBEAT_TIMEOUT = timedelta(seconds=10)  # after which a worker is taken for dead
_DAY = timedelta(days=1)
_PAGE_BYTES, _REASON_CHARACTERS = 400_000, 20_000
_MOST_EVENTS, _MOST_BYTES = 45_000, 40 * 2**20  # by default Temporal terminates a workflow at 51,200, or 50 MiB
_ENTRIES_A_SECOND, _TASK_SECONDS, _MOST_TASK_SECONDS = 500, 10, 120  # for the task that replays the past
_unpack = lru_cache(maxsize=256)(plan_runner_codec.unpack)


class ActivityEffects:
    """Makes each call as an activity. The engine decides what is tried again, never Temporal."""

    def __init__(self, start: Start, urls: dict[str, str]) -> None:
        self.peers: Collection[str] = ()
        self.actions: Collection[str] = ()
        self.offered = Capabilities()
        self.in_flight = 0  # polls do not count: one that is dropped is made again
        self.held_back: list[Job] = []
        self.may_continue_as_new = True
        self._start, self._urls, self._subscribing = start, urls, 0

    @property
    def should_continue_as_new(self) -> bool:
        return (
            self.may_continue_as_new
            and not self.in_flight + self._subscribing
            and workflow.info().is_continue_as_new_suggested()
        )

    async def survey(self) -> None:
        written = await workflow.execute_activity(
            "dylog.survey", self._start.role, start_to_close_timeout=_DAY, heartbeat_timeout=HEARTBEAT_TIMEOUT
        )
        self.offered = decode(written, Capabilities)
        self.peers, self.actions = self.offered.peers, self.offered.actions

    def subscribe(self, message: Message | None) -> None:
        def done(_: object) -> None:
            self._subscribing -= 1

        if self.offered.has_webhooks and (message is None or message.term.name in self.offered.matched_messages):
            self._subscribing += 1
            written = entries.encode(Subscription(self._start.role, self._start.conversation, message))
            activity = workflow.start_activity("dylog.subscribe", written, start_to_close_timeout=3 * HEARTBEAT_TIMEOUT)
            activity.add_done_callback(done)

    def _input(self, job: Job, with_role: bool) -> bytes:
        plan = self.offered.plan
        return entries.encode(JobInput(job, self._urls, plan, self._start.role if plan and with_role else b""))

    async def repeatable(self, job: Job) -> bool:
        job_input = self._input(job, with_role=True)  # the input of a local activity is not kept in the history
        return bool(
            await workflow.execute_local_activity(
                "dylog.repeatable", job_input, start_to_close_timeout=HEARTBEAT_TIMEOUT
            )
        )

    async def attempt(self, job: Job) -> Receipt | Failure:
        await workflow.wait_condition(lambda: not self._subscribing)  # a webhook may follow the call at once
        if self.should_continue_as_new:
            self.held_back.append(job)
            await workflow.wait_condition(lambda: not self.may_continue_as_new)
        self.in_flight += job.kind != "poll"
        try:
            result = await self._attempt(self._input(job, False)) or await self._attempt(self._input(job, True))
        except ActivityError:
            return Failure("doubt", "its worker stopped")
        finally:
            self.in_flight -= job.kind != "poll"
        assert result
        return result

    async def _attempt(self, job_input: bytes) -> Receipt | Failure | None:
        if len(job_input) > MAX_PAYLOAD_BYTES:
            return Failure("failed", f"it was not sent, as Temporal carries at most {MAX_PAYLOAD_BYTES:,} bytes")
        written = await workflow.execute_activity(
            "dylog.attempt",
            job_input,
            start_to_close_timeout=365 * _DAY,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return decode(written, AttemptOutput).result

    async def close(self) -> None:
        pass


@workflow.defn(name="dylog.conversation", sandboxed=False)
class Conversation:
    """It stays open while it is stalled or in doubt, until `dylog resume` resolves that."""

    @workflow.init
    def __init__(self, written: bytes, compressed_past: bytes = b"") -> None:
        self._start = start = decode(written, Start)
        role, setup = _unpack(start.role)
        self._effects, self._ready = ActivityEffects(start, setup.urls), False
        self._webhooks, self._carries_webhooks, self._ends_at_limit = list(start.webhooks), True, True
        self._trace, self._traced = bytearray(), 0  # as JSON Lines, and how many
        self._engine = Engine(self._effects, clock=workflow.time, max_poll_interval=300, listening=True)
        self._engine.patience = math.inf if start.patience is None else start.patience
        self._engine.on_message = lambda driver, message: self._effects.subscribe(message)
        past = entries.decode_entries(zlib.decompress(compressed_past)) if compressed_past else start.past
        self._past = past or [(workflow.time(), entries.Opened(start.seed, matches_senders=start.matches_senders))]
        self._driver = self._engine.restore(role, start.conversation, self._past, traced=True)
        self._engine.on_entry = self._append_entry

    def _append_entry(self, time: float, entry: entries.Entry) -> None:
        if isinstance(entry, entries.Missed) and isinstance(self._past[-1][1], entries.Began):
            self._past.pop()  # a peer that is down for weeks must not fill the past
        else:
            self._past.append((time, entry))

    @workflow.run
    async def run(self, written: bytes, compressed_past: bytes = b"") -> bytes:
        problems = await self._survey()
        if len(self._past) == 1:
            if problems:
                return entries.encode(Progress("broken", problems=problems))
            self._effects.subscribe(None)
            if isinstance(order := self._driver.durable.state.order, Send):
                self._effects.subscribe(order.message)
        self._ready = True
        self._driver.resume()
        while True:
            await workflow.wait_condition(
                lambda: (
                    self._is_over() or bool(self._next_webhook()) or self._can_continue_as_new() or self._is_at_limit()
                )
            )
            if message := self._next_webhook():
                self._webhooks.remove(message)
                if not self._driver.durable.state.has_seen(message):
                    self._driver.deliver(message)
            elif self._is_over():
                break
            elif self._can_continue_as_new():
                self._continue_as_new()
            elif self._is_at_limit():
                self._end_at_limit()
        await self._engine.until_stopped(self._driver)
        await workflow.wait_condition(workflow.all_handlers_finished)
        return self._progress((0, 0, 0))

    async def _survey(self) -> list[str]:
        await self._effects.survey()
        self._engine.self_timed = self._effects.offered.self_timed
        return self._effects.offered.problems

    def _next_webhook(self) -> Message | None:
        return next(filter(self._driver.durable.state.has_room_for, self._webhooks), None)

    def _is_over(self) -> bool:
        return self._driver.durable.finished or self._engine.failure is not None

    def _can_continue_as_new(self) -> bool:
        is_idle = self._effects.held_back or isinstance(self._driver.durable.state.order, Wait)
        is_open = self._driver.status == "open" and workflow.all_handlers_finished()
        leaves_nothing = self._carries_webhooks or not self._webhooks
        return bool(is_idle) and is_open and leaves_nothing and self._effects.should_continue_as_new

    def _continue_as_new(self) -> None:
        """Temporal bounds a workflow's history, so a long conversation hands its entries on to a new one."""
        if self._webhooks and not workflow.patched("carry webhooks"):
            self._carries_webhooks = False
            return
        untried = [(workflow.time(), entries.Missed())] if self._driver.current_job in self._effects.held_back else []
        past, start = self._past + untried, replace(self._start, past=[], webhooks=self._webhooks)
        timeout = timedelta(seconds=min(_TASK_SECONDS + len(past) // _ENTRIES_A_SECOND, _MOST_TASK_SECONDS))
        if len(written := entries.encode(replace(start, past=past))) <= MAX_PAYLOAD_BYTES:
            workflow.continue_as_new(written, task_timeout=timeout)
        arguments = [entries.encode(start), zlib.compress(entries.encode(past))]
        if sum(map(len, arguments)) <= MAX_PAYLOAD_BYTES and workflow.patched("compress the past"):
            workflow.continue_as_new(args=arguments, task_timeout=timeout)
        self._effects.may_continue_as_new = False

    def _is_at_limit(self) -> bool:
        """Only between calls, so that none is left in doubt."""
        info, effects = workflow.info(), self._effects
        is_full = info.get_current_history_length() > _MOST_EVENTS or info.get_current_history_size() > _MOST_BYTES
        is_stuck = self._driver.status == "open" and not effects.may_continue_as_new
        return is_full and is_stuck and self._ends_at_limit and not (effects.in_flight or self._driver.attempting)

    def _end_at_limit(self) -> None:
        self._ends_at_limit = False
        if workflow.patched("end at the limit"):
            self._driver.record(Failed("it has grown too long for one workflow of Temporal"))
            self._driver.advance()

    def _progress(self, offsets: Sequence[int]) -> bytes:
        result = result_of(self._driver, skipped=self._traced)
        outputs = [result.outputs] if self._driver.durable.finished else []
        encode = msgspec.json.Encoder().encode_lines
        self._trace += encode(result.trace)
        self._traced += len(result.trace)
        texts = bytes(self._trace), encode(result.set_aside), encode(outputs)
        trace, set_aside, output = rests = [text[offset:] for text, offset in zip(texts, offsets, strict=True)]
        pages = trace[:_PAGE_BYTES], set_aside[:_PAGE_BYTES], output[:_PAGE_BYTES]
        reason = result.reason and result.reason[:_REASON_CHARACTERS]
        return entries.encode(
            Progress(result.status, reason=reason, pages=pages, has_more=max(map(len, rests)) > _PAGE_BYTES)
        )

    @workflow.query
    def progress(self, offsets: list[int]) -> bytes:
        return self._progress(offsets)

    @workflow.signal
    def webhook(self, written: bytes) -> None:
        """With nothing, a router only asks whether this conversation is still open."""
        if written:
            self._webhooks.append(decode(written, Message))

    @workflow.query
    def role(self) -> bytes:
        return self._start.role

    @workflow.update
    async def rule(self, written: bytes) -> list[str]:
        """Gives the reasons why the resolution cannot be taken."""
        await workflow.wait_condition(lambda: self._ready)
        driver, resolution = self._driver, decode(written, manual_resolution.Resolution)
        if driver.status == "stalled":
            await self._survey()  # a worker may have been given what was missing
        try:
            manual_resolution.apply_resolution(driver, resolution)
        except DylogError as error:
            return [diagnostic.message for diagnostic in error.diagnostics]
        self._engine.reopen(driver)
        driver.advance()
        return []
