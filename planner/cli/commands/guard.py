"""Holds tool calls against a policy: `dylog guard` before an MCP server, and `dylog audit` in old transcripts."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import socket
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console, run_output
from planner.cli import run_options as opt
from planner.cli.background import until_signalled
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, QueryName, Timeout, open_spec
from planner.model.diagnostics import Diagnostic, DylogError

if TYPE_CHECKING:
    from planner.guard.proxy.conversation import Settings
    from planner.guard.proxy.relay import Connect

_SERVER_TOKEN, _CLIENT_TOKEN = "DYLOG_SERVER_TOKEN", "DYLOG_CLIENT_TOKEN"


def guard(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A .dylog file.", show_default=False)],
    server: Annotated[
        list[str], typer.Argument(metavar="URL | -- COMMAND...", help="The MCP server.", show_default=False)
    ],
    query: QueryName = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Serve HTTP, not stdio. 0 takes any free port.")
    ] = None,
    host: opt.Host = "127.0.0.1",
    observe: Annotated[bool, typer.Option("--observe", help="Log what would be stopped, and stop nothing.")] = False,
    conversation: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Name the conversation, and go on with it if it exists.")
    ] = None,
    inputs: opt.Inputs = None,
    input_files: opt.InputFiles = None,
    actions: opt.Actions = None,
    journal: opt.JournalFile = None,
    no_journal: opt.NoJournal = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Guard an MCP server's tools with a policy."""
    from planner.guard.api import Guard
    from planner.runtime import inputs as given
    from planner.runtime.connection_setup import missing_extra
    from planner.runtime.journal import plan_runner_codec
    from planner.runtime.journal.store import Journal
    from planner.runtime.transports.python_actions import load_functions
    from planner.runtime.wire.term_python import to_python

    if no_journal and (journal or conversation):
        raise DylogError("--no-journal goes with neither --journal nor --id")
    if conversation is not None and port is not None:
        raise DylogError("--id does not go with --port, where each client has a conversation of its own")
    try:
        from planner.guard.proxy import transports
        from planner.guard.proxy.conversation import Settings
        from planner.guard.proxy.journal import ServerJournal
        from planner.runtime.transports.sdk_common import silence_libraries
    except ImportError:
        raise missing_extra("mcp") from None
    silence_libraries()
    theory, connect = open_spec(policy), _connection(server)
    values = given.from_command(theory, inputs or (), input_files or ())
    with run_output.stdout_to_stderr():
        functions = load_functions(actions) if actions else {}
    as_python = {name: to_python(value, True) for name, value in values.items()}
    loaded = Guard(theory, query, inputs=as_python, actions=functions, observe=observe)
    with ExitStack() as stack:
        store = None if no_journal else stack.enter_context(closing(Journal(journal)))
        begun_with = plan_runner_codec.pack_inputs(values) + b"observe" * observe
        kept = ServerJournal(store, loaded._stepper.policy, server, begun_with) if store else None
        settings = Settings(loaded, kept, console.print_err)
        if port is not None:
            return _serve_http(settings, connect, host, port)
        status = Status.OK

        async def relay() -> None:
            nonlocal status
            if not await transports.serve_stdio(settings, connect, conversation):
                console.print_diagnostics(Diagnostic("the server has ended"))
                status = Status.BROKE_OFF

        asyncio.run(until_signalled(relay()))
        return status


def _connection(server: list[str]) -> Connect:
    from planner.guard.proxy import transports
    from planner.runtime.transports.peers_file import read_peers

    if "://" not in server[0]:
        if shutil.which(server[0]) is None:
            raise DylogError(f"there is no program `{server[0]}`")
        return transports.by_command(server)
    if len(server) > 1:
        raise DylogError(Diagnostic("nothing may follow the server's URL", hint="options go before `--`"))
    run_output.warn_if_unencrypted(read_peers(None, {"server": server[0]}))
    return transports.by_url(server[0], os.environ.get(_SERVER_TOKEN))


def _serve_http(settings: Settings, connect: Connect, host: str, port: int) -> Status:
    from planner.guard.proxy.transports import HttpProxy
    from planner.runtime.transports.peers_file import is_loopback

    token = os.environ.get(_CLIENT_TOKEN)
    if not is_loopback(host):
        if not token:
            raise DylogError(Diagnostic("beyond loopback, clients need a token", hint=f"set {_CLIENT_TOKEN}"))
        run_output.warn("tokens and messages cross the network unencrypted", "use a TLS proxy")
    is_v6 = ":" in host
    with socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET) as listener:
        console.print_out(f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}/mcp")
        asyncio.run(until_signalled(HttpProxy(settings, connect, token).serve(listener)))
    return Status.OK


def audit(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A spec whose query does `any_calls`.")],
    traces: Annotated[
        list[str], typer.Argument(metavar="TRACES...", help="OpenAI's or Anthropic's messages, as JSON or JSON Lines.")
    ],
    actions: Annotated[
        str | None, typer.Option(metavar="FILE", help="A Python file with the look-ups, `now` and `is_error`.")
    ] = None,
    query: Annotated[str | None, typer.Option("--query", "-q", metavar="NAME", help="By default, the first.")] = None,
    inputs: opt.Inputs = None,
    input_files: opt.InputFiles = None,
    html: Annotated[str | None, typer.Option("--html", metavar="FILE", help="Also write a report as one page.")] = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Say which tool calls in old transcripts a policy would have stopped, and by which rules."""
    from planner.analysis import output
    from planner.guard.audit import replay, report
    from planner.guard.audit.transcripts import read_transcripts
    from planner.runtime.inputs import from_command
    from planner.runtime.transports.python_actions import load_functions
    from planner.runtime.wire.term_python import to_python

    theory = open_spec(policy)
    given = {name: to_python(x, True) for name, x in from_command(theory, inputs or (), input_files or ()).items()}
    transcripts = [transcript for path in traces for transcript in read_transcripts(path)]
    strays = [place for transcript in transcripts for place in transcript.strays]
    console.print_diagnostics(*[Diagnostic(f"{x}: this result answers no call", severity="warning") for x in strays])
    logging.getLogger("planner.guard").addHandler(_EachWarningOnce())
    with run_output.stdout_to_stderr():
        found = replay.audit(theory, query, transcripts, load_functions(actions) if actions else {}, given)
    if as_json:
        console.print_json(report.record(found))
    else:
        console.print_out(*report.lines(found))
    if html:
        used = [name for source in theory.sources for name in source.files]
        output.write(html, report.page(found), [*used, *traces, *filter(None, [actions])])
        console.print_err(f"wrote {html}")
    return Status.FAILS if found.verdicts["denied"] else Status.UNKNOWN if found.verdicts["undecided"] else Status.OK


class _EachWarningOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            console.print_diagnostics(Diagnostic(text, severity="warning"))
