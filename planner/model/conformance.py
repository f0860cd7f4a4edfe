"""The entries of a log, and what holding them against a protocol answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from planner.model.ast.theory import Property
from planner.model.diagnostics import Span
from planner.model.logic.terms import Struct, Term, Var


class Logged(NamedTuple):
    """An entry of a log. A variable in it stands for a value that is masked."""

    term: Struct
    outcome: Term | None
    text: str
    number: int  # its line or, in a JSON trace, its place there
    derived: Mapping[Var, tuple[str, ...]] = {}  # of a masked value, the inputs that it is said to derive from
    supplied: frozenset[str] | None = None  # of an HTTP request, the fields that a spec need not give


class Breach(NamedTuple):
    """A property that a log breaks by the time of `entry`. With a `doubt`, it is only known that it may."""

    claim: Property
    entry: Logged | None
    doubt: str | None = None


class Conformance(NamedTuple):
    """Where a log departs from a protocol or stops short of an end, `expected` lists what could have come.

    A run that conforms may need steps that are `unrecorded`, and entries that came `late`.
    """

    status: Literal["conforms", "unfinished", "departs", "unknown"]
    entry: Logged | None = None
    expected: tuple[tuple[str, Span | None], ...] = ()
    reason: str | None = None
    unrecorded: tuple[str, ...] = ()
    late: tuple[Logged, ...] = ()
    failed: tuple[tuple[str, Span], ...] = ()  # the tests and preconditions that rule out `entry`
    breaches: tuple[Breach, ...] = ()
