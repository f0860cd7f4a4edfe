"""Reduces `hides` of a sequence of values to `hides` of inputs.

For a length n, n new inputs (the *slots*) hold a sequence. The graph is restricted to the runs whose first n secret
values are those, in whichever places of the program they come. A run must be able to bring all n, so a sequence that no
run has is no value of the slots. Later values are free.

A leak at any length is a leak. If there is none at any length that a run can have, the sequence is hidden.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    Symbol,
    all_of,
    any_of,
    both,
    either,
    equal,
    negate,
    symbols,
    unless,
)
from planner.model.logic.terms import Term
from planner.symbolic.cfa.graph import Edge, Graph, Location, is_cycle
from planner.symbolic.cfa.state_layout import skeleton
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import NEVER
from planner.symbolic.solver.budget import Budget
from planner.verifier.noninterference.observation_sets import fresh_instance
from planner.verifier.noninterference.secret_values import Brought, brings

_ITERATIONS = 20


class Slot:
    """Symbols that can hold any of some values. `which` picks the form, and each form has symbols for its holes."""

    def __init__(self, graph: Graph, values: Iterable[Term]) -> None:
        self._graph, self._forms = graph, list(dict.fromkeys(map(skeleton, values)))
        self._instances = [fresh_instance(graph.values, form) for form in self._forms]
        self._which = Sum.of(graph.values.symbol("int")) if len(self._forms) > 1 else ZERO
        self.symbols = symbols([self._which, *[leaf.value for each in self._instances for leaf in unknowns_in(each)]])

    def holds(self, value: Term) -> Guard:
        unify = self._graph.machine.context.unify
        return any_of([both(self._is(form), unify(each, value, {})) for form, each in enumerate(self._instances)])

    def equals(self, other: Slot) -> Guard:
        return any_of([both(self._is(form), other.holds(each)) for form, each in enumerate(self._instances)])

    def twin(self) -> tuple[Slot, Substitution]:
        """A slot for the same values, and what turns a formula about this one into one about that."""
        twin = Slot(self._graph, self._forms)
        return twin, Substitution(dict(zip(self.symbols, map(Sum.of, twin.symbols), strict=True)))

    def _is(self, form: int) -> Guard:
        return equal(self._which, Sum.of(form))


class Counts(NamedTuple):
    """Bounds on how many values have come before a location. `most` is None after a loop that brings some."""

    least: int
    most: int | None

    def allows(self, count: int) -> bool:
        return self.least <= count and (self.most is None or count <= self.most)


def count_bounds(graph: Graph, brought: Brought) -> dict[Location, Counts]:
    bounds = {graph.start: Counts(0, 0)}
    for component in graph.components()[::-1][1:]:
        inside = set(component)
        entering = [edge for at in component for edge in at.incoming if edge.source not in inside]
        arrivals = [_after(bounds[edge.source], brings(brought, edge)) for edge in entering]
        highest = [each.most for each in arrivals if each.most is not None]
        repeats = is_cycle(component) and any(e in brought and e.target in inside for at in component for e in at.edges)
        most = None if repeats or len(highest) < len(arrivals) else max(highest)
        bounds |= dict.fromkeys(component, Counts(min(each.least for each in arrivals), most))
    return bounds


def _after(before: Counts, brings_one: Guard) -> Counts:
    most = None if before.most is None else before.most + (brings_one is not False)
    return Counts(before.least + (brings_one is True), most)


class Sequences:
    """`graph` has the runs that begin with the values in the `slots`. `possible` says which values those can be.

    If the last value is `optional`, one more hidden input says whether it has to come. The observers then must not be
    able to tell that it came, either.
    """

    def __init__(self, graph: Graph, brought: Brought, length: int, budget: Budget, optional: bool = False) -> None:
        self._brought, self._bounds, self._regions = brought, count_bounds(graph, brought), Regions(budget)
        self.slots = [Slot(graph, self._values_at(position)) for position in range(length)]
        switch = [graph.values.symbol("int")] if optional else []
        self._needed: list[Guard] = [*[True] * (length - len(switch)), *[equal(Sum.of(s), ZERO) for s in switch]]
        self.symbols = [*[symbol for slot in self.slots for symbol in slot.symbols], *switch]
        self._passed = {at: self._flags(graph, self._bounds[at], length) for at in graph.locations}
        self.graph = graph.restricted(self._agrees)
        self.complete = [self._is_complete(at) for at in graph.locations]
        self._add_counter(graph)
        self._keep_what_can_complete()
        self.possible = self.graph.entry_edge.guard

    def _values_at(self, position: int) -> list[Term]:
        edges = [edge for edge in self._brought if self._bounds[edge.source].allows(position)]
        return [case.value for edge in edges for case in self._brought[edge]]

    def _flags(self, graph: Graph, counts: Counts, length: int) -> list[Guard]:
        """A counter in unary, so that it needs no arithmetic: for each slot, whether its value has come."""
        return [
            True if k < counts.least else graph.values.symbol("bool") if counts.allows(k + 1) else False
            for k in range(length)
        ]

    def _is_next(self, at: Location, position: int) -> Guard:
        passed = self._passed[at]
        return unless(position == 0 or passed[position - 1], passed[position])

    def _agrees(self, edge: Edge) -> Guard:
        wrong = [
            all_of([self._needed[position], guard, is_next, negate(slot.holds(value))])
            for position, slot in enumerate(self.slots)
            if edge in self._brought and (is_next := self._is_next(edge.source, position)) is not False
            for guard, value in self._brought[edge]
        ]
        return negate(any_of(wrong))

    def _is_complete(self, at: Location) -> Guard:
        return all_of(
            [either(came, negate(needed)) for came, needed in zip(self._passed[at], self._needed, strict=True)]
        )

    def _add_counter(self, graph: Graph) -> None:
        for copy, edge in zip(self.graph.edges, graph.edges, strict=True):
            for position, flag in enumerate(self._passed[edge.target]):
                if isinstance(flag, Symbol):
                    comes = both(brings(self._brought, edge), self._is_next(edge.source, position))
                    copy.assign[flag] = either(self._passed[edge.source][position], comes)
        for head in graph.heads:
            self.graph.locations[head.index].scope += symbols(self._passed[head])
        start = graph.entry_edge.choice
        assert start
        self.graph.entry_edge.choice = start._replace(picks=(*start.picks, *self.symbols))

    def _keep_what_can_complete(self) -> None:
        regions, graph = self._regions, self.graph
        seeds = {at: regions.of(self.complete[at.index]) for at in graph.locations[1:] if self.complete[at.index]}
        can, converged = regions.backward_reachable(seeds, lambda edge: edge is not graph.entry_edge, _ITERATIONS)
        if not converged:
            raise Undecided("a loop counts, and it is not known which hidden values can come after it; bound the loop")
        for edge in graph.edges:
            edge.guard = both(edge.guard, regions.formula(regions.assigned(edge, can.get(edge.target, NEVER))))
        for at in graph.locations:
            at.end = both(at.end, self.complete[at.index])

    def is_empty(self) -> bool:
        return self._regions.solver.check(self.possible) is None

    def always_ends_with(self, value: Term) -> bool:
        return self._regions.solver.check(self.possible, negate(self.slots[-1].holds(value))) is None

    def has_one_last_value(self) -> bool:
        """Whether the last value is the same in every run, whatever the inputs and the earlier values."""
        twin, to_twin = self.slots[-1].twin()
        rest = [symbol for symbol in symbols([self.possible]) if symbol not in self.slots[-1].symbols]
        other = Substitution({symbol: Sum.of(self.graph.values.symbol("int")) for symbol in rest})
        another = both(other.guard(to_twin.guard(self.possible)), negate(self.slots[-1].equals(twin)))
        return self._regions.solver.check(self.possible, another) is None

    def can_be_forced(self) -> bool:
        """Whether some inputs and earlier values leave just one last value. That it came then tells what it is."""
        return is_forced(self._regions, self.slots[-1], self.possible)


def is_forced(regions: Regions, slot: Slot, possible: Guard) -> bool:
    twin, to_twin = slot.twin()
    another = regions.exists(twin.symbols, regions.of(both(to_twin.guard(possible), negate(slot.equals(twin)))))
    return regions.solver.check(possible, negate(regions.formula(another))) is not None
