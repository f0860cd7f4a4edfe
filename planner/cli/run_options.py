"""The options that `run`, `resume`, `serve`, `society` and `worker` share."""

from __future__ import annotations

from typing import Annotated

import typer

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
ForgetIdsAfter = Annotated[
    str, typer.Option(metavar="DURATION", help="When pruning, let ids that were removed this long ago be used again.")
]
FORGET_IDS_AFTER = "365d"
