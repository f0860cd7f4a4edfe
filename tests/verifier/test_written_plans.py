"""Plans that the planner would not write, as a user may by editing a plan file."""

import json

import pytest

from planner.analysis import planfile
from planner.analysis.verify import verify
from planner.model.logic.records import record
from planner.model.logic.terms import NULL, Struct, make_list
from planner.model.results import Engine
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


def verdicts(plan, engine=None):
    return [verdict.verdict for verdict in verify(plan.theory, plan.query, plan.graph, PATIENCE, engine).properties]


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


RATING = """
agent me. input age: 1..3. input ages: list of 1..3. input buyer: {age: 1..3, name: text}.
message ask(From, To, X). message score(From, To, X). message rate(From, To, X). message bye(From, To).
local note(_). band(1, 3). band(2, 2). band(3, 1).
note(N) causes noted(N).
rating is ?N in 1..3; (rate(self, shop, N) | rate(self, shop, {stars: [N]}) | note(N); ?noted(K); rate(self, shop, K)).
rounds is score(bank, self, _: 1..3); (rating | skip); rounds | bye(bank, self).
"""


def act(event, then):
    return {"node": "act", "event": event, "next": then}


def branch(guard, then, otherwise):
    return {"node": "branch", "cases": [{"guard": guard, "binds": ["X"], "next": then}, {"next": otherwise}]}


def score(then, *arms):
    return {"node": "wait", "arms": [{"on": "score(bank, me, X)", "binds": ["X"], "next": then}, *arms]}


@pytest.mark.parametrize(
    ("secret", "nodes", "verdict"),
    [
        ("$age", [act("rate(me, shop, 2)", 1)], "holds"),
        ("$age", [act("rate(me, shop, $age)", 1)], "fails"),
        ("$age", [act("rate(me, shop, {stars: [4 - $age]})", 1)], "fails"),
        ("$age", [{"node": "let", "values": {"X": "$age"}, "next": 1}, act("rate(me, shop, X)", 2)], "fails"),
        ("$age", [branch("band($age, X)", 1, 2), act("rate(me, shop, X)", 2)], "fails"),
        ("$age", [act("note($age)", 1), branch("noted(X)", 2, 3), act("rate(me, shop, X)", 3)], "fails"),
        ("$buyer.age", [act("rate(me, shop, $buyer.age)", 1)], "fails"),
        ("$buyer.name", [act("rate(me, shop, $buyer.age)", 1)], "holds"),
        ("$ages", [branch("X = $ages[0], X != null", 1, 2), act("rate(me, shop, X)", 2)], "fails"),
    ],
)
def test_an_input_that_a_plan_sends_in_the_place_of_a_listed_value_is_learnt(secret, nodes, verdict):
    text = f"{RATING} query q: do (rating | skip) never learns(shop, {secret})."
    assert verdicts(plan_of(text, *nodes, END)) == ["holds", verdict]


@pytest.mark.parametrize(("sent", "verdict"), [("X", "fails"), ("2", "holds")])
def test_so_is_a_received_value_with_all_that_it_may_echo(sent, verdict):
    text = f"""{RATING} query q: do ask(self, bank, $age); rounds
        never learns(shop, $age) never done(score(bank, self, S)), learns(shop, S)
        never done(rate(self, shop, R)), came_from(bank, R)."""
    wait = score(2, {"on": "bye(bank, me)", "next": 3})
    plan = plan_of(text, act("ask(me, bank, $age)", 1), wait, act(f"rate(me, shop, {sent})", 1), END)
    assert verdicts(plan) == ["holds", verdict, verdict, verdict]


def test_a_sensing_action_that_a_plan_has_given_more_origins_is_done_with_its_outcome():
    text = """agent me. input age: 1..3. local read(_, _). read(K, V) senses value(K, V: 1..2).
        query q: do ?N in 1..3; read(N, _) goal done(read(_, 1)) or done(read(_, 2))."""
    sense = {"node": "sense", "event": "read($age, V)", "arms": [{"on": "value(_, V)", "binds": ["V"], "next": 1}]}
    assert verdicts(plan_of(text, sense, END)) == ["holds", "holds"]


