"""Decimals as fractions, and times as instants with Python's own operators. It shares no arithmetic with the model."""

from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction

from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed

NEW_YEAR = 1_735_689_600
DECIMALS = [Fraction(n) for n in ("-0.5", "0", "0.05", "1", "2.5")]


@dataclass(frozen=True, order=True)
class Instant:
    seconds: Fraction

    def __add__(self, duration):
        return Instant(self.seconds + duration)

    __radd__ = __add__

    def __sub__(self, other):
        return self.seconds - other.seconds if isinstance(other, Instant) else Instant(self.seconds - other)


def value_of(fixed):
    amount = Fraction(fixed.units, 10**fixed.places)
    return Instant(amount) if fixed.is_time else amount


def term_of(value):
    amount, places = Fraction(value.seconds if isinstance(value, Instant) else value), 0
    while amount.denominator > 1:
        amount, places = amount * 10, places + 1
    return (
        Fixed(int(amount), places, isinstance(value, Instant)) if places or isinstance(value, Instant) else int(amount)
    )


def is_quantity(value):
    return isinstance(value, int | Fraction | Instant)


def ordered_as(value):
    """A text among times is one."""
    if not isinstance(value, str):
        return value
    return Instant(Fraction(datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp()))


def is_scaled(kind):
    return isinstance(kind, tuple) and kind[0] in ("decimal", "time", t.DECIMALS_IN, t.TIMES_IN)


def is_of(value, kind):
    if not is_quantity(value) or isinstance(value, Instant) != (kind[0] in ("time", t.TIMES_IN)):
        return False
    low, high = kind[1][1:] if kind[1:] else (None, None)
    return (not is_quantity(low) or low <= value) and (not is_quantity(high) or value <= high)


def samples(kind):
    ends = [end for end in kind[1][1:] if is_quantity(end)] if kind[1:] else []
    if kind[0] == t.TIMES_IN:
        return [ends[0], ends[0] + 3600]
    tried = [Instant(Fraction(NEW_YEAR + n)) for n in (0, Fraction(1, 2), 86_400)] if kind[0] == "time" else DECIMALS
    return [value for value in dict.fromkeys([*ends, *tried]) if is_of(value, kind)]
