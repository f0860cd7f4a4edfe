"""Random specs, judged by brute force. DYLOG_SEEDS says how many each test draws.

To cut a failing seed's spec down: `python -m tests.differential CHECK SEED SEED`.
"""

import os
from collections import Counter
from functools import cache

import pytest

from tests.differential import checks
from tests.differential.generator.amounts import Amounts
from tests.differential.generator.totals import Totals

SEEDS = range(1, 1 + int(os.environ.get("DYLOG_SEEDS", "12")))
DAMAGE = ["drop a branch", "swap a step", "add a leak", "close a loop", "redirect an edge", "end early"]


@cache
def tally_of(check, count=SEEDS[-1]):
    """Fails on any wrong answer."""
    tally, seeds = Counter(), range(1, count + 1)
    found = [(seed, fault) for seed in seeds for fault in checks.faults(check, checks.spec_for(check, seed), tally)]
    assert [(seed, fault) for seed, fault in found if not fault.kind.startswith("unknown")] == []
    return tally


@pytest.mark.slow
def test_the_model_steps_like_the_reference():
    assert tally_of(checks.model_against_reference)["specs"] > 0.9 * len(SEEDS)


def test_verdicts_are_those_of_brute_force():
    tally = tally_of(checks.verifier_against_brute_force)
    assert min(tally["confirmed holds"], tally["confirmed fails"]) > len(SEEDS)


@pytest.mark.slow
def test_decimals_and_times_get_the_answers_of_brute_force():
    tally, seeds = Counter(), SEEDS[: len(SEEDS) // 2]
    for check in (
        checks.model_against_reference,
        checks.verifier_against_brute_force,
        checks.planner_against_brute_force,
    ):
        assert [(seed, fault) for seed in seeds for fault in checks.faults(check, Amounts(seed).spec(), tally)] == []
    assert min(tally["confirmed holds"], tally["confirmed fails"], tally["confirmed found"]) > 0


@pytest.mark.slow
def test_counts_and_sums_get_the_answers_of_brute_force():
    tally, seeds = Counter(), range(1, 1 + len(SEEDS) // 4)
    for check in (checks.model_against_reference, checks.verifier_against_brute_force):
        assert [(seed, fault) for seed in seeds for fault in checks.faults(check, Totals(seed).spec(), tally)] == []
    assert min(tally["confirmed holds"], tally["confirmed fails"]) > 0


def test_loops_over_keys_get_the_verdicts_of_brute_force():
    tally = tally_of(checks.invariants_against_brute_force, len(SEEDS) // 2)
    assert min(tally["confirmed holds"], tally["confirmed fails"]) > len(SEEDS) / 3


@pytest.mark.slow
def test_a_slice_gives_the_verdicts_of_the_whole_spec():
    tally = tally_of(checks.slices_against_the_whole)
    assert min(tally["slices that are smaller"], tally["confirmed holds"], tally["confirmed fails"]) > len(SEEDS) / 3


@pytest.mark.slow
def test_secrets_that_are_no_inputs_are_hidden_where_brute_force_says_so():
    tally = tally_of(checks.hides_against_brute_force, 7 * len(SEEDS))
    assert min(tally["confirmed holds"], tally["confirmed fails"]) > len(SEEDS)


def test_plans_are_found_where_brute_force_finds_one():
    tally = tally_of(checks.planner_against_brute_force)
    assert min(tally["confirmed found"], tally["confirmed none"]) > len(SEEDS) / 3


@pytest.mark.slow
def test_explicit_search_answers_as_brute_force_does():
    tally = tally_of(checks.explicit_against_brute_force)
    assert min(tally["confirmed holds"], tally["confirmed fails"]) > len(SEEDS)
    assert min(tally["confirmed found"], tally["confirmed none"]) > len(SEEDS) / 3


@pytest.mark.slow
def test_the_two_engines_agree():
    tally = tally_of(checks.engines_against_each_other)
    assert min(tally["agreed holds"], tally["agreed fails"]) > len(SEEDS)
    assert min(tally["agreed found"], tally["agreed none"]) > len(SEEDS) / 6
    # In a loop the symbolic planner may take a needless step, which the explicit one does not.
    assert tally["plans that act alike"] > 5 * tally["plans that differ"]


def test_verdicts_and_answers_together_are_seldom_unknown():
    tally = tally_of(checks.verifier_against_brute_force) + tally_of(checks.planner_against_brute_force)
    assert tally["unknown verdicts"] + tally["unknown answers"] < 0.02 * (tally["verdicts"] + tally["answers"])


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_plan_is_refused(how):
    assert tally_of(checks.verifier_against_damage)[f"{how}: invalid"] > 0
