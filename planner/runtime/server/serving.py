"""The dispatcher of `serve`: opens a conversation for each caller, and takes others up from the journal."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, show
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.refusal import Refusal
from planner.runtime.journal.store import ConversationLog, Removed, Row
from planner.runtime.server.dispatch import Dispatcher, no_such_conversation, not_understood
from planner.runtime.wire.envelope import CONVERSATION_ID


class ServingDispatcher(Dispatcher):
    """For `serve`: plays a role for any number of callers. `prove` verifies the plans that the journal holds."""

    def __init__(self, engine: Engine, role: PlanRunner, prove: Callable[[PlanRunner], object], max_open: int) -> None:
        super().__init__(engine, role.agent)
        self._role, self._name, self._prove, self._max_open = role, show(role.agent), prove, max_open
        self._roles = {engine.journal.name_of(role): role} if engine.journal else {}
        self._recent: deque[Driver] = deque()
        self._unrecovered: set[int] = set()  # the numbers of those that could not be taken up
        self.on_stop, engine.on_stop = engine.on_stop, self._stopped

    def recover(self) -> list[DylogError]:
        """Takes up what an earlier server of this role left open, each under the plan that it began with."""
        journal = self.engine.journal
        return self._take_up(journal.rows(unfinished=True)) if journal else []

    def adopt_orphans(self) -> list[DylogError]:
        """Takes up what `dylog resume`, or a server that ran beside this one, has left open since."""
        assert self.engine.journal
        rows = self.engine.journal.abandoned(self._name, self._role.plan.query.name, served=True)
        return self._take_up([row for row in rows if row.number not in self._unrecovered])

    def _take_up(self, rows: list[Row]) -> list[DylogError]:
        journal, problems = self.engine.journal, []
        assert journal
        rows = [row for row in rows if self._is_for_this_role(row) and row.id not in self.engine.open]
        for row in journal.claim(rows) if rows else ():
            try:
                self._restore(row)
            except DylogError as error:
                if not journal.outage:
                    self._unrecovered.add(row.number)
                    why = error.diagnostics[0].message
                    problems.append(DylogError(f"conversation {row.id} was not taken up: {why}"))
                journal.release(ConversationLog(journal, row, 0))
        return problems

    def forget_removed(self) -> None:
        """What has been pruned or erased leaves the memory too."""
        journal = self.engine.journal
        if journal and journal.has_new_removals():
            removed = {each for each in self._recent if each.log and journal.is_removed(each.log.number)}
            self._recent = deque([each for each in self._recent if each not in removed])
            for driver in removed:
                self.known.pop(driver.durable.state.id, None)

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
        if row.status in ("stalled", "in_doubt") and not driver.durable.finished:
            log.mark("open")  # or no other server would take it over
        driver.resume()
        return driver

    def _find(self, conversation: str) -> Driver | None:
        journal = self.engine.journal
        try:
            if not journal or not (row := journal.reserve(conversation, self._name)):
                return None
        except Removed:
            raise Refusal(410, "that conversation has ended, and its id cannot be used again") from None
        if not self._is_for_this_role(row):
            raise no_such_conversation()
        if row.status in ("stalled", "in_doubt") or not journal.claim([row]):
            raise Refusal(503, "the conversation is halted, or another process has it")
        try:
            return self._restore(row)
        except DylogError:
            journal.release(ConversationLog(journal, row, 0))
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
            if message and not is_first and message.term.key not in self._role.awaited_kinds:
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
        if self.on_stop and not had_ended_before:
            self.on_stop(driver)

    def _remember(self, driver: Driver) -> None:
        """A caller that missed the last response asks again, and must not be taken for a new one."""
        self.known[driver.durable.state.id] = driver
        self._recent.append(driver)
        most = limits.RECENT_CONVERSATIONS if driver.log else self._max_open
        while len(self._recent) > most and not ((log := self._recent[0].log) and log.pending):
            self._recent.popleft()
