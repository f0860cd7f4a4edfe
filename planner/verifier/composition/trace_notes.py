"""The notes under a counterexample of several parties, which say what is wrong at its end."""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.ast.theory import REST, Property, Unmet
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.model.step import forms
from planner.symbolic.cfa.graph import NO_ARM
from planner.verifier.composition import properties
from planner.verifier.composition.false_beliefs import false_beliefs
from planner.verifier.composition.monitor import Monitor
from planner.verifier.composition.product.state import Channel, GlobalState, Party, QueuedMessage
from planner.verifier.composition.product.transitions import Move, Outcome, message_read
from planner.verifier.composition.properties import Check, Fit, Unread
from planner.verifier.replay import Replay, ReplayState
from planner.verifier.trace_notes import Note, evidence, state_note, unmet_note

_MOST = 6


def of_move(
    monitor: Monitor,
    replays: Sequence[Replay],
    check: Check,
    state: GlobalState,
    last: tuple[GlobalState, Move, Outcome] | None,
) -> list[Note]:
    """`last` is the move that led to the state, unless that is the first."""
    if isinstance(check, Property) and isinstance(check.condition, Unmet) and last and last[2].event:
        event = monitor.happened(*last[1:]) if monitor.owners[check] is None else last[2].event.term
        return [unmet_note(monitor.evaluator(last[0], check), event, check.condition)]
    if isinstance(check, Property):
        return [state_note(monitor.evaluator(state, check), check)]
    if last is None:
        return _beliefs(state)
    before, move, outcome = last
    party = before.parties[move.party]
    if check is Fit.FINISHES:
        finishes = party.machine.query.properties[0]
        cursor = next((cursor for cursor, _, _ in party.cursors()), NO_ARM)
        notes = evidence(ReplayState(replays[move.party], party.point, cursor), finishes).notes
        return [(f"{party.name}: {text}", span) for text, span in notes]
    if check is Fit.FRESH:
        value, _ = next(monitor.network.flow.echoes(move.party, party, message_read(before, move).term))
        problem = f"{party.name} takes `{_text(value)}` to be `fresh`, but it derives from what {party.name} has sent"
        return [(problem, outcome.event and outcome.event.span)]
    if move.kind == "drop":
        return [(f"a `told` rule of {party.name} drops `{_text(message_read(before, move).term)}`", None)]
    unread = properties.unread_after(before, move, outcome)
    if move.kind != "refuse":
        return _races(unread) if check is Fit.NO_RACE else _unread(unread, "has stopped")
    queued = message_read(before, move)
    if check is Fit.TAKEN and forms.fits(party.machine.context, queued.term) is False:
        problem = forms.mismatch(party.machine.context, queued.term)
        return [(f"{party.name} cannot take `{_text(queued.term)}`: it {problem}", _place(party))]
    if check is Fit.TAKEN:
        return [(f"{party.name} cannot take `{_text(queued.term)}`: it waits for {_expected(party)}", _place(party))]
    return _races([(party, queued, True), *unread]) if check is Fit.NO_RACE else _unread(unread, "has broken off")


def of_rest(monitor: Monitor, check: Check, state: GlobalState) -> list[Note]:
    if isinstance(check, Property):
        return [state_note(monitor.evaluator(state, check), check)]
    if check is Fit.BELIEFS:
        return _beliefs(state)
    if check is Fit.READ:
        return _unread(
            properties.unread_at_rest(state), "waits for something else" if state.kinds else "waits for another agent"
        )
    if check is Fit.NO_RACE:
        shy = [party for party in state.parties if properties.could_have_sent(party)]
        return [*map(_waited_by_choice, shy), *_races(properties.unread_at_rest(state))]
    return [_stuck(state, who) for who in range(len(state.parties)) if state.is_stuck(who)][:_MOST]


def of_waiter(check: Check, who: int, state: GlobalState) -> list[Note]:
    """Where others can go on for ever, and nothing that they do ends this party's wait."""
    return [
        _waited_by_choice(state.parties[who]) if check is Fit.NO_RACE else _stuck(state, who),
        ("whatever the others go on to do", None),
    ]


def of_channel(check: Check, channel: Channel, message: t.Term | None, state: GlobalState) -> list[Note]:
    messages = properties.pending(state, channel, message)
    why = "never waits for it again" if state.kind(channel).selective else "never waits for its sender again"
    return _races(messages) if check is Fit.NO_RACE else _unread(messages, why)


def _waited_by_choice(party: Party) -> Note:
    return f"{party.name} chose to wait where it could have sent, and nothing comes", _place(party)


def _text(term: t.Term) -> str:
    return show(t.plain(term))


def _stuck(state: GlobalState, who: int) -> Note:
    party = state.parties[who]
    if (reader := state.holding_up(who)) is not None:
        return f"{party.name} waits for ever for room in its channel to {state.parties[reader].name}", None
    return f"{party.name} waits for ever for {_expected(party)}", _place(party)


def _expected(party: Party) -> str:
    offered = dict.fromkeys([f"`{show(t.plain(offer.term))}`" for offer in party.at.incoming if offer.term is not REST])
    return " or ".join(offered) or "an outcome whose type has no values"


def _place(party: Party) -> Span | None:
    return party.at.incoming[0].span if party.at.incoming else None


def _unread(messages: Unread, why: str) -> list[Note]:
    return [
        (f"`{_text(queued.term)}` is never read: {party.name} {why}", None) for party, queued, _ in messages[:_MOST]
    ]


def _races(messages: Unread) -> list[Note]:
    return [_race(party, queued) for party, queued, _ in messages if properties.was_passed(party, queued)][:_MOST]


def _race(party: Party, queued: QueuedMessage) -> Note:
    return (
        f"{party.name} chose to send where it could have waited for `{_text(queued.term)}`, and now cannot take it",
        None,
    )


def _beliefs(state: GlobalState) -> list[Note]:
    notes: list[Note] = []
    for holder, peer, belief, is_held, _ in false_beliefs(state):
        supposed, truth = ("does not believe", "does") if is_held else ("believes", "does not")
        notes.append((f"{holder.name} is sure that {peer.name} {supposed} `{show(belief)}`, but it {truth}", None))
    return notes[:_MOST]
