"""The executor dies at each write to its journal in turn, just before it and just after."""

import http.client
from itertools import count

import pytest

import planner
from planner.runtime.journal.store import Journal
from tests.runtime import kill, stubs
from tests.runtime.samples import BUYER, CARD, PURCHASE, SHOP, planned, role_of, write

WRITE = Journal._write


class Crash(Exception):
    pass


def crash_at(monkeypatch, number, written):
    """Gives a list that is filled when the crash has happened."""
    writes, crashed = count(1), []

    def write(journal, pages):
        if next(writes) != number:
            return WRITE(journal, pages)
        if written:
            WRITE(journal, pages)
        crashed.append(number)
        raise Crash

    monkeypatch.setattr(Journal, "_write", write)
    return crashed


@pytest.fixture(autouse=True)
def proved_once(monkeypatch):
    monkeypatch.setattr("planner.runtime.reverify.prove", lambda plan, timeout: None)


def buy(options):
    """Runs or resumes, as the journal has it."""
    try:
        return planner.resume("c", **options)
    except planner.DylogError as error:
        assert "there is no journal" in str(error) or "has no conversation" in str(error)
    return planner.run(planned(BUYER), inputs={"card": CARD}, conversation="c", **options)


@pytest.mark.parametrize("written", [False, True])
def test_with_peers_that_dedupe_nothing_is_lost_and_nothing_counts_twice(monkeypatch, written):
    for number in count(1):
        filed, crashed = {}, crash_at(monkeypatch, number, written)
        actions = {"file_away": planner.idempotent(lambda proof, *, key, filed=filed: filed.update({key: proof}))}
        with stubs.Stub(stubs.shop) as shop, stubs.Stub(stubs.psp) as psp:
            options = {"peers": {"shop": shop.url, "psp": psp.url}, "actions": actions, "journal": f"{number}.db"}
            try:
                result = buy(options)
            except Crash:
                result = buy(options)
        assert (result.status, result.trace) == ("completed", PURCHASE)
        assert [act["performative"] for act in shop.acts + psp.acts] == ["ask", "order", "charge"]
        assert filed == {"c/buyer/1": "proof"}
        if not crashed:
            break
    assert number > 5


@pytest.mark.slow
@pytest.mark.parametrize("written", [False, True])
def test_with_peers_that_do_not_what_is_in_doubt_is_reported_and_not_repeated(monkeypatch, written):
    doubted = set()
    for number in count(1):
        filed, crashed = [], crash_at(monkeypatch, number, written)
        with stubs.Stub(stubs.shop) as shop, stubs.Stub(stubs.psp, dedupes=False) as psp:
            peers = f'[peers.shop]\nurl = "{shop.url}"\n[peers.psp]\nurl = "{psp.url}"\ndeduplicates = false'
            options = {"peers": write("p.toml", peers), "actions": {"file_away": filed.append}}
            options["journal"] = f"{number}.db"
            try:
                result = buy(options)
            except Crash:
                result = buy(options)
            if result.status == "in_doubt":
                doubted.add(step := result.reason.partition("(")[0])
                happened = psp.acts if step == "charge" else filed
                replies = [PURCHASE[3]] if happened and step == "charge" else []
                result = planner.resume("c", in_doubt="done" if happened else "again", replies=replies, **options)
        assert (result.status, result.trace, len(psp.acts), filed) == ("completed", PURCHASE, 1, ["proof"])
        if not crashed:
            break
    assert doubted == {"charge", "file_away"}


@pytest.mark.parametrize("written", [False, True])
def test_a_server_tells_nothing_that_it_could_forget(monkeypatch, written):
    for number in count(1):
        packed, heard, crashed = {}, [], crash_at(monkeypatch, number, written)
        actions = {"pack": planner.idempotent(lambda proof, *, key, packed=packed: packed.update({key: proof}))}
        todo = [("ask", {"tea": []}), ("order", "proof")]
        for _ in range(2):
            with stubs.Served(role_of(SHOP), actions, journal=f"{number}.db") as server:
                while todo and (messages := ask(server.url, *todo[0])):
                    heard += [(message["performative"], message["sequence"]) for message in messages]
                    todo.pop(0)
        assert (heard, packed) == ([("quote", 1), ("shipped", 2)], {"c/shop/1": "proof"})
        if not crashed:
            break
    assert number > 3


def ask(url, performative, content):
    parties = {"sender": "ann", "receiver": "shop", "conversation_id": "c", "reply_with": performative}
    try:
        return stubs.post(url, parties | {"performative": performative, "content": [content]})[1].get("messages")
    except (OSError, http.client.HTTPException):
        return None


@pytest.mark.slow
def test_real_processes_are_killed(tmp_path):
    tally = kill.trial(6, seed=0, folder=tmp_path)
    assert tally["kills of run"] + tally["kills of serve"] == 6
