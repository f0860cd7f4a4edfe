"""The checks on a composition, each as the guard under which a first state, a move or a terminal state breaks it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, StrEnum, auto
from typing import NamedTuple, TypeAlias

from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.semantics.faults import Fault
from planner.model.step.events import Event
from planner.verifier.composition.false_beliefs import false_beliefs
from planner.verifier.composition.monitor import Monitor, Owner
from planner.verifier.composition.product import late_replies
from planner.verifier.composition.product.state import BROKEN, WAITS, Channel, GlobalState, Party, QueuedMessage
from planner.verifier.composition.product.transitions import PASSED, Move, Outcome, message_read


class Fit(StrEnum):
    FINISHES = "finishes"
    NO_DEADLOCK = "no deadlock"
    TAKEN = "every message can be taken"
    READ = "every message is read"
    NO_RACE = "no race between a send and a wait"
    BELIEFS = "beliefs about peers are true at the start and the end"
    FRESH = "every `fresh` value is fresh"


class Caveat(Enum):
    """What is no fault, but limits what can be said."""

    SERVES_ON = auto()  # a party has stopped where, as a server in a society, it would go on or start again
    TAKES_LATE = auto()  # a party takes a message that an earlier wait may have set aside; see `late_replies`


class Ends(NamedTuple):
    """A run comes to where the goals of a role, or of the system, are judged."""

    owner: Owner


Check: TypeAlias = Fit | Caveat | Ends | Property | None
"""None stands for an error in a spec that only a run shows."""

Hits: TypeAlias = Iterator[tuple[Check, Guard]]
"""Checks with the condition under which each is broken or, for `sometimes`, shown."""


def at_start(monitor: Monitor, state: GlobalState, faults: Iterable[Fault]) -> Hits:
    yield from [(None, guard) for guard, _ in faults]
    yield from monitor.in_state(state)
    yield Fit.BELIEFS, any_of([false_belief.guard for false_belief in false_beliefs(state)])


def on_move(monitor: Monitor, state: GlobalState, move: Move, outcome: Outcome) -> Hits:
    yield from of_fit(monitor, state, move, outcome)
    yield from of_written(monitor, state, move, outcome)


def of_fit(monitor: Monitor, state: GlobalState, move: Move, outcome: Outcome) -> Hits:
    """Unless the party or the receiver of its message is over, these depend only on the party and what it reads."""
    party = state.parties[move.party]
    yield from [(None, guard) for guard, _ in outcome.faults]
    yield from faults_of([party])
    yield Fit.FINISHES, move.kind == "dead end"
    yield Fit.TAKEN, move.kind in ("refuse", "drop")
    if move.kind == "refuse":
        yield Fit.NO_RACE, was_passed(party, message_read(state, move))
        yield Caveat.SERVES_ON, _serves(party)
    if move.kind == "receive" and move.position is not None and move.party in monitor.network.flow.trusters:
        echoes = monitor.network.flow.echoes(move.party, party, message_read(state, move).term)
        yield Fit.FRESH, any_of([guard for _, guard in echoes])
    if move.kind == "receive" and move.position is not None:
        yield Caveat.TAKES_LATE, late_replies.is_late(party, message_read(state, move), only_ignored=True)
    reader, messages = _left_unread(state, move, outcome)
    if messages:
        yield from _unread(_not_late(reader, messages))
        yield (
            Caveat.SERVES_ON,
            any_of([both(g, opens(reader, queued.term)) for queued, g in messages if g is not False]),
        )


def of_written(monitor: Monitor, state: GlobalState, move: Move, outcome: Outcome) -> Hits:
    if move.kind == "end":
        yield from _ending(monitor, state, move.party, True)
    yield from monitor.on_event(state, move, outcome)
    if outcome.party.point.store is not state.parties[move.party].point.store:
        parties = (*state.parties[: move.party], outcome.party, *state.parties[move.party + 1 :])
        yield from monitor.in_state(GlobalState(parties, state.queues, state.kinds), move.party)


def at_rest(monitor: Monitor, state: GlobalState) -> Hits:
    """Where no party has a move that has to come."""
    yield from faults_of(state.parties)
    stuck = [state.is_stuck(who) for who in range(len(state.parties))]
    yield Fit.NO_DEADLOCK, any_of(stuck)
    yield from _unread(unread_at_rest(state))
    yield Fit.NO_RACE, any_of([could_have_sent(party) for party in state.parties])
    yield Fit.BELIEFS, any_of([false_belief.guard for false_belief in false_beliefs(state)])
    for who, party in enumerate(state.parties):
        yield from _ending(monitor, state, who, unless(party.rests, stuck[who]))
    yield from _ending(monitor, state, None, has_ended(state))


def has_ended(state: GlobalState) -> Guard:
    """Where no move has to come: whether every party has ended or rests."""
    broken = [party.records.get(BROKEN, False) for party in state.parties]
    return negate(any_of([*map(state.is_stuck, range(len(state.parties))), *broken]))


def _ending(monitor: Monitor, state: GlobalState, owner: Owner, guard: Guard) -> Hits:
    if goals := list(monitor.goals(state, owner, guard)):
        yield Ends(owner), guard
        yield from goals


def faults_of(parties: Iterable[Party]) -> Hits:
    """The errors that parties meet in working out their options."""
    for party in parties:
        yield from [(None, unless(guard, party.over)) for guard, _ in party.at.faults]


Unread: TypeAlias = list[tuple[Party, QueuedMessage, Guard]]


def unread_after(state: GlobalState, move: Move, outcome: Outcome) -> Unread:
    return _not_late(*_left_unread(state, move, outcome))


def _left_unread(state: GlobalState, move: Move, outcome: Outcome) -> tuple[Party, list[tuple[QueuedMessage, Guard]]]:
    """The messages that this move leaves with a party that is over."""
    if outcome.enqueued and move.peer is not None:
        reader = state.parties[move.peer]
        return reader, [] if reader.over is False else [(outcome.enqueued, reader.over)]
    messages = list(state.inbox(move.party)) if outcome.party.over is True else []
    if move.peer is not None and move.position is not None and messages:
        messages.remove(state.queues[move.peer, move.party][move.position])
    return state.parties[move.party], messages


def _serves(party: Party) -> Guard:
    assert party.first
    return any_of([reply.guard for reply in party.first.at.replies if reply.kind == "receive"])


def opens(party: Party, message: t.Struct) -> Guard:
    """Whether the party's query can begin with the message."""
    assert party.first
    return party.machine.can_come(party.first.at, Event("receive", t.plain_struct(message)))


