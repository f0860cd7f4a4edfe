"""`dylog check`: reports a spec's errors and warnings."""

from typing import Annotated

import typer

from planner.analysis.load import warnings_of
from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Spec, Timeout, open_roles, open_spec
from planner.cli.several_specs import add_to_sarif, for_each_spec
from planner.cli.watchdog import watched
from planner.language.systems import IsSystem
from planner.rendering.terminal.layout import counted


@for_each_spec
def check(
    spec: Spec,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    strict: Annotated[bool, typer.Option("--strict", help="Make every breach of Arazzo's format an error.")] = False,
    sarif: arazzo.Sarif = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Report a spec's errors and warnings, and prove nothing."""
    from planner.analysis import verify

    try:
        theory = open_spec(spec, arazzo.import_options(workflow, sources, strict=strict))
        with watched(f"checking {spec}"):
            verify.check(theory)
        size, warnings = counted(len(theory.queries), "query", "queries"), theory.warnings
    except IsSystem as system:  # what a role alone could meet, its peers may never send
        roles = open_roles(system)
        size, warnings = counted(len(roles), "role"), warnings_of(roles)
    if sarif:
        add_to_sarif(spec, warnings)
        return Status.OK
    console.print_out(f"{spec}: {size}, no errors" + (f", {counted(len(warnings), 'warning')}" if warnings else ""))
    return Status.OK
