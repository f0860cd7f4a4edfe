"""`dylog journal`: prunes, erases, rotates the key and checks for damage, also while the journal is in use."""

from __future__ import annotations

import time
from contextlib import closing
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console, quantities, run_output
from planner.cli.console import Status
from planner.cli.run_options import FORGET_IDS_AFTER, ForgetIdsAfter, JournalFile
from planner.model.diagnostics import DylogError
from planner.rendering.terminal.layout import counted

if TYPE_CHECKING:
    from planner.runtime.journal.store import Journal

_PAUSE_SECONDS = 0.1  # between two batches: a writer that waits for the lock looks at least this often


class Task(StrEnum):
    prune = "prune"
    erase = "erase"
    rotate_key = "rotate-key"
    check = "check"


def journal(
    task: Annotated[Task, typer.Argument(metavar="TASK", help="prune, erase, rotate-key or check.")],
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="The conversation to erase.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Prune what ended longer ago than this, such as 30d.")
    ] = None,
    forget_ids_after: ForgetIdsAfter = FORGET_IDS_AFTER,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Erase this agent's side alone.")] = None,
    journal: JournalFile = None,
) -> Status:
    """Prune the journal, erase a conversation, rotate the key, or check for damage."""
    from planner.runtime.journal import maintenance
    from planner.runtime.journal.store import Journal

    if (task is Task.prune) != (older_than is not None):
        raise DylogError("`dylog journal prune` needs --older-than, and no other task takes it")
    if (task is Task.erase) != (conversation is not None) or (agent and not conversation):
        raise DylogError("`dylog journal erase` needs an ID, and no other task takes one or --agent")
    if task is not Task.prune and forget_ids_after != FORGET_IDS_AFTER:
        raise DylogError("only `dylog journal prune` takes --forget-ids-after")
    with closing(Journal(journal, create=False)) as store:
        if task is Task.check:
            return _check(store)
        if older_than is not None:
            forgetting = quantities.duration_or_never("--forget-ids-after", forget_ids_after)
            _prune(store, quantities.duration("--older-than", older_than), forgetting)
        elif conversation is not None:
            sides = maintenance.erase(store, conversation, agent)
            console.print_out(f"erased {conversation}" + f" ({sides} sides)" * (sides > 1))
        else:
            maintenance.rotate_key(store)
            console.print_out("the journal is under a new key; keep the old one for as long as a backup needs it")
        if not maintenance.empty_write_ahead_log(store):
            run_output.warn(f"a reader is in the way, so old pages stay in `{store.path}-wal` until it is overwritten")
    return Status.OK


def _prune(store: Journal, seconds: float, forget_after: float | None) -> None:
    from planner.runtime.journal.maintenance import prune

    total = 0
    for count in prune(store, seconds, forget_after):
        total += count
        time.sleep(_PAUSE_SECONDS)
    console.print_out(f"pruned {counted(total, 'conversation')}")


def _check(store: Journal) -> Status:
    from planner.runtime.engine.integrity import damage
    from planner.runtime.journal.database import JournalError

    faults: list[str] = []
    try:
        for fault in damage(store):
            faults.append(fault)
    except JournalError as error:
        faults.append(error.diagnostics[0].message)
    console.print_out(*faults, f"the journal has {counted(len(faults), 'fault')}" if faults else "no damage was found")
    return Status.FAILS if faults else Status.OK
