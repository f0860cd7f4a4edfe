"""The parser: feeds tokens to lark's LALR(1) parser one statement at a time, and recovers from an error at the next.

Keywords are contextual: a word is one only where the parser's state accepts it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from lark import Lark, Token, Tree, UnexpectedToken
from lark.lexer import Lexer
from lark.parsers.lalr_interactive_parser import InteractiveParser

from planner.language import limits
from planner.language.syntax.errors import STATEMENT_WORDS, explain, starts_line
from planner.language.syntax.lexer import Lexeme, join_fields, scan
from planner.model.diagnostics import Diagnostic, DylogError, Source

Node: TypeAlias = Tree[Token]
_BEFORE_A_CONDITION = ("not", "if", "while")
# These begin a statement, unless it is a fact, a law or a clause about something of that name.
_SOFT_KEYWORDS = (
    "told",
    "tell",
    "on",
    "when",
    "forget",
    "abducible",
    "desire",
    "reconsider",
    "model",
    "type",
    "one",
    "system",
    "channel",
)
_AFTER_A_HEAD = (".", ":-", "is", "expects", "possible", "causes", "may", "senses", "costs", "gives", "comes", "<-")


def subtrees(tree: Node) -> list[Node]:
    return [child for child in tree.children if isinstance(child, Tree)]


def word(tree: Node, position: int = 0) -> str:
    return str(tree.children[position])


def outer_token(tree: Node | Token, side: int) -> Token:
    while isinstance(tree, Tree):
        tree = tree.children[side]
    return tree


def extent(tree: Node | Token) -> tuple[int, int]:
    """The offsets at which it starts and ends."""
    return outer_token(tree, 0).start_pos or 0, outer_token(tree, -1).end_pos or 0


class _NoLexer(Lexer):
    """Stands in for lark's own lexer, which would compile a pattern for each state at start-up."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *_: Any) -> Iterator[Token]:
        return iter(())


def _cache_file() -> str | bool:
    """The table is a pickle, so it is kept only where code is trusted anyway, never in a shared folder."""
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in (Path(__file__).parent / "__pycache__", Path(own, "dylog")):
        try:
            if folder.is_absolute():
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return str(folder / f"grammar.{sys.implementation.cache_tag}.lark-table")
        except OSError:
            continue
    return False


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    """The parser, and the terminal for each keyword and sign."""
    lark = Lark(
        Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer=_NoLexer,
        start=["statement", "backward", "forward", "lone_term", "lone_condition"],
        keep_all_tokens=True,
        maybe_placeholders=False,
        cache=_cache_file(),
    )
    return lark, {terminal.pattern.value: terminal.name for terminal in lark.terminals}


def keywords() -> Collection[str]:
    """With the signs."""
    return _grammar()[1].keys()


class _UnexpectedAt(Exception):
    def __init__(self, at: int) -> None:
        self.at = at


def _feed(lexemes: Sequence[Lexeme], first: int, stop: int, start: str) -> InteractiveParser:
    lark, terminals = _grammar()
    parser = lark.parse_interactive("", start)
    for at in range(first, stop):
        kind, text, begin, end = lexemes[at]
        if kind == "SIGN" or (text == "->" and start == "forward"):
            kind = terminals[text]
        elif kind == "NAME" and text in terminals and not (at == first and _is_head(lexemes, at)):
            choices = parser.choices()  # type: ignore[no-untyped-call]
            if terminals[text] in choices and not ("NAME" in choices and _is_functor(lexemes, at)):
                kind = terminals[text]
        try:
            parser.feed_token(Token(kind, text, begin, end_pos=end))
        except UnexpectedToken:
            raise _UnexpectedAt(at) from None
    return parser


def _parse(lexemes: Sequence[Lexeme], first: int, stop: int, start: str) -> Node:
    parser = _feed(lexemes, first, stop, start)
    try:
        tree: Node = parser.feed_token(Token("$END", ""))
    except UnexpectedToken:
        raise _UnexpectedAt(stop) from None
    return tree


def _is_functor(lexemes: Sequence[Lexeme], at: int) -> bool:
    word = lexemes[at]
    touches = at + 1 < len(lexemes) and lexemes[at + 1].text == "(" and lexemes[at + 1].start == word.end
    return touches and word.text not in _BEFORE_A_CONDITION


