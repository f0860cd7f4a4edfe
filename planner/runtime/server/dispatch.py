"""Routes an incoming message to its conversation, or opens one. Of HTTP it knows only the status codes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec.structs import replace

from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, show
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.refusal import Refusal
from planner.runtime.journal import entries
from planner.runtime.wire.envelope import CONVERSATION_ID

if TYPE_CHECKING:
    from planner.runtime.journal.store import Row


def not_understood() -> Refusal:
    # What was expected stays unsaid: it may hold values that this caller is not to learn.
    return Refusal(422, "this message is not expected at this point of the conversation")


def _no_such_conversation() -> Refusal:
    return Refusal(404, "you have no such conversation here")


class Dispatcher:
    """For `run --listen`: callers may only join conversations that the engine has."""

    def __init__(self, engine: Engine, agent: Struct) -> None:
        self.engine, self.agent = engine, agent
        self.known: WeakValueDictionary[str, Driver] = WeakValueDictionary(engine.open)

    def join(self, conversation: str, sender: Struct, credential: str, message: Message | None) -> Driver:
        driver = self.engine.open.get(conversation) or self.known.get(conversation) or self._find(conversation)
        driver = driver or self._open(conversation, sender, message)
        durable = driver.durable
        has_just_opened_it = driver.opener is sender and not durable.credentials
        if not has_just_opened_it:
            if not durable.admits(sender, credential):
                raise _no_such_conversation()
            if driver.status != "open" and not durable.finished:
                raise Refusal(503, "the conversation is halted")
        if sender not in durable.credentials:
            driver.record(entries.Admitted(sender, credential))
        if message and not durable.state.has_seen(message):
            if not durable.state.has_room_for(message):
                raise Refusal(429, f"a conversation holds at most {limits.UNREAD} unread messages of one sender")
            driver.deliver(message if durable.state.lenient else replace(message, by_callback=True))
        else:
            driver.advance()
        return driver

    async def find(self, conversation: str) -> Driver | None:
        with suppress(Refusal):
            driver = self.engine.open.get(conversation) or self.known.get(conversation) or self._find(conversation)
            return driver if driver and (driver.status == "open" or driver.durable.finished) else None
        return None

    def open_for(self, conversation: str, message: Message) -> Driver | None:
        return None

    def _find(self, conversation: str) -> Driver | None:
        return None

    def _open(self, conversation: str, sender: Struct, message: Message | None) -> Driver:
        raise _no_such_conversation()


class ServingDispatcher(Dispatcher):
    """For `serve`: plays a role for any number of callers. `prove` verifies the plans that the journal holds."""

    def __init__(self, engine: Engine, role: PlanRunner, prove: Callable[[PlanRunner], object], max_open: int) -> None:
        super().__init__(engine, role.agent)
        self._role, self._name, self._prove, self._max_open = role, show(role.agent), prove, max_open
        self._roles = {engine.journal.name_of(role): role} if engine.journal else {}
        self._recent: deque[Driver] = deque()
        self._on_stop, engine.on_stop = engine.on_stop, self._stopped

    def recover(self) -> list[DylogError]:
        """Takes up what an earlier server of this role left open, each under the plan that it began with."""
        journal, problems = self.engine.journal, []
        if journal is None:
            return []
        for row in journal.claim([row for row in journal.rows(unfinished=True) if self._is_for_this_role(row)]):
            try:
                self._restore(row)
            except DylogError as error:
                problems.append(DylogError(f"conversation {row.id} was not taken up: {error.diagnostics[0].message}"))
        return problems

    def _is_for_this_role(self, row: Row) -> bool:
        return row.served and (row.agent, row.query) == (self._name, self._role.plan.query.name)

    def _restore(self, row: Row) -> Driver:
        journal = self.engine.journal
        assert journal
        if row.role not in self._roles:
            role = journal.role(row.role)[0]
            self._prove(role)
            self._roles[row.role] = role
        log, past = journal.read(row)
        driver = self.known[row.id] = self.engine.restore(self._roles[row.role], row.id, past, log)
        driver.resume()
        return driver

    def _find(self, conversation: str) -> Driver | None:
        journal = self.engine.journal
        if not journal or not (row := journal.reserve(conversation, self._name)):
            return None
        if not self._is_for_this_role(row):
            raise _no_such_conversation()
        if row.status in ("stalled", "in_doubt") or not journal.claim([row]):
            raise Refusal(503, "the conversation is halted, or another process has it")
        try:
            return self._restore(row)
        except DylogError:
            raise Refusal(503, "the conversation cannot be taken up") from None

    def open_for(self, conversation: str, message: Message) -> Driver | None:
        sender = message.term.args[0]
        if isinstance(sender, Struct) and CONVERSATION_ID.match(conversation) and self._role.starts_with(message.term):
            return self._open(conversation, sender, message)
        return None

    def _open(self, conversation: str, sender: Struct, message: Message | None) -> Driver:
        first, engine = self._role.first, self.engine
        if first.kind == "wait":
            is_first = message is not None and message.sequence in (None, 1)
            if message and is_first and first.listens_to(sender) and not self._role.move(first, message.term):
                raise not_understood()
            if not first.listens_to(sender) and sender not in self._role.named_senders and first.senders:
                raise not_understood()
        caller_has_half = engine.opened_by[sender] * 2 >= max(self._max_open, 2)
        if len(engine.open) >= self._max_open or caller_has_half:
            raise Refusal(429, "too many conversations are open")
        return engine.begin(self._role, conversation, sender)

    def _stopped(self, driver: Driver) -> None:
        if driver.log and not driver.durable.finished:
            self.known.pop(driver.log.id, None)
            driver.log.journal.release(driver.log)  # so that `dylog resume` can settle it
            driver.log = None
        else:
            self._remember(driver)
        had_ended_before = driver.log and driver.log.row.status in ("completed", "broken")
        if self._on_stop and not had_ended_before:
            self._on_stop(driver)

    def _remember(self, driver: Driver) -> None:
        """A caller that missed the last response asks again, and must not be taken for a new one."""
        self.known[driver.durable.state.id] = driver
        self._recent.append(driver)
        most = limits.RECENT_CONVERSATIONS if driver.log else self._max_open
        while len(self._recent) > most and not ((log := self._recent[0].log) and log.pending):
            self._recent.popleft()
