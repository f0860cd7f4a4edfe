"""For `--http`: each member has a port on loopback, and every message reaches it in the wire format."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from planner.agents.society.scheduler import Carrier
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, LocalEffects
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.refusal import Refusal
from planner.runtime.server.dispatch import Dispatcher
from planner.runtime.server.http import Endpoint, listening
from planner.runtime.transports.http import HttpTransport
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire import envelope
from planner.runtime.wire.envelope import Envelope, Format, Poll, Response
from planner.runtime.wire.term_json import Malformed


class _Inbox(Endpoint):
    """Only the society has the token, since a message from anyone else could not be replayed."""

    def __init__(self, agent: Struct, token: str) -> None:
        super().__init__(Dispatcher(Engine(LocalEffects({}, {})), agent), {"society": Peer(accept_token=token)})
        self.arrived: list[Message] = []

    async def _post(self, written: Envelope, form: Format, credential: str) -> web.Response:
        self.arrived.append(envelope.unwrap(written))
        return web.Response(body=form.write_response(Response()), status=202, content_type=form.content_type)

    async def _poll(self, poll: Poll, credential: str) -> web.Response:
        raise Refusal(404, "a member of a society is not polled")


@asynccontextmanager
async def over_http(agents: Sequence[Struct], conversation: str) -> AsyncIterator[Carrier]:
    token = secrets.token_hex(16)
    routes: dict[Term, tuple[_Inbox, HttpTransport]] = {}

    async def post(message: Message) -> Message:
        box, transport = routes[message.term.args[1]]
        if isinstance(result := await transport.attempt(Job("send", conversation, message)), Failure):
            raise Malformed(": ".join(filter(None, [result.reason, result.remark])))
        return box.arrived.pop()

    async with AsyncExitStack() as stack:
        for agent in agents:
            box = _Inbox(agent, token)
            url = await stack.enter_async_context(listening(box, "127.0.0.1", 0))
            routes[agent] = box, HttpTransport(Peer(url=url, token=token))
            stack.push_async_callback(routes[agent][1].close)
        yield post
