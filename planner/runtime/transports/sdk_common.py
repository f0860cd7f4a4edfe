"""What the A2A and MCP transports share: the message mapping, and the HTTP client that their SDKs are given.

That client stays at the peer's address, bounds the size of responses, and finds out whether a call may have arrived.
"""

from __future__ import annotations

import logging
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
import msgspec
from msgspec.structs import replace

from planner.runtime import limits
from planner.runtime.core.effects import TOO_LATE_TO_REPEAT, Failure, Job, Receipt
from planner.runtime.transports.http import failure_for_status
from planner.runtime.transports.message_mapping import Bindings, Mapping, Rule
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire.envelope import decode
from planner.runtime.wire.term_json import Malformed

# The JSON-RPC methods with which an SDK prepares or follows a call. Any other POST is taken to be the call itself.
_WITHOUT_EFFECT = ("initialize", "notifications/initialized", "server/discover", "tools/list", "GetTask", "tasks/get")
_TOKEN_IN_PATH = re.compile(r"[^/]{20,}")
_ANY = msgspec.json.Decoder()


class AttemptAborted(Exception):
    pass


class Attempt:
    """An SDK makes several requests for one call, and only the call's own says whether it has arrived.

    Over standard input there are no requests to watch, so the transport sets `sent` before it hands the call over.
    """

    def __init__(self, peer: Peer) -> None:
        self.peer, self.sent = peer, False
        self.failure: Failure | None = None  # of the call's own request, or else the first of any
        self.status: int | None = None  # of the answer to the latest request
        self.last_words = ""  # of a command that did not start
        self._latest = ""  # that request
        self._calls_out = 0  # requests that may have an effect, and that the peer has not turned away

    def client(self) -> httpx2.AsyncClient:
        headers = {"Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self.peer.token}"} if self.peer.token else {}
        hooks: dict[str, Any] = {"request": [self._check_request], "response": [self._check_response]}
        return httpx2.AsyncClient(
            headers=headers, verify=self.peer.tls(), timeout=self.peer.timeout, trust_env=False, event_hooks=hooks
        )

    def abort(self, request: httpx2.Request, failure: Failure) -> AttemptAborted:
        if _may_have_effect(request) or not (self.failure or self._is_aside(request)):
            self.failure = replace(failure, reason=f"{failure.reason}, at {_shown(request)}")
        return AttemptAborted()

    def give_up(self, reason: str) -> AttemptAborted:
        """For a peer that cannot be used as it is."""
        self.failure = Failure("blocked", reason)
        return AttemptAborted()

    def note_call(self, shown: str, has_effect: bool) -> None:
        """For a request that does not pass the HTTP client."""
        self._latest, self.status = shown, None
        self._calls_out += has_effect

    def note_refusal(self, reason: str, has_effect: bool) -> None:
        """The peer has not acted on that request."""
        self._calls_out -= has_effect
        self.failure = Failure("blocked", f"{reason}, at {self._latest}")

    def is_own(self, url: httpx2.URL) -> bool:
        given = httpx2.URL(self.peer.url or "")
        return (url.scheme, url.host, url.port) == (given.scheme, given.host, given.port)

    def _is_aside(self, request: httpx2.Request) -> bool:
        """MCP's optional stream, and the end of its session."""
        is_stream = request.method == "GET" and "text/event-stream" in request.headers.get("Accept", "")
        return is_stream or request.method == "DELETE"

    async def _check_request(self, request: httpx2.Request) -> None:
        # An agent's card may name any address, and the token and the message would follow it there.
        if not self.is_own(request.url):
            reason = "the peer points to another address than its own, which is not followed"
            raise self.abort(request, Failure("blocked", reason))
        self._calls_out += _may_have_effect(request)
        if not self._is_aside(request):
            self._latest, self.status = _shown(request), None

    async def _check_response(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        if not self._is_aside(request):
            self._latest, self.status = _shown(request), status
        if 300 <= status < 400 or status in (401, 403, 408, 429, 503):
            failure = failure_for_status(status, response.headers)
            if failure.kind != "doubt":
                self._calls_out -= _may_have_effect(request)
            raise self.abort(request, failure)
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise self.abort(request, Failure("doubt", "the peer compressed its response, which was not asked for"))
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _SizeLimitedStream(response.stream, partial(self.abort, request))

    def classify(self, error: BaseException) -> Failure:
        causes, failure = _causes(error), self.failure
        may_have_arrived = self.sent if self.peer.command else self._calls_out > 0
        if failure and failure.kind == "failed":
            return failure
        if may_have_arrived:
            failure = failure or Failure("doubt", f"the call failed ({self._outcome(causes[0])})", _words(causes[0]))
            return replace(failure, kind="doubt")
        if failure:
            return replace(failure, kind="unsent") if failure.kind == "doubt" else failure
        if any("CERTIFICATE_VERIFY_FAILED" in str(cause) for cause in causes):
            return Failure("blocked", f"the peer's certificate could not be verified, at {self._latest}")
        if self.peer.command:
            reason = f"its command `{self.peer.command[0]}` did not start an MCP server ({self._outcome(causes[-1])})"
            return Failure("blocked", reason, self.last_words)
        if self.status is None:
            return Failure("unsent", f"the peer cannot be reached ({self._outcome(causes[-1])})")
        reason = (
            f"the peer's answer is not that of an {self.peer.transport.upper()} server ({self._outcome(causes[0])})"
        )
        may_pass = self.status >= 500 or any(isinstance(x, TimeoutError | httpx2.TransportError) for x in causes)
        return Failure("unsent" if may_pass else "blocked", reason, _words(causes[0]))

    def _outcome(self, cause: BaseException) -> str:
        """In words that cannot repeat a secret."""
        code = getattr(cause, "code", None)
        what = type(cause).__name__ + (f" {code}" if isinstance(code, int) else "")
        if not self._latest:
            return what
        return f"{what}; {f'HTTP {self.status}' if self.status else 'no answer'} to {self._latest}"


def _words(cause: BaseException) -> str:
    """An SDK quotes whole URLs."""
    return re.sub(r"https?://\S+", "…", str(cause).partition("\n")[0])


def _shown(request: httpx2.Request) -> str:
    return f"{request.method} {address(request.url)}"


def address(url: httpx2.URL) -> str:
    """Without its query and any long part of its path, where some services put a token."""
    path = url.raw_path.decode().partition("?")[0]
    return f"{url.scheme}://{url.netloc.decode()}{_TOKEN_IN_PATH.sub('…', path)}"[:200]


def json_in(texts: list[str]) -> Any:
    """Many servers give their data as text. It is the last that spells a JSON object or list, or else all joined.

    A language model tends to put it in a Markdown code block.
    """
    for text in [*reversed(texts), "".join(texts)]:
        if (block := text.strip()).startswith("```") and block.endswith("```"):
            text = block[3:-3].removeprefix("json")
        with suppress(Malformed):
            if isinstance(value := decode(_ANY, text.encode(errors="replace")), dict | list):
                return value
    return None


def _may_have_effect(request: httpx2.Request) -> bool:
    if request.method != "POST":
        return False
    try:
        return msgspec.json.decode(request.content, type=dict).get("method") not in _WITHOUT_EFFECT
    except (msgspec.DecodeError, httpx2.RequestNotRead):
        return True


def _causes(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return _causes(error.exceptions[0])
    return [error, *(_causes(error.__cause__) if error.__cause__ else ())]


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, abort: Callable[[Failure], AttemptAborted]) -> None:
        self._stream, self._abort = stream, abort

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > limits.RESPONSE_BYTES:
                raise self._abort(Failure("failed", f"the response has over {limits.RESPONSE_BYTES:,} bytes"))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def silence_libraries() -> None:
    """Their warnings quote what was sent and received, and would go to standard error."""
    for library in ("mcp", "a2a", "client"):
        logging.getLogger(library).addHandler(logging.NullHandler())


class MappedTransport:
    """A peer that only ever answers calls. It is not taken to dedupe them unless the user says so."""

    def __init__(self, name: str, peer: Peer, fields: set[str]) -> None:
        self.peer, self.mapping = peer, Mapping(name, peer.calls, fields)
        silence_libraries()

    async def repeatable(self, job: Job) -> bool:
        found = self.mapping.find(job)
        return bool(self.peer.deduplicates or (found and found[0].call.idempotent))

    async def close(self) -> None:
        pass

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return Receipt(standing="ended", memo=job.memo)
        if job.is_repeat and job.is_overdue and not self.peer.deduplicates:
            return TOO_LATE_TO_REPEAT
        found, attempt = self.mapping.find(job), Attempt(self.peer)
        if found is None:
            return Failure("blocked", "the peers' file has no call for it")
        try:
            result, memo = await self.call(job, *found, attempt)
        except Malformed as problem:
            return Failure("failed", f"it cannot be written: {problem}")
        except Exception as error:
            return attempt.classify(error)
        if job.is_repeat and result["error"] and not self.peer.deduplicates:  # such as "already cancelled"
            return Failure("doubt", "it got no answer, and the peer reported an error to its repeat", is_final=True)
        return self.mapping.receipt(job, *found, result, memo)

    async def call(self, job: Job, rule: Rule, bindings: Bindings, attempt: Attempt) -> tuple[dict[str, Any], str]:
        """The result as `when` sees it, and a memo for the next call in this conversation."""
        raise NotImplementedError
