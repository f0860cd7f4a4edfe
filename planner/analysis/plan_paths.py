"""Lists the paths of a plan, by depth-first symbolic execution. One that no values allow is left out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Guard, Substitution, Symbol, Value, all_of, symbols
from planner.model.logic.terms import Term, Var, show
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import live_registers
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import NO_ARM, Edge, Location
from planner.symbolic.cfa.state_layout import may_overlap
from planner.symbolic.solver.budget import Budget

MOST_PATHS = 1000
_SECONDS = 60


class _Prefix(NamedTuple):
    at: Location
    events: tuple[str, ...]
    values: dict[Symbol, Value]  # of the symbols that edges have assigned, in terms of inputs and picks
    guards: tuple[Guard, ...]
    heads: tuple[Location, ...]


def paths(plan: plans.Plan) -> list[list[str]]:
    """At most one more than MOST_PATHS. A path ends with `...` where it would repeat."""
    return [list(path) for path in islice(_Paths(plan).distinct(), MOST_PATHS + 1)]


class _Paths:
    def __init__(self, plan: plans.Plan) -> None:
        self.plan, self.budget = plan, Budget(_SECONDS)
        self.graph = explore(Problem(plan.theory, plan.query, plan.graph), self.budget)
        self.text = EventText(plan.graph).text
        self.solver = self.budget.z3.solver(self.budget)

    def distinct(self) -> Iterator[tuple[str, ...]]:
        met = set()
        for path in self._all():
            if path not in met:
                met.add(path)
                yield path

    def _all(self) -> Iterator[tuple[str, ...]]:
        todo = [_Prefix(self.graph.start, (), {}, (), ())]
        while todo:
            self.budget.check()
            prefix = todo.pop()
            if prefix.heads.count(prefix.at) > 1:
                yield (*prefix.events, "...")
            elif any(option.kind == "end" for option in prefix.at.options):
                yield prefix.events
            else:
                todo += reversed([further for edge in prefix.at.edges if (further := self._take(prefix, edge))])

    def _take(self, prefix: _Prefix, edge: Edge) -> _Prefix | None:
        if edge.target.state.cursor == NO_ARM:
            return None
        read = symbols([edge.guard, *edge.assign.values(), *edge.defined.values()])
        now = Substitution({symbol: prefix.values[symbol] for symbol in read if symbol in prefix.values})
        guard = now.guard(all_of([edge.guard, *edge.defined.values()]))
        guards = prefix.guards if guard is True else (*prefix.guards, guard)
        if guard is not True and self.solver.check(*guards) is None:
            return None
        values = (
            prefix.values | {symbol: now.value(value) for symbol, value in edge.assign.items()}
            if edge.assign
            else prefix.values
        )
        events = (*prefix.events, self.text(edge)) if edge.event else prefix.events
        return _Prefix(
            edge.target, events, values, guards, (*prefix.heads, edge.target) if edge.target.is_head else prefix.heads
        )


class EventText:
    """The events of a graph that was built for a plan."""

    def __init__(self, plan: plans.PlanGraph) -> None:
        self.plan, self._live = plan, live_registers(plan)

    def text(self, edge: Edge) -> str:
        """As the plan has it, but with the value of each register that is known by then."""
        cursor, event = edge.source.state.cursor, edge.event
        assert cursor and event
        node = self.plan.nodes[cursor.node]
        known = {
            var: value
            for var, value in zip(self._live[cursor.node], map(t.plain, cursor.values), strict=True)
            if not t.flags_of(value)
        }
        written: list[Term] = [node.event] if isinstance(node, plans.Act | plans.Sense) else []
        if isinstance(node, plans.Wait | plans.Sense):
            arm = self._arm(node, edge)
            known = {var: value for var, value in known.items() if var not in arm.binds}
            written.append(arm.pattern)
        return " -> ".join([show(_untyped(term, known)) for term in written])

    def _arm(self, node: plans.Wait | plans.Sense, edge: Edge) -> plans.Arm:
        assert edge.event and edge.target.state.cursor
        happened = edge.event.term if edge.event.outcome is None else edge.event.outcome
        arms = [arm for arm in node.arms if arm.next == edge.target.state.cursor.node]
        return next((arm for arm in arms if may_overlap(arm.pattern, happened)), arms[0])


def _untyped(term: Term, known: dict[Var, Term]) -> Term:
    if isinstance(term, t.Struct) and term.flags & t.OPEN:
        args = tuple([_untyped(arg, known) for arg in term.args])
        return args[0] if types.is_pick(term) else t.Struct(term.name, args)
    return known.get(term, term) if isinstance(term, Var) else term
