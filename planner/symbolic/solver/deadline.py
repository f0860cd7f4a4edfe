"""How long a question may take, and where the time went."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Self

from planner.model.diagnostics import Undecided


class OutOfTime(Undecided):
    pass


@dataclass(eq=False, repr=False)
class Ceiling:
    """A command's limit on all its questions together. No deadline lies past `end`, and `latest` is the last so far."""

    end: float = inf
    latest: float = 0


CEILING = Ceiling()


class Deadline:
    """`stats` holds seconds as floats and counts as integers."""

    def __init__(self, seconds: float) -> None:
        self._timeout = seconds
        self.stats: dict[str, float] = {}
        self._start(max(0, min(seconds, CEILING.end - monotonic())))
        CEILING.latest = max(CEILING.latest, self._end)
        self._stops: list[OutOfTime] = []

    def _start(self, seconds: float) -> None:
        self._began = monotonic()
        self._end = self._began + seconds

    @property
    def left(self) -> float:
        return self._end - monotonic()

    @property
    def spent(self) -> float:
        return monotonic() - self._began

    def share(self, fraction: float) -> Self:
        """A part of the time that is left, so that one hard question leaves some for the others. All else is shared."""
        part = copy(self)
        part._start(self.left * fraction)
        return part

    def check(self) -> None:
        if self.left <= 0:
            raise self.exhausted()

    def exhausted(self) -> OutOfTime:
        self._stops.append(
            OutOfTime(f"no answer within {self._timeout:g} s; raise --timeout, or bound the loops and the values")
        )
        return self._stops[-1]

    @property
    def has_run_out(self) -> bool:
        """Whether any share has cut a question short."""
        return bool(self._stops)

    def count(self, what: str, amount: float = 1) -> None:
        self.stats[what] = self.stats.get(what, 0) + amount

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = monotonic()
        try:
            yield
        finally:
            self.count(phase, monotonic() - began)
