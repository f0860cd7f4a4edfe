"""Webhooks at the ports of `dylog run`, `resume` and `serve`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.runtime import kill, orders, stubs
from tests.runtime.orders import SPEC, WEBHOOKS, event, peers_file
from tests.runtime.samples import CARD, plan_file, write

UNRATED = SPEC.replace(";\n            rating(buyer, self, Stars: 1..5)", "")
ACTIONS = "def ship(amount): open('shipped', 'a').write(f'{amount} ')\ndef give_up(): pass"


def post(port, headers, body, path="/webhooks/psp"):
    try:
        request = Request(f"http://127.0.0.1:{port}{path}", body, headers | {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return response.status
    except HTTPError as error:
        return error.status
    except URLError:
        return None


@pytest.fixture
def run(stub):
    options = ["--peers", peers_file(stub(orders.psp).url), "--actions", write("actions.py", ACTIONS)]
    return ["run", plan_file(UNRATED), "--id", "a", "--input", f"card={CARD}", *options]


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_run_takes_signed_webhooks_and_nothing_else(call, run, is_resumed):
    port, settled = stubs.free_port(), event("settled")
    unsigned = json.dumps(stubs.envelope("payment_succeeded", [1], sender="psp", conversation_id="a")).encode()

    def provider():
        first = stubs.eventually(lambda: post(port, *settled))
        refused = [post(port, *event("succeeded", amount=1, age=999)), post(port, {}, unsigned, "/")]
        return [first, post(port, *settled), *refused, post(port, *event("succeeded"))]

    if is_resumed:
        assert call(*run, "--detach").status == 3
    with ThreadPoolExecutor() as pool:
        statuses = pool.submit(provider)
        done = call(*(["resume", "a"] if is_resumed else run), "--listen", str(port))
    assert (done.status, statuses.result(), Path("shipped").read_text()) == (0, [200, 200, 401, 401, 200], "12 ")
    assert "refused with 401, as the timestamp is more than 300 seconds from now" in done.err


def test_a_run_says_why_webhooks_cannot_come(call, run):
    assert "needs a journal" in call(*run, "--no-journal").err
    plan_file(UNRATED.replace("3600", "0"))
    assert "none can come without --listen" in call(*run).err
    write("peers.toml", Path("peers.toml").read_text().replace("psp.webhooks", "pps.webhooks"))
    assert "waits for no webhook of pps" in call(*run, "--id", "b").err


@pytest.mark.slow
def test_a_server_opens_a_conversation_for_a_webhook_and_keeps_it_across_a_kill():
    spec = UNRATED.replace("input card: text.", "").replace("charge(self, psp, $card); created(psp, self, _);", "")
    port, first = stubs.free_port(), event("succeeded")
    peers = peers_file("http://127.0.0.1:1", WEBHOOKS.rpartition("\n")[0])
    write(peers, Path(peers).read_text().replace('url = "http://127.0.0.1:1"', ""))
    options = ["--peers", peers, "--actions", write("actions.py", ACTIONS), "--port", str(port)]

    def trace():
        return kill.answer("shop_history", "history", "pay_a", "--journal", "shop.db")["conversations"][0]["trace"]

    for requests, length in (([first], 2), ([first, event("settled")], 3)):
        server = kill.dylog("shop", "serve", plan_file(spec), *options)
        try:
            stubs.eventually(Path("shop.out").read_text)
            assert [post(port, *request) for request in requests] == [200] * len(requests)
            stubs.eventually(lambda length=length: len(trace()) == length)
        finally:
            server.kill()
            server.join()
    assert Path("shipped").read_text() == "12 "
