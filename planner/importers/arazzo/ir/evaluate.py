"""The interpreter of IR expressions. The runtime makes requests with it, and the importer folds constants."""

import copy
import json
import math
import operator
import re
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import parse_qsl

from planner.importers.arazzo import limits
from planner.importers.arazzo.ir.expr import Expr, is_constant, value_of
from planner.importers.openapi import parameter_styles
from planner.importers.openapi.pointers import ABSENT, Json, Path, descend, is_index
from planner.importers.openapi.retry_after import seconds_to_wait

OTHER = "other"
NO_RESPONSE = 0
FALSY = (False, None, 0, "")
_NUMERIC = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,4})?")
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
VARYING = ("input", "cell", "opaque", "key", "server", "length")
"""The operations whose value only a run can give. Runners differ on a `length`, so a proof leaves it open."""
REQUIRED = "required"
"""Follows the bounds of an `integer` that may not be missing."""


class BreaksSchema(parameter_styles.Unsendable):
    """A field of a response is not what the spec takes it for."""


def evaluate(expr: Expr, read: Callable[[Expr], Json]) -> Json:
    """`read` gives each input, cell and server. Raises Unsendable for a value that cannot stay data."""
    if is_constant(expr):
        return value_of(expr)
    if expr.op in ("input", "cell", "server"):
        return read(expr)
    return OPERATIONS[expr.op](expr.data, *[evaluate(part, read) for part in expr.parts])


def number(value: Json) -> Decimal | None:
    """A number, or a string that spells one."""
    is_number = type(value) is int or (type(value) is float and math.isfinite(value))
    return Decimal(str(value)) if is_number or (isinstance(value, str) and _NUMERIC.fullmatch(value)) else None


def comparable(value: Json) -> object:
    """The same for any two values that are `_equal`, and also for two strings that spell one number."""
    if (amount := number(value)) is not None:
        return "number", amount
    if isinstance(value, dict):
        return frozenset([(key, comparable(item)) for key, item in value.items()])
    if isinstance(value, list):
        return "list", *map(comparable, value)
    if isinstance(value, str):
        return value.casefold()
    return None if value is ABSENT else value


def _equal(left: Json, right: Json) -> bool:
    """`==` ignores case. It reads a string as a number only beside a number, so '1.1' is not '1.10'."""
    if isinstance(left, str) and isinstance(right, str):
        return left.casefold() == right.casefold()
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return comparable(left) == comparable(right)


def _compare(data: Path, left: Json, right: Json) -> bool:
    if data[0] == "==":
        return _equal(left, right)
    a, b = number(left), number(right)
    if a is not None and b is not None:
        return bool(_ORDER[data[0]](a, b))
    return isinstance(left, str) and isinstance(right, str) and _ORDER[data[0]](left.casefold(), right.casefold())


def _matches(_: Path, context: Json, pattern: str) -> bool:
    import regex

    try:
        text = context.decode(errors="replace") if isinstance(context, bytes) else parameter_styles.as_text(context)
        return context not in (None, ABSENT) and bool(regex.search(pattern, text, timeout=limits.REGEX_SECONDS))
    except (regex.error, TimeoutError):
        return False


def _nodes(context: Json, query: str) -> list[Any]:
    import jsonpath_rfc9535 as jsonpath

    try:
        return [] if context in (None, ABSENT) else list(jsonpath.find(query, context))
    except jsonpath.JSONPathError:
        return []


def _select(_: Path, context: Json, query: str) -> Json:
    found = [node.value for node in _nodes(context, query)]
    if len(found) > 1:
        return found
    return found[0] if found else ABSENT


def put(base: Json, path: Path, value: Json) -> Json:
    """A copy with the value in place. Objects on the way are made as needed."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(base, list) and (key == "-" or is_index(key)):
        i = len(base) if key == "-" else int(key)
        return _array((), *base[:i], put(descend(base, (key,)), rest, value), *base[i + 1 :])
    fields = (base if isinstance(base, dict) else {}) | {key: put(descend(base, (key,)), rest, value)}
    return _object(tuple(fields), *fields.values())


def _put_all(_: Path, base: Json, query: str, value: Json) -> Json:
    for node in _nodes(base, query):
        base = put(base, tuple(map(str, node.location)), copy.deepcopy(value))
    return base


def _object(keys: Path, *values: Json) -> Json:
    return {key: value for key, value in zip(keys, values, strict=True) if value is not ABSENT}


def _array(_: Path, *values: Json) -> Json:
    return [None if value is ABSENT else value for value in values]


def _pause(data: Path, retry_after: Json) -> int:
    """Whole seconds. A Retry-After header, in seconds or as a date, overrules the action's own delay."""
    asked = seconds_to_wait(retry_after) if isinstance(retry_after, str) else None
    seconds = float(data[0]) if asked is None else asked
    return min(max(math.ceil(seconds), 0), limits.PAUSE_SECONDS)


def _integer(data: Path, value: Json) -> Json:
    if value is ABSENT and REQUIRED not in data:
        return value
    low, high = data[:2]
    if type(value) is not int and not (type(value) is float and value.is_integer()):
        raise BreaksSchema("the response lacks an integer where its schema has one")
    if (low != "*" and value < int(low)) or (high != "*" and value > int(high)):
        raise BreaksSchema("an integer in the response is outside the bounds of its schema")
    return int(value)


def _which(literals: Path, value: Json) -> str:
    """Which of these JSON texts the value equals."""
    return next((text for text in literals if comparable(json.loads(text)) == comparable(value)), OTHER)


OPERATIONS: dict[str, Any] = {
    "object": _object,
    "array": _array,
    "overlay": lambda _, base, fields: (base if isinstance(base, dict) else {}) | fields,
    "fields": lambda _, query: dict(parse_qsl(parameter_styles.as_text(query), keep_blank_values=True)),
    "pick": lambda path, value: descend(value, path),
    "length": lambda _, value: len(value) if isinstance(value, list | str) else descend(value, ("length",)),
    "default": lambda _, *values: next((value for value in values if value is not ABSENT), ABSENT),
    "replace": lambda path, base, value: put(base, path, value),
    "replace all": _put_all,
    "select": _select,
    "join": lambda _, *values: "".join(map(parameter_styles.as_text, values)),
    "string": lambda _, value: value if value is ABSENT else parameter_styles.as_text(value),
    "escape": lambda data, value: parameter_styles.escape(data[0], value),
    "styled": parameter_styles.styled,
    "querystring": parameter_styles.querystring,
    "list": lambda data, *values: data[0].join([value for value in values if value is not ABSENT]) or ABSENT,
    "credential": parameter_styles.credential,
    "body": parameter_styles.body,
    "status": lambda _, value: value if type(value) is int else NO_RESPONSE,
    "test": lambda _, value: value,
    "target": parameter_styles.target,
    "compare": _compare,
    "truth": lambda _, value: value is not ABSENT and value not in FALSY,
    "not": lambda _, value: not value,
    "and": lambda _, *values: all(values),
    "or": lambda _, *values: any(values),
    "regex": _matches,
    "jsonpath": lambda _, context, query: bool(_nodes(context, query)),
    "wrap": lambda _, value: value if value in (None, ABSENT) else [value],
    "which": _which,
    "pause": _pause,
    "integer": _integer,
    "below": lambda data, count: count < int(data[0]),
    "increment": lambda _, count: count + 1,
    "key": lambda _: str(uuid.uuid4()),
}
