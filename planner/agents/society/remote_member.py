"""A member that stands for an agent in another process, such as one that `dylog serve` plays."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from planner.agents.member import Call, Dropped, Member, Output, Sent
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt, Transport
from planner.runtime.message_ids import message_id

_POLL_SECONDS = 1


@dataclass
class _Connection:
    """The conversation that one local agent has with the remote one."""

    conversation: str
    sent: int = 0
    received: int = 0
    memo: str = ""
    is_open: bool = False  # it may have more to say
    last_heard: float = 0
    last_polled: float = 0
    seen: set[str | None] = field(default_factory=set)


class _PacedTransport:
    """A poll that brings nothing takes a real second, as it does on the society's clock."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def attempt(self, job: Job) -> Receipt | Failure:
        until = time.monotonic() + job.hold
        result = await self._transport.attempt(job)
        if job.kind == "poll" and not (isinstance(result, Receipt) and (result.messages or result.standing != "open")):
            await asyncio.sleep(until - time.monotonic())
        return result

    async def repeatable(self, job: Job) -> bool:
        return job.kind == "poll" or await self._transport.repeatable(job)

    async def close(self) -> None:
        await self._transport.close()


class RemoteMember(Member):
    """It is asked for more while a local agent waits: until that one's own timer, or else for `timeout` seconds."""

    def __init__(
        self,
        agent: Struct,
        transport: Transport,
        conversation: str,
        secret: str,
        timeout: float,
        local: Callable[[Term], Member | None],
    ) -> None:
        self.agent, self._transport, self._timeout, self._local = agent, _PacedTransport(transport), timeout, local
        self._conversation, self._secret = conversation, secret
        self._connections: dict[Term, _Connection] = {}
        self._opened = self._polls = 0

    def take(self, message: Message, now: float) -> Iterator[Output]:
        sender = message.term.args[0]
        if sender not in self._connections:
            self._opened += 1
            self._connections[sender] = _Connection(f"{self._conversation}.{self._opened}")
        connection = self._connections[sender]
        connection.sent, connection.last_heard, connection.last_polled = connection.sent + 1, now, now
        numbered = replace(
            message,
            id=message.id or message_id(connection.conversation, self.agent, connection.sent),
            sequence=connection.sent,
        )
        job = Job("send", connection.conversation, numbered, self._secret, connection.received, connection.memo)
        yield (call := Call(self._transport, job, retry_on=("unsent", "blocked", "doubt")))
        if isinstance(call.result, Failure):
            yield Dropped(message.term, call.result.reason)
        yield from self._deliver_result(sender, call, now)

    def due(self) -> float | None:
        return min([self._connections[agent].last_polled + _POLL_SECONDS for agent in self._waiting()], default=None)

    def _waiting(self) -> list[Term]:
        return [
            agent
            for agent, connection in self._connections.items()
            if connection.is_open
            and (member := self._local(agent))
            and member.member_status().status == "waiting"
            and (member.due() is not None or connection.last_polled < connection.last_heard + self._timeout)
        ]

    def tick(self, now: float) -> Iterator[Output]:
        agent = min(self._waiting(), key=lambda waiting: self._connections[waiting].last_polled)
        connection = self._connections[agent]
        connection.last_polled, self._polls = now, self._polls + 1
        poll = Message(
            Struct("poll", (agent, self.agent)), message_id(connection.conversation, self.agent, "poll", self._polls)
        )
        job = Job(
            "poll", connection.conversation, poll, self._secret, connection.received, connection.memo, _POLL_SECONDS
        )
        yield (call := Call(self._transport, job))
        yield from self._deliver_result(agent, call, now)

    def _deliver_result(self, agent: Term, call: Call, now: float) -> Iterator[Output]:
        connection, result = self._connections[agent], call.result
        if not isinstance(result, Receipt):
            connection.is_open = connection.is_open and result is not None and result.kind != "failed"
            return
        connection.memo, connection.is_open = result.memo, result.standing == "open"
        for message in result.messages:
            if message.id is None or message.id not in connection.seen:
                connection.seen.add(message.id)
                connection.received, connection.last_heard = max(connection.received, message.sequence or 0), now
                yield Sent(message)
        if result.standing == "ended":
            del self._connections[agent]  # a further message opens another conversation
