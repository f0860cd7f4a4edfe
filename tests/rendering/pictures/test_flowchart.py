"""The pictures of plans and protocols: against the step function, and as a reader sees them."""

import shutil

import pytest

import planner
from planner.analysis.views.flowchart import coverage
from planner.analysis.views.flowchart.charts import plan_chart, protocol_chart
from planner.analysis.views.flowchart.control_flow import ControlFlow
from planner.analysis.views.flowchart.folding import flowchart
from planner.model.diagnostics import Undecided
from planner.rendering.pictures.flowchart_graph import flowchart_diagram
from planner.rendering.render import encode
from planner.symbolic.solver.budget import Budget
from tests.cli.running import dylog
from tests.differential.generator.specs import random_spec
from tests.paths import SPECS
from tests.rendering.pictures.runs import Walk

HEAD = "agent me. input n: 0..3. message say(From, To, What). local go(_). go(X) causes went(X). "
WORKFLOW = SPECS / "arazzo/checkout.arazzo.yaml"


def charts(spec, name=None):
    query = spec.query(name)
    plan = planner.plan(spec, query.name, timeout=120).plan
    protocol = protocol_chart(spec, query, plan and plan.graph, 300)
    return [protocol, flowchart(protocol.flow, fold=False), *([plan_chart(plan, None, 300)] if plan else [])]


def protocol(text, **options):
    spec = planner.load(text=HEAD + text)
    return flowchart_diagram(protocol_chart(spec, spec.query(), None, 300, **options))


def plan(text):
    return flowchart_diagram(plan_chart(planner.plan(planner.load(text=HEAD + text)).plan, None, 300))


def words(item):
    caption = item.caption
    return " ".join([*caption.lines, *[f"[{note}]" for note in caption.notes]])


def arrows(diagram):
    return {(words(diagram.boxes[x.source]), words(x), words(diagram.boxes[x.target])) for x in diagram.arrows}


@pytest.mark.slow
@pytest.mark.parametrize("path", ["checkout/checkout.dylog", "arazzo/checkout.arazzo.yaml", "cinema/choice.dylog"])
def test_every_run_is_a_path_and_every_arrow_lies_on_a_run(path):
    for chart in charts(planner.load(SPECS / path)):
        assert all(link.is_sure for node in chart.nodes for link in node.links)
        assert Walk(chart, 6000).unused() == []


@pytest.mark.parametrize("seed", [2, 3, 10, 12, 13, 14, 17, 19, 31, 46, 51, 61, 68])
def test_the_same_of_random_specs(seed):
    for chart in charts(planner.load(text=random_spec(seed, 2))):
        assert Walk(chart).unused() == []


def test_an_option_follows_only_the_replies_that_open_it():
    drawn = arrows(
        protocol(
            """say(a, self, yes) causes agreed.
            query q: do (say(a, self, yes) | say(a, self, no)); if agreed then go(on) else go(home) end."""
        )
    )
    assert {x for x in drawn if x[0] == "wait"} == {("wait", "say(yes)", "go(on)"), ("wait", "say(no)", "go(home)")}


def test_a_decision_has_the_programs_tests_with_what_is_known_filled_in():
    drawn = protocol(
        """within(Limit) is say(a, self, P: 0..9);
            if P < Limit then go(low) else if P = Limit then go(equal) else
            if P < 10 then go(high) else go(no) end end end.
        query q: do within($n)."""
    )
    assert {x[1:] for x in arrows(drawn) if x[0] == "?"} == {
        ("if P < $n", "go(low)"),
        ("else if P = $n", "go(equal)"),
        ("else", "go(high)"),
    }


def test_a_test_that_only_picks_the_values_of_a_call_is_drawn():
    drawn = arrows(protocol("pay(X) is go(X). query q: do if $n > 1 then pay(10) else pay(20) end."))
    assert {("?", "if $n > 1", "go(10)"), ("?", "else", "go(20)")} <= drawn


def test_a_reply_has_the_test_that_opens_it():
    drawn = arrows(protocol("query q: do (?$n > 1; say(a, self, more); go(on)) | say(a, self, stop)."))
    assert {("wait", "say(more) if $n > 1", "go(on)"), ("wait", "say(stop)", "end")} <= drawn


@pytest.mark.parametrize("draw", [protocol, plan])
def test_a_counted_loop_is_one_box(draw):
    box = "say(I) [I = 1, 2, …, 100] [at most 100 times]"
    assert arrows(draw("query q: do for I in 1..100 do say(self, a, I) end.")) == {
        (box, "", "?"),
        ("?", "if there is a next I in 1..100", box),
        ("?", "else", "end"),
    }


def test_unfolded_each_round_has_a_box_and_a_long_picture_is_cut():
    drawn = protocol("query q: do for I in 1..100 do say(self, a, I) end.", fold=False)
    assert (len(drawn.boxes), drawn.boxes[-1].caption[:2]) == (81, ("--unfold --from 80", ("21 more nodes",)))


def test_a_round_that_is_unsafe_is_not_folded_into_the_safe_ones():
    drawn = protocol("query q: do for I in 1..4 do (go(I) | skip) end never went(3).")
    rounds = {box.tone == "unsafe": box.caption.notes[0] for box in drawn.boxes if box.kind == "action"}
    assert rounds == {False: "I = 1, 2, 4", True: "I = 3, 4"}  # the fourth round is unsafe if it follows the third


