"""An error or a warning with its line, a caret and a hint."""

from planner.model.diagnostics import Diagnostic, Span
from planner.rendering.terminal.layout import escape_controls, width

_CONTEXT = 100  # characters shown on each side of the caret, since a generated spec may be one line


def diagnostic_lines(diagnostic: Diagnostic) -> list[str]:
    lines = _pointing(diagnostic.span, f"{diagnostic.severity}: {diagnostic.message}")
    for note, span in diagnostic.also:
        lines += _pointing(span, f"note: {note}")
    return [*lines, f"  hint: {diagnostic.hint}"] if diagnostic.hint else lines


def _pointing(span: Span | None, message: str) -> list[str]:
    if span is None:
        return [message]
    span = span.origin
    line, start = span.source.lines[span.line - 1], span.column - 1
    end = min(start + span.end - span.start, start + _CONTEXT)
    before = line[:start] if start <= _CONTEXT else f"...{line[start - _CONTEXT : start]}"
    after = line[end:] if len(line) <= end + _CONTEXT else f"{line[end : end + _CONTEXT]}..."
    before, marked, after = (escape_controls(part).replace("\t", "    ") for part in (before, line[start:end], after))
    number = f"{span.line:>4}"
    carets = " " * width(before) + "^" * max(1, width(marked))
    return [f"{span}: {message}", f"{number} | {before}{marked}{after}".rstrip(), f"{' ' * len(number)} | {carets}"]
