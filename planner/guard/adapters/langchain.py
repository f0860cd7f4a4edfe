"""For LangChain: `create_agent(…, middleware=[Guarded(session)])`."""

from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain.messages import ToolMessage
from langchain_core.utils.pydantic import model_json_schema

from planner.guard.adapters import failure
from planner.guard.adapters.arguments import UNLISTED, as_read
from planner.guard.api import Session


class Guarded(AgentMiddleware):
    def __init__(self, session: Session) -> None:
        self.session = session

    def wrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        call = request.tool_call
        if not (decision := self.session.check(call["name"], _arguments(request), wait=60)):
            return ToolMessage(decision.message, tool_call_id=call["id"], name=call["name"], status="error")
        try:
            result = handler(request)
        except BaseException as error:
            self.session.record(decision, str(error), **failure(error))
            raise
        self.session.record(decision, **_read(result))
        return result

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> Any:
        call = request.tool_call
        if not (decision := await self.session.acheck(call["name"], _arguments(request))):
            return ToolMessage(decision.message, tool_call_id=call["id"], name=call["name"], status="error")
        try:
            result = await handler(request)
        except BaseException as error:
            await self.session.arecord(decision, str(error), **failure(error))
            raise
        await self.session.arecord(decision, **_read(result))
        return result


def _arguments(request: ToolCallRequest) -> Any:
    """LangChain lists a field of an `args_schema` by its name, though the tool may take it only by its alias."""
    given, tool = request.tool_call["args"], request.tool
    if tool is None:
        return given
    fields, config = getattr(tool.args_schema, "model_fields", {}), getattr(tool.args_schema, "model_config", {})
    aliased = {name for name, field in fields.items() if field.validation_alias not in (None, name)}
    if aliased & given.keys() and not (config.get("populate_by_name") or config.get("validate_by_name")):
        return UNLISTED
    schema = tool.tool_call_schema
    return as_read(given, schema if isinstance(schema, dict) else model_json_schema(schema))


def _read(result: Any) -> dict[str, Any]:
    """A tool may also give a `Command`, whose result is its update of the agent's state."""
    if isinstance(result, ToolMessage):
        return {"result": str(result.text), "error": result.status == "error"}
    return {"result": result.update}
