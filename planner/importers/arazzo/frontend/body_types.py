"""What the schemas of an operation mean for a workflow: which fields are integers, and which names are misspelt.

A field that every response which declares it types as an integer is read through the operation `integer`. A run takes a
response in which it is something else for one that cannot be read, so the step fails, and a proof covers that.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import reduce

from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.arazzo.frontend.cfg import CallSite
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.openapi.description import Operation
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import Path
from planner.importers.openapi.schema_types import SchemaType, join
from planner.language.messages import code, suggest
from planner.model.diagnostics import Span


def as_integer(read: Expr, field: Path, operation: Operation) -> Expr:
    """`read` gives that field of the operation's response. It stays as it is unless that is an integer."""
    if field[:1] != ("body",):
        return read
    declared = [kind for body in operation.response_types.values() if (kind := body.at(field[1:]))]
    kind = reduce(join, declared) if declared else None
    return v.apply("integer", read, data=kind.bounds) if kind and kind.kind == "int" and not kind.nullable else read


def is_required(field: Path, site: CallSite) -> bool:
    """Whether each response that can be a success must have the field."""
    types = site.operation.response_types
    keys = {next((key for key in (str(n), f"{str(n)[0]}XX") if key in types), "DEFAULT") for n in site.statuses}
    return all(key in types and types[key].requires(field[1:]) for key in keys)


def check_names(site: CallSite, read: Iterable[Path], findings: FindingCollector) -> None:
    """Warns of each field of the payload, and each that is `read` of the response, which the schemas lack.

    Also of each field that they require and the payload lacks.
    """
    operation, owner = site.operation, code(site.operation.name)
    for path in _written(v.pick(site.request.view, ("body",)), ()):
        if (lacking := operation.request_type.lacks(path)) and (span := _place(lacking[0], site.step["requestBody"])):
            findings.warn("parameter", f"the body of {owner} has no field {code(lacking[0])}", span, _hint(*lacking))
    for path, name in _missing(v.pick(site.request.view, ("body",)), operation.request_type, ()):
        problem = f"the body of {owner} needs the field {code('.'.join([*path, name]))}"
        findings.warn("parameter", problem, site.step["requestBody"].key)
    outputs = v.response_fields(v.apply("array", *site.outputs.values()))
    bodies = [body for status, body in operation.response_types.items() if body.kind != "any" or status[0] == "2"]
    for field in [
        field for field in read if field[:1] == ("body",) and not operation.response_body.at(field[1:]).is_described
    ]:
        gaps = [gap for body in bodies if (gap := body.lacks(field[1:]))]
        if bodies and len(gaps) == len(bodies):
            name, known = max(gaps, key=lambda gap: field.index(gap[0]))
            # A criterion may well read the body of an error that the description leaves out.
            if (field in outputs or suggest(name, known)) and (span := _place(name, site.step, site.workflow.node)):
                findings.warn(
                    "unknown-name", f"no response of {owner} has the field {code(name)}", span, _hint(name, known)
                )


def _written(payload: Expr, path: Path) -> Iterator[Path]:
    yield path
    if payload.op in ("object", "array"):
        for position, part in enumerate(payload.parts):
            yield from _written(part, (*path, payload.data[position] if payload.op == "object" else str(position)))
    elif payload.op == "replace":
        yield from _written(payload.parts[0], path)
        yield from _written(payload.parts[1], (*path, *payload.data))


def _missing(payload: Expr, kind: SchemaType | None, path: Path) -> Iterator[tuple[Path, str]]:
    """The required fields that are left out of each object which the payload spells out."""
    if kind is None or payload.op not in ("object", "array"):
        return
    keys = payload.data if payload.op == "object" else tuple(map(str, range(len(payload.parts))))
    if payload.op == "object":
        yield from [(path, name) for name, field in kind.fields.items() if field.required and name not in keys]
    for key, part in zip(keys, payload.parts, strict=True):
        yield from _missing(part, kind.at((key,)), (*path, key))


def _hint(name: str, known: list[str]) -> str:
    return suggest(name, known) or f"it has {', '.join(map(code, known[:12]))}{', …' * (len(known) > 12)}"


def _place(name: str, *nodes: Node) -> Span | None:
    """Where the name first stands as a key or in a pointer."""
    word = re.escape(name)
    written = re.compile(rf"(?<=/){word}(?![\w-])|(?<=body\.){word}(?![\w-])|(?<![\w-]){word}(?=[\"']?\s*:)")
    for span in [node.span for node in nodes if node]:
        if found := written.search(span.source.text, span.start, span.end):
            return Span(span.source, *found.span())
    return None
