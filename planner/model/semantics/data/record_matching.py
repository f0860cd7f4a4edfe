"""Reading fields, and matching records and values that may be `null`, for `unification`.

A proof follows only some fields of an unknown record. To ask for another notes it, and the next pass follows that too,
so in the last pass each answer here is the one that real values would give.
"""

from __future__ import annotations

from itertools import permutations
from typing import Protocol

from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import is_unknown_map
from planner.model.logic.formulas import Guard, all_of, both, either, negate, same, unless
from planner.model.logic.records import fields_of, is_maybe, is_pattern, tail_of
from planner.model.logic.terms import NULL, Struct, Term, Type, Var, is_record, peel
from planner.model.semantics import provenance
from planner.model.semantics.solutions import Env
from planner.model.semantics.symbolic_domain import A_FIELD, Shape, SymbolicDomain


class Matcher(Protocol):
    """What is needed here of `unification.Matcher`, which calls this module."""

    def resolve(self, term: Term, env: Env, keep_types: bool = False) -> Term: ...
    def unify(self, a: Term, b: Term, env: Env) -> Guard: ...
    def has_type(self, value: Term, wanted: Type) -> Guard: ...
    def note_shape(self, term: Term, *shapes: Shape) -> None: ...
    def index(self, container: Term, position: Term) -> Term: ...
    @property
    def domain(self) -> SymbolicDomain: ...


def field(matcher: Matcher, value: Term, name: str) -> Term:
    """`null` where the value is no record, or lacks the field."""
    bare = peel(value)
    found: Term | None = None
    if is_maybe(bare):
        inner = field(matcher, bare.args[1], name)
        found = None if inner is NULL else records.maybe(bare.args[0], inner)
    elif is_unknown_map(bare):
        found = matcher.index(bare, name)
    elif not is_record(bare):
        matcher.note_shape(bare, types.ANY_RECORD)
    elif (found := records.field_of(bare, name)) is None and is_maybe(tail := tail_of(bare) or NULL):
        matcher.note_shape(tail.args[1], (A_FIELD + name, 0))
    return provenance.rest(NULL if found is None else found, value)


def unwrapped(value: Term) -> tuple[Guard, Term]:
    """What a value is where no `maybe` makes it `null`, and the guard for that."""
    given: Guard = True
    while is_maybe(bare := peel(value)):
        given, value = both(given, records.is_given(bare)), provenance.inherit(bare.args[1], value)
    return given, value


def unify(matcher: Matcher, a: Term, b: Term, env: Env) -> Guard | None:
    """None if they are to be matched argument by argument, as other terms are."""
    if is_maybe(peel(b)):
        a, b = b, a
    if is_maybe(peel(a)):
        given, value = unwrapped(a)
        return either(both(given, matcher.unify(value, b, env)), unless(matcher.unify(NULL, b, env), given))
    if (t.flags_of(a) ^ t.flags_of(b)) & t.GENERIC and t.is_ground(a) and t.is_ground(b):
        return False  # a term that nothing has named is in no record, so a proof need follow no field for it
    for pattern, other in ((a, b), (b, a)):
        if is_unknown_map(peel(other)) and is_record(peel(pattern)) and is_pattern(_bare(pattern)):
            pattern = matcher.resolve(pattern, env, True)
            return (
                _match(matcher, pattern, other, env) if is_record(peel(pattern)) else matcher.unify(pattern, other, env)
            )
    if not (is_record(x := peel(a)) and is_record(y := peel(b))) or tail_of(x) is tail_of(y) is None:
        return None
    if not (is_pattern(x) or is_pattern(y)):
        return _equal(matcher, a, b, env)
    a, b = sorted([matcher.resolve(a, env, True), matcher.resolve(b, env, True)], key=_definiteness)
    return _match(matcher, a, b, env) if is_pattern(_bare(a)) else matcher.unify(a, b, env)


def _bare(value: Term) -> Struct:
    bare = peel(value)
    assert isinstance(bare, Struct)
    return bare


def _definiteness(value: Term) -> tuple[bool, bool, int]:
    """Of two written records, the one that says less is the pattern."""
    fields = fields_of(_bare(value))
    return not is_pattern(_bare(value)), all(map(t.is_ground, fields.values())), len(fields)


def _match(matcher: Matcher, pattern: Term, value: Term, env: Env) -> Guard:
    wanted, guard = fields_of(_bare(pattern)), all_of(())
    for name, part in wanted.items():
        found = field(matcher, value, name)
        if isinstance(part, Var) and part not in env and t.is_ground(found):
            given, found = unwrapped(found)
            guard = unless(both(guard, given), matcher.unify(found, NULL, {}))
        if guard is False or (guard := both(guard, matcher.unify(part, found, env))) is False:
            return False
    rest = peel(value)
    if is_record(rest):
        rest = records.record(
            {name: part for name, part in fields_of(rest).items() if name not in wanted}, tail_of(rest)
        )
    variable = _bare(_bare(pattern).args[-1]).args[0]
    if isinstance(variable, Var) and variable not in t.variables(rest):
        env[variable] = provenance.inherit(rest, value)
    return guard


def _equal(matcher: Matcher, a: Term, b: Term, env: Env) -> Guard:
    """At least one is a proof's unknown record. Its tail holds the fields that are written out as `null` too."""
    sides = _bare(a), _bare(b)
    tails = [tail for side in sides if (tail := tail_of(side)) is not None]
    kind = None if tails[1:] else records.type_of_tail(tails[0])
    required = kind.required if isinstance(kind, types.Record) else []
    names = sorted({name for side in sides for name in fields_of(side)}.union(required))
    parts = [matcher.unify(field(matcher, a, name), field(matcher, b, name), env) for name in names]
    for tail, rival in permutations(filter(is_maybe, [tail_of(side) or NULL for side in sides]), 2):
        if (kind := records.type_of_tail(rival)) and kind is not records.type_of_tail(tail):
            matcher.note_shape(tail.args[1], kind)
            if all_of(parts) is not False:
                matcher.domain.data.note_unlike(tail.args[1], rival.args[1])
    written = [part for side in sides if tail_of(side) is None for part in side.args]
    if all_of(parts) is not False and any(matcher.unify(part, NULL, {}) is not False for part in written):
        raise Undecided("a received record is compared with one in which a field may be `null`; compare their fields")
    (has_more, more), (has_other, other) = [*map(unwrapped, tails), (False, NULL)][:2]
    return all_of([*parts, same(has_more, has_other), either(negate(has_other), matcher.unify(more, other, env))])


def has_type(matcher: Matcher, value: Term, wanted: Type) -> Guard | None:
    """None if neither has to do with records. A pattern has a type if its own fields do."""
    bare = peel(value)
    if wanted is types.ANY:
        return True
    if is_maybe(bare):
        given, inner = unwrapped(bare)
        return either(both(given, matcher.has_type(inner, wanted)), unless(matcher.has_type(NULL, wanted), given))
    if isinstance(wanted, types.Nullable):
        return either(matcher.unify(bare, NULL, {}), matcher.has_type(bare, wanted.inner))
    if not isinstance(wanted, types.Record):
        return None
    if is_unknown_map(bare):
        return all_of(matcher.has_type(field(matcher, bare, name), kind) for name, kind in wanted.fields.items())
    if not is_record(bare):
        matcher.note_shape(bare, wanted)
        return False
    if records.type_of_tail(tail_of(bare)) is wanted:
        return True
    names = [name for name in wanted.fields if name in fields_of(bare) or not is_pattern(bare)]
    return all_of(matcher.has_type(field(matcher, bare, name), wanted.fields[name]) for name in names)
