"""A static variable order for the game's BDDs, from the parts of the properties that share no symbol.

`free(S) implies booked(S)` for N shops ties N old symbols to N new ones. With each pair side by side the BDD is linear
in N. The order changes the size of a region, never its meaning.
"""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.graphs import reachable
from planner.model.logic.formulas import Formula, Guard, Symbol, symbols
from planner.symbolic.cfa.graph import Graph

_FEW = 8  # so many groups do no harm in any order


def anchors(graph: Graph) -> dict[int, int]:
    """By age: for each symbol that is tied to others, the newest of its group. Inputs tie nothing together."""
    parts = _parts(graph)
    if len(parts) <= _FEW:
        return {}
    inputs = set(graph.entry_edge.picks)
    ties = [symbols([part]) for part in parts]
    ties += [[phi, *symbols([value])] for edge in graph.edges for phi, value in edge.assign.items()]
    neighbours: dict[Symbol, list[Symbol]] = {}
    for tie in ties:
        own = [symbol for symbol in tie if symbol not in inputs]
        for symbol in own[1:]:
            neighbours.setdefault(symbol, []).append(own[0])
            neighbours.setdefault(own[0], []).append(symbol)
    found: dict[int, int] = {}
    for symbol in neighbours:
        if symbol.newest not in found:
            ages = [member.newest for member in reachable([symbol], neighbours.__getitem__)]
            found |= dict.fromkeys(ages, max(ages))
    return found if len(set(found.values())) > _FEW else {}


def _parts(graph: Graph) -> list[Formula]:
    """The conjuncts of what must hold at each location, but for those with one atom."""
    wanted = [
        (truth, prop.kind != "never")
        for location in graph.locations
        for prop, truth in location.truth.items()
        if prop.kind in ("goal", "always", "never")
    ]
    return [
        part for part, holds in reachable(wanted, _conjuncts) if isinstance(part, Formula) and _is_clause(part, holds)
    ]


def _is_clause(formula: Formula, holds: bool) -> bool:
    return formula.op == ("or" if holds else "and")


def _conjuncts(signed: tuple[Guard, bool]) -> Iterator[tuple[Guard, bool]]:
    formula, holds = signed
    if isinstance(formula, Formula) and not _is_clause(formula, holds):
        yield from ((part, holds != (formula.op == "not")) for part in formula.parts)
