"""`dylog conforms`: checks a recorded conversation against a protocol."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console
from planner.cli.background import with_progress
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, QueryName, Spec, Timeout, open_spec
from planner.model.results import Conformance
from planner.rendering.json import Record, full_place, without_none
from planner.rendering.terminal.layout import counted, place

if TYPE_CHECKING:
    from planner.analysis.logs import Log

_MAX_OPTIONS_SHOWN = 12


def conforms(
    spec: Spec,
    log: Annotated[
        str, typer.Argument(metavar="LOG", help="One event a line, or the --json of run, society or history.")
    ],
    query: QueryName = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Accept a log that stops before an end.")] = False,
    as_sent: Annotated[
        bool, typer.Option("--as-sent", help="Messages stand where they were sent, not where they were read.")
    ] = False,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Say whether a recorded conversation is a run of a protocol, and where it departs."""
    from planner.analysis import logs

    theory = open_spec(spec)
    asked, read = theory.query(query), logs.read_log(log, theory, as_sent)
    found = with_progress(f"reading {log}", lambda: logs.conforms(theory, asked, read, timeout))
    if as_json:
        console.print_json(_record(found, read))
    else:
        console.print_out(*_lines(found, read, f"{asked.name} of {theory.agent}"))
    if found.status == "unknown":
        return Status.UNKNOWN
    return Status.OK if found.status == "conforms" or (unfinished and found.status == "unfinished") else Status.FAILS


def _lines(found: Conformance, log: Log, protocol: str) -> list[str]:
    events = counted(len(log.entries), "event")
    if found.status == "unknown":
        return [f"unknown: {found.reason}"]
    supposed = [f"  if {step} happened unrecorded" for step in found.unrecorded]
    supposed += [f"  if {log.unit} {entry.number} came late and was set aside" for entry in found.late]
    if found.status == "conforms":
        return [f"conforms: a whole run of {protocol}, with {events}", *supposed]
    head = [f"unfinished: the start of a run of {protocol}, with {events}", *supposed]
    if found.entry:
        head = [f"departs from {protocol} at {log.unit} {found.entry.number}:", f"  {found.entry.text}"]
    options = [f"  {text}  {place(span)}".rstrip() for text, span in found.expected]
    if len(options) > _MAX_OPTIONS_SHOWN + 1:
        options[_MAX_OPTIONS_SHOWN:] = [f"  {len(options) - _MAX_OPTIONS_SHOWN:,} more, which --json lists"]
    return [*head, "There the protocol offers:" if options else "There the protocol is at a dead end.", *options]


def _record(found: Conformance, log: Log) -> Record:
    return without_none(
        status=found.status,
        events=len(log.entries),
        at=found.entry and found.entry.number,
        event=found.entry and found.entry.text,
        expected=[without_none(text=text, place=full_place(span)) for text, span in found.expected],
        reason=found.reason,
        unrecorded=list(found.unrecorded) or None,
        late=[entry.number for entry in found.late] or None,
    )
