"""The states from which the agent can keep every property of single runs, whatever the other side does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from planner.model.ast.theory import Query
from planner.model.graphs import reachable
from planner.model.logic.formulas import Guard, all_of, any_of, negate, unless
from planner.prover.game.fixpoints import LoopSolution
from planner.symbolic.cfa.graph import Graph, Location, Option, is_cycle
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.checking.reachability import Path, Reachability
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget

Choices = list[tuple[Option, Bdd]]
"""What to do at a location: the first option whose region holds the state."""


class Game:
    """Regression is needed only from the first real choice on, unless `everything` is asked for.

    Where the graph is blind or cut short, the agent loses; in a `optimistic` game it wins. `only` narrows the options.
    """

    def __init__(
        self,
        graph: Graph,
        query: Query,
        budget: Budget,
        *,
        everything: bool = False,
        optimistic: bool = False,
        only: Mapping[Option, Guard] | None = None,
    ) -> None:
        self._only = only or {}
        self.graph, self.query, self.budget, self.optimistic = graph, query, budget, optimistic
        self.regions = Regions(budget)
        self.terminates = any(prop.kind == "terminates" for prop in query.properties)
        self.winning: dict[Location, Bdd] = {}
        self.wins: dict[Option, Bdd] = {}  # the states from which an option keeps the agent winning
        self.distance: dict[Location, int] = {}  # to an end, at best
        self.loops: list[LoopSolution] = []
        with budget.timing("regressing the goal"):
            self.free = [at for at in graph.locations if self.overlap(at, self._offered(at)) is not NEVER]
            wanted = _downstream(graph.locations[1:2] if everything else self.free)
            for component in graph.components():
                if component[0] in wanted:
                    self._solve(component)

    def _offered(self, location: Location) -> Iterable[Bdd]:
        return (self.regions.of(option.guard) for option in location.options)

    def overlap(self, location: Location, regions: Iterable[Bdd]) -> Bdd:
        """The states that lie in the regions of two different options."""
        if len(location.options) < 2:
            return NEVER
        by_step: dict[object, list[Bdd]] = {}
        for option, region in zip(location.options, regions, strict=True):
            by_step.setdefault(option.act.term if option.act else option, []).append(region)
        once = twice = NEVER
        for region in map(self.regions.any_of, by_step.values()):
            twice = self.regions.either(twice, self.regions.both(once, region))
            if twice is ALWAYS:
                break
            once = self.regions.either(once, region)
        return NEVER if self.regions.is_empty(twice) else twice

    def _solve(self, component: list[Location]) -> None:
        if is_cycle(component):
            self.loops.append(LoopSolution(self, component))
            return
        (location,) = component
        self.winning[location] = self.regress(location)
        options = [option for option in location.options if self.wins[option] is not NEVER]
        self.distance[location] = min(map(self._steps, options), default=0)

    def _steps(self, option: Option) -> int:
        distances = [self.distance[edge.target] + 1 for edge in option.edges]
        return (max if self.terminates else min)(distances, default=0)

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
        if not option.always_has_edge:
            parts.append(regions.any_of([regions.pre_exists(edge, ALWAYS) for edge in option.edges]))
        return regions.all_of(parts)

    def _assumed_won(self, location: Location) -> Guard:
        return self.optimistic and any_of(
            [location.is_horizon, *[unsupported.guard for unsupported in location.unsupported]]
        )

    def safe(self, location: Location) -> Guard:
        unsupported = [] if self.optimistic else [negate(unsupported.guard) for unsupported in location.unsupported]
        return all_of([self._properties_hold(location, ("always", "never")), *unsupported])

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

    def choices(self, variant: int = 0) -> dict[Location, Choices]:
        """Earlier options first; in a loop, those that bring an end nearer. See `Loop.choices` for the variants."""
        found = {
            location: [(option, self.wins.get(option) or self.regions.of(option.guard)) for option in location.options]
            for location in self.graph.locations
        }
        for loop in self.loops:
            found |= loop.choices(variant)
        return found

    @property
    def converged(self) -> bool:
        """If not, some loop's winning states were only narrowed down, and may hold a few that lose."""
        return all(loop.converged for loop in self.loops)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the graph has just the protocol's runs."""
        unsupported = any(at.unsupported or at.undecided or at.is_horizon for at in self.graph.locations)
        return self.graph.exact and not self.graph.partial and not unsupported

    @cached_property
    def winning_graph(self) -> Graph:
        """The graph in which the agent takes only options that keep it winning."""
        allowed = {edge: self.regions.formula(wins) for option, wins in self.wins.items() for edge in option.edges}
        return self.graph.restricted(lambda edge: allowed.get(edge, True))

    def find(self, marks: Marks, within: Graph | None = None) -> Path | None:
        """A run that takes only winning options to a marked state."""
        graph = within or self.winning_graph
        marks = {graph.locations[at.index]: guard for at, guard in marks.items() if guard is not False}
        return Reachability(graph, marks.values(), self.budget).find(marks, self.budget.share(0.5)) if marks else None

    def is_lost(self) -> bool:
        """Whether the other side can bring about a state that is not winning, before the agent has had a choice."""
        marks = {}
        for location in self.graph.locations[1:]:
            if location not in self.winning:
                stops = unless(
                    any_of([location.dead, unless(location.end, self.goal(location))]), self._assumed_won(location)
                )
                marks[location] = any_of([negate(self.safe(location)), stops])
            elif any(edge.source not in self.winning for edge in location.incoming):
                marks[location] = negate(self.regions.formula(self.winning[location]))
        return self.find(marks) is not None

    def choice_points(self) -> Marks:
        """Where more than one option is winning."""
        overlaps = {at: self.overlap(at, [self.wins[option] for option in at.options]) for at in self.free}
        return {location: self.regions.formula(region) for location, region in overlaps.items() if region is not NEVER}


def _downstream(locations: Iterable[Location]) -> set[Location]:
    return set(reachable(locations, lambda location: [edge.target for edge in location.edges]))
