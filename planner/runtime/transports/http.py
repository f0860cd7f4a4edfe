"""The HTTP transport: posts envelopes to a peer that follows the wire format, and polls it for replies."""

from __future__ import annotations

import hmac
import os
from collections.abc import Container, Mapping
from functools import partial

import aiohttp
import msgspec
from yarl import URL

from planner.importers.openapi.retry_after import seconds_to_wait
from planner.model.logic.terms import show
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.message_ids import message_id
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire import envelope
from planner.runtime.wire.envelope import JSON, Envelope, Format, Poll, written_agent
from planner.runtime.wire.fipa_acl import FIPA, name_as_declared
from planner.runtime.wire.term_json import Malformed

STATUS_HEADER = "Dylog-Status"
UNREADABLE_HEADERS = "the headers of the response are malformed or too long"
_CONNECT_TIMEOUT_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 86_400


class HttpTransport:
    verb = "POST"
    is_in_order = True

    def __init__(self, peer: Peer, declared: Container[tuple[str, int]] = ()) -> None:
        """`declared` has the name and the arity of each message of the spec."""
        self._peer, self._url, self._declared = peer, URL(peer.url or ""), declared
        self._format: Format = FIPA if peer.transport == "fipa" else JSON
        self._tls = peer.tls() if self._url.scheme == "https" else True
        self._session: aiohttp.ClientSession | None = None

    async def repeatable(self, job: Job) -> bool:
        return self._peer.deduplicates is not False

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def attempt(self, job: Job) -> Receipt | Failure:
        try:
            url, body, wire_format = self._request(job)
        except Malformed as problem:
            return Failure("failed", f"it cannot be written: {problem}")
        if self._session is None:
            # A kept connection that the peer has just closed would put a message in doubt for nothing.
            connector = aiohttp.TCPConnector(ssl=self._tls, limit=0, force_close=self._peer.deduplicates is False)
            self._session = new_session(connector)
        request = partial(
            self._session.request, self.verb, headers=self._headers(job, wire_format), allow_redirects=False
        )
        timeout = aiohttp.ClientTimeout(total=self._peer.timeout + job.hold, sock_connect=_CONNECT_TIMEOUT_SECONDS)
        try:
            async with request(url, data=body, timeout=timeout) as r:
                return self._answer(job, wire_format, r.status, r.headers, await read_body(r))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return connection_failure(error)
        except TimeoutError:
            return Failure("doubt", "the peer did not answer in time")
        except aiohttp.ClientResponseError:
            return Failure("doubt", UNREADABLE_HEADERS)
        except (aiohttp.ClientError, OSError):
            return Failure("doubt", "the connection was lost")
        except Malformed as problem:
            return Failure("failed", f"the peer's response is malformed: {problem}")

    def _request(self, job: Job) -> tuple[URL, bytes, Format]:
        if job.kind == "poll":
            sender, receiver = map(written_agent, job.message.term.args)
            poll = Poll(sender, receiver, job.conversation, job.received, job.hold)
            return (self._url / "poll").with_query(self._url.query), msgspec.json.encode(poll), JSON
        wrapped = envelope.wrap(job.message, job.conversation)
        wrapped.received, wrapped.protocol, wrapped.ontology = job.received, self._peer.protocol, self._peer.ontology
        return self._url, self._format.write(wrapped), self._format

    def _headers(self, job: Job, wire_format: Format) -> dict[str, str]:
        return {"Content-Type": wire_format.content_type, "Authorization": f"Bearer {self._token(job)}"}

    def _token(self, job: Job) -> object:
        """With none configured, one for this conversation and peer alone, so that nobody else can join it."""
        return (
            self._peer.token or hmac.digest(job.seed.encode(), show(job.message.term.args[1]).encode(), "sha256").hex()
        )

    def _answer(
        self, job: Job, wire_format: Format, status: int, headers: Mapping[str, str], body: bytes
    ) -> Receipt | Failure:
        if 200 <= status < 300:
            response = wire_format.read_response(body)
            for written in response.messages if wire_format is FIPA else ():
                name_as_declared(written, self._declared)
            if (standing := headers.get(STATUS_HEADER)) == "open" or standing == "ended":
                response.status = "open" if standing == "open" else "ended"
            is_polled = job.kind == "poll" or response.status == "open"
            if is_polled and any(written.sequence is None for written in response.messages):
                # `received` could not count such a message, so a poll would bring it a second time.
                raise Malformed("a peer that can be polled must give each message a `sequence`")
            return Receipt(tuple([_reply(job, e, n) for n, e in enumerate(response.messages, 1)]), response.status)
        if job.kind == "poll" and status in (404, 405, 501):
            return Receipt()
        failure = failure_for_status(status, headers, _error_text(body))
        # A receiver answers each copy alike, but only a `not_understood` shows that it was the receiver who answered.
        is_own_answer = status == 422 and _is_not_understood(wire_format, body)
        return refused_repeat(status) if job.is_repeat and failure.kind == "failed" and not is_own_answer else failure


