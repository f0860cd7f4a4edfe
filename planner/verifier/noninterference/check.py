"""`hides`: what the observers can see under one value, they can see under every other."""

from __future__ import annotations

from dataclasses import replace

from planner.model.ast.theory import Property
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Symbol, Value, conjuncts, symbols
from planner.model.logic.terms import show
from planner.model.results import RULED_OUT, Finding, Run
from planner.symbolic.cfa.builder import explore
from planner.symbolic.cfa.graph import Graph, is_cycle
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.noninterference import secret_inputs
from planner.verifier.noninterference.observation_sets import LeakSearch, Observations
from planner.verifier.noninterference.witness_pair import WitnessSearch

_MAX_REFINEMENTS = 4


def check(search: CounterexampleSearch, prop: Property, budget: Budget) -> Finding:
    assert prop.hidden is not None
    supposed = secret_inputs.suppose(search.problem, prop)
    if not supposed.beliefs:
        return _compare(search, supposed.hidden, prop, budget)
    try:
        search = CounterexampleSearch(supposed.problem, explore(supposed.problem, budget), budget)
        finding = _compare(search, supposed.hidden, prop, budget)
    except DylogError as error:
        raise Undecided(f"with another value of `{show(prop.hidden)}`, {error.diagnostics[0].message}") from None
    if not finding.run or not finding.contrast:
        return finding
    if search.problem.plan and search.find({location: location.dead for location in search.graph.locations}):
        raise Undecided(f"the plan is made for one value of `{show(prop.hidden)}`; make that an input, and plan again")
    contrast = replace(finding.contrast, other=_as_written(finding.contrast.other, supposed))
    return replace(finding, run=_as_written(finding.run, supposed), contrast=contrast)


def _compare(search: CounterexampleSearch, inputs: list[str], prop: Property, budget: Budget) -> Finding:
    assert prop.hidden is not None
    observations = Observations(search.graph, prop.observers)
    for _ in range(_MAX_REFINEMENTS):
        graph = search.graph
        hidden = symbols([leaf.value for name in inputs for leaf in unknowns_in(graph.values.inputs[name])])
        fetches = secret_inputs.fetches(graph, prop.hidden)
        if not inputs and not fetches:
            raise Undecided(f"neither the first state nor any reply gives `{show(prop.hidden)}` a value to hide")
        if doubt := search.doubt_about(prop):
            raise Undecided(doubt)
        if _is_independent(observations, hidden, fetches):
            return RULED_OUT
        if not observations.tells_shapes_apart():
            return _compare_observations(search, hidden, fetches, prop, budget)
        search = CounterexampleSearch(search.problem, explore(search.problem, budget, shapes_from=graph), budget)
        observations = Observations(search.graph, prop.observers)
    raise Undecided("the observers see values with no type, which may look like anything else; give them types")


def _is_independent(observations: Observations, hidden: list[Symbol], fetches: list[secret_inputs.Fetch]) -> bool:
    """Whether the hidden values bear on no guard and on nothing seen, so that every run can be had with any."""
    graph = observations.graph
    picks = [pair for fetch in fetches for pair in fetch.picks]
    types = {(edge, part) for edge, pick in picks for part in secret_inputs.type_of(edge, pick)}
    read: list[Value] = [leaf.value for message in observations.messages.values() for leaf in unknowns_in(message)]
    read += [*observations.seen.values(), *[location.end for location in graph.locations]]
    read += [part for edge in graph.edges[1:] for part in conjuncts(edge.guard) if (edge, part) not in types]
    if graph.depends_on_havoc(read):
        raise Undecided("a loop piles up facts that decide what the observers see; bound the loop")
    varied = [*hidden, *[pick for _, pick in picks]]
    return all(len(fetch.cases) == 1 for fetch in fetches) and graph.cone_of_influence(read).isdisjoint(varied)


def _compare_observations(
    search: CounterexampleSearch,
    hidden: list[Symbol],
    fetches: list[secret_inputs.Fetch],
    prop: Property,
    budget: Budget,
) -> Finding:
    if search.graph.depends_on_havoc([location.truth.get(prop, False) for location in search.graph.locations]):
        raise Undecided("the condition after `except` reads facts that a loop piles up; bound the loop")
    graph, fetched = secret_inputs.fixing(search.graph, fetches, budget)
    observations = Observations(graph, prop.observers)
    if leak := LeakSearch(observations, [*hidden, *fetched], prop, budget).leak():
        run, contrast = WitnessSearch(search.problem, observations, prop, budget).runs(leak)
        return Finding(run, contrast=contrast)
    if _is_fetched_again(search.graph, fetches):
        raise Undecided("a loop fetches the hidden value again, and it may differ each time; bound the loop")
    return RULED_OUT


def _is_fetched_again(graph: Graph, fetches: list[secret_inputs.Fetch]) -> bool:
    loop_of = {location: component for component in graph.components() if is_cycle(component) for location in component}
    edges = [edge for fetch in fetches for case in fetch.cases for edge in case]
    return any(edge.target in loop_of.get(edge.source, ()) for edge in edges)


def _as_written(run: Run, supposed: secret_inputs.Supposed) -> Run:
    """Puts the run in terms of the spec, which does not have the inputs that stood for its first beliefs."""
    context = supposed.problem.machine(run.inputs).context
    beliefs = [(t.plain(context.resolve(belief, {})), sign) for belief, sign in supposed.beliefs]
    supposing = [show(t.deny(b) if sign and run.inputs[sign] is t.FALSE else b) for b, sign in beliefs]
    events = [e._replace(term=_plain(e.term), outcome=e.outcome and t.plain(e.outcome)) for e in run.events]
    inputs = {name: value for name, value in run.inputs.items() if name.isidentifier()}
    return replace(run, events=tuple(events), inputs=inputs, supposing=tuple(supposing))


def _plain(term: t.Struct) -> t.Struct:
    return t.Struct(term.name, tuple(map(t.plain, term.args)))
