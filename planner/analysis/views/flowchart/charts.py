"""The flowcharts of a query, as the commands ask for them."""

from contextlib import suppress

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.analysis.views.flowchart.control_flow import ControlFlow
from planner.analysis.views.flowchart.folding import Flowchart, flowchart
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Undecided
from planner.model.plans.graph import Plan, PlanGraph
from planner.model.results import Report
from planner.symbolic.solver.budget import Budget


def protocol_chart(
    theory: Theory, query: Query, plan: PlanGraph | None, timeout: float, fold: bool = True
) -> Flowchart:
    """With no plan given, it marks the one that the planner finds. Plan and verdicts only colour the chart, so they
    get a part of the time that is left, and the chart gets the rest.
    """
    budget = Budget(timeout)
    planning = None if plan else find_plan(theory, query, budget.left / 4)
    flow = ControlFlow(theory, query, None, verify(theory, query, None, budget.left / 4), budget)
    if planning is not None and planning.status == "unknown":
        flow.unchecked.append("whether there is a plan")
    return flowchart(flow, planning.plan.graph if planning and planning.plan else plan, fold)


def plan_chart(plan: Plan, report: Report | None, timeout: float) -> Flowchart | None:
    """`report` has the verdicts on the plan. None if its runs cannot be followed in time."""
    if plan.graph.linear:
        return None
    report = report or verify(plan.theory, plan.query, plan.graph, timeout / 3)
    with suppress(Undecided):
        flow = ControlFlow(plan.theory, plan.query, plan.graph, report, budget := Budget(timeout / 3))
        budget.check()
        return None if any(step.kind == "unsupported" for step in flow.steps) else flowchart(flow)
    return None
