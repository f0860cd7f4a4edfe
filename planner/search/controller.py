"""Finite-state controllers, which are what the planners give, and their minimization by partition refinement (Moore).

A controller reads no state: its node alone says what to do, and the outcome says which node comes next.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from planner.model.graphs import depth_first, reachable
from planner.search.task import Operator, Outcome

N = TypeVar("N", bound=Hashable)


class Node(NamedTuple):
    """An operator's label, and for each outcome that can happen its label and the number of the next node."""

    label: Any
    arms: tuple[tuple[Any, int], ...]


Controller = list[Node]
"""It starts at node 0."""


def unfold(start: N, decide: Callable[[N], tuple[Operator, Sequence[tuple[Outcome, N]]]]) -> Controller:
    """The controller of all that `start` leads to."""
    decisions: dict[N, tuple[Operator, Sequence[tuple[Outcome, N]]]] = {}
    met = reachable([start], lambda node: [target for _, target in decisions.setdefault(node, decide(node))[1]])
    numbers = {node: number for number, node in enumerate(met)}
    return [
        Node(operator.label, tuple([(outcome.label, numbers[target]) for outcome, target in arms]))
        for operator, arms in decisions.values()
    ]


def closing_labels(controller: Controller) -> set[Any]:
    """Those of some nodes that close a loop: at least one of each loop."""
    search = depth_first([0], lambda number: [target for _, target in controller[number].arms])
    return {controller[source].label for source, _ in search.back_edges}


def merged(controllers: Sequence[Controller]) -> tuple[list[Node], list[int]]:
    """One set of nodes for all, in which no two behave alike, and the node at which each controller starts."""
    nodes: list[Node] = []
    starts = []
    for controller in controllers:
        starts.append(len(nodes))
        nodes += [_renamed(node, lambda target: starts[-1] + target) for node in controller]
    classes = [0] * len(nodes)
    while True:
        distinct: dict[Node, int] = {}
        finer = [distinct.setdefault(_renamed(node, classes.__getitem__), len(distinct)) for node in nodes]
        if finer == classes:
            return list(distinct), [classes[start] for start in starts]
        classes = finer


def _renamed(node: Node, number: Callable[[int], int]) -> Node:
    return Node(node.label, tuple([(label, number(target)) for label, target in node.arms]))
