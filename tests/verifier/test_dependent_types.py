"""Types of records, lists and maps that mention an input or a variable."""

import pytest

from tests.support import verdict

SPEC = """agent me. input most: 0..3. input card: text. input side: [left, right].
message get(From, To, What). message say(From, To, What).
local look(_). look(R) senses saw(R: {card: [$card], size: 0..$most}).
"""


@pytest.mark.parametrize(
    ("kind", "secret"),
    [
        ("{size: 0..$most}", "$most"),
        ("{size?: 1..$most}", "$most"),
        ("{box: {price: decimal in 0..$most}} or null", "$most"),
        ("list of 1..$most", "$most"),
        ("map of 0..$most", "$most"),
        ("list of [$card]", "$card"),
        ("{side: [$side, middle]}", "$side"),
    ],
)
def test_what_a_peer_can_send_shows_the_bounds_inside_its_type(kind, secret):
    assert verdict(SPEC, f"get(ann, self, _: {kind})", f"hides {secret} from ann").verdict == "fails"


@pytest.mark.parametrize(("bound", "expected"), [("X <= $most", "holds"), ("X < $most", "fails")])
def test_the_items_of_a_list_keep_to_such_bounds(bound, expected):
    program = "get(ann, self, L: list of 0..$most); for X in L do say(self, bob, X) end"
    assert verdict(SPEC, program, f"before say(self, _, X): {bound}").verdict == expected


@pytest.mark.parametrize(
    ("step", "sent", "expected"),
    [
        ("get(ann, self, R: [$card] or null)", "R", "fails"),
        ("get(ann, self, R: {card: [$card], note: text})", "R.card", "fails"),
        ("get(ann, self, R: {card: [$card], note: text})", "R.note", "holds"),
        ('get(ann, self, R: {all?: list of {card: [$card, "none"]}})', "R.all[0].card", "fails"),
        ("get(ann, self, R: map of [$card])", "R.first", "fails"),
        ("look(R)", "R.card", "fails"),
        ("look(R)", "R.size", "holds"),
    ],
)
def test_a_listed_value_has_its_origins_wherever_the_type_lists_it(step, sent, expected):
    assert verdict(SPEC, f"{step}; say(self, bob, {sent})", "never learns(bob, $card)").verdict == expected
