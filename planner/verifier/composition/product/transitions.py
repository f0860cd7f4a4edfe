"""The transitions of the asynchronous product. A role's own steps are those of the model's step function.

A party that waits reads the first message from any peer that it listens to. Messages from others stay in their
channels. Nothing bounds how long a message takes, so an `after` can always happen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from planner.model.ast.theory import AFTER
from planner.model.ast.theory import Step as ProgramStep
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term
from planner.model.plans.graph import PlanGraph
from planner.model.plans.interpreter import PlanInterpreter
from planner.model.results import EntryKind
from planner.model.semantics.context import Context, programs
from planner.model.semantics.faults import Fault
from planner.model.step.events import Act, Event, Point, Reply
from planner.model.step.machine import Machine
from planner.verifier.composition.product import decisions, late_replies
from planner.verifier.composition.product.state import (
    OVER,
    WAITS,
    GlobalState,
    Party,
    QueuedMessage,
    Records,
    add_record,
    heads,
)

PASSED = "passed"  # (pattern): the party sent where it could have waited for this


class ExternalValue(NamedTuple):
    """A value from outside the composition. Where it is `possible`, some values of its symbols are in `domain`."""

    value: Term
    possible: Guard = True
    domain: Guard = True


ValuePicker = Callable[[Context, Term, str, Callable[[Term], Guard]], list[ExternalValue]]
"""The cases of a pattern, given the name of its event and a further condition on the value."""


class Move(NamedTuple):
    """`peer` is the party at the other end of a message, and `position` that of the message which is read.

    A refused message that `is_expected` still has its effects, as it has for a role alone.
    """

    party: int
    kind: EntryKind
    guard: Guard
    event: Event | None = None
    domain: Guard = True
    peer: int | None = None
    position: int | None = None
    answers: Term = late_replies.NO_ID
    is_expected: bool = False


class Outcome(NamedTuple):
    party: Party
    enqueued: QueuedMessage | None = None
    faults: Sequence[Fault] = ()
    event: Event | None = None


class Network:
    def __init__(self, machines: Sequence[Machine], plans: Sequence[PlanGraph | None], pick: ValuePicker) -> None:
        self.machines, self._pick = machines, pick
        self._interpreters = [
            PlanInterpreter(m, plan) if plan else None for m, plan in zip(machines, plans, strict=True)
        ]
        self.outside_senders: dict[Term, None] = {}  # of the waits so far: those that name no party
        self.hears_anyone = False
        self.names = [machine.theory.agent for machine in machines]
        self._timed = [_can_be_late(machine) for machine in machines]

    def start(self) -> tuple[GlobalState, list[Fault]]:
        firsts = [machine.start() for machine in self.machines]
        parties = [
            Party(machine, first.point, decisions.first_records(interpreter is not None), interpreter)
            for machine, first, interpreter in zip(self.machines, firsts, self._interpreters, strict=True)
        ]
        parties = [replace(party, first=party) for party in parties]
        return GlobalState(tuple(parties), {}), [fault for first in firsts for fault in first.faults]

    def moves(self, state: GlobalState, who: int) -> list[Move]:
        party = state.parties[who]
        found = [] if party.deciding is False else list(self._decisions(party, who))
        found += [] if party.waiting is False else self._arrivals(state, who)
        return [move for move in found if move.guard is not False]

    def _decisions(self, party: Party, who: int) -> Iterator[Move]:
        for what, guard in decisions.decisions(party):
            yield from self._acts(party, who, what, guard) if isinstance(what, Act) else [Move(who, what, guard)]

    def _acts(self, party: Party, who: int, act: Act, guard: Guard) -> Iterator[Move]:
        context, event = party.machine.context, Event(act.kind, act.term, None, act.span)
        if act.kind == "action":
            yield Move(who, "action", guard, event)
        elif act.kind == "sense":
            for pick in [p for outcome in act.outcomes for p in self._pick(context, outcome, act.term.name, _any)]:
                yield Move(who, "sense", both(guard, pick.possible), event._replace(outcome=pick.value), pick.domain)
        else:
            for peer, name in enumerate(self.names):
                if (addressed := both(guard, context.unify(act.term.args[1], name, {}))) is not False:
                    for id_, case in late_replies.answered(party, name):
                        yield Move(who, "send", both(addressed, case), event, peer=peer, answers=id_)
            yield Move(who, "send", both(guard, self._is_outside(context, act.term.args[1])), event)

    def _is_outside(self, context: Context, agent: Term) -> Guard:
        return not self.is_party(agent) and negate(any_of([context.unify(agent, name, {}) for name in self.names]))

    def is_party(self, agent: Term) -> bool:
        """Whatever its value."""
        agent = t.plain(agent)
        if pick := types.as_pick(agent):
            listed = pick.type.members if isinstance(pick.variable, t.Var) else (pick.variable,)
            return listed is not None and all(map(self.is_party, listed))
        return all(name in self.names for name in (isinstance(agent, t.Unknown) and agent.type.members) or [agent])

    def _arrivals(self, state: GlobalState, who: int) -> Iterator[Move]:
        party = state.parties[who]
        for (peer, receiver), queue in state.queues.items():
            heard = receiver == who != peer and both(party.waiting, party.listens_to(self.names[peer]))
            for position, queued, first in heads(queue) if heard is not False else ():
                event = Event("receive", queued.term)
                for kind, guard in _receptions(party, queued):
                    move = Move(who, kind, all_of([heard, first, guard]), event, peer=peer, position=position)
                    expected = kind == "refuse" and guard is not False and party.machine.can_come(party.at, event)
                    yield move._replace(guard=unless(move.guard, expected))
                    yield move._replace(guard=both(move.guard, expected), is_expected=True)
        for reply in party.at.replies:
            if reply.kind == "after":
                yield Move(who, "after", both(party.waiting, reply.guard), Event("after", reply.term, None, reply.span))
            else:
                yield from self._from_outside(party, who, reply)

    def _from_outside(self, party: Party, who: int, reply: Reply) -> Iterator[Move]:
        """An agent that is named but is no party may send whatever can come. A wait for anyone hears only parties."""
        context, sender = party.machine.context, t.plain(reply.term.args[0])
        if self.is_party(sender):
            return
        if self._is_anyone(party, sender):
            self.hears_anyone = True
            return
        self.outside_senders[sender] = None

        def can_come(message: Term) -> Guard:
            assert isinstance(message, Struct)
            is_ours = party.machine.can_come(party.at, Event("receive", message))
            return both(is_ours, self._is_outside(context, message.args[0]))

        for pick in self._pick(context, reply.term, reply.term.name, can_come):
            assert isinstance(pick.value, Struct)
            guard = all_of([party.waiting, reply.guard, pick.possible])
            yield Move(who, "receive", guard, Event("receive", pick.value, None, reply.span), pick.domain)

    def _is_anyone(self, party: Party, sender: Term) -> bool:
        """A variable, or a pattern such as `bidder(N)` that fits a peer and does not list whom else it fits."""
        peers = [name for name in self.names if name is not party.name]
        return _is_open(sender) and any(party.machine.context.unify(sender, name, {}) is not False for name in peers)

    def follow(self, state: GlobalState, move: Move, serial: Term | None = None) -> Outcome:
        """What the move makes of its party. In a proof, `serial` tells this reception from all others."""
        party = state.parties[move.party]
        point, records = party.point, dict(party.records)
        if move.kind in ("wait", "decide", "set aside", "drop"):
            if move.kind == "decide":
                decisions.advance(party, records, None)
            add_record(records, WAITS, move.kind == "wait")
            return Outcome(replace(party, records=records), event=move.event)
        records.pop(WAITS, None)
        if move.kind in ("end", "dead end", "refuse") and not move.is_expected:
            return Outcome(_stopped(party, point, records), event=move.event)
        assert move.event
        step = party.machine.step(point if serial is None else point._replace(serial=serial), party.at, move.event)
        if move.is_expected:
            return Outcome(_stopped(party, step.point, records), None, step.faults, move.event)
        decisions.advance(party, records, step.event)
        enqueued = self._send(state, move, records) if move.kind == "send" else None
        if move.kind in ("receive", "after"):
            self._stop_waiting(state, move, records)
        return Outcome(replace(party, point=step.point, records=records), enqueued, step.faults, step.event)

    def _send(self, state: GlobalState, move: Move, records: Records) -> QueuedMessage | None:
        assert move.event
        for reply in state.parties[move.party].at.replies:
            if reply.kind == "receive":
                add_record(records, Struct(PASSED, (t.canonical(t.plain(reply.term)),)), reply.guard)
        if move.peer is None:
            return None
        term = move.event.term
        message = t.plain(Struct(term.name, (self.names[move.party], self.names[move.peer], *term.args[2:])))
        assert isinstance(message, Struct)
        timed = self._timed[move.party]
        id_ = late_replies.send(state, move.party, move.peer, message, records) if timed else late_replies.NO_ID
        return QueuedMessage(message, id_, move.answers)

    def _stop_waiting(self, state: GlobalState, move: Move, records: Records) -> None:
        party = state.parties[move.party]
        late_replies.wait_ends(party, records, [name for name in self.names if name is not party.name])
        if move.kind == "after":
            late_replies.time_out(party, records)
        elif move.peer is not None:
            late_replies.read(records, message_read(state, move))
            for (pattern,), guard in party.recorded(PASSED):
                assert isinstance(pattern, Struct)
                sender, passed = pattern.args[0], Struct(PASSED, (pattern,))
                is_read = t.is_ground(sender) and party.machine.context.unify(sender, self.names[move.peer], {})
                del records[passed]
                add_record(records, passed, unless(guard, is_read))


def _stopped(party: Party, point: Point, records: Records) -> Party:
    return replace(party, point=point._replace(threads={}), records=records | {OVER: True})


def _is_open(term: Term) -> bool:
    """Whether some variable in it can have endlessly many values."""
    if pick := types.as_pick(term):
        return pick.type.members is None and not isinstance(pick.type, types.Range) and _is_open(pick.variable)
    return isinstance(term, t.Var) or (isinstance(term, Struct) and any(map(_is_open, term.args)))


def _any(_: Term) -> Guard:
    return True


def _can_be_late(machine: Machine) -> bool:
    steps = [part.term for part in programs(machine.theory, machine.query) if isinstance(part, ProgramStep)]
    return bool(machine.theory.expects) or any(term.key == AFTER for term in steps)


def _receptions(party: Party, queued: QueuedMessage) -> list[tuple[EntryKind, Guard]]:
    unify = party.machine.context.unify
    fits = any_of([both(offer.guard, unify(offer.term, queued.term, {})) for offer in party.at.incoming])
    stale, unwanted = late_replies.is_late(party, queued, fits=True), late_replies.is_late(party, queued)
    late = any_of([both(fits, stale), unless(unwanted, fits), late_replies.is_late(party, queued, only_ignored=True)])
    admitted = party.machine.admits(party.at, Event("receive", queued.term))
    cases: dict[EntryKind, Guard] = {
        "receive": unless(fits, stale),
        "set aside": late,
        "refuse": negate(either(fits, unwanted)),
    }
    return [*[(kind, both(admitted, guard)) for kind, guard in cases.items()], ("drop", negate(admitted))]


def message_read(state: GlobalState, move: Move) -> QueuedMessage:
    assert move.peer is not None and move.position is not None
    return state.queues[move.peer, move.party][move.position][0]


def after(state: GlobalState, move: Move, outcome: Outcome) -> GlobalState:
    """The state in which this move is made for certain. Messages to a party that is over go no further."""
    parties = (*state.parties[: move.party], outcome.party, *state.parties[move.party + 1 :])
    queues = dict(state.queues)
    if move.peer is not None and outcome.enqueued:
        queues[move.party, move.peer] = (*queues.get((move.party, move.peer), ()), (outcome.enqueued, True))
    elif move.peer is not None:
        queues[move.peer, move.party] = queues[move.peer, move.party][1:]
    return GlobalState(
        parties, {key: queue for key, queue in sorted(queues.items()) if queue and not parties[key[1]].over}
    )
