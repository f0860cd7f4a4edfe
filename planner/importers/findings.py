"""What the importer has to say about a workflow."""

import re
from dataclasses import dataclass, replace

from planner.model.source import Diagnostic, DylogError, Source, Span

RULES = {
    "format": "The document breaks the Arazzo format.",
    "missing-source": "A source description could not be read.",
    "unknown-name": "A name refers to nothing.",
    "expression": "A runtime expression or a condition is miswritten.",
    "parameter": "A step's parameters do not fit its operation.",
    "unsupported": "A feature is not supported, so the verdicts that it touches are unknown.",
    "control-flow": "A step cannot be reached, or cannot be left.",
    "literal-secret": "A literal looks like a card number or a credential.",
}


@dataclass(frozen=True)
class Finding(Diagnostic):
    rule: str = "format"


class Findings:
    """Collects each finding once: a step is read again for every workflow that calls it."""

    def __init__(self) -> None:
        self._found: dict[Finding, None] = {}
        self._masked: dict[Source, Source] = {}

    def hide(self, source: Source, secrets: list[Span]) -> None:
        """A message shows its line, and must not repeat a secret that stands on it."""
        text = list(source.text)
        for span in secrets:
            text[span.start : span.end] = re.sub(r"[^\n]", "*", span.text)
        self._masked[source] = replace(source, text="".join(text))

    def warn(self, rule: str, message: str, span: Span, hint: str | None = None) -> None:
        self._found[Finding(message, span, hint, "warning", rule=rule)] = None

    def error(self, rule: str, message: str, span: Span, hint: str | None = None) -> None:
        self._found[Finding(message, span, hint, rule=rule)] = None

    def all(self) -> list[Finding]:
        found = sorted(self._found, key=lambda f: (f.span.source.name, f.span.start) if f.span else ("", 0))
        return [
            replace(f, span=Span(self._masked.get(f.span.source, f.span.source), f.span.start, f.span.end))
            if f.span
            else f
            for f in found
        ]

    def stop_at_errors(self) -> None:
        if errors := [finding for finding in self.all() if finding.severity == "error"]:
            raise DylogError(errors)


def refusal(rule: str, message: str, span: Span | None, hint: str | None = None) -> DylogError:
    return DylogError(Finding(message, span, hint, rule=rule))
