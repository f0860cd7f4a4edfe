"""Loops that keep facts about unbounded keys: what is proved of them, lemmas, and what an `unknown` shows."""

import pytest

from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.results import Report, Verdict
from planner.rendering.json import report_record
from planner.rendering.terminal.verdicts import report_lines
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from planner.verifier import swarm
from planner.verifier.induction import TURNS, InductiveProver
from tests.support import PATIENCE, verdict

SPEC = """
agent me.
input card: text.
message put(From, To, Key, Value). message get(From, To, Key). message value(From, To, Key, Value).
message wipe(From, To, Value). message bye(From, To). message show(From, To, What).
local store(_, _), count(_), stamp(_).
initially hits(_, 0).
store(K, V) causes has(K, V).
wipe(_, self, V) causes -has(K, W), gone(K) if has(K, W), W <= V.
count(K) causes hits(K, N + 1), -hits(K, N) if hits(K, N).
stamp(N) causes row(N), seat(3 * N + 7).
once is bye(ann, self)
    | put(ann, self, K: text, V: 1..99); if not has(K, _) then store(K, V) end; once
    | get(ann, self, K: text); if has(K, V) then value(self, ann, K, V) end; once.
wiping is bye(ann, self) | put(ann, self, K: text, V: 1..99); store(K, V); wiping | wipe(ann, self, V: 0..9); wiping.
stuck is bye(ann, self) | put(ann, self, K: text, V: 1..99); store(K, V); stuck
    | get(ann, self, K: text); if has(K, _) then ?has(K, V); value(self, ann, K, V) end; ?not has(K, 7); stuck.
limited is bye(ann, self) | get(ann, self, K: text); if hits(K, N), N < 3 then count(K) end; limited.
vault(Who) is bye(ann, self) | put(ann, self, K: text, V: int); store(K, V); vault(Who)
    | show(ann, self, yes); store("card", $card); vault(Who)
    | get(bob, self, K: text); if has(K, V), K != Who then show(self, bob, V) end; vault(Who).
lockers is bye(ann, self) | put(ann, self, K: text, V: int); if not has(K, _) then store(K, V) end; lockers
    | get(ann, self, K: text); if has(K, V) then value(self, bob, K, V); show(self, eve, K) end; lockers.
guarded(Bar) is ?not has(_, Bar); bye(ann, self) | put(ann, self, K: text, V: 1..99); store(K, V); guarded(Bar).
seats(Next) is bye(ann, self) | get(ann, self, a); stamp(Next); seats(Next + 1).
"""
APART = "never seat(S), row(N), S = 3 * N + 8"


@pytest.mark.parametrize(
    ("program", "prop", "expected"),
    [
        ("once", "never done(value(self, ann, K, V)), done(value(self, ann, K, W)), V != W", "holds"),
        ("once", "goal done(value(self, ann, K, _)) implies done(put(ann, self, K, _))", "holds"),
        ("once", "sometimes has(K, V), has(K, W), V != W", "fails"),
        ("once", "never done(value(self, ann, K, V)), done(value(self, ann, J, V)), J != K", "fails"),
        ("wiping", "never -has(_, V), V > 9", "holds"),
        ("wiping", "never gone(K), gone(J), J != K, not done(wipe(_, _, 1))", "fails"),
        ("limited", "never done(get(ann, self, K)), hits(K, N), N > 3", "holds"),
        ("limited", "never done(get(ann, self, K)), hits(K, 3)", "fails"),
        ('vault("card")', "never learns(bob, $card)", "holds"),
        ('vault("pin")', "never learns(bob, $card)", "fails"),
        ("lockers", "never done(put(ann, self, _, V)), learns(eve, V)", "holds"),
        ("lockers", "never done(put(ann, self, _, V)), learns(bob, V)", "fails"),
    ],
)
def test_verdict(program, prop, expected):
    assert verdict(SPEC, program, prop).verdict == expected


def report(query, spec=SPEC):
    theory = load_text(f"{spec}\nquery main: do {query}.")
    return verify(theory, theory.query(), timeout=PATIENCE)


def test_finishes_is_proved_and_refuted():
    assert [report(program).verdict for program in ("once", "stuck")] == ["holds", "fails"]


