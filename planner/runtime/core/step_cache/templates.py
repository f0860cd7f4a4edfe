"""Templates of terms and states, with slots in place of numbers and of the names and texts that the spec never
mentions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from planner.model.ast.theory import Occurs
from planner.model.diagnostics import Source, Span
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.quantities import scaled
from planner.model.logic.terms import Struct, Term, Traced, Type
from planner.model.plans.interpreter import Cursor
from planner.model.semantics import provenance
from planner.model.semantics.store import Family, Store
from planner.model.semantics.unification import need_number
from planner.model.step.events import Point

Leaf: TypeAlias = Callable[[Term], Term]
Values: TypeAlias = Sequence[Term]
_SLOT = "slot "


def slot(index: int, scale: Type | None = None) -> Struct:
    """With a `scale`, the slot holds the units of a decimal or a time."""
    return Struct(_SLOT, (index,) if scale is None else (index, scale.term))


def in_scale(units: Term, scale: Type) -> Term:
    return scaled(need_number(units), scale).term


def _index(term: Term) -> int | None:
    return term.args[0] if isinstance(term, Struct) and term.name == _SLOT and isinstance(term.args[0], int) else None


def substitute(term: Term, leaf: Leaf, in_origins: Leaf | None = None) -> Term:
    """Replaces each slot, and each part that has no parts."""
    if isinstance(term, Traced):
        own, via = [
            provenance.union([(as_struct(substitute(origin, in_origins or leaf)), guard) for origin, guard in group])
            for group in (term.own, term.via)
        ]
        return Traced(substitute(term.value, leaf, in_origins), own, via)
    if isinstance(term, Struct) and term.args and term.name != _SLOT:
        return Struct(term.name, tuple([substitute(arg, leaf, in_origins) for arg in term.args]))
    return leaf(term)


def fill(template: Term, values: Values) -> Term:
    return substitute(template, lambda part: part if _index(part) is None else compile_template(part)(values))


def compile_template(template: Term) -> Callable[[Values], Any]:
    """`fill`, made ready for a template with no origins that is filled often."""
    if (index := _index(template)) is not None:
        if len(args := as_struct(template).args) == 1:
            return itemgetter(index)
        scale = types.of(args[1])
        return lambda values: in_scale(values[index], scale)
    if not _has_slot(template):
        return lambda values: template
    name, fixed = as_struct(template).name, list(as_struct(template).args)
    holes = [(place, compile_template(arg)) for place, arg in enumerate(fixed) if _has_slot(arg)]

    def filled(values: Values) -> Struct:
        args = fixed.copy()
        for place, part in holes:
            args[place] = part(values)
        return Struct(name, tuple(args))

    return filled


def _has_slot(template: Term) -> bool:
    return any(_index(part) is not None for part in t.subterms(template))


def as_struct(term: Term) -> Struct:
    assert isinstance(term, Struct)
    return term


class StateTemplate(NamedTuple):
    """`untouched` are the families of facts that still stand as in the first state."""

    threads: tuple[Term, ...]
    cursor: Cursor
    facts: tuple[Term, ...]
    untouched: tuple[Family, ...]
    serial: Term

    @staticmethod
    def of(
        point: Point, cursor: Cursor, first: Store, keeps: Callable[[Struct], bool], leaf: Leaf, variable: Leaf
    ) -> StateTemplate:
        """`variable` abstracts the values of the program's variables and the plan's registers, and `leaf` the rest."""
        buckets = point.store.buckets
        untouched = {family: None for family, bucket in buckets.items() if first.buckets.get(family) is bucket}
        facts = [fact for family, bucket in buckets.items() if family not in untouched for fact in bucket.facts]
        return StateTemplate(
            tuple([substitute(goal, variable, leaf) for goal in point.threads]),
            Cursor(cursor.node, tuple([substitute(value, variable, leaf) for value in cursor.values])),
            tuple([substitute(fact, leaf) for fact in facts if keeps(fact)]),
            tuple(untouched),
            point.serial,
        )

    def filled(self, first: Store, values: Values) -> tuple[Point, Cursor]:
        store = Store({family: first.buckets[family] for family in self.untouched})
        for fact in self.facts:
            store.put(as_struct(fill(fact, values)), True)
        point = Point({as_struct(fill(goal, values)): True for goal in self.threads}, store.finish(), self.serial)
        return point, Cursor(self.cursor.node, tuple([fill(value, values) for value in self.cursor.values]))


def terms_within(thing: object) -> Iterator[Term]:
    """Every name, text and larger term inside a theory or a plan."""
    todo, seen = [thing], set()
    while todo:
        thing = todo.pop()
        if isinstance(thing, Struct | str):
            yield from t.subterms(thing)
        elif id(thing) not in seen and not isinstance(thing, Span | Source):
            seen.add(id(thing))
            if isinstance(thing, Occurs):
                todo.append(thing.event)
            elif isinstance(thing, Mapping):
                todo += [*thing, *thing.values()]
            elif isinstance(thing, list | tuple | set | frozenset):
                todo += thing
            elif is_dataclass(thing):
                todo += [getattr(thing, field.name) for field in fields(thing)]
