"""The engine: begins and restores conversations on one event loop, and keeps track of those that are open."""

from __future__ import annotations

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, Term
from planner.runtime import limits
from planner.runtime.core.conversation import Finish, Message
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.context import DriverContext
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.durable_state import DurableState
from planner.runtime.journal import entries

if TYPE_CHECKING:
    from planner.runtime.journal.store import ConversationLog

_GRACE_SECONDS = 2  # seconds that an ended conversation waits for its overdue messages


@dataclass(eq=False, repr=False)
class Engine(DriverContext):
    on_open: Callable[[Driver], None] | None = None  # once it is begun or restored, before it moves
    on_message: Callable[[Driver, Message], None] | None = None  # one that has arrived, or is to be sent
    on_stop: Callable[[Driver], None] | None = None
    open: dict[str, Driver] = field(default_factory=dict)
    opened_by: Counter[Term | None] = field(default_factory=Counter)

    def begin(
        self,
        role: PlanRunner,
        conversation: str,
        opener: Struct | None = None,
        seed: str | None = None,
        stored_as: str | None = None,
    ) -> Driver:
        """The conversation does not move until it is advanced. One that has an `opener` is served."""
        opened = entries.Opened(seed or secrets.token_hex(16), served=opener is not None, matches_senders=True)
        now = self.clock()
        log = self.journal.new_log(role, conversation, opened.served, now, stored_as) if self.journal else None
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
        return self.adopt(replay(role, conversation, past, traced), log)

    def adopt(self, durable: DurableState, log: ConversationLog | None) -> Driver:
        return self._register(durable, log, next(iter(durable.credentials), None))

    def _register(self, durable: DurableState, log: ConversationLog | None, opener: Term | None) -> Driver:
        driver = Driver(self, durable, log, self._stopped, self.on_message)
        driver.opener = opener
        self.reopen(driver)
        if self.on_open:
            self.on_open(driver)
        return driver

    def reopen(self, driver: Driver) -> None:
        if driver.durable.state.id not in self.open:
            self.open[driver.durable.state.id] = driver
            self.opened_by[driver.opener] += 1
            driver.status, driver.reason = "open", None

    def _stopped(self, driver: Driver) -> None:
        del self.open[driver.durable.state.id]
        self.opened_by[driver.opener] -= 1
        if not self.opened_by[driver.opener]:
            del self.opened_by[driver.opener]
        if driver.log:
            driver.log.mark("open" if driver.status == "waiting" else driver.status)
        if self.on_stop:
            self.on_stop(driver)

    def fail(self, error: BaseException) -> None:
        super().fail(error)
        for driver in self.open.values():
            driver.wake()

    async def until_stopped(self, driver: Driver) -> None:
        """Returns when the conversation has stopped, and that is in the journal."""
        while driver.status == "open" and not self.failure:
            await driver.changed()
        until = self.clock() + _GRACE_SECONDS
        while driver.jobs_in_flight and not self.failure and self.clock() < until:
            await driver.changed(max(until - self.clock(), 0.01))
        for job in driver.durable.overdue.values():
            message = driver.durable.state.role.mask.message(job.message.term)
            self.warn(f"{message} was never acknowledged; it may or may not have arrived")
        await self.synced()

    def stop(self) -> None:
        """Begins nothing more."""
        self.stopping = True
        for driver in self.open.values():
            driver.suspend()

    async def close(self, grace: float | None = None) -> None:
        """Stops, and gives the calls that have left some time to end, so that they are not in doubt."""
        self.stop()
        attempts = [task for driver in self.open.values() for task in driver.attempting]
        if self.journal and not self.failure:
            with suppress(TimeoutError, DylogError):  # closing the journal reports what could not be written
                async with asyncio.timeout(limits.SHUTDOWN_SECONDS if grace is None else grace):
                    if attempts:
                        await asyncio.wait(attempts)
                    if self.journal.outage:
                        await self.synced()
        self.failure = self.failure or asyncio.CancelledError()
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for effects in (self.effects, *self.earlier_effects.values()):
            await effects.close()


def as_recorded(engine: Engine, durable: DurableState, status: str, past: Sequence[entries.Timed]) -> Driver:
    """A driver that only shows how a conversation stands. `status` is the journal's."""
    driver, order = Driver(engine, durable, None, lambda _: None), durable.state.order
    if isinstance(order, Finish):
        driver.status = "completed" if order.reason is None else "broken"
        driver.reason = order.reason and durable.state.role.mask.scrub(order.reason)
    elif status in ("stalled", "in_doubt"):
        driver.status = "stalled" if status == "stalled" else "in_doubt"
        driver.reason = next((entry.reason for _, entry in reversed(past) if isinstance(entry, entries.Halted)), None)
    return driver


def replay(role: PlanRunner, conversation: str, past: Sequence[entries.Timed], traced: bool) -> DurableState:
    (started, opened), *rest = past
    assert isinstance(opened, entries.Opened)
    durable = DurableState(role, conversation, opened, started, traced)
    for when, entry in rest:
        durable.apply(entry, when)
    return durable
