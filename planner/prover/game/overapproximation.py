"""Graphs in which the agent does at least as well as in the protocol: what is lost in one of them is really lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from planner.model.diagnostics import Undecided
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Graph
from planner.symbolic.solver.budget import Budget


def optimistic_graphs(problem: Problem, budget: Budget, horizons: Sequence[int]) -> Iterator[Graph]:
    """For an `optimistic` game: the whole graph if its loops lose nothing, then each unrolling that can be built."""
    for horizon in (None, *horizons):
        graph = None
        with suppress(Undecided, RecursionError):
            graph = explore(problem, budget.share(0.4), horizon=horizon, for_planning=horizon is None)
        if graph and graph.exact and not _may_lack_a_way_out(graph):
            yield graph


def _may_lack_a_way_out(graph: Graph) -> bool:
    """A reply that the graph misses could be the only one that leaves a loop."""
    return bool(graph.heads) and (graph.partial is not None or any(at.unsupported for at in graph.locations))
