"""Lays out every point that a step function can reach, for every value of the inputs.

A step function is an object with `start()`, `key(point)`, `options(point)` and `holds(point, condition)`.
An event is a pair of tuple terms: the action or message, and what was sensed or else None.
"""

import itertools
import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.ast import theory as n
from planner.model.logic import terms as t
from tests.differential.reference import containers, quantities
from tests.differential.reference.terms import convert


class TooBig(Exception):
    """The step function cannot lay out this point."""


class Contradiction(Exception):
    """The spec is in error at this point."""


class Option(NamedTuple):
    kind: str  # act, wait or end
    outcomes: list  # (event, point)


END = Option("end", [])
DIVES, DIVE_LENGTH = 2, 14


class Domains:
    """The values of each type. For a type without end they are a sample, and `sampled` says that one was used."""

    def __init__(self):
        self.sampled = False

    def of_scaled(self, kind):
        """As the reference holds them."""
        self.sampled = True
        return quantities.samples(kind)

    def values(self, kind):
        if quantities.is_scaled(written := convert(kind)):
            return list(map(quantities.term_of, self.of_scaled(written)))
        if kind is t.Struct("bool"):
            return [t.TRUE, t.FALSE]
        if kind is not None and kind.name == t.RANGE:
            return list(range(t.plain(kind.args[0]), t.plain(kind.args[1]) + 1))
        if kind is not None and kind.name == t.CONS:
            return t.split_list(t.plain(kind))[0]
        self.sampled = True
        if kind is not None and kind.name in (t.LIST_OF, t.MAP_OF):
            return containers.samples(kind.name, self.values(kind.args[0]))
        if kind is None:
            return [*map(t.Struct, ("red", "ann", "card", "odd")), t.Struct("box", (t.Struct("red"),)), 1]
        return [-1, 0, 1, 2, 3, 4] if kind is t.Struct("int") else ["x", "y", "z"]


@dataclass
class Node:
    point: object
    truths: tuple  # for each property, whether its condition holds here; for `hides`, whether an observer has learnt
    excepted: frozenset  # the `hides` properties whose condition after `except` holds here
    options: list | None = None  # with the numbers of nodes for points; None if the walk stopped before this node


@dataclass
class Graph:
    query: n.Query
    messages: frozenset  # (name, arity)
    starts: list = field(default_factory=list)  # (inputs, node)
    nodes: list = field(default_factory=list)
    sampled: bool = False

    @property
    def complete(self):
        return all(node.options is not None for node in self.nodes)


def watched(prop):
    if prop.kind != "hides":
        return prop.condition
    return n.Or(tuple(n.Flow("learns", who, prop.hidden, prop.span) for who in prop.observers), prop.span)


def walk(stepper, theory, query, limit=3000):
    """`stepper(theory, query, inputs, domains)` makes the step function. At most about `limit` points are opened."""
    graph, domains = Graph(query, frozenset(theory.messages)), Domains()
    combinations = list(itertools.product(*(domains.values(given.type.term) for given in theory.inputs.values())))
    for values in combinations:
        inputs = dict(zip(theory.inputs, values, strict=True))
        graph.starts.append((inputs, len(graph.nodes)))
        _explore(stepper(theory, query, inputs, domains), graph, max(limit // len(combinations), 20))
    graph.sampled = domains.sampled
    return graph


def _explore(steps, graph, limit):
    conditions, numbers, first = [watched(prop) for prop in graph.query.properties], {}, len(graph.nodes)
    excepting = [prop for prop in graph.query.properties if prop.kind == "hides" and prop.condition]

    def number(point):
        key = steps.key(point)
        if key not in numbers:
            numbers[key] = len(graph.nodes)
            truths = tuple(condition and steps.holds(point, condition) for condition in conditions)
            excepted = frozenset(prop for prop in excepting if steps.holds(point, prop.condition))
            graph.nodes.append(Node(point, truths, excepted))
        return numbers[key]

    def opened(node):
        if node.options is None:
            node.options = [
                Option(kind, [(event, number(point)) for event, point in outcomes])
                for kind, outcomes in steps.options(node.point)
            ]
        return node.options

    here = number(steps.start())
    with suppress(TooBig):
        while here < len(graph.nodes) < first + limit:
            opened(graph.nodes[here])
            here += 1
        # Breadth first, a walk that is cut short goes round a loop only once or twice.
        choose = random.Random(0).choice
        for _ in range(DIVES * (here < len(graph.nodes))):
            node = graph.nodes[first]
            for _ in range(DIVE_LENGTH):
                if not (targets := [graph.nodes[to] for option in opened(node) for _, to in option.outcomes]):
                    break
                node = choose([target for target in targets if opened(target)[:1] not in ([], [END])] or targets)
