"""`dylog flows`."""

from planner.cli import arazzo_options as w
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, Timeout
from planner.importers.arazzo import require_extra


def flows(
    document: w.Document,
    workflow: w.WorkflowId = None,
    sources: w.Sources = None,
    echoes: w.Echoes = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Show which input of an Arazzo workflow reaches which service."""
    require_extra()
    from planner.analysis.workflow_dataflow import analyse_dataflow
    from planner.rendering.terminal.dataflow import dataflow_lines, dataflow_record

    found = analyse_dataflow(document, w.chosen(workflow, sources, echoes), timeout)
    console.complain(*found.warnings)
    if as_json:
        console.say_json(dataflow_record(found))
    else:
        console.say(*dataflow_lines(found))
    return Status.OK if all(flows.is_certain for flows in found.workflows) else Status.UNKNOWN
