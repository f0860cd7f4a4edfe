"""Which details of a counterexample people are shown. JSON and SARIF have them all, and say which are minor."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from planner.model.diagnostics import Span
from planner.model.results import Detail, Explanation

T = TypeVar("T")
_MOST_DETAILS, _MOST_REPEATS, _MOST_CALLERS, _MOST_DEPTH = 10, 2, 4, 4


class Row(NamedTuple):
    """`number` counts the steps. `depth` is how many of the calls that are shown are under way."""

    detail: Detail
    position: int
    number: int | None
    depth: int
    is_marked: bool

    @property
    def text(self) -> str:
        return f"{self.number}. {self.detail.text}" if self.number else f"{self.detail.kind} {self.detail.text}"


def rows(explanation: Explanation) -> list[Row]:
    details, mark = explanation
    shown, depths, found, steps = _chosen(explanation), list[int](), [], 0
    # The later rounds of a loop stay below the call that began it, though their own calls may be left out.
    calls = [(detail.caller, detail.text.partition("(")[0]) for detail in details]
    begun: set[tuple[int | None, str]] = set()
    for n, detail in enumerate(details):
        begun |= {calls[n]} if n in shown else set()
        depths.append(0 if detail.caller is None else depths[detail.caller] + (calls[detail.caller] in begun))
        steps += detail.kind == "step"
        if detail.kind == "step" or n in shown:
            number = steps if detail.kind == "step" else None
            found.append(Row(detail, n, number, min(depths[n], _MOST_DEPTH), bool(mark and mark.position == n)))
    return found


def _chosen(explanation: Explanation) -> set[int]:
    """The mark, the calls that led to it and to the last step, and a few more: near the mark and the end first."""
    details, mark = explanation
    ends = [n for n, detail in enumerate(details) if detail.kind == "step"][-1:] + ([mark.position] if mark else [])
    shown = {*ends}
    for callers in map(explanation.callers, ends):
        shown |= {*callers[:_MOST_CALLERS], *callers[-1:]}
    home = mark and mark.span and mark.span.origin.source.name

    def rank(n: int) -> tuple[bool, bool, int]:
        span = details[n].span
        return bool(span and span.origin.source.name != home), details[n].kind in ("call", "goto"), -n

    times: Counter[Span | None] = Counter()
    room = _MOST_DETAILS
    for n in sorted([n for n, detail in enumerate(details) if detail.kind != "step"], key=rank):
        span = details[n].span
        times[span] += span is not None
        if room and n not in shown and times[span] <= _MOST_REPEATS and not _is_in_library(details[n]):
            shown.add(n)
            room -= 1
    return shown


def _is_in_library(detail: Detail) -> bool:
    return detail.span is not None and detail.span.source.is_library


def left_out(explanation: Explanation) -> str | None:
    """What goes on inside the library is not worth a mention."""
    shown = {row.position for row in rows(explanation)}
    count = sum(n not in shown and not _is_in_library(x) for n, x in enumerate(explanation.details))
    return f"{count:,} more {'call or test' if count == 1 else 'calls and tests'}" if count else None


def shortened(lines: Sequence[T], first: int, last: int, row_of: Callable[[T], Row]) -> list[T | int]:
    """Only so many steps at each end of a long run, and what is marked. A number stands for the steps in between."""
    steps = [n for n, line in enumerate(lines) if row_of(line).number]
    if len(steps) <= first + last + 1:
        return list(lines)
    found: list[T | int] = []
    skipped = 0
    for n, line in enumerate(lines):
        if steps[first - 1] < n <= steps[-last - 1] and not row_of(line).is_marked:
            skipped += row_of(line).number is not None
        else:
            found += [skipped, line] if skipped else [line]
            skipped = 0
    return found
