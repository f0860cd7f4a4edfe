"""Translates a workflow's steps to blocks of the control-flow graph: each call, its criteria and its actions."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

from planner.importers.arazzo.document.catalog import Service, Workflow
from planner.importers.arazzo.frontend import depends_on
from planner.importers.arazzo.frontend.body_types import as_integer
from planner.importers.arazzo.frontend.cfg import (
    RETRIES,
    Assign,
    Branch,
    Call,
    CallSite,
    Goto,
    LocalAction,
    Pause,
    Statement,
    Stop,
)
from planner.importers.arazzo.frontend.criteria import criteria
from planner.importers.arazzo.frontend.requests import Destination, RequestReader, StepParameter, parameters
from planner.importers.arazzo.frontend.runtime_expressions import LAST_OUTPUTS, Arguments, Scope, cell_name
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir import predicates as p
from planner.importers.arazzo.ir.binding import KEY_CELL
from planner.importers.arazzo.ir.evaluate import NO_RESPONSE
from planner.importers.arazzo.ir.expr import NOTHING, REQUEST, RESPONSE, Expr, apply, cell, constant
from planner.importers.openapi.description import Operation
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import ABSENT, Path
from planner.language.messages import code
from planner.model.diagnostics import Span

_ANY_STATUS: p.PathCondition = {p.STATUS: p.Membership(p.STATUS, frozenset(p.STATUSES))}
_HAS_RESPONSE = p.Membership(p.STATUS, frozenset(p.STATUSES - {NO_RESPONSE}))
_IS_2XX = p.Membership(p.STATUS, frozenset(range(200, 300)))


class GraphBuilder(Protocol):
    """What a step needs of the graph that it is part of."""

    predicates: p.PredicateBuilder

    def block(self, name: str, span: Span, fill: Callable[[], Statement], step: Node | None = None) -> Goto: ...
    def call(self, scope: Scope, node: Node, arguments: Arguments, caller: CallContext) -> Statement: ...
    def fields_of(self, path: Path) -> list[str] | None: ...


@dataclass(eq=False)
class CallContext:
    """Where a workflow goes when it ends. `call_stack` holds the workflows that are under way around it."""

    done: Callable[[Expr], Statement]
    failed: Callable[[Stop], Statement]
    call_stack: tuple[Workflow, ...] = ()
    via: tuple[str, ...] = ()
    finished: frozenset[Workflow] = frozenset()  # prerequisites that have run for certain
    deadlines: tuple[tuple[Expr, Statement], ...] = ()  # whether a step around it is late, and where that goes
    instances: dict[tuple[Workflow, Arguments], WorkflowInstance] = field(default_factory=dict)


class WorkflowInstance:
    """A workflow, for one caller and one meaning of its inputs."""

    def __init__(self, cfg: GraphBuilder, scope: Scope, caller: CallContext) -> None:
        self.cfg, self.scope, self.caller = cfg, scope, caller
        self.workflow = scope.workflow
        self.order = depends_on.step_order(self.workflow)
        self.steps = {name: WorkflowStep(self, self.workflow.steps[name]) for name in self.order}
        self.owners = {cell_name(self.workflow, name): step for name, step in self.steps.items()}  # of their cells
        self._following = dict(zip(self.order, self.order[1:], strict=False))
        self.prerequisites = depends_on.prerequisites(self.workflow, caller.finished)
        self.finished = caller.finished | {w for w, _, _ in self.prerequisites if isinstance(w, Workflow)}

    def inspect(self) -> None:
        """Reads all of the workflow, so that its defects are found even where no run goes."""
        _ = self.outputs
        for step in self.steps.values():
            step.inspect()

    def nested_context(self, done: Statement, failed: Callable[[Stop], Statement], via: str) -> CallContext:
        """For a workflow that this one waits for."""
        call_stack = (*self.caller.call_stack, self.workflow)
        return CallContext(
            lambda _: done, failed, call_stack, (*self.caller.via, via), self.finished, self.caller.deadlines
        )

    @cached_property
    def entry(self) -> Statement:
        return self._from_prerequisite(0)

    def _from_prerequisite(self, index: int) -> Statement:
        if index == len(self.prerequisites):
            return self.steps[self.order[0]].entry if self.order else self.completion
        _, owner, node = self.prerequisites[index]

        def fill() -> Statement:
            caller = self.nested_context(self._from_prerequisite(index + 1), self.caller.failed, node.text)
            return self.cfg.call(Scope(owner, self.scope.arguments), node, self.scope.shared_arguments(), caller)

        return self.cfg.block(f"first {node.text.rpartition('.')[2]}", node.span, fill)

    def after(self, step: str) -> Statement:
        return self.steps[self._following[step]].entry if step in self._following else self.completion

    @cached_property
    def outputs(self) -> Expr:
        return v.record({name: self.scope.output(node) for name, node in self.workflow.node["outputs"].items()})

    def export_outputs(self, then: Statement) -> Statement:
        return Assign(dict.fromkeys([cell_name(self.workflow, "$outputs"), LAST_OUTPUTS], self.outputs), then)

    @cached_property
    def completion(self) -> Statement:
        span = (self.workflow.node["outputs"] or self.workflow.node["workflowId"]).key
        return self.cfg.block(f"{self.workflow.id} ends", span, self._complete)

    def _complete(self) -> Statement:
        outputs = self.outputs
        return self.export_outputs(self.caller.done(outputs)) if self.caller.call_stack else self.caller.done(outputs)

    def failure(self, stop: Stop) -> Statement:
        return self.export_outputs(self.caller.failed(stop)) if self.caller.call_stack else self.caller.failed(stop)


class Action(NamedTuple):
    node: Node
    kind: str
    test: p.Predicate


def _actions(workflow: Workflow, step: Node, on: str) -> list[Node]:
    """The step's own, and then those of the workflow that it does not override by name."""
    kind = f"{on.lower()}Actions"
    own, shared = [
        [workflow.catalog.component(workflow.document, node, kind) for node in nodes]
        for nodes in (step[f"on{on}"], workflow.node[kind])
    ]
    names = {action["name"].text for action in own if action["name"]}
    return own + [action for action in shared if action["name"].text not in names]


