"""Findings as SARIF 2.1.0, which code hosts show beside the lines of a pull request."""

import os
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from planner.importers.openapi.diagnostics import RULES
from planner.model.diagnostics import Diagnostic, Span
from planner.model.results import Report, Verdict
from planner.rendering.terminal.verdicts import relied_on

Record = dict[str, Any]
_RULES = RULES | {
    "spec": "The spec is wrong or doubtful.",
    "holds": "A property holds, and says less than it seems to.",
    "fails": "A property fails.",
    "unknown": "A property could be neither proved nor refuted.",
}


def log(path: str, diagnostics: Iterable[Diagnostic], reports: Sequence[Report] = ()) -> Record:
    """`path` is the file that was named. What has no place of its own is placed there."""
    results = [_of_diagnostic(diagnostic, path) for diagnostic in diagnostics]
    results += [_of_verdict(r, each, path) for r in reports for each in r.properties if not each or each.reason]
    used = dict.fromkeys([result["ruleId"] for result in results])
    rules = [{"id": rule, "shortDescription": {"text": _RULES[rule]}} for rule in used]
    driver = {"name": "dylog", "version": version("dylog-planner"), "rules": rules}
    run: Record = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    if notes := _assumptions(reports, path):
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": notes}]
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _assumptions(reports: Sequence[Report], path: str) -> list[Record]:
    """What the proofs rest on is no finding, so it is stated as notes of the tool, which raise no alert."""
    return [
        {
            "descriptor": {"id": "assumption"},
            "level": "note",
            "message": _message(f"What holds rests on this: {item.message}"),
            "locations": [_location(item.span, path)],
        }
        for item in relied_on(reports)
    ]


def _of_diagnostic(diagnostic: Diagnostic, path: str) -> Record:
    text = diagnostic.message + (f" ({diagnostic.hint})" if diagnostic.hint else "")
    return _result(getattr(diagnostic, "rule", "spec"), diagnostic.severity, text, _location(diagnostic.span, path))


def _of_verdict(report: Report, verdict: Verdict, path: str) -> Record:
    """A run that refutes a property is placed at its last step, which is the one that breaks it."""
    events = [event for event in (verdict.run.events if verdict.run else ()) if event.span]
    notes = [note for note, _ in verdict.run.notes] if verdict.run else []
    why = "; ".join(filter(None, [*notes, verdict.reason]))
    title = f"{verdict.title} (`{verdict.text}`)" if verdict.name else verdict.title
    text = f"In {report.name}, {title} {'is unknown' if verdict.verdict == 'unknown' else verdict.verdict}"
    location = _location(events[-1].span if events else verdict.span, path)
    level = "error" if verdict.verdict == "fails" else "warning"
    result = _result(verdict.verdict, level, f"{text}: {why}" if why else text, location)
    steps = [{"location": _location(e.span, path) | {"message": _message(e.text(reveal=True))}} for e in events]
    return result | ({"codeFlows": [{"threadFlows": [{"locations": steps}]}]} if steps else {})


def _result(rule: str, level: str, text: str, location: Record) -> Record:
    return {"ruleId": rule, "level": level, "message": _message(text), "locations": [location]}


def _message(text: str) -> Record:
    """In SARIF, `[text](target)` is a link."""
    return {"text": text.replace("](", "] (")}


def _location(span: Span | None, path: str) -> Record:
    span = span and span.origin
    if span is None or not os.path.isfile(span.source.name):
        return {"physicalLocation": {"artifactLocation": {"uri": _uri(path)}, "region": {"startLine": 1}}}
    end = Span(span.source, span.end, span.end)
    region = {"startLine": span.line, "startColumn": span.column, "endLine": end.line, "endColumn": end.column}
    return {"physicalLocation": {"artifactLocation": {"uri": _uri(span.source.name)}, "region": region}}


def _uri(path: str) -> str:
    """Relative to the working folder, which in CI is the root of the repository."""
    whole, here = Path(os.path.abspath(path)), Path.cwd()
    return quote(os.fsencode(whole.relative_to(here).as_posix())) if whole.is_relative_to(here) else whole.as_uri()
