"""Joins the silent steps that follow one event in all rounds of a loop, so that each test is drawn once.

The subset construction joins the points that the same tests lead to, and keeps apart the two results of a test even
where they are one place of the program with other values. Sets of one place are then one point if they lead to the
same nodes, or if one leads to the other. That turns a silent loop over many items back into a loop.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from planner.analysis.views.flowchart.control_flow import Step
from planner.analysis.views.flowchart.silent_steps import Arc
from planner.model.graphs import reachable, strongly_connected_components

Points = frozenset[Hashable]


class Joined(NamedTuple):
    place: Hashable
    ahead: frozenset[Hashable]  # the nodes that it leads to


def joined(
    arcs: Sequence[tuple[Arc, bool]],
    entry: Hashable,
    place: Callable[[Hashable], Hashable],
    node_of: Mapping[Step, Hashable],
) -> list[tuple[Arc, bool]]:
    """The arcs from `entry` on, between joined points. The entry and the steps stay as they are."""
    leaving: dict[Hashable, list[tuple[Arc, bool]]] = {}
    for arc, is_sure in arcs:
        leaving.setdefault(arc.source, []).append((arc, is_sure))
    order = {point: number for number, point in enumerate(leaving)}
    moves: dict[Points, list[tuple[Arc, bool, Points]]] = {}

    def successors(points: Points) -> list[Points]:
        own = [pair for point in sorted(points & order.keys(), key=order.__getitem__) for pair in leaving[point]]
        labels = [(arc.test and arc.test[:2], place(arc.target)) for arc, _ in own]
        groups: dict[Hashable, list[Hashable]] = {}
        for label, (arc, _) in zip(labels, own, strict=True):
            groups.setdefault(label, []).append(arc.target)
        sets = {label: frozenset(targets) for label, targets in groups.items()}
        moves[points] = [(arc, is_sure, sets[label]) for label, (arc, is_sure) in zip(labels, own, strict=True)]
        return list(sets.values())

    ahead: dict[Points, frozenset[Hashable]] = {}
    for members in strongly_connected_components([frozenset([entry])], successors):
        nodes = {node_of[point] for points in members for point in points if isinstance(point, Step)}
        later = [ahead.get(target, frozenset()) for points in members for *_, target in moves[points]]
        ahead |= dict.fromkeys(members, frozenset(nodes).union(*later))

    first = frozenset([entry])
    names: dict[Points, Hashable] = {first: entry}
    passed: dict[Points, dict[Hashable, Hashable]] = {first: {}}  # the places on the way to each, and their names
    for points in reachable([first], lambda each: [targets for *_, targets in moves[each]]):
        for targets in [targets for *_, targets in moves[points] if targets not in names]:
            at = place(some := next(iter(targets)))
            names[targets] = some if at == some else passed[points].get(at, Joined(at, ahead[targets]))
            passed[targets] = passed[points] | {at: names[targets]}
    return [
        (Arc(names[points], names[targets], arc.test), is_sure)
        for points in names
        for arc, is_sure, targets in moves[points]
    ]
