"""What a slice and a summary of a list leave out, and what they must keep. Random specs are in tests/differential."""

import pytest

from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.prover.game.winning_regions import Game
from planner.prover.prove import Prover, _why_inexact
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.slicing import ANYTHING, Slicer
from planner.symbolic.solver.budget import Budget
from planner.verifier.counterexample_search import CounterexampleSearch

WORDS = """agent me. input key: text.
message add(From, To, X). message send(From, To, X). message stop(From, To). message ok(From, To).
ok(self, _) causes sent.
"""


def verdicts(text):
    theory = load_text(WORDS + text)
    return [verdict.verdict for verdict in verify(theory, theory.query(), timeout=120).properties]


def cone(text):
    theory = load_text(WORDS + text)
    return Slicer(theory, theory.query()).cone(theory.query().properties)


@pytest.mark.parametrize(
    ("law", "is_kept"),
    [
        ("ok(self, _) causes other(X) if seen(X).", False),
        ("ok(self, _) causes sent if seen(1).", True),
        ("ok(self, _) causes other(X + 1) if seen(X).", True),
        ("ok(self, _) causes other(X), -other(2) if seen(X).", True),
        ("ok(self, _) possible if not seen(1).", True),
        ("tell ok(self, _) if fine. fine :- not seen(1).", True),
        ("stop(self, _) possible if seen(1).", False),
    ],
)
def test_a_fluent_is_kept_if_it_can_block_fault_or_show(law, is_kept):
    program = "add(_, self, X) causes seen(X). query q: do add(bob, self, X: int); ok(self, bob) never sent."
    assert (("seen", 1) in cone(f"{law} {program}")) == is_kept


def test_a_variable_as_a_condition_keeps_everything():
    assert ANYTHING in cone("query q: do add(bob, self, X: [sent, -sent]); ?X; ok(self, bob).")


def test_an_error_in_a_law_that_nothing_reads_is_reported():
    with pytest.raises(DylogError, match="contradict each other"):
        verdicts("""add(_, self, X) causes seen(X). ok(self, _) causes other(X), -other(2) if seen(X).
            query q: do add(bob, self, X: int); ok(self, bob) sometimes sent.""")


def test_a_property_that_cannot_be_decided_spoils_no_other():
    assert verdicts("""go is add(Who, self, X: int); send(self, Who, X); go | stop(bob, self); ok(self, bob).
        query q: do go sometimes sent never done(add(A, self, X)), learns(B, X), A != B.""")[:2] == ["holds", "holds"]


def collecting(last, item="X"):
    return f"go(L) is add(bob, self, X: text); go([{item} | L]) | stop(bob, self); {last}. query q: do go([])"


def test_a_list_that_grows_for_ever_keeps_its_flows():
    secrecy = "never learns(ann, $key) never learns(bob, $key)."
    assert verdicts(f"{collecting('send(self, ann, L)')} {secrecy}") == ["holds", "holds", "holds"]
    late = "go(L) is add(bob, self, X: text); go([X | L]) | ok(bob, self); go([$key | L]) | send(self, ann, L)."
    assert verdicts(f"{late} query q: do go([]) {secrecy}") == ["holds", "fails", "holds"]


@pytest.mark.parametrize(
    "test", ['"a" in L, "b" in L, "c" in L, "d" in L', "L = [_, _, _, _]", 'L = ["a", "b", "c", "d"]']
)
def test_what_only_a_long_list_does_is_not_ruled_out(test):
    assert verdicts(f"{collecting(f'if {test} then ok(self, ann) end')} never sent.")[1] == "fails"


@pytest.mark.slow
def test_a_bounded_list_is_taken_apart():
    program = """go(N, L) is if N > 0 then add(bob, self, X: 1..9); go(N - 1, [X | L])
            else for Y in L do send(self, ann, Y) end end."""
    assert verdicts(f"{program} query q: do go(9, []) never done(send(self, ann, 10)).") == ["holds", "holds"]


def test_no_plan_is_written_that_tests_what_a_summary_leaves_open():
    program = """go(L) is add(bob, self, X: int); go([X | L])
        | stop(bob, self); if 1 in L, 2 in L, 3 in L then go(L) end."""
    theory, budget = load_text(f"{WORDS} {program} query q: do go([]) never sent."), Budget(120)
    prover = Prover(theory, theory.query(), budget, lambda plan: verify(theory, theory.query(), plan))
    game = Game(prover.graph(), prover.problem.query, budget)
    assert prover.candidates.of(game, game.choices()) is None
    assert "would have to read" in prover.candidates.rejection


@pytest.mark.slow
def test_a_summary_does_not_answer_alike_for_all_the_facts_of_a_loop(monkeypatch):
    monkeypatch.setattr("planner.symbolic.cfa.builder.MAX_TERM_DEPTH", 12)  # gives up on the exact lists sooner
    monkeypatch.setattr("planner.verifier.safety._HORIZONS", (6,))
    program = """send(_, self, K) causes open(K).
        send(self, _, L) causes shipped(K) if open(K), K in L.
        go(L) is add(bob, self, [X: int, Y: int, Z: int]); go([X, Y, Z | L])
            | send(bob, self, K: int); go(L) | send(self, ann, L)."""
    assert verdicts(f"{program} query q: do go([]) never shipped(_), open(K), not shipped(K).")[1] == "fails"


def test_an_unknown_answer_names_the_list_that_the_loop_builds():
    program = "go(L) is add(bob, self, X: 1..9); go([X | L]) | stop(bob, self); if 0 in L then ok(self, ann) end."
    theory, budget = load_text(f"{WORDS} {program} query q: do go([]) never sent."), Budget(120)
    problem = Problem(theory, theory.query())
    graph = explore(problem, budget)
    assert "builds a list" in _why_inexact(graph)
    assert "builds a list" in CounterexampleSearch(problem, graph, budget).spurious
