"""Peers on loopback: one written from docs/reference/wire-format.md alone, and our own server on a thread."""

import asyncio
import http.client
import json
import math
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import closing, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from planner.runtime.connection_setup import connect
from planner.runtime.engine.engine import Engine
from planner.runtime.journal.store import Journal
from planner.runtime.server.http import Endpoint, listening
from planner.runtime.server.serving import ServingDispatcher
from planner.runtime.transports.peers_file import read_peers

HANG_UP = object()


def envelope(performative="ask", content=({"tea": []},), **fields):
    parties = {"sender": "ann", "receiver": "shop", "conversation_id": "c"}
    return {"performative": performative, "content": content} | parties | fields


def says(performative, *content, **fields):
    return {"messages": [{"performative": performative, "content": list(content), **fields}]}


def shop(envelope):
    return says("quote", 12) if envelope["performative"] == "ask" else says("shipped")


def psp(envelope):
    return says("paid", "proof")


class Stub:
    """`answer` gives a body, (status, body, headers) or HANG_UP. `acts` lists what it was called with."""

    def __init__(self, answer, dedupes=True, tls=None, port=0, server=ThreadingHTTPServer, polled=None):
        self.answer, self.dedupes, self.polled = answer, dedupes, polled or (lambda poll: (404, {}, {}))
        self.acts, self.bytes, self.tokens, self._answered = [], b"", [], {}
        self.lock = threading.Lock() if dedupes else nullcontext()
        self.server = server(("127.0.0.1", port), _Handler)
        self.server.stub, self.server.handle_error = self, lambda *_: None
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def take(self, envelope):
        with self.lock:
            if self.dedupes and envelope["reply_with"] in self._answered:
                return self._answered[envelope["reply_with"]]
            self.acts.append(envelope)
            answer = self.answer(envelope)
            if isinstance(answer, dict):
                self._answered[envelope["reply_with"]] = answer
            return answer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        stub, body = self.server.stub, self.rfile.read(int(self.headers["Content-Length"]))
        stub.bytes += self.raw_requestline + self.headers.as_bytes() + body
        stub.tokens.append(self.headers["Authorization"])
        answer = (stub.polled if self.path.endswith("/poll") else stub.take)(json.loads(body))
        if answer is HANG_UP:
            return
        status, content, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Served:
    """What `dylog serve` puts together. It stops by itself if its engine fails."""

    def __init__(self, role, actions=None, peers=None, urls=None, journal=None, port=0, max_open=100, tls=None):
        self.ended, self._started = [], Future()
        work = self._serve(role, actions or {}, read_peers(peers, urls or {}), journal, port, max_open, tls)
        self.thread = threading.Thread(target=asyncio.run, args=[work], daemon=True)

    async def _serve(self, role, actions, peers, journal, port, max_open, tls):
        self._loop = asyncio.get_running_loop()
        try:
            with closing(Journal(journal)) if journal else nullcontext() as journal_store:
                self.engine = engine = Engine(connect(peers, actions), journal_store, patience=math.inf)
                engine.on_stop = lambda driver: self.ended.append((driver.durable.state.id, driver.status))
                service = ServingDispatcher(engine, role, lambda old: None, max_open)
                async with listening(Endpoint(service, peers), "127.0.0.1", port, tls) as url:
                    assert service.recover() == []
                    self._started.set_result(url)
                    await engine.until_failure()
        except Exception as error:
            if not self._started.done():
                self._started.set_exception(error)
        finally:
            await self.engine.close()

    def __enter__(self):
        self.thread.start()
        self.url = self._started.result(60)
        return self

    def __exit__(self, *_):
        if self.thread.is_alive():
            self._loop.call_soon_threadsafe(self.engine.fail, InterruptedError())
        self.thread.join(60)


def post(url, body, token=None, method="POST", **headers):
    """The status, and the body as JSON if it is that."""
    address = urlsplit(url)
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): v for name, v in headers.items()}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    with closing(http.client.HTTPConnection(address.netloc, timeout=60)) as connection:
        connection.request(method, address.path, body if isinstance(body, bytes) else json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
        return response.status, content.decode() if content.startswith(b"(") else json.loads(content)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=120):
    until = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < until, "it never happened"
        time.sleep(0.02)
    return found
