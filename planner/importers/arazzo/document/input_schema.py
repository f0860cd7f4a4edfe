"""Reads the schema of a workflow's inputs: inlines its references, and splits it into leaves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from planner.importers.arazzo import limits
from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.arazzo.ir.input_leaves import Leaf
from planner.importers.openapi.diagnostics import import_error
from planner.importers.openapi.limits import NESTING
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import ABSENT, Json, Path, is_index
from planner.importers.openapi.refs import Files, Unresolved

SCHEMA_KEYWORDS = ("items", "additionalProperties", "unevaluatedProperties", "not", "if", "then", "else", "contains")
SCHEMA_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems")
SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "dependentSchemas")
_OF_THE_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
_DROPPED = ("$ref", "$id", "$anchor", "$schema", "$defs", "$dynamicRef", "description", "title", "example", "examples")
_UNCHECKABLE = {"$ref": "urn:dylog:uncheckable"}  # leads nowhere, so `run` refuses any value that comes to it


def inline_refs(schema: Node, document: Node, files: Files, findings: FindingCollector) -> Json:
    """A schema with its references written out. One that leads back into itself becomes a reference to an anchor."""
    budget = iter(range(limits.SCHEMA_PARTS))
    enclosing: dict[int, tuple[str, int]] = {}  # of each schema being copied, its anchor and how deep its value lies
    referred_to: set[str] = set()

    def copy(value: Json, document: Node, depth: int) -> Json:
        if not isinstance(value, dict):
            return value if isinstance(value, bool) else True if value is None else _UNCHECKABLE
        if id(value) in enclosing:
            anchor, its_depth = enclosing[id(value)]
            if its_depth == depth:  # it is being checked of this very value, and checking it again would never end
                return True
            referred_to.add(anchor)
            return {"$ref": f"#{anchor}"}
        if (number := next(budget, None)) is None or len(enclosing) > NESTING:
            raise import_error("format", f"these inputs expand to more than {limits.SCHEMA_PARTS:,} parts", schema.key)
        anchor = f"part{number}"
        enclosing[id(value)] = anchor, depth
        found = copy_keywords(value, document, depth)
        del enclosing[id(value)]
        return {"$anchor": anchor, "allOf": [found]} if anchor in referred_to else found

    def copy_keywords(value: dict[str, Json], document: Node, depth: int) -> Json:
        found = {key: item for key, item in value.items() if key not in _DROPPED}
        also: list[Json] = [_UNCHECKABLE] if "$dynamicRef" in value else []
        for key, item in found.items():
            inner = depth + (key not in _OF_THE_SAME_VALUE)
            if key in SCHEMA_KEYWORDS:
                found[key] = copy(item, document, inner)
            elif key in SCHEMA_LIST_KEYWORDS:
                found[key] = (
                    [copy(part, document, inner) for part in item] if isinstance(item, list) else [_UNCHECKABLE]
                )
            elif key in SCHEMA_MAP_KEYWORDS and isinstance(item, dict):
                found[key] = {name: copy(part, document, inner) for name, part in item.items()}
            elif key in SCHEMA_MAP_KEYWORDS:
                found[key] = {}
                also += [_UNCHECKABLE] if item else []
        if isinstance(value.get("$ref"), str):
            try:
                also.append(copy(*files.target(value["$ref"], document), depth))
            except Unresolved as problem:
                findings.warn("unknown-name", str(problem), schema.find(value["$ref"]))
                also.append(_UNCHECKABLE)
        if not found and len(also) == 1:
            return also[0]
        return found | {"allOf": [*also, *found.get("allOf", [])]} if also else found

    return copy(schema.value, document, 0)


@dataclass
class SchemaNode:
    """All that the schemas say of one place in the inputs."""

    fields: dict[str, SchemaNode] = field(default_factory=dict)
    item: SchemaNode | None = None
    types: set[str] = field(default_factory=set)
    typed: bool = False  # a schema that is sure to apply names the types
    nullable: bool = False  # by OpenAPI 3.0's keyword or by its default, whatever the types say
    open: bool = False
    required: bool = False
    default: Json = ABSENT

    def merge(self, schema: Json, certain: bool = True) -> None:
        """A schema that is not `certain` is one of several alternatives."""
        if not isinstance(schema, dict):
            return
        kinds = schema.get("type", [])
        self.types |= set(map(str, kinds if isinstance(kinds, list) else [kinds]))
        self.typed |= certain and bool(kinds)
        self.nullable |= schema.get("nullable") is True or schema.get("default", ABSENT) is None
        self.open |= any(schema.get(key) not in (None, False) for key in ("additionalProperties", "patternProperties"))
        if certain and self.default is ABSENT:
            self.default = schema.get("default", ABSENT)
        for name, part in schema.get("properties", {}).items():
            if part is not False:
                self.fields.setdefault(name, SchemaNode()).merge(part, certain)
        if isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
            self.item = self.item or SchemaNode()
            self.item.merge(schema["items"], certain=False)
        for key in ("allOf", "anyOf", "oneOf", "then", "else"):
            for part in schema.get(key, []) if key.endswith("Of") else [schema.get(key)]:
                self.merge(part, certain and key == "allOf")
        for name in schema["required"] if certain and isinstance(schema.get("required"), list) else ():
            self.fields.get(str(name), SchemaNode()).required = True

    @property
    def is_closed(self) -> bool:
        """An object that holds its declared fields and nothing else."""
        return bool(self.fields) and not self.open and self.types <= {"object"}

    def _has_rest(self) -> bool:
        return bool(self.fields) and (not self.is_closed or any(part._has_rest() for part in self.fields.values()))

    @property
    def _is_table(self) -> bool:
        item = self.item
        return item is not None and self.types <= {"array"} and item.is_closed and not item._has_rest()

    def at(self, path: Path) -> SchemaNode | None:
        if not path:
            return self
        return self.fields[path[0]].at(path[1:]) if path[0] in self.fields else None

    def names(self) -> set[str]:
        """Of the fields inside, at any depth."""
        parts = [*self.fields.values(), *filter(None, [self.item])]
        return set(self.fields).union(*[part.names() for part in parts])

    def undeclared(self, path: Path, is_root: bool = True) -> tuple[SchemaNode, str] | None:
        """The object that lacks a key of this path, and the key. A path may go on inside a leaf."""
        if path and self.item and self._is_table and not self.fields:
            return self.item.undeclared(path[1:], False)
        if not path or not (self.fields or is_root):
            return None
        return self.fields[path[0]].undeclared(path[1:], False) if path[0] in self.fields else (self, path[0])

    def add_undeclared(self, path: Path, is_root: bool = True) -> bool:
        """Makes a field of what a workflow reads and its schema leaves out. False if there was nothing to add."""
        if self.item and self._is_table and not self.fields:
            return self.item.add_undeclared(path[1:], False)
        if not path or (is_index(path[0]) and not self.fields and not is_root):
            return False
        is_new = path[0] not in self.fields
        if is_new and not (self.fields or is_root):
            if not self.types <= {"object"}:
                return False
            self.open = True
        return self.fields.setdefault(path[0], SchemaNode()).add_undeclared(path[1:], False) or is_new

    def leaves(self, path: tuple[str | None, ...] = (), certain: bool = True) -> Iterator[Leaf]:
        """Only a value that is `certain` to be there can have a type other than text."""
        certain = certain and (not path or (self.typed and not self.nullable))
        if self.fields or not path:
            for name, part in self.fields.items():
                given = part.required or part.default is not ABSENT
                yield from part.leaves((*path, name), certain and given and self.types <= {"object"})
            if self.open or self.types - {"object"}:
                yield Leaf(path, besides=tuple(self.fields))
        elif self.item and self._is_table:
            yield from self.item.leaves((*path, None), certain=False)
        else:
            yield Leaf(path, self._native_type() if certain else "text")

    def _native_type(self) -> Literal["text", "int", "bool"]:
        if self.types == {"integer"}:
            return "int"
        return "bool" if self.types == {"boolean"} else "text"

    def with_defaults(self, value: Json) -> Json:
        value = self.default if value is ABSENT else value
        if not isinstance(value, dict):
            return value
        filled = {name: part.with_defaults(value.get(name, ABSENT)) for name, part in self.fields.items()}
        return value | {name: item for name, item in filled.items() if item is not ABSENT}
