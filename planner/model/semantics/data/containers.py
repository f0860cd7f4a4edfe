"""Lists and maps: their items, their places and keys, and how they match.

A real list is a chain of cells and a real map a record. In a proof, one whose length is unknown has its parts from
uninterpreted functions. "Each place" is then one solution over a new variable, which `Context.variables` holds until
a negation or a choice takes it off, as for the facts that a loop piles up.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import as_suffix, is_unknown, is_unknown_map, parts_of, suffix
from planner.model.logic.formulas import ZERO, Guard, Sum, all_of, at_most, both, equal, negate, unless
from planner.model.logic.functions import IF
from planner.model.logic.places import ONE, Place, for_some, is_within
from planner.model.logic.quantities import quantity
from planner.model.logic.terms import NULL, Struct, Term, Type, Unknown, peel
from planner.model.semantics import provenance
from planner.model.semantics.data import record_matching, texts
from planner.model.semantics.data.conditional import conditional, only_where
from planner.model.semantics.data.record_matching import Matcher, unwrapped

_MAX_TAKEN = 64  # items of one unknown list, with no loop head between them
_TOO_FAR = (
    "a list of unknown length is taken apart without end: by a rule that calls itself, or by a loop whose rounds "
    "are counted, kept, or asked about with `done` or `learns`; use `in`, `count` or `sum` on the list itself"
)
_cells: WeakKeyDictionary[Struct, list[Term]] = WeakKeyDictionary()
_members: WeakKeyDictionary[Struct, Counter[Term] | None] = WeakKeyDictionary()


def is_cell(term: Term) -> bool:
    return isinstance(term, Struct) and term.name == t.CONS


def leading_items(items: Term) -> tuple[list[Term], Term]:
    """Like `split_list`, but each part has its origins."""
    found = []
    while is_cell(peel(items)):
        item, items = provenance.arguments(items)
        found.append(item)
    return found, items


def _known_items(items: Struct) -> list[Term]:
    """Kept while the list lives, since a condition may ask for each place in turn."""
    if items not in _cells:
        _cells[items] = t.split_list(items)[0]
    return _cells[items]


def occurrences(item: Term, items: Term) -> int | None:
    """How often a known value is in a known list, by hashing. None for any others."""
    if (t.flags_of(item) | t.flags_of(items)) & ~t.TRACED or not isinstance(bare := t.plain(items), Struct):
        return None
    if bare not in _members:
        found, tail = t.split_list(bare)
        _members[bare] = Counter(found) if tail is t.NIL else None
    return None if (counts := _members[bare]) is None else counts[t.plain(item)]


def size(matcher: Matcher, items: Term) -> Sum:
    """Of a list or a map whose length is unknown."""
    whole, start = parts_of(peel(items))
    return matcher.domain.data.size(whole).plus(start, -1)


def _item_at(matcher: Matcher, items: Term, place: Sum) -> Term:
    whole, start = parts_of(peel(items))
    return provenance.item(matcher.domain.data.item(whole, start.plus(place)), items)


def first_and_rest(matcher: Matcher, items: Term) -> tuple[Guard, Term, Term] | None:
    """For a list of unknown length: whether it has a first item, that item, and the others."""
    if (found := as_suffix(peel(items))) is None:
        return None
    whole, start = found
    if start.constant > _MAX_TAKEN:
        raise Undecided(_TOO_FAR)
    rest = provenance.rest(suffix(whole, start.plus(ONE)), items)
    return at_most(ONE, size(matcher, items)), _item_at(matcher, items, ZERO), rest


def each_item(matcher: Matcher, items: Term) -> tuple[Place, Term]:
    """A new variable for the places of a list of unknown length, and the item there."""
    place = matcher.domain.data.place(size(matcher, items))
    return place, _item_at(matcher, items, Sum.of(place))


def index(matcher: Matcher, container: Term, position: Term) -> Term:
    """`null` where there is no such item. As any look-up does, it derives from what it is looked up by."""
    (has_container, inner), (has_position, key) = unwrapped(container), unwrapped(t.plain(position))
    found = only_where(both(has_container, has_position), _index(matcher, inner, key))
    return provenance.trace(found, via=provenance.origins_of(position))


def _index(matcher: Matcher, container: Term, key: Term) -> Term:
    bare = peel(container)
    if types.is_untyped(bare):
        matcher.note_shape(bare, types.ANY_RECORD, types.ANY_LIST)
    if t.is_record(bare) or is_unknown_map(bare):
        return _value_of(matcher, container, key)
    if matcher.has_type(key, types.INT) is False or (amount := quantity(key)) is None:
        return NULL
    if amount.places:
        raise Undecided("a decimal stands for a place in a list; round it down, as in `P div 1`")
    place = amount.units
    if isinstance(bare, Struct) and isinstance(key, int) and 0 <= key < len(known := _known_items(bare)):
        return provenance.item(known[key], container)
    if isinstance(key, int) and not t.flags_of(bare):
        return NULL
    items, rest = leading_items(container)
    matcher.note_shape(rest, types.ANY_LIST)
    if types.is_summary(peel(rest)):
        matcher.domain.take_apart()
    if isinstance(key, int) and 0 <= key < len(items):
        return items[key]
    found: Term = NULL
    if as_suffix(peel(rest)):
        later = place.plus(Sum.of(len(items)), -1)
        found = only_where(is_within(later, size(matcher, rest)), _item_at(matcher, rest, later))
    for n, item in enumerate(items if place.terms else ()):
        found = conditional(matcher, equal(place, Sum.of(n)), item, found)
    return found


def _value_of(matcher: Matcher, container: Term, key: Term) -> Term:
    bare, is_text = peel(container), matcher.has_type(key, types.TEXT)
    if is_text is False:
        return NULL
    if isinstance(bare, Unknown):
        is_there, place = matcher.domain.data.find(bare, texts.code(matcher, key))
        return only_where(both(is_text, is_there), _item_at(matcher, container, place))
    assert isinstance(bare, Struct)
    if isinstance(key, str):
        value = record_matching.field(matcher, bare, key)
        return NULL if value is NULL else provenance.item(value, container)
    found: Term = NULL
    for name in _keys(bare):
        found = conditional(matcher, matcher.unify(key, name, {}), _value_of(matcher, container, name), found)
    return found


def _keys(record: Struct) -> tuple[str, ...]:
    if records.tail_of(record) is not None and not records.is_pattern(record):
        raise Undecided("a record is read by a key that is not known; give it the type `map of …`")
    return t.field_names(record.name)


def positions(matcher: Matcher, container: Term) -> Iterator[tuple[Guard, Term, Place | None]]:
    """Each place of a list or key of a map, with its guard. One with a variable stands for all its values."""
    given, container = unwrapped(container)
    bare = peel(container)
    if types.is_untyped(bare):
        matcher.note_shape(bare, types.ANY_RECORD, types.ANY_LIST)
    if t.is_record(bare):
        for name in _keys(bare):
            is_absent = matcher.unify(_value_of(matcher, container, name), NULL, {})
            yield unless(given, is_absent), provenance.key(name, container), None
    elif isinstance(bare, Unknown) and is_unknown_map(bare):
        place, item = each_item(matcher, container)
        is_first, key = matcher.domain.data.key(bare, Sum.of(place))
        is_there = unless(all_of([given, place.exists, is_first]), matcher.unify(item, NULL, {}))
        yield is_there, provenance.key(key, container), place
    else:
        items, rest = leading_items(container)
        matcher.note_shape(rest, types.ANY_LIST)
        yield from ((given, provenance.key(n, container), None) for n in range(len(items)))
        if types.is_summary(peel(rest)):
            matcher.domain.take_apart()
        if as_suffix(peel(rest)):
            place = matcher.domain.data.place(size(matcher, rest))
            later = Unknown(Sum.of(place).plus(Sum.of(len(items))), types.INT)
            yield both(given, place.exists), provenance.key(later, container), place


def unify(matcher: Matcher, a: Term, b: Term, env: dict[t.Var, Term]) -> Guard | None:
    """None unless one of them is a list or a map of unknown length, or a join that is still a term."""
    if is_unknown(peel(b)) or texts.is_joined(peel(b)):
        a, b = b, a
    x, y = peel(a), peel(b)
    if texts.is_joined(x):
        return texts.equals(matcher, x, y)
    if not is_unknown(x):
        return None
    if is_unknown_map(x) and t.is_record(y):
        raise Undecided('a map is compared with a whole record; read its keys, as in `Prices["a"]`')
    if y is t.NIL and as_suffix(x):
        return equal(x.value, matcher.domain.code(t.NIL)) if isinstance(x, Unknown) else at_most(size(matcher, x), ZERO)
    if is_cell(y) and (parts := first_and_rest(matcher, a)):
        first, rest = provenance.arguments(b)
        if (fits := both(parts[0], matcher.unify(parts[1], first, env))) is False:
            return False
        return both(fits, matcher.unify(parts[2], rest, env))
    is_alike = is_unknown(y) and is_unknown_map(x) == is_unknown_map(y)
    if types.is_untyped(y) and is_unknown_map(x):
        matcher.note_shape(y, types.ANY_RECORD)
    if is_alike or types.is_untyped(y) or (types.is_summary(y) and not is_unknown_map(x)):
        wholes = parts_of(x)[0], parts_of(y)[0]
        if wholes[0].type is not wholes[1].type:
            matcher.domain.data.note_unlike(*wholes)
        return equal(_code(matcher, x), _code(matcher, y))
    return False


def _code(matcher: Matcher, value: Term) -> Sum:
    if isinstance(value, Unknown):
        return value.value
    return IF(
        at_most(size(matcher, value), ZERO), matcher.domain.code(t.NIL), matcher.domain.data.rest(*parts_of(value))
    )


def has_type(matcher: Matcher, value: Term, wanted: Type) -> Guard | None:
    """None if neither has to do with lists, maps or joins."""
    if texts.is_joined(value) and wanted.members is None:
        return wanted is types.TEXT
    if not isinstance(wanted, types.ListOf | types.MapOf):
        return False if is_unknown(value) and wanted.members is None else None
    if types.is_untyped(value):
        matcher.note_shape(value, wanted)
    if isinstance(wanted, types.MapOf) and t.is_record(value):
        allowed = types.nullable(wanted.item)
        fields = records.fields_of(value)
        return wanted.item is types.ANY or all_of(matcher.has_type(fields[name], allowed) for name in _keys(value))
    if isinstance(wanted, types.MapOf):
        return is_unknown_map(value) and _items_have_type(matcher, value, types.nullable(wanted.item))
    items, rest = leading_items(t.plain(value))
    fit = all_of(matcher.has_type(item, wanted.item) for item in items)
    if as_suffix(rest):
        return both(fit, _items_have_type(matcher, rest, wanted.item))
    if types.is_summary(rest):
        matcher.domain.take_apart()
    is_open = isinstance(rest, t.Var) or types.is_pick(rest) or (bool(items) and types.is_untyped(rest))
    return both(fit, matcher.has_type(rest, wanted) if is_open else matcher.unify(rest, t.NIL, {}))


def _items_have_type(matcher: Matcher, container: Term, wanted: Type) -> Guard:
    whole, _ = parts_of(container)
    assert isinstance(whole.type, types.ListOf | types.MapOf)
    if wanted in (types.ANY, whole.type.item, types.nullable(whole.type.item)):
        return True
    place, item = each_item(matcher, container)
    return negate(for_some(place, unless(place.exists, matcher.has_type(item, wanted))))
