"""The terminal, addresses with an alias, and calendar files."""

import json
import subprocess

import pytest

import planner
from tests.agents.bdi.test_abductive_decisions import QUESTIONS
from tests.cli.running import DYLOG, dylog


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "last"),
    [
        ("what\nY\n7A\n", 'notice(me, user, booked("7A"))'),
        ("no\n", 'answer(user, me, "First class?", no)'),
        ("", 'notice(me, user, "Never mind.")'),
    ],
)
def test_questions_are_asked_at_the_terminal(tmp_path, typed, last):
    (tmp_path / "me.dylog").write_text("agent me." + QUESTIONS)
    ran = subprocess.run([*DYLOG, "society", tmp_path, "--json"], input=typed, capture_output=True, text=True)
    assert ran.stderr.startswith("me: First class? [y/n] ")
    assert json.loads(ran.stdout)["trace"][-1] == last


@pytest.mark.slow
def test_an_agent_at_an_alias_is_reached_through_the_peers_file(tmp_path):
    words = "message hello(From, To). message welcome(From, To, Who)."
    (tmp_path / "tom.dylog").write_text(f"agent tom. {words} query q: do hello(Who, self); welcome(self, Who, Who).")
    greeting = "hello(self, tom@office); welcome(tom@office, self, _)"
    (tmp_path / "mary.dylog").write_text(f"agent mary@home. {words} when true once do {greeting}.")
    (tmp_path / "plain.dylog").write_text(f"agent mary@home. {words} query q: do {greeting}.")
    serve = [*DYLOG, "serve", tmp_path / "tom.dylog", "--no-journal"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            (tmp_path / "peers.toml").write_text(f'[peers.office]\nurl = "{server.stdout.readline().strip()}"\n')
            options = "--peers", "peers.toml", "--no-journal", "--json"
            dylog("plan", "plain.dylog", "-o", "plan.json", cwd=tmp_path)
            for command in (("society", "mary.dylog"), ("run", "plan.json")):
                trace = json.loads(dylog(*command, *options, cwd=tmp_path).stdout)["trace"]
                assert trace == ["hello(mary@home, tom@office)", "welcome(tom@office, mary@home, mary@home)"]
        finally:
            server.terminate()


def busy(tmp_path, *events, encoding="utf-8", newline="\r\n", head=""):
    pytest.importorskip("icalendar")
    body = [
        line for n, event in enumerate(events) for line in ("BEGIN:VEVENT", f"UID:{n}", *event.split(), "END:VEVENT")
    ]
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", *head.split(), *body, "END:VCALENDAR", ""]
    (tmp_path / "me.ics").write_bytes(newline.join(lines).encode(encoding))
    (tmp_path / "me.dylog").write_text('agent me. use "me.ics".')
    return [statement.beliefs[0].args for statement in planner.load(tmp_path / "me.dylog").initially]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-8", "  \n")])
def test_a_calendar_becomes_the_times_at_which_its_owner_is_busy(tmp_path, encoding, newline):
    assert busy(
        tmp_path,
        "DTSTART;TZID=Europe/Rome:20270322T100000 DURATION:PT1H RRULE:FREQ=WEEKLY;COUNT=3 "
        "EXDATE;TZID=Europe/Rome:20270329T100000 SUMMARY:Caffè",
        "DTSTART;VALUE=DATE:20270501",
        "DTSTART:20270601T100000Z DTEND:20270601T110000Z TRANSP:TRANSPARENT",
        "DTSTART:20270602T100000Z DTEND:20270602T110000Z STATUS:CANCELLED",
        encoding=encoding,
        newline=newline,
    ) == [(202703220900, 202703221000), (202704050800, 202704050900), (202705010000, 202705020000)]


def test_beyond_what_is_listed_of_an_endless_event_no_time_is_free(tmp_path):
    assert busy(tmp_path) == []
    times = busy(tmp_path, "DTSTART:20900101T100000Z DTEND:20900101T110000Z RRULE:FREQ=YEARLY")
    assert times[2:] == [(209201011000, 209201011100), (209301011000, 999912312359)]


@pytest.mark.parametrize("event", ["DTSTART:yesterday", "SUMMARY:Undated", "DTSTART:20270101T100000Z RRULE:FREQ=OFTEN"])
def test_a_damaged_calendar_is_an_error_and_not_an_empty_one(tmp_path, event):
    with pytest.raises(planner.DylogError, match=r"me.dylog:1:15: error: `.*me.ics` is not a calendar"):
        busy(tmp_path, event)


HOUR = "DTSTART:20270301T100000Z DTEND:20270301T110000Z"
BUSY_HOUR = (202703011000, 202703011100)
OWN_ZONE = """BEGIN:VTIMEZONE TZID:Customized BEGIN:STANDARD DTSTART:16010101T000000 TZOFFSETFROM:+0530 TZOFFSETTO:+0530
    END:STANDARD END:VTIMEZONE"""
FREE_BUSY = "BEGIN:VFREEBUSY FREEBUSY:20270301T100000Z/PT1H FREEBUSY;FBTYPE=FREE:20270302T100000Z/PT1H END:VFREEBUSY"


@pytest.mark.parametrize(
    ("head", "events", "times"),
    [
        ("X-WR-TIMEZONE:America/Los_Angeles", ["DTSTART;VALUE=DATE:20270701"], [(202707010700, 202707020700)]),
        ("", ["DTSTART;VALUE=DATE:20270701 DTEND;VALUE=DATE:20270701"], [(202707010000, 202707020000)]),
        (OWN_ZONE, ["DTSTART;TZID=Customized:20270301T153000 DURATION:PT1H"], [BUSY_HOUR]),
        ("", ["DTSTART;TZID=/mozilla.org/20070129_1/Europe/Berlin:20270301T110000 DURATION:PT1H"], [BUSY_HOUR]),
        ("", [HOUR + " CREATED:00001231T000000Z GEO:;"], [BUSY_HOUR]),
        ("", [HOUR, "DTSTART;VALUE=DATE:19800301 RRULE:FREQ=YEARLY TRANSP:transparent"], [BUSY_HOUR]),
        (FREE_BUSY, [], [BUSY_HOUR]),
        (f"BEGIN:VEVENT UID:a {HOUR} END:VEVENT END:VCALENDAR BEGIN:VCALENDAR", [HOUR], [BUSY_HOUR] * 2),
    ],
)
def test_calendars_read_as_programs_really_save_them(tmp_path, head, events, times):
    assert busy(tmp_path, *events, head=head) == times


@pytest.mark.parametrize(
    ("start", "last"),
    [
        (":20270301T100000Z", 202703021000),
        (":20270301T100000", 202703021000),
        (";TZID=America/Los_Angeles:20270301T200000", 202703030400),
    ],
)
def test_a_series_that_ends_with_a_bare_date_includes_that_day(tmp_path, start, last):
    times = busy(tmp_path, f"DTSTART{start} DURATION:PT1H RRULE:FREQ=DAILY;UNTIL=20270302")
    assert [begins for begins, _ in times[1:]] == [last]


ROME = ";TZID=Europe/Rome:2026"
HOURLY = f"DTSTART{ROME}0105T090000 DURATION:PT30M RRULE:FREQ=HOURLY;COUNT=3"
OWN_ROME = """BEGIN:VTIMEZONE TZID:Own BEGIN:STANDARD DTSTART:19701025T030000 RRULE:FREQ=YEARLY;BYMONTH=10;BYDAY=-1SU
    TZOFFSETFROM:+0200 TZOFFSETTO:+0100 END:STANDARD BEGIN:DAYLIGHT DTSTART:19700329T020000 TZOFFSETFROM:+0100
    RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=-1SU TZOFFSETTO:+0200 END:DAYLIGHT END:VTIMEZONE"""
CHANGE = "END:VEVENT BEGIN:VEVENT UID:0 RECURRENCE-ID"


@pytest.mark.parametrize(
    ("event", "times"),
    [
        (f"{HOURLY} EXDATE{ROME}0105T100000", "01050800-01050830 01051000-01051030"),
        (f"{HOURLY} EXDATE:20260105T090000Z", "01050800-01050830 01051000-01051030"),
        (f"{HOURLY} EXDATE:20260105T090000,20260105T110000", "01050900-01050930"),
        (f"{HOURLY} EXDATE;VALUE=DATE:20260105", ""),
        (
            f"DTSTART{ROME}0328T023000 DURATION:PT10M RRULE:FREQ=DAILY;COUNT=2",
            "03280130-03280140 03290130-03290140 03300030-03300040",
        ),
        (
            f"{HOURLY} {CHANGE}{ROME}0105T100000 DTSTART{ROME}0105T100000 STATUS:CANCELLED",
            "01050800-01050830 01051000-01051030",
        ),
        (
            f"{HOURLY} {CHANGE}{ROME}0105T100000 DTSTART{ROME}0105T180000 DURATION:PT1H",
            "01050800-01050830 01051000-01051030 01051700-01051800",
        ),
        (
            f"{HOURLY} {CHANGE};RANGE=THISANDFUTURE{ROME}0105T100000 DTSTART{ROME}0105T150000 DURATION:PT10M",
            "01050800-01050830 01051400-01051410 01051500-01051510",
        ),
        (
            f"DTSTART{ROME}0328T100000 DURATION:PT1H RDATE;VALUE=PERIOD{ROME}0329T010000/PT3H",
            "03280900-03281000 03290000-03290300",
        ),
        (f"DTSTART{ROME}0328T220000 DTEND;TZID=Asia/Tokyo:20260329T180000", "03282100-03290900"),
        (f"DTSTART{ROME}0328T120000 DURATION:PT24H", "03281100-03291100"),
        (f"DTSTART{ROME}0328T120000 DURATION:P1D", "03281100-03291000"),
        (f"DTSTART{ROME}1024T120000 DURATION:P1DT1H", "10241000-10251200"),
        (f"DTSTART{ROME}1025T023000 DURATION:PT1H", "10250030-10250130"),
        (f"DTSTART{ROME}0329T023000 DURATION:PT1H", "03290130-03290230"),
        ("DTSTART;TZID=Own:20260329T023000 DURATION:PT1H", "03290130-03290230"),
        (
            f"DTSTART{ROME}0327T220000 DTEND{ROME}0328T060000 RRULE:FREQ=DAILY;COUNT=2",
            "03272100-03280500 03282100-03290500",
        ),
        (
            "DTSTART;VALUE=DATE:20260105 RRULE:FREQ=DAILY;UNTIL=20260107T000000Z EXDATE;VALUE=DATE:20260106",
            "01050000-01060000 01070000-01080000",
        ),
    ],
)
def test_an_exception_names_one_instant_and_hours_count_as_they_pass(tmp_path, event, times):
    found = busy(tmp_path, event, head=OWN_ROME)
    assert " ".join([f"{str(start)[4:]}-{str(end)[4:]}" for start, end in found]) == times


def test_a_series_in_utc_is_busy_by_either_reading_of_the_calendars_zone(tmp_path):
    event = "DTSTART:20260323T090000Z DURATION:PT30M RRULE:FREQ=WEEKLY;COUNT=2"
    starts = [start for start, _ in busy(tmp_path, event, head="X-WR-TIMEZONE:Europe/Rome")]
    assert starts == [202603230900, 202603300800, 202603300900]


def test_a_line_of_a_calendar_may_be_folded_inside_a_character(tmp_path):
    assert busy(tmp_path, HOUR + " SUMMARY:Caffè") == [BUSY_HOUR]
    file = tmp_path / "me.ics"
    file.write_bytes(file.read_bytes().replace(b"\xc3", b"\xc3\r\n ").replace(b"T11", b"T1\r\n\t1"))
    assert planner.load(tmp_path / "me.dylog").initially[0].beliefs[0].args == BUSY_HOUR


def test_a_series_that_began_long_ago_is_listed_past_the_day_the_file_was_saved(tmp_path):
    times = busy(tmp_path, "DTSTAMP:20261201T000000Z DTSTART:20100301T100000Z DURATION:PT1H RRULE:FREQ=YEARLY")
    assert times[-3:] == [BUSY_HOUR, (202803011000, 202803011100), (202903011000, 999912312359)]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ("DTSTART;TZID=Europe/Rom:20270301T100000", "has its DTSTART in a time zone that is neither known nor defined"),
        ("DTSTART:20270301T100000Z DTEND:soon", "has a value for DTEND that cannot be read"),
        (HOUR + " RRULE:FREQ=DAILY;INTERVAL=0", "has an RRULE with no frequency or interval"),
        (HOUR + " RRULE:daily", "has an RRULE with no frequency or interval"),
        (HOUR + " RRULE:FREQ=SECONDLY", "repeats by the minute or by the second"),
    ],
)
def test_the_error_of_a_calendar_names_the_event_and_the_cause(tmp_path, event, reason):
    with pytest.raises(planner.DylogError, match=f"VEVENT 2 {reason}"):
        busy(tmp_path, HOUR, event)
