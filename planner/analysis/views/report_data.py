"""Gathers all that the HTML report says of one query."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.analysis.views.disclosure_matrix import Disclosure, who_learns
from planner.analysis.views.protocol_map import ProtocolMap
from planner.analysis.views.step_beliefs import Position, Snapshot, snapshots
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Planning, Report


class ReportData(NamedTuple):
    protocol: Report
    planning: Planning
    disclosure: Disclosure
    snapshots: Mapping[Position, Snapshot]
    map: ProtocolMap | None  # where something fails


def gather(theory: Theory, query: Query, graph: PlanGraph | None, timeout: float) -> ReportData:
    """A plan that is given is judged, not trusted."""
    if graph is None:
        planning = find_plan(theory, query, timeout)
    else:
        planning = Planning(query.name, "found", Plan(theory, query, graph), verify(theory, query, graph, timeout))
    plan, report, chart = planning.plan, verify(theory, query, None, timeout), None
    graph = plan.graph if plan else None
    disclosure, beliefs = who_learns(theory, query, graph, timeout), snapshots(plan, timeout) if plan else {}
    if report.verdict == "fails":
        with suppress(Undecided):
            chart = ProtocolMap(theory, query, graph, report, timeout)
    return ReportData(report, planning, disclosure, beliefs, chart)
