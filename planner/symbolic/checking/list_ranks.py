"""Termination of loops over lists, by a lexicographic rank: the items left in each list, the outermost first.

At each level, no step between two heads may raise the rank, or lower it from below 0. An endless run then comes to
keep it the same, so only such steps go on to the next level. If they leave no cycle, every run leaves the loop.
"""

from __future__ import annotations

from itertools import count

from planner.model.graphs import strongly_connected_components
from planner.model.logic.containers import parts_of, suffixes_in
from planner.model.logic.formulas import ZERO, Guard, Sum, at_most, both, equal, symbols, unless
from planner.model.logic.quantifiers import renaming
from planner.symbolic.cfa.graph import Location
from planner.symbolic.checking.block_encoding import BlockEncoding
from planner.symbolic.solver.budget import Budget

Steps = dict[tuple[Location, Location], Guard]


def runs_out(encoding: BlockEncoding, heads: list[Location], budget: Budget) -> bool:
    """True only if no run stays among these heads for ever."""
    ranks = {head: _items_left(encoding, head) for head in heads}
    steps = {(a, b): guard for a in heads for b, guard in encoding.blocks[a].arrives.items() if b in heads}
    for level in count():
        steps, same = _on_cycles(steps, heads), Steps()
        if not steps or any(len(ranks[head]) <= level for head, _ in steps):
            break
        for (source, target), guard in steps.items():
            live = encoding.live[target]
            before = ranks[source][level]
            after = renaming(live, [encoding.next[symbol] for symbol in live]).sum(ranks[target][level])
            falls = both(at_most(ZERO, before), at_most(after, before))
            if budget.z3.satisfiable(unless(unless(guard, equal(after, before)), falls), budget):
                return False
            if budget.z3.satisfiable(stays := both(guard, equal(after, before)), budget):
                same[source, target] = stays
        steps = same
    return not steps


def _items_left(encoding: BlockEncoding, head: Location) -> list[Sum]:
    """Of the continuation that is deepest in the loops: another may have left them."""
    held = max(map(suffixes_in, head.state.point.threads), key=len, default=[])[::-1]
    left = [encoding.graph.values.data.size(whole).plus(start, -1) for whole, start in map(parts_of, held)]
    return [each for each in dict.fromkeys(left) if set(symbols([each])).issubset(encoding.live[head])]


def _on_cycles(steps: Steps, heads: list[Location]) -> Steps:
    components = strongly_connected_components(heads, lambda head: [b for a, b in steps if a is head])
    number = {head: n for n, component in enumerate(components) for head in component}
    return {(a, b): guard for (a, b), guard in steps.items() if number[a] == number[b]}
