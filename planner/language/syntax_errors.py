"""Says why a statement cannot be read, in the language's words."""

from collections.abc import Callable, Sequence

from planner.language.tokens import Lexeme
from planner.model.source import Diagnostic, Source, Span

STATEMENT_WORDS = (
    "agent",
    "use",
    "input",
    "initially",
    "secret",
    "assumable",
    "message",
    "local",
    "chance",
    "query",
)


def starts_line(source: Source, lexeme: Lexeme) -> bool:
    return not source.text[source.text.rfind("\n", 0, lexeme.start) + 1 : lexeme.start].strip()


def explain(
    source: Source,
    before: Sequence[Lexeme],
    found: Lexeme | None,
    fits: Callable[[Sequence[Lexeme]], bool],
    whole: bool,
) -> Diagnostic:
    if found is None:
        return Diagnostic("the text ends too early", Span(source, len(source.text), len(source.text)))
    return Diagnostic(f"`{found.text}` cannot stand here", Span(source, found.start, found.end))
