"""Runs members together until all are quiet. The seed decides whose message comes next; the clock is its own."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec.structs import replace

from planner.agents.member import USER, Call, Deed, Did, Member, Said, Sent, Standing
from planner.agents.society.external_calls import ExternalCalls, Halt
from planner.agents.society.trace import Chronicle, Line
from planner.agents.society.user_member import User
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.wire.term_json import Malformed, checked

MOST_STEPS = 100_000
_WINDING_UP = 10_000
Post: TypeAlias = Callable[[Message], Awaitable[Message]]
"""Carries a message to its receiver, and gives it as it arrived."""
Status: TypeAlias = Literal["completed", "broken", "stalled", "in_doubt", "unknown"]


class _Restless(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """`unknown` says that it was stopped before all were quiet."""

    status: Status
    reason: str | None
    trace: list[str]
    dropped: list[Line]
    standings: dict[str, Standing]
    seconds: float


class Society:
    """Each pair of members has a channel that keeps its order. Time passes only while nobody has anything to do."""

    def __init__(
        self,
        members: Sequence[Member],
        seed: int = 0,
        observer: Callable[[Line], None] | None = None,
        outside: ExternalCalls | None = None,
        post: Post | None = None,
        most_steps: int = MOST_STEPS,
    ) -> None:
        self.members: dict[Term, Member] = {member.agent: member for member in sorted(members, key=_name)}
        self.now = 0.0
        self._random, self._post, self._most_steps = random.Random(seed), post, most_steps
        self._chronicle, self._outside = Chronicle(members, observer), outside or ExternalCalls()
        if isinstance(user := self.members.get(USER), User):
            user.chronicle = self._chronicle
        self._channels: dict[tuple[Term, ...], deque[Message]] = {}
        self._busy: dict[Term, tuple[Call, Iterator[Deed]]] = {}
        self._guests: set[Term] = {USER}
        self._steps, self._ticking = 0, True

    async def run(self, sends: Iterable[Struct] = (), until: float = math.inf, later: Iterable[Struct] = ()) -> Outcome:
        """Each of `sends` comes once all that went before has been dealt with, and `later` after the end.

        No tick comes after `until`.
        """
        try:
            restless = not await self._live(sends, until)
            await self._wind_up()
            for term in later:
                await self.send(term)
            return self._outcome(restless)
        except _Restless:
            return self._outcome(restless=True)
        except Halt as halt:
            return self._told(halt.status, str(halt))
        finally:
            await self._outside.close()

    async def _live(self, sends: Iterable[Struct], until: float) -> bool:
        """Whether all fell quiet. If not, what is on its way is lost, so that the members can be wound up."""
        try:
            await self.begin()
            for term in sends:
                await self.send(term)
            await self.settle(until)
        except _Restless:
            self._channels, self._steps, self._ticking = {}, self._most_steps - _WINDING_UP, False
            await self.settle(self.now)
            return False
        return True

    async def begin(self) -> None:
        for member in self.members.values():
            self._follow(member, member.start(self.now))
        await self.settle(self.now)

    async def send(self, term: Struct) -> None:
        self._guests.add(term.args[0])
        self._mail(Message(term))
        await self.settle(self.now)

    async def settle(self, until: float) -> None:
        while True:
            ready = [pair for pair in self._channels if pair[1] not in self._busy]
            due, member = self._next_due()
            if ready:
                await self._deliver(self._random.choice(ready))
            elif member and due <= self.now:
                self._follow(member, member.tick(self.now))
            elif self._busy and (calls := await self._outside.collect(due if member else None)):
                self._go_on(calls)
            elif member and (due <= until or self._busy):
                self.now = due
            else:
                return

    async def end(self) -> Outcome:
        await self._wind_up()
        return self._outcome(restless=False)

    async def _wind_up(self) -> None:
        for member in self.members.values():
            self._follow(member, member.finish())
            await self.settle(self.now)

    def _outcome(self, restless: bool) -> Outcome:
        standings = [(member, self._standing(member)) for member in self.members.values()]
        troubled = [(member, each) for member, each in standings if each.status not in ("quiet", "completed")]
        reasons = [f"{member.agent}: {each.reason}" for member, each in troubled]
        if restless:
            reasons = [f"the society is not quiet after {self._most_steps:,} steps; see --until and --max-steps"]
        status: Status = "unknown" if restless else "broken" if troubled else "completed"
        if any(each.status == "prepared" for _, each in troubled):
            status = "stalled"
        elif troubled and self._next_due()[1] and all(each.status == "waiting" for _, each in troubled):
            status, reasons = "unknown", ["the clock was stopped", *reasons]
        return self._told(status, "; ".join(reasons))

    def _standing(self, member: Member) -> Standing:
        standing = member.standing()
        return standing._replace(reason=standing.reason and self._chronicle.words(member.agent, standing.reason))

    def _told(self, status: Status, reason: str) -> Outcome:
        lines = self._chronicle.lines
        return Outcome(
            status,
            self._chronicle.scrub(reason) or None,
            [line.text for line in lines if line.kind == "event"],
            [line for line in lines if line.kind == "dropped"],
            {_name(member): self._standing(member) for member in self.members.values()},
            self.now,
        )

    def _next_due(self) -> tuple[float, Member | None]:
        idle = [member for member in self.members.values() if self._ticking and member.agent not in self._busy]
        wanted = [(due, member) for member in idle if (due := member.due()) is not None]
        return min(wanted, key=lambda pair: pair[0]) if wanted else (math.inf, None)

    async def _deliver(self, pair: tuple[Term, ...]) -> None:
        message, member = self._channels[pair].popleft(), self.members[pair[1]]
        if not self._channels[pair]:
            del self._channels[pair]
        try:
            checked(message.term)  # or two members that quote each other would make messages grow without end
            message = await self._post(message) if self._post else message
        except Malformed as problem:
            self._chronicle.dropped(member.agent, message.term, str(problem))
        else:
            self._follow(member, member.take(message, self.now))

    def _go_on(self, calls: list[Call]) -> None:
        for agent, (call, deeds) in list(self._busy.items()):
            if call in calls:
                del self._busy[agent]
                self._follow(self.members[agent], deeds)

    def _follow(self, member: Member, done: Iterable[Deed]) -> None:
        self._count()
        for deed in (deeds := iter(done)):
            self._count()
            if isinstance(deed, Call):
                self._busy[member.agent] = deed, deeds
                self._outside.begin(member.agent, deed, self.now)
                return
            if isinstance(deed, Sent):
                self._mail(deed.message)
            elif isinstance(deed, Did):
                self._chronicle.did(member.agent, deed.event)
            elif isinstance(deed, Said):
                self._chronicle.said(member.agent, deed.text)
            else:
                self._chronicle.dropped(member.agent, deed.term, deed.reason)

    def _count(self) -> None:
        self._steps += 1
        if self._steps > self._most_steps:
            raise _Restless

    def _mail(self, message: Message) -> None:
        self._chronicle.sent(message.term)
        term = t.plain(message.term)
        assert isinstance(term, Struct)
        if term.args[1] in self.members:
            self._channels.setdefault(term.args[:2], deque()).append(replace(message, term=term))
        elif term.args[1] not in self._guests:
            self._chronicle.dropped(term.args[1], term, "its receiver is not in the society")


def _name(member: Member) -> str:
    return str(member.agent)
