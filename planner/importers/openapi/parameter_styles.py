"""Serialises a value into a URL, a header or a body by OpenAPI's styles, escaped so that it stays data."""

import base64
import html
import json
import re
import string
from collections.abc import Iterator
from decimal import Decimal
from urllib.parse import quote, unquote

from planner.importers.openapi.pointers import ABSENT, Json, Path

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
# Of the reserved characters, `allowReserved` lets through only those that cannot end a value or the query.
_HARMLESS = ":/?@!$'()*,"
_RESERVED = {"query": _HARMLESS, "path": ":@!$'()*", "cookie": ":/?@!$'()*"}
_IN_COOKIE = string.punctuation.replace(";", "") + " "
_ESCAPE = re.compile(r"(%[0-9A-Fa-f]{2})")
SEQUENCES = {"json-lines": "", "json-seq": "\x1e"}
"""The kinds of body that hold a JSON value on each line, with what stands before each value."""
_LITERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|true|false|null")


class Unsendable(Exception):
    """A request cannot be made from these values. The text names the place, and never the value."""


class Missing(Unsendable):
    pass


def as_text(value: Json) -> str:
    if value is ABSENT:
        return ""
    return value if isinstance(value, str) else as_json(value)


def as_json(value: Json) -> str:
    if isinstance(value, bytes):
        raise Unsendable("a binary body can be sent only as a whole body, or as a field of a multipart form")
    if isinstance(value, dict):
        return "{" + ",".join([f"{as_json(key)}:{as_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    if isinstance(value, Decimal):
        return format(value, "f")
    return json.dumps(None if value is ABSENT else value, ensure_ascii=False)


def _quote(text: str, safe: str = "") -> str:
    return quote(text, safe, errors="replace")


def escape(kind: str, value: Json) -> str:
    """For an expression inside a template of this kind."""
    text = as_text(value)
    match kind:
        case "json":
            return as_json(value)
        case "literal":  # of JSONPath, where a header's 7 is to be the number
            return text if _LITERAL.fullmatch(text) else as_json(value)
        case "name":
            return text if re.fullmatch(r"\w+", text) else as_json(value)
        case '"':
            return as_json(text)[1:-1]
        case "'":
            return as_json(text)[1:-1].replace('\\"', '"').replace("'", "\\'")
        case "url":
            return _quote(text)
        case "query":
            return _quote(text, _HARMLESS + "=&;+%")
        case "xml":
            return html.escape(text)
    return text


def styled(data: Path, value: Json) -> Json:
    """One parameter. `data` holds its name, its location, its style and its flags."""
    name, location, style, *flags = data
    if value is ABSENT or value is None:
        return ABSENT
    explode, safe = "explode" in flags, _RESERVED.get(location, "") if "reserved" in flags else ""
    if location == "cookie":
        safe = _IN_COOKIE if style == "cookie" else safe + "=/+"
    in_name = safe.replace("=", "") if style == "cookie" else ""

    def encoded(item: Json) -> str:
        if location == "header":
            return as_text(item)
        pieces = _ESCAPE.split(as_text(item)) if "reserved" in flags else [as_text(item)]
        return "".join([piece if n % 2 else _quote(piece, safe) for n, piece in enumerate(pieces)])

    value, key = as_json(value) if style == "json" else value, _quote(name, in_name)
    if isinstance(value, dict):
        pairs = [(field if location == "header" else _quote(field, in_name), encoded(v)) for field, v in value.items()]
        items = [part for pair in pairs for part in pair]
    else:
        items = [encoded(item) for item in (value if isinstance(value, list) else [value])]
        pairs = [(key, item) for item in items]
    if location in ("query", "cookie"):
        if "nested" in flags:  # a workflow that an earlier version imported lacks it
            pairs = [(field, encoded(item)) for field, item in _bracketed(key, value)]
        elif style == "deepObject" and isinstance(value, dict):
            pairs = [(f"{key}%5B{field}%5D", item) for field, item in pairs]
        elif not explode:
            pairs = [(key, _DELIMITERS.get(style, ",").join(items))]
        return ("&" if location == "query" else "; ").join(map("=".join, pairs)) or ABSENT
    if style == "matrix":
        pairs = pairs if explode else [(key, ",".join(items))]
        return "".join([f";{field}={item}" if item else f";{field}" for field, item in pairs])
    items = list(map("=".join, pairs)) if explode and isinstance(value, dict) else items
    return "." + ("." if explode else ",").join(items) if style == "label" else ",".join(items)


def querystring(data: Path, value: Json) -> str:
    """A whole query, as OpenAPI 3.2 has it. A string is already in the query's media type.

    `data` holds its style, and then the styles of its fields, as for `body`.
    """
    if data[0] in ("json", "text"):
        return _quote(as_text(value))
    return str(body(("url", *data[1:]), value)) if isinstance(value, dict) else escape("query", value)


def _bracketed(key: str, value: Json) -> Iterator[tuple[str, Json]]:
    """OpenAPI defines one level of `deepObject`. Servers that take more read them as `a[b][0]=c`."""
    if not isinstance(value, dict | list):
        yield key, value
        return
    for field, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _bracketed(f"{key}%5B{_quote(str(field))}%5D", item)


def target(data: Path, path: dict[str, str], query: Json) -> str:
    """The part of a URL after the server, from a path template and parameters that are already styled."""

    def filled(match: re.Match[str]) -> str:
        if match[1] is None:
            return _quote(match[0], "!$&'()*+,;=:@%?")
        if not path.get(match[1]):
            raise Missing(f"the path parameter `{match[1]}` has no value")
        return path[match[1]]

    segments = [re.sub(r"\{([^{}]*)\}|[^{]+|\{", filled, segment) for segment in data[0].split("#")[0].split("/")]
    if {".", ".."} & set(map(unquote, segments)):
        raise Unsendable("a path parameter is `.` or `..`, which would name another path")
    whole = "/" + "/".join(segments).removeprefix("/")
    return whole if query in (ABSENT, "") else f"{whole}{'&' if '?' in whole else '?'}{query}"


def credential(data: Path, value: Json, *group: Json) -> Json:
    """`group` holds the credentials that must be given with this one. `data` has the word that goes before it."""
    if ABSENT in (value, *group):
        return ABSENT
    text = as_text(value)
    if data[0] == "Basic":
        text = base64.b64encode(text.encode(errors="replace")).decode()
    return f"{data[0]} {text}" if data[0] else text


def as_one_json_text(kind: str, text: str) -> str:
    """A sequence as the list of its items. Any other body stays as it is."""
    if kind not in SEQUENCES:
        return text
    return "[" + ",".join(filter(str.strip, text.split(SEQUENCES[kind] or "\n"))) + "]"


def body(data: Path, value: Json) -> Json:
    """A payload as text, by its kind. The fields of a multipart form are left for the HTTP client to frame.

    After the kind, `data` has the style of each form field that has one, in JSON.
    """
    if value is ABSENT or isinstance(value, bytes) or (data[0] == "multipart" and isinstance(value, dict)):
        return value
    if data[0] == "url" and isinstance(value, dict):
        own = {style_args[0]: tuple(style_args) for style_args in map(json.loads, data[1:])}
        fields = [
            styled(own.get(name, (name, "query", "json" if isinstance(item, dict) else "form", "explode")), item)
            for name, item in value.items()
        ]
        return "&".join([field for field in fields if field is not ABSENT])
    if data[0] in SEQUENCES and not isinstance(value, str):
        items = value if isinstance(value, list) else [value]
        return "".join([f"{SEQUENCES[data[0]]}{as_json(item)}\n" for item in items])
    return as_json(value) if data[0] == "json" else as_text(value)
