"""Verifies a plan again before it is run, against the spec that it holds. A plan file is never trusted."""

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.model.results import Report


class Unproved(DylogError):
    """A plan that may not be run. `report` has the verdicts, with a run that shows each failure."""

    def __init__(self, report: Report) -> None:
        self.report = report
        blamed = [verdict for verdict in report.properties if verdict.verdict == report.verdict]
        texts = ", ".join([verdict.title for verdict in blamed])
        if report.verdict == "fails":
            notes = [note for verdict in blamed if verdict.run for note, _ in verdict.run.notes]
            why = notes[0] if notes else blamed[0].reason
            problem, hint = f"the plan is refused: it breaks {texts}", "make it again with `dylog plan`"
        else:
            why = blamed[0].reason
            problem, hint = f"the plan is refused: {texts} could not be proved", "a longer --timeout may help"
        super().__init__(Diagnostic(problem + (f" ({why})" if why else ""), hint=hint))


def prove(plan: Plan, timeout: float = 30) -> Report:
    if plan.graph.linear:
        problem = "the plan is linear: it counts on particular replies, so it cannot be run"
        raise DylogError(Diagnostic(problem, hint="make it again without --linear"))
    from planner.analysis.verify import verify

    report = verify(plan.theory, plan.query, plan.graph, timeout)
    if not report.holds:
        raise Unproved(report)
    return report
