"""Gives the rules a call's arguments as the tool will read them, going by the schema that its framework has for it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

UNLISTED = "arguments that the schema does not name"
"""Stands in place of a call's arguments. A text fits no tool's schema, so the call is denied."""


class _Misfit(Exception):
    pass


def as_read(arguments: Any, schema: Mapping[str, Any]) -> Any:
    """With the defaults filled in. A name that the schema does not list may be an alias of one that a rule tests."""
    try:
        return _read(arguments, schema, schema.get("$defs") or schema.get("definitions") or {})
    except _Misfit:
        return UNLISTED


def _read(value: Any, schema: Any, named: Mapping[str, Any]) -> Any:
    if not isinstance(schema, Mapping) or not isinstance(value, dict | list):
        return value
    for part in [*schema.get("allOf", ()), named.get(schema.get("$ref", "").rpartition("/")[2])]:
        value = _read(value, part, named)
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        value = _read_union(value, branches, named)
    if isinstance(value, list):
        first = dict(enumerate(schema.get("prefixItems", ())))
        return [_read(item, first.get(place, schema.get("items")), named) for place, item in enumerate(value)]
    listed, others = schema.get("properties", {}), schema.get("additionalProperties")
    if listed and not (others or value.keys() <= listed.keys()):
        raise _Misfit
    fields = {name: field for name, field in listed.items() if isinstance(field, Mapping)}
    filled = {name: field["default"] for name, field in fields.items() if field.get("default") is not None} | value
    if any(field.get("const", filled[name]) != filled[name] for name, field in fields.items() if name in filled):
        raise _Misfit  # the tag of another branch of a union
    return {name: _read(part, listed.get(name, others), named) for name, part in filled.items()}


def _read_union(value: Any, branches: list[Any], named: Mapping[str, Any]) -> Any:
    """The tool may pick any branch that fits, so they must all read the value alike."""
    readings, kind = [], "object" if isinstance(value, dict) else "array"
    for branch in branches:
        with suppress(_Misfit):
            readings += [_read(value, branch, named)] if kind in branch.get("type", kind) else []
    if not readings or any(reading != readings[0] for reading in readings):
        raise _Misfit
    return readings[0]
