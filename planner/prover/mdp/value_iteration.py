"""Value iteration: what a run can be expected to gather from each state on, if the agent chooses for the least."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Substitution, all_of
from planner.prover.mdp.distributions import Distribution, Way, lotteries
from planner.prover.mdp.piecewise_linear import ZERO, Amount, Amounts, Pieces
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option, is_cycle
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

MAX_SWEEPS = 100_000
_SETTLED = 1e-13


class Chain:
    """A graph with its chances. An option may be taken in the states that are `allowed`, or else where offered."""

    def __init__(self, graph: Graph, regions: Regions, allowed: Mapping[Option, Bdd] | None = None) -> None:
        self.graph, self.regions, self.amounts = graph, regions, Amounts(regions)
        self.components = graph.components()
        self._allowed = allowed or {}
        self.lotteries: Callable[[Option], list[Distribution]] = cache(lambda option: lotteries(graph, regions, option))

    def allowed(self, option: Option) -> Bdd:
        return self._allowed.get(option) or self.regions.of(option.guard)


class Expectation:
    """Sums what each edge `yields`, until a run ends or meets one of the `stops`, which has an amount of its own.

    What is not left to chance, the inputs and values of wide types, turns out for the `greatest` or for the least.
    In a loop, the iteration sets out from the amount `at_first`.
    """

    def __init__(
        self,
        chain: Chain,
        yields: Callable[[Edge], Pieces],
        *,
        stops: Mapping[Location, Pieces] | None = None,
        at_first: float = 0,
        greatest: bool = True,
    ) -> None:
        self.chain, self.amounts, self.greatest = chain, chain.amounts, greatest
        self._yields, self._stops = cache(yields), stops or {}
        self.values: dict[Location, Pieces] = {}
        self.by_option: dict[Option, Pieces] = {}
        for component in chain.components:
            if is_cycle(component):
                self._iterate(component, at_first)
            else:
                self.values[component[0]] = self._value(component[0])

    @property
    def overall(self) -> float:
        amounts = [amount.constant for amount in self.values[self.chain.graph.start]]
        return (max if self.greatest else min)(amounts, default=0)

    def _iterate(self, component: list[Location], at_first: float) -> None:
        self.values |= {location: {Amount((), at_first): ALWAYS} for location in component}
        for _ in range(MAX_SWEEPS):
            self.chain.regions.budget.check()
            before = {location: self.values[location] for location in component if location.is_head}
            for location in reversed(component):
                self.values[location] = self._value(location)
            if all(self._is_close(old, self.values[head]) for head, old in before.items()):
                return
        raise Undecided(f"the expected cost of a loop has not settled after {MAX_SWEEPS} sweeps")

    def _is_close(self, old: Pieces, new: Pieces) -> bool:
        amounts, regions = self.amounts, self.chain.regions
        return amounts.is_empty(regions.unless(amounts.domain(old), amounts.domain(new))) and all(
            _barely_differ(a, b) or amounts.is_empty(shared) for a, b, shared in amounts.pairs(old, new)
        )

    def _value(self, location: Location) -> Pieces:
        amounts = self.amounts
        best: Pieces = {}
        for option in location.options:
            self.by_option[option] = self._of_option(option)
            best = amounts.extreme(best, self.by_option[option], greatest=False)
        if stop := self._stops.get(location):
            going_on = amounts.within(best, self.chain.regions.negate(amounts.domain(stop)))
            return amounts.gather([*stop.items(), *going_on.items()])
        return best

    def _of_option(self, option: Option) -> Pieces:
        amounts, allowed = self.amounts, self.chain.allowed(option)
        if option.kind == "end" or allowed is NEVER:
            return amounts.gather([(ZERO, allowed)])
        found: list[tuple[Amount, Bdd]] = []
        for lottery in self.chain.lotteries(option):
            total = amounts.gather([(ZERO, self.chain.regions.both(allowed, lottery.region))])
            for chance, ways in lottery.draws:
                total = amounts.add(total, self._of_ways(ways), chance) if chance and total else total
            found += total.items()
        return amounts.gather(found)

    def _of_ways(self, ways: list[Way]) -> Pieces:
        amounts = self.amounts
        found: Pieces = {}
        for edge, values, wide, guard in ways:
            ahead = amounts.add(self._yields(edge), amounts.put(self.values[edge.target], edge.assign))
            holding = self.chain.regions.of(all_of([guard, *map(Substitution(values).guard, edge.defined.values())]))
            ahead = amounts.within(amounts.put(ahead, values), holding)
            found = amounts.extreme(found, amounts.over([*wide, *edge.defined], ahead, self.greatest), self.greatest)
        return found


def _barely_differ(a: Amount, b: Amount) -> bool:
    terms, constant = a.plus(b, -1)
    return all(abs(n) <= _SETTLED for _, n in terms) and abs(constant) <= _SETTLED * max(1, abs(a.constant))
