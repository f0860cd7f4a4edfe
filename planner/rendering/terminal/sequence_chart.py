"""A run of several parties as a sequence chart: lifelines on the left, and on the right what happens."""

from typing import NamedTuple

from planner.model.logic import terms as t
from planner.model.logic.terms import show
from planner.model.results import Entry, SequenceChart
from planner.rendering import run_rows
from planner.rendering.run_rows import Row
from planner.rendering.terminal.layout import clip, pad, place, width

_FIRST, _LAST = 20, 40  # the rows shown of a long run
_NAME = 16
_ALIGNED = 72  # a longer step does not push the other steps' places to the right
MARKER = "> "  # it begins a line, and is set in the margin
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
    "call": "calls",
    "goto": "goes to",
    "test": "tests",
    "plan": "tests, by its plan,",
    "rule": "passes the rule",
    "law": "thereby",
    "channel": "is handed",
}


class ChartRow(NamedTuple):
    """An arrow between two lifelines or, where they are one, something that a party does by itself."""

    row: Row
    entry: Entry | None  # of a step
    sender: int
    receiver: int
    text: str


def rows(chart: SequenceChart) -> tuple[list[str], list[ChartRow]]:
    """The lifelines, outsiders last, and the rows. A message that is taken as soon as it is sent has only its arrow."""
    names, found = list(chart.parties), list[ChartRow]()
    for row in run_rows.rows(chart.explanation):
        own, text = names.index(row.detail.party or ""), row.detail.text
        if (step := row.detail.step) is None:
            found.append(ChartRow(row, None, own, own, f"{_WORDS[row.detail.kind]} {text}"))
            continue
        entry, before = chart.entries[step], chart.entries[step - 1] if step else None
        ends, text = ([show(t.plain(x)) for x in entry.event.term.args[:2]], text) if entry.event else ([], "")
        if entry.kind == "lose":
            found[-1] = found[-1]._replace(entry=entry, text=f"{text}, which is lost")
        elif before and before.kind == "repeat":
            found.append(ChartRow(row, entry, own, own, f"{_WORDS[entry.kind]} another copy of {text}"))
        elif entry.kind == "send" or (entry.kind == "receive" and ends[0] not in chart.parties):
            names += [name for name in dict.fromkeys(ends) if name not in names]
            found.append(ChartRow(row, entry, names.index(ends[0]), names.index(ends[1]), text))
        elif entry.kind not in ("decide", "repeat") and (row.is_marked or not (before and _is_delivery(before, entry))):
            found.append(ChartRow(row, entry, own, own, f"{_WORDS[entry.kind]} {text}".rstrip()))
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
    texts = [row.text if row.sender != row.receiver else f"{row.row.detail.party} {row.text}" for row in found]
    drawn = [(row.row, f"{_lifelines(row, gaps)} {text}") for row, text in zip(found, texts, strict=True)]
    lines = aligned(drawn, _FIRST, _LAST, sum(gaps[:-1]) + 3)
    return ["".join(map(pad, shown, gaps)).rstrip(), *lines, *[text for text in [repetition(chart)] if text]]


def aligned(rows: list[tuple[Row, str]], first: int, last: int, margin: int = 0) -> list[str]:
    """Each with its place in one column, and so many steps at each end of a long run."""
    column = max([width(text) for _, text in rows if width(text) <= _ALIGNED + margin], default=0)
    return [
        f"... {each:,} steps, which --json lists"
        if isinstance(each, int)
        else f"{MARKER * each[0].is_marked}{pad(each[1], column)}  {place(each[0].detail.span)}".rstrip()
        for each in run_rows.shortened(rows, first, last, lambda pair: pair[0])
    ]


def repetition(chart: SequenceChart) -> str | None:
    if chart.loop is None or chart.loop == len(chart.events):
        return None
    return f"and again from `{chart.trace[chart.loop]}`, for ever"


def _lifelines(row: ChartRow, gaps: list[int]) -> str:
    left, right = sorted((row.sender, row.receiver))
    cells, is_lost = [], row.entry and row.entry.kind == "lose"
    for n, gap in enumerate([*gaps[:-1], 2]):
        line = ("-" if left < n < right else "|") + ("-" if left <= n < right else " ") * (gap - 1)
        if n == left == right:
            line = (":" if not row.entry else "x" if row.entry.kind in FAULTS else "*") + line[1:]
        elif n == left == row.receiver:
            line = ("|x" if is_lost else "|<") + line[2:]
        elif n + 1 == right == row.receiver != left:
            line = line[:-1] + ("x" if is_lost else ">")
        cells.append(line)
    return "".join(cells)
