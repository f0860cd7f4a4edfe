"""Turns a counterexample or a recorded run into a sequence diagram that is independent of the output format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from planner.model.ast.theory import AFTER, Theory
from planner.model.diagnostics import Span
from planner.model.results import Run, SequenceChart, Verdict
from planner.rendering import run_rows
from planner.rendering.run_rows import Row
from planner.rendering.terminal import sequence_chart
from planner.rendering.terminal.layout import clip, escape_controls, place, strip_backticks
from planner.rendering.terminal.verdicts import ending, inputs_lines, telling

_FIRST, _LAST = 20, 40  # the steps drawn of a long conversation
_CHARACTERS = 400
_POINTER = "\N{BLACK RIGHT-POINTING POINTER} "
_WORDED = re.compile(r"(to|from) (\w+): (.*)", re.DOTALL)  # a message in a workflow's own words
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|<from [^>]*>|.', re.DOTALL)


class Line(NamedTuple):
    """An arrow between two parties, given by position. Anything else has one party as sender and receiver."""

    kind: str  # that of an event, "detail" for a test or a call, or "remark", "fault" or "reason"
    text: str
    sender: int = 0
    receiver: int = 0
    span: Span | None = None
    marked: bool = False
    is_suspect: bool = False  # it is what to look at first, and a line of the kind "reason" says why

    @property
    def is_wide(self) -> bool:
        """Whether it is about the whole run, and not about one party."""
        return self.kind in ("remark", "fault", "reason")


class SequenceDiagram(NamedTuple):
    title: str
    parties: list[str]
    lines: list[Line]


def counterexample(theory: Theory, verdict: Verdict) -> list[SequenceDiagram]:
    """A failed `hides` has two runs, with the step marked at which they look different."""
    assert verdict.run
    title = f"{verdict.verdict}: {verdict.label}"
    if isinstance(verdict.run, SequenceChart) and (pair := verdict.contrast):
        assert isinstance(pair.other, SequenceChart)
        other = _of_chart("the run to compare it with", pair.other, "fault", pair.other_index)
        return [_of_chart(title, verdict.run, "fault", pair.index), other]
    if isinstance(verdict.run, SequenceChart):
        return [_of_chart(title, verdict.run, "fault" if verdict.verdict == "fails" else "remark")]
    if not (contrast := verdict.contrast):
        return [_of_run(theory, title, verdict.run, None, "fault" if verdict.verdict == "fails" else "remark")]
    other = _of_run(theory, "the run to compare it with", contrast.other, contrast.other_index, "fault")
    return [_of_run(theory, title, verdict.run, contrast.index, "fault"), other]


def recorded(theory: Theory, trace: Sequence[str], status: str) -> list[SequenceDiagram]:
    parties = [str(theory.agent)]
    lines = [_line(theory, parties, number, event) for number, event in enumerate(trace, 1)]
    last = Line("remark" if status == "completed" else "fault", status)
    return [_finished(f"a run of {theory.agent}", parties, [*_shortened(lines), last])]


def _of_run(theory: Theory, title: str, run: Run, differs_at: int | None, notes: str) -> SequenceDiagram:
    parties, drawn = [str(theory.agent)], []
    for row in run_rows.rows(run.explanation):
        line = _line(theory, parties, row.number, row.detail.text) if row.number else Line("detail", row.text)
        if row.detail.step is not None and line.sender == line.receiver:
            line = line._replace(kind=run.events[row.detail.step].kind)
        drawn.append((row, line._replace(marked=differs_at is not None and row.detail.step == differs_at)))
    lines = _body(run, drawn)
    if ending(run) or differs_at == len(run.events):
        lines.append(Line("remark", ending(run) or "nothing more", marked=differs_at == len(run.events)))
    return _finished(title, parties, lines + _notes(run, notes))


def _of_chart(title: str, chart: SequenceChart, notes: str, differs_at: int | None = None) -> SequenceDiagram:
    parties, rows = sequence_chart.rows(chart)
    drawn = []
    for row, entry, sender, receiver, text in rows:
        event, is_fault = entry and entry.event, bool(entry and entry.kind in sequence_chart.FAULTS)
        kind = "action" if event is None or (sender == receiver and event.kind == "receive") else event.kind
        drawn.append((row, Line(kind if entry else "detail", text, sender, receiver, marked=is_fault)))
    ends = [Line("remark", strip_backticks(text)) for text in [sequence_chart.repetition(chart)] if text]
    ends += [] if differs_at is None else [Line("remark", strip_backticks(telling(chart, differs_at)), marked=True)]
    return _finished(title, parties, _body(chart, drawn) + ends + _notes(chart, notes))


def _body(run: Run, drawn: list[tuple[Row, Line]]) -> list[Line]:
    lines = [Line("remark", text) for text in inputs_lines(run)]
    for each in run_rows.shortened(drawn, _FIRST, _LAST, lambda pair: pair[0]):
        if isinstance(each, int):
            lines.append(Line("remark", f"{each:,} more steps"))
        else:
            row, line = each
            text = _POINTER * (row.is_marked and line.sender == line.receiver) + line.text
            lines.append(line._replace(text=text, span=row.detail.span, is_suspect=row.is_marked))
    return lines


def _notes(run: Run, kind: str) -> list[Line]:
    lines = [Line(kind, strip_backticks(note), span=span) for note, span in run.notes]
    if mark := run.explanation.mark:
        lines.append(Line("reason", _POINTER + strip_backticks(mark.reason), span=mark.span, is_suspect=True))
    return lines + [Line("remark", f"{text} left out") for text in [run_rows.left_out(run.explanation)] if text]


def _shortened(lines: list[Line]) -> list[Line]:
    if len(lines) <= _FIRST + _LAST + 1:
        return lines
    return [*lines[:_FIRST], Line("remark", f"{len(lines) - _FIRST - _LAST:,} more steps"), *lines[-_LAST:]]


def with_place(line: Line) -> str:
    """For a picture, which has no links: the places that lead to the fault stand in the text."""
    is_cited = line.span and (line.is_suspect or line.kind == "detail")
    return f"{line.text} ({escape_controls(place(line.span))})" if is_cited else line.text


def _finished(title: str, parties: list[str], lines: list[Line]) -> SequenceDiagram:
    """Drops the parties that only the steps left out had."""
    kept = sorted({0, *(line.sender for line in lines), *(line.receiver for line in lines)})
    lines = [
        x._replace(text=_shown(x.text), sender=kept.index(x.sender), receiver=kept.index(x.receiver)) for x in lines
    ]
    return SequenceDiagram(_shown(title), [escape_controls(clip(parties[party], 40)) for party in kept], lines)


def _shown(text: str) -> str:
    return escape_controls(clip(text, _CHARACTERS))


def _line(theory: Theory, parties: list[str], number: int, event: str) -> Line:
    if worded := _WORDED.fullmatch(event):
        parties += [worded[2]] * (worded[2] not in parties)
        other, text = parties.index(worded[2]), f"{number}. {worded[3]}"
        return Line("send", text, 0, other) if worded[1] == "to" else Line("receive", text, other, 0)
    name, arguments, rest = _split(event)
    if (name, len(arguments)) not in theory.messages:
        kind = "after" if (name, len(arguments)) == AFTER else "action"
        return Line("sense" if rest else kind, f"{number}. {event}")
    parties += [party for party in dict.fromkeys(arguments[:2]) if party not in parties]
    sender, receiver = map(parties.index, arguments[:2])
    content = f"({', '.join(arguments[2:])})" if arguments[2:] else ""
    return Line("receive" if sender else "send", f"{number}. {name}{content}", sender, receiver)


def _split(event: str) -> tuple[str, list[str], str]:
    """An event's name, arguments and outcome. The parser cannot help: a recorded event may have masked values."""
    name = re.split("[( ]", event, maxsplit=1)[0]
    if not event.startswith("(", len(name)):
        return name, [], event[len(name) :]
    arguments, depth, start = [], 0, len(name) + 1
    for piece in _PIECE.finditer(event, len(name)):
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
        if depth == 0 or (depth == 1 and piece[0] == ","):
            arguments.append(event[start : piece.start()].strip())
            start = piece.end()
        if depth == 0:
            break
    return name, arguments, event[start:]
