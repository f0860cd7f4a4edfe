import hmac
import itertools
import json
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import planner
from planner.runtime import limits
from tests.runtime import orders
from tests.runtime.journal.test_store import SAMPLE, SAMPLE_KEY
from tests.runtime.orders import SALE, SECRET, SPEC, WEBHOOKS, Shop, event, signed, steps

pytestmark = pytest.mark.anyio


@pytest.fixture
def psp(stub):
    return stub(orders.psp)


def journal_content():
    with closing(sqlite3.connect("journal.db")) as database:
        return list(database.iterdump())


def held():
    return sum(line.startswith('INSERT INTO "held"') for line in journal_content())


async def test_webhooks_may_come_early_twice_and_in_any_order(psp):
    async with Shop(psp) as shop:
        for number, order in enumerate(set(itertools.permutations(["start", "succeeded", "succeeded", "settled"]))):
            name = f"o{number}"
            for step in order:
                if step == "start":
                    await shop.order(name)
                else:
                    assert await shop.webhook("psp", *event(step, name, number, delivery=f"{name}_{step}")) == 200
            await shop.deliver(name, "buyer", "rating", 5)
            result = await shop.result(name)
            assert (steps(result), result.set_aside) == (SALE, []), order
    assert (shop.shipped, held()) == (list(range(12)), 0)


async def test_an_acknowledged_webhook_is_on_disk_encrypted_and_outlives_the_process(psp):
    shop = Shop(psp)
    async with shop:
        assert await shop.webhook("psp", *event("succeeded", "a_long_name", 7)) == 200
        assert held() == 1
        assert not any(b"a_long_name" in file.read_bytes() for file in Path().glob("journal.db*") if file.is_file())
    async with shop:
        await shop.order("a_long_name")
        await shop.reaches("ship", "a_long_name")
    assert (shop.shipped, held()) == ([7], 0)


async def test_what_is_refused_or_dropped_changes_nothing(psp, caplog):
    headers, body = event("succeeded")
    good = json.loads(body)
    async with Shop(psp) as shop:
        await shop.order()
        before = journal_content()
        for status, request in [
            (401, (headers, body.replace(b"12", b"13"))),
            (401, ({}, body)),
            (401, event("succeeded", secret="whsec_b3RoZXI=")),
            (401, event("succeeded", age=400)),
            (401, event("succeeded", age=-400)),
            (413, signed(good | {"more": "x" * limits.BODY_BYTES})),
            (400, signed("{")),
            (400, signed("[" * 20_000 + "]" * 20_000)),
            (400, signed(body.decode()[:-1] + ', "x": ' + "[" * 600 + "]" * 600 + "}")),
            (400, signed(body.decode().replace("12", "1e99999999999999999999"))),
            (400, signed(good, delivery="m" * 2000)),
            (422, signed([])),
            (422, event("succeeded", amount="twelve")),
            (200, event("disputed")),
            (200, signed(good | {"type": "rating"})),
            (200, signed(good | {"data": {}})),
        ]:
            assert await shop.webhook("psp", *request) == status, request[1][:80]
        assert await shop.webhook("buyer", headers, body) == 404
        assert journal_content() == before
        assert steps(await shop.finish()) == SALE
    assert "`Event.data.amount` is not of the type `int`" in caplog.text and "payment.disputed" in caplog.text
    assert not any(secret in caplog.text for secret in (SECRET, "twelve", "pay_a"))


async def test_held_webhooks_take_bounded_space(psp, monkeypatch):
    monkeypatch.setattr(limits, "HELD_MESSAGES", 2)
    async with Shop(psp) as shop:
        statuses = [await shop.webhook("psp", *event("succeeded", name, delivery=name)) for name in "xyyz"]
        assert statuses == [200, 200, 200, 429]
        await shop.order()
        assert await shop.finish()
        monkeypatch.setattr(limits, "HELD_SECONDS", 0)
        assert (await shop.webhook("psp", *event("succeeded", "z")), held()) == (200, 1)
        monkeypatch.setattr(limits, "HELD_BYTES", 10)
        assert await shop.webhook("psp", *event("succeeded", "w")) == 429


