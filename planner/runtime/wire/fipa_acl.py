"""Envelopes in the string form of FIPA ACL. The content is our JSON; content in any other language stays text.

The library's FIPA protocols name some uses of an act, as `inform_done` does. Such a message travels as FIPA's own act,
with its name in a user-defined parameter. An act that a spec makes up travels under its name.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import msgspec

from planner.runtime import limits
from planner.runtime.wire.envelope import CONVERSATION_ID, Agent, Envelope, Response, decode, without_value
from planner.runtime.wire.term_json import Malformed

LANGUAGE = "dylog-json"
_TOKEN = re.compile(rb'\s*+(?:([()])|"((?:[^"\\]|\\"?)*+)"|#([0-9]{1,9})"|([^\x00-\x20()"#][^\x00-\x20()]*)|\Z)')
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_./:-]*|[0-9]+")
ACTS = frozenset(
    """accept-proposal agree cancel cfp confirm disconfirm failure inform inform-if inform-ref not-understood propagate
    propose proxy query-if query-ref refuse reject-proposal request request-when request-whenever subscribe""".split()  # noqa: SIM905
)
_CARRIED_BY = {
    ("update", 2): ("inform", "subscribe"),
    ("sold", 2): ("inform", "auction"),
    ("closed", 1): ("inform", "auction"),
    ("inform_result", 2): ("inform", ""),
    ("inform_done", 1): ("inform", ""),
    ("refuse_inform", 1): ("refuse", ""),
}
"""By its name and the length of its content: the act of a message, and a word in the name of its only protocol."""
_NAME = "X-performative"
_ENCODED = "fipa:"  # starts the id of a conversation whose own id has signs that ours may not have
_TEXTS = {
    "conversation_id": "conversation-id",
    "reply_with": "reply-with",
    "in_reply_to": "in-reply-to",
    "protocol": "protocol",
    "ontology": "ontology",
    "transaction_id": "X-transaction-id",
}
_COUNTS = {"sequence": "X-sequence", "received": "X-received"}
_ANY = msgspec.json.Decoder()
Expression: TypeAlias = "str | list[Expression]"


class Fipa:
    content_type = "application/x-fipa-acl"

    def write(self, envelope: Envelope) -> bytes:
        name = envelope.performative.replace("_", "-")
        act, _ = _CARRIED_BY.get((envelope.performative, len(envelope.content)), (name, ""))
        parts = [
            act,
            f":sender {_identifier(envelope.sender)}",
            f":receiver (set {_identifier(envelope.receiver)})",
            f":content {_string(msgspec.json.encode(envelope.content).decode())}",
            f":language {LANGUAGE}",
        ]
        for field, parameter in (_TEXTS | _COUNTS).items():
            if (value := getattr(envelope, field)) is not None:
                value = _their_id(value) if field == "conversation_id" else value
                parts.append(f":{parameter} {value if isinstance(value, int) else _expression(value)}")
        parts += [f":{_NAME} {name}"] * (act != name)
        return f"({' '.join(parts)})".encode()

    def read(self, body: bytes) -> Envelope:
        messages = self.read_response(body).messages
        if len(messages) != 1:
            raise Malformed("the body must be one ACL message")
        return messages[0]

    def read_response(self, body: bytes) -> Response:
        return Response([_envelope(expression) for expression in _expressions(body.removeprefix(b"\xef\xbb\xbf"))])

    def write_response(self, response: Response) -> bytes:
        return b"".join([self.write(envelope) + b"\n" for envelope in response.messages])


FIPA = Fipa()


def name_as_declared(envelope: Envelope, declared: Container[tuple[str, int]]) -> None:
    """A foreign agent's `inform` does not say which use of the act it is. That is the one which the spec declares."""
    act, size, protocol = envelope.performative, len(envelope.content), (envelope.protocol or "").lower()
    names = [
        name
        for (name, length), (carrier, word) in _CARRIED_BY.items()
        if (carrier, length) == (act, size) and (not protocol or word in protocol)
    ]
    envelope.performative = next((name for name in (act, *names) if (name, size + 2) in declared), act)


def _our_id(text: str) -> str:
    is_usable = CONVERSATION_ID.match(text)
    return text if is_usable else _ENCODED + base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def _their_id(text: str) -> str:
    with suppress(ValueError):
        if text.startswith(_ENCODED):
            theirs = base64.urlsafe_b64decode(text.removeprefix(_ENCODED) + "==").decode()
            return theirs if _our_id(theirs) == text else text
    return text


