"""The control-flow automaton (CFA) of a query, in static single-assignment (SSA) form.

A location stands for all the points that have the same continuations, up to unknown values. Its state is written
over symbols, each of which is defined once: picked on an edge, or assigned by the edges that meet at a location.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from planner.model.ast.theory import Property
from planner.model.graphs import strongly_connected_components
from planner.model.logic.formulas import (
    ZERO,
    Formula,
    Guard,
    Sum,
    Symbol,
    Value,
    all_of,
    both,
    either,
    equal,
    symbols,
    unless,
)
from planner.model.logic.functions import FunctionCall
from planner.model.logic.quantifiers import Relation
from planner.model.logic.terms import Struct, Term
from planner.model.plans.interpreter import Cursor
from planner.model.semantics.belief_revision import Change
from planner.model.semantics.faults import Fault
from planner.model.step.events import Act, Event, Options, Point
from planner.model.step.machine import Machine
from planner.model.step.views import View
from planner.symbolic.cfa.symbolic_values import Choice, SymbolicValues

NO_ARM = Cursor(-1)
"""Where a plan stands after a reply that it has no arm for."""


class State(NamedTuple):
    point: Point
    cursor: Cursor | None = None


@dataclass(eq=False, repr=False, slots=True)
class Edge:
    """`guard` is all that must hold to take it. A plan's `branch` and `let` have edges with no event."""

    source: Location
    guard: Guard
    event: Event | None
    choice: Choice | None = None
    changes: list[Change] = field(default_factory=list)
    defined: dict[Symbol, Guard] = field(default_factory=dict)  # each is fixed by its formula
    selectors: list[Symbol] = field(default_factory=list)  # free truth values: which facts the abstraction keeps
    assign: dict[Symbol, Value] = field(default_factory=dict)
    target: Location = field(init=False)
    original: Edge | None = None  # in a restricted graph, the edge that this one stands for

    @property
    def picks(self) -> tuple[Symbol, ...]:
        return self.choice.picks if self.choice else ()

    def copy_from(self, source: Location, target: Location | None = None) -> Edge:
        """A copy that leaves another location, and is entered among its target's incoming edges."""
        copy = Edge(source, self.guard, self.event, self.choice, self.changes, dict(self.defined), self.selectors)
        copy.assign, copy.target, copy.original = dict(self.assign), target or self.target, self
        copy.target.incoming.append(copy)
        return copy

    def definitions(self, relevant: set[Formula]) -> Guard:
        return all_of([formula for symbol, formula in self.defined.items() if symbol in relevant])


class Drop(NamedTuple):
    """A message that can come where `guard` holds, and that a filter drops while the wait goes on. It is no edge."""

    guard: Guard
    event: Event
    choice: Choice
    rejected: Guard  # the filter's part of the guard


@dataclass(eq=False, repr=False, slots=True)
class Option:
    """What the agent may choose. The other side chooses among its edges, of which one is open where `guard` holds."""

    kind: Literal["act", "wait", "end", "silent"]
    guard: Guard
    edges: list[Edge] = field(default_factory=list)
    act: Act | None = None
    drops: list[Drop] = field(default_factory=list)


class Unsupported(NamedTuple):
    """Where `guard` holds, the graph may miss something, so no proof can pass through."""

    guard: Guard
    reason: str


@dataclass(eq=False, repr=False, slots=True)
class Location:
    """All the points of runs that have the same continuations."""

    key: object
    state: State
    index: int = 0
    depth: int = 0  # edges on a shortest way here
    incoming: list[Edge] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    phis: list[Symbol] = field(default_factory=list)  # assigned by the incoming edges
    havocs: list[Symbol] = field(default_factory=list)  # free truth values that stand for forgotten facts
    axioms: dict[Symbol, Guard] = field(default_factory=dict)  # of each value chosen here, or of a head's state
    scope: list[Symbol] = field(default_factory=list)  # at a loop head, the symbols that its state holds
    is_head: bool = False  # of a loop: the target of a back edge
    is_horizon: bool = False  # an unrolled graph stops here
    dead: Guard = False  # where a run is stuck
    end: Guard = False  # where a run may end
    # Of each property's condition. But for `goal` and `hides`, it may leave out what an earlier point has settled.
    truth: dict[Property, Guard] = field(default_factory=dict)
    undecided: dict[Property, Unsupported] = field(default_factory=dict)  # where `truth` cannot be relied on
    unsupported: list[Unsupported] = field(default_factory=list)
    faults: list[tuple[Edge | None, Fault]] = field(default_factory=list)  # met on that edge, or at the location itself
    offered: Options | None = None  # what the step function gave, if the problem `keeps_options`

    @property
    def edges(self) -> list[Edge]:
        return [edge for option in self.options for edge in option.edges]


