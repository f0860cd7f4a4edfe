"""Finite loops, through the same calls as a user's. Random ones are in `tests/differential`."""

import runpy

import pytest

from planner.analysis import planfile
from planner.analysis.plan import find_plan
from planner.analysis.verify import check, verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import show
from planner.model.plans import graph as plans
from planner.model.results import Engine
from tests.cli.running import dylog
from tests.paths import ROOT
from tests.support import PATIENCE

FAMILIES = runpy.run_path(str(ROOT / "benchmarks/search_families.py"))


def planned(text, engine=None):
    theory = load_text(text)
    return find_plan(theory, theory.query(), PATIENCE, engine=engine)


def verified(text, engine=None, plan=None):
    theory = load_text(text)
    return verify(theory, theory.query(), plan, PATIENCE, engine)


def verdicts(report):
    return [verdict.verdict for verdict in report.properties]


def steps(planning):
    return [show(node.event) for node in planning.plan.graph.nodes if isinstance(node, plans.Act | plans.Sense)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "size"), [("tires", 3), ("blocks", 5), ("grapevine", 4), ("gossip", 6), ("traveller", 14)]
)
def test_a_family_has_a_plan_and_its_twin_has_none(family, size):
    found, lost = (planned(FAMILIES[family](size, bug)) for bug in (False, True))
    assert (found.status, lost.status) == ("found", "none")
    assert found.report.holds
    assert "regressing the goal" not in {**found.stats, **lost.stats}


def test_partial_states_keep_a_plan_linear_where_its_runs_are_exponential():
    assert len(planned(FAMILIES["traveller"](20, False)).plan.graph.nodes) == 61


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 9])
def test_interleaved_orders_are_verified(size):
    assert verified(FAMILIES["orders"](size, False)).holds
    report = verified(FAMILIES["orders"](size, True))
    assert verdicts(report) == ["holds", "fails", "holds"]
    assert report.properties[1].run.trace[-1] in (f"post({size}, ship)", f"post({size}, reject)")


LAMPS = """agent porter.
lamp(I) :- I in 1..{count}.
initially -lit(I) if lamp(I).
press(I) possible if lamp(I), -lit(I).
press(I) causes lit(I).
flick(I) possible if lamp(I), -lit(I).
flick(I) causes lit(I).
local wave, nod.
round is skip | ({options}); round.
"""


@pytest.mark.parametrize("count", [6, 24], ids=["exact", "heuristic"])
@pytest.mark.parametrize(("first", "second"), [("press", "flick"), ("flick", "press")])
def test_options_that_are_written_first_are_preferred(count, first, second):
    program = "(wave; nod | skip); round; wave; (nod | skip)"
    spec = LAMPS.format(count=count, options=f"{first}(_) | {second}(_)")
    taken = steps(planned(f"{spec} query q: do {program} goal lamp(I) implies lit(I)."))
    assert taken[:2] == ["wave", "nod"]
    assert {step.split("(")[0] for step in taken[2 : 2 + count]} == {first}
    assert taken[2 + count :] == ["wave", "nod"]


@pytest.mark.parametrize("count", [6, 24], ids=["exact", "heuristic"])
def test_an_error_that_a_plan_could_avoid_is_reported(count):
    spec = LAMPS.format(count=count, options="press(_) | flick(_)")
    spec += f"flick(I) causes -lit(I) if lit(1), lit(2), lit(3), lit(4), lit(5), I = {count}. query q: do round."
    for ask in (planned, verified, lambda text: check(load_text(text))):
        with pytest.raises(DylogError, match="contradict each other"):
            ask(spec)


def test_an_error_that_no_run_meets_is_none():
    spec = LAMPS.format(count=24, options="press(_) | flick(_)")
    report = verified(f"{spec} flick(I) causes -lit(I) if lit(I). query q: do round never lit(1), -lit(1).")
    assert report.holds
    assert "symbolic engine" not in report.stats


