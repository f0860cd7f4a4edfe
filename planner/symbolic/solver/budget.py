"""How long a question may take, and where the time went."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from planner.model.diagnostics import Undecided


class OutOfTime(Undecided):
    pass


class Budget:
    """`stats` holds seconds as floats and counts as integers."""

    def __init__(self, seconds: float, whole: Budget | None = None) -> None:
        self._began = monotonic()
        self._end = self._began + seconds
        self._whole: Budget | None = whole and whole.whole
        self._stated: float = whole._stated if whole else seconds
        self.stats: dict[str, float] = whole.stats if whole else {}

    @property
    def whole(self) -> Budget:
        return self._whole or self

    @property
    def left(self) -> float:
        return self._end - monotonic()

    @property
    def spent(self) -> float:
        return monotonic() - self._began

    def share(self, fraction: float) -> Budget:
        """A part of what is left, so that one hard question leaves time for the others."""
        return Budget(self.left * fraction, self)

    def check(self) -> None:
        if self.left <= 0:
            raise self.exhausted()

    def exhausted(self) -> OutOfTime:
        return OutOfTime(f"no answer within {self._stated:g} s; raise --timeout, or bound the loops and the values")

    def count(self, what: str, amount: float = 1) -> None:
        self.stats[what] = self.stats.get(what, 0) + amount

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        began = monotonic()
        try:
            yield
        finally:
            self.count(phase, monotonic() - began)
