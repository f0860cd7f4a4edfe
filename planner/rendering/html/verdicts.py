"""Verdicts as an HTML table, with their counterexamples as sequence diagrams."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, Span
from planner.model.results import Report, Verdict
from planner.rendering.html.markup import prose, tag
from planner.rendering.pictures.sequence_diagram import Line, SequenceDiagram, counterexample
from planner.rendering.terminal.layout import place

Cite = Callable[[Span | None], Element | None]


def unlinked(span: Span | None) -> Element | None:
    """A place, on a page that does not hold the spec."""
    return tag("span.place", place(span)) if span else None


def badge(style: str, text: str | None = None) -> Element:
    return tag(f"span.badge.{style}", text or style)


def property_ids(report: Report) -> list[str]:
    """Each depends on the query's name and the property's name or text alone, so a link outlasts other edits."""
    ids, seen = [], Counter[str]()
    for verdict in report.properties:
        label = " ".join(verdict.label.split())
        words = "-".join(re.findall("[a-z0-9_]+", label.lower())[:6])[:60]
        digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:6]  # `X < 1` and `X > 1` have one wording
        seen[name := f"{query_id(report)}/{words}-{digest}"] += 1
        ids.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return ids


def query_id(report: Report) -> str:
    return f"{report.subject}/{quote(report.name, safe='')}"


def verdict_table(theory: Theory, reports: Mapping[str, Report], cite: Cite | None = None) -> Element:
    """A column for each report on one query, under its heading. With `cite`, places and properties are links."""
    rows = []
    ids = property_ids(next(iter(reports.values())))
    for name, *each in zip(ids, *[report.properties for report in reports.values()], strict=True):
        verdicts, first = dict(zip(reports, each, strict=True)), each[0]
        claim = tag(
            "td",
            tag("div", first.label) if first.name else first.role and f"{first.role}: ",
            tag("code", first.text),
            " ",
            (cite or unlinked)(first.span),
            tag("a.permalink", "#", href=f"#{name}", aria_label="Link to this property") if cite else None,
        )
        answers = [tag("td", badge(verdict.verdict), data_heading=heading) for heading, verdict in verdicts.items()]
        rows.append(tag("tr", claim, answers, id=name) if cite else tag("tr", claim, answers))
        if evidence := list(_evidence(theory, verdicts, cite or unlinked)):
            rows.append(tag("tr.evidence", tag("td", evidence, colspan=str(len(reports) + 1))))
    head = tag("tr.headings", tag("th", "Property"), [tag("th", heading) for heading in reports])
    return tag("table.verdicts", head, rows)


def _evidence(theory: Theory, verdicts: Mapping[str, Verdict], cite: Cite) -> Iterator[Element]:
    for heading, verdict in verdicts.items():
        if verdict.reason:
            yield tag("p.quiet", f"{heading}: ", prose(verdict.reason))
        if verdict.verdict != "holds" and verdict.run:
            summary = tag("summary", f"{heading}: {'how it fails' if verdict.verdict == 'fails' else 'the run'}")
            yield tag("details", summary, charts(counterexample(theory, verdict), cite), open="")


def charts(sequences: Sequence[SequenceDiagram], cite: Cite = unlinked) -> Element:
    return tag("div.charts", [_chart(sequence, cite) for sequence in sequences])


def _chart(sequence: SequenceDiagram, cite: Cite) -> Element:
    """Each party has two columns of a grid, with its lifeline between them."""
    rows = len(sequence.lines) + 1
    lifelines = [
        [
            tag("div.lifeline", style=f"grid-area: 1 / {2 * n + 1} / span {rows}"),
            tag("div.party", party, style=f"grid-area: 1 / {2 * n + 1}"),
        ]
        for n, party in enumerate(sequence.parties)
    ]
    lines = [_line(line, row, sequence.parties, cite) for row, line in enumerate(sequence.lines, 2)]
    return tag("div.chart", lifelines, lines, style=f"--columns: {2 * len(sequence.parties)}")


def _line(line: Line, row: int, parties: Sequence[str], cite: Cite) -> Element:
    """`data-who` stands in for the lifelines in a window that is too narrow for them."""
    ends = () if line.is_wide else dict.fromkeys([line.sender, line.receiver])
    who = " \N{RIGHTWARDS ARROW} ".join([parties[end] for end in ends])
    if line.sender != line.receiver:
        left, right = sorted((line.sender, line.receiver))
        shape, columns = "arrow", f"{2 * left + 2} / {2 * right + 2}"
        line = line._replace(kind="send" if line.sender == left else "receive")  # which say where it points
    else:
        shape, columns = "note", "1 / -1" if line.is_wide else f"{2 * line.sender + 1} / span 2"
    classes = f"div.{shape}.{line.kind}.{'marked' if line.marked else ''}.{'suspect' if line.is_suspect else ''}"
    return tag(classes, line.text, " ", cite(line.span), data_who=who, style=f"grid-row: {row}; grid-column: {columns}")


def listed(heading: str, items: Sequence[Diagnostic], cite: Cite = unlinked) -> list[Element]:
    entries = [
        tag(
            "li",
            prose(item.message),
            " ",
            cite(item.span),
            tag("div.quiet", prose(item.hint)) if item.hint else None,
        )
        for item in items
    ]
    return [tag("h3", heading), tag("ul", entries)] if items else []
