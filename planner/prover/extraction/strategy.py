"""Reading a plan off the agent's choices. Its nodes are first laid out as steps, and then put into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.graphs import reachable
from planner.model.logic.formulas import Symbol, Value
from planner.prover.extraction.guards import Decider, Test
from planner.prover.game.winning_regions import Choices, Game
from planner.prover.sometimes_witness import Detour
from planner.symbolic.cfa.graph import Edge, Location, Option
from planner.symbolic.solver.bdd import NEVER

_MAX_ROUTED = 4


class Phase(NamedTuple):
    """The detours that a run has kept to so far, and how many turns of them it has taken."""

    turn: int = 0
    detours: tuple[int, ...] = ()


@dataclass(eq=False)
class StrategyMove:
    """Takes an option. Each of the edges that can follow leads to the next step, or to a fork."""

    location: Location
    option: Option
    edges: dict[Edge, StrategyMove | Fork] = field(default_factory=dict)


@dataclass(eq=False)
class Fork:
    cases: list[tuple[Test, StrategyMove]]


class Layout:
    """`first` only takes the inputs; it has no edge if the choices lead to no end. A `linear` plan is one detour."""

    def __init__(
        self, game: Game, choices: dict[Location, Choices], detours: Sequence[Detour] = (), linear: bool = False
    ) -> None:
        self.game, self.choices, self.detours, self.linear = game, choices, detours, linear
        self.decider = Decider(game)
        self._viable = self._find_viable()
        self._steps: dict[tuple[Option, Phase], StrategyMove] = {}
        self._forks: dict[object, StrategyMove | Fork | None] = {}
        self._todo: list[tuple[StrategyMove, Phase]] = []
        self.first = self._step(game.graph.start, game.graph.start.options[0], Phase(0, tuple(range(len(detours)))))
        while self._todo:
            game.budget.check()
            self._expand(*self._todo.pop())

    def _find_viable(self) -> set[Option]:
        """The options after which an end may follow. No run of a valid plan meets the others, so it can omit them."""
        options = {o: at for at, choices in self.choices.items() for o, region in choices if region is not NEVER}
        options |= {turn.option: turn.edge.source for detour in self.detours for turn in detour}
        option_of = {edge: option for option in options for edge in option.edges}
        ends = [option for option in options if option.kind == "end"]
        can_end = reachable(
            [options[end] for end in ends], lambda at: [edge.source for edge in at.incoming if edge in option_of]
        )
        return {*ends, *[option_of[edge] for at in can_end for edge in at.incoming if edge in option_of]}

    def _step(self, location: Location, option: Option, phase: Phase) -> StrategyMove:
        alive = tuple(
            [n for n in phase.detours if self._turns_at(n, phase) and self.detours[n][phase.turn].option is option]
        )
        phase = Phase(phase.turn, alive) if alive else Phase()
        if (option, phase) not in self._steps:
            self._steps[option, phase] = StrategyMove(location, option)
            self._todo.append((self._steps[option, phase], phase))
        return self._steps[option, phase]

    def _turns_at(self, detour: int, phase: Phase) -> bool:
        return phase.turn < len(self.detours[detour])

    def _expand(self, step: StrategyMove, phase: Phase) -> None:
        for edge in step.option.edges:
            alive = tuple([n for n in phase.detours if self.detours[n][phase.turn].edge is edge])
            if (alive or not self.linear) and self.decider.is_open(edge, step.option):
                following = self._enter(edge, Phase(phase.turn + 1, alive) if alive else Phase())
                if following:
                    step.edges[edge] = following

    def _enter(self, edge: Edge, phase: Phase) -> StrategyMove | Fork | None:
        """Where a reply decides a guard, its edge goes straight to the step."""
        location = edge.target
        turns = [self.detours[n][phase.turn] for n in phase.detours if self._turns_at(n, phase)]
        if self.linear:
            ending = (option for option in location.options if option.kind == "end")
            return self._step(location, turns[0].option if turns else next(ending), phase)
        choices = [*[(turn.option, turn.region) for turn in turns], *self.choices[location]]
        choices = [(option, region) for option, region in choices if option in self._viable and region is not NEVER]
        # Routing is for readers. A long list of guards, or a large plan, is better shared.
        routed = 1 < len(choices) <= _MAX_ROUTED and self.decider.is_small
        choices = self.decider.after(edge, choices) if routed else choices
        if len(choices) < 2:
            return self._step(location, choices[0][0], phase) if choices else None
        read = {atom for _, region in choices for atom in region.atoms()} if routed else set()
        fixed: dict[Symbol, Value] = {s: v for s, v in edge.assign.items() if isinstance(v, bool) and s in read}
        key = location, phase, frozenset(fixed.items()), tuple(choices)
        if key not in self._forks:
            decided = self.decider.decide(location, choices, fixed)
            cases = [(test, self._step(location, option, phase)) for option, test in decided]
            self._forks[key] = Fork(cases) if len(cases) > 1 else cases[0][1] if cases else None
        return self._forks[key]
