"""Endless runs, as lassos in the graph of a search: those that repeat a state, and those that fill a channel.

A loop of the graph may be one that no values have, so each is replayed for some more rounds before it is shown.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from planner.model.graphs import strongly_connected_components
from planner.model.logic.formulas import both
from planner.model.results import SequenceChart
from planner.verifier.composition.product.state import Channel
from planner.verifier.composition.product.transitions import Move
from planner.verifier.composition.replay import GroundRun, ProductReplay
from planner.verifier.composition.search.stubborn_sets import Edge, Node, StubbornSetSearch
from planner.verifier.composition.search.subsumption import Region

_LOOPS_TRIED = 20
_ROUNDS = 3  # that a loop must go on filling a channel
_NO_STEP = ("set aside", "drop")


class Growth(NamedTuple):
    """A channel, and a run whose loop fills it. If it `repeats`, each round leaves the parties as they were."""

    channel: Channel
    chart: SequenceChart
    repeats: bool


def going_round(search: StubbornSetSearch, ending: Container[int] = ()) -> set[int]:
    """The parties that have a step on a cycle, where the cycles have no step of one that is known to be `ending`.

    The reduction keeps every sequence of one party's steps. So after a complete search, each other party ends.
    """
    edges = search.graph.cyclic_edges()
    edges = [each for each in edges if not (each[1].move.party in ending and _is_step(None, each[1].move))]
    edges = endless([each for _, each in _on_cycles(edges)])[0]
    return {edge.move.party for _, edge, _ in edges if _is_step(None, edge.move)}


def silent_for_ever(search: StubbornSetSearch) -> int | None:
    """A party that may pass over items without end. With real values that is a dead end, which no move here shows."""
    cyclic = search.graph.cyclic_edges()
    for who in sorted({edge.move.party for _, edge, _ in cyclic if edge.move.next_round}):
        silent = [each for each in cyclic if each[1].move.next_round or each[1].move.party != who]
        if any(edge.move.party == who for _, edge, _ in endless([each for _, each in _on_cycles(silent)])[0]):
            return who
    return None


def endless(cyclic: Sequence[tuple[Node, Edge, Node]]) -> tuple[list[tuple[Node, Edge, Node]], set[int]]:
    """Of the edges on cycles, those that a run may take for ever, and the `id` of those that use up a loop's items.

    Where no move of a party in a component goes back in a loop, a run takes those that go on in it finitely often.
    """
    edges, finite = list(cyclic), set[int]()
    while any(any(edge.advance) for _, edge, _ in edges):
        groups: dict[tuple[int, int], list[Edge]] = {}
        for component, (_, edge, _) in _on_cycles(edges):
            groups.setdefault((component, edge.move.party), []).append(edge)
        found = {
            id(edge)
            for group in groups.values()
            for steps in zip(*[edge.advance for edge in group], strict=False)
            if None not in steps
            for edge, step in zip(group, steps, strict=True)
            if step
        }
        if not found:
            break
        finite |= found
        edges = [each for _, each in _on_cycles([each for each in edges if id(each[1]) not in found])]
    return edges, finite


def _on_cycles(edges: Sequence[tuple[Node, Edge, Node]]) -> list[tuple[int, tuple[Node, Edge, Node]]]:
    """Those that lie on a cycle of these edges, each with the number of its component."""
    following: dict[Node, list[Node]] = {node: [] for source, _, to in edges for node in (source, to)}
    for source, _, to in edges:
        following[source].append(to)
    components = strongly_connected_components(following, following.__getitem__)
    place = {node: n for n, component in enumerate(components) for node in component}
    return [(place[each[0]], each) for each in edges if place[each[0]] == place[each[2]]]


def _is_step(who: int | None, move: Move) -> bool:
    return who in (None, move.party) and move.kind not in _NO_STEP


def most_sent(search: StubbornSetSearch, enough: int) -> dict[Channel, float]:
    """For the channels of a complete search on which one run may send over `enough` messages, a bound on that."""
    graph = search.graph

    def longest(channels: Container[Channel | None]) -> int:
        ahead: dict[Node, int] = {}
        for component in graph.components():
            edges = [edge for node in component for edge in graph.edges[node] if edge[1] in ahead]
            most = max([ahead[to] + (_channel(edge.move) in channels) for edge, to in edges], default=0)
            ahead.update(dict.fromkeys(component, most))
        return ahead[graph.initial]

    looping = {channel: math.inf for _, edge, _ in graph.cyclic_edges() if (channel := _channel(edge.move))}
    others = search.product.findings.channels - looping.keys()
    if not others or longest(others) <= enough:
        return looping
    return looping | {channel: longest([channel]) for channel in others}


def _channel(move: Move) -> Channel | None:
    return (move.party, move.peer) if move.kind == "send" and move.peer is not None else None


def endless_run(search: StubbornSetSearch, who: int | None) -> SequenceChart | None:
    """A real run that returns to a state, and in which the party, or any, moves on the way."""
    for node, start, more in islice(_lassos(search, who), 2 * _LOOPS_TRIED):
        # A real run remembers all that has happened, so it takes a second round to be back where it was.
        for replayer, first, once, run in _repeated(search, node, start, more, 1):
            if Region(once.state, ()).shape == Region(run.state, ()).shape:
                return replayer.chart(once, [], first)
    return None


def _lassos(search: StubbornSetSearch, who: int | None) -> Iterator[tuple[Node, int, list[Move]]]:
    """A state, how many moves come before the loop, and the moves after that state which close it."""
    for node, move, target in search.loops:
        if any(_is_step(who, each) for each, _ in search.history(node, move)[target.depth :]):
            yield node, target.depth, [move]
    for node, cycle in search.graph.lassos(lambda edge: _is_step(who, edge.move)):
        yield node, node.depth, [edge.move for edge in cycle]


def growth(search: StubbornSetSearch) -> Growth | None:
    """Of a search that has not ended: the channel that was filling up, if one was."""
    for channel, earlier, node, repeats in search.fillings():
        for replayer, start, once, run in _repeated(search, node, earlier.depth, [], _ROUNDS * repeats):
            if not repeats or len(run.state.queues.get(channel, ())) >= len(once.state.queues[channel]) + _ROUNDS:
                return Growth(channel, replayer.chart(once, [], start if repeats else None), repeats)
    return None


def _repeated(
    search: StubbornSetSearch, node: Node, start: int, more: list[Move], rounds: int
) -> Iterator[tuple[ProductReplay, int, GroundRun, GroundRun]]:
    """The real runs of a lasso, each with where its loop begins, after one round of that and after so many more."""
    product, history = search.product, search.history(node, *more)
    guards = [*node.region.given, *[both(move.guard, move.domain) for move in more]]
    if product.can(*guards):
        replayer = product.replayer(trace := product.ground_trace(history, *guards))
        start, end = start - sum(bool(move.next_round) for move, _ in history[:start]), len(trace.moves)
        for run in replayer.runs(trace.moves + trace.moves[start:] * rounds) if start < end or not rounds else ():
            yield replayer, start, GroundRun(run.past[end][0] if rounds else run.state, run.past[:end]), run
