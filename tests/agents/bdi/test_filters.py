"""`told` and `tell` rules, in the verifier, the planner and the executor."""

import json

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text, parse_term
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from planner.runtime.core import gate
from tests.cli.running import dylog

SHOP = """
agent me.
input budget: 0..50.
message ask(From, To). message offer(From, To, P). message pay(From, To, P).
offer(_, self, P) causes price(P).
"""
UNTIMED = "query q: do ask(self, shop); offer(shop, self, P: 1..100); pay(self, shop, P)"
TIMED = "query q: do ask(self, shop); (offer(shop, self, P: 1..100); pay(self, shop, P) | after(5))"
CHEAP = " never price(P), P > $budget sometimes done(pay(self, shop, _))."


def verdicts(text):
    theory = load_text(SHOP + text)
    return [verdict.verdict for verdict in verify(theory, theory.query()).properties]


def status(text):
    theory = load_text(SHOP + text)
    return find_plan(theory, theory.query()).status


def test_a_dropped_message_has_no_effect():
    assert verdicts(TIMED + CHEAP) == ["holds", "fails", "holds"]
    assert verdicts("told offer(_, self, P) if P <= $budget." + TIMED + CHEAP) == ["holds", "holds", "holds"]
    assert status(TIMED + CHEAP) == "none"
    assert status("told offer(_, self, P) if P <= $budget." + TIMED + CHEAP) == "found"


def test_dropping_a_reply_that_is_waited_for_is_a_dead_end():
    text = "told offer(_, self, P) if P <= $budget." + UNTIMED + CHEAP
    theory = load_text(SHOP + text)
    finishes, cheap, _ = verify(theory, theory.query()).properties
    assert (finishes.verdict, cheap.verdict) == ("fails", "holds")
    assert "is dropped, and no `after` ends the wait" in finishes.run.notes[0][0]
    assert status(text) == "none"


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("told offer(_, self, _) if false.", "fails"),
        ("told offer(bank, self, _) if false.", "holds"),
        ("told offer(S, self, _) if done(ask(self, S)).", "holds"),
        ("told offer(S, self, _) if not done(ask(self, S)).", "fails"),
        ("initially trust(shop, 2). told offer(S, self, _) if trust(S, N), N > 1.", "holds"),
        ("initially trust(shop, 1). told offer(S, self, _) if trust(S, N), N > 1.", "fails"),
        ("told offer(_, self, _) if true. told offer(shop, self, 7) if false.", "fails"),
    ],
)
def test_rules_read_sender_trust_content_and_history(rule, verdict):
    assert verdicts(f"{rule} {UNTIMED}.") == [verdict]


def test_a_filter_that_reads_an_input_can_give_it_away():
    assert verdicts(TIMED + " hides $budget from shop.") == ["holds", "holds"]
    assert verdicts("told offer(_, self, P) if P <= $budget." + TIMED + " hides $budget from shop.")[1] == "fails"


def test_a_tell_rule_takes_a_message_out_of_the_protocol():
    rule = "tell pay(self, _, P) if P <= $budget."
    query = "query q: do offer(shop, self, P: 1..100); (pay(self, shop, P){}) never done(pay(self, _, P)), P > $budget."
    assert verdicts(rule + query.format(" | skip")) == ["holds", "holds"]
    assert verdicts(rule + query.format("")) == ["fails", "holds"]
    assert status(rule + query.format("")) == "none"


def test_the_gate_applies_tell_rules_to_a_message_that_nothing_offered():
    theory = load_text(SHOP + "tell pay(self, _, P) if P <= $budget. query q: do skip.")
    machine = Machine(theory, theory.query(), {"budget": 10})
    point = machine.start().point
    with pytest.raises(gate.Stopped, match=r"the `tell` rule at <spec>:6 requires `P <= \$budget`"):
        gate.checked_step(
            machine, point, machine.options(point), Event("send", parse_term("pay(me, x, 11)", theory.agent))
        )


def test_the_executor_logs_a_dropped_message_and_goes_on_waiting(tmp_path):
    (tmp_path / "filter.dylog").write_text("told offer(_, self, P) if P <= $budget.")
    (tmp_path / "me.dylog").write_text(SHOP + 'use "filter.dylog".' + TIMED + ".")
    (tmp_path / "replies").write_text("offer(shop, me, 90)\noffer(shop, me, 9)\n")
    assert dylog("plan", tmp_path / "me.dylog", "-o", tmp_path / "plan.json").returncode == 0
    ran = dylog("run", tmp_path / "plan.json", "--input=budget=20", "--replies", tmp_path / "replies", "--json")
    assert json.loads(ran.stdout)["trace"] == ["ask(me, shop)", "offer(shop, me, 9)", "pay(me, shop, 9)"]
    assert "dropped offer(shop, me, …): the `told` rule at" in ran.stderr
