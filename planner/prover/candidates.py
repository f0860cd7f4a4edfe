"""Putting candidate plans to the judge. `sometimes` and `hides` cannot be regressed, so several may be needed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from planner.model.ast.theory import Property, Query
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import symbols
from planner.model.plans.graph import PlanGraph
from planner.model.results import Report, Verdict
from planner.prover.extraction.minimize import signature
from planner.prover.extraction.registers import write
from planner.prover.extraction.strategy import Layout
from planner.prover.game import fixpoints
from planner.prover.game.winning_regions import Choices, Game
from planner.prover.sometimes_witness import Detour, detours, grand_tour
from planner.symbolic.cfa.graph import Location
from planner.symbolic.cfa.symbolic_values import leaves
from planner.symbolic.solver.bdd import ALWAYS
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime

MAX_CANDIDATES = 60
OF_ALL_RUNS = ("sometimes", "hides")
Strategy = dict[Location, Choices]


class Trial(NamedTuple):
    plan: PlanGraph
    report: Report
    failed: dict[Property, Verdict]  # all that does not hold


class Trials:
    """`doubt` is the first reason that was met why a candidate would not do."""

    def __init__(self, query: Query, budget: Budget, judge: Callable[[PlanGraph], Report]) -> None:
        self.query, self.budget, self.judge = query, budget, judge
        self.doubt: str | None = None
        self._made: dict[object, Trial] = {}

    def of(self, game: Game, strategy: Strategy, turns: Sequence[Detour] = ()) -> Trial | None:
        try:
            with self.budget.timing("writing the plan"):
                plan = write(Layout(game, strategy, turns))
        except OutOfTime:
            raise
        except Undecided as limit:
            self.doubt, plan = self.doubt or str(limit), None
        if plan is None:
            return None
        if (key := signature(plan)) not in self._made:
            self.budget.count("plans tried")
            report = self.judge(plan)
            failed = {prop: v for prop, v in zip(self.query.properties, report.properties, strict=True) if not v}
            self.doubt = self.doubt or next(map(_doubt, failed.values()), None)
            self._made[key] = Trial(plan, report, failed)
        return self._made[key]

    def valid(self, game: Game, preferred: Strategy | None = None) -> Iterator[Trial]:
        """The valid plans among the first so many candidates."""
        return (
            trial for trial in islice(self._all(game, preferred or {}), MAX_CANDIDATES) if trial and not trial.failed
        )

    def _all(self, game: Game, preferred: Strategy) -> Iterator[Trial | None]:
        hides = [prop for prop in self.query.properties if prop.kind == "hides"]
        for variant in range(1 if game.converged else fixpoints.VARIANTS):
            usual = {at: preferred.get(at, []) + choices for at, choices in game.choices(variant).items()}
            for strategy in _others(game, usual, hides) if hides else [usual]:
                yield from self._steered(game, strategy, [], len(self.query.properties))

    def _steered(self, game: Game, strategy: Strategy, turns: list[Detour], depth: int) -> Iterator[Trial | None]:
        yield (trial := self.of(game, strategy, turns))
        if trial and depth and all(prop.kind in OF_ALL_RUNS for prop in trial.failed):
            hopes = [prop for prop in self.query.properties if prop.kind == "sometimes"]
            if not turns and len(hopes) > 1 and trial.failed.keys() & hopes and (tour := grand_tour(game, hopes)):
                yield self.of(game, strategy, [tour])
            for hope in [
                p for p, verdict in trial.failed.items() if p.kind == "sometimes" and verdict.verdict == "fails"
            ]:
                for more in detours(game, hope, turns):
                    yield from self._steered(game, strategy, more, depth - 1)


def _others(game: Game, usual: Strategy, hides: list[Property]) -> Iterator[Strategy]:
    """The usual strategy; one that prefers what wins whatever is hidden; then ever more changes of preference."""
    yield usual
    regions, inputs = game.regions, game.graph.values.inputs
    names = [p.hidden.args[0] for p in hides if isinstance(p.hidden, t.Struct) and p.hidden.name == t.INPUT]
    hidden = symbols([leaf.value for name in names for leaf in leaves(inputs[str(name)])])
    typed = regions.of(game.graph.opening.guard)
    discreet = dict(usual)
    for at in game.free:
        anyhow = [
            (option, regions.forall(hidden, regions.choose(typed, region, ALWAYS))) for option, region in usual[at]
        ]
        discreet[at] = anyhow + usual[at]
    yield discreet
    points = sorted(game.choice_points(), key=lambda location: location.index)
    todo = deque([(discreet, 0)])
    while todo:
        strategy, start = todo.popleft()
        for place, at in enumerate(points[start:], start):
            for option in at.options[1:] + at.options[:1]:
                changed = strategy | {at: [(option, game.wins[option]), *strategy[at]]}
                todo.append((changed, place + 1))
                yield changed


def _doubt(verdict: Verdict) -> str:
    if verdict.verdict == "unknown":
        return f"`{verdict.text}` is unknown for the plan that was found: {verdict.reason}"
    return f"the plans that were tried, up to {MAX_CANDIDATES}, break `{verdict.text}`, but others are not ruled out"
