import asyncio
import json
import logging
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import planner
from planner.runtime import reverify
from planner.runtime.embedded import host
from planner.runtime.webhooks import inbox
from tests.runtime import orders, stubs
from tests.runtime.orders import SALE, SPEC, Shop, event, steps
from tests.runtime.samples import CARD, planned

pytestmark = pytest.mark.anyio


@pytest.fixture
def psp(stub):
    return stub(orders.psp)


@pytest.fixture(autouse=True)
def frequent_sweeps(monkeypatch):
    monkeypatch.setattr(inbox, "SWEEP_SECONDS", 0.02)
    monkeypatch.setattr(host, "SWEEP_SECONDS", 0.02)


@pytest.fixture
def proofs(monkeypatch):
    threads, prove = [], reverify.prove
    monkeypatch.setattr(reverify, "prove", lambda *given: threads.append(threading.current_thread()) or prove(*given))
    return threads


async def test_one_proof_in_a_thread_serves_many_conversations(psp, proofs):
    async with Shop(psp) as shop:
        await asyncio.gather(*map(shop.order, "abc"))
        assert (await shop.status("b")).status == "open"
        results = await asyncio.gather(*map(shop.finish, "abc"))
    assert [(result.status, steps(result)) for result in results] == [("completed", SALE)] * 3
    assert results[0].trace[0] == "charge(shop, psp, $card)"
    assert len(proofs) == 1 and proofs[0] is not threading.current_thread()
    with closing(sqlite3.connect("journal.db")) as database:
        assert database.execute("SELECT count(*) FROM roles WHERE length(sealed) > 500").fetchone() == (1,)


async def test_starting_again_begins_nothing(psp):
    async with Shop(psp) as shop:
        await asyncio.gather(shop.order(), shop.order())
        await shop.finish()
    async with shop:
        assert (await shop.start("a", {"card": CARD})).status == "completed"
        with pytest.raises(planner.DylogError, match="started with other inputs"):
            await shop.start("a", {"card": "another"})
    assert (len(psp.acts), shop.shipped) == (1, [12])


async def test_a_delivered_message_waits_for_its_turn_and_counts_once(psp):
    async with Shop(psp) as shop:
        await shop.order()
        await shop.deliver("a", "buyer", "rating", 3, id="r")
        await shop.deliver("a", "buyer", "rating", 4, id="r")
        for kind in ("succeeded", "settled"):
            await shop.webhook("psp", *event(kind))
        result = await shop.result("a")
        assert (result.trace[-1], result.set_aside) == ("rating(buyer, shop, 3)", [])
        await shop.deliver("a", "buyer", "rating", 3, id="r")
        with pytest.raises(planner.DylogError, match="has ended"):
            await shop.deliver("a", "buyer", "rating", 3)


async def test_bad_calls_are_refused_and_change_nothing(psp):
    shop = Shop(psp)
    with pytest.raises(planner.DylogError, match="is not running"):
        await shop.status("a")
    async with shop:
        await shop.order()
        for call, said in [
            (lambda: shop.start("b"), r"\$card has no value"),
            (lambda: shop.start("b c", {"card": CARD}), "a conversation's id"),
            (lambda: shop.status("b"), "no conversation"),
            (lambda: shop.result("b"), "no conversation"),
            (lambda: shop.deliver("b", "buyer", "rating", 1), "no conversation"),
            (lambda: shop.deliver("a", "buyer", "ratng", 1), "never waits for `ratng`"),
            (lambda: shop.deliver("a", "seller", "rating", 1), "never waits for `rating` from seller"),
            (lambda: shop.deliver("a", "buyer", "rating", 6), "with these values"),
            (lambda: shop.deliver("a", "buyer", "rating", 1.5), "cannot be delivered"),
            (lambda: shop.deliver("a", "psp", "payment_settled", {"type": "x"}), "`Event.data` is missing"),
            (lambda: shop.resume("a", in_doubt="done"), "nothing is in doubt"),
            (lambda: shop.webhook("psp", {}, {"type": "x"}), "the bytes that were signed"),
            (shop.__aenter__, "running already"),
        ]:
            with pytest.raises(planner.DylogError, match=said):
                await call()
        result = await shop.finish()
    assert (steps(result), result.set_aside) == (SALE, [])


async def test_a_plan_that_lacks_a_function_does_not_start(psp):
    with pytest.raises(planner.DylogError, match="no function is bound to the action `ship`"):
        await planner.Runtime(planned(SPEC), peers={"psp": psp.url}, timeout=300).__aenter__()
    assert not Path("journal.db").exists()


async def test_a_timer_goes_on_after_a_restart(psp):
    gave_up = threading.Event()
    shop = Shop(psp, SPEC.replace("after(3600)", "after(1)"), give_up=gave_up.set)
    async with shop:
        await shop.order()
    async with shop:
        assert await asyncio.to_thread(gave_up.wait, 120)
        assert steps(await shop.result("a")) == ["charge", "created", "after", "give_up"]
    assert len(psp.acts) == 1


