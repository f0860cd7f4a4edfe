"""A minimum unrealizable core: a smallest set of a query's properties that no plan has together.

A plan for some properties is one for fewer too. So each plan that is found rules out all the subsets of what it has,
and the next set to try is the smallest that is left. The core is proved to have no plan. It is proved smallest unless
the result has a `doubt`.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.plan import find_plan
from planner.model.ast.theory import Property, Query, Theory
from planner.model.logic.formulas import Symbol
from planner.model.results import Planning
from planner.prover.game.subset_lattice import SubsetFamily
from planner.symbolic.solver.bdd import BddManager
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime


class Conflict(NamedTuple):
    """`query` has just the properties in conflict, and no plan, for that `reason`.

    `doubt` says why a smaller set is not ruled out.
    """

    query: Query
    reason: str | None
    doubt: str | None

    @property
    def properties(self) -> tuple[Property, ...]:
        """Every plan must finish, so `finishes` is named only where it is out of reach by itself."""
        return self.query.properties[1:] or self.query.properties


def smallest_conflict(theory: Theory, query: Query, planning: Planning, budget: Budget) -> Conflict:
    """`planning` is the proof that the whole query has no plan."""
    return _Search(theory, query, planning, budget).run()


def plan_within(theory: Theory, query: Query, budget: Budget) -> Planning:
    """One of many questions. It may take half of the whole time, so that a hard one leaves some for the others."""
    budget.check()
    seconds = min(budget.left, (budget.left + budget.spent) / 2)
    planning = find_plan(theory, replace(query, minimize_cost=False), seconds)
    if planning.status == "unknown":
        budget.check()
    return planning


class _Search:
    def __init__(self, theory: Theory, query: Query, planning: Planning, budget: Budget) -> None:
        self.theory, self.query, self.budget = theory, query, budget
        self.written = query.properties[1:]
        self.best = frozenset(self.written)
        self.answers = {self.best: planning}

    def run(self) -> Conflict:
        symbols = {prop: Symbol(place, "bool", "") for place, prop in enumerate(self.written)}
        untried = SubsetFamily(BddManager(self.budget), symbols)
        doubt: str | None = str(self.budget.exhausted())
        with suppress(OutOfTime):
            while (some := untried.smallest()) is not None and len(some) < len(self.best):
                if self._has_plan(some):
                    untried.drop_subsets(self._grown(some))
                else:
                    untried.drop(some)
            doubt = self._doubt()
        return Conflict(self._asking(self.best), self.answers[self.best].reason, doubt)

    def _doubt(self) -> str | None:
        planned = [some for some, answer in self.answers.items() if answer]
        for some, answer in self.answers.items():
            if len(some) < len(self.best) and not any(some <= more for more in planned):
                return answer.reason
        return None

    def _grown(self, some: frozenset[Property]) -> frozenset[Property]:
        """Once a lone property is known to have no plan, there is nothing left to rule out."""
        for prop in self.written:
            if len(self.best) > 1 and self._has_plan(some | {prop}):
                some |= {prop}
        return some

    def _has_plan(self, some: frozenset[Property]) -> bool:
        if some not in self.answers:
            self.answers[some] = plan_within(self.theory, self._asking(some), self.budget)
            if self.answers[some].status == "none" and len(some) < len(self.best):
                self.best = some
        return bool(self.answers[some])

    def _asking(self, some: Collection[Property]) -> Query:
        kept = (self.query.properties[0], *[prop for prop in self.written if prop in some])
        return replace(self.query, properties=kept, minimize_cost=False)
