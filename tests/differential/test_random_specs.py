"""Random specs, judged by brute force. DYLOG_SEEDS says how many each test draws.

To cut a failing seed's spec down: `python -m tests.differential CHECK SEED SEED`.
"""

import os
from collections import Counter

from tests.differential import checks
from tests.differential.generator.specs import random_spec

SEEDS = range(int(os.environ.get("DYLOG_SEEDS", "50")))


def tally_of(check, properties=5):
    tally = Counter()
    found = [(seed, fault) for seed in SEEDS for fault in checks.faults(check, random_spec(seed, properties), tally)]
    assert [(seed, fault) for seed, fault in found if not fault.kind.startswith("unknown")] == []
    return tally


def test_the_model_steps_like_the_reference():
    tally = tally_of(checks.model_against_reference, properties=12)
    assert tally["specs"] > 0.9 * len(SEEDS)
