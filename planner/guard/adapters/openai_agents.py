"""For the OpenAI Agents SDK: `Agent(tools=guarded(session, tools))`."""

import json
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

from agents.tool import FunctionTool, set_function_tool_failure_error_function, with_function_tool_failure_error_handler
from agents.tool_context import ToolContext

from planner.guard.adapters import failure
from planner.guard.adapters.arguments import UNLISTED, as_read
from planner.guard.api import Session


def guarded(session: Session, tools: Iterable[FunctionTool]) -> list[FunctionTool]:
    return [_guarded(session, tool) for tool in tools]


def _arguments(tool: FunctionTool, text: str) -> Any:
    """Parsed as the SDK does it, which rounds each number to a double."""
    try:
        given = json.loads(text or "{}")
        return as_read(given, tool.params_json_schema) if isinstance(given, dict) else UNLISTED
    except (ValueError, RecursionError):
        return UNLISTED


def _guarded(session: Session, tool: FunctionTool) -> FunctionTool:
    # The SDK turns an exception into a text, which must happen after the guard has seen that it is an error.
    raising = set_function_tool_failure_error_function(copy(tool), None)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        if not (decision := await session.acheck(tool.name, _arguments(tool, arguments))):
            return decision.message
        try:
            result = await raising.on_invoke_tool(context, arguments)
        except BaseException as error:
            await session.arecord(decision, str(error), **failure(error))
            raise
        await session.arecord(decision, result)
        return result

    return replace(tool, on_invoke_tool=with_function_tool_failure_error_handler(invoke, lambda *_: None))
