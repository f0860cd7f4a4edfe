"""What the proxy writes down, and what it does with that after a crash."""

import base64
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

import planner
from planner.guard.proxy.journal import ServerJournal
from planner.runtime.journal.entries import Guarded
from planner.runtime.journal.store import Journal
from tests.guard.proxy.support import ANN, REFUND, SUPPORT, Shop, anyio, guard_of, guarded, mcp, ready_to_refund, told

SAMPLE = Path(__file__).parent / "journal-v2.db"
MAIL = ("send_mail", {"to": "eve", "text": "my secret"})


async def converse(shop, name, *calls):
    async with guarded(guard_of(), shop.server, journal=True, name=name) as client:
        return [await told(client, *call) for call in calls]


def test_a_named_conversation_goes_on_and_no_value_is_in_clear(call):
    shop = Shop()
    assert anyio.run(converse, shop, "c", MAIL, ANN, ("cancel_order", {"id": "o1"}), REFUND) == [None] * 4
    again, mail, cancel = anyio.run(converse, shop, "c", REFUND, MAIL, ("cancel_order", {"id": "o4"}))
    assert ("only once" in again, "No address is mailed" in mail, cancel) == (True, True, None)
    shown = call("history", "c").out
    assert "refund: allowed" in shown and "refund: ok" in shown and "refund: denied: An order is refunded" in shown
    stored = b"".join(path.read_bytes() for path in Path().glob("journal.db*") if path.is_file())
    assert [word for word in ("my secret", "Elm Road", "19.99") if word in shown or word.encode() in stored] == []


@pytest.mark.anyio
async def test_a_call_that_cannot_be_written_down_is_not_made(monkeypatch):
    def full(self, logs):
        raise sqlite3.OperationalError("the disk is full")

    shop, log = Shop(), []
    async with guarded(guard_of(), shop.server, journal=True, log=log) as client:
        await ready_to_refund(client)
        monkeypatch.setattr(Journal, "_write", full)
        with pytest.raises(mcp.MCPError, match="in its log"):
            await client.call_tool(*REFUND)
    assert not shop.refunds and "the disk is full" in log[0]


def test_the_sample_of_a_journal_with_a_refund_in_flight_still_stops_it(call, monkeypatch):
    monkeypatch.setenv("DYLOG_KEY", base64.b64encode(bytes(range(32))).decode())
    shutil.copy(SAMPLE, "journal.db")
    shop, calls = Shop(), [ANN, ("cancel_order", {"id": "o1"}), REFUND]
    assert "no answer in conversation crashed" in anyio.run(converse, shop, None, *calls)[-1] and not shop.refunds
    assert call("history", "crashed").out.endswith("refund: allowed\n")
    assert "in doubt" in call("history", "--unfinished").out
    assert "only `dylog guard --id`" in call("resume", "crashed").err
    assert call("resume", "crashed", "--in-doubt", "again").status == 0
    assert anyio.run(converse, shop, None, ANN, REFUND) == [None, None] and len(shop.refunds) == 1


@pytest.mark.anyio
@pytest.mark.parametrize("is_waiting", [False, True])
@pytest.mark.parametrize("end", ["cancelled", "bad gateway", "closed"])
async def test_a_call_with_no_result_is_not_sent_again(monkeypatch, end, is_waiting):
    from mcp.shared.exceptions import ConnectionClosedError

    from planner.guard.proxy.relay import Relay

    sent, over, request, answers = [], anyio.Event(), Relay._request, []

    async def unanswered(self, method, params, context=None):
        if method != "tools/call" or context is None:
            return await request(self, method, params, context)
        sent.append(params["name"])
        await over.wait()
        # The SDK reports an HTTP status of 502 as an internal error.
        raise (ConnectionClosedError if end == "closed" else mcp.MCPError)(mcp.types.INTERNAL_ERROR, end)

    async def refund(scope):
        with scope, suppress(mcp.MCPError):
            answers.append(await told(client, *REFUND))

    shutil.copy(SUPPORT / "shop.tools.json", ".")
    Path("p.dylog").write_text("""agent support. use "shop.tools.json" as shop. query q: do any_calls(shop).
    get_order_reply(shop, self, ok, O) causes status(O.id, O.status).
    refund_reply(shop, self, ok, O) causes status(O.id, O.status).
    status(Id, _) comes from get_order(self, shop, {id: Id}). tell refund(self, shop, C) if status(C.id, _).""")
    monkeypatch.setattr(Relay, "_request", unanswered)
    async with guarded(planner.Guard("p.dylog"), Shop().server, journal=True) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(refund, first := anyio.CancelScope())
            while not sent:
                await anyio.sleep(0.01)
            if is_waiting:
                tasks.start_soon(refund, anyio.move_on_after(20))
                await anyio.wait_all_tasks_blocked()
            (first.cancel if end == "cancelled" else over.set)()
        over.set()
        await refund(anyio.CancelScope())
    assert sent == ["refund"] and "got no answer" in answers[-1]
    assert ["under way" in text for text in answers[:-1]] == [True] * is_waiting


@pytest.mark.anyio
@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_running_proxy_sees_the_doubt_of_another(has_ended):
    call, policy = '["refund", {"id": "o1"}]', guard_of()._stepper.policy
    with closing(Journal()) as ours, closing(Journal()) as theirs:
        running, other = [ServerJournal(each, policy, ["shop"], b"") for each in (ours, theirs)]
        running.open("ours")
        log, _ = other.open("theirs")
        log.append(0, Guarded("call", 1, "refund: allowed", call))
        theirs.flush()
        assert running.doubt_about(call) is None
        if has_ended:
            theirs.close()
        else:
            log.mark("in_doubt")
            theirs.flush()
        assert running.doubt_about(call) == "theirs"


@pytest.mark.parametrize(
    ("again", "is_in_doubt"),
    [
        ('["refund", {"id": "o1", "items": [{"n": 1.0}], "note": null}]', True),
        ('["refund", {"id": "o1", "items": [{"n": 1, "why": "again"}], "currency": "EUR"}]', True),
        ('["refund", {"id": "o1"}]', True),
        ('["refund", {"id": "o2", "items": [{"n": 1}]}]', False),
        ('["refund", {"id": "o1", "items": [{"n": 1}, {"n": 2}]}]', False),
        ('["cancel", {"id": "o1", "items": [{"n": 1}]}]', False),
    ],
)
@pytest.mark.anyio
async def test_to_add_or_omit_a_field_does_not_get_round_a_doubt(again, is_in_doubt):
    with closing(Journal()) as journal:
        kept = ServerJournal(journal, guard_of()._stepper.policy, ["shop"], b"")
        log, _ = kept.open("first")
        log.append(0, Guarded("call", 1, "refund: allowed", '["refund", {"id": "o1", "items": [{"n": 1}]}]'))
        log.mark("in_doubt")
        assert kept.doubt_about(again) == ("first" if is_in_doubt else None)
