"""Solves the game between the agent and its peers: the states from which it can keep every property of single runs.

Strongly connected components are solved backwards, each location outside a loop by one step of regression. If the game
`is_exact` and has `converged`, a state is winning just if some strategy keeps it safe with a good end within reach (or,
under `terminates`, forces one). Otherwise the regions are only a guide, and the verifier has the last word.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from planner.model.ast.theory import Query
from planner.model.graphs import reachable
from planner.model.logic.formulas import Guard, any_of, negate, unless
from planner.prover.game.fixpoints import LoopSolution
from planner.prover.game.regression import Choices, Regression
from planner.prover.game.variable_order import anchors
from planner.symbolic.cfa.graph import Graph, Location, Option, is_cycle
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.checking.reachability import Path, Reachability
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget


class Game(Regression):
    """Regression is needed only from the first real choice on, unless `everything` is asked for."""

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
        super().__init__(query, budget, optimistic, only or {})
        self.graph = graph
        self.loops: list[LoopSolution] = []
        with budget.timing("regressing the goal"):
            self.regions.anchors = anchors(graph)
            self.branching = [at for at in graph.locations if self.overlap(at, self._offered(at)) is not NEVER]
            wanted = _downstream(graph.locations[1:2] if everything else self.branching)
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

    def choices(self, variant: int = 0) -> dict[Location, Choices]:
        """Earlier options first; in a loop, those that bring an end nearer. See `LoopSolution.choices` for variants."""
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
        return is_exact(self.graph)

    @cached_property
    def winning_graph(self) -> Graph:
        """The graph in which the agent takes only options that keep it winning."""
        return self.graph.restricted(self.winning_condition())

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
                ends_badly = unless(location.end, self.goal(location))
                stops = unless(any_of([location.dead, ends_badly]), self._assumed_won(location))
                marks[location] = any_of([negate(self.safe(location)), stops])
            elif any(edge.source not in self.winning for edge in location.incoming):
                marks[location] = negate(self.regions.formula(self.winning[location]))
        return self.find(marks) is not None

    def choice_points(self) -> Marks:
        """Where more than one option is winning."""
        overlaps = {at: self.overlap(at, [self.wins[option] for option in at.options]) for at in self.branching}
        return {location: self.regions.formula(region) for location, region in overlaps.items() if region is not NEVER}


def is_exact(graph: Graph) -> bool:
    """Whether the graph has just the protocol's runs."""
    unsupported = any(at.unsupported or at.undecided or at.is_horizon for at in graph.locations)
    return graph.exact and not graph.partial and not unsupported


def _downstream(locations: Iterable[Location]) -> set[Location]:
    return set(reachable(locations, lambda location: [edge.target for edge in location.edges]))
