"""An iCalendar file as beliefs: `busy(Start, End)` for each engagement, with times as YYYYMMDDhhmm in UTC."""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta
from itertools import islice
from typing import Any

from planner.model.source import Diagnostic, DylogError, Source

SUFFIX = ".ics"
MOST_ENGAGEMENTS = 10_000
_FOR_EVER = 999912312359
_REPEATED_FOR = timedelta(days=2 * 366)


def import_calendar(source: Source) -> Source:
    """What repeats is listed for two years past the last start that is written. All later time then counts as busy."""
    try:
        import icalendar
        import recurring_ical_events
    except ImportError:
        hint = 'in the checkout, run `pip install ".[calendar]"`'
        raise DylogError(
            Diagnostic("a calendar needs the `calendar` extra, which is not installed", hint=hint)
        ) from None
    try:
        calendar = icalendar.Calendar.from_ical(source.text)
        if calendar.name != "VCALENDAR" or any(part.errors for part in calendar.walk()):
            raise ValueError("a property cannot be read" if calendar.name == "VCALENDAR" else "it has no VCALENDAR")
        starts = [_instant(event.decoded("DTSTART")) for event in calendar.walk("VEVENT")]
        spans = _engagements(recurring_ical_events.of(calendar).all(), max(starts) + _REPEATED_FOR) if starts else []
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise DylogError(f"`{source.name}` is not a calendar that can be read: {type(error).__name__}") from None
    return Source(source.name, "".join([f"initially busy({start}, {end}).\n" for start, end in spans]))


def _engagements(events: Any, horizon: datetime) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for number, event in enumerate(islice(events, MOST_ENGAGEMENTS + 1)):
        start, end = _instant(event.decoded("DTSTART")), _instant(event.decoded("DTEND"))
        if start > horizon or number == MOST_ENGAGEMENTS:
            return [*spans, (_number(start), _FOR_EVER)]
        if event.get("TRANSP") != "TRANSPARENT" and event.get("STATUS") != "CANCELLED":
            spans.append((_number(start), _number(end + timedelta(seconds=59))))
    return spans


def _instant(moment: date) -> datetime:
    """A day, or a time with no zone, is taken as UTC."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return exact.astimezone(UTC) if exact.tzinfo else exact.replace(tzinfo=UTC)


def _number(moment: datetime) -> int:
    return int(moment.strftime("%Y%m%d%H%M"))
