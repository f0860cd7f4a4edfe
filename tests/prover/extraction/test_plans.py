"""What plans look like: their guards, their size, and the size of the formulas behind them."""

import pytest

from planner.analysis.plan import find_plan
from planner.analysis.plan_paths import paths
from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.logic.formulas import walk
from planner.model.plans import graph as plans
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.checking.block_encoding import BlockEncoding
from planner.symbolic.solver.budget import Budget

WORDS = """agent me.
message ask(From, To). message yes(From, To). message no(From, To). message book(From, To).
message offer(From, To, Price). message take(From, To, Price).
take(self, _, P) causes paid(P). offer(_, self, P) causes offered(P).
yes(shop(I), self) causes stock(I). book(self, Shop) causes booked(Shop).
poll(I) is ask(self, shop(I)); (yes(shop(I), self) | no(shop(I), self)).
"""
SHOPPING = "goal stock(_) implies booked(_) never booked(shop(I)), not stock(I)."


def planned(text, **options):
    theory = load_text(WORDS + text)
    return find_plan(theory, theory.query(), timeout=120, **options)


def guards(planning):
    return [guard.span.text for guard in planning.plan.graph.conditions()]


def free_choice(shops):
    return (
        f"query q: do for I in 1..{shops} do poll(I) end; (skip | ?(J in 1..{shops}); book(self, shop(J))) {SHOPPING}"
    )


def first_yes(shops):
    step = "poll(I); if stock(I), not booked(_) then book(self, shop(I)) end"
    return f"query q: do for I in 1..{shops} do {step} end {SHOPPING}"


@pytest.mark.parametrize(
    ("wish", "guard"),
    [
        ("P <= $budget", "P <= $budget"),
        ("P < $budget", "P < $budget"),
        ("2 * P + 5 <= $budget", "2 * P <= $budget - 5"),
        ("P >= 10, P <= $budget", "P <= $budget and P >= 10"),
        ("P <= $budget, P <= $budget + 7", "P <= $budget"),
        ("P mod 5 = 0", "P mod 5 = 0"),
        ("P mod 5 <= $budget", "P mod 5 <= $budget"),
    ],
)
def test_the_planner_finds_the_guard(wish, guard):
    planning = planned(f"""input budget: int.
        query q: do offer(bob, self, P: int); (take(self, bob, P) | no(self, bob))
        always paid(P) implies ({wish})  goal (offered(P), {wish}) implies paid(P).""")
    assert guards(planning) == [guard]


def test_a_guard_looks_ahead_to_the_worst_reply():
    planning = planned("""input budget: int.
        query q: do offer(bob, self, P: int);
            (book(self, bob); offer(post, self, S: 0..40); take(self, bob, P + S) | skip)
        never paid(X), X > $budget.""")
    assert guards(planning) == ["P <= $budget - 40"]


def test_a_choice_among_many_shops_takes_three_nodes_a_shop():
    planning = planned(free_choice(30))
    assert len(planning.plan.graph.nodes) == 3 * 30 + 2
    assert guards(planning) == ["not stock(_)", *[f"stock({n})" for n in range(1, 30)]]


def test_a_guard_reads_one_belief_for_many():
    planning = planned(first_yes(30))
    assert len(planning.plan.graph.nodes) <= 4 * 30
    assert set(guards(planning)[1:]) == {"not booked(_)"}


def test_a_reply_that_decides_leads_straight_to_its_step():
    assert guards(planned(f"query q: do poll(1); (skip | book(self, shop(1))) {SHOPPING}")) == []


@pytest.mark.parametrize(("spec", "per_shop"), [(free_choice, 30), (first_yes, 60)])
def test_formulas_grow_in_step_with_the_protocol(spec, per_shop):
    theory = load_text(WORDS + spec(40))
    graph = explore(Problem(theory, theory.query()), Budget(120))
    truths = [truth for location in graph.locations for truth in location.truth.values()]
    reach = BlockEncoding(graph, truths).blocks[graph.start].reach
    assert len(graph.locations) <= 4 * 40 + 4
    assert sum(1 for _ in walk([*truths, *reach.values()])) <= per_shop * 40


def test_a_wider_range_makes_no_larger_graph():
    def size(top):
        theory = load_text(f"""{WORDS}
            go is offer(bob, self, P: 1..{top}); if P <= {top // 2} then take(self, bob, P) else no(self, bob); go end.
            query q: do go never paid(P), P > {top // 2}.""")
        report = verify(theory, theory.query())
        assert report.holds
        return report.stats["locations"], report.stats.get("questions to z3")

    assert size(10**12) == size(100)


@pytest.mark.slow
def test_a_counter_from_an_input_is_run_down():
    planning = planned("""input tries: 0..1000000.
        go(N) is ask(self, bob); go(N) | ?(N > 0); book(self, bob); go(N - 1) | ?(N = 0).
        query q: do go($tries) terminates.""")
    assert planning.report.holds
    assert not any("ask" in event for path in paths(planning.plan) for event in path)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "status"), [("int", "none"), ("0..1000000", "found")])
