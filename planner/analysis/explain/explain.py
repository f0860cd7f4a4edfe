"""Why a query has no plan, and what would give it one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from planner.analysis.explain.abduction import Abduction, abduce
from planner.analysis.explain.counterstrategy_tree import Defeat, defeat
from planner.analysis.explain.unrealizable_core import Conflict, smallest_conflict
from planner.analysis.plan import find_plan
from planner.analysis.soundness.report import report
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.results import Planning, Report
from planner.prover.candidates import HYPERPROPERTIES
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import TOO_DEEP


class Refusal(NamedTuple):
    """Why no plan exists. Where there is no `defeat` to show, `instead` says why not.

    `telling` has the verdict on a `hides` for a plan that keeps the rest of the conflict.
    """

    conflict: Conflict
    defeat: Defeat | None
    instead: str | None = None
    telling: Report | None = None


class Explanation(NamedTuple):
    planning: Planning
    refusal: Refusal | None
    abduction: Abduction
    has_assumables: bool


def explain(theory: Theory, query: Query, timeout: float = 30) -> Explanation:
    budget = Budget(timeout)
    planning = find_plan(theory, replace(query, minimize_cost=False), timeout)
    refused = refusal(theory, query, planning, budget.share(0.5 if theory.assumable else 1))
    return Explanation(planning, refused, abduce(theory, query, planning, budget), bool(theory.assumable))


def refusal(theory: Theory, query: Query, planning: Planning, budget: Budget) -> Refusal | None:
    """None unless `planning` proves that there is no plan."""
    if planning.status != "none":
        return None
    conflict = smallest_conflict(theory, query, planning, budget.share(0.6))
    try:
        if found := defeat(theory, conflict.query, budget):
            return Refusal(conflict, found)
    except (Undecided, RecursionError) as limit:
        return Refusal(conflict, None, str(limit) if isinstance(limit, Undecided) else TOO_DEEP)
    if wide := next((prop for prop in conflict.properties if prop.kind in HYPERPROPERTIES), None):
        instead = f"`{wide.kind}` speaks of all runs together, so no single one is to blame"
        return Refusal(conflict, None, instead, _telling(theory, conflict.query, budget))
    return Refusal(conflict, None, "none were found to win within a fixed number of steps; bound the loops")


def _telling(theory: Theory, query: Query, budget: Budget) -> Report | None:
    rest = tuple([prop for prop in query.properties if prop.kind != "hides"])
    if rest == query.properties or not (plan := find_plan(theory, replace(query, properties=rest), budget.left).plan):
        return None
    verdicts = report(Problem(theory, query, plan.graph), budget).properties
    return next((Report(query.name, (verdict,)) for verdict in verdicts if verdict.verdict == "fails"), None)
