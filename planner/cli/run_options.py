"""What `run`, `resume`, `serve` and `worker` share: their options, and how they tell of a conversation."""

from __future__ import annotations

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console
from planner.cli.console import Status
from planner.model.diagnostics import Diagnostic
from planner.model.results import Report

if TYPE_CHECKING:
    from planner.runtime.core.conversation import Command
    from planner.runtime.engine.driver import Driver
    from planner.runtime.session import Result
    from planner.runtime.transports.peers_file import Peer

Inputs = Annotated[
    list[str] | None, typer.Option("--input", metavar="NAME=VALUE", help="An input; or set DYLOG_INPUT_NAME.")
]
InputFiles = Annotated[list[str] | None, typer.Option("--input-file", metavar="NAME=FILE", help="Read it from a file.")]
PeerUrls = Annotated[list[str] | None, typer.Option("--peer", metavar="NAME=URL", help="An agent's address.")]
PeersFile = Annotated[
    str | None, typer.Option("--peers", metavar="FILE", help="A TOML file of addresses, tokens and mappings.")
]
Actions = Annotated[str | None, typer.Option(metavar="FILE", help="A Python file with a function for each action.")]
JournalFile = Annotated[str | None, typer.Option("--journal", metavar="FILE", help="Use this journal.")]
NoJournal = Annotated[bool, typer.Option("--no-journal", help="Keep no journal, so nothing can be resumed.")]
Listen = Annotated[int | None, typer.Option(metavar="PORT", min=1, max=65535, help="Take callbacks on this port.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="Listen here. Beyond loopback, callers need tokens.")]
Replies = Annotated[str | None, typer.Option(metavar="FILE", help="Take the other side's part from this file.")]
Detach = Annotated[bool, typer.Option("--detach", help="Exit as soon as the conversation has to wait.")]
Patience = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0, help="How long to retry a peer that is down: 30, or for ever on Temporal."),
]
Temporal = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Temporal server, as HOST:PORT.")]
TaskQueue = Annotated[str, typer.Option(metavar="NAME", help="Temporal's task queue.")]

_WORDS = {"broken": "broke off", "in_doubt": "in doubt"}
_NEXT = {
    "waiting": "`dylog resume {}` goes on; add --reply or --message for what has come",
    "stalled": "`dylog resume {}` tries again",
    "in_doubt": "find out, then run `dylog resume {} --in-doubt done` or `--in-doubt again`",
}


def prints_aside(wanted: bool = True) -> AbstractContextManager[object]:
    """What the user's functions print goes to standard error, where a program is to read standard output."""
    return redirect_stdout(sys.stderr) if wanted else nullcontext()


def proved_lines(report: Report) -> list[str]:
    return [f"proved for this plan of {report.name}:", *[f"  {verdict.text}" for verdict in report.properties]]


def warn_of(peers: Mapping[str, Peer]) -> None:
    for name in [name for name, peer in peers.items() if peer.is_unencrypted]:
        warn(f"messages to {name} cross the network unencrypted", "use an https:// address")


def warn(text: str, hint: str | None = None) -> None:
    console.print_diagnostics(Diagnostic(text, hint=hint, severity="warning"))


def warn_about(driver: Driver, text: str) -> None:
    warn(text)


def tell_asides(driver: Driver, command: Command) -> None:
    from planner.runtime.core.conversation import SetAside

    if isinstance(command, SetAside) and command.why in ("late", "unread", "too many"):
        console.print_err(f"set aside ({command.why}): {driver.durable.state.role.mask.message(command.message.term)}")
    elif isinstance(command, SetAside) and command.why == "dropped":
        console.print_err(f"dropped {driver.durable.state.role.mask.message(command.message.term)}: {command.reason}")


def tell_all(driver: Driver, command: Command) -> None:
    from planner.runtime.core.conversation import Happened

    if isinstance(command, Happened):
        console.print_out(driver.durable.state.role.mask.event(command.event))
    tell_asides(driver, command)


async def until_signalled(work: Awaitable[object]) -> None:
    task = asyncio.ensure_future(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


def standing(status: str, reason: str | None) -> str:
    return _WORDS.get(status, status) + (f": {reason}" if reason else "")


def record_of(result: Result, resumable: bool) -> dict[str, object]:
    reason = {"reason": result.reason} if result.reason else {}
    named = {"conversation": result.conversation} if resumable else {}
    outputs = {"outputs": result.outputs} if result.outputs else {}
    return {"status": result.status, "trace": result.trace, **outputs, **reason, **named}


def conclude(result: Result, resume_with: str | None) -> None:
    """`resume_with` are the options that find the conversation again, if anything can."""
    (console.print_out if result else console.print_err)(standing(result.status, result.reason))
    console.print_out(*[f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in result.outputs.items()])
    if resume_with is not None and result.status in _NEXT:
        console.print_err(hint_for(result.status, result.conversation + resume_with))


def hint_for(status: str, conversation: str) -> str:
    return f"hint: {_NEXT[status].format(conversation)}"


def exit_status(results: Iterable[Result]) -> Status:
    statuses = {result.status for result in results} - {"completed"}
    return Status.BROKE_OFF if statuses - {"waiting"} else Status.UNKNOWN if statuses else Status.OK
