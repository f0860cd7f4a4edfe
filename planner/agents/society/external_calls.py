"""A society's calls to the outside world. They run concurrently, and are collected in the order in which they began.

Each call is journalled before it starts, and so is its result. A replay takes results from the journal, so it is
deterministic and makes no call twice. `runtime.engine.retry` decides when a call may be attempted again.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from typing import Literal, NamedTuple

import msgspec

from planner.agents.member import Call
from planner.agents.society.journal import SocietyJournal
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.effects import Failure, Receipt, Transport
from planner.runtime.engine import retry
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Noted

_RESULTS = msgspec.json.Decoder(Receipt | Failure, dec_hook=entries.decode_term)
_PAUSES = (0.05, 0.25, 1.0)
_REFUSED = "refused"  # on a call that has begun: repeating it did not tell whether it has had its effect


class Halt(Exception):
    """The society cannot go on until someone has stepped in."""

    def __init__(self, status: Literal["stalled", "in_doubt"], reason: str) -> None:
        super().__init__(reason)
        self.status = status


class CallResolution(NamedTuple):
    """What the user has found out about the call that is in doubt, and what it answered if it was done."""

    verdict: Literal["done", "again"]
    value: Term | None = None


class _RunningCall(NamedTuple):
    task: asyncio.Task[Receipt | Failure]
    lead: float  # of the real clock over the society's


class ExternalCalls:
    """No call starts before the journal says so. One whose result the journal has is not made again.

    With `abandon`, a call that would halt the society counts as failed.
    """

    def __init__(
        self, record: SocietyJournal | None = None, resolution: CallResolution | None = None, abandon: bool = False
    ) -> None:
        self._record, self._resolution, self._abandon = record or SocietyJournal(), resolution, abandon
        self._calls: dict[Call, _RunningCall] = {}
        self._transports: dict[Transport, None] = {}
        notes = self._record.notes
        self._latest = {note.key: note for note in notes if note.kind in ("began", "missed", "returned")}
        self._collected = deque([note.text.splitlines() for note in notes if note.kind == "collected"])

    def begin(self, agent: Struct, call: Call, now: float) -> None:
        self._transports[call.transport] = None
        self._calls[call] = _RunningCall(asyncio.create_task(self._run_call(agent, call)), time.monotonic() - now)

    async def collect(self, deadline: float | None) -> list[Call]:
        """The calls that have ended, once all have or the society's clock would have reached `deadline`."""
        if self._collected:
            keys = self._collected.popleft()
            ended = [call for call in self._calls if call.job.message.id in keys]
        else:
            lead = min(running.lead for running in self._calls.values())
            left = None if deadline is None else max(deadline + lead - time.monotonic(), 0)
            await asyncio.wait([running.task for running in self._calls.values()], timeout=left)
            ended = [call for call, running in self._calls.items() if running.task.done()]
            for call in ended:
                self._calls[call].task.result()
            self._record.note(Noted("collected", text="\n".join([str(call.job.message.id) for call in ended])))
        for call in ended:
            call.result = await self._calls.pop(call).task
        return ended

    async def _run_call(self, agent: Struct, call: Call) -> Receipt | Failure:
        key, what = str(call.job.message.id), f"`{call.job.message.term.name}` of {agent}"
        latest = self._latest.get(key, Noted("missed"))
        if latest.kind == "returned":
            return _RESULTS.decode(latest.text)
        repeatable = await call.transport.repeatable(call.job)
        try:
            if latest.kind == "began" and (not repeatable or latest.text == _REFUSED):
                result = self._resolved(call, what) or await self._deliver(
                    call, what, repeatable, may_have_arrived=False
                )
            else:
                result = await self._deliver(call, what, repeatable, may_have_arrived=latest.kind == "began")
        except Halt:
            if not self._abandon:
                raise
            result = Failure("failed", "it was abandoned")
        self._record.note(Noted("returned", key, entries.encode(result).decode()))
        return result

    def _resolved(self, call: Call, what: str) -> Receipt | None:
        resolution, self._resolution = self._resolution, None
        if resolution is None:
            raise Halt("in_doubt", f"{what} was under way; {retry.NOT_REPEATED}")
        if resolution.verdict == "again":
            return None
        if call.job.kind != "sense":
            return Receipt()
        if resolution.value is None:
            raise DylogError(Diagnostic(f"{what} has an answer", hint="give it with --reply"))
        return Receipt(value=Struct("value", (resolution.value,)))

    async def _deliver(self, call: Call, what: str, repeatable: bool, may_have_arrived: bool) -> Receipt | Failure:
        key, pauses = str(call.job.message.id), iter(_PAUSES)

        async def before_attempt() -> bool:
            await self._record.synced()
            return True

        self._record.note(Noted("began", key))
        result, may_have_arrived, in_doubt = await retry.deliver(
            call.transport,
            call.job,
            repeatable=repeatable,
            may_have_arrived=may_have_arrived,
            before_attempt=before_attempt,
            pause_after=lambda failure, arrived: None if _is_for_member(call, failure, arrived) else next(pauses, None),
        )
        if isinstance(result, Failure) and result.kind == "failed" and may_have_arrived and not call.refusal_settles:
            self._record.note(Noted("began", key, _REFUSED))
            raise Halt("in_doubt", f"{what}: {result.reason}, but an earlier attempt may have had its effect")
        if isinstance(result, Receipt) or _is_for_member(call, result, may_have_arrived):
            return result
        if in_doubt:
            raise Halt("in_doubt", f"{what}: {result.reason}; {retry.NOT_REPEATED}")
        self._record.note(Noted("began" if may_have_arrived else "missed", key))
        raise Halt("stalled", f"{what}: {result.reason}")

    async def close(self) -> None:
        tasks = [running.task for running in self._calls.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for transport in self._transports:
            await transport.close()


def _is_for_member(call: Call, failure: Failure, may_have_arrived: bool) -> bool:
    """Whether the member that made the call deals with this failure itself, so that it is not retried."""
    if failure.kind in call.retry_on:
        return False
    outcome_is_open = may_have_arrived and failure.kind != "failed"
    return not (call.retry_on and outcome_is_open)
