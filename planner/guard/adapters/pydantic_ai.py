"""For Pydantic AI: `Agent(…, capabilities=[Guarded(session)])`."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import CallDeferred, ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturn

from planner.guard.adapters import failure
from planner.guard.api import Session


@dataclass
class Guarded(AbstractCapability[Any]):
    session: Session

    async def wrap_tool_execute(self, ctx: Any, *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any) -> Any:
        if not (decision := await self.session.acheck(call.tool_name, args)):
            raise ToolFailed(decision.message)
        try:
            result = await handler(args)
        except BaseException as error:
            how = {"lost": True} if isinstance(error, CallDeferred) else failure(error)
            await self.session.arecord(decision, str(error), **how)
            raise
        await self.session.arecord(decision, result.return_value if isinstance(result, ToolReturn) else result)
        return result
