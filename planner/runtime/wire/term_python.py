"""Terms as Python values, for the functions that are bound to actions and sensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import TypeAlias

from planner.model.logic import json_values, records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import from_datetime, from_decimal
from planner.model.logic.terms import Struct, Term, Type, Var, show
from planner.runtime.wire import term_json
from planner.runtime.wire.term_json import Malformed


class Name(str):
    """A name such as `akira`, as against the text "akira". It compares equal to that string."""

    __slots__ = ()


@dataclass(frozen=True, init=False, repr=False)
class Compound:
    """A term such as `price(akira, 12)`. The name `-` denies its one argument."""

    name: str
    args: tuple[Value, ...]

    def __init__(self, name: str, *args: Value) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "args", args)

    def __repr__(self) -> str:
        return f"Compound({self.name!r}, …)"  # its arguments may be secret


Value: TypeAlias = bool | int | Decimal | datetime | str | Compound | Sequence["Value"] | Mapping[str, "Value"] | None


def to_python(term: Term, has_json: bool = False) -> Value:
    """`null` is None in a record, and anywhere if the spec `has_json`. Elsewhere it is a name like any other."""
    return _from_json(term_json.to_json(term), has_json)


def _from_json(written: object, has_json: bool) -> Value:
    if isinstance(written, list):
        return [_from_json(item, has_json) for item in written]
    if isinstance(written, dict):
        [(name, args)] = written.items()
        if name in (term_json.DECIMAL, term_json.TIME):
            return Decimal(args) if name == term_json.DECIMAL else datetime.fromisoformat(args)
        if name == term_json.RECORD:
            return {field: _from_json(value, True) for field, value in args.items()}
        if args:
            return Compound(name, *[_from_json(arg, has_json) for arg in args])
        return None if has_json and name == t.NULL.name else Name(name)
    assert isinstance(written, int | str)
    return written


def from_python(value: object, has_json: bool = False) -> Term:
    try:
        return term_json.from_json(_to_json(value, has_json))
    except RecursionError:
        raise Malformed("the value nests too deep") from None


def _to_json(value: object, has_json: bool) -> object:
    if isinstance(value, Name):
        return {str(value): []}
    if isinstance(value, Compound):
        return {value.name: _to_json(value.args, has_json)}
    if isinstance(value, list | tuple):
        return [_to_json(item, has_json) for item in value]
    if isinstance(value, Mapping) and has_json:
        return {term_json.RECORD: {name: _to_json(part, True) for name, part in value.items()}}
    if value is None and has_json:
        return {t.NULL.name: []}
    if isinstance(value, Decimal | datetime):
        with term_json.refusing():
            return term_json.to_json(from_decimal(value) if isinstance(value, Decimal) else from_datetime(value))
    if not isinstance(value, int | str):
        kinds = (
            f"an int, a str, a bool, a Name, a Compound{', a Decimal, a datetime, a dict, None' * has_json} or a list"
        )
        raise Malformed(f"a value is {kinds}, not {type(value).__name__}")
    return value


def as_declared(value: Term, pattern: Term) -> Term:
    """Python has one kind of string, so a text counts as a name or a time where the pattern or type asks for one."""
    if pick := types.as_pick(pattern):
        return _of_type(value, pick.type)
    if t.is_record(value) and t.is_record(pattern):
        wanted = records.fields_of(pattern)
        return records.record({n: as_declared(x, wanted.get(n, x)) for n, x in records.fields_of(value).items()})
    if isinstance(value, str) and Struct(value) is pattern:
        return pattern
    if isinstance(value, Struct) and isinstance(pattern, Struct) and value.key == pattern.key:
        return Struct(value.name, tuple(map(as_declared, value.args, pattern.args)))
    return value


def _of_type(value: Term, kind: Type) -> Term:
    kind = kind.inner if isinstance(kind, types.Nullable) else kind
    if kind is types.ANY or kind is types.TEXT:
        return value
    if t.is_record(value):
        return records.record({name: _of_type(x, kind.part(name)) for name, x in records.fields_of(value).items()})
    if isinstance(kind, types.ListOf):
        items, tail = t.split_list(value)
        return t.make_list([_of_type(item, kind.item) for item in items], tail)
    return json_values.from_json(value, kind) if isinstance(value, str) else value


def outcome_of(patterns: Sequence[Term], returned: Term) -> Struct:
    """The outcome that a sensor's function means by what it returned."""
    outcomes = [t.plain(pattern) for pattern in patterns]
    if len(outcomes) == 1 and not t.is_ground(outcomes[0]):
        outcome = _filled(outcomes[0], returned)
    elif len(outcomes) == 2 and outcomes[1] is t.deny(outcomes[0]):
        if returned is not t.TRUE and returned is not t.FALSE:
            raise Malformed("its function must return True or False")
        outcome = outcomes[returned is t.FALSE]
    elif isinstance(returned, str):
        outcome = next((o for o in outcomes if t.is_ground(o) and show(o) == returned), returned)
    else:
        alike = [
            o for o in outcomes if isinstance(o, Struct) and isinstance(returned, Struct) and o.key == returned.key
        ]
        outcome = next((fit for o in alike if (fit := as_declared(returned, o)) is not returned), returned)
    if not isinstance(outcome, Struct):
        raise Malformed("its function must return one of these, as a Compound or as the string that spells it")
    return outcome


def _filled(pattern: Term, returned: Term) -> Term:
    wanted = [var for var in t.variables(pattern) if var not in records.tails(pattern)]
    given, rest = ([returned], t.NIL) if len(wanted) == 1 else t.split_list(returned)
    if len(given) != len(wanted) or rest is not t.NIL:
        raise Malformed(f"its function must return a tuple of {len(wanted)} values")
    return as_declared(fill(pattern, dict(zip(wanted, given, strict=True))), pattern)


def fill(pattern: Term, values: dict[Var, Term]) -> Term:
    """Puts values in place of the variables and drops their types."""
    if isinstance(pattern, Var):
        return values[pattern]
    if pick := types.as_pick(pattern):
        return fill(pick.variable, values)
    if t.is_record(pattern):
        return records.record({name: fill(part, values) for name, part in records.fields_of(pattern).items()})
    if isinstance(pattern, Struct) and pattern.flags:
        args = tuple([fill(arg, values) for arg in pattern.args])
        return t.deny(args[0]) if pattern.name == t.DENIAL else Struct(pattern.name, args)
    return pattern
