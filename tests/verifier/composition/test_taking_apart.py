"""A system in Python, and its roles as separate programs."""

import subprocess

import pytest

import planner
from tests.cli.running import DYLOG
from tests.paths import SPECS

PAYMENT = SPECS / "systems/payment/payment.dylog"
OVERTAKING = """system s. message m(From, To). message n(From, To).
agent a. query q: do m(self, c). agent b. query q: do n(self, c).
agent c. query q: do n(a, self) | n(b, self); m(a, self)."""


def test_a_loaded_system_is_verified_and_drawn(tmp_path):
    system = planner.load(PAYMENT)
    assert (system.name, list(system.roles), system.warnings) == ("payment", ["client", "provider"], [])
    assert planner.verify(system).holds
    planner.render(system, tmp_path / "roles.dot")
    assert "lossy, duplicating" in (tmp_path / "roles.dot").read_text()


def test_a_system_may_be_a_text_and_receive_selectively():
    system = planner.load(text=OVERTAKING)
    assert planner.verify(system).verdict == "fails"
    assert planner.verify(system, receive="selective").holds
    a, *others = system.roles.values()
    assert planner.verify(a, peers=others, receive="selective").holds


@pytest.mark.parametrize(
    "call", [planner.plan, planner.Agent, planner.Guard, lambda system: planner.verify(system, "q")]
)
def test_what_takes_one_role_says_how_to_name_it(call):
    with pytest.raises(planner.DylogError) as error:
        call(planner.load(text=OVERTAKING))
    assert 'system.roles["a"]' in error.value.diagnostics[0].hint


def test_one_role_is_served_and_another_is_run_against_it(tmp_path):
    (tmp_path / "till.py").write_text("def take_money(key):\n    print('taken', key, file=open('till.txt', 'a'))\n")
    command = [*DYLOG, "serve", f"{PAYMENT}:provider", "--actions", "till.py", "--journal", "provider.db", "--quiet"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            planner.plan(planner.load(PAYMENT).roles["client"]).plan.save(tmp_path / "client.json")
            peers = {"provider": server.stdout.readline().strip()}
            result = planner.run(planner.Plan.read(tmp_path / "client.json"), peers=peers, journal=tmp_path / "c.db")
        finally:
            server.terminate()
    assert (result.status, result.trace[-1]) == ("completed", "receipt(provider, client, order1)")
    assert (tmp_path / "till.txt").read_text() == "taken order1\n"
