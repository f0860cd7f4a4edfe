"""Checks each property of a query, by the method for its kind, over one control-flow automaton (CFA).

Safety properties go to reachability, `terminates` to lassos and ranking functions, and `hides` to noninterference.
Where the CFA cannot be built or abstracts too much, the loops are unrolled instead, which can still find a run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.results import VACUOUS, Finding, Run, undecided
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.hides_safety_part import spell_out
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.counterexample_search import SAFETY, CounterexampleSearch
from planner.verifier.nonblocking import blocking_run
from planner.verifier.noninterference import check as noninterference
from planner.verifier.safety import Findings
from planner.verifier.slices import check_by_slices
from planner.verifier.termination import endless_run

TOO_DEEP = "a term or a recursion is nested too deeply; keep what a loop builds to a fixed size"


def check_properties(problem: Problem, budget: Budget) -> Findings:
    query, parts = spell_out(problem.theory, problem.query)
    found = check_by_slices(replace(problem, query=query), list(parts.values()), budget, _check_slice)
    return {prop: _worst([found[part] for part in group if part in found]) for prop, group in parts.items()}


def _check_slice(problem: Problem, groups: Iterable[tuple[Property, ...]], budget: Budget) -> Findings:
    try:
        return _check_parts(problem, groups, budget)
    except RecursionError:
        return dict.fromkeys(problem.query.properties, undecided(TOO_DEEP))


def _worst(findings: Sequence[Finding]) -> Finding:
    """A counterexample to any part refutes the whole, and a doubt about any part is one about the whole."""
    worst = min(findings, key=lambda finding: (finding.run is None, finding.doubt is None))
    return replace(worst, trusted=tuple([item for finding in findings for item in finding.trusted]))


def _check_parts(problem: Problem, groups: Iterable[tuple[Property, ...]], budget: Budget) -> Findings:
    props = problem.query.properties
    pointwise = [prop for prop in props if prop.kind in SAFETY]
    try:
        search = CounterexampleSearch(problem, explore(problem, budget.share(0.85)), budget)
    except Undecided as limit:
        return dict.fromkeys(props, undecided(limit)) | safety.check_bounded(problem, pointwise, budget)
    found = safety.check_with_witness(search, pointwise, budget.share(0.5))
    found |= safety.check(search, [prop for prop in pointwise if prop not in found])
    if search.graph.heads and (rest := [prop for prop in pointwise if found[prop].doubt]):
        found |= safety.check_bounded(problem, rest, budget.share(0.3))
    finishes = props[0]
    if problem.plan and found[finishes].is_ruled_out:
        found[finishes] = _by_run(search, blocking_run, budget.share(0.6))
    sends = [edge.event for edge in search.graph.edges if edge.event and edge.event.kind == "send"]
    found[finishes] = replace(found[finishes], sends=tuple(sends), trusted=tuple(search.graph.values.trusted.values()))
    surely_ends = found[finishes].is_ruled_out and (problem.plan or not search.graph.heads)
    if (goals := proved_goals(found)) and not surely_ends and _never_ends(search, budget.share(0.2)):
        found |= dict.fromkeys(goals, VACUOUS)
    for *safety_parts, prop in groups:
        if prop.kind == "terminates":
            found[prop] = _by_run(search, endless_run, budget.share(0.7))
        elif prop.kind == "hides" and not found[safety_parts[0]].run:
            try:
                found[prop] = noninterference.check(search, prop, safety_parts[0], budget.share(0.7))
            except Undecided as limit:
                found[prop] = undecided(limit)
    return found


def proved_goals(found: Findings) -> list[Property]:
    return [prop for prop, finding in found.items() if prop.kind == "goal" and finding.is_ruled_out]


def _never_ends(search: CounterexampleSearch, budget: Budget) -> bool:
    with suppress(Undecided):
        return not search.doubt and not search.find({at: at.end for at in search.graph.locations}, budget)
    return False


def _by_run(
    search: CounterexampleSearch, refute: Callable[[CounterexampleSearch, Budget], Run | None], budget: Budget
) -> Finding:
    try:
        run = refute(search, budget)
    except Undecided as limit:
        return undecided(limit)
    return Finding(run, None if run else search.doubt)
