"""A society's calls to the outside world. They run side by side, and come back in the order in which they began."""

from __future__ import annotations

import asyncio
import time
from typing import NamedTuple

from planner.agents.members import Call
from planner.runtime.world import Receipt, Transport, Trouble


class _Begun(NamedTuple):
    task: asyncio.Task[Receipt | Trouble]
    lead: float  # of the real clock over the society's


class Outside:
    def __init__(self) -> None:
        self.calls: dict[Call, _Begun] = {}
        self._transports: dict[Transport, None] = {}

    def begin(self, call: Call, now: float) -> None:
        self._transports[call.transport] = None
        self.calls[call] = _Begun(asyncio.create_task(self._carry_out(call)), time.monotonic() - now)

    async def _carry_out(self, call: Call) -> Receipt | Trouble:
        return await call.transport.attempt(call.job)

    async def collect(self, deadline: float | None) -> list[Call]:
        """The calls that have ended, once all have or the society's clock would have reached `deadline`."""
        lead = min(begun.lead for begun in self.calls.values())
        left = None if deadline is None else max(deadline + lead - time.monotonic(), 0)
        await asyncio.wait([begun.task for begun in self.calls.values()], timeout=left)
        return await self._hand_back([call for call, begun in self.calls.items() if begun.task.done()])

    async def _hand_back(self, calls: list[Call]) -> list[Call]:
        for call in calls:
            call.result = await self.calls.pop(call).task
        return calls

    async def close(self) -> None:
        tasks = [begun.task for begun in self.calls.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for transport in self._transports:
            await transport.close()
