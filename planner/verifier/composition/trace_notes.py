"""Saying what is wrong at the end of a run of several parties."""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.ast.theory import Property
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.symbolic.cfa.graph import NO_ARM
from planner.verifier.composition import properties
from planner.verifier.composition.false_beliefs import mistakes
from planner.verifier.composition.product.state import Channel, GlobalState, Party, QueuedMessage
from planner.verifier.composition.product.transitions import Move, Outcome, letter_of
from planner.verifier.composition.properties import Check, Fit, Unread
from planner.verifier.replay import Moment, Replay
from planner.verifier.trace_notes import Note, evidence

_MOST = 6


def of_move(
    replays: Sequence[Replay], check: Check, world: GlobalState, last: tuple[GlobalState, Move, Outcome] | None
) -> list[Note]:
    """`last` is the move that led to the world, unless that is the first."""
    if isinstance(check, Property):
        return list(evidence(Moment(replays[0], world.parties[0].point, None), check).notes)
    if last is None:
        return _beliefs(world)
    before, move, outcome = last
    party = before.parties[move.party]
    if check is Fit.FINISHES:
        finishes = party.machine.query.properties[0]
        cursor = next((cursor for cursor, _, _ in party.cursors()), NO_ARM)
        notes = evidence(Moment(replays[move.party], party.point, cursor), finishes).notes
        return [(f"{party.name}: {text}", span) for text, span in notes]
    if move.deed == "drop":
        return [(f"a `told` rule of {party.name} drops `{letter_of(before, move).term}`", None)]
    unread = properties.abandoned(before, move, outcome)
    if move.deed != "refuse":
        return _races(unread) if check is Fit.NO_RACE else _unread(unread, "has stopped")
    letter = letter_of(before, move)
    if check is Fit.TAKEN:
        return [(f"{party.name} cannot take `{letter.term}`: it waits for {_expected(party)}", _place(party))]
    return _races([(party, letter, True), *unread]) if check is Fit.NO_RACE else _unread(unread, "has broken off")


def of_rest(check: Check, world: GlobalState) -> list[Note]:
    waiting = [party for party in world.parties if not party.over]
    if check is Fit.BELIEFS:
        return _beliefs(world)
    if check is Fit.READ:
        return _unread(properties.stranded(world), "waits for another agent")
    if check is Fit.NO_RACE:
        shy = [party for party in waiting if properties.could_have_sent(party)]
        return [*map(_shy, shy), *_races(properties.stranded(world))]
    return list(map(_stuck, waiting[:_MOST]))


def of_waiter(check: Check, who: int, world: GlobalState) -> list[Note]:
    """Where others can go on for ever, and nothing that they do ends this party's wait."""
    return [(_shy if check is Fit.NO_RACE else _stuck)(world.parties[who]), ("whatever the others go on to do", None)]


def of_channel(check: Check, channel: Channel, world: GlobalState) -> list[Note]:
    letters = properties.pending(world, channel)
    return _races(letters) if check is Fit.NO_RACE else _unread(letters, "never waits for its sender again")


def _shy(party: Party) -> Note:
    return f"{party.name} chose to wait where it could have sent, and nothing comes", _place(party)


def _stuck(party: Party) -> Note:
    return f"{party.name} waits for ever for {_expected(party)}", _place(party)


def _expected(party: Party) -> str:
    offered = dict.fromkeys([f"`{show(t.plain(offer.term))}`" for offer in party.at.incoming])
    return " or ".join(offered) or "an outcome whose type has no values"


def _place(party: Party) -> Span | None:
    return party.at.incoming[0].span if party.at.incoming else None


def _unread(letters: Unread, why: str) -> list[Note]:
    return [(f"`{letter.term}` is never read: {party.name} {why}", None) for party, letter, _ in letters[:_MOST]]


def _races(letters: Unread) -> list[Note]:
    return [_race(party, letter) for party, letter, _ in letters if properties.was_passed(party, letter)][:_MOST]


def _race(party: Party, letter: QueuedMessage) -> Note:
    return f"{party.name} chose to send where it could have waited for `{letter.term}`, and now cannot take it", None


def _beliefs(world: GlobalState) -> list[Note]:
    notes: list[Note] = []
    for holder, peer, belief, is_held, _ in mistakes(world):
        supposed, truth = ("does not believe", "does") if is_held else ("believes", "does not")
        notes.append((f"{holder.name} is sure that {peer.name} {supposed} `{show(belief)}`, but it {truth}", None))
    return notes[:_MOST]
