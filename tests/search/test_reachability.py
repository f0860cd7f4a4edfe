"""Each method of search for a target, against the full set of states."""

import os
from collections import Counter
from functools import partial

import pytest

from planner.model.graphs import has_cycle
from planner.search import projection
from planner.search.best_first import BestFirst
from planner.search.conditions import ALWAYS, Condition, holds
from planner.search.mutexes import Mutexes
from planner.search.reachability import Reachability
from planner.search.relaxation import Relaxation
from planner.search.state_graph import Effort, Exhausted
from planner.search.state_space import StateSpace
from planner.search.task import Effect, Operator, Outcome, Task, states_along
from tests.search.tasks import BITS, Draw, plenty, states, successors

SEEDS = range(10 * int(os.environ.get("DYLOG_SEEDS", "30")))


def with_no_full_search(task):
    reach = Reachability(task, plenty)
    reach.space = StateSpace(task, Effort(0))
    return reach


def last_state(task, run):
    along = list(states_along(task.initial, run))
    assert all(holds(transition.condition, state) for transition, state in zip(run, along, strict=False))
    return along[-1]


def test_reduced_and_greedy_search_find_a_run_just_if_there_is_one(monkeypatch):
    monkeypatch.setattr(projection, "excludes", lambda *_: False)  # or the stubborn sets would seldom have to
    tally = Counter()
    for seed in SEEDS:
        draw = Draw(seed)
        task, target = draw.task(), draw.target()
        expected = any(holds(target, state) for state in states(task))
        reduced = with_no_full_search(task).find([target])
        greedy = BestFirst(task, Relaxation(task, target), plenty()).run(task.initial, partial(holds, target))
        for run in (reduced and reduced[0], greedy):
            assert (run is not None) == expected, seed
            assert run is None or holds(target, last_state(task, run)), seed
        tally[expected] += 1
    assert min(tally[True], tally[False]) > len(SEEDS) / 5


def test_no_reachable_state_has_a_mutex():
    excluded = 0
    for seed in SEEDS:
        task = Draw(seed).task()
        mutexes = Mutexes(task, lambda: None, task.facts if seed % 2 else 0)
        assert all(mutexes.allow(Condition(state, ~state & (1 << BITS) - 1)) for state in states(task)), seed
        excluded += not mutexes.allow(Condition((1 << BITS) - 1))
    assert excluded > len(SEEDS) / 2


def test_no_state_of_a_dead_end_reaches_the_goal():
    found = 0
    for seed in SEEDS[:100]:
        task = Draw(seed).task()
        if (dead_end := Relaxation(task, task.ends).dead_end(task.initial)) is not None:
            found += 1
            assert holds(dead_end, task.initial)
            for start in [state for state in states(task) if holds(dead_end, state)][:8]:
                assert not any(holds(task.ends, state) for state in states(Task(start, task.operators))), seed
    assert found > 10


def test_a_lasso_is_found_just_if_there_is_a_cycle():
    for seed in SEEDS:
        task = Draw(seed).task()
        task = Task(task.initial, task.operators[: 2 + seed % 6])
        lasso = Reachability(task, plenty).lasso()
        assert bool(lasso) == has_cycle({state: successors(task, state) for state in states(task)}), seed
        assert not lasso or last_state(task, lasso[0]) == last_state(task, lasso[0] + lasso[1])


def chains(count, length):
    """Independent tokens, each of which moves down a chain of its own."""
    places = [length * chain + place for chain in range(count) for place in range(length - 1)]
    moves = [(1 << place, Outcome("", ALWAYS, [Effect(ALWAYS, 2 << place, 1 << place)])) for place in places]
    initial = sum(1 << length * chain for chain in range(count))
    return Task(initial, [Operator(here, Condition(here), (outcome,)) for here, outcome in moves])


def test_independent_steps_are_not_interleaved():
    task = chains(20, 4)
    reach = Reachability(task, lambda: Effort(2000))
    run, _ = reach.find([Condition(task.initial << 3)])
    assert len(run) == 60
    assert reach.find([Condition(false=0b1111)]) is None
    assert reach.lasso() is None


def test_a_search_that_is_cut_short_shows_nothing():
    task = chains(20, 4)
    with pytest.raises(Exhausted):
        Reachability(task, lambda: Effort(20)).find([Condition(task.initial << 3)])


def test_a_projection_excludes_only_what_is_unreachable():
    excluded = 0
    for seed in SEEDS:
        draw = Draw(seed)
        task, target = draw.task(), draw.target()
        if projection.excludes(task, target, draw.bit(seed), plenty()):
            excluded += 1
            assert not any(holds(target, state) for state in states(task)), seed
    assert excluded > len(SEEDS) / 10
