"""Python functions as actions and sensors."""

import json
import sys
from pathlib import Path

import pytest

import planner
from planner import Compound, Name
from tests.runtime.samples import CARD, NOTING, plan_file, planned, write

SENSING = """agent me. local look, weigh(_, _), light, note(_, _).
look senses open.   weigh(_, W) senses weight(W: 0..99999).   light senses red | amber | green.
query q: do look; light; weigh(parcel, W); note(box(big), W)."""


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
