"""Applies what the user gives to `resume`: a verdict on a step in doubt, replies that have come, or `--abandon`.

The entries are first tried on a copy of the state, so that a typing mistake cannot break the conversation off.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.core import conversation as core
from planner.runtime.core.conversation import Arrived, Done, Failed, Message, Send, SetAside, TimedOut
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.durable_state import DurableState
from planner.runtime.journal import entries
from planner.runtime.journal.entries import Entry


@dataclass(frozen=True)
class Resolution:
    in_doubt: Literal["done", "again"] | None = None
    replies: Sequence[Message] = ()
    abandon: bool = False


def apply_resolution(driver: Driver, resolution: Resolution) -> None:
    """Records all of it or none."""
    for entry in entries_for(driver.durable, resolution, driver.context.clock(), driver.current_job is not None):
        driver.record(entry)


def entries_for(durable: DurableState, resolution: Resolution, now: float, is_under_way: bool = False) -> list[Entry]:
    replies = list(resolution.replies)
    if resolution.in_doubt and (is_under_way or not durable.began):
        raise DylogError(f"nothing is in doubt in conversation {durable.state.id}")
    new_entries: list[Entry] = []
    if resolution.abandon:
        new_entries = [
            Failed("it was abandoned" + (f"; {durable.step_text} may have had its effect" if durable.began else ""))
        ]
    elif resolution.in_doubt == "again":
        new_entries = [entries.Missed()]
    elif resolution.in_doubt == "done":
        new_entries = _entries_for_done(durable, replies)
    elif durable.deadline is not None and durable.deadline <= now:
        new_entries = [TimedOut()]
    new_entries += map(Arrived, replies)
    _dry_run(durable, new_entries)
    return new_entries


def _entries_for_done(durable: DurableState, replies: list[Message]) -> list[Entry]:
    """Takes a sensor's outcome from the front of `replies`."""
    role, position, order = durable.state.role, durable.state.position, durable.state.order
    if position.kind == "sense":
        if not (replies and role.move(position, replies[0].term)):
            raise DylogError(Diagnostic(role.expectation(position), hint="give its outcome with --reply"))
        return [Done(replies.pop(0).term)]
    if isinstance(order, Send) and (earlier := durable.answers.get(order.message.term.args[1])):
        return [Done(), entries.Answered(earlier.peer, None, None, earlier.memo)]  # its reply may yet be brought
    return [Done()]


def _dry_run(durable: DurableState, new_entries: list[Entry]) -> None:
    durable = copy(durable)
    role = durable.state.role
    for event in [entry for entry in new_entries if isinstance(entry, core.Event)]:
        if isinstance(event, Arrived) and not _can_receive(durable, event.message):
            raise DylogError(f"{role.mask.message(event.message.term)} is not a message that the plan can receive")
        durable.state, commands = core.step(durable.state, event)
        for command in commands:
            if isinstance(command, SetAside) and command.why in ("unexpected", "dropped"):
                problem = command.reason or role.unexpected(durable.state.position, command.message.term)
                raise DylogError(
                    Diagnostic(problem, hint="nothing was recorded; --abandon breaks the conversation off")
                )


def _can_receive(durable: DurableState, message: Message) -> bool:
    role, term = durable.state.role, message.term
    if term.key not in role.plan.theory.messages or term.args[1] is not role.agent or term.args[0] is role.agent:
        return False
    return term.args[0] in durable.credentials or durable.admits(term.args[0], "")
