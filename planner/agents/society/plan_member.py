"""A member that follows a proved plan."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from planner.agents.member import Call, Dropped, Member, MemberStatus, Output, Performed, Sent
from planner.model.ast.channels import kind_of
from planner.model.ast.theory import REST
from planner.model.logic.terms import Struct, show
from planner.model.step import clock
from planner.runtime.core.conversation import (
    Arrived,
    Done,
    Event,
    Failed,
    Finish,
    Happened,
    Message,
    Perform,
    Send,
    SetAside,
    TimedOut,
)
from planner.runtime.core.effects import LocalEffects, Receipt
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.durable_state import DurableState
from planner.runtime.engine.simulated_peers import NoMoreReplies, SimulatedPeer
from planner.runtime.journal import entries
from planner.runtime.wire.term_json import Malformed

_WHY = {
    "duplicate": "has had it already",
    "late": "no longer waits for it",
    "unexpected": "did not expect it",
    "unread": "never read it",
}


class PlanMember(Member):
    """A plan that begins by waiting serves: it refuses what it does not expect, and begins again once it has ended.

    A role of a system does not: it plays its query once, as in the system's proof.

    `simulated_peer` picks the outcome of a sensing action that has no function in `effects`.
    """

    keeps_origins = True

    def __init__(
        self,
        role: PlanRunner,
        conversation: str,
        effects: LocalEffects,
        simulated_peer: SimulatedPeer,
        matches_senders: bool,
    ) -> None:
        self.agent, self.role, self.mask, self.secret_places = role.agent, role, role.mask, role.mask.secret_places
        self._conversation, self._effects, self._simulated_peer = conversation, effects, simulated_peer
        self._system = role.plan.theory.system
        self._serves = role.first.kind == "wait" and bool(role.first.senders) and not self._system
        self._opened = entries.Opened(conversation, self._serves, matches_senders)
        self._rounds = 0
        self._unread: list[Message] = []
        self.durable = self._open(0)

    def _open(self, now: float) -> DurableState:
        self._rounds += 1
        return DurableState(self.role, f"{self._conversation}.{self._rounds}", self._opened, now, traced=False)

    def start(self, now: float) -> Iterator[Output]:
        return self._advance(now)

    def has_room_for(self, message: Message) -> bool:
        return self.durable.state.has_room_for(replace(message, sequence=None))

    def reads(self, message: Message, selective: bool) -> bool:
        state = self.durable.state
        if state.listens_to(message.term.args[0]) and (not selective or state.has_use_for(message)):
            return True
        return isinstance(state.order, Finish) or state.is_late(message)

    def take(self, message: Message, now: float) -> Iterator[Output]:
        if self._serves and self.durable.state.order == Finish() and self.role.move(self.role.first, message.term):
            self.durable = self._open(now)
        # A society keeps each sender's order, and its numbers run on where the receiver has begun again.
        sender, sequence = message.term.args[0], None
        if self._system and kind_of(self._system.channels, sender, self.agent).duplicating:
            sequence = self.durable.state.channel(sender).received + 1  # the role is to see each copy
        yield from self._apply(Arrived(replace(message, sequence=sequence)), now)
        yield from self._advance(now)

    def due(self) -> float | None:
        return self.durable.deadline

    def tick(self, now: float) -> Iterator[Output]:
        yield from self._apply(TimedOut(), now)
        yield from self._advance(now)

    def finish(self) -> list[Output]:
        return [self._dropped(SetAside(message, "unread")) for message in self.durable.state.mailbox]

    def member_status(self) -> MemberStatus:
        state = self.durable.state
        if isinstance(state.order, Finish):
            return MemberStatus("completed" if state.order.reason is None else "broken", state.order.reason)
        if state.position.timer is REST or (self._serves and state.position.cursor.node == self.role.first.cursor.node):
            return MemberStatus("quiet")
        return MemberStatus("waiting", self.role.expectation(state.position))

    def _advance(self, now: float) -> Iterator[Output]:
        while isinstance(order := self.durable.state.order, Send | Perform):
            position = self.durable.state.position
            if isinstance(order, Send):
                yield Sent(replace(order.message, term=position.successor[0].term))
                yield from self._apply(Done(), now)
            elif position.term.name in self._effects.actions:
                yield (call := Call(self._effects.actions[position.term.name], self.durable.job()))
                yield from self._apply(self._performed(call), now)
            elif self.durable.reads_clock:
                yield from self._apply(Done(clock.reading(position.act, now)), now)
            else:
                yield from self._apply(self._simulated(), now)
        unread, self._unread = self._unread, []
        for message in unread:
            yield from self.take(message, now)

    def _performed(self, call: Call) -> Event:
        role, position, result = self.role, self.durable.state.position, call.result
        assert result
        if not isinstance(result, Receipt):
            return Failed(
                f"{show(position.act.term)}: {result.reason}{role.mask.remark(result.remark, position.act.term)}"
            )
        try:
            return Done(self.durable.sensed(result))
        except Malformed as problem:
            return Failed(f"{role.expectation(position)}, so {problem}")

    def _simulated(self) -> Event:
        position = self.durable.state.position
        try:
            return Done(self._simulated_peer.pick(self.role, position) if position.kind == "sense" else None)
        except NoMoreReplies as silence:
            return Failed(str(silence))

    def _apply(self, event: Event, now: float) -> Iterator[Output]:
        for command in self.durable.apply(event, now):
            if isinstance(command, Happened) and command.event.kind not in ("send", "receive"):
                yield Performed(command.event)
            elif isinstance(command, SetAside) and command.why == "unread" and self._serves:
                self._unread.append(command.message)  # it may open the next round
            elif isinstance(command, SetAside):
                yield self._dropped(command)

    def _dropped(self, aside: SetAside) -> Dropped:
        term: Struct = aside.message.term
        misfit = aside.why == "unexpected" and self.role.misfit(term)
        return Dropped(term, aside.reason or (f"it {misfit}" if misfit else f"{self.agent} {_WHY[aside.why]}"))
