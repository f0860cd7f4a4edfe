"""One term for two values, of which a guard says which. Only a proof needs it, to look an unknown key up in a table."""

from __future__ import annotations

from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import ZERO, Guard, Sum, both, either, negate, unless
from planner.model.logic.functions import IF
from planner.model.logic.places import ONE
from planner.model.logic.quantities import Quantity, quantity
from planner.model.logic.terms import NULL, Origins, Struct, Term, Traced, Unknown, peel
from planner.model.semantics import provenance
from planner.model.semantics.data.record_matching import Matcher, unwrapped


def only_where(guard: Guard, value: Term) -> Term:
    """The value where the guard holds, and elsewhere `null`."""
    if isinstance(guard, bool) or value is NULL:
        return value if guard else NULL
    return records.maybe(Unknown(IF(guard, ONE, ZERO), types.INT), value)


def conditional(matcher: Matcher, guard: Guard, a: Term, b: Term) -> Term:
    if isinstance(guard, bool) or a == b:
        return a if guard else b
    if isinstance(a, Traced) or isinstance(b, Traced):
        own, via = [_either(guard, getattr(a, side, ()), getattr(b, side, ())) for side in ("own", "via")]
        return provenance.trace(conditional(matcher, guard, peel(a), peel(b)), own, via)
    if NULL in (a, b):
        return only_where(guard, a) if b is NULL else only_where(negate(guard), b)
    if records.is_maybe(a) or records.is_maybe(b):
        (has_a, a), (has_b, b) = unwrapped(a), unwrapped(b)
        return only_where(either(both(guard, has_a), unless(has_b, guard)), conditional(matcher, guard, a, b))
    if isinstance(a, Struct) and isinstance(b, Struct) and a.key == b.key:
        return Struct(a.name, tuple([conditional(matcher, guard, x, y) for x, y in zip(a.args, b.args, strict=True)]))
    if (first := quantity(a)) and (second := quantity(b)) and first.is_time == second.is_time:
        places = max(first.places, second.places)
        return Quantity(IF(guard, first.at(places), second.at(places)), places, first.is_time).term
    (x, kind), (y, other) = _scalar(matcher, a), _scalar(matcher, b)
    return Unknown(IF(guard, x, y), kind if kind is other else _union(kind, other))


def _union(*kinds: t.Type) -> t.Type:
    """Names stay listed, since each may be read as a belief, or be a secret fluent."""
    members = list(dict.fromkeys([member for kind in kinds for member in kind.members or ()]))
    are_listed, are_texts = all(kind.members for kind in kinds), all(isinstance(each, str) for each in members)
    if are_listed and not (are_texts and len(members) > _FEW_TEXTS):
        return types.enumeration(members)
    if are_texts and all(kind.members or kind is types.TEXT for kind in kinds):
        return types.TEXT
    raise Undecided(_MIXED)


_FEW_TEXTS = 16
_MIXED = "a list or a map whose items differ in kind is read at a place that is not known; give them one form"


def _either(guard: Guard, a: Origins, b: Origins) -> Origins:
    return provenance.union([*provenance.only_if(guard, a), *provenance.only_if(negate(guard), b)])


def _scalar(matcher: Matcher, value: Term) -> tuple[Sum, t.Type]:
    if isinstance(value, Unknown):
        return value.value, value.type
    if isinstance(value, str) or (isinstance(value, Struct) and not value.args and value not in (t.NIL, records.EMPTY)):
        return matcher.domain.code(value), types.exactly(value)
    raise Undecided(_MIXED)
