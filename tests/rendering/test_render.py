"""From a spec to a picture, through the verifier and the planner."""

import json
from xml.etree import ElementTree

import pytest

import planner
from planner.analysis.views.disclosure_matrix import who_learns
from planner.analysis.views.flowchart.charts import protocol_chart
from planner.analysis.views.step_beliefs import snapshots
from planner.rendering.pictures.flowchart_graph import flowchart_diagram
from planner.rendering.render import Request, draw
from planner.rendering.terminal.plan_tree import planning_lines
from tests.cli.running import CINEMA, dylog
from tests.paths import ROOT, SPECS
from tests.rendering.samples import needs_dot

CHECKOUT = ROOT / "specs/checkout/checkout.dylog"
SHOP = "agent me. input card: text. input budget: int. message say(From, To, What). say(self, _, X) causes said(X). "
OPENINGS = {
    "svg": b"<?xml",
    "png": b"\x89PNG",
    "pdf": b"%PDF",
    "dot": b"digraph",
    "mmd": b"flowchart",
    "html": b"<!DOC",
}


def tones(text):
    """Each box of the protocol's picture, in the order drawn."""
    spec = planner.load(text=SHOP + text)
    diagram = flowchart_diagram(protocol_chart(spec, spec.query(), None, 90))
    return [(box.caption.full or "".join(box.caption.lines), box.tone) for box in diagram.boxes], diagram


@pytest.mark.slow
@needs_dot
@pytest.mark.parametrize(("spec", "query", "word"), [(CINEMA, "click_ticket", "akira"), (CHECKOUT, None, "kettle")])
def test_six_formats(spec, query, word, tmp_path):
    plan = planner.plan(spec, query, timeout=120).plan
    for suffix, opening in OPENINGS.items():
        planner.render(plan, path := tmp_path / f"plan.{suffix}", timeout=120)
        assert path.read_bytes().startswith(opening)
        assert suffix in ("png", "pdf") or word in path.read_text(encoding="utf-8")


def test_the_protocol_tells_the_plan_from_what_is_unused_and_what_is_unsafe():
    boxes, _ = tones("query q: do say(self, a, $card) | say(self, a, cash) | say(self, a, no) never learns(a, $card).")
    assert boxes[:5] == [
        ("or", "planned"),
        ("say(me, a, $card)", "unsafe"),
        ("never learns(a, $card)", "unsafe"),
        ("say(me, a, cash)", "planned"),
        ("say(me, a, no)", "unused"),
    ]


def test_a_step_is_unsafe_if_a_reply_to_it_can_force_a_dead_end():
    boxes, _ = tones("query q: do say(self, a, hi); (say(a, self, ok) | say(a, self, no); ?false) | say(self, b, hi).")
    assert {text: tone for text, tone in boxes if text != "end"} == {
        "or": "planned",
        "say(me, a, hi)": "unsafe",
        "dead end": "unsafe",
        "say(me, b, hi)": "planned",
    }


def test_a_step_that_is_safe_under_a_condition_shows_it():
    boxes, diagram = tones(
        "query q: do say(a, self, P: int); (say(self, a, P) | skip) never said(P), P > $budget sometimes said(_)."
    )
    assert {("say(me, a, P)", "planned"), ("never said(P), P > $budget", "unsafe")} <= set(boxes)
    assert ("(the plan: if P <= $budget)",) in [arrow.caption.lines for arrow in diagram.arrows]


def test_who_learns_tells_the_plan_from_the_protocol():
    spec = planner.load(
        text=SHOP + "query q: do say(self, bank, $card); (say(self, a, $card) | skip) never learns(a, $card)."
    )
    table = who_learns(spec, spec.query(), planner.plan(spec).plan.graph, 60)
    assert {row.agent: row.answers for row in table.rows if row.subject == "$card"} == {
        "bank": ("holds", "holds"),
        "a": ("holds", "fails"),
        "anyone else": ("fails", "fails"),
    }


