"""At-most-once delivery: the one retry loop, for a plan's steps and for a society's calls, over every transport.

The rule: a call is attempted again only if no earlier attempt can have arrived, or if it is repeatable. Callers
journal that a call has begun before it leaves, so the rule also holds across a crash. Each transport does its part:

- It makes one attempt, and lets no library under it make a second.
- It says `unsent` or `blocked` only if the call itself never left, or was turned away unread. All else that is no clear
  answer is `doubt`. `transports.http.failure_for_status` sorts the HTTP statuses.
- It says that a job is repeatable only if this very request carries a key by which the peer deduplicates, or is
  idempotent by its HTTP method or by the user's word. The key is the same at each attempt, and never goes with
  another payload. Once the peer may have forgotten the key, it sends no repeat, and reports a final doubt.
- It does the same for an overdue job that is only idempotent: a later step may have undone its effect, as a DELETE
  does that of a PUT, and a repeat would have it anew.
- It says so if its peer reads messages in their order. To any other, an overdue job that never arrived is not sent.

A result that is in doubt says nothing on whether the call had its effect. Only the user can settle that.
A step that a plan itself takes again, as a workflow's `retry` does, is a new call: the proof counts it, not this loop.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from msgspec.structs import replace

from planner.runtime.core.effects import Failure, Job, Receipt, Transport

NOT_REPEATED = "it may have had its effect, and was not repeated"


class Delivery(NamedTuple):
    result: Receipt | Failure  # of the last attempt
    may_have_arrived: bool  # an attempt ended with no clear answer
    in_doubt: bool  # and the call is not repeatable


async def deliver(
    transport: Transport,
    job: Job,
    *,
    repeatable: bool,
    may_have_arrived: bool,
    before_attempt: Callable[[], Awaitable[bool]],
    pause_after: Callable[[Failure, bool], float | None],
    is_overdue: Callable[[], bool] = lambda: False,
) -> Delivery:
    """Attempts a job until it succeeds, fails for good, or must not be attempted again.

    `may_have_arrived` is true if an earlier process had begun the job. `before_attempt` writes to the journal, and
    gives False to call the job off. `pause_after` is told of each failure that is not final, and whether the job may
    have arrived by now. It gives the seconds until the next attempt, or None to give up.
    """
    result: Receipt | Failure = Failure("doubt", "the process stopped")
    while (repeatable or not may_have_arrived) and await before_attempt():
        attempted = replace(job, is_repeat=True, is_overdue=is_overdue()) if may_have_arrived else job
        result = await transport.attempt(attempted)
        if isinstance(result, Receipt) or result.kind == "failed":
            break
        may_have_arrived = may_have_arrived or result.kind == "doubt"
        repeatable = repeatable and not result.is_final
        pause = pause_after(result, may_have_arrived)
        if pause is None or result.kind == "blocked" or (may_have_arrived and not repeatable):
            break
        await asyncio.sleep(pause)
    return Delivery(result, may_have_arrived, in_doubt=may_have_arrived and not repeatable)
