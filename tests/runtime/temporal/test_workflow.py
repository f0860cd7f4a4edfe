"""Conversations on Temporal's workers, against its own server on loopback."""

import base64
import http.client
import json
import os
import random
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest

from tests.cli.running import DYLOG
from tests.runtime import orders, stubs
from tests.runtime.samples import (
    ASKER,
    BOOKING,
    BUYER,
    CARD,
    CINEMA,
    MESSAGES,
    PA,
    PURCHASE,
    impatient,
    plan_file,
    role_of,
    write,
)
from tests.runtime.stubs import HANG_UP, eventually, free_port, says

pytest.importorskip("temporalio", reason="needs the temporal extra")
pytestmark = pytest.mark.skipif(not shutil.which("temporal"), reason="the Temporal server is not installed")
KEY = base64.b64encode(bytes(32)).decode()


@contextmanager
def process(*command, **options):
    with subprocess.Popen(command, env=os.environ | {"DYLOG_KEY": KEY}, stdout=subprocess.PIPE, **options) as started:
        try:
            yield started
        finally:
            started.kill()


def temporal(address, *arguments):
    return subprocess.run(["temporal", *arguments, "--address", address], capture_output=True, text=True)


@pytest.fixture(scope="module")
def address():
    port = str(free_port())
    early_renewal = ["--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=60"]
    quiet = ["--headless", "--log-level", "never"]
    with process("temporal", "server", "start-dev", "--ip", "127.0.0.1", "--port", port, *quiet, *early_renewal):
        address = f"127.0.0.1:{port}"
        eventually(lambda: time.sleep(0.3) or not temporal(address, "workflow", "count").returncode)
        yield address


@contextmanager
def worker(address, *options):
    with process(*DYLOG, "worker", "--temporal", address, "--timeout", "300", *options) as started:
        assert started.stdout.readline().startswith(b"working on")
        yield started


@pytest.fixture(scope="module")
def one_worker(address, tmp_path_factory):
    """The worker's peers' file says that the payment provider cannot dedupe."""
    peers = write(tmp_path_factory.mktemp("worker") / "peers.toml", "[peers.psp]\ndeduplicates = false")
    actions = write(peers.with_name("actions.py"), "def file_away(proof): pass")
    with worker(address, "--peers", peers, "--actions", actions):
        yield


@pytest.fixture
def there(call, address, monkeypatch):
    monkeypatch.setenv("DYLOG_KEY", KEY)

    def there(*arguments):
        done = call(*arguments, "--temporal", address, "--json")
        return json.loads(done.out) if done.out else done

    return there


@pytest.mark.slow
def test_the_ticket_is_booked(there, served, one_worker):
    peer = f"click_ticket={served(role_of(CINEMA)).url}"
    assert there("run", plan_file(PA), "--peer", peer, "--id", "ticket")["trace"] == BOOKING
    assert "already has a conversation" in there("run", "plan.json", "--peer", peer, "--id", "ticket").err
    assert there("resume", "ticket")["trace"] == BOOKING


def test_a_worker_refuses_a_plan_that_it_could_not_finish(there, one_worker):
    assert "on the worker, the plan sends to shop, who has no address" in there("run", plan_file(ASKER)).err


@pytest.mark.slow
def test_a_timer_fires_and_a_reply_is_brought_later(there, stub, one_worker):
    shop = stub(lambda envelope: {})
    assert there("run", plan_file(impatient(1)), f"--peer=shop={shop.url}", "--id", "late", "--detach")["trace"] == []
    eventually(lambda: len(shop.acts) == 2)
    assert "is not a message that" in there("resume", "late", "--reply", "quote(mallory, self, 3)").err
    trace = there("resume", "late", "--reply", "quote(shop, self, 3)")["trace"]
    assert trace[1:] == ["after(1)", "ask(buyer, shop, coffee)", "quote(shop, buyer, 3)"]


def test_a_conversation_is_abandoned_while_its_peer_is_being_tried(there, stub, one_worker):
    shop = stub(lambda envelope: (429, {}, {"Retry-After": 1}))
    there("run", plan_file(ASKER), "--peer", f"shop={shop.url}", "--id", "given-up", "--detach")
    eventually(lambda: shop.acts)
    assert there("resume", "given-up", "--abandon")["reason"].startswith("it was abandoned")
    assert there("resume", "given-up")["status"] == "broken"


