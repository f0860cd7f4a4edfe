"""The HTTP server of the wire format: authenticates callers, takes messages and long polls, and answers them."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
import secrets
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import PeerStatus
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.refusal import Refusal
from planner.runtime.journal.database import Outage
from planner.runtime.server.dispatch import Dispatcher, not_understood
from planner.runtime.server.monitoring import HEALTH, METRICS, Monitor
from planner.runtime.transports.http import STATUS_HEADER
from planner.runtime.transports.peers_file import Peer, agent_named, is_loopback
from planner.runtime.wire import envelope
from planner.runtime.wire.envelope import JSON, Envelope, Format, Poll, Response
from planner.runtime.wire.fipa_acl import FIPA, name_as_declared
from planner.runtime.wire.term_json import Malformed

if TYPE_CHECKING:
    from planner.runtime.webhooks.inbox import Inbox

_FORMATS: dict[str, Format] = {wire_format.content_type: wire_format for wire_format in (JSON, FIPA)}
_POLLS = msgspec.json.Decoder(Poll)
_BRIEF_HOLD_SECONDS = 1  # for a caller that can poll
_READ_TIMEOUT_SECONDS = 30
_LAST_RESPONSE_SECONDS = 1  # for requests under way when the port closes
WEBHOOKS = "/webhooks/"
_Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Endpoint:
    """With no `accept_token` at all, a caller's first token ties it to its conversation, but any name will do.

    A port that takes webhooks is meant to be reached from outside, so there every other caller needs a token.
    """

    def __init__(self, dispatcher: Dispatcher, peers: Mapping[str, Peer], inbox: Inbox | None = None) -> None:
        self._dispatcher, self._engine, self._inbox = dispatcher, dispatcher.engine, inbox
        self.agents = {_digest(str(p.accept_token)): agent_named(name) for name, p in peers.items() if p.accept_token}
        self._engine.callers, self._engine.listening = set(self.agents.values()), True
        self.knows_callers = bool(self.agents or inbox)
        self.monitor = Monitor(self._engine)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        monitor, began = self.monitor, monotonic()
        # Counts tell of other callers' conversations, so where callers are told apart they are not shown here.
        if request.method in ("GET", "HEAD") and request.path in (HEALTH, *[METRICS] * (not self.knows_callers)):
            return await monitor.handle(request)
        response = _error(503, trouble) if (trouble := monitor.trouble) else await self._handle(request)
        monitor.responses[response.status] += 1
        monitor.response_seconds += monotonic() - began
        return response

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        wire_format = _FORMATS.get(request.headers.get("Content-Type", "").partition(";")[0].strip().lower())
        try:
            if self._inbox and request.method == "POST" and request.path.startswith(WEBHOOKS):
                return await self._webhook(self._inbox, request)
            credential = self._authenticate(request, wire_format)
            assert wire_format
            body = await read_body(request)
            if request.path.endswith("/poll"):
                return await self._poll(envelope.decode(_POLLS, body), credential)
            return await self._post(wire_format.read(body), wire_format, credential)
        except Malformed as problem:
            return _error(400, str(problem))
        except Refusal as refusal:
            return _error(refusal.status, str(refusal))
        except Outage:
            return _error(503, "the journal cannot be written")
        except Exception as error:
            self._engine.fail(error)
            return _error(500, "the server has failed")

    async def _webhook(self, inbox: Inbox, request: web.BaseRequest) -> web.Response:
        peer = request.path.removeprefix(WEBHOOKS).rstrip("/")
        outcome = await inbox.webhook(peer, request.headers.items(), await read_body(request))
        if outcome.is_lost and peer in inbox.readers:
            self._engine.warn(outcome.describe(peer))
        return web.Response(status=outcome.status)

    def _authenticate(self, request: web.BaseRequest, wire_format: Format | None) -> str:
        if request.method != "POST":
            raise Refusal(405, "send a message with POST")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        credential = _digest(token.strip()) if scheme.lower() == "bearer" else ""
        if self.knows_callers and credential not in self.agents:
            raise Refusal(401, "a valid bearer token is needed")
        if not self.agents and "Origin" in request.headers:
            raise Refusal(403, "a web page may not call a server that asks for no token")
        if wire_format is None:
            raise Refusal(415, f"the Content-Type must be {' or '.join(_FORMATS)}")
        return credential

    def _join(self, conversation: str, parties: tuple[object, ...], credential: str, message: Message | None) -> Driver:
        sender, receiver = parties
        assert isinstance(sender, Struct)
        if trouble := self.monitor.trouble:  # it may have begun while the body was read
            raise Refusal(503, trouble)
        if sender is self._dispatcher.agent or (self.agents and self.agents[credential] is not sender):
            raise Refusal(403, "you may not speak as that sender")
        if receiver is not self._dispatcher.agent:
            raise Refusal(404, "that receiver is not here")
        # A configured token has already said who this is, and may be changed while a conversation is open.
        return self._dispatcher.join(conversation, sender, "token" if self.agents else credential, message)

    async def _post(self, written: Envelope, wire_format: Format, credential: str) -> web.Response:
        if written.conversation_id is None:
            raise Malformed("a message needs a `conversation_id`")
        written.reply_with = written.reply_with or secrets.token_hex(16)
        if wire_format is FIPA and (known := await self._dispatcher.find(written.conversation_id)):
            name_as_declared(written, known.durable.state.role.machine.theory.messages)
        message = envelope.unwrap(written)
        caller = message.term.args[0]
        assert isinstance(caller, Struct)
        try:
            driver = self._join(written.conversation_id, message.term.args[:2], credential, message)
            hold = limits.HOLD if written.received is None else _BRIEF_HOLD_SECONDS
            await self._long_poll(driver, caller, hold, written.received)
            if written.received is None and driver.status == "waiting" and not _has_replied(driver, caller):
                raise Refusal(503, "the server is stopping")  # this caller cannot poll, so it has to ask again
            refused = driver.durable.refused.get(caller)
            if refused and refused.id == message.id:
                await self._engine.synced(through_outage=False)
                raise not_understood()
        except Refusal as refusal:
            if refusal.status != 422:
                raise
            return _respond(422, wire_format, Response([_not_understood(written)], error=str(refusal)))
        return await self._answer(driver, caller, wire_format, written, written.received)

    async def _poll(self, poll: Poll, credential: str) -> web.Response:
        caller = envelope.agent_of(poll.sender)
        driver = self._join(poll.conversation_id, (caller, envelope.agent_of(poll.receiver)), credential, None)
        await self._long_poll(driver, caller, min(poll.hold, limits.HOLD), poll.received, polling=True)
        if caller in driver.durable.refused:
            raise not_understood()
        return await self._answer(driver, caller, JSON, None, poll.received)

    async def _long_poll(
        self, driver: Driver, caller: Struct, seconds: float, received: int | None, polling: bool = False
    ) -> None:
        """Keeps the request open while the conversation may be about to say something to the caller."""
        engine, durable = self._engine, driver.durable
        until = engine.clock() + seconds
        while driver.status == "open" and not engine.reaches(caller) and caller not in durable.refused:
            position, kept = durable.state.position, durable.kept.get(caller)
            if polling:
                ready = bool(kept and (kept[-1].sequence or 0) > (received or 0))
            else:
                ready = position.listens_to(caller) or (received is not None and position.kind == "wait")
            if ready or engine.failure or (left := until - engine.clock()) <= 0:
                return
            await driver.changed(left)

    async def _answer(
        self, driver: Driver, caller: Struct, wire_format: Format, request: Envelope | None, received: int | None
    ) -> web.Response:
        durable = driver.durable
        kept = durable.kept.get(caller, [])
        if received is None:
            del kept[: -limits.UNREAD]
            due = [message for message in kept if request and message.in_reply_to == request.reply_with]
        else:
            due = kept[:] = [message for message in kept if (message.sequence or 0) > received]
        batch = _batch([envelope.wrap(message, durable.state.id) for message in due[: limits.UNREAD]], wire_format)
        if request and (request.protocol or request.ontology):
            for written in batch:
                written.protocol, written.ontology = request.protocol, request.ontology
        ended = durable.finished and len(batch) == len(due) and not driver.jobs_in_flight
        calls_back = self._engine.reaches(caller)
        standing: PeerStatus | None = "ended" if ended else None if calls_back else "open"
        # The answer is fixed first: what happens during the write is not yet safe to tell.
        await self._engine.synced(through_outage=False)
        return _respond(202 if calls_back else 200, wire_format, Response(batch, standing))


def _has_replied(driver: Driver, caller: Struct) -> bool:
    return driver.durable.state.listens_to(caller) or driver.context.reaches(caller)


def _batch(envelopes: list[Envelope], wire_format: Format) -> list[Envelope]:
    """As many as one response may hold. The caller polls for the rest."""
    size = brackets = 0
    for count, written in enumerate(envelopes if len(envelopes) > 1 else ()):
        body = wire_format.write(written)
        size, brackets = size + len(body), brackets + body.count(b"[") + body.count(b"{")
        if count and (size > limits.BODY_BYTES or brackets >= limits.BRACKETS - 2):
            return envelopes[:count]
    return envelopes


def _not_understood(written: Envelope) -> Envelope:
    return Envelope(
        "not_understood", written.receiver, written.sender, [], written.conversation_id, None, written.reply_with
    )


async def read_body(request: web.BaseRequest) -> bytes:
    try:
        if (request.content_length or 0) <= limits.BODY_BYTES:
            if request.content.is_eof() and len(body := request.content.read_nowait()) <= limits.BODY_BYTES:
                return body
            async with asyncio.timeout(_READ_TIMEOUT_SECONDS):
                if request.content.total_bytes <= limits.BODY_BYTES:
                    return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    except Exception:
        raise Refusal(408, "the body did not arrive whole") from None
    raise Refusal(413, f"a body may have at most {limits.BODY_BYTES:,} bytes")


def _respond(status: int, wire_format: Format, response: Response) -> web.Response:
    headers = {"Content-Type": wire_format.content_type}
    if response.status and wire_format is not JSON:
        headers[STATUS_HEADER] = response.status
    return web.Response(body=wire_format.write_response(response), status=status, headers=headers)


def _error(status: int, reason: str) -> web.Response:
    response = _respond(status, JSON, Response(error=reason))
    if status in (401, 405):
        response.headers.update({"WWW-Authenticate": "Bearer"} if status == 401 else {"Allow": "POST"})
    elif status == 503:
        response.headers["Retry-After"] = "1"
    return response


@asynccontextmanager
async def listening(endpoint: Endpoint, host: str, port: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[str]:
    """Gives the URL."""
    if not is_loopback(host) and not endpoint.knows_callers:
        hint = "give each caller an `accept_token` in the file of --peers"
        raise DylogError(Diagnostic("a server that other machines can reach must know its callers", hint=hint))
    async with handling(endpoint.handle, host, port, tls) as url:
        yield url


@asynccontextmanager
async def handling(handle: _Handler, host: str, port: int, tls: ssl.SSLContext | None = None) -> AsyncIterator[str]:
    """Gives the URL. The handler sees to who may call."""
    silent = logging.Logger("dylog.http")  # aiohttp logs the bytes of a request that it cannot parse
    silent.disabled = True
    request = partial(web.BaseRequest, loop=asyncio.get_running_loop(), client_max_size=limits.BODY_BYTES)
    server = web.Server(handle, request_factory=request, access_log=None, logger=silent, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=_LAST_RESPONSE_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such address"
            raise DylogError(f"cannot listen on {host}, port {port}: {why}") from None
        yield f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
