"""Which solution a guard takes where it looks a value up: the least, in an order that the spec alone fixes.

The order in which a look-up finds its solutions will not do. It follows the order in which facts came, which is no part
of a state, so a proof that joins two runs would count on another value than one of them takes.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.formulas import ZERO, Guard, any_of, both, either, negate, unless
from planner.model.logic.quantities import Quantity, quantity
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.context import Context
from planner.model.semantics.data.record_matching import unwrapped

_UNORDERED = "a guard of the plan may find several values that are neither numbers nor written in the spec"


class Preference:
    """Numbers, then times, by size. Then names and texts as the facts and first beliefs list them, then by spelling."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def least_first(self, found: Sequence[tuple[Guard, Term]]) -> list[tuple[Guard, Term]]:
        """The first of these whose guard holds is the least solution."""
        bare = [(guard, t.plain(value)) for guard, value in found]
        if not any(t.flags_of(value) for _, value in bare):
            return sorted(found, key=lambda each: [self._place(part) for part in _preorder(t.plain(each[1]))])
        return [
            (unless(guard, any_of([self._precedes(other, own, both(guard, g)) for g, other in bare])), value)
            for (guard, value), (_, own) in zip(found, bare, strict=True)
        ]

    def _precedes(self, a: Term, b: Term, where: Guard) -> Guard:
        if a is b or where is False:
            return False
        if (low := quantity(a)) and (high := quantity(b)):
            return both(where, low.below(high) if low.is_time == high.is_time else high.is_time)
        unify = self.context.unify
        if isinstance(a, t.Unknown) and a.type.members:
            return any_of([self._precedes(each, b, both(where, unify(a, each, {}))) for each in a.type.members])
        if isinstance(b, t.Unknown) and b.type.members:
            return any_of([self._precedes(a, each, both(where, unify(b, each, {}))) for each in b.type.members])
        for term in filter(records.is_maybe, (a, b)):
            given, value = unwrapped(term)
            cases = [(both(where, given), value), (unless(where, given), t.NULL)]
            return any_of([self._precedes(*((x, b) if term is a else (a, x)), case) for case, x in cases])
        if any(map(_has_unknown_root, (a, b))):
            assert self.context.unknowns
            self.context.unknowns.mark_unsupported(both(where, negate(unify(a, b, {}))), _UNORDERED)
            return False
        if isinstance(a, Struct) and isinstance(b, Struct) and a.key == b.key:
            precedes: Guard = False
            for x, y in zip(a.args, b.args, strict=True):
                precedes = either(precedes, self._precedes(x, y, where))
                where = both(where, unify(x, y, {}))
            return precedes
        return both(where, self._place(a) < self._place(b))

    def _place(self, term: Term) -> tuple[int, int | Fraction, str, int]:
        """Of its root alone."""
        if not isinstance(term, Struct | str):
            units, places, is_time = quantity(term) or Quantity(ZERO)
            return int(is_time), Fraction(units.constant, 10**places), "", 0
        root = _root(term)
        return 2, self._listed.get(root, len(self._listed)), *root

    @cached_property
    def _listed(self) -> dict[tuple[str, int], int]:
        theory = self.context.theory
        terms: list[Term] = [rule.head for rules in theory.rules.values() for rule in rules]
        terms += [belief for first in theory.initially for belief in first.beliefs]
        roots = [_root(part) for term in terms for part in _preorder(term) if isinstance(part, Struct | str)]
        return {root: place for place, root in enumerate(dict.fromkeys(roots))}


def _has_unknown_root(term: Term) -> bool:
    """The root of a record names all its fields."""
    if isinstance(term, Struct):
        return term.name in (t.JOINED, t.SUFFIX) or (t.is_record(term) and records.tail_of(term) is not None)
    return isinstance(term, t.Unknown) and not term.type.is_numeric


def _root(term: Struct | str) -> tuple[str, int]:
    return (term, -1) if isinstance(term, str) else (term.name, len(term.args))


def _preorder(term: Term) -> list[Term]:
    parts, todo = [], [term]
    while todo:
        parts.append(part := todo.pop())
        todo += reversed(part.args) if isinstance(part, Struct) else ()
    return parts
