"""A proof keeps only the events that something can ask about, and a variable may ask by holding a `done(…)`."""

import json

import pytest

from planner.analysis import planfile
from planner.analysis.verify import verify
from tests.support import PATIENCE, verdict

WORDS = """agent me. input n: 0..3.
message order(From, To, Count). message pay(From, To). message cancel(From, To).
pay(self, _) causes paid.
"""
ORDERED = "done(order(self, shop, 2))"


@pytest.mark.parametrize(
    ("statement", "binding"),
    [
        (f"message ask(From, To, What: [{ORDERED}]).", "ask(shop, self, X)"),
        (f"message ask(From, To, What: [-{ORDERED}]).", "ask(shop, self, Y); ?X = -Y"),
        (f"initially todo(G) if G = {ORDERED}.", "?todo(X)"),
        (f"pick({ORDERED}) possible.", "pick(X)"),
        (f"look({ORDERED}) senses fine.", "look(X)"),
        (f"secret about({ORDERED}).", "?U[shop] about(X)"),
    ],
)
@pytest.mark.parametrize(("count", "expected"), [(2, "fails"), (1, "holds")])
def test_it_may_come_from_any_statement(statement, binding, count, expected):
    program = f"order(self, shop, {count}); {binding}; if X then pay(self, shop) end"
    assert verdict(WORDS + statement, program, "never paid").verdict == expected


def test_it_may_be_given():
    plan = plan_that_tests("true", f"given about({ORDERED})", "never paid", guard="about(Y), Y")
    assert verify(plan.theory, plan.query, plan.graph, PATIENCE).properties[1].verdict == "fails"


@pytest.mark.parametrize("claim", ["never paid", "goal not paid", "hides $n from bank"])
def test_it_may_stand_only_in_a_plan(claim):
    plan = plan_that_tests(ORDERED, "", claim)
    assert [each.verdict for each in verify(plan.theory, plan.query, plan.graph, PATIENCE).properties] == [
        "holds",
        "fails",
    ]


def plan_that_tests(value, given, claim, guard="X"):
    spec = f"{WORDS} query q: {given} do order(self, shop, $n); (pay(self, bank) | cancel(self, bank)) {claim}."
    nodes = [
        {"node": "act", "event": "order(self, shop, $n)", "next": 1},
        {"node": "let", "values": {"X": value}, "next": 2},
        {"node": "branch", "cases": [{"guard": guard, "next": 3}, {"next": 4}]},
        {"node": "act", "event": "pay(self, bank)", "next": 5},
        {"node": "act", "event": "cancel(self, bank)", "next": 5},
        {"node": "end"},
    ]
    file = {
        "format": "dylog-plan",
        "version": 1,
        "query": "q",
        "nodes": nodes,
        "sources": [{"name": "a", "text": spec}],
    }
    return planfile.parse(json.dumps(file).encode(), "plan.json")
