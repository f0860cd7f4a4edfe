"""Generate and test: candidate plans are extracted from winning strategies and given to the verifier.

`sometimes` and `hides` speak of a plan's whole set of runs, so they cannot be regressed, and several candidates may be
needed. The search is incomplete: that no candidate is valid proves nothing.
"""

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
from planner.prover.extraction.registers import extract_plan
from planner.prover.extraction.strategy import StrategyGraph
from planner.prover.game import fixpoints
from planner.prover.game.regression import Choices
from planner.prover.game.winning_regions import Game
from planner.prover.sometimes_witness import Witness, joint_witness, witness_candidates
from planner.symbolic.cfa.graph import Location
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.solver.bdd import ALWAYS
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime

MAX_CANDIDATES = 60
HYPERPROPERTIES = ("sometimes", "hides")
Strategy = dict[Location, Choices]


class Candidate(NamedTuple):
    plan: PlanGraph
    report: Report
    failed: dict[Property, Verdict]  # all that does not hold


class CandidateSearch:
    """`rejection` is the first reason that was met why a candidate would not do."""

    def __init__(self, query: Query, budget: Budget, verify: Callable[[PlanGraph], Report]) -> None:
        self.query, self.budget, self.verify = query, budget, verify
        self.rejection: str | None = None
        self._made: dict[object, Candidate] = {}

    def of(self, game: Game, strategy: Strategy, witnesses: Sequence[Witness] = ()) -> Candidate | None:
        try:
            with self.budget.timing("writing the plan"):
                plan = extract_plan(StrategyGraph(game, strategy, witnesses))
        except OutOfTime:
            raise
        except Undecided as limit:
            self.rejection, plan = self.rejection or str(limit), None
        return None if plan is None else self.checked(plan)

    def checked(self, plan: PlanGraph) -> Candidate:
        if (key := signature(plan)) not in self._made:
            self.budget.count("plans tried")
            report = self.verify(plan)
            failed = {prop: v for prop, v in zip(self.query.properties, report.properties, strict=True) if not v}
            self.rejection = self.rejection or next(map(why_rejected, failed.values()), None)
            self._made[key] = Candidate(plan, report, failed)
        return self._made[key]

    def valid(self, game: Game, preferred: Strategy | None = None) -> Iterator[Candidate]:
        """The valid plans among the first so many candidates."""
        candidates = islice(self._all(game, preferred or {}), MAX_CANDIDATES)
        return (candidate for candidate in candidates if candidate and not candidate.failed)

    def _all(self, game: Game, preferred: Strategy) -> Iterator[Candidate | None]:
        hides = [prop for prop in self.query.properties if prop.kind == "hides"]
        for variant in range(1 if game.converged else fixpoints.VARIANTS):
            default = {at: preferred.get(at, []) + choices for at, choices in game.choices(variant).items()}
            for strategy in _strategies_for_hides(game, default, hides) if hides else [default]:
                yield from self._with_witnesses(game, strategy, [], len(self.query.properties))

    def _with_witnesses(
        self, game: Game, strategy: Strategy, witnesses: list[Witness], depth: int
    ) -> Iterator[Candidate | None]:
        yield (candidate := self.of(game, strategy, witnesses))
        if not candidate or not depth or any(prop.kind not in HYPERPROPERTIES for prop in candidate.failed):
            return
        sometimes = [prop for prop in self.query.properties if prop.kind == "sometimes"]
        try_joint = not witnesses and len(sometimes) > 1 and candidate.failed.keys() & sometimes
        if try_joint and (joint := joint_witness(game, sometimes)):
            yield self.of(game, strategy, [joint])
        for prop, verdict in candidate.failed.items():
            if prop.kind == "sometimes" and verdict.verdict == "fails":
                for more in witness_candidates(game, prop, witnesses):
                    yield from self._with_witnesses(game, strategy, more, depth - 1)


def _strategies_for_hides(game: Game, default: Strategy, hides: list[Property]) -> Iterator[Strategy]:
    """The default strategy; one that prefers what wins whatever is hidden; then ever more changes of preference."""
    yield default
    regions, inputs = game.regions, game.graph.values.inputs
    names = [p.hidden.args[0] for p in hides if isinstance(p.hidden, t.Struct) and p.hidden.name == t.INPUT]
    hidden = symbols([leaf.value for name in names for leaf in unknowns_in(inputs[str(name)])])
    typed = regions.of(game.graph.entry_edge.guard)
    secret_independent = dict(default)
    for at in game.branching:
        for_all_secrets = [
            (option, regions.forall(hidden, regions.ite(typed, region, ALWAYS))) for option, region in default[at]
        ]
        secret_independent[at] = for_all_secrets + default[at]
    yield secret_independent
    points = sorted(game.choice_points(), key=lambda location: location.index)
    todo = deque([(secret_independent, 0)])
    while todo:
        strategy, start = todo.popleft()
        for place, at in enumerate(points[start:], start):
            for option in at.options[1:] + at.options[:1]:
                changed = strategy | {at: [(option, game.wins[option]), *strategy[at]]}
                todo.append((changed, place + 1))
                yield changed


def why_rejected(verdict: Verdict) -> str:
    if verdict.verdict == "unknown":
        return f"{verdict.title} is unknown for the plan that was found: {verdict.reason}"
    return f"the plans that were tried, up to {MAX_CANDIDATES}, break {verdict.title}, but others are not ruled out"
