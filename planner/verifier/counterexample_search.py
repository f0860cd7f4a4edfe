"""Counterexamples in one control-flow automaton (CFA): found by reachability, shortened, and replayed on real values.

If `find` gives no path and there is no `doubt`, no real run reaches the marked states. A path that it does give may be
spurious, since the CFA can have more runs than the spec, so only what `replay` confirms is shown to a user.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Guard, Sum, Value, any_of, at_most, both, negate, unless
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import Graph, Location
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.checking.reachability import Path, PathStep, Reachability
from planner.symbolic.solver.budget import Budget
from planner.verifier.replay import Replay, ReplayState

_SMALL = 300
SAFETY = ("finishes", "goal", "always", "never", "sometimes")
SPURIOUS = (
    "a loop piles up facts that the proof has to forget, and the run that it then found is not a real one; "
    "bound the loop, or test the facts when they are made"
)
_UNREAL_DATA = (
    "the proof knows only a part of what a list, a map or a joined text holds, and the run that it then found is not "
    "a real one; let the program test what the property asks"
)
_UNREAL_ITEMS = (
    "a loop builds a list whose items the proof has to forget, and the run that it then found is not a real one; "
    "bound the loop, or keep the items as facts"
)
_UNREAL_FIELDS = "the run that was found is not a real one; if whole records are compared, compare their fields"


def target_guard(location: Location, prop: Property) -> Guard:
    """Where a state breaks the property or, for `sometimes`, shows it."""
    if prop.kind == "finishes":
        return location.dead
    if prop not in location.truth:
        return False
    truth = location.truth[prop]
    if prop.kind == "goal":
        return unless(location.end, truth)
    return negate(truth) if prop.kind == "always" else truth


class CounterexampleSearch:
    """Only `roots`, the guards, and what the query's own properties read may be marked.

    Making one raises any error in the spec that a run can meet. `doubt` says why the graph may lack some run, so
    that it can refute but not prove.
    """

    def __init__(self, problem: Problem, graph: Graph, budget: Budget, roots: Iterable[Value] = ()) -> None:
        self.problem, self.graph, self.budget, self._roots = problem, graph, budget, list(roots)
        self.doubt, self.trusted = self._doubt(), tuple(graph.values.trusted.values())

    @cached_property
    def reach(self) -> Reachability:
        roots = self._roots
        for location in self.graph.locations:
            roots += (location.dead, location.end, *location.truth.values())
            roots += [place.guard for place in (*location.unsupported, *location.undecided.values())]
            roots += [guard for _, (guard, _) in location.faults]
        return Reachability(self.graph, roots, self.budget)

    def find(self, marks: Marks, budget: Budget | None = None) -> Path | None:
        if all(guard is False for guard in marks.values()):
            return None
        return self.reach.find(marks, budget or self.budget)

    def shortest(self, marks: Marks, budget: Budget) -> Path | None:
        """Like `find`. Counting steps slows z3 down, so it is done afterwards, and only in a small graph."""
        path = self.find(marks, budget)
        if path is None or len(path.steps) == path.last.depth or len(self.graph.locations) > _SMALL:
            return path
        counted = self.graph.restricted(lambda _: True)
        events = counted.count(lambda edge: edge.event is not None)
        reach = Reachability(counted, [*marks.values(), *events], budget)
        with suppress(Undecided):
            while True:
                fewer = Sum.of(sum(step.edge.event is not None for step in path.steps) - 1)
                marked = {
                    at: both(marks.get(self.graph.locations[at.index], False), at_most(events[at.index], fewer))
                    for at in counted.locations
                }
                shorter = reach.within(marked, path.iterations, budget.share(0.1))
                if shorter is None or shorter.is_realistic < path.is_realistic:
                    break
                steps = [PathStep(edge.original or edge, values) for edge, values in shorter.steps]
                path = Path(steps, self.graph.locations[shorter.last.index], shorter.values, shorter.is_realistic)
        return path

    def marks(self, props: Iterable[Property]) -> Marks:
        props = list(props)
        return {location: any_of([target_guard(location, p) for p in props]) for location in self.graph.locations}

    def replay(self, path: Path) -> list[ReplayState]:
        with self.budget.timing("replaying"):
            inputs, events = path.ground(self.graph)
            return Replay(self.problem, inputs).after(events)

    def _raise_faults(self) -> None:
        """Raises the error in the spec that a run can meet, if there is one."""
        faults = {
            at: [both(edge is None or edge.guard, guard) for edge, (guard, _) in at.faults]
            for at in self.graph.locations
        }
        if path := self.find({location: any_of(guards) for location, guards in faults.items()}, self.budget.share(0.5)):
            guarded = zip(path.last.faults, faults[path.last], strict=True)
            edge, (_, diagnostic) = next(fault for fault, guard in guarded if path.values.guard(guard))
            steps = [*path.steps, PathStep(edge, path.values)] if edge else path.steps
            for state in self.replay(path._replace(steps=steps)):
                state.raise_errors()
            raise Undecided(f"it could not be ruled out that {diagnostic.message}")

    def _doubt(self) -> str | None:
        try:
            self._raise_faults()
            marks = {at: any_of([place.guard for place in at.unsupported]) for at in self.graph.locations}
            if path := self.find(marks, self.budget.share(0.5)):
                return path.last.unsupported[0].reason
        except Undecided as limit:
            return str(limit)
        cut = any(location.is_horizon for location in self.graph.locations)
        return self.graph.partial or ("only short runs were searched" if cut else None)

    @property
    def spurious(self) -> str:
        """Why a path may not replay."""
        if self.reach.encoding.calls:
            return _UNREAL_DATA
        if self.graph.reads_summary():
            return _UNREAL_ITEMS
        return _UNREAL_FIELDS if self.problem.theory.has_json and self.graph.exact else SPURIOUS

    def doubt_about(self, prop: Property) -> str | None:
        if self.doubt:
            return self.doubt
        path = self.find({at: at.undecided[prop].guard for at in self.graph.locations if prop in at.undecided})
        return path.last.undecided[prop].reason if path else None