@dataclass(eq=False, repr=False)
class Graph:
    """Edges lead to later locations, but for those into a head. The first location only picks the inputs.

    The graph has every run unless it is `partial`, which then says why, and no others if it is `exact`.
    """

    locations: list[Location]
    machine: Machine
    values: SymbolicValues
    exact: bool
    partial: str | None
    # The general fact of each relation. Only `invariants` can check a graph that has any.
    relations: dict[Relation, Struct] = field(default_factory=dict)
    views: dict[str, View] = field(default_factory=dict)  # those that have running totals, by name
    summaries: dict[Symbol, tuple[Term, ...]] = field(default_factory=dict)  # havocs that these terms alone settle
    summands: list[Value] = field(default_factory=list)  # all that the real totals of opaque views are worked out from

    @property
    def start(self) -> Location:
        return self.locations[0]

    @property
    def entry_edge(self) -> Edge:
        return self.start.edges[0]

    @property
    def heads(self) -> list[Location]:
        return [location for location in self.locations if location.is_head]

    @property
    def edges(self) -> list[Edge]:
        return [edge for location in self.locations for edge in location.edges]

    def restricted(self, condition: Callable[[Edge], Guard]) -> Graph:
        """A copy in which each edge needs a further condition. Locations keep their index."""
        copies = {
            old: replace(old, incoming=[], options=[], faults=[], scope=list(old.scope)) for old in self.locations
        }
        for old, new in copies.items():
            for option in old.options:
                new.options.append(replace(option, edges=[]))
                for edge in option.edges:
                    copy = edge.copy_from(new, copies[edge.target])
                    copy.guard = both(edge.guard, condition(edge))
                    new.options[-1].edges.append(copy)
        return replace(self, locations=list(copies.values()))

    def count(self, counts: Callable[[Edge], Guard]) -> list[Sum]:
        """Adds a counter of such edges to a restricted graph. Gives its value at each location, by index."""
        totals = [self.values.symbol("int") for _ in self.locations]
        for edge in self.edges:
            before = ZERO if edge is self.entry_edge else Sum.of(totals[edge.source.index])
            counted = counts(edge.original or edge)
            after = before.plus(Sum.of(int(counted is True)))
            if not isinstance(counted, bool):
                after = Sum.of(symbol := self.values.symbol("int"))
                more = both(counted, equal(after, before.plus(Sum.of(1))))
                edge.defined[symbol] = either(more, unless(equal(after, before), counted))
            edge.assign[totals[edge.target.index]] = after
        for head in self.heads:
            head.scope.append(totals[head.index])
        return [ZERO, *map(Sum.of, totals[1:])]

    def depends_on_havoc(self, roots: Iterable[Value]) -> bool:
        """Whether the roots, or any edge's guard, depend on what forgotten facts said."""
        if self.exact:
            return False
        read = self.cone_of_influence([*roots, *[edge.guard for edge in self.edges]])
        return any(guess in read for location in self.locations for guess in location.havocs)

    def has_inexact_calls(self) -> bool:
        """Whether a guard or a property reads a function that a solver may take to mean what it does not."""
        return any(isinstance(part, FunctionCall) and not part.function.is_exact for part in self._read())

    def reads_summary(self) -> bool:
        """Whether a guard or a property asks about a list that a loop builds, whose items are forgotten."""
        return bool(self.summaries) and not self._read().isdisjoint(self.summaries)

    def _read(self) -> set[Formula]:
        read = [guard for at in self.locations for guard in (at.dead, at.end, *at.truth.values())]
        return self.cone_of_influence([*read, *[edge.guard for edge in self.edges]])

    def cone_of_influence(self, roots: Iterable[Value]) -> set[Formula]:
        """The formulas and symbols on which the roots depend, through any number of assignments."""
        sources: dict[Symbol, list[Value]] = {}
        for edge in self.edges:
            for symbol, value in (*edge.assign.items(), *edge.defined.items()):
                sources.setdefault(symbol, []).append(value)
        seen: set[Formula] = set()
        todo = symbols(roots, seen)
        while todo:
            todo += symbols(sources.get(todo.pop(), ()), seen)
        return seen

    def components(self) -> list[list[Location]]:
        """The strongly connected components, each after all that it leads to, and each in the graph's order."""
        if not self.heads:
            return [[location] for location in reversed(self.locations)]
        found = strongly_connected_components([self.start], targets_last_first)
        return [sorted(members, key=lambda location: location.index) for members in found]


def is_cycle(component: list[Location]) -> bool:
    return len(component) > 1 or any(edge.target is component[0] for edge in component[0].edges)


def targets_last_first(location: Location) -> list[Location]:
    """Searched in this order, the locations' reverse postorder follows the order of the clauses."""
    return [edge.target for edge in reversed(location.edges)]
