"""The MCP transport: makes each message a tool call, through the official SDK."""

from __future__ import annotations

import asyncio
import os
from contextlib import AsyncExitStack
from typing import Any

import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND, TextContent

from planner.model.diagnostics import DylogError
from planner.runtime.core.effects import Job
from planner.runtime.transports.message_mapping import Bindings, Rule, render
from planner.runtime.transports.peers_file import Peer
from planner.runtime.transports.sdk_common import Attempt, MappedTransport


class McpTransport(MappedTransport):
    """Each call has a session of its own, so a conversation can go on in another process."""

    def __init__(self, name: str, peer: Peer) -> None:
        super().__init__(name, peer, {"data", "text", "error"})
        if any(not call.tool or call.text or call.data for call in peer.calls):
            raise DylogError(f"peer {name}: a call by MCP has `tool` and `arguments`, and no `text` or `data`")

    async def call(self, job: Job, rule: Rule, bindings: Bindings, attempt: Attempt) -> tuple[dict[str, Any], str]:
        return await call_tool(job, str(rule.call.tool), render(rule.call.arguments, bindings), attempt), ""


async def call_tool(job: Job, tool: str, arguments: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
    """Its result has `data`, `text` and `error`."""
    meta: Any = {"dylog/conversation_id": job.conversation, "dylog/message_id": job.message.id}
    result: dict[str, Any] | None = None
    try:
        async with asyncio.timeout(attempt.peer.timeout), AsyncExitStack() as stack:
            channel = await _open_channel(stack, attempt)
            client = await stack.enter_async_context(mcp.Client(channel, validate_tool_results=False))
            attempt.sent = True
            result = await _result(client, tool, arguments, meta)
    except Exception:
        if result is None:  # otherwise only saying goodbye has failed
            raise
    assert result is not None
    return result


async def _open_channel(stack: AsyncExitStack, attempt: Attempt) -> Any:
    if attempt.peer.command:
        program, *arguments = attempt.peer.command
        log = stack.enter_context(open(os.devnull, "w"))  # noqa: SIM115  (what it logs may hold an input)
        return stdio_client(mcp.StdioServerParameters(command=program, args=arguments), errlog=log)
    return streamable_http_client(str(attempt.peer.url), http_client=await stack.enter_async_context(attempt.client()))


async def _result(client: mcp.Client, tool: str, arguments: dict[str, Any], meta: Any) -> dict[str, Any]:
    try:
        result = await client.call_tool(tool, arguments, meta=meta)
    except mcp.MCPError as error:
        if error.code not in (INVALID_PARAMS, METHOD_NOT_FOUND):
            raise
        return {"data": None, "text": error.message, "error": True}
    text = "\n".join([part.text for part in result.content if isinstance(part, TextContent)])
    return {"data": result.structured_content, "text": text, "error": result.is_error}