def test_a_plans_own_choices_are_not_folded_away():
    drawn = plan("query q: do for I in 1..2 do ?X in [3, 4, 5], not went(X); go(X) end goal went(4), went(5).")
    assert [words(box) for box in drawn.boxes] == ["go(4)", "go(5)", "end"]


def test_ends_say_how_the_run_came_out():
    drawn = protocol("query q: do go($n) goal not went(0) sometimes went(3).")
    assert {(box.kind, words(box)) for box in drawn.boxes[1:] if box.kind != "branch"} == {
        ("failed", "goal not went(0)"),
        ("short", "went(3)"),
        ("end", "end"),
    }


def test_what_the_solver_cannot_decide_is_kept_and_marked(monkeypatch):
    def give_up(*_, **__):
        raise Undecided("no answer")

    text = "query q: do if $n * $n = 2 then go(never_taken) else go(on) end."
    assert "go(never_taken)" not in map(words, protocol(text).boxes)
    monkeypatch.setattr(coverage._Search, "by_short_runs", give_up)
    drawn = protocol(text)
    assert ("?", "if $n * $n = 2 (not confirmed)", "go(never_taken)") in arrows(drawn)
    assert "dotted" in drawn.title
    assert "style=dotted" in encode(drawn, "dot").decode()


def test_a_workflow_reads_as_its_steps():
    drawn = flowchart_diagram(plan_chart(planner.plan(WORKFLOW).plan, None, 300))
    assert sorted([(box.kind, box.caption.lines[0]) for box in drawn.boxes if box.kind != "branch"]) == [
        ("done", "completed"),
        *[("failed", step) for step in ("order", "pay", "refund")],
        *[("send", f"POST {path}") for path in ("/charges", "/charges/{receipt}/refund", "/deliveries", "/orders")],
    ]
    guards = {words(arrow) for arrow in drawn.arrows if drawn.boxes[arrow.source].kind == "branch"}
    retry = "if $statusCode == 503 && retries < 2 [after the retry's delay] [at most 2 times]"
    assert guards == {"if $response.body#/total <= $inputs.budget", retry, "else"}
    assert "POST #47;charges<br>" in (mermaid := encode(drawn, "mmd").decode()) and "at most 3 times" in mermaid


def test_a_wait_that_a_plan_splits_by_type_keeps_all_its_replies(tmp_path):
    shutil.copy(SPECS / "services/psp.openapi.yaml", tmp_path)
    (tmp_path / "pay.dylog").write_text(
        """agent me. use "psp.openapi.yaml" as psp. local go(_).
        query q: do (create_charge(self, psp, {body: {amount: 1, card: "1"}});
            (create_charge_reply(psp, self, 201, C); if C.state = "paid" then go(on) else go(back) end
            | create_charge_reply(psp, self, Status, _); ?Status != 201; go(home) | after(9)))
            | go(off)."""
    )
    found = planner.plan(tmp_path / "pay.dylog", timeout=120).plan
    drawn = arrows(flowchart_diagram(plan_chart(found, None, 300)))
    assert [x[1] for x in drawn if x[2] == "go(home)"] == ["create_charge_reply(Status, _)"]


def test_a_policy_has_no_plan_to_draw(tmp_path):
    done = dylog("render", SPECS / "support/policy.dylog", "-o", tmp_path / "policy.dot")
    assert "a policy has no plan to draw" in done.stderr


@pytest.mark.slow
def test_the_command_unfolds_a_plan(tmp_path):
    dylog("render", str(WORKFLOW), "--unfold", "-o", "plan.dot", cwd=tmp_path)
    assert all(text in (tmp_path / "plan.dot").read_text() for text in ("retries &lt; 2", "POST /orders", "fails"))


@pytest.mark.slow
def test_the_step_of_a_mix_up_is_shown_with_its_request():
    spec = planner.load(SPECS / "oauth/broken.dylog")
    flow = ControlFlow(spec, spec.query("mix_up"), None, planner.verify(spec, "mix_up", timeout=300), Budget(300))
    drawn = flowchart_diagram(flowchart(flow))
    [leak] = [x for x in drawn.arrows if words(drawn.boxes[x.target]).startswith("The rogue server never")]
    step = drawn.boxes[leak.source].caption
    assert (leak.is_sure, step.heading, step.lines[0]) == (True, "send to rogue", "POST /token")


def test_a_sometimes_makes_no_way_red():
    drawn = protocol(
        """query q: do (go(left) | go(right)); (say(a, self, yes); go(on) | say(a, self, no))
        never went(left) sometimes went(on)."""
    )
    tones = {words(box): box.tone for box in drawn.boxes if words(box) in ("go(left)", "go(right)")}
    assert tones == {"go(left)": "unsafe", "go(right)": "planned"}


def test_a_retry_keeps_its_test_where_only_its_last_round_is_safe():
    drawn = protocol(
        """try(N) is say(self, a, hi); (say(a, self, yes); go(on) | say(a, self, no); if N > 1 then try(N - 1) end).
        query q: do try(3) never went(on)."""
    )
    assert ("?", "if N > 1", "say(hi) [at most 3 times]") in arrows(drawn)


def test_a_protocols_title_names_what_was_not_decided(monkeypatch):
    monkeypatch.setattr("planner.analysis.views.flowchart.control_flow.winning_guards", lambda *_: {})
    assert protocol("query q: do go(on) | go(off) never went(on).").title.endswith("not decided: which ways are unsafe")
