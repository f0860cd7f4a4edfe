"""Values at which a proof and a run could part: empty ranges, `self` as a party, and errors that few values meet."""

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct
from planner.model.results import Engine
from planner.runtime.core.plan_runner import PlanRunner
from planner.symbolic.cfa import builder
from planner.symbolic.solver.budget import Budget
from tests.support import PATIENCE
from tests.verifier.composition.composing import compose, faults

LAWS = """
input n: 0..2. input who: [me, bob]. input door: [front, back].
message offer(From, To, P). message refer(From, To, Who). message vouch(From, To). message note(From, To, What).
local look(_), weigh(_, _), work(_).
vouch(self, _) causes self_vouched.
look(front) senses bell. look(_) senses open.
weigh(Most, W) senses weight(W: 1..Most).
initially price(3).
cheap :- price(P), P < 10.
label(front).
broken :- label(L), L > 0.
work(1) causes total(L + 1) if label(L).
haggle(Last) is offer(shop, self, P: 1..Last - 1); if P > $n then note(self, shop, no); haggle(P) end.
"""


def theory_of(query, more=""):
    return load_text(f"agent me. {LAWS} {more} query q: do {query}.")


def report(query, more=""):
    theory = theory_of(query, more)
    return verify(theory, theory.query(), timeout=PATIENCE, engine=Engine.SYMBOLIC)


def planning(query):
    theory = theory_of(query)
    return find_plan(theory, theory.query(), PATIENCE, engine=Engine.SYMBOLIC)


@pytest.mark.parametrize(
    ("program", "pattern"),
    [
        ("offer(shop, self, P: 1..$n)", "offer(shop, me, P: 1..0)"),
        ("haggle(9)", "offer(shop, me, P: 1..0)"),
        ("weigh($n, W)", "weight(W: 1..0)"),
        ("offer(shop, self, [P: 0..$n, P: 1..2])", "offer(shop, me, [P: 0..0, P: 1..2])"),
        ("offer(shop, self, P: 0..5); offer(shop, self, P: 1..5)", "offer(shop, me, 0: 1..5)"),
        ("vouch(Who: [$who], self)", "vouch(Who: [me], me)"),
    ],
)
def test_what_nothing_can_answer_is_a_dead_end(program, pattern):
    finishes = report(program).properties[0]
    assert finishes.verdict == "fails"
    assert [text for text, _ in finishes.run.notes if f"no answer can come that fits `{pattern}`" in text]
    assert planning(program).status == "none"


@pytest.mark.parametrize("way_out", ["after(5)", "note(self, shop, bye)", "skip"])
def test_another_option_is_a_way_out_of_it(way_out):
    query = f"(offer(shop, self, P: 1..$n) | {way_out}) sometimes done(offer(_, _, 2))"
    assert report(query).holds
    assert planning(query).status == "found"


@pytest.mark.parametrize(
    "program",
    [
        "vouch($who, self)",
        "refer(ann, self, Who: [me, bob]); vouch(Who, self)",
        "refer(ann, self, Who); vouch(Who, self)",
    ],
)
def test_a_sender_that_turns_out_to_be_self_sends(program):
    finishes, never = report(f"{program} never self_vouched").properties
    assert (finishes.verdict, never.verdict, never.run.events[-1].kind) == ("holds", "fails", "send")


@pytest.mark.parametrize(
    "program",
    [
        "vouch(Who, self); vouch(Who, self); offer(Who, self, P: int)",
        "vouch(Who: [me, bob], self); offer(Who, self, P: int)",
        "refer(ann, self, Who); if Who != self then vouch(Who, self); offer(Who, self, P: int) end",
    ],
)
def test_one_who_has_sent_or_is_tested_is_another_agent(program):
    assert report(f"{program} never self_vouched").holds


@pytest.mark.parametrize("named", ["?Who = $who", "refer(ann, self, Who: [me, bob])"])
def test_a_variable_in_the_place_of_an_agent_is_never_self(named):
    program = f"{named}; if Who = self, M[_] M[Who] pin then vouch(self, ann) end"
    assert report(f"{program} never self_vouched", "secret pin.").holds


def test_a_loop_up_to_a_small_input_is_not_unrolled_past_it(monkeypatch):
    monkeypatch.setattr(builder, "MAX_LOCATIONS", 50)
    theory = theory_of("for I in 1..$n do note(self, ann, I) end")
    assert builder.explore(builder.Problem(theory, theory.query()), Budget(PATIENCE)).heads


ERRORS = [
    ("look($door)", "$door = back", "two `senses` laws"),
    ("offer($who, self, P: int)", "$who != self", "can be me itself"),
    ("vouch(ann, $who)", "$who = self", "neither sent nor received"),
    ("work($n)", "$n != 1", "used as a number"),
    ("if $n = 1, broken then vouch(self, ann) end", "$n != 1", "used as a number"),
    ("if $n = 1 then vouch(ann, self); ?broken end", "$n != 1", "used as a number"),
    ("refer(ann, self, Who: [[], bob]); if $n = 1 then vouch(self, Who) end", "$n != 1", "not a list"),
]


