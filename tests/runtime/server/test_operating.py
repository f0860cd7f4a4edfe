"""A server over time: outages of its journal, expiry, pruning, new keys, resolutions from outside, and monitoring."""

import asyncio
import json
import sqlite3
import threading
import time
import urllib.request
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from planner.runtime import limits
from planner.runtime.connection_setup import Setup
from planner.runtime.journal import database
from planner.runtime.journal.store import Journal
from planner.runtime.server import upkeep
from planner.runtime.server.lifecycle import Address, Hooks
from planner.runtime.server.upkeep import Policy
from planner.runtime.session import Session, Settings
from tests.runtime import orders
from tests.runtime.samples import MESSAGES, SHOP, planned, write
from tests.runtime.stubs import HANG_UP, envelope, eventually, post, says


class Server:
    """In a thread of its own."""

    def __init__(self, spec, policy, peers=None, **actions):
        settings = Settings(timeout=60, warn=print, prove=lambda *_: None, functions=lambda _: actions)
        session = Session(planned(spec), {}, Setup(peers and str(peers)), settings)
        self.outages, self.started = [], Future()
        hooks = Hooks(lambda driver: setattr(self, "journal", driver.context.journal), self.outages.append)
        self.server = session.server(Address("127.0.0.1", 0), True, policy, hooks)
        self.thread = threading.Thread(target=asyncio.run, args=[self.serve()], daemon=True)

    async def serve(self):
        async with self.server as running:
            self.loop, self.stopped = asyncio.get_running_loop(), asyncio.Event()
            self.started.set_result(running.url)
            await self.stopped.wait()

    def __enter__(self):
        self.thread.start()
        self.url = self.started.result(60)
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self.stopped.set)
        self.thread.join(60)

    def ask(self, name):
        return post(self.url, envelope(conversation_id=name, sequence=1))[0]

    def order(self, name, sequence=2, **fields):
        return post(
            self.url, envelope("order", [f"proof of {name}"], conversation_id=name, sequence=sequence, **fields)
        )[0]

    def health(self):
        return post(f"{self.url}/health", b"", method="GET")[0]


@pytest.fixture
def serve(stack, monkeypatch):
    monkeypatch.setattr(upkeep, "_TICK_SECONDS", 0.02)
    monkeypatch.setattr(database, "_PATIENT_LOCK_SECONDS", 0)
    return lambda spec, *more, **options: stack.enter_context(Server(spec, *more, **options))


@pytest.fixture
def shop(serve, monkeypatch):
    def start(**policy):
        monkeypatch.setattr(database, "_PATIENT_LOCK_SECONDS", 2)
        packed = []
        server = serve(SHOP, Policy(**policy), pack=lambda proof: packed.append(proof))
        server.packed = packed
        return server

    return start


def listed(call, *options):
    return {
        row["conversation"]: row["status"]
        for row in json.loads(call("history", "--json", *options).out)["conversations"]
    }


def on_disk():
    return b"".join([file.read_bytes() for file in Path().glob("journal.db*") if file.is_file()])