def test_a_charge_in_doubt_waits_for_a_ruling_and_the_server_sees_no_card(there, stub, address, one_worker):
    psp = stub(lambda envelope: HANG_UP, dedupes=False)
    options = [f"--peer=shop={stub(stubs.shop).url}", f"--peer=psp={psp.url}", "--input", f"card={CARD}"]
    assert there("run", plan_file(BUYER), *options, "--id", "doubt")["status"] == "in_doubt"
    assert there("resume", "doubt", "--in-doubt", "done", "--reply", PURCHASE[3])["trace"] == PURCHASE
    assert [act["content"] for act in psp.acts] == [[CARD, 12]]
    history = temporal(address, "workflow", "show", "--workflow-id", "doubt", "--output", "json").stdout
    payloads = [base64.b64decode(data) for data in re.findall(r'"data":\s*"([^"]*)"', history)]
    assert len(payloads) > 3
    assert [payload for payload in payloads if CARD.encode() in payload or b"buyer" in payload] == []


@pytest.mark.slow
def test_a_long_conversation_goes_on_in_a_new_history(there, stub, address, one_worker):
    spec = f"""agent buyer. {MESSAGES}
    nag is ask(self, psp, tea); (quote(psp, self, 1); nag | sold_out(psp, self)).
    query q: do nag."""
    psp = stub(lambda envelope: says("sold_out") if envelope["sequence"] == 20 else says("quote", 1), dedupes=False)
    result = there("run", plan_file(spec), f"--peer=psp={psp.url}", "--id", "long")
    assert (result["status"], len(result["trace"])) == ("completed", 40)
    assert [act["sequence"] for act in psp.acts] == list(range(1, 21))
    assert "continuedExecutionRunId" in temporal(address, "workflow", "show", "-w", "long", "-o", "json").stdout


SMALL_LIMITS = """import planner.cli, planner.runtime.temporal.workflow as w
w.MAX_PAYLOAD_BYTES, w._MOST_EVENTS = 9_000, 100
planner.cli.command()"""


