"""The cinema's plan against the gRPC server of the official A2A SDK."""

import asyncio
import json
import runpy
import sys
import threading
from types import SimpleNamespace

import pytest

import planner
from tests.importers.arazzo.conftest import serve, server  # noqa: F401
from tests.runtime.samples import BOOKING, PA, plan_file, planned, write
from tests.runtime.stubs import free_port
from tests.runtime.transports.test_mcp_and_a2a import FOREIGN

grpc = pytest.importorskip("grpc", reason="needs the interop-tests extra")
handlers = pytest.importorskip("a2a.server.request_handlers", reason="needs the interop-tests extra")


@pytest.fixture
def cinema(server):  # noqa: F811
    """Its card is on another port. It answers each message with the status `fails`, if that is set."""
    from a2a.server.tasks import InMemoryTaskStore
    from a2a.types import AgentCard, a2a_pb2_grpc

    names = runpy.run_path(FOREIGN / "a2a_cinema.py")
    state = SimpleNamespace(seats=names["SEATS"], tokens=[], fails=None)

    class Handler(handlers.GrpcHandler):
        async def SendMessage(self, request, context):
            state.tokens.append(dict(context.invocation_metadata()).get("authorization"))
            return await (context.abort(state.fails) if state.fails else super().SendMessage(request, context))

    async def start():
        agent = grpc.aio.server()
        handler = handlers.DefaultRequestHandler(names["Cinema"](), InMemoryTaskStore(), AgentCard())
        a2a_pb2_grpc.add_A2AServiceServicer_to_server(Handler(handler), agent)
        state.port = agent.add_insecure_port("127.0.0.1:0")
        await agent.start()
        return agent

    def peers():
        interface = {"url": f"127.0.0.1:{state.port}", "protocolBinding": "GRPC", "protocolVersion": "1.0"}
        server.answer = lambda request: (200, {"supportedInterfaces": [interface]})
        settings = f'"{server.url}"\ngrpc = "{interface["url"]}"\ntoken = "t0k"'
        return write("p.toml", (FOREIGN / "a2a.toml").read_text().replace('"http://127.0.0.1:8002"', settings))

    state.peers, state.book = peers, lambda: planner.run(planned(PA), peers=peers())
    loop = asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    agent = asyncio.run_coroutine_threadsafe(start(), loop).result()
    yield state
    asyncio.run_coroutine_threadsafe(agent.stop(None), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def test_a_seat_is_booked_with_the_token(cinema):
    assert (cinema.book().trace, cinema.seats["akira"], cinema.tokens) == (BOOKING, 39, ["Bearer t0k"] * 2)


@pytest.mark.parametrize(("code", "status"), [("UNAVAILABLE", "in_doubt"), ("UNAUTHENTICATED", "stalled")])
def test_a_message_that_fails_is_not_sent_again(cinema, code, status):
    cinema.fails = grpc.StatusCode[code]
    result = cinema.book()
    assert (result.status, len(cinema.tokens)) == (status, 1)
    assert code in result.reason and f"127.0.0.1:{cinema.port}" in result.reason


def test_a_server_that_is_down_leaves_no_doubt(call, cinema):
    cinema.port = free_port()
    result = json.loads(call("run", plan_file(PA), "--peers", cinema.peers(), "--patience", "0", "--json").out)
    assert (result["status"], f"no gRPC connection to 127.0.0.1:{cinema.port}" in result["reason"]) == ("stalled", True)


def test_without_the_extra_the_reason_names_it(cinema, monkeypatch):
    monkeypatch.delitem(sys.modules, "planner.runtime.transports.a2a_grpc", raising=False)
    monkeypatch.setitem(sys.modules, "grpc", None)
    result = cinema.book()
    assert (result.status, "`a2a-grpc` extra" in result.reason, cinema.tokens) == ("stalled", True, [])
