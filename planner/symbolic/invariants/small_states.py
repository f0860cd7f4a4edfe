"""Finite instances of a graph with relations: each relation is a few rows of plain symbols, so no quantifier is left.

This under-approximates. A path of an instance is a path of the graph, and the graph's other paths need more rows. So
an instance serves to find runs by bounded model checking, and small counterexamples to induction. It proves nothing.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    Formula,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    as_value,
    both,
    either,
    negate,
    same_value,
    unless,
    walk,
)
from planner.model.logic.places import PLACE
from planner.model.logic.quantifiers import Exists, Relation, exists, renaming
from planner.model.logic.terms import Struct, Term
from planner.model.step.events import Event
from planner.symbolic.cfa.graph import Edge, Graph, Location

_PLACES = 2


class Row(NamedTuple):
    present: Symbol
    columns: tuple[Symbol, ...]

    def holds(self, values: Collection[Symbol]) -> Guard:
        alike = [same_value(as_value(a), as_value(b)) for a, b in zip(self.columns, values, strict=True)]
        return all_of([self.present, *alike])


class _FirstPlaces(Substitution):
    """Also tries just the first places of a list, where a quantifier joins it with a relation.

    A path with a longer list may then be spurious, which its replay shows.
    """

    def _rebuild(self, formula: Formula) -> Guard:
        places = [x for x in formula.bound if x.hint == PLACE] if isinstance(formula, Exists) else []
        if not places or not isinstance(formula, Exists):
            return super()._rebuild(formula)
        others, body = [x for x in formula.bound if x is not places[0]], formula.body
        cases = [exists(others, Substitution({places[0]: Sum.of(n)}).guard(body)) for n in range(_PLACES)]
        return any_of(list(map(self.guard, cases)))


class SmallStates:
    """A relation that is not `relevant` is left empty. `finite` puts the rows in the place of each relation."""

    def __init__(self, graph: Graph, relevant: set[Formula], size: int) -> None:
        self.graph = graph
        self.rows = {r: [self._row(r) for _ in range(size if r in relevant else 0)] for r in graph.relations}
        self.definitions: dict[Symbol, Value] = {
            relation: any_of([row.holds(relation.parameters) for row in rows]) for relation, rows in self.rows.items()
        }
        self._substitution = _FirstPlaces(self.definitions)
        self._checked: set[Formula] = set()

    def _row(self, relation: Relation) -> Row:
        new = self.graph.values.symbol
        return Row(new("bool"), tuple([new(parameter.kind) for parameter in relation.parameters]))

    def finite(self, guard: Guard) -> Guard:
        result = self._finite_value(guard)
        assert not isinstance(result, Sum)
        return result

    def _finite_value(self, value: Value) -> Value:
        result = self._substitution.value(value)
        if any(isinstance(part, Exists) for part in walk([result], self._checked)):
            raise Undecided("a condition joins too many facts to try each combination")
        return result

    def instance(self) -> Graph:
        """The graph whose heads hold these rows. An edge that would need more of them cannot be taken."""
        copy = replace(self.graph.restricted(lambda _: True), relations={})
        for old, new in zip(self.graph.locations, copy.locations, strict=True):
            self._restate(old, new)
            for edge in new.edges:
                edge.guard = self.finite(edge.guard)
                edge.event = edge.event and self._finite_event(edge.event)
                edge.defined = {s: self.finite(formula) for s, formula in (edge.defined | old.axioms).items()}
                definitions = {relation: edge.assign.pop(relation, False) for relation in self.rows}
                edge.assign = {s: self._finite_value(value) for s, value in edge.assign.items()}
                for relation, rows in definitions.items() if edge.target.is_head else ():
                    assert isinstance(rows, bool | Formula)
                    self._refill(edge, relation, rows)
        return copy

    def _finite_event(self, event: Event) -> Event:
        """A total that is sent may be worked out from a relation."""
        term, outcome = (
            part and self.graph.values.substituted(part, self._substitution) for part in (event.term, event.outcome)
        )
        assert isinstance(term, Struct)
        return event._replace(term=term, outcome=outcome)

    def _restate(self, old: Location, new: Location) -> None:
        chosen = self.finite(all_of(old.axioms.values()))

        def here(guard: Guard) -> Guard:
            return both(chosen, self.finite(guard))

        copies = {edge.original: edge for edge in new.edges}
        new.dead, new.end = here(old.dead), here(old.end)
        new.truth = {prop: self.finite(truth) for prop, truth in old.truth.items()}
        new.faults = [(edge and copies.get(edge), (here(guard), error)) for edge, (guard, error) in old.faults]
        new.unsupported, new.undecided, new.axioms = [], {}, {}
        if new.is_head:
            held = [symbol for rows in self.rows.values() for row in rows for symbol in (row.present, *row.columns)]
            new.scope = [symbol for symbol in old.scope if symbol not in self.rows] + held

    def _refill(self, edge: Edge, relation: Relation, definition: Guard) -> None:
        """Makes the rows after the edge just those of the definition.

        A row that stays keeps its place, and a new one takes the first that is free, which breaks their symmetry.
        """
        old = self.rows[relation]
        if not old or definition is relation.of_parameters:
            return
        new, wanted, parameters = [self._row(relation) for _ in old], self.finite(definition), relation.parameters
        missing = exists(parameters, unless(wanted, any_of([row.holds(parameters) for row in new])))
        conditions = [negate(self.finite(missing))]
        for n, (before, after) in enumerate(zip(old, new, strict=True)):
            stays = both(before.present, renaming(parameters, before.columns).guard(wanted))
            conditions.append(either(negate(stays), after.holds(before.columns)))
            is_unique = negate(any_of([other.holds(after.columns) for other in new if other is not after]))
            is_added = [renaming(parameters, after.columns).guard(wanted), is_unique, *[r.present for r in new[:n]]]
            conditions.append(any_of([negate(after.present), stays, all_of(is_added)]))
            for held, symbol in zip((before.present, *before.columns), (after.present, *after.columns), strict=True):
                edge.assign[held], edge.defined[symbol] = as_value(symbol), True
        edge.defined[new[0].present] = all_of(conditions)

    def facts(self, model: Substitution) -> list[Term]:
        """Those that the rows hold in a model."""
        found = []
        for relation, fact in self.graph.relations.items():
            for row in [row for row in self.rows[relation] if model.guard(row.present) is True]:
                columns = [model.value(as_value(column)) for column in row.columns]
                values = Substitution(dict(zip(relation.parameters, columns, strict=True)))
                found.append(self.graph.values.evaluate(fact, values))
        return found
