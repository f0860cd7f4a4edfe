"""The importer's errors and warnings, each under the SARIF rule that it breaks."""

from dataclasses import dataclass

from planner.model.diagnostics import Diagnostic, DylogError, Span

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


def import_error(rule: str, message: str, span: Span | None, hint: str | None = None) -> DylogError:
    return DylogError(Finding(message, span, hint, rule=rule))
