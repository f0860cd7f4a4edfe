"""Reachability, for what one point of a run decides: `finishes`, `goal`, `always`, `never`, `sometimes`.

A run is reported only after it has been replayed on real values. One is ruled out only where no such point can be
reached in the CFA, and neither can any place at which the CFA may lack a run.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from planner.model.ast.theory import Property
from planner.model.diagnostics import Undecided
from planner.model.results import Finding, undecided
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.checking.reachability import Path
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import CounterexampleSearch
from planner.verifier.trace_notes import evidence

Findings = dict[Property, Finding]
_HORIZONS = (6, 12, 24, 48)


def check(search: CounterexampleSearch, props: Sequence[Property]) -> Findings:
    found: Findings = {}
    with suppress(Undecided):
        _check_jointly(search, props, found)
    for prop in props:
        if prop not in found:
            try:
                last = all(other in found or other is prop for other in props)
                path = search.shortest(search.marks([prop]), search.budget.share(0.8 if last else 0.4))
                finding = _replayed(search, path, [prop]).get(prop) if path else _unreached(search, prop)
                found[prop] = finding or undecided(search.doubt_about(prop) or search.spurious)
            except Undecided as limit:
                found[prop] = undecided(limit)
    return found


def _check_jointly(search: CounterexampleSearch, props: Sequence[Property], found: Findings, down_to: int = 1) -> None:
    """Most properties hold, and one question can say so of them all."""
    while len(rest := [prop for prop in props if prop not in found]) > down_to:
        path = search.shortest(search.marks(rest), search.budget.share(0.25 if down_to else 1))
        settled = _replayed(search, path, rest) if path else {prop: _unreached(search, prop) for prop in rest}
        if not settled:
            return
        found |= settled


def refute(search: CounterexampleSearch, props: Sequence[Property]) -> Findings:
    """Only the findings that have a run."""
    found: Findings = {}
    with suppress(Undecided):
        _check_jointly(search, props, found, down_to=0)
    return {prop: finding for prop, finding in found.items() if finding.run}


def _replayed(search: CounterexampleSearch, path: Path, props: Sequence[Property]) -> Findings:
    found: Findings = {}
    for state in [earlier for last in search.replay(path) for earlier in last.history]:
        for prop in props:
            with suppress(Undecided):
                if prop not in found and state.settles(prop):
                    found[prop] = Finding(evidence(state, prop))
    return found


def _unreached(search: CounterexampleSearch, prop: Property) -> Finding:
    """No run of the CFA decides the property. That rules one out only if the CFA has every run."""
    return Finding(None, search.doubt_about(prop), trusted=search.trusted)


def decided(found: Findings) -> Findings:
    return {prop: finding for prop, finding in found.items() if finding.doubt is None}


def check_bounded(
    problem: Problem, props: Sequence[Property], budget: Budget, horizons: Sequence[int] = _HORIZONS
) -> Findings:
    """Unrolls the loops, forgetting nothing. That can show a run; it proves only where every run is short."""
    found: Findings = {}
    with suppress(Undecided):
        for horizon in horizons:
            search = CounterexampleSearch(problem, explore(problem, budget, horizon=horizon), budget)
            found |= decided(check(search, [prop for prop in props if prop not in found]))
            if len(found) == len(props) or not any(location.is_horizon for location in search.graph.locations):
                break
    return found
