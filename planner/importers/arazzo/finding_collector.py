"""Collects the importer's errors and warnings, and masks any literal secret in the lines that they show or quote."""

import re
from dataclasses import replace
from typing import TypeVar

from planner.importers.arazzo import embedded_secrets
from planner.importers.openapi.diagnostics import Finding
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span

D = TypeVar("D", bound=Diagnostic)


class FindingCollector:
    """Collects each finding once: a step is read again for every workflow that calls it."""

    def __init__(self) -> None:
        self._found: dict[Finding, None] = {}
        self.documents: list[Source] = []
        self._secrets: list[Span] = []
        self._masked: dict[Source, tuple[Source, list[Span]]] = {}

    def secret(self, kind: str, span: Span) -> None:
        self._secrets.append(span)
        self._masked.pop(span.source, None)
        self.warn("literal-secret", f"this literal looks like {kind}, and no input tracks it", span, "make it an input")

    def _mask(self, source: Source) -> tuple[Source, list[Span]]:
        if source not in self._masked:
            secrets = [*[span for span in self._secrets if span.source is source], *embedded_secrets.in_text(source)]
            text = list(source.text)
            for span in secrets:
                text[span.start : span.end] = re.sub(r"[^\n]", "*", span.text)
            self._masked[source] = replace(source, text="".join(text)), secrets
        return self._masked[source]

    def masked(self, span: Span) -> Span:
        """A message shows its line, and must not repeat a secret that stands on it."""
        return Span(self._mask(span.source)[0], span.start, span.end)

    def holds_secret(self, text: str) -> bool:
        """Whether it holds anything that is masked in a document."""
        return any(span.text in text for source in self.documents for span in self._mask(source)[1] if span.text)

    def redacted(self, problem: D) -> D:
        """With no secret on its line, or in what it quotes from there."""
        if (place := problem.span) is None:
            return problem
        _, secrets = self._mask(place.source)
        here = [secret.text for secret in secrets if secret.start <= place.end and place.start <= secret.end]

        def hidden(quoted: re.Match[str]) -> str:
            is_secret = any(quoted[1] in text or text in quoted[1] or text[:6] in quoted[1] for text in here if text)
            return "`***`" if is_secret else quoted[0]

        message, hint = [re.sub("`([^`]+)`", hidden, text or "") for text in (problem.message, problem.hint)]
        return replace(problem, message=message, hint=hint or None, span=self.masked(place))

    def warn(self, rule: str, message: str, span: Span, hint: str | None = None) -> None:
        self._found[Finding(message, span, hint, "warning", rule=rule)] = None

    def error(self, rule: str, message: str, span: Span, hint: str | None = None) -> None:
        self._found[Finding(message, span, hint, rule=rule)] = None

    def all(self) -> list[Finding]:
        found = sorted(self._found, key=lambda f: (f.span.source.name, f.span.start) if f.span else ("", 0))
        return list(map(self.redacted, found))

    def stop_at_errors(self) -> None:
        if errors := [finding for finding in self.all() if finding.severity == "error"]:
            raise DylogError(errors)
