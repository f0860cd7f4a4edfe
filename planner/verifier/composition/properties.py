"""The checks on a composition, each as the guard under which a first state, a move or a terminal state breaks it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, StrEnum, auto
from typing import TypeAlias

from planner.model.ast.theory import Property
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.semantics.faults import Fault
from planner.model.step.events import Event
from planner.verifier.composition.false_beliefs import false_beliefs
from planner.verifier.composition.product import late_replies
from planner.verifier.composition.product.state import WAITS, Channel, GlobalState, Party, QueuedMessage
from planner.verifier.composition.product.transitions import PASSED, Move, Outcome, message_read


class Fit(StrEnum):
    FINISHES = "finishes"
    NO_DEADLOCK = "no deadlock"
    TAKEN = "every message can be taken"
    READ = "every message is read"
    NO_RACE = "no race between a send and a wait"
    BELIEFS = "beliefs about peers are true at the start and the end"


class Caveat(Enum):
    """What is no fault, but limits what can be said."""

    SERVES_ON = auto()  # a party has stopped where, as a server in a society, it would go on or start again


Check: TypeAlias = Fit | Caveat | Property | None
"""A property is one of the first party's own. None stands for an error in a spec that only a run shows."""

Hits: TypeAlias = Iterator[tuple[Check, Guard]]
"""Checks with the condition under which each is broken or, for `sometimes`, shown."""


def at_start(state: GlobalState, faults: Iterable[Fault]) -> Hits:
    yield from [(None, guard) for guard, _ in faults]
    yield from _at_point(state.parties[0])
    yield Fit.BELIEFS, any_of([false_belief.guard for false_belief in false_beliefs(state)])


def on_move(state: GlobalState, move: Move, outcome: Outcome) -> Hits:
    party = state.parties[move.party]
    yield from [(None, guard) for guard, _ in outcome.faults]
    yield from faults_of([party])
    yield Fit.FINISHES, move.kind == "dead end"
    yield Fit.TAKEN, move.kind in ("refuse", "drop")
    if move.kind == "refuse":
        yield Fit.NO_RACE, was_passed(party, message_read(state, move))
        yield Caveat.SERVES_ON, _serves(party)
    reader, messages = _left_unread(state, move, outcome)
    yield from _unread(_not_late(reader, messages))
    yield Caveat.SERVES_ON, any_of([both(g, _opens(reader, queued)) for queued, g in messages if g is not False])
    if move.party == 0 and move.kind == "end":
        goals = [prop for prop in party.machine.query.properties if prop.kind == "goal"]
        yield from [(goal, negate(party.machine.holds(party.point, goal.condition))) for goal in goals]
    if move.party == 0 and outcome.party.point.store is not party.point.store:
        yield from _at_point(outcome.party)


def at_rest(state: GlobalState) -> Hits:
    """Where no party has a move."""
    yield from faults_of(state.parties)
    yield Fit.NO_DEADLOCK, any_of([negate(party.over) for party in state.parties])
    yield from _unread(unread_at_rest(state))
    yield Fit.NO_RACE, any_of([could_have_sent(party) for party in state.parties])
    yield Fit.BELIEFS, any_of([false_belief.guard for false_belief in false_beliefs(state)])


def faults_of(parties: Iterable[Party]) -> Hits:
    """The errors that parties meet in working out their options."""
    for party in parties:
        yield from [(None, unless(guard, party.over)) for guard, _ in party.at.faults]


def _at_point(party: Party) -> Hits:
    for prop in party.machine.query.properties:
        if prop.kind in ("always", "never", "sometimes"):
            holds = party.machine.holds(party.point, prop.condition)
            yield prop, negate(holds) if prop.kind == "always" else holds


Unread: TypeAlias = list[tuple[Party, QueuedMessage, Guard]]


def unread_after(state: GlobalState, move: Move, outcome: Outcome) -> Unread:
    return _not_late(*_left_unread(state, move, outcome))


def _left_unread(state: GlobalState, move: Move, outcome: Outcome) -> tuple[Party, list[tuple[QueuedMessage, Guard]]]:
    """The messages that this move leaves with a party that is over."""
    if outcome.enqueued and move.peer is not None:
        return state.parties[move.peer], [(outcome.enqueued, state.parties[move.peer].over)]
    messages = list(state.inbox(move.party)) if outcome.party.over is True else []
    if move.peer is not None and move.position is not None and messages:
        messages.remove(state.queues[move.peer, move.party][move.position])
    return state.parties[move.party], messages


def _serves(party: Party) -> Guard:
    assert party.first
    return any_of([reply.guard for reply in party.first.at.replies if reply.kind == "receive"])


def _opens(party: Party, queued: QueuedMessage) -> Guard:
    assert party.first
    return party.machine.can_come(party.first.at, Event("receive", queued.term))


def unread_at_rest(state: GlobalState) -> Unread:
    """The messages to parties that wait in vain for something else."""
    return [
        unread
        for who, party in enumerate(state.parties)
        for unread in _not_late(party, [(queued, unless(guard, party.over)) for queued, guard in state.inbox(who)])
    ]


def pending(state: GlobalState, channel: Channel) -> Unread:
    """The messages of one channel that are still to be read."""
    return _not_late(state.parties[channel[1]], list(state.queues.get(channel, ())))


def _not_late(party: Party, messages: list[tuple[QueuedMessage, Guard]]) -> Unread:
    found = [
        (party, queued, unless(g, late_replies.is_late(party, queued))) for queued, g in messages if g is not False
    ]
    return [entry for entry in found if entry[2] is not False]


def _unread(messages: Unread) -> Hits:
    yield Fit.READ, any_of([guard for _, _, guard in messages])
    yield Fit.NO_RACE, any_of([both(guard, was_passed(party, queued)) for party, queued, guard in messages])


def was_passed(party: Party, queued: QueuedMessage) -> Guard:
    """Whether the party would have taken the message, had it waited where it chose to send."""
    unify = party.machine.context.unify
    return any_of([both(guard, unify(pattern, queued.term, {})) for (pattern,), guard in party.recorded(PASSED)])


def could_have_sent(party: Party) -> Guard:
    return both(party.records.get(WAITS, False), any_of([act.guard for act in party.at.acts if act.kind == "send"]))
