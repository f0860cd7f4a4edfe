"""One conversation as a Temporal workflow. Temporal replays this code, so it reads no clock and no file itself."""

from __future__ import annotations

import math
from collections.abc import Collection
from datetime import timedelta
from functools import lru_cache

from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from planner.model.diagnostics import DylogError
from planner.runtime.core.conversation import Wait
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.engine import manual_resolution
from planner.runtime.engine.engine import Engine
from planner.runtime.journal import entries, plan_runner_codec
from planner.runtime.result import result_of
from planner.runtime.temporal.connection import AttemptOutput, Capabilities, JobInput, Progress, Start, decode

HEARTBEAT_TIMEOUT = timedelta(seconds=10)  # after which a worker is taken for dead
_DAY = timedelta(days=1)
_MAX_START_BYTES = 1_900_000  # Temporal takes no payload over 2 MiB
_unpack = lru_cache(maxsize=256)(plan_runner_codec.unpack)


class ActivityEffects:
    """Makes each call as an activity. The engine decides what is tried again, never Temporal."""

    def __init__(self, urls: dict[str, str]) -> None:
        self.peers: Collection[str] = ()
        self.actions: Collection[str] = ()
        self.in_flight = 0  # polls do not count: one that is dropped is made again
        self.held_back: list[Job] = []
        self.may_continue_as_new = True
        self._urls = urls

    @property
    def should_continue_as_new(self) -> bool:
        return self.may_continue_as_new and not self.in_flight and workflow.info().is_continue_as_new_suggested()

    async def capabilities(self, role: bytes) -> list[str]:
        written = await workflow.execute_activity(
            "dylog.survey", role, start_to_close_timeout=_DAY, heartbeat_timeout=HEARTBEAT_TIMEOUT
        )
        capabilities = decode(written, Capabilities)
        self.peers, self.actions = capabilities.peers, capabilities.actions
        return capabilities.problems

    async def repeatable(self, job: Job) -> bool:
        job_input = entries.encode(JobInput(job, self._urls))
        return bool(
            await workflow.execute_local_activity(
                "dylog.repeatable", job_input, start_to_close_timeout=HEARTBEAT_TIMEOUT
            )
        )

    async def attempt(self, job: Job) -> Receipt | Failure:
        if self.should_continue_as_new:
            self.held_back.append(job)
            await workflow.wait_condition(lambda: not self.may_continue_as_new)
        self.in_flight += job.kind != "poll"
        try:
            written = await workflow.execute_activity(
                "dylog.attempt",
                entries.encode(JobInput(job, self._urls)),
                start_to_close_timeout=365 * _DAY,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except ActivityError:
            return Failure("doubt", "its worker stopped")
        finally:
            self.in_flight -= job.kind != "poll"
        return decode(written, AttemptOutput).result

    async def close(self) -> None:
        pass


@workflow.defn(name="dylog.conversation", sandboxed=False)
class Conversation:
    """It stays open while it is stalled or in doubt, until `dylog resume` resolves that."""

    @workflow.init
    def __init__(self, written: bytes) -> None:
        self._start = start = decode(written, Start)
        role, setup = _unpack(start.role)
        self._effects, self._ready = ActivityEffects(setup.urls), False
        self._engine = Engine(self._effects, clock=workflow.time, max_poll_interval=300, listening=True)
        self._engine.patience = math.inf if start.patience is None else start.patience
        self._past = start.past or [(workflow.time(), entries.Opened(start.seed))]
        self._driver = self._engine.restore(role, start.conversation, self._past, traced=True)
        self._engine.on_entry = self._append_entry

    def _append_entry(self, time: float, entry: entries.Entry) -> None:
        if isinstance(entry, entries.Missed) and isinstance(self._past[-1][1], entries.Began):
            self._past.pop()  # a peer that is down for weeks must not fill the past
        else:
            self._past.append((time, entry))

    @workflow.run
    async def run(self, written: bytes) -> bytes:
        problems = await self._effects.capabilities(self._start.role)
        if problems and len(self._past) == 1:
            return entries.encode(Progress("broken", problems=problems))
        self._ready = True
        self._driver.resume()
        while True:
            await workflow.wait_condition(lambda: self._is_over() or self._can_continue_as_new())
            if self._is_over():
                break
            self._continue_as_new()
        await self._engine.until_stopped(self._driver)
        await workflow.wait_condition(workflow.all_handlers_finished)
        return self._progress()

    def _is_over(self) -> bool:
        return self._driver.durable.finished or self._engine.failure is not None

    def _can_continue_as_new(self) -> bool:
        is_idle = self._effects.held_back or isinstance(self._driver.durable.state.order, Wait)
        is_open = self._driver.status == "open" and workflow.all_handlers_finished()
        return bool(is_idle) and is_open and self._effects.should_continue_as_new

    def _continue_as_new(self) -> None:
        """Temporal bounds a workflow's history, so a long conversation hands its entries on to a new one."""
        untried = [(workflow.time(), entries.Missed())] if self._driver.current_job in self._effects.held_back else []
        written = entries.encode(replace(self._start, past=self._past + untried))
        if len(written) <= _MAX_START_BYTES:
            workflow.continue_as_new(written)
        self._effects.may_continue_as_new = False

    def _progress(self) -> bytes:
        result = result_of(self._driver)
        return entries.encode(Progress(result.status, result.trace, result.reason, set_aside=result.set_aside))

    @workflow.query
    def progress(self) -> bytes:
        return self._progress()

    @workflow.query
    def role(self) -> bytes:
        return self._start.role

    @workflow.update
    async def rule(self, written: bytes) -> list[str]:
        """Gives the reasons why the resolution cannot be taken."""
        await workflow.wait_condition(lambda: self._ready)
        driver, resolution = self._driver, decode(written, manual_resolution.Resolution)
        if driver.status == "stalled":
            await self._effects.capabilities(self._start.role)  # a worker may have been given what was missing
        try:
            manual_resolution.apply_resolution(driver, resolution)
        except DylogError as error:
            return [diagnostic.message for diagnostic in error.diagnostics]
        self._engine.reopen(driver)
        driver.advance()
        return []
