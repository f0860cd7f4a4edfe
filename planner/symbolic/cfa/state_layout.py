"""States as flat tables of named values, so that two can be compared and joined entry by entry.

A term's skeleton is the term with a hole for each unknown, and no origins. Terms of one skeleton fill numbered
slots. A table has an entry for each slot's guard and each of its holes, and slots of their own for the origins.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count
from typing import NamedTuple, TypeAlias

from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.formulas import ZERO, Guard, Sum, Value
from planner.model.logic.quantities import units_of
from planner.model.logic.terms import Struct, Term, Traced, Type, Unknown
from planner.model.semantics import provenance
from planner.model.semantics.store import EXCEPTED, FORGOTTEN
from planner.symbolic.cfa.symbolic_values import SymbolicValues

HOLE, ROWS = "hole ", "rows"
_NUMBER = Struct(HOLE, (types.INT.term,))
_WHOLE = (HOLE, provenance.RECEPTION)  # the numbers in a reception's name are no values


class Slot(NamedTuple):
    group: object
    skeleton: Term
    ordinal: int


class Hole(NamedTuple):
    slot: Slot
    position: int
    type: Type


Name: TypeAlias = Slot | Hole
Table: TypeAlias = dict[Name, Value]


def default_value(name: Name) -> Value:
    """What a table means by leaving an entry out."""
    return False if isinstance(name, Slot) else ZERO


def owner(name: Name) -> Slot | None:
    """The slot of the term that a hole or an origin belongs to."""
    if isinstance(name, Hole):
        return name.slot
    return name.group[0] if isinstance(name.group, tuple) else None


def is_read(name: Name, table: Table) -> bool:
    slot = owner(name)
    return slot is None or table.get(slot, False) is not False


def skeleton(term: Term, numbers: bool = False) -> Term:
    """With `numbers`, known numbers and times become holes too."""
    if isinstance(term, Traced):
        term = term.value
    if isinstance(term, Struct):
        if term.name in _WHOLE or not (term.flags & (t.SYMBOLIC | t.TRACED) or (numbers and term.args)):
            return term
        return _compound_skeleton(term, numbers)
    if isinstance(term, Unknown):
        return Struct(HOLE, (term.type.term,))
    if numbers and isinstance(term, Fixed):
        return Struct(HOLE, (types.scale_for(term).term,))
    return _NUMBER if numbers and isinstance(term, int) else term


@lru_cache(maxsize=2048)  # neighbouring states share most of their terms
def _compound_skeleton(term: Struct, numbers: bool) -> Struct:
    return Struct(term.name, tuple([skeleton(arg, numbers or term.name == t.SUFFIX) for arg in term.args]))


def outline(fact: Struct) -> Term:
    """A fact's skeleton with holes for its numbers, but for that by which an exception names an initial belief."""
    return Struct(fact.name, tuple([skeleton(a, i > 0 or fact.name != EXCEPTED) for i, a in enumerate(fact.args)]))


def rows_of(shape: Term) -> Struct:
    """The entry of a state that stands for all facts of a shape. See `relations`."""
    return Struct(FORGOTTEN, (shape, ROWS))


def is_rows(name: Name) -> bool:
    shape = name.skeleton if isinstance(name, Slot) else None
    return isinstance(shape, Struct) and shape.name == FORGOTTEN and shape.args[1] == ROWS


def is_hole(term: Term) -> bool:
    return isinstance(term, Struct) and term.name == HOLE


def hole_type(hole: Struct) -> Type:
    return types.of(hole.args[0])


def has_holes(shape: Term) -> bool:
    """A loop's head may have a slot with no entry for its holes, which then hold 0. A marker's holes stay holes."""
    return isinstance(shape, Struct) and shape.name != FORGOTTEN and any(map(is_hole, t.subterms(shape)))


def flatten(table: Table, group: object, items: Iterable[tuple[Term, Term, Guard]]) -> None:
    """Enters terms, each given with its skeleton and its guard."""
    used: dict[Term, int] = {}
    for term, shape, guard in items:
        slot = Slot(group, shape, used.get(shape, 0))
        used[shape] = slot.ordinal + 1
        table[slot] = guard
        if term is not shape:
            _fill(table, slot, term, shape, count())


def _fill(table: Table, slot: Slot, term: Term, shape: Term, positions: Iterator[int]) -> None:
    position = next(positions)
    if isinstance(term, Traced):
        for side, held in (("own", term.own), ("via", term.via)):
            flatten(table, (slot, position, side), [(origin, skeleton(origin), guard) for origin, guard in held])
        term = term.value
    if isinstance(shape, Struct) and shape.name == HOLE:
        if term is not shape:
            kind = hole_type(shape)
            table[Hole(slot, position, kind)] = term.value if isinstance(term, Unknown) else units_of(term, kind)
    elif isinstance(shape, Struct):
        assert isinstance(term, Struct)
        for arg, inner in zip(term.args, shape.args, strict=True):
            _fill(table, slot, arg, inner, positions)


class TableReader:
    """Puts the terms of a table back together."""

    def __init__(self, table: Table, values: SymbolicValues) -> None:
        self._table, self._values = table, values
        self._groups: dict[object, list[Slot]] = {}
        self._filled: set[Slot] = set()
        for name in table:
            if isinstance(name, Hole):
                self._filled.add(name.slot)
            else:
                self._groups.setdefault(name.group, []).append(name)
                if isinstance(name.group, tuple):
                    self._filled.add(name.group[0])

    def items(self, group: object) -> list[tuple[Struct, Guard]]:
        found: list[tuple[Struct, Guard]] = []
        for slot in self._groups.get(group, ()):
            guard = self._table[slot]
            assert not isinstance(guard, Sum)
            if guard is not False:
                filled = slot in self._filled or (guard is not True and has_holes(slot.skeleton))
                term = self._build(slot, slot.skeleton, count()) if filled else slot.skeleton
                assert isinstance(term, Struct)
                found.append((term, guard))
        return found

    def _build(self, slot: Slot, shape: Term, positions: Iterator[int]) -> Term:
        position, term = next(positions), shape
        if isinstance(shape, Struct) and shape.name == HOLE:
            value = self._table.get(Hole(slot, position, hole_type(shape)), ZERO)
            assert isinstance(value, Sum)
            term = self._values.unknown(value, hole_type(shape))
        elif isinstance(shape, Struct) and shape.args:
            term = Struct(shape.name, tuple([self._build(slot, arg, positions) for arg in shape.args]))
        own, via = self.items((slot, position, "own")), self.items((slot, position, "via"))
        return provenance.trace(term, tuple(own), tuple(via))


def may_overlap(a: Term, b: Term) -> bool:
    """Whether one value might fit both patterns."""
    if not t.flags_of(a) | t.flags_of(b):
        return a == b
    a, b = t.peel(a), t.peel(b)
    if any(isinstance(x, t.Var | Unknown) or types.is_pick(x) or records.is_maybe(x) for x in (a, b)):
        return True
    if t.is_record(a) and t.is_record(b):
        return all(may_overlap(x, y) for x, y in records.common_fields(a, b))
    if isinstance(a, Struct) and isinstance(b, Struct):
        return a.key == b.key and all(map(may_overlap, a.args, b.args))
    return a == b
