"""Large-block encoding: all that can happen from the start, or a loop head, up to the next head is one SSA formula.

A formula's size is linear in its block's, however many paths that has. Each of its models gives a path of the graph.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    as_value,
    both,
    same_value,
)
from planner.model.logic.functions import FunctionCall
from planner.model.logic.quantifiers import renaming
from planner.symbolic.cfa.graph import Edge, Graph, Location
from planner.symbolic.solver.instantiation import calls_over

Marks = Mapping[Location, Guard]
"""Some of the states of a graph: at each location, those in which a guard holds."""


def is_value(symbol: Symbol, value: Value) -> Guard:
    return same_value(as_value(symbol), value)


class BlockEncoding:
    """Leaves out each symbol that neither a guard nor one of the `roots` depends on."""

    def __init__(self, graph: Graph, roots: Iterable[Value]) -> None:
        self.graph = graph
        self.relevant = graph.cone_of_influence([*roots, *[edge.guard for edge in graph.edges]])
        inputs = graph.entry_edge.picks
        self.live: dict[Location, list[Symbol]] = {graph.start: []}
        self.live |= {
            head: [s for s in dict.fromkeys([*inputs, *head.scope]) if s in self.relevant] for head in graph.heads
        }
        self.next: dict[Symbol, Symbol] = {}  # a symbol's value in the following block
        for live in self.live.values():
            self.next |= {s: graph.values.symbol(s.kind) for s in live if s not in self.next}
        self.blocks = {entry: Block(self, entry) for entry in self.live}
        self.calls = sorted([part for part in self.relevant if isinstance(part, FunctionCall)], key=lambda c: c.order)

    def carried(self, head: Location, later: bool = False) -> list[Symbol]:
        """What an invariant may speak of: the live symbols, and the calls of functions that read no others."""
        live = self.live[head]
        held = [*live, *calls_over(self.calls, live, head.phis)]
        if not later:
            return held
        following = renaming(live, [self.next[symbol] for symbol in live])
        return [following.sum(Sum.of(s)).terms[0][0] if s.op == "call" else self.next[s] for s in held]

    def transition(self, edge: Edge) -> Guard:
        if edge.target.is_head:
            moved = [is_value(self.next[s], edge.assign.get(s, as_value(s))) for s in self.live[edge.target]]
        else:
            moved = [is_value(s, value) for s, value in edge.assign.items() if s in self.relevant]
        return all_of([edge.guard, edge.definitions(self.relevant), *moved])


class Block:
    """No formula here says that only one edge is taken. None needs to: each symbol is defined in one place, so any
    path that the formulas justify is a run."""

    def __init__(self, encoding: BlockEncoding, entry: Location) -> None:
        self.entry = entry
        self.reach: dict[Location, Guard] = {entry: True}
        self.takes: dict[Edge, Guard] = {}
        entering: dict[Location, list[Guard]] = {}
        for location in encoding.graph.locations[entry.index :]:
            if location is not entry:
                if location.is_head or location not in entering:
                    continue
                self.reach[location] = any_of(entering[location])
            for edge in location.edges:
                self.takes[edge] = both(self.reach[location], encoding.transition(edge))
                entering.setdefault(edge.target, []).append(self.takes[edge])
        self.arrives = {head: any_of(guards) for head, guards in entering.items() if head.is_head}

    def meets(self, marks: Marks) -> Guard:
        return any_of(
            [both(self.reach[location], guard) for location, guard in marks.items() if location in self.reach]
        )

    def path_to(self, location: Location, model: Substitution, arriving: bool = False) -> list[Edge]:
        """Edges that the model takes from the entry to a location or, `arriving`, to the head that ends the block."""
        path: list[Edge] = []
        while arriving or location is not self.entry:
            taken = [edge for edge in location.incoming if edge in self.takes and model.guard(self.takes[edge]) is True]
            path.append(min(taken, key=lambda edge: edge.source.depth))
            location, arriving = path[-1].source, False
        return path[::-1]
