"""Lists and maps as a proof holds them, where it does not know how long they are.

One is an `Unknown` of its type, whose code is the first argument of the functions that give its parts. What is left
of a list after some items is a `suffix` of it.
"""

from __future__ import annotations

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import ZERO, Sum
from planner.model.logic.terms import Struct, Term, Unknown


def is_unknown_map(term: Term) -> bool:
    return isinstance(term, Unknown) and isinstance(term.type, types.MapOf)


def suffix(whole: Unknown, start: Sum) -> Struct:
    """`start` is at least 1, and at most the length."""
    return Struct(t.SUFFIX, (whole, Unknown(start, types.INT) if start.terms else start.constant))


def as_suffix(term: Term) -> tuple[Unknown, Sum] | None:
    """For a list of unknown length: the whole list, and the place at which this one starts."""
    if isinstance(term, Unknown):
        return (term, ZERO) if isinstance(term.type, types.ListOf) else None
    if not (isinstance(term, Struct) and term.name == t.SUFFIX and isinstance(whole := term.args[0], Unknown)):
        return None
    start = term.args[1]
    assert isinstance(start, int | Unknown)
    return whole, Sum.of(start) if isinstance(start, int) else start.value


def is_unknown(term: Term) -> bool:
    return is_unknown_map(term) or as_suffix(term) is not None


def parts_of(term: Term) -> tuple[Unknown, Sum]:
    """Like `as_suffix`, for what is known to be such a list, or a map."""
    whole, start = as_suffix(term) or (term, ZERO)
    assert isinstance(whole, Unknown)
    return whole, start


def suffixes_in(term: Term) -> list[Struct]:
    parts = t.subterms(term) if t.flags_of(term) & t.SYMBOLIC else ()
    return [part for part in parts if isinstance(part, Struct) and part.name == t.SUFFIX]