@pytest.mark.parametrize(("program", "safe", "error"), ERRORS)
def test_an_error_counts_just_if_some_run_meets_it(program, safe, error):
    for answer in (report, planning):
        with pytest.raises(DylogError, match=error):
            answer(program)
    assert report(f"if {safe} then {program} end").holds
    assert planning(f"if {safe} then {program} end").status == "found"


@pytest.mark.parametrize(("program", "safe", "error"), ERRORS)
def test_so_it_does_with_a_peer(program, safe, error):
    peer = "query q: do note(me, self, hi)."
    with pytest.raises(DylogError, match=error):
        compose(LAWS, me=f"query q: do {program}; note(self, cy, hi).", cy=peer)
    assert not faults(
        compose(LAWS, me=f"query q: do if {safe} then {program} end; note(self, cy, hi).", cy=peer).properties
    )


def test_a_wait_that_nothing_can_answer_is_a_dead_end_with_a_peer_too():
    roles = {
        "me": "query q: do offer(shop, self, P: 1..$n); note(self, cy, hi).",
        "cy": "query q: do note(me, self, _).",
    }
    assert "finishes" in faults(compose(LAWS, **roles).properties)


def test_a_peer_may_send_the_name_of_a_private_rule_and_it_is_passed_on():
    runner = PlanRunner(
        planning("?cheap; note(ann, self, X); note(self, bob, X)").plan,
        {"n": 0, "who": Struct("bob"), "door": Struct("back")},
    )
    move = runner.move(runner.first, Struct("note", tuple(map(Struct, ["ann", "me", "cheap"]))))
    assert (move.position.kind, str(move.position.term)) == ("send", "note(me, bob, cheap)")


def test_the_spec_itself_may_not_put_one_in_a_message():
    with pytest.raises(DylogError, match="cannot go in a message"):
        report("tell_bob(cheap)", "tell_bob(X) is note(self, bob, X).")


def test_an_untyped_party_is_taken_on_trust_unless_it_came_as_a_sender():
    def trusted(found):
        return [item.message for item in found.assumptions if "has no type" in item.message]

    relay, expected = "refer(ann, self, Who); vouch(self, Who)", "`Who` in `refer` has no type, and is taken to be"
    composed = compose(LAWS, me=f"query q: do {relay}.", cy="query q: do skip.")
    for found in (report(relay), planning(relay).report, composed):
        assert trusted(found) == [f"{expected} one agent, and not a list"]
    assert trusted(report("vouch(Who, self); vouch(self, Who)")) == []


@pytest.mark.parametrize(
    ("outcomes", "never", "sometimes"),
    [
        ("at(X: 1..2, a) | at(1, X: [a, b])", "done(find(a))", "done(find(b))"),
        ("at(X: 1..2) | at(X: 3..4) | at(0)", "done(find(0))", "done(find(3))"),
        ("at($n, X: 1..900) | at($n, 0)", "done(find(0))", "at(_, 0)"),
        ("at($n, 0) | at($n, X: 0..900)", "at(_, 0), not done(find(0))", "done(find(0))"),
        ("at(Y: int) | at(X: 1..900)", "at(7), not done(find(7))", "at(0), not done(find(0))"),
        ("at(X: 1..500, Y: int) | at(Y: 400..900, X: int)", "at(450, 1), done(find(1))", "at(550, 1), done(find(1))"),
    ],
)
def test_an_action_is_filled_in_by_the_outcome_that_came(outcomes, never, sometimes):
    laws = f"local find(_). find(X) senses {outcomes}."
    assert report(f"find(X) never {never} sometimes {sometimes}", laws).holds
    composed = compose(
        LAWS + laws, me=f"query q: do find(X) never {never} sometimes {sometimes}.", cy="query q: do skip."
    )
    assert composed.holds


TYPED = """message page(From, To, Body: {n: 1..2, s?: text}). message stock(From, To, Counts: map of 5..9).
message pair(From, To, A: int or null, B: text).
message reply(From, To, Status: 200..299, Body: int). message reply(From, To, Status: 100..599, Body)."""


@pytest.mark.parametrize(
    ("wait", "expected"),
    [
        ("page(shop, self, R: {n: 5..6})", "fails"),
        ("page(shop, self, R: {n: $n + 1..6})", "fails"),
        ("page(shop, self, R: {n: $n..6})", "holds"),
        ("page(shop, self, R: {n: int, s: int})", "fails"),
        ("page(shop, self, R: {n: int, s?: int})", "holds"),
        ("stock(shop, self, R: {tea: int})", "holds"),
        ("stock(shop, self, R: {tea: 1..4})", "fails"),
        ("pair(shop, self, A: text or null, _)", "holds"),
        ("offer(shop, self, [R: {n: int}, R: {s: text}])", "holds"),
        ("offer(shop, self, [R: {n: int}, R: {n: text}])", "fails"),
        ("pair(shop, self, A, A)", "unknown"),
        ("page(shop, self, {n: A, s: A})", "unknown"),
        ("reply(shop, self, S: [200, 201], B: text)", "unknown"),
        ("reply(shop, self, S: 200..300, B: text)", "holds"),
        ("(pair(shop, self, A, A) | after(5))", "holds"),
    ],
)
def test_a_wait_finishes_only_if_a_message_fits_all_its_types(wait, expected):
    assert report(f"{wait} terminates", TYPED).properties[0].verdict == expected
