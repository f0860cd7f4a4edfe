"""The recurrence sets of iCalendar events (RFC 5545, 3.8.5), as periods in UTC. dateutil expands each single rule.

A rule runs by the clock on the wall. An EXDATE or a RECURRENCE-ID names one instant, and the length of an event is time
that passes, but for the days of a DURATION. Where programs read a file in different ways, the time counts as busy.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import groupby, takewhile
from typing import Any

NOMINAL_DAYS = "X-DYLOG-DAYS"
"""The property that says how many days an event's DURATION spells as days or weeks."""
Period = tuple[datetime, datetime]
_DAY = timedelta(days=1)
_LAST = datetime.max.replace(tzinfo=UTC)


def busy_periods(events: list[Any], zone: tzinfo) -> Iterator[Period]:
    """In the order of their starts, and perhaps without end. A day, or a time with no zone, is in `zone`."""
    by_id = defaultdict(list)
    for number, event in enumerate(events):
        by_id[str(event.get("UID", "")) or number].append(event)
    return heapq.merge(*[_Series(versions, zone).periods() for versions in by_id.values()])


def values_of(part: Any, name: str) -> list[Any]:
    found = part.get(name, [])
    return found if isinstance(found, list) else [found]


def instant(moment: date, zone: tzinfo) -> datetime:
    """A time that the clocks skip has the offset from before the gap."""
    local = _local(moment, zone)
    found = local.astimezone(UTC)
    if _wall(found.astimezone(local.tzinfo)) == _wall(local):
        return found
    return (_wall(local) - ((local - _DAY).utcoffset() or timedelta())).replace(tzinfo=UTC)


def _local(moment: date, zone: tzinfo) -> datetime:
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return exact if exact.tzinfo else exact.replace(tzinfo=zone)


def _wall(moment: date) -> datetime:
    return _local(moment, UTC).replace(tzinfo=None)


def _counted(starts: Iterator[datetime], count: int) -> Iterator[datetime]:
    """RFC 5545 (3.3.10) says both that a time which the clocks skip is not counted, and that it is an occurrence."""
    for start in starts:
        yield start
        count -= _wall(instant(start, UTC).astimezone(start.tzinfo)) == _wall(start)
        if not count:
            return


def _listed(event: Any, name: str) -> list[Any]:
    return [entry.dt for value in values_of(event, name) for entry in getattr(value, "dts", [value])]


def _takes_time(event: Any) -> bool:
    return str(event.get("TRANSP")).upper() != "TRANSPARENT" and str(event.get("STATUS")).upper() != "CANCELLED"


def _latest(versions: list[Any]) -> list[Any]:
    numbers = [int(event.get("SEQUENCE", 0)) if "SEQUENCE" not in dict(event.errors) else 0 for event in versions]
    return [event for event, number in zip(versions, numbers, strict=True) if number == max(numbers)]


