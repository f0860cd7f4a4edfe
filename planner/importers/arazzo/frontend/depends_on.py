"""Orders workflows and steps by `dependsOn`: a depth-first topological sort that reports the place of a cycle."""

from __future__ import annotations

import json
import re

from planner.importers.arazzo.document.catalog import Service, Workflow
from planner.importers.openapi.diagnostics import import_error
from planner.importers.openapi.located_yaml import Node
from planner.language.messages import code


def prerequisites(workflow: Workflow, finished: frozenset[Workflow]) -> list[tuple[Workflow | Service, Workflow, Node]]:
    """All that `dependsOn` leads to, each once and after its own, with the workflow and the node that name it."""
    found: dict[Workflow | Service, tuple[Workflow | Service, Workflow, Node]] = {}

    def visit(owner: Workflow, path: tuple[Workflow, ...]) -> None:
        for node in owner.node["dependsOn"]:
            target = owner.catalog.workflow(owner.document, node)
            if target in path:
                raise import_error("control-flow", f"the workflow {code(node.text)} depends on itself", node.span)
            if target not in found and target not in finished:
                if isinstance(target, Workflow):
                    visit(target, (*path, target))
                found[target] = target, owner, node

    visit(workflow, (workflow,))
    return list(found.values())


def step_order(workflow: Workflow) -> list[str]:
    """As written, except that where `dependsOn` is used a step comes after those that it depends on or reads."""
    steps = workflow.steps
    if not any(step["dependsOn"] for step in steps.values()):
        return list(steps)
    order: dict[str, None] = {}

    def visit(name: str, path: tuple[str, ...]) -> None:
        step = steps[name]
        for node in step["dependsOn"]:
            if not (written := _step_name(workflow, node)).startswith("$"):
                needed = workflow.catalog.require("step", written, steps, node)
                if needed in path:
                    raise import_error("control-flow", f"the step {code(needed)} depends on itself", node.span)
                if needed not in order:
                    visit(needed, (*path, needed))
        sent = json.dumps([step[key].value for key in ("parameters", "requestBody", "correlationId")])
        for read in re.findall(r"\$steps\.([\w-]+)", sent):
            if read in steps and read not in order and read not in path and not _awaits(workflow, read, path):
                visit(read, (*path, read))
        order[name] = None

    for name in steps:
        if name not in order:
            visit(name, (name,))
    return list(order)


def _step_name(workflow: Workflow, node: Node) -> str:
    """A step of the workflow itself may be named in full too. That of another still starts with `$`."""
    return node.text.removeprefix(f"$workflows.{workflow.id}.steps.")


def _awaits(workflow: Workflow, step: str, names: tuple[str, ...]) -> bool:
    return any(_step_name(workflow, node) in names for node in workflow.steps[step]["dependsOn"])
