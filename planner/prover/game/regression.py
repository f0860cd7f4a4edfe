"""One step of regression: the controllable predecessor of the winning regions, and the tables that it fills in.

The agent picks an option; the other side then picks one of its edges, and the values on it. A state is winning if it is
safe and some option either ends with the goal met, or leads only to winning states.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from planner.model.ast.theory import Query
from planner.model.logic.formulas import Guard, all_of, any_of, negate, unless
from planner.symbolic.cfa.graph import Edge, Location, Option
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import NEVER, Bdd
from planner.symbolic.solver.budget import Budget

Choices = list[tuple[Option, Bdd]]
"""What to do at a location: the first option whose region holds the state."""


class Regression:
    """Where the graph is unsupported or cut short the agent loses, unless `optimistic`. `only` narrows the options."""

    def __init__(self, query: Query, budget: Budget, optimistic: bool, only: Mapping[Option, Guard]) -> None:
        self.query, self.budget, self.optimistic, self._only = query, budget, optimistic, only
        self.regions = Regions(budget)
        self.terminates = any(prop.kind == "terminates" for prop in query.properties)
        self.winning: dict[Location, Bdd] = {}
        self.wins: dict[Option, Bdd] = {}  # the states from which an option keeps the agent winning
        self.distance: dict[Location, int] = {}  # to an end, at best

    def regress(self, location: Location) -> Bdd:
        """A location's winning states, given those of the locations that follow it."""
        regions, safe = self.regions, self.regions.of(self.safe(location))
        for option in location.options:
            self.wins[option] = NEVER if safe is NEVER else self._wins(location, option)
        ways = [self.wins[option] for option in location.options] + [regions.of(self._assumed_won(location))]
        return regions.simplified(regions.both(safe, regions.any_of(ways)))

    def _wins(self, location: Location, option: Option) -> Bdd:
        regions, offered = self.regions, self._only.get(option, option.guard)
        if option.kind == "end":
            return regions.of(all_of([offered, self.goal(location)]))
        parts = [regions.of(offered), *[regions.pre_forall(edge, self.winning[edge.target]) for edge in option.edges]]
        return regions.all_of(parts)

    def _assumed_won(self, location: Location) -> Guard:
        return self.optimistic and any_of([location.is_horizon, *[case.guard for case in location.unsupported]])

    def safe(self, location: Location) -> Guard:
        supported = [] if self.optimistic else [negate(case.guard) for case in location.unsupported]
        return all_of([self._properties_hold(location, ("always", "never")), *supported])

    def goal(self, location: Location) -> Guard:
        return self._properties_hold(location, ("goal",))

    def _properties_hold(self, location: Location, kinds: tuple[str, ...]) -> Guard:
        kept = []
        for prop, truth in location.truth.items():
            if prop.kind in kinds:
                truth = negate(truth) if prop.kind == "never" else truth
                undecided = prop in location.undecided and location.undecided[prop].guard
                kept.append(any_of([truth, undecided]) if self.optimistic else unless(truth, undecided))
        return all_of(kept)

    def winning_condition(self) -> Callable[[Edge], Guard]:
        """For each edge, the states in which its option is winning as the tables stand now."""
        allowed = {edge: self.regions.formula(wins) for option, wins in self.wins.items() for edge in option.edges}
        return lambda edge: allowed.get(edge, True)
