"""`minimize cost`, against solutions worked out exactly."""

import itertools
import random
from fractions import Fraction

import pytest

from planner.analysis import verify
from planner.analysis.plan import find_plan
from planner.analysis.plan_paths import paths
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.rendering.terminal.plan_tree import planning_lines

WORDS = """agent me.
message ask(From, To). message yes(From, To). message no(From, To).
message offer(From, To, Price). message take(From, To, Price).
"""


def planned(text):
    theory = load_text(WORDS + text)
    return find_plan(theory, theory.query(), timeout=120)


def chances(planning):
    return {odds.text: (odds.least, odds.most) for odds in planning.chances}


def test_a_free_loop_is_no_progress():
    planning = planned("""
        idle possible. walk possible. walk costs 5.
        go is idle; go | walk.
        query q: do go minimize cost.""")
    assert (planning.expected_cost, paths(planning.plan)) == (5, [["walk"]])


@pytest.mark.slow
def test_a_free_retry_is_worth_waiting_for():
    planning = planned("""
        walk possible. walk costs 5. chance yes(bob, self) is 0.01.
        go is walk | ask(self, bob); (yes(bob, self) | no(bob, self); go).
        query q: do go minimize cost.""")
    assert planning.expected_cost == 0
    assert chances(planning) == {"yes(bob, me)": (1, 1)}


def test_a_reply_with_no_chance_of_coming_is_no_way_out():
    planning = planned("""
        walk possible. walk costs 5. chance yes(bob, self) is 0.
        go is ask(self, bob); (yes(bob, self) | no(bob, self); go) | walk.
        query q: do go minimize cost.""")
    assert (planning.expected_cost, paths(planning.plan)) == (5, [["walk"]])


def test_when_to_stop_haggling():
    # Taking any price up to k costs (k + 1) / 2, after 10 / k - 1 refusals of 1 each. That is least, 4, at 4 and 5.
    planning = planned("""
        take(self, _, P) costs P. no(self, _) costs 1.
        go is offer(bob, self, P: 1..10); (take(self, bob, P) | no(self, bob); go).
        query q: do go minimize cost.""")
    assert planning.expected_cost == pytest.approx(4)
    assert any("if P <= 5" in line for line in planning_lines(planning))


def test_the_cheaper_of_two_wide_quotes_is_found_by_reasoning():
    planning = planned("""
        take(self, ann, P) costs P + 300. take(self, bob, P) costs P.
        query q:
            do offer(ann, self, A: 0..1000000); offer(bob, self, B: 0..2000000);
               (take(self, ann, A) | take(self, bob, B))
            minimize cost.""")
    assert planning.expected_cost == 1000300
    assert any("if B >= A + 300" in line or "if B > A + 299" in line for line in planning_lines(planning))
    assert set(chances(planning).values()) == {(0, 1)}


def test_a_cost_with_no_bound_is_unknown():
    planning = planned(
        "take(self, _, P) costs P. query q: do offer(bob, self, P: int); take(self, bob, P) minimize cost."
    )
    assert planning.status == "unknown"
    assert "without limit" in planning.reason


def test_a_property_bounds_the_cost():
    planning = planned("""
        input budget: 0..5000. take(self, _, P) costs P. no(self, _) costs 700. take(self, _, P) causes paid(P).
        query q: do offer(bob, self, P: int); (take(self, bob, P) | no(self, bob))
            never paid(P), P > $budget  never paid(P), P < 0  minimize cost.""")
    assert planning.expected_cost == 700


def test_the_chance_of_each_ending_and_each_hope():
    planning = planned("""
        yes(bob, self) causes lucky. ask(self, _) costs 2. after(_) costs 10.
        chance yes(bob, self) is 0.5. chance after(_) is 0.1.
        try(N) is ?(N > 0); ask(self, bob); (yes(bob, self) | no(bob, self); try(N - 1) | after(5)).
        try(0) is skip.
        query q: do try(2) sometimes lucky minimize cost.""")
    assert planning.expected_cost == pytest.approx(3 * 1.4)
    assert chances(planning) == {
        "yes(bob, me)": (0.7, 0.7),
        "after(5)": (0.14, 0.14),
        "no(bob, me)": (0.16, 0.16),
        "sometimes lucky": (0.7, 0.7),
    }


def test_a_chance_may_name_a_value_or_a_sensed_outcome():
    planning = planned("""
        look senses sunny. take(self, _, P) costs P. chance sunny is 0.2. chance offer(_, self, 9) is 0.5.
        query q: do look; if sunny then offer(bob, self, P: 6..9); take(self, bob, P) end minimize cost.""")
    assert planning.expected_cost == pytest.approx(0.2 * (0.5 * 9 + 0.5 * 7))


