"""Reads a JSON Schema as a type of the language, by abstract interpretation over a lattice of types.

`allOf` is a meet, and `oneOf` and `anyOf` are joins. What no type can state, such as a `pattern` or a schema inside
itself, is left out. So a value that fits the schema fits the type, and the converse need not hold. A run checks values
against the type and not the schema, so a proof that rests on the type is true of the run.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, reduce
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import unquote

from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import Json, Path, is_index, items_of, mapping_of
from planner.importers.openapi.refs import Files, Located, Unresolved

DEPTH = 40
"""Of schemas inside one another. What lies deeper has no type."""

Kind: TypeAlias = Literal["any", "null", "bool", "int", "decimal", "text", "time", "list", "map", "record"]
_KINDS: dict[str, Kind] = {"null": "null", "boolean": "bool", "integer": "int", "number": "decimal", "string": "text"}
_SUBKINDS = ({"int", "decimal"}, {"time", "text"}, {"record", "map"})
_NARROW = ("int", "time", "record")


class Field(NamedTuple):
    type: SchemaType
    required: bool = False


@dataclass(frozen=True, eq=False)
class SchemaType:
    kind: Kind = "any"
    nullable: bool = False
    values: tuple[str | int, ...] = ()  # of an enumeration
    low: Decimal | None = None
    high: Decimal | None = None
    item: SchemaType | None = None
    fields: Mapping[str, Field] = field(default_factory=dict)
    name: str = ""  # of the schema that a reference led to
    is_open: bool = False  # its schema invites fields beyond its own
    is_adapted: bool = False  # its own schema reads otherwise in a request than in a response
    is_excused: bool = False  # a field of this type may be left out, even if it is `required`

    @cached_property
    def is_one_way(self) -> bool:
        return self.is_adapted or any(part.is_one_way for part in self.parts())

    @cached_property
    def names(self) -> frozenset[str]:
        """Of the fields inside, at any depth."""
        return frozenset(self.fields).union(*[part.names for part in self.parts()])

    def parts(self) -> list[SchemaType]:
        return [self.item] if self.item else [each.type for each in self.fields.values()]

    @property
    def bounds(self) -> tuple[str, str]:
        """As a range writes them."""
        is_empty = self.low is not None and self.high is not None and self.low > self.high
        low, high = ["*" if end is None or is_empty else format(end, "f") for end in (self.low, self.high)]
        return low, high

    def at(self, path: Path) -> SchemaType | None:
        """None where nothing is declared."""
        if not path:
            return self
        if self.item and (self.kind == "map" or is_index(path[0])):
            return self.item.at(path[1:])
        return self.fields[path[0]].type.at(path[1:]) if path[0] in self.fields else None

    def requires(self, path: Path) -> bool:
        own = self.fields.get(path[0]) if path else None
        return not self.nullable and (not path or bool(own and own.required and own.type.requires(path[1:])))

    def lacks(self, path: Path) -> tuple[str, list[str]] | None:
        """The first key that a closed record on the path does not have, and those that it has."""
        for length, key in enumerate(path):
            if (inner := self.at(path[:length])) and inner.kind == "record" and key not in inner.fields:
                return None if inner.is_open else (key, list(inner.fields))
        return None


ANY = SchemaType()


def join(a: SchemaType, b: SchemaType) -> SchemaType:
    """A type with the values of both. That of two records has the fields of both."""
    if a is b:
        return a
    if "null" in (a.kind, b.kind):
        return replace(b if a.kind == "null" else a, nullable=True)
    if a.kind != b.kind and {a.kind, b.kind} not in _SUBKINDS:
        return ANY
    kind = b.kind if a.kind in _NARROW else a.kind
    if kind == "map" and a.kind != b.kind:
        return SchemaType(kind, a.nullable or b.nullable, item=ANY)
    fields = {name: each._replace(required=False) for name, each in {**a.fields, **b.fields}.items()}
    for name in [name for name in a.fields if name in b.fields]:
        x, y = a.fields[name], b.fields[name]
        fields[name] = Field(join(x.type, y.type), x.required and y.required)
    return SchemaType(
        kind,
        a.nullable or b.nullable,
        tuple(dict.fromkeys([*a.values, *b.values])) if a.values and b.values else (),
        None if a.low is None or b.low is None else min(a.low, b.low),
        None if a.high is None or b.high is None else max(a.high, b.high),
        a.item and b.item and join(a.item, b.item),
        fields,
        is_open=a.is_open or b.is_open,
        is_adapted=a.is_adapted or b.is_adapted,
    )


def meet(a: SchemaType, b: SchemaType) -> SchemaType:
    """A type with at least the values that are of both."""
    if a is b or "any" in (a.kind, b.kind):
        return b if a.kind == "any" else a
    if a.kind != b.kind and {a.kind, b.kind} not in _SUBKINDS:
        return a
    narrow, wide = (a, b) if a.kind in _NARROW else (b, a)
    if wide.kind == "map" and narrow.kind == "record":
        return narrow
    fields = {**a.fields, **b.fields}
    for name in [name for name in a.fields if name in b.fields]:
        x, y = a.fields[name], b.fields[name]
        fields[name] = Field(meet(x.type, y.type), x.required or y.required)
    return SchemaType(
        narrow.kind,
        a.nullable and b.nullable,
        tuple([value for value in a.values if value in b.values]) or a.values or b.values,
        max([bound for bound in (a.low, b.low) if bound is not None], default=None),
        min([bound for bound in (a.high, b.high) if bound is not None], default=None),
        a.item and b.item and meet(a.item, b.item),
        fields,
        is_open=a.is_open or b.is_open,
        is_adapted=a.is_adapted or b.is_adapted,
        is_excused=a.is_excused or b.is_excused,
    )


class TypeReader:
    """Reads each schema once, for requests or for responses. `gaps` says which references could not be followed.

    A request need not have a `readOnly` field, nor a response a `writeOnly` one.
    """

    def __init__(self, files: Files, for_requests: bool) -> None:
        self._files, self._for_requests = files, for_requests
        self._known: dict[int, tuple[Json, SchemaType]] = {}  # it keeps the schema, so that its id is not used again
        self._depth = 0
        self.gaps: dict[str, None] = {}

    def read(self, schema: Json, document: Node) -> SchemaType:
        if not isinstance(schema, dict) or (self._depth >= DEPTH and id(schema) not in self._known):
            return ANY
        if id(schema) not in self._known:
            self._known[id(schema)] = schema, ANY  # until it is settled, which cuts a cycle of references
            self._depth += 1
            self._known[id(schema)] = schema, self._combined(schema, document)
            self._depth -= 1
        return self._known[id(schema)][1]

    def read_any_of(self, schemas: list[Located]) -> SchemaType:
        return reduce(join, [self.read(*schema) for schema in schemas]) if schemas else ANY

    def referred(self, reference: str, document: Node) -> SchemaType:
        """It is named after the last key of the reference, or after its file."""
        try:
            schema, own = self._files.target(reference, document)
        except Unresolved as problem:
            self.gaps[str(problem)] = None
            return ANY
        found = self.read(schema, own)
        if found.name or found.kind == "any":
            return found
        file, _, fragment = unquote(reference).partition("#")
        named = replace(found, name=(fragment or file.rpartition(".")[0]).rpartition("/")[2])
        self._known[id(schema)] = schema, named
        return named

    def _combined(self, schema: dict[str, Json], document: Node) -> SchemaType:
        parts = [self.referred(schema["$ref"], document)] if isinstance(schema.get("$ref"), str) else []
        parts += [self.read(part, document) for part in items_of(schema.get("allOf"))]
        for key in ("oneOf", "anyOf"):
            parts.append(self.read_any_of([Located(part, document) for part in items_of(schema.get(key))]))
        own = [self._own(schema, kind, document) for kind in _kinds(schema, reduce(meet, parts))]
        found = _with_required(reduce(meet, [*parts, reduce(join, own) if own else ANY]), schema)
        if schema.get("readOnly") is True or schema.get("writeOnly") is True:
            is_excused = schema.get("readOnly" if self._for_requests else "writeOnly") is True
            found = replace(found, is_adapted=True, is_excused=is_excused)
        return replace(found, nullable=True) if schema.get("nullable") is True else found

    def _own(self, schema: dict[str, Json], kind: str, document: Node) -> SchemaType:
        if kind == "object":
            return self._object(schema, document)
        if kind == "array":
            return SchemaType("list", item=ANY if "prefixItems" in schema else self.read(schema.get("items"), document))
        scalar = _KINDS.get(kind, "any")
        values = tuple([value for value in _listed(schema) if _kind_of(value) == kind])
        if scalar == "text":
            is_time = schema.get("format") == "date-time" and not values
            return SchemaType("time" if is_time else "text", values=values)
        if scalar not in ("int", "decimal"):
            return SchemaType(scalar)
        is_whole = scalar == "int"
        low, high = _bound(schema, "Minimum", is_whole, 1), _bound(schema, "Maximum", is_whole, -1)
        return SchemaType(scalar, values=values if is_whole else (), low=low, high=high)

    def _object(self, schema: dict[str, Json], document: Node) -> SchemaType:
        properties, others = mapping_of(schema.get("properties")), schema.get("additionalProperties")
        has_patterns = bool(schema.get("patternProperties"))
        if not properties and (others is not False or has_patterns):
            return SchemaType("map", item=ANY if has_patterns else self.read(others, document))
        is_open = has_patterns or others not in (None, False)
        fields = {name: Field(self.read(part, document)) for name, part in properties.items() if part is not False}
        return SchemaType("record", fields=fields, is_open=is_open, is_adapted=is_open and self._for_requests)


class TypeReaders:
    """For both directions."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.sent, self.received = TypeReader(files, for_requests=True), TypeReader(files, for_requests=False)