def test_a_counter_that_starts_past_its_exit_has_no_plan(kind, status):
    planning = planned(f"""input n: {kind}.
        down(N) is if N != 0 then ask(self, ann); down(N - 1) end.
        query q: do down($n).""")
    assert planning.status == status


def test_two_hopes_are_met_after_different_replies():
    sometimes = "sometimes booked(ann) sometimes booked(bob)."
    assert planned(f"query q: do poll(1); (book(self, ann) | book(self, bob)) {sometimes}").status == "found"
    assert planned(f"query q: do (book(self, ann) | book(self, bob)); poll(1) {sometimes}").status == "none"


def test_two_hopes_are_met_in_one_run():
    planning = planned("""query q: do book(self, ann) | book(self, bob) | book(self, ann); book(self, bob)
        sometimes booked(ann) sometimes booked(bob).""")
    assert paths(planning.plan) == [["book(me, ann)", "book(me, bob)"]]


def test_a_linear_plan_is_one_run():
    query = "query q: do poll(1); if stock(1) then book(self, shop(1)) end goal booked(_)."
    assert planned(query).status == "none"
    linear = planned(query, linear=True).plan
    assert linear.graph.linear
    assert paths(linear) == [["ask(me, shop(1))", "yes(shop(1), me)", "book(me, shop(1))"]]
    assert planned("query q: do poll(1) goal booked(_).", linear=True).status == "none"


def test_a_path_ends_where_it_would_repeat():
    planning = planned("go is ask(self, bob); (yes(bob, self) | no(bob, self); go). query q: do go.")
    assert paths(planning.plan) == [["ask(me, bob)", "yes(bob, me)"], ["ask(me, bob)", "no(bob, me)", "..."]]


def test_overlapping_replies_keep_their_types():
    planning = planned("""query q: do offer(bob, self, P: 1..3); take(self, bob, P)
        | offer(bob, self, T: text); no(self, bob)
        never paid(P), P > 3.""")
    assert [len(node.arms) for node in planning.plan.graph.nodes if isinstance(node, plans.Wait)] == [2]


def test_a_plan_prints_a_product_and_a_remainder():
    planning = planned("""query q: do offer(bob, self, P: int); offer(bob, self, Q: int);
        take(self, bob, P * Q); take(self, bob, (P + 1) mod 7).""")
    assert paths(planning.plan)[0][2:] == ["take(me, bob, P * Q)", "take(me, bob, (P + 1) mod 7)"]


def test_a_divisor_that_may_be_zero_is_unknown_and_says_what_to_try():
    planning = planned("query q: do offer(bob, self, P: int); offer(bob, self, Q: 0..3); take(self, bob, P mod Q).")
    assert planning.status == "unknown"
    assert "give that a range" in planning.reason


def test_a_register_that_remembers_a_belief_is_named_after_it():
    planning = planned("""no(self, _) causes -stock(1). no(self, _) causes lost if stock(1), offered(P), P > 5.
        query q: do poll(1); offer(ann, self, P: 1..9); no(self, ann); (book(self, ann) | skip)
        never booked(_), lost.""")
    assert guards(planning) == ["not Stock or P <= 5"]


@pytest.mark.parametrize(
    ("program", "guard"),
    [
        ("get(ann); get(bob); (book(self, ann) | book(self, bob))", "Price_bob >= Price_ann"),
        ("for Who in [ann, bob] do get(Who) end; (book(self, bob) | book(self, ann))", "Price_bob <= Price_ann"),
    ],
)
def test_values_of_one_name_are_told_apart_by_their_senders(program, guard):
    planning = planned(f"""get(Who) is offer(Who, self, Price: int). offer(Who, self, P) causes bid(Who, P).
        query q: do {program} never booked(Who), bid(Who, P), bid(_, Q), Q < P.""")
    assert guards(planning) == [guard]


def test_a_value_that_the_spec_does_not_name_gets_no_register():
    (arm,) = planned("query q: do offer(ann, self, _).").plan.graph.nodes[0].arms
    assert (arm.pattern.args[2].name, arm.binds) == ("_", ())


def test_a_plan_may_test_an_optional_field_of_a_record_that_came_in_either_of_two_places():
    planning = planned("""message got(From, To, Body: {note?: text}).
        query q: do (got(ann, self, P); no(self, ann) | offer(bob, self, _); got(ann, self, P)); offer(bob, self, _);
        (?P.note = null; no(self, bob) | ?P.note != null; take(self, bob, P.note)).""")
    assert planning.status == "found"


def test_a_guard_asks_for_a_fluent_without_a_value_that_it_does_not_need():
    planning = planned("""offer(Who, self, P) causes bid(Who, P).
        query q: do (offer(ann, self, P: int) | offer(bob, self, P: int)); ask(self, cy);
            (book(self, ann) | book(self, bob)) never booked(Who), not bid(Who, _).""")
    assert "bid(ann, P)" not in guards(planning)
    assert not any(isinstance(node, plans.Let) for node in planning.plan.graph.nodes)
