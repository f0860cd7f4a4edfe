"""specs/seats, also when its process is killed."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.agents.societies import notes_left, rows, story
from tests.paths import SPECS

ROOT = SPECS.parent
BOOKED = [("late", 1, "ann")], [("evening", 2, "ann")]


@pytest.fixture
def seats(call):
    shutil.copytree(SPECS / "seats", "seats", ignore=shutil.ignore_patterns("*.db*"))


def taken(folder="seats"):
    assert notes_left(f"{folder}/rail.db") == notes_left(f"{folder}/theatre.db") == []
    return (
        rows(f"{folder}/rail.db", "SELECT * FROM seats WHERE passenger NOT NULL"),
        rows(f"{folder}/theatre.db", "SELECT * FROM seats WHERE guest NOT IN ('bob', 'cy', 'dee')"),
    )


def test_the_inner_negotiation_fails_and_the_outer_goes_on(call, seats):
    told = story(call, specs=["seats"])
    assert (told.status, told.dropped, told.err, taken()) == (0, [], "", BOOKED)
    assert told.trace.index("answer(rail, ann, [matinee, outing], 1)") < told.trace.index(
        "rollback(ann, rail, [matinee, outing])"
    )
    again = story(call, specs=["seats"])
    assert (again.status, again.of("commit"), taken()) == (0, [], BOOKED)


@pytest.mark.parametrize("seed", "012")
def test_two_who_want_the_last_seat_do_not_both_get_it(call, seats, seed):
    Path("seats/eve.dylog").write_text(Path("seats/ann.dylog").read_text().replace("agent ann.", "agent eve."))
    assert story(call, specs=["seats"], options=["--seed", seed]).status == 0
    [(train, _, passenger)], [(show, _, guest)] = taken()
    assert (train, show, passenger) == ("late", "evening", guest)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="the crashes are made in forked processes")
def test_killed_after_any_write_it_resumes_with_no_seat_lost_or_sold_twice(call, seats):
    whole = story(call, specs=["seats"]).trace
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run(
        [sys.executable, "-m", "tests.agents.negotiation.crashing", "crashes"], env=environment, check=True, timeout=600
    )
    folders = [
        Path(f"crashes/{n}") for n in itertools.takewhile(lambda n: Path(f"crashes/{n}").exists(), itertools.count())
    ]
    assert len(folders) > 12
    held = 0
    for number, folder in enumerate(folders):
        assert (folder / "exit").read_text() == str(-signal.SIGKILL)
        held += bool(notes_left(folder / "rail.db"))
        journal = ["--journal", folder / "journal.db"]
        found = json.loads(call("history", *journal, "--json").out)["conversations"]
        if found and (number % 2 or found[0]["status"] == "completed"):
            status, out, _ = call("resume", found[0]["conversation"], *journal, "--json")
        else:
            status, out, _ = call("society", folder, *journal, "--json")
        assert (status, json.loads(out)["trace"], taken(folder)) == (0, whole, BOOKED), number
        assert call("history", "--unfinished", *journal).out == ""
    assert held > 6
