"""What a party may decide: whatever its protocol offers or, if it follows a plan, the one thing that the plan says."""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.logic.formulas import Guard, all_of, any_of, both, negate, unless
from planner.model.logic.terms import Struct
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor
from planner.model.results import EntryKind
from planner.model.step.events import Act, Event
from planner.verifier.composition.product.state import CURSOR, Party, Records, add_record

Decision = tuple[Act | EntryKind, Guard]


def decisions(party: Party) -> list[Decision]:
    """Where the party is deciding, one of these can be made."""
    found = list(_planned(party) if party.interpreter else _offered(party))
    stuck = unless(party.at.dead_end, party.passes_item)
    if party.interpreter:
        stuck = negate(any_of([guard for _, guard in found]))
    return [(what, both(party.deciding, guard)) for what, guard in [*found, ("dead end", stuck)]]


def _offered(party: Party) -> Iterator[Decision]:
    acts: dict[object, list[Act]] = {}
    for act in party.at.acts:  # continuations that offer one act all go on after it
        acts.setdefault((act.term, act.outcomes), []).append(act)
    yield from [(alike[0], any_of([act.guard for act in alike])) for alike in acts.values()]
    yield "end", party.at.can_end
    yield "wait", all_of([party.at.can_wait, party.has_choice])


def _planned(party: Party) -> Iterator[Decision]:
    assert party.interpreter
    for cursor, node, here in party.cursors():
        if isinstance(node, plans.Act | plans.Sense):
            yield from [(act, both(here, guard)) for guard, act in party.interpreter.acts(party.at, cursor)]
        elif not isinstance(node, plans.Wait):
            yield ("end", both(here, party.at.can_end)) if isinstance(node, plans.End) else ("decide", here)


def first_records(has_plan: bool) -> Records:
    return {_as_record(Cursor(0)): True} if has_plan else {}


def advance(party: Party, records: Records, event: Event | None) -> None:
    """Moves the plan past an event or, with none, past a `branch` or a `let`. Where it has no arm, it is lost."""
    cursors = party.cursors()
    for cursor, _, _ in cursors:
        del records[_as_record(cursor)]
    for cursor, node, here in cursors:
        assert party.interpreter
        cases: list[tuple[Guard, Cursor]] = []
        if event is None and isinstance(node, plans.Branch | plans.Let):
            cases = party.interpreter.decide(party.machine.evaluator(party.point), cursor)
        elif event and isinstance(node, plans.Act | plans.Sense | plans.Wait):
            cases = party.interpreter.after(cursor, event)
        for guard, following in cases:
            add_record(records, _as_record(following), both(here, guard))


def _as_record(cursor: Cursor) -> Struct:
    return Struct(CURSOR, (cursor.node, *cursor.values))
