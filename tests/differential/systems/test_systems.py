"""Random systems, with each kind of channel, against brute force.

For more seeds: python -m tests.differential.systems.test_systems FIRST LAST
"""

import sys
from collections import Counter

import pytest

from planner.model.diagnostics import DylogError
from tests.differential.generator.systems import KINDS, system
from tests.differential.systems import brute_force
from tests.verifier.composition.composing import faults, roles_of, verified

SEEDS = range(5)


def compare(drawn, most=400):
    """The faults on which the two agree, or None if the brute force does not get through."""
    try:
        roles = roles_of(drawn.text)
        settled = brute_force.hits(roles, most, drawn.channels, drawn.claims)
    except brute_force.TooLarge:
        return None
    except DylogError as error:
        assert "no role has a step" in str(error)  # a `before` about a message that was not drawn
        return None
    expected = settled ^ {claim.text for claim in drawn.claims if claim.kind == "sometimes"}
    found = faults(verified(drawn.text).properties)
    assert found == expected, f"they differ on {found ^ expected}, of {found}, in\n{drawn.text}"
    return expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_search_agrees_with_brute_force(kind):
    agreed = [found for seed in SEEDS if (found := compare(system(seed, kind))) is not None]
    assert len(agreed) >= 2
    assert len(set(map(frozenset, agreed))) > 1


if __name__ == "__main__":
    tally = Counter()
    for number, each in ((number, each) for number in range(*map(int, sys.argv[1:])) for each in KINDS):
        try:
            result = compare(system(number, each), 2500)
        except AssertionError as error:
            result = ["DISAGREE"]
            print(number, each, error, flush=True)
        tally.update(["passed over"] if result is None else [each, *[fault.split()[0] for fault in result]])
    print(dict(tally))
