"""A run of several parties as a sequence chart: lifelines on the left, and on the right what happens."""

from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.model.results import Entry, SequenceChart
from planner.rendering.terminal.layout import clip, pad, place, width

_FIRST, _LAST = 20, 40  # the rows shown of a long run
_NAME = 16
_ALIGNED = 72
FAULTS = ("refuse", "dead end", "drop", "lose")
_WORDS = {
    "receive": "takes",
    "action": "does",
    "sense": "senses",
    "after": "times out:",
    "set aside": "sets aside as late",
    "drop": "filters out",
    "refuse": "cannot take",
    "wait": "chooses to wait",
    "end": "ends",
    "dead end": "is at a dead end",
}


class Row(NamedTuple):
    """An arrow between two lifelines or, where they are one, something that a party does by itself."""

    entry: Entry
    sender: int
    receiver: int
    text: str


def rows(chart: SequenceChart) -> tuple[list[str], list[Row]]:
    """The lifelines, outsiders last, and the rows. A message that is taken as soon as it is sent has only its arrow."""
    names, found = list(chart.parties), list[Row]()
    for before, entry in zip((None, *chart.entries), chart.entries, strict=False):
        event, own = entry.event, names.index(entry.party)
        text = event.text(reveal=True) if event else ""
        ends = [show(t.plain(end)) for end in event.term.args[:2]] if event else []
        if entry.kind == "lose":
            found[-1] = found[-1]._replace(entry=entry, text=f"{text}, which is lost")
        elif before and before.kind == "repeat":
            found.append(Row(entry, own, own, f"{_WORDS[entry.kind]} another copy of {text}"))
        elif entry.kind == "send" or (entry.kind == "receive" and ends[0] not in chart.parties):
            names += [name for name in dict.fromkeys(ends) if name not in names]
            found.append(Row(entry, names.index(ends[0]), names.index(ends[1]), text))
        elif entry.kind not in ("decide", "repeat") and not (before and _is_delivery(before, entry)):
            found.append(Row(entry, own, own, f"{_WORDS[entry.kind]} {text}".rstrip()))
    return names, found


def _is_delivery(first: Entry, second: Entry) -> bool:
    if (first.kind, second.kind) != ("send", "receive") or not first.event or not second.event:
        return False
    return t.plain(first.event.term) is t.plain(second.event.term)


def chart_lines(chart: SequenceChart) -> list[str]:
    names, found = rows(chart)
    if not found:
        return ["before any step"]
    shown = [clip(name, _NAME) for name in names]
    gaps = [max(width(name) + 1, 4) for name in shown]
    texts = [row.text if row.sender != row.receiver else f"{row.entry.party} {row.text}" for row in found]
    column = max([width(text) for text in texts if width(text) <= _ALIGNED], default=0)
    lines = [
        f"{_lifelines(row, gaps)} {pad(text, column)}  {place(row.entry.event and row.entry.event.span)}".rstrip()
        for row, text in zip(found, texts, strict=True)
    ]
    if len(lines) > _FIRST + _LAST + 1:
        lines[_FIRST:-_LAST] = [f"... {len(lines) - _FIRST - _LAST:,} steps, which --json lists"]
    return ["".join(map(pad, shown, gaps)).rstrip(), *lines, *[text for text in [repetition(chart)] if text]]


def repetition(chart: SequenceChart) -> str | None:
    if chart.loop is None or chart.loop == len(chart.events):
        return None
    return f"and again from `{chart.trace[chart.loop]}`, for ever"


def _lifelines(row: Row, gaps: list[int]) -> str:
    left, right = sorted((row.sender, row.receiver))
    cells, is_lost = [], row.entry.kind == "lose"
    for n, gap in enumerate([*gaps[:-1], 2]):
        line = ("-" if left < n < right else "|") + ("-" if left <= n < right else " ") * (gap - 1)
        if n == left == right:
            line = ("x" if row.entry.kind in FAULTS else "*") + line[1:]
        elif n == left == row.receiver:
            line = ("|x" if is_lost else "|<") + line[2:]
        elif n + 1 == right == row.receiver != left:
            line = line[:-1] + ("x" if is_lost else ">")
        cells.append(line)
    return "".join(cells)
