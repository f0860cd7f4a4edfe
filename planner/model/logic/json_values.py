"""Terms as the plain JSON that services speak: dict, list, str, int, Decimal, bool and None.

JSON has one kind of string, so the type says where one is a name or a time.
Nothing here checks that a value is of its type.
"""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed, from_decimal, read_time
from planner.model.logic.terms import Struct, Term, Type

A = TypeVar("A")
B = TypeVar("B")


class NotJson(ValueError):
    """Says what is wrong with a value, without quoting it: it may hold a secret."""


def from_json(data: object, kind: Type = types.ANY) -> Term:
    kind = kind.inner if isinstance(kind, types.Nullable) else kind
    if isinstance(data, dict):
        return records.record({name: from_json(value, kind.part(name)) for name, value in data.items()})
    if isinstance(data, list):
        return t.make_list([from_json(item, kind.part(None)) for item in data])
    if isinstance(data, Decimal):
        return _checked(from_decimal, data)
    if isinstance(data, str) and (time := time_for(data, kind)):
        return time
    if isinstance(data, str):
        listed = kind.members or ()
        return Struct(data) if data not in listed and Struct(data) in listed else data
    if data is None or isinstance(data, bool):
        return t.NULL if data is None else t.TRUE if data else t.FALSE
    if isinstance(data, int):
        return data
    raise NotJson(f"a {type(data).__name__} is no JSON value")


def time_for(text: str, kind: Type) -> Fixed | None:
    """The time that a text stands for where a value of this type is wanted."""
    listed = [item for item in kind.members or () if isinstance(item, Fixed)]
    time = read_time(text) if kind.is_time or listed else None
    return time if kind.is_time or time in listed else None


def _checked(convert: Callable[[A], B], value: A) -> B:
    try:
        return convert(value)
    except ValueError as problem:
        raise NotJson(str(problem)) from None


def to_json(term: Term) -> Any:
    """Reveals the values in the term. A name or a time becomes a string."""
    term = t.plain(term)
    if isinstance(term, int | str):
        return term
    if isinstance(term, Fixed):
        return _checked(Fixed.to_text, term) if term.is_time else term.to_decimal()
    if not isinstance(term, Struct) or term.flags:
        raise NotJson("a variable, a type, an input or arithmetic is not a value")
    if t.is_record(term):
        return {name: to_json(value) for name, value in records.fields_of(term).items()}
    items, tail = t.split_list(term)
    if tail is t.NIL:
        return [to_json(item) for item in items]
    if term.args:
        raise NotJson("a name with arguments has no form in JSON: send a record")
    return {t.TRUE: True, t.FALSE: False, t.NULL: None}.get(term, term.name)
