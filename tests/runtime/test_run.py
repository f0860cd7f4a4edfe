"""`dylog run` and `planner.run` with something standing in for the other side."""

import asyncio
import io
import json
import sys
from pathlib import Path

import pytest

import planner
from planner import Compound, DylogError, Name
from tests.paths import SPECS
from tests.runtime.samples import BOOKING, BUYER, CARD, MESSAGES, PA, impatient, plan_file, planned, write

CASH = SPECS / "cinema/cash.replies"
TYPED = f"""agent me. input n: 1..9. input colour: [red, green]. input gift: bool. input note: text. {MESSAGES}
query q: do order(self, shop, [$n, $colour, $gift, $note])."""
ECHO = f"""agent me. input card: text. input budget: int. {MESSAGES}
query q: do charge(self, psp, $card, $budget + 1); paid(psp, self, Echo: text); shipped(psp, self)."""
SENSING = """agent me. local look, weigh(_, _), light, note(_, _).
look senses open.   weigh(_, W) senses weight(W: 0..99999).   light senses red | amber | green.
query q: do look; light; weigh(parcel, W); note(box(big), W)."""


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


def leak(plan):
    next(node for node in plan["nodes"] if "-pay_by" in node.get("event", ""))["event"] = (
        "inform(pa, click_ticket, cc_number)"
    )


def drop_a_branch(plan):
    next(node for node in plan["nodes"] if len(node.get("arms", ())) == 3)["arms"].pop()


@pytest.mark.parametrize(
    "edit", [leak, drop_a_branch, lambda plan: plan.update(query="all_cinema"), lambda plan: plan.update(linear=True)]
)
def test_an_edited_plan_is_refused_before_its_first_message(call, stub, edit):
    plan, cinema = json.loads(Path(plan_file(PA)).read_text()), stub(lambda envelope: {})
    edit(plan)
    done = call("run", write("edited.json", json.dumps(plan)), "--peer", f"click_ticket={cinema.url}")
    assert (done.status, done.out, cinema.bytes) == (2, "", b"")
    assert "error: the plan is" in done.err
    with pytest.raises(DylogError, match="the plan is"):
        planner.run("edited.json", simulate=True)


def test_a_plan_for_other_text_is_refused(call):
    assert call("run", plan_file(PA), "--simulate", "--spec", write("same.dylog", PA)).status == 0
    done = call("run", plan_file(PA), "--simulate", "--spec", write("other.dylog", PA + "\ninitially rain."))
    assert (done.status, "made for other text" in done.err) == (2, True)


def test_inputs_come_from_flags_files_and_the_environment(call, stub, monkeypatch):
    shop = stub(lambda envelope: {})
    monkeypatch.setenv("DYLOG_INPUT_GIFT", "true")
    monkeypatch.setenv("DYLOG_INPUT_N", "1")
    Path("note").write_bytes("a=b), X 映画\r\n".encode("utf-8-sig"))
    given = ["--input", "n=7", "--input", "colour=green", "--input-file", "note=note"]
    done = call("run", plan_file(TYPED), *given, "--peer", f"shop={shop.url}")
    assert shop.acts[0]["content"] == [[7, {"green": []}, True, "a=b), X 映画"]]
    assert "order(me, shop, [$n, $colour, $gift, $note])" in done.out


@pytest.mark.parametrize(
    "wrong", ["n=987654", "n=7.5e987654", "colour=blue987654", "gift=987654", "m=987654", "987654"]
)
def test_a_bad_input_is_refused_and_not_repeated(call, monkeypatch, wrong):
    for name, value in {"N": "1", "COLOUR": "red", "GIFT": "false", "NOTE": ""}.items():
        monkeypatch.setenv(f"DYLOG_INPUT_{name}", value)
    done = call("run", plan_file(TYPED), "--simulate", "--input", wrong)
    assert (done.status, done.out, "987654" in done.err) == (2, "", False)


def test_a_missing_input_is_named(call):
    done = call("run", plan_file(BUYER), "--simulate")
    assert (done.status, "DYLOG_INPUT_CARD" in done.err) == (2, True)


