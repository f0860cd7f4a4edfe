"""An iCalendar file as beliefs: `busy(Start, End)` for each event, with times as YYYYMMDDhhmm in UTC."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Any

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
        import icalendar
        import recurring_ical_events  # noqa: F401
    except ImportError:
        hint = 'in the checkout, run `pip install ".[calendar]"`'
        raise DylogError(
            Diagnostic("a calendar needs the `calendar` extra, which is not installed", hint=hint)
        ) from None
    problem = f"`{source.name}` is not a calendar that can be read"
    try:
        with warnings.catch_warnings(action="ignore"):  # the library warns of each vendor's name for a zone
            # As bytes, since the library takes a short text for the name of a file.
            calendars = icalendar.Calendar.from_ical(source.text.encode(), multiple=True)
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


def _busy(calendar: Any) -> list[_Span]:
    """What repeats is listed for two years past the last start or stamp. All later time then counts as busy."""
    import icalendar
    import recurring_ical_events

    for kind in ("VEVENT", "VFREEBUSY"):
        for number, part in enumerate(calendar.walk(kind), 1):
            if fault := next(_timing_errors(part), None):
                raise _Unreadable(f"{kind} {number} {fault}")
    zone = icalendar.timezone.tzp.timezone(str(calendar.get("X-WR-TIMEZONE") or "UTC")) or UTC
    spans, events = list(_periods(calendar)), calendar.walk("VEVENT")
    # A series that takes no time, such as a birthday, must not make the years beyond the list busy.
    series = {event.get("UID") for event in events if _takes_time(event)}
    calendar.subcomponents = [p for p in calendar.subcomponents if p.name != "VEVENT" or p.get("UID") in series]
    if not series:
        return spans
    for event in events:
        _include_last_day(event)
    horizon = max([_instant(moment, UTC) for event in events for moment in _dates(event)]) + _REPEATED_FOR
    return spans + _occurrence_spans(recurring_ical_events.of(calendar).all(), horizon, zone)


def _timing_errors(part: Any) -> Iterator[str]:
    """Only what bears on time counts: real calendars are full of places and links that are not well formed."""
    for name, _ in part.errors:
        if name is None or name.upper() in _TIMING:
            yield f"has {f'a value for {name.upper()}' if name else 'a line'} that cannot be read"
    if part.name == "VEVENT" and len(_all(part, "DTSTART")) != 1:
        yield "needs exactly one DTSTART"
    for name in _DATE_FIELDS:
        for value in _all(part, name):
            moments = [entry.dt for entry in getattr(value, "dts", [value])]
            if "TZID" in value.params and any(isinstance(m, datetime) and not m.tzinfo for m in moments):
                yield f"has its {name} in a time zone that is neither known nor defined in the file"
    for rule in _all(part, "RRULE"):  # the library would take hours to list these
        if "FREQ" not in rule or min(rule.get("INTERVAL", [1])) < 1:
            yield "has an RRULE with no frequency or interval"
        elif rule["FREQ"][0] in ("SECONDLY", "MINUTELY") or any(len(_all(rule, by)) > 4 for by in _SUBHOUR_RULES):
            yield "repeats by the minute or by the second"


def _all(part: Any, name: str) -> list[Any]:
    found = part.get(name, [])
    return found if isinstance(found, list) else [found]


def _dates(event: Any) -> list[date]:
    """The stamp says when the file was saved, which may be years after a series began."""
    is_stamped = len(_all(event, "DTSTAMP")) == 1 and "DTSTAMP" not in dict(event.errors)
    return [event.decoded(name) for name in (("DTSTART", "DTSTAMP") if is_stamped else ("DTSTART",))]


def _include_last_day(event: Any) -> None:
    """Some programs end a timed series with a bare date, which the library reads as that day's first moment."""
    start = event.decoded("DTSTART")
    for rule in _all(event, "RRULE") if isinstance(start, datetime) else ():
        if (until := _all(rule, "UNTIL")) and not isinstance(until[0], datetime):
            end = datetime.combine(until[0], time(23, 59, 59), start.tzinfo)
            rule["UNTIL"] = [end.astimezone(UTC) if start.tzinfo else end]


def _takes_time(event: Any) -> bool:
    return str(event.get("TRANSP")).upper() != "TRANSPARENT" and str(event.get("STATUS")).upper() != "CANCELLED"


def _periods(calendar: Any) -> Iterator[_Span]:
    for part in calendar.walk("VFREEBUSY"):
        for period in _all(part, "FREEBUSY"):
            if period.params.get("FBTYPE", "BUSY").upper() != "FREE":
                yield _span(period.start, period.end, UTC)


def _occurrence_spans(events: Any, horizon: datetime, zone: tzinfo) -> list[_Span]:
    spans: list[_Span] = []
    for number, event in enumerate(islice(events, MAX_OCCURRENCES + 1)):
        start, end = event.decoded("DTSTART"), event.decoded("DTEND")
        if _instant(start, zone) > horizon or number == MAX_OCCURRENCES:
            return [*spans, (_number(_instant(start, zone)), _FOR_EVER)]
        if _takes_time(event):
            spans.append(_span(start, end, zone))
    return spans


def _span(start: date, end: date, zone: tzinfo) -> _Span:
    """Some programs end an event of one day on that same day."""
    if end == start and not isinstance(start, datetime):
        end += timedelta(days=1)
    return _number(_instant(start, zone)), _number(_instant(end, zone) + timedelta(seconds=59))


def _instant(moment: date, zone: tzinfo) -> datetime:
    """A day, or a time with no zone, is in the zone of the calendar."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return (exact if exact.tzinfo else exact.replace(tzinfo=zone)).astimezone(UTC)


def _number(moment: datetime) -> int:
    return int(moment.strftime("%Y%m%d%H%M"))
