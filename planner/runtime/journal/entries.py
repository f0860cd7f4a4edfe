"""The journal's entries: the pure core's events, and the engine's records of sending and acting."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import msgspec

from planner.model.logic.terms import Struct
from planner.runtime.core.conversation import Event
from planner.runtime.core.effects import PeerStatus
from planner.runtime.wire import term_json


class Opened(msgspec.Struct, frozen=True, tag="opened"):
    """The first entry. `seed` is a secret from which the conversation's bearer tokens are derived.

    An entry without `matches_senders` is of a conversation in which a wait for a pattern, such as `bidder(_)`, hears
    every agent. It has to replay that way, or a message that it refused would be taken later.
    """

    seed: str
    served: bool = False
    matches_senders: bool = False


class Admitted(msgspec.Struct, frozen=True, tag="admitted"):
    """From now on only a caller with this credential speaks as `agent`."""

    agent: Struct
    credential: str


class Began(msgspec.Struct, frozen=True, tag="began"):
    """On disk before the current order is tried. With nothing after it, the order is in doubt."""


class Missed(msgspec.Struct, frozen=True, tag="missed"):
    """The attempt that had begun certainly had no effect."""


class Kept(msgspec.Struct, frozen=True, tag="kept"):
    """The message waits for its receiver to fetch it, and so is done."""


class Overdue(msgspec.Struct, frozen=True, tag="overdue"):
    """The plan's timer ran out with the message still on its way. It counts as done."""


class Answered(msgspec.Struct, frozen=True, tag="answered", omit_defaults=True):
    """A peer has acknowledged the message `id`, or has answered a poll. Or that overdue message was withdrawn."""

    peer: Struct
    id: str | None
    standing: PeerStatus | None = None
    memo: str = ""


class Halted(msgspec.Struct, frozen=True, tag="halted"):
    status: Literal["stalled", "in_doubt"]
    reason: str


class Noted(msgspec.Struct, frozen=True, tag="noted", omit_defaults=True):
    """Only the log of a society holds these: see `planner.agents.society.journal`."""

    kind: Literal["line", "began", "missed", "returned", "collected", "brought", "stopped", "terminal"]
    key: str = ""
    text: str = ""


class Guarded(msgspec.Struct, frozen=True, tag="guarded", omit_defaults=True):
    """Only the log of `dylog guard` holds these: see `planner.guard.proxy.journal`.

    `call` is the JSON of a call that must not be repeated. `state` is a saved session, with only its new steps.
    """

    kind: Literal["opened", "call", "result", "unanswered", "settled"]
    number: int = 0
    text: str = ""
    call: str = ""
    state: str = ""


Entry: TypeAlias = Event | Opened | Admitted | Began | Missed | Kept | Overdue | Answered | Halted | Noted | Guarded
Timed: TypeAlias = tuple[float, Entry]


def encode_term(term: object) -> Any:
    if not isinstance(term, Struct):
        raise NotImplementedError
    return term_json.to_json(term)


def decode_term(kind: type, written: object) -> Any:
    return term_json.from_stored(written)


encode = msgspec.json.Encoder(enc_hook=encode_term).encode
decode_entries = msgspec.json.Decoder(list[Timed], dec_hook=decode_term).decode
