"""Findings as SARIF 2.1.0, which code hosts show beside the lines of a pull request."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from planner.importers.openapi.diagnostics import RULES
from planner.model.diagnostics import Diagnostic, Span
from planner.model.results import Report, Run, Verdict
from planner.rendering import run_rows
from planner.rendering.terminal.verdicts import relied_on

Record = dict[str, Any]
_FINGERPRINT = "dylogFinding/v1"
_RULES = RULES | {
    "spec": "The spec is wrong or doubtful.",
    "holds": "A property holds, and says less than it seems to.",
    "fails": "A property fails.",
    "unknown": "A property could be neither proved nor refuted.",
}
_HELP = {
    "format": "Write the field as the Arazzo specification has it. Another runner may refuse the document as it is.",
    "missing-source": "Put the description where its `url` says, or give it with `--source NAME=FILE`.",
    "unknown-name": "Correct the name, or define what it refers to. Until then, what reads it may get no value.",
    "expression": "Write it in Arazzo's own notation, as the message suggests. Runners differ on any other.",
    "parameter": "Give the parameters and fields that the operation's description declares, or correct that.",
    "unsupported": "Express the step without this feature, or accept that what it touches is not proved.",
    "control-flow": "Check the order of the steps, their `successCriteria`, and the criteria of each `goto`.",
    "literal-secret": "Make the value an input, so that proofs track it. If it is a real secret, replace it.",
    "spec": "Change the spec as the message says. `dylog check` shows the line, with a hint.",
    "holds": "Read why the property holds, and check that it says what you mean.",
    "fails": "The code flow is a run that breaks the property. Change the protocol so that this run cannot happen.",
    "unknown": "Do not rely on the property. Remove the cause that the message names, or raise `--timeout`.",
}


def log(files: Iterable[tuple[str, Sequence[Diagnostic], Sequence[Report]]]) -> Record:
    """One run for all the files that were named. What has no place of its own is placed in its file."""
    results, notes = [], []
    for path, diagnostics, reports in files:
        results += [_of_diagnostic(diagnostic, path) for diagnostic in diagnostics]
        results += [_of_verdict(r, each, path) for r in reports for each in r.properties if not each or each.reason]
        notes += _assumptions(reports, path)
    results = _distinct(results)
    _number_fingerprints(results)
    rules = list(map(_rule, dict.fromkeys([result["ruleId"] for result in results])))
    driver = {"name": "dylog", "version": version("dylog-planner"), "rules": rules}
    run: Record = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    if notes:
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": _distinct(notes)}]
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _distinct(records: list[Record]) -> list[Record]:
    """Two specs that use one file both find what is wrong with it."""
    return list({repr(record): record for record in records}.values())


def _rule(name: str) -> Record:
    summary, advice = _RULES[name], _HELP[name]
    texts = {"shortDescription": summary, "fullDescription": f"{summary} {advice}", "help": advice}
    return {"id": name} | {key: {"text": text} for key, text in texts.items()}


def _number_fingerprints(results: list[Record]) -> None:
    """Findings that are alike but for their lines are told apart by their order."""
    seen: Counter[str] = Counter()
    for prints in [result["partialFingerprints"] for result in results]:
        seen[prints[_FINGERPRINT]] += 1
        prints[_FINGERPRINT] += f":{seen[prints[_FINGERPRINT]]}"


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
    rule, location = getattr(diagnostic, "rule", "spec"), _location(diagnostic.span, path)
    subject = [location["physicalLocation"]["artifactLocation"]["uri"], re.sub(r"line \d+", "", diagnostic.message)]
    return _result(rule, diagnostic.severity, text, location, subject)


def _of_verdict(report: Report, verdict: Verdict, path: str) -> Record:
    """A run that refutes a property is placed at its mark or, with none, at its last step."""
    run = None if verdict else verdict.run
    details, mark = run.explanation if run else ((), None)
    notes = [note for note, _ in run.notes] if run else []
    why = "; ".join(filter(None, [*notes, verdict.reason, mark and mark.reason]))
    title = f"{verdict.title} (`{verdict.text}`)" if verdict.name else verdict.title
    text = f"In {report.name}, {title} {'is unknown' if verdict.verdict == 'unknown' else verdict.verdict}"
    places = [verdict.span, *[detail.span for detail in details if detail.kind == "step"], mark and mark.span]
    location = _location(next(filter(None, reversed(places)), None), path)
    level = "error" if verdict.verdict == "fails" else "warning"
    subject = [_uri(path), report.name, verdict.title]
    result = _result(verdict.verdict, level, f"{text}: {why}" if why else text, location, subject)
    runs = [each for each in (run, verdict.contrast and verdict.contrast.other) if each]
    flows = [{"threadFlows": [{"locations": steps}]} for each in runs if (steps := _flow(each, verdict, path))]
    if run and verdict.span:
        result["relatedLocations"] = [_location(verdict.span, path) | {"message": _message("the property")}]
    return result | ({"codeFlows": flows} if flows else {})


def _flow(run: Run, verdict: Verdict, path: str) -> list[Record]:
    """A step with no place, such as a party's end, is left out. A plan's test stands in no file, so at the property."""
    explanation, steps = run.explanation, []
    shown, mark = {row.position for row in run_rows.rows(explanation)}, explanation.mark
    for n, detail in enumerate(explanation.details):
        is_marked = mark and mark.position == n
        text = detail.text if detail.kind == "step" else f"{detail.kind} {detail.text}"
        text = (
            (f"{detail.party}: " if detail.party else "") + text + (f" ({mark.reason})" if mark and is_marked else "")
        )
        if detail.span or detail.kind == "plan":
            steps.append(
                {
                    "location": _location(detail.span or verdict.span, path) | {"message": _message(text)},
                    "nestingLevel": len(explanation.callers(n)),
                    "importance": "essential" if is_marked else "important" if n in shown else "unimportant",
                }
            )
    return steps


def _result(rule: str, level: str, text: str, location: Record, subject: list[str]) -> Record:
    """The `subject` has no line number, so a finding keeps its fingerprint when the lines around it move."""
    digest = hashlib.sha256(ascii([rule, *subject]).encode()).hexdigest()[:32]
    found = {"ruleId": rule, "level": level, "message": _message(text), "locations": [location]}
    return found | {"partialFingerprints": {_FINGERPRINT: digest}}


def _message(text: str) -> Record:
    """In SARIF, `[text](target)` is a link, and a single brace marks a placeholder."""
    return {"text": text.replace("](", "] (").replace("{", "{{").replace("}", "}}")}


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
