"""The log of a server or a worker: one line for each event on standard error, with its time, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from planner.cli import console
from planner.rendering.terminal.layout import escape_controls

_LONGEST = 1_000  # characters of a text, which may quote what a caller sent
_log = logging.Logger("dylog.server")  # apart from the loggers that the user's functions may configure


class Format(StrEnum):
    text = "text"
    json = "json"


LogFormat = Annotated[Format, typer.Option("--log-format", help="How the log on standard error is written.")]


class _Formatter(logging.Formatter):
    def __init__(self, chosen: Format) -> None:
        super().__init__()
        self._chosen = chosen

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        if self._chosen is Format.text:
            return escape_controls(f"{time} {record.levelname:<7} {record.msg}".replace("\n", "\\n"))
        fields = record.__dict__["fields"]
        return json.dumps({"time": time, "level": record.levelname.lower(), "message": record.msg, **fields})


def event(name: str, text: str, level: int = logging.INFO, **fields: object) -> None:
    """A log that cannot be written, as on a full disk, raises nothing."""
    short = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
    _log.log(level, short, extra={"fields": {"event": name, **fields}})


def _printed(line: str) -> None:
    keyword = console.keyword_of(line)
    level = {"error": logging.ERROR, "warning": logging.WARNING}.get(keyword)
    event("notice", line.removeprefix(f"{keyword}: ") if level else line, level or logging.INFO)


def start(chosen: Format) -> None:
    """Whatever else the command prints to standard error goes to the log too, up to the error that ends it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(chosen))
    _log.handlers = [handler]
    console.divert_errors(_printed)
