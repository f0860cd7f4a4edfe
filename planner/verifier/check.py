"""A verdict for each property of a query."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.results import Run, Verdict
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.hides_safety_part import spell_out
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.counterexample_search import SAFETY, CounterexampleSearch
from planner.verifier.nonblocking import blocking_run
from planner.verifier.noninterference import check as noninterference
from planner.verifier.safety import Verdicts, unknown
from planner.verifier.termination import endless_run

TOO_DEEP = "a term or a recursion is nested too deeply; keep what a loop builds to a fixed size"


def check_properties(problem: Problem, budget: Budget) -> tuple[Verdict, ...]:
    query, parts = spell_out(problem.theory, problem.query)
    try:
        found = _verdicts(replace(problem, query=query), parts.values(), budget)
    except RecursionError:
        found = {prop: unknown(prop, TOO_DEEP) for prop in query.properties}
    return tuple([_worst([found[part] for part in group if part in found]) for group in parts.values()])


def _worst(verdicts: Sequence[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: ("fails", "unknown", "holds").index(verdict.verdict))


def _verdicts(problem: Problem, groups: Iterable[tuple[Property, ...]], budget: Budget) -> Verdicts:
    props = problem.query.properties
    pointwise = [prop for prop in props if prop.kind in SAFETY]
    try:
        search = CounterexampleSearch(problem, explore(problem, budget.share(0.85)), budget)
    except Undecided as limit:
        return {prop: unknown(prop, limit) for prop in props} | safety.check_bounded(problem, pointwise, budget)
    found = safety.check_with_witness(search, pointwise, budget.share(0.5))
    found |= safety.check(search, [prop for prop in pointwise if prop not in found])
    if search.graph.heads and (rest := [prop for prop in pointwise if found[prop].verdict == "unknown"]):
        found |= safety.check_bounded(problem, rest, budget.share(0.3))
    finishes = props[0]
    if problem.plan and found[finishes].verdict == "holds":
        found[finishes] = _by_run(search, finishes, blocking_run, budget.share(0.6))
    for *first, prop in groups:
        if prop.kind == "terminates":
            found[prop] = _by_run(search, prop, endless_run, budget.share(0.7))
        elif prop.kind == "hides" and found[first[0]].verdict != "fails":
            try:
                found[prop] = noninterference.check(search, prop, budget.share(0.7))
            except Undecided as limit:
                found[prop] = unknown(prop, limit)
    return found


def _by_run(
    search: CounterexampleSearch,
    prop: Property,
    refute: Callable[[CounterexampleSearch, Budget], Run | None],
    budget: Budget,
) -> Verdict:
    try:
        run = refute(search, budget)
    except Undecided as limit:
        return unknown(prop, limit)
    if run is None and search.doubt:
        return unknown(prop, search.doubt)
    return Verdict(prop.text, "fails" if run else "holds", prop.span, run)
