"""One step's part of the control-flow graph: its call, its criteria, and the actions that follow."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from planner.importers.arazzo.document.catalog import Workflow
from planner.importers.arazzo.frontend import depends_on
from planner.importers.arazzo.frontend.cfg import (
    RETRIES,
    Assign,
    Branch,
    Call,
    Goto,
    Note,
    Pause,
    Site,
    Statement,
    Stop,
)
from planner.importers.arazzo.frontend.criteria import criteria
from planner.importers.arazzo.frontend.requests import KEY, Place, RequestReader, Written, parameters
from planner.importers.arazzo.frontend.runtime_expressions import LAST_OUTPUTS, Given, Scope, state
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir import tests as d
from planner.importers.arazzo.ir.evaluate import NO_RESPONSE
from planner.importers.arazzo.ir.expr import NOTHING, REQUEST, RESPONSE, Expr, Path, apply, cell, constant
from planner.importers.arazzo.located_yaml import Node
from planner.language.messages import code
from planner.model.diagnostics import Span

_ANY_STATUS: d.Known = {d.STATUS: d.Among(d.STATUS, frozenset(d.STATUSES))}
_ANSWERED = d.Among(d.STATUS, frozenset(d.STATUSES - {NO_RESPONSE}))
_FINE = d.Among(d.STATUS, frozenset(range(200, 300)))


class GraphBuilder(Protocol):
    """What a step needs of the graph that it is part of."""

    decisions: d.Decisions

    def block(self, name: str, span: Span, fill: Callable[[], Statement], step: Node | None = None) -> Goto: ...
    def call(self, scope: Scope, node: Node, given: Given, caller: Caller) -> Statement: ...
    def fields_of(self, path: Path) -> list[str] | None: ...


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


class Instance:
    """A workflow, for one caller and one meaning of its inputs."""

    def __init__(self, control: GraphBuilder, scope: Scope, caller: Caller) -> None:
        self.control, self.scope, self.caller = control, scope, caller
        self.workflow = scope.workflow
        self.order = depends_on.step_order(self.workflow)
        self.steps = {name: WorkflowStep(self, self.workflow.steps[name]) for name in self.order}
        self._following = dict(zip(self.order, self.order[1:], strict=False))
        self.prerequisites = depends_on.prerequisites(self.workflow, caller.finished)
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


class Action(NamedTuple):
    node: Node
    kind: str
    test: d.Test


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


def _input_of(parameter: Written) -> Place:
    """The workflow's own parameters may share a name, since they also go to the places of an operation."""
    return parameter.name, parameter.location if parameter.inherited else "input"


