"""What the user has to say about a conversation that is taken up again. A slip of theirs must not break it off."""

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


def apply_resolution(driver: Driver, ruling: Resolution) -> None:
    """Records all of it or none."""
    dialogue, replies = driver.dialogue, list(ruling.replies)
    if ruling.in_doubt and (driver.busy or not dialogue.began):
        raise DylogError(f"nothing is in doubt in conversation {dialogue.state.id}")
    ruled: list[Entry] = []
    if ruling.abandon:
        ruled = [Failed("it was abandoned")]
    elif ruling.in_doubt == "again":
        ruled = [entries.Missed()]
    elif ruling.in_doubt == "done":
        ruled = _done(dialogue, replies)
    elif dialogue.deadline is not None and dialogue.deadline <= driver.engine.clock():
        ruled = [TimedOut()]
    ruled += map(Arrived, replies)
    _rehearse(dialogue, ruled)
    for entry in ruled:
        driver.record(entry)


def _done(dialogue: DurableState, replies: list[Message]) -> list[Entry]:
    """Takes a sensor's outcome from the front of `replies`."""
    role, position, order = dialogue.state.role, dialogue.state.position, dialogue.state.order
    if position.kind == "sense":
        if not (replies and role.move(position, replies[0].term)):
            raise DylogError(Diagnostic(role.expectation(position), hint="give its outcome with --reply"))
        return [Done(replies.pop(0).term)]
    if isinstance(order, Send) and (earlier := dialogue.answers.get(order.message.term.args[1])):
        return [Done(), entries.Answered(earlier.peer, None, None, earlier.memo)]  # its reply may yet be brought
    return [Done()]


def _rehearse(dialogue: DurableState, ruled: list[Entry]) -> None:
    dialogue = copy(dialogue)
    role = dialogue.state.role
    for event in [entry for entry in ruled if isinstance(entry, core.Event)]:
        if isinstance(event, Arrived) and not _is_for(dialogue, event.message):
            raise DylogError(f"{role.mask.message(event.message.term)} is not a message that the plan can receive")
        dialogue.state, commands = core.step(dialogue.state, event)
        for command in commands:
            if isinstance(command, SetAside) and command.why in ("unexpected", "dropped"):
                problem = command.reason or role.unexpected(dialogue.state.position, command.message.term)
                raise DylogError(
                    Diagnostic(problem, hint="nothing was recorded; --abandon breaks the conversation off")
                )


def _is_for(dialogue: DurableState, message: Message) -> bool:
    role, term = dialogue.state.role, message.term
    if term.key not in role.plan.theory.messages or term.args[1] is not role.agent or term.args[0] is role.agent:
        return False
    return term.args[0] in dialogue.credentials or dialogue.admits(term.args[0], "")
