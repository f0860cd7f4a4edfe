"""The search for a valid plan. Each candidate goes to a judge; `none` is said only where it is proved."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from planner.model import terms as t
from planner.model.formulas import symbols
from planner.model.plans import Plan, PlanGraph
from planner.model.source import Undecided
from planner.model.theory import Property, Query, Theory
from planner.model.verdicts import NO_END, Planning, Report, Verdict
from planner.prover import loops
from planner.prover.building import Layout
from planner.prover.detours import Detour, can_show, can_show_both, detours
from planner.prover.game import Choices, Game
from planner.prover.linear import linear_plan
from planner.prover.tidying import signature
from planner.prover.writing import write
from planner.symbolic.budget import Budget, OutOfTime
from planner.symbolic.claims import spell_out
from planner.symbolic.exploring import Subject, explore
from planner.symbolic.graph import Graph, Location
from planner.symbolic.values import leaves

MAX_CANDIDATES = 60
_HORIZONS = (6, 12, 24)
_OF_ALL_RUNS = ("sometimes", "hides")
_LOST = "whatever the agent does, some replies or inputs break a property or leave no way to an end"
Strategy = dict[Location, Choices]


class Prover:
    def __init__(self, theory: Theory, query: Query, budget: Budget, judge: Callable[[PlanGraph], Report]) -> None:
        self.theory, self.query, self.budget, self.judge = theory, query, budget, judge
        self.subject = Subject(theory, spell_out(theory, query)[0])
        self._reports: dict[object, Report] = {}
        self._found: Planning | None = None
        self._doubt: str | None = None

    def graph(self) -> Graph:
        return explore(self.subject, self.budget.share(0.85), guessing=True)

    def linear(self, graph: Graph) -> Planning:
        game = Game(graph, self.subject.query, self.budget)
        if plan := linear_plan(game):
            return Planning(self.query.name, "found", Plan(self.theory, self.query, plan))
        return self._none("no run keeps every property") if game.is_faithful else self.unknown(_why_unfaithful(graph))

    def conditional(self, graph: Graph) -> Planning:
        game = Game(graph, self.subject.query, self.budget)
        strategy = game.choices()
        failed = self._try(game, strategy)
        if self._found:
            return self._found
        if game.is_faithful and (reason := self._impossible(game, failed)):
            return self._none(reason)
        for strategy in [game.choices(variant) for variant in range(1 if game.is_settled else loops.VARIANTS)]:
            self._vary(game, strategy)
            if self._found:
                return self._found
        return self.unknown(self._doubt if game.is_faithful else _why_unfaithful(graph), game)

    def unknown(self, reason: object, game: Game | None = None) -> Planning:
        """Unless the other side can win within a few steps."""
        if not game or not (game.is_faithful and game.is_settled):
            with suppress(Undecided, RecursionError):
                budget = self.budget.share(0.5)
                for horizon in _HORIZONS:
                    unrolled = explore(self.subject, budget, horizon=horizon)
                    if Game(unrolled, self.subject.query, budget, hopeful=True).is_lost():
                        return self._none(_LOST)
        return Planning(self.query.name, "unknown", reason=str(reason or "no plan was found, and none is ruled out"))

    def _none(self, reason: str) -> Planning:
        return Planning(self.query.name, "none", reason=reason)

    def _try(self, game: Game, strategy: Strategy, turns: Sequence[Detour] = ()) -> dict[Property, Verdict] | None:
        """What does not hold of a candidate; None if there is no candidate to judge."""
        try:
            with self.budget.timing("writing the plan"):
                plan = write(Layout(game, strategy, turns))
        except OutOfTime:
            raise
        except Undecided as limit:
            self._doubt, plan = self._doubt or str(limit), None
        if plan is None:
            return None
        if (key := signature(plan)) not in self._reports:
            self.budget.count("plans tried")
            self._reports[key] = self.judge(plan)
        report = self._reports[key]
        failed = {p: v for p, v in zip(self.query.properties, report.properties, strict=True) if v.verdict != "holds"}
        if not failed:
            self._found = Planning(self.query.name, "found", Plan(self.theory, self.query, plan), report)
        self._doubt = self._doubt or next(map(_doubt, failed.values()), None)
        return failed

    def _impossible(self, game: Game, failed: dict[Property, Verdict] | None) -> str | None:
        with suppress(Undecided):
            if game.is_lost():
                return _LOST
            hopes = [prop for prop in self.query.properties if prop.kind == "sometimes"]
            if hope := next((p for p in hopes if (not failed or p in failed) and not can_show(game, p)), None):
                return f"no plan that keeps the other properties has `{hope.text}`"
            broken = [verdict for verdict in (failed or {}).values() if _is_the_protocols_fault(verdict)]
            if broken and not game.find(game.choice_points()):
                return _LOST if broken[0].text == "finishes" else f"the only safe plan breaks `{broken[0].text}`"
            if failed is None or any(prop.kind not in _OF_ALL_RUNS for prop in failed):
                return _LOST if Game(game.graph, game.query, self.budget, everything=True).is_lost() else None
            for one, other in combinations(hopes, 2):
                if (one in failed or other in failed) and not can_show_both(game, one, other):
                    return f"no plan has both `{one.text}` and `{other.text}`"
        return None

    def _vary(self, game: Game, usual: Strategy) -> None:
        """Properties of the whole set of runs cannot be regressed, so other winning strategies are tried in turn."""
        hides = [prop for prop in self.query.properties if prop.kind == "hides"]
        for number, strategy in enumerate(_others(game, usual, hides) if hides else [usual]):
            self._steer(game, strategy, [], len(self.query.properties))
            if self._found or max(number, len(self._reports)) >= MAX_CANDIDATES:
                return

    def _steer(self, game: Game, strategy: Strategy, turns: list[Detour], depth: int) -> None:
        failed = self._try(game, strategy, turns) or {}
        hopes = [prop for prop in failed if prop.kind == "sometimes" and failed[prop].verdict == "fails"]
        if hopes and depth and all(prop.kind in _OF_ALL_RUNS for prop in failed):
            for more in (more for hope in hopes for more in detours(game, hope, turns)):
                self._steer(game, strategy, more, depth - 1)
                if self._found or len(self._reports) >= MAX_CANDIDATES:
                    return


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
            (o, regions.forall(hidden, regions.choose(typed, region, regions.of(True)))) for o, region in usual[at]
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


def _is_the_protocols_fault(verdict: Verdict) -> bool:
    """A plan that fails to follow the protocol shows nothing about other plans."""
    if verdict.verdict != "fails":
        return False
    return verdict.text != "finishes" or (verdict.run is not None and verdict.run.notes[0][0] == NO_END)


def _doubt(verdict: Verdict) -> str:
    if verdict.verdict == "unknown":
        return f"`{verdict.text}` is unknown for the plan that was found: {verdict.reason}"
    return f"the plans that were tried, up to {MAX_CANDIDATES}, break `{verdict.text}`, but others are not ruled out"


def _why_unfaithful(graph: Graph) -> str:
    blind = [blind.reason for at in graph.locations for blind in (*at.blind, *at.unsure.values())]
    return graph.partial or next(iter(blind), "a loop piles up facts that the plan has to read; bound the loop")