class _ResponseLost(aiohttp.ClientError):
    """The request may have arrived, and no response did."""


async def without_resend(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Left to itself, aiohttp sends a GET, PUT or DELETE again when the server hangs up."""
    try:
        return await send(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
        if isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise _ResponseLost from None


def new_session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    """It keeps no cookie, and sends each request once. Real headers can exceed aiohttp's default of 8 KB."""
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(without_resend,),
        max_line_size=limits.HEADER_BYTES,
        max_field_size=limits.HEADER_BYTES,
        max_headers=limits.HEADERS,
    )


async def read_body(response: aiohttp.ClientResponse, most: int = limits.RESPONSE_BYTES) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > most:
            raise Malformed(f"it has more than {most:,} bytes")
    return bytes(body)


def _error_text(body: bytes) -> str:
    try:
        return JSON.read_response(body).error or ""
    except Malformed:
        return ""


def _is_not_understood(wire_format: Format, body: bytes) -> bool:
    try:
        return any(each.performative == "not_understood" for each in wire_format.read_response(body).messages)
    except Malformed:
        return False


def refused_repeat(status: int) -> Failure:
    return Failure("doubt", f"it got no answer, and the peer refused its repeat (HTTP {status})", is_final=True)


def connection_failure(error: aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError) -> Failure:
    if isinstance(error, aiohttp.ClientSSLError):
        return Failure("blocked", "the peer's certificate could not be verified", str(error.os_error))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Failure("unsent", "the peer cannot be reached (connecting timed out)")
    why = os.strerror(error.errno) if error.errno and error.errno > 0 else "its host was not found"
    return Failure("unsent", f"the peer cannot be reached ({why})")


def failure_for_status(status: int, headers: Mapping[str, str], remark: str = "") -> Failure:
    """What an HTTP status says about whether the request had its effect."""
    pause = min(seconds_to_wait(headers.get("Retry-After", "")) or 0, _LONGEST_PAUSE_SECONDS)
    if status in (408, 429):
        return Failure("unsent", f"the peer is busy (HTTP {status})", remark, pause)
    if status >= 500:  # also 503, which a gateway gives when the service behind it has acted and then hung up
        return Failure("doubt", f"the peer failed (HTTP {status})", remark, pause)
    if status < 400:
        reason = f"the peer redirects (HTTP {status}), which is not followed"
        return Failure("blocked" if status in (301, 307, 308) else "doubt", reason)  # the others may follow a success
    if status in (401, 403, 404, 405, 415):
        return Failure("blocked", f"the peer turned it away (HTTP {status}); check its address and token", remark)
    return Failure("failed", f"the peer did not understand it (HTTP {status})", remark)


def _reply(job: Job, written: Envelope, number: int) -> Message:
    """Whoever answers a request can speak only as the agent that it went to, and only in its conversation."""
    me, peer = job.message.term.args[:2]
    written.sender, written.receiver = written.sender or written_agent(peer), written.receiver or written_agent(me)
    if job.kind == "send" and written.sequence is None:
        written.reply_with = written.reply_with or message_id(job.message.id, number)
        written.in_reply_to = written.in_reply_to or job.message.id
    message = envelope.unwrap(written)
    if message.term.args[:2] != (peer, me) or written.conversation_id not in (None, job.conversation):
        raise Malformed("it holds a message between other agents, or of another conversation")
    return message