def test_a_hope_may_cost_more_and_the_plan_says_so():
    planning = planned("""
        walk possible. ride causes rode. walk costs 1. ride costs 3.
        query q: do ask(self, bob); (yes(bob, self) | no(bob, self)); (walk | ride) sometimes rode minimize cost.""")
    assert planning.expected_cost == 2
    assert "none can cost less than 1" in planning.reason


def test_terminates_is_never_traded_for_cost():
    planning = planned("""
        walk possible. walk costs 5.
        go is ask(self, bob); (yes(bob, self) | no(bob, self); go) | walk.
        query q: do go terminates minimize cost.""")
    assert (planning.expected_cost, planning.report.holds) == (5, True)
    assert planning.reason


@pytest.mark.parametrize(("yes", "no", "total"), [(0.75, 0.5, "1.25"), (0.25, 0.5, "0.75")])
def test_chances_that_do_not_add_up(yes, no, total):
    text = f"""chance yes(bob, self) is {yes}. chance no(bob, self) is {no}.
        query q: do yes(bob, self) | no(bob, self) minimize cost."""
    for use in (planned, lambda text: verify.check(load_text(WORDS + text))):
        with pytest.raises(DylogError, match=f":4:.*add up to {total}"):
            use(text)


def random_process(seed):
    """For each state, its moves: a cost, the chance of `yes`, and where `yes` and `no` lead. State 0 is the end."""
    draw, states = random.Random(seed), range(1, 4)
    return {
        state: [
            (draw.choice([0, 0, 1, 2, 7]), Fraction(draw.randint(1, 9), 10), draw.randrange(state), draw.randrange(4))
            for _ in range(2)
        ]
        + [(0, Fraction(1, 2), draw.choice(states), draw.choice(states))]
        for state in states
    }


def exact_cost(policy):
    """By elimination; None if the policy may never end."""
    rows = []
    for state, (cost, chance, yes, no) in enumerate(policy, 1):
        weights = [(n == state) - chance * (n == yes) - (1 - chance) * (n == no) for n in (1, 2, 3)]
        rows.append([*weights, Fraction(cost)])
    for i in range(3):
        if not rows[i][i]:
            return None
        rows[i] = [entry / rows[i][i] for entry in rows[i]]
        rows = [row if row is rows[i] else [a - row[i] * b for a, b in zip(row, rows[i], strict=True)] for row in rows]
    return rows[2][3]


@pytest.mark.parametrize("seed", range(12))
def test_random_processes_against_every_policy(seed):
    process, lines = random_process(seed), ["at(0) is skip."]
    for state, moves in process.items():
        for n, (cost, chance, yes, no) in enumerate(moves):
            peer = f"peer({state}, {n})"
            lines += [f"ask(self, {peer}) costs {cost}.", f"chance yes({peer}, self) is {float(chance)}."]
            lines.append(
                f"at({state}) is ask(self, {peer}); (yes({peer}, self); at({yes}) | no({peer}, self); at({no}))."
            )
    planning = planned("\n".join([*lines, "query q: do at(3) minimize cost."]))
    costs = [cost for policy in itertools.product(*process.values()) if (cost := exact_cost(policy)) is not None]
    assert (planning.expected_cost, planning.reason) == (pytest.approx(float(min(costs))), None)
    assert sum(odds.least for odds in planning.chances) == pytest.approx(1)


@pytest.mark.parametrize(
    ("laws", "price", "cost"),
    [
        ("take(self, _, 3) costs 9.", "P", 9),
        ("take(self, _, {net: 3}) costs 9.", "P", 9),
        ("take(self, _, net(3)) costs 9. chance offer(_, self, net(3)) is 0.5.", "P", 4.5),
        ("take(self, _, P) costs P.", "P: [0.5, 1.5, 4]", 2),
        ("take(self, _, 3) costs 9.", "P: [1, 3] or null", 3),
    ],
)
def test_a_cost_is_met_by_a_value_of_any_type(laws, price, cost):
    program = f"offer(bob, self, {price}); take(self, bob, P)"
    assert planned(f"{laws} query q: do {program} minimize cost.").expected_cost == cost


def test_a_wide_type_is_not_taken_for_the_values_that_it_leaves_out():
    planning = planned("""
        message reply(From, To, Status: [200], Body: text). message reply(From, To, Status: 100..599, Body: int).
        chance reply(_, self, 200, _) is 0.75. no(self, _) costs 8.
        query q: do reply(bob, self, S, _); if S != 200 then no(self, bob) end minimize cost.""")
    assert planning.expected_cost == 2
