"""Unfolds a strategy into a graph of moves and forks, from which `registers` writes the plan.

The strategy is memoryless but for how far the run has followed the witnesses of `sometimes`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.graphs import reachable
from planner.model.logic.formulas import Symbol, Value
from planner.prover.extraction.guards import GuardSynthesizer, Test
from planner.prover.game.regression import Choices
from planner.prover.game.winning_regions import Game
from planner.prover.sometimes_witness import Witness, WitnessStep
from planner.symbolic.cfa.graph import Edge, Location, Option
from planner.symbolic.solver.bdd import NEVER

_MAX_THREADED = 4


class WitnessProgress(NamedTuple):
    """The witnesses that a run has kept to so far, and how many steps of them it has taken."""

    position: int = 0
    witnesses: tuple[int, ...] = ()


@dataclass(eq=False, repr=False)
class StrategyMove:
    """Takes an option. Each of the edges that can follow leads to the next step, or to a fork."""

    location: Location
    option: Option
    edges: dict[Edge, StrategyMove | Fork] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Fork:
    cases: list[tuple[Test, StrategyMove]]


class StrategyGraph:
    """`first` only takes the inputs; it has no edge if the choices lead to no end. A `linear` plan is one witness."""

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
        options |= {step.option: step.edge.source for witness in self.witnesses for step in witness}
        option_of = {edge: option for option in options for edge in option.edges}
        ends = [option for option in options if option.kind == "end"]
        can_end = reachable(
            [options[end] for end in ends], lambda at: [edge.source for edge in at.incoming if edge in option_of]
        )
        return {*ends, *[option_of[edge] for at in can_end for edge in at.incoming if edge in option_of]}

    def _step(self, location: Location, option: Option, progress: WitnessProgress) -> StrategyMove:
        alive = tuple([n for n, step in self._next_steps(progress).items() if step.option is option])
        progress = WitnessProgress(progress.position, alive) if alive else WitnessProgress()
        if (option, progress) not in self._steps:
            self._steps[option, progress] = StrategyMove(location, option)
            self._todo.append((self._steps[option, progress], progress))
        return self._steps[option, progress]

    def _next_steps(self, progress: WitnessProgress) -> dict[int, WitnessStep]:
        """Of each witness that the run still follows, unless it is at its end."""
        position = progress.position
        return {n: self.witnesses[n][position] for n in progress.witnesses if position < len(self.witnesses[n])}

    def _expand(self, step: StrategyMove, progress: WitnessProgress) -> None:
        for edge in step.option.edges:
            alive = tuple([n for n in progress.witnesses if self.witnesses[n][progress.position].edge is edge])
            if (alive or not self.linear) and self.guards.is_feasible(edge, step.option):
                onward = WitnessProgress(progress.position + 1, alive) if alive else WitnessProgress()
                if following := self._enter(edge, onward):
                    step.edges[edge] = following

    def _enter(self, edge: Edge, progress: WitnessProgress) -> StrategyMove | Fork | None:
        """Where a reply decides a guard, its edge goes straight to the step."""
        location = edge.target
        witness_steps = list(self._next_steps(progress).values())
        if self.linear:
            ending = (option for option in location.options if option.kind == "end")
            return self._step(location, witness_steps[0].option if witness_steps else next(ending), progress)
        choices = [*[(step.option, step.region) for step in witness_steps], *self.choices[location]]
        choices = [(option, region) for option, region in choices if option in self._viable and region is not NEVER]
        # Jump threading makes a plan easier to read. A long list of guards, or a large plan, is better shared.
        threaded = 1 < len(choices) <= _MAX_THREADED and self.guards.is_small
        choices = self.guards.feasible_after(edge, choices) if threaded else choices
        if len(choices) < 2:
            return self._step(location, choices[0][0], progress) if choices else None
        read = {atom for _, region in choices for atom in region.atoms()} if threaded else set()
        fixed: dict[Symbol, Value] = {s: v for s, v in edge.assign.items() if isinstance(v, bool) and s in read}
        key = location, progress, frozenset(fixed.items()), tuple(choices)
        if key not in self._forks:
            decided = self.guards.decide(location, choices, fixed)
            cases = [(test, self._step(location, option, progress)) for option, test in decided]
            self._forks[key] = Fork(cases) if len(cases) > 1 else cases[0][1] if cases else None
        return self._forks[key]
