"""The journal, and taking conversations up from it."""

import asyncio
import base64
import json
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import planner
from planner.runtime.journal.store import Journal
from tests.paths import SPECS
from tests.runtime import stubs
from tests.runtime.samples import ASKER, BUYER, CARD, MESSAGES, PURCHASE, SHOP, impatient, plan_file, role_of, write
from tests.runtime.stubs import HANG_UP, free_port, post, says

SAMPLE = Path(__file__).parent / "journal-v1.db"
SAMPLE_KEY = base64.b64encode(bytes(range(32))).decode()
ACTIONS = "def file_away(proof): pass"


def silent(envelope):
    return {}


def left_waiting(call, stub, spec=ASKER):
    done = call("run", plan_file(spec), "--peer", f"shop={stub(silent).url}", "--id", "c", "--detach")
    assert (done.status, "`dylog resume c`" in done.err) == (3, True)


def test_a_reply_comes_when_no_process_is_waiting(call, stub):
    left_waiting(call, stub)
    assert "c  " in call("history", "--unfinished").out
    assert "the plan waits for quote(" in call("history", "c").out
    done = call("resume", "c", "--reply", "quote(shop, self, 3)")
    assert (done.status, done.out) == (0, "ask(buyer, shop, tea)\nquote(shop, buyer, 3)\ncompleted\n")
    assert call("history", "--unfinished").out == ""


@pytest.mark.parametrize(
    "body",
    [
        '{"performative": "quote", "sender": "shop", "receiver": "buyer", "content": [3]}',
        '(quote :sender shop :receiver buyer :content "[3]" :language dylog-json :conversation-id c)',
    ],
)
def test_a_reply_is_brought_as_an_envelope(call, stub, body):
    left_waiting(call, stub)
    assert call("resume", "c", "--message", write("m", body)).out.endswith("quote(shop, buyer, 3)\ncompleted\n")


@pytest.mark.parametrize(
    "slip",
    [
        ["--reply", "qoute(shop, self, 3)"],
        ["--reply", 'quote(shop, self, "3")'],
        ["--reply", "quote(shpo, self, 3)"],
        ["--in-doubt", "done"],
        ["--message", "nowhere"],
    ],
)
def test_a_slip_of_the_users_loses_nothing(call, stub, slip):
    left_waiting(call, stub)
    assert call("resume", "c", *slip).status == 2
    assert call("resume", "c", "--reply", "sold_out(shop, self)").status == 0


def test_a_conversation_can_be_abandoned(call, stub):
    left_waiting(call, stub)
    assert call("resume", "c", "--abandon").status == 4
    assert "broke off: it was abandoned" in call("history", "c").out


def test_an_id_is_not_used_twice(call, stub):
    left_waiting(call, stub)
    done = call("run", "plan.json", "--peer", f"shop={stub(silent).url}", "--id", "c")
    assert (done.status, "already has a conversation c" in done.err) == (2, True)


def test_a_timer_counts_from_before_the_restart(call, stub, monkeypatch):
    left_waiting(call, stub, impatient(3 * 86400))
    now = time.time
    for days, asked in ((2, 1), (4, 2)):
        monkeypatch.setattr("time.time", lambda days=days: now() + days * 86400)
        trace = json.loads(call("resume", "c", "--detach", "--json").out)["trace"]
        assert sum(event.startswith("ask") for event in trace) == asked


def test_a_servers_timer_survives_a_restart(served):
    spec = f"agent shop. {MESSAGES} query q: do ask(Who, self, tea); after(1); quote(self, Who, 12)."
    parties = {"sender": "ann", "receiver": "shop", "conversation_id": "c"}
    with stubs.Served(role_of(spec), journal="shop.db") as first:
        post(first.url, parties | {"performative": "ask", "content": [{"tea": []}], "received": 0})
    assert post(served(role_of(spec), journal="shop.db").url + "/poll", parties | {"hold": 20})[1]["messages"]


def test_a_peer_that_is_down_stalls_the_conversation_until_it_is_up(call, stub):
    port = free_port()
    done = call("run", plan_file(ASKER), "--peer", f"shop=http://127.0.0.1:{port}", "--patience", "0", "--id", "c")
    assert (done.status, "stalled: ask(buyer, shop, tea): the peer cannot be reached" in done.err) == (4, True)
    stub(stubs.shop, port=port)
    assert call("resume").out == "c  completed\n"


def test_a_send_in_doubt_is_repeated_only_when_the_user_says_so(call, stub):
    answers = [HANG_UP, says("sold_out")]
    shop = stub(lambda envelope: answers.pop(0), dedupes=False)
    peers = write("p.toml", f'[peers.shop]\nurl = "{shop.url}"\ndeduplicates = false')
    for done in (call("run", plan_file(ASKER), "--peers", peers, "--id", "c"), call("resume", "c")):
        assert (done.status, "in doubt: ask(buyer, shop, tea)" in done.err, len(shop.acts)) == (4, True, 1)
    assert (call("resume", "c", "--in-doubt", "again").status, len(shop.acts)) == (0, 2)


