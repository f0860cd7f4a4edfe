"""`dylog resume`: takes up conversations and societies from the journal, or from Temporal."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import closing
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from planner.cli import console, run_output
from planner.cli import run_options as opt
from planner.cli.background import sigterm_as_interrupt
from planner.cli.commands.run import peer_simulator
from planner.cli.commands.society import resume_society
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout
from planner.model.diagnostics import DylogError

if TYPE_CHECKING:
    from planner.runtime.core.conversation import Message
    from planner.runtime.core.plan_runner import PlanRunner
    from planner.runtime.journal.store import Journal, Row
    from planner.runtime.result import Result


class InDoubt(StrEnum):
    done = "done"
    again = "again"


_VERDICTS: dict[InDoubt, Literal["done", "again"]] = {InDoubt.done: "done", InDoubt.again: "again"}


def resume(
    conversation: Annotated[str | None, typer.Argument(metavar="[ID]", help="Take up this one alone.")] = None,
    reply: Annotated[list[str] | None, typer.Option(metavar="TERM", help="A message that has come meanwhile.")] = None,
    message: Annotated[str | None, typer.Option(metavar="FILE", help="The same, as an envelope.")] = None,
    in_doubt: Annotated[InDoubt | None, typer.Option(help="Count what is in doubt as done, or do it again.")] = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Break the conversation off.")] = False,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Whose side, where the journal has both.")] = None,
    peer: opt.PeerUrls = None,
    peers: opt.PeersFile = None,
    actions: opt.Actions = None,
    replies: opt.Replies = None,
    listen: opt.Listen = None,
    journal: opt.JournalFile = None,
    detach: opt.Detach = False,
    patience: opt.Patience = None,
    temporal: opt.Temporal = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Take up unfinished conversations where they stopped."""
    from planner.runtime.engine.manual_resolution import Resolution
    from planner.runtime.journal.store import ENDED, Journal
    from planner.runtime.session import Resumption, Settings

    if conversation is None and (reply or message or in_doubt or abandon or replies or temporal):
        raise DylogError("name the conversation that this is about; `dylog history` lists them")
    if abandon and (reply or message or in_doubt):
        raise DylogError("--abandon goes with none of --reply, --message and --in-doubt")

    verdict = _VERDICTS[in_doubt] if in_doubt else None

    def resolution(role: PlanRunner) -> Resolution:
        messages = _read_replies(role, str(conversation), reply or (), message)
        return Resolution(verdict, messages, abandon)

    if temporal and conversation:
        from planner.cli.commands.operations.worker import follow_on_temporal

        if peer or peers or actions or replies or listen or journal:
            raise DylogError("with --temporal, peers and actions are those of `dylog worker`, and there is no journal")
        result = follow_on_temporal(
            temporal, conversation, lambda remote: remote.resolve(resolution), detach, live=not as_json
        )
        return _report([result], f" --temporal {temporal}", True, as_json)
    live, printer = bool(conversation) and not as_json, run_output.EventPrinter(live=False)
    refused: list[Row] = []
    found_by = run_output.journal_option(journal)

    def on_refused(error: DylogError, rows: list[Row]) -> None:
        refused.extend(rows)
        console.print_diagnostics(*error.diagnostics)
        console.print_err(*[f"conversation {row.id} was not taken up" for row in rows])

    def on_restored(so_far: Result) -> None:
        console.print_out(*so_far.trace)
        printer.live = True

    settings = Settings(
        timeout=timeout,
        prove=run_output.prove_with_progress,
        warn=run_output.warn,
        observer=printer,
        simulated_peer=peer_simulator(replies),
        detach=detach,
        patience=patience,
    )
    resumption = Resumption(
        settings,
        update_setup=lambda setup: setup.with_overrides(peers, peer or (), actions, listen),
        resolution=resolution,
        on_refused=on_refused,
        on_restored=on_restored if live else None,
    )
    with closing(Journal(journal, create=False)) as store, run_output.stdout_to_stderr(as_json), sigterm_as_interrupt():
        row = store.find_one(conversation, agent) if conversation else None
        is_hosted = row and (row.served or row.embedded_plan) and not row.is_guard and row.status not in ENDED
        results: list[Result] = []
        if row and is_hosted and (abandon or in_doubt or reply or message) and not store.claim([row]):
            rows, results = [], [resumption.hand_to_owner(store, row)]
        else:
            rows = [store.claim_one(conversation, agent)] if conversation else _claim_unfinished(store, agent)
        if row and row.is_guard and verdict == "again":
            from planner.guard.proxy.journal import settle

            asyncio.run(settle(store, rows[0]))
            return Status.OK
        societies = [row for row in rows if row.is_society]
        if conversation and societies and (message or peer or peers or actions or replies or listen):
            raise DylogError("a society goes on as it was begun; only --reply, --in-doubt and --abandon apply to it")
        results += resumption.run(store, [row for row in rows if not row.is_society])
        results += [resume_society(store, row, verdict, reply or (), abandon, live, timeout) for row in societies]
    status = _report(results, found_by, bool(conversation), as_json)
    return Status.BAD_INPUT if refused else status


def _read_replies(role: PlanRunner, conversation: str, lines: Sequence[str], path: str | None) -> list[Message]:
    from planner.runtime import limits
    from planner.runtime.core.conversation import Message
    from planner.runtime.engine.simulated_peers import read_reply
    from planner.runtime.wire import envelope
    from planner.runtime.wire.fipa_acl import FIPA, name_as_declared
    from planner.runtime.wire.term_json import Malformed

    messages = [Message(read_reply(role, line)) for line in lines]
    if path is None:
        return messages
    with open(path, "rb") as file:
        body = file.read(limits.BODY_BYTES + 1)
    try:
        if len(body) > limits.BODY_BYTES:
            raise Malformed(f"it has more than {limits.BODY_BYTES:,} bytes")
        is_fipa = body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"(")
        written = (FIPA if is_fipa else envelope.JSON).read(body)
        name_as_declared(written, role.machine.theory.messages if is_fipa else ())
        if written.conversation_id not in (None, conversation):
            raise Malformed("it belongs to another conversation")
        return [*messages, envelope.unwrap(written)]
    except Malformed as problem:
        raise DylogError(f"`{path}` is not a message for this conversation: {problem}") from None


def _claim_unfinished(journal: Journal, agent: str | None) -> list[Row]:
    """Those that were served are left to `dylog serve`, and those of an application to its `planner.Runtime`."""
    rows = [row for row in journal.rows(unfinished=True) if agent in (None, row.agent)]
    rows = [row for row in rows if not row.served and not row.embedded_plan]
    free = journal.claim(rows)
    if len(free) < len(rows):
        console.print_err(f"left alone, as another process is running them: {len(rows) - len(free)}")
    return free


def _report(results: list[Result], found_by: str, single: bool, as_json: bool) -> Status:
    records = [run_output.record_of(result, resumable=True) for result in results]
    if as_json and (records or not single):
        console.print_json(records[0] if single else {"conversations": records})
    for result in results:
        if not single and not as_json:
            console.print_out(f"{result.conversation}  {run_output.status_text(result.status, result.reason)}")
        elif not (as_json and result):
            run_output.print_outcome(result, found_by)
    if not results and not single:
        console.print_err("nothing was resumed")
    return run_output.exit_status(results)