def test_a_bounded_number_of_free_steps_is_searched():
    spec = LAMPS.format(count=6, options="press(_)") + "query q: do for N in 1..{} do press(_) end goal lit(2), lit(6)."
    assert [planned(spec.format(rounds)).status for rounds in (4, 7)] == ["found", "none"]


JUGS = """agent cook.
size(small, 3). size(big, 5).
initially level(small, 0), level(big, 0).
fill(J) possible if size(J, S), level(J, L), L < S.
fill(J) causes level(J, S), -level(J, L) if size(J, S), level(J, L).
empty(J) possible if level(J, L), L > 0.
empty(J) causes level(J, 0), -level(J, L) if level(J, L).
fits(A, B, N) :- level(A, X), level(B, Y), size(B, S), (X <= S - Y, N = X or X > S - Y, N = S - Y).
pour(A, B, N) possible if size(A, _), size(B, _), A != B, fits(A, B, N), N > 0.
pour(A, B, N) causes level(A, X - N), -level(A, X), level(B, Y + N), -level(B, Y) if level(A, X), level(B, Y).
work is skip | (fill(_) | empty(_) | pour(_, _, _)); work.
"""


@pytest.mark.slow
def test_facts_that_are_computed_from_others_are_followed_state_by_state():
    assert len(steps(planned(f"{JUGS} query q: do work goal level(big, 4)."))) == 6
    report = verified(f"{JUGS} query q: do work never level(_, N), N > 5 never level(big, 4), -level(big, 1).")
    assert verdicts(report) == ["holds", "holds", "fails"]
    assert "symbolic engine" not in report.stats


SAGAS = """agent shop.
message reserve(From, To, Order).
message reserved(From, To, Order).
message refused(From, To, Order).
message charge(From, To, Order).
message charged(From, To, Order).
message declined(From, To, Order).
message release(From, To, Order).
order(O) :- O in 1..8.
reserve(self, stock, O) possible if order(O), not begun(O).
reserve(self, stock, O) causes begun(O), pending(O, stock).
reserved(stock, self, O) causes held(O), -pending(O, stock).
refused(stock, self, O) causes closed(O), -pending(O, stock).
charge(self, bank, O) possible if held(O), not billed(O).
charge(self, bank, O) causes billed(O), pending(O, bank).
charged(bank, self, O) causes paid(O), closed(O), -pending(O, bank).
declined(bank, self, O) causes unpaid(O), -pending(O, bank).
release(self, stock, O) possible if unpaid(O), held(O).
release(self, stock, O) causes -held(O), closed(O).
hear is ?pending(O, stock); (reserved(stock, self, O) | refused(stock, self, O))
      | ?pending(O, bank); (charged(bank, self, O) | declined(bank, self, O)).
act is reserve(self, stock, _) | charge(self, bank, _) | release(self, stock, _).
serve is while order(O), not closed(O) do act | hear end.
query q: do serve never paid(O), not held(O) goal held(O) implies paid(O) terminates.
"""


@pytest.mark.slow
def test_many_small_conversations_are_verified_and_planned_one_at_a_time():
    assert verified(SAGAS).holds
    assert len(planned(SAGAS).plan.graph.nodes) <= 6 * 8


def test_a_searched_plan_has_no_loop_where_it_must_terminate_and_shows_what_it_should():
    spec = """agent mover.
        file(F) :- F in 1..16.
        copy(F) possible if file(F), not copied(F).
        copy(F) senses copied(F) | timeout.
        carry(F) possible if file(F), not copied(F).
        carry(F) causes copied(F).
        wave causes waved.
        go is skip | (copy(_) | carry(_) | wave); go.
        query q: do go goal file(F) implies copied(F) """
    assert "carry(1)" not in steps(planned(f"{spec}."))
    planning = planned(f"{spec} terminates sometimes waved.")
    assert steps(planning)[:2] == ["wave", "carry(1)"]
    assert "regressing the goal" not in planning.stats


