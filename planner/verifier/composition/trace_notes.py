"""The notes under a counterexample of several parties, which say what is wrong at its end."""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.ast.theory import Property, Unmet
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.symbolic.cfa.graph import NO_ARM
from planner.verifier.composition import properties
from planner.verifier.composition.false_beliefs import false_beliefs
from planner.verifier.composition.product.state import Channel, GlobalState, Party, QueuedMessage
from planner.verifier.composition.product.transitions import Move, Outcome, message_read
from planner.verifier.composition.properties import Check, Fit, Unread
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.trace_notes import Note, evidence, unmet_note

_MOST = 6


def of_move(
    replays: Sequence[Replay], check: Check, state: GlobalState, last: tuple[GlobalState, Move, Outcome] | None
) -> list[Note]:
    """`last` is the move that led to the state, unless that is the first."""
    if isinstance(check, Property) and isinstance(check.condition, Unmet) and last and last[2].event:
        return [unmet_note(replays[0].machine, last[0].parties[0].point, last[2].event, check.condition)]
    if isinstance(check, Property):
        return list(evidence(ReplayState(replays[0], state.parties[0].point, None), check).notes)
    if last is None:
        return _beliefs(state)
    before, move, outcome = last
    party = before.parties[move.party]
    if check is Fit.FINISHES:
        finishes = party.machine.query.properties[0]
        cursor = next((cursor for cursor, _, _ in party.cursors()), NO_ARM)
        notes = evidence(ReplayState(replays[move.party], party.point, cursor), finishes).notes
        return [(f"{party.name}: {text}", span) for text, span in notes]
    if move.kind == "drop":
        return [(f"a `told` rule of {party.name} drops `{message_read(before, move).term}`", None)]
    unread = properties.unread_after(before, move, outcome)
    if move.kind != "refuse":
        return _races(unread) if check is Fit.NO_RACE else _unread(unread, "has stopped")
    queued = message_read(before, move)
    if check is Fit.TAKEN:
        return [(f"{party.name} cannot take `{queued.term}`: it waits for {_expected(party)}", _place(party))]
    return _races([(party, queued, True), *unread]) if check is Fit.NO_RACE else _unread(unread, "has broken off")


def of_rest(check: Check, state: GlobalState) -> list[Note]:
    waiting = [party for party in state.parties if not party.over]
    if check is Fit.BELIEFS:
        return _beliefs(state)
    if check is Fit.READ:
        return _unread(properties.unread_at_rest(state), "waits for another agent")
    if check is Fit.NO_RACE:
        shy = [party for party in waiting if properties.could_have_sent(party)]
        return [*map(_waited_by_choice, shy), *_races(properties.unread_at_rest(state))]
    return list(map(_stuck, waiting[:_MOST]))


def of_waiter(check: Check, who: int, state: GlobalState) -> list[Note]:
    """Where others can go on for ever, and nothing that they do ends this party's wait."""
    return [
        (_waited_by_choice if check is Fit.NO_RACE else _stuck)(state.parties[who]),
        ("whatever the others go on to do", None),
    ]


def of_channel(check: Check, channel: Channel, state: GlobalState) -> list[Note]:
    messages = properties.pending(state, channel)
    return _races(messages) if check is Fit.NO_RACE else _unread(messages, "never waits for its sender again")


def _waited_by_choice(party: Party) -> Note:
    return f"{party.name} chose to wait where it could have sent, and nothing comes", _place(party)


def _stuck(party: Party) -> Note:
    return f"{party.name} waits for ever for {_expected(party)}", _place(party)


def _expected(party: Party) -> str:
    offered = dict.fromkeys([f"`{show(t.plain(offer.term))}`" for offer in party.at.incoming])
    return " or ".join(offered) or "an outcome whose type has no values"


def _place(party: Party) -> Span | None:
    return party.at.incoming[0].span if party.at.incoming else None


def _unread(messages: Unread, why: str) -> list[Note]:
    return [(f"`{queued.term}` is never read: {party.name} {why}", None) for party, queued, _ in messages[:_MOST]]


def _races(messages: Unread) -> list[Note]:
    return [_race(party, queued) for party, queued, _ in messages if properties.was_passed(party, queued)][:_MOST]


def _race(party: Party, queued: QueuedMessage) -> Note:
    return f"{party.name} chose to send where it could have waited for `{queued.term}`, and now cannot take it", None


def _beliefs(state: GlobalState) -> list[Note]:
    notes: list[Note] = []
    for holder, peer, belief, is_held, _ in false_beliefs(state):
        supposed, truth = ("does not believe", "does") if is_held else ("believes", "does not")
        notes.append((f"{holder.name} is sure that {peer.name} {supposed} `{show(belief)}`, but it {truth}", None))
    return notes[:_MOST]
