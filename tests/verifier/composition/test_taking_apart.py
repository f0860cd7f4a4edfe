"""A system in Python, and its roles as separate programs."""

import subprocess

import pytest

import planner
from tests.cli.running import DYLOG
from tests.paths import SPECS
from tests.runtime.stubs import envelope, post

PAYMENT = SPECS / "systems/payment/payment.dylog"
OVERTAKING = """system s. message m(From, To). message n(From, To).
agent a. query q: do m(self, c). agent b. query q: do n(self, c).
agent c. query q: do n(a, self) | n(b, self); m(a, self)."""

STOCK = """system stock: always count {done(give(shop, _))} <= 1.
message want(From, To). message give(From, To). message sorry(From, To).
agent ann, bob. query buy: do want(self, shop); (give(shop, self) | sorry(shop, self)).
agent shop. give(self, _) causes sold.
serve is want(C, self); if sold then sorry(self, C) else give(self, C) end; serve | rest.
query serve: do serve."""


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


@pytest.mark.slow
def test_the_roles_of_a_system_may_join_one_conversation_and_are_warned_of_separate_ones(tmp_path):
    (tmp_path / "stock.dylog").write_text(STOCK)
    planner.plan(planner.load(tmp_path / "stock.dylog").roles["bob"]).plan.save(tmp_path / "bob.json")
    command, piped = [*DYLOG, "serve", "stock.dylog:shop", "--no-journal"], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdout=piped, stderr=piped, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            calls = [("ann", "c"), ("bob", "c"), ("eve", "c"), ("eve", "of_eve"), ("ann", "of_eve")]
            answers = [post(url, envelope("want", [], sender=who, conversation_id=name)) for who, name in calls]
            run = [*DYLOG, "run", "bob.json", "--peer", f"shop={url}", "--no-journal"]
            alone = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=True)
        finally:
            server.terminate()
        log = server.stderr.read()
    heard = [body["messages"][0]["performative"] if status == 200 else status for status, body, *_ in answers]
    assert heard == ["give", "sorry", 404, "give", 404]
    assert "proof does not cover ann, bob if they call in separate conversations" in log
    assert "this run opens a conversation of its own" in alone.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_the_input_of_any_role_may_be_null(order):
    tester = "agent a. input y: int or null. on causes lit. query q: do if $y = null then on end never lit."
    system = planner.load(text=" ".join(["system s.", *[tester, "agent b. query q: do skip."][::order]]))
    assert (planner.verify(system).properties[-1].verdict, system.warnings) == ("fails", [])


def test_records_of_two_roles_are_compared_whatever_fields_they_declare():
    text = """system s. message v(From, To, X).
        agent a. input x: {k: int, j?: text}. query q: do v(self, b, $x).
        agent b. input y: {k: int}. on causes lit. query q: do v(a, self, X); if X = $y then on end sometimes lit."""
    assert planner.verify(planner.load(text=text)).holds
