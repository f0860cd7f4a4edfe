"""Keeps the conversations of one query: begins them, takes them up from the journal, and says how they stand.

Each has inputs of its own, and goes on under the plan that it began with. Proofs and replays run in threads, so that
the event loop goes on. A conversation that halts is released, so that any process can settle it.
"""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from planner.analysis.recursion import deep_recursion
from planner.language.static.secret_places import secret_places
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Term, quote, show
from planner.model.plans.graph import Plan
from planner.model.semantics.masking import SecretPlaces
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import LocalEffects
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.embedded.telemetry import ObservedEffects, log
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.durable_state import DurableState
from planner.runtime.engine.engine import Engine, as_recorded, replay
from planner.runtime.engine.manual_resolution import Resolution, apply_resolution, entries_for
from planner.runtime.engine.resolution_requests import answer_requests
from planner.runtime.journal import entries, plan_runner_codec
from planner.runtime.journal.database import Outage
from planner.runtime.journal.store import Journal, Row
from planner.runtime.result import Result, result_of
from planner.runtime.webhooks.inbox import SWEEP_SECONDS, Inbox
from planner.runtime.webhooks.reader import WebhookReader
from planner.runtime.wire.envelope import CONVERSATION_ID

_HALTED, _ENDED = ("stalled", "in_doubt"), ("completed", "broken")
_POLL_SECONDS = 0.2  # for the end of a conversation that another process has


class ProvedPlan(NamedTuple):
    """With the engine whose transports were made for it."""

    plan: Plan
    secrets: SecretPlaces
    engine: Engine

    @staticmethod
    def of(plan: Plan, engine: Engine) -> ProvedPlan:
        return ProvedPlan(plan, secret_places(plan.theory, plan.query), engine)

    @deep_recursion()
    def role(self, inputs: Mapping[str, Term]) -> PlanRunner:
        return PlanRunner(self.plan, inputs, self.secrets)


