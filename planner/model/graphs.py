"""Traversals of a directed graph that is given by its start nodes and a successor function.

None recurses, so a graph may be of any depth. Each calls `successors` once for each node that it reaches, and its
result depends only on the order of the starts and of the successors, never on hashes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Generic, TypeVar

N = TypeVar("N", bound=Hashable)


def reachable(starts: Iterable[N], successors: Callable[[N], Iterable[N]]) -> list[N]:
    """The starts and all that they lead to, in breadth-first order."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for target in successors(node):
            if target not in seen:
                seen.add(target)
                found.append(target)
    return found


@dataclass(slots=True, eq=False, repr=False)
class DepthFirst(Generic[N]):
    """The nodes as a depth-first search enters them and as it leaves them, and the edges that close a cycle.

    In reverse postorder, the back edges are the only ones that do not lead forwards.
    """

    preorder: list[N]
    postorder: list[N]
    back_edges: list[tuple[N, N]]


def depth_first(starts: Iterable[N], successors: Callable[[N], Iterable[N]]) -> DepthFirst[N]:
    """Follows the first successor first. `successors` is called in preorder."""
    on_path: dict[N, bool] = {}
    postorder: list[N] = []
    back_edges: list[tuple[N, N]] = []
    path: list[N] = []
    untried = [iter(starts)]
    while untried:
        for target in untried[-1]:
            if target not in on_path:
                on_path[target] = True
                path.append(target)
                untried.append(iter(successors(target)))
                break
            if on_path[target]:
                back_edges.append((path[-1], target))
        else:
            untried.pop()
            if path:
                on_path[path[-1]] = False
                postorder.append(path.pop())
    return DepthFirst(list(on_path), postorder, back_edges)


def strongly_connected_components(starts: Iterable[N], successors: Callable[[N], Iterable[N]]) -> list[list[N]]:
    """Those of the reachable nodes, each after all that it leads to (Kosaraju's algorithm)."""
    predecessors: dict[N, list[N]] = {}

    def recorded(node: N) -> list[N]:
        targets = list(successors(node))
        for target in targets:
            predecessors.setdefault(target, []).append(node)
        return targets

    placed: set[N] = set()
    components: list[list[N]] = []
    for root in reversed(depth_first(starts, recorded).postorder):
        if root not in placed:
            components.append(reachable([root], lambda n: [p for p in predecessors.get(n, ()) if p not in placed]))
            placed.update(components[-1])
    return components[::-1]


def has_cycle(successors: Mapping[N, Iterable[N]]) -> bool:
    """A node that is no key has no successors."""
    try:
        TopologicalSorter(successors).prepare()
    except CycleError:
        return True
    return False
