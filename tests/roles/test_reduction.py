"""The walk and the sweep against a brute force. For more seeds: python -m tests.roles.test_reduction FIRST LAST."""

import sys
from collections import Counter

import pytest

from tests.roles import brute_force
from tests.roles.composing import FIT, faults, searched, theories
from tests.roles.generator import COMMON, composition

SEEDS = range(20)
SOMETIMES = {"sometimes heard(1)"}


def compare(seed):
    """The faults on which all agree, or None if the brute force does not get through."""
    roles = composition(seed)
    try:
        expected = brute_force.hits(theories(COMMON, roles)) ^ SOMETIMES
    except brute_force.TooLarge:
        return None
    assert faults(searched(COMMON, roles, 10**9)) == expected, f"the walk, on {roles}"
    if not any("ping" in text for text in roles.values()):
        assert faults(searched(COMMON, roles, 0)) == expected, f"the sweep, on {roles}"
    return expected


@pytest.fixture(scope="module")
def agreed():
    return [found for seed in SEEDS if (found := compare(seed)) is not None]


def test_all_three_agree(agreed):
    assert len(agreed) >= len(SEEDS) * 0.7


@pytest.mark.parametrize("check", FIT)
def test_the_seeds_have_each_check_both_ways(agreed, check):
    assert 0 < sum(check in found for found in agreed) < len(agreed)


if __name__ == "__main__":
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            result = compare(number)
            tally.update(["too large"] if result is None else ["compared", *result])
        except AssertionError as error:
            print(number, error)
    print(dict(tally))
