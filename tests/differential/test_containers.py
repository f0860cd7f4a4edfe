"""Specs with lists, maps and joins get the answers of brute force, which tries short lists and a few texts."""

import os
from collections import Counter

import pytest

from tests.differential import checks
from tests.differential.generator.containers import Containers

SEEDS = range(int(os.environ.get("DYLOG_SEEDS", "4")))
CHECKS = checks.model_against_reference, checks.verifier_against_brute_force, checks.planner_against_brute_force


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_random_specs(check):
    tally = Counter()
    faults = [(seed, fault) for seed in SEEDS for fault in checks.faults(check, Containers(seed).spec(), tally)]
    assert [(seed, fault) for seed, fault in faults if not fault.kind.startswith("unknown")] == []
    assert len(faults) <= tally.total() / 10 and tally.total() >= len(SEEDS)
