"""`dylog run` and `planner.run` with something standing in for the other side."""

import asyncio
import io
import json
import random
import time
from pathlib import Path

import pytest

import planner
from planner import DylogError
from tests.paths import SPECS
from tests.runtime.samples import (
    ASKER,
    BOOKING,
    BUYER,
    CARD,
    MESSAGES,
    PA,
    impatient,
    plan_file,
    planned,
    write,
)

CASH = SPECS / "cinema/cash.replies"
ECHO = f"""agent me. input card: text. input budget: int. {MESSAGES}
query q: do charge(self, psp, $card, $budget + 1); paid(psp, self, Echo: text); shipped(psp, self)."""


def test_replies_give_the_papers_booking(call):
    done = call("run", plan_file(PA), "--replies", CASH)
    assert done.status == 0
    assert "  never learns(click_ticket, cc_number)\n" in done.out
    assert done.out.splitlines()[-8:] == [*BOOKING, "completed"]
    assert not Path("journal.db").exists()


def test_a_replies_file_reads_the_same_however_it_was_saved(call):
    lines = ["% a comment", "", *[f"  {line}. % why" for line in CASH.read_text().splitlines()]]
    Path("odd.replies").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert json.loads(call("run", plan_file(PA), "--replies", "odd.replies", "--json").out)["trace"] == BOOKING


@pytest.mark.parametrize(
    ("replies", "status", "said"),
    [
        ("inform(click_ticket, pa, rain)", 4, "waits for inform(click_ticket, pa, available(akira)) or"),
        ("inform(mallory, pa, available(akira))", 4, "was not expected"),
        ("after(30)", 4, "was not expected"),
        (BOOKING[1], 4, "no more replies; the plan waits for inform(click_ticket, pa, cinema(C))"),
        ("\ninform(click_ticket, pa,", 2, "r:2:"),
        ("inform(click_ticket, pa, X)", 2, "is not a value"),
    ],
)
def test_bad_replies(call, replies, status, said):
    done = call("run", plan_file(PA), "--replies", write("r", replies))
    assert (done.status, said in done.err) == (status, True), done.err


def test_a_timer_in_a_replies_file_takes_no_time():
    result = planner.run(planned(impatient(86400)), replies=["after(86400)", "quote(shop, self, 3)"])
    assert result.trace[1:] == ["after(86400)", "ask(buyer, shop, coffee)", "quote(shop, buyer, 3)"]


def test_a_simulation_follows_its_seed_and_reaches_every_branch():
    traces = [planner.run(planned(PA), simulate=True, seed=seed).trace for seed in (*range(8), 0)]
    assert traces[0] == traces[-1]
    assert len({trace[1] for trace in traces}) == 3


def test_the_user_plays_the_other_side(call, monkeypatch):
    typed = ["9", "inform(click_ticket, pa, rain)", BOOKING[1], "1", "odeon", "1", "1", "1"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed)))
    done = call("run", plan_file(PA), "--interactive")
    assert done.out.splitlines()[-8:] == [*BOOKING, "completed"]
    assert done.err.count("try again") == 2


def test_the_end_of_the_users_input_breaks_off(call, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert call("run", plan_file(PA)).status == 4


def test_what_derives_from_an_input_is_masked_even_when_it_is_unexpected():
    replies = ['paid(psp, self, "ends in 1111")', 'paid(psp, self, "again 1111, 5001")']
    result = planner.run(planned(ECHO), inputs={"card": CARD, "budget": 5000}, replies=replies)
    assert result.trace == ["charge(me, psp, $card, <from $budget>)", "paid(psp, me, <from $card, $budget>)"]
    assert result.reason.startswith("paid(psp, me, …) was not expected")
    assert "1111" not in repr(result)


def test_an_echo_in_a_value_that_was_trusted_to_be_fresh_is_masked():
    replies = ["quote(shop, self, 1)", f'paid(psp, self, "for {CARD}")', "shipped(shop, self)"]
    assert (
        planner.run(planned(BUYER), inputs={"card": CARD}, replies=replies).trace[3] == 'paid(psp, buyer, "for $card")'
    )


def test_what_is_missing_is_found_before_the_first_message(stub):
    shop = stub(lambda envelope: {})
    with pytest.raises(DylogError) as refusal:
        planner.run(planned(BUYER), inputs={"card": CARD}, peers={"shop": shop.url}, actions={"file_away": lambda: 0})
    assert [problem.message for problem in refusal.value.diagnostics] == [
        "the plan sends to psp, who has no address",
        "the function for `file_away` must take 1 argument",
    ]
    assert shop.bytes == b""


def test_a_guard_that_the_planner_found_reads_the_real_input():
    spec = f"""agent me. input budget: int. {MESSAGES}
    order(self, shop, P) causes spent(P).
    query q: do quote(shop, self, P: int); (order(self, shop, P) | sold_out(self, shop))
        never spent(P), P > $budget."""
    for budget, answer in ((10**30, "order"), (10**30 - 1, "sold_out")):
        result = planner.run(planned(spec), inputs={"budget": budget}, replies=[f"quote(shop, me, {10**30})"])
        assert result.trace[-1].startswith(answer)


def test_it_runs_where_an_event_loop_already_does():
    async def notebook_cell():
        return planner.run(planned(PA), replies=CASH)

    assert asyncio.run(notebook_cell()).trace == BOOKING


def test_replies_that_are_left_over_are_reported():
    with pytest.warns(RuntimeWarning, match="1 of the lines"):
        assert planner.run(planned(ASKER), replies=["sold_out(shop, buyer)"] * 2)


def test_a_reply_may_be_a_compound():
    quote = planner.Compound("quote", planner.Name("shop"), planner.Name("buyer"), 3)
    assert planner.run(planned(ASKER), replies=[quote]).trace[-1] == "quote(shop, buyer, 3)"
    planner.run(planned(ASKER), replies=[], detach=True, conversation="c")
    assert planner.resume("c", replies=[quote]).trace[-1] == "quote(shop, buyer, 3)"


@pytest.mark.parametrize(
    "wrong",
    [{"replies": [3]}, {"replies": 3}, {"replies": [planner.Compound("x", 1.5)]}, {"peers": 3}, {"actions": [print]}],
)
def test_an_argument_of_the_wrong_type_is_our_own_error(wrong):
    planner.run(planned(ASKER), replies=[], detach=True, conversation="c")
    with pytest.raises(planner.DylogError):
        planner.resume("c", **wrong)
    with pytest.raises(planner.DylogError):
        planner.run(planned(ASKER), **wrong)


@pytest.mark.parametrize("seed", range(6))
def test_each_reply_given_to_resume_is_taken_or_reported(seed, stub, monkeypatch):
    chance, now = random.Random(seed), time.time
    spec = f"agent buyer. {MESSAGES} query q: do ask(self, shop, tea); (quote(shop, self, P: int) | after(1000))."
    planner.run(planned(spec), peers={"shop": stub(lambda envelope: {}).url}, detach=True, conversation="c")
    delay = chance.choice([0, 2000])
    monkeypatch.setattr("time.time", lambda: now() + delay)
    replies = [f"quote(shop, buyer, {price})" for price in chance.sample(range(99), chance.randint(2, 4))]
    with pytest.warns(RuntimeWarning) as warned:
        result = planner.resume("c", replies=replies, detach=True)
    taken = 0 if delay else 1
    assert result.trace[1:] == (replies[:1] if taken else ["after(1000)"])
    assert [str(each.message) for each in warned] == [f"conversation c: set aside (late): {r}" for r in replies[taken:]]
    assert result.set_aside == [f"set aside (late): {reply}" for reply in replies[taken:]]
