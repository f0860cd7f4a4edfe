"""A society's calls to the outside world. They run side by side, and come back in the order in which they began."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from typing import Literal, NamedTuple

import msgspec

from planner.agents.member import Call
from planner.agents.society.journal import Record
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.effects import Failure, Receipt, Transport
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Noted

_RESULTS = msgspec.json.Decoder(Receipt | Failure, dec_hook=entries.decode_term)
_PAUSES = (0.05, 0.25, 1.0)


class Halt(Exception):
    """The society cannot go on until someone has stepped in."""

    def __init__(self, status: Literal["stalled", "in_doubt"], reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Finding(NamedTuple):
    """What the user has found out about the call that is in doubt, and what it answered if it was done."""

    verdict: Literal["done", "again"]
    value: Term | None = None


class _Begun(NamedTuple):
    task: asyncio.Task[Receipt | Failure]
    lead: float  # of the real clock over the society's


class Outside:
    """No call starts before the journal says so. One whose result the journal has is not made again.

    With `abandon`, a call that would halt the society counts as failed.
    """

    def __init__(self, record: Record | None = None, finding: Finding | None = None, abandon: bool = False) -> None:
        self._record, self._finding, self._abandon = record or Record(), finding, abandon
        self._calls: dict[Call, _Begun] = {}
        self._transports: dict[Transport, None] = {}
        notes = self._record.notes
        self._latest = {note.key: note for note in notes if note.kind in ("began", "missed", "returned")}
        self._collected = deque([note.text.splitlines() for note in notes if note.kind == "collected"])

    def begin(self, agent: Struct, call: Call, now: float) -> None:
        self._transports[call.transport] = None
        self._calls[call] = _Begun(asyncio.create_task(self._carry_out(agent, call)), time.monotonic() - now)

    async def collect(self, deadline: float | None) -> list[Call]:
        """The calls that have ended, once all have or the society's clock would have reached `deadline`."""
        if self._collected:
            keys = self._collected.popleft()
            ended = [call for call in self._calls if call.job.message.id in keys]
        else:
            lead = min(begun.lead for begun in self._calls.values())
            left = None if deadline is None else max(deadline + lead - time.monotonic(), 0)
            await asyncio.wait([begun.task for begun in self._calls.values()], timeout=left)
            ended = [call for call, begun in self._calls.items() if begun.task.done()]
            for call in ended:
                self._calls[call].task.result()
            self._record.note(Noted("collected", text="\n".join([str(call.job.message.id) for call in ended])))
        for call in ended:
            call.result = await self._calls.pop(call).task
        return ended

    async def _carry_out(self, agent: Struct, call: Call) -> Receipt | Failure:
        key, what = str(call.job.message.id), f"`{call.job.message.term.name}` of {agent}"
        latest = self._latest.get(key, Noted("missed"))
        if latest.kind == "returned":
            return _RESULTS.decode(latest.text)
        repeatable = await call.transport.repeatable(call.job)
        try:
            if latest.kind == "began" and not repeatable:
                result = self._found(call, what) or await self._insist(call, what, repeatable, doubtful=False)
            else:
                result = await self._insist(call, what, repeatable, doubtful=latest.kind == "began")
        except Halt:
            if not self._abandon:
                raise
            result = Failure("failed", "it was abandoned")
        self._record.note(Noted("returned", key, entries.encode(result).decode()))
        return result

    def _found(self, call: Call, what: str) -> Receipt | None:
        finding, self._finding = self._finding, None
        if finding is None:
            raise Halt("in_doubt", f"{what} was under way; it may have had its effect, and was not repeated")
        if finding.verdict == "again":
            return None
        if call.job.kind != "sense":
            return Receipt()
        if finding.value is None:
            raise DylogError(Diagnostic(f"{what} has an answer", hint="give it with --reply"))
        return Receipt(value=Struct("value", (finding.value,)))

    async def _insist(self, call: Call, what: str, repeatable: bool, doubtful: bool) -> Receipt | Failure:
        key, pauses = str(call.job.message.id), list(_PAUSES)
        self._record.note(Noted("began", key))
        await self._record.synced()
        while isinstance(result := await call.transport.attempt(call.job), Failure):
            doubtful = doubtful or result.kind == "doubt"
            if result.kind not in call.insists and not (doubtful and call.insists and result.kind != "failed"):
                break
            if doubtful and not repeatable:
                raise Halt("in_doubt", f"{what}: {result.reason}; it may have had its effect, and was not repeated")
            if not pauses or result.kind in ("blocked", "failed"):
                self._record.note(Noted("began" if doubtful else "missed", key))
                raise Halt("stalled", f"{what}: {result.reason}")
            await asyncio.sleep(pauses.pop(0))
        return result

    async def close(self) -> None:
        tasks = [begun.task for begun in self._calls.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for transport in self._transports:
            await transport.close()
