"""Exact arithmetic on integers, decimals and times, known or not, within linear integer arithmetic.

A quantity is an integer sum and a power of ten that divides it. Two are brought to one scale before they are added
or compared, and the places of a product are those of its factors together. So nothing is ever rounded, and a guard
about the sums is true just if the same is true of the values. A value from outside has no more places than its type,
so an integer symbol ranges over just those that can come.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.fixed_point import FIRST_SECOND, LAST_SECOND, MAX_DIGITS, Fixed, fixed
from planner.model.logic.formulas import Guard, Sum, Symbol, at_most, both, divides, equal
from planner.model.logic.terms import Term, Type, Unknown

_TOO_BIG = 10**MAX_DIGITS
_MAX_UNKNOWN_PLACES = 200
_RECENT = 1_735_689_600  # 2025 began


class Quantity(NamedTuple):
    """`units / 10**places`. A time counts the seconds since 1970 began."""

    units: Sum
    places: int = 0
    is_time: bool = False

    @property
    def type(self) -> Type:
        return types.scale(self.places, self.is_time)

    @property
    def term(self) -> Term:
        units = self.units
        if abs(units.constant) >= _TOO_BIG or self.places > MAX_DIGITS:
            raise Undecided(f"a number has grown past {MAX_DIGITS} digits")
        if not units.terms:
            return fixed(units.constant, self.places, self.is_time)
        if self.places > _MAX_UNKNOWN_PLACES:
            raise Undecided("a decimal is multiplied again and again; round it, as in `(P * 100) div 1 * 0.01`")
        return Unknown(units, self.type)

    @property
    def is_whole(self) -> Guard:
        return not self.is_time and (not self.places or divides(10**self.places, self.units))

    def at(self, places: int) -> Sum:
        """Its units at a scale that is no coarser than its own."""
        return self.units if places == self.places else self.units.times(10 ** (places - self.places))

    def negated(self) -> Quantity:
        return self._replace(units=self.units.times(-1))

    def plus(self, other: Quantity, sign: int = 1) -> Quantity:
        places = max(self.places, other.places)
        return Quantity(self.at(places).plus(other.at(places), sign), places, self.is_time != other.is_time)

    def equals(self, other: Quantity) -> Guard:
        places = max(self.places, other.places)
        return self.is_time == other.is_time and equal(self.at(places), other.at(places))

    def at_most(self, other: Quantity) -> Guard:
        places = max(self.places, other.places)
        return at_most(self.at(places), other.at(places))

    def below(self, other: Quantity) -> Guard:
        places = max(self.places, other.places)
        return at_most(self.at(places).plus(Sum.of(1)), other.at(places))


def scaled(units: Sum, kind: Type) -> Quantity:
    """The value of a numeric type that has these units."""
    return Quantity(units, kind.places, kind.is_time) if isinstance(kind, types.Scale) else Quantity(units)


def quantity(term: Term) -> Quantity | None:
    term = t.peel(term)
    if isinstance(term, int):
        return Quantity(Sum((), term))
    if isinstance(term, Fixed):
        return Quantity(Sum((), term.units), term.places, term.is_time)
    return scaled(term.value, term.type) if isinstance(term, Unknown) and term.type.is_numeric else None


def units_of(term: Term, kind: Type) -> Sum:
    """Of a value that a numeric type can hold."""
    amount = quantity(term)
    assert amount is not None
    return amount.at(kind.places if isinstance(kind, types.Scale) else 0)


def calculate(
    operator: str, left: Quantity, right: Quantity, on_integers: Callable[[str, Sum, Sum], Sum]
) -> Quantity | None:
    """None where times make no sense, as in the sum of two. `div` rounds down, and `mod` is what it leaves."""
    places = max(left.places, right.places)
    if operator in (t.PLUS, t.MINUS):
        sign = 1 if operator == t.PLUS else -1
        return left.plus(right, sign) if left.is_time + sign * right.is_time in (0, 1) else None
    if left.is_time or right.is_time:
        return None
    if operator == t.TIMES:
        return Quantity(on_integers(t.TIMES, left.units, right.units), left.places + right.places)
    if not right.units.terms or places == right.places:
        return Quantity(on_integers(operator, left.at(places), right.at(places)), places * (operator == t.MODULO))
    # An unknown divisor is positive, and has few enough values for a case split only at its own scale.
    coarse = on_integers(t.DIV, left.units, Sum.of(10 ** (places - right.places)))
    quotient = on_integers(t.DIV, coarse, right.units)
    if operator == t.DIV:
        return Quantity(quotient)
    return left.plus(Quantity(on_integers(t.TIMES, quotient, right.units), right.places), -1)


def readable(symbols: Iterable[Symbol]) -> list[Guard]:
    """What makes the decimals and times of a counterexample easy to read, the most wanted first."""
    wishes = [_wishes(symbol) for symbol in symbols if symbol.places or symbol.is_time]
    return [wish for alike in zip(*wishes, strict=True) for wish in alike]


def _wishes(symbol: Symbol) -> list[Guard]:
    units = Sum.of(symbol)

    def has_places(places: int) -> Guard:
        return divides(10 ** max(symbol.places - places, 0), units)

    def is_since(second: int) -> Guard:
        low, high = [Sum.of(bound * 10**symbol.places) for bound in (second, LAST_SECOND)]
        return both(at_most(low, units), at_most(units, high))

    if symbol.is_time:
        return [is_since(FIRST_SECOND), has_places(0), is_since(_RECENT)]
    return [has_places(8), has_places(4), has_places(2)]


def invented(kind: types.Scale | types.Interval, n: int) -> Term:
    """For a simulation: the value that is `n` cents or minutes into its type, or else the end of that."""
    ends = (kind.low, kind.high) if isinstance(kind, types.Interval) else (None, None)
    low, high = [None if end is None else quantity(end) for end in ends]
    step = Quantity(Sum.of(60 * n)) if kind.is_time else Quantity(Sum.of(n), 2)
    if high and not low:
        return high.plus(step, -1).term
    value = (low or Quantity(Sum.of(_RECENT * kind.is_time), 0, kind.is_time)).plus(step)
    return (high if high and high.below(value) is True else value).term
