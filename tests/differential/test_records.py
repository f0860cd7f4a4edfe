"""A spec with records gets the answers that brute force gives the same spec with an argument for each field."""

import os
from collections import Counter
from dataclasses import replace

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from planner.symbolic.cfa.builder import Problem
from tests.differential import judge
from tests.differential.generator.records import Records
from tests.differential.lockstep import compare
from tests.differential.reference.game import Reference
from tests.differential.walk import walk
from tests.support import PATIENCE

SEEDS = range(int(os.environ.get("DYLOG_SEEDS", "8")))


@pytest.mark.slow
def test_verdicts_and_plans_are_those_of_brute_force():
    tally = Counter()
    for seed in SEEDS:
        theory, flat = map(load_text, Records(seed).specs())
        truths = judge.verdicts(walk(Reference, flat, flat.query(), 50_000))
        verdicts = [each.verdict for each in verify(theory, theory.query(), timeout=PATIENCE).properties]
        assert all(verdict in (truth, "unknown") for verdict, truth in zip(verdicts, truths, strict=True)), seed
        tally.update(verdicts)
        if theory.query().properties[1].kind in ("never", "goal"):
            one, other = [replace(each.query(), properties=each.query().properties[:2]) for each in (theory, flat)]
            assert find_plan(theory, one, PATIENCE).status == judge.plan_exists(walk(Reference, flat, other, 50_000)), (
                seed
            )
            tally["plans"] += 1
    assert (
        min(tally["holds"], tally["fails"]) > len(SEEDS) and tally["plans"] and tally["unknown"] < 0.03 * tally.total()
    )


def test_the_step_function_means_the_same_on_unknown_records():
    tally = Counter()
    for seed in SEEDS:
        theory = load_text(Records(seed).specs()[0])
        compare(Problem(theory, theory.query()), tally, seed)
    assert tally["points"] > 10 * len(SEEDS)
