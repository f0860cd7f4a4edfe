"""One client's session of the guard, with each of its verdicts and results written to the journal first."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Literal

import anyio
import msgspec

from planner.guard import saved
from planner.guard.api import WAIT_SECONDS, Call, Confirm, Guard
from planner.guard.monitor import Decision
from planner.guard.proxy.journal import ServerJournal, repeats
from planner.guard.proxy.schemas import KnownTools
from planner.runtime.journal.entries import Guarded
from planner.runtime.journal.store import ConversationLog

SAMPLING = "sampling/createMessage"
UNDER_WAY = "the same call was already under way, so check its effect before you ask again"


@dataclass
class Settings:
    """What all clients share. `report` is given a line about each call that is not allowed."""

    guard: Guard
    journal: ServerJournal | None
    report: Callable[[str], None]
    tools: KnownTools = field(init=False)
    _asked: list[object] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        self.tools = KnownTools(self.guard._stepper.policy)

    @contextmanager
    def asking(self, tool: str, arguments: Mapping[str, object]) -> Iterator[bool]:
        """Says whether this call repeats one that some client has asked for, and that has not ended yet."""
        call = [tool, arguments]
        if any(repeats(call, each) for each in self._asked):
            yield True
            return
        self._asked.append(call)
        try:
            yield False
        finally:
            self._asked.remove(call)


class Stopped(Exception):
    """The call must not be made. The text is for the model."""


@dataclass
class Outcome:
    """It stays `lost` unless the tool's result or a refusal comes. Nothing else says whether the call had effect."""

    status: Literal["ok", "error", "lost"] = "lost"
    result: object = None


class Conversation:
    def __init__(self, settings: Settings, name: str | None, call: Call, confirm: Confirm) -> None:
        self._journal, self._report = settings.journal, settings.report
        self._session = settings.guard.session(call=call, confirm=confirm)
        self._monitor = self._session._monitor
        self.policy, self.is_observing = self._monitor.policy, self._monitor.is_observing
        self._monitor.nested.add(SAMPLING)
        self._log: ConversationLog | None
        self._log, past = self._journal.open(name) if self._journal else (None, [])
        for state in [entry.state for entry in past if entry.state]:
            saved.restore(self._monitor, state)
        self._steps_written = len(self._monitor.log)

    async def recover(self) -> None:
        """No result can come any more for what an earlier process left under way."""
        for number, (tool, _) in list(self._monitor.pending.items()):
            await self._session.arecord(Decision(tool.name, "allowed", id=number), lost=True)

    def close(self) -> None:
        if self._journal and self._log:
            self._journal.close(self._log)

    @asynccontextmanager
    async def calling(
        self,
        tool: str,
        arguments: Mapping[str, object],
        fault: str | None = None,
        is_repeatable: bool = False,
    ) -> AsyncIterator[Outcome]:
        """Raises Stopped, or lets the body make the call and fill in its outcome. A `fault` is a reason to deny it."""
        call = "" if is_repeatable else msgspec.json.encode([tool, arguments]).decode()
        decision = await self._decide(tool, arguments, fault, call)
        line = _line(decision, tool if tool in self.policy.tools else "an unknown tool")
        if decision.verdict != "allowed":
            self._report(f"{self._log.id}  {line}" if self._log else line)
        self._write("call", decision.id, line, call if decision else "")
        if not decision:
            await self._synced()
            raise Stopped(decision.message)
        outcome = Outcome("error", "the call was not made")
        try:
            await self._synced()
            # Of two processes that write the same call down at once, at least one sees the other's now.
            if not self.is_observing and self._journal and call and self._journal.is_under_way_elsewhere(call):
                raise Stopped(UNDER_WAY)
            outcome = Outcome()
            yield outcome
        finally:
            with anyio.CancelScope(shield=True):
                await self._record(decision, call, outcome)

    def _doubt(self, call: str) -> str | None:
        if not (call and self._journal):
            return None
        if conversation := self._journal.doubt_about(call):
            return f"the same call got no answer in conversation {conversation}, and may have had its effect"
        return UNDER_WAY if self._journal.is_under_way_elsewhere(call) else None

    async def _decide(self, tool: str, arguments: Mapping[str, object], fault: str | None, call: str) -> Decision:
        # The one call under way may itself be waiting for this sampling, so its result cannot be waited for.
        is_nested = tool == SAMPLING and len(self._monitor.pending) <= 1
        async with self._session._turn_of(tool, arguments, 0 if is_nested or fault else WAIT_SECONDS) as check:
            fault = fault or self._doubt(call)  # only now, as a doubt may have arisen during the wait
            if fault and not self.is_observing:
                return Decision(tool, "denied", reason=fault)
            decision = await check()
        return Decision(tool, "denied", decision.rules, fault, decision.id, True) if fault else decision

    async def _record(self, decision: Decision, call: str, outcome: Outcome) -> None:
        status = outcome.status
        if status == "lost" and call and self._log:
            self._log.mark("in_doubt")
        await self._session.arecord(decision, outcome.result, error=status == "error", lost=status == "lost")
        name = decision.tool if decision.tool in self.policy.tools else "an unknown tool"
        if status == "lost":
            self._write("unanswered", decision.id, f"{name}: no answer")
        else:
            self._write("result", decision.id, f"{name}: {status}")
        await self._synced()

    def _write(self, kind: Literal["call", "result", "unanswered"], number: int, text: str, call: str = "") -> None:
        if self._log:
            state, self._steps_written = saved.dump(self._monitor, self._steps_written), len(self._monitor.log)
            self._log.append(time.time(), Guarded(kind, number, text, call, state))

    async def _synced(self) -> None:
        if self._log:
            await self._log.journal.synced()


def _line(decision: Decision, name: str) -> str:
    why = "; ".join(filter(None, [decision.reason, *decision.rules]))
    return f"{name}: {decision.verdict}" + (f": {why}" if why else "")
