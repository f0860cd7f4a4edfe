"""Holds conversations on an event loop, and gives each the journal, the clock and the world."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from planner.model.logic.printing import show
from planner.model.logic.terms import Struct, Term
from planner.runtime import limits
from planner.runtime.core.conversation import Command
from planner.runtime.core.effects import Effects
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.durable_state import DurableState
from planner.runtime.engine.simulated_peers import SimulatedPeer
from planner.runtime.journal import entries

if TYPE_CHECKING:
    from planner.runtime.journal.store import ConversationLog, Journal

_GRACE_SECONDS = 2  # seconds that an ended conversation waits for its overdue messages


@dataclass(eq=False, repr=False)
class Engine:
    """`patience` is for how many seconds a peer that cannot be reached is tried. With `detach`, a conversation is
    left in the journal as soon as it has to wait. `callers` fetch their messages, so they need no address.
    """

    effects: Effects
    journal: Journal | None = None
    simulated_peer: SimulatedPeer | None = None
    observer: Callable[[Driver, Command], None] | None = None
    on_entry: Callable[[float, entries.Entry], None] | None = None  # in place of a journal
    on_stop: Callable[[Driver], None] | None = None
    warn: Callable[[Driver, str], None] = lambda driver, text: None
    clock: Callable[[], float] = field(default_factory=lambda: time.time)
    max_poll_interval: float = limits.HOLD  # seconds from one poll to the next, once a wait has grown long
    patience: float = limits.PATIENCE
    listening: bool = False
    detach: bool = False
    callers: Collection[Term] = ()
    open: dict[str, Driver] = field(default_factory=dict)
    opened_by: Counter[Term | None] = field(default_factory=Counter)
    failure: BaseException | None = None
    _tasks: dict[asyncio.Task[None], None] = field(default_factory=dict)
    _failed: asyncio.Event = field(default_factory=asyncio.Event)

    def begin(
        self, role: PlanRunner, conversation: str, opener: Struct | None = None, seed: str | None = None
    ) -> Driver:
        """The conversation does not move until it is advanced. One that has an `opener` is served."""
        opened, now = entries.Opened(seed or secrets.token_hex(16), served=opener is not None), self.clock()
        log = self.journal.new_log(role, conversation, opened.served, now) if self.journal else None
        if log:
            log.append(now, opened)
        return self._register(DurableState(role, conversation, opened, now, traced=opener is None), log, opener)

    def restore(
        self,
        role: PlanRunner,
        conversation: str,
        past: Sequence[entries.Timed],
        log: ConversationLog | None = None,
        traced: bool = False,
    ) -> Driver:
        durable = replay(role, conversation, past, traced)
        return self._register(durable, log, next(iter(durable.credentials), None))

    def _register(self, durable: DurableState, log: ConversationLog | None, opener: Term | None) -> Driver:
        driver = Driver(self, durable, log)
        driver.opener = opener
        self.reopen(driver)
        return driver

    def reopen(self, driver: Driver) -> None:
        if driver.durable.state.id not in self.open:
            self.open[driver.durable.state.id] = driver
            self.opened_by[driver.opener] += 1
            driver.status, driver.reason = "open", None

    def stopped(self, driver: Driver) -> None:
        del self.open[driver.durable.state.id]
        self.opened_by[driver.opener] -= 1
        if not self.opened_by[driver.opener]:
            del self.opened_by[driver.opener]
        if driver.log:
            driver.log.mark("open" if driver.status == "waiting" else driver.status)
        if self.on_stop:
            self.on_stop(driver)

    def reaches(self, peer: Term) -> bool:
        return bool(self.effects.peers) and isinstance(peer, Struct) and show(peer) in self.effects.peers

    async def synced(self) -> None:
        if self.failure:
            raise self.failure
        if self.journal:
            await self.journal.synced()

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
        for driver in self.open.values():
            driver.wake()

    async def until_failure(self) -> None:
        await self._failed.wait()
        await self.synced()

    async def until_stopped(self, driver: Driver) -> None:
        """Returns when the conversation has stopped, and that is in the journal."""
        while driver.status == "open" and not self.failure:
            await driver.changed()
        until = self.clock() + _GRACE_SECONDS
        while driver.jobs_in_flight and not self.failure and self.clock() < until:
            await driver.changed(max(until - self.clock(), 0.01))
        for job in driver.durable.overdue.values():
            message = driver.durable.state.role.mask.message(job.message.term)
            self.warn(driver, f"{message} was never acknowledged; it may or may not have arrived")
        await self.synced()

    async def close(self) -> None:
        self.failure = self.failure or asyncio.CancelledError()
        for driver in self.open.values():
            driver.suspend()
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.effects.close()


def replay(role: PlanRunner, conversation: str, past: Sequence[entries.Timed], traced: bool) -> DurableState:
    (started, opened), *rest = past
    assert isinstance(opened, entries.Opened)
    durable = DurableState(role, conversation, opened, started, traced)
    for when, entry in rest:
        durable.apply(entry, when)
    return durable
