"""MCP, A2A and FIPA peers that are older, fail now and then, or answer in another form than the usual one."""

import json
import runpy
import sys
import time
from email.utils import formatdate

import pytest

import planner
from planner.runtime.transports.http import failure_for_status
from tests.importers.arazzo.conftest import serve, server  # noqa: F401
from tests.runtime.samples import BOOKING, PA, planned, write
from tests.runtime.transports.test_mcp_and_a2a import FOREIGN, running

SPEC = """agent me. message book(From, To). message booked(From, To, N).
query q: do book(self, shop); booked(shop, self, N: int); book(self, shop); booked(shop, self, M: int)."""
CALL = """[[peers.shop.calls]]
message = "book(self, shop)"
{call}
replies = [{{ when = {{ data = {{ seat = "{{N}}" }} }}, messages = ["booked(shop, self, N)"] }}]
"""
TOOL = """import json, os, sys
if os.environ.get("KEY") != "k3y":
    sys.exit(f"KEY is wrong: {os.environ.get('KEY')}")
texts = [{"type": "text", "text": text} for text in ('{"seat": 7}', "Enjoy!")]
hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "shop", "version": "1"}}
for request in map(json.loads, sys.stdin):
    result = {"initialize": hello, "tools/call": {"content": texts}}.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def book(kind, *settings):
    pytest.importorskip(kind, reason="needs the interop-tests extra")
    call = CALL.format(call='tool = "book"' if kind == "mcp" else 'text = "a seat"')
    peers = write("p.toml", "\n".join(["[peers.shop]", f'transport = "{kind}"', *settings, call]))
    return planner.run(planned(SPEC), peers=peers)


def task(state, *parts):
    artifacts = [{"artifactId": "ticket", "parts": [part]} for part in parts]
    return {"id": "t", "contextId": "c", "status": {"state": f"TASK_STATE_{state}"}, "artifacts": artifacts}


@pytest.fixture
def agent(server):  # noqa: F811
    """Has its card at the older path. `script` holds the answers of each path in turn, and `settings` reach it."""

    def start(script, binding="HTTP+JSON", url=None):
        interface = {"url": url or server.url, "protocolBinding": binding, "protocolVersion": "1.0"}
        script = {"/.well-known/agent.json": [(200, {"supportedInterfaces": [interface]})]} | script

        def answer(request):
            answers = script.get(request.target.partition("?")[0], [404])
            return answers.pop(0) if len(answers) > 1 else answers[0]

        server.answer = answer
        return f'url = "{server.url}"'

    return start


def test_a_task_is_followed_through_failed_polls_and_an_updated_artifact(agent, server):  # noqa: F811
    sent = [task("INPUT_REQUIRED", {"data": {"seat": 1}}), task("WORKING")]
    polled = [500, (200, task("COMPLETED", {"text": '{"seat": 2}'}))]
    result = book("a2a", agent({"/message:send": [(200, {"task": each}) for each in sent], "/tasks/t": polled}))
    assert result.trace[1::2] == ["booked(shop, me, 1)", "booked(shop, me, 2)"]
    assert [request.method for request in server.requests].count("POST") == 2


def test_an_error_to_the_repeat_of_an_idempotent_call_leaves_it_in_doubt(agent):
    pytest.importorskip("a2a", reason="needs the interop-tests extra")
    url = agent({"/message:send": [503, (200, {"task": task("REJECTED")})]})
    call = CALL.format(call='text = "a seat"\nidempotent = true')
    result = planner.run(planned(SPEC), peers=write("p.toml", f'[peers.shop]\ntransport = "a2a"\n{url}\n{call}'))
    assert (result.status, "an error to its repeat" in result.reason) == ("in_doubt", True)


def test_polls_that_keep_failing_leave_the_call_in_doubt(agent, server):  # noqa: F811
    result = book("a2a", agent({"/message:send": [(200, {"task": task("WORKING")})], "/tasks/t": [401]}))
    assert (result.status, f"GET {server.url}/tasks/t" in result.reason) == ("in_doubt", True)


@pytest.mark.parametrize(
    ("card", "said"),
    [
        ({"binding": "SOAP"}, "it offers SOAP"),
        ({"binding": "GRPC", "url": "localhost:PORT"}, 'put `grpc = "localhost:PORT"` in'),
        ({"url": "http://localhost:PORT/a2a"}, "its card names http://localhost:PORT/a2a"),
        ({"script": {"/.well-known/agent.json": [404]}}, "no agent card (HTTP 404) at http://127.0.0.1:PORT/.well"),
        ({"script": {"/.well-known/agent.json": [(200, b"<html>")]}}, "HTTP 200 to GET http://127.0.0.1:PORT/.well"),
    ],
)
def test_an_agent_that_cannot_be_used_is_reported_with_its_answer(agent, server, card, said):  # noqa: F811
    port = str(server.server_port)
    card = {"script": {}} | card | ({"url": card["url"].replace("PORT", port)} if "url" in card else {})
    result = book("a2a", agent(**card))
    assert (result.status, said.replace("PORT", port) in result.reason) == ("stalled", True), result.reason
    assert {request.method for request in server.requests} == {"GET"}


def test_an_address_is_reported_without_a_token_in_it(agent, server):  # noqa: F811
    agent({})
    reason = book("mcp", f'url = "{server.url}/s/{"t0k" * 8}/mcp?key=t0k"').reason
    assert f"HTTP 404 to POST {server.url}/s/…/mcp" in reason and "t0k" not in reason


def test_a_command_gets_its_environment_and_may_give_its_data_as_text(monkeypatch):
    settings = f"command = {json.dumps([sys.executable, write('tool.py', TOOL)])}", 'env.KEY = { env = "SHOP_KEY" }'
    monkeypatch.setenv("SHOP_KEY", "k3y")
    assert book("mcp", *settings).trace[1] == "booked(shop, me, 7)"
    monkeypatch.setenv("SHOP_KEY", "s3cret")
    assert "KEY is wrong: ***" in book("mcp", *settings).reason


def test_a_server_with_only_the_older_transport_is_used(stack):
    pytest.importorskip("mcp", reason="needs the interop-tests extra")
    names = runpy.run_path(FOREIGN / "mcp_cinema.py")
    url = stack.enter_context(running(lambda url: names["server"].sse_app()))
    peers = write("p.toml", (FOREIGN / "mcp.toml").read_text().replace("http://127.0.0.1:8001/mcp", f"{url}/sse"))
    assert (planner.run(planned(PA), peers=peers).trace, names["SEATS"]["akira"]) == (BOOKING, 39)


def test_a_foreign_fipa_agent_ends_a_request_with_a_plain_inform(server):  # noqa: F811
    server.answer = lambda request: (200, b'(Inform :content "[7]" :language dylog-json)')
    plan = planned("agent me. use fipa_request. query q: do fipa_request_initiator(shop, 7).")
    result = planner.run(plan, peers=write("p.toml", f'[peers.shop]\ntransport = "fipa"\nurl = "{server.url}"'))
    assert result.trace == ["request(me, shop, 7)", "inform_done(shop, me, 7)"]


def test_data_may_come_in_a_code_block(agent):
    done = task("COMPLETED", {"text": '```json\n{"seat": 2}\n```\n'})
    assert book("a2a", agent({"/message:send": [(200, {"task": done})]})).trace[1] == "booked(shop, me, 2)"


def test_retry_after_may_be_a_date():
    def pause(header):
        return failure_for_status(429, {"Retry-After": header}).retry_after

    assert pause(formatdate(time.time() + 7200, usegmt=True)) > 3600
    assert [pause(header) for header in (formatdate(0, usegmt=True), "7", "soon", "9" * 9)] == [0, 7, 0, 86_400]