class _Series:
    """The events with one UID: those that give its rules, and those that each take the place of an occurrence."""

    def __init__(self, events: list[Any], zone: tzinfo) -> None:
        self._masters, self._calendar_zone = _latest([x for x in events if "RECURRENCE-ID" not in x]), zone
        first = (self._masters or events)[0].decoded("DTSTART")
        self._zone, self._is_all_day = _local(first, zone).tzinfo or zone, not isinstance(first, datetime)
        changes = defaultdict(list)
        for event in [event for event in events if "RECURRENCE-ID" in event]:
            changes[self._named(event["RECURRENCE-ID"].dt)].append(event)
        self._changes = {start: _latest(versions) for start, versions in changes.items()}

    def _named(self, moment: date) -> datetime:
        """The start that an EXDATE or a RECURRENCE-ID means. Some programs give a day as its midnight."""
        is_day = self._is_all_day and _wall(moment).time() == time()
        return instant(_wall(moment) if is_day else moment, self._zone)

    def periods(self) -> Iterator[Period]:
        changed = [event for versions in self._changes.values() for event in versions if _takes_time(event)]
        singles = [self._period(event, _local(event.decoded("DTSTART"), self._calendar_zone)) for event in changed]
        streams = [stream for master in self._masters for stream in self._streams(master)]
        return (period for period, _ in groupby(heapq.merge(sorted(singles), *streams)))

    def _streams(self, master: Any) -> Iterator[Iterator[Period]]:
        """Each is in order. A change with RANGE=THISANDFUTURE starts a stretch that follows it and not the master."""
        ranges = [
            (start, versions[0])
            for start, versions in sorted(self._changes.items())
            if str(versions[0]["RECURRENCE-ID"].params.get("RANGE")).upper() == "THISANDFUTURE"
        ]
        ends = [*[start for start, _ in ranges], _LAST]
        for (since, event), until in zip([(None, master), *ranges], ends, strict=True):
            for starts in self._starts(master) if _takes_time(event) else ():
                yield self._stretch(master, starts, event, since, until)

    def _starts(self, master: Any) -> Iterator[Iterable[tuple[datetime, Any]]]:
        """Each start comes with the end or the duration that an RDATE gives it, or None."""
        first = _local(master.decoded("DTSTART"), self._calendar_zone)
        listed = [each if isinstance(each, tuple) else (each, None) for each in _listed(master, "RDATE")]
        timed = [(x if isinstance(x, datetime) else datetime.combine(x, first.time()), end) for x, end in listed]
        dates = [(first, None), *[(_local(start, self._zone), end) for start, end in timed]]
        yield sorted(dates, key=lambda each: instant(each[0], UTC))
        # Some programs write a series in UTC, and mean it to follow the clocks of the calendar's zone.
        is_twofold = first.tzname() == "UTC" and self._calendar_zone is not first.tzinfo
        for anchor in (first, first.astimezone(self._calendar_zone)) if is_twofold else (first,):
            for rule in values_of(master, "RRULE"):
                yield ((start, None) for start in self._expanded(rule, anchor))

    def _expanded(self, rule: Any, first: datetime) -> Iterator[datetime]:
        """UNTIL is tested here, since programs write it as a date, in UTC or with no zone, whatever DTSTART is."""
        from dateutil.rrule import rrulestr

        kept = {key: value for key, value in rule.items() if key not in ("UNTIL", "COUNT") and not key.startswith("X-")}
        starts = iter(rrulestr(type(rule)(kept).to_ical().decode(), dtstart=first))
        if (count := min(values_of(rule, "COUNT"), default=0)) > 0:
            starts = _counted(starts, count)
        if not (until := values_of(rule, "UNTIL")):
            return starts
        last = until[0] if isinstance(until[0], datetime) else datetime.combine(until[0], time.max)
        by_wall = self._is_all_day or not last.tzinfo
        exact = _local(last, UTC) if isinstance(until[0], datetime) else None
        return takewhile(
            lambda x: (by_wall and _wall(x) <= _wall(last)) or (exact and instant(x, UTC) <= exact), starts
        )

    def _stretch(
        self, master: Any, starts: Iterable[tuple[datetime, Any]], event: Any, since: datetime | None, until: datetime
    ) -> Iterator[Period]:
        excluded = _listed(master, "EXDATE")
        days = {each for each in excluded if not isinstance(each, datetime)}
        gone = {self._named(each) for each in excluded if isinstance(each, datetime)} | self._changes.keys()
        shift = timedelta()
        if since:
            moved = instant(event.decoded("DTSTART"), self._zone)
            shift = _wall(moved.astimezone(self._zone)) - _wall(since.astimezone(self._zone))
        for start, end in starts:
            if (exact := instant(start, UTC)) >= until:
                return
            if exact not in gone and start.date() not in days and (not since or exact > since):
                yield self._period(event, start + shift, end)

    def _period(self, event: Any, start: datetime, own_end: datetime | timedelta | None = None) -> Period:
        begins = instant(start, UTC)
        if isinstance(own_end, timedelta):  # which has lost the difference between a day and 24 hours
            ends = max(begins + own_end, instant(start + timedelta(own_end.days), UTC) + own_end % _DAY)
        elif own_end:
            ends = instant(own_end, self._zone)
        else:
            days, rest = self._length(event)
            ends = instant(start + days, UTC) + rest
        return min(begins, ends), max(begins, ends)

    def _length(self, event: Any) -> tuple[timedelta, timedelta]:
        """Days by the calendar, and then time that passes. Some programs end an event of one day on that same day."""
        start, none = event.decoded("DTSTART"), timedelta()
        is_day = not isinstance(start, datetime)
        if "DTEND" in event or "DURATION" not in event:
            end = event.decoded("DTEND", start)
            if is_day and not isinstance(end, datetime):
                return (end - start) or _DAY, none
            zone = _local(start, self._calendar_zone).tzinfo or UTC
            return none, instant(end, zone) - instant(start, zone)
        duration = event.decoded("DURATION")
        days = timedelta(duration.days if is_day else int(event.get(NOMINAL_DAYS, 0)))
        return (_DAY, none) if is_day and not duration else (days, duration - days)
