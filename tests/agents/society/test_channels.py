"""A society plays each kind of channel from its seed."""

import asyncio

import pytest

from planner.agents.society import manifest, session
from planner.agents.society.loader import load_all
from planner.runtime.connection_setup import Setup
from tests.paths import SPECS

COUNTING = """system s. message v(From, To, N). local note(_). channel a to b: {}.
agent a. query q: do for N in 1..3 do v(self, b, N) end.
agent b. p is v(a, self, N); note(N); p | rest. query q: do p.
"""


def played(path, seed):
    """As it is resumed: from the manifest alone."""
    described = manifest.Manifest(
        *manifest.sources_of(load_all([str(path)])), [], seed, [], {}, Setup(), None, 9999, False
    )
    theories = manifest.decode(manifest.encode(described)).theories()
    return asyncio.run(session.SocietySession(described, theories, timeout=600).run())


def notes(tmp_path, kind):
    (path := tmp_path / "s.dylog").write_text(COUNTING.format(kind))
    outcomes = [played(path, seed) for seed in range(8)]
    assert {outcome.status for outcome in outcomes} == {"completed"}
    assert played(path, 7).trace == outcomes[7].trace
    return [[int(event[5]) for event in outcome.trace if event.startswith("note")] for outcome in outcomes]


@pytest.mark.parametrize(
    ("kind", "is_allowed"),
    [
        ("lossy", lambda seen: seen == sorted(set(seen))),
        ("duplicating", lambda seen: seen == sorted(seen) and set(seen) == {1, 2, 3}),
        ("unordered", lambda seen: sorted(seen) == [1, 2, 3]),
    ],
)
def test_a_channel_has_its_own_fault_and_no_other(tmp_path, kind, is_allowed):
    runs = notes(tmp_path, kind)
    assert all(map(is_allowed, runs))
    assert any(seen != [1, 2, 3] for seen in runs)


def test_a_full_channel_holds_up_its_sender(tmp_path):
    (path := tmp_path / "s.dylog").write_text(COUNTING.format("bounded(1)"))
    assert played(path, 0).trace[:4] == ["v(a, b, 1)", "v(a, b, 2)", "note(1)", "v(a, b, 3)"]
    path.write_text(COUNTING.format("bounded(1)").replace("do p.", "do v(c, self, _); p."))
    assert "a: it waits for room in its channel to b" in played(path, 0).reason


def test_a_message_that_waits_for_room_overtakes_none(tmp_path):
    assert notes(tmp_path, "unordered, bounded(1)") == [[1, 2, 3]] * 8


def test_a_selective_channel_keeps_a_message_until_it_fits(tmp_path):
    text = COUNTING.format("unordered, selective").replace("do p.", "do v(a, self, 3); v(a, self, 2); v(a, self, 1).")
    (path := tmp_path / "s.dylog").write_text(text)
    assert {played(path, seed).status for seed in range(4)} == {"completed"}


def test_a_role_runs_whose_property_holds_only_in_its_system(tmp_path):
    text = COUNTING.format("bounded(3)").replace("do p.", "do p never done(note(N)), N = {}.")
    (path := tmp_path / "s.dylog").write_text(text.replace("{}", "4"))
    assert played(path, 0).status == "completed"


@pytest.mark.slow
def test_a_retried_charge_is_taken_once_unless_each_try_has_a_new_key():
    def most_charges(name):
        runs = [played(SPECS / f"systems/payment/{name}.dylog", seed).trace for seed in range(8)]
        return max(sum(event.startswith("take_money") for event in trace) for trace in runs)

    assert most_charges("payment") == 1
    assert most_charges("broken") > 1


def test_a_late_message_makes_room_while_its_receiver_waits_for_another(tmp_path):
    (path := tmp_path / "s.dylog").write_text("""system s. message m(From, To). channel b to a: bounded(1).
        agent a. query q: do (m(b, self) | after(1)); m(self, b); m(c, self).
        agent b. query q: do m(a, self); m(self, a); m(self, a); m(self, c).
        agent c. query q: do m(b, self); m(self, a).""")
    assert played(path, 0).status == "completed"


@pytest.mark.parametrize("sender", ["v(_)", "Who: [v(1), v(2)]", "v(N: 1..Most)"])
def test_a_wait_for_some_agents_leaves_the_message_of_another_in_its_channel(tmp_path, sender):
    (path := tmp_path / "s.dylog").write_text(f"""system s. message m(From, To).
        agent a. query q: do for Most in 1..6 do m({sender}, self); m(d, self) end.
        agent v(1), d. query q: do for _N in 1..6 do m(self, a) end.""")
    assert {played(path, seed).status for seed in range(3)} == {"completed"}
