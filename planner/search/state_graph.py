"""Explicit-state search: breadth first, over any states that can be hashed. Single agents and systems both use it.

The caller gives the successor function, with any reduction in it. Each state of the graph is reachable, and its parents
give a path to it. Once a search has emptied the frontier, the graph has all that the successor function leads to.
Before that, a path or a cycle is still a real one, and the lack of one shows nothing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from planner.model.graphs import reachable, strongly_connected_components

S = TypeVar("S", bound=Hashable)
L = TypeVar("L")


class Exhausted(Exception):
    """A search has used up its effort, and shows nothing."""


class Effort:
    """Bounds a search by a count, so that its result never depends on the clock. `check` may raise to stop it."""

    def __init__(self, limit: float, check: Callable[[], None] = lambda: None) -> None:
        self.limit, self.check, self.spent = limit, check, 0

    def spend(self, amount: int = 1) -> None:
        self.spent += amount
        if self.spent > self.limit:
            raise Exhausted
        self.check()


def path_to(state: S, parents: Mapping[S, tuple[S, L] | None]) -> list[L]:
    path = []
    while parent := parents[state]:
        state, label = parent
        path.append(label)
    return path[::-1]


class StateGraph(Generic[S, L]):
    """`parents` has each state that was met, in that order, with the state and the label that first led to it.

    `edges` has the labels and successors of each state that was expanded.
    """

    def __init__(self, initial: S, successors: Callable[[S], Iterable[tuple[L, S]]]) -> None:
        self.initial, self._successors = initial, successors
        self.parents: dict[S, tuple[S, L] | None] = {initial: None}
        self.edges: dict[S, list[tuple[L, S]]] = {}
        self._frontier = deque([initial])
        self._components: list[list[S]] | None = None
        self._cyclic: list[tuple[S, L, S]] | None = None
        self._into: dict[S, list[tuple[L, S]]] | None = None

    @property
    def is_complete(self) -> bool:
        return len(self.edges) == len(self.parents)

    def search(self, until: Callable[[S], object] = lambda _: False) -> S | None:
        """Stops before it expands a state for which `until` holds, and gives that state. A later call goes on there.

        It also stops if the successor function has used up its `Effort`.
        """
        frontier, edges = self._frontier, self.edges
        try:
            while frontier:
                if (state := frontier[0]) not in edges:
                    if until(state):
                        return state
                    self.expand(state)
                frontier.popleft()
        except Exhausted:
            pass
        return None

    def expand(self, state: S, more: Iterable[tuple[L, S]] | None = None) -> None:
        """Out of turn too. `more` are successors that a reduction left out when the state was first expanded."""
        parents, found = self.parents, list(self.edges.get(state, ()))
        self._components = self._cyclic = self._into = None
        for edge in self._successors(state) if more is None else more:
            found.append(edge)
            if (successor := edge[1]) not in parents:
                parents[successor] = state, edge[0]
                self._frontier.append(successor)
        self.edges[state] = found

    def unexpanded(self) -> list[S]:
        return [state for state in self._frontier if state not in self.edges]

    def path_to(self, state: S) -> list[L]:
        return path_to(state, self.parents)

    def ancestors(self, state: S) -> Iterator[S]:
        """The states of that path, from this one back to the first."""
        yield state
        while parent := self.parents[state]:
            yield (state := parent[0])

    def all_edges(self) -> Iterator[tuple[S, L, S]]:
        return ((state, label, to) for state, edges in self.edges.items() for label, to in edges)

    def into(self, state: S) -> list[tuple[L, S]]:
        """The labels and sources of the edges that lead here."""
        if self._into is None:
            self._into = {each: [] for each in self.parents}
            for source, label, to in self.all_edges():
                self._into[to].append((label, source))
        return self._into[state]

    def reaching(self, targets: Iterable[S]) -> set[S]:
        """The states from which a path leads to one of these."""
        return set(reachable(targets, lambda state: [source for _, source in self.into(state)]))

    def components(self) -> list[list[S]]:
        """The strongly connected components, each after all that it leads to."""
        if self._components is None:
            edges = self.edges
            self._components = strongly_connected_components(self.parents, lambda s: [to for _, to in edges.get(s, ())])
        return self._components

    def cyclic_edges(self) -> list[tuple[S, L, S]]:
        """Those that lie on a cycle, in the order of the search."""
        if self._cyclic is None:
            place = {state: number for number, component in enumerate(self.components()) for state in component}
            self._cyclic = [edge for edge in self.all_edges() if place[edge[0]] == place[edge[2]]]
        return self._cyclic

    def lassos(self, is_wanted: Callable[[L], bool] = lambda _: True) -> Iterator[tuple[S, list[L]]]:
        """Each state that has a wanted edge on a cycle, with a shortest cycle that begins with such an edge."""
        cyclic: dict[S, list[tuple[L, S]]] = {}
        for state, label, to in self.cyclic_edges():
            cyclic.setdefault(state, []).append((label, to))
        for state, edges in cyclic.items():
            if first := [edge for edge in edges if is_wanted(edge[0])]:
                yield state, _shortest_path(first, cyclic, state)


def _shortest_path(first: list[tuple[L, S]], edges: Mapping[S, list[tuple[L, S]]], target: S) -> list[L]:
    graph = StateGraph[S | None, L](None, lambda state: first if state is None else edges[state])
    graph.search(until=lambda _: target in graph.parents)
    return graph.path_to(target)