async def test_unread_webhooks_keep_out_neither_a_reply_nor_the_one_that_is_awaited(stub, monkeypatch):
    monkeypatch.setattr(limits, "UNREAD", 2)
    may_answer = threading.Event()
    psp = stub(lambda envelope: may_answer.wait(120) and orders.psp(envelope))
    async with Shop(psp, webhooks=WEBHOOKS.replace("created.id", "$card")) as shop:
        await shop.start("a", {"card": "pay_a"})
        assert [await shop.webhook("psp", *event("settled")) for _ in range(3)] == [200, 200, 429]
        may_answer.set()
        await shop.reaches("created")
        assert await shop.webhook("psp", *event("succeeded")) == 200
        await shop.reaches("payment_settled")


async def test_a_webhook_after_the_end_is_set_aside_and_a_redelivery_is_not(psp):
    first, shop = event("succeeded"), Shop(psp)
    async with shop:
        await shop.order()
        await shop.webhook("psp", *first)
        await shop.finish()
    async with shop:
        before = (await shop.status("a")).set_aside
        assert [await shop.webhook("psp", *request) for request in (first, event("settled"))] == [200, 200]
        assert (await shop.status("a")).set_aside == [*before, "set aside (late): payment_settled(psp, shop, …)"]
    assert (shop.shipped, held()) == ([12], 0)


async def test_a_webhook_that_missed_one_wait_is_taken_by_a_later_one(psp):
    patient = SPEC.replace("after(3600); give_up", "after(0); rating(buyer, self, _); payment_succeeded(psp, self, _)")
    async with Shop(psp, patient) as shop:
        await shop.order()
        await shop.reaches("after")
        await shop.webhook("psp", *event("succeeded"))
        await shop.deliver("a", "buyer", "rating", 1)
        assert steps(await shop.result("a"))[-2:] == ["rating", "payment_succeeded"]


async def test_a_webhook_that_ends_a_wait_during_a_slow_request_leaves_the_next_timer_alone(stub):
    spec = SPEC.replace("created(psp, self, _);", "(created(psp, self, _) | payment_settled(psp, self, _) | after(1));")
    done = threading.Event()
    psp = stub(lambda envelope: done.wait(120) and orders.psp(envelope))
    async with Shop(psp, spec, WEBHOOKS.replace("created.id", "$card")) as shop:
        await shop.start("a", {"card": "pay_a"})
        await shop.webhook("psp", *event("settled"))
        assert steps(await shop.reaches("payment_settled")) == ["charge", "payment_settled"]
        done.set()


async def test_kinds_ids_and_conversations_may_be_told_in_other_ways(psp, caplog):
    settings = """scheme = "standard"
        secret = { file = "secret" }
        conversation = ["data.orders.1", { header = "X-Order" }]
        kind = { header = "X-Kind" }
        kinds = { "paid/ok" = "payment_succeeded" }"""
    async with Shop(psp, webhooks=settings) as shop:
        headers, body = signed({"type": "", "data": {"payment": "", "amount": 3, "orders": [0, 17]}})
        assert await shop.webhook("psp", headers | {"x-kind": "paid/ok"}, body) == 200
        await shop.order("17")
        headers, body = event("other")
        assert await shop.webhook("psp", headers | {"X-Kind": "PaymentSettled", "X-Order": "17"}, body) == 200
        await shop.reaches("payment_settled", "17")
    assert shop.shipped == [3]


async def test_a_webhook_opens_the_conversation_that_it_names_if_the_plan_begins_with_it(psp):
    spec = SPEC.replace("input card: text.", "").replace("charge(self, psp, $card); created(psp, self, _);", "")
    async with Shop(psp, spec, WEBHOOKS.rpartition("\n")[0]) as shop:
        for kind in ("settled", "succeeded"):
            assert await shop.webhook("psp", *event(kind)) == 200
        assert steps(await shop.reaches("payment_settled", "pay_a")) == SALE[2:5]


