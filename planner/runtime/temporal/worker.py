"""A worker: it steps any conversation of its task queue, and reaches the peers and actions that it was given."""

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
from planner.runtime.core.effects import Local
from planner.runtime.journal import entries, role_codec
from planner.runtime.reverify import prove
from planner.runtime.temporal.connection import Attempted, Errand, Survey, decode
from planner.runtime.temporal.workflow import SILENCE, Conversation

T = TypeVar("T")
_HEARTBEAT = SILENCE / 5
_MOST_ACTIVITIES = 2_000  # each conversation that polls a peer holds one


class Hands:
    """The activities. Tokens and functions stay on the worker; a conversation brings at most addresses."""

    def __init__(self, setup: Setup, timeout: float) -> None:
        self._setup, self._functions = setup, setup.functions()
        self._worlds: dict[frozenset[tuple[str, str]], Local] = {}
        self._prove: Callable[..., object] = lru_cache(maxsize=64)(partial(prove, timeout=timeout))
        self._prover = ThreadPoolExecutor(1)
        self._world({})

    def _world(self, urls: dict[str, str]) -> Local:
        key = frozenset(urls.items())
        if key not in self._worlds:
            peers = replace(self._setup, urls=self._setup.urls | urls).peers()
            self._worlds[key] = connect(peers, self._functions, threaded=True)
        return self._worlds[key]

    @activity.defn(name="dylog.survey")
    async def survey(self, role: bytes) -> bytes:
        return await _beating(asyncio.get_running_loop().run_in_executor(self._prover, self._survey, role))

    def _survey(self, packed: bytes) -> bytes:
        survey = Survey()
        try:
            role, setup = role_codec.unpack(packed)
            world = self._world(setup.urls)
            survey.peers, survey.actions = list(world.peers), list(world.actions)
            self._prove(role.plan)
            require_complete(role, world)
        except DylogError as error:
            survey.problems = [f"on the worker, {diagnostic.message}" for diagnostic in error.diagnostics]
        return entries.encode(survey)

    @activity.defn(name="dylog.repeatable")
    async def repeatable(self, written: bytes) -> bool:
        errand = decode(written, Errand)
        return await self._world(errand.urls).repeatable(errand.job)

    @activity.defn(name="dylog.attempt")
    async def attempt(self, written: bytes) -> bytes:
        errand = decode(written, Errand)
        return entries.encode(Attempted(await _beating(self._world(errand.urls).attempt(errand.job))))

    async def close(self) -> None:
        for world in self._worlds.values():
            await world.close()


async def _beating(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=_HEARTBEAT.total_seconds()))[0]:
            activity.heartbeat()
        return task.result()
    finally:
        task.cancel()


def worker(client: Client, queue: str, hands: Hands) -> Worker:
    return Worker(
        client,
        task_queue=queue,
        workflows=[Conversation],
        activities=[hands.survey, hands.repeatable, hands.attempt],
        workflow_task_executor=ThreadPoolExecutor(1),  # conversations share roles, which remember their moves
        debug_mode=True,  # otherwise two seconds spent reading a large plan count as a deadlock
        max_concurrent_activities=_MOST_ACTIVITIES,
        max_heartbeat_throttle_interval=_HEARTBEAT,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=SILENCE,
    )
