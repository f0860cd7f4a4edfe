"""At most once, over each transport, against servers that fail at random."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import planner
from tests.agents import societies
from tests.runtime.samples import ASKER, planned, write
from tests.runtime.stubs import HANG_UP, says

TURNED_AWAY = [408, 429]
ANSWER_LOST = [503, 503, 502, 504, 303, HANG_UP]
CALL = """
[[peers.shop.calls]]
message = "ask(self, shop, tea)"
{}
[[peers.shop.calls.replies]]
messages = ["sold_out(shop, self)"]
"""
SETTINGS = {
    "http": "",
    "mcp": 'transport = "mcp"' + CALL.format('tool = "ask"'),
    "a2a": 'transport = "a2a"' + CALL.format('text = "tea"'),
}


class Shop(BaseHTTPRequestHandler):
    """Speaks the wire format, MCP and A2A. Each call meets the server's next fault, or else succeeds."""

    def do_GET(self):
        if "agent-card" not in self.path:
            self.respond(self.server.side_stream)
            self.server.side_stream_refused.set()
            return
        interface = {"url": self.server.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        self.respond(200, {"name": "shop", "version": "1", "capabilities": {}, "supportedInterfaces": [interface]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        method, rpc = request.get("method"), {"jsonrpc": "2.0", "id": request.get("id")}
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
            self.respond(200, rpc | {"result": about | {"protocolVersion": "2025-11-25"}})
        elif method == "notifications/initialized":
            self.server.side_stream_refused.wait(1)
            self.respond(202)
        elif method == "tools/call":
            self.take_call(rpc | {"result": {"content": []}})
        elif method == "SendMessage":
            self.take_call(rpc | {"result": {"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": []}}})
        elif method:
            self.respond(200, rpc | {"error": {"code": -32601, "message": "no such method"}})
        else:
            self.take_call(says("sold_out"))

    do_PUT = do_POST

    def take_call(self, success):
        fault = self.server.faults.pop(0) if self.server.faults else None
        self.server.effects += fault not in TURNED_AWAY
        if fault is not HANG_UP:
            self.respond(fault or 200, None if fault else success)

    def respond(self, status, content=None):
        body = b"" if content is None else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "Mcp-Session-Id": 1,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.url, server.side_stream_refused = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.effects, server.faults, server.side_stream = 0, [], 405
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(shop, transport, deduplicates):
    if transport != "http":
        pytest.importorskip(transport, reason="needs the interop-tests extra")
    peers = f'[peers.shop]\nurl = "{shop.url}"\ndeduplicates = {json.dumps(deduplicates)}\n{SETTINGS[transport]}'
    return planner.run(planned(ASKER), peers=write("p.toml", peers))


@pytest.mark.parametrize("transport", SETTINGS)
@pytest.mark.parametrize("seed", range(6))
def test_a_call_is_repeated_only_while_it_is_turned_away(shop, transport, seed):
    chance = random.Random(seed)
    lost = [ANSWER_LOST[seed]] if chance.random() < 0.8 or seed == 0 else []
    shop.faults = chance.choices(TURNED_AWAY, k=chance.randint(0, 2)) + lost
    shop.side_stream = chance.choice([401, 405, 429, 503])
    result = ask(shop, transport, deduplicates=False)
    assert (result.status, shop.effects) == ("in_doubt" if lost else "completed", 1), result.reason
    assert (planner.resume(result.conversation).status, shop.effects) == (result.status, 1)


@pytest.mark.parametrize("side_stream", [401, 429, 503])
def test_a_refused_side_stream_says_nothing_of_the_call(shop, side_stream):
    shop.faults, shop.side_stream = [HANG_UP], side_stream
    assert (ask(shop, "mcp", deduplicates=False).status, shop.effects) == ("in_doubt", 1)


@pytest.mark.parametrize("transport", SETTINGS)
def test_a_peer_that_deduplicates_is_asked_until_it_answers(shop, transport):
    shop.faults = [503, HANG_UP, 429]
    assert (ask(shop, transport, deduplicates=True).status, shop.faults) == ("completed", [])


@pytest.mark.parametrize(("verb", "fault"), [("post", 503), ("put", 503), ("put", HANG_UP)])
def test_a_capsules_update_whose_answer_is_lost_is_in_doubt(call, shop, verb, fault):
    shop.faults = [fault]
    societies.write(shop=f'capsule(http("{shop.url}")). update(buy, none, {verb}("/buy")). undo(buy, post("/back")).')
    Path("p.toml").write_text("[peers.shop]\ndeduplicates = false")
    told = societies.story(call, "begin(u, shop, [t])", "query(u, shop, [t], buy)", options=["--peers", "p.toml"])
    assert (told.record["status"], shop.effects) == ("in_doubt", 1)