def test_an_error_that_takes_several_facts_is_raised():
    spec = SPEC + "store(K, _) causes level(K, V + 1), -level(K, V) if has(K, V)."
    with pytest.raises(DylogError, match="contradict each other"):
        report("wiping", spec)


def test_the_invariant_is_in_the_words_of_the_spec_and_serves_as_lemmas():
    prop = "never done(value(self, ann, K, V)), done(value(self, ann, K, W)), V != W"
    clauses = [clause["text"] for clause in report_record(report(f"once {prop}"))["properties"][1]["invariant"]]
    assert "done(value(self, ann, K1, V1)) implies has(K1, V1)" in clauses
    assert report(f"once {prop} {' '.join(f'lemma {clause}' for clause in clauses)}").holds


def after_first_turn(query, **options):
    """A prover that has tried only the shortest candidates, and what has become of the query's property."""
    theory, budget = load_text(f"{SPEC}\nquery main: do {query}."), Budget(PATIENCE)
    problem, prop = Problem(theory, theory.query(), sliced=True, **options), theory.query().properties[1]
    prover = InductiveProver(problem, explore(problem, budget, relational=True), [prop], budget)
    return prover, prover.prove(TURNS[0], [prop], budget).get(prop) or prover.explain(prop)


def first_turn(query, **options):
    return after_first_turn(query, **options)[1]


@pytest.mark.parametrize(("program", "expected"), [("once", True), ("guarded(100)", True), ("guarded(7)", False)])
def test_an_end_stays_in_reach_unless_some_fact_bars_it(program, expected):
    assert after_first_turn(f"{program} never has(_, 0)")[0].is_nonblocking() is expected


def test_a_lemma_gives_the_proof_that_was_missing():
    assert first_turn(f"seats(0) {APART}").doubt
    assert first_turn(f"seats(0) {APART} lemma seat(S) implies S mod 3 = 1").is_ruled_out


def test_a_false_lemma_is_not_assumed_and_the_doubt_comes_with_a_state():
    found = first_turn(f"seats(0) {APART} lemma not seat(_)")
    assert "not proved either: the lemma at" in found.doubt
    assert any(fact.startswith(("seat(", "row(")) for fact in found.induction.state)
    assert found.induction.steps[-1].startswith("stamp(")
    shown = Report("main", (Verdict(APART, "unknown", reason=found.doubt, induction=found.induction),))
    assert report_record(shown)["properties"][0]["induction"]["state"] == list(found.induction.state)
    assert set(found.induction.state) <= {line.strip() for line in report_lines(shown)}


@pytest.mark.slow
def test_a_lemma_may_speak_of_the_programs_variables():
    query = "seats(0) never seat(S), S > 7, not seat(S - 3)"
    assert first_turn(query).doubt
    assert first_turn(f"{query} lemma Next = 0 or seat(3 * Next + 4)").is_ruled_out


def test_merged_receptions_prove_nothing_that_needs_an_agent_to_learn():
    """It is false with two values, of which one is sent. With both as one origin it would hold."""
    prop = "always (done(put(ann, self, _, V)), done(value(self, bob, _, _))) implies learns(bob, V)"
    assert first_turn(f"lockers {prop}", merges_receptions=True).doubt


def test_random_runs_pass_a_limit_that_takes_many_facts_and_are_cut_down():
    theory = load_text(f"{SPEC}\nquery main: do seats(0) never row(9) never row(-1).")
    _, passed, kept = theory.query().properties
    found = swarm.search(Problem(theory, theory.query()), [passed, kept], Budget(PATIENCE))
    assert list(found) == [passed]
    assert len(found[passed].run.events) == 20


def test_lemma_is_still_a_name():
    spec = "agent me. local prove(_). prove(X) causes lemma, lemma(X). lemma(lemma, lemma)."
    assert report("prove(lemma) goal lemma, lemma(lemma), lemma(lemma, _) lemma lemma", spec).holds


def test_a_run_that_mixes_equal_values_of_two_origins_is_not_ruled_out():
    filling = "put(ann, self, K: int, V: int); store(K, V) | put(bob, self, K: int, V: int); store(K, V)"
    program = f"""while not done(bye(ann, self)) do {filling} | bye(ann, self) end;
        if has(_, X) then show(self, spy, X); show(self, log, X) end"""
    mixed = "done(show(self, spy, X)), came_from(ann, X), done(show(self, log, Y)), came_from(bob, Y)"
    found = first_turn(f"{program} never {mixed} lemma not (has(_, V), came_from(ann, V), came_from(bob, V))")
    assert not found.is_ruled_out


