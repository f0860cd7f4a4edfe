"""Candidate linear ranking functions for a loop, taken from its own tests. Nothing trusts them: z3 checks each use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from planner.model.logic.formulas import Guard, Substitution, Sum, Symbol, at_most, both, symbols, walk
from planner.model.logic.functions import calls_in
from planner.symbolic.cfa.graph import Location

MAX_RANKS = 16


class Rank(NamedTuple):
    """A number that cannot fall for ever while it stays at or above `floor`."""

    value: Sum
    floor: int

    def falls(self, earlier: Sum) -> Guard:
        return both(at_most(Sum.of(self.floor), earlier), at_most(self.value.plus(Sum.of(1)), earlier))


def candidate_ranks(component: Sequence[Location], head: Location, live: Sequence[Symbol]) -> list[Rank]:
    """Sums over the symbols that are `live` at a loop's head, with at least one that the loop changes."""
    edges = [edge for location in component for edge in location.edges]
    guards = [edge.guard for edge in edges] + [v for e in edges for v in e.assign.values() if not isinstance(v, Sum)]
    tests = [formula.sum for formula in walk(guards) if formula.op in ("<=", "=")]
    # A test further round the loop reads the head's numbers under other names.
    for edge in reversed(edges):
        if not edge.target.is_head and edge.assign:
            earlier = Substitution(edge.assign)
            tests = list(dict.fromkeys([*tests, *map(earlier.sum, tests)]))[: 8 * MAX_RANKS]
    # A test of what the other side has picked, such as the time, bounds the number that keeps it for the next round.
    picks = {Sum.of(pick).terms: pick for edge in edges for pick in edge.picks}
    assigned = [(phi, v) for edge in head.incoming for phi, v in edge.assign.items() if isinstance(v, Sum)]
    kept = {picks[v.terms]: Sum.of(phi).plus(Sum.of(-v.constant)) for phi, v in assigned if v.terms in picks}
    tests += map(Substitution(kept).sum, list(tests))
    numbers = [symbol for symbol in live if symbol.kind == "int"]
    known = {*numbers, *[call for call in calls_in(tests) if set(symbols([Sum.of(call)])).issubset(live)]}
    sums = [Sum(tuple([term for term in test.terms if term[0] in known]), 0) for test in tests]
    sums += [Sum.of(symbol) for symbol in numbers]
    changing = [total for total in sums if any(symbol in head.phis for symbol, _ in total.terms)]
    floor = -2 - 2 * max([abs(test.constant) for test in tests], default=0)
    signed = dict.fromkeys([total.times(sign) for total in changing for sign in (1, -1)])
    return [Rank(total, floor) for total in signed][:MAX_RANKS]


def overshoot_conditions(component: Sequence[Location], known: Sequence[Symbol]) -> list[Guard]:
    """A counter that is tested for one value never meets it if it starts on the wrong side. These are both sides."""
    tests = [f for f in walk([edge.guard for location in component for edge in location.edges]) if f.op == "="]
    readable = [test for test in tests if all(symbol in known for symbol, _ in test.sum.terms)]
    return [at_most(Sum.of(1), test.sum.times(sign)) for test in readable for sign in (1, -1)]
