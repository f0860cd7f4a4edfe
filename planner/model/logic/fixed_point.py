"""Decimals and times as ground terms: fixed-point numbers, and their conversion from and to texts and Python values.

Each value has one form, so equal values are equal terms. A whole number is an `int`, and never a `Fixed`.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import ClassVar

MAX_DIGITS = 4000
DECIMAL_PLACES = 30
"""A decimal from outside has at most so many. Arithmetic is exact, so its results may have more."""
TIME_PLACES = 6
"""A time from outside is cut to whole microseconds, as a `datetime` is."""
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_DIGITS = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?")
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999
SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


@dataclass(frozen=True, slots=True)
class Fixed:
    """`units / 10**places`: a decimal, or a time in seconds since 1970 began in UTC. Make one with `fixed`."""

    units: int
    places: int
    is_time: bool
    flags: ClassVar[int] = 0
    depth: ClassVar[int] = 0

    def __repr__(self) -> str:
        """As the language writes it. For a time in the years 1 to 9999 that is ISO 8601."""
        if not self.is_time:
            whole, rest = divmod(abs(self.units), 10**self.places)
            return f"{'-' * (self.units < 0)}{whole}.{rest:0{self.places}}"
        if not self.has_date:
            return f"({EPOCH} + {fixed(self.units, self.places)})"
        seconds, rest = divmod(self.units, 10**self.places)
        fraction = f".{rest:0{self.places}}" if rest else ""
        return f"{(_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()}{fraction}Z"

    @property
    def has_date(self) -> bool:
        return bool(FIRST_SECOND <= self.units // 10**self.places <= LAST_SECOND)

    def to_decimal(self) -> Decimal:
        return Decimal(f"{self.units}E-{self.places}")

    def to_text(self) -> str:
        """For a peer. Raises ValueError for a time that ISO 8601 cannot write."""
        return repr(from_datetime(self.to_datetime()) if self.is_time else self)

    def to_datetime(self) -> datetime:
        """Raises ValueError for a time that ISO 8601 cannot write."""
        if not self.has_date:
            raise ValueError("a time must be in the years 1 to 9999")
        moment: datetime = _EPOCH + self.units * 10**TIME_PLACES // 10**self.places * _MICROSECOND
        return moment


EPOCH = Fixed(0, 0, True)


def fixed(units: int, places: int, is_time: bool = False) -> int | Fixed:
    while places and not units % 10:
        units, places = units // 10, places - 1
    return Fixed(units, places, is_time) if places or is_time else units


def trailing_zeros(number: int) -> int:
    return len(str(number)) - len(str(number).rstrip("0"))


def from_decimal(number: Decimal, most_places: int = DECIMAL_PLACES) -> int | Fixed:
    """Raises ValueError, which does not quote the number, if it is past a limit."""
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        raise ValueError("a number must be finite")
    significant = "".join(map(str, digits)).rstrip("0")
    if not significant:
        return 0
    exponent += len(digits) - len(significant)
    if -exponent > most_places:
        raise ValueError(f"a decimal may have at most {most_places} places")
    if len(significant) + max(exponent, 0) > MAX_DIGITS:
        raise ValueError(f"a number may have at most {MAX_DIGITS:,} digits")
    return fixed((-1) ** sign * int(significant) * 10 ** max(exponent, 0), max(-exponent, 0))


def read_decimal(text: str, most_places: int = DECIMAL_PLACES) -> int | Fixed:
    """Digits with a point, as `repr` writes them. Raises ValueError, which does not quote the text."""
    if not _DIGITS.fullmatch(text):
        raise ValueError("a decimal is written as in 19.99")
    return from_decimal(Decimal(text), most_places)


def from_datetime(moment: datetime) -> Fixed:
    """One with no offset is in UTC. Raises ValueError if its year in UTC is not from 1 to 9999."""
    aware = moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment
    time = fixed((aware - _EPOCH) // _MICROSECOND, TIME_PLACES, True)
    if not isinstance(time, Fixed) or not time.has_date:
        raise ValueError("a time must be in the years 1 to 9999")
    return time


def read_time(text: str) -> Fixed | None:
    """The time that a text gives in ISO 8601, if it does. A date alone is its first instant."""
    with suppress(ValueError):
        return from_datetime(datetime.fromisoformat(text.upper()))
    return None


def duration_text(seconds: int | Fixed) -> str:
    """In the largest unit that it is a whole number of."""
    if isinstance(seconds, Fixed):
        return f"{seconds} seconds"
    unit, size = next((unit, size) for unit, size in reversed(SECONDS_IN.items()) if not seconds % size)
    return f"{seconds // size} {unit}{'s' * (seconds != size)}"
