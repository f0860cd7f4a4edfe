"""The MCP transport: makes each message a tool call, through the official SDK."""

from __future__ import annotations

import asyncio
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import Any, TextIO

import mcp
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND, EmbeddedResource, TextContent

from planner.model.diagnostics import DylogError
from planner.runtime.core.effects import Job
from planner.runtime.transports.message_mapping import Bindings, Rule, render
from planner.runtime.transports.peers_file import Peer
from planner.runtime.transports.sdk_common import Attempt, MappedTransport, json_in

_OF_AN_OLDER_SERVER = (400, 404, 405)  # what one that has only the HTTP+SSE transport answers to the handshake
_LINE_BYTES = 65_536


class McpTransport(MappedTransport):
    """Each call has a session of its own, so a conversation can go on in another process."""

    def __init__(self, name: str, peer: Peer) -> None:
        super().__init__(name, peer, {"data", "text", "error"})
        if any(not call.tool or call.text or call.data for call in peer.calls):
            raise DylogError(f"peer {name}: a call by MCP has `tool` and `arguments`, and no `text` or `data`")

    async def call(self, job: Job, rule: Rule, bindings: Bindings, attempt: Attempt) -> tuple[dict[str, Any], str]:
        result = await call_tool(job, str(rule.call.tool), render(rule.call.arguments, bindings), attempt)
        texts = result.pop("texts")
        return result | {"data": json_in(texts) if result["data"] is None else result["data"]}, ""


async def call_tool(job: Job, tool: str, arguments: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
    """Its result has `data`, `text`, `error`, and the `texts` of its single parts."""
    meta: Any = {"dylog/conversation_id": job.conversation, "dylog/message_id": job.message.id}
    result: dict[str, Any] | None = None
    try:
        async with asyncio.timeout(attempt.peer.timeout), AsyncExitStack() as stack:
            client = await _connect(stack, attempt)
            attempt.sent = True
            result = await _result(client, tool, arguments, meta)
    except Exception:
        if result is None:  # otherwise only saying goodbye has failed
            raise
    assert result is not None
    return result


async def _connect(stack: AsyncExitStack, attempt: Attempt) -> mcp.Client:
    async def session(channel: Any) -> mcp.Client:
        return await stack.enter_async_context(mcp.Client(channel, validate_tool_results=False))

    peer = attempt.peer
    if peer.command:
        env = {name: str(value) for name, value in peer.env.items()}
        server = mcp.StdioServerParameters(command=peer.command[0], args=peer.command[1:], env=env)
        return await session(stdio_client(server, errlog=stack.enter_context(_error_log(attempt))))
    http = await stack.enter_async_context(attempt.client())
    try:
        return await session(streamable_http_client(str(peer.url), http_client=http))
    except Exception:
        if attempt.status not in _OF_AN_OLDER_SERVER:
            raise
    return await session(sse_client(str(peer.url), httpx_client_factory=lambda *_, **__: attempt.client()))


@contextmanager
def _error_log(attempt: Attempt) -> Iterator[TextIO]:
    """What a command logs may hold an input. So it is dropped, but for its last line if it was never given the call."""
    reading, writing = os.pipe()
    last: deque[bytes] = deque(maxlen=1)

    def drain() -> None:
        with open(reading, "rb") as lines:
            last.extend(filter(bytes.strip, iter(partial(lines.readline, _LINE_BYTES), b"")))

    (reader := threading.Thread(target=drain, daemon=True)).start()
    try:
        with open(writing, "w") as log:
            yield log
    finally:
        if not attempt.sent:
            reader.join(0.2)
            words = b"".join(last.copy()).decode(errors="replace").strip()
            pieces = [piece for value in attempt.peer.env.values() for piece in str(value).split()]
            for piece in sorted(pieces, key=len, reverse=True):
                words = words.replace(piece, "***")
            attempt.last_words = words


async def _result(client: mcp.Client, tool: str, arguments: dict[str, Any], meta: Any) -> dict[str, Any]:
    try:
        result = await client.call_tool(tool, arguments, meta=meta)
    except mcp.MCPError as error:
        if error.code not in (INVALID_PARAMS, METHOD_NOT_FOUND):
            raise
        return {"data": None, "text": error.message, "error": True, "texts": []}
    texts = [part.text for part in result.content if isinstance(part, TextContent)]
    embedded = [getattr(part.resource, "text", "") for part in result.content if isinstance(part, EmbeddedResource)]
    found = {"data": result.structured_content, "text": "\n".join(texts), "error": result.is_error}
    return found | {"texts": embedded + texts}