def test_example_texts_differ_unless_the_way_needs_them_equal():
    spec = planner.load(
        text=SHOP + "query q: do say(a, self, T: text); if T = $card then say(self, b, T) else say(self, c, T) end."
    )
    found = {moment.heading: moment.inputs[0] for moment in snapshots(planner.plan(spec).plan, 60).values()}
    same, other = ([(heading, card) for heading, card in found.items() if f"(me, {to}," in heading] for to in "bc")
    assert [card.removeprefix("$card = ") in heading for heading, card in same + other] == [True, False]


@needs_dot
def test_a_notebook_draws_plans_and_verdicts():
    spec = planner.load(CINEMA)
    assert "click_ticket" in "".join(ElementTree.fromstring(planner.plan(spec, "click_ticket")._repr_svg_()).itertext())
    assert planner.plan(spec, "all_cinema")._repr_svg_() is None
    report = planner.verify(spec, "all_cinema")
    assert "4. inform(cc_number)" in report._repr_html_()
    assert ["inform(cc_number)" in verdict._repr_html_() for verdict in report.properties] == [False, True, False]
    assert (repr(report.properties[0]), all(report.properties)) == ("holds   finishes", False)


@pytest.mark.slow
def test_a_recorded_run_is_drawn_without_its_inputs(tmp_path):
    (tmp_path / "a.dylog").write_text(SHOP + "query q: do say(self, bank, $card); say(bank, self, ok).")
    dylog("plan", "a.dylog", "-o", "plan.json", cwd=tmp_path)
    inputs = ["--input", "card=4111", "--input", "budget=1"]
    record = dylog("run", "plan.json", *inputs, "--simulate", "--json", cwd=tmp_path).stdout
    assert json.loads(record)["status"] == "completed"
    (tmp_path / "run.json").write_text(record)
    dylog("render", "plan.json", "--run", "run.json", "-o", "run.mmd", cwd=tmp_path)
    drawn = (tmp_path / "run.mmd").read_text()
    assert "p0->>p1: 1#46; say(#36;card)\n    p1-->>p0: 2#46; say(ok)" in drawn


def test_python_draws_a_system_from_its_path(tmp_path):
    system = SPECS / "systems/payment/broken.dylog"
    planner.render(system, roles := tmp_path / "roles.mmd")
    assert all(word in roles.read_text() for word in ("client", "provider", "lossy"))
    planner.render(str(system), run := tmp_path / "run.mmd", view="counterexample", property="at most once")
    assert run.read_text().count("take_money") == 2


def test_a_protocol_is_drawn_as_written_when_the_time_is_over():
    spec = planner.load(
        text="""agent me. message ask(From, To). message yes(From, To).
        try(N) is ask(self, you); (yes(you, self) | after(5); if N > 0 then try(N - 1) end). query q: do try(2)."""
    )
    text = draw(spec, "mmd", Request(view="protocol", timeout=0)).decode()
    assert all(part in text for part in ("send to you<br>ask", "from you<br>yes", "if N #62; 0", "-.->"))
    assert text.count("<br>ask") == 1
    assert "before its runs" in draw(spec, "dot", Request(view="protocol", timeout=0)).decode()


@pytest.mark.slow
def test_a_puzzles_plan_is_shown_as_its_moves():
    text = """agent farmer. one at(Who, _). initially at(me, 0), at(wolf, 0), at(goat, 0), at(cabbage, 0).
        cross(X) possible if at(me, S), at(X, S).
        cross(X) causes at(X, 1 - S), at(me, 1 - S) if at(me, S).
        query q: do while at(_, 0) do cross(me) | cross(wolf) | cross(goat) | cross(cabbage) end
            never at(goat, S), (at(wolf, S) or at(cabbage, S)), not at(me, S) terminates."""
    planning = planner.plan(planner.load(text=text))
    moves = [f"  do cross({x})" for x in ("goat", "me", "wolf", "goat", "cabbage", "me", "goat")]
    assert planning_lines(planning)[1:] == [*moves, "  end"]
    assert draw(planning.plan, "mmd", Request()).decode().count("cross(") == len(moves)
