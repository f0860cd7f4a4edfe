"""`dylog import`."""

from typing import Annotated

import typer

from planner.cli import arazzo_options as w
from planner.cli import console
from planner.cli.console import Status


def import_workflow(
    document: w.Document,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="SPEC", help="Save the spec.")] = None,
    workflow: w.WorkflowId = None,
    sources: w.Sources = None,
    echoes: w.Echoes = None,
) -> Status:
    """Write an Arazzo workflow out as a spec."""
    from planner.analysis import load
    from planner.analysis.output import write

    theory, imported = load.imported(document, w.chosen(workflow, sources, echoes), "import")
    console.complain(*theory.warnings)
    if output is None:
        console.say(imported.source.text.removesuffix("\n"))
    else:
        write(output, imported.source.text.encode(), imported.source.files)
        console.note(f"wrote {output}")
    return Status.OK
