"""What `count` and `sum` mean, on known values and on lists that a peer picks."""

import pytest

from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.support import verdict

SPEC = """agent me. input card: 1..9.
type line = {price: decimal in 0..*, tip?: decimal, tags: list of text}.
message pay(From, To, Amount). message show(From, To, What).
message order(From, To, Lines: list of line). message stock(From, To, Items: map of int).
local keep(_). keep(X) causes kept(X).
price(a, 2). price(b, 2). price(b, 2). price(c, 0.5).
has_price(Lines, P) :- L in Lines, P = L.price.
"""
PAID = "pay(self, psp, 5); pay(self, psp, 5); pay(self, ann, 0.25); keep(1); keep(1); keep(2)"
ORDER, SHOWN = "order(ann, self, Lines)", "done(order(ann, self, Lines))"


@pytest.mark.parametrize(
    ("total", "value"),
    [
        ("count {done(pay(self, _, _))}", "3"),
        ("sum {A : done(pay(self, _, A))}", "10.25"),
        ("count {done(pay(self, psp, _)) or done(pay(self, _, 5))}", "2"),
        ("count {done(pay(self, psp, _)), done(keep(_))}", "6"),
        ("count {done(show(self, _, _))}", "0"),
        ("count {kept(_)}", "2"),
        ("count {kept(X) or kept(X)}", "2"),
        ("count {kept(X), not done(pay(self, _, X))}", "2"),
        ("sum {P : price(_, P)}", "4.5"),
        ("sum {X : X in [3, 3, 4]}", "10"),
        ("count {3 in [3, 3, 4]}", "2"),
        ("count {X in 1..4, X != 2}", "3"),
        ("count {G = [[1, 1], [1]], X in G[_]}", "3"),
        ("count {G = [7, 7, 8], G[_] = 7}", "2"),
        ("sum {G[K] : G = {a: 2, b: 2, c: null}, G[K] > 0}", "4"),
        ("sum {N : kept(X), N = count {done(keep(X))}}", "3"),
    ],
)
def test_each_occurrence_and_each_place_is_a_solution(total, value):
    assert verdict(SPEC, PAID, f"goal {total} = {value}").verdict == "holds"


@pytest.mark.parametrize(
    ("condition", "answer"),
    [
        ("sum {L.price : L in Lines} < 0", "holds"),
        ("count {L in Lines, L.price > 5} > count {_ in Lines}", "holds"),
        ("count {L in Lines, L.price > 5} > 0, not (K in Lines, K.price > 5)", "holds"),
        ("K in Lines, K.price > sum {L.price : L in Lines}", "holds"),
        ("count {L in Lines, (L.price > 1 or L.price > 2)} > count {Lines[I] != null}", "holds"),
        ("count {L in Lines, L.price = 3} > 1", "fails"),
        ("Lines = [A, C], A = C, sum {L.price : L in Lines} > A.price", "fails"),
        ("sum {L.tip : L in Lines, L.tip != null} < 0", "fails"),
        ("count {L in Lines, _ in L.tags} > count {_ in Lines}", "fails"),
        ("count {has_price(Lines, _)} > 1", "unknown"),
    ],
)
def test_a_sum_over_a_list_of_unknown_length(condition, answer):
    assert verdict(SPEC, ORDER, f"never {SHOWN}, {condition}").verdict == answer


def test_a_list_that_may_be_kept_twice_is_gone_through_once():
    twice = f"{ORDER}; order(bob, self, More); ?Lines = More or true; keep(Lines); keep(More)"
    both = f"never {SHOWN}, done(order(bob, self, Lines)), kept(_), count {{kept(X), _ in X}} = 1"
    assert verdict(SPEC, twice, both).verdict == "fails"


def test_a_count_goes_through_the_keys_of_a_map():
    claim = "never done(stock(ann, self, S)), count {S[K] > 0} > 1"
    assert verdict(SPEC, "stock(ann, self, _)", claim).verdict == "fails"


def test_to_add_up_an_optional_number_is_an_error():
    with pytest.raises(DylogError, match="`null`"):
        verdict(SPEC, ORDER, f"never {SHOWN}, sum {{L.tip : L in Lines}} < 0")


@pytest.mark.parametrize(
    ("total", "claim", "answer"),
    [
        ("sum {A : done(pay(self, psp, A))}", "never learns(ann, $card)", "fails"),
        ("sum {A : done(pay(self, bob, A))}", "never learns(ann, $card)", "holds"),
        ("count {done(pay(self, psp, $card))}", "never learns(ann, $card)", "fails"),
        ("count {done(pay(self, psp, _))}", "hides $card from ann", "holds"),
        ("count {done(pay(self, psp, A)), A > 4}", "hides $card from ann", "fails"),
    ],
)
def test_a_total_derives_from_its_amounts(total, claim, answer):
    assert verdict(SPEC, f"pay(self, psp, $card); ?T = {total}; show(self, ann, T)", claim).verdict == answer


def test_a_sum_derives_from_the_items_of_a_list():
    program = f"{ORDER}; ?T = sum {{L.price : done(order(ann, self, All)), L in All}}; show(self, bob, T)"
    assert verdict(SPEC, program, f"never {SHOWN}, learns(bob, Lines)").verdict == "fails"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query q: do pay(self, psp, count {kept(_)}).", "cannot be worked out here"),
        ("query q: do skip goal most {X : kept(X)} = 1.", "cannot stand before these braces"),
        ("query q: do skip goal sum {Y : kept(X)} = 1.", "`Y`"),
        ("query q: do skip goal count {kept(X)} = 1, X > 1.", "first met under `count`"),
        ("query q: do skip goal count {done(_)} = 1.", "known kind"),
        ("query q: do skip goal count {B[self] done(pay(self, psp, _))} = 1.", "would count once"),
        ("odd(N) :- N = count {odd(_)}.", "depends on its own negation"),
    ],
)
def test_a_misused_total_is_an_error(text, message):
    with pytest.raises(DylogError, match=message):
        load_text(SPEC + text)
