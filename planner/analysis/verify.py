"""Verifying a query, over its protocol or over a plan."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from planner.analysis import engines
from planner.analysis.soundness.report import report
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.plans.graph import PlanGraph
from planner.model.results import Engine, Report
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import SAFETY, CounterexampleSearch

_CHECK_SECONDS, _HINT_SECONDS = 10, 3
_SHARE_FOR_WARNINGS = 20


def verify(
    theory: Theory, query: Query, graph: PlanGraph | None = None, timeout: float = 30, engine: Engine | None = None
) -> Report:
    """Under a plan, `finishes` also says that each step is offered, each reply covered and an end always in reach."""
    budget = Budget(timeout)
    found = report(Problem(theory, query, graph), budget, engine)
    if query.is_guard and graph is None:
        from planner.analysis.policies.warnings import warnings

        return replace(found, warnings=tuple(warnings(Problem(theory, query), Budget(timeout / _SHARE_FOR_WARNINGS))))
    return replace(found, plan_avoids=True) if graph is None and _plan_avoids(theory, query, found, budget) else found


def _plan_avoids(theory: Theory, query: Query, found: Report, budget: Budget) -> bool:
    """Only a hint, so it may take a moment, or twice as long as the verdicts did."""
    failed = {prop: v.run for prop, v in zip(query.properties, found.properties, strict=True) if v.verdict == "fails"}
    is_forced = any(prop.kind in SAFETY and run and run.forced for prop, run in failed.items())
    unavoidable = is_forced or any(prop.kind == "sometimes" for prop in failed)
    any_plan = replace(query, minimize_cost=False)
    seconds = min(budget.left, max(_HINT_SECONDS, 2 * budget.spent))
    if not failed or unavoidable or seconds <= 0:
        return False
    from planner.analysis.plan import find_plan

    return bool(find_plan(theory, any_plan, seconds))


def check(theory: Theory) -> None:
    """Raises the errors that only a run shows, such as two effects that contradict each other."""
    for query in [query for query in theory.queries.values() if not query.is_guard]:  # a guard stops such a call
        with suppress(Undecided, RecursionError):
            problem, budget = Problem(theory, query), Budget(_CHECK_SECONDS / len(theory.queries))
            if not query.minimize_cost and engines.rules_out_errors(problem, budget.share(0.7)):
                continue
            graph = CounterexampleSearch(problem, explore(problem, budget), budget).graph
            if query.minimize_cost:
                from planner.prover.mdp.optimize import check_chances

                check_chances(graph, budget)
