"""A conversation that gains facts with each message: it stays small, and forgets nothing."""

import gc
import tracemalloc

import pytest

from planner.language import parse_condition, parse_term
from planner.model.logic.terms import Unknown
from planner.model.semantics import store
from planner.runtime.core.conversation import Arrived, Done, Message
from planner.runtime.core.step_cache.runner import CachingPlanRunner
from planner.runtime.engine.durable_state import DurableState
from planner.runtime.journal.entries import Opened
from tests.runtime.samples import planned

SPEC = """agent me.
message ping(From, To, I). message pong(From, To, I). message bye(From, To).
ping(_, self, I) causes seen(I).
loop is (ping(bob, self, I: int); pong(self, bob, I); loop) | bye(bob, self).
query q: do loop."""


@pytest.fixture
def durable():
    return DurableState(CachingPlanRunner(planned(SPEC), {}), "c", Opened("seed"), 0, traced=True)


def answer(durable, text):
    durable.apply(Arrived(Message(parse_term(text, durable.state.role.agent), id=text)), 0)
    durable.apply(Done(), 0)


@pytest.mark.slow
def test_a_message_costs_little_more_than_its_fact(durable):
    for number in range(300):
        answer(durable, f"ping(bob, me, {number})")
    tracemalloc.start()
    try:
        sizes = []
        for first in (300, 364):
            for number in range(first, first + 64):
                answer(durable, f"ping(bob, me, {number})")
            durable.state.role._moves.clear()
            gc.collect()
            sizes.append(sum(each.size for each in tracemalloc.take_snapshot().traces if each.size < 10_000))
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 64 * 1_400
    assert len(durable.trace) == 2 * 428


def test_any_earlier_event_or_fact_can_be_asked_about(durable, monkeypatch):
    monkeypatch.setattr(store, "_MANY", 2)
    for first in (0, 100):
        for number in range(first, first + 100):
            answer(durable, f"ping(bob, me, {number})")
        for number, expected in ((0, True), (first + 99, True), (first + 100, False)):
            for question in (f"done(pong(me, bob, {number}))", f"seen({number})"):
                role, point = durable.state.role, durable.state.position.point
                assert role.machine.holds(point, parse_condition(question, role.agent)) is expected


def test_recording_a_step_does_not_keep_its_placeholders(durable):
    gc.collect()
    before = sum(entry() is not None for entry in list(Unknown._table.refs.values()))
    for number in range(20):
        answer(durable, f"ping(bob, me, {number})")
    gc.collect()
    assert sum(entry() is not None for entry in list(Unknown._table.refs.values())) < before + 100  # of 420
