"""The verifier's verdicts with what they rest on. `verify` and `plan` both answer through this."""

from planner.analysis import caveats, interference
from planner.language import assumptions
from planner.model.verdicts import Report
from planner.symbolic.budget import Budget
from planner.symbolic.exploring import Subject
from planner.verifier.judging import judge


def report(subject: Subject, budget: Budget) -> Report:
    theory, query = subject.theory, subject.query
    found = Report(query.name, judge(subject, budget), tuple(assumptions(theory, query)), stats=budget.stats)
    found = interference.qualified(theory, query, found, of_plan=subject.plan is not None)
    return caveats.qualified(theory, query, found)
