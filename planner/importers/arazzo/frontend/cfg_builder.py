"""From a workflow to its control-flow graph: the order of steps, nested workflows and transfers between them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from planner.importers.arazzo import limits
from planner.importers.arazzo.diagnostics import refusal
from planner.importers.arazzo.document.catalog import Service, Workflow
from planner.importers.arazzo.frontend.cfg import Assign, Block, Branch, Finish, Goto, Note, Statement, Stop
from planner.importers.arazzo.frontend.runtime_expressions import LAST_OUTPUTS, ROOT, Given, Scope, state
from planner.importers.arazzo.frontend.steps import WorkflowStep
from planner.importers.arazzo.input_leaves import Field
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.expr import NOTHING, Expr, Path
from planner.importers.arazzo.ir.tests import Decisions
from planner.importers.arazzo.located_yaml import Node
from planner.language.messages import code
from planner.model.diagnostics import Span

_LARGEST_INLINE = 20  # parts; a value that each level of nesting repeats would grow exponentially


@dataclass(eq=False)
class Caller:
    """Where a workflow goes when it ends. `waiting` holds the workflows that are under way around it."""

    done: Callable[[Expr], Statement]
    failed: Callable[[Stop], Statement]
    waiting: tuple[Workflow, ...] = ()
    via: tuple[str, ...] = ()
    finished: frozenset[Workflow] = frozenset()  # prerequisites that have run for certain
    deadlines: tuple[tuple[Expr, Statement], ...] = ()  # whether a step around it is late, and where that goes
    instances: dict[tuple[Workflow, Given], Instance] = field(default_factory=dict)


class Control:
    """Builds the graph of one workflow. Blocks are filled from a queue, so only those that can be reached exist."""

    def __init__(self, workflow: Workflow, inputs: Field) -> None:
        self.workflow, self.inputs = workflow, inputs
        self.decisions = Decisions()
        self.instances: list[Instance] = []
        self.heirs: dict[Workflow, None] = {}  # other workflows that read the run's own inputs
        self._queue: list[tuple[Block, Callable[[], Statement]]] = []
        self._steps = 0
        span = workflow.node["workflowId"].span
        caller = Caller(lambda outputs: Finish(outputs, span), lambda stop: stop)
        self.start = Block(workflow.id, span, self.enter(workflow, ROOT, caller))
        while self._queue:
            block, fill = self._queue.pop()
            block.body = fill()

    def block(self, name: str, span: Span, fill: Callable[[], Statement], step: Node | None = None) -> Goto:
        block = Block(name, span, step=step)
        self._queue.append((block, fill))
        return Goto(block)

    def fields_of(self, path: Path) -> list[str] | None:
        found = self.inputs.at(path)
        return list(found.fields) if found and found.is_closed else None

    def call(self, scope: Scope, node: Node, given: Given, caller: Caller) -> Statement:
        """Goes to the workflow that `node` names."""
        target = self.workflow.catalog.workflow(scope.workflow.document, node)
        if isinstance(target, Workflow) and target not in caller.waiting:
            return self.enter(target, given, caller)
        if isinstance(target, Service):
            problem = f"the workflow {code(node.text)} is in a document that could not be read"
        else:
            problem = f"the workflow {code(target.id)} calls itself, which is not supported"
        scope.findings.warn("unsupported", problem, node.span, "no verdict on this workflow can be `holds`")
        reason = f"line {node.span.line}: {problem}"
        anything = v.opaque(reason, *[value for _, value in given.values], *[v.INPUTS] * given.open)
        ends = Branch(
            self.decisions.test(anything),
            caller.done(anything),
            caller.failed(Stop(node.text, True, node.span)),
            node.span,
        )
        return Note("unavailable", reason, Assign({v.RESPONSE: anything, LAST_OUTPUTS: anything}, ends), node.span)

    def enter(self, workflow: Workflow, given: Given, caller: Caller) -> Statement:
        """A value that may change while the workflow runs is copied into a cell, and any other is used as it is."""
        if given.open and workflow is not self.workflow:
            self.heirs[workflow] = None
        copies = state(workflow, "$inputs")
        kept = [
            (n, v.cell(copies, n) if x.cells() or any(islice(x.inside(), _LARGEST_INLINE, None)) else x)
            for n, x in given.values
        ]
        key = workflow, Given(tuple(kept), given.open) if given.values or not given.open or self.instances else ROOT
        if key not in caller.instances:
            self._count(workflow)
            caller.instances[key] = Instance(self, Scope(*key), caller)
            self.instances.append(caller.instances[key])
        cells = {state(workflow, name, *done): NOTHING for name in workflow.steps for done in ((), ("done",))}
        cells[copies] = Scope(workflow, ROOT if key[1] is ROOT else Given(*given)).inputs()
        return Assign(cells, caller.instances[key].beginning)

    def _count(self, workflow: Workflow) -> None:
        self._steps += len(workflow.steps) + 1
        if self._steps > limits.STEPS:
            problem = f"with its nested workflows written out, this has more than {limits.STEPS:,} steps"
            raise refusal("unsupported", problem, self.workflow.node["workflowId"].span)


class Instance:
    """A workflow, for one caller and one meaning of its inputs."""

    def __init__(self, control: Control, scope: Scope, caller: Caller) -> None:
        self.control, self.scope, self.caller = control, scope, caller
        self.workflow = scope.workflow
        self.order = _ordered(self.workflow)
        self.steps = {name: WorkflowStep(self, self.workflow.steps[name]) for name in self.order}
        self._following = dict(zip(self.order, self.order[1:], strict=False))
        self.prerequisites = _prerequisites(self.workflow, caller.finished)
        self.finished = caller.finished | {w for w, _, _ in self.prerequisites if isinstance(w, Workflow)}

    def inspect(self) -> None:
        """Reads all of the workflow, so that its defects are found even where no run goes."""
        _ = self.outputs
        for step in self.steps.values():
            step.inspect()

    def inner(self, done: Statement, failed: Callable[[Stop], Statement], via: str) -> Caller:
        """For a workflow that this one waits for."""
        waiting = (*self.caller.waiting, self.workflow)
        return Caller(lambda _: done, failed, waiting, (*self.caller.via, via), self.finished, self.caller.deadlines)

    @cached_property
    def beginning(self) -> Statement:
        return self._from_prerequisite(0)

    def _from_prerequisite(self, index: int) -> Statement:
        if index == len(self.prerequisites):
            return self.steps[self.order[0]].entry if self.order else self.completion
        _, owner, node = self.prerequisites[index]

        def fill() -> Statement:
            caller = self.inner(self._from_prerequisite(index + 1), self.caller.failed, node.text)
            return self.control.call(Scope(owner, self.scope.given), node, self.scope.given, caller)

        return self.control.block(f"first {node.text.rpartition('.')[2]}", node.span, fill)

    def after(self, step: str) -> Statement:
        return self.steps[self._following[step]].entry if step in self._following else self.completion

    @cached_property
    def outputs(self) -> Expr:
        return v.record({name: self.scope.value(node) for name, node in self.workflow.node["outputs"].items()})

    def leaving(self, then: Statement) -> Statement:
        return Assign(dict.fromkeys([state(self.workflow, "$outputs"), LAST_OUTPUTS], self.outputs), then)

    @cached_property
    def completion(self) -> Statement:
        span = (self.workflow.node["outputs"] or self.workflow.node["workflowId"]).key
        return self.control.block(f"{self.workflow.id} ends", span, self._complete)

    def _complete(self) -> Statement:
        outputs = self.outputs
        return self.leaving(self.caller.done(outputs)) if self.caller.waiting else self.caller.done(outputs)

    def failure(self, stop: Stop) -> Statement:
        return self.leaving(self.caller.failed(stop)) if self.caller.waiting else self.caller.failed(stop)


def _prerequisites(
    workflow: Workflow, finished: frozenset[Workflow]
) -> list[tuple[Workflow | Service, Workflow, Node]]:
    """All that `dependsOn` leads to, each once and after its own, with the workflow and the node that name it."""
    found: dict[Workflow | Service, tuple[Workflow | Service, Workflow, Node]] = {}

    def visit(owner: Workflow, path: tuple[Workflow, ...]) -> None:
        for node in owner.node["dependsOn"]:
            target = owner.catalog.workflow(owner.document, node)
            if target in path:
                raise refusal("control-flow", f"the workflow {code(node.text)} depends on itself", node.span)
            if target not in found and target not in finished:
                if isinstance(target, Workflow):
                    visit(target, (*path, target))
                found[target] = target, owner, node

    visit(workflow, (workflow,))
    return list(found.values())


def _ordered(workflow: Workflow) -> list[str]:
    """As written, except that where `dependsOn` is used a step comes after those that it depends on or reads."""
    steps = workflow.steps
    if not any(step["dependsOn"] for step in steps.values()):
        return list(steps)
    order: dict[str, None] = {}

    def visit(name: str, path: tuple[str, ...]) -> None:
        step = steps[name]
        for node in step["dependsOn"]:
            if not node.text.startswith("$"):
                needed = workflow.catalog.require("step", node.text, steps, node)
                if needed in path:
                    raise refusal("control-flow", f"the step {code(needed)} depends on itself", node.span)
                if needed not in order:
                    visit(needed, (*path, needed))
        sent = json.dumps([step[key].value for key in ("parameters", "requestBody", "correlationId")])
        for read in re.findall(r"\$steps\.([\w-]+)", sent):
            if read in steps and read not in order and read not in path and not _awaits(steps[read], path):
                visit(read, (*path, read))
        order[name] = None

    for name in steps:
        if name not in order:
            visit(name, (name,))
    return list(order)


def _awaits(step: Node, names: tuple[str, ...]) -> bool:
    return any(node.text in names for node in step["dependsOn"])
