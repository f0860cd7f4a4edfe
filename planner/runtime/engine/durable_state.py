"""The state of one conversation, as a fold over its journal entries (event sourcing).

It is the pure core's state, and beside it what only an engine needs: the call that has begun, the messages that
callers are to fetch, and what each peer last answered.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec.structs import replace

from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term
from planner.model.persistent.packed_log import PackedLog
from planner.model.step import clock, events
from planner.runtime import limits
from planner.runtime.core import conversation as core
from planner.runtime.core.conversation import Command, Finish, Happened, Message, Perform, Send, SetAside
from planner.runtime.core.effects import Job, Receipt
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Entry
from planner.runtime.wire import term_python

Status: TypeAlias = Literal["open", "waiting", "stalled", "in_doubt", "completed", "broken"]
_DONE = core.Done()
_LEFT_TO_THE_SENSOR = Struct("unknown")


class DurableState:
    """`apply` is the only writer, so replaying the journal gives back exactly what was lost."""

    __slots__ = (
        "answers",
        "began",
        "began_at",
        "credentials",
        "kept",
        "overdue",
        "refusals",
        "refused",
        "seed",
        "set_aside",
        "since",
        "state",
        "trace",
        "unanswered",
    )

    def __init__(self, role: PlanRunner, conversation: str, opened: entries.Opened, time: float, traced: bool) -> None:
        self.state, commands = core.begin(role, conversation, opened.served, opened.matches_senders)
        self.seed, self.since = opened.seed, time  # `since`: when the current order was given
        self.began = False  # whether an attempt at that order may have arrived
        self.began_at = time  # before which none can have
        self.trace: PackedLog[events.Event] | None = PackedLog() if traced else None
        self.set_aside: list[SetAside] | None = [] if traced else None
        self.credentials: dict[Term, str] = {}
        self.kept: dict[Term, list[Message]] = {}  # for each caller, what it has yet to fetch
        self.answers: dict[Term, entries.Answered] = {}  # the latest of each peer
        self.overdue: dict[str | None, Job] = {}  # by message id: sends that the plan's timer has overtaken
        self.unanswered: tuple[Message, ...] = ()  # sends that are done with no answer, as by the user's word
        self.refused: dict[Term, Message] = {}  # of each peer, its last message if that was unexpected
        self.refusals = 0  # messages set aside since the current order was given
        self._apply_commands(commands, time)

    def apply(self, entry: Entry, time: float) -> Sequence[Command]:
        order = self.state.order
        if isinstance(entry, core.Arrived):
            self.refused.pop(entry.message.term.args[0], None)
        elif isinstance(entry, entries.Kept):
            assert isinstance(order, Send)
            kept = self.kept.setdefault(order.message.term.args[1], [])
            kept.append(order.message)
            entry = _DONE
        elif isinstance(entry, entries.Overdue):
            assert isinstance(order, Send)
            self.overdue[order.message.id] = self.job()
            entry = _DONE
        elif isinstance(entry, core.Done) and self.began and isinstance(order, Send):
            self.unanswered += (order.message,)
        elif not isinstance(entry, core.Event):
            self._apply_engine_entry(entry, time)
            return ()
        self.state, commands = core.step(self.state, entry)
        self._apply_commands(commands, time)
        return commands

    def _apply_engine_entry(self, entry: Entry, time: float) -> None:
        if isinstance(entry, entries.Began | entries.Missed):
            self.began, self.began_at = isinstance(entry, entries.Began), time
        elif isinstance(entry, entries.Admitted):
            self.credentials[entry.agent] = entry.credential
        elif isinstance(entry, entries.Answered):
            late, latest = self.overdue.pop(entry.id, None), self.answers.get(entry.peer)
            if late and latest and latest.memo != late.memo:  # its memo knows nothing of the calls since
                entry = replace(entry, memo=latest.memo)
            self.answers[entry.peer] = entry
            self.unanswered = tuple([message for message in self.unanswered if message.id != entry.id])

    def _apply_commands(self, commands: Sequence[Command], time: float) -> None:
        for command in commands:
            if isinstance(command, Happened):
                if self.trace is not None:
                    event = command.event._replace(span=None)  # which holds the text of the spec
                    self.trace = self.trace.appended(event, max(map(_depth, event[1:3])))
            elif isinstance(command, SetAside):
                self.refusals += 1
                if self.set_aside is not None:
                    self.set_aside.append(command)
                if command.why == "unexpected":
                    self.refused[command.message.term.args[0]] = command.message
            else:
                self.since, self.began, self.began_at, self.refusals = time, False, time, 0

    @property
    def finished(self) -> bool:
        return isinstance(self.state.order, Finish)

    @property
    def broken(self) -> bool:
        return isinstance(self.state.order, Finish) and self.state.order.reason is not None

    @property
    def deadline(self) -> float | None:
        order = self.state.order
        if not isinstance(order, core.Wait) or order.seconds is None:
            return None
        return self.since + max(0, min(order.seconds, limits.LONGEST_WAIT))

    @property
    def step_text(self) -> str:
        """The current order, which must be to send or to perform, masked for printing."""
        return self.state.role.mask.term(self.state.position.act.term)

    @property
    def reads_clock(self) -> bool:
        """Of the current order, which must be to send or to perform."""
        return clock.is_reading(self.state.role.plan.theory, self.state.position.term)

    def sensed(self, receipt: Receipt) -> Struct | None:
        """The outcome that a function means by its result. Raises Malformed if it means none."""
        if receipt.value is None:
            return None
        act = self.state.position.act
        outcome = term_python.outcome_of(act.outcomes, receipt.value.args[0])
        time = outcome.args[0] if self.reads_clock else None
        return clock.reading(act, time) if isinstance(time, Fixed) and time.is_time else outcome

    def job(self) -> Job:
        """The job for the current order, which must be to send or to perform."""
        state, order = self.state, self.state.order
        if isinstance(order, Send):
            return self._to_peer("send", order.message)
        assert isinstance(order, Perform)
        kind: Literal["sense", "perform"] = "sense" if state.position.kind == "sense" else "perform"
        message = Message(with_plain_arguments(state.position.term), order.id)
        return Job(kind, state.id, message, has_json=state.role.plan.theory.has_json)

    def poll(self, peer: Term, hold: int) -> Job:
        return self._to_peer("poll", Message(Struct("poll", (self.state.role.agent, peer))), hold)

    def _to_peer(self, kind: Literal["send", "poll"], message: Message, hold: int = 0) -> Job:
        peer = message.term.args[1]
        memo = self.answers[peer].memo if peer in self.answers else ""
        received = self.state.channel(peer).received
        earlier = [*self.unanswered, *[job.message for job in self.overdue.values()]]
        unanswered = tuple([each for each in earlier if each.term.args[1] is peer])
        return Job(
            kind, self.state.id, message, self.seed, received, memo, hold, since=self.began_at, unanswered=unanswered
        )

    def admits(self, agent: Term, credential: str) -> bool:
        """A served conversation is closed to all but its opener and the agents that its plan brings in.

        The roles of a system were proved in one conversation, so they may join one that another of them is in.
        """
        state, order = self.state, self.state.order
        if agent in self.credentials:
            return self.credentials[agent] == credential
        if agent in state.role.heard_roles and not self.credentials.keys().isdisjoint(state.role.other_roles):
            return True
        addressed = agent in state.channels or (isinstance(order, Send) and order.message.term.args[1] is agent)
        return addressed or agent in state.role.named_senders or (state.role.hears_anyone and not state.lenient)


def _depth(term: object) -> int:
    return term.depth if isinstance(term, Struct | t.Traced) else 0


def with_plain_arguments(action: Struct) -> Struct:
    """An action as its function gets it: without origins, and without the arguments that a sensor is to fill."""
    given = [t.plain(arg) for arg in action.args if not isinstance(arg, t.Var)]
    return Struct(action.name, tuple([t.rename(arg, lambda _: _LEFT_TO_THE_SENSOR) for arg in given]))