def test_two_processes_never_run_one_conversation(call, stub):
    left_waiting(call, stub)
    with closing(Journal()) as other:
        other.claim_one("c")
        assert "another process is running conversation c" in call("resume", "c").err
    assert call("resume", "c").status == 3


def test_another_key_is_refused(call, stub, monkeypatch):
    left_waiting(call, stub)
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("key", "journal.db")} == {0o600}
    monkeypatch.setenv("DYLOG_KEY", SAMPLE_KEY)
    assert "was written with another key" in call("history").err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("PRAGMA user_version = 5", "has version 5"),
        ("PRAGMA application_id = 1", "is not a dylog journal"),
        ("DELETE FROM entries WHERE part = 0", "is damaged"),
        ("UPDATE entries SET sealed = substr(sealed, 2)", "is damaged"),
        ("UPDATE conversations SET agent = 'other'", "is damaged"),
    ],
)
def test_a_changed_journal_is_refused(call, stub, change, said):
    left_waiting(call, stub)
    with closing(sqlite3.connect("journal.db", isolation_level=None)) as database:
        database.execute(change)
    done = call("resume", "c")
    assert (done.status, said in done.err) == (2, True), done.err


def test_a_file_that_is_no_journal_is_left_alone(call):
    done = call("run", plan_file(ASKER), "--simulate", "--journal", write("notes", "my notes " * 100))
    assert (done.status, Path("notes").read_text()) == (2, "my notes " * 100)
    assert "there is no journal" in call("history").err


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_journal_of_each_version_is_read_and_taken_up(call, stub, monkeypatch, version):
    shutil.copy(SAMPLE.with_name(f"journal-v{version}.db"), "journal.db")
    monkeypatch.setenv("DYLOG_KEY", SAMPLE_KEY)
    assert call("journal", "check").status == 0
    listed = json.loads(call("history", "--json").out)["conversations"]
    assert {row["conversation"]: row["status"] for row in listed} == {"bought": "completed", "halfway": "stalled"}
    assert json.loads(call("history", "bought", "--json").out)["conversations"][0]["trace"] == PURCHASE
    psp = stub(stubs.psp)
    peers = {"shop": stub(stubs.shop).url, "psp": psp.url}
    assert planner.resume("halfway", peers=peers, actions={"file_away": lambda proof: None}).trace == PURCHASE
    assert [(act["reply_with"], act["content"]) for act in psp.acts] == [("halfway/buyer/psp/1", [CARD, 12])]


def test_a_stored_conversation_keeps_the_rule_by_which_it_read_messages(call, stub, monkeypatch):
    """In the sample, the wait for a bid broke off at the shop's note. A new conversation holds that note."""
    shutil.copy(SAMPLE.with_name("journal-v1-broken.db"), "journal.db")
    monkeypatch.setenv("DYLOG_KEY", SAMPLE_KEY)
    assert "broke off: note(shop, buyer) was not expected" in call("history", "c").out
    spec = """agent buyer. message ask(From, To). message bid(From, To). message note(From, To).
        query q: do ask(self, shop); bid(bidder(_), self); note(shop, self)."""
    call("run", plan_file(spec), "--peer", f"shop={stub(lambda _: says('note')).url}", "--id", "d", "--detach")
    assert call("resume", "d", "--reply", "bid(bidder(1), self)").out.endswith("note(shop, buyer)\ncompleted\n")
    assert call("journal", "check").status == 0


