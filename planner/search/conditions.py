"""Conditions on a state, in negation normal form. A state is an integer, with one bit for each fact that is true.

Each function that builds a condition gives one that is equivalent to what it was asked for. It folds constants and
propagates literals, but is no SAT solver: a condition that is not `NEVER` may still have no state.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Condition(NamedTuple):
    """All the bits of `true` are set, none of `false` is, and some option of each clause holds."""

    true: int = 0
    false: int = 0
    clauses: tuple[tuple[Condition, ...], ...] = ()


ALWAYS = Condition()
NEVER = Condition(0, 0, ((),))


def bits(mask: int) -> Iterator[int]:
    """The positions of the set bits, from the highest down."""
    while mask:
        position = mask.bit_length() - 1
        yield position
        mask ^= 1 << position


def union(masks: Iterable[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total


def holds(condition: Condition, state: int) -> bool:
    true, false, clauses = condition
    if state & true != true or state & false:
        return False
    for clause in clauses:
        for option in clause:
            if holds(option, state):
                break
        else:
            return False
    return True


def cases(condition: Condition) -> tuple[Condition, ...]:
    """The options of a disjunction. Any other condition is its own only case."""
    true, false, clauses = condition
    return clauses[0] if len(clauses) == 1 and not true and not false else (condition,)


def any_of(parts: Iterable[Condition]) -> Condition:
    options = tuple(dict.fromkeys([option for part in parts for option in cases(part)]))
    if ALWAYS in options:
        return ALWAYS
    return NEVER if not options else options[0] if len(options) == 1 else Condition(0, 0, (options,))


def _merged(parts: Iterable[Condition]) -> Condition:
    true = false = 0
    clauses: list[tuple[Condition, ...]] = []
    for part in parts:
        true |= part.true
        false |= part.false
        clauses += part.clauses
    if true & false or () in clauses:
        return NEVER
    return Condition(true, false, tuple(clauses)) if true or false or clauses else ALWAYS


def all_of(parts: Iterable[Condition]) -> Condition:
    whole, known = _merged(parts), ALWAYS
    while whole.clauses and whole[:2] != known[:2]:
        known = Condition(whole.true, whole.false)
        whole = _merged([known, assuming(known, whole)])
    return whole


def assuming(known: Condition, condition: Condition) -> Condition:
    """What is left of a condition in the states that have the literals of `known`."""
    true, false, clauses = condition
    if true & known.false or false & known.true:
        return NEVER
    literals = Condition(true & ~known.true, false & ~known.false)
    if not clauses:
        return literals if literals.true or literals.false else ALWAYS
    return _merged([literals, *[any_of([assuming(known, option) for option in clause]) for clause in clauses]])


def negate(condition: Condition) -> Condition:
    options = [Condition(false=1 << bit) for bit in bits(condition.true)]
    options += [Condition(true=1 << bit) for bit in bits(condition.false)]
    return any_of([*options, *[_merged(map(negate, clause)) for clause in condition.clauses]])


def split(condition: Condition) -> list[tuple[Condition, Condition]]:
    """Each option of the widest clause, and the whole condition in that case."""
    if not condition.clauses:
        return [(condition, condition)]
    widest = max(condition.clauses, key=len)
    rest = condition._replace(clauses=tuple([clause for clause in condition.clauses if clause is not widest]))
    return [(option, case) for option in widest if (case := all_of([option, rest])) is not NEVER]


def polarities(condition: Condition) -> tuple[int, int]:
    """The bits that it asks somewhere to be set, and those that it asks somewhere to be clear."""
    true, false, clauses = condition
    for clause in clauses:
        for more_true, more_false in map(polarities, clause):
            true, false = true | more_true, false | more_false
    return true, false


def support(condition: Condition, state: int) -> int:
    """Bits such that the condition has the same truth value in each state that agrees with this one on them."""
    true, false, clauses = condition
    if wrong := true & ~state | false & state:
        return wrong & -wrong
    needed = true | false
    for clause in clauses:
        option = next((option for option in clause if holds(option, state)), None)
        if option is None:
            return union([support(option, state) for option in clause])
        needed |= support(option, state)
    return needed


class Index:
    """Finds which of many conditions hold. Each is filed under a bit that it needs, and a `typical` state lacks."""

    def __init__(self, conditions: Sequence[Condition], typical: int) -> None:
        uses = Counter([bit for condition in conditions for bit in bits(condition.true)])
        self._filed: dict[int, list[tuple[int, Condition]]] = {-1: []}
        for number, condition in enumerate(conditions):
            key = min(bits(condition.true & ~typical or condition.true), key=uses.__getitem__, default=-1)
            self._filed.setdefault(key, []).append((number, condition))
        self._keys = union([1 << key for key in self._filed if key >= 0])

    def holding(self, state: int) -> list[int]:
        """Their numbers, in order."""
        filed, keys = self._filed, (-1, *bits(state & self._keys))
        return sorted([number for key in keys for number, condition in filed[key] if holds(condition, state)])
