"""`dylog import`: writes an Arazzo workflow out as a spec, or lists the messages of a service as the start of one."""

import os
from typing import Annotated

import typer

from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Timeout
from planner.cli.watchdog import watched


def import_workflow(
    document: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="An Arazzo document, an OpenAPI description or a file of tools.", show_default=False
        ),
    ],
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="SPEC", help="Save the spec.")] = None,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    echoes: arazzo.Echoes = None,
    fresh: arazzo.Fresh = None,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Write an Arazzo workflow out as a spec, or list the messages of a service."""
    from planner.analysis import load
    from planner.analysis.output import write

    options = arazzo.import_options(workflow, sources, echoes, fresh=fresh)
    with watched(f"loading {document}"):
        spec, warnings = load.written_out(document, options, os.path.dirname(output or "") or os.curdir)
    console.print_diagnostics(*warnings)
    if output is None:
        console.print_out(spec.text.removesuffix("\n"))
    else:
        write(output, spec.text.encode(), spec.files)
        console.print_err(f"wrote {output}")
    return Status.OK
