"""Criteria as predicates that the language can state: each leaf asks whether a scrutinee is one of a few values.

A path condition keeps what earlier tests have settled, so that a step which succeeds only on 200 has no branch for 404.
It over-approximates the values that are left, so a branch is dropped only if no response can take it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.evaluate import FALSY, NO_RESPONSE, VARYING, comparable, evaluate, number
from planner.importers.arazzo.ir.expr import Expr, apply
from planner.importers.openapi.pointers import ABSENT, Json

STATUSES = frozenset([NO_RESPONSE, *range(100, 600)])


class Scrutinee(NamedTuple):
    """`kind` is "status", "test" or "which". `owner` tells apart the responses of different steps."""

    kind: str
    expr: Expr
    owner: object = None


class Membership(NamedTuple):
    scrutinee: Scrutinee
    values: frozenset[int | str]
    positive: bool = True


class Junction(NamedTuple):
    is_and: bool
    parts: tuple[Predicate, ...]


Predicate: TypeAlias = bool | Membership | Junction
PathCondition: TypeAlias = dict[Scrutinee, Membership]
STATUS = Scrutinee("status", v.STATUS)
YES: frozenset[int | str] = frozenset(["true"])


class PredicateBuilder:
    """Remembers the literals that each subject is compared with, as JSON texts."""

    def __init__(self) -> None:
        self._literals: dict[Scrutinee, dict[object, str]] = {}

    def variable(self, scrutinee: Scrutinee) -> Expr:
        return apply(scrutinee.kind, scrutinee.expr, data=self._literals.get(scrutinee, {}).values())

    def all_of(self, exprs: Iterable[Expr], owner: object = None) -> Predicate:
        return join(True, [self.test(expr, owner) for expr in exprs])

    def test(self, expr: Expr, owner: object = None) -> Predicate:
        if not expr.has(*VARYING):
            return bool(evaluate(expr, lambda _: ABSENT))
        if expr.reads() == [v.STATUS] and not expr.has("opaque"):
            return Membership(STATUS, statuses(expr))
        if expr.op == "not":
            return negate(self.test(expr.parts[0], owner))
        if expr.op in ("and", "or"):
            return join(expr.op == "and", [self.test(part, owner) for part in expr.parts])
        # A `which` takes all spellings of a number for one value, so a test of its own tells them apart.
        passes = Membership(Scrutinee("test", expr), YES)
        if expr.op == "truth":
            is_falsy, spells_zero = [self._equals(expr.parts[0], values, owner) for values in (list(FALSY), [0])]
            return join(False, [negate(is_falsy), join(True, [spells_zero, passes])])
        if expr.op == "compare" and expr.data == ("==",) and any(map(v.is_constant, expr.parts)):
            scrutinee, literal = sorted(expr.parts, key=v.is_constant)
            if not isinstance(value := v.value_of(literal), dict | list):
                is_alike = self._equals(scrutinee, [None if value is ABSENT else value], owner)
                is_spelling = isinstance(value, str) and number(value) is not None
                return join(True, [is_alike, passes]) if is_spelling else is_alike
        return passes

    def _equals(self, expr: Expr, values: list[Json], owner: object) -> Predicate:
        scrutinee = Scrutinee("which", expr, owner if v.RESPONSE in expr.cells() else None)
        known = self._literals.setdefault(scrutinee, {})
        return Membership(
            scrutinee, frozenset([known.setdefault(comparable(value), json.dumps(value)) for value in values])
        )


@lru_cache(maxsize=256)
def statuses(expr: Expr) -> frozenset[int | str]:
    """Those that pass a test which reads nothing else."""
    return frozenset([n for n in STATUSES if evaluate(expr, lambda _, n=n: n or ABSENT)])  # type: ignore[misc]


def negate(test: Predicate) -> Predicate:
    if isinstance(test, Junction):
        return Junction(not test.is_and, tuple(map(negate, test.parts)))
    if isinstance(test, Membership) and test.scrutinee == STATUS:
        return Membership(STATUS, frozenset(STATUSES - test.values))
    return not test if isinstance(test, bool) else test._replace(positive=not test.positive)


def join(is_and: bool, parts: Iterable[Predicate]) -> Predicate:
    kept = [part for part in parts if part is not is_and]
    if any(isinstance(part, bool) for part in kept):
        return not is_and
    if not kept:
        return is_and
    return kept[0] if len(kept) == 1 else Junction(is_and, tuple(kept))


def _intersect(a: Membership, b: Membership) -> Membership:
    if a.positive != b.positive:
        kept, dropped = (a, b) if a.positive else (b, a)
        return Membership(a.scrutinee, kept.values - dropped.values)
    return Membership(a.scrutinee, a.values & b.values if a.positive else a.values | b.values, a.positive)


def _is_empty(member: Membership) -> bool:
    return member.positive and not member.values


def _complement(member: Membership) -> Membership:
    return member._replace(positive=not member.positive)


def assume(test: Predicate, known: PathCondition) -> PathCondition | None:
    """What is known of each subject once the test has passed. None if it cannot pass."""
    if isinstance(test, bool):
        return known if test else None
    if isinstance(test, Membership):
        narrowed = _intersect(test, known[test.scrutinee]) if test.scrutinee in known else test
        return None if _is_empty(narrowed) else known | {test.scrutinee: narrowed}
    if test.is_and:
        so_far: PathCondition | None = known
        for part in test.parts:
            so_far = None if so_far is None else assume(part, so_far)
        return so_far
    cases = [case for part in test.parts if (case := assume(part, known)) is not None]
    if not cases:
        return None
    found = cases[0]
    for case in cases[1:]:
        found = {
            s: _complement(_intersect(_complement(a), _complement(case[s]))) for s, a in found.items() if s in case
        }
    return found


def simplify(test: Predicate, known: PathCondition) -> Predicate:
    if assume(test, known) is None or assume(negate(test), known) is None:
        return assume(test, known) is not None
    return join(test.is_and, [simplify(part, known) for part in test.parts]) if isinstance(test, Junction) else test
