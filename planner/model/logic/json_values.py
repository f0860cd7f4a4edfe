"""Terms as the plain JSON that services speak: dict, list, str, int, Decimal, bool and None.

JSON has one kind of string, so the type says where a string is a name. Nothing here checks that a value is of its type.
"""

from __future__ import annotations

from typing import Any

from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Type


class NotJson(ValueError):
    """Says what is wrong with a value, without quoting it: it may hold a secret."""


def from_json(data: object, kind: Type = types.ANY) -> Term:
    kind = kind.inner if isinstance(kind, types.Nullable) else kind
    if isinstance(data, dict):
        return records.record({name: from_json(value, kind.part(name)) for name, value in data.items()})
    if isinstance(data, list):
        return t.make_list([from_json(item, kind.part(None)) for item in data])
    if isinstance(data, str):
        listed = kind.members or ()
        return Struct(data) if data not in listed and Struct(data) in listed else data
    if data is None or isinstance(data, bool):
        return t.NULL if data is None else t.TRUE if data else t.FALSE
    if isinstance(data, int):
        return data
    raise NotJson(f"a {type(data).__name__} is no JSON value")


def to_json(term: Term) -> Any:
    """Reveals the values in the term. A name becomes a string."""
    term = t.plain(term)
    if isinstance(term, int | str):
        return term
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