async def test_conversations_with_one_key_get_its_webhooks_in_turn(stub, caplog):
    psp = stub(lambda envelope: orders.psp({"conversation_id": "a"}))
    async with Shop(psp) as shop:
        await shop.order("a")
        await shop.order("b")
        assert await shop.finish("a")
        await shop.order("c")
        for name in "bc":
            assert steps(await shop.status("c")) == SALE[:2]
            for kind in ("succeeded", "settled"):
                await shop.webhook("psp", *event(kind, "a"))
            await shop.reaches("payment_settled", name)
            await shop.deliver(name, "buyer", "rating", 5)
    assert "the conversations b and a match the same webhooks of psp" in caplog.text


async def test_a_redelivery_is_not_taken_again_by_the_next_conversation_with_its_key(stub):
    shop = Shop(stub(lambda envelope: orders.psp({"conversation_id": "a"})))
    async with shop:
        await shop.webhook("psp", *event("succeeded", amount=1, delivery="held at first"))
        await shop.order("a")
        await shop.webhook("psp", *event("succeeded", amount=2, delivery="never read"))
        assert await shop.finish("a")
    async with shop:
        await shop.order("b")
        for amount, delivery in enumerate(["held at first", "never read", "new"], 1):
            assert await shop.webhook("psp", *event("succeeded", amount=amount, delivery=delivery)) == 200
        await shop.reaches("ship", "b")
    assert shop.shipped == [1, 3]


async def test_a_webhook_may_hold_a_long_list(psp):
    shop = Shop(psp, SPEC.replace("amount: int}", "amount: int, lines?: list of {n: int}}"))
    data = {"payment": "pay_a", "amount": 7, "lines": [{"n": n} for n in range(1500)]}
    async with shop:
        assert await shop.webhook("psp", *signed({"type": "payment.succeeded", "data": data})) == 200
    async with shop:
        await shop.order()
        await shop.reaches("ship")
    async with shop:
        assert (steps(await shop.finish()), shop.shipped) == (SALE, [7])


async def test_two_kinds_with_one_id_are_two_events(psp):
    async with Shop(
        psp, webhooks=f'{WEBHOOKS}\nid = "data.payment"'.replace('"standard"', '"github"\nkind = "type"')
    ) as shop:
        await shop.order()
        for kind in ("succeeded", "succeeded", "settled"):
            body = event(kind)[1]
            signature = hmac.digest(SECRET.encode(), body, "sha256").hex()
            assert await shop.webhook("psp", {"X-Hub-Signature-256": f"sha256={signature}"}, body) == 200
        await shop.deliver("a", "buyer", "rating", 5)
        result = await shop.result("a")
    assert (steps(result), result.set_aside) == (SALE, [])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (("created.id", "create.id"), "did you mean `created`"),
        (("created.id", "created.idd"), "the field `idd`"),
        (("created.id", "$crd"), r"did you mean `\$card`"),
        (("scheme", 'kinds = { x = "paid" }\nscheme'), "no message `paid`"),
        (("scheme", 'kind = ""\nscheme'), "`kind` must tell"),
        (('"standard"', '"hmac"\nheader = "X-Signature"'), "missing required field `kind`"),
        (('conversation = "data.payment"', ""), "`conversation`"),
        (('file = "secret"', 'env = "NO_SUCH_SECRET"'), "its variable is not set"),
    ],
)
async def test_a_slip_in_the_peers_file_is_found_at_the_start(psp, change, said):
    with pytest.raises(planner.DylogError, match=said):
        await Shop(psp, webhooks=WEBHOOKS.replace(*change)).__aenter__()


async def test_a_journal_of_version_1_is_migrated_and_takes_webhooks(psp, call, monkeypatch):
    shutil.copy(SAMPLE, "journal.db")
    monkeypatch.setenv("DYLOG_KEY", SAMPLE_KEY)
    before = journal_content()
    async with Shop(psp) as shop:
        await shop.webhook("psp", *event("settled"))
        await shop.order()
        assert await shop.finish()
    assert set(before) <= set(journal_content())
    with closing(sqlite3.connect("journal.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (4,)
