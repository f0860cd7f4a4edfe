"""`dylog render`: writes a picture or an HTML report."""

from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from planner.analysis import output as saving
from planner.analysis import planfile
from planner.cli import console
from planner.cli.background import with_progress
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, QueryName, Timeout, open_roles, open_spec
from planner.cli.watchdog import watched
from planner.language.systems import IsSystem
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.rendering import render as views
from planner.rendering.pictures import sequence_diagram
from planner.rendering.select_counterexample import NothingToShow


class _Recording(msgspec.Struct):
    status: str
    trace: list[str]


def render(
    subject: Annotated[str, typer.Argument(metavar="PLAN_OR_SPEC", help="A plan file, a spec, or a system.")],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Ends in .svg, .png, .pdf, .dot, .mmd or .html.")
    ],
    query: QueryName = None,
    view: Annotated[views.View | None, typer.Option(help="[default: plan, or for .html the whole report]")] = None,
    depth: Annotated[int | None, typer.Option(metavar="N", help="Fold what lies more than N steps in.")] = None,
    start: Annotated[int, typer.Option("--from", metavar="NODE", help="Begin at a folded part.")] = 0,
    unfold: Annotated[bool, typer.Option("--unfold", help="Draw each round of a loop, and every step.")] = False,
    words: Annotated[
        str | None, typer.Option("--property", metavar="TEXT", help="Draw the run of the property with this in it.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="FILE", help="Draw what `dylog run --json` printed.")] = None,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Draw a plan, a protocol or a run, or write an HTML report."""
    suffix, request = views.format_of(output), views.Request(query, view, depth, start, words, timeout, unfold)
    if run is not None and (view or unfold or request.is_partial):
        raise DylogError("--run draws a sequence diagram, so it goes with none of --view, --unfold, --depth and --from")
    try:
        with watched(f"loading {subject}"):
            loaded = planfile.read(subject) if planfile.looks_like_plan(subject) else open_spec(subject)
        theory, draw = loaded.theory if isinstance(loaded, Plan) else loaded, partial(views.draw, loaded)
    except IsSystem as system:
        if run is not None:
            raise
        roles = open_roles(system)
        theory, draw = roles[0], partial(views.draw_system, roles)
    if run is not None:
        recording = _recording(run)
        data = views.encode(sequence_diagram.recorded(theory, recording.trace, recording.status), suffix)
    else:
        try:
            data = with_progress("drawing", lambda: draw(suffix, request))
        except NothingToShow as nothing:
            console.print_diagnostics(*nothing.diagnostics)
            return console.status_of([nothing.answer])
    saving.write(output, data, [subject])
    console.print_err(f"wrote {output}")
    return Status.OK


def _recording(path: str) -> _Recording:
    try:
        return msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"), type=_Recording)
    except ValueError as error:
        hint = "`dylog run PLAN --json > FILE` writes one"
        raise DylogError(Diagnostic(f"`{path}` is not the record of a run: {error}", hint=hint)) from None
