"""A workflow's flowchart in the workflow's own terms, without the steps that only its compiled spec has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from planner.analysis.views.flowchart.chart import Check, Link, Node, simplify
from planner.importers.arazzo import binding_of
from planner.importers.arazzo.ir.expr import REPLY, RESPONSE, Expr, field_name
from planner.importers.openapi.pointers import Json
from planner.importers.services import services_of
from planner.model.ast.theory import Theory
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, show

if TYPE_CHECKING:
    from planner.importers.arazzo.ir.binding import Binding

FAILURES = ("stop", "give_up")
_BOOKKEEPING = ("begin", "succeed")
_COMPARISON = re.compile(
    r'"(?:[^"\\]|\\.)*"|\b([A-Z]\w*) (=|!=|in) (true|false)?'
)  # a text is matched to be passed over


def workflow_binding(theory: Theory) -> Binding | None:
    with suppress(DylogError):  # a plan file can be drawn without the libraries that run it
        return binding_of(theory)
    return None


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


def in_workflow_terms(nodes: list[Node], binding: Binding) -> list[Node]:
    for node in nodes:
        if node.kind == "let":
            _pass_through(node)
        if node.event is None or any(link.breaks for link in node.links):
            continue
        term = node.event.term
        if term.name in (*FAILURES, "finish") and all(x.target.kind in ("end", "short") for x in node.links):
            node.kind = "end" if term.name == "finish" else "failed"
            node.subjects = ("completed",) if term.name == "finish" else (show(term.args[0]),)
            node.event, node.links, node.varying = None, [], {}
        elif term.name in _BOOKKEEPING:
            _pass_through(node)
        elif computation := binding.computations.get(term.name):
            formula = Expr.from_json(computation.formula.value)
            node.links = [_spelt_out(link, {show(term.args[-1]): formula}) for link in node.links]
            if formula.op != "test" or _criterion(formula.parts[0]):
                _pass_through(node)
    replies = {name: values for call in binding.http_calls.values() for name, values in call.replies}
    for node in [node for node in simplify(nodes[0]) if node.kind == "wait"]:
        node.links = [_spelt_out(link, _read_from(link, replies)) for link in node.links]
    return simplify(nodes[0])


def _read_from(link: Link, replies: Mapping[str, list[list[Json]]]) -> dict[str, Expr]:
    """How each variable of a reply is worked out from the response."""
    reply = link.event.term if link.event else Struct("")
    return dict(zip(map(show, reply.args[2:]), map(Expr.from_json, replies.get(reply.name, ())), strict=False))


def _pass_through(node: Node) -> None:
    node.kind, node.event, node.subjects, node.steps, node.varying = "decision", None, (), [], {}
    node.links = [replace(link, event=None) for link in node.links]


def _spelt_out(link: Link, values: Mapping[str, Expr]) -> Link:
    """In the decisions that come next, the workflow's own expression stands for each variable that holds a result."""
    copies: dict[Node, Node] = {}

    def copied(link: Link) -> Link:
        old = link.target
        if old.is_decision and old not in copies:
            copies[old] = replace(old)
            copies[old].links = list(map(copied, old.links))
        return replace(link, target=copies.get(old, old), checks=tuple([_spelt(x, values) for x in link.checks]))

    return copied(link)


def _spelt(check: Check, values: Mapping[str, Expr]) -> Check:
    def written(found: re.Match[str]) -> str:
        value = values.get(found[1])
        if value is None or value.op not in ("test", "which") or (text := _criterion(value.parts[0])) is None:
            return found[0]
        if value.op == "which":
            return text + found[0].removeprefix(found[1])
        return text if (found[2] == "=") == (found[3] == "true") else f"not ({text})"

    return check._replace(text=_COMPARISON.sub(written, check.text))


def _criterion(expr: Expr) -> str | None:
    """As a workflow writes it. None if it has a part that cannot be written so."""
    parts = [text for part in expr.parts if (text := _criterion(part)) is not None]
    match expr.op, *expr.data:
        case _ if len(parts) < len(expr.parts):
            return None
        case "compare", relation:
            return f"{parts[0]} {relation} {parts[1]}"
        case ("regex" | "jsonpath",):
            return f"{parts[0]} matches {parts[1]}"
        case ("truth" | "wrap" | "integer" | "default", *_):
            return parts[0]
        case "input", *path:
            return ".".join(["$inputs", *path])
        case "cell", cell, *path if cell in (REPLY, RESPONSE):
            return "$statusCode" if path == ["status"] else field_name("$response", tuple(path))
        case "json", written:
            return written
        case "text", written:
            return f"'{written}'"
    return None
