"""A value of a `one` fluent denies its rivals, and so is a value of a secret that names one of them."""

import pytest

import planner

SPEC = """
agent me.
message news(From, To, What).
message note(From, To).
secret status(_, _).
one status(Order, _).
{statements}
query q: do {program}; note(self, spy) hides {hidden} from spy.
"""
OPEN = "initially status(1, open)."
SHUTS = "news(bank, self, N) causes status(1, shut) if N > 1."
NEWS = "news(bank, self, N: 1..3)"


def verdict(statements, program, hidden):
    spec = planner.load(text=SPEC.format(statements=statements, program=program, hidden=hidden))
    return planner.verify(spec).properties[1].verdict


@pytest.mark.parametrize(("told", "expected"), [("spy", "fails"), ("bank", "holds")])
@pytest.mark.parametrize(
    ("statements", "before", "test", "hidden"),
    [
        (f"{OPEN} {SHUTS}", NEWS, "N > 1", "status(1, open)"),
        (f"{OPEN} news(bank, self, N) causes status(N, shut).", NEWS, "N = 2", "status(_, open)"),
        (f"{OPEN} {SHUTS}", "skip", "status(1, shut)", "status(1, shut)"),
        (f"{OPEN} {SHUTS}", f"if status(1, open) then note(self, {{told}}) end; {NEWS}", "false", "status(1, shut)"),
    ],
)
def test_what_a_rival_denies_is_part_of_the_secret(statements, before, test, hidden, told, expected):
    program = f"{before.format(told=told)}; if {test} then note(self, {told}) end"
    assert verdict(statements, program, hidden) == expected


def test_a_value_for_another_key_is_no_rival():
    statements = f"{OPEN} initially status(2, shut). news(bank, self, N) causes status(2, lost) if N > 1."
    assert verdict(statements, f"{NEWS}; if N > 1 then note(self, spy) end", "status(1, open)") == "holds"


def test_a_first_rival_that_no_world_varies_gives_no_proof():
    statements = f"{OPEN} news(bank, self, N) causes status(N, shut)."
    assert verdict(statements, f"if status(1, shut) then note(self, spy) end; {NEWS}", "status(_, shut)") == "unknown"
