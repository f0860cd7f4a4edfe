"""All printing. Results go to standard output; progress and diagnostics go to standard error."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TextIO

import typer

from planner.model.diagnostics import Diagnostic
from planner.rendering.terminal.diagnostics import diagnostic_lines
from planner.rendering.terminal.layout import escape_controls, wrap


class Status(IntEnum):
    OK = 0
    FAILS = 1
    BAD_INPUT = 2
    UNKNOWN = 3
    BROKE_OFF = 4
    INTERNAL = 70
    INTERRUPTED = 130


_COLOURS = {"holds": "green", "fails": "red", "unknown": "yellow", "error": "red", "warning": "yellow", "hint": "cyan"}
_KEYWORD = re.compile(r"^( *|\S+:\d+:\d+: )(holds|fails|unknown|(?:error|warning|hint)(?=:))\b", re.MULTILINE)


_diversions: list[Callable[[str], None]] = []


def keyword_of(line: str) -> str:
    return match[2] if (match := _KEYWORD.match(line)) else ""


def divert_errors(log: Callable[[str], None]) -> None:
    """From now on it gets each line in place of standard error."""
    _diversions[:] = [log]


def status_of(answers: Iterable[str]) -> Status:
    """For verdicts, or for the planner's answers."""
    given = set(answers)
    return Status.FAILS if given & {"fails", "none"} else Status.UNKNOWN if "unknown" in given else Status.OK


def prepare() -> None:
    _diversions.clear()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def is_unicode() -> bool:
    return sys.stdout is None or sys.stdout.encoding.lower().startswith("utf")


def print_out(*lines: str) -> None:
    _write(sys.stdout, _styled(lines, sys.stdout))


def print_err(*lines: str) -> None:
    if not _diversions:
        _write(sys.stderr, _styled(lines, sys.stderr))
    for log in _diversions:
        for line in filter(None, lines):
            log(line)


def progress(text: str) -> None:
    """Overwrites the last such line. Only a terminal sees it."""
    if _is_terminal(sys.stderr):
        room = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1  # a line that wraps cannot be overwritten
        _write(sys.stderr, "\r\x1b[K" + "".join(wrap(escape_controls(text), room)[:1]))


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def print_diagnostics(*diagnostics: Diagnostic) -> None:
    print_err(*[line for diagnostic in diagnostics for line in diagnostic_lines(diagnostic)])


def print_json(data: object) -> None:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    _write(sys.stdout, (text if is_unicode() and escape_controls(text) == text else json.dumps(data, indent=2)) + "\n")


def _styled(lines: Iterable[str], stream: TextIO | None) -> str:
    text = escape_controls("".join([f"{line}\n" for line in lines]))
    if not _is_terminal(stream) or os.environ.get("NO_COLOR"):
        return text
    return _KEYWORD.sub(lambda match: match[1] + typer.style(match[2], _COLOURS[match[2]], bold=True), text)


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # After `| head` the command goes on unheard, so that its exit status is still the answer.
        if not isinstance(error, BrokenPipeError):
            raise
