"""Gathers all that the HTML report says of one query."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.analysis.views.disclosure_matrix import Disclosure, who_learns
from planner.analysis.views.flowchart.charts import plan_chart
from planner.analysis.views.flowchart.control_flow import ControlFlow
from planner.analysis.views.flowchart.folding import Flowchart, flowchart
from planner.analysis.views.step_beliefs import Position, Snapshot, as_sequence, snapshots
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Planning, Report
from planner.symbolic.solver.budget import Budget


class ReportData(NamedTuple):
    protocol: Report
    planning: Planning | None  # a policy has none: the model makes its choices
    disclosure: Disclosure
    snapshots: Mapping[Position, Snapshot]
    plan_chart: Flowchart | None
    protocol_charts: Sequence[Flowchart]  # where something fails: folded and, if that hides something, unfolded


def gather(theory: Theory, queries: Sequence[Query], graph: PlanGraph | None, timeout: float) -> list[ReportData]:
    """A command has one time limit for all, so every verdict comes before any plan, and every plan before the rest."""
    reports = [verify(theory, query, None, timeout) for query in queries]
    plannings = [_planning(theory, query, graph, timeout) for query in queries]
    return [_with_views(theory, *each, timeout) for each in zip(queries, reports, plannings, strict=True)]


def _planning(theory: Theory, query: Query, graph: PlanGraph | None, timeout: float) -> Planning | None:
    """A plan that is given is judged, not trusted."""
    if graph is not None:
        return Planning(query.name, "found", Plan(theory, query, graph), verify(theory, query, graph, timeout))
    return None if query.is_guard else find_plan(theory, query, timeout)


def _with_views(theory: Theory, query: Query, report: Report, planning: Planning | None, timeout: float) -> ReportData:
    if planning and planning.plan:
        planning = replace(planning, plan=as_sequence(planning.plan))
    plan, charts = None if planning is None else planning.plan, []
    graph = plan.graph if plan else None
    disclosure, beliefs = who_learns(theory, query, graph, timeout), snapshots(plan, timeout) if plan else {}
    chart = plan_chart(plan, planning.report, timeout) if plan and planning is not None else None
    if report.verdict == "fails" and planning is not None:
        with suppress(Undecided):
            flow = ControlFlow(theory, query, None, report, Budget(timeout / 3))
            charts.append(flowchart(flow, graph))
            charts += [flowchart(flow, graph, fold=False)] if charts[0].is_folded else []
    return ReportData(report, planning, disclosure, beliefs, chart, charts)
