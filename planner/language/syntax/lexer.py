"""The lexer. Every word comes out as a NAME or a VARIABLE: only the parser can tell a keyword."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from planner.model.diagnostics import Span


class Lexeme(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


# `\w` leaves out the vowel signs of many scripts, so a word is anything but space and ASCII punctuation,
# and `_word` then holds it to Unicode's rule for identifiers.
_LETTER = r"[^\s\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]"
_SECONDS = r"(?::[0-9]{2}(?:\.[0-9]+)?)"
_TOKEN = re.compile(
    rf"""(?:\s+|%[^\n]*)*+(?:
      (?P<MODAL>[BMU][ \t]*\[)
    | (?P<TIME>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T[0-9]{{2}}:[0-9]{{2}}{_SECONDS}?(?:Z|[-+][0-9]{{2}}:[0-9]{{2}})?)
    | (?P<DECIMAL>[0-9]+\.[0-9]+)
    | (?P<INTEGER>[0-9]++(?!{_LETTER}))
    | (?P<WORD>{_LETTER}+(?:@{_LETTER}+)?)
    | (?P<INPUT_NAME>\${_LETTER}+)
    | (?P<STRING>"(?:[^"\\\n]|\\.)*+")
    | (?P<FOREIGN>==|=<|=>|->|<>|\\=|\\\+|&&|\|\||:=|//|/\*)
    | (?P<RELATION>[<>!]=|[<>=])
    | (?P<SIGN>\.\.|:-|\+\+|[-+*.,:;|?()\[\]{{}}])
    | (?P<STRAY>.)
    | \Z)""",
    re.VERBOSE,
)
_JOINERS = {0x200C: None, 0x200D: None}  # part of ordinary spelling in Persian and in Indic scripts


def scan(text: str, start: int = 0, end: int | None = None) -> Iterator[Lexeme]:
    for match in _TOKEN.finditer(text, start, len(text) if end is None else end):
        kind = match.lastgroup
        if kind is None:
            return
        written = match[kind]
        if kind == "WORD":
            kind, written = _word(written)
        elif kind == "INPUT_NAME":
            inner, name = _word(written[1:])
            kind, written = "STRAY" if inner == "STRAY" else kind, f"${name}"
        yield Lexeme(kind, written, *match.span(match.lastindex or 0))


def join_fields(lexemes: Iterable[Lexeme]) -> list[Lexeme]:
    """`.name` is one FIELD where it follows a variable, an input, a field or a `]` with no space on either side."""
    joined: list[Lexeme] = []
    for lexeme in lexemes:
        if len(joined) > 1 and joined[-1].text == "." and joined[-2].end + 1 == lexeme.start:
            has_fields = joined[-2].kind in ("VARIABLE", "INPUT_NAME", "FIELD") or joined[-2].text == "]"
            if has_fields and lexeme.kind in ("NAME", "VARIABLE", "STRING"):
                lexeme = Lexeme("FIELD", f".{lexeme.text}", joined.pop().start, lexeme.end)
        joined.append(lexeme)
    return joined


def _word(word: str) -> tuple[str, str]:
    if not word.isascii():
        word = unicodedata.normalize("NFC", word)
    if "@" in word:  # an agent at an alias
        return "NAME" if all(_word(part)[0] == "NAME" for part in word.split("@")) else "STRAY", word
    if not (word[0].isidentifier() and is_name_part(word)):
        return "STRAY", word
    return "VARIABLE" if word[0] == "_" or word[0].istitle() else "NAME", word


def is_name_part(letters: str) -> bool:
    """Whether these may stand inside a name."""
    return f"a{letters}".translate(_JOINERS).isidentifier()


def within(span: Span) -> Iterator[Lexeme]:
    return scan(span.source.text, span.start, span.end)


def locate(word: str, span: Span) -> Span:
    """Where a name, a variable or an input first stands in the span. Terms carry no place of their own."""
    return next((Span(span.source, x.start, x.end) for x in within(span) if x.text == word), span)


def one_line(span: Span) -> str:
    """The text without its comments, and with one space for each gap."""
    pieces, end = [], span.start
    for lexeme in within(span):
        gap = " " if lexeme.start > end else ""
        pieces.append(gap + span.source.text[lexeme.start : lexeme.end])
        end = lexeme.end
    return "".join(pieces)
