"""Webhooks on Temporal. Each key, such as a payment's id, has a workflow that routes the webhooks which hold it.

Invariant: a webhook is in the history of its router before it is acknowledged, and a router passes each delivery id on
once. It goes to the first conversation with that key that is still open, or is held until there has been one.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Mapping
from datetime import timedelta

import msgspec
from aiohttp import web
from temporalio import workflow
from temporalio.client import Client
from temporalio.exceptions import FailureError
from temporalio.service import RPCError

from planner.model.logic.terms import Struct, show
from planner.runtime.engine.refusal import Refusal
from planner.runtime.journal import encryption, entries
from planner.runtime.server.http import WEBHOOKS, read_body
from planner.runtime.server.monitoring import HEALTH
from planner.runtime.temporal.connection import MAX_PAYLOAD_BYTES, decode
from planner.runtime.webhooks.reader import Dropped, WebhookReader, named_headers

_MEMORY = timedelta(days=90)  # for which a router with no open conversation still knows a redelivery
_SIGNAL_TIMEOUT = timedelta(seconds=10)


class _Posted(msgspec.Struct):
    delivery: str  # a digest of its id
    message: bytes


class _Routing(msgspec.Struct):
    queue: list[str] = []  # the conversations with this key that are not known to have ended
    was_used: bool = False
    held: list[bytes] = []
    seen: list[str] = []


@workflow.defn(name="dylog.webhooks", sandboxed=False)
class Router:
    @workflow.init
    def __init__(self, written: bytes) -> None:
        self._state = decode(written, _Routing)

    @workflow.signal
    def post(self, written: bytes) -> None:
        posted = decode(written, _Posted)
        if posted.delivery not in self._state.seen:
            self._state.seen.append(posted.delivery)
            self._state.held.append(posted.message)

    @workflow.signal
    def subscribe(self, conversation: bytes) -> None:
        self._state.was_used = True
        if conversation.decode() not in self._state.queue:
            self._state.queue.append(conversation.decode())

    @workflow.run
    async def run(self, written: bytes) -> None:
        state = self._state
        while True:
            before = len(state.seen), len(state.queue)
            if state.held and state.was_used:
                await self._pass_on(state.held[0])
                del state.held[0]
            elif workflow.info().is_continue_as_new_suggested() and len(entries.encode(state)) <= MAX_PAYLOAD_BYTES:
                workflow.continue_as_new(entries.encode(state))
            elif not await self._changes_from(before):
                await self._pass_on(b"")  # to learn whether any conversation is still open
                if not state.queue and len(state.seen) == before[0]:
                    return

    async def _changes_from(self, before: tuple[int, int]) -> bool:
        try:
            await workflow.wait_condition(
                lambda: (len(self._state.seen), len(self._state.queue)) != before, timeout=_MEMORY
            )
        except TimeoutError:
            return False
        return True

    async def _pass_on(self, message: bytes) -> None:
        """If all its conversations have ended, the message is late and nobody gets it."""
        while self._state.queue:
            try:
                return await workflow.get_external_workflow_handle(self._state.queue[0]).signal("webhook", message)
            except FailureError:
                del self._state.queue[0]
        return None


class Routers:
    """Signals the router of a key, and starts it if there is none. The server sees only a keyed digest of the key."""

    def __init__(self, client: Client, queue: str) -> None:
        self._client, self._queue, self._key = client, queue, encryption.load_keys(create=False)[-1]

    async def signal(self, agent: Struct, peer: str, key: str, name: str, argument: bytes) -> None:
        digest = self._key.digest(msgspec.json.encode([show(agent), peer, key]))
        await self._client.start_workflow(
            Router.run,
            entries.encode(_Routing()),
            id=f"dylog.webhooks/{digest}",
            task_queue=self._queue,
            start_signal=name,
            start_signal_args=[argument],
            rpc_timeout=_SIGNAL_TIMEOUT,
        )


class WebhookEndpoint:
    """A worker's port. It takes webhooks and nothing else, so their signatures are all the credentials it needs."""

    def __init__(
        self, routers: Routers, agent: Struct, readers: Mapping[str, WebhookReader], warn: Callable[[str], None]
    ) -> None:
        self._routers, self._agent, self._readers, self._warn = routers, agent, readers, warn

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.method in ("GET", "HEAD") and request.path == HEALTH:
            return web.json_response({"status": "ok"})
        reader = self._readers.get(request.path.removeprefix(WEBHOOKS).rstrip("/"))
        if request.method != "POST" or reader is None:
            return web.Response(status=404)
        try:
            await self._take(reader, request)
        except Dropped as why:
            self._warn(f"a webhook of {reader.name}: dropped, as {why}")
        except Refusal as refusal:
            self._warn(f"a webhook of {reader.name}: refused with {refusal.status}, as {refusal}")
            return web.Response(status=refusal.status)
        return web.Response()

    async def _take(self, reader: WebhookReader, request: web.BaseRequest) -> None:
        message, key = reader.read(named_headers(request.headers.items()), await read_body(request), time.time())
        posted = _Posted(hashlib.sha256(str(message.id).encode()).hexdigest()[:24], entries.encode(message))
        try:
            await self._routers.signal(self._agent, reader.name, key, "post", entries.encode(posted))
        except RPCError:
            raise Refusal(503, "Temporal did not take it") from None