def _transfers(workflow: Workflow) -> bool:
    actions = [
        a for step in workflow.steps.values() for on in ("Success", "Failure") for a in _actions(workflow, step, on)
    ]
    return any(action["type"].value == "goto" and action["workflowId"] for action in actions)


def _input_of(parameter: StepParameter) -> Destination:
    """The workflow's own parameters may share a name, since they also go to the places of an operation."""
    return parameter.name, parameter.location if parameter.inherited else "input"


def _is_done(workflow: Workflow, step: str) -> Expr:
    return apply("compare", cell(cell_name(workflow, step, "done")), v.TRUE, data=["=="])


def _retry_limit(action: Node) -> int:
    return int(action["retryLimit"].value) if action["retryLimit"] else 1


def _written(listed: Node, action: Node | None) -> tuple[str | Span, ...]:
    """The criteria as one condition. It has places and not their text, in which a secret is yet to be masked."""
    parts: list[list[str | Span]] = []
    for node in listed:
        condition = node["condition"].find(node["condition"].text)
        if node["context"] and node["type"] and node["type"].value != "simple":
            parts.append([node["context"].span, " matches ", condition])
        else:
            parts.append(["(", condition, ")"] if "||" in condition.text else [condition])
    parts += [[f"retries < {_retry_limit(action)}"]] if action and action["type"].value == "retry" else []
    return tuple([piece for part in parts for piece in (" && ", *part)][1:])


def _cited(statement: Statement, span: Span, written: str) -> Statement:
    """With words for the jump that it leads to."""
    if isinstance(statement, Assign | Pause):
        return replace(statement, next=_cited(statement.next, span, written))
    return Goto(statement.block, span, written) if isinstance(statement, Goto) else statement


