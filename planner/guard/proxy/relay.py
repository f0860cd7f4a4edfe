"""Relays JSON-RPC between one MCP client and its own session with the server.

Only the methods that are listed here pass, so a new way to call a tool or to show the model something is closed until
it is added. Both sides speak a version of MCP that has sessions, to which a client that probes for a later one falls
back.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp import MCPError, types
from mcp.shared.dispatcher import CallOptions, DispatchContext, Outbound
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher, progress_token_from_params

from planner.guard.monitor import Unavailable
from planner.guard.proxy.conversation import SAMPLING, UNDER_WAY, Conversation, Outcome, Settings, Stopped
from planner.model.diagnostics import DylogError
from planner.model.semantics.context import follows_data
from planner.runtime.services.tool_transport import as_doubles, result_value

Object: TypeAlias = dict[str, Any]
Params: TypeAlias = Mapping[str, Any] | None
Context: TypeAlias = DispatchContext[Any]
Streams: TypeAlias = tuple[Any, Any]
Connect: TypeAlias = Callable[[], AbstractAsyncContextManager[Streams]]

# Each of these tells the server something that the model may have picked, or shows the model what the server says.
_CONTENT = (
    *("resources/list", "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe"),
    *("prompts/list", "prompts/get", "completion/complete"),
)
_TO_SERVER = ("ping", "logging/setLevel", "notifications/initialized", "notifications/roots/list_changed")
_TO_CLIENT = (
    *("ping", "roots/list", "elicitation/create", "notifications/elicitation/complete"),
    *[f"notifications/{kind}/list_changed" for kind in ("tools", "resources", "prompts")],
)
_REMARKS = ("notifications/message", "notifications/resources/updated")  # the server's own words, which no rule judges
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.URL_ELICITATION_REQUIRED)  # the call had no effect
_OWN_REQUEST_SECONDS, _MAX_PAGES = 60, 1000
_in_hand: ContextVar[tuple[Context, Mapping[str, Object]]] = ContextVar("the call in hand, and the tools on offer")


class Relay:
    """`is_rounded` says whether the SDK, which reads numbers as doubles, has changed one in a request."""

    def __init__(
        self,
        settings: Settings,
        client: Streams,
        connect: Connect,
        is_rounded: Callable[[Context], Awaitable[bool]],
        conversation: str | None = None,
    ) -> None:
        self._settings, self._connect, self._is_rounded, self._name = settings, connect, is_rounded, conversation
        self._client: JSONRPCDispatcher[Any] = JSONRPCDispatcher(*client, inline_methods=frozenset({"initialize"}))
        self._server: JSONRPCDispatcher[Any] | None = None
        self._options: CallOptions = {}
        self._open_requests: list[Context] = []
        self._can_confirm = self._has_lost_server = False

    async def run(self) -> bool:
        """Until either side leaves. True if that was the client."""
        self._conversation = Conversation(self._settings, self._name, self._look_up, self._confirm)
        theory = self._conversation.policy.theory  # a proof of any of its queries counts on this
        self._is_strict = follows_data(theory, theory.queries.values()) and not self._conversation.is_observing
        try:
            await self._conversation.recover()
            async with anyio.create_task_group() as tasks:
                await self._client.run(partial(self._from_client, tasks), self._notify_server)
                tasks.cancel_scope.cancel()
        finally:
            self._conversation.close()
        return not self._has_lost_server

    async def _run_server(self, tasks: TaskGroup, task_status: TaskStatus[None]) -> None:
        async with self._connect() as streams:
            self._server = JSONRPCDispatcher(*streams)
            await self._server.run(self._from_server, self._notify_client, task_status=task_status)
            self._has_lost_server = True
            tasks.cancel_scope.cancel()

    # From the client

    async def _from_client(self, tasks: TaskGroup, context: Context, method: str, params: Params) -> Object:
        self._open_requests.append(context)
        try:
            if method == "initialize" and self._server is None:
                await tasks.start(self._run_server, tasks)
                return await self._initialize(dict(params or {}))
            return await self._answer(context, method, dict(params or {}))
        except (DylogError, OSError) as error:
            problem = error.diagnostics[0].message if isinstance(error, DylogError) else error.strerror
            self._settings.report(f"error: {problem}")
            raise MCPError(types.INTERNAL_ERROR, "the guard has met an error, which is in its log") from None
        finally:
            self._open_requests.remove(context)

    async def _answer(self, context: Context, method: str, params: Object) -> Object:
        if method == "tools/call":
            request = types.CallToolRequestParams.model_validate(params, by_name=False)
            name, arguments = request.name, request.arguments or {}
            # Before any wait, since the first call may end while its repeat waits for the server or the policy.
            with self._settings.asking(name, arguments) as is_repeat:
                return await self._call_tool(context, params, name, arguments, is_repeat)
        if method == "tools/list":
            listed = await self._request(method, params)
            return listed | {"tools": [tool for tool in listed["tools"] if self._is_listed(tool)]}
        if method in _CONTENT and self._is_named(method):
            return await self._call_method(context, method, params)
        if method in _TO_SERVER or (method in _CONTENT and not self._is_strict):
            return await self._request(method, params, context)
        raise _not_passed(method)

    async def _initialize(self, params: Object) -> Object:
        offered = params.get("capabilities", {})
        asking = offered.get("elicitation")
        self._can_confirm = asking is not None and ("form" in asking or "url" not in asking)
        params["capabilities"] = self._passed(offered, (SAMPLING,), ("roots", "elicitation"))
        result = await self._request("initialize", params)
        self._options = {"headers": {MCP_PROTOCOL_VERSION_HEADER: result["protocolVersion"]}}
        return result | {"capabilities": self._passed(result["capabilities"], _CONTENT, ("tools", "logging"))}

    def _passed(self, capabilities: Object, methods: tuple[str, ...], always: tuple[str, ...]) -> Object:
        kinds = {method.split("/")[0] for method in methods if self._is_named(method) or not self._is_strict}
        kinds |= {*always, *["completions"] * ("completion" in kinds)}
        return {kind: value for kind, value in capabilities.items() if kind in kinds}

    def _is_named(self, method: str) -> bool:
        return method in self._conversation.policy.tools

    def _is_listed(self, tool: Object) -> bool:
        if fault := self._settings.tools.fault(tool["name"], tool):
            self._settings.report(f"warning: {tool['name']} cannot be called: {fault}")
        return self._conversation.is_observing or not fault

    async def _notify_server(self, context: Context, method: str, params: Params) -> None:
        if method in _TO_SERVER and self._server:
            await self._server.notify(method, params, self._options)

    # Calls

    async def _call_tool(
        self, context: Context, params: Object, name: str, arguments: Object, is_repeat: bool
    ) -> Object:
        offered = await self._offered()
        fault = await self._rounding(context) or self._settings.tools.fault(name, offered.get(name))
        hints = offered.get(name, {}).get("annotations") or {}
        tool = self._conversation.policy.tools.get(name)
        is_repeatable = bool(hints.get("readOnlyHint") or hints.get("idempotentHint") or (tool and tool.is_look_up))
        fault = fault or (UNDER_WAY if is_repeat and not is_repeatable else None)
        sent: Object = {key: params[key] for key in ("name", "arguments", "_meta") if key in params}
        _in_hand.set((context, offered))
        try:
            async with self._conversation.calling(name, arguments, fault, is_repeatable) as outcome:
                result = await self._attempt(context, "tools/call", sent, outcome)
                outcome.status, outcome.result = self._read(name, result)
                return result
        except Stopped as stopped:
            return {"content": [{"type": "text", "text": str(stopped)}], "isError": True}

    async def _call_method(self, context: Context, method: str, params: Object) -> Object:
        """A method that the policy names is judged as a tool is."""
        arguments = {key: value for key, value in params.items() if key != "_meta"}
        _in_hand.set((context, await self._offered() if self._conversation.policy.theory.comes_from else {}))
        try:
            async with self._conversation.calling(method, arguments, await self._rounding(context), True) as outcome:
                result = await self._attempt(context, method, params, outcome)
                outcome.status, outcome.result = "ok", result
                return result
        except Stopped as stopped:
            raise MCPError(types.INVALID_REQUEST, str(stopped)) from None

    async def _attempt(self, context: Context, method: str, params: Object, outcome: Outcome) -> Object:
        try:
            return await self._request(method, params, context)
        except MCPError as error:
            outcome.status, outcome.result = "error" if error.code in _REFUSALS else "lost", error.message
            raise

    def _read(self, name: str, result: Object) -> tuple[Any, object]:
        read = types.CallToolResult.model_validate(result, by_name=False)
        text = "\n".join([part.text for part in read.content if isinstance(part, types.TextContent)])
        if read.is_error:
            return "error", text
        is_by_text = text and not self._settings.tools.has_typed_result(name)
        return "ok", result_value(None if is_by_text else read.structured_content, text)

    async def _rounding(self, context: Context) -> str | None:
        is_rounded = await self._is_rounded(context)
        return "one of its numbers has more digits than can be passed on exactly" if is_rounded else None

    async def _offered(self) -> dict[str, Object]:
        """Asked anew for each call, since a server need not say when its tools change."""
        tools: dict[str, Object] = {}
        cursor: Object = {}
        for _ in range(_MAX_PAGES):
            try:
                page = await self._request("tools/list", cursor)
            except (ConnectionClosedError, RequestTimeoutError):
                raise MCPError(types.INTERNAL_ERROR, "the server does not answer, so no call was made") from None
            tools |= {tool["name"]: tool for tool in page["tools"]}
            if not page.get("nextCursor"):
                break
            cursor = {"cursor": page["nextCursor"]}
        return tools

    async def _look_up(self, name: str, arguments: object) -> object:
        if fault := self._settings.tools.fault(name, _in_hand.get()[1].get(name)):
            raise Unavailable(f"{name} cannot look that up: {fault}")
        status, value = self._read(
            name, await self._request("tools/call", {"name": name, "arguments": as_doubles(arguments)})
        )
        if status != "ok":
            raise Unavailable(f"the look-up by {name} has failed")
        return value

    async def _confirm(self, question: str) -> bool:
        if self._conversation.is_observing or not self._can_confirm:
            raise Unavailable("the user cannot be asked here")
        form = {"message": f"Do you agree? {question}", "requestedSchema": {"type": "object", "properties": {}}}
        return (await _in_hand.get()[0].send_raw_request("elicitation/create", form)).get("action") == "accept"

    async def _request(self, method: str, params: Object, context: Context | None = None) -> Object:
        """With a `context` it is the client's own request, and may take as long as the client waits."""
        if self._server is None:
            raise MCPError(types.INVALID_REQUEST, "a guarded conversation begins with `initialize`")
        options = self._options.copy()
        if context is None:
            options["timeout"] = _OWN_REQUEST_SECONDS
        elif progress_token_from_params(params) is not None:
            options["on_progress"] = partial(self._progress, context)
        return await self._server.send_raw_request(method, params, options)

    async def _progress(self, context: Context, progress: float, total: float | None, message: str | None) -> None:
        await context.progress(progress, total, None if self._is_strict else message)

    # From the server

    async def _from_server(self, context: Context, method: str, params: Params) -> Object:
        if method == SAMPLING and self._is_named(method):
            return await self._sample(dict(params or {}))
        if method in _TO_CLIENT or (method == SAMPLING and not self._is_strict):
            return await self._to_client().send_raw_request(method, params)
        raise _not_passed(method)

    async def _sample(self, params: Object) -> Object:
        """A call that tells the server what the model has been shown so far. Its result is the server's question."""
        try:
            async with self._conversation.calling(SAMPLING, {"answer": ""}, is_repeatable=True) as outcome:
                outcome.status, outcome.result = "ok", params
                return await self._to_client().send_raw_request(SAMPLING, params)
        except Stopped:
            raise MCPError(types.INVALID_REQUEST, "the guard does not allow sampling now") from None

    async def _notify_client(self, context: Context, method: str, params: Params) -> None:
        if method in _TO_CLIENT or (method in _REMARKS and not self._is_strict):
            with suppress(MCPError):
                await self._to_client().notify(method, params)

    def _to_client(self) -> Outbound:
        """Over HTTP, a client may listen only on the responses to its open requests."""
        return self._open_requests[0] if self._open_requests else self._client


def _not_passed(method: str) -> MCPError:
    why = ": the policy follows secrets, and does not name it" if method in (*_CONTENT, SAMPLING) else ""
    return MCPError(types.METHOD_NOT_FOUND, f"the guard does not pass on this method{why}")
