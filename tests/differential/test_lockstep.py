"""The step function means the same on unknown values as on real ones. DYLOG_SEEDS says how many specs are drawn."""

import os
import re
from collections import Counter
from contextlib import suppress

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load, load_text
from planner.model.diagnostics import DylogError
from planner.model.results import Engine
from planner.symbolic.cfa.builder import Problem
from tests.differential import checks
from tests.differential.generator.amounts import Amounts
from tests.differential.generator.corners import corner_peer, corner_spec
from tests.differential.generator.specs import random_spec
from tests.differential.lockstep import compare, compare_composed
from tests.differential.stepping import Model
from tests.differential.walk import Contradiction, walk
from tests.paths import CASES, SPECS
from tests.support import PATIENCE
from tests.verifier.composition.composing import theories
from tests.verifier.composition.test_protocol_library import CASTS

NATURAL = CASES / "natural"

SEEDS = range(int(os.environ.get("DYLOG_SEEDS", "12")))
CORNER_SEEDS = range(2 * len(SEEDS))


def problem_of(text):
    theory = load_text(text)
    return Problem(theory, theory.query())


def compare_with_its_plan(problem, tally):
    compare(problem, tally)
    with suppress(DylogError):
        if plan := find_plan(problem.theory, problem.query, PATIENCE, engine=Engine.SYMBOLIC).plan:
            tally["plans"] += 1
            compare(Problem(problem.theory, problem.query, plan.graph), tally)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "share"), [(SPECS, 0.9), (CASES, 0.9), (NATURAL, 0.75)], ids=["specs", "cases", "natural"]
)
def test_the_specs_of_the_project(folder, share):
    """The natural cases keep facts in loops, and a walk stops where it reads one that the graph has forgotten.

    Their queries are near twins, so only the first of each is walked.
    """
    tally = Counter()
    for path in sorted(p for p in folder.rglob("*.dylog") if (p.parent == NATURAL) == (folder == NATURAL)):
        try:
            theory = load(path)
        except DylogError:
            continue  # a library, or an example of an error
        for query in list(theory.queries.values())[: 1 if folder == NATURAL else None]:
            compare(Problem(theory, query), tally)
    assert tally["edges taken"] > share * tally["edges"] > 300


@pytest.mark.slow
def test_the_roles_of_the_protocol_library_alone_and_together():
    alone, together = Counter(), Counter()
    for name, cast in CASTS.items():
        roles = [Problem(theory, theory.query()) for theory in theories(f"use {name}.", cast)]
        compare_composed(roles, together)
        for role in roles:
            compare(role, alone)
    assert min(alone["points"], together["points"]) > 300


def test_decimals_and_times():
    tally = Counter()
    for seed in SEEDS[: len(SEEDS) // 2]:
        compare(problem_of(Amounts(seed).spec()), tally, seed)
    assert tally["edges taken"] > 0.7 * tally["edges"] > 0


@pytest.mark.slow
def test_random_specs():
    tally = Counter()
    for seed in SEEDS:
        compare(problem_of(random_spec(seed, filters=True)), tally, seed)
    assert tally["points"] > 10 * len(SEEDS)


@pytest.mark.slow
def test_corner_cases_and_their_plans():
    tally = Counter()
    for seed in CORNER_SEEDS:
        compare_with_its_plan(problem_of(corner_spec(seed)), tally)
    assert min(tally["errors"], tally["waits that nothing can answer"], tally["plans"]) > len(SEEDS) / 5


@pytest.mark.slow
def test_corner_cases_with_a_peer():
    tally = Counter()
    for seed in CORNER_SEEDS:
        compare_composed([problem_of(corner_spec(seed)), problem_of(corner_peer(seed))], tally, seed)
    assert tally["errors"] > len(SEEDS) / 5


@pytest.mark.slow
def test_a_corner_case_is_refused_if_a_run_meets_an_error_and_else_has_the_verdicts_of_brute_force():
    tally = Counter()
    for seed in CORNER_SEEDS:
        theory = load_text(text := corner_spec(seed))
        try:
            is_sampled = walk(Model, theory, theory.query(), checks.POINTS).sampled
        except (DylogError, Contradiction):
            tally["refused"] += 1
            with pytest.raises(DylogError):
                verify(theory, theory.query(), timeout=PATIENCE)
            continue
        faults = checks.faults(checks.verifier_against_brute_force, text, tally)
        if not re.search(r"learns\((\$who|V)", text):  # the reference asks `learns` only of other agents
            faults += checks.faults(checks.model_against_reference, text, tally)
        # A sample of the values may miss the one that meets an error.
        assert [fault for fault in faults if not (is_sampled and "refused" in fault.kind)] == [], seed
    assert min(tally["refused"], tally["confirmed holds"], tally["confirmed fails"]) > len(SEEDS) / 5
