"""DYLOG_SEEDS says how many specs each test draws."""

import os
from collections import Counter

import pytest

from tests.analysis.explain import brute_force

SEEDS = range(int(os.environ.get("DYLOG_SEEDS", "14")))


@pytest.mark.slow
@pytest.mark.parametrize("spec", [brute_force.switchboard, brute_force.any_spec])
def test_explanations_agree_with_brute_force(spec):
    tally = Counter()
    for seed in SEEDS:
        try:
            brute_force.compare(spec(seed), tally)
        except AssertionError as error:
            error.add_note(spec(seed))
            raise
    assert tally["complete"] > len(SEEDS) / 4
    assert tally["trees"] > len(SEEDS) / 4
