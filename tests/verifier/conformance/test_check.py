"""Logs held against a protocol."""

import json

import pytest

from planner.analysis.logs import conforms, read_log
from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.verifier.composition.composing import PATIENCE

BUYER = load_text("""
agent buyer. input budget: 0..100. input card: text.
message offer(From, To, Price). message pay(From, To, Price, Card). message decline(From, To). message paid(From, To).
think senses keen.
deal is
    offer(shop, self, P: int); think;
    if keen, P <= $budget then pay(self, bank, P + 1, $card); (paid(bank, self) | after(5))
    else decline(self, shop); (deal | skip)
    end.
query q: do deal.
""")
OFFER, NO, PAID = "offer(shop, buyer, {})", "decline(buyer, shop)", "paid(bank, buyer)"
PAY = "pay(buyer, bank, {}, $card)"

# The lines; the answer, and the line at which it departs.
LOGS = {
    "whole": ([OFFER.format(9), PAY.format(10), PAID], "conforms", None),
    "with a loop": ([OFFER.format(90), NO] * 8 + [OFFER.format(9), PAY.format(10), PAID], "conforms", None),
    "an unrecorded time-out": ([OFFER.format(9), PAY.format(10)], "conforms", None),
    "a late reply": ([OFFER.format(9), PAY.format(10), "after(5)", PAID], "conforms", None),
    "empty": ([], "unfinished", None),
    "cut short": ([OFFER.format(9)], "unfinished", None),
    "another amount": ([OFFER.format(9), PAY.format(11)], "departs", 2),
    "beyond every budget": ([OFFER.format(101), PAY.format(102)], "departs", 2),
    "two budgets": (
        [OFFER.format(5), "think -> keen", NO, OFFER.format(9), "think -> keen", PAY.format(10)],
        "departs",
        6,
    ),
    "against what was sensed": ([OFFER.format(9), "think -> -keen", PAY.format(10)], "departs", 3),
    "a recorded action left out": ([OFFER.format(9), "think -> -keen", NO, OFFER.format(9), NO], "departs", 5),
    "a value of another type": ([OFFER.format("tea")], "departs", 1),
    "the reply before its request": ([OFFER.format(9), PAID, PAY.format(10)], "departs", 2),
    "past the end": ([OFFER.format(9), PAY.format(10), PAID, NO], "departs", 4),
    "an unknown message": ([OFFER.format(9), "haggle(buyer, shop)"], "departs", 2),
    "masked": ([OFFER.format("<from $card>"), "pay(buyer, bank, _, <from $card>)", PAID], "conforms", None),
    "a real card": ([OFFER.format(9), 'pay(self, bank, 10, "41 -> % 11").  % paid', "", PAID], "conforms", None),
    "a masked sender": ([OFFER.format(9), "decline(_, shop)"], "conforms", None),
    "between others": ([OFFER.format(9), "offer(shop, ann, 3)", NO], "conforms", None),
}


def answer(path, as_sent=False):
    found = conforms(BUYER, BUYER.query(), read_log(str(path), BUYER, as_sent), PATIENCE)
    return found.status, found.entry and found.entry.number


@pytest.mark.parametrize("name", LOGS)
def test_the_answer(name, tmp_path):
    lines, *expected = LOGS[name]
    (tmp_path / "log").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    assert answer(tmp_path / "log") == tuple(expected)


def test_a_society_s_log_has_messages_where_they_were_sent(tmp_path):
    trace = [OFFER.format(90), OFFER.format(9), "restock", NO, PAY.format(10), "after(5)"]
    for record, expected in [({"dropped": []}, ("conforms", None)), ({}, ("departs", 2))]:
        (tmp_path / "log").write_text(json.dumps({"trace": trace} | record))
        assert answer(tmp_path / "log") == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('\npay(buyer, bank, "4111', "line 2 of .* is not an event"),
        ("4111", "line 1 of .* is not an event"),
        ("offer(shop, buyer, $price)", "no input"),
        ("offer(shop, buyer, X + 4111)", "a calculation"),
        ("offer(Shop, buyer, 4111)", "line 1 of .* has a variable"),
        ("offer(shop, buyer, 9) -> 4111", "only a sensing action"),
        ("offer(shop, byer, 4111)", "buyer has no part"),
        ('{"trace": [4111]}', "is not a log"),
        ('{"status": "completed"}', "has no `trace`"),
    ],
)
def test_a_bad_log_is_refused_without_being_repeated(text, problem, tmp_path):
    (tmp_path / "log").write_text(text)
    with pytest.raises(DylogError, match=problem) as caught:
        answer(tmp_path / "log")
    assert "4111" not in str(caught.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"trace": [OFFER.format(9), NO]}, ("departs", 2)),
        ({"trace": [OFFER.format(9), "think -> keen", PAY.format(10)]}, ("unfinished", None)),
        ({"trace": [OFFER.format(9), "think -> keen", PAY.format(10), "after(5)"]}, ("conforms", None)),
        ({"trace": [OFFER.format(9), PAY.format(10)], "dropped": []}, ("unfinished", None)),
    ],
)
def test_no_step_is_made_up_for_a_trace_of_dylog_s_own(record, expected, tmp_path):
    (tmp_path / "log").write_text(json.dumps(record))
    assert answer(tmp_path / "log") == expected


def test_the_answer_says_what_it_relies_on(tmp_path):
    def relied_on(*lines):
        (tmp_path / "log").write_text("\n".join([OFFER.format(9), *lines]))
        found = conforms(BUYER, BUYER.query(), read_log(str(tmp_path / "log"), BUYER), PATIENCE)
        return found.unrecorded, [entry.number for entry in found.late]

    assert relied_on("think -> keen", PAY.format(10), PAID) == ((), [])
    assert relied_on(PAY.format(10), PAID, PAID) == (("think", "after(5)"), [3, 4])
