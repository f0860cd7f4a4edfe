"""Reads transcripts in OpenAI's formats (chat messages and Responses items) and Anthropic's, from JSON or JSON Lines.

What is in no such format is refused, never passed over: a call that was missed would pass for one that was allowed.
"""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from planner.importers.services.replies import parsed
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import quote

MAX_CHARACTERS = 500_000_000
_DECODER = json.JSONDecoder(parse_float=Decimal)
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files that were joined may each have a byte-order mark
_PARTS = ("request", "body", "messages", "input", "items", "response", "output", "choices", "message")
"""The fields that hold the messages of a conversation, a request or a response, in the order in which they happened."""
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TEXTS = ("text", "input_text", "output_text")
_CALL, _RESULT = re.compile(r"(\w+_call|\w*tool_use)"), re.compile(r"(\w+_call_output|\w*tool_result)")
_WITHOUT_CALLS = re.compile(
    r"(\w+_)?(image|audio|file|document|thinking)(_url)?|reasoning|refusal|search_result|compaction|container_upload"
    r"|item_reference|mcp_list_tools|mcp_approval_\w+"
)


class Place(NamedTuple):
    """The line on which a JSON value begins, and the path to a part of it."""

    file: str
    line: int
    path: str = ""

    def at(self, step: str | int) -> Place:
        return self._replace(path=self.path + (f"[{step}]" if isinstance(step, int) else f".{step}"))

    def __str__(self) -> str:
        return f"{self.file}:{self.line} {self.path.removeprefix('.')}".rstrip()


class Said(NamedTuple):
    role: str
    text: str


class Result(NamedTuple):
    value: object  # a text, or JSON
    is_error: bool


@dataclass(eq=False)
class Call:
    tool: str
    arguments: object  # as recorded: a text, or JSON
    place: Place
    result: Result | None = None


@dataclass
class Transcript:
    """`strays` are the places of results that answer no call."""

    id: str | int
    events: list[Said | Call] = field(default_factory=list)
    strays: list[Place] = field(default_factory=list)

    @property
    def calls(self) -> list[Call]:
        return [event for event in self.events if isinstance(event, Call)]


def read_transcripts(path: str) -> Iterator[Transcript]:
    """A file holds conversations, or the messages of one."""
    values = list(_values(path, _text(path)))
    if len(values) == 1 and isinstance(whole := values[0][0], dict) and "conversations" in whole:
        values = [(whole["conversations"], values[0][1].at("conversations"))]
    if len(values) == 1 and isinstance(whole := values[0][0], list):
        values = [(value, values[0][1].at(n)) for n, value in enumerate(whole)]
    if not values:
        raise DylogError(f"`{path}` holds no conversation")
    if any(_has_messages(value) for value, _ in values) or not any(_is_item(value) for value, _ in values):
        yield from (_Reader(_name(value, place)).read([(value, place)]) for value, place in values)
    else:
        yield _Reader(path).read(values)


def _text(path: str) -> str:
    try:
        with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        hint = "save it as UTF-8 or, if it is compressed with gzip, end its name in .gz"
        raise DylogError(Diagnostic(f"`{path}` is not UTF-8 text", hint=hint)) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DylogError(f"`{path}` is no gzip file, or a damaged one") from None
    if len(text) > MAX_CHARACTERS:
        raise DylogError(Diagnostic(f"`{path}` has over {MAX_CHARACTERS:,} characters", hint="split it into several"))
    return text


def _values(path: str, text: str) -> Iterator[tuple[Any, Place]]:
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise DylogError(f"{path}:{line}: this is not JSON: {problem}") from None
        except (ValueError, ArithmeticError, RecursionError):
            raise DylogError(f"{path}:{line}: this JSON nests too deep, or has too large a number") from None
        yield value, Place(path, line)


def _has_messages(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("messages"), list)


def _is_item(value: object) -> bool:
    """A message, a call or a result, as against what holds several."""
    if not isinstance(value, dict) or _has_messages(value):
        return False
    return "role" in value or "message" in value or ("type" in value and not value.keys() & {"request", "items"})


def _name(value: object, place: Place) -> str | int:
    names = [value.get(key) for key in ("id", "conversation_id", "custom_id")] if isinstance(value, dict) else []
    return next((name for name in names if isinstance(name, str | int)), str(place))


def _unreadable(place: Place, problem: str) -> DylogError:
    hint = "a conversation is a list of OpenAI's or Anthropic's messages, or an object with such `messages`"
    return DylogError(Diagnostic(f"{place}: {problem}", hint=hint))


