"""A deterministic discrete-event scheduler, which runs the members of a society until all are quiet.

The seed decides whose message is delivered next, and the clock is virtual. So the same members, seed and results of
external calls give the same run, which is what resuming a society relies on.
"""

from __future__ import annotations

import math
import random
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec.structs import replace

from planner.agents.member import USER, Call, Member, MemberStatus, Output, Sent
from planner.agents.society.channels import Channels, Kinds, Pair
from planner.agents.society.external_calls import ExternalCalls, Halt
from planner.agents.society.trace import Line, TraceLog
from planner.agents.society.user_member import UserMember
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.wire.term_json import Malformed, checked

MOST_STEPS = 100_000
_SHUTDOWN_STEPS = 10_000
Carrier: TypeAlias = Callable[[Message], Awaitable[Message]]
"""Carries a message to its receiver, and gives it as it arrived."""
Status: TypeAlias = Literal["completed", "broken", "stalled", "in_doubt", "unknown"]


class _StepLimit(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """`unknown` says that it was stopped before all were quiet."""

    status: Status
    reason: str | None
    trace: list[str]
    dropped: list[Line]
    statuses: dict[str, MemberStatus]
    seconds: float


class Society:
    """Each pair of members has a channel of one of the `kinds`. Time passes only while nobody has anything to do."""

    def __init__(
        self,
        members: Sequence[Member],
        seed: int = 0,
        observer: Callable[[Line], None] | None = None,
        outside: ExternalCalls | None = None,
        carrier: Carrier | None = None,
        most_steps: int = MOST_STEPS,
        kinds: Kinds | None = None,
    ) -> None:
        self.members: dict[Term, Member] = {member.agent: member for member in sorted(members, key=_name)}
        self.now = 0.0
        self._random, self._carrier, self._most_steps = random.Random(seed), carrier, most_steps
        self._trace_log, self._outside = TraceLog(members, observer), outside or ExternalCalls()
        if isinstance(user := self.members.get(USER), UserMember):
            user.trace_log = self._trace_log
        self._channels = Channels(kinds, self._random)
        self._held_up: dict[Term, tuple[Pair, Iterator[Output]]] = {}  # until there is room in that channel
        self._busy: dict[Term, tuple[Call, Iterator[Output]]] = {}
        self._outside_senders: set[Term] = {USER}
        self._steps, self._ticking = 0, True

    async def run(self, sends: Iterable[Struct] = (), until: float = math.inf, later: Iterable[Struct] = ()) -> Outcome:
        """Each of `sends` comes once all that went before has been dealt with, and `later` after the end.

        No tick comes after `until`.
        """
        try:
            hit_step_limit = not await self._run_until_quiet(sends, until)
            await self._shut_down()
            for term in later:
                await self.send(term)
            return self._outcome(hit_step_limit)
        except _StepLimit:
            return self._outcome(hit_step_limit=True)
        except Halt as halt:
            return self._result(halt.status, str(halt))
        finally:
            await self._outside.close()

    async def _run_until_quiet(self, sends: Iterable[Struct], until: float) -> bool:
        """Whether all fell quiet. If not, what is on its way is lost, so that the members can be wound up."""
        try:
            await self.begin()
            for term in sends:
                await self.send(term)
            await self.run_until(until)
        except _StepLimit:
            self._channels.clear()
            self._steps, self._ticking = self._most_steps - _SHUTDOWN_STEPS, False
            await self.run_until(self.now)
            return False
        return True

    async def begin(self) -> None:
        for member in self.members.values():
            self._process(member, member.start(self.now))
        await self.run_until(self.now)

    async def send(self, term: Struct) -> None:
        self._outside_senders.add(term.args[0])
        self._enqueue(Message(term))
        await self.run_until(self.now)

    async def run_until(self, until: float) -> None:
        while True:
            ready = self._channels.ready(self._idle)
            due, member = self._next_due()
            if ready:
                await self._deliver(*self._random.choice(ready))
            elif member and due <= self.now:
                self._process(member, member.tick(self.now))
            elif self._busy and (calls := await self._outside.collect(due if member else None)):
                self._resume(calls)
            elif member and (due <= until or self._busy):
                self.now = due
            else:
                return

    async def end(self) -> Outcome:
        await self._shut_down()
        return self._outcome(hit_step_limit=False)

    async def _shut_down(self) -> None:
        for member in self.members.values():
            self._process(member, member.finish())
            await self.run_until(self.now)
        for message in self._channels.clear():
            receiver = message.term.args[1]
            self._trace_log.dropped(receiver, message.term, f"{receiver} never read it")

    def _outcome(self, hit_step_limit: bool) -> Outcome:
        statuses = [(member, self._status_of(member)) for member in self.members.values()]
        unfinished = [(member, each) for member, each in statuses if each.status not in ("quiet", "completed")]
        reasons = [f"{member.agent}: {each.reason}" for member, each in unfinished]
        if hit_step_limit:
            reasons = [f"the society is not quiet after {self._most_steps:,} steps; see --until and --max-steps"]
        status: Status = "unknown" if hit_step_limit else "broken" if unfinished else "completed"
        if any(each.status == "prepared" for _, each in unfinished):
            status = "stalled"
        elif unfinished and self._next_due()[1] and all(each.status == "waiting" for _, each in unfinished):
            status, reasons = "unknown", ["the clock was stopped", *reasons]
        return self._result(status, "; ".join(reasons))

    def _status_of(self, member: Member) -> MemberStatus:
        if member.agent in self._held_up:
            return MemberStatus("waiting", f"it waits for room in its channel to {self._held_up[member.agent][0][1]}")
        status, reason = member.member_status()
        return MemberStatus(status, reason and self._trace_log.scrub(reason))

    def _result(self, status: Status, reason: str) -> Outcome:
        lines = self._trace_log.lines
        return Outcome(
            status,
            self._trace_log.scrub(reason) or None,
            [line.text for line in lines if line.kind == "event"],
            [line for line in lines if line.kind == "dropped"],
            {_name(member): self._status_of(member) for member in self.members.values()},
            self.now,
        )

    def _next_due(self) -> tuple[float, Member | None]:
        idle = [member for member in self.members.values() if self._ticking and self._idle(member.agent)]
        wanted = [(due, member) for member in idle if (due := member.due()) is not None]
        return min(wanted, key=lambda pair: pair[0]) if wanted else (math.inf, None)

    def _idle(self, agent: Term) -> Member | None:
        return None if agent in self._busy or agent in self._held_up else self.members[agent]

    async def _deliver(self, pair: Pair, place: int) -> None:
        (message, stays), member = self._channels.take(pair, place), self.members[pair[1]]
        if stays:
            self._trace_log.repeated(member.agent, message.term)
        try:
            bare = t.plain_struct(message.term)
            checked(bare)  # or two members that quote each other would make messages grow without end
            if self._carrier:
                arrived = await self._carrier(replace(message, term=bare))
                message = replace(arrived, term=message.term) if arrived.term is bare else arrived
        except Malformed as problem:
            self._trace_log.dropped(member.agent, message.term, str(problem))
        else:
            self._process(member, member.take(message, self.now))
        if self._held_up.get(pair[0], [None])[0] == pair and not self._channels.holds_up_sender(pair):
            self._process(self.members[pair[0]], self._held_up.pop(pair[0])[1])

    def _resume(self, calls: list[Call]) -> None:
        for agent, (call, outputs) in list(self._busy.items()):
            if call in calls:
                del self._busy[agent]
                self._process(self.members[agent], outputs)

    def _process(self, member: Member, done: Iterable[Output]) -> None:
        self._count()
        for output in (outputs := iter(done)):
            self._count()
            if isinstance(output, Call):
                self._busy[member.agent] = output, outputs
                self._outside.begin(member.agent, output, self.now)
                return
            if isinstance(output, Sent):
                if self._channels.holds_up_sender(pair := self._enqueue(output.message)):
                    self._held_up[member.agent] = pair, outputs
                    return
            else:
                self._trace_log.record(member.agent, output)

    def _count(self) -> None:
        self._steps += 1
        if self._steps > self._most_steps:
            raise _StepLimit

    def _enqueue(self, message: Message) -> Pair:
        term = self._trace_log.sent(message.term)
        if term.args[1] in self.members:
            if loss := self._channels.put(replace(message, term=term)):
                self._trace_log.dropped(term.args[1], term, loss)
        elif term.args[1] not in self._outside_senders:
            self._trace_log.dropped(term.args[1], term, "its receiver is not in the society")
        return term.args[:2]


def _name(member: Member) -> str:
    return str(member.agent)