@pytest.mark.parametrize("engine", Engine)
@pytest.mark.parametrize(("first", "second", "verdict"), [("$age", "0", "fails"), ("0", "$age", "holds")])
def test_a_register_echoes_only_what_was_told_before_it_was_written(engine, first, second, verdict):
    text = """agent me. input age: 1..3. message ask(From, To, X). message score(From, To, X).
        asking is ask(self, bank, 0) | ask(self, bank, $age).
        query q: do asking; score(bank, self, _: 1..3); asking; ?N in 1..3; ask(self, shop, N)
        never learns(shop, $age)."""
    asks = [act(f"ask(me, bank, {first})", 1), score(2), act(f"ask(me, bank, {second})", 3)]
    assert verdicts(plan_of(text, *asks, act("ask(me, shop, X)", 4), END), engine) == ["holds", verdict]


def test_a_secret_that_a_plan_looks_up_and_sends_as_a_listed_value_is_learnt():
    text = f"{RATING} secret pin(_). initially pin(2). query q: do rating never learns(shop, pin(_))."
    assert verdicts(plan_of(text, branch("pin(X)", 1, 2), act("rate(me, shop, X)", 2), END)) == ["holds", "fails"]


@pytest.mark.parametrize(
    ("first", "second", "inputs", "taken"),
    [
        ("$some", "$other", {"some": NULL, "other": 1}, "$some = null, X = 1"),
        ("$some", "9", {"some": 1}, "X = 1"),
        ('$word ++ "b"', '$word ++ "a"', {"word": "w"}, 'X = "wa"'),
        ("$one", "$two", {"one": record({"n": 1}), "two": record({"a": 0, "n": 2})}, "X.n = 2, $one.n = 1"),
    ],
)
def test_a_proof_counts_on_no_other_solution_of_a_guard_than_a_run_takes(first, second, inputs, taken):
    text = f"""agent me. input some: 1..3 or null. input other: 1..3 or null. input word: text.
        input one: {{n: 1..2}}. input two: {{n: 1..2}}. message say(From, To, X).
        initially kept({first}), kept({second}).
        query q: do ?kept(X); say(self, bob, X) never done(say(self, bob, X)), {taken}."""
    plan = plan_of(text, branch("kept(X)", 1, 2), act("say(me, bob, X)", 2), END)
    usual = {"some": 1, "other": 1, "word": "", "one": record({"n": 1}), "two": record({"n": 1})}
    [start] = Replay(Problem(plan.theory, plan.query, plan.graph), usual | inputs).after([])
    [last] = start.step(Event("send", start.interpreter.act(start.at, start.cursor).term))
    assert last.settles(plan.query.properties[1])
    assert verdicts(plan)[1] != "holds"


@pytest.mark.parametrize(
    ("first", "sent", "verdict"),
    [("$age", "$age, 2", "holds"), ("$age", "$age, $age", "fails"), ("2", "2, $age", "fails")],
)
def test_each_part_of_what_a_plan_sends_has_origins_of_its_own(first, sent, verdict):
    text = f"""{RATING} query q: do ?N in 1..3; rate(self, shop, pair({first}, N))
        never done(rate(self, shop, pair(_, N))), learns(shop, N), N > 0."""
    assert verdicts(plan_of(text, act(f"rate(me, shop, pair({sent}))", 1), END))[1] == verdict


def test_a_planned_act_derives_from_each_offer_that_fits_whatever_its_form():
    text = f"""{RATING} query q: do rate(self, shop, $ages) | rate(self, shop, [$age]) never learns(shop, $age)."""
    assert verdicts(plan_of(text, act("rate(me, shop, $ages)", 1), END)) == ["holds", "fails"]
