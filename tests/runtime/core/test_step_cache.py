"""Cached steps against the model's plain steps. DYLOG_SEEDS says how many random specs are drawn."""

import os
import random
from collections import Counter

import pytest

import planner
from planner.language import parse_condition
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.quantities import invented
from planner.model.plans.graph import Act, Arm, Branch, Case, End, Plan, PlanGraph, Wait
from planner.runtime.core.plan_runner import Move, PlanRunner
from planner.runtime.core.step_cache.runner import CachingPlanRunner
from planner.runtime.wire import term_python
from tests.differential.generator.amounts import Amounts
from tests.differential.generator.specs import random_spec
from tests.paths import SPECS
from tests.runtime.samples import CINEMA, MESSAGES, planned, term

NUMBERS = [-1, 0, 1, 2, 3, 4, 500, 1000, 1001, 2**64 + 1, -(10**400)]
TEXTS = ["a", "b", "card", "x", ""]
NAMES = [*map(term, ["ann", "bob", "p", "card", "akira", "zed", "zoe", "true", "-zed", "pin(1)", "f(zed, 2)", "[zoe]"])]


def draw(chance, kind):
    if kind is None:
        return chance.choice(chance.choice([NUMBERS, TEXTS, NAMES, NAMES]))
    if isinstance(kind, types.Scale | types.Interval):
        return invented(kind, chance.choice([0, 5, 50, 100, 250, 10**5]))
    if kind in (types.TEXT, types.INT):
        return chance.choice(TEXTS if kind is types.TEXT else NUMBERS)
    return chance.choice(kind.members or [kind.low, kind.high, *[n for n in NUMBERS if kind.low <= n <= kind.high]])


def pick(chance, position):
    pattern = t.plain(chance.choice(position.expected()))
    declared = {each.variable: each.type for each in types.picks_in(pattern)}
    kinds = {var: None if chance.random() < 0.1 else declared.get(var) for var in t.variables(pattern)}
    return term_python.fill(pattern, {var: draw(chance, kind) for var, kind in kinds.items()})


def unordered(part):
    if isinstance(part, t.Traced):
        return unordered(part.value), *[frozenset(unordered(o) for o, _ in group) for group in (part.own, part.via)]
    return (part.name, *map(unordered, part.args)) if isinstance(part, t.Struct) else part


def seen(position):
    shown = [getattr(position, name, None) for name in ("kind", "term", "timer", "senders", "reason", "cursor")]
    point = position.point
    state = [*point.threads, *[fact for fact, _ in point.store]]
    return shown, set(map(unordered, state)), set(map(unordered, position.awaited())), point.serial


def walk_together(plan, chance, tally, conversations):
    inputs = {name: draw(chance, declared.type) for name, declared in plan.theory.inputs.items()}
    plain, caching = PlanRunner(plan, inputs), CachingPlanRunner(plan, inputs)
    for _ in range(conversations):
        one, other = plain.first, caching.first
        for _ in range(25):
            assert seen(one) == seen(other)
            if one.kind in ("end", "stuck"):
                break
            picked = pick(chance, one) if one.kind in ("wait", "sense") else None
            found = len(caching._recorded)
            right, quick = plain.move(one, picked), caching.move(other, picked)
            assert (right is None) == (quick is None)
            if right:
                assert [unordered(right.event.term), unordered(right.event.outcome), right.event.kind] == [
                    unordered(quick.event.term),
                    unordered(quick.event.outcome),
                    quick.event.kind,
                ]
                tally["plain" if type(quick) is Move else "tried" if len(caching._recorded) > found else "reused"] += 1
                one, other = right.position, quick.position


@pytest.mark.slow
def test_random_plans_step_alike():
    tally = Counter()
    for seed in range(int(os.environ.get("DYLOG_SEEDS", "30"))):
        try:
            plan = planner.plan(planner.load(text=random_spec(seed, properties=seed % 3)), timeout=5).plan
        except (planner.DylogError, Undecided):
            continue
        if plan:
            walk_together(plan, random.Random(seed), tally, 8)
    assert tally["reused"] > 5 * tally["plain"] and tally["reused"] > 100


@pytest.mark.slow
@pytest.mark.parametrize("name", ["checkout/checkout", "haggling/haggling", "cinema/click_ticket"])
def test_the_examples_step_alike(name):
    plan, tally = planner.plan(SPECS / f"{name}.dylog", timeout=300).plan, Counter()
    for seed in range(2):
        walk_together(plan, random.Random(seed), tally, 20 if "cinema" in name else 4)
    assert tally["reused"] > 5 * tally["plain"]


@pytest.mark.slow
def test_a_plan_that_counts_steps_alike():
    spec = f"""agent me. {MESSAGES}
    go is quote(ann, self, P: 1..3);
        if count {{done(quote(ann, self, P))}} < 3, sum {{X : done(order(self, ann, X))}} < 7
        then order(self, ann, P) end;
        (go | sold_out(ann, self)).
    query q: do go."""
    walk_together(planned(spec), random.Random(0), tally := Counter(), 10)
    assert tally["reused"] > 0


