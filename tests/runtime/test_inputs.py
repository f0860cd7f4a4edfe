"""Reading and checking the values of inputs."""

from pathlib import Path

import pytest

import planner
from planner import DylogError
from tests.runtime.samples import BUYER, MESSAGES, NOTING, plan_file, planned, write

TYPED = f"""agent me. input n: 1..9. input colour: [red, green]. input gift: bool. input note: text. {MESSAGES}
query q: do order(self, shop, [$n, $colour, $gift, $note])."""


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


@pytest.mark.parametrize("words", [["card=4111", "2222", "3333"], ["card", "2222"], ["c2222c="], ["c2222=="]])
def test_an_input_that_is_typed_wrongly_is_not_repeated(call, words):
    done = call("run", plan_file(NOTING), "--simulate", "--input", *words)
    assert (done.status, "NAME=VALUE" in done.err, "2222" in done.out + done.err) == (2, True, False)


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
