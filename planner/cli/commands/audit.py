"""`dylog audit`: holds recorded tool calls against a policy."""

from __future__ import annotations

import logging
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from planner.analysis import output
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import Json, open_spec
from planner.cli.run_options import InputFiles, Inputs
from planner.model.diagnostics import Diagnostic


def audit(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A spec whose query does `any_calls`.")],
    traces: Annotated[
        list[str], typer.Argument(metavar="TRACES...", help="OpenAI's or Anthropic's messages, as JSON or JSON Lines.")
    ],
    actions: Annotated[
        str | None, typer.Option(metavar="FILE", help="A Python file with the look-ups, `now` and `is_error`.")
    ] = None,
    query: Annotated[str | None, typer.Option("--query", "-q", metavar="NAME", help="By default, the first.")] = None,
    inputs: Inputs = None,
    input_files: InputFiles = None,
    html: Annotated[str | None, typer.Option("--html", metavar="FILE", help="Also write a report as one page.")] = None,
    as_json: Json = False,
) -> Status:
    """Say which tool calls in old transcripts a policy would have stopped, and by which rules."""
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
    with redirect_stdout(sys.stderr):  # what the user's functions print must not get into the JSON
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
