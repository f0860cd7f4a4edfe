"""`dylog society`: runs several agents together in one process."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from msgspec.structs import replace

from planner.analysis.load import warnings_of
from planner.cli import console, run_output
from planner.cli import run_options as opt
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Receive, Timeout
from planner.cli.watchdog import watched
from planner.model.diagnostics import DylogError

if TYPE_CHECKING:
    from planner.agents.society.scheduler import Outcome
    from planner.agents.society.trace import Line
    from planner.runtime.journal.store import Journal, Row
    from planner.runtime.result import Result

_STATUS = {"completed": Status.OK, "unknown": Status.UNKNOWN}


def society(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...", help="A system, specs, or folders of them.")],
    send: Annotated[list[str] | None, typer.Option(metavar="MESSAGE", help="Bring this in from outside.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides whose message comes next.")] = 0,
    receive: Receive = "first",
    query: Annotated[list[str] | None, typer.Option(metavar="[AGENT.]NAME", help="Where a spec has several.")] = None,
    inputs: opt.Inputs = None,
    input_files: opt.InputFiles = None,
    actions: opt.Actions = None,
    http: Annotated[bool, typer.Option("--http", help="Carry every message over HTTP, on loopback.")] = False,
    peer: opt.PeerUrls = None,
    peers: opt.PeersFile = None,
    journal: opt.JournalFile = None,
    no_journal: opt.NoJournal = False,
    until: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Stop the clock here.")] = None,
    max_steps: Annotated[int, typer.Option(metavar="N", min=1, help="Give up after this many steps.")] = 100_000,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Run several agents together until all are quiet."""
    from planner.agents.member import NoPlan
    from planner.agents.negotiation.loader import is_capsule
    from planner.agents.society import loader, manifest, session
    from planner.runtime.connection_setup import Setup
    from planner.runtime.journal.store import Journal
    from planner.runtime.wire import term_json

    if journal and no_journal:
        raise DylogError("--journal and --no-journal do not go together")
    with watched("loading the specs"):
        sends, theories = [loader.read_message(text) for text in send or ()], loader.load_all(specs)
    console.print_diagnostics(*warnings_of(theories))
    values = loader.read_inputs(theories, inputs or (), input_files or ())
    given = {agent: {name: term_json.to_json(v) for name, v in own.items()} for agent, own in sorted(values.items())}
    setup = Setup().with_overrides(peers, peer or (), actions, None)
    run_output.warn_if_unencrypted(setup.peers())
    described = manifest.Manifest(
        *manifest.sources_of(theories), sends, seed, query or [], given, setup, until, max_steps, http
    )
    described = replace(described, selective=True) if receive == "selective" else described
    has_effects = journal or setup != Setup() or any(map(is_capsule, theories))
    with closing(Journal(journal)) if has_effects and not no_journal else nullcontext() as store:
        if row := session.interrupted(store, described) if store else None:
            console.print_err(f"taking up the unfinished society {row.id}")
        try:
            with watched("planning for the members"):
                meeting = session.SocietySession(described, theories, store, row, timeout=timeout)
        except NoPlan as error:
            console.print_diagnostics(*error.diagnostics)
            return console.status_of([error.status])
        outcome = asyncio.run(meeting.run(None if as_json else _print_line, run_output.warn))
    if as_json:
        console.print_json(_record_of(outcome) | ({"conversation": meeting.conversation} if store else {}))
    if outcome.reason:
        console.print_err(run_output.status_text(outcome.status, outcome.reason))
    found_by = meeting.conversation + run_output.journal_option(journal)
    if store and any(standing.status == "prepared" for standing in outcome.statuses.values()):
        console.print_err(f"hint: give the decision with `dylog resume {found_by} --reply MESSAGE`")
    elif store and outcome.status in ("stalled", "in_doubt"):
        console.print_err(run_output.resume_hint(outcome.status, found_by))
    return _STATUS.get(outcome.status, Status.BROKE_OFF)


def resume_society(
    journal: Journal,
    row: Row,
    in_doubt: Literal["done", "again"] | None,
    replies: Sequence[str],
    abandon: bool,
    live: bool,
    timeout: float,
) -> Result:
    """For `dylog resume`. With `in_doubt` "done", the first reply is what the call answered."""
    from planner.agents.society import loader, manifest, session
    from planner.agents.society.external_calls import CallResolution
    from planner.runtime.result import Result

    if in_doubt and row.status not in ("in_doubt", "open"):
        raise DylogError(f"nothing is in doubt in society {row.id}")
    value = loader.read_value(replies[0], "--reply") if in_doubt == "done" and replies else None
    brought = [loader.read_message(text, "--reply") for text in replies[value is not None :]]
    described, resolution = (
        manifest.decode(journal.stored(row.role)),
        CallResolution(in_doubt, value) if in_doubt else None,
    )
    with watched("planning for the members"):
        meeting = session.SocietySession(
            described, described.theories(), journal, row, resolution, brought, abandon, timeout
        )
    outcome = asyncio.run(meeting.run(_print_line if live else None, run_output.warn))
    return Result("broken" if outcome.status == "unknown" else outcome.status, outcome.trace, outcome.reason, row.id)


def _print_line(line: Line) -> None:
    console.print_out(str(line))


def _record_of(outcome: Outcome) -> dict[str, object]:
    return {
        "status": outcome.status,
        **({"reason": outcome.reason} if outcome.reason else {}),
        "trace": outcome.trace,
        "dropped": [{"message": line.text, "reason": line.reason} for line in outcome.dropped],
        "agents": {name: standing.status for name, standing in outcome.statuses.items()},
        "seconds": outcome.seconds,
    }
