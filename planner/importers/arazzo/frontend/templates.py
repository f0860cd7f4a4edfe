"""Builds the value of a text with embedded expressions: plain text, JSON, or a JSONPath query.

A template comes as *pieces*: its own text, with the parsed expressions between.
"""

from __future__ import annotations

import json
import re
from typing import Any

from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.expr import Expr, apply, constant
from planner.importers.openapi.pointers import Json, Path

_SINGLE_KEY = re.compile(r"""\s*(?:\.[^\s.\[]+|\[\s*(?:[0-9]+|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s*\])""")


def _as_expr(piece: str | Expr) -> Expr:
    return constant(piece) if isinstance(piece, str) else piece


def joined(pieces: list[str | Expr], escape: str | None = None) -> Expr:
    if all(isinstance(piece, str) for piece in pieces):
        return constant("".join(map(str, pieces)))
    if escape:
        pieces = [piece if isinstance(piece, str) else apply("escape", piece, data=[escape]) for piece in pieces]
    parts = [_as_expr(piece) for piece in pieces]
    return apply("join" if len(parts) > 1 else "string", *parts)


def _open_quote(text: str, quote: str, quotes: str) -> str:
    """The quote that is open after the text, given the one that was open before it."""
    for token in re.findall(r"\\.|[\"']", text):
        if token in quotes and quote in ("", token):
            quote = "" if quote else token
    return quote


def quoted(pieces: list[str | Expr], is_query: bool = False) -> Expr:
    """A template in JSON or JSONPath: inside quotes a value is escaped, and elsewhere it is one literal or name."""
    if all(isinstance(piece, str) for piece in pieces):
        return joined(pieces)
    parts, quote, bare = [], "", "literal" if is_query else "json"
    for piece in pieces:
        if isinstance(piece, str):
            quote = _open_quote(piece, quote, "\"'" if is_query else '"')
            bare = ("name" if piece.endswith(".") else "literal") if is_query else "json"
        parts.append(constant(piece) if isinstance(piece, str) else apply("escape", piece, data=[quote or bare]))
    return apply("join", *parts)


def json_template(pieces: list[str | Expr]) -> Expr | None:
    """The JSON value that a template spells, if it spells one whatever its expressions give."""
    inside, alone = "\udbf0", "\udbf1"  # lone surrogates, which no document holds
    text, quote = "", ""
    for i, piece in enumerate(pieces):
        if isinstance(piece, str):
            quote = _open_quote(piece, quote, '"')
            text += piece
        else:
            text += f"{inside}{i}{inside}" if quote else f'"{alone}{i}"'

    def convert(value: Json) -> Expr:
        if isinstance(value, dict):
            if any(inside in key or alone in key for key in value):
                raise ValueError("an expression in a key")
            return v.record({key: convert(item) for key, item in value.items()})
        if isinstance(value, list):
            return apply("array", *map(convert, value))
        if not isinstance(value, str):
            return constant(value)
        if value.startswith(alone):
            return apply("default", _as_expr(pieces[int(value[1:])]), constant(None))
        return joined([pieces[int(part)] if i % 2 else part for i, part in enumerate(value.split(inside)) if part])

    def unique_keys(pairs: list[tuple[str, Json]]) -> Json:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a repeated key")
        return dict(pairs)

    try:
        is_small = text.count("[") + text.count("{") < 10_000
        return convert(json.loads(text, object_pairs_hook=unique_keys)) if is_small else None
    except (ValueError, IndexError, RecursionError):
        return None


def split_query(text: str) -> tuple[Path, str] | None:
    """The keys that a JSONPath query starts with, and the query that is left. None if it is not valid."""
    import jsonpath_rfc9535 as jsonpath

    try:
        segments = list(jsonpath.compile(text).segments)
    except (jsonpath.JSONPathError, RecursionError):
        return None
    keys: list[str] = []
    end = 1  # the rest is cut from the text, since the library prints `!(a == b)` without its brackets
    # A filter may look back at the root, which must then stay whole.
    for segment in segments if text.count("$") == 1 else ():
        if not (written := _SINGLE_KEY.match(text, end)):
            break
        selector: Any = segment.selectors[0]
        key = getattr(selector, "name", getattr(selector, "index", None))
        if key is None:  # a wildcard
            break
        keys.append(str(key))
        end = written.end()
    return tuple(keys), "$" + text[end:]
