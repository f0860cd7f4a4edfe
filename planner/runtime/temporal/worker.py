"""The Temporal worker and its activities, which prove plans and make the calls to peers and functions."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import lru_cache, partial
from typing import TypeVar

from msgspec.structs import replace
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from planner.importers.arazzo import binding_of
from planner.importers.services import services_of
from planner.model.diagnostics import DylogError
from planner.model.plans.graph import Plan
from planner.runtime.connection_setup import Setup, connect, require_complete
from planner.runtime.core.effects import Failure, LocalEffects
from planner.runtime.journal import entries, plan_runner_codec
from planner.runtime.reverify import prove
from planner.runtime.temporal.connection import (
    MAX_PAYLOAD_BYTES,
    AttemptOutput,
    Capabilities,
    JobInput,
    Subscription,
    decode,
)
from planner.runtime.temporal.webhooks import Router, Routers
from planner.runtime.temporal.workflow import HEARTBEAT_TIMEOUT, Conversation
from planner.runtime.webhooks.reader import WebhookReader, webhook_readers

T = TypeVar("T")
_HEARTBEAT_INTERVAL = HEARTBEAT_TIMEOUT / 5
_MAX_ACTIVITIES = 2_000  # each conversation that polls a peer holds one


class WorkerActivities:
    """Tokens and functions stay on the worker; a conversation brings at most addresses."""

    def __init__(self, setup: Setup, timeout: float, warn: Callable[[str], None]) -> None:
        self._setup, self._functions, self._warn = setup, setup.functions(), warn
        self._effects_by_urls: dict[frozenset[tuple[str, str]], LocalEffects] = {}
        self._effects_by_plan: dict[str, LocalEffects] = {}
        self._prove: Callable[..., object] = lru_cache(maxsize=64)(partial(prove, timeout=timeout))
        self._readers = lru_cache(maxsize=64)(lambda plan: self.readers([plan]))
        self._prover = ThreadPoolExecutor(1)
        self.routers: Routers | None = None  # once it is connected
        self._effects({})

    def readers(self, plans: Sequence[Plan]) -> dict[str, WebhookReader]:
        return webhook_readers(self._setup.peers(), plans, True, self._warn)

    def _connect_plan(self, packed: bytes) -> str:
        """A workflow or a service has transports that are made from its plan. Gives their name."""
        if (digest := plan_runner_codec.digest_without_inputs(packed)) not in self._effects_by_plan:
            plan, setup, _ = plan_runner_codec.unpack_plan(packed)
            own = self._setup.for_plan(plan)
            peers = replace(own, urls=own.urls | setup.urls).peers()
            effects = connect(peers, self._functions, True, plan, setup.declared_servers, self._warn)
            self._effects_by_plan.setdefault(digest, effects)
        return digest

    async def _effects_for(self, job_input: JobInput) -> LocalEffects | None:
        if not job_input.plan:
            return self._effects(job_input.urls)
        if job_input.role and job_input.plan not in self._effects_by_plan:
            try:
                await asyncio.to_thread(self._connect_plan, job_input.role)
            except DylogError as error:  # with no transports, the step stalls
                self._warn(error.diagnostics[0].message)
                return LocalEffects({}, {})
        return self._effects_by_plan.get(job_input.plan)

    def _effects(self, urls: dict[str, str]) -> LocalEffects:
        key = frozenset(urls.items())
        if key not in self._effects_by_urls:
            peers = replace(self._setup, urls=self._setup.urls | urls).peers()
            self._effects_by_urls[key] = connect(peers, self._functions, threaded=True)
        return self._effects_by_urls[key]

    @activity.defn(name="dylog.survey")
    async def capabilities(self, role: bytes) -> bytes:
        return await _with_heartbeats(
            asyncio.get_running_loop().run_in_executor(self._prover, self._capabilities, role)
        )

    def _capabilities(self, packed: bytes) -> bytes:
        capabilities = Capabilities()
        try:
            role, setup = plan_runner_codec.unpack(packed)
            if binding_of(role.plan.theory) or services_of(role.plan.theory):
                capabilities.plan = self._connect_plan(packed)
            effects = self._effects_by_plan.get(capabilities.plan) or self._effects(setup.urls)
            capabilities.peers, capabilities.actions = list(effects.peers), list(effects.actions)
            capabilities.self_timed = effects.self_timed
            readers = [reader for reader in self._readers(role.plan).values() if reader.kinds]
            capabilities.has_webhooks = bool(readers)
            capabilities.matched_messages = [name for reader in readers for name in reader.matched_messages]
            self._prove(role.plan)
            require_complete(role.plan, effects)
        except DylogError as error:
            capabilities.problems = [f"on the worker, {diagnostic.message}" for diagnostic in error.diagnostics]
        return entries.encode(capabilities)

    @activity.defn(name="dylog.repeatable")
    async def repeatable(self, written: bytes) -> bool:
        job_input = decode(written, JobInput)
        effects = await self._effects_for(job_input)
        return effects is not None and await effects.repeatable(job_input.job)

    @activity.defn(name="dylog.attempt")
    async def attempt(self, written: bytes) -> bytes:
        job_input = decode(written, JobInput)
        effects = await _with_heartbeats(self._effects_for(job_input))
        result = await _with_heartbeats(effects.attempt(job_input.job)) if effects else None
        output = entries.encode(AttemptOutput(result))
        too_large = Failure("failed", f"its answer came, but Temporal carries at most {MAX_PAYLOAD_BYTES:,} bytes")
        return output if len(output) <= MAX_PAYLOAD_BYTES else entries.encode(AttemptOutput(too_large))

    @activity.defn(name="dylog.subscribe")
    async def subscribe(self, written: bytes) -> None:
        assert self.routers
        asked = decode(written, Subscription)
        plan, _, inputs = await asyncio.to_thread(plan_runner_codec.unpack_plan, asked.role)
        for reader in [reader for reader in self._readers(plan).values() if reader.kinds]:
            keys = list(reader.keys_in(asked.message.term) if asked.message else reader.keys_in_inputs(inputs))
            for key in [asked.conversation] if reader.names_conversations and not asked.message else keys:
                await self.routers.signal(plan.theory.agent, reader.name, key, "subscribe", asked.conversation.encode())

    async def close(self) -> None:
        for effects in [*self._effects_by_urls.values(), *self._effects_by_plan.values()]:
            await effects.close()


async def _with_heartbeats(work: Awaitable[T]) -> T:
    """A worker that shuts down cancels its activities. Work that goes on even so still reports its result."""
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            if not (await asyncio.wait([task], timeout=_HEARTBEAT_INTERVAL.total_seconds()))[0]:
                activity.heartbeat()
        except asyncio.CancelledError:
            task.cancel()
    return task.result()


def worker(client: Client, queue: str, activities: WorkerActivities) -> Worker:
    activities.routers = Routers(client, queue)
    return Worker(
        client,
        task_queue=queue,
        workflows=[Conversation, Router],
        activities=[activities.capabilities, activities.repeatable, activities.attempt, activities.subscribe],
        workflow_task_executor=ThreadPoolExecutor(1),  # conversations share roles, which remember their moves
        debug_mode=True,  # otherwise two seconds spent reading a large plan count as a deadlock
        max_concurrent_activities=_MAX_ACTIVITIES,
        max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=HEARTBEAT_TIMEOUT,
    )
