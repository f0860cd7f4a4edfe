"""Proofs over decimals and times, with the runs and guards that they print."""

import pytest

import planner
from planner.model.plans.graph import Branch
from tests.support import PATIENCE, verdict

SPEC = """agent me. input limit: decimal in 0..1000. input due: time.
message quote(From, To, Price). message pay(From, To, Price). message quit(From, To).
one balance(Who, _).
message deposit(From, To, Amount). message take(From, To, Amount).
deposit(W, self, A) causes balance(W, A) if not balance(W, _).
deposit(W, self, A) causes balance(W, Old + A) if balance(W, Old).
pay(self, W, A) causes balance(W, Old - A - 0.25) if balance(W, Old).
bank(Fee) is
    (   deposit(W: text, self, _: decimal in 0..*)
    |   take(W: text, self, A: decimal in 0.01..*); if balance(W, Old), Old >= A + Fee then pay(self, W, A) end
    );
    bank(Fee).
"""
PAYS = "never done(pay(self, _, _))"


def paying_if(test, kind="decimal"):
    return f"quote(shop, self, P{kind and ': '}{kind}); if {test} then pay(self, shop, P) end"


@pytest.mark.parametrize(
    ("program", "prop", "expected"),
    [
        (paying_if("P > 0, P < 0.1"), PAYS, "fails"),
        (paying_if("P > 0, P < 0.1", "int"), PAYS, "holds"),
        (paying_if("P in 0..1, P != 0, P != 1"), PAYS, "holds"),
        (paying_if("P * 0.5 > 0, P < 0.000000000000000000000000000002"), PAYS, "fails"),
        (paying_if("P - P div 0.01 * 0.01 >= 0.01"), PAYS, "holds"),
        (paying_if("P = 0.5", ""), PAYS, "fails"),
        (paying_if("-P = 0.5", ""), PAYS, "fails"),
        (paying_if('P = "2025-01-01"', "time"), PAYS, "fails"),
        (paying_if('P < "2025-01-01", P + 1 day >= "2025-01-02"', "time"), PAYS, "holds"),
        ("if $limit > 0.5, $limit < 0.6 then quit(self, shop) end", "hides $limit from shop", "fails"),
        ("if $limit > 0.5 then quit(self, shop) end", "hides $limit from shop except $limit > 0.5", "holds"),
        ("bank(0.25)", "never balance(_, X), X < 0", "holds"),
        ("bank(0.24)", "never balance(_, X), X < 0", "fails"),
    ],
)
def test_verdicts(program, prop, expected):
    assert verdict(SPEC, program, prop).verdict == expected


def test_a_counterexample_is_round():
    run = verdict(SPEC, paying_if("P > 19.98, P < 20"), PAYS).run
    assert str(run.events[-1]) == "pay(me, shop, 19.99)"


def test_a_range_and_an_interval_share_their_integers():
    spec = "agent me. message quote(From, To, Price: decimal in 0.5..1.5)."
    assert verdict(spec, "quote(shop, self, P: 0..9)", "sometimes done(quote(_, _, 1))").verdict == "holds"


@pytest.mark.parametrize(
    ("kind", "paid", "broken", "guard"),
    [
        ("decimal", "P + 0.01", "X >= 20", "P < 19.99"),
        ("decimal", "P * 3", "X > 100", "3 * P <= 100"),
        ("decimal", "P * 1.1", "X > $limit", "11 * P <= 10 * $limit"),
        ("time", "P", "X - $due > 36 hours", "P <= $due + 36 hours"),
        ("time", "P + 1 day", 'X >= "2025-03-01"', "P < 2025-02-28T00:00:00Z"),
    ],
)
def test_a_guard_speaks_of_values(kind, paid, broken, guard):
    program = f"quote(shop, self, P: {kind}); (pay(self, shop, {paid}) | quit(self, shop))"
    spec = planner.load(text=f"{SPEC} query main: do {program} never done(pay(self, _, X)), {broken}.")
    [branch] = [node for node in planner.plan(spec, timeout=PATIENCE).plan.graph.nodes if isinstance(node, Branch)]
    assert branch.cases[0].guard.span.text == guard
