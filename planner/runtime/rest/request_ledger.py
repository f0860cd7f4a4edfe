"""What a conversation has sent to one server, so that the plan's own retries keep the at-most-once rule.

A workflow gives a step one idempotency key for all its retries, but a retry may run another step first and so change
the request. And to its spec, a success that cannot be read is a failure like any other. The ledger is kept in the memo
that is journalled with each response. Its invariants:

- A key never goes to one operation with two payloads. A changed request gets a new key only if dylog made the old one,
  and the old request is known to be over. Otherwise it is not sent, since both might then have their effect.
- A workflow's request that may have had its effect keeps its generated key, by whichever way it is made again.
- After a response that may have been a success, neither its step nor its request is sent again, but under that key.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import unquote

import msgspec

from planner.importers.openapi.description import body_kind
from planner.importers.openapi.parameter_styles import Unsendable
from planner.model.logic.terms import Struct
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Job
from planner.runtime.rest.request import Request, Response

_CREDENTIAL_HEADERS = ("authorization", "cookie")  # a retry with a new token is still the same request


class _Use(msgspec.Struct, array_like=True):
    """The latest request under a key of the spec. A generated key was replaced if `sent` differs from `given`."""

    given: str
    sent: str
    payload: str  # a digest
    unsettled: bool = False  # whether it may have had an effect that no response has told of


class _Memo(msgspec.Struct, omit_defaults=True):
    uses: dict[str, _Use] = {}
    unsettled: dict[str, str] = {}  # for the digest of such a request, its key
    unread: dict[str, str] = {}  # for a step, and for the digest of its request, why the response could not be read
    unread_keys: dict[str, str] = {}  # for the same, the key under which it may go again
    noted: list[str] = []  # the ids of the unanswered messages that this memo knows of


class RequestLedger:
    """For one attempt. The same job always gives the same keys, so a request that is sent again keeps them."""

    def __init__(self, job: Job, of_workflow: bool = False) -> None:
        self._job, self._of_workflow = job, of_workflow
        self._memo = msgspec.json.decode(job.memo or "{}", type=_Memo)
        self._current: list[_Use] = []
        self._request = self._key = ""  # the digest and the key of the request that was last admitted

    def note_unanswered(self, request_of: Callable[[Struct], Request]) -> None:
        """Enters the earlier requests for which no response has brought a memo."""
        for message in [each for each in self._job.unanswered if each.id not in self._memo.noted]:
            self._memo.noted.append(str(message.id))
            with suppress(Unsendable):  # then it never left
                self._admit(message, request_of(message.term))
                self._set_unsettled(True)

    def admit(self, request: Request) -> Request:
        """The request with the keys that it is to carry. Raises Unsendable if it must not be sent."""
        request = self._admit(self._job.message, request)
        if self._job.is_repeat:  # no memo has been kept of the earlier attempt
            self._set_unsettled(True)
        return request

    def _admit(self, message: Message, request: Request) -> Request:
        headers, keys = dict(request.headers), request.keys
        payload = _payload_digest(request)
        self._current, self._request, self._key = [], _digest(request.method, payload), ""
        spare = self._memo.unsettled.get(self._request) or self._new_key(message)
        for name, source in keys.items():
            if source.is_new:
                self._key = headers[name] = spare
            elif headers.get(name, "").strip():
                self._key = headers[name] = self._key_for(request, source.cells, headers[name], payload, spare)
        for mark in (message.term.name, self._request):
            if (why := self._memo.unread.get(mark)) and self._memo.unread_keys.get(mark) != self._key:
                raise Unsendable(f"it is not sent again, as it may have succeeded: {why}")
        return request._replace(headers=headers)

    def _key_for(self, request: Request, generated_in: Sequence[str], given: str, payload: str, spare: str) -> str:
        # A step's generated key replaces its last, but a plan may come back to any key of its own.
        slot = _digest(generated_in) if generated_in else _digest(request.method, [request.path], given)
        use, is_unsettled = self._memo.uses.get(slot), self._request in self._memo.unsettled
        if use is None or use.given != given:
            use = self._memo.uses[slot] = _Use(given, spare if generated_in and is_unsettled else given, payload)
        elif use.payload != payload:
            if not generated_in:
                raise Unsendable("this idempotency key has already been used for another payload")
            if use.unsettled:
                raise Unsendable("its payload has changed since an earlier attempt, which may have had its effect")
            use.sent, use.payload = spare, payload
        use.unsettled |= is_unsettled
        self._current.append(use)
        return use.sent

    def _new_key(self, message: Message) -> str:
        random = hmac.digest(self._job.seed.encode(), f"key {message.id}".encode(), "sha256")
        return str(uuid.UUID(bytes=random[:16], version=4))

    def forbid_repeat(self, why: str, but_under_its_key: bool) -> None:
        for mark in (self._job.message.term.name, self._request):
            self._memo.unread[mark] = why
            if but_under_its_key:
                self._memo.unread_keys[mark] = self._key

    def _set_unsettled(self, unsettled: bool) -> None:
        memo = self._memo
        for use in self._current:
            use.unsettled = unsettled
        if not unsettled:
            memo.unsettled.pop(self._request, None)
            for mark in [mark for mark, key in memo.unread_keys.items() if key == self._key]:
                del memo.unread[mark], memo.unread_keys[mark]
        elif self._key and self._of_workflow:  # a program sets the key itself where it means a retry
            memo.unsettled[self._request] = self._key

    def memo_after(self, response: Response | None) -> str:
        """A refusal may not say how an earlier request under the same key has ended, so it settles nothing."""
        if not (response and response.may_refuse_a_repeat):
            self._set_unsettled(response is None or 300 <= response.status < 400 or response.status >= 500)
        return msgspec.json.encode(self._memo).decode()


def _payload_digest(request: Request) -> str:
    """The same for two requests that differ only in the order of their parameters, headers or fields."""
    headers = {name.lower(): value for name, value in request.headers.items() if name not in request.keys}
    others = {name: value for name, value in headers.items() if name not in _CREDENTIAL_HEADERS}
    path, _, query = request.target.partition("?")
    body, kind = request.body, body_kind(headers.get("content-type", ""))
    if isinstance(body, str) and kind == "url":
        body = _by_name(body)
    elif isinstance(body, str) and kind == "json":
        with suppress(ValueError, RecursionError):  # a float could not tell two long decimals apart
            body = {"json": json.loads(body, parse_float=lambda digits: {"\0decimal": digits})}
    return _digest(path, _by_name(query), others, body)


def _by_name(query: str) -> str:
    """The items of a list keep their order, also where they are written as `a[][b]=1`."""
    return "&".join(sorted(query.split("&"), key=lambda pair: unquote(pair.partition("=")[0]).partition("[]")[0]))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]
