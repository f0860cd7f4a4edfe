"""The types of values, and picks: the places in a pattern, such as `P: 1..$most`, that the other side fills.

A type is written as a term, so that its variables and inputs are filled in like any others. `of` says which type
a term names, and no other module needs to look at that term.
"""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Mapping
from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.logic.fixed_point import DECIMAL_PLACES, TIME_PLACES, Fixed
from planner.model.logic.hash_consing import InternTable
from planner.model.logic.terms import Struct, Term, Type, Unknown

_UNTYPED, _TAIL, _SCALE = "any ", "tail ", "scale "
HIDDEN = "the hidden value"
"""The name, in its site, of an untyped value that stands in for a hidden first belief."""
OTHER_FIELDS = "*"
"""A spec may name any field of a record whose type lists this one."""
SENDER = "sender "
"""Ends the site of an untyped value that came as the sender of a message, and so is one other agent."""


class Integers(Type):
    """`int`."""

    is_integer = is_numeric = True


class Range(Type):
    """`low..high`, with both ends. It has no values where `low` is above `high`."""

    is_integer = is_numeric = True

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.low, self.high = term.args


class HalfLine(Type):
    """`low..*` or `*..high`. The open end is None."""

    is_integer = is_numeric = True

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.low, self.high = [None if end is t.UNBOUNDED else end for end in term.args]


class Scale(Type):
    """`decimal`, which takes in the integers, or `time`. An unknown of this type counts units of `10**-places`.

    The two that a spec can write have the places of a value from outside. The others come from arithmetic.
    """

    is_numeric = True

    def __init__(self, term: Term, places: int, is_time: bool) -> None:
        super().__init__(term)
        self.places, self.is_time = places, is_time


class Interval(Type):
    """`decimal in low..high`, or the times that the clock may show next. An open end is None."""

    is_numeric = True

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        ends = term.args[0]
        assert isinstance(ends, Struct)
        self.low, self.high = [None if end is t.UNBOUNDED else end for end in ends.args]
        self.is_time = term.name == t.TIMES_IN


class Nullable(Type):
    """`inner or null`, which is also the type of an optional field."""

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.inner = of(term.args[0])


class Record(Type):
    """`{name: type, …}`. Its values may have further fields, of any type."""

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.fields = {str(name): of(kind) for name, kind in zip(term.args[1::2], term.args[2::2], strict=True)}
        self.required = [name for name, kind in self.fields.items() if not allows_null(kind)]

    def part(self, name: str | None) -> Type:
        return ANY if name is None else self.fields.get(name, ANY)


class ListOf(Type):
    """`list of item`."""

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.item = of(term.args[0])

    def part(self, name: str | None) -> Type:
        return self.item if name is None else ANY


class MapOf(Type):
    """`map of item`: a record with any texts as keys."""

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.item = of(term.args[0])

    def part(self, name: str | None) -> Type:
        return ANY if name is None else self.item


class Texts(Type):
    """`text`."""


class Enumeration(Type):
    """A list of values, or `bool`."""

    members: tuple[Term, ...]

    def __init__(self, term: Term, members: list[Term]) -> None:
        super().__init__(term)
        self.members = tuple(members)


class Untyped(Type):
    """The type of a received value for which the spec gives none. `site` says where it was received."""

    def __init__(self, term: Struct) -> None:
        super().__init__(term)
        self.site = term.args


INT = Integers(Struct("int"))
TEXT = Texts(Struct("text"))
BOOL = Enumeration(Struct("bool"), [t.TRUE, t.FALSE])
DECIMAL = Scale(Struct("decimal"), DECIMAL_PLACES, False)
TIME = Scale(Struct("time"), TIME_PLACES, True)
ANY = t.ANY
NAMED = {type_.term: type_ for type_ in (INT, BOOL, TEXT, DECIMAL, TIME, ANY)}
_NAMED_SCALES = {(0, False): INT, (DECIMAL_PLACES, False): DECIMAL, (TIME_PLACES, True): TIME}
CONSTANT = Type(Struct("constant "))
"""Any atom or text. No spec can write it."""
LIST = Type(Struct("list "))
"""Any list that is not empty: a proof's summary of one that a loop has built."""

_table: InternTable[Type] = InternTable()
for _type in (*NAMED.values(), CONSTANT, LIST):
    _table.add(_type.term, _type)


def of(term: Term) -> Type:
    """The one object for the type that a term names. If it names none, as `[a | b]` does not, a bare Type."""
    term = t.plain(term)
    return _table.get(term) or _table.add(term, _classify(term))


# Results come back from worker processes by pickle, and types are compared by identity.
for _kind in (Type, *Type.__subclasses__()):
    copyreg.pickle(_kind, lambda written: (of, (written.term,)))  # type: ignore[arg-type]


