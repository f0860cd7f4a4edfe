"""The proxy over real pipes and sockets. specs/README.md runs it before a server that is a command."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal

import pytest

from tests.guard.proxy.support import ANN, REFUND, SUPPORT, Shop, agree, anyio, guard_of, mcp, ready_to_refund, told
from tests.paths import ROOT
from tests.runtime.stubs import eventually
from tests.runtime.transports.test_mcp_and_a2a import running

POLICY = str(SUPPORT / "policy.dylog")
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"elicitation": {}},
    "clientInfo": {"name": "t", "version": ""},
}
TOO_EXACT = '{"name": "refund", "arguments": {"id": "o1", "amount": 19.990000000000000001}}'


def request(method, params, id=1):
    params = params if isinstance(params, str) else json.dumps(params)
    return f'{{"jsonrpc": "2.0", "id": {id}, "method": "{method}", "params": {params}}}\n'


@contextmanager
def proxy_process(*arguments):
    """Gives the process, and a function that sends it a line and reads one."""
    command = [sys.executable, "-m", "planner", "guard", POLICY, *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:

        def exchange(line):
            print(line, end="", file=process.stdin, flush=True)
            return json.loads(process.stdout.readline(), parse_float=Decimal)

        try:
            exchange(request("initialize", HELLO))
            print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin)
            yield process, exchange
        finally:
            process.kill()


def tool_call(name, arguments):
    return request("tools/call", {"name": name, "arguments": arguments})


@pytest.mark.slow
def test_a_refund_in_flight_when_the_proxy_is_killed_is_not_made_again(stack):
    shop, begun = Shop(), []
    url = stack.enter_context(running(lambda _: shop.server.streamable_http_app())) + "/mcp"
    get_order = shop.get_order

    async def hang(id):
        begun.append(id)
        await anyio.sleep_forever()

    with proxy_process(url) as (process, exchange):
        exchange(tool_call(*ANN))
        cancelled = exchange(tool_call("cancel_order", {"id": "o1"}))
        assert cancelled["result"]["structuredContent"]["total"] == Decimal("19.99")
        assert "more digits" in exchange(request("tools/call", TOO_EXACT))["result"]["content"][0]["text"]
        assert exchange(request("tasks/list", {}))["error"]["code"] == mcp.types.METHOD_NOT_FOUND
        shop.get_order, question = hang, exchange(tool_call(*REFUND))
        yes = {"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}}
        print(json.dumps(yes), file=process.stdin, flush=True)
        eventually(lambda: begun)
    shop.get_order = get_order
    with proxy_process(url) as (process, exchange):
        exchange(tool_call(*ANN))
        assert "may have had its effect" in exchange(tool_call(*REFUND))["result"]["content"][0]["text"]
        process.stdin.close()
        assert process.wait() == 0
    assert (begun, shop.refunds) == (["o1"], [])


@pytest.mark.anyio
async def test_over_http_each_client_has_its_own_conversation_and_session(stack):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    from planner.guard.proxy.conversation import Settings
    from planner.guard.proxy.transports import HttpProxy, by_url

    shop, seen = Shop(), set()
    inner = shop.server.streamable_http_app()

    async def application(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        seen.update([(headers[b"authorization"], headers[b"mcp-session-id"])] if b"mcp-session-id" in headers else [])
        await inner(scope, receive, send)

    connect = by_url(stack.enter_context(running(lambda _: application)) + "/mcp", "for the server")
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    url, proxy = (
        f"http://127.0.0.1:{listener.getsockname()[1]}/mcp",
        HttpProxy(Settings(guard_of(), None, print), connect, "t"),
    )
    async with anyio.create_task_group() as tasks, httpx2.AsyncClient(trust_env=False) as http:
        tasks.start_soon(proxy.serve, listener)
        assert (await http.post(url)).status_code == 401
        http.headers["Authorization"] = "Bearer t"
        ann, bob = (mcp.Client(streamable_http_client(url, http_client=http), elicitation_callback=agree) for _ in "ab")
        async with ann, bob:
            await ready_to_refund(ann)
            assert not await told(bob, "find_customer", {"name": "Bob"})
            assert await told(bob, *REFUND) and not await told(ann, *REFUND)
            headers = {"mcp-session-id": next(iter(proxy._sessions)), "content-type": "application/json"}
            assert (
                "more digits" in (await http.post(url, content=request("tools/call", TOO_EXACT), headers=headers)).text
            )
        assert (await http.post(url, content=request("ping", {}), headers=headers)).status_code == 404
        tasks.cancel_scope.cancel()
    assert shop.refunds == [("o1", 19.99)] and [token for token, _ in seen] == [b"Bearer for the server"] * 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "no-such-program"], "there is no program"),
        (["ftp://127.0.0.1"], "not an http:// or https:// URL"),
        (["--port", "0", "--id", "c", "--", sys.executable], "--id does not go with --port"),
        (["--port", "0", "--host", "0.0.0.0", "--", sys.executable], "clients need a token"),
    ],
)
def test_bad_options(call, arguments, words):
    done = call("guard", POLICY, *arguments)
    assert (done.status, words in done.err) == (2, True)
