"""Builds a workflow's control-flow graph, and inlines each workflow that it calls, jumps to or depends on."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from planner.importers.arazzo import limits
from planner.importers.arazzo.document.catalog import Service, Workflow
from planner.importers.arazzo.document.input_schema import SchemaNode
from planner.importers.arazzo.frontend.cfg import Assign, Block, Branch, Finish, Goto, LocalAction, Statement, Stop
from planner.importers.arazzo.frontend.runtime_expressions import LAST_OUTPUTS, ROOT, Arguments, Scope, cell_name
from planner.importers.arazzo.frontend.steps import CallContext, WorkflowInstance
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.expr import NOTHING, Expr
from planner.importers.arazzo.ir.predicates import PredicateBuilder
from planner.importers.openapi.diagnostics import import_error
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import Path
from planner.language.messages import code
from planner.model.diagnostics import Span

_LARGEST_INLINE = 20  # parts; a value that each level of nesting repeats would grow exponentially


class WorkflowCfg:
    """Builds the graph of one workflow. Blocks are filled from a queue, so only those that can be reached exist."""

    def __init__(self, workflow: Workflow, inputs: SchemaNode) -> None:
        self.workflow, self.inputs = workflow, inputs
        self.predicates = PredicateBuilder()
        self.instances: list[WorkflowInstance] = []
        self.input_sharers: dict[Workflow, None] = {}  # other workflows that read the run's own inputs
        self._queue: list[tuple[Block, Callable[[], Statement]]] = []
        self._steps = 0
        span = workflow.node["workflowId"].span
        caller = CallContext(lambda outputs: Finish(outputs, span), lambda stop: stop)
        self.start = Block(workflow.id, span, self.enter(workflow, ROOT, caller))
        while self._queue:
            block, fill = self._queue.pop()
            block.body = fill()

    @property
    def workflows(self) -> list[Workflow]:
        """All that a run may enter."""
        return list(dict.fromkeys([instance.workflow for instance in self.instances]))

    def block(self, name: str, span: Span, fill: Callable[[], Statement], step: Node | None = None) -> Goto:
        block = Block(name, span, step=step)
        self._queue.append((block, fill))
        return Goto(block)

    def fields_of(self, path: Path) -> list[str] | None:
        found = self.inputs.at(path)
        return list(found.fields) if found and found.is_closed else None

    def call(self, scope: Scope, node: Node, arguments: Arguments, caller: CallContext) -> Statement:
        """Goes to the workflow that `node` names."""
        target = self.workflow.catalog.workflow(scope.workflow.document, node)
        if isinstance(target, Workflow) and target not in caller.call_stack:
            return self.enter(target, arguments, caller)
        if isinstance(target, Service):
            problem = f"the workflow {code(node.text)} is in a document that could not be read"
        else:
            problem = f"the workflow {code(target.id)} calls itself, which is not supported"
        scope.findings.warn("unsupported", problem, node.span, "no verdict on this workflow can be `holds`")
        reason = f"line {node.span.line}: {problem}"
        unknown = v.opaque(reason, *arguments.readable())
        outcome = Branch(
            self.predicates.test(unknown),
            caller.done(unknown),
            caller.failed(Stop(node.text, True, node.span)),
            node.span,
        )
        return LocalAction(
            "unavailable", reason, Assign({v.RESPONSE: unknown, LAST_OUTPUTS: unknown}, outcome), node.span
        )

    def enter(self, workflow: Workflow, arguments: Arguments, caller: CallContext) -> Statement:
        """A value that may change while the workflow runs is copied into a cell, and any other is used as it is."""
        if arguments.inherits and workflow is not self.workflow:
            self.input_sharers[workflow] = None
        copies = cell_name(workflow, "$inputs")
        kept = [(name, value if _can_inline(value) else v.cell(copies, name)) for name, value in arguments.values]
        is_root = arguments.inherits and not arguments.values and not self.instances
        key = workflow, ROOT if is_root else Arguments(tuple(kept), arguments.inherits)
        if key not in caller.instances:
            self._count_steps(workflow)
            caller.instances[key] = WorkflowInstance(self, Scope(*key), caller)
            self.instances.append(caller.instances[key])
        cells = {cell_name(workflow, name, *done): NOTHING for name in workflow.steps for done in ((), ("done",))}
        cells[copies] = Scope(workflow, ROOT if is_root else Arguments(*arguments)).inputs()
        return Assign(cells, caller.instances[key].entry)

    def _count_steps(self, workflow: Workflow) -> None:
        self._steps += len(workflow.steps) + 1
        if self._steps > limits.STEPS:
            problem = f"with its nested workflows written out, this has more than {limits.STEPS:,} steps"
            raise import_error("unsupported", problem, self.workflow.node["workflowId"].span)


def _can_inline(value: Expr) -> bool:
    is_large = any(islice(value.inside(), _LARGEST_INLINE, None))
    return not value.cells() and not is_large
