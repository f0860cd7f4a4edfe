"""The proxy's two sides, each over standard input or streamable HTTP, with the SDK's transports."""

from __future__ import annotations

import hmac
import json
import os
import secrets
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from decimal import Decimal
from typing import Any, BinaryIO, cast

import anyio
import httpx2
import uvicorn
from anyio.abc import TaskGroup, TaskStatus
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, StreamableHTTPServerTransport
from mcp.server.transport_security import RequestBodyLimitMiddleware, TransportSecuritySettings
from mcp.shared.message import ServerMessageMetadata
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from planner.guard.proxy.conversation import Settings
from planner.guard.proxy.relay import Connect, Context, Relay, Streams
from planner.model.diagnostics import DylogError

MESSAGE_BYTES, SESSIONS, IDLE_SECONDS = 4 * 2**20, 256, 1800
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def by_command(command: Sequence[str]) -> Connect:
    """The server gets the environment that the agent meant for it, without dylog's keys and inputs."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DYLOG_")}
    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=environment)
    return lambda: stdio_client(server)


def by_url(url: str, token: str | None) -> Connect:
    @asynccontextmanager
    async def connect() -> AsyncIterator[Streams]:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None), trust_env=False) as client,
            streamable_http_client(
                url, http_client=client, max_sse_event_size=MESSAGE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    return connect


async def serve_stdio(settings: Settings, connect: Connect, conversation: str | None) -> bool:
    """True if the client has left, and False if the server has."""
    rounded: set[object] = set()

    async def lines(file: BinaryIO) -> AsyncIterator[str]:
        while line := await anyio.to_thread.run_sync(file.readline, abandon_on_cancel=True):
            text = line.decode(errors="replace")
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # the SDK refuses what is no message
                if "method" in (message := json.loads(text)):
                    (rounded.add if _has_rounded_number(text) else rounded.discard)(message["id"])
            yield text

    async def is_rounded(context: Context) -> bool:
        return context.request_id in rounded

    # Never closed, since a thread may still be reading it when the server leaves.
    stdin = cast("Any", lines(os.fdopen(os.dup(0), "rb", closefd=False)))
    try:
        with anyio.CancelScope() as scope:
            async with stdio_server(stdin) as streams:
                has_client_left = await Relay(settings, streams, connect, is_rounded, conversation).run()
                scope.deadline = anyio.current_time() + 0.5  # for the last answers to be written
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return has_client_left


class HttpProxy:
    """An ASGI application. Each MCP session is a conversation, with a server's session of its own."""

    def __init__(self, settings: Settings, connect: Connect, token: str | None) -> None:
        self._settings, self._connect, self._token = settings, connect, token
        self._sessions: dict[str, StreamableHTTPServerTransport] = {}
        # Without a token, the names of the host are all that keeps a web page from calling.
        hosts = [f"{host}:*" for host in _LOOPBACK]
        self._security = TransportSecuritySettings(
            enable_dns_rebinding_protection=not token,
            allowed_hosts=hosts,
            allowed_origins=[f"http://{host}" for host in hosts],
        )

    async def serve(self, listener: socket.socket) -> None:
        application = RequestBodyLimitMiddleware(self._handle, MESSAGE_BYTES)
        options = uvicorn.Config(application, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1)
        async with anyio.create_task_group() as tasks:
            self._tasks: TaskGroup = tasks
            await uvicorn.Server(options).serve([listener])
            tasks.cancel_scope.cancel()

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Request(scope).headers
        name, presented = headers.get(MCP_SESSION_ID_HEADER), headers.get("authorization", "").encode()
        if self._token and not hmac.compare_digest(presented, f"Bearer {self._token}".encode()):
            await PlainTextResponse("a token is needed", 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif name in self._sessions:
            await self._sessions[name].handle_request(scope, receive, send)
        elif name is not None:
            await PlainTextResponse("there is no such session", 404)(scope, receive, send)
        elif len(self._sessions) >= SESSIONS:
            await PlainTextResponse(f"{SESSIONS} sessions are open", 503)(scope, receive, send)
        else:
            await self._open(scope, receive, send)

    async def _open(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The transport accepts nothing but `initialize`, and only then is there a conversation."""
        name, is_accepted = secrets.token_hex(16), anyio.Event()
        transport = self._sessions[name] = StreamableHTTPServerTransport(
            name, security_settings=self._security, idle_timeout=IDLE_SECONDS
        )

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                is_accepted.set()
            await send(message)

        lifetime = await self._tasks.start(self._run, name, is_accepted)
        try:
            await transport.handle_request(scope, receive, watch)
        finally:
            if not is_accepted.is_set():
                lifetime.cancel()

    async def _run(self, name: str, is_accepted: anyio.Event, task_status: TaskStatus[anyio.CancelScope]) -> None:
        transport = self._sessions[name]
        try:
            async with transport.connect() as streams:
                assert transport.idle_scope
                with anyio.CancelScope() as lifetime, transport.idle_scope:
                    task_status.started(lifetime)
                    await is_accepted.wait()
                    await self._relay(streams)
        finally:
            del self._sessions[name]
            with anyio.CancelScope(shield=True):
                await transport.terminate()

    async def _relay(self, streams: Streams) -> None:
        try:
            await Relay(self._settings, streams, self._connect, _has_rounded_body).run()
        except Exception as error:  # the other clients go on; its text may hold a value
            problem = error.diagnostics[0].message if isinstance(error, DylogError) else type(error).__name__
            self._settings.report(f"error: a conversation has ended: {problem}")


async def _has_rounded_body(context: Context) -> bool:
    assert isinstance(context.message_metadata, ServerMessageMetadata)
    return _has_rounded_number(await context.message_metadata.request_context.body())


def _has_rounded_number(message: str | bytes) -> bool:
    """Whether a number would be another one after it has been read as a double and written again."""
    numbers: list[str] = []
    json.loads(message, parse_float=numbers.append, parse_constant=numbers.append)
    return any(not Decimal(text).is_finite() or Decimal(repr(float(text))) != Decimal(text) for text in numbers)
