"""Termination: proved by transition invariants, and refuted by a lasso or a recurrent set.

A lasso is a run that comes back to a state that it was in; bounded model checking (BMC) looks for one. A loop that
counts upwards never does, so it is refuted by a set of states from which some iteration always leads back into it.

No run means that every run of the CFA is finite, and so every real one. A run that is given has been replayed.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import combinations, count

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    all_of,
    any_of,
    as_value,
    both,
    negate,
    same,
    symbols,
)
from planner.model.results import Run
from planner.symbolic.cfa.graph import Location, is_cycle
from planner.symbolic.checking.block_encoding import is_value
from planner.symbolic.checking.list_ranks import runs_out
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.checking.ranking_functions import candidate_ranks, overshoot_conditions
from planner.symbolic.checking.reachability import Path, Reachability
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime
from planner.symbolic.solver.simplify import atoms_of
from planner.symbolic.solver.smt import Call, HornClause, to_smtlib
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.trace_notes import run_to

_QUICK_UNROLLINGS, _MAX_UNROLLINGS = 3, 24
_REGRESSIONS = 12
_NO_RANK = (
    "found neither an endless run nor a number that the loop counts down; "
    "give the loop a counter that it tests, as in `?(N > 0); …; again(N - 1)`"
)


def endless_run(search: CounterexampleSearch, budget: Budget) -> Run | None:
    """A run that goes on for ever, or None if the graph has none."""
    if not search.graph.heads:
        return None
    reach = Reachability(search.graph, (), budget)
    for iterations in range(2, _MAX_UNROLLINGS):
        if run := _lasso(search, reach, iterations, budget):
            return run
        if iterations == _QUICK_UNROLLINGS:
            loops = [
                c for c in search.graph.components() if is_cycle(c) and not always_exits(reach, c, budget.share(0.3))
            ]
            runs = []
            for component in loops:
                with suppress(Undecided):
                    runs.append(_recurrent_run(search, component, budget.share(0.3)))
            if any(runs) or len(runs) == len(loops):
                return next(filter(None, runs), None)
    raise Undecided(_NO_RANK)


def _lasso(search: CounterexampleSearch, reach: Reachability, iterations: int, budget: Budget) -> Run | None:
    """A run that is at one head twice, with the same value in all that decides where it goes from there."""
    heads, live = search.graph.heads, reach.encoding.live
    earlier = {s: search.graph.values.symbol(s.kind) for head in heads for s in (reach.at[head], *live[head])}
    original = {copy: symbol for symbol, copy in earlier.items()}
    again = any_of(
        [
            all_of([reach.at[head], *[is_value(s, as_value(earlier[s])) for s in (reach.at[head], *live[head])]])
            for head in heads
        ]
    )
    alone = all_of([negate(both(reach.at[a], reach.at[b])) for a, b in combinations(heads, 2)])
    for first in reversed(range(1, iterations)):

        def name(symbol: Symbol, first: int = first) -> str:
            return reach.name(original[symbol], first) if symbol in original else reach.name(symbol, iterations)

        model = reach.check(
            iterations, budget, to_smtlib(again, name), reach.text(alone, first), reach.text(alone, iterations)
        )
        if model:
            values = reach.values(model, iterations)
            head = next(head for head in heads if values.guard(reach.at[head]))
            blocks = reach.history(model, head, iterations)
            stem = sum(step.edge.event is not None for block in blocks[:first] for step in block)
            return _repeating(search, Path([step for block in blocks for step in block], head, values), stem)
    return None


def _repeating(search: CounterexampleSearch, path: Path, stem: int) -> Run | None:
    """Where the CFA is not exact, only the real state coming back shows that the iteration can be repeated."""
    exact = not search.graph.depends_on_havoc(()) and not any(
        location.unsupported for location in search.graph.locations
    )
    exact = exact and not search.graph.has_inexact_calls()
    for state in search.replay(path):
        iteration = path.ground(search.graph)[1][stem:]
        repeated = state.replay.advance([state], iteration)
        if exact or any((m.point.key(), m.cursor) == (state.point.key(), state.cursor) for m in repeated):
            notes = [] if iteration else [("the plan goes round in a circle here, without a step", None)]
            return run_to(state, *notes, loop=stem if iteration else None)
    return None


def always_exits(reach: Reachability, component: list[Location], budget: Budget) -> bool:
    """Whether no run stays in a loop for ever.

    That is so if between any two visits of a head some rank falls or some test changes its answer: each of those
    can happen only so often in a row (Podelski and Rybalchenko's transition invariants).
    """
    heads = [location for location in component if location.is_head]
    try:
        return runs_out(reach.encoding, heads, budget) or all(
            _is_visited_finitely(reach, component, head, budget) for head in heads
        )
    except OutOfTime:
        return False


def _is_visited_finitely(reach: Reachability, component: list[Location], head: Location, budget: Budget) -> bool:
    live, blocks = reach.encoding.live[head], reach.encoding.blocks
    saved = {symbol: reach.graph.values.symbol(symbol.kind) for symbol in live}
    then = Substitution({symbol: as_value(copy) for symbol, copy in saved.items()})
    tests = [atom for at in component for edge in at.edges for atom in atoms_of(edge.guard)]
    tests = [test for test in dict.fromkeys([*tests, *[s for s in live if s.kind == "bool"]]) if _reads(test, saved)]
    progress: list[Guard] = [negate(same(test, then.guard(test))) for test in tests]
    progress += [rank.falls(then.sum(rank.value)) for rank in candidate_ranks(component, head, live)]

    def since(entry: Location, later: bool = False) -> Call:
        call = reach.call(entry, later)
        assert call is not None
        return Call(f"since{entry.index}", [*saved.values(), *call.arguments])

    heads = [location for location in component if location.is_head]
    saving = all_of([is_value(copy, as_value(symbol)) for symbol, copy in saved.items()])
    rules = [HornClause(since(head), negate(any_of(progress)), None)]
    for entry in heads:
        for target in [target for target in heads if target in blocks[entry].arrives]:
            rules.append(HornClause(since(entry), blocks[entry].arrives[target], since(target, later=True)))
            if entry is head:
                rules.append(HornClause(reach.call(head), both(saving, rules[-1].guard), rules[-1].then))
    predicates = reach.predicates() | {since(entry).predicate: list(since(entry).arguments) for entry in heads}
    return reach.z3.has_invariant(predicates, reach.rules() + rules, budget)


def _reads(test: Guard | Sum, known: dict[Symbol, Symbol]) -> bool:
    return all(symbol in known for symbol in symbols([test]))


def _recurrent_run(search: CounterexampleSearch, component: list[Location], budget: Budget) -> Run | None:
    """Narrows down the states from which a loop can go on. An endless run need not repeat: it may count upwards."""
    regions = Regions(budget)
    staying, converged = _recurrent_set(regions, component, {})
    heads = [location for location in component if location.is_head]
    path = search.find({head: regions.formula(staying[head]) for head in heads}, budget)
    if path is None:
        return None
    unsupported = any(location.unsupported for location in component)
    if not unsupported and not search.graph.depends_on_havoc(()):
        path = path if converged else _beyond_the_bound(search, regions, component)
        if path and (states := search.replay(path)):
            return run_to(states[0], ("from here the loop can go on for ever", None))
    raise Undecided(search.spurious)


def _beyond_the_bound(search: CounterexampleSearch, regions: Regions, component: list[Location]) -> Path | None:
    head = next(location for location in component if location.is_head)
    for side in overshoot_conditions(component, [*search.graph.entry_edge.picks, *head.scope]):
        staying, converged = _recurrent_set(regions, component, {head: regions.of(side)})
        if converged and (path := search.find({head: regions.formula(staying[head])}, regions.budget)):
            return path
    return None


def _recurrent_set(
    regions: Regions, component: list[Location], within: dict[Location, Bdd]
) -> tuple[dict[Location, Bdd], bool]:
    """At least the states from which the loop can go on `within` some bounds, and whether there are no others."""
    staying = dict.fromkeys(component, ALWAYS) | within
    heads = [location for location in component if location.is_head]
    for iteration in count():
        before = dict(staying)
        for location in reversed(component):
            ways = [regions.pre_exists(edge, staying.get(edge.target, NEVER)) for edge in location.edges]
            going_on = regions.exists(location.havocs, regions.any_of(ways))
            staying[location] = regions.simplified(regions.both(within.get(location, ALWAYS), going_on))
        converged = all(regions.is_empty(regions.unless(before[head], staying[head])) for head in heads)
        if converged or (iteration >= _REGRESSIONS and any(staying[head].has_arithmetic for head in heads)):
            break
    return staying, converged