class Host:
    """`prove` blocks. It gets the plans of earlier processes; `current` is stored as `packed`."""

    def __init__(
        self,
        journal: Journal,
        current: ProvedPlan,
        packed: bytes,
        readers: Mapping[str, WebhookReader],
        prove: Callable[[Plan], ProvedPlan],
    ) -> None:
        self._journal, self._current, self._prove = journal, current, prove
        self._agent, self._query = show(current.plan.theory.agent), current.plan.query.name
        self._name = journal.store_plan(packed)
        self._plans = {self._name: current}
        self._refused: dict[str, DylogError] = {}  # the earlier plans that could not be proved
        self._known: WeakValueDictionary[str, Driver] = WeakValueDictionary()  # open here, or recently ended
        self._recent: deque[Driver] = deque(maxlen=limits.RECENT_CONVERSATIONS)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._is_closing = False
        current.engine.journal = journal
        self.inbox = Inbox(current.engine, current.plan.theory.agent, readers, self)
        self._attach(current.engine)

    async def open(self) -> None:
        """Proves the earlier plans that are still followed, so that their kinds of webhook are known from the start."""
        rows = list(filter(self._is_ours, self._journal.rows(unfinished=True)))
        for name in {str(row.embedded_plan) for row in rows}:
            with suppress(DylogError):  # it is logged for each conversation
                await self._plan(name)
        self._journal.be_patient(_log_outage)
        self._current.engine.spawn(self._recover([row for row in rows if row.status in _HALTED]))

    def _attach(self, engine: Engine) -> None:
        assert isinstance(engine.effects, LocalEffects)
        engine.effects = ObservedEffects(engine.effects.peers, engine.effects.actions)
        engine.journal, engine.on_stop, engine.listening = self._journal, self._stopped, True
        self.inbox.watch(engine)
        engine.spawn(self._stop_all_on_failure(engine))

    async def _stop_all_on_failure(self, engine: Engine) -> None:
        try:
            await engine.until_failure()
        except Exception as error:
            log.critical("the runtime has failed, and sends nothing more until it is restarted: %s", _safe_text(error))
            for proved in self._plans.values():
                proved.engine.fail(error)

    def check(self) -> None:
        if self._is_closing:
            raise DylogError("the runtime has stopped")
        if isinstance(failure := self._current.engine.failure, BaseException):
            raise DylogError(f"the runtime has failed: {_safe_text(failure)}") from failure

    def require_writable(self) -> None:
        """A call is refused before it changes anything. One that an outage overtakes waits for its end."""
        if why := self._journal.outage:
            raise Outage(f"cannot use the journal `{self._journal.path}` for now: {why}")

    async def close(self) -> None:
        self._is_closing = True
        await asyncio.gather(*[proved.engine.close() for proved in self._plans.values()])

    async def start(self, conversation: str, inputs: Mapping[str, Term]) -> None:
        self.require_writable()
        role, packed = self._current.role(inputs), plan_runner_codec.pack_inputs(inputs)
        self._forget_removed()
        known = self._known.get(conversation)
        row = known.log.row if known and known.log else self._journal.reserve(conversation, self._agent)
        if row is None:
            self._begin(role, conversation, packed).advance()
        elif not self._is_ours(row):
            raise DylogError(f"the journal already has a conversation {conversation}, of another query or command")
        elif self._journal.stored(row.role) != packed:
            raise DylogError(f"conversation {conversation} was started with other inputs")
        await self._journal.synced(through_outage=True)

    def _begin(self, role: PlanRunner, conversation: str, packed_inputs: bytes) -> Driver:
        name = self._journal.store_inputs(self._name, packed_inputs)
        log.info("conversation %s: started", conversation)
        driver = self._known[conversation] = self._current.engine.begin(role, conversation, stored_as=name)
        return driver

    def open_for(self, conversation: str, message: Message) -> Driver | None:
        if self._current.plan.theory.inputs or not CONVERSATION_ID.match(conversation):
            return None
        role = self._current.role({})
        if not role.starts_with(message.term):
            return None
        return self._begin(role, conversation, plan_runner_codec.pack_inputs({}))

    def _is_ours(self, row: Row) -> bool:
        return row.embedded_plan is not None and (row.agent, row.query) == (self._agent, self._query)

    def _row(self, conversation: str) -> Row:
        if row := next(filter(self._is_ours, self._journal.rows(conversation)), None):
            return row
        raise DylogError(f"the journal has no conversation {quote(conversation)} of {self._query}")

    async def find(self, conversation: str) -> Driver | None:
        if driver := self._known.get(conversation):
            return driver
        rows = [row for row in self._journal.rows(conversation) if self._is_ours(row) and row.status not in _HALTED]
        return await self._take_up(rows[0]) if rows else None

    async def _recover(self, halted: list[Row]) -> None:
        """What has halted is tried once more, since its cause may have been mended before this start."""
        while True:
            with suppress(Outage):
                for row in [*self._journal.abandoned(self._agent, self._query), *halted]:
                    self.require_writable()
                    await self._take_up(row)
                    await asyncio.sleep(0)
                halted = []
                answer_requests(self._journal, self._known.get)
                self._forget_removed()
            await asyncio.sleep(SWEEP_SECONDS)

    def _forget_removed(self) -> None:
        for driver in list(self._recent) if self._journal.has_new_removals() else ():
            if driver.log and self._journal.is_removed(driver.log.number):
                self._recent.remove(driver)
                self._known.pop(driver.log.id, None)

    async def _take_up(self, row: Row) -> Driver | None:
        async with self._lock(row.id):
            try:
                return self._known.get(row.id) or await self._restore(row, lambda role: Resolution())
            except DylogError as error:
                if not self._is_closing:
                    log.error("conversation %s was not taken up: %s", row.id, _safe_text(error))
                return None

    async def resume(self, conversation: str, resolution: Callable[[PlanRunner], Resolution]) -> None:
        async with self._lock(conversation):
            self.require_writable()
            if driver := self._known.get(conversation):
                apply_resolution(driver, resolution(driver.durable.state.role))
                driver.advance()
            elif not await self._restore(self._row(conversation), resolution):
                raise DylogError(f"another process is running conversation {conversation}")
        await self._journal.synced(through_outage=True)

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    async def _restore(self, row: Row, resolution: Callable[[PlanRunner], Resolution]) -> Driver | None:
        """None if another process has it. After an error it is left to whoever tries next."""
        self.check()
        if not self._journal.claim([row]):
            return None
        entries_log, past = self._journal.read(row)
        try:
            engine, durable = await self._replayed(row, past)
            resolved = resolution(durable.state.role)
            entries_for(durable, resolved, engine.clock())  # only to raise while nothing has been done
        except BaseException:
            if not self._is_closing:
                if row.status == "open" and row.embedded_plan in self._refused:
                    entries_log.mark("stalled")
                self._journal.release(entries_log)
            raise
        driver = self._known[row.id] = engine.adopt(durable, entries_log)
        apply_resolution(driver, resolved)
        if not durable.finished:
            log.info("conversation %s: taken up", row.id)
            entries_log.mark("open")
        driver.resume()
        return driver

    async def _replayed(self, row: Row, past: list[entries.Timed]) -> tuple[Engine, DurableState]:
        proved = await self._plan(str(row.embedded_plan))
        self.check()
        inputs = plan_runner_codec.unpack_inputs(self._journal.stored(row.role))
        durable = await asyncio.to_thread(lambda: replay(proved.role(inputs), row.id, past, traced=True))
        self.check()
        return proved.engine, durable

    async def _plan(self, name: str) -> ProvedPlan:
        async with self._lock(f"plan {name}"):
            if name in self._refused:
                raise self._refused[name]
            if name not in self._plans:
                packed = self._journal.stored(name)
                try:
                    proved = await asyncio.to_thread(lambda: self._prove(plan_runner_codec.unpack_plan(packed)[0]))
                except DylogError as error:
                    self._refused[name] = error
                    raise
                self.check()
                self._plans[name] = proved
                self._attach(proved.engine)
                for reader in self.inbox.readers.values():
                    reader.add_plan(proved.plan)
            return self._plans[name]

    def _stopped(self, driver: Driver) -> None:
        conversation, entries_log = driver.durable.state.id, driver.log
        assert entries_log
        if entries_log.row.status not in _ENDED:
            level = logging.INFO if driver.status == "completed" else logging.WARNING
            log.log(level, "conversation %s: %s", conversation, ": ".join(filter(None, [driver.status, driver.reason])))
        if driver.durable.finished:
            self._recent.append(driver)
        else:
            del self._known[conversation]
            driver.log = None
            self._journal.release(entries_log)

    async def view(self, conversation: str) -> Driver:
        """For reading only: another process may have the conversation."""
        if driver := self._known.get(conversation):
            return driver
        row = self._row(conversation)
        past = self._journal.read(row)[1]
        return as_recorded(*await self._replayed(row, past), row.status, past)

    async def status(self, conversation: str) -> Result:
        """Only what is on disk is told."""
        result = result_of(await self.view(conversation))
        await self._journal.synced(through_outage=True)
        return result

    async def until_stopped(self, conversation: str) -> None:
        while True:
            self.check()
            if driver := self._known.get(conversation):
                if driver.status != "open":
                    return
                await driver.changed()
            elif self._row(conversation).status != "open":
                return
            else:
                await asyncio.sleep(_POLL_SECONDS)


def _log_outage(why: str | None) -> None:
    if why:
        log.error("the journal cannot be written, so calls and webhooks are turned away: %s", why)
    else:
        log.info("the journal can be written again")


def _safe_text(error: BaseException) -> str:
    """Only our own errors are known to quote no secret."""
    return error.diagnostics[0].message if isinstance(error, DylogError) else type(error).__name__
