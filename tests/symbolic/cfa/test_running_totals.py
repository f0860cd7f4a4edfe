"""`count` and `sum` over what a loop piles up, for any number of rounds."""

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.support import PATIENCE

SPEC = """agent me. input most: 1..1000.
message ask(From, To, Key: text, Amount: 1..*). message paid(From, To, Key: text, Amount: decimal in 0..*).
message order(From, To, Order: {prices: list of 0..9, tip?: int}).
message refund(From, To, Key, Amount). message bye(From, To).
local hold(_, _), free(_).
hold(K, N) causes held(K, N). free(K) causes -held(K, N) if held(K, N).
is_free(K) :- not held(K, _).
"""
ASK, REFUND = "ask(ann, self, K, A)", "refund(self, psp, K, A)"
REFUNDED, PAID = "sum {R : done(refund(self, psp, K, R))}", "sum {P : done(paid(psp, self, K, P))}"


def served(arms, *claims):
    loop = " | ".join([*[f"{arm}; go" for arm in arms], "bye(ann, self)"])
    theory = load_text(f"{SPEC} go is {loop}. query q: do go {' '.join(claims)}.")
    return theory, theory.query()


def answers(arms, *claims):
    return [each.verdict for each in verify(*served(arms, *claims), timeout=PATIENCE).properties[1:]]


@pytest.mark.slow
def test_refunds_stay_within_what_was_paid_for_each_order_and_for_all():
    arms = ["paid(psp, self, _, _)", f"{ASK}; if {REFUNDED} + A <= {PAID} then {REFUND} end"]
    each = f"always done(refund(self, psp, K, _)) implies {REFUNDED}"
    overall = f"always {REFUNDED} <= {PAID}".replace("K", "_")
    assert answers(arms, f"{each} <= {PAID}", f"{each} < {PAID}", overall) == ["holds", "fails", "holds"]


def test_equal_events_each_count():
    arms = [f"{ASK}; if count {{done({REFUND})}} < 2 then {REFUND} end"]
    claims = [f"never done({REFUND}), count {{done({REFUND})}} > {n}" for n in (1, 2)]
    assert answers(arms, *claims) == ["fails", "holds"]


def test_a_fact_that_is_dropped_leaves_the_total():
    total = "sum {N : held(_, N)}"
    arms = [f"{ASK}; if is_free(K), {total} + A <= $most then hold(K, A) else free(K) end"]
    assert answers(arms, f"always {total} <= $most", f"never done(free(_)), {total} = 0") == ["holds", "fails"]


def test_a_count_of_two_stands_for_two_different_facts():
    arms = [f"{ASK}; hold(K, A); if count {{held(K, _)}} >= 2 then {REFUND} end"]
    assert answers(arms, "before refund(self, psp, K, _): held(K, X), held(K, Y), X != Y") == ["holds"]


def test_a_total_goes_through_the_list_in_each_message():
    total = "sum {P : done(order(ann, self, O)), P in O.prices}"
    twice = f"never count {{done(order(ann, self, _))}} = 1, {total} = 18"
    assert answers(["order(ann, self, _)"], f"always {total} >= 0", twice) == ["holds", "fails"]


def test_a_total_that_cannot_be_kept_up_is_the_same_until_it_is_touched():
    recent = "count {done(refund(self, psp, K, R)), R > A}"
    arms = [f"{ASK}; if {recent} < 2 then {REFUND} end"]
    assert answers(arms, f"before {REFUND}: {recent} < 2", f"before {REFUND}: {recent} < 1") == ["holds", "fails"]


def test_an_error_under_such_a_total_is_still_found():
    arm = (
        "order(ann, self, _) | " + f"{ASK}; if sum {{O.tip : done(order(ann, self, O)), O.tip != A}} > 0 then skip end"
    )
    with pytest.raises(DylogError, match="`null`"):
        answers([f"({arm})"])


def test_a_rule_with_a_negation_is_not_asked_to_find_the_key():
    total = "count {is_free(K), done(refund(self, psp, K, _))}"
    arms = [f'hold("a", 1); {ASK}; {REFUND}']
    assert answers(arms, f"never done(refund(self, psp, K, _)), {total} > 0") == ["fails"]


def test_a_key_that_is_null_counts_the_records_that_lack_the_field():
    claim = "never done(order(ann, self, O)), O.tip = null, count {done(order(ann, self, {tip: O.tip}))} > 1"
    assert answers(["order(ann, self, _)"], claim) == ["fails"]


@pytest.mark.slow
def test_totals_that_differ_in_a_blank_are_kept_apart():
    total = "count {done(refund(self, psp, K, R)) or done(refund(self, psp, a, R))}"
    assert answers(["refund(self, psp, a, 1)"], f"always {total} = {total.replace('K', '_')}") == ["fails"]


def test_a_plan_tests_the_sum_that_it_must_keep_within_a_limit():
    limit = "sum {R : done(refund(self, psp, _, R))}"
    claims = f"always {limit} <= $most", "sometimes done(refund(self, psp, _, _))"
    plan = find_plan(*served([f"{ASK}; ({REFUND} | skip)"], *claims), PATIENCE).plan
    assert [each.span.text for each in plan.graph.conditions()] == [
        "not sum {R : done(refund(me, psp, _, R))} + A <= $most"
    ]
