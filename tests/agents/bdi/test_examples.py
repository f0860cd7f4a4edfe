"""The examples, as `dylog society` tells them from their files alone."""

import json
import runpy
import shutil

import pytest

import planner
from tests.cli.running import dylog
from tests.paths import SPECS


def story(folder, *options):
    told = dylog("society", *sorted(folder.glob("*.dylog")), "--json", *options)
    assert (told.returncode, told.stderr) == (0, "")
    return json.loads(told.stdout)


def in_order(trace, *events):
    places = [trace.index(event) for event in events]
    return places == sorted(places)


def test_the_waiter_learns_a_word_and_then_keeps_to_his_filter():
    told = story(SPECS / "pub")
    assert in_order(
        told["trace"],
        "send_message(gino, waiter, voglio(gino, ber))",
        "not_understood(waiter, gino, send_message(gino, waiter, voglio(gino, ber)))",
        "inform(friend, waiter, synonym(ber, beer))",
        "serve(gino, beer)",
        "inform(wife, waiter, not_serve(gino, wine))",
        "send_message(gino, waiter, voglio(gino, wine))",
    )
    assert "serve(gino, wine)" not in told["trace"]
    [dropped] = told["dropped"]
    assert dropped["message"] == "send_message(gino, waiter, voglio(gino, wine))"
    assert "house_rules.dylog:3" in dropped["reason"]


def test_with_another_filter_file_the_same_waiter_serves_the_wine(tmp_path):
    pub = shutil.copytree(SPECS / "pub", tmp_path / "pub")
    (pub / "house_rules.dylog").write_text("told send_message(_, self, request(_, Drink)) if Drink != lemonade.")
    told = story(pub, "--send", "send_message(zoe, waiter, request(zoe, lemonade))")
    assert "serve(gino, wine)" in told["trace"]
    assert [each["message"] for each in told["dropped"]] == ["send_message(zoe, waiter, request(zoe, lemonade))"]


def test_a_strike_changes_one_decision():
    trace = story(SPECS / "travel")["trace"]
    strike = trace.index("inform(station, travel_agent, strike(paris))")
    assert "request(travel_agent, station, ticket(ann, paris))" in trace[:strike]
    assert [event for event in trace[strike:] if event.split("(")[1].startswith("travel_agent")] == [
        "cancel(travel_agent, station, ticket(ann, paris))",
        "request(travel_agent, bus_company, ticket(ann, paris))",
        "inform(travel_agent, ann, booked(bus, paris))",
        "because(travel_agent, ann, go_by_bus(ann, paris), "
        "[needed_for(comply(ann, trip(paris))), ruled_out(go_by_rail(ann, paris), [strike(paris)])])",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", ["0", "5"])
def test_a_meeting_is_agreed_moved_and_written_to_the_calendars(tmp_path, seed):
    icalendar = pytest.importorskip("icalendar")
    meeting = shutil.copytree(SPECS / "meeting", tmp_path / "meeting")
    trace = story(meeting, "--actions", meeting / "calendars.py", "--no-journal", "--seed", seed)["trace"]
    assert in_order(
        trace,
        "refuse(ann, scheduler, hold(review, at(202703010900, 202703011000)), [busy])",
        "inform(scheduler, chair, scheduled(review, at(202703011100, 202703011200)))",
        "refuse(bob, scheduler, hold(review, at(202703011100, 202703011200)), [busy])",
        "inform(scheduler, chair, scheduled(review, at(202703021400, 202703021500)))",
    )
    [refusal] = [event for event in trace if event.startswith("refuse(scheduler, chair, meet(retrospective")]
    assert "unavailable(ann, at(202703080900, 202703081000))" in refusal
    assert "unavailable(cy, at(202703030900, 202703031000))" in refusal
    for person in ("ann", "bob", "cy"):
        events = icalendar.Calendar.from_ical((meeting / f"{person}.ics").read_bytes()).walk("VEVENT")
        assert len(events) == 2
        assert (events[1]["SUMMARY"], f"{events[1].decoded('DTSTART'):%d %H:%M}") == ("review", "02 14:00")


def test_the_vacuum_cleans_each_dirty_square_once():
    trace = story(SPECS / "vacuum", "--actions", SPECS / "vacuum/room.py", "--no-journal")["trace"]
    assert [event for event in trace if event.startswith("suck")] == ["suck(0, 2)", "suck(1, 1)", "suck(2, 2)"]
    assert len({event.partition(" ->")[0] for event in trace if event.startswith("look")}) == 9


@pytest.mark.slow
def test_crumbs_help_the_rock_collectors():
    rounds_to_collect = runpy.run_path(str(SPECS / "rocks/planet.py"))["rounds_to_collect"]
    assert rounds_to_collect(0, keeps_crumbs=True) < rounds_to_collect(0, keeps_crumbs=False)


@pytest.mark.slow
@pytest.mark.parametrize(("world", "winner"), [("slow", "bold"), ("fast", "cautious")])
def test_the_bold_agent_wins_in_a_slow_world_and_the_cautious_one_in_a_fast_world(world, winner):
    experiment = runpy.run_path(str(SPECS / "tileworld/experiment.py"))
    specs = {name: planner.load(SPECS / f"tileworld/{name}.dylog") for name in ("bold", "cautious")}
    scores = {name: experiment["Corridor"](spec, experiment["RATES"][world], 0).score() for name, spec in specs.items()}
    assert scores.pop(winner) > scores.popitem()[1]
