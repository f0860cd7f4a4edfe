"""Terms as JSON data. Nothing that a peer sends is parsed or evaluated, and no error here repeats a value."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from planner.language.syntax.lexer import scan
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import DECIMAL_PLACES, Fixed, read_decimal, read_time
from planner.model.logic.terms import Struct, Term
from planner.runtime import limits

_OPERATORS = {"B": t.BELIEVES, "M": t.POSSIBLE, "U": t.UNSURE}
RECORD = "{}"  # no name, so a peer that knows no records refuses one
_SPELLING = {functor: letter for letter, functor in _OPERATORS.items()}
_USUAL_NAME = re.compile(r"[a-z][A-Za-z0-9_]*")  # spares the scanner
DECIMAL, TIME = "#decimal", "#time"  # no name begins with `#`, so no older peer means anything by these
_TOO_BIG = 10**limits.DIGITS
_TOO_DEEP = f"a value may nest at most {limits.NESTING} deep"


class Malformed(ValueError):
    """Says what is wrong with some data, without quoting it: it may hold a secret."""


@contextmanager
def refusing() -> Iterator[None]:
    """Around the conversion of a decimal or a time, whose errors quote no value."""
    try:
        yield
    except ValueError as problem:
        raise Malformed(str(problem)) from None


def is_name(word: str) -> bool:
    if len(word) > limits.NAME_CHARACTERS or word == "self":
        return False
    if _USUAL_NAME.fullmatch(word):
        return True
    return [(lexeme.kind, lexeme.text) for lexeme in scan(word)] == [("NAME", word)]


def named(word: str, args: tuple[Term, ...] = ()) -> Struct:
    if not is_name(word):
        raise Malformed(
            f"a name starts with a small letter, has at most {limits.NAME_CHARACTERS} letters, digits and `_`, "
            "and is not `self`"
        )
    return Struct(word, args)


def to_json(term: Term) -> Any:
    """Reveals the values in the term."""
    term = t.peel(term)
    if isinstance(term, int | str):
        return term
    if isinstance(term, Fixed):
        with refusing():
            return {TIME if term.is_time else DECIMAL: term.to_text()}
    if not isinstance(term, Struct) or term.flags & ~t.TRACED:
        raise Malformed("a variable, a type, an input or arithmetic is not a value")
    if term is t.TRUE or term is t.FALSE:
        return term is t.TRUE
    if term is t.NIL or term.name == t.CONS:
        items, tail = t.split_list(t.plain(term))
        if tail is not t.NIL:
            raise Malformed("a list must end in `[]`")
        return [to_json(item) for item in items]
    if t.is_record(term):
        return {RECORD: {name: to_json(value) for name, value in records.fields_of(term).items()}}
    return {_SPELLING.get(term.name, term.name): [to_json(arg) for arg in term.args]}


def from_json(data: object) -> Term:
    return _Reader().term(data, 0)


def from_stored(data: Any) -> Term:
    """What `to_json` gave for a term of our own, which the limits on peers do not bind."""
    if isinstance(data, list):
        return t.make_list(map(from_stored, data))
    if isinstance(data, dict):
        [(functor, args)] = data.items()
        if functor == RECORD:
            return records.record({name: from_stored(value) for name, value in args.items()})
        if functor in (DECIMAL, TIME):
            return _fixed(functor, args, limits.DIGITS)
        return Struct(_OPERATORS.get(functor) or functor, tuple(map(from_stored, args)))
    return (t.TRUE if data else t.FALSE) if isinstance(data, bool) else data


def arguments_from_json(data: list[Any]) -> tuple[Term, ...]:
    return _Reader().terms(data, 0)


def checked(term: Term) -> Term:
    """The term, if a peer could have sent it."""
    try:
        return from_json(to_json(term))
    except RecursionError:
        raise Malformed(_TOO_DEEP) from None


class _Reader:
    __slots__ = ("parts",)

    def __init__(self) -> None:
        self.parts = 0

    def terms(self, items: list[Any], level: int) -> tuple[Term, ...]:
        self.parts += len(items)
        if self.parts > limits.PARTS:
            raise Malformed(f"a message may have at most {limits.PARTS:,} parts")
        if level >= limits.NESTING:
            raise Malformed(_TOO_DEEP)
        return tuple([self.term(item, level + 1) for item in items])

    def term(self, data: object, level: int) -> Term:
        if isinstance(data, str):
            return _text(data)
        if isinstance(data, bool):
            return t.TRUE if data else t.FALSE
        if isinstance(data, int):
            if abs(data) >= _TOO_BIG:
                raise Malformed(f"a number may have at most {limits.DIGITS:,} digits")
            return int(data)
        if isinstance(data, list):
            term = t.make_list(self.terms(data, level))
        elif isinstance(data, dict) and len(data) == 1 and isinstance(fields := data.get(RECORD), dict):
            if not all(isinstance(name, str) for name in fields):
                raise Malformed("the names of a record's fields are texts")
            term = records.record(dict(zip(map(_text, fields), self.terms([*fields.values()], level), strict=True)))
        elif isinstance(data, dict) and len(data) == 1:
            [(functor, args)] = data.items()
            if functor in (DECIMAL, TIME):
                return _fixed(functor, args, DECIMAL_PLACES)
            if not isinstance(args, list):
                raise Malformed('the arguments of a name are an array, as in {"price": [12]}')
            term = _compound(functor, self.terms(args, level))
        elif isinstance(data, float):
            raise Malformed(f'a number with a fraction is written as in {{"{DECIMAL}": "19.99"}}')
        else:
            raise Malformed("a value is a whole number, a string, true, false, an array, or an object with one key")
        return term


def _fixed(tag: str, text: object, most_places: int) -> Term:
    if not isinstance(text, str):
        raise Malformed(f"the value of `{tag}` is a string")
    with refusing():
        value = read_decimal(text, most_places) if tag == DECIMAL else read_time(text)
    if value is None:
        raise Malformed("a time is written in ISO 8601, as in 2025-01-31T09:30:00Z")
    return value


def _text(text: str) -> str:
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise Malformed("a text must be valid Unicode") from None


def _compound(functor: str, args: tuple[Term, ...]) -> Term:
    if functor == t.DENIAL:
        if len(args) != 1 or not isinstance(args[0], Struct):
            raise Malformed("`-` takes one fluent or belief")
        return t.deny(args[0])
    if functor in _OPERATORS:
        if len(args) != 2:
            raise Malformed("`B`, `M` and `U` take an agent and a belief")
        return Struct(_OPERATORS[functor], args)
    return named(functor, args)
