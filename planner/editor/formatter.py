"""The formatter. It keeps the author's line breaks and comments, and sets indentation and spacing from the parse tree.

Only white space changes. The result is parsed again, and is refused unless its trees and comments are the same.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from lark import Token

from planner.language.syntax.lexer import scan
from planner.language.syntax.parser import Node, extent, parse_statements
from planner.language.systems import OF_THE_WHOLE
from planner.model.diagnostics import Diagnostic, DylogError, Source

_STEP = 4
_LISTS = ("sequence", "conjunction", "disjunction", "condition", "terms", "heads")  # whose items stand in one column
_BLOCKS = ("branch", "while_loop", "for_loop")
_OUTDENTED = (")", "]", "}", "then", "else", "do", "end")


def formatted(source: Source) -> str:
    """Raises DylogError if the text has an error of syntax. Other errors do not matter."""
    trees = _parsed(source)
    printer, margin = _Printer(source.text), 0
    is_system = any(tree.data == "system" for tree in trees)
    for tree in trees:
        printer.node(tree, 0 if tree.data in ("agent", *OF_THE_WHOLE) else margin)
        margin = _STEP if is_system and tree.data == "agent" else margin
    text = printer.finish()
    if _parsed(Source(source.name, text)) != trees or _comments(text) != _comments(source.text):
        raise DylogError(f"`{source.name}` cannot be formatted without changing how it is read")
    return text


def _parsed(source: Source) -> list[Node]:
    problems: list[Diagnostic] = []
    trees = list(parse_statements(source, problems))
    if problems:
        raise DylogError(problems)
    return trees


def _comments(text: str) -> list[str]:
    edges = [(0, 0), *[(lexeme.start, lexeme.end) for lexeme in scan(text)], (len(text), len(text))]
    lines = [line for (_, start), (end, _) in pairwise(edges) for line in text[start:end].split("\n")]
    return [line.strip() for line in lines if line.strip()]


def _touches_previous(token: Token, parent: Node) -> bool:
    if token == ":":
        return parent.data != "aggregate"
    opens_arguments = (token, parent.data) in (("(", "call"), ("[", "index"), ("?", "entry"))
    return opens_arguments or token.type == "FIELD" or token in (")", "]", "}", ",", ";", ".", "..")


def _touches_next(token: Token, parent: Node) -> bool:
    is_prefix = (token, parent.data) in (("-", "prefixed"), ("?", "test"))
    return is_prefix or token.type == "MODAL" or token in ("(", "[", "{", "..")


class _Printer:
    def __init__(self, text: str) -> None:
        self._text, self._read = text, 0
        self._lines: list[list[str]] = []  # each in pieces
        self._gap = ""  # before the next token, if that stays on the line
        self._margin = 0  # where the contents of the current line begin

    def finish(self) -> str:
        self._space_before(len(self._text), 0)
        text = "\n".join(map("".join, self._lines)).rstrip()
        return text and f"{text}\n"

    def node(self, tree: Node, indent: int, in_columns: bool = False) -> None:
        """`indent` is for the node's first token, should that begin a line."""
        if tree.data == "program" and self._has_leading_bar(tree):
            return self._alternatives(tree, indent, _STEP if in_columns else 2)
        margin = indent if self._begins_line(tree) else self._margin
        in_columns = self._is_in_columns(tree)
        for child, inner in zip(tree.children, self._indents(tree, indent, margin), strict=True):
            if isinstance(child, Token):
                self._token(child, tree, inner)
                if (in_columns and child == "(") or self._is_hanging_do(child, tree):
                    self._hang(child, _STEP)
            else:
                self.node(child, inner, in_columns)
        return None

    def _indents(self, tree: Node, indent: int, margin: int) -> Iterator[int]:
        yield indent
        for previous, child in pairwise(tree.children):
            if tree.data in (*_LISTS, "program"):
                yield indent
            elif tree.data == "query":
                yield margin + _STEP * (2 if previous == "do" else 1)
            elif isinstance(child, Token) and child in _OUTDENTED and child.type != "NAME":
                yield margin
            else:
                is_header = tree.data in _BLOCKS and previous in ("if", "while", "in")
                yield margin + _STEP * (2 if is_header else 1)

    def _alternatives(self, tree: Node, indent: int, width: int) -> None:
        """The bars stand in one column, and what they separate `width` to the right of it."""
        column = indent - width if width == _STEP else indent
        for child in tree.children:
            if isinstance(child, Token):
                begins_line = self._begins_line(child)
                self._token(child, tree, column)
                if begins_line:
                    self._hang(child, width)
            else:
                self.node(child, column + width)

    def _is_in_columns(self, tree: Node) -> bool:
        """Whether it is a choice in brackets whose `(` and `|` begin their lines."""
        if tree.data != "block" or not self._begins_line(tree):
            return False
        inside = tree.children[1]
        return not isinstance(inside, Token) and inside.data == "program" and self._has_leading_bar(inside)

    def _is_hanging_do(self, token: Token, tree: Node) -> bool:
        if tree.data != "query" or token.type != "DO" or self._lines[-1][1:] != ["do"]:
            return False
        program = next(after for child, after in pairwise(tree.children) if child is token)
        is_sequence = not isinstance(program, Token) and program.data == "sequence"
        return is_sequence and "\n" in self._text[slice(*extent(program))]

    def _has_leading_bar(self, tree: Node) -> bool:
        pairs: Sequence[tuple[Node | Token, Node | Token]] = list(pairwise(tree.children))[::2]
        return any("\n" in self._text[extent(before)[1] : extent(bar)[0]] for before, bar in pairs)

    def _begins_line(self, part: Node | Token) -> bool:
        return not self._read or "\n" in self._text[self._read : extent(part)[0]]

    def _hang(self, token: Token, width: int) -> None:
        self._gap, self._margin = " " * (width - len(token)), self._margin + width

    def _token(self, token: Token, parent: Node, indent: int) -> None:
        start, end = extent(token)
        if self._begins_line(token):
            self._space_before(start, indent + _STEP * (token in (")", "]", "}") or token.type == "END"))
            self._lines.append([" " * indent])
            self._margin = indent
        elif parent.data == "label" and token == "as":  # the author may have put several in one column
            self._lines[-1].append(" " * max(1, start - self._read))
        elif not _touches_previous(token, parent):
            self._lines[-1].append(self._gap)
        self._lines[-1].append(self._text[start:end])
        self._read, self._gap = end, "" if _touches_next(token, parent) else " "

    def _space_before(self, start: int, indent: int) -> None:
        """Writes the comments and the empty lines up to that offset."""
        lines = self._text[self._read : start].split("\n")
        if self._read and (trailing := lines.pop(0)).strip():
            self._lines[-1].append(" " * max(2, trailing.index("%")) + trailing.strip())
        for line in lines if start == len(self._text) else lines[:-1]:
            if line.strip():
                self._lines.append([" " * indent, line.strip()])
            elif self._lines and self._lines[-1]:
                self._lines.append([])
