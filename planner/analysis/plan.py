"""Planning: the prover proposes, and the verifier checks."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from planner.analysis.plan_paths import EventText
from planner.analysis.soundness.report import report
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.results import Planning, Probability
from planner.prover.mdp import optimize
from planner.prover.prove import Prover
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import TOO_DEEP
from planner.verifier.counterexample_search import CounterexampleSearch


def find_plan(theory: Theory, query: Query, timeout: float = 30, linear: bool = False) -> Planning:
    budget = Budget(timeout)
    prover = Prover(theory, query, budget, lambda plan: report(Problem(theory, query, plan), budget.share(0.9)))
    try:
        graph = prover.graph()
        CounterexampleSearch(
            prover.problem, graph, budget
        )  # an error in the spec is one even where a plan could avoid it
        if query.minimize_cost:
            optimize.check_chances(graph, budget)
        planning = prover.linear(graph) if linear else prover.conditional(graph)
    except (Undecided, RecursionError) as limit:
        reason = str(limit) if isinstance(limit, Undecided) else TOO_DEEP
        planning = Planning(query.name, "unknown", reason=reason) if linear else prover.unknown(reason)
    return replace(planning, chances=_chances(planning, budget), stats=budget.stats)


def _chances(planning: Planning, budget: Budget) -> tuple[Probability, ...]:
    """As many as there is time for: the plan stands without them."""
    found: list[Probability] = []
    if planning.expected_cost is not None and (plan := planning.plan):
        with suppress(Undecided):
            planned = explore(Problem(plan.theory, plan.query, plan.graph), budget)
            found.extend(optimize.probabilities(planned, plan.query, EventText(plan.graph).text, budget))
    return tuple(found)
