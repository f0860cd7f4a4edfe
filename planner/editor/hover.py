"""What is shown over a symbol: its definitions with their comments, or its type."""

import re
from collections.abc import Iterable
from itertools import takewhile
from textwrap import dedent

from planner.editor import inferred_types
from planner.editor.navigation import Reference, definitions
from planner.editor.statements import statement_at
from planner.editor.workspace import Workspace
from planner.language.static.type_inference import parts
from planner.model.diagnostics import Span
from planner.model.logic import types
from planner.model.logic.terms import Type, show, show_field

_STATEMENTS, _LINES = 6, 15


def hover(workspace: Workspace, here: Reference) -> str | None:
    """As Markdown."""
    symbol, path, offset = here.symbol, here.span.source.name, here.span.start
    if symbol.kind == "variable":
        shown = _typed(symbol.name, inferred_types.of_variable(workspace, path, offset, symbol.name))
    elif symbol.kind == "field":
        shown = _typed(symbol.name, parts(inferred_types.of_holder(workspace, path, offset, symbol.name), symbol.name))
    else:
        shown = list(dict.fromkeys([_with_comment(each.span) for each in definitions(workspace, here)]))
    more = [f"% and {len(shown) - _STATEMENTS} more"] * (len(shown) > _STATEMENTS)
    return as_code("\n".join(shown[:_STATEMENTS] + more)) if shown else None


def as_code(text: str) -> str:
    """The fence is longer than any in the text, so that a comment cannot become Markdown."""
    fence = "`" * max([3, *[len(run) + 1 for run in re.findall("`+", text)]])
    return f"{fence}dylog\n{text}\n{fence}"


def _typed(name: str, kinds: Iterable[Type]) -> list[str]:
    return sorted([f"{name}: {_spelt_out(kind)}" for kind in kinds if kind is not types.ANY])


def _spelt_out(kind: Type) -> str:
    if not isinstance(kind, types.Record):
        return show(kind.term)
    return "{" + ", ".join([f"{show_field(name)}: {show(part.term)}" for name, part in kind.fields.items()]) + "}"


def _with_comment(word: Span) -> str:
    source, statement = word.source, statement_at(word.source.text, word.start)
    assert statement
    first, last = (Span(source, at, at).line for at in (statement.start, statement.end))
    comment = list(takewhile(lambda line: line.lstrip().startswith("%"), reversed(source.lines[: first - 1])))
    lines = [*reversed(comment), *source.lines[first - 1 : last]]
    return dedent("\n".join(lines[:_LINES])) + "\n    …" * (len(lines) > _LINES)
