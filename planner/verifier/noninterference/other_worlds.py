"""What must hold in each world of a hidden first belief: no observer learns it, and a plan keeps all its properties.

A plan that works only for the belief that is written gives that belief away to whoever knows the plan.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import negate
from planner.model.results import RULED_OUT, Finding, Run, undecided
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import NEVER
from planner.symbolic.solver.budget import Budget
from planner.verifier import safety
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.nonblocking import blocking_run
from planner.verifier.noninterference.first_beliefs import Worlds, symbols_of
from planner.verifier.termination import endless_run

_ITERATIONS = 20


def check(search: CounterexampleSearch, worlds: Worlds, learns: Property, budget: Budget) -> Finding:
    """The first run that breaks one of them in some world, or else the first doubt."""
    if _is_unaffected(search, worlds):
        return RULED_OUT
    doubt = None
    try:
        for prop, finding in _findings(search, worlds, learns, budget):
            if finding.run and prop is learns:
                return finding
            if finding.run:
                return blamed_on_the_world(prop, finding)
            doubt = doubt or blamed_on_the_world(prop, finding).doubt
    except Undecided as limit:
        return undecided(limit)
    return Finding(None, doubt)


def blamed_on_the_world(prop: Property, finding: Finding) -> Finding:
    """A finding on another property of the plan, as one on the `hides` whose worlds these are."""
    if not finding.run:
        return Finding(None, finding.doubt and f"{prop.title} is unknown for other first beliefs: {finding.doubt}")
    note = f"with this first belief, the plan breaks {prop.title}", prop.span
    return Finding(replace(finding.run, notes=(note, *finding.run.notes), forced=False), contrast=finding.contrast)


def _is_unaffected(search: CounterexampleSearch, worlds: Worlds) -> bool:
    """Then each world has the verdicts of the one that is written."""
    graph = search.graph
    read = [guard for at in graph.locations for guard in (at.dead, at.end, *at.truth.values())]
    read += [edge.guard for edge in graph.edges[1:]]
    is_independent = graph.cone_of_influence(read).isdisjoint(symbols_of(graph, worlds.stand_ins))
    return is_independent and graph.exact and not search.doubt and not any(at.undecided for at in graph.locations)


def _findings(
    search: CounterexampleSearch, worlds: Worlds, learns: Property, budget: Budget
) -> Iterator[tuple[Property, Finding]]:
    props = search.problem.query.properties if search.problem.plan else (learns,)
    yield from safety.check(search, [p for p in props if p.kind in ("finishes", "goal", "always", "never")]).items()
    for prop in props:
        if prop.kind in ("finishes", "terminates"):
            run = (blocking_run if prop.kind == "finishes" else endless_run)(search, budget)
            yield prop, Finding(run, None if run else search.doubt)
        elif prop.kind == "sometimes":
            yield prop, _world_without(search, worlds, prop, budget)


def _world_without(search: CounterexampleSearch, worlds: Worlds, prop: Property, budget: Budget) -> Finding:
    """A world in which no inputs and no replies show a `sometimes`. Its run is the empty one."""
    graph, regions, entry = search.graph, Regions(budget), search.graph.entry_edge
    seeds = {at: regions.of(at.truth[prop]) for at in graph.locations[1:] if at.truth.get(prop, False) is not False}
    showing, converged = regions.backward_reachable(seeds, lambda edge: edge is not entry, _ITERATIONS)
    shown = regions.both(regions.of(entry.guard), regions.assigned(entry, showing.get(entry.target, NEVER)))
    others = [pick for pick in entry.picks if pick not in symbols_of(graph, worlds.stand_ins)]
    model = regions.solver.check(entry.guard, negate(regions.formula(regions.exists(others, shown))))
    if doubt := search.doubt_about(prop):
        return undecided(doubt)
    if model is None:
        return RULED_OUT
    if not converged or graph.depends_on_havoc([at.truth.get(prop, False) for at in graph.locations]):
        return undecided("a loop counts or piles up facts; bound it")
    picked = model.values(list(entry.picks))
    inputs = {name: graph.values.evaluate(value, picked) for name, value in graph.values.inputs.items()}
    return Finding(Run((), inputs, (("no run has such a point", None),)))
