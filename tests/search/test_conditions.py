"""Conditions and regression, against truth tables."""

import pytest

from planner.search.conditions import Condition, Index, all_of, any_of, assuming, holds, negate, split, support
from tests.search.tasks import BITS, Draw

STATES = range(1 << BITS)
SEEDS = range(25)


def table(condition):
    return {state for state in STATES if holds(condition, state)}


@pytest.mark.parametrize("seed", SEEDS)
def test_each_operation_keeps_the_meaning(seed):
    draw = Draw(seed)
    one, other = any_of([draw.target(), draw.target()]), negate(draw.target())
    known = Condition(*draw.condition(0)[:2])
    assert table(all_of([one, other])) == table(one) & table(other)
    assert table(any_of([one, other])) == table(one) | table(other)
    assert table(negate(one)) == set(STATES) - table(one)
    assert table(assuming(known, one)) & table(known) == table(one) & table(known)
    assert set().union(*[table(case) for _, case in split(all_of([one, other]))]) == table(one) & table(other)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_support_fixes_the_truth_value_and_the_next_state(seed):
    draw = Draw(seed)
    condition, outcome = any_of([draw.target(), draw.target()]), draw.operator("").outcomes[0]
    state, wanted = draw.pick(STATES), draw.pick(STATES)
    for other in STATES:
        if not (state ^ other) & support(condition, state):
            assert holds(condition, other) == holds(condition, state)
        if not (state ^ other) & outcome.support(wanted, state):
            assert not (outcome.after(state) ^ outcome.after(other)) & wanted


@pytest.mark.parametrize("seed", SEEDS)
def test_regression_gives_the_weakest_precondition(seed):
    draw = Draw(seed)
    condition, outcome = draw.condition(0), draw.outcome("", Condition(), 0)
    assert table(outcome.regress(condition)) == {state for state in STATES if holds(condition, outcome.after(state))}


def test_an_index_finds_all_that_hold():
    conditions = [Draw(seed).target() for seed in SEEDS]
    index = Index(conditions, 0b1010)
    for state in STATES:
        assert index.holding(state) == [n for n, condition in enumerate(conditions) if holds(condition, state)]
