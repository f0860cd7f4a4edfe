"""`dylog conforms`: checks a recorded conversation against a protocol."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console
from planner.cli.background import with_progress
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, QueryName, Spec, Timeout, open_spec
from planner.cli.watchdog import watched
from planner.model.conformance import Conformance
from planner.model.diagnostics import DylogError

if TYPE_CHECKING:
    from planner.verifier.conformance.log import Log


def conforms(
    spec: Spec,
    log: Annotated[
        str,
        typer.Argument(metavar="LOG", help="A HAR file, one event a line, or the --json of run, society or history."),
    ],
    query: QueryName = None,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Accept a log that stops before an end.")] = False,
    as_sent: Annotated[
        bool, typer.Option("--as-sent", help="Messages stand where they were sent, not where they were read.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Turn down a log that breaks a property, or that leaves a step out.")
    ] = False,
    peer: Annotated[
        list[str] | None, typer.Option("--peer", metavar="NAME=URL", help="Where a service is in a HAR file.")
    ] = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Say whether a recorded conversation is a run of a protocol, and where it departs."""
    from planner.analysis import logs
    from planner.rendering.terminal import conformance

    theory, servers = open_spec(spec), dict([pair.partition("=")[::2] for pair in peer or ()])
    if not all(servers.values()):
        raise DylogError("--peer takes NAME=URL")
    with watched(f"reading {log}"):
        asked, read = theory.query(query), logs.read_log(log, theory, as_sent, strict, servers)
    found = with_progress(f"reading {log}", lambda: logs.conforms(theory, asked, read, timeout))
    if as_json:
        console.print_json(conformance.record(found, read))
    else:
        console.print_out(*conformance.lines(found, read, asked.name, str(theory.agent)))
    return _status(found, read, unfinished, strict)


def _status(found: Conformance, log: Log, unfinished: bool, strict: bool) -> Status:
    if found.status == "unknown":
        return Status.UNKNOWN
    if found.status == "departs" or (found.status == "unfinished" and not unfinished):
        return Status.FAILS
    is_undescribed = log.traffic and "undescribed" in log.traffic.remarks
    if strict and (log.misspelt or is_undescribed or any(breach.doubt is None for breach in found.breaches)):
        return Status.FAILS
    return Status.UNKNOWN if strict and found.breaches else Status.OK