@pytest.mark.slow
def test_a_past_too_large_to_hand_on_is_compressed_and_at_last_ends_with_its_trace(there, stub, address):
    spec = f"""agent buyer. {MESSAGES}
    nag is ask(self, psp, tea); (quote(psp, self, _: text); nag | sold_out(psp, self)).
    query q: do nag."""
    noise = random.Random(0)
    psp = stub(
        lambda e: says("quote", "x" * 2000 if e["sequence"] <= 14 else noise.randbytes(2000).hex()), dedupes=False
    )
    working = [sys.executable, "-c", SMALL_LIMITS, "worker", "--temporal", address, "--timeout=300", "--task-queue=few"]
    with process(*working) as started:
        assert started.stdout.readline().startswith(b"working on")
        result = there("run", plan_file(spec), f"--peer=psp={psp.url}", "--task-queue=few")
    assert (result["status"], result["reason"]) == ("broken", "it has grown too long for one workflow of Temporal")
    assert [act["sequence"] for act in psp.acts] == list(range(1, len(result["trace"]) // 2 + 1))
    assert len(psp.acts) > 16  # without compression, the first history would have been the last


@pytest.mark.slow
def test_one_of_two_workers_is_killed_and_all_conversations_finish(there, stub, address):
    killed, requests = threading.Event(), []

    def slow_psp(envelope):
        requests.append(envelope["reply_with"])
        killed.wait(120)
        return stubs.psp(envelope)

    shop, psp, names = stub(stubs.shop), stub(slow_psp, dedupes=False), [f"k{n}" for n in range(6)]
    options = [f"--peer=shop={shop.url}", f"--peer=psp={psp.url}", "--task-queue", "two"]
    options += ["--actions", write("actions.py", "def file_away(proof): pass")]
    with ExitStack() as stack:
        workers = []
        for count in (3, 6):  # the first worker is alone for a while, so it is sure to die with charges in hand
            workers.append(stack.enter_context(worker(address, *options)))
            for name in names[count - 3 : count]:
                there("run", plan_file(BUYER), f"--input=card={CARD}", "--task-queue=two", "--id", name, "--detach")
            eventually(lambda count=count: len(set(requests)) == count)
        workers[0].kill()
        workers[0].wait()
        killed.set()
        assert [there("resume", name)["trace"] for name in names] == [PURCHASE] * 6
    assert (set(requests), len(requests) >= 9) == ({f"{name}/buyer/psp/1" for name in names}, True)
    assert len(shop.acts) == 12


@pytest.mark.slow
def test_a_trace_of_over_2_mib_comes_whole(there, stub, one_worker):
    spec = f"""agent buyer. {MESSAGES}
    nag is ask(self, psp, tea); (quote(psp, self, _: text); nag | sold_out(psp, self)).
    query q: do nag."""
    psp = stub(
        lambda envelope: says("sold_out") if envelope["sequence"] == 7 else says("quote", "é" * 150_000 + "x" * 100_000)
    )
    result = there("run", plan_file(spec), f"--peer=psp={psp.url}", "--id", "large")
    assert (result["status"], len(result["trace"])) == ("completed", 14)
    assert set(result["trace"][1:-1:2]) == {f'quote(psp, buyer, "{"é" * 150_000}{"x" * 100_000}")'}


def test_a_service_is_called_and_a_workflow_gives_its_outputs(call, there, stub, one_worker):
    shop = stub(lambda body: (200, {"id": f"for {body['item']}"}, {"Content-Type": "application/json"}), dedupes=False)
    item, made = [{"type": "object", "properties": {n: {"type": "string"}}, "required": [n]} for n in ("item", "id")]
    body, answer = [{"content": {"application/json": {"schema": schema}}} for schema in (item, made)]
    order = {"operationId": "order", "requestBody": body, "responses": {"200": {"description": "ok", **answer}}}
    info = {"title": "shop", "version": "1"}
    write("api.json", json.dumps({"openapi": "3.1.0", "info": info, "paths": {"/order": {"post": order}}}))
    step = {"stepId": "s", "operationId": "order", "outputs": {"id": "$response.body#/id"}}
    step["requestBody"] = {"contentType": "application/json", "payload": {"item": "tea"}}
    flow = {"workflowId": "buy", "steps": [step], "outputs": {"id": "$steps.s.outputs.id"}}
    sources = [{"name": "shop", "url": "api.json", "type": "openapi"}]
    write(
        "buy.arazzo.json",
        json.dumps({"arazzo": "1.0.1", "info": info, "sourceDescriptions": sources, "workflows": [flow]}),
    )
    assert there("run", "buy.arazzo.json", f"--peer=shop={shop.url}")["outputs"] == {"id": "for tea"}
    spec = """agent me. use "api.json" as shop.
    query q: do order(self, shop, {body: {item: "milk"}}); order_reply(shop, self, _, _)."""
    assert call("plan", write("me.dylog", spec), "-o", "plan.json").status == 0
    assert there("run", "plan.json", f"--peer=shop={shop.url}")["trace"][1].startswith("order_reply(shop, me, 200,")
    assert shop.acts == [{"item": "tea"}, {"item": "milk"}]


@pytest.mark.slow
def test_webhooks_come_early_or_twice_and_each_is_taken_once(there, stub, address):
    psp, port = stub(lambda envelope: orders.psp({"conversation_id": "a"})), free_port()
    plan = plan_file(orders.SPEC.replace("rating(buyer, self, Stars: 1..5)", "skip"))
    actions = write("actions.py", "def ship(amount): print(amount, flush=True)\ndef give_up(): pass")
    options = ["--peers", orders.peers_file(psp.url), "--actions", actions, "--task-queue=hooks", "--plan", plan]

    hook = partial(post_webhook, port)

    def start(name):
        there("run", plan, f"--input=card={CARD}", "--task-queue=hooks", "--id", name, "--detach")

    with worker(address, *options, "--listen", str(port)) as working:
        assert hook("succeeded", "a", 1, secret="whsec_b3RoZXI=") == 401
        assert [hook("succeeded", "a", 7, delivery="one") for _ in range(2)] == [200, 200]
        start("first")
        assert hook("settled") == 200
        first = there("resume", "first")
        start("second")  # it has the same key once it has surveyed, subscribed, charged and subscribed
        eventually(lambda: time.sleep(0.3) or completed_activities(address, "second") == 4)
        assert [hook("succeeded", "a", 7, delivery="one"), hook("succeeded", "a", 8), hook("settled")] == [200] * 3
        second = there("resume", "second")
        assert [working.stdout.readline() for _ in range(2)] == [b"7\n", b"8\n"]
    assert all(isinstance(each, dict) for each in (first, second)), (first, second)
    assert [(len(each["trace"]), each.get("set_aside")) for each in (first, second)] == [(5, None)] * 2


SMALL_MAILBOX = """import planner.cli, planner.runtime.limits
planner.runtime.limits.UNREAD = 2
planner.cli.command()"""


@pytest.mark.slow
def test_webhooks_that_the_mailbox_has_no_room_for_move_to_a_new_history(there, stub, address):
    spec = (
        orders.SPEC.partition("query")[0]
        + """message ask(From, To). message later(From, To). message ready(From, To).
    nag is ask(self, psp); (later(psp, self); nag | ready(psp, self)).
    take is payment_succeeded(psp, self, E); ship(E.data.amount); if E.data.amount < 5 then take end.
    query sell: do charge(self, psp, $card); created(psp, self, _); nag; take."""
    )
    posted, port = threading.Event(), free_port()

    def answer(envelope):
        if envelope["performative"] == "charge":
            return orders.psp({"conversation_id": "held"})
        posted.wait(120)
        return says("ready" if envelope["sequence"] == 16 else "later")

    psp, plan = stub(answer), plan_file(spec)
    actions = write("actions.py", "def ship(amount): print(amount, flush=True)")
    options = ["--peers", orders.peers_file(psp.url), "--actions", actions, "--plan", plan, "--listen", str(port)]
    command = [sys.executable, "-c", SMALL_MAILBOX, "worker", "--temporal", address, "--timeout=300"]
    with process(*command, "--task-queue=held", *options) as working:
        assert working.stdout.readline().startswith(b"working on")
        there("run", plan, f"--input=card={CARD}", "--task-queue=held", "--id", "held", "--detach")
        eventually(lambda: len(psp.acts) == 2)
        assert [post_webhook(port, "succeeded", "held", amount) for amount in range(1, 6)] == [200] * 5
        eventually(
            lambda: time.sleep(0.3) or history_of(address, "held").count("TYPE_WORKFLOW_EXECUTION_SIGNALED") == 5
        )
        posted.set()
        result = there("resume", "held")
        assert [working.stdout.readline() for _ in range(5)] == [b"%d\n" % amount for amount in range(1, 6)]
    assert (result["status"], result.get("set_aside")) == ("completed", None)
    last = history_of(address, "held")
    assert ("continuedExecutionRunId" in last, "TYPE_WORKFLOW_EXECUTION_SIGNALED" in last) == (True, False)


def post_webhook(port, *event, **options):
    headers, body = orders.event(*event, **options)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", "/webhooks/psp", body, headers)
        return connection.getresponse().status


def history_of(address, name):
    return temporal(address, "workflow", "show", "-w", name, "-o", "json").stdout


def completed_activities(address, name):
    return history_of(address, name).count("TYPE_ACTIVITY_TASK_COMPLETED")


def test_no_server(call):
    done = call("worker", "--temporal", f"127.0.0.1:{free_port()}")
    assert (done.status, "cannot connect to a Temporal server" in done.err) == (2, True)


def test_a_reply_to_a_conversation_that_has_ended_is_reported(call, there, stub, address, one_worker):
    shop = f"shop={stub(lambda envelope: says('sold_out')).url}"
    assert there("run", plan_file(ASKER), "--peer", shop, "--id", "over")["status"] == "completed"
    late = call("resume", "over", "--temporal", address, "--reply", "quote(shop, buyer, 3)")
    assert "set aside (late): quote(shop, buyer, 3)" in late.err
