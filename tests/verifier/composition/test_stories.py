"""Ordinary protocols are decided, and a reduction that stops working shows as a count of states."""

import pytest

import planner
from benchmarks.whole_systems import SYSTEMS
from tests.verifier.composition.composing import PATIENCE, faults

STORIES = {
    "leader": (100, set()),
    "saga": (1500, {"terminates"}),
    "lease": (3000, {"never B[P] inside, B[Q] inside, P != Q"}),
    "webhook": (8000, {"terminates"}),
    "window": (8000, set()),
    "queue": (4000, {"always count {done(process(1))} <= 1"}),
    "stock": (500, set()),
    "dining": (4000, {"hides $who from waiter"}),
}


@pytest.mark.parametrize("name", STORIES)
def test_a_story_is_decided(name):
    most, expected = STORIES[name]
    report = planner.verify(SYSTEMS / f"{name}.dylog", timeout=PATIENCE)
    assert faults(report.properties) == expected
    assert report.stats["worlds"] <= most
