"""The terminal, addresses with an alias, and calendar files."""

import json
import subprocess

import pytest

import planner
from tests.cli.running import DYLOG, dylog
from tests.living.test_decisions import QUESTIONS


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


def busy(tmp_path, *events, encoding="utf-8", newline="\r\n"):
    pytest.importorskip("recurring_ical_events")
    body = [
        line for n, event in enumerate(events) for line in ("BEGIN:VEVENT", f"UID:{n}", *event.split(), "END:VEVENT")
    ]
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", *body, "END:VCALENDAR", ""]
    (tmp_path / "me.ics").write_bytes(newline.join(lines).encode(encoding))
    (tmp_path / "me.dylog").write_text('agent me. use "me.ics".')
    return [statement.beliefs[0].args for statement in planner.load(tmp_path / "me.dylog").initially]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n")])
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