def test_the_card_number_reaches_the_payment_provider_and_nothing_else(call, stub, monkeypatch):
    answers = {
        "ask_price": says("quote", 3000),
        "ask_rate": says("quote", 500),
        "log_in": says("granted", "access"),
        "tokenise": says("tokenised", "token"),
        "charge": says("challenge", f"Is {CARD} your card?"),
        "respond": says("captured"),
        "order": says("packed", "parcel"),
        "collect": says("delivered"),
    }
    peers = {name: stub(lambda e: answers[e["performative"]]) for name in ("shop", "psp", "courier", "support")}
    monkeypatch.setenv("DYLOG_INPUT_CARD", CARD)
    given = ["--input", "password=sesame", "--input", "address=1 High Street", "--input", "budget=5000"]
    given += ["--actions", write("actions.py", "def ask_holder(question): return 'yes'")]
    said = [call("plan", SPECS / "checkout/checkout.dylog", "-o", "plan.json", "--timeout", "300")]
    addresses = [f"--peer={name}={peer.url}" for name, peer in peers.items()]
    with closing(Journal()) as reader:
        reader.rows()  # keeps the write-ahead log on disk, to be searched too
        said += [call("run", "plan.json", *given, *addresses, "--id", "c", "--timeout", "300"), call("history", "c")]
        files = {path.name: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert [done.status for done in said] == [0, 0, 0]
    assert ("delivered(courier, buyer)" in said[2].out, len(files["journal.db-wal"]) > 0) == (True, True)
    places = files | {name: peer.bytes for name, peer in peers.items()} | {"logs": repr(said).encode()}
    forms = [CARD.encode(), CARD.encode().hex().encode(), int(CARD).to_bytes(8)]
    forms += [base64.b64encode(CARD[n:].encode())[:16] for n in range(3)]
    assert [name for name, content in places.items() if any(form in content for form in forms)] == ["psp"]


def test_errors_and_a_peers_complaints_do_not_repeat_an_input(call, stub):
    psp = stub(lambda envelope: (400, {"error": "card ending 1111 is bad"}, {}))
    given = ["--peer", f"shop={stub(stubs.shop).url}", "--peer", f"psp={psp.url}", "--input", f"card={CARD}"]
    done = call("run", plan_file(BUYER), *given, "--actions", write("a.py", ACTIONS), "--id", "c")
    assert (done.status, "charge(buyer, psp, $card, 12): the peer did not understand" in done.err) == (4, True)
    assert "1111" not in repr([done, call("history", "c")])


def test_a_servers_action_in_doubt_is_ruled_on_while_it_goes_on_serving(call, served):
    parties, packed = {"sender": "ann", "receiver": "shop", "conversation_id": "c"}, []
    order = parties | {"performative": "order", "content": ["proof"], "reply_with": "o", "received": 1}

    async def never_returns(proof):
        packed.append(proof)
        await asyncio.Event().wait()

    with stubs.Served(role_of(SHOP), {"pack": never_returns}, journal="journal.db") as first:
        post(first.url, parties | {"performative": "ask", "content": [{"tea": []}]})
        post(first.url, order)
        stubs.eventually(lambda: packed)
    second = served(role_of(SHOP), {"pack": packed.append}, journal="journal.db")
    assert stubs.eventually(lambda: second.ended) == [("c", "in_doubt")]
    assert post(second.url, order)[0] == 503
    assert call("resume", "c", "--in-doubt", "done").status == 0
    assert (post(second.url, order)[1]["messages"][0]["performative"], packed) == ("shipped", ["proof"])


def test_an_input_that_names_a_peer_or_sets_a_timer_is_not_shown(call):
    spec = f"""agent me. input shop: [acme, bolt]. input wait: int. {MESSAGES}
    query q: do ask(self, $shop, tea); (shipped($shop, self) | after($wait))."""
    inputs = ["--input", "shop=bolt", "--input", "wait=86400"]
    call("run", plan_file(spec), *inputs, "--replies", write("none", ""), "--detach", "--id", "c")
    assert call("history", "c").out.endswith("or after($wait)\n")
    done = call("resume", "c", *["--reply", "shipped(bolt, me)"] * 2)
    assert "set aside" in done.err and "bolt" not in done.out + done.err + call("history", "c").out


def test_a_new_peers_file_takes_the_place_of_the_old_address(call, stub):
    old, new = stub(lambda envelope: (401, {}, {})), stub(stubs.shop)
    assert call("run", plan_file(ASKER), "--peer", f"shop={old.url}", "--id", "c").status == 4
    assert call("resume", "c", "--peers", write("token.toml", '[peers.shop]\ntoken = "old"')).status == 4
    moved = write("moved.toml", f'[peers.shop]\nurl = "{new.url}"\ntoken = "new"')
    assert call("resume", "c", "--peers", moved).status == 0
    assert (old.tokens[1:], new.tokens) == (["Bearer old"], ["Bearer new"])


@pytest.mark.slow
def test_what_is_overdue_is_not_sent_again_when_the_conversation_is_abandoned(call, stub):
    shop = stub(lambda envelope: (500, {}, {}) if envelope["sequence"] == 1 else {})
    assert call("run", plan_file(impatient(1)), "--peer", f"shop={shop.url}", "--id", "c", "--detach").status == 3
    later = stub(stubs.shop)
    assert call("resume", "c", "--abandon", "--peer", f"shop={later.url}").status == 4
    assert later.acts == []


def test_two_servers_of_one_journal_never_open_the_same_conversation(served):
    servers = [served(role_of(SHOP), {"pack": lambda proof: None}, journal="journal.db") for _ in range(2)]
    ask = {"performative": "ask", "sender": "ann", "receiver": "shop", "content": [{"tea": []}]}
    with ThreadPoolExecutor(2) as threads:
        for number in range(40):
            asked = [threads.submit(post, server.url, ask | {"conversation_id": f"c{number}"}) for server in servers]
            assert sorted(future.result()[0] for future in asked) == [200, 503]


def test_a_detached_rehearsal_from_python_is_journalled_as_the_commands_is():
    assert planner.run(plan_file(ASKER), replies=[], detach=True, conversation="c").status == "waiting"
    resumed = planner.resume("c", replies=["sold_out(shop, buyer)"])
    assert (resumed.status, resumed.trace) == ("completed", ["ask(buyer, shop, tea)", "sold_out(shop, buyer)"])
