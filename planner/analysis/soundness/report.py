"""The verifier's verdicts with what they rest on. `verify` and `plan` both answer through this."""

from planner.analysis.soundness import agent_layers, arazzo_gaps
from planner.language import assumptions
from planner.model.results import Report
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.check import check_properties


def report(subject: Problem, budget: Budget) -> Report:
    theory, query = subject.theory, subject.query
    found = Report(query.name, check_properties(subject, budget), tuple(assumptions(theory, query)), stats=budget.stats)
    found = agent_layers.qualified(theory, query, found, of_plan=subject.plan is not None)
    return arazzo_gaps.qualified(theory, query, found)
