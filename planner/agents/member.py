"""The interface of a society's members, and their outputs. A member has no clock and does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term
from planner.model.results import Planning
from planner.model.semantics.masking import SecretPlaces
from planner.model.step.events import Event
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt, Transport
from planner.runtime.core.redaction import Mask

USER = Struct("user")


class Sent(NamedTuple):
    """The term may have its origins, which mask inputs and secrets in the trace."""

    message: Message


class Performed(NamedTuple):
    """An action, a sensing action or an `after`."""

    event: Event


class Dropped(NamedTuple):
    """A message that came and was not taken, or that was about to leave and was stopped."""

    term: Struct
    reason: str


class Remark(NamedTuple):
    """A remark for whoever watches, such as "decides go_by_bus(paris)". It is no part of the trace."""

    text: str


@dataclass(eq=False)
class Call:
    """Work for the outside world. The member is left alone until `result` is there, and then goes on.

    The job's message has an id that no other call has, and that is the same when the society is replayed.
    After a failure of a kind in `retry_on` it is tried again, if that is safe, or else the society halts.
    Unless `refusal_settles`, a call that is turned down after an attempt that may have arrived is in doubt.
    """

    transport: Transport
    job: Job
    retry_on: Collection[str] = ()
    refusal_settles: bool = True
    result: Receipt | Failure | None = None


Output: TypeAlias = Sent | Performed | Dropped | Remark | Call


class MemberStatus(NamedTuple):
    """`quiet` is ready for more. `waiting` lacks a message, and `prepared` the decision on a transaction."""

    status: Literal["quiet", "completed", "waiting", "prepared", "broken"]
    reason: str | None = None


class Member:
    """The same messages at the same times must give the same outputs, since a society is resumed by replaying it.

    `now` counts seconds from the society's start. The methods may be generators, as one that yields a `Call` must be.
    """

    agent: Struct
    secret_places = SecretPlaces()
    mask: Mask | None = None
    keeps_origins = False
    """Whether it takes messages with their masks on, and passes those on to all that it derives from them."""
    masked: Callable[[Term], Term] = staticmethod(lambda term: term)
    """For any other member, the society sets this to put the masks back on the values that it has been told."""

    def start(self, now: float) -> Iterable[Output]:
        return ()

    def has_room_for(self, message: Message) -> bool:
        """Until it has, the message waits in its channel."""
        return True

    def reads(self, message: Message, selective: bool) -> bool:
        """Whether it would deal with the message at once. If `selective`, to refuse it does not count."""
        return True

    def take(self, message: Message, now: float) -> Iterable[Output]:
        raise NotImplementedError

    def due(self) -> float | None:
        """When it next wants a tick."""
        return None

    def tick(self, now: float) -> Iterable[Output]:
        return ()

    def finish(self) -> Iterable[Output]:
        """All are quiet, and nothing more will come."""
        return ()

    def member_status(self) -> MemberStatus:
        return MemberStatus("quiet")


class NoPlan(DylogError):
    def __init__(self, theory: Theory, planning: Planning) -> None:
        self.status = planning.status
        problem = "has no plan" if planning.status == "none" else "could not be planned"
        hint = planning.reason or f"`dylog plan {theory.sources[0].title}` says more"
        super().__init__(Diagnostic(f"the query {planning.name} of {theory.agent} {problem}", hint=hint))
