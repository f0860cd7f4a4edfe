"""`dylog check`: reports a spec's errors and warnings."""

from typing import Annotated

import typer

from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import Spec, open_spec
from planner.rendering.terminal.layout import counted


def check(
    spec: Spec,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make every breach of Arazzo's format an error.")] = False,
    sarif: arazzo.Sarif = False,
) -> Status:
    """Report a spec's errors and warnings, and prove nothing."""
    from planner.analysis import verify

    with arazzo.errors_as_sarif(spec, sarif):
        theory = open_spec(spec, arazzo.import_options(workflow, sources, strict=strict))
        verify.check(theory)
    if sarif:
        arazzo.print_sarif(spec, theory.warnings)
        return Status.OK
    found = f"{counted(len(theory.queries), 'query', 'queries')}, no errors"
    console.print_out(f"{spec}: {found}" + (f", {counted(len(theory.warnings), 'warning')}" if theory.warnings else ""))
    return Status.OK
