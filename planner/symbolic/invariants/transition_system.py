"""A control-flow automaton as a first-order transition system, whose states are those at the loop heads.

A step is a path from the start or a head to the next head. Its last edge gives the new state as a substitution, also
for the relations, so there are no symbols for the next state. Every run of the graph is a sequence of such steps.
"""

from __future__ import annotations

from collections.abc import Iterable

from planner.model.logic.formulas import Guard, Value, all_of, both, negate, unless
from planner.model.logic.quantifiers import Relation, exists
from planner.symbolic.cfa.graph import Edge, Graph, Location
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.block_encoding import BlockEncoding, Marks

_WIDE = 5  # columns


class TransitionSystem(BlockEncoding):
    """`roots` must hold every guard that will be marked."""

    def __init__(self, graph: Graph, roots: Iterable[Value]) -> None:
        super().__init__(
            graph, [*roots, *[axiom for location in graph.locations for axiom in location.axioms.values()]]
        )
        relations = [relation for relation in graph.relations if relation in self.relevant]
        self.wide_relations = [relation for relation in relations if len(relation.parameters) >= _WIDE]
        self._typed = [self._rows_are_typed(relation) for relation in relations]

    def _rows_are_typed(self, relation: Relation) -> Guard:
        typed = all_of(map(self.graph.values.domain, unknowns_in(self.graph.relations[relation])))
        return negate(exists(relation.parameters, unless(relation.of_parameters, typed)))

    def transition(self, edge: Edge) -> Guard:
        return both(edge.guard, edge.definitions(self.relevant)) if edge.target.is_head else super().transition(edge)

    def background(self, entry: Location) -> Guard:
        """That values are of their types, and the axioms of a block's choices, which some choice meets in any state."""
        axioms = [axiom for location in self.blocks[entry].reach for axiom in location.axioms.values()]
        return all_of([self.graph.entry_edge.guard, *self._typed, *axioms])

    def steps(self, entry: Location) -> list[tuple[Edge, Guard]]:
        """Each edge by which a block may end, and the condition under which it does."""
        takes = self.blocks[entry].takes
        return [(edge, guard) for edge, guard in takes.items() if edge.target.is_head and guard is not False]

    def meets(self, entry: Location, marks: Marks) -> Guard:
        return self.blocks[entry].meets(marks)
