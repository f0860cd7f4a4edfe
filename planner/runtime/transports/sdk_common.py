"""What the A2A and MCP transports share: the message mapping, and the HTTP client that their SDKs are given.

That client stays at the peer's address, bounds the size of responses, and finds out whether a call may have arrived.
"""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from planner.runtime import limits
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.transports.http import failure_for_status
from planner.runtime.transports.message_mapping import Bindings, Mapping, Rule
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire.term_json import Malformed


class AttemptAborted(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Attempt:
    """An SDK makes several requests for one call. Only a failure after `sent` is set leaves the call in doubt."""

    def __init__(self, peer: Peer) -> None:
        self.peer, self.sent, self._accepted = peer, False, False
        self.failure: Failure | None = None

    def client(self) -> httpx2.AsyncClient:
        headers = {"Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self.peer.token}"} if self.peer.token else {}
        hooks: dict[str, Any] = {"request": [self._require_same_origin], "response": [self._check_response]}
        return httpx2.AsyncClient(
            headers=headers, verify=self.peer.tls(), timeout=self.peer.timeout, trust_env=False, event_hooks=hooks
        )

    def abort(self, failure: Failure) -> AttemptAborted:
        if self._accepted and failure.kind != "failed":  # whatever a later request meets, the call itself has arrived
            failure = Failure("doubt", failure.reason)
        self.failure = self.failure or failure
        return AttemptAborted(failure)

    async def _require_same_origin(self, request: httpx2.Request) -> None:
        # An agent's card may name any address, and the token and the message would follow it there.
        given, url = httpx2.URL(self.peer.url or ""), request.url
        if (url.scheme, url.host, url.port) != (given.scheme, given.host, given.port):
            raise self.abort(
                Failure("blocked", "the peer points to another address than its own, which is not followed")
            )

    async def _check_response(self, response: httpx2.Response) -> None:
        status = response.status_code
        if 300 <= status < 400 or status in (401, 403, 429, 503):
            raise self.abort(failure_for_status(status, response.headers))
        self._accepted |= self.sent and response.request.method == "POST"
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise self.abort(Failure("doubt", "the peer compressed its response, which was not asked for"))
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _SizeLimitedStream(response.stream, self)

    def classify(self, error: BaseException) -> Failure:
        causes = _causes(error)
        if self.failure and (self.sent or self.failure.kind != "doubt"):
            return self.failure
        if any("CERTIFICATE_VERIFY_FAILED" in str(cause) for cause in causes):
            return Failure("blocked", "the peer's certificate could not be verified")
        if not self.sent and self.peer.command:
            return Failure("blocked", f"its command did not start an MCP server ({type(causes[-1]).__name__})")
        if not self.sent:
            return Failure("unsent", f"the peer cannot be reached ({type(causes[-1]).__name__})")
        return Failure("doubt", f"the call failed ({type(causes[0]).__name__})", str(causes[0]))


def _causes(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return _causes(error.exceptions[0])
    return [error, *(_causes(error.__cause__) if error.__cause__ else ())]


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, attempt: Attempt) -> None:
        self._stream, self._attempt = stream, attempt

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > limits.RESPONSE_BYTES:
                raise self._attempt.abort(Failure("failed", f"the response has over {limits.RESPONSE_BYTES:,} bytes"))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class MappedTransport:
    """A peer that only ever answers calls. It is not taken to dedupe them unless the user says so."""

    def __init__(self, name: str, peer: Peer, fields: set[str]) -> None:
        self.peer, self.mapping = peer, Mapping(name, peer.calls, fields)
        # Their warnings quote what was sent and received, and would go to standard error.
        for library in ("mcp", "a2a", "client"):
            logging.getLogger(library).addHandler(logging.NullHandler())

    async def repeatable(self, job: Job) -> bool:
        found = self.mapping.find(job)
        return bool(self.peer.deduplicates or (found and found[0].call.idempotent))

    async def close(self) -> None:
        pass

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return Receipt(standing="ended", memo=job.memo)
        found, attempt = self.mapping.find(job), Attempt(self.peer)
        if found is None:
            return Failure("blocked", "the peers' file has no call for it")
        try:
            result, memo = await self.call(job, *found, attempt)
        except Malformed as problem:
            return Failure("failed", f"it cannot be written: {problem}")
        except Exception as error:
            return attempt.classify(error)
        return self.mapping.receipt(job, *found, result, memo)

    async def call(self, job: Job, rule: Rule, bindings: Bindings, attempt: Attempt) -> tuple[dict[str, Any], str]:
        """The result as `when` sees it, and a memo for the next call in this conversation."""
        raise NotImplementedError
