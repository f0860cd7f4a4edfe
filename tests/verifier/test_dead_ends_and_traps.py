"""What keeps a run from its end: a reply that is still awaited, or a loop that cannot be left."""

import pytest

import planner
from planner.language import load_text
from planner.prover.residual.plan import residual_plan
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.invariants.escapes import can_always_end
from planner.symbolic.solver.budget import Budget
from tests.support import PATIENCE

DEBTS = """
agent me.
message owes(From, To, Who: [ann, bob], Amount: int). message go(From, To). message ping(From, To).
owes(ops, self, W, A) causes debt(W, A).
partner(ann, bob). partner(bob, ann).
risky(W) :- debt(W, A), A > 100.
risky(W) :- partner(W, V), risky(V).
spin is ping(ops, self); spin.
serve is owes(ops, self, _, _); serve | go(ops, self); if risky(ann) then spin end.
query q: do serve.
"""
CHAIN = """
agent me.
message put(From, To, N: int).
put(ops, self, N) causes has(N).
serve is put(ops, self, _); if has(A), has(B), has(C), has(D), A < B, B < C, C < D then skip else serve end.
query q: do serve.
"""
QUOTE = """
agent me.
message ask(From, To). message quote(From, To, Price).
ask(self, courier) expects quote(courier, self, Price: 1..60).
query q: do ask(self, courier); %s.
"""


@pytest.mark.slow
def test_a_trap_behind_a_test_that_relations_cannot_express_leaves_no_plan():
    assert planner.plan(planner.load(text=DEBTS), timeout=PATIENCE).status == "none"


def test_a_large_condition_for_ending_is_not_taken_round_the_loop_again():
    theory, budget, asked = load_text(CHAIN), Budget(PATIENCE), []
    plan = residual_plan(theory, theory.query()).plan
    graph = explore(Problem(theory, theory.query(), plan), budget, relational=True)
    assert not can_always_end(graph, asked.append, budget)
    assert len(asked) == 2  # a third sweep would not end within any deadline


@pytest.mark.parametrize(
    ("wait", "has_hint"), [("quote(courier, self, _)", True), ("quote(shop, self, _)", False), ("skip", False)]
)
def test_a_wait_that_is_wider_than_the_expected_reply_gets_a_hint(wait, has_hint):
    finishes = planner.verify(planner.load(text=QUOTE % wait), timeout=PATIENCE).properties[0]
    assert finishes.verdict == "fails"
    assert any("does not fit the `expects` law" in note for note, _ in finishes.run.notes) is has_hint