COUNTER = """agent me.
initially count(0).
tick causes count(N + 1), -count(N) if count(N).
go is skip | tick; go.
"""


def test_nothing_is_proved_of_a_loop_that_outgrows_the_limits():
    report = verified(f"{COUNTER} query q: do go never count(N), N * N = 1000000.", Engine.EXPLICIT)
    assert verdicts(report) == ["unknown", "unknown"]
    assert planned(f"{COUNTER} query q: do go goal count(N), N * N = 1000000.", Engine.EXPLICIT).status == "unknown"


RETRY = """agent me.
input card: text.
input urgent: bool.
message pay(From, To, Card).
message busy(From, To, Seconds).
message paid(From, To, Receipt).
message hurry(From, To).
go is pay(self, bank, $card); (busy(bank, self, Wait: 1..5); go | paid(bank, self, Receipt: text)).
"""


def test_a_plan_has_the_names_of_the_spec_and_survives_its_file(tmp_path):
    spec = f"{RETRY} query q: do if $urgent then hurry(self, bank) end; go never learns(Who, $card), Who != bank."
    planning = planned(spec, Engine.EXPLICIT)
    nodes = planning.plan.graph.nodes
    assert steps(planning) == ["hurry(me, bank)", "pay(me, bank, $card)"]
    assert [case.guard and case.guard.span.text for case in nodes[0].cases] == ["$urgent = true", None]
    arms = [show(arm.pattern) for node in nodes if isinstance(node, plans.Wait) for arm in node.arms]
    assert arms == ["busy(bank, me, Wait)", "paid(bank, me, Receipt)"]
    (tmp_path / "plan.json").write_bytes(planfile.dump(planning.plan))
    again = planfile.read(tmp_path / "plan.json")
    assert verify(again.theory, again.query, again.graph, PATIENCE, Engine.SYMBOLIC).holds


@pytest.mark.parametrize(
    "program",
    ['go; ?$card = "gold"', 'paid(bank, self, R: text); ?R != "void"', "paid(bank, self, R); pay(self, bank, R)"],
)
def test_a_value_that_cannot_be_listed_must_not_matter(program):
    assert verdicts(verified(f"{RETRY} query q: do {program}.", Engine.EXPLICIT)) == ["unknown"]


def test_an_endless_run_and_a_plan_that_cannot_end_are_shown():
    run = verified(f"{RETRY} query q: do go terminates.", Engine.EXPLICIT).properties[1].run
    assert (run.loop, run.trace) == (0, ["pay(me, bank, $card)", "busy(bank, me, 1)"])
    spec = "agent me. local wave. go is skip | wave; go. query q: do go."
    waving = plans.PlanGraph((plans.Act(load_text(spec).locals["wave", 0][0].head, 0),))
    assert verified(spec, Engine.EXPLICIT, waving).properties[0].run.kind == "blocking"


@pytest.mark.slow
def test_the_command_says_which_engine_it_tried_and_hides_the_option(tmp_path):
    (spec := tmp_path / "orders.dylog").write_text(FAMILIES["orders"](1, False))
    assert "explicit engine" in dylog("verify", spec, "--stats").stderr
    forced = dylog("plan", spec, "--stats", "--engine", "symbolic", "--timeout", "0.2").stderr
    assert "symbolic engine" in forced
    assert "explicit engine" not in forced
    assert "--engine" not in dylog("plan", "--help").stdout


def test_a_property_that_cannot_be_read_in_a_late_state_is_unknown():
    text = """
    agent me. initially level(0), step(1).
    up causes level(X + Y), -level(X) if level(X), step(Y).
    climb is ?level(X), X < 60; up; climb | skip.
    query q: do climb never level(X), X > 50, Z in 1..50000, Z = X + 100000.
    """
    assert verdicts(verified(text, Engine.EXPLICIT))[1] == "unknown"
