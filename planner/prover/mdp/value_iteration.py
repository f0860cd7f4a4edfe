"""Symbolic value iteration: the expected total reward from each state, where the agent chooses for the least.

Values are piecewise linear in the state. Outside loops one backward sweep gives them. A loop is swept until its heads
change by less than a tolerance, which is the usual stopping rule and no proved bound on the error.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Substitution, all_of
from planner.prover.mdp.distributions import Distribution, Instance, distributions
from planner.prover.mdp.piecewise_linear import ZERO, Linear, Piecewise, PiecewiseAlgebra
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option, is_cycle
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

MAX_SWEEPS = 100_000
_TOLERANCE = 1e-13


class Mdp:
    """A graph with its chances. An option may be taken in the states that are `allowed`, or else where offered."""

    def __init__(self, graph: Graph, regions: Regions, allowed: Mapping[Option, Bdd] | None = None) -> None:
        self.graph, self.regions, self.algebra = graph, regions, PiecewiseAlgebra(regions)
        self.components = graph.components()
        self._allowed = allowed or {}
        self.distributions: Callable[[Option], list[Distribution]] = cache(
            lambda option: distributions(graph, regions, option)
        )

    def allowed(self, option: Option) -> Bdd:
        return self._allowed.get(option) or self.regions.of(option.guard)


class Expectation:
    """Sums each edge's `reward`, until a run ends or meets one of the `stops`, which has an amount of its own.

    What is not left to chance, the inputs and values of wide types, turns out for the `greatest` or for the least.
    In a loop, the iteration sets out from the amount `initial`.
    """

    def __init__(
        self,
        mdp: Mdp,
        reward: Callable[[Edge], Piecewise],
        *,
        stops: Mapping[Location, Piecewise] | None = None,
        initial: float = 0,
        greatest: bool = True,
    ) -> None:
        self.mdp, self.algebra, self.greatest = mdp, mdp.algebra, greatest
        self._reward, self._stops = cache(reward), stops or {}
        self.values: dict[Location, Piecewise] = {}
        self.by_option: dict[Option, Piecewise] = {}
        for component in mdp.components:
            if is_cycle(component):
                self._iterate(component, initial)
            else:
                self.values[component[0]] = self._value(component[0])

    @property
    def overall(self) -> float:
        algebra = [amount.constant for amount in self.values[self.mdp.graph.start]]
        return (max if self.greatest else min)(algebra, default=0)

    def _iterate(self, component: list[Location], initial: float) -> None:
        self.values |= {location: {Linear((), initial): ALWAYS} for location in component}
        for _ in range(MAX_SWEEPS):
            self.mdp.regions.budget.check()
            before = {location: self.values[location] for location in component if location.is_head}
            for location in reversed(component):
                self.values[location] = self._value(location)
            if all(self._is_close(old, self.values[head]) for head, old in before.items()):
                return
        raise Undecided(f"the expected cost of a loop has not settled after {MAX_SWEEPS} sweeps")

    def _is_close(self, old: Piecewise, new: Piecewise) -> bool:
        algebra, regions = self.algebra, self.mdp.regions
        if not algebra.is_empty(regions.unless(algebra.domain(old), algebra.domain(new))):
            return False
        return all(_barely_differ(a, b) or algebra.is_empty(shared) for a, b, shared in algebra.pairs(old, new))

    def _value(self, location: Location) -> Piecewise:
        algebra = self.algebra
        best: Piecewise = {}
        for option in location.options:
            self.by_option[option] = self._of_option(option)
            best = algebra.extreme(best, self.by_option[option], greatest=False)
        if stop := self._stops.get(location):
            going_on = algebra.within(best, self.mdp.regions.negate(algebra.domain(stop)))
            return algebra.gather([*stop.items(), *going_on.items()])
        return best

    def _of_option(self, option: Option) -> Piecewise:
        algebra, allowed = self.algebra, self.mdp.allowed(option)
        if option.kind == "end" or allowed is NEVER:
            return algebra.gather([(ZERO, allowed)])
        found: list[tuple[Linear, Bdd]] = []
        for distribution in self.mdp.distributions(option):
            total = algebra.gather([(ZERO, self.mdp.regions.both(allowed, distribution.region))])
            for chance, instances in distribution.draws:
                total = algebra.add(total, self._of_instances(instances), chance) if chance and total else total
            found += total.items()
        return algebra.gather(found)

    def _of_instances(self, instances: list[Instance]) -> Piecewise:
        algebra = self.algebra
        found: Piecewise = {}
        for edge, values, wide, guard in instances:
            ahead = algebra.add(self._reward(edge), algebra.substitute(self.values[edge.target], edge.assign))
            holding = self.mdp.regions.of(all_of([guard, *map(Substitution(values).guard, edge.defined.values())]))
            ahead = algebra.within(algebra.substitute(ahead, values), holding)
            ahead = algebra.extreme_over([*wide, *edge.defined], ahead, self.greatest)
            found = algebra.extreme(found, ahead, self.greatest)
        return found


def _barely_differ(a: Linear, b: Linear) -> bool:
    terms, constant = a.plus(b, -1)
    return all(abs(n) <= _TOLERANCE for _, n in terms) and abs(constant) <= _TOLERANCE * max(1, abs(a.constant))