def converse(role, *replies):
    position, waiting, trace = role.first, list(replies), []
    while position.kind != "end" and (waiting or position.kind != "wait"):
        move = role.move(position, term(waiting.pop(0)) if position.kind == "wait" else None)
        position = move.position
        trace.append(move.event.text())
    return trace


def test_a_long_loop_with_ever_new_values_takes_few_concolic_runs():
    spec = f"""agent me. {MESSAGES}
    echo is paid(Who, self, Text: text); quote(Who, self, P: int); order(self, Who, [Text, P + 1]); echo.
    echo is sold_out(ann, self).
    query q: do echo."""
    role = CachingPlanRunner(planned(spec), {})
    rounds = [(f'paid(ann, me, "t{n}")', f"quote(ann, me, {n})") for n in range(300)]
    assert converse(role, *sum(rounds, ()))[-1] == 'order(me, ann, ["t299", 300])'
    assert len(role._recorded) < 10


def test_customers_share_cached_steps_and_never_values():
    role = CachingPlanRunner(planned(CINEMA), {})
    for n in range(20):
        trace = converse(role, f"query_if(pa{n}, click_ticket, available(film{n}))")
        assert trace[1:] == [f"refuse_inform(click_ticket, pa{n}, available(film{n}))"]
    assert len(role._recorded) == 2


def test_a_peer_can_ask_about_an_event_that_the_spec_never_does():
    spec = f"""agent me. {MESSAGES}
    query q: do quote(ann, self, P: int); ask(ann, self, F);
        if F then shipped(self, ann) else sold_out(self, ann) end."""
    theory, asked = planner.load(text=spec), parse_condition("F", t.Struct("me"))
    nodes = [Wait((Arm(term(f"{act}(ann, me, F)"), (term("F"),), n),)) for n, act in enumerate(["quote", "ask"], 1)]
    nodes += [Branch((Case(asked, 3), Case(None, 4))), Act(term("shipped(me, ann)"), 5)]
    nodes += [Act(term("sold_out(me, ann)"), 5), End()]
    role = CachingPlanRunner(Plan(theory, theory.query(), PlanGraph(tuple(nodes))), {})
    for price, answer in ((1, "shipped(me, ann)"), (2, "sold_out(me, ann)")):
        assert converse(role, f"quote(ann, me, {price})", "ask(ann, me, done(quote(ann, me, 1)))")[-1] == answer


AWKWARD = {
    "range": """banned(3). risky(N) :- X in 1..N, banned(X). quote(ann, self, N) causes alarm if risky(N).
        round is quote(ann, self, N: 1..5); ask(ann, self, tea);
        if alarm then sold_out(self, ann) else shipped(self, ann); round end.""",
    "written range": """banned(3). upto(N) is if X in 1..N, banned(X) then sold_out(self, ann); upto(N) end.
        upto(N) is shipped(ann, self); for X in 1..N do quote(self, ann, X) end.
        round is ask(ann, self, tea); upto(2) | ask(ann, self, jam); upto(4).""",
    "mod": """round is quote(ann, self, N: int); quote(bob, self, M: int);
        if (N - 2 * M) mod 3 = 1 then shipped(self, ann) else order(self, ann, N + M); round end.""",
    "looked-up values": """quote(_, self, N) causes last(N), -last(Old) if last(Old), Old != N. initially last(0).
        keep(L) is quote(ann, self, N: 1..4); keep([N | L]) | shipped(ann, self)
            | ask(ann, self, N: 1..4); ?last(Old); order(self, ann, Old * N mod 3); order(self, bob, L); keep(L).
        round is keep([]).""",
    "equal values": """quote(_, self, N) causes open(N). paid(_, self, N) causes -open(N).
        round is quote(ann, self, A: int); quote(ann, self, B: int); paid(ann, self, C: int);
        if open(A) then order(self, ann, B) else (order(self, ann, C); order(self, ann, A)) end.""",
    "filters": """input limit: int. input card: text. ask(Who, self, _) causes known(Who).
        told quote(Who, self, P) if P <= $limit, known(Who). tell order(self, _, X) if X != 3.
        round is ask(Who, self, T: text); charge(self, Who, $card, T); (quote(Who, self, P: int);
        (order(self, Who, P) | sold_out(self, Who)) | after($limit); shipped(self, Who)).""",
    "origins": """secret pin(_). input card: text. initially pin(4).
        round is ask(A, self, N: int); ask(B, self, T: fresh text); charge(self, A, $card, N); paid(B, self, Echo);
        if learns(B, $card) then sold_out(self, B) else if pin(N), came_from(A, Echo) then order(self, B, [Echo, T])
        else order(self, A, T) end end.""",
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_specs_step_alike(name):
    plan, tally = planned(f"agent me. {MESSAGES} {AWKWARD[name]} query q: do round."), Counter()
    for seed in range(int(os.environ.get("DYLOG_SEEDS", "3"))):
        walk_together(plan, random.Random(seed), tally, 15)
    assert tally.total() > 40


def test_decimals_and_times_are_cached_like_integers():
    tally = Counter()
    for seed in range(int(os.environ.get("DYLOG_SEEDS", "30")) // 4):
        text = Amounts(seed).spec().split("\n    never")[0] + "."
        walk_together(planned(text), random.Random(seed), tally, 12)
    assert tally["reused"] > tally["tried"] / 2 > 0
