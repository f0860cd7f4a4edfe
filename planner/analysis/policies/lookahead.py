"""Look-ahead: whether a query's `goal` stays within reach after a call, and if not, which calls must come first.

A call is blamed only on a proof that no run reaches the goal after it, and a run that reaches it otherwise. Where
either is not found in time, the call is not blamed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from planner.analysis.policies.refinement import decide
from planner.model.ast import theory as n
from planner.model.logic.terms import Struct
from planner.model.results import Finding
from planner.model.semantics.store import AWAITED, Store
from planner.model.step.continuations import Code
from planner.model.step.events import Point, resumed
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

SECONDS = 20


def calls_before(
    theory: n.Theory, query: n.Query, goal: n.Property, now: Point, after: Point, events: Sequence[Struct]
) -> list[str] | None:
    """None unless the events, a call and its reply, put the goal out of reach. Else the calls that avoid that."""
    assert goal.condition
    problem, budget, span = Problem(theory, query), Budget(SECONDS), goal.span
    if not _reach(problem, after, goal.condition, budget.share(0.5)).is_ruled_out:
        return None
    made = [n.Holds(Struct(n.DONE[0], (event,)), span) for event in events]
    if run := _reach(problem, now, n.And((*made, goal.condition), span), budget.share(0.7)).run:
        sent = [event.term.name for event in run.events if event.kind == "send"]
        return sent[: max([place for place, name in enumerate(sent) if name == events[0].name], default=0)]
    return [] if _reach(problem, now, goal.condition, budget).run else None


def _reach(problem: Problem, point: Point, condition: n.Condition, budget: Budget) -> Finding:
    store = Store()
    for fact, guard in point.store:
        store.put(fact, fact.name != AWAITED and guard)
    wanted = n.Property("sometimes", "", condition.span, condition)
    query = resumed(problem.query, Point({}, store.finish(), point.serial), Code(problem.theory))
    return decide(replace(problem, query=query), [wanted], budget)[wanted]
