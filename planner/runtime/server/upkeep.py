"""What a server does between requests: expiry, pruning, and dealing with what other processes leave in the journal."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from planner.runtime import limits
from planner.runtime.core.conversation import Failed, Wait
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.resolution_requests import answer_requests
from planner.runtime.journal.database import Outage
from planner.runtime.journal.maintenance import prune
from planner.runtime.server.serving import ServingDispatcher

_TICK_SECONDS = 0.5
_LONGEST_PAUSE = 60  # seconds between two looks for what is old


@dataclass(frozen=True)
class Policy:
    """In seconds, where None is for ever."""

    max_open: int = limits.OPEN_CONVERSATIONS
    grace: float = limits.SHUTDOWN_SECONDS
    expire_after: float | None = None
    retain: float | None = None
    forget_ids_after: float | None = None


def start_upkeep(dispatcher: ServingDispatcher, policy: Policy, on_pruned: Callable[[int], None]) -> None:
    engine = dispatcher.engine
    if policy.expire_after is not None:
        engine.spawn(_expire(engine, policy.expire_after))
    if engine.journal:
        engine.spawn(_follow_journal(dispatcher))
        if policy.retain is not None:
            engine.spawn(_prune(engine, policy.retain, policy.forget_ids_after, on_pruned))


async def _is_running_after_pause(engine: Engine, age: float = 0) -> bool:
    await asyncio.sleep(min(max(age / 10, _TICK_SECONDS), _LONGEST_PAUSE))
    return not engine.stopping


async def _expire(engine: Engine, seconds: float) -> None:
    """A wait with an `after` has a limit of its own."""
    while await _is_running_after_pause(engine, seconds):
        if engine.journal and engine.journal.outage:
            continue
        began_before = engine.clock() - seconds
        for driver in [each for each in engine.open.values() if each.durable.since < began_before]:
            durable = driver.durable
            if isinstance(durable.state.order, Wait) and durable.deadline is None and not driver.jobs_in_flight:
                driver.record(Failed(f"it expired after {seconds:,.10g} s of waiting"))
                driver.advance()


async def _follow_journal(dispatcher: ServingDispatcher) -> None:
    engine, journal = dispatcher.engine, dispatcher.engine.journal
    assert journal
    while await _is_running_after_pause(engine):
        with suppress(Outage):
            if not journal.outage:
                dispatcher.forget_removed()
                for problem in dispatcher.adopt_orphans():
                    engine.warn(problem.diagnostics[0].message)
                answer_requests(journal, lambda name: engine.open.get(name) or dispatcher.known.get(name))


async def _prune(engine: Engine, seconds: float, forget_after: float | None, on_pruned: Callable[[int], None]) -> None:
    assert engine.journal
    while await _is_running_after_pause(engine, seconds):
        with suppress(Outage):
            for count in prune(engine.journal, seconds, forget_after):
                on_pruned(count)
                await asyncio.sleep(0)
