"""Planning: the prover proposes, and the verifier checks."""

from __future__ import annotations

from dataclasses import replace

from planner.analysis.reporting import report
from planner.analysis.specs import allow_deep_terms
from planner.model.source import Undecided
from planner.model.theory import Query, Theory
from planner.model.verdicts import Planning
from planner.prover.proving import Prover
from planner.symbolic.budget import Budget
from planner.symbolic.exploring import Subject
from planner.verifier.judging import TOO_DEEP
from planner.verifier.searching import Search


def find_plan(theory: Theory, query: Query, timeout: float = 30, linear: bool = False) -> Planning:
    allow_deep_terms()
    budget = Budget(timeout)
    prover = Prover(theory, query, budget, lambda plan: report(Subject(theory, query, plan), budget.share(0.8)))
    try:
        graph = prover.graph()
        Search(prover.subject, graph, budget)  # an error in the spec is one even where a plan could avoid it
        planning = prover.linear(graph) if linear else prover.conditional(graph)
    except (Undecided, RecursionError) as limit:
        reason = str(limit) if isinstance(limit, Undecided) else TOO_DEEP
        planning = Planning(query.name, "unknown", reason=reason) if linear else prover.unknown(reason)
    return replace(planning, stats=budget.stats)
