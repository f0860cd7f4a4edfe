"""Records as terms, and values that may be `null`.

A record's functor lists its field names in order, so equal records are one object. One more argument, the tail, stands
for further fields: a variable in a pattern, and in a proof an opaque unknown. A field that is `null` counts as absent
everywhere but in the equality of two whole records.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TypeGuard

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.containers import is_unknown_map
from planner.model.logic.fixed_point import EPOCH
from planner.model.logic.formulas import Guard, Sum, at_most
from planner.model.logic.terms import NULL, Struct, Term, Type, Unknown, Var, field_names, is_record

EMPTY = Struct(f"{t.RECORD}]")


def record(fields: Mapping[str, Term], tail: Term | None = None) -> Struct:
    names = tuple(sorted(fields))
    return Struct(_functor(names), (*[fields[name] for name in names], *([] if tail is None else [tail])))


@lru_cache(maxsize=1024)
def _functor(names: tuple[str, ...]) -> str:
    return "{" + json.dumps(names)


def fields_of(value: Struct) -> dict[str, Term]:
    return dict(zip(field_names(value.name), value.args, strict=False))


def field_of(value: Struct, name: str) -> Term | None:
    """By binary search, since a map may have thousands of keys."""
    names = field_names(value.name)
    place = bisect_left(names, name)
    return value.args[place] if names[place : place + 1] == (name,) else None


def tail_of(value: Struct) -> Term | None:
    return value.args[-1] if len(value.args) > len(field_names(value.name)) else None


def is_pattern(value: Struct) -> bool:
    """Whether the record fits any that has at least its fields."""
    return bool(value.args) and isinstance(last := value.args[-1], Struct) and last.name == t.REST


def tails(term: Term) -> list[Var]:
    """The variables that stand for the further fields of the patterns in a term."""
    rests = t.subterms(term) if t.flags_of(term) & t.PARTIAL else ()
    return t.variables(*[part for part in rests if isinstance(part, Struct) and part.name == t.REST])


def common_fields(a: Struct, b: Struct) -> Iterator[tuple[Term, Term]]:
    others = fields_of(b)
    return ((value, others[name]) for name, value in fields_of(a).items() if name in others)


def as_pattern(term: Term, wildcard: Callable[[], Var]) -> Term:
    """A written term in which each record fits any with at least its fields."""
    if not isinstance(term, Struct) or term.name == t.TYPED:
        return term
    args = tuple([as_pattern(arg, wildcard) for arg in term.args])
    return Struct(term.name, (*args, Struct(t.REST, (wildcard(),))) if is_record(term) else args)


def as_value(term: Term) -> Term:
    """A resolved term in which each pattern whose fields all have values is the record with just those."""
    if not isinstance(term, Struct) or not (term.flags & t.PARTIAL and term.flags & t.OPEN):
        return term
    args = tuple(map(as_value, term.args))
    is_complete = is_record(term) and is_pattern(term) and all(map(t.is_ground, args[:-1]))
    return Struct(term.name, args[:-1] if is_complete else args)


def merged(pattern: Struct) -> Term:
    """A pattern whose tail has been matched is the whole record again. For an unknown map, the tail is all of it."""
    if not (is_record(pattern) and is_pattern(pattern)):
        return pattern
    rest = t.peel(pattern.args[-1].args[0])  # type: ignore[union-attr]
    if is_unknown_map(rest):
        return pattern.args[-1].args[0]  # type: ignore[union-attr]
    return record(fields_of(rest) | fields_of(pattern), tail_of(rest)) if is_record(rest) else pattern


def path_of(term: Term) -> tuple[Term, tuple[str, ...]]:
    """`Order.address.city` as `Order` and the names."""
    names: list[str] = []
    while isinstance(term, Struct) and term.name == t.FIELD:
        names.insert(0, str(term.args[1]))
        term = term.args[0]
    return term, tuple(names)


def maybe(flag: Term, value: Term) -> Struct:
    """In a proof: the value where the integer `flag` is positive, and elsewhere `null`."""
    return Struct(t.MAYBE, (flag, value))


def is_maybe(term: Term) -> TypeGuard[Struct]:
    return isinstance(term, Struct) and term.name == t.MAYBE


def is_given(value: Struct) -> Guard:
    """Where a `maybe` is its value."""
    flag = t.peel(value.args[0])
    return at_most(Sum.of(1), flag.value) if isinstance(flag, Unknown) else isinstance(flag, int) and flag >= 1


def instance(kind: Type, hint: str, draw: Callable[[str, Type], Term]) -> Term:
    """A value of a type. `draw` is given a name and a type that is no record's; a `bool` says if to leave one out."""
    if isinstance(kind, types.Nullable):
        return NULL if draw(hint, types.BOOL) is t.TRUE else instance(kind.inner, hint, draw)
    if isinstance(kind, types.Record):
        fields = {name: instance(part, name, draw) for name, part in kind.fields.items()}
        return record({name: value for name, value in fields.items() if value is not NULL})
    return draw(hint, kind)


def example(kind: Type, hint: str = "") -> Term:
    """The simplest value of a type, if it has any."""
    return instance(kind, hint, _simplest)


def _simplest(hint: str, kind: Type) -> Term:
    if isinstance(kind, types.Range | types.HalfLine | types.Interval):
        return next(end for end in (kind.low, kind.high) if end is not None)
    if kind.is_time:
        return EPOCH
    if kind.members or kind in (types.TEXT, types.ANY):
        return kind.members[0] if kind.members else hint if kind is types.TEXT else NULL
    return t.NIL if isinstance(kind, types.ListOf) else EMPTY if isinstance(kind, types.MapOf) else 0


def type_of_tail(tail: Term | None) -> Type | None:
    """The type from which a proof drew a record."""
    opaque = t.peel(tail.args[1]) if tail is not None and is_maybe(tail) else NULL
    return types.owner_of(opaque.type) if isinstance(opaque, Unknown) else None
