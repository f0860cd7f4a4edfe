"""A write that is asked for again before it has its result is made once."""

import json
import socket
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

import planner
from planner.runtime.journal.store import Journal
from tests.guard.proxy.support import anyio, guarded, mcp, told
from tests.guard.proxy.test_transports import HELLO, request, tool_call
from tests.runtime.transports.test_mcp_and_a2a import running

pytestmark = pytest.mark.anyio
PAY = ("pay", {"to": "ann"})
WAITS = "pay_reply(bank, self, error, _) causes failed. initially -failed. tell pay(self, bank, _) if -failed."


class Bank:
    """Its first call has no result until `is_slow` is cleared."""

    def __init__(self):
        from mcp.server.mcpserver import MCPServer

        self.made, self.is_slow, self.server = [], True, MCPServer("bank", log_level="ERROR")
        self.server.tool("pay")(self.call)
        self.server.tool("look", annotations=mcp.types.ToolAnnotations(read_only_hint=True))(self.call)

    async def call(self, to: str, note: str = "", day: str = "") -> str:
        self.made.append(to)
        is_first = len(self.made) == 1
        while is_first and self.is_slow:
            await anyio.sleep(0.01)
        return "done"

    async def begun(self):
        with anyio.fail_after(20):
            while not self.made:
                await anyio.sleep(0.01)

    async def guard(self, rules=""):
        tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in await self.server.list_tools()]
        Path("bank.json").write_text(json.dumps(tools))
        Path("p.dylog").write_text(f'agent a. use "bank.json" as bank. {rules} query q: do any_calls(bank).')
        return planner.Guard("p.dylog")


@pytest.mark.slow
@pytest.mark.parametrize("has_journal", [True, False])
async def test_a_client_that_drops_its_connection_and_asks_again_pays_once(stack, has_journal):
    import httpx2

    from planner.guard.proxy.conversation import Settings
    from planner.guard.proxy.journal import ServerJournal
    from planner.guard.proxy.transports import HttpProxy, by_url

    bank = Bank()
    guard = await bank.guard()
    connect = by_url(stack.enter_context(running(lambda _: bank.server.streamable_http_app())) + "/mcp", None)
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

    async def post(line, session):
        async with httpx2.AsyncClient(trust_env=False, timeout=20) as http:
            return await http.post(url, content=line, headers={"content-type": "application/json"} | session)

    async def new_session():
        session = {"mcp-session-id": (await post(request("initialize", HELLO), {})).headers["mcp-session-id"]}
        await post('{"jsonrpc": "2.0", "method": "notifications/initialized"}', session)
        return session

    with closing(Journal()) if has_journal else nullcontext() as store:
        kept = store and ServerJournal(store, guard._stepper.policy, ["bank"], b"")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(HttpProxy(Settings(guard, kept, print), connect, None).serve, listener)
            first = await new_session()
            async with anyio.create_task_group() as dropped:
                dropped.start_soon(post, tool_call(*PAY), first)
                await bank.begun()
                dropped.cancel_scope.cancel()
            again = request("tools/call", {"name": PAY[0], "arguments": PAY[1]}, id=2)
            answers = [(await post(again, session)).text for session in (await new_session(), first)]
            bank.is_slow = False
            tasks.cancel_scope.cancel()
    assert bank.made == ["ann"] and all("under way" in answer for answer in answers)


@pytest.mark.parametrize("is_other_proxy", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "is_stopped"),
    [
        (PAY, PAY, True),
        (PAY, ("pay", {"note": "again", "to": "ann"}), True),
        (("pay", {"to": "ann", "note": "rent"}), PAY, True),
        (PAY, ("pay", {"to": "bob"}), False),
        (("pay", {"to": "ann", "note": "rent"}), ("pay", {"to": "ann", "day": "monday"}), False),
        (("look", {"to": "ann"}), ("look", {"to": "ann"}), False),
    ],
)
async def test_only_the_same_write_is_stopped_and_only_until_the_result(first, second, is_stopped, is_other_proxy):
    bank = Bank()
    guard = await bank.guard()
    async with (
        guarded(guard, bank.server, journal=True) as one,
        guarded(guard, bank.server, journal=True) if is_other_proxy else nullcontext(one) as other,
    ):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(told, one, *first)
            await bank.begun()
            answer, bank.is_slow = await told(other, *second), False
        assert ("under way" in (answer or ""), len(bank.made)) == (is_stopped, 2 - is_stopped)
        assert not await told(other, *first) and len(bank.made) == 3 - is_stopped


@pytest.mark.parametrize("held_by", ["policy", "server"])
async def test_a_repeat_that_is_held_up_until_the_result_is_stopped_too(monkeypatch, held_by):
    from planner.guard.proxy.relay import Relay

    bank, offered, has_result, is_asked = Bank(), Relay._offered, anyio.Event(), anyio.Event()

    async def listing(self):
        if bank.made:
            is_asked.set()
            if held_by == "server":  # which answers one request at a time
                await has_result.wait()
        return await offered(self)

    async def pay():
        await told(client, *PAY)
        has_result.set()

    monkeypatch.setattr(Relay, "_offered", listing)
    async with guarded(await bank.guard(WAITS * (held_by == "policy")), bank.server) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(pay)
            await bank.begun()
            tasks.start_soon(pay)
            await is_asked.wait()
            bank.is_slow = False
        assert bank.made == ["ann"]


async def test_a_call_that_another_proxy_begins_during_the_check_is_not_made(monkeypatch):
    from planner.guard.proxy.conversation import Conversation

    bank, decide = Bank(), Conversation._decide
    guard = await bank.guard()

    async def overtaken(self, *arguments):
        decision = await decide(self, *arguments)
        monkeypatch.setattr(Conversation, "_decide", decide)
        tasks.start_soon(told, other, *PAY)
        await bank.begun()
        return decision

    monkeypatch.setattr(Conversation, "_decide", overtaken)
    async with (
        guarded(guard, bank.server, journal=True) as one,
        guarded(guard, bank.server, journal=True) as other,
        anyio.create_task_group() as tasks,
    ):
        answer, bank.is_slow = await told(one, *PAY), False
    assert bank.made == ["ann"] and "under way" in answer
