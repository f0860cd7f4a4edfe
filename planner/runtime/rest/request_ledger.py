"""What a conversation has sent to one server, so that the plan's own retries keep the at-most-once rule.

A workflow gives a step one idempotency key for all its retries, but a retry may run another step first and so change
the request. And to its spec, a success that cannot be read is a failure like any other. The ledger is kept in the memo
that is journalled with each response. Its invariants:

- A key never goes to one operation with two payloads. A changed request gets a new key only if dylog made the old one,
  and the old request is known to be over. Otherwise it is not sent, since both might then have their effect.
- A step that is not repeatable is not sent again after a response that may have been a success.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import uuid
from collections.abc import Sequence

import msgspec

from planner.importers.openapi.parameter_styles import Unsendable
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
    unread: dict[str, str] = {}  # for a step, why its response could not be read


class RequestLedger:
    """For one attempt. The same job always gives the same keys, so a request that is sent again keeps them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._memo = msgspec.json.decode(job.memo or "{}", type=_Memo)
        self._current: list[_Use] = []

    def admit(self, request: Request) -> Request:
        """The request with the keys that it is to carry. Raises Unsendable if it must not be sent."""
        if why := self._memo.unread.get(self._job.message.term.name):
            raise Unsendable(f"it is not sent again, as it may have succeeded: {why}")
        headers, keys = dict(request.headers), request.keys
        others = {
            name: v for name, v in headers.items() if name not in keys and name.lower() not in _CREDENTIAL_HEADERS
        }
        for name, source in keys.items():
            if source.is_new:
                headers[name] = self._new_key()
            elif headers.get(name, "").strip():
                payload = _digest(request.target, others, request.body)
                headers[name] = self._key_for(request, source.cells, headers[name], payload)
        return request._replace(headers=headers)

    def note_unanswered(self, request: Request) -> None:
        """Ties the plan's own keys in an earlier request to its payload, though no response has brought a memo."""
        self.admit(request)
        self._current.clear()

    def _key_for(self, request: Request, generated_in: Sequence[str], given: str, payload: str) -> str:
        # A step's generated key replaces its last, but a plan may come back to any key of its own.
        slot = _digest(generated_in) if generated_in else _digest(request.method, [request.path], given)
        use = self._memo.uses.get(slot)
        if use is None or use.given != given:
            use = self._memo.uses[slot] = _Use(given, given, payload)
        elif use.payload != payload:
            if not generated_in:
                raise Unsendable("this idempotency key has already been used for another payload")
            if use.unsettled:
                raise Unsendable("its payload has changed since an earlier attempt, which may have had its effect")
            use.sent, use.payload = self._new_key(), payload
        use.unsettled |= self._job.is_repeat  # no memo has been kept of the earlier attempt
        self._current.append(use)
        return use.sent

    def _new_key(self) -> str:
        random = hmac.digest(self._job.seed.encode(), f"key {self._job.message.id}".encode(), "sha256")
        return str(uuid.UUID(bytes=random[:16], version=4))

    def forbid_repeat(self, why: str) -> None:
        self._memo.unread[self._job.message.term.name] = why

    def memo_after(self, response: Response | None) -> str:
        """A refusal may not say how an earlier request under the same key has ended, so it settles nothing."""
        if not (response and response.may_refuse_a_repeat):
            for use in self._current:
                use.unsettled = response is None or 300 <= response.status < 400 or response.status >= 500
        return msgspec.json.encode(self._memo).decode()


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]
