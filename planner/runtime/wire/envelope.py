"""The wire format: an envelope with the fields of FIPA ACL, as JSON. docs/reference/wire-format.md describes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal, Protocol, TypeAlias, TypeVar

import msgspec

from planner.model.logic.terms import Struct, Term
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import PeerStatus
from planner.runtime.wire import term_json
from planner.runtime.wire.term_json import Malformed

T = TypeVar("T")
Agent: TypeAlias = str | dict[str, Any]
Id: TypeAlias = Annotated[str, msgspec.Meta(min_length=1, max_length=limits.ID_CHARACTERS)]
CONVERSATION_ID = re.compile(r"\A[A-Za-z0-9_][A-Za-z0-9._:-]{0,99}\Z")
ConversationId: TypeAlias = Annotated[str, msgspec.Meta(pattern=CONVERSATION_ID.pattern)]
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Envelope(msgspec.Struct, omit_defaults=True):
    """A response may leave out what follows from its request."""

    performative: str
    sender: Agent | None = None
    receiver: Agent | None = None
    content: list[Any] = []
    conversation_id: ConversationId | None = None
    reply_with: Id | None = None
    in_reply_to: Id | None = None
    protocol: Id | None = None
    ontology: Id | None = None
    transaction_id: Id | None = None
    sequence: Annotated[int, msgspec.Meta(ge=1, le=2**53)] | None = None
    received: Count | None = None
    version: Literal[1] = 1

    def __repr__(self) -> str:
        return f"<Envelope {self.reply_with}>"


class Poll(msgspec.Struct):
    sender: Agent
    receiver: Agent
    conversation_id: ConversationId
    received: Count = 0
    hold: Count = 0


class Response(msgspec.Struct, omit_defaults=True):
    messages: Sequence[Envelope] = ()
    status: PeerStatus | None = None
    error: str | None = None


class Format(Protocol):
    content_type: str

    def write(self, envelope: Envelope) -> bytes: ...

    def read(self, body: bytes) -> Envelope: ...

    def read_response(self, body: bytes) -> Response: ...

    def write_response(self, response: Response) -> bytes: ...


class Json:
    content_type = "application/json"
    _encoder = msgspec.json.Encoder()
    _envelopes, _responses = msgspec.json.Decoder(Envelope), msgspec.json.Decoder(Response)

    def write(self, envelope: Envelope) -> bytes:
        return self._encoder.encode(envelope)

    def read(self, body: bytes) -> Envelope:
        return decode(self._envelopes, body)

    def read_response(self, body: bytes) -> Response:
        return decode(self._responses, body) if body.strip() else Response()

    def write_response(self, response: Response) -> bytes:
        return self._encoder.encode(response)


JSON = Json()


PLAIN_JSON = msgspec.json.Decoder(float_hook=Decimal)
"""What services send, with exact decimals."""


def decode(decoder: msgspec.json.Decoder[T], body: bytes) -> T:
    # The decoder recurses on the machine's stack, before any limit of ours on nesting is looked at.
    if len(body) > limits.BRACKETS and body.count(b"[") + body.count(b"{") > limits.BRACKETS:
        raise Malformed(f"a body may have at most {limits.BRACKETS:,} opening brackets")
    try:
        return decoder.decode(body.removeprefix(b"\xef\xbb\xbf"))
    except msgspec.ValidationError as error:
        raise Malformed(without_value(error)) from None
    except (ValueError, RecursionError):
        raise Malformed("the body is not valid JSON in UTF-8, or nests too deep") from None


def without_value(error: msgspec.ValidationError) -> str:
    text = str(error).replace("`$.", "`")
    return f"a value that is not allowed, at {text.rpartition(' - at ')[2]}" if text.startswith("Invalid") else text


def agent_of(written: Agent | None) -> Struct:
    if isinstance(written, str):
        return term_json.named(written)
    agent = None if written is None else term_json.from_json(written)
    if not isinstance(agent, Struct):
        raise Malformed("a message needs a `sender` and a `receiver`")
    return agent


def written_agent(agent: Term) -> Agent:
    written: Agent = agent.name if isinstance(agent, Struct) and not agent.args else term_json.to_json(agent)
    return written


def wrap(message: Message, conversation: str) -> Envelope:
    sender, receiver, *content = message.term.args
    return Envelope(
        message.term.name,
        written_agent(sender),
        written_agent(receiver),
        [term_json.to_json(part) for part in content],
        conversation,
        message.id,
        message.in_reply_to,
        transaction_id=message.transaction,
        sequence=message.sequence,
    )


def unwrap(envelope: Envelope) -> Message:
    args = (agent_of(envelope.sender), agent_of(envelope.receiver), *term_json.arguments_from_json(envelope.content))
    term = term_json.named(envelope.performative, args)
    return Message(term, envelope.reply_with, envelope.sequence, envelope.in_reply_to, envelope.transaction_id)
