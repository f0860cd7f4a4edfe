"""Verdicts as an HTML table, with their counterexamples as sequence diagrams."""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic
from planner.model.results import Report, Verdict
from planner.rendering.html.markup import prose, tag
from planner.rendering.pictures.sequence_diagram import Line, SequenceDiagram, counterexample
from planner.rendering.terminal.layout import place


def badge(style: str, text: str | None = None) -> Element:
    return tag(f"span.badge.{style}", text or style)


def verdict_table(theory: Theory, reports: Mapping[str, Report]) -> Element:
    """A column for each report on one query, under its heading."""
    rows = []
    for verdicts in zip(*[report.properties for report in reports.values()], strict=True):
        first = verdicts[0]
        name = tag(
            "td",
            tag("div", first.label) if first.name else first.role and f"{first.role}: ",
            tag("code", first.text),
            " ",
            tag("span.place", place(first.span)),
        )
        rows.append(tag("tr", name, [tag("td", badge(verdict.verdict)) for verdict in verdicts]))
        if evidence := list(_evidence(theory, dict(zip(reports, verdicts, strict=True)))):
            rows.append(tag("tr.evidence", tag("td", evidence, colspan=str(len(reports) + 1))))
    return tag("table.verdicts", tag("tr", tag("th", "Property"), [tag("th", heading) for heading in reports]), rows)


def _evidence(theory: Theory, verdicts: Mapping[str, Verdict]) -> Iterator[Element]:
    for heading, verdict in verdicts.items():
        if verdict.reason:
            yield tag("p.quiet", f"{heading}: ", prose(verdict.reason))
        if verdict.verdict != "holds" and verdict.run:
            summary = tag("summary", f"{heading}: {'how it fails' if verdict.verdict == 'fails' else 'the run'}")
            yield tag("details", summary, charts(counterexample(theory, verdict)), open="")


def charts(sequences: Sequence[SequenceDiagram]) -> Element:
    return tag("div.charts", [_chart(sequence) for sequence in sequences])


def _chart(sequence: SequenceDiagram) -> Element:
    """Each party has two columns of a grid, with its lifeline between them."""
    rows = len(sequence.lines) + 1
    lifelines = [
        [
            tag("div.lifeline", style=f"grid-area: 1 / {2 * n + 1} / span {rows}"),
            tag("div.party", party, style=f"grid-area: 1 / {2 * n + 1}"),
        ]
        for n, party in enumerate(sequence.parties)
    ]
    lines = [_line(line, row) for row, line in enumerate(sequence.lines, 2)]
    return tag("div.chart", lifelines, lines, style=f"--columns: {2 * len(sequence.parties)}")


def _line(line: Line, row: int) -> Element:
    if line.sender != line.receiver:
        left, right = sorted((line.sender, line.receiver))
        shape, columns = "arrow", f"{2 * left + 2} / {2 * right + 2}"
        line = line._replace(kind="send" if line.sender == left else "receive")  # which say where it points
    else:
        shape, columns = "note", "1 / -1" if line.kind in ("remark", "fault") else f"{2 * line.sender + 1} / span 2"
    classes = f"div.{shape}.{line.kind}.{'marked' if line.marked else ''}"
    return tag(classes, line.text, " ", tag("span.place", line.place), style=f"grid-row: {row}; grid-column: {columns}")


def listed(heading: str, items: Sequence[Diagnostic]) -> list[Element]:
    entries = [
        tag(
            "li",
            prose(item.message),
            " ",
            tag("span.place", place(item.span)),
            tag("div.quiet", prose(item.hint)) if item.hint else None,
        )
        for item in items
    ]
    return [tag("h3", heading), tag("ul", entries)] if items else []
