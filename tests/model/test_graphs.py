"""The traversals against their definitions, on small random graphs."""

import random
from itertools import product

import pytest

from planner.model.graphs import depth_first, has_cycle, reachable, strongly_connected_components


@pytest.fixture(scope="module")
def graphs():
    """Each with its starts, and the length of a shortest path of one edge or more between two nodes."""
    rng, found = random.Random(1), []
    for _ in range(300):
        nodes = range(rng.randint(1, 8))
        edges = {node: rng.choices(nodes, k=rng.choice([0, 1, 1, 2, 3])) for node in nodes}
        distance = {(a, b): 1 for a in nodes for b in edges[a]}
        for via, a, b in product(nodes, repeat=3):
            if (a, via) in distance and (via, b) in distance:
                distance[a, b] = min(distance.get((a, b), 99), distance[a, via] + distance[via, b])
        found.append((edges, rng.choices(nodes, k=rng.randint(0, 3)), distance))
    return found


def depths(starts, distance):
    ends = {b for a, b in distance if a in starts}
    return {b: min(distance.get((a, b), 99) for a in starts) for b in ends} | dict.fromkeys(starts, 0)


def test_reachable_lists_each_node_once_and_the_nearest_first(graphs):
    for edges, starts, distance in graphs:
        found, depth = reachable(starts, edges.get), depths(starts, distance)
        assert sorted(found) == sorted(depth)
        assert found == sorted(found, key=depth.get)


def recursive_search(edges, starts):
    entered, left, back = [], [], []

    def visit(node):
        entered.append(node)
        for target in edges[node]:
            if target not in entered:
                visit(target)
            elif target not in left:
                back.append((node, target))
        left.append(node)

    for start in starts:
        if start not in entered:
            visit(start)
    return entered, left, back


def test_depth_first_agrees_with_the_recursive_search(graphs):
    for edges, starts, _ in graphs:
        search = depth_first(starts, edges.get)
        assert (search.preorder, search.postorder, search.back_edges) == recursive_search(edges, starts)


def test_components_are_the_mutually_reachable_nodes_and_come_after_their_successors(graphs):
    for edges, starts, distance in graphs:
        components = strongly_connected_components(starts, edges.get)
        assert sorted(node for component in components for node in component) == sorted(depths(starts, distance))
        place = {node: i for i, component in enumerate(components) for node in component}
        for a, b in product(place, repeat=2):
            assert (place[a] == place[b]) == (a == b or ((a, b) in distance and (b, a) in distance))
            assert place[a] >= place[b] or (a, b) not in distance


def test_there_is_a_cycle_just_if_some_node_reaches_itself(graphs):
    for edges, _, distance in graphs:
        assert has_cycle(edges) == any(a == b for a, b in distance)


@pytest.mark.parametrize("traverse", [reachable, depth_first, strongly_connected_components])
def test_a_long_ring_is_followed_with_one_call_for_each_node(traverse):
    asked = []

    def successors(node):
        asked.append(node)
        return [(node + 1) % 20_000]

    traverse([0], successors)
    assert asked == list(range(20_000))
