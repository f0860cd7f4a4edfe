"""Trace partitioning, for a loop that works off a fixed set of facts, as in "until every firm has answered".

Inside such a loop, states that hold different facts of that set get different locations. No round then comes back to an
earlier location, so the graph has no cycle and needs no abstraction. To keep states apart loses no run and adds none.
"""

from __future__ import annotations

from typing import NamedTuple

from planner.model.graphs import has_cycle, strongly_connected_components
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct
from planner.model.step.continuations import Code, Place
from planner.symbolic.cfa.graph import Edge, Location, State, is_cycle, targets_last_first

_MAX_FACTS = 8  # each set of them may get locations of its own


class Partition(NamedTuple):
    places: frozenset[Place]
    facts: tuple[Struct, ...]

    def part_of(self, code: Code, state: State) -> tuple[bool, ...]:
        if self.places.isdisjoint(_places(code, state)):
            return ()
        return tuple([state.point.store.get(fact) is True for fact in self.facts])


def partition_of(locations: list[Location], code: Code) -> Partition | None:
    """None unless each round of every loop gains one of a few facts, of a fluent that it changes only that way."""
    places: set[Place] = set()
    facts: list[Struct] = []
    for loop in filter(is_cycle, strongly_connected_components(locations[:1], targets_last_first)):
        edges = [edge for location in loop for edge in location.edges if edge.target in loop]
        fluents = dict.fromkeys([change.literal.fluent.key for edge in edges for change in edge.changes])
        if not (gained := next(filter(None, (_worked_off(fluent, edges) for fluent in fluents)), None)):
            return None
        places.update(*[_places(code, location.state) for location in loop])
        facts += gained
    return Partition(frozenset(places), tuple(facts)) if 0 < len(facts) <= _MAX_FACTS else None


def _places(code: Code, state: State) -> list[Place]:
    return [code.places[goal.name] for goal in state.point.threads if goal.name in code.places]


def _worked_off(fluent: Key, edges: list[Edge]) -> list[Struct]:
    changes = {edge: [change for change in edge.changes if change.literal.fluent.key == fluent] for edge in edges}
    gains = [change for made in changes.values() for change in made]
    if len({gain.literal.modes for gain in gains}) > 1 or any(
        gain.guard is not True or not gain.sure for gain in gains
    ):
        return []
    idle: dict[Location, list[Location]] = {}
    for edge in [edge for edge in edges if not changes[edge]]:
        idle.setdefault(edge.source, []).append(edge.target)
    facts = list(dict.fromkeys([gain.literal.fact for gain in gains]))
    return [] if has_cycle(idle) or any(t.flags_of(fact) for fact in facts) else facts