def test_an_action_that_ends_while_the_journal_is_locked_is_journalled_afterwards(call, serve):
    packed, go = [], threading.Event()
    server = serve(SHOP, Policy(), pack=lambda proof: packed.append(proof) or go.wait(60))
    assert (server.ask("a"), server.order("a", received=1)) == (200, 200)
    with closing(sqlite3.connect("journal.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        go.set()
        eventually(lambda: server.health() == 503)
        assert server.ask("b") == 503
    eventually(lambda: server.health() == 200)
    assert (server.ask("b"), server.order("a"), packed) == (200, 200, ["proof of a"])
    assert (listed(call), server.outages) == ({"a": "completed", "b": "open"}, ["database is locked", None])


@pytest.mark.slow
def test_a_key_that_is_learnt_while_the_journal_is_locked_still_brings_its_held_webhook(serve, stub):
    go, shipped = threading.Event(), []
    psp = stub(lambda envelope: go.wait(60) and orders.psp(envelope))
    spec = orders.SPEC.replace("input card: text.", "message ask(From, To, Item).").replace("$card", "1")
    peers = Path(orders.peers_file(psp.url))
    peers.write_text(peers.read_text() + '[peers.ann]\naccept_token = "t"')
    actions = {"ship": lambda amount: shipped.append(amount), "give_up": lambda: None}
    server = serve(spec.replace("do  charge", "do ask(ann, self, _); charge"), Policy(), peers, **actions)
    headers, body = orders.event("succeeded", "a", 7)
    assert post(server.url, envelope(conversation_id="a", received=0), token="t")[0] == 200
    assert urllib.request.urlopen(urllib.request.Request(f"{server.url}/webhooks/psp", body, headers)).status == 200
    with closing(sqlite3.connect("journal.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        go.set()
        eventually(lambda: server.health() == 503)
    assert eventually(lambda: shipped) == [7]


def test_a_webhook_that_waits_out_a_full_disk_is_written_under_the_key_of_that_time(call, serve, stub, monkeypatch):
    shipped = []
    spec = orders.SPEC.replace("input card: text.", "message ask(From, To, Item).").replace("$card", "1")
    peers = Path(orders.peers_file(stub(orders.psp).url))
    peers.write_text(peers.read_text() + '[peers.ann]\naccept_token = "t"')
    actions = {"ship": lambda amount: shipped.append(amount), "give_up": lambda: None}
    server = serve(spec.replace("do  charge", "do ask(ann, self, _); charge"), Policy(), peers, **actions)

    def full(journal, logs):
        raise OSError(28, "No space left on device")

    write_logs = Journal._write
    monkeypatch.setattr(Journal, "_write", lambda own, logs: (full if own._on_outage else write_logs)(own, logs))
    headers, body = orders.event("succeeded", "a", 7)
    with pytest.raises(OSError, match="503"):
        urllib.request.urlopen(urllib.request.Request(f"{server.url}/webhooks/psp", body, headers))
    assert call("journal", "rotate-key").status == 0
    monkeypatch.setattr(Journal, "_write", write_logs)
    eventually(lambda: server.health() == 200)
    assert post(server.url, envelope(conversation_id="a", received=0), token="t")[0] == 200
    assert eventually(lambda: shipped) == [7]


@pytest.mark.slow
def test_nothing_is_done_while_the_journal_is_full_and_it_is_done_once_afterwards(call, shop):
    server = shop()
    assert (server.ask("a"), server.order("a"), server.ask("b")) == (200, 200, 200)

    def limit(pages):
        server.loop.call_soon_threadsafe(server.journal._db.execute, f"PRAGMA max_page_count = {pages}")

    limit(1)
    large = envelope("order", ["x" * 50_000], conversation_id="b", sequence=2)
    assert (post(server.url, large)[0], server.health(), len(server.packed)) == (503, 503, 1)
    limit(100_000)
    eventually(lambda: server.health() == 200)
    assert (post(server.url, large)[0], len(server.packed)) == (200, 2)
    assert call("journal", "check").out == "no damage was found\n"


def test_an_idle_conversation_expires_unless_its_wait_has_a_timer(call, serve):
    spec = f"""agent shop. {MESSAGES} query q: do ask(Who, self, What: [tea, coffee]);
        if What = tea then order(Who, self, _) else (order(Who, self, _) | after(3600)) end."""
    server = serve(spec, Policy(expire_after=0.1))
    assert (post(server.url, envelope("ask", [{"coffee": []}], conversation_id="timed"))[0], server.ask("idle")) == (
        200,
        200,
    )
    eventually(lambda: listed(call) == {"timed": "open", "idle": "broken"})
    assert "it expired after 0.1 s" in call("history", "idle").out


def test_a_conversation_is_abandoned_or_given_a_reply_beside_its_server(call, shop):
    server = shop()
    assert (server.ask("a"), server.ask("b")) == (200, 200)
    assert json.loads(call("resume", "a", "--abandon", "--json").out)["reason"] == "it was abandoned"
    assert "nothing is in doubt" in call("resume", "b", "--in-doubt", "again").err
    assert 'order(ann, shop, "p")' in call("resume", "b", "--reply", 'order(ann, shop, "p")').out
    eventually(lambda: listed(call) == {"a": "broken", "b": "completed"})
    assert server.packed == ["p"]


@pytest.mark.slow
def test_a_step_in_doubt_is_settled_beside_the_server_which_then_runs_its_timer(call, serve, stub):
    psp = stub(lambda envelope: HANG_UP, dedupes=False)
    spec = f"""agent shop. {MESSAGES}
        query q: do ask(Who, self, tea); charge(self, psp, 1, 2); (order(Who, self, _) | after(2))."""
    server = serve(spec, Policy(), write("p.toml", f'[peers.psp]\nurl = "{psp.url}"\ndeduplicates = false'))
    server.ask("a")
    eventually(lambda: listed(call) == {"a": "in_doubt"})
    assert (
        'dylog_journal_halted{status="in_doubt"} 1.0' in urllib.request.urlopen(f"{server.url}/metrics").read().decode()
    )
    assert call("resume", "a", "--in-doubt", "done").status in (0, 3)
    eventually(lambda: listed(call) == {"a": "completed"})
    assert len(psp.acts) == 1


def test_refused_messages_use_up_their_numbers_but_little_space(call, shop, monkeypatch):
    monkeypatch.setattr(limits, "REFUSED", 5)
    with Server(SHOP, Policy(), pack=lambda proof: None) as first:
        first.ask("a")
        junk = [envelope("junk", ["x" * 100_000], conversation_id="a", sequence=number) for number in range(2, 9)]
        assert [post(first.url, each)[0] for each in junk] == [422] * 5 + [429] * 2
    assert len(on_disk()) < 200_000
    server = shop()
    assert (server.order("a", sequence=7), server.packed) == (200, ["proof of a"])
    assert call("history", "a").out.count("set aside (unexpected): junk(ann, shop, omitted)") == 5


def test_messages_that_are_early_take_bounded_space_and_the_conversation_goes_on(shop):
    server = shop()
    server.ask("a")
    junk = [envelope("junk", ["x" * 200_000], conversation_id="a", sequence=number) for number in range(3, 11)]
    assert [post(server.url, each)[0] for each in junk] == [200] * 6 + [429] * 2
    assert post(server.url, junk[0] | {"conversation_id": "new"})[0] == 422
    assert (server.order("a"), server.packed) == (200, ["proof of a"])


def test_a_pruned_conversation_cannot_be_had_again(call, shop):
    server = shop(retain=0)
    assert (server.ask("a"), server.ask("open"), server.order("a")) == (200, 200, 200)
    eventually(lambda: server.ask("a") == 410)
    assert (server.order("a"), listed(call), server.packed) == (410, {"open": "open"}, ["proof of a"])


def test_the_id_of_a_pruned_conversation_is_forgotten_only_after_its_period(call, shop):
    server = shop()
    assert [status for name in "ab" for status in (server.ask(name), server.order(name))] == [200] * 4
    assert call("journal", "erase", "a").status == 0
    with closing(sqlite3.connect("journal.db", isolation_level=None)) as journal:
        journal.execute("UPDATE tombstones SET made = made - 366 * 86400")
    assert call("journal", "prune", "--older-than", "0s", "--forget-ids-after", "never").status == 0
    eventually(lambda: (server.ask("a"), server.ask("b")) == (410, 410))
    assert call("journal", "prune", "--older-than", "0s").status == 0
    assert (server.ask("a"), server.ask("b")) == (200, 410)


def test_erasing_and_a_new_key_leave_the_server_and_its_other_conversations_whole(call, shop, monkeypatch):
    server, old_key = shop(), Path("key").read_text()
    assert (server.ask("private_name"), server.order("private_name")) == (200, 200)
    assert call("journal", "prune", "--older-than", "1h").out == "pruned 0 conversations\n"
    assert call("journal", "erase", "private_name").out == "erased private_name\n"
    assert b"private_name" not in on_disk()
    assert server.ask("b") == 200  # its plan had gone with the last conversation
    assert "has not ended" in call("journal", "erase", "b").err
    assert call("journal", "rotate-key").status == 0
    assert server.order("b") == 200
    eventually(lambda: server.ask("private_name") == 410)
    new_key, kept = Path("key").read_text().splitlines()
    assert kept == old_key.strip()
    monkeypatch.setenv("DYLOG_KEY", kept)
    assert "another key" in call("history").err
    monkeypatch.setenv("DYLOG_KEY", new_key)
    assert (call("journal", "check").status, listed(call)) == (0, {"b": "completed"})
    assert "already has the first key" in call("journal", "rotate-key").err


@pytest.mark.anyio
async def test_a_webhook_of_a_pruned_conversation_is_not_taken_by_the_next_with_its_key(call, stub):
    psp = stub(lambda envelope: orders.psp({"conversation_id": "a"}))
    async with orders.Shop(psp) as shop:
        await shop.order("a")
        again = orders.event("succeeded", "a", 7, delivery="first")
        assert await shop.webhook("psp", *again) == 200
        await shop.finish("a")
        for task in (["prune", "--older-than", "0s"], ["rotate-key"]):
            assert (await asyncio.to_thread(call, "journal", *task)).status == 0
        with pytest.raises(orders.planner.DylogError, match="used up"):
            await shop.order("a")
        await shop.order("b")
        assert [await shop.webhook("psp", *each) for each in (again, orders.event("succeeded", "a", 8))] == [200, 200]
        await shop.reaches("ship", "b")
    assert shop.shipped == [7, 8]


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("UPDATE entries SET sealed = x'00' WHERE part = 1", "an entry has been changed"),
        ("DELETE FROM entries WHERE part > 0", "its last entries are lost"),
        ("DELETE FROM roles", "its plan or its inputs"),
        ("DELETE FROM conversations", "have entries but are not listed: 1"),
    ],
)
def test_damage_is_found(call, statement, said):
    with Server(SHOP, Policy(), pack=lambda proof: None) as server:
        assert (server.ask("a"), server.order("a")) == (200, 200)
    with closing(sqlite3.connect("journal.db", isolation_level=None)) as journal:
        journal.execute(statement)
    done = call("journal", "check")
    assert (done.status, said in done.out) == (1, True), done.out


def test_history_filters_by_status_and_time(call, shop):
    server = shop()
    assert (server.ask("a"), server.ask("b"), server.order("b")) == (200, 200, 200)
    assert list(listed(call, "--status", "open", "--status", "broken", "--since", "1h")) == ["a"]
    assert (listed(call, "--until", "1h"), len(listed(call, "--since", "2001-02-03"))) == ({}, 2)
    assert "--since takes a time" in call("history", "--since", "12").err


def test_callers_who_are_told_apart_see_the_health_but_no_counts(serve):
    server = serve(SHOP, Policy(), write("p.toml", '[peers.ann]\naccept_token = "t"'), pack=lambda proof: None)
    assert (server.health(), post(f"{server.url}/metrics", b"", token="t", method="GET")[0]) == (200, 405)


def test_a_stalled_conversation_that_a_restart_takes_up_is_open_to_the_next_server(call, stub):
    answers = [(401, {}, {}), {}]
    bank = stub(lambda envelope: answers.pop(0))
    peers = write("peers.toml", f'[peers.bank]\nurl = "{bank.url}"')
    program = "ask(Who, self, tea); shipped(self, bank); order(Who, self, _)"
    spec = f"agent shop. {MESSAGES} query sell: do {program}."
    with Server(spec, Policy(), peers) as first:
        first.ask("a")
    assert listed(call) == {"a": "stalled"}
    with ExitStack() as second:
        second.enter_context(Server(spec, Policy(), peers))
        eventually(lambda: not answers)
        with Server(spec, Policy(), peers) as third:
            second.close()
            assert (listed(call), third.order("a")) == ({"a": "open"}, 200)


def test_abandoning_says_which_step_may_have_had_its_effect(call, serve):
    go = threading.Event()
    server = serve(SHOP, Policy(), pack=lambda proof: go.wait(60))
    assert (server.ask("a"), server.order("a", received=1)) == (200, 200)
    done = call("resume", "a", "--abandon")
    go.set()
    assert "it was abandoned; pack(" in done.err and "may have had its effect" in done.err


@pytest.mark.slow
def test_a_reply_that_comes_after_its_timer_and_while_the_server_stops_is_journalled(call, stub):
    go = threading.Event()
    bank = stub(lambda envelope: go.wait(60) and says("paid", "proof"))
    peers = write("peers.toml", f'[peers.bank]\nurl = "{bank.url}"\ndeduplicates = false')
    program = "ask(Who, self, tea); shipped(self, bank); (paid(bank, self, _) | after(1); paid(bank, self, _))"
    with Server(f"agent shop. {MESSAGES} query sell: do {program}.", Policy(), peers) as server:
        post(server.url, envelope(conversation_id="a", received=0))
        eventually(lambda: "after(1)" in call("history", "a").out)
        threading.Timer(0.5, go.set).start()
    assert json.loads(call("resume", "a", "--json").out)["status"] == "completed"


@pytest.mark.slow
def test_a_server_sends_nothing_more_for_a_conversation_that_it_has_given_up(call, serve, stub):
    go = threading.Event()
    bank, depot = stub(lambda envelope: go.wait(60) and HANG_UP), stub(lambda envelope: (401, {}, {}))
    peers = write("peers.toml", f'[peers.bank]\nurl = "{bank.url}"\n[peers.depot]\nurl = "{depot.url}"')
    program = "ask(Who, self, tea); shipped(self, bank); (paid(bank, self, _) | after(1); shipped(self, depot))"
    server = serve(f"agent shop. {MESSAGES} query sell: do {program}.", Policy(), peers)
    server.ask("a")
    eventually(lambda: listed(call) == {"a": "stalled"})
    call("resume", "a", "--abandon")
    go.set()
    time.sleep(0.5)
    assert len(bank.acts) == 1
