"""A member that stands for an agent in another process, such as one that `dylog serve` plays."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from planner.agents.member import Call, Deed, Dropped, Member, Sent
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt, Transport
from planner.runtime.message_ids import message_id

_POLL_SECONDS = 1


@dataclass
class _Line:
    """The conversation that one local agent has with the remote one."""

    conversation: str
    sent: int = 0
    received: int = 0
    memo: str = ""
    is_open: bool = False  # it may have more to say
    heard: float = 0
    asked: float = 0
    seen: set[str | None] = field(default_factory=set)


class _Paced:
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


class Remote(Member):
    """It is asked for more while a local agent waits: until that one's own timer, or else for `patience` seconds."""

    def __init__(
        self,
        agent: Struct,
        transport: Transport,
        conversation: str,
        secret: str,
        patience: float,
        local: Callable[[Term], Member | None],
    ) -> None:
        self.agent, self._transport, self._patience, self._local = agent, _Paced(transport), patience, local
        self._conversation, self._secret = conversation, secret
        self._lines: dict[Term, _Line] = {}
        self._opened = self._polls = 0

    def take(self, message: Message, now: float) -> Iterator[Deed]:
        sender = message.term.args[0]
        if sender not in self._lines:
            self._opened += 1
            self._lines[sender] = _Line(f"{self._conversation}.{self._opened}")
        line = self._lines[sender]
        line.sent, line.heard, line.asked = line.sent + 1, now, now
        numbered = replace(
            message, id=message.id or message_id(line.conversation, self.agent, line.sent), sequence=line.sent
        )
        job = Job("send", line.conversation, numbered, self._secret, line.received, line.memo)
        yield (call := Call(self._transport, job, insists=("unsent", "blocked", "doubt")))
        if isinstance(call.result, Failure):
            yield Dropped(message.term, call.result.reason)
        yield from self._brought(sender, call, now)

    def due(self) -> float | None:
        return min([self._lines[agent].asked + _POLL_SECONDS for agent in self._waiting()], default=None)

    def _waiting(self) -> list[Term]:
        return [
            agent
            for agent, line in self._lines.items()
            if line.is_open
            and (member := self._local(agent))
            and member.standing().status == "waiting"
            and (member.due() is not None or line.asked < line.heard + self._patience)
        ]

    def tick(self, now: float) -> Iterator[Deed]:
        agent = min(self._waiting(), key=lambda waiting: self._lines[waiting].asked)
        line = self._lines[agent]
        line.asked, self._polls = now, self._polls + 1
        poll = Message(
            Struct("poll", (agent, self.agent)), message_id(line.conversation, self.agent, "poll", self._polls)
        )
        job = Job("poll", line.conversation, poll, self._secret, line.received, line.memo, _POLL_SECONDS)
        yield (call := Call(self._transport, job))
        yield from self._brought(agent, call, now)

    def _brought(self, agent: Term, call: Call, now: float) -> Iterator[Deed]:
        line, result = self._lines[agent], call.result
        if not isinstance(result, Receipt):
            line.is_open = line.is_open and result is not None and result.kind != "failed"
            return
        line.memo, line.is_open = result.memo, result.standing == "open"
        for message in result.messages:
            if message.id is None or message.id not in line.seen:
                line.seen.add(message.id)
                line.received, line.heard = max(line.received, message.sequence or 0), now
                yield Sent(message)
        if result.standing == "ended":
            del self._lines[agent]  # a further message opens another conversation
