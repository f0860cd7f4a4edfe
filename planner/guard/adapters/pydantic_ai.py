"""For Pydantic AI: `Agent(…, capabilities=[Guarded(session)])`."""

from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import CallDeferred, ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturn
from pydantic_core import to_jsonable_python

from planner.guard.adapters import failure
from planner.guard.adapters.arguments import UNLISTED, as_read
from planner.guard.api import Session, as_arguments


@dataclass
class Guarded(AbstractCapability[Any]):
    session: Session

    async def wrap_tool_execute(self, ctx: Any, *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any) -> Any:
        arguments = _as_in_schema(args, call, tool_def.parameters_json_schema)
        if not (decision := await self.session.acheck(call.tool_name, arguments)):
            raise ToolFailed(decision.message)
        try:
            result = await handler(args)
        except BaseException as error:
            how = {"lost": True} if isinstance(error, CallDeferred) else failure(error)
            await self.session.arecord(decision, str(error), **how)
            raise
        await self.session.arecord(decision, result.return_value if isinstance(result, ToolReturn) else result)
        return result


def _as_in_schema(args: dict[str, Any], call: ToolCallPart, schema: dict[str, Any]) -> Any:
    """Validated arguments go by the function's parameters, and a rule would take a field of another name as absent.

    A lone parameter that is a model has its fields for the schema. Other unlisted names give a text, which is denied.
    """
    listed, arguments, names = set(schema.get("properties", ())), args, set(args)
    for name, value in args.items() if len(args) == 1 else ():
        is_model = (isinstance(value, BaseModel) or is_dataclass(value)) and listed != {name}
        if is_model or (isinstance(value, dict) and name not in {*listed, *call.args_as_dict()}):
            arguments, names = value, set(to_jsonable_python(value, by_alias=True))
    is_open = not listed or schema.get("additionalProperties")
    with suppress(TypeError, ValueError):  # the session stops a call that is no JSON
        given = as_read(call.args_as_dict(), schema)
        if given is UNLISTED or not _has_fields(as_arguments(arguments), given):
            return UNLISTED
    return arguments if is_open or names <= listed else UNLISTED


def _has_fields(dumped: object, given: object) -> bool:
    """A model may dump a field under another name than its schema's, or not at all."""
    if isinstance(dumped, dict) and isinstance(given, dict):
        return all(name in dumped and _has_fields(dumped[name], part) for name, part in given.items())
    return not (isinstance(dumped, list) and isinstance(given, list)) or all(map(_has_fields, dumped, given))