def _with_required(found: SchemaType, schema: dict[str, Json]) -> SchemaType:
    """`required` may name the fields of another schema that applies to the same object."""
    owners = [schema, *map(mapping_of, items_of(schema.get("allOf")))]
    names = [name for owner in owners for name in items_of(owner.get("required")) if isinstance(name, str)]
    if found.kind != "record" or not names:
        return found
    listed = {name: found.fields.get(name, Field(ANY)).type for name in names}
    required = {name: Field(kind, not kind.is_excused) for name, kind in listed.items()}
    return replace(found, fields={**found.fields, **required}, name="")


def _listed(schema: dict[str, Json]) -> list[Json]:
    return [schema["const"]] if "const" in schema else items_of(schema.get("enum"))


def _kind_of(value: Json) -> str:
    kinds = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
    return kinds.get(type(value), "null")


def _kinds(schema: dict[str, Json], besides: SchemaType) -> list[str]:
    """Those that it states, or else those that its other keywords are about. `besides` also applies to the value."""
    if "type" in schema:
        return list(map(str, items_of(schema["type"]) or [schema["type"]]))
    if listed := _listed(schema):
        return list(dict.fromkeys(map(_kind_of, listed)))
    if "properties" in schema or isinstance(schema.get("additionalProperties"), dict):
        return ["object"]
    if besides.kind in ("int", "decimal") and not besides.nullable:  # its bounds may narrow those of a reference
        return ["integer" if besides.kind == "int" else "number"]
    return ["array"] if "items" in schema else []


def _bound(schema: dict[str, Json], end: str, is_whole: bool, inward: int) -> Decimal | None:
    """`inward` is 1 for a minimum and -1 for a maximum. OpenAPI 3.0 writes an exclusive bound with a flag."""
    inclusive, exclusive = schema.get(end.lower()), schema.get(f"exclusive{end}")
    bounds = []
    for written, is_strict in ((inclusive, exclusive is True), (exclusive, True)):
        if type(written) is int or (type(written) is float and math.isfinite(written)):
            least = Decimal(str(inward * written))
            bounds.append(Decimal(math.floor(least) + 1 if is_strict else math.ceil(least)) if is_whole else least)
    if not bounds:
        return None
    return max(bounds) if inward > 0 or not max(bounds) else max(bounds).copy_negate()
