"""Terms as Python values, for the functions that are bound to actions and sensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term, Var, show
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


Value: TypeAlias = bool | int | str | Compound | Sequence["Value"]


def to_python(term: Term) -> Value:
    return _from_json(term_json.to_json(term))


def _from_json(written: object) -> Value:
    if isinstance(written, list):
        return [_from_json(item) for item in written]
    if isinstance(written, dict):
        [(name, args)] = written.items()
        return Compound(name, *map(_from_json, args)) if args else Name(name)
    assert isinstance(written, int | str)
    return written


def from_python(value: object) -> Term:
    try:
        return term_json.from_json(_to_json(value))
    except RecursionError:
        raise Malformed("the value nests too deep") from None


def _to_json(value: object) -> object:
    if isinstance(value, Name):
        return {str(value): []}
    if isinstance(value, Compound):
        return {value.name: _to_json(value.args)}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if not isinstance(value, int | str):
        raise Malformed(f"a value is an int, a str, a bool, a Name, a Compound or a list, not {type(value).__name__}")
    return value


def as_declared(value: Term, pattern: Term) -> Term:
    """Python has one kind of string, so a text counts as a name where the pattern or type lists that name."""
    if pick := types.as_pick(pattern):
        listed = pick.type.members or ()
        return Struct(value) if isinstance(value, str) and value not in listed and Struct(value) in listed else value
    if isinstance(value, str) and Struct(value) is pattern:
        return pattern
    if isinstance(value, Struct) and isinstance(pattern, Struct) and value.key == pattern.key:
        return Struct(value.name, tuple(map(as_declared, value.args, pattern.args)))
    return value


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
    wanted = t.variables(pattern)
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
    if isinstance(pattern, Struct) and pattern.flags:
        args = tuple([fill(arg, values) for arg in pattern.args])
        return t.deny(args[0]) if pattern.name == t.DENIAL else Struct(pattern.name, args)
    return pattern
