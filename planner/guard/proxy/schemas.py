"""Compares the tools that a server offers now with those for which the policy was written."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from planner.guard.policy import Policy
from planner.importers.openapi.pointers import Json
from planner.importers.openapi.refs import Files
from planner.importers.openapi.schema_types import TypeReaders
from planner.importers.services import imported_source
from planner.importers.services.catalog import Tool, entries_of
from planner.model.diagnostics import DylogError

_PROSE = ("title", "description", "examples", "$comment", "$schema")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_VALUES = ("const", "default", "enum")


class KnownTools:
    def __init__(self, policy: Policy) -> None:
        self._tools: dict[str, Tool] = {}
        source, readers = imported_source(policy.theory.sources), TypeReaders(Files())
        for path in source.made_from if source else ():
            with suppress(DylogError):  # a file that a `$ref` has led to lists no tools
                listed = [entry.declared for entry in entries_of(readers.files.read(path), readers)]
                self._tools |= {x.name: x for x in listed if isinstance(x, Tool) and x.name in policy.tools}

    def fault(self, name: str, offered: Mapping[str, Any] | None) -> str | None:
        """Why the tool must not be called, given the server's entry for it."""
        if (known := self._tools.get(name)) is None:
            return "the policy does not know this tool"
        if offered is None:
            return "the server does not offer this tool"
        pairs = [(known.arguments.value, offered.get("inputSchema"))]
        pairs += [(known.result.value, offered.get("outputSchema"))] if self.has_typed_result(name) else []
        is_same = all(
            _essence({"type": "object"} | (a or {})) == _essence({"type": "object"} | (b or {})) for a, b in pairs
        )
        return None if is_same else "its schema has changed since the policy was written"

    def has_typed_result(self, name: str) -> bool:
        return name in self._tools and bool(self._tools[name].result.value)


def _essence(schema: Json) -> Json:
    """The schema without its prose, and without what says nothing."""
    if isinstance(schema, list):
        return [_essence(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    found: dict[str, Json] = {}
    for key, value in schema.items():
        if key in _PROSE or (key, value) in (("required", []), ("properties", {})):
            continue
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            found[key] = {name: _essence(part) for name, part in value.items()}
        elif key in ("required", "enum", "type") and isinstance(value, list):
            found[key] = sorted(value, key=repr)
        else:
            found[key] = value if key in _VALUES else _essence(value)
    return found
