"""`dylog history`: lists the journal's conversations, or shows one step by step."""

from __future__ import annotations

import math
from contextlib import closing
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from planner.cli import console, quantities
from planner.cli.console import Status
from planner.cli.options import Json
from planner.cli.run_options import JournalFile
from planner.cli.run_output import status_text
from planner.model.diagnostics import DylogError

if TYPE_CHECKING:
    from planner.runtime.journal.store import Journal, Row


class Standing(StrEnum):
    open = "open"
    completed = "completed"
    broken = "broken"
    stalled = "stalled"
    in_doubt = "in_doubt"


def history(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this one step by step.")] = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="List only those that have not ended.")] = False,
    status: Annotated[list[Standing] | None, typer.Option(help="List only these. It may be repeated.")] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="List those begun then or later: a date, a time, or an age as 12h."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="List those begun before then.")] = None,
    journal: JournalFile = None,
    as_json: Json = False,
) -> Status:
    """List the conversations in the journal, or show one."""
    from planner.runtime.journal.store import Journal

    if conversation is not None and (status or since or until):
        raise DylogError("--status, --since and --until filter the list, so they do not go with an ID")
    first = -math.inf if since is None else quantities.moment("--since", since)
    last = math.inf if until is None else quantities.moment("--until", until)
    with closing(Journal(journal, create=False)) as store:
        rows = store.rows(unfinished=unfinished) if conversation is None else store.find(conversation)
        rows = [row for row in rows if first <= row.started < last and (not status or row.status in status)]
        records = [_summary(row) | ({} if conversation is None else _timeline(store, row)) for row in rows]
    if as_json:
        console.print_json({"conversations": records})
        return Status.OK
    for record in records:
        role = f"{record['agent']} {'serving' if record['served'] else 'running'} {record['query']}"
        console.print_out(
            f"{record['conversation']}  {record['started']}  {role}  {status_text(record['status'], None)}"
        )
        console.print_out(*[f"  {step['time']}  {step['text']}" for step in record.get("steps", ())])
    if not records:
        console.print_err("there are none")
    return Status.OK


def _summary(row: Row) -> dict[str, Any]:
    names = {"conversation": row.id, "agent": row.agent, "query": row.query}
    return names | {"served": bool(row.served), "started": _timestamp(row.started), "status": row.status}


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _timeline(journal: Journal, row: Row) -> dict[str, Any]:
    """Replays the entries, so that what is shown is masked as it was during the run."""
    from planner.runtime.core.conversation import Finish, Happened, SetAside, Wait
    from planner.runtime.engine.engine import replay
    from planner.runtime.journal import entries

    if row.is_society:
        return _society_timeline(journal, row)
    if row.is_guard:
        noted = [(time, entry.text) for time, entry in journal.read(row)[1][1:] if isinstance(entry, entries.Guarded)]
        return {"trace": [], "steps": [{"time": _timestamp(time), "text": text} for time, text in noted]}
    role, past = journal.role(row.role)[0], journal.read(row)[1]
    durable, mask = replay(role, row.id, past[:1], traced=True), role.mask
    steps: list[tuple[float, str]] = []
    for time, entry in past[1:]:
        if isinstance(entry, entries.Halted):
            steps.append((time, status_text(entry.status, entry.reason)))
        for command in durable.apply(entry, time):
            if isinstance(command, Happened):
                steps.append((time, mask.event(command.event)))
            elif isinstance(command, SetAside):
                why = f"{command.why}, as {command.reason}" if command.reason else command.why
                steps.append((time, f"set aside ({why}): {mask.message(command.message.term)}"))
            elif isinstance(command, Finish) and command.reason:
                steps.append((time, status_text("broken", command.reason)))
    if isinstance(durable.state.order, Wait):
        position, deadline = durable.state.position, durable.deadline
        expected = role.expectation(position)
        shows_timer = deadline is not None and str(position.timer) in expected  # else its length comes from an input
        steps.append((durable.since, expected + (f", until {_timestamp(deadline or 0)}" if shows_timer else "")))
    trace = [mask.event(event) for event in durable.trace or ()]
    return {"trace": trace, "steps": [{"time": _timestamp(time), "text": text} for time, text in steps]}


def _society_timeline(journal: Journal, row: Row) -> dict[str, Any]:
    from planner.runtime.journal.entries import Noted

    notes = [(time, entry) for time, entry in journal.read(row)[1] if isinstance(entry, Noted)]
    shown = [(time, note) for time, note in notes if note.kind in ("line", "stopped")]
    return {
        "trace": [note.text for _, note in shown if note.kind == "line" and not note.text.startswith("%")],
        "steps": [
            {"time": _timestamp(time), "text": status_text(n.key, n.text) if n.key else n.text} for time, n in shown
        ],
    }
