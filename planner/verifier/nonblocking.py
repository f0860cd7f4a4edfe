"""Nonblocking: from each point of a plan, some replies lead to an end (`AG EF end`, in CTL).

Dead ends are ruled out apart, so it is enough that each loop can be left.
The states that can leave a loop are found by backward reachability or, where the loop counts, by a ranking function.

No run means that the plan is nonblocking. A run is given only if the CFA is exact, and has been replayed.
"""

from __future__ import annotations

from collections.abc import Sequence

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    Substitution,
    Sum,
    Symbol,
    all_of,
    either,
    equal,
    negate,
    symbols,
)
from planner.model.logic.places import Place
from planner.model.logic.terms import NIL
from planner.model.logic.types import ListOf
from planner.model.results import Run
from planner.symbolic.cfa.graph import Edge, Location, is_cycle
from planner.symbolic.cfa.symbolic_values import SymbolicValues, unknowns_in
from planner.symbolic.checking.list_ranks import runs_out
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.checking.ranking_functions import Rank, candidate_ranks, overshoot_conditions
from planner.symbolic.checking.reachability import Path, Reachability
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.termination import always_exits
from planner.verifier.trace_notes import blocking

_ITERATIONS = (4, 32)


def blocking_run(search: CounterexampleSearch, budget: Budget) -> Run | None:
    """A run after which no end can be reached, or None if there is none."""
    regions = Regions(budget)
    path = None
    for component in filter(is_cycle, search.graph.components() if search.graph.heads else ()):
        heads = [location for location in component if location.is_head]
        if not (search.graph.values.data.may_have_lists and runs_out(search.reach.encoding, heads, budget)):
            path = path or _trap(search, regions, component)
    if path is None:
        return None
    if not search.doubt and not search.graph.depends_on_havoc(()) and (states := search.replay(path)):
        return blocking(states[0])
    raise Undecided(search.doubt or search.spurious)


def _trap(search: CounterexampleSearch, regions: Regions, component: list[Location]) -> Path | None:
    try:
        return _Loop(search, regions, component).trap()
    except Undecided:
        values = search.graph.values
        if not values.data.may_have_lists or _Loop(search, _EmptyLists(regions.budget, values), component).trap():
            raise
    return None


class _EmptyLists(Regions):
    """Takes each list that the other side picks to be empty. A way out with those is one, but there may be others."""

    def __init__(self, budget: Budget, values: SymbolicValues) -> None:
        super().__init__(budget)
        self._values = values

    def forall(self, bound: Sequence[Symbol], region: Bdd) -> Bdd:
        """Each comparison that reads a picked place may come out either way."""
        places = {symbol for symbol in bound if isinstance(symbol, Place)}
        for atom in [atom for atom in dict.fromkeys(region.atoms()) if places.intersection(symbols([atom]))]:
            cases = [Substitution({atom: answer}).guard(self.formula(region)) for answer in (True, False)]
            region = self.of(all_of(cases))
        return super().forall([symbol for symbol in bound if symbol not in places], region)

    def on_edge(self, edge: Edge, after: Bdd) -> Bdd:
        picked = unknowns_in(edge.choice.value) if edge.choice else []
        lists = symbols([leaf.value for leaf in picked if isinstance(leaf.type, ListOf)])
        empty = [equal(Sum.of(code), self._values.code(NIL)) for code in lists if code in edge.picks]
        return super().on_edge(edge, self.both(after, self.of(all_of(empty))))


class _Loop:
    def __init__(self, search: CounterexampleSearch, regions: Regions, component: list[Location]) -> None:
        self.search, self.regions, self.component = search, regions, component
        self.heads, self.inside = [location for location in component if location.is_head], set(component)
        self.exits = {location: self._exit(location) for location in component}

    def _exit(self, location: Location) -> Bdd:
        leaving = [self.regions.pre_exists(edge, ALWAYS) for edge in location.edges if edge.target not in self.inside]
        return self.regions.any_of([self.regions.of(either(location.end, location.dead)), *leaving])

    def trap(self) -> Path | None:
        """A run to a state from which the loop cannot be left."""
        budget = self.regions.budget
        for iterations in _ITERATIONS:
            leaving, converged = self.regions.backward_reachable(
                self.exits, lambda edge: edge.source in self.inside, iterations
            )
            path = self._outside(leaving)
            if converged or path is None:
                return path
            if iterations == _ITERATIONS[0]:
                if len(self.heads) == 1 and (path := self._beyond_the_bound()):
                    return path
                reach = Reachability(self.search.graph, (), budget)
                if self._counts_down(reach) or always_exits(reach, self.component, budget.share(0.4)):
                    return None
        raise Undecided("could not tell whether the plan's loop can always be left; give it a counter or a way out")

    def _outside(self, regions: dict[Location, Bdd]) -> Path | None:
        marks = {head: negate(self.regions.formula(regions[head])) if head in regions else True for head in self.heads}
        return self.search.find(marks, self.regions.budget.share(0.5))

    def _counts_down(self, reach: Reachability) -> bool:
        """Whether, for some rank, some replies always lead out of the loop or back to its head with a lower one."""
        if len(self.heads) > 1:
            return False
        head = self.heads[0]
        found = candidate_ranks(self.component, head, reach.encoding.live[head])
        return any(self._outside({head: self._descending(head, rank)}) is None for rank in found)

    def _descending(self, head: Location, rank: Rank) -> Bdd:
        regions, earlier = self.regions, self.search.graph.values.symbol("int")
        lower = self._in_one_iteration(head, regions.of(rank.falls(Sum.of(earlier))))
        return regions.substitute(lower, Substitution({earlier: rank.value}), 0)

    def _beyond_the_bound(self) -> Path | None:
        """A run to a side of some test from which no iteration leads out, or back to the other side."""
        regions, head = self.regions, self.heads[0]
        for side in overshoot_conditions(self.component, [*self.search.graph.entry_edge.picks, *head.scope]):
            escaping = regions.both(regions.of(side), self._in_one_iteration(head, regions.of(negate(side))))
            if regions.is_empty(escaping) and (path := self.search.find({head: side}, regions.budget.share(0.3))):
                return path
        return None

    def _in_one_iteration(self, head: Location, back: Bdd) -> Bdd:
        """The states at a loop's only head from which some replies lead out, or to the head again in `back`."""
        regions, seeds = self.regions, dict(self.exits)
        for edge in [edge for edge in head.incoming if edge.source in self.inside]:
            seeds[edge.source] = regions.either(seeds[edge.source], regions.pre_exists(edge, back))
        found, _ = regions.backward_reachable(
            seeds, lambda edge: edge.source in self.inside and edge.target is not head, 1
        )
        return found.get(head, NEVER)
