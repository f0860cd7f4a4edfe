"""Reading a plan off the agent's choices. Its nodes are first laid out as steps, and then put into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.graphs import reachable
from planner.model.logic.formulas import Symbol, Value
from planner.prover.extraction.guards import GuardSynthesizer, Test
from planner.prover.game.winning_regions import Choices, Game
from planner.prover.sometimes_witness import Witness
from planner.symbolic.cfa.graph import Edge, Location, Option
from planner.symbolic.solver.bdd import NEVER

_MAX_ROUTED = 4


class WitnessProgress(NamedTuple):
    """The detours that a run has kept to so far, and how many turns of them it has taken."""

    position: int = 0
    witnesses: tuple[int, ...] = ()


@dataclass(eq=False)
class StrategyMove:
    """Takes an option. Each of the edges that can follow leads to the next step, or to a fork."""

    location: Location
    option: Option
    edges: dict[Edge, StrategyMove | Fork] = field(default_factory=dict)


@dataclass(eq=False)
class Fork:
    cases: list[tuple[Test, StrategyMove]]


class StrategyGraph:
    """`first` only takes the inputs; it has no edge if the choices lead to no end. A `linear` plan is one detour."""

    def __init__(
        self, game: Game, choices: dict[Location, Choices], witnesses: Sequence[Witness] = (), linear: bool = False
    ) -> None:
        self.game, self.choices, self.witnesses, self.linear = game, choices, witnesses, linear
        self.guards = GuardSynthesizer(game)
        self._viable = self._find_viable()
        self._steps: dict[tuple[Option, WitnessProgress], StrategyMove] = {}
        self._forks: dict[object, StrategyMove | Fork | None] = {}
        self._todo: list[tuple[StrategyMove, WitnessProgress]] = []
        self.first = self._step(
            game.graph.start, game.graph.start.options[0], WitnessProgress(0, tuple(range(len(witnesses))))
        )
        while self._todo:
            game.budget.check()
            self._expand(*self._todo.pop())

    def _find_viable(self) -> set[Option]:
        """The options after which an end may follow. No run of a valid plan meets the others, so it can omit them."""
        options = {o: at for at, choices in self.choices.items() for o, region in choices if region is not NEVER}
        options |= {position.option: position.edge.source for witness in self.witnesses for position in witness}
        option_of = {edge: option for option in options for edge in option.edges}
        ends = [option for option in options if option.kind == "end"]
        can_end = reachable(
            [options[end] for end in ends], lambda at: [edge.source for edge in at.incoming if edge in option_of]
        )
        return {*ends, *[option_of[edge] for at in can_end for edge in at.incoming if edge in option_of]}

    def _step(self, location: Location, option: Option, progress: WitnessProgress) -> StrategyMove:
        alive = tuple(
            [
                n
                for n in progress.witnesses
                if self._continues(n, progress) and self.witnesses[n][progress.position].option is option
            ]
        )
        progress = WitnessProgress(progress.position, alive) if alive else WitnessProgress()
        if (option, progress) not in self._steps:
            self._steps[option, progress] = StrategyMove(location, option)
            self._todo.append((self._steps[option, progress], progress))
        return self._steps[option, progress]

    def _continues(self, witness: int, progress: WitnessProgress) -> bool:
        return progress.position < len(self.witnesses[witness])

    def _expand(self, step: StrategyMove, progress: WitnessProgress) -> None:
        for edge in step.option.edges:
            alive = tuple([n for n in progress.witnesses if self.witnesses[n][progress.position].edge is edge])
            if (alive or not self.linear) and self.guards.is_feasible(edge, step.option):
                following = self._enter(
                    edge, WitnessProgress(progress.position + 1, alive) if alive else WitnessProgress()
                )
                if following:
                    step.edges[edge] = following

    def _enter(self, edge: Edge, progress: WitnessProgress) -> StrategyMove | Fork | None:
        """Where a reply decides a guard, its edge goes straight to the step."""
        location = edge.target
        witness_steps = [
            self.witnesses[n][progress.position] for n in progress.witnesses if self._continues(n, progress)
        ]
        if self.linear:
            ending = (option for option in location.options if option.kind == "end")
            return self._step(location, witness_steps[0].option if witness_steps else next(ending), progress)
        choices = [*[(position.option, position.region) for position in witness_steps], *self.choices[location]]
        choices = [(option, region) for option, region in choices if option in self._viable and region is not NEVER]
        # Routing is for readers. A long list of guards, or a large plan, is better shared.
        routed = 1 < len(choices) <= _MAX_ROUTED and self.guards.is_small
        choices = self.guards.feasible_after(edge, choices) if routed else choices
        if len(choices) < 2:
            return self._step(location, choices[0][0], progress) if choices else None
        read = {atom for _, region in choices for atom in region.atoms()} if routed else set()
        fixed: dict[Symbol, Value] = {s: v for s, v in edge.assign.items() if isinstance(v, bool) and s in read}
        key = location, progress, frozenset(fixed.items()), tuple(choices)
        if key not in self._forks:
            decided = self.guards.decide(location, choices, fixed)
            cases = [(test, self._step(location, option, progress)) for option, test in decided]
            self._forks[key] = Fork(cases) if len(cases) > 1 else cases[0][1] if cases else None
        return self._forks[key]