def _is_head(lexemes: Sequence[Lexeme], at: int) -> bool:
    if lexemes[at].text == "type" and at + 2 < len(lexemes) and lexemes[at + 2].text == "=":
        return False
    if lexemes[at].text not in _SOFT_KEYWORDS or at + 1 == len(lexemes) or lexemes[at + 1].text not in _AFTER_A_HEAD:
        return False
    return lexemes[at + 1].text == "is" or not _is_functor(lexemes, at + 1)


def _join_arrows(lexemes: list[Lexeme]) -> list[Lexeme]:
    """`<-` is one sign right after the head of a statement. Anywhere else, `X<-1` compares."""
    joined: list[Lexeme] = []
    depth = outside = 0  # how deep in brackets, and how many tokens of the statement have stood outside all
    for lexeme in lexemes:
        follows_the_head = outside == 2 and not depth
        if follows_the_head and lexeme.text == "-" and joined[-1].text == "<" and joined[-1].end == lexeme.start:
            lexeme = Lexeme("SIGN", "<-", joined.pop().start, lexeme.end)
        joined.append(lexeme)
        outside += not depth and lexeme.text != "("
        depth += (lexeme.text == "(") - (lexeme.text == ")")
        if lexeme.text == ".":
            depth = outside = 0
    return joined


def _statement(source: Source, lexemes: Sequence[Lexeme], first: int, stop: int) -> Node | tuple[int, Diagnostic]:
    """Its tree or, of the readings that fail, the one that gets furthest."""
    signs = {lexeme.text for lexeme in lexemes[first:stop]}
    failed = []
    starts = ["statement", "forward"] if "->" in signs else ["statement"]
    for start in ["backward"] if "<-" in signs else starts:
        try:
            return _parse(lexemes, first, stop, start)
        except _UnexpectedAt as error:
            failed.append((error.at, start))
    at, start = max(failed)
    return at, _explain(source, lexemes, first, at, start)


def _accepted(parser: InteractiveParser) -> set[str]:
    written = {terminal: text for text, terminal in _grammar()[1].items()}
    return {written.get(terminal, terminal) for terminal in parser.accepts()}  # type: ignore[no-untyped-call]


def _explain(source: Source, lexemes: Sequence[Lexeme], first: int, at: int, start: str) -> Diagnostic:
    def expected(before: Sequence[Lexeme]) -> set[str]:
        return _accepted(_feed(lexemes, first, first + len(before), start))

    return explain(source, lexemes[first:at], lexemes[at] if at < len(lexemes) else None, expected)


def parse_statements(source: Source, problems: list[Diagnostic], has_fields: bool = True) -> Iterator[Node]:
    """Without `has_fields`, the dot in `X.name` ends a statement."""
    lexemes = join_fields(scan(source.text)) if has_fields else list(scan(source.text))
    lexemes = _join_arrows(lexemes) if "<-" in source.text else lexemes
    first = 0
    while first < len(lexemes) and len(problems) <= limits.ERRORS:
        stop = next((i + 1 for i in range(first, len(lexemes)) if lexemes[i].text == "."), len(lexemes))
        read = _statement(source, lexemes, first, stop)
        if isinstance(read, tuple):
            problems.append(read[1])
            stop = _recovery_point(source, lexemes, max(read[0], first + 1))
        else:
            yield read
        first = stop


def _recovery_point(source: Source, lexemes: Sequence[Lexeme], at: int) -> int:
    """The next token that surely begins a statement, so that one mistake is reported once."""
    for i in range(at, len(lexemes)):
        if starts_line(source, lexemes[i]) and (lexemes[i - 1].text == "." or lexemes[i].text in STATEMENT_WORDS):
            return i
    return len(lexemes)


def parse_prefix(lexemes: Sequence[Lexeme]) -> set[str]:
    """What may follow this start of a statement: keywords and signs as written, and the kinds of the rest."""
    try:
        return _accepted(_feed(lexemes, 0, len(lexemes), "statement"))
    except _UnexpectedAt:
        return set()


def parse_fragment(source: Source, start: str) -> Node:
    lexemes = join_fields(scan(source.text))
    try:
        return _parse(lexemes, 0, len(lexemes), start)
    except _UnexpectedAt as error:
        raise DylogError(_explain(source, lexemes, 0, error.at, start)) from None
