"""A long series of steps with no event stops when the proof's time is up."""

import pytest

import planner
from planner.model.step import continuations
from planner.symbolic.solver import deadline

ROLE = """message m(From, To, X).
agent a. input n: int. input k: int.
query q: do for X in 1..$n do if X = $k then m(self, b, X) end end.
"""
SYSTEM = f"system s. {ROLE} agent b. serve is m(a, self, _); serve | rest. query q: do serve."


@pytest.mark.parametrize(("ask", "text"), [(planner.verify, ROLE), (planner.plan, ROLE), (planner.verify, SYSTEM)])
def test_it_ends_with_the_time_limit(monkeypatch, ask, text):
    """The clock here ticks once for each silent step."""
    steps, take_step = [], continuations.silent_step
    monkeypatch.setattr(continuations, "silent_step", lambda *args: steps.append(0) or take_step(*args))
    monkeypatch.setattr(deadline, "monotonic", lambda: len(steps))
    assert "no answer within" in str(ask(planner.load(text=text), timeout=500))
    assert len(steps) < 10_000