def unread_at_rest(state: GlobalState) -> Unread:
    """The messages to parties that wait in vain for something else."""
    return [
        unread
        for who, party in enumerate(state.parties)
        for unread in _not_late(party, [(queued, unless(guard, party.over)) for queued, guard in state.inbox(who)])
    ]


def pending(state: GlobalState, channel: Channel, message: t.Term | None = None) -> Unread:
    """The messages of one channel that are still to be read: all, or those that are this one."""
    queue = [entry for entry in state.queues.get(channel, ()) if message in (None, t.plain(entry[0].term))]
    return _not_late(state.parties[channel[1]], queue)


def _not_late(party: Party, messages: list[tuple[QueuedMessage, Guard]]) -> Unread:
    found: Unread = []
    for queued, guard in messages:
        if guard is not False and queued.must_be_read:
            if (is_late := late_replies.is_late(party, queued)) is not False:
                late_replies.require_ids(party)
            found.append((party, queued, unless(guard, is_late)))
    return [entry for entry in found if entry[2] is not False]


def _unread(messages: Unread) -> Hits:
    yield Fit.READ, any_of([guard for _, _, guard in messages])
    yield Fit.NO_RACE, any_of([both(guard, was_passed(party, queued)) for party, queued, guard in messages])


def was_passed(party: Party, queued: QueuedMessage) -> Guard:
    """Whether the party would have taken the message, had it waited where it chose to send."""
    unify = party.machine.context.unify
    return any_of([both(guard, unify(pattern, queued.term, {})) for (pattern,), guard in party.recorded(PASSED)])


def could_have_sent(party: Party) -> Guard:
    chose_to_wait = unless(party.records.get(WAITS, False), party.rests)
    return both(chose_to_wait, any_of([act.guard for act in party.at.acts if act.kind == "send"]))