@pytest.mark.slow
def test_a_run_that_is_steered_by_one_origin_and_leaks_another_is_not_ruled_out():
    filling = "put(ann, self, K: int, V: text); store(K, V) | get(ann, self, K: int); store(K, $card)"
    program = f"""while not done(bye(ann, self)) do {filling} | bye(ann, self) end;
        if has(_, X) then show(self, log, X); if not learns(log, $card) then show(self, spy, X) end end"""
    assert verdict(SPEC, program, "never learns(spy, $card)").verdict == "fails"


def test_a_short_leak_of_a_stored_value_waits_for_no_proof(monkeypatch):
    spec = """
    agent me.
    message put(From, To, Key, Value). message get(From, To, Key).
    message value(From, To, Value). message bye(From, To).
    put(_, self, K, V) causes has(K, V).
    serve is bye(ann, self) | put(W: [ann, bob], self, K: int, V: int); serve
        | get(W: [ann, bob], self, K: int); if has(K, V) then value(self, W, V) end; serve.
    """
    prove = InductiveProver.prove

    def only_finishes(self, turn, props, budget):
        assert [prop.kind for prop in props] == ["finishes"]
        return prove(self, turn, props, budget)

    monkeypatch.setattr(InductiveProver, "prove", only_finishes)
    assert verdict(spec, "serve", "never done(put(ann, self, _, V)), learns(bob, V)").verdict == "fails"


DRAWING = """
agent me.
message go(From, To). message bye(From, To). message show(From, To, Text). message prove(From, To, Text).
local random(_).
random(Text) senses drawn(Text: text).
apart is bye(ann, self) | go(ann, self); random(A); random(B); show(self, web, A); prove(self, bank, B); apart.
same is bye(ann, self) | go(ann, self); random(A); show(self, web, A); prove(self, bank, A); same.
next(A) is bye(ann, self) | go(ann, self); random(B); show(self, web, A); prove(self, bank, B); next(B).
"""


@pytest.mark.parametrize(
    ("program", "expected"), [("apart", "holds"), ("same", "fails"), ("random(A); next(A)", "fails")]
)
def test_each_sensing_step_of_a_loop_is_an_origin_of_its_own(program, expected):
    assert verdict(DRAWING, program, "never done(prove(self, bank, X)), learns(web, X)").verdict == expected


def test_a_property_that_is_given_up_in_a_relation_keeps_its_own_reason():
    theory = load_text("""
    agent me. message put(From, To, N). message stop(From, To).
    initially round(0).
    put(_, self, X) causes has(X).
    put(_, self, _) causes round(N + 1), -round(N) if round(N).
    serve is put(ann, self, X: int); serve | stop(ann, self).
    query q: do serve never has(X), round(N), Z in 1..50000, Z = X + N.
    """)
    graph = explore(Problem(theory, theory.query()), Budget(PATIENCE), relational=True)
    reasons = [case.reason for at in graph.locations for case in at.undecided.values()]
    assert reasons
    assert all("`Z in …` would try each number" in reason for reason in reasons)


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("never learns(eve, $user.card)", "holds"),
        ('never learns(eve, $user."a.b")', "holds"),
        ("never learns(eve, $user)", "holds"),
        ("never learns(bob, $user.home.floor)", "fails"),
    ],
)
def test_an_invariant_tells_who_has_learnt_a_field_of_an_input(claim, expected):
    spec = """agent me. input user: {card: text, "a.b": text, home: {floor?: int}, items: list of {sku: text}}.
    message issue(From, To, Code). message redeem(From, To, Code). message out(From, To, What). message bye(From, To).
    issue(ops, self, C) causes known(C), open(C) if not known(C).
    out(self, till, C) causes -open(C), spent(C).
    use_up(C) is if spent(C) then out(self, eve, [$user, $user.items[0].sku])
        else out(self, till, C); out(self, bob, $user.home) end.
    serve is issue(ops, self, _: text); serve | bye(ops, self)
        | redeem(web, self, C: text); if open(C) then use_up(C) end; serve."""
    assert verdict(spec, "serve", claim).verdict == expected
