"""`dylog import`: writes an Arazzo workflow out as a spec."""

from typing import Annotated

import typer

from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.console import Status


def import_workflow(
    document: arazzo.Document,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="SPEC", help="Save the spec.")] = None,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    echoes: arazzo.Echoes = None,
    fresh: arazzo.Fresh = None,
) -> Status:
    """Write an Arazzo workflow out as a spec."""
    from planner.analysis import load
    from planner.analysis.output import write

    theory, imported = load.imported(document, arazzo.import_options(workflow, sources, echoes, fresh=fresh), "import")
    console.print_diagnostics(*theory.warnings)
    if output is None:
        console.print_out(imported.source.text.removesuffix("\n"))
    else:
        write(output, imported.source.text.encode(), imported.source.files)
        console.print_err(f"wrote {output}")
    return Status.OK
