"""All that a report says of one query."""

from collections.abc import Mapping
from typing import NamedTuple

from planner.analysis.disclosure import Disclosure, who_learns
from planner.analysis.moments import Moment, Position, moments
from planner.analysis.planning import find_plan
from planner.analysis.verifying import verify
from planner.model.plans import Plan, PlanGraph
from planner.model.theory import Query, Theory
from planner.model.verdicts import Planning, Report


class Findings(NamedTuple):
    protocol: Report
    planning: Planning
    disclosure: Disclosure
    moments: Mapping[Position, Moment]


def gather(theory: Theory, query: Query, graph: PlanGraph | None, timeout: float) -> Findings:
    """A plan that is given is judged, not trusted."""
    if graph is None:
        planning = find_plan(theory, query, timeout)
    else:
        planning = Planning(query.name, "found", Plan(theory, query, graph), verify(theory, query, graph, timeout))
    plan = planning.plan
    disclosure = who_learns(theory, query, plan.graph if plan else None, timeout)
    return Findings(verify(theory, query, None, timeout), planning, disclosure, moments(plan, timeout) if plan else {})
