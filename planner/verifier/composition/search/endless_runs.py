"""Endless runs, as lassos in the graph of a search: those that repeat a state, and those that fill a channel.

A loop of the graph may be one that no values have, so each is replayed for some more rounds before it is shown.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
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


def cyclic_edges(search: StubbornSetSearch, who: int | None) -> Iterator[tuple[Node, Edge, set[Node]]]:
    """Each step of the party, or of any, that lies on a cycle, with the states of its component.

    The reduction keeps every sequence of one party's steps. So where a complete search has none, the party ends.
    """
    for nodes in strongly_connected_components(search.nodes[:1], lambda node: [edge.to for edge in node.edges]):
        component = set(nodes)
        for node in nodes:
            for edge in node.edges:
                if edge.to in component and who in (None, edge.move.party) and edge.move.kind not in _NO_STEP:
                    yield node, edge, component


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
    for node, move, target in search.loops[:_LOOPS_TRIED]:
        start = len(target.history())
        if any(who in (None, each.party) and each.kind not in _NO_STEP for each, _ in node.history(move)[start:]):
            yield node, start, [move]
    for node, edge, component in cyclic_edges(search, who):
        ways, todo = {edge.to: [edge.move]}, deque([edge.to])
        while node not in ways:
            for onward in (here := todo.popleft()).edges:
                if onward.to in component and onward.to not in ways:
                    ways[onward.to] = [*ways[here], onward.move]
                    todo.append(onward.to)
        yield node, len(node.history()), ways[node]


def growth(search: StubbornSetSearch) -> Growth | None:
    """Of a search that has not ended: the channel that was filling up, if one was."""
    for node, earlier, repeats in search.fillings():
        assert node.move and node.move.peer is not None
        channel, start = (node.move.party, node.move.peer), len(earlier.history())
        for replayer, once, run in _repeated(search, node, start, [], _ROUNDS * repeats):
            if not repeats or len(run.state.queues.get(channel, ())) >= len(once.state.queues[channel]) + _ROUNDS:
                return Growth(channel, replayer.chart(once, [], start if repeats else None), repeats)
    return None


def _repeated(
    search: StubbornSetSearch, node: Node, start: int, more: list[Move], rounds: int
) -> Iterator[tuple[ProductReplay, GroundRun, GroundRun]]:
    """The real runs of a lasso, each after one round of its loop and after so many more."""
    product, history = search.product, node.history(*more)
    guards = [*node.region.given, *[both(move.guard, move.domain) for move in more]]
    if product.can(*guards):
        replayer = product.replayer(trace := product.ground_trace(history, *guards))
        for run in replayer.runs(trace.moves + trace.moves[start:] * rounds):
            state = run.past[len(history)][0] if rounds else run.state
            yield replayer, GroundRun(state, run.past[: len(history)]), run