class WorkflowStep:
    def __init__(self, instance: WorkflowInstance, node: Node) -> None:
        self.instance, self.cfg, self.workflow, self.node = instance, instance.cfg, instance.workflow, node
        self.name, self.span = node["stepId"].text, node["stepId"].span
        self._key = cell_name(self.workflow, self.name, KEY_CELL)

    @cached_property
    def scope(self) -> Scope:
        named = self.node["workflowId"]
        callee = self.workflow.catalog.workflow(self.workflow.document, named) if named else None
        known = callee if isinstance(callee, Workflow) else None
        return Scope(self.workflow, self.instance.scope.arguments, self.node, known, bool(known and _transfers(known)))

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        return {name: self.scope.output(node) for name, node in self.node["outputs"].items()}

    @cached_property
    def _operations(self) -> list[tuple[Service, Operation]]:
        return [] if self.node["workflowId"] else self.workflow.catalog.operations(self.workflow.document, self.node)

    def _typed_criteria(self, nodes: Node) -> list[Expr]:
        return list(map(self._typed, criteria(self.scope, nodes)))

    def _typed(self, test: Expr) -> Expr:
        """With each integer that it compares marked as one, so that a proof can follow the comparison."""
        if test.op in ("not", "and", "or", "compare", "truth"):
            return test._replace(parts=tuple(map(self._typed, test.parts)))
        owner, read = self, test
        if test.op == "cell" and len(test.data) > 1 and (other := self.instance.owners.get(test.data[0])):
            owner, read = other, v.pick(v.record(other.outputs), test.data[1:])
        if read.op != "cell" or read.data[0] != RESPONSE or len(owner._operations) != 1:
            return test
        return as_integer(test, read.data[1:], owner._operations[0][1])

    @cached_property
    def _criteria(self) -> tuple[list[Expr], list[Expr]]:
        """Those that a response settles by itself, and the rest."""
        found = self._typed_criteria(self.node["successCriteria"])
        is_call = not self.node["workflowId"]
        own = [c for c in found if is_call and c.cells() <= {RESPONSE} and not c.has("input", "opaque", "integer")]
        return own, [criterion for criterion in found if criterion not in own]

    @cached_property
    def _success_predicates(self) -> tuple[p.Predicate, p.Predicate]:
        own, later = [self.cfg.predicates.all_of(part, self) for part in self._criteria]
        return own if self.node["workflowId"] else p.join(True, [_HAS_RESPONSE, own]), later

    @cached_property
    def actions(self) -> dict[str, list[Action]]:
        def read(node: Node) -> Action:
            if node["stepId"] and node["type"].value != "end":
                self._target(node)
            return Action(
                node, node["type"].text, self.cfg.predicates.all_of(self._typed_criteria(node["criteria"]), self)
            )

        return {on: list(map(read, _actions(self.workflow, self.node, on))) for on in ("Success", "Failure")}

    @cached_property
    def sites(self) -> list[CallSite]:
        found = []
        own, later = self._criteria
        passing = p.assume(self._success_predicates[0], _ANY_STATUS)
        statuses = passing[p.STATUS].values if passing else frozenset()
        for service, operation in self._operations:
            request = RequestReader(self.scope, service, operation, self.cfg.fields_of).read()
            call = (self.workflow, self.node, self.instance.caller.via, service, operation, request)
            found.append(CallSite(*call, apply("and", *own), statuses, bool(later), self.outputs, self.scope.parsed))
        return found

    def inspect(self) -> None:
        """Reads all of the step, so that its defects are found even if no run reaches it."""
        _ = self.actions, self.reads

    @cached_property
    def reads(self) -> set[str]:
        """The cells that its request, its outputs and its success refer to."""
        passed = dict(self._step_arguments(self.node)) if self.node["workflowId"] else {}
        values = [*self.outputs.values(), *passed.values(), *[site.request.wire for site in self.sites]]
        return apply("array", *values, *self._criteria[1]).named_cells()

    def _target(self, action: Node) -> WorkflowStep:
        steps = self.instance.steps
        return steps[self.workflow.catalog.require("step", action["stepId"].text, steps, action["stepId"])]

    def _counter(self, index: int) -> str:
        return RETRIES + cell_name(self.workflow, self.name, str(index))

    def _initial_cells(self) -> dict[str, Expr]:
        """A retry keeps the counts and the idempotency key. Any other way into the step starts them anew."""
        retries = [i for i, action in enumerate(self.actions["Failure"]) if action.kind == "retry"]
        keyed = any(KEY_CELL in site.request.wire.cells() for site in self.sites)
        return {self._counter(i): constant(0) for i in retries} | ({self._key: Expr("key")} if keyed else {})

    @cached_property
    def entry(self) -> Goto:
        return self.cfg.block(self.name, self.span, self._enter, self.node)

    def _enter(self) -> Statement:
        fresh = self._initial_cells()
        body = Assign(fresh, self.attempt) if fresh else self._perform(self._succeeded, self._failed)
        for node in reversed(list(self.node["dependsOn"])):
            stop = self.instance.failure(Stop(self.name, False, node.span))
            body = Branch(self.cfg.predicates.test(self._has_run(node)), body, stop, node.span, (node.span, " has run"))
        return body

    def _has_run(self, node: Node) -> Expr:
        match = re.fullmatch(r"\$(?:workflows|sourceDescriptions\.([^.]+))\.([^.]+)\.steps\.(.+)", node.text)
        if match is None:
            return _is_done(self.workflow, self._target_name(node))
        service = self.workflow.document.services.get(match[1] or "")
        document = self.workflow.document if match[1] is None else service and service.document
        owner = document.workflows.get(match[2]) if document else None
        if owner is not None and (owner in self.instance.finished or owner is self.workflow):
            name = owner.catalog.require("step", match[3], owner.steps, node)
            return _is_done(owner, name)
        return self.scope.warn_opaque(
            "unsupported", "this waits for a step of a workflow that has not been run", node, []
        )

    def _target_name(self, node: Node) -> str:
        return self.workflow.catalog.require("step", node.text, self.workflow.steps, node)

    @cached_property
    def attempt(self) -> Goto:
        return self.cfg.block(f"{self.name} attempt", self.span, lambda: self._perform(self._succeeded, self._failed))

    def _perform(self, succeeded: Statement, failed: Statement) -> Statement:
        own = cell_name(self.workflow, self.name)
        cells = {own: v.record(self.outputs), f"{own} done": v.TRUE}
        if self._criteria[1] or self.node["workflowId"]:
            succeeded = LocalAction("succeed", self.name, succeeded, self.span, tuple(self.sites))
        checked = self._branch(
            self._success_predicates[1],
            self._path_condition(self._success_predicates[0]),
            lambda _: succeeded,
            lambda _: failed,
        )
        success, failure = Assign(cells, checked), Assign(cells, failed)
        if self.node["workflowId"]:
            return self._check_deadlines(
                LocalAction("begin", self.name, self._call_workflow(success, failure), self.span)
            )
        calls = [self._call(site, success, failure) for site in self.sites]
        found = calls.pop()
        for i, other in enumerate(calls):
            problem = f"this operation could be that of {code(self.sites[i].service.name)} or of another source"
            hint = None if self.node["x-operation"] else "write `$sourceDescriptions.NAME.` before it"
            which = self.scope.warn_opaque("expression", problem, self.node["stepId"], [], hint=hint)
            found = Branch(self.cfg.predicates.test(which), other, found, self.span)
        return self._check_deadlines(found)

    def _check_deadlines(self, body: Statement) -> Statement:
        """A step that calls a workflow may run out of time before any step of that workflow."""
        for timed_out, gave_up in self.instance.caller.deadlines:
            body = Branch(self.cfg.predicates.test(timed_out), gave_up, body, self.span)
        return body

    def _call(self, site: CallSite, success: Statement, failure: Statement) -> Statement:
        call: Statement = Call(
            site, success if site.statuses else failure, failure, Assign({RESPONSE: NOTHING}, failure)
        )
        for reason in site.request.approximations:
            call = LocalAction("unsure", reason, call, self.span)
        return Assign({KEY_CELL: cell(self._key)}, Assign({REQUEST: site.request.view}, call))

    def _call_workflow(self, success: Statement, failure: Statement) -> Statement:
        returned = self.cfg.block(f"{self.name} returned", self.span, lambda: success)
        gave_up = self.cfg.block(f"{self.name} gave up", self.span, lambda: failure)
        caller = self.instance.nested_context(returned, lambda _: gave_up, self.name)
        if self.node["timeout"]:
            problem = "a `timeout` on a step that calls a workflow is not supported"
            timed_out = self.scope.warn_opaque("unsupported", problem, self.node["timeout"], [])
            caller.deadlines += ((timed_out, Assign({RESPONSE: NOTHING}, gave_up)),)
        if self.node["requestBody"]:
            problem = "a step that calls a workflow sends no `requestBody`"
            self.scope.findings.warn("parameter", problem, self.node["requestBody"].key, "give it `parameters`")
        callee = self.node["workflowId"]
        call = self.cfg.call(self.scope, callee, Arguments(self._step_arguments(self.node), False), caller)
        return _cited(call, self.span, f"{callee.text}, by the step {self.name}")

    def _step_arguments(self, node: Node) -> tuple[tuple[str, Expr], ...]:
        shared = self.workflow.node["parameters"] if node is self.node else None
        written = parameters(self.scope, node["parameters"], shared, _input_of)
        callee = self.workflow.catalog.workflow(self.workflow.document, node["workflowId"])
        if isinstance(callee, Workflow):
            for parameter in written:
                if not parameter.inherited and callee.inputs.fields and parameter.name not in callee.inputs.fields:
                    problem = f"the workflow {code(callee.id)} has no input {code(parameter.name)}"
                    self.scope.findings.warn("parameter", problem, parameter.node.span)
            needed = {name for name, part in callee.inputs.fields.items() if part.required and part.default is ABSENT}
            for name in sorted(needed - {parameter.name for parameter in written}) if node is self.node else ():
                problem = f"the workflow {code(callee.id)} needs the input {code(name)}"
                self.scope.findings.warn("parameter", problem, self.span, "it is given only this step's parameters")
        passed: dict[str, Expr] = {}
        for parameter in written:
            name, value = parameter.name, self.scope.value(parameter.value)
            if parameter.inherited and passed.get(name, value) != value:
                problem = f"two parameters give the input {code(name)} to the workflow that a step calls"
                value = self.scope.warn_opaque("parameter", problem, parameter.node, [passed[name], value])
            passed[name] = value
        return tuple(passed.items())

    def _action_arguments(self, action: Node) -> Arguments:
        """A workflow that an action names has this one's inputs, and any parameters over them."""
        arguments = self.scope.shared_arguments()
        return Arguments(
            tuple((dict(arguments.values) | dict(self._step_arguments(action))).items()), arguments.inherits
        )

    def _path_condition(self, test: p.Predicate) -> p.PathCondition:
        return p.assume(test, _ANY_STATUS) or _ANY_STATUS

    def _branch(
        self,
        test: p.Predicate,
        known: p.PathCondition,
        then: Callable[[p.PathCondition], Statement],
        otherwise: Callable[[p.PathCondition], Statement],
        node: Node | None = None,
    ) -> Statement:
        test = p.simplify(test, known)
        if isinstance(test, bool):
            return then(known) if test else otherwise(known)
        passes, fails = p.assume(test, known) or known, p.assume(p.negate(test), known) or known
        listed = node["criteria"] if node else self.node["successCriteria"]
        written = _written(listed, node)
        return Branch(test, then(passes), otherwise(fails), (node or listed).span, written)

    @cached_property
    def _succeeded(self) -> Statement:
        known = self._path_condition(p.join(True, self._success_predicates))
        return self._select_action("succeeded", "Success", known, lambda: self.instance.after(self.name))

    @cached_property
    def _failed(self) -> Statement:
        # With no criteria, any response is a success here, but other runners take only a 2xx for one.
        success = p.join(True, self._success_predicates) if self.node["successCriteria"].value else _IS_2XX
        known = _ANY_STATUS if self.node["workflowId"] else self._path_condition(p.negate(success))
        return self._select_action(
            "failed", "Failure", known, lambda: self.instance.failure(Stop(self.name, False, self.span))
        )

    def _select_action(self, word: str, on: str, known: p.PathCondition, default: Callable[[], Statement]) -> Statement:
        """The first action whose criteria hold is taken. A retry that is used up gives way to those after it."""
        actions = self.actions[on]

        def chain(index: int, known: p.PathCondition) -> Statement:
            if index == len(actions):
                return default()
            node, kind, test = actions[index]
            if kind == "retry":
                limit = _retry_limit(node)
                has_retries_left = p.Membership(
                    p.Scrutinee("test", apply("below", cell(self._counter(index)), data=[str(limit)])), p.YES
                )
                test = p.join(True, [test, has_retries_left if limit else False])
            target = node["stepId"].text or node["workflowId"].text or self.name
            written = f"{'the end' if kind == 'end' else target}, by the action {node['name'].text or kind}"
            return self._branch(
                test,
                known,
                lambda _: _cited(self._take_action(on, index), node.span, written),
                lambda rest: chain(index + 1, rest),
                node,
            )

        if not actions:
            return default()
        return self.cfg.block(f"{self.name} {word}", self.node[f"on{on}"].key, lambda: chain(0, known))

    def _take_action(self, on: str, index: int) -> Statement:
        node, kind, _ = self.actions[on][index]
        instance = self.instance
        if kind == "end":
            return instance.completion if on == "Success" else instance.failure(Stop(self.name, True, node.span))
        if kind == "retry":
            count = {self._counter(index): apply("increment", cell(self._counter(index)))}
            header = cell(RESPONSE, "header", "retry-after")
            seconds = apply("pause", header, data=[str(node["retryAfter"].value or 0)])
            return Pause(seconds, Assign(count, self._before_retry(node)), node.span)
        if node["stepId"]:
            return self._target(node).entry
        transfer = self.cfg.call(self.scope, node["workflowId"], self._action_arguments(node), instance.caller)
        return instance.export_outputs(transfer)

    def _before_retry(self, action: Node) -> Statement:
        """The step or workflow that a retry names runs first, and the retry follows however that ends."""
        again = self.attempt
        if action["workflowId"]:
            caller = self.instance.nested_context(again, lambda _: again, self.name)
            return self.cfg.call(self.scope, action["workflowId"], self._action_arguments(action), caller)
        if not action["stepId"] or (helper := self._target(action)) is self:
            return again
        name = f"{helper.name} for {self.name}"
        return self.cfg.block(
            name, helper.span, lambda: Assign(helper._initial_cells(), helper._perform(again, again)), helper.node
        )
