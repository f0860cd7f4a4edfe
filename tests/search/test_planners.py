"""Both planners against a brute-force solution of the game. Each controller is also walked."""

import os
from collections import Counter
from functools import partial

import pytest

from planner.model.graphs import has_cycle
from planner.search.attractor import Attractor
from planner.search.conditions import holds
from planner.search.controller import Node, merged
from planner.search.mutexes import Mutexes
from planner.search.pruning import avoiding
from planner.search.state_space import StateSpace
from planner.search.strong_cyclic import strong_cyclic
from tests.search.tasks import Draw, is_won, plenty, product, states

SEEDS = range(10 * int(os.environ.get("DYLOG_SEEDS", "30")))


def test_replanning_finds_a_controller_just_if_there_is_one():
    tally = Counter()
    for seed in SEEDS:
        task = Draw(seed).task()
        controller = strong_cyclic(task, 0, [Draw(-seed).target()], partial(Mutexes, task, lambda: None), plenty())
        assert (controller is not None) == is_won(task), seed
        assert controller is None or product(task, controller)
        tally[controller is None] += 1
    assert min(tally[True], tally[False]) > len(SEEDS) / 5


@pytest.mark.slow
def test_the_attractor_is_exact():
    for seed in SEEDS:
        draw = Draw(seed)
        task, wish, strong = draw.task(), draw.target(), bool(seed % 2)
        game = Attractor(StateSpace(task, plenty()), strong, 0)
        assert game.is_won == is_won(task, all if strong else any), seed
        if game.is_won:
            following = product(task, game.controller([wish]))
            assert not (strong and has_cycle(following)), seed
            assert any(holds(wish, state) for _, state in following) == game.can_show(wish), seed


def test_a_pruned_task_has_just_the_steps_that_risk_no_bad_state():
    for seed in SEEDS:
        draw = Draw(seed)
        task, bad = draw.task(), draw.target()
        pruned = avoiding(task, [bad])
        for state in [] if holds(bad, task.initial) else states(pruned):
            safe = [o.label for o in task.applicable(state) if not any(holds(bad, to) for _, to in o.results(state))]
            assert [operator.label for operator in pruned.applicable(state)] == safe, seed


def test_nodes_that_behave_alike_are_merged_across_loops_and_controllers():
    once = [Node("try", (("no", 0), ("yes", 1))), Node("end", ())]
    twice = [Node("try", (("no", 1), ("yes", 2))), Node("try", (("no", 0), ("yes", 2))), Node("end", ())]
    assert merged([twice, once, once[1:]]) == (once, [0, 0, 1])
