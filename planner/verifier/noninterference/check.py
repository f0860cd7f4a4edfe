"""`hides`, as possibilistic noninterference: whatever the observers can see under one secret, they can under any other.

There is one comparison, of two values of hidden inputs (`observation_sets`), and every secret is reduced to it: a first
belief by `first_beliefs`, and the values that come during a run by `sequence_inputs`. What cannot be reduced is
undecided. A leak is reported only with runs that have been replayed.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from planner.model.ast.theory import Property
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic.terms import show
from planner.model.results import Finding, undecided
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Graph
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.noninterference import first_beliefs, other_worlds
from planner.verifier.noninterference.comparison import Comparison
from planner.verifier.noninterference.first_beliefs import Worlds

_MAX_REFINEMENTS = 8
_UNTYPED = "values with no type are taken apart without end, and may look like anything else; give them types"


def check(search: CounterexampleSearch, prop: Property, learns: Property, budget: Budget) -> Finding:
    """`learns` is the part of it that single runs decide. That has been checked of the spec as it is written."""
    finding = _check_alone(search, prop, learns, budget)
    for secret in first_beliefs.secrets_read_by_laws(search.problem, prop) if finding.is_ruled_out else ():
        if not _check_alone(search, replace(prop, hidden=secret), learns, budget).is_ruled_out:
            assert prop.hidden is not None
            raise Undecided(f"`{show(secret)}` helps to settle `{show(prop.hidden)}`, and may show; hide it too")
    return finding


def is_unsteered(problem: Problem, graph: Graph, prop: Property, budget: Budget) -> bool:
    """The one proof that works with relations too. The caller must show that the graph has every run."""
    if first_beliefs.vary(problem, [prop]).statements or first_beliefs.secrets_read_by_laws(problem, prop):
        return False
    return Comparison(problem, graph, prop, budget).is_unsteered()


def _check_alone(search: CounterexampleSearch, prop: Property, learns: Property, budget: Budget) -> Finding:
    if not first_beliefs.vary(search.problem, [prop]).statements:
        return _as_written(search, prop, budget)
    try:
        finding = _in_worlds(search, prop, learns, budget.share(0.7), every_term=True)
    except Undecided as limit:
        finding = undecided(limit)
    if not finding.is_ruled_out:
        with suppress(Undecided):  # values like the spec's own may still show a leak, and show it more plainly
            alike = _in_worlds(search, prop, learns, budget, every_term=False)
            return alike if alike.run else finding
    return finding


def _as_written(search: CounterexampleSearch, prop: Property, budget: Budget) -> Finding:
    for _ in range(_MAX_REFINEMENTS):
        if finding := Comparison(search.problem, search.graph, prop, budget).run(search.doubt_about(prop)):
            return finding
        graph = explore(search.problem, budget, shapes_from=search.graph)
        search = CounterexampleSearch(search.problem, graph, budget)
    raise Undecided(_UNTYPED)


def _in_worlds(
    written: CounterexampleSearch, prop: Property, learns: Property, budget: Budget, every_term: bool
) -> Finding:
    """A plan is one plan for all worlds, so under it the first beliefs of every `hides` vary together."""
    problem, earlier = written.problem, written.graph
    varied = problem.query.properties if problem.plan else [prop]
    for _ in range(_MAX_REFINEMENTS):
        worlds, known = first_beliefs.vary(problem, varied, earlier if every_term else None), _shapes(earlier)
        try:
            graph = earlier = explore(worlds.problem, budget, shapes_from=earlier)
            protocol = first_beliefs.protocol_of(worlds, graph, budget)
            if every_term and _shapes(graph) > known:
                continue
            graph = first_beliefs.without_errors(worlds, graph, protocol, budget)
            search = CounterexampleSearch(worlds.problem, graph, budget)
            finding = _compared(search, worlds, prop, learns, budget)
            if finding and finding.is_ruled_out and any(location.faults for location in protocol.locations):
                first_beliefs.require_no_date_in_text(problem, varied)
            if finding and finding.is_ruled_out and problem.plan:
                finding = _with_other_secrets(finding, written, search, worlds, budget)
            if finding:
                return finding
        except DylogError as error:
            assert prop.hidden is not None
            raise Undecided(f"with another value of `{show(prop.hidden)}`, {error.diagnostics[0].message}") from None
    raise Undecided(_UNTYPED)


def _shapes(graph: Graph) -> int:
    return sum(map(len, graph.values.shapes.values()))


def _compared(
    search: CounterexampleSearch, worlds: Worlds, prop: Property, learns: Property, budget: Budget
) -> Finding | None:
    finding = other_worlds.check(search, worlds, learns, budget.share(0.5))
    if not finding.run:
        compared = Comparison(search.problem, search.graph, prop, budget).run(search.doubt_about(prop))
        if compared is None:
            return None
        finding = finding if compared.is_ruled_out else compared
    return replace(_in_terms_of_the_spec(finding, worlds), trusted=tuple(search.graph.values.trusted.values()))


def _with_other_secrets(
    proof: Finding, written: CounterexampleSearch, search: CounterexampleSearch, worlds: Worlds, budget: Budget
) -> Finding | None:
    """In each world a plan must also keep the `hides` that have no worlds of their own.

    One that is not proved of the spec as it is written has its own verdict to say so.
    """
    for other in written.problem.query.properties:
        if other.kind == "hides" and not first_beliefs.vary(written.problem, [other]).statements:
            try:
                finding = Comparison(search.problem, search.graph, other, budget).run(search.doubt_about(other))
            except Undecided as limit:
                finding = undecided(limit)
            if finding is None:
                return None
            if not finding.is_ruled_out and _as_written(written, other, budget).is_ruled_out:
                return _in_terms_of_the_spec(other_worlds.blamed_on_the_world(other, finding), worlds)
    return proof


def _in_terms_of_the_spec(finding: Finding, worlds: Worlds) -> Finding:
    if finding.contrast:
        finding = replace(finding, contrast=replace(finding.contrast, other=worlds.as_written(finding.contrast.other)))
    return replace(finding, run=finding.run and worlds.as_written(finding.run))
