"""What the drivers of one engine share: the journal, the clock, the transports and the tasks on the event loop."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from planner.model.logic.terms import Struct, Term, show
from planner.runtime import limits
from planner.runtime.core.conversation import Command, State
from planner.runtime.core.effects import Effects
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.simulated_peers import SimulatedPeer
from planner.runtime.journal import entries

if TYPE_CHECKING:
    from planner.runtime.journal.store import Journal

Observer: TypeAlias = Callable[[State, Command], None]


@dataclass(eq=False, repr=False)
class DriverContext:
    """It is fail-stop: after an error in any task or timer, `synced` raises that error, so nothing more leaves."""

    effects: Effects
    journal: Journal | None = None
    simulated_peer: SimulatedPeer | None = None  # plays whatever has no address or function
    observer: Observer | None = None
    on_entry: Callable[[float, entries.Entry], None] | None = None  # in place of a journal
    warn: Callable[[str], None] = lambda text: None
    clock: Callable[[], float] = field(default_factory=lambda: time.time)
    max_poll_interval: float = limits.HOLD  # seconds from one poll to the next, once a wait has grown long
    patience: float = limits.PATIENCE  # seconds for which a peer that cannot be reached is tried
    listening: bool = False  # whether messages can come in without being polled for
    detach: bool = False  # whether a conversation stops, and stays in the journal, as soon as it has to wait
    callers: Collection[Term] = ()  # agents that fetch their messages, and so need no address
    self_timed: Collection[str] = ()  # peers whose transport itself ends a request at the plan's timeout
    stopping: bool = False  # whether the process is shutting down, so that no further attempt begins
    earlier_effects: dict[PlanRunner, Effects] = field(default_factory=dict)  # for the plans of earlier servers
    failure: BaseException | None = None
    _tasks: dict[asyncio.Task[None], None] = field(default_factory=dict)
    _failed: asyncio.Event = field(default_factory=asyncio.Event)

    def effects_for(self, role: PlanRunner) -> Effects:
        """A plan holds the descriptions of its services, which say how a call is made and whether it has a key."""
        return self.earlier_effects.get(role, self.effects)

    def reaches(self, peer: Term) -> bool:
        return bool(self.effects.peers) and isinstance(peer, Struct) and show(peer) in self.effects.peers

    async def synced(self, through_outage: bool = True) -> None:
        """Returns once all that has been recorded is on disk."""
        if self.failure:
            raise self.failure
        if self.journal:
            await self.journal.synced(through_outage)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.get_running_loop().create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._task_done)

    def later(self, seconds: float, callback: Callable[[Any], None], argument: object) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, self._guarded, callback, argument)

    def _guarded(self, callback: Callable[[Any], None], argument: object) -> None:
        try:
            callback(argument)
        except Exception as error:
            self.fail(error)

    def _task_done(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """What is in memory may now be ahead of the journal, so nothing more may leave."""
        self.failure = self.failure or error
        self._failed.set()

    async def until_failure(self) -> None:
        await self._failed.wait()
        await self.synced()
