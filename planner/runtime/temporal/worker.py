"""The Temporal worker and its activities, which prove plans and make the calls to peers and functions."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import lru_cache, partial
from typing import TypeVar

from msgspec.structs import replace
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from planner.model.diagnostics import DylogError
from planner.runtime.connection_setup import Setup, connect, require_complete
from planner.runtime.core.effects import LocalEffects
from planner.runtime.journal import entries, plan_runner_codec
from planner.runtime.reverify import prove
from planner.runtime.temporal.connection import AttemptOutput, Capabilities, JobInput, decode
from planner.runtime.temporal.workflow import HEARTBEAT_TIMEOUT, Conversation

T = TypeVar("T")
_HEARTBEAT_INTERVAL = HEARTBEAT_TIMEOUT / 5
_MAX_ACTIVITIES = 2_000  # each conversation that polls a peer holds one


class WorkerActivities:
    """Tokens and functions stay on the worker; a conversation brings at most addresses."""

    def __init__(self, setup: Setup, timeout: float) -> None:
        self._setup, self._functions = setup, setup.functions()
        self._effects_by_urls: dict[frozenset[tuple[str, str]], LocalEffects] = {}
        self._prove: Callable[..., object] = lru_cache(maxsize=64)(partial(prove, timeout=timeout))
        self._prover = ThreadPoolExecutor(1)
        self._effects({})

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
            effects = self._effects(setup.urls)
            capabilities.peers, capabilities.actions = list(effects.peers), list(effects.actions)
            self._prove(role.plan)
            require_complete(role.plan, effects)
        except DylogError as error:
            capabilities.problems = [f"on the worker, {diagnostic.message}" for diagnostic in error.diagnostics]
        return entries.encode(capabilities)

    @activity.defn(name="dylog.repeatable")
    async def repeatable(self, written: bytes) -> bool:
        job_input = decode(written, JobInput)
        return await self._effects(job_input.urls).repeatable(job_input.job)

    @activity.defn(name="dylog.attempt")
    async def attempt(self, written: bytes) -> bytes:
        job_input = decode(written, JobInput)
        return entries.encode(
            AttemptOutput(await _with_heartbeats(self._effects(job_input.urls).attempt(job_input.job)))
        )

    async def close(self) -> None:
        for effects in self._effects_by_urls.values():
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
    return Worker(
        client,
        task_queue=queue,
        workflows=[Conversation],
        activities=[activities.capabilities, activities.repeatable, activities.attempt],
        workflow_task_executor=ThreadPoolExecutor(1),  # conversations share roles, which remember their moves
        debug_mode=True,  # otherwise two seconds spent reading a large plan count as a deadlock
        max_concurrent_activities=_MAX_ACTIVITIES,
        max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=HEARTBEAT_TIMEOUT,
    )
