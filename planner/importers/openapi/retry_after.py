"""Reads the `Retry-After` header of RFC 9110, which is a number of seconds or a date."""

import re
from datetime import UTC, datetime


def seconds_to_wait(header: str) -> float | None:
    """From now. None if the header is neither."""
    from email.utils import parsedate_to_datetime

    if re.fullmatch("[0-9]{1,18}", header.strip()):
        return int(header)
    try:
        date = parsedate_to_datetime(header)
        return max((date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, OverflowError):
        return None
