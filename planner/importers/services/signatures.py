"""Reads one operation, webhook or tool in full: the types of its messages, and its entry in the binding."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import dataclass, field, replace

from planner.importers.openapi.description import (
    KEY_HEADER,
    TOKEN,
    Operation,
    Parameter,
    body_kind,
    json_schemas,
)
from planner.importers.openapi.parameter_styles import SEQUENCES
from planner.importers.openapi.schema_types import ANY, Field, SchemaType, TypeReaders
from planner.importers.services import binding
from planner.importers.services.catalog import Entry, Tool, snake_case, unused
from planner.language.messages import code
from planner.model.diagnostics import DylogError
from planner.model.graphs import reachable

ANY_STATUS = "100..599"
_TEXT = SchemaType("text")
_DELIVERY_HEADER = re.compile(r"(webhook|svix|event|message|delivery)-id$|-delivery$", re.IGNORECASE)


@dataclass
class Signature:
    """`replies` has the type of the body for each type of status. A webhook has only its `payload`."""

    name: str
    label: str
    payload: SchemaType
    travels_as: binding.Operation | binding.Webhook | binding.Tool
    replies: dict[str, SchemaType] = field(default_factory=dict)

    @property
    def is_incoming(self) -> bool:
        return isinstance(self.travels_as, binding.Webhook)


class SignatureReader:
    """`words` are those of the spec, which may keep a parameter's own spelling."""

    def __init__(self, types: TypeReaders, words: Set[str]) -> None:
        self._sent, self._received, self._words = types.sent, types.received, words

    def read(self, entry: Entry, name: str) -> Signature:
        if isinstance(tool := entry.declared, Tool):
            arguments = self._sent.read(*tool.arguments)
            replies = {"[ok]": self._received.read(*tool.result), "[error]": _TEXT}
            arguments = arguments if arguments.kind in ("record", "map") else SchemaType("map", item=ANY)
            return Signature(name, entry.label, arguments, binding.Tool(tool.name, _nullable(arguments)), replies)
        operation = tool[0].read(tool[1])
        if operation.gaps:
            raise DylogError(f"{code(name)} cannot be imported: {operation.gaps[0]}")
        if entry.kind == "webhook":
            body = self._received.read_any_of(json_schemas(operation.content))
            return Signature(name, entry.label, body, binding.Webhook(operation.path, _delivery_id(operation, body)))
        if not TOKEN.fullmatch(operation.method):
            raise DylogError(f"{code(name)} cannot be imported: {code(operation.method)} is no HTTP method")
        return Signature(name, entry.label, *self._request(operation), self._replies(operation))

    def _request(self, operation: Operation) -> tuple[SchemaType, binding.Operation]:
        """One record holds the parameters, the body, and any credentials that the spec itself gives."""
        bound, taken = binding.Operation(operation.method, operation.path), {binding.BODY}
        fields: dict[str, Field] = {}
        for parameter, kind in self._parameters(operation).items():
            name = unused(self._spelling(parameter.name), taken)
            fields[name] = Field(kind, parameter.required and not _is_supplied(parameter, operation))
            bound.parameters[name] = parameter.style_args
        if operation.content:
            bound.media_type = operation.media_type
            bound.encoding = operation.encoding(body_kind(bound.media_type))
            is_text = bound.encoding[0] in ("xml", "text") or (
                bound.encoding[0] in SEQUENCES and operation.request_type.kind != "list"
            )
            body = _TEXT if is_text else operation.request_type
            fields[binding.BODY], bound.nullable = Field(body, operation.needs_body), _nullable(body)
        schemes = dict.fromkeys([scheme for group in operation.security for scheme in group])
        named = {scheme: unused(self._spelling(scheme.name), taken) for scheme in schemes}
        fields |= dict.fromkeys(named.values(), Field(_TEXT))
        bound.security = [
            [binding.Credential(s.name, named[s], s.field, s.location, s.prefix) for s in group]
            for group in operation.security
        ]
        return SchemaType("record", fields=fields), bound

    def _parameters(self, operation: Operation) -> dict[Parameter, SchemaType]:
        declared = {p: self._sent.read(*schema) for p, schema in operation.schemas.items() if p.can_be_set}
        in_path = {p.name: kind for p, kind in declared.items() if p.location == "path"}
        left_out = [name for name in operation.path_variables if name not in in_path]
        declared |= {Parameter.plain(name, "path"): _TEXT for name in left_out}
        return {
            p._replace(required=p.required or p.location == "path"): replace(kind, nullable=False)
            for p, kind in declared.items()
        }

    def _spelling(self, written: str) -> str:
        return written if written in self._words and snake_case(written) not in self._words else snake_case(written)

    def _replies(self, operation: Operation) -> dict[str, SchemaType]:
        """A status wins over its class, such as `4XX`, and that over the default."""
        bodies = operation.response_types
        alike: dict[SchemaType, list[str]] = {}
        for status in sorted(bodies):
            if re.fullmatch("[1-5][0-9][0-9]", status):
                alike.setdefault(bodies[status], []).append(status)
        replies = {f"[{', '.join(statuses)}]": body for body, statuses in alike.items()}
        replies |= {f"{n}00..{n}99": bodies[f"{n}XX"] for n in range(1, 6) if f"{n}XX" in bodies}
        return replies | {ANY_STATUS: bodies.get("DEFAULT", ANY)}


def _nullable(kind: SchemaType) -> list[str]:
    inside = reachable([kind], SchemaType.parts)
    return sorted({name for record in inside for name, each in record.fields.items() if each.type.nullable})


def _is_supplied(parameter: Parameter, operation: Operation) -> bool:
    """Whether a run fills it in: an idempotency key, or a credential that is declared as a parameter too."""
    places = {(scheme.field.lower(), scheme.location) for group in operation.security for scheme in group}
    is_key = parameter.location == "header" and bool(KEY_HEADER.fullmatch(parameter.name))
    return is_key or (parameter.name.lower(), parameter.location) in places


def _delivery_id(operation: Operation, body: SchemaType) -> list[str]:
    """A bare `id` is the event's only beside a `type`. Otherwise it may be that of the thing that has changed."""
    for name, location, *_ in operation.parameters:
        if location == "header" and (_DELIVERY_HEADER.search(name) or KEY_HEADER.fullmatch(name)):
            return ["header", name]
    always = {snake_case(name): name for name, each in body.fields.items() if each.required}
    is_event = always.keys() & {"type", "event", "event_type"}
    found = [always[name] for name in ("delivery_id", "event_id", *["id"] * bool(is_event)) if name in always]
    return ["body", found[0]] if found else []