class _Reader:
    """A result answers the first open call with its id. A call is no longer open once a later turn reuses its id."""

    def __init__(self, name: str | int) -> None:
        self._transcript, self._turn = Transcript(name), 0
        self._open: dict[str, list[tuple[int, Call]]] = {}
        self._unread: list[tuple[Any, Place]] = []

    def read(self, values: list[tuple[Any, Place]]) -> Transcript:
        for value, place in values:
            self._any(value, place)
        for value, place in self._unread:
            if any(key not in self._open for key in _calls_in(value)):  # a copy of a call that was read is no loss
                raise _unreadable(place, "this holds a call where none of the formats has one")
        return self._transcript

    def _skip_others(self, value: dict[str, Any], read: Collection[str], place: Place) -> None:
        self._unread += [({key: part}, place.at(key)) for key, part in value.items() if key not in read]

    def _any(self, value: Any, place: Place) -> None:
        if isinstance(value, list):
            for n, item in enumerate(value):
                self._any(item, place.at(n))
        elif not isinstance(value, dict):
            raise _unreadable(place, "this is no message")
        elif _is_item(value) and "role" in value:
            self._message(value, place)
        elif _is_item(value) and "message" not in value:
            self._block(value, "assistant", place)
        elif parts := [key for key in _PARTS if isinstance(value.get(key), list | dict)]:
            self._skip_others(value, parts, place)
            for key in parts:
                is_choice = key == "choices" and isinstance(value[key], list)  # the others were not acted on
                self._any(value[key][:1] if is_choice else value[key], place.at(key))
        else:
            raise _unreadable(place, "this is neither a conversation nor a message")

    def _message(self, message: dict[str, Any], place: Place) -> None:
        role, content = message["role"], message.get("content")
        if role not in _ROLES:
            raise _unreadable(place, f"the role {quote(str(role)[:60])} is none of {', '.join(_ROLES)}")
        if message.keys() & {"parts", "toolCalls", "toolInvocations"} or _CALL.fullmatch(str(message.get("type"))):
            raise _unreadable(place, "this message is in another format")
        self._skip_others(message, ("role", "content", "tool_calls"), place)
        self._turn += 1
        if role in ("tool", "function"):
            self._result(message.get("tool_call_id" if role == "tool" else "name"), content, message, place)
        elif isinstance(content, list):
            for n, block in enumerate(content):
                self._block(block, role, place.at("content").at(n))
        elif content:
            self._block(content, role, place.at("content"))
        if not isinstance(calls := message.get("tool_calls") or [], list):
            raise _unreadable(place, "`tool_calls` is no list")
        for n, call in enumerate(calls):
            named = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
            self._call(named and call.get("id"), named, place.at("tool_calls").at(n))
        if old_style := message.get("function_call"):
            self._call(isinstance(old_style, dict) and old_style.get("name"), old_style, place.at("function_call"))

    def _block(self, block: Any, role: str, place: Place) -> None:
        """A part of a message's content, or an item that stands by itself."""
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str):
            raise _unreadable(place, "this content has no `type`")
        if kind in _TEXTS:
            self._transcript.events.append(Said(role, str(block.get("text", ""))))
        elif _CALL.fullmatch(kind):
            self._call_item(block, kind, place)
        elif _RESULT.fullmatch(kind):
            self._result(block.get("call_id", block.get("tool_use_id")), _output(block), block, place)
        elif not _WITHOUT_CALLS.fullmatch(kind):
            raise _unreadable(place, f"the type {quote(kind[:60])} is not known")

    def _call_item(self, item: dict[str, Any], kind: str, place: Place) -> None:
        """A tool that the provider runs, as in `web_search_call`, is named by its type and holds its own result."""
        key, is_named = item.get("call_id", item.get("id")), kind == "function_call" or "name" in item
        self._call(key, item if is_named else {"name": kind.removesuffix("_call"), "input": item.get("action")}, place)
        if "call_id" not in item and kind.endswith("_call") and kind != "function_call":
            self._result(key, _output(item), {"is_error": bool(item.get("error"))}, place)

    def _call(self, key: object, named: Any, place: Place) -> None:
        if not isinstance(named, dict) or not isinstance(named.get("name"), str):
            raise _unreadable(place, "this call names no tool")
        given = next((named[key] for key in ("arguments", "input", "args") if key in named), None)
        call = Call(named["name"], {} if given in (None, "") else given, place)
        self._transcript.events.append(call)
        alike = self._open.setdefault(str(key), [])
        if alike and alike[-1][0] != self._turn:
            alike.clear()
        alike.append((self._turn, call))

    def _result(self, key: object, content: object, holder: dict[str, Any], place: Place) -> None:
        self._turn += 1
        if alike := self._open.get(str(key)):
            alike.pop(0)[1].result = Result(_value(content), holder.get("is_error") is True)
        else:
            self._transcript.strays.append(place)


def _calls_in(value: object) -> Iterator[str]:
    """The id of all that looks like a call, at any depth. A text may be the JSON of a response."""
    todo = [value]
    for part in todo:
        if isinstance(part, str) and part.startswith(("{", "[")):
            todo += [] if isinstance(data := parsed(part), str) else [data]
        elif isinstance(part, list):
            todo += part
        elif isinstance(part, dict):
            todo += part.values()
            named = [part.get(key) for key in ("function", "function_call", "functionCall")]
            has_call = any(isinstance(x, dict) and x.keys() & {"arguments", "args"} for x in named)
            if isinstance(old_style := part.get("function_call"), dict):
                yield str(old_style.get("name"))
            elif has_call or _CALL.fullmatch(str(part.get("type"))):
                yield str(part.get("call_id", part.get("id")))


def _output(item: dict[str, Any]) -> object:
    return item.get("error") or item.get("output", item.get("content"))


def _value(content: object) -> object:
    """The text of a result that is a list of blocks, and otherwise the result as it is."""
    blocks = content if isinstance(content, list) else [content]
    texts = [block.get("text") for block in blocks if isinstance(block, dict) and block.get("type") in _TEXTS]
    return "".join(map(str, texts)) if texts else "" if content is None else content
