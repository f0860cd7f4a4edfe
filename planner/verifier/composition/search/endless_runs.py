"""Endless runs, as lassos in the graph of a search: those that repeat a state, and those that fill a channel.

A loop of the graph may be one that no values have, so each is replayed for some more rounds before it is shown.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from itertools import islice
from typing import NamedTuple

from planner.model.logic.formulas import both
from planner.model.results import SequenceChart
from planner.verifier.composition.product.state import Channel
from planner.verifier.composition.product.transitions import Move
from planner.verifier.composition.replay import GroundRun, ProductReplay
from planner.verifier.composition.search.stubborn_sets import Node, StubbornSetSearch
from planner.verifier.composition.search.subsumption import Region

_LOOPS_TRIED = 20
_ROUNDS = 3  # that a loop must go on filling a channel
_NO_STEP = ("set aside", "drop")


class Growth(NamedTuple):
    """A channel, and a run whose loop fills it. If it `repeats`, each round leaves the parties as they were."""

    channel: Channel
    chart: SequenceChart
    repeats: bool


def goes_round(search: StubbornSetSearch, who: int | None) -> bool:
    """Whether a step of the party, or of any, lies on a cycle.

    The reduction keeps every sequence of one party's steps. So where a complete search has none, the party ends.
    """
    return any(_is_step(who, edge.move) for _, edge, _ in search.graph.cyclic_edges())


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

    endless = {channel: math.inf for _, edge, _ in graph.cyclic_edges() if (channel := _channel(edge.move))}
    others = search.product.findings.channels - endless.keys()
    if not others or longest(others) <= enough:
        return endless
    return endless | {channel: longest([channel]) for channel in others}


def _channel(move: Move) -> Channel | None:
    return (move.party, move.peer) if move.kind == "send" and move.peer is not None else None


def endless_run(search: StubbornSetSearch, who: int | None) -> SequenceChart | None:
    """A real run that returns to a state, and in which the party, or any, moves on the way."""
    for node, start, more in islice(_lassos(search, who), 2 * _LOOPS_TRIED):
        # A real run remembers all that has happened, so it takes a second round to be back where it was.
        for replayer, once, run in _repeated(search, node, start, more, 1):
            if Region(once.state, ()).shape == Region(run.state, ()).shape:
                return replayer.chart(once, [], start)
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
        start = earlier.depth
        for replayer, once, run in _repeated(search, node, start, [], _ROUNDS * repeats):
            if not repeats or len(run.state.queues.get(channel, ())) >= len(once.state.queues[channel]) + _ROUNDS:
                return Growth(channel, replayer.chart(once, [], start if repeats else None), repeats)
    return None


def _repeated(
    search: StubbornSetSearch, node: Node, start: int, more: list[Move], rounds: int
) -> Iterator[tuple[ProductReplay, GroundRun, GroundRun]]:
    """The real runs of a lasso, each after one round of its loop and after so many more."""
    product, history = search.product, search.history(node, *more)
    guards = [*node.region.given, *[both(move.guard, move.domain) for move in more]]
    if product.can(*guards):
        replayer = product.replayer(trace := product.ground_trace(history, *guards))
        for run in replayer.runs(trace.moves + trace.moves[start:] * rounds):
            state = run.past[len(history)][0] if rounds else run.state
            yield replayer, GroundRun(state, run.past[: len(history)]), run
