"""The stubborn-set search and BMC, against brute force.

For more seeds: python -m tests.differential.systems.test_compositions FIRST LAST
"""

import sys
from collections import Counter

import pytest

from tests.differential.generator.compositions import COMMON, composition, crowd
from tests.differential.systems import brute_force
from tests.verifier.composition.composing import FIT, faults, searched, theories

SEEDS = range(21)
SOMETIMES = {"sometimes heard(1)"}


def compare(roles):
    """The faults on which all agree, or None if the brute force does not get through."""
    try:
        expected = brute_force.hits(theories(COMMON, roles)) ^ SOMETIMES
    except brute_force.TooLarge:
        return None
    assert faults(searched(COMMON, roles, 10**9)) == expected, f"the stubborn-set search, on {roles}"
    if not any("ping" in text for text in roles.values()):
        assert faults(searched(COMMON, roles, 0)) == expected, f"BMC, on {roles}"
    return expected


@pytest.fixture(scope="module")
def agreed():
    return [found for seed in SEEDS if (found := compare(composition(seed))) is not None]


@pytest.mark.slow
def test_all_three_agree(agreed):
    assert len(agreed) >= len(SEEDS) * 0.7


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_they_agree_on_a_crowded_inbox(seed):
    assert compare(crowd(seed)) is not None


@pytest.mark.slow
@pytest.mark.parametrize("check", FIT)
def test_the_seeds_have_each_check_both_ways(agreed, check):
    assert 0 < sum(check in found for found in agreed) < len(agreed)


if __name__ == "__main__":
    tally = Counter()
    for roles in (make(number) for number in range(*map(int, sys.argv[1:])) for make in (composition, crowd)):
        result = compare(roles)
        tally.update(["too large"] if result is None else ["compared", *result])
    print(dict(tally))
