"""`now` in real runs."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import planner
from tests.runtime.samples import planned

STAMPING = """agent me. message ready(From, To). local note(_, _).
query q: do now(A); ready(job, self); now(B); note(A, B - A)."""


def test_a_resumed_run_keeps_its_reading():
    noted, began = [], datetime.now(UTC)
    actions = {"note": lambda *values: noted.extend(values)}
    first = planner.run(planned(STAMPING), actions=actions, replies=[], detach=True)
    paused = datetime.now(UTC)
    planner.resume(first.conversation, actions=actions, replies=["ready(job, me)"])
    assert began - timedelta(milliseconds=1) <= noted[0] <= paused + timedelta(milliseconds=1)


@pytest.mark.parametrize(("second", "elapsed"), [("2025-01-01T10:00:01.5", Decimal("1.5")), ("2025-01-01T09:00", 0)])
def test_a_clock_that_is_set_back_stands_still(second, elapsed):
    noted, times = [], iter(["2025-01-01T10:00", second])
    actions = {"note": lambda *values: noted.extend(values), "now": lambda: next(times)}
    planner.run(planned(STAMPING), actions=actions, replies=["ready(job, me)"], journal=False)
    assert noted == [datetime(2025, 1, 1, 10, tzinfo=UTC), elapsed]
