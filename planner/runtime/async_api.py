"""`planner.Runtime`: turns Python arguments into calls on a host, which a session assembles."""

from __future__ import annotations

import logging
import os
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Literal, Self

from planner.analysis import load
from planner.analysis.recursion import deep_recursion
from planner.model.diagnostics import DylogError
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.runtime import arguments, limits, session
from planner.runtime import inputs as given_inputs
from planner.runtime.connection_setup import Setup
from planner.runtime.core.conversation import Message
from planner.runtime.embedded import asgi, telemetry
from planner.runtime.embedded.host import Host
from planner.runtime.embedded.messages import awaited_message
from planner.runtime.embedded.telemetry import log, span
from planner.runtime.engine.refusal import Refusal
from planner.runtime.result import Result
from planner.runtime.transports.python_actions import Functions
from planner.runtime.wire.term_python import Value


class Runtime:
    """Proves a plan once, and runs any number of its conversations on the caller's event loop.

    It runs inside `async with`, or inside `lifespan`. As an ASGI application, it takes webhooks at `/PEER`. Entering it
    takes up what an earlier process left unfinished in the journal.
    """

    @deep_recursion()
    def __init__(
        self,
        plan: Plan | Planning | arguments.Path | None,
        *,
        actions: Functions | None = None,
        peers: arguments.Peers = None,
        journal: arguments.Path | None = None,
        timeout: float = 30,
    ) -> None:
        arguments.require(actions, Mapping | None, "`actions` maps the names of actions to functions")
        arguments.require(journal, str | os.PathLike | None, "`journal` is a path")
        self._plan, self._setup, self._journal = (
            arguments.read_plan(plan),
            arguments.with_peers(Setup(), peers),
            journal,
        )
        self._settings = session.Settings(
            timeout=load.seconds(timeout),
            warn=lambda text: log.warning("%s", text),
            observer=telemetry.observe,
            functions=lambda setup: actions or {},
        )
        self._host: Host | None = None
        self._exit: AsyncExitStack | None = None

    async def __aenter__(self) -> Self:
        if self._exit:
            raise DylogError("the runtime is running already")
        self._exit = AsyncExitStack()
        try:
            hosting = session.hosting(self._plan, self._setup, self._settings, self._journal)
            self._host = await self._exit.enter_async_context(hosting)
        except BaseException:
            self._exit = None
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        running, self._exit, self._host = self._exit, None, None
        if running:
            await running.aclose()

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """For `FastAPI(lifespan=runtime.lifespan)`, and the same in Starlette."""
        async with self:
            yield

    async def __call__(self, scope: asgi.Event, receive: asgi.Receive, send: asgi.Send) -> None:
        if scope["type"] == "lifespan":
            await asgi.follow_lifespan(receive, send, self)
        elif scope["type"] == "http":
            await asgi.answer_request(scope, receive, send, self.webhook)

    async def start(self, conversation: str, inputs: Mapping[str, Value] | None = None) -> Result:
        """Begins a conversation, unless there is one with this id and these inputs. Returns once it is on disk."""
        arguments.require(inputs, Mapping | None, "`inputs` maps the names of inputs to values")
        with self._call("start", conversation) as host:
            with deep_recursion():
                values = given_inputs.from_python(self._plan.theory, inputs or {}, self._plan.query)
            await host.start(conversation, values)
            return await host.status(conversation)

    async def deliver(
        self, conversation: str, sender: str, message: str, *values: Value, id: str | None = None
    ) -> None:
        """Gives a conversation `message(sender, self, *values)`, to keep until the plan waits for it.

        Returns once it is on disk. Messages of one sender with the same `id` are one event.
        """
        arguments.require(sender, str, "`sender` is the name of an agent")
        arguments.require(message, str, "`message` is the name of a message")
        arguments.require(id, str | None, "`id` is a string")
        if id is not None and not (0 < len(id) <= limits.ID_CHARACTERS and id.isprintable()):
            raise DylogError(f"`id` has 1 to {limits.ID_CHARACTERS:,} printable characters")
        with self._call("deliver", conversation) as host:
            durable = (await host.view(conversation)).durable
            with deep_recursion():
                term = awaited_message(durable.state.role, sender, message, values)
            made = Message(term, f"delivered/{id or secrets.token_hex(16)}", deferrable=True)
            if durable.finished and not durable.state.has_seen(made):
                raise DylogError(f"conversation {conversation} has ended")
            try:
                host.require_writable()
                await host.inbox.post(made, conversation, through_outage=True)
            except Refusal as refusal:
                raise DylogError(str(refusal)) from None

    async def webhook(
        self, peer: str, headers: Mapping[str, str] | Iterable[tuple[str | bytes, str | bytes]], body: bytes
    ) -> int:
        """Takes a webhook with the very bytes of its body, and gives the HTTP status with which to answer it."""
        arguments.require(body, bytes | bytearray, "`body` is the bytes that were signed, not what they parse to")
        pairs = [(_text(name), _text(v)) for name, v in (headers.items() if hasattr(headers, "items") else headers)]
        if self._host is None:
            log.warning("a webhook came while the runtime was not running: it needs `async with`, or `lifespan`")
            return 503
        known = peer if peer in self._host.inbox.readers else "an unknown peer"
        with span("webhook", peer=known) as note:
            outcome = await self._host.inbox.webhook(peer, pairs, bytes(body))
            note(
                status=outcome.status,
                conversation=outcome.conversation,
                error="refused" if outcome.status != 200 else None,
            )
        log.log(logging.WARNING if outcome.is_lost else logging.INFO, "%s", outcome.describe(known))
        return outcome.status

    async def status(self, conversation: str) -> Result:
        """How a conversation stands now. While it goes on, its status is `open`."""
        with self._call("status", conversation) as host:
            return await host.status(conversation)

    async def result(self, conversation: str) -> Result:
        """Waits until a conversation has ended, has stalled or is in doubt."""
        with self._call("result", conversation) as host:
            await host.until_stopped(conversation)
            return await host.status(conversation)

    async def resume(
        self,
        conversation: str,
        *,
        in_doubt: Literal["done", "again"] | None = None,
        replies: Iterable[arguments.Reply] = (),
        abandon: bool = False,
    ) -> Result:
        """Tries a stalled conversation again, settles one that is in doubt, or breaks one off. It does not wait."""
        if abandon and (in_doubt or replies):
            raise DylogError("`abandon` goes with neither `in_doubt` nor `replies`")
        with self._call("resume", conversation) as host:
            await host.resume(conversation, arguments.resolution(in_doubt, replies, abandon))
            return await host.status(conversation)

    @contextmanager
    def _call(self, name: str, conversation: str) -> Iterator[Host]:
        arguments.require(conversation, str, "`conversation` is the id of a conversation, as a string")
        session.conversation_id(conversation)
        if self._host is None:
            raise DylogError("the runtime is not running: it needs `async with`, or `lifespan`")
        self._host.check()
        with span(name, conversation=conversation):
            yield self._host


def _text(header: str | bytes) -> str:
    return header if isinstance(header, str) else header.decode(errors="surrogateescape")
