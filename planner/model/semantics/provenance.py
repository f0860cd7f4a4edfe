"""Provenance, as in dynamic taint tracking: each value carries the origins that it was computed or looked up from.

An origin is a term: an input, a reception, a sender, or a fluent. Origins follow data, and not control: that a test
read a value leaves no mark on what is done after it. `hides` is the property that sees such implicit flows.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from planner.model.logic import records, types
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import (
    COMPUTED,
    CONS,
    FIELD,
    GIVEN,
    INPUT,
    MASKED,
    MAYBE,
    NULL,
    TRACED,
    Origins,
    Struct,
    Term,
    Traced,
    Type,
    Var,
    field_names,
    flags_of,
    is_record,
    peel,
    plain,
    show_field,
)

RECEPTION = "reception "
SENDER = "sender "
FLUENT = "fluent "
EACH = "[]"  # in the path of a part of an origin: any place
_NAME_PART = re.compile(r'"(?:[^"\\]|\\.)*"|[^.…]+')
EARLIER = Struct(RECEPTION, (Struct("earlier"),))
"""In a proof, all the receptions before the current iteration of a loop, taken as one."""


def of_input(name: str) -> Struct:
    return Struct(GIVEN, (name,))


def given(name: str, value: Term, kind: Type) -> Term:
    """An input with its origins. Each listed field of a record is an input of its own, and all the others are one."""
    if records.is_maybe(value):
        return records.maybe(value.args[0], given(name, value.args[1], kind))
    if isinstance(kind, types.Nullable):
        return value if value is NULL else given(name, value, kind.inner)
    if not (isinstance(kind, types.Record) and is_record(value)):
        return Traced(value, ((of_input(name), True),), ())
    parts = [
        given(f"{name}.{show_field(key) if key in kind.fields else '…'}", part, kind.part(key))
        for key, part in zip_longest(field_names(value.name), value.args)
    ]
    return Struct(value.name, tuple(parts))


def input_named(origin: Struct) -> Term:
    """The inverse of `given`. No term names an item or the further fields, so their holder stands in."""
    name, *fields = _NAME_PART.findall(str(origin.args[0]))
    term = Struct(INPUT, (name,))
    for step in fields:
        term = Struct(FIELD, (term, json.loads(step) if step.startswith('"') else step))
    return term


def of_sender(agent: Term) -> Struct:
    return Struct(SENDER, (plain(agent),))


def of_fluent(fluent: Term) -> Struct:
    return Struct(FLUENT, (plain(fluent),))


def union(origins: Iterable[tuple[Struct, Guard]]) -> Origins:
    merged: dict[Struct, Guard] = {}
    for origin, guard in origins:
        if guard is not False:
            merged[origin] = either(merged.get(origin, False), guard)
    return tuple(merged.items())


def only_if(condition: Guard, origins: Iterable[tuple[Struct, Guard]]) -> Origins:
    return union([(origin, both(condition, guard)) for origin, guard in origins])


def any_counts(origins: Iterable[tuple[Struct, Guard]]) -> Guard:
    """Whether any of them counts. Where runs have met, a value lists the origins that it has in any."""
    return any_of([guard for _, guard in origins])


def trace(value: Term, own: Origins = (), via: Origins = ()) -> Term:
    """The value with more origins."""
    if not (own or via) or isinstance(value, Var):
        return value
    if isinstance(value, Traced):
        return Traced(value.value, union((*value.own, *own)), union((*value.via, *via)))
    return Traced(value, union(own), union(via))


def inherit(value: Term, source: Term) -> Term:
    """The value, with the origins at the root of `source` as well."""
    return trace(value, source.own, source.via) if isinstance(source, Traced) else value


def arguments(term: Term) -> tuple[Term, ...]:
    """The arguments of a compound term. Each part of a value has the origins of the whole."""
    if isinstance(term, Traced) and isinstance(term.value, Struct):
        if term.value.name == CONS:
            return item(term.value.args[0], term), rest(term.value.args[1], term)
        return tuple([inherit(arg, term) for arg in term.value.args])
    return term.args if isinstance(term, Struct) else ()


def item(value: Term, container: Term) -> Term:
    """An item of a list or a map, with the origins that it has from that.

    Those are one for the whole container, however long. Each field of its records is a *part* of such an origin: the
    same one at every place. `related` says what it means to be told a part.
    """
    if not isinstance(container, Traced):
        return value
    if isinstance(value, Traced):
        return inherit(item(value.value, container), value)
    given, inner = (records.is_given(value), value.args[1]) if records.is_maybe(value) else (True, value)
    if not is_record(inner):
        return rest(value, container)
    whole = tuple([pair for pair in container.own if pair[0].name in (GIVEN, RECEPTION)])
    others = tuple([pair for pair in container.own if pair not in whole])
    marks = _own_marks(container)
    fields = _with_parts(value, _parts((*whole, *marks), EACH), _parts(whole, EACH))
    return trace(fields, (*without_marks(others), *only_if(negate(given), whole)), (*container.via, *marks))


def rest(value: Term, container: Term) -> Term:
    """A piece of a container. One of an input must not pass for that input."""
    is_input = isinstance(container, Traced) and any(origin.name in (GIVEN, MASKED) for origin, _ in container.own)
    return trace(inherit(value, container), ((COMPUTED, True),) if is_input else ())


def _own_marks(container: Traced) -> Origins:
    return tuple([pair for pair in container.own if pair[0].name == MASKED])


def key(value: Term, container: Term) -> Term:
    """A key of a map or a place in a list, with its origins."""
    field = item(records.record({"key ": value}), container)
    return arguments(field)[0]


def _parts(origins: Origins, step: str) -> Origins:
    return tuple([(Struct(origin.name, (*origin.args, step)), guard) for origin, guard in origins])


def _with_parts(value: Term, own: Origins, via: Origins) -> Term:
    if records.is_maybe(value):
        return records.maybe(value.args[0], _with_parts(value.args[1], own, via))
    if is_record(value):
        names = [*[f".{name}" for name in field_names(value.name)], "…"]
        parts = [_with_parts(part, _parts(own, name), via) for part, name in zip(value.args, names, strict=False)]
        return Struct(value.name, tuple(parts))
    return value if value is NULL or not own else trace(value, (*own, (COMPUTED, True)), via)


def related(origin: Struct) -> list[Struct]:
    """To be told any of these is to learn of the origin: itself, a container that holds it, or one of its items."""
    if origin.name not in (GIVEN, RECEPTION):
        return [origin]
    holders = [Struct(origin.name, origin.args[:n]) for n, step in enumerate(origin.args) if n and step == EACH]
    return [origin, *holders, Struct(origin.name, (*origin.args, EACH))]


def is_blurred(origin: Struct) -> bool:
    """Whether a loop head has made a proof lose track of it. There receptions get numbers, and their parts none."""
    is_renamed_part = origin.name == RECEPTION and isinstance(origin.args[0], int) and len(origin.args) > 1
    return is_renamed_part or (origin.name == RECEPTION and origin.args[0] is EARLIER.args[0])


def traced_parts(term: Term) -> Iterator[Traced]:
    """The origins of a value that may be `null` count only where it is not."""
    todo = [term]
    while todo:
        term = todo.pop()
        if isinstance(term, Traced):
            yield term
            term = term.value
        if isinstance(term, Struct) and term.name == MAYBE:
            there = records.is_given(term)
            for part in traced_parts(term.args[1]):
                yield Traced(part.value, only_if(there, part.own), only_if(there, part.via))
        elif isinstance(term, Struct) and term.flags & TRACED:
            todo.extend(reversed(term.args))


def origins_of(term: Term) -> Origins:
    """All that any part of the term is or derives from."""
    if not flags_of(term) & TRACED:
        return ()
    return union([pair for part in traced_parts(term) for pair in (*part.own, *part.via) if pair[0] is not COMPUTED])


def identity(term: Term) -> Origins:
    """What `learns` asks about: the inputs and receptions in a value or, with none, what it was read out of.

    A record is known by its fields if each is an input or a reception. A sender is no part of that: all its values
    share it, and it is kept only where `came_from` is asked.
    """
    found: list[tuple[Struct, Guard]] = []
    todo: list[tuple[Guard, Term]] = [(True, term)]
    while todo:
        where, part = todo.pop()
        if records.is_maybe(bare := peel(part)):  # a real value has the origins around a `maybe` and in it as one
            given = records.is_given(bare)
            todo += [(unless(where, given), inherit(NULL, part)), (both(where, given), inherit(bare.args[1], part))]
            continue
        if isinstance(part, Traced):
            own = [pair for pair in without_marks(part.own) if pair[0] is not COMPUTED and pair[0].name != SENDER]
            via = [pair for pair in without_marks(part.via) if pair[0].name != SENDER]
            is_named = either(any_counts(own), both(*_own_in_fields(bare)) if is_record(bare) else False)
            found += only_if(where, [*own, *only_if(negate(is_named), via)])
        if isinstance(bare, Struct) and bare.flags & TRACED:
            todo += [(where, arg) for arg in reversed(bare.args)]
    return union(found)


def _own_in_fields(value: Term) -> tuple[Guard, Guard]:
    """Whether some part of it that is not `null` is an input or a reception, and whether each is."""
    bare, origins = peel(value), value.own if isinstance(value, Traced) else ()
    some = any_counts([pair for pair in origins if pair[0].name in (GIVEN, RECEPTION)])
    if records.is_maybe(bare):
        given, (inside, each) = records.is_given(bare), _own_in_fields(bare.args[1])
        return either(some, both(given, inside)), any_of([some, negate(given), each])
    if is_record(bare):
        fields = list(map(_own_in_fields, bare.args))
        return any_of([some, *[one for one, _ in fields]]), either(some, all_of([each for _, each in fields]))
    return some, bare is NULL or some


def without_marks(origins: Origins) -> Origins:
    """A mark only masks a value in print, so no condition may see it."""
    return tuple([pair for pair in origins if pair[0].name != MASKED])
