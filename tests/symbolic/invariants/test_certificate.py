"""The checker accepts a true invariant, and refuses each way of damaging it."""

import pytest

from planner.language import load_text
from planner.model.logic.formulas import Sum, at_most, negate
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.invariants import certificate
from planner.symbolic.invariants.houdini import Houdini
from planner.symbolic.solver.budget import Budget
from planner.verifier.induction import TURNS, InductiveProver
from tests.support import PATIENCE

SPEC = """
agent me.
message event(From, To, Id). message ship(From, To, Id). message bye(From, To).
local note(_).
note(E) causes seen(E).
ship(self, _, E) causes shipped(E).
ship(self, _, E) causes twice if shipped(E).
serve is event(psp, self, E: text); if not seen(E) then note(E); ship(self, depot, E) end; serve | bye(psp, self).
query main: do serve never twice never seen(_)
    always not twice
    always shipped(E) implies seen(E)
    always seen(_)
    always not shipped(_).
"""


@pytest.fixture
def prover():
    theory, budget = load_text(SPEC), Budget(PATIENCE)
    problem = Problem(theory, theory.query())
    return InductiveProver(problem, explore(problem, budget, relational=True), theory.query().properties, budget)


def invariant(prover, *places):
    """Of the query's `always` conditions, those at these places."""
    conditions = [prop for prop in prover.marks if prop.kind == "always"]
    return {head: [head.truth[conditions[place]] for place in places] for head in prover.graph.heads}


def judged(prover, formulas):
    marks = prover.marks[prover.problem.query.properties[1]]
    inductive = certificate.is_inductive(prover.system, formulas, prover.budget)
    return inductive, certificate.excludes(prover.system, formulas, marks, prover.budget)


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        pytest.param((0, 1), (True, True), id="whole"),
        pytest.param((0,), (False, True), id="without its lemma"),
        pytest.param((1,), (True, False), id="too weak for the property"),
        pytest.param((0, 1, 2), (False, True), id="false at the start"),
        pytest.param((0, 1, 3), (False, True), id="not kept by a step"),
    ],
)
def test_only_the_whole_invariant_passes(prover, places, expected):
    assert judged(prover, invariant(prover, *places)) == expected


def test_an_invariant_must_hold_at_each_head(prover):
    for head in prover.graph.heads:
        assert not all(judged(prover, invariant(prover, 0, 1) | {head: []}))


def test_an_invariant_may_speak_only_of_the_state(prover):
    stranger = at_most(Sum.of(prover.graph.values.symbol("int")), Sum.of(0))
    for guard in (stranger, negate(stranger)):
        formulas = {head: [*given, guard] for head, given in invariant(prover, 0, 1).items()}
        assert not judged(prover, formulas)[0]


def test_a_search_that_drops_nothing_proves_nothing_false(prover, monkeypatch):
    monkeypatch.setattr(Houdini, "_broken", lambda *_: set())
    monkeypatch.setattr(Houdini, "support", lambda houdini, _: houdini.inductive)
    false = prover.problem.query.properties[2]
    assert prover.prove(TURNS[0], [false], prover.budget) == {}
    assert any(candidate.text == "not (seen(_))" for candidate in prover.houdini.inductive[prover.graph.heads[0]])
