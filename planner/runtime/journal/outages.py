"""Lets a run wait for a journal that is locked or full, so that a result which comes meanwhile is not lost."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from planner.model.diagnostics import Diagnostic
from planner.runtime import limits
from planner.runtime.journal.database import RESUME_HINT, Database, JournalError

T = TypeVar("T")


async def through_outages(
    journal: Database, work: Awaitable[T], warn: Callable[[str], None], patience: float | None = None
) -> T:
    """Awaits `work`. It is cancelled, as by Ctrl-C, once an outage has lasted 30 seconds, or a longer `patience`."""
    seconds, loop = max(limits.PATIENCE, patience or 0), asyncio.get_running_loop()

    def on_outage(why: str | None) -> None:
        if not limit.expired():
            limit.reschedule(loop.time() + seconds if why else None)
            problem = f"cannot be written ({why}); waiting for up to {seconds:g} s" if why else "can be written again"
            warn(f"the journal {problem}")

    try:
        async with asyncio.timeout(None) as limit:
            journal.be_patient(on_outage)
            return await work
    except TimeoutError:
        if not limit.expired():
            raise
        problem = f"the journal `{journal.path}` could not be written for {seconds:g} s"
        raise JournalError(Diagnostic(problem, hint=RESUME_HINT)) from None
    finally:
        journal.end_patience()