def _spelt(expression: Expression) -> str:
    return _word(expression) if isinstance(expression, str) else f"({' '.join(map(_spelt, expression))})"


def _expression(text: str) -> str:
    """An id that came as a list goes back as one."""
    with suppress(Malformed):
        if text.startswith("(") and list(map(_spelt, _expressions(text.encode()))) == [text]:
            return text
    return _word(text)


def _string(text: str) -> str:
    """In a literal only `\\"` is an escape, so a text with a backslash goes in the counted form."""
    return f'#{len(text.encode())}"{text}' if "\\" in text else '"' + text.replace('"', '\\"') + '"'


def _word(text: str) -> str:
    return text if _WORD.fullmatch(text) else _string(text)


def _identifier(agent: Agent | None) -> str:
    return f"(agent-identifier :name {_word(agent if isinstance(agent, str) else msgspec.json.encode(agent).decode())})"


def _tokens(body: bytes) -> Iterator[tuple[bool, bytes]]:
    """Each token, and whether it is a bracket."""
    at = 0
    while match := _TOKEN.match(body, at):
        bracket, literal, length, word = match.groups()
        at = match.end() + int(length or 0)
        if match.lastindex is None:
            return
        if at > len(body):
            break
        text = body[match.end() : at] if length else word if literal is None else literal.replace(b'\\"', b'"')
        yield bool(bracket), bracket or text
    raise Malformed(f"the ACL message cannot be read from byte {at} on")


def _expressions(body: bytes) -> list[Expression]:
    stack: list[list[Expression]] = [[]]
    for is_bracket, token in _tokens(body):
        if not is_bracket:
            try:
                stack[-1].append(token.decode())
            except UnicodeDecodeError:
                raise Malformed("the ACL message is not UTF-8") from None
        elif token == b"(":
            stack.append([])
        elif len(stack) > 1:
            stack[-2].append(stack.pop())
        else:
            raise Malformed("the brackets of the ACL message do not match")
        if len(stack) > limits.NESTING:
            raise Malformed(f"an ACL message may nest at most {limits.NESTING} deep")
    if len(stack) > 1:
        raise Malformed("the brackets of the ACL message do not match")
    return stack[0]


def _parameters(expression: Expression | None) -> tuple[str, dict[str, Expression]]:
    if isinstance(expression, list) and len(expression) % 2 and isinstance(head := expression[0], str):
        names = [name[1:].lower() for name in expression[1::2] if isinstance(name, str) and name.startswith(":")]
        if len(set(names)) == len(expression) // 2:
            return head, dict(zip(names, expression[2::2], strict=True))
    raise Malformed("an ACL message, like an agent-identifier, is a word and then distinct `:name value` pairs")


def _agent(expression: Expression | None) -> Any:
    if isinstance(expression, list) and expression and str(expression[0]).lower() == "set":
        if len(expression) != 2:
            raise Malformed("a message has exactly one receiver")
        expression = expression[1]
    name = _parameters(expression)[1].get("name") if isinstance(expression, list) else expression
    if not isinstance(name, str):
        return name
    return decode(_ANY, name.encode()) if name.startswith("{") else name.partition("@")[0]


def _envelope(expression: Expression) -> Envelope:
    act, given = _parameters(expression)
    values = {field: given.get(name.lower()) for field, name in (_TEXTS | _COUNTS).items()}
    fields: dict[str, Any] = {field: _spelt(x) if isinstance(x, list) else x for field, x in values.items()}
    fields["conversation_id"] = fields["conversation_id"] and _our_id(fields["conversation_id"])
    fields |= {"sender": _agent(given.get("sender")), "receiver": _agent(given.get("receiver"))}
    act = act.lower() if act.isupper() or act.lower() in ACTS else act
    uses = [name for (name, _), (carrier, _) in _CARRIED_BY.items() if carrier == act]
    named = str(given.get(_NAME.lower())).replace("-", "_")
    fields["performative"] = named if named in uses else act.replace("-", "_")
    if (content := given.get("content")) is not None:
        if not isinstance(content, str):
            raise Malformed("`:content` must be a string")
        is_ours = str(given.get("language")).lower() == LANGUAGE
        fields["content"] = decode(_ANY, content.encode()) if is_ours else [content]
    try:
        return msgspec.convert(fields, Envelope, strict=False)
    except msgspec.ValidationError as error:
        raise Malformed(without_value(error)) from None
