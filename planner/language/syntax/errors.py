"""Turns a parse failure into a syntax error that names the likely mistake, such as a missing full stop."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeAlias

from planner.language.messages import closest, code, either
from planner.language.syntax.lexer import Lexeme, is_name_part
from planner.model.diagnostics import Diagnostic, Source, Span

STATEMENT_WORDS = ("agent", "use", "input", "initially", "secret", "assumable", "message", "local", "chance", "query")
_PROPERTY_WORDS = ("goal", "always", "never", "sometimes", "before", "hides", "terminates", "minimize", "lemma")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "if": "end", "while": "end", "for": "end"}
_OPERATORS = {
    "+",
    "-",
    "*",
    "mod",
    "in",
    "and",
    "or",
    "implies",
    "..",
    "(",
    "not",
    "fresh",
    "++",
    "div",
    "starts_with",
    "of",
    "as",
    "[",
}
_OPERATORS |= {unit + plural for unit in ("second", "minute", "hour", "day", "week") for plural in ("", "s")}
_TEXT, _COMMENT = 'text is written between plain double quotes, as in "hello"', "a comment begins with `%`"
_FOREIGN_HINTS = {
    **dict.fromkeys("'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb", _TEXT),
    **dict.fromkeys(("#", "//", "/*"), _COMMENT),
    **dict.fromkeys(("&", "&&", "\u2227"), "write `and`"),
    **dict.fromkeys(("||", "\u2228"), "write `or` between conditions, and `|` between programs"),
    **dict.fromkeys(("!", "~", "\\+", "\u00ac"), "write `not`, or `-` to deny a fluent"),
    **dict.fromkeys(("<>", "\\=", "\u2260"), "write `!=`"),
    **dict.fromkeys(("=<", "\u2264"), "write `<=`"),
    **dict.fromkeys(("==", ":="), "write `=`"),
    **dict.fromkeys(("->", "=>", "\u2192"), "write `implies`, or `>=` to compare"),
    **dict.fromkeys("\u2212\u2013\u2014", "write a plain `-`"),
    "\u2265": "write `>=`",
    "\u3002": "write a plain `.`",
    "/": "`div` divides integers; to compare a fraction, multiply the other side",
    "$": "an input is written `$name`, with no space",
}

Expected: TypeAlias = Callable[[Sequence[Lexeme]], set[str]]
"""What may follow these tokens: keywords and signs as written, and the kinds of the rest."""


def starts_line(source: Source, lexeme: Lexeme) -> bool:
    at = lexeme.start
    while at and source.text[at - 1] in " \t":
        at -= 1
    return not at or source.text[at - 1] == "\n"


def explain(source: Source, before: Sequence[Lexeme], found: Lexeme | None, expected: Expected) -> Diagnostic:
    if found is not None and found.kind in ("STRAY", "FOREIGN"):
        return _stray(source, found)
    context = _SyntaxErrorContext(source, before, found, expected)
    return (
        context.bad_first_word()
        or context.extra_separator()
        or context.misspelt_keyword()
        or context.unclosed_bracket()
        or context.missing_separator()
        or context.unexpected_token()
    )


def _stray(source: Source, found: Lexeme) -> Diagnostic:
    span, text = Span(source, found.start, found.end), found.text
    if text == '"':
        return Diagnostic(
            "this text has no closing quote", span, "it must end on the same line; write `\\n` for a new one"
        )
    if text[0].isdigit():
        return Diagnostic(f"{code(text)} is neither a number nor a name", span, "a name begins with a letter")
    if found.kind == "FOREIGN":
        return Diagnostic(f"{code(text)} is not part of the language", span, _FOREIGN_HINTS[text])
    at = next((i for i, c in enumerate(span.text) if not is_name_part(c) and (c != "$" or len(text) == 1)), 0)
    sign, span = span.text[at], Span(source, found.start + at, found.start + at + 1)
    plain = unicodedata.normalize("NFKC", sign)
    hint = _FOREIGN_HINTS.get(sign) or (f"write a plain `{plain}`" if plain != sign and plain.isascii() else None)
    name = (
        "" if sign.isascii() and sign.isprintable() else f" ({unicodedata.name(sign, 'a control character').lower()})"
    )
    return Diagnostic(f"{code(sign)}{name} is not part of the language", span, hint)


class _SyntaxErrorContext:
    """Each method knows one kind of mistake, and returns None if this is not it."""

    def __init__(self, source: Source, before: Sequence[Lexeme], found: Lexeme | None, expected: Expected) -> None:
        self.source, self.before, self.found, self.expected = source, before, found, expected
        self.allowed = expected(before)
        self.text = found.text if found else ""
        end = before[-1].end if before else 0
        self.just_after = Span(source, end, end)
        self.here = self.span(found) if found else self.just_after

    def span(self, lexeme: Lexeme) -> Span:
        return Span(self.source, lexeme.start, lexeme.end)

    def bad_first_word(self) -> Diagnostic | None:
        """The statement cannot begin with its first word."""
        if "agent" not in self.expected(()):
            return None
        if not self.before and self.found:
            hint = None
            if self.text == "-" or self.found.kind == "MODAL":
                hint = "to say what is believed at first, begin with `initially`"
            elif self.found.kind == "VARIABLE":
                hint = f"keywords and names begin with a small letter: did you mean {code(self.text.lower())}?"
            return Diagnostic(f"a statement cannot begin with {code(self.text)}", self.here, hint)
        first = self.before[0]
        if first.text in (*_PROPERTY_WORDS, "do", "given") and len(self.before) == 1:
            hint = "a query has one full stop, after its last property"
            return Diagnostic(f"`{first.text}` stands outside a query", self.span(first), hint)
        alone = len(self.before) == 1 and first.text not in STATEMENT_WORDS
        if alone and first.text == "action" and self.found and self.found.kind == "NAME" and not self._is_slip():
            hint = "use it as a step, and say what it does with `causes`, or with `local` that it sends nothing"
            return Diagnostic("an action needs no declaration", self.span(first), hint)
        if alone and not self.misspelt_keyword() and (meant := closest(first.text, STATEMENT_WORDS)):
            return Diagnostic(f"{code(first.text)} is not a keyword", self.span(first), f"did you mean `{meant}`?")
        return None

    def _is_slip(self) -> bool:
        """Whether the word that was found is a misspelt keyword, and not a name with its arguments."""
        return bool(self.misspelt_keyword()) and not self.source.text.startswith("(", self.here.end)

    def extra_separator(self) -> Diagnostic | None:
        """After a `;` or a `,` too many, the keyword that follows has been taken for a name."""
        for at in range(len(self.before) - 1, max(len(self.before) - 40, 0), -1):
            sign, word = self.before[at - 1], self.before[at]
            closes = word.text in (*_PROPERTY_WORDS, "end", "else", "then", "do", "if")
            if sign.text in (";", ",", "|") and closes and word.text in self.expected(self.before[: at - 1]):
                message = f"`{sign.text}` cannot stand before `{word.text}`"
                return Diagnostic(message, self.span(sign), f"remove the `{sign.text}`")
        return None

    def misspelt_keyword(self) -> Diagnostic | None:
        if self.found is None or self.found.kind not in ("NAME", "VARIABLE") or self.text in STATEMENT_WORDS:
            return None
        if self.text == "if" and "is" in self.allowed:
            return Diagnostic("`if` cannot stand here", self.here, "a rule is written `head :- condition.`")
        meant = closest(self.text, (word for word in self.allowed if word.islower()), cutoff=0.75)
        if meant is None:
            return None
        return Diagnostic(f"{code(self.text)} cannot stand here", self.here, f"did you mean `{meant}`?")

    def unclosed_bracket(self) -> Diagnostic | None:
        ends = self.found is None or self.text in (".", ")", "]", "}", "end", *_PROPERTY_WORDS, *STATEMENT_WORDS)
        closer = next((sign for sign in (")", "]", "}", "end") if sign in self.allowed), None)
        if closer is None or not ends:
            return None
        depth = 0
        for lexeme in reversed(self.before):
            text = "[" if lexeme.kind == "MODAL" else lexeme.text
            depth += (text == closer) - (_CLOSERS.get(text) == closer)
            if depth < 0:
                also = (("it should be closed by here", self.here),)
                return Diagnostic(f"this `{text}` has no `{closer}`", self.span(lexeme), f"add `{closer}`", also=also)
        return None

    def missing_separator(self) -> Diagnostic | None:
        """A line ends without its `.`, `;` or `,`."""
        if self.text == "given" and "goal" in self.allowed:
            return Diagnostic("`given` cannot stand here", self.here, "write it once, before the query's `do`")
        if not self.before or (
            self.found is not None and not (starts_line(self.source, self.found) or self.text in STATEMENT_WORDS)
        ):
            return None
        continues = self.found is not None and self.here.column > self.span(self.before[0]).column
        if continues and self.text not in STATEMENT_WORDS and (sign := _separator(self.allowed)):
            return Diagnostic(f"a `{sign}` is missing before {code(self.text)}", self.just_after)
        if "." in self.allowed and (self.found is None or self.found.kind == "NAME"):
            return Diagnostic("this statement has no full stop", self.just_after, "end it with `.`")
        return None

    def unexpected_token(self) -> Diagnostic:
        wanted, last = _describe_expected(self.allowed), self.before[-1].text if self.before else ""
        if self.found is None:
            return Diagnostic(f"the text ends where {wanted} should follow", self.here)
        return Diagnostic(
            f"{code(self.text)} cannot stand here", self.here, self._hint(self.found, last) or f"expected {wanted}"
        )

    def _hint(self, found: Lexeme, last: str) -> str | None:
        if found.text == "{" or last == "{":
            return "braces make a record, as in `{id: 7}`: group with `(` and `)`, and write a list as `[a, b]`"
        if found.kind == "FIELD":
            return "put a space after the full stop that ends a statement"
        if found.kind == "INPUT_NAME" and last == "input":
            return "declare it without the `$`"
        if found.kind == "VARIABLE" and "NAME" in self.allowed and "VARIABLE" not in self.allowed:
            return "a name must stand here, and a name begins with a small letter"
        if found.text == ")" and last == "(":
            return "a name with no arguments is written without brackets"
        if found.text == "(" and self.before and self.before[-1].kind == "VARIABLE":
            return f"{code(last)} is a variable: a name begins with a small letter"
        if found.text == ":" and self.before and self.before[-1].kind == "VARIABLE":
            return "a type stands inside the arguments of an incoming message or a sensed outcome"
        if last == "not":
            return "`not` goes before a whole condition: to deny a fluent, write `-`"
        if found.kind == "RELATION" and {"and", "or"} <= self.allowed:
            return "compare two values at a time, as in `1 < X, X < 5`"
        if found.text in (",", "and") and ";" in self.allowed:
            return "steps are separated by `;`"
        if found.text in (";", "|") and "or" in self.allowed:
            return "conditions are joined by `,`, `and` and `or`"
        return None


def _separator(allowed: set[str]) -> str | None:
    return next((sign for sign in (";", ",") if sign in allowed), None)


def _describe_expected(allowed: set[str]) -> str:
    if "skip" in allowed:
        return "a step"
    if "INTEGER" in allowed:
        return "a condition" if "not" in allowed else "a value or a belief"
    kinds = {"NAME": "a name", "VARIABLE": "a variable", "STRING": "a quoted file name", "$END": "nothing more"}
    choices = [phrase for kind, phrase in kinds.items() if kind in allowed]
    choices += [f"`{word}`" for word in sorted(allowed - _OPERATORS - set(_PROPERTY_WORDS)) if not word.isupper()]
    if "goal" in allowed:
        choices.append("a property such as `goal`")
    return either(choices or ["`in`"])
