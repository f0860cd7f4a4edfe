"""The residual plan reads as the program does, and is valid wherever the program's first options are."""

import pytest

from planner.analysis import planfile
from planner.analysis.plan import find_plan
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.plans.graph import Plan
from planner.prover.residual.plan import residual_plan
from planner.rendering.terminal.plan_tree import tree_lines

WORDS = """agent me. input most: 1..5.
message ask(From, To, X). message say(From, To, X). message stop(From, To).
initially price(tea, 3), price(gin, 9), price(ale, 4).
say(self, _, X) causes said(X).
"""


def residual(text, **options):
    theory = load_text(WORDS + text)
    return Plan(theory, theory.query(), residual_plan(theory, theory.query(), **options).plan)


def is_valid(plan):
    return verify(plan.theory, plan.query, plan.graph, timeout=120).holds


def test_it_has_the_users_tests_and_names():
    plan = residual("""serve(Count) is
          ask(bob, self, Item: text);
            if not said(Item) then say(self, bob, Item); serve(Count + 1) else serve(Count) end
        | stop(bob, self); say(self, ann, Count).
        query q: do serve(0).""")
    assert tree_lines(plan, plain=True) == [
        "let Count = 0",
        "[1]",
        "wait",
        "|- receive ask(bob, me, Item)",
        "|  |- if not said(Item)",
        "|  |  send say(me, bob, Item)",
        "|  |  let Count = Count + 1",
        "|  |  back to [1]",
        "|  `- else",
        "|     back to [1]",
        "`- receive stop(bob, me)",
        "   send say(me, ann, Count)",
        "   end",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "query q: do ask(bob, self, I); if price(I, P) then say(self, bob, P) else stop(self, bob) end.",
        "query q: do ?price(I, P); ?P > 3; ?P < 9; say(self, bob, I) goal said(ale).",
        "query q: do ?price(Who, _); ask(Who, self, X: int); say(self, Who, X).",
        "query q: do for I in 1..$most do say(self, bob, I) end goal said($most).",
        "query q: do ask(bob, self, X: 1..3); for I in [X, 7] do say(self, bob, I) end goal said(7).",
        "query q: do say(self, bob, 1); stop(bob, self) | say(self, bob, 1); ask(bob, self, _).",
        "query q: do while not said(2) do ask(bob, self, X: 1..2); say(self, bob, X) end goal said(2).",
        "buy(I) possible if price(I, P), P > 5. buy(I) causes said(I). query q: do buy(_) goal said(gin).",
        "tell say(self, bob, X) if X > $most. query q: do say(self, bob, 3) | stop(self, bob).",
        "look(N) senses level(N: 1..4). query q: do look(N); say(self, bob, N) goal level(N), said(N).",
        "get(X) is ask(bob, self, X). query q: do get(p(N: 1..2)); get(N); say(self, bob, N).",
        "go(1) is stop(self, bob). go(2) is say(self, bob, 2). query q: do ask(bob, self, N: 1..2); go(N).",
    ],
)
def test_it_is_valid_and_survives_a_file(text):
    assert is_valid(planfile.parse(planfile.dump(residual(text)), "plan.json"))


def test_a_hurried_plan_leaves_a_loop_that_is_written_first():
    text = "go is say(self, bob, 1); go | stop(self, bob). query q: do go."
    assert [is_valid(residual(text, hurried=hurried)) for hurried in (False, True)] == [False, True]


def test_a_plan_sends_a_list_that_grows_for_ever():
    theory = load_text(f"""{WORDS} go(L) is ask(bob, self, X: text); go([X | L]) | stop(bob, self); say(self, ann, L).
        query q: do go([]) never learns(ann, $most).""")
    assert "|  let L = [X | L]" in tree_lines(find_plan(theory, theory.query(), 120).plan, plain=True)


@pytest.mark.parametrize(("reason", "status"), [("sorry", "found"), ("P", "none")])
def test_a_loop_that_works_off_its_bidders_is_decided(reason, status):
    theory = load_text(f"""{WORDS} initially open(a), open(b), open(c).
        ask(Who, self, P) causes bid(Who, P), -open(Who).
        query q: do while open(Who) do ask(Who, self, P: int) end; ?bid(a, P); say(self, b, {reason})
        never bid(Who, P), learns(Other, P), Other != Who  never bid(Who, P), bid(Who, Q), P != Q.""")
    assert find_plan(theory, theory.query(), 120).status == status


