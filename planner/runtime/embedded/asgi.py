"""The ASGI side of an embedded runtime: a POST to a path that ends in a peer's name is a webhook of that peer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from planner.model.diagnostics import DylogError
from planner.runtime import limits

Event: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Event]]
Send: TypeAlias = Callable[[Event], Awaitable[None]]
Webhook: TypeAlias = Callable[[str, Iterable[tuple[bytes, bytes]], bytes], Awaitable[int]]


async def answer_request(scope: Event, receive: Receive, send: Send, webhook: Webhook) -> None:
    status, headers = 405, [(b"allow", b"POST")]
    if scope["method"] == "POST":
        body = bytearray()
        while True:
            event = await receive()
            if event["type"] == "http.disconnect":
                return
            body += event.get("body", b"")
            if len(body) > limits.BODY_BYTES or not event.get("more_body"):
                break
        peer = scope["path"].rstrip("/").rpartition("/")[2]
        status, headers = await webhook(peer, scope["headers"], bytes(body)), []
    await send({"type": "http.response.start", "status": status, "headers": [*headers, (b"content-length", b"0")]})
    await send({"type": "http.response.body", "body": b""})


async def follow_lifespan(receive: Receive, send: Send, running: AbstractAsyncContextManager[object]) -> None:
    await receive()
    try:
        async with running:
            await send({"type": "lifespan.startup.complete"})
            await receive()
    except DylogError as error:
        await send({"type": "lifespan.startup.failed", "message": str(error)})
    else:
        await send({"type": "lifespan.shutdown.complete"})