_KINDS: dict[str, Callable[[Struct], Type]] = {
    _UNTYPED: Untyped,
    t.RECORD_OF: Record,
    t.OR_NULL: Nullable,
    t.LIST_OF: ListOf,
    t.MAP_OF: MapOf,
    t.DECIMALS_IN: Interval,
    t.TIMES_IN: Interval,
}


def _classify(term: Term) -> Type:
    if isinstance(term, Struct) and term.name == t.RANGE:
        return HalfLine(term) if t.UNBOUNDED in term.args else Range(term)
    if isinstance(term, Struct) and term.name in _KINDS:
        return _KINDS[term.name](term)
    if isinstance(term, Struct) and term.name == _SCALE and isinstance(places := term.args[0], int):
        return Scale(term, places, term.args[1] is t.TRUE)
    items, tail = t.split_list(term)
    return Enumeration(term, items) if tail is t.NIL else Type(term)


def enumeration(members: list[Term]) -> Type:
    return BOOL if tuple(members) == BOOL.members else of(t.make_list(members))


def record(fields: Mapping[str, Type]) -> Type:
    return of(Struct(t.RECORD_OF, ("", *[part for name, kind in fields.items() for part in (name, kind.term)])))


ANY_LIST = of(Struct(t.LIST_OF, (ANY.term,)))
ANY_RECORD = record({})


def called(name: str, kind: Type) -> Type:
    """A record's type is shown by its name, since it can be long."""
    is_unnamed = isinstance(kind, Record) and isinstance(kind.term, Struct) and not kind.term.args[0]
    return of(Struct(t.RECORD_OF, (name, *kind.term.args[1:]))) if is_unnamed else kind  # type: ignore[union-attr]


def allows_null(kind: Type) -> bool:
    return kind is ANY or isinstance(kind, Nullable) or t.NULL in (kind.members or ())


def nullable(kind: Type) -> Type:
    return kind if allows_null(kind) else of(Struct(t.OR_NULL, (kind.term,)))


def tail(owner: Type, origin: str) -> Untyped:
    """The type of the unknown that stands for all the fields of a record that a proof does not follow."""
    return untyped(origin, owner.term, _TAIL)


def owner_of(kind: Type) -> Type | None:
    """The type whose `tail` this is."""
    return of(kind.site[1]) if isinstance(kind, Untyped) and kind.site[-1] == _TAIL else None


def scale(places: int, is_time: bool = False) -> Type:
    return _NAMED_SCALES.get((places, is_time)) or of(Struct(_SCALE, (places, t.TRUE if is_time else t.FALSE)))


def scale_for(*values: Term) -> Type:
    """`int`, or one that holds these known numbers or times and all that can come from outside in their place."""
    fractional = [value for value in values if isinstance(value, Fixed)]
    if not fractional:
        return INT
    least = TIME if fractional[0].is_time else DECIMAL
    return scale(max(least.places, *[value.places for value in fractional]), least.is_time)


def exactly(value: Term) -> Type:
    """The type that has this value alone."""
    return of(Struct(t.RANGE, (value, value)) if isinstance(value, int) else t.make_list([value]))


def untyped(*site: Term) -> Untyped:
    found = of(Struct(_UNTYPED, site))
    assert isinstance(found, Untyped)
    return found


def is_untyped(term: Term) -> bool:
    return isinstance(term, Unknown) and isinstance(term.type, Untyped)


def is_summary(term: Term) -> bool:
    return isinstance(term, Unknown) and term.type is LIST


def is_hidden(term: Term) -> bool:
    return isinstance(term, Unknown) and isinstance(term.type, Untyped) and term.type.site[1] == HIDDEN


def is_sender(value: Unknown) -> bool:
    return isinstance(value.type, Untyped) and value.type.site[-1] == SENDER


class Pick(NamedTuple):
    """`variable: type`. Once it is matched, `variable` is the value. A `fresh` one is trusted to echo nothing."""

    variable: Term
    type: Type
    fresh: bool = False

    @property
    def term(self) -> Struct:
        return Struct(t.TYPED, (self.variable, self.type.term, t.TRUE if self.fresh else t.FALSE))


def is_pick(term: Term) -> bool:
    return isinstance(term, Struct) and term.name == t.TYPED


def as_pick(term: Term) -> Pick | None:
    if isinstance(term, Struct) and term.name == t.TYPED:
        return Pick(term.args[0], of(term.args[1]), term.args[2] is t.TRUE)
    return None


def picks_in(term: Term) -> list[Pick]:
    """From left to right."""
    return [pick for part in t.subterms(term) if (pick := as_pick(part))]
