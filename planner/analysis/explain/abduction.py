"""Abduction: every minimal consistent set of `assumable` beliefs that gives a plan.

The game proposes sets, smallest first, and the planner confirms each one. So by the time that a set is confirmed, all
of its subsets have been ruled out, and it is minimal even though a plan need not survive a further belief.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from planner.analysis.explain.unrealizable_core import plan_within
from planner.model.ast.theory import Belief, Query, Theory
from planner.model.diagnostics import DylogError, Undecided
from planner.model.results import Planning
from planner.prover.game.assumption_sets import AssumptionSets
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import TOO_DEEP

MOST_UNDECIDED = 20
Assumptions = tuple[Belief, ...]


@dataclass
class Abduction:
    """Each of `sets` gives a plan. `stopped` says why the search ended before it had seen every set."""

    sets: list[Assumptions] = field(default_factory=list)
    undecided: dict[Assumptions, str] = field(default_factory=dict)
    stopped: str | None = None

    @property
    def is_complete(self) -> bool:
        return not self.undecided and self.stopped is None

    def is_minimal(self, assumptions: Assumptions) -> bool:
        """Whether that is proved. An undecided set stands for all that make the same game, so only its size counts."""
        return all(len(other) >= len(assumptions) for other in self.undecided)


def abduce(theory: Theory, query: Query, planning: Planning, budget: Budget) -> Abduction:
    """`planning` is the planner's answer with nothing assumed."""
    beliefs = list({belief.term: belief for belief in theory.assumable}.values())
    if planning:
        return Abduction([()])
    if not beliefs:
        return Abduction(undecided={} if planning.status == "none" else {(): str(planning.reason)})
    found = Abduction()
    try:
        _search(theory, query, beliefs, planning, budget, found)
    except (Undecided, RecursionError) as limit:
        found.stopped = str(limit) if isinstance(limit, Undecided) else TOO_DEEP
    found.sets.sort(key=lambda some: (len(some), [beliefs.index(belief) for belief in some]))
    return found


def _search(
    theory: Theory, query: Query, beliefs: Sequence[Belief], planning: Planning, budget: Budget, found: Abduction
) -> None:
    budget.check()
    untried = AssumptionSets(theory, query, beliefs, budget)
    while (chosen := untried.smallest()) is not None:
        if len(found.undecided) == MOST_UNDECIDED:
            raise Undecided(f"the search stopped after {MOST_UNDECIDED} undecided sets")
        some = tuple([belief for belief in beliefs if belief in chosen])
        answer = _assuming(theory, query, some, budget) if some else planning
        if answer:
            found.sets.append(some)
            untried.drop_supersets(some)
            continue
        if answer.status == "unknown":
            found.undecided[some] = str(answer.reason)
        untried.drop(some)


def _assuming(theory: Theory, query: Query, some: Assumptions, budget: Budget) -> Planning:
    try:
        return plan_within(theory, replace(query, given=query.given + some), budget)
    except DylogError as error:
        return Planning(query.name, "unknown", reason=str(error.diagnostics[0]))
