"""Cuts a text into its statements, with those that do not parse among them."""

from functools import lru_cache
from typing import NamedTuple

from planner.language import limits
from planner.language.syntax.lexer import Lexeme, join_fields, scan
from planner.language.syntax.parser import Node, extent, parse_statements
from planner.model.diagnostics import Source


class Statement(NamedTuple):
    """One without a `tree` is all that stands between two statements that parse."""

    start: int
    end: int
    tree: Node | None
    lexemes: list[Lexeme]


@lru_cache(maxsize=64)
def statements(text: str) -> list[Statement]:
    if len(text) > limits.FILE_CHARACTERS:  # the loader says so
        return []
    edges: list[tuple[int, int, Node | None]] = []
    done = 0
    for tree in parse_statements(Source("", text), []):
        start, end = extent(tree)
        edges += [(done, start, None), (start, end, tree)]
        done = end
    parts = [(join_fields(scan(text, start, end)), tree) for start, end, tree in [*edges, (done, len(text), None)]]
    return [Statement(lexemes[0].start, lexemes[-1].end, tree, lexemes) for lexemes, tree in parts if lexemes]


def statement_at(text: str, offset: int) -> Statement | None:
    return next((each for each in reversed(statements(text)) if each.start <= offset <= each.end), None)
