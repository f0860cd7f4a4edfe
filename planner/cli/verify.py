"""`dylog verify`."""

from typing import Annotated

import typer

from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, QueryName, Spec, Timeout, open_spec, queries_of
from planner.model.plans import PlanGraph
from planner.model.source import DylogError
from planner.model.theory import Theory
from planner.rendering.records import diagnostic_record, report_record
from planner.rendering.verdicts import report_lines, summary, trust_lines


def verify(
    spec: Spec,
    query: QueryName = None,
    plan: Annotated[
        str | None, typer.Option("--plan", metavar="PLAN", help="Judge the runs of this plan, not of the protocol.")
    ] = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Prove or refute each property, whatever either side does."""
    theory, graph = open_spec(spec), None
    if plan is not None:
        query, graph = _planned(theory, query, plan)
    queries = queries_of(theory, query)

    from planner.analysis import verifying

    reports = []
    for each in queries:
        reports.append(verifying.verify(theory, each, graph, timeout))
        if not as_json:
            console.say(*report_lines(reports[-1]), "")
    if as_json:
        warnings = [diagnostic_record(warning) for warning in theory.warnings]
        console.say_json({"queries": [report_record(report) for report in reports], "warnings": warnings})
    else:
        trusted = trust_lines(reports)
        console.say(*trusted, *[""] * bool(trusted), summary(reports))
    return console.status_of(report.verdict for report in reports)


def _planned(theory: Theory, query: str | None, path: str) -> tuple[str, PlanGraph]:
    from planner.analysis import planfile

    plan = planfile.read(path)
    planfile.require_same_text(plan, theory, f"the plan `{path}`")
    if query not in (None, plan.query.name):
        raise DylogError(f"the plan `{path}` was made for the query {plan.query.name}, not for {query}")
    return plan.query.name, plan.graph
