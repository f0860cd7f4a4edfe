"""Reads the durations, times and sizes that options take."""

import re
import time
from datetime import UTC, datetime

from planner.model.diagnostics import DylogError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 2**20, "m": 2**20, "g": 2**30}
_NUMBER = r"([0-9]{1,12}(?:\.[0-9]+)?) ?"


def _seconds(text: str) -> float | None:
    match = re.fullmatch(_NUMBER + "([smhdw])", text)
    return float(match[1]) * _SECONDS[match[2]] if match else None


def duration(option: str, text: str) -> float:
    """The unit is required, since `30` taken for seconds where days were meant would prune nearly everything."""
    if (seconds := _seconds(text)) is None:
        raise DylogError(f"{option} takes a number and a unit, such as 90s, 15m, 12h, 30d or 2w")
    return seconds


def duration_or_never(option: str, text: str) -> float | None:
    return None if text == "never" else duration(option, text)


def moment(option: str, text: str) -> float:
    """A time in ISO 8601, which is in UTC unless it says otherwise, or a duration before now."""
    if (ago := _seconds(text)) is not None:
        return time.time() - ago
    try:
        read = datetime.fromisoformat(text)
    except ValueError:
        raise DylogError(
            f"{option} takes a time such as 2026-03-01 or 2026-03-01T14:00Z, or an age such as 12h"
        ) from None
    return read.replace(tzinfo=read.tzinfo or UTC).timestamp()


def size(option: str, text: str) -> int:
    match = re.fullmatch(_NUMBER + "(?:([mg])(?:i?b)?)?", text.lower())
    if not match or not float(match[1]):
        raise DylogError(f"{option} takes a size such as 500M or 2G")
    return int(float(match[1]) * _BYTES[match[2] or ""])