class WorkflowStep:
    def __init__(self, instance: Instance, node: Node) -> None:
        self.instance, self.control, self.workflow, self.node = instance, instance.control, instance.workflow, node
        self.name, self.span = node["stepId"].text, node["stepId"].span
        self._key = state(self.workflow, self.name, KEY)

    @cached_property
    def scope(self) -> Scope:
        named = self.node["workflowId"]
        callee = self.workflow.catalog.workflow(self.workflow.document, named) if named else None
        known = callee if isinstance(callee, Workflow) else None
        return Scope(self.workflow, self.instance.scope.given, self.node, known, bool(known and _transfers(known)))

    @cached_property
    def outputs(self) -> dict[str, Expr]:
        return {name: self.scope.value(node) for name, node in self.node["outputs"].items()}

    @cached_property
    def _criteria(self) -> tuple[list[Expr], list[Expr]]:
        """Those that a response settles by itself, and the rest."""
        found = criteria(self.scope, self.node["successCriteria"])
        is_call = not self.node["workflowId"]
        own = [c for c in found if is_call and c.cells() <= {RESPONSE} and not c.has("input", "opaque")]
        return own, [criterion for criterion in found if criterion not in own]

    @cached_property
    def _tests(self) -> tuple[d.Test, d.Test]:
        own, later = [self.control.decisions.all_of(part, self) for part in self._criteria]
        return own if self.node["workflowId"] else d.join(True, [_ANSWERED, own]), later

    @cached_property
    def actions(self) -> dict[str, list[Action]]:
        def read(node: Node) -> Action:
            if node["stepId"] and node["type"].value != "end":
                self._target(node)
            return Action(
                node, node["type"].text, self.control.decisions.all_of(criteria(self.scope, node["criteria"]), self)
            )

        return {on: list(map(read, _actions(self.workflow, self.node, on))) for on in ("Success", "Failure")}

    @cached_property
    def sites(self) -> list[Site]:
        found = []
        own, later = self._criteria
        statuses = (d.assume(self._tests[0], _ANY_STATUS) or {d.STATUS: _ANSWERED})[d.STATUS].values
        named = [] if self.node["workflowId"] else self.workflow.catalog.operations(self.workflow.document, self.node)
        for service, operation in named:
            request = RequestReader(self.scope, service, operation, self.control.fields_of).read()
            call = (self.workflow, self.node, self.instance.caller.via, service, operation, request)
            found.append(Site(*call, apply("and", *own), statuses, bool(later), self.outputs))
        return found

    def inspect(self) -> None:
        """Reads all of the step, so that its defects are found even if no run reaches it."""
        _ = self.actions, self.reads

    @cached_property
    def reads(self) -> set[str]:
        """The cells that go into its request, its outputs and its success."""
        passed = dict(self._passed(self.node)) if self.node["workflowId"] else {}
        values = [*self.outputs.values(), *passed.values(), *[site.request.wire for site in self.sites]]
        return apply("array", *values, *self._criteria[1]).cells()

    def _target(self, action: Node) -> WorkflowStep:
        steps = self.instance.steps
        return steps[self.workflow.catalog.require("step", action["stepId"].text, steps, action["stepId"])]

    def _counter(self, index: int) -> str:
        return RETRIES + state(self.workflow, self.name, str(index))

    def _fresh(self) -> dict[str, Expr]:
        """A retry keeps the counts and the idempotency key. Any other way into the step starts them anew."""
        retries = [i for i, action in enumerate(self.actions["Failure"]) if action.kind == "retry"]
        keyed = any(KEY in site.request.wire.cells() for site in self.sites)
        return {self._counter(i): constant(0) for i in retries} | ({self._key: Expr("key")} if keyed else {})

    @cached_property
    def entry(self) -> Goto:
        return self.control.block(self.name, self.span, self._enter, self.node)

    def _enter(self) -> Statement:
        fresh = self._fresh()
        body = Assign(fresh, self.attempt) if fresh else self._perform(self._succeeded, self._failed)
        for node in reversed(list(self.node["dependsOn"])):
            stop = self.instance.failure(Stop(self.name, False, node.span))
            body = Branch(self.control.decisions.test(self._has_run(node)), body, stop, node.span)
        return body

    def _has_run(self, node: Node) -> Expr:
        match = re.fullmatch(r"\$(?:workflows|sourceDescriptions\.([^.]+))\.([^.]+)\.steps\.(.+)", node.text)
        if match is None:
            return apply("truth", cell(state(self.workflow, self._target_name(node), "done")))
        service = self.workflow.document.services.get(match[1] or "")
        document = self.workflow.document if match[1] is None else service and service.document
        owner = document.workflows.get(match[2]) if document else None
        if owner is not None and (owner in self.instance.finished or owner is self.workflow):
            return apply("truth", cell(state(owner, match[3], "done")))
        return self.scope.unsure("unsupported", "this waits for a step of a workflow that has not been run", node, [])

    def _target_name(self, node: Node) -> str:
        return self.workflow.catalog.require("step", node.text, self.workflow.steps, node)

    @cached_property
    def attempt(self) -> Goto:
        return self.control.block(
            f"{self.name} attempt", self.span, lambda: self._perform(self._succeeded, self._failed)
        )

    def _perform(self, succeeded: Statement, failed: Statement) -> Statement:
        own = state(self.workflow, self.name)
        cells = {own: v.record(self.outputs), f"{own} done": v.TRUE}
        if self._criteria[1] or self.node["workflowId"]:
            succeeded = Note("succeed", self.name, succeeded, self.span, tuple(self.sites))
        judged = self._branch(self._tests[1], self._known(self._tests[0]), lambda _: succeeded, lambda _: failed)
        success, failure = Assign(cells, judged), Assign(cells, failed)
        if self.node["workflowId"]:
            return self._unless_late(Note("begin", self.name, self._nest(success, failure), self.span))
        calls = [self._call(site, success, failure) for site in self.sites]
        found = calls.pop()
        for i, other in enumerate(calls):
            problem = f"this operation could be that of {code(self.sites[i].service.name)} or of another source"
            hint = "write `$sourceDescriptions.NAME.` before it"
            which = self.scope.unsure("expression", problem, self.node["stepId"], [], hint=hint)
            found = Branch(self.control.decisions.test(which), other, found, self.span)
        return self._unless_late(found)

    def _unless_late(self, body: Statement) -> Statement:
        """A step that calls a workflow may run out of time before any step of that workflow."""
        for late, gave_up in self.instance.caller.deadlines:
            body = Branch(self.control.decisions.test(late), gave_up, body, self.span)
        return body

    def _call(self, site: Site, success: Statement, failure: Statement) -> Statement:
        call: Statement = Call(site, success, failure, Assign({RESPONSE: NOTHING}, failure))
        for doubt in site.request.doubts:
            call = Note("unsure", doubt, call, self.span)
        return Assign({KEY: cell(self._key)}, Assign({REQUEST: site.request.view}, call))

    def _nest(self, success: Statement, failure: Statement) -> Statement:
        returned = self.control.block(f"{self.name} returned", self.span, lambda: success)
        gave_up = self.control.block(f"{self.name} gave up", self.span, lambda: failure)
        caller = self.instance.inner(returned, lambda _: gave_up, self.name)
        if self.node["timeout"]:
            problem = "a `timeout` on a step that calls a workflow is not supported"
            late = self.scope.unsure("unsupported", problem, self.node["timeout"], [])
            caller.deadlines += ((late, Assign({RESPONSE: NOTHING}, gave_up)),)
        if self.node["requestBody"]:
            problem = "a step that calls a workflow sends no `requestBody`"
            self.scope.findings.warn("parameter", problem, self.node["requestBody"].key, "give it `parameters`")
        return self.control.call(self.scope, self.node["workflowId"], Given(self._passed(self.node), False), caller)

    def _passed(self, node: Node) -> tuple[tuple[str, Expr], ...]:
        shared = self.workflow.node["parameters"] if node is self.node else None
        written = parameters(self.scope, node["parameters"], shared, _input_of)
        callee = self.workflow.catalog.workflow(self.workflow.document, node["workflowId"])
        if isinstance(callee, Workflow):
            for parameter in written:
                if not parameter.inherited and callee.inputs.fields and parameter.name not in callee.inputs.fields:
                    problem = f"the workflow {code(callee.id)} has no input {code(parameter.name)}"
                    self.scope.findings.warn("parameter", problem, parameter.node.span)
            needed = {name for name, part in callee.inputs.fields.items() if part.required and part.default is v.ABSENT}
            for name in sorted(needed - {parameter.name for parameter in written}) if node is self.node else ():
                problem = f"the workflow {code(callee.id)} needs the input {code(name)}"
                self.scope.findings.warn("parameter", problem, self.span, "it is given only this step's parameters")
        passed: dict[str, Expr] = {}
        for parameter in written:
            name, value = parameter.name, self.scope.value(parameter.value)
            if parameter.inherited and passed.get(name, value) != value:
                problem = f"two parameters give the input {code(name)} to the workflow that a step calls"
                value = self.scope.unsure("parameter", problem, parameter.node, [passed[name], value])
            passed[name] = value
        return tuple(passed.items())

    def _handed_over(self, action: Node) -> Given:
        """A workflow that an action names has this one's inputs, and any parameters over them."""
        given = self.scope.given
        return Given(tuple((dict(given.values) | dict(self._passed(action))).items()), given.open)

    def _known(self, test: d.Test) -> d.Known:
        return d.assume(test, _ANY_STATUS) or _ANY_STATUS

    def _branch(
        self,
        test: d.Test,
        known: d.Known,
        then: Callable[[d.Known], Statement],
        otherwise: Callable[[d.Known], Statement],
        node: Node | None = None,
    ) -> Statement:
        test = d.simplify(test, known)
        if isinstance(test, bool):
            return then(known) if test else otherwise(known)
        passes, fails = d.assume(test, known) or known, d.assume(d.negate(test), known) or known
        return Branch(test, then(passes), otherwise(fails), (node or self.node["successCriteria"]).span)

    @cached_property
    def _succeeded(self) -> Statement:
        known = self._known(d.join(True, self._tests))
        return self._decide("succeeded", "Success", known, lambda: self.instance.after(self.name))

    @cached_property
    def _failed(self) -> Statement:
        # With no criteria, any response is a success here, but other runners take only a 2xx for one.
        success = d.join(True, self._tests) if self.node["successCriteria"].value else _FINE
        known = _ANY_STATUS if self.node["workflowId"] else self._known(d.negate(success))
        return self._decide(
            "failed", "Failure", known, lambda: self.instance.failure(Stop(self.name, False, self.span))
        )

    def _decide(self, word: str, on: str, known: d.Known, default: Callable[[], Statement]) -> Statement:
        """The first action whose criteria hold is taken. A retry that is used up gives way to those after it."""
        actions = self.actions[on]

        def chain(index: int, known: d.Known) -> Statement:
            if index == len(actions):
                return default()
            node, kind, test = actions[index]
            if kind == "retry":
                limit = int(node["retryLimit"].value) if node["retryLimit"] else 1
                spare = d.Among(d.Subject("test", apply("below", cell(self._counter(index)), data=[str(limit)])), d.YES)
                test = d.join(True, [test, spare if limit else False])
            return self._branch(test, known, lambda _: self._act(on, index), lambda rest: chain(index + 1, rest), node)

        if not actions:
            return default()
        return self.control.block(f"{self.name} {word}", self.node[f"on{on}"].key, lambda: chain(0, known))

    def _act(self, on: str, index: int) -> Statement:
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
        transfer = self.control.call(self.scope, node["workflowId"], self._handed_over(node), instance.caller)
        return instance.leaving(transfer)

    def _before_retry(self, action: Node) -> Statement:
        """The step or workflow that a retry names runs first, and the retry follows however that ends."""
        again = self.attempt
        if action["workflowId"]:
            caller = self.instance.inner(again, lambda _: again, self.name)
            return self.control.call(self.scope, action["workflowId"], self._handed_over(action), caller)
        if not action["stepId"] or (helper := self._target(action)) is self:
            return again
        name = f"{helper.name} for {self.name}"
        return self.control.block(
            name, helper.span, lambda: Assign(helper._fresh(), helper._perform(again, again)), helper.node
        )
