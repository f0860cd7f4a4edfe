"""Writes each booking to the .ics file beside this one: `dylog society . --actions calendars.py`."""

from datetime import UTC, datetime
from pathlib import Path

import icalendar

from planner import idempotent


def _moment(number):
    return datetime.strptime(str(number), "%Y%m%d%H%M").replace(tzinfo=UTC)


def _rewrite(person, meeting, time, booked):
    path, uid = Path(__file__).with_name(f"{person}.ics"), f"{meeting}-{time.args[0]}@dylog"
    calendar = icalendar.Calendar.from_ical(path.read_bytes())
    calendar.subcomponents = [part for part in calendar.subcomponents if part.get("UID") != uid]
    if booked:
        start, end = map(_moment, time.args)
        event = icalendar.Event(uid=uid, summary=str(meeting))
        for name, moment in (("dtstamp", datetime.now(UTC)), ("dtstart", start), ("dtend", end)):
            event.add(name, moment)
        calendar.add_component(event)
    draft = path.with_suffix(".new")
    draft.write_bytes(calendar.to_ical())
    draft.replace(path)


@idempotent
def book(person, meeting, time):
    _rewrite(person, meeting, time, booked=True)


@idempotent
def unbook(person, meeting, time):
    _rewrite(person, meeting, time, booked=False)