@pytest.mark.parametrize(
    ("wish", "guard"),
    [
        ("always said(X) implies invited(X)", "if not invited(Who)"),
        ("never done(say(self, bob, X)), not invited(X)", "if not invited(Who)"),
        ("never twice", "if said(Who)"),
    ],
)
def test_a_guard_comes_from_the_property_where_a_loop_keeps_facts(wish, guard):
    theory = load_text(f"""{WORDS} ask(ann, self, X) causes invited(X). say(self, _, X) causes twice if said(X).
        go is ask(ann, self, Who: text); go | ask(bob, self, Who: text); (say(self, bob, Who) | stop(self, bob)); go
            | stop(ann, self).
        query q: do go {wish} sometimes said(_).""")
    assert f"|  |- {guard}" in tree_lines(find_plan(theory, theory.query(), 120).plan, plain=True)


@pytest.mark.parametrize(
    ("options", "wish"),
    [
        ("say(self, ann, ok); pay(K) | stop(self, bob)", "sometimes paid(_)"),
        ("stop(self, bob) | pay(K)", "goal done(ask(bob, self, K)) implies paid(K)"),
    ],
    ids=["a later step would repeat", "the goal needs the second option"],
)
def test_the_agent_avoids_a_repeat_by_itself(options, wish):
    theory = load_text(f"""{WORDS} local pay(_). pay(K) causes paid(K). pay(K) causes twice if paid(K).
        go is ask(bob, self, K: text); ({options}); go | stop(ann, self). query q: do go never twice {wish}.""")
    assert "|  |- if paid(K)" in tree_lines(find_plan(theory, theory.query(), 120).plan, plain=True)


def test_a_careful_plan_keeps_a_belief_that_must_always_hold():
    plan = residual(
        "initially calm. say(self, _, X) causes -calm if X > 3.\n"
        "query q: do say(self, bob, $most) | stop(self, bob) always calm.",
        careful=True,
    )
    assert is_valid(plan)


def test_a_variable_gives_its_name_to_an_anonymous_one():
    plan = residual("buy(Item) possible if price(Item, 9). query q: do buy(_).")
    assert "do buy(Item)" in "\n".join(tree_lines(plan, plain=True))


def test_each_if_of_a_sequence_is_written_once():
    steps = "; ".join(f"if $most > {n} then say(self, bob, {n}) end" for n in range(1, 5))
    assert len(residual(f"query q: do {steps}.").graph.conditions()) == 4


def test_a_branch_that_no_value_takes_is_left_out():
    theory = load_text(f"""{WORDS} query q: do go. go is stop(ann, self) | ask(ann, self, N: 1..9);
        if N > 10 then say(self, bob, big) else if N > $most then say(self, bob, N) end end; go.""")
    assert [guard.span.text for guard in find_plan(theory, theory.query(), 120).plan.graph.conditions()] == [
        "N > $most"
    ]


def test_a_branch_that_an_invariant_rules_out_is_left_out():
    theory = load_text(f"""{WORDS} ask(ann, self, X) causes asked(X). query q: do go. go is stop(ann, self)
        | ask(ann, self, X: text); say(self, bob, X); go
        | ask(bob, self, X: text); if said(X), not asked(X) then stop(self, ann) end;
            if said(X) then stop(self, bob) end; go.""")
    assert [guard.span.text for guard in find_plan(theory, theory.query(), 120).plan.graph.conditions()] == ["said(X)"]


def test_a_hazard_is_seen_through_a_rule_and_tested_once():
    theory = load_text(f"""{WORDS} local book(_, _). book(Who, Seat) causes has(Who, Seat).
        clash :- has(A, Seat), has(B, Seat), A != B.
        go is ask(bob, self, pair(Who: text, Seat: int)); (book(Who, Seat) | stop(self, bob)); go | stop(ann, self).
        query q: do go never clash sometimes has(_, _).""")
    guards = find_plan(theory, theory.query(), 120).plan.graph.conditions()
    assert [guard.span.text for guard in guards] == ["has(B, Seat) and Who != B"]


def test_an_option_is_passed_over_where_a_reply_could_force_a_repeat():
    plan = residual(
        """local pay(_). pay(K) causes paid(K). pay(K) causes twice if paid(K).
        settle(Key) is say(self, ann, Key); (ask(ann, self, yes); pay(Key) | stop(ann, self)).
        go is ask(bob, self, K: text); (settle(K) | stop(self, bob)); go | stop(bob, self).
        query q: do go never twice.""",
        careful=True,
    )
    assert is_valid(plan)