@pytest.mark.parametrize("wrong", [{"n": True}, {"n": "7"}, {"n": 7.0}, {"gift": 1}, {"note": 5}, {"colour": "blue"}])
def test_python_inputs_are_checked(wrong):
    inputs = {"n": 7, "colour": "red", "gift": False, "note": "x"}
    with pytest.raises(DylogError, match="is not of its type"):
        planner.run(planned(TYPED), inputs=inputs | wrong, simulate=True)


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


def test_functions_act_and_sense():
    noted = []

    async def weigh(what):
        return {"parcel": 750}[what]

    def note(box, weight, *, key):
        noted.append((box, weight, key))

    actions = {"look": lambda: False, "light": lambda: "amber", "weigh": weigh, "note": note}
    result = planner.run(planned(SENSING), actions=actions, conversation="c")
    assert result.trace == [
        "look -> -open",
        "light -> amber",
        "weigh(parcel, 750) -> weight(750)",
        "note(box(big), 750)",
    ]
    assert noted == [(Compound("box", Name("big")), 750, "c/me/4")]
    assert (result.ask("weight(W)"), result.ask("open"), result.ask("-red")) == ([{"W": 750}], [], [{}])


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"look": lambda: None}, "not NoneType"),
        ({"look": lambda: 1}, "True or False"),
        ({"light": lambda: "blue"}, "red or amber or green"),
        ({"weigh": lambda what: -1}, "weight(-1) was not expected"),
        ({"note": lambda box, weight: 1 / 0}, "raised ZeroDivisionError"),
    ],
)
def test_a_function_that_misbehaves_breaks_off(wrong, said):
    actions = {"look": lambda: True, "light": lambda: "red", "weigh": lambda what: 1, "note": lambda box, weight: None}
    result = planner.run(planned(SENSING), actions=actions | wrong, journal=False)
    assert (bool(result), result.status, said in result.reason) == (False, "broken", True), result.reason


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


NOTING = """agent me. input card: text. local note(_).
query q: do note($card)."""


@pytest.mark.parametrize("words", [["card=4111", "2222", "3333"], ["card", "2222"], ["c2222c="], ["c2222=="]])
def test_an_input_that_is_typed_wrongly_is_not_repeated(call, words):
    done = call("run", plan_file(NOTING), "--simulate", "--input", *words)
    assert (done.status, "NAME=VALUE" in done.err, "2222" in done.out + done.err) == (2, True, False)


@pytest.mark.parametrize("body", ["sys.exit(0)", "sys.exit('bad ' + card)", "raise asyncio.CancelledError(card)"])
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_that_tries_to_end_the_process_only_breaks_off(call, kind, body):
    actions = write("actions.py", f"import asyncio, sys\n{kind} note(card): {body}")
    done = call("run", plan_file(NOTING), "--actions", actions, "--input", f"card={CARD}")
    assert (done.status, "its function raised" in done.err, CARD in done.out + done.err) == (4, True, False)


def test_the_actions_may_import_their_neighbours_and_print_beside_json(call, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    Path("code").mkdir()
    write("code/neighbour_of_actions.py", "WORD = 'noted'")
    write("code/actions.py", "from neighbour_of_actions import WORD\nprint(1)\ndef note(card): print(WORD)")
    done = call("run", plan_file(NOTING), "--actions", "code/actions.py", "--input", "card=x", "--json")
    assert (json.loads(done.out)["status"], "noted" in done.err) == ("completed", True)


@pytest.mark.parametrize("ending", ["", "\n", "\r\n\r\n", "\n  \n"])
def test_blank_lines_at_the_end_of_a_file_are_no_part_of_an_input(call, ending):
    Path("card.txt").write_bytes(f"two\nlines {ending}".encode())
    actions = write("actions.py", "def note(card): print(repr(card))")
    done = call("run", plan_file(NOTING), "--actions", actions, "--input-file", "card=card.txt")
    assert repr("two\nlines ") in done.out


def test_an_empty_file_or_variable_is_not_taken_for_an_input(call, monkeypatch):
    monkeypatch.setenv("DYLOG_INPUT_CARD", "")
    assert "$card has no value" in call("run", plan_file(NOTING), "--simulate").err
    assert "is empty" in call("run", "plan.json", "--simulate", "--input-file", f"card={write('card', '')}").err