async def test_a_conversation_keeps_its_plan_when_a_new_one_is_deployed(psp, proofs):
    async with Shop(psp) as old:
        await asyncio.gather(old.order("a"), old.order("b"))
    async with Shop(psp, SPEC.replace("payment_settled(psp, self, _);", "")) as new:
        assert await new.webhook("psp", *event("settled")) == 200
        assert await new.webhook("psp", *event("succeeded")) == 200
        await asyncio.gather(new.order("a"), new.order("c"), new.reaches("payment_settled"))
        results = [await new.finish(name) for name in "abc"]
    assert list(map(steps, results)) == [SALE, SALE, [step for step in SALE if step != "payment_settled"]]
    assert len(proofs) == 3


async def test_a_conversation_whose_plan_cannot_be_proved_stalls_and_the_others_go_on(psp, monkeypatch, caplog):
    async with Shop(psp) as old:
        await old.order("a")
    spec, prove = SPEC.replace("3600", "1"), reverify.prove

    def prove_only_the_new(plan, timeout):
        if plan is not planned(spec):
            raise planner.DylogError("the plan is refused")
        return prove(plan, timeout)

    monkeypatch.setattr(reverify, "prove", prove_only_the_new)
    async with Shop(psp, spec) as new:
        with pytest.raises(planner.DylogError, match="the plan is refused"):
            await new.result("a")
        await new.order("b")
    assert "conversation a was not taken up: the plan is refused" in caplog.text
    monkeypatch.setattr(reverify, "prove", prove)
    async with old:
        await old.resume("a")
        assert steps(await old.finish("a")) == SALE


async def test_two_runtimes_share_a_journal_and_one_takes_over(psp):
    async with Shop(psp) as second:
        async with Shop(psp) as first:
            await asyncio.gather(first.order("a"), first.order("b"))
            await second.order("a")
            assert steps(await second.finish("a")) == SALE
            await second.deliver("b", "buyer", "rating", 1)
        assert (await second.finish("b")).trace[-1] == "rating(buyer, shop, 1)"
    assert (first.shipped, second.shipped, len(psp.acts)) == ([12], [12], 2)


async def test_two_runtimes_may_write_to_one_journal_in_the_same_turn(psp):
    async with Shop(psp) as first, Shop(psp) as second:
        await asyncio.gather(first.order("a"), second.order("b"), second.order("a"))
    assert len(psp.acts) == 2


async def test_a_step_in_doubt_is_reported_and_settled(stub, call):
    psp = stub(lambda envelope: stubs.HANG_UP)
    shop = Shop(psp)
    Path("peers.toml").write_text(Path("peers.toml").read_text().replace("url", "deduplicates = false\nurl"))
    async with shop:
        await shop.start("a", {"card": CARD})
        result = await shop.result("a")
        assert result.status == "in_doubt" and "was not repeated" in result.reason
        assert await shop.webhook("psp", *event("succeeded")) == 200
        with pytest.raises(planner.DylogError, match="not a message that the plan can receive"):
            await shop.resume("a", in_doubt="done", replies=["rating(shop, buyer, 1)"])
        await shop.resume("a", in_doubt="done", replies=['created(psp, self, {id: "pay_a"})'])
        await shop.reaches("ship")
        assert (await shop.resume("a", abandon=True)).status == "broken"
    assert len(psp.acts) == 1


async def test_the_commands_read_its_conversations_and_leave_them_alone(psp, call):
    async with Shop(psp) as shop:
        trace = (await shop.order()).trace
    assert json.loads(call("history", "a", "--json").out)["conversations"][0]["trace"] == trace
    assert "nothing was resumed" in (await asyncio.to_thread(call, "resume")).err


async def test_an_error_of_a_function_stays_with_its_conversation(psp, caplog):
    def ship(amount):
        raise ValueError(f"{amount} on {CARD}")

    async with Shop(psp, ship=ship) as shop:
        for amount, name in enumerate("ab"):
            await shop.order(name)
            await shop.webhook("psp", *event("succeeded", name, amount))
            await shop.result(name)
        assert [str((await shop.status(name)).error)[0] for name in "ab"] == ["0", "1"]
    assert "conversation a: broken" in caplog.text and CARD not in caplog.text


async def test_after_a_failed_write_nothing_leaves_and_nothing_is_acknowledged(psp, caplog):
    async with Shop(psp) as shop:
        await shop.order()
        with closing(sqlite3.connect("journal.db")) as database:
            database.execute("DROP TABLE entries")
        assert await shop.webhook("psp", *event("succeeded")) == 503
        with pytest.raises(planner.DylogError, match="cannot use the journal"):
            await shop.result("a")
        await asyncio.sleep(0.01)
    assert shop.shipped == []
    assert [record.levelno for record in caplog.records].count(logging.CRITICAL) == 1
