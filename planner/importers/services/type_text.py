"""Writes the types of a service in the language's syntax. Text from a description goes in only as a quoted text."""

from __future__ import annotations

from planner.importers.openapi.schema_types import SchemaType
from planner.importers.services.catalog import snake_case, unused
from planner.model.logic.terms import quote, show_field
from planner.model.logic.types import OTHER_FIELDS

_WIDTH = 116


class TypeWriter:
    """Each named schema, and each record that stands in two places, gets one `type` statement."""

    def __init__(self, service: str, taken: set[str]) -> None:
        self._service, self._taken = service, taken
        self._written: dict[tuple[SchemaType, bool], str] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._first_place: dict[str, str] = {}  # a proof keeps the values of each name apart, so equal types share one
        self.definitions: dict[str, str] = {}

    def text(self, kind: SchemaType, is_sent: bool, place: str) -> str:
        """`place` names the type if no schema does and it is too long to write out."""
        inner = self._without_null(kind, is_sent, place)
        return f"{inner} or null" if kind.nullable and kind.kind not in ("any", "null") else inner

    def define(self, name: str, kind: SchemaType, is_sent: bool) -> None:
        """Makes sure that the type has this name, after that of the service."""
        text = self.text(kind, is_sent, name)
        if f"{self._service}_{name}" not in self.definitions:
            self._define(name, text)

    def _without_null(self, kind: SchemaType, is_sent: bool, place: str) -> str:
        if (kind, is_sent) not in self._written:
            name = snake_case(kind.name or place) + "_input" * (is_sent and bool(kind.name) and kind.is_one_way)
            text = self._definition(kind, is_sent, name)
            is_named = kind.name and (kind.values or kind.parts())
            name = name if is_named else self._first_place.setdefault(text, name)
            self._written[kind, is_sent] = self._define(name, text) if is_named or len(text) > _WIDTH // 2 else text
        return self._written[kind, is_sent]

    def _define(self, name: str, text: str) -> str:
        if (name, text) not in self._names:
            self._names[name, text] = own = unused(f"{self._service}_{name}", self._taken)
            self.definitions[own] = f"type {own} = {text}."
        return self._names[name, text]

    def _definition(self, kind: SchemaType, is_sent: bool, name: str) -> str:
        if kind.values:
            return _wrapped("[]", [quote(_valid(x)) if isinstance(x, str) else str(x) for x in kind.values])
        if kind.kind == "record":
            fields = [self._field(kind, key, is_sent, name) for key in kind.fields]
            invites_others = is_sent and kind.is_open and OTHER_FIELDS not in kind.fields
            return _wrapped("{}", fields + [f"{show_field(OTHER_FIELDS)}?: any"] * invites_others)
        if kind.item:
            item = self.text(kind.item, is_sent, f"{name}_item")
            return f"{kind.kind} of {self._define(f'{name}_item', item) if item.endswith(' or null') else item}"
        if kind.bounds == ("*", "*"):
            return "any" if kind.kind == "null" else kind.kind
        return "decimal in " * (kind.kind == "decimal") + "..".join(kind.bounds)

    def _field(self, record: SchemaType, key: str, is_sent: bool, name: str) -> str:
        kind, is_required = record.fields[key]
        if is_required:
            return f"{show_field(_valid(key))}: {self.text(kind, is_sent, f'{name} {key}')}"
        return f"{show_field(_valid(key))}?: {self._without_null(kind, is_sent, f'{name} {key}')}"


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair, which a spec cannot


def _wrapped(brackets: str, entries: list[str]) -> str:
    lines = [""]
    for entry in entries:
        if lines[-1] and len(lines[-1]) + len(entry) > _WIDTH - 4:
            lines.append("")
        lines[-1] += f"{entry}, "
    inside = "\n    ".join(map(str.rstrip, lines)).removesuffix(",")
    return brackets[0] + (f"\n    {inside}\n" if lines[1:] else inside) + brackets[1]
