"""Text layout for a terminal: escaping control characters, and measuring, padding and wrapping by display width."""

import os
import re

from planner.model.diagnostics import Span

# Control characters, line separators, marks that reorder a line, and what UTF-8 or XML cannot hold.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_controls(text: str) -> str:
    """Spells out whatever a terminal or a page would act on instead of showing."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def strip_backticks(message: str) -> str:
    """Without the backticks that mark code. Those inside a quoted text are the user's, and stay."""
    return re.sub(r'("(?:[^"\\]|\\.)*")|`', lambda match: match[1] or "", message)


def width(text: str) -> int:
    """In columns of a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def pad(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def wrap(text: str, columns: int) -> list[str]:
    """Breaks at spaces, and keeps a field with its value. Unlike `textwrap`, it counts wide characters twice."""
    lines = [""]
    fields = re.findall(r"(?:\S*\w: )*\S+\s*", text)
    for word in [x for field in fields for x in (re.findall(r"\S+\s*", field) if width(field) > columns else [field])]:
        if lines[-1] and width(lines[-1] + word.rstrip()) > columns:
            lines.append("")
        if width(word.rstrip()) <= columns:
            lines[-1] += word
            continue
        for character in word:
            if width(lines[-1] + character) > columns:
                lines.append("")
            lines[-1] += character
    return [line.rstrip() for line in lines]


def place(span: Span | None) -> str:
    """Short enough to stand beside every step of a conversation."""
    return os.path.basename(span.place) if span else ""


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def indented(lines: list[str], columns: int) -> list[str]:
    return [" " * columns + line if line else line for line in lines]
