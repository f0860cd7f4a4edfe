"""The choice between the symbolic engine and the explicit-state one. It rests on the spec and on counts, never on time.

The symbolic engine is at its best without loops, and with values that are too many to list. So explicit search goes
first only for a loop that can be grounded within `QUICK`. It is tried again, within `THOROUGH`, on what the symbolic
engine leaves unknown. It is imported only when it is tried.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from planner.explicit.limits import QUICK, THOROUGH, Limits, NotFinite, is_worth_a_first_try
from planner.model.ast.theory import Property
from planner.model.plans.graph import PlanGraph
from planner.model.results import Engine, Planning, Report, undecided
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime
from planner.verifier.check import check_properties
from planner.verifier.safety import Findings

_NOT_SEARCHED = "the explicit engine cannot decide this"


def findings(problem: Problem, budget: Budget, engine: Engine | None = None) -> Findings:
    props = problem.query.properties
    if problem.query.is_guard and problem.plan is None:
        from planner.analysis.policies import refinement

        return refinement.findings(problem, budget)
    if engine is Engine.EXPLICIT:
        return dict.fromkeys(props, undecided(_NOT_SEARCHED)) | (_search(problem, props, THOROUGH, budget) or {})
    if engine is Engine.SYMBOLIC:
        return _symbolic(problem, props, budget)
    first = _search(problem, props, QUICK, budget.share(0.7)) if _is_searched_first(problem) else None
    found = first or {}
    if rest := [prop for prop in props if prop not in found]:
        found = _symbolic(problem, rest, budget if first is None else budget.share(0.6)) | found
    if doubtful := [prop for prop in props if found[prop].doubt and prop.kind != "hides"]:
        found |= _search(problem, doubtful, THOROUGH, budget) or {}
    return {prop: found[prop] for prop in props}


def _is_searched_first(problem: Problem) -> bool:
    """`hides` needs the symbolic engine anyway, and under a plan it must see all the other properties."""
    return is_worth_a_first_try(problem) and all(prop.kind != "hides" for prop in problem.query.properties)


def _symbolic(problem: Problem, props: Sequence[Property], budget: Budget) -> Findings:
    query = problem.query
    if len(props) < len(query.properties):
        query = replace(query, properties=tuple(dict.fromkeys([query.properties[0], *props])))
    with budget.timing("symbolic engine"):
        return check_properties(replace(problem, query=query), budget)


def _search(problem: Problem, props: Sequence[Property], limits: Limits, budget: Budget) -> Findings | None:
    """What explicit search decides. None if the query is not for it."""
    from planner.explicit import verifying

    with suppress(NotFinite, OutOfTime), budget.timing("explicit engine"):
        return verifying.check(problem, props, limits, budget)
    return None


def rules_out_errors(problem: Problem, budget: Budget) -> bool:
    """Whether explicit search shows that no run meets an error in the spec. It raises one that a run does meet."""
    return _is_searched_first(problem) and _search(problem, (), QUICK, budget) is not None


def planning(
    problem: Problem,
    budget: Budget,
    symbolic: Callable[[], Planning],
    verify: Callable[[PlanGraph], Report],
    engine: Engine | None = None,
) -> Planning:
    """Once an engine has run out of time no other is asked, or the plan would depend on the clock."""

    def search(limits: Limits) -> Planning | None:
        from planner.explicit.planning import propose

        try:
            with budget.timing("explicit engine"):
                return propose(problem, limits, budget, verify)
        except NotFinite:
            return None
        except OutOfTime as limit:
            return Planning(problem.query.name, "unknown", reason=str(limit))

    if engine is Engine.EXPLICIT:
        forced = search(THOROUGH)
        return Planning(problem.query.name, "unknown", reason=_NOT_SEARCHED) if forced is None else forced
    first = search(QUICK) if engine is None and is_worth_a_first_try(problem) else None
    if first is not None and (first.status != "unknown" or budget.has_run_out):
        return first
    with budget.timing("symbolic engine"):
        found = symbolic()
    if found.status == "unknown" and engine is None and first is None and not budget.has_run_out:
        last = search(THOROUGH)
        return last if last is not None and last.status != "unknown" else found
    return found
