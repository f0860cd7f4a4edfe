"""`dylog flows`: shows which input of an Arazzo workflow reaches which service."""

from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout
from planner.cli.watchdog import watched
from planner.importers.arazzo import require_extra


def flows(
    document: arazzo.Document,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    echoes: arazzo.Echoes = None,
    fresh: arazzo.Fresh = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Show which input of an Arazzo workflow reaches which service."""
    require_extra()
    from planner.analysis.workflow_dataflow import analyse_dataflow
    from planner.rendering.terminal.dataflow import dataflow_lines, dataflow_record

    with watched(f"analysing {document}"):
        found = analyse_dataflow(document, arazzo.import_options(workflow, sources, echoes, fresh=fresh), timeout)
    console.print_diagnostics(*found.warnings)
    if as_json:
        console.print_json(dataflow_record(found))
    else:
        console.print_out(*dataflow_lines(found))
    return Status.OK if all(flows.is_certain for flows in found.workflows) else Status.UNKNOWN
