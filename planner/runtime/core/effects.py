"""The interface between an engine and the outside world: jobs, their results, and the transports that carry them out.

Jobs and results are plain data, so they can be journalled and can cross machines.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Literal, Protocol, TypeAlias

import msgspec
from msgspec.structs import replace

from planner.model.logic.terms import Struct, show
from planner.runtime.core.conversation import Message

PeerStatus: TypeAlias = Literal["open", "ended"]
"""What a peer says of a conversation: that it can be asked for more messages, or that it has no more."""


class Job(msgspec.Struct, frozen=True):
    """To send `message`, to ask its receiver for messages, or to perform it as an action."""

    kind: Literal["send", "poll", "perform", "sense"]
    conversation: str
    message: Message
    seed: str = ""  # a secret of this conversation
    received: int = 0
    memo: str = ""  # from the peer's last receipt
    hold: int = 0  # how many seconds a poll may be kept waiting
    has_json: bool = False  # whether a function takes and gives dicts and None
    is_repeat: bool = False  # whether an earlier attempt may have arrived
    since: float | None = None  # a time before which no attempt can have arrived
    is_overdue: bool = False  # whether the plan has gone on without it
    unanswered: tuple[Message, ...] = ()  # the earlier messages to this peer of which `memo` knows nothing

    def __repr__(self) -> str:
        return f"<Job {self.kind} {self.message.id}>"


class Receipt(msgspec.Struct, frozen=True, tag="receipt"):
    """The result of a job that succeeded. `value` holds, as its one argument, what a sensor returned."""

    messages: tuple[Message, ...] = ()
    standing: PeerStatus | None = None
    memo: str = ""
    value: Struct | None = None

    def __repr__(self) -> str:
        return "<Receipt>"


class Failure(msgspec.Struct, frozen=True, tag="trouble"):
    """`reason` is safe to print. `remark` is in the other side's words, so it may echo a secret.

    unsent: it did not arrive, and may if tried again. blocked: it did not, and will not until someone steps in.
    doubt: it may have arrived. failed: it arrived, and the conversation cannot go on.
    """

    kind: Literal["unsent", "blocked", "doubt", "failed"]
    reason: str
    remark: str = ""
    retry_after: float = 0
    is_final: bool = False  # of a doubt: the job is not repeatable any more
    # Whether the peer may hold later messages back until this one has come. An older Temporal history does not say.
    is_in_order: bool = True

    def __repr__(self) -> str:
        return f"<Failure {self.kind}: {self.reason}>"


TOO_LATE_TO_REPEAT = Failure("doubt", "it got no answer, and a repeat could undo a later step", is_final=True)


class Transport(Protocol):
    async def attempt(self, job: Job) -> Receipt | Failure:
        """Tries once."""

    async def repeatable(self, job: Job) -> bool:
        """Whether doing it a second time has no further effect."""

    async def close(self) -> None: ...


def is_in_order(transport: Transport) -> bool:
    return getattr(transport, "is_in_order", False)


class Effects(Transport, Protocol):
    """A transport that routes each job to its peer or action."""

    @property
    def peers(self) -> Collection[str]:
        """The agents that have an address."""

    @property
    def actions(self) -> Collection[str]: ...


class LocalEffects:
    """The effects of this process: a transport for each peer, and one for each action's name."""

    def __init__(self, peers: Mapping[str, Transport], actions: Mapping[str, Transport]) -> None:
        self.peers, self.actions = peers, actions

    @property
    def self_timed(self) -> list[str]:
        """The peers whose transport itself ends a request at the plan's timeout."""
        return [name for name, each in self.peers.items() if getattr(each, "enforces_timeout", False)]

    def _transport(self, job: Job) -> Transport | None:
        term = job.message.term
        return self.peers.get(show(term.args[1])) if job.kind in ("send", "poll") else self.actions.get(term.name)

    async def attempt(self, job: Job) -> Receipt | Failure:
        if (transport := self._transport(job)) is None:
            return Failure("blocked", "it has no address or function here")
        result = await transport.attempt(job)
        return replace(result, is_in_order=is_in_order(transport)) if isinstance(result, Failure) else result

    async def repeatable(self, job: Job) -> bool:
        transport = self._transport(job)
        return transport is not None and await transport.repeatable(job)

    async def close(self) -> None:
        for transport in self.peers.values():
            await transport.close()
