"""Runs, societies and an application's runtime, while the journal is locked."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

import planner
from planner.runtime import limits
from planner.runtime.journal import database
from tests.runtime import orders
from tests.runtime.samples import CARD, plan_file, write

SPEC = "agent me. local first, second. query q: do first; second."
ACTIONS = """import sqlite3, threading
other = sqlite3.connect("journal.db", isolation_level=None, check_same_thread=False)

def first():
    open("done", "a").write("1")
    other.execute("BEGIN IMMEDIATE")
    if {frees}:
        threading.Timer(0.3, other.close).start()
    else:
        __import__("builtins").held_lock = other

def second():
    open("done", "a").write("2")
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(database, "_PATIENT_LOCK_SECONDS", 0)
    monkeypatch.setattr(limits, "SHUTDOWN_SECONDS", 0)


@pytest.fixture(params=["run", "society"])
def command(request):
    return [request.param, plan_file(SPEC) if request.param == "run" else write("me.dylog", SPEC)]


def done():
    with open("done") as file:
        return file.read()


def test_a_result_that_comes_while_the_journal_is_locked_is_kept(call, command):
    ran = call(*command, "--actions", write("actions.py", ACTIONS.format(frees=True)))
    assert (ran.status, done(), call("history", "--unfinished").out) == (0, "12", "")


def test_a_journal_that_stays_locked_stops_the_run_which_is_resumed(call, command, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE", 0.2)
    monkeypatch.setattr("builtins.held_lock", None, raising=False)
    ran = call(*command, "--actions", write("actions.py", ACTIONS.format(frees=False)))
    held_lock.close()  # noqa: F821
    assert (ran.status, done()) == (2, "1")
    assert ("database is locked" in ran.err, "`dylog resume` goes on" in ran.err) == (True, True)
    [stopped] = json.loads(call("resume", "--json").out)["conversations"]
    assert stopped["status"] == "in_doubt"
    assert (call("resume", stopped["conversation"], "--in-doubt", "done").status, done()) == (0, "12")


@pytest.mark.parametrize("frees", [True, False])
@pytest.mark.parametrize("verdict", ["done", "again"])
def test_a_journal_that_is_locked_while_a_step_is_settled(call, command, monkeypatch, verdict, frees):
    """Nothing is done on the user's word until that word is on disk."""
    monkeypatch.setattr(limits, "PATIENCE", 0.2)
    monkeypatch.setattr("builtins.held_lock", None, raising=False)
    call(*command, "--actions", write("actions.py", ACTIONS.format(frees=False)))
    held_lock.close()  # noqa: F821
    write("actions.py", ACTIONS.format(frees=True))
    [stopped] = json.loads(call("resume", "--json").out)["conversations"]
    settle = ["resume", stopped["conversation"], "--in-doubt", verdict]
    other, be_patient = sqlite3.connect("journal.db"), database.Database.be_patient

    def lock(journal, on_outage):
        def hear(why):
            on_outage(why)
            if frees:
                other.close()

        if not other.in_transaction:
            other.execute("BEGIN IMMEDIATE")
        be_patient(journal, hear)

    with monkeypatch.context() as patch:
        patch.setattr(database.Database, "be_patient", lock)
        patch.setattr(limits, "PATIENCE", 60 if frees else 0.2)
        resumed = call(*settle)
    assert "the journal cannot be written (database is locked)" in resumed.err
    monkeypatch.setattr(limits, "PATIENCE", 60)
    if not frees:
        other.close()
        assert (resumed.status, "`dylog resume` goes on" in resumed.err, done()) == (2, True, "1")
        resumed = call(*settle)
    assert (resumed.status, done()) == (0, "12" if verdict == "done" else "112")
    assert call("history", "--unfinished").out == ""


@pytest.mark.anyio
async def test_a_runtime_turns_calls_away_until_its_journal_recovers(stub):
    async with orders.Shop(stub(orders.psp)) as shop:
        await shop.order("a")
        with closing(sqlite3.connect("journal.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert await shop.webhook("psp", *orders.event("succeeded")) == 503
            for refused in (shop.start("b", {"card": CARD}), shop.deliver("a", "buyer", "rating", 1)):
                with pytest.raises(planner.DylogError, match="for now: database is locked"):
                    await refused
            with pytest.raises(planner.DylogError, match="for now"):
                await shop.resume("a", abandon=True)
        await asyncio.wait_for(shop.status("a"), 60)
        result = await shop.finish("a")
        assert (orders.steps(result), result.set_aside, shop.shipped) == (orders.SALE, [], [12])
        await shop.order("b")
