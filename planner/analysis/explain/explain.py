"""Why a query has no plan, and what would give it one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from planner.analysis.explain.abduction import Abduction, abduce
from planner.analysis.explain.counterstrategy_tree import CounterStrategyTree, counterstrategy_tree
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


class Unrealizability(NamedTuple):
    """Why no plan exists. Where there is no `counterstrategy` to show, `instead` says why not.

    `leak` has the verdict on a `hides` for a plan that keeps the rest of the conflict.
    """

    conflict: Conflict
    counterstrategy: CounterStrategyTree | None
    instead: str | None = None
    leak: Report | None = None


class Explanation(NamedTuple):
    planning: Planning
    unrealizability: Unrealizability | None
    abduction: Abduction
    has_assumables: bool


def explain(theory: Theory, query: Query, timeout: float = 30) -> Explanation:
    budget = Budget(timeout)
    planning = find_plan(theory, replace(query, minimize_cost=False), timeout)
    refused = unrealizability(theory, query, planning, budget.share(0.5 if theory.assumable else 1))
    return Explanation(planning, refused, abduce(theory, query, planning, budget), bool(theory.assumable))


def unrealizability(theory: Theory, query: Query, planning: Planning, budget: Budget) -> Unrealizability | None:
    """None unless `planning` proves that there is no plan."""
    if planning.status != "none":
        return None
    conflict = smallest_conflict(theory, query, planning, budget.share(0.6))
    try:
        if found := counterstrategy_tree(theory, conflict.query, budget):
            return Unrealizability(conflict, found)
    except (Undecided, RecursionError) as limit:
        return Unrealizability(conflict, None, str(limit) if isinstance(limit, Undecided) else TOO_DEEP)
    if hyper := next((prop for prop in conflict.properties if prop.kind in HYPERPROPERTIES), None):
        instead = f"`{hyper.kind}` speaks of all runs together, so no single one is to blame"
        return Unrealizability(conflict, None, instead, _leak_report(theory, conflict.query, budget))
    return Unrealizability(conflict, None, "none were found to win within a fixed number of steps; bound the loops")


def _leak_report(theory: Theory, query: Query, budget: Budget) -> Report | None:
    rest = tuple([prop for prop in query.properties if prop.kind != "hides"])
    if rest == query.properties or not (plan := find_plan(theory, replace(query, properties=rest), budget.left).plan):
        return None
    verdicts = report(Problem(theory, query, plan.graph), budget).properties
    return next((Report(query.name, (verdict,)) for verdict in verdicts if verdict.verdict == "fails"), None)
