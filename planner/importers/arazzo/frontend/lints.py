"""Lints on a workflow's graph: steps that cannot be reached or left, reads that come too early, and unknown fields."""

from planner.importers.arazzo.document.catalog import Workflow
from planner.importers.arazzo.document.unknown_fields import IGNORE, is_remark
from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.arazzo.frontend import cfg as g
from planner.importers.arazzo.frontend.cfg_builder import WorkflowCfg
from planner.importers.arazzo.frontend.runtime_expressions import cell_name
from planner.importers.openapi.located_yaml import Node
from planner.language.messages import code
from planner.model.graphs import reachable


def check_control(cfg: WorkflowCfg, findings: FindingCollector) -> list[str]:
    """Gives the defects that must stop a run."""
    blocks = g.postorder(cfg.start)
    reached = {id(block.step.value) for block in blocks if block.step}
    for name, step in cfg.workflow.steps.items():
        if id(step.value) not in reached:
            findings.warn("control-flow", f"no run reaches the step {code(name)}", step["stepId"].span)
        if not step["workflowId"] and not step["successCriteria"].value:
            problem = f"the step {code(name)} has no `successCriteria`, so even a 500 counts as a success"
            findings.warn("control-flow", problem, step["stepId"].span, "add `condition: $statusCode < 300`")
    problems = []
    for block in _inescapable_loops(blocks):
        problem = f"the step {code(block.name)} leads back to itself with no way out, unless a call fails"
        findings.warn("control-flow", problem, block.span, "give the `goto` criteria, or use `retry` with `retryLimit`")
        problems.append(f"line {block.span.line}: {problem}")
    return problems


def check_order(cfg: WorkflowCfg, findings: FindingCollector) -> list[str]:
    """Gives the reads that come too early. The specification lets a runner move such a step, so anything may follow."""
    assigned, problems = g.maybe_assigned(g.postorder(cfg.start)[::-1]), []
    ever = frozenset().union(*assigned.values())
    for instance in cfg.instances:
        own = {cell_name(instance.workflow, name): name for name in instance.steps}
        workflows = [other for other in instance.workflow.document.workflows.values() if other is not instance.workflow]
        foreign = {
            cell_name(other, part): other.id for other in workflows for part in ("$inputs", "$outputs", *other.steps)
        }
        for step in [step for step in instance.steps.values() if step.entry.block in assigned]:
            before = assigned[step.entry.block] | assigned.get(step.attempt.block, frozenset())
            early = {own[cell] for cell in step.reads - before if cell in own} - {step.name}
            for name in sorted(early | {foreign[cell] for cell in step.reads - ever if cell in foreign}):
                problem = f"this step reads from {code(name)}, which cannot have run before it"
                findings.warn("control-flow", problem, step.span, "no verdict on this workflow can be `holds`")
                problems.append(f"line {step.span.line}: {problem}")
    return problems


def check_understood(cfg: WorkflowCfg, findings: FindingCollector) -> list[str]:
    """Gives what a runner may act on, though the graph has nothing for it."""
    problems = []
    for workflow in cfg.workflows:
        for field in [each for each in workflow.unknown_fields if not is_remark(each, workflow.document.root)]:
            problem = f"dylog does not know what a runner does for {code(field.name)} here"
            hint = f"no verdict on this workflow can be `holds`; if it has no effect, list it in {code(IGNORE)}"
            findings.warn("unsupported", problem, field.node.key, hint)
            problems.append(f"line {field.node.key.line}: {problem}")
        for node in _paths_outside_the_sources(workflow):
            problem = "this operation is in a description that is none of the sources"
            findings.warn("unknown-name", problem, node.span, "start it with `{$sourceDescriptions.NAME.url}`")
            problems.append(f"line {node.span.line}: {problem}")
    return problems


def _paths_outside_the_sources(workflow: Workflow) -> list[Node]:
    sources = {text for name, s in workflow.document.services.items() for text in ("", name, s.node["url"].text)}
    paths = [step["operationPath"] for step in workflow.steps.values()]
    return [
        path
        for path in paths
        if ("#" in path.text or "//" in path.text)
        and path.text.partition("#")[0] not in sources
        and not path.text.lstrip("{").startswith("$sourceDescriptions.")
    ]


def _inescapable_loops(blocks: list[g.Block]) -> list[g.Block]:
    """One step of each loop from which the workflow can neither complete nor end on purpose."""
    predecessors = g.predecessors(blocks)
    exits = [block for block in blocks if any(map(_is_exit, g.statements(block.body)))]
    can_exit = set(reachable(exits, predecessors.__getitem__))
    found: list[g.Block] = []
    reported: set[g.Block] = set()
    for block in reversed(blocks):
        if block.step and block not in can_exit and block not in reported:
            ahead = g.postorder(block)
            if not set(predecessors[block]).isdisjoint(ahead):
                found.append(block)
                reported.update(ahead)
    return found


def _is_exit(statement: g.Statement) -> bool:
    return isinstance(statement, g.Finish) or (isinstance(statement, g.Stop) and statement.explicit)
