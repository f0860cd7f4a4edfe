"""Makes one MCP call for each message to a service of tools, and reads its result as the reply."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from planner.importers.openapi.parameter_styles import Unsendable, as_json
from planner.importers.openapi.pointers import Json
from planner.importers.services.binding import Service
from planner.importers.services.replies import parsed
from planner.model.logic.terms import Struct
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.services.replies import ReplyReader
from planner.runtime.services.requests import arguments_of
from planner.runtime.transports.mcp import call_tool
from planner.runtime.transports.peers_file import Peer
from planner.runtime.transports.sdk_common import Attempt, silence_libraries


class ToolTransport:
    def __init__(self, service: Service, peer: Peer, replies: ReplyReader) -> None:
        self._service, self._peer, self._replies = service, peer, replies
        silence_libraries()

    async def repeatable(self, job: Job) -> bool:
        return bool(self._peer.deduplicates)

    async def close(self) -> None:
        pass

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return Receipt(standing="ended")
        call, attempt = job.message.term, Attempt(self._peer)
        if (tool := self._service.tools.get(call.name)) is None or len(call.args) != 3:
            return Failure("failed", f"it is no tool of {self._service.service}")
        try:
            result = await call_tool(job, tool.name, as_doubles(arguments_of(call, tool.nullable)), attempt)
        except Unsendable as problem:
            return Failure("failed", str(problem))
        except Exception as error:
            return attempt.classify(error)
        status, body = (
            ("error", result["text"]) if result["error"] else ("ok", result_value(result["data"], result["text"]))
        )
        return Receipt((self._replies.reply(job, Struct(status), body),), "ended")


def result_value(structured: Json, text: str) -> Json:
    """The SDK has read the structured content into doubles. A text that spells the same has the exact digits."""
    spelt = parsed(text)
    if structured is None:
        return spelt if isinstance(spelt, dict | list) else text
    return spelt if _numbers(spelt, float) == structured else _numbers(structured, lambda x: Decimal(str(x)))


def as_doubles(arguments: Json) -> Json:
    def exactly(number: Decimal) -> float:
        if Decimal(str(float(number))) != number:
            raise Unsendable("the MCP SDK writes a decimal as a double, which would round this one")
        return float(number)

    as_json(arguments)  # which refuses a binary body
    return _numbers(arguments, exactly)


def _numbers(value: Json, convert: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        return {key: _numbers(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_numbers(item, convert) for item in value]
    return convert(value) if isinstance(value, Decimal | float) else value
