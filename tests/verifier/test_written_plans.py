"""Plans that the planner would not write, as a user may by editing a plan file."""

import json

import pytest

from planner.analysis import planfile
from planner.analysis.verify import verify
from planner.model.logic.terms import Struct, make_list
from planner.model.step.events import Event
from planner.symbolic.cfa.builder import Problem
from planner.verifier.replay import Replay
from tests.support import PATIENCE

ANY_ITEM = """
agent me. input low: int. input high: int. input items: list of int.
message pick(From, To, Item).
one_of([]) is skip.
one_of([Item | Rest]) is pick(ann, self, Item) | one_of(Rest).
query q: do (pick(ann, self, 0) | ?$items != []; one_of($items))
    never done(pick(ann, self, X)), X != 0, X != $items[0], X != $items[1], X != $items[2].
"""
IMPOSSIBLE = "$low > 5, $high > 5, $low + $high < 3"
ECHO = "agent me. message say(From, To, X). query q: do say(ann, self, X: 1..2); say(self, bob, X)."
END = {"node": "end"}


def plan_of(text, *nodes):
    sources = [{"name": "spec.dylog", "text": text}]
    file = {"format": "dylog-plan", "version": 1, "query": "q", "nodes": nodes, "sources": sources}
    return planfile.parse(json.dumps(file).encode(), "plan")


def verdicts(plan):
    return [verdict.verdict for verdict in verify(plan.theory, plan.query, plan.graph, PATIENCE).properties]


@pytest.mark.parametrize("guard", [IMPOSSIBLE, f"not ({IMPOSSIBLE})"])
def test_each_case_of_a_branch_notes_the_runs_that_the_graph_lacks_there(guard):
    branch = {"node": "branch", "cases": [{"guard": guard, "next": 1}, {"next": 2}]}
    wait = {"node": "wait", "arms": [{"on": "pick(ann, me, _)", "next": 3}]}
    plan = plan_of(ANY_ITEM, branch, wait, wait, END)
    replay = Replay(
        Problem(plan.theory, plan.query, plan.graph), {"low": 0, "high": 0, "items": make_list([1, 2, 3, 4])}
    )
    [last] = replay.after([Event("receive", Struct("pick", (Struct("ann"), Struct("me"), 4)))])
    assert last.settles(plan.query.properties[1])
    assert verdicts(plan)[1] != "holds"


def test_a_register_keeps_its_value_past_an_arm_that_lists_it_but_does_not_match_it():
    let = {"node": "let", "values": {"X": "1"}, "next": 1}
    wait = {"node": "wait", "arms": [{"on": "say(ann, me, _)", "binds": ["X"], "next": 2}]}
    plan = plan_of(ECHO, let, wait, {"node": "act", "event": "say(me, bob, X)", "next": 3}, END)
    [finishes] = verify(plan.theory, plan.query, plan.graph, PATIENCE).properties
    assert (finishes.verdict, finishes.run.trace) == ("fails", ["say(ann, me, 2)"])
