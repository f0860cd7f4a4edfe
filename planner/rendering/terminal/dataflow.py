"""Where a workflow's data goes, as tables and as JSON data."""

from collections.abc import Sequence

from planner.analysis.workflow_dataflow import DataflowReport, Flow, Output, WorkflowFlows
from planner.rendering.json import Record, diagnostic_record
from planner.rendering.terminal.layout import escape_controls, indented, pad, width

_STEPS = 4  # shown in one row


def dataflow_lines(report: DataflowReport) -> list[str]:
    lines = [line for flows in report.workflows for line in (*_workflow_lines(flows), "")]
    return [*lines, "This rests on:", *[f"  - {item.message}" for item in report.assumptions]]


def _workflow_lines(flows: WorkflowFlows) -> list[str]:
    no_inputs = [] if flows.unknown else ["No input is sent."]
    parts = [_table("input", flows.inputs) if flows.inputs else no_inputs]
    parts.append(_table("output", flows.outputs) if flows.outputs else [])
    kept = (("Only steers decisions", flows.steering), ("Never sent", flows.unsent))
    parts.append([f"{heading}: {', '.join(names)}" for heading, names in kept if names])
    doubts = dict.fromkeys([flow.doubt for flow in (*flows.inputs, *flows.outputs) if flow.doubt])
    parts.append([f"unknown whether what is marked `?` is sent: {doubt}" for doubt in doubts])
    parts.append([f"unknown whether more is sent: {flows.unknown}"] if flows.unknown else [])
    lines = [line for part in parts if part for line in ("", *part)]
    return [f"workflow {flows.id}", *indented(lines[1:], 2)]


def _table(heading: str, flows: Sequence[Flow]) -> list[str]:
    rows = [(heading, "reaches", "operation", "by step")]
    for previous, flow in zip((None, *flows), flows, strict=False):
        what = f"{flow.what.name} ({flow.what.source})" if isinstance(flow.what, Output) else flow.what
        steps = list(flow.steps)
        if len(steps) > _STEPS:
            steps[_STEPS:] = [f"{len(steps) - _STEPS} more"]
        remark = (" (echoed)" if flow.echoed else "") + (" ?" if flow.doubt else "")
        first = "" if previous and previous.what == flow.what else what
        rows.append((first, flow.source, flow.operation, ", ".join(steps) + remark))
    cells = [[escape_controls(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(pad, row, widths)).rstrip() for row in cells]


def dataflow_record(report: DataflowReport) -> Record:
    return {
        "workflows": [_workflow_record(flows) for flows in report.workflows],
        "assumptions": [diagnostic_record(item) for item in report.assumptions],
        "warnings": [diagnostic_record(warning) for warning in report.warnings],
    }


def _workflow_record(flows: WorkflowFlows) -> Record:
    return {
        "id": flows.id,
        "flows": [_flow_record(flow) for flow in flows.inputs],
        "outputs": [_flow_record(flow) for flow in flows.outputs],
        "steering": flows.steering,
        "unsent": flows.unsent,
    } | ({"unknown": flows.unknown} if flows.unknown else {})


def _flow_record(flow: Flow) -> Record:
    what = flow.what
    record: Record = {"output": what.name, "from": what.source} if isinstance(what, Output) else {"input": what}
    record |= {"source": flow.source, "operation": flow.operation, "steps": flow.steps, "lines": flow.lines}
    return record | ({"echoed": True} if flow.echoed else {}) | ({"unknown": flow.doubt} if flow.doubt else {})
