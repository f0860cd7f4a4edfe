"""Where a guard of a plan finds several values, the proof and the run take the same one."""

import json

import pytest

import planner
from planner.analysis import planfile
from planner.analysis.verify import verify
from planner.model.results import Engine

SPEC = """agent me. message put(F, T, X). message out(F, T, X).
put(_, self, X) causes has(X). out(self, _, X) causes sent(X).
route(1, 3). route(2, 1). route(2, 3). route(3, 2). route(3, 1). route(4, west). route(4, east).
"""
EITHER_ORDER = "(put(a, self, 1); put(a, self, 2) | put(a, self, 2); put(a, self, 1))"


def wait(*arms):
    return {
        "node": "wait",
        "arms": [{"on": f"put(a, me, {v})", "binds": ["V"] * (v == "V"), "next": n} for v, n in arms],
    }


def plan_of(program, waits, guard, properties=""):
    nodes = [
        *waits,
        {"node": "branch", "cases": [{"guard": guard, "binds": ["X"], "next": len(waits) + 1}]},
        {"node": "act", "event": "out(me, b, X)", "next": len(waits) + 2},
        {"node": "end"},
    ]
    text = f"{SPEC} query q: do {program}; ?{guard}; out(self, b, X) {properties} ."
    file = {
        "format": "dylog-plan",
        "version": 1,
        "query": "q",
        "nodes": nodes,
        "sources": [{"name": "s", "text": text}],
    }
    return planfile.parse(json.dumps(file).encode(), "plan")


@pytest.mark.parametrize("engine", [Engine.SYMBOLIC, Engine.EXPLICIT])
@pytest.mark.parametrize(
    ("program", "waits", "guard", "replies", "taken", "other"),
    [
        (EITHER_ORDER, [wait((1, 1), (2, 2)), wait((2, 3)), wait((1, 3))], "has(X)", [2, 1], 1, 2),
        ("put(a, self, V: 1..4)", [wait(("V", 1))], "route(V, X)", [2], 1, 3),
        (
            "put(a, self, _: [east, west]); put(a, self, _: [east, west])",
            [wait(("V", 1)), wait(("V", 2))],
            "has(X)",
            ["east", "west"],
            "west",
            "east",
        ),
        ("put(a, self, V: 1..4)", [wait(("V", 1))], "route(V, X)", [4], "west", "east"),
        ("put(a, self, _: 1..3); put(a, self, _: 2..3)", [wait(("V", 1)), wait(("V", 2))], "has(X)", [3, 2], 2, 3),
    ],
)
def test_the_proof_counts_on_the_value_that_the_run_takes(engine, program, waits, guard, replies, taken, other):
    run = planner.run(plan_of(program, waits, guard), replies=[f"put(a, me, {v})" for v in replies], journal=False)
    assert run.trace[-1] == f"out(me, b, {taken})"
    came = ", ".join(f"done(put(a, self, {v}))" for v in replies)
    plan = plan_of(program, waits, guard, f"never {came}, sent({taken}) never {came}, sent({other})")
    report = verify(plan.theory, plan.query, plan.graph, 30, engine)
    assert [verdict.verdict for verdict in report.properties] == ["holds", "fails", "holds"]
