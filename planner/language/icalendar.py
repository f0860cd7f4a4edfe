"""An iCalendar file as beliefs: `busy(Start, End)` for each event, with times as YYYYMMDDhhmm in UTC."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any

from planner.language import recurrence
from planner.language.recurrence import instant, values_of
from planner.model.diagnostics import Diagnostic, DylogError, Source

MAX_OCCURRENCES = 10_000
_FOR_EVER = 999912312359
_REPEATED_FOR = timedelta(days=2 * 366)
_DATE_FIELDS = ("DTSTART", "DTEND", "RECURRENCE-ID", "RDATE", "EXDATE")
_TIMING = (*_DATE_FIELDS, "DURATION", "RRULE", "FREEBUSY")
_SUBHOUR_RULES = ("BYSECOND", "BYMINUTE")
_Span = tuple[int, int]


class _Unreadable(Exception):
    """Says what is wrong without quoting the file, which may be private."""


def import_calendar(source: Source) -> Source:
    try:
        import dateutil  # noqa: F401
        import icalendar
    except ImportError:
        hint = 'in the checkout, run `pip install ".[calendar]"`'
        raise DylogError(
            Diagnostic("a calendar needs the `calendar` extra, which is not installed", hint=hint)
        ) from None
    text = "\n".join([line.rstrip(" \t") for line in source.text.split("\n")])
    problem = f"`{source.name}` is not a calendar that can be read"
    try:
        with warnings.catch_warnings(action="ignore"):  # the library warns of each vendor's name for a zone
            # As bytes, since the library takes a short text for the name of a file.
            calendars = icalendar.Calendar.from_ical(_with_nominal_days(text).encode(), multiple=True)
            if not calendars or any(calendar.name != "VCALENDAR" for calendar in calendars):
                raise _Unreadable("it has no complete VCALENDAR")
            if source.text.upper().split()[-1] != "END:VCALENDAR":
                raise _Unreadable("it is cut short")
            spans = [span for calendar in calendars for span in _busy(calendar)]
    except _Unreadable as error:
        raise DylogError(f"{problem}: {error}") from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise DylogError(f"{problem}: it does not keep to the iCalendar format") from None
    return Source(source.name, "".join([f"initially busy({start}, {end}).\n" for start, end in spans]))


def _with_nominal_days(text: str) -> str:
    """The library reads `P1D` as `PT24H`, though they differ when the clocks change. So the days get a line."""

    def noted(line: re.Match[str]) -> str:
        return f"{line[0]}\n{recurrence.NOMINAL_DAYS}:{7 * int(line[1] or 0) + int(line[2] or 0)}"

    return re.sub(r"(?im)^DURATION(?:;[^:\n]*)?:\+?P(?:(\d+)W)?(?:(\d+)D)?.*", noted, text)


def _busy(calendar: Any) -> list[_Span]:
    """What repeats is listed for two years past the last start or stamp. All later time then counts as busy."""
    import icalendar

    for kind in ("VEVENT", "VFREEBUSY"):
        for number, part in enumerate(calendar.walk(kind), 1):
            if fault := next(_timing_errors(part), None):
                raise _Unreadable(f"{kind} {number} {fault}")
    zone = icalendar.timezone.tzp.timezone(str(calendar.get("X-WR-TIMEZONE") or "UTC")) or UTC
    spans, events = list(_periods(calendar)), calendar.walk("VEVENT")
    if not events:
        return spans
    horizon = max([instant(moment, UTC) for event in events for moment in _dates(event)]) + _REPEATED_FOR
    for number, (start, end) in enumerate(recurrence.busy_periods(events, zone)):
        if start > horizon or number == MAX_OCCURRENCES:
            return [*spans, (_number(start), _FOR_EVER)]
        spans.append(_span(start, end))
    return spans


def _timing_errors(part: Any) -> Iterator[str]:
    """Only what bears on time counts: real calendars are full of places and links that are not well formed."""
    for name, _ in part.errors:
        if name is None or name.upper() in _TIMING:
            yield f"has {f'a value for {name.upper()}' if name else 'a line'} that cannot be read"
    if part.name == "VEVENT" and len(values_of(part, "DTSTART")) != 1:
        yield "needs exactly one DTSTART"
    for name in _DATE_FIELDS:
        for value in values_of(part, name):
            moments = [entry.dt for entry in getattr(value, "dts", [value])]
            if "TZID" in value.params and any(isinstance(m, datetime) and not m.tzinfo for m in moments):
                yield f"has its {name} in a time zone that is neither known nor defined in the file"
    for rule in values_of(part, "RRULE"):  # it would take hours to list these
        if "FREQ" not in rule or min(rule.get("INTERVAL", [1])) < 1:
            yield "has an RRULE with no frequency or interval"
        elif rule["FREQ"][0] in ("SECONDLY", "MINUTELY") or any(len(values_of(rule, by)) > 4 for by in _SUBHOUR_RULES):
            yield "repeats by the minute or by the second"


def _dates(event: Any) -> list[date]:
    """The stamp says when the file was saved, which may be years after a series began."""
    is_stamped = len(values_of(event, "DTSTAMP")) == 1 and "DTSTAMP" not in dict(event.errors)
    return [event.decoded(name) for name in (("DTSTART", "DTSTAMP") if is_stamped else ("DTSTART",))]


def _periods(calendar: Any) -> Iterator[_Span]:
    for part in calendar.walk("VFREEBUSY"):
        for period in values_of(part, "FREEBUSY"):
            if period.params.get("FBTYPE", "BUSY").upper() != "FREE":
                yield _span(instant(period.start, UTC), instant(period.end, UTC))


def _span(start: datetime, end: datetime) -> _Span:
    return _number(start), _number(end + timedelta(seconds=59))


def _number(moment: datetime) -> int:
    return int(moment.strftime("%Y%m%d%H%M"))
