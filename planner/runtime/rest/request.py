"""An HTTP request that is ready to be sent, and its response."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from planner.importers.openapi.pointers import Json


class KeySource(NamedTuple):
    """Where an idempotency key comes from. With neither field set, the user's own text gives it."""

    is_new: bool = False  # it is to be made now, for this message alone
    cells: Sequence[str] = ()  # those in which a workflow keeps a key that dylog has made


class Request(NamedTuple):
    """`keys` has the headers that hold an idempotency key. A `body` that is a dict is a multipart form."""

    method: str
    path: str  # the template
    target: str  # the part of the URL after the server
    headers: dict[str, str]
    body: str | bytes | dict[str, Json] | None
    keys: Mapping[str, KeySource]

    @property
    def carries_key(self) -> bool:
        """An optional key that has no value is left out of the request, and a blank one identifies nothing."""
        return bool(self.keys) and all(key.is_new or self.headers.get(x, "").strip() for x, key in self.keys.items())


class Response(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in small letters
    text: str | None  # None if there is no body
    is_json: bool
    binary: bytes | None = None  # the body, if `text` does not spell its bytes

    @property
    def may_refuse_a_repeat(self) -> bool:
        """Whether a repeat could get it although the first attempt had its effect, or because it had.

        A 402 is a verdict on the payment itself, and a server may say that it replays the first attempt's answer.
        """
        is_refusal = self.status in (301, 307, 308) or (400 <= self.status < 500 and self.status != 402)
        return is_refusal and self.headers.get("idempotent-replayed", "").lower() != "true"
