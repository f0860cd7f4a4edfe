"""A run of several parties, and a record of one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from planner.model.events import Event, Kind
from planner.model.source import Span
from planner.model.terms import Struct, Term
from planner.model.verdicts import Run

Deed = Kind | Literal["set aside", "drop", "refuse", "wait", "decide", "end", "dead end"]
"""A party sets aside a late message, drops one by a `told` rule, and refuses one that it cannot take. It chooses to
wait where it could do something else, and it decides at a `branch` or `let` of its plan."""


class Entry(NamedTuple):
    party: str
    deed: Deed
    event: Event | None


@dataclass(frozen=True)
class Chart(Run):
    """`events` has each message once, where it is sent. An input's name is followed by ` of ` and its party."""

    parties: tuple[str, ...] = ()
    entries: tuple[Entry, ...] = ()


class Logged(NamedTuple):
    """An entry of a log. A variable in it stands for a value that is masked."""

    term: Struct
    outcome: Term | None
    text: str
    number: int  # its line or, in a JSON trace, its place there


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
