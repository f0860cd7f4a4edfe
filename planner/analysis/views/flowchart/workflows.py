"""A workflow's flowchart in the workflow's own terms, without the steps that only its compiled spec has."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from planner.analysis.views.flowchart.chart import Node, simplify
from planner.importers.arazzo import binding_of
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.services import services_of
from planner.model.ast.theory import Condition, Theory
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans.graph import PlanGraph

if TYPE_CHECKING:
    from planner.importers.arazzo.ir.binding import Binding
    from planner.importers.arazzo.wording import Words

FAILURES = ("stop", "give_up")


def workflow_binding(theory: Theory) -> Binding | None:
    with suppress(DylogError):  # a plan file can be drawn without the libraries that run it
        return binding_of(theory)
    return None


@lru_cache(maxsize=2)
def workflow_words(theory: Theory) -> Words | None:
    if (binding := workflow_binding(theory)) is None:
        return None
    from planner.importers.arazzo.wording import Words

    return Words(theory, binding)


def worded(theory: Theory, event: Term) -> str:
    words = workflow_words(theory)
    return (words and isinstance(event, Struct) and words.event(event)) or show(event)


def workflow_criteria(theory: Theory, plan: PlanGraph | None) -> dict[Condition, str]:
    if (words := workflow_words(theory)) is None:
        return {}
    from planner.analysis.views.workflow_conditions import criteria

    return criteria(words, plan)


def real_inputs(theory: Theory) -> list[str]:
    """Without the input that a compiled workflow has for an output with no value."""
    unset = binding.format.unset if (binding := workflow_binding(theory)) else None
    return [name for name in theory.inputs if name != unset]


def request_line(theory: Theory, message: Struct) -> str:
    """The method and the path of a message that is an HTTP request."""
    if (binding := workflow_binding(theory)) and (call := binding.http_calls.get(message.name)):
        paths = [part.data[0] for part in Expr.from_json(call.request.value).inside() if part.op == "target"]
        return " ".join([call.method, *paths[:1]])
    services = services_of(theory)
    receiver = services.get(show(message.args[1]))
    operations = [each.operations.get(message.name) for each in ([receiver] if receiver else services.values())]
    lines = {f"{operation.method.upper()} {operation.path}" for operation in operations if operation}
    return lines.pop() if len(lines) == 1 else ""


def in_workflow_terms(nodes: list[Node], words: Words) -> list[Node]:
    for node in nodes:
        if node.kind == "let":
            _pass_through(node)
        if node.event is None or any(link.breaks for link in node.links):
            continue
        term = node.event.term
        if term.name in (*FAILURES, "finish") and all(x.target.kind in ("end", "short") for x in node.links):
            node.kind = "end" if term.name == "finish" else "failed"
            node.subjects = ("completed",) if term.name == "finish" else (words.name(term),)
            node.event, node.links, node.varying = None, [], {}
        elif words.is_bookkeeping(term):
            _pass_through(node)
    return simplify(nodes[0])


def _pass_through(node: Node) -> None:
    node.kind, node.event, node.subjects, node.steps, node.varying = "decision", None, (), [], {}
    node.links = [replace(link, event=None) for link in node.links]
