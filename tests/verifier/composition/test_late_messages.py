"""A wait sets aside the late messages of senders that it does not listen to, but only those that have been sent."""

import pytest

from tests.verifier.composition.composing import faults, searched, verified

COMMON = "message tick(From, To). message go(From, To). message other(From, To)."


def do(program):
    return f"query q: do {program}."


@pytest.mark.parametrize("first_states", [10**9, 0], ids=["stubborn sets", "bmc"])
@pytest.mark.parametrize(
    ("b", "c", "can_be_missed"),
    [
        ("go(a, self); tick(self, a); go(a, self)", "go(self, a)", True),
        ("go(a, self); other(self, a); tick(self, a); go(a, self)", "go(self, a)", True),
        ("go(a, self); go(a, self); tick(self, a)", "go(self, a)", False),
        ("go(a, self); go(c, self); tick(self, a); go(a, self)", "go(self, a); go(a, self); go(self, b)", False),
    ],
)
def test_a_message_is_missed_only_if_it_can_come_during_the_wait_for_another(b, c, can_be_missed, first_states):
    wakes_c, reads_other = "go(self, c); " * ("go(c" in b), "other(b, self); " * ("other" in b)
    a = f"(tick(b, self) | after(1)); go(self, b); go(c, self); {wakes_c}go(self, b); {reads_other}tick(b, self)"
    found = faults(searched(COMMON, {"a": do(a), "b": do(b), "c": do(c)}, first_states))
    assert found == ({"deadlock"} if can_be_missed else set())


def test_no_run_shows_a_message_that_is_set_aside_before_it_is_sent():
    claim = "sometimes B[a] done(other(b, a)), not B[a] done(tick(b, a))"
    a = do("(tick(b, self) | after(1)); go(c, self); go(self, b); (tick(b, self) | skip); other(b, self)")
    b = do("go(a, self); tick(self, a); other(self, a)")
    text = f"system s: {claim}. {COMMON} agent a. {a} agent b. {b} agent c. {do('go(self, a)')}"
    assert faults(verified(text).properties) == {claim}


@pytest.mark.parametrize("kinds", ["bounded(1)", "bounded(1), lossy"])
def test_a_late_message_makes_room_in_its_channel_during_a_wait_for_another(kinds):
    claim = "never B[a] done(other(b, a))"
    a = do("(tick(b, self) | after(1)); go(self, b); go(c, self); (other(b, self) | after(1))")
    b = do("go(a, self); tick(self, a); tick(self, a); other(self, a); go(self, c)")
    roles = f"agent a. {a} agent b. {b} agent c. {do('go(b, self); go(self, a)')}"
    assert faults(verified(f"system s: {claim}. channel b to a: {kinds}. {COMMON} {roles}").properties) == {claim}


def test_a_message_is_not_read_because_late_ones_behind_it_are_set_aside():
    a = "serve is go(c, self); serve | rest. " + do("(tick(b, self) | after(1)); go(self, b); serve")
    b = "ticks is tick(self, a); ticks. " + do("go(a, self); other(self, a); ticks")
    roles = f"agent a. {a} agent b. {b} agent c. {do('skip')}"
    text = f"system s. channel b to a: bounded(2), unordered. {COMMON} {roles}"
    assert faults(verified(text).properties) == {"read"}


@pytest.mark.parametrize(
    ("second", "expected"), [("go(self, z)", {"deadlock"}), ("other(self, z)", set()), ("go(self, $w)", {"deadlock"})]
)
def test_a_retry_to_an_agent_with_no_role_makes_a_second_reply_of_a_role_late(second, expected):
    laws = "input w: [y, z]. go(self, _) expects tick(b, self). "
    a = laws + do(f"go(self, z); {second}; tick(b, self); go(c, self); tick(b, self)")
    roles = {"a": a, "b": do("tick(self, a); tick(self, a)"), "c": do("go(self, a)")}
    assert faults(searched(COMMON, roles, 10**9)) == faults(searched(COMMON, roles, 0)) == expected
