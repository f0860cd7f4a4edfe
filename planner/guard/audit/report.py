"""An audit as lines for a terminal, as JSON, and as one HTML page."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from planner.guard.audit.replay import Audit, Audited, reasons
from planner.guard.audit.transcripts import Call, Said
from planner.guard.monitor import Decision
from planner.rendering.html.markup import document, prose, tag
from planner.rendering.html.verdicts import badge
from planner.rendering.terminal.layout import clip, counted, place

_STYLES = {"allowed": "holds", "denied": "fails", "undecided": "unknown"}
_MOST_SHOWN = 4000  # characters of one message or result on the page


def record(audit: Audit) -> dict[str, object]:
    def calls(each: Audited) -> list[dict[str, object]]:
        return [{"tool": d.tool, "verdict": d.verdict, "rules": list(d.rules)} for d in each.decisions.values()]

    return {"conversations": [{"id": each.transcript.id, "calls": calls(each)} for each in audit.conversations]}


def lines(audit: Audit) -> Iterator[str]:
    for each in [each for each in audit.conversations if each.stopped]:
        yield _one_line(each.transcript.id)
        for index, call, decision in each.stopped:
            yield f"  {decision.verdict}: call {index}, {_one_line(call.tool)}  {call.place}"
            yield from [f"    {_one_line(reason)}" for reason in reasons(decision)]
    if tallies := audit.tallies():
        yield from ["", "calls  verdict    rule or reason"]
        yield from [f"{t.calls:5,}  {t.verdict:9}  {_one_line(t.reason)}  {place(t.span)}".rstrip() for t in tallies]
        yield ""
    yield _summary(audit)


def _one_line(text: object) -> str:
    """So that a transcript cannot add lines of its own."""
    return " ".join(str(text).splitlines())


def _summary(audit: Audit) -> str:
    verdicts = audit.verdicts
    counts = ", ".join([f"{number:,} {verdict}" for verdict, number in sorted(verdicts.items())])
    total = f"{counted(verdicts.total(), 'call')} in {counted(len(audit.conversations), 'conversation')}"
    return f"{total}: {counts}" if counts else total


def page(audit: Audit) -> bytes:
    name = os.path.basename(audit.theory.sources[0].name)
    shown = [each for each in audit.conversations if each.stopped]
    return document(
        f"{name}: dylog audit",
        tag("h1", f"Audit against {name}"),
        tag("p.quiet", f"{_summary(audit)}."),
        _counts(audit) if shown else tag("p", "A guard would have stopped none of them."),
        tag("h2", f"{counted(len(shown), 'conversation')} with a call that a guard would stop") if shown else None,
        map(_conversation, shown),
    )


def _counts(audit: Audit) -> Element:
    head = tag("tr", [tag("th", text) for text in ("", "Rule or reason", "Calls", "Conversations")])
    rows = [
        tag(
            "tr",
            tag("td", badge(_STYLES[t.verdict], t.verdict)),
            tag("td", prose(t.reason), " ", tag("span.place", place(t.span))),
            [tag("td", f"{number:,}") for number in (t.calls, t.conversations)],
        )
        for t in audit.tallies()
    ]
    return tag("div.scroll", tag("table", head, rows))


def _conversation(each: Audited) -> Element:
    indices = {call: index for index, call in enumerate(each.decisions)}
    events = (
        _said(event) if isinstance(event, Said) else _call(indices[event], event, each.decisions[event])
        for event in each.transcript.events
    )
    return tag(
        "section.audited",
        tag("h3", str(each.transcript.id)),
        [_call(*stopped) for stopped in each.stopped],
        tag("details", tag("summary", "The whole conversation"), events),
    )


def _said(said: Said) -> Element:
    return tag("p.said", tag("b", said.role), " ", _text(said.text))


def _call(index: int, call: Call, decision: Decision) -> Element:
    style, result = _STYLES[decision.verdict], call.result
    return tag(
        f"div.call.{style}",
        badge(style, decision.verdict),
        f" call {index}, ",
        tag("code", call.tool),
        tag("span.place", str(call.place)),
        tag("ul", [tag("li", prose(reason)) for reason in reasons(decision)]) if style != "holds" else None,
        tag("pre", _text(call.arguments)),
        tag("details", tag("summary", "Result"), tag("pre", _text(result.value))) if result else "No result came.",
    )


def _text(value: object) -> str:
    return clip(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=float), _MOST_SHOWN)
