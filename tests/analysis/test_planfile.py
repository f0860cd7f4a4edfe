import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import planner
from planner.analysis import planfile
from planner.analysis.load import load_spec
from planner.language import load
from planner.language.assumptions import assumptions
from planner.model.diagnostics import DylogError
from planner.model.plans.graph import End, Plan, PlanGraph
from planner.rendering.terminal.plan_tree import tree_lines
from tests.importers.services.support import TEXT, call, describe, operation, record, spec
from tests.paths import SPECS
from tests.rendering.samples import HOSTILE, every_kind

GOOD = planfile.dump(every_kind(HOSTILE))


def project(folder):
    """A spec that uses a library, a file in a subfolder and, through that, itself and a file of the same name."""
    (folder / "parts").mkdir(parents=True)
    (folder / "main.dylog").write_text('agent me. use speech_acts. use "parts/main.dylog". query q: do wave.')
    (folder / "parts/main.dylog").write_text('use "../main.dylog". use "./more.dylog". use speech_acts.')
    (folder / "parts/more.dylog").write_text("local wave.")
    return folder / "main.dylog"


def idle(path):
    theory = load(str(path))
    return Plan(theory, theory.query(), PlanGraph((End(),)))


def edited(change):
    data = json.loads(GOOD)
    change(data)
    return json.dumps(data).encode()


def test_every_kind_of_node_survives():
    plan = planfile.parse(GOOD, "plan.json")
    assert tree_lines(plan) == tree_lines(every_kind(HOSTILE))
    assert [plan.graph.nodes[n].carries for n in (1, 5, 6)] == [None, ("from shop",), ()]
    assert planfile.dump(plan) == GOOD


def test_same_bytes_wherever_the_spec_lies(tmp_path, monkeypatch):
    first = planfile.dump(idle(project(tmp_path / "a")))
    project(tmp_path / "b/c")
    monkeypatch.chdir(tmp_path / "b/c/parts")
    assert planfile.dump(idle("../main.dylog")) == first
    assert tmp_path.name.encode() not in first


def test_a_plan_stands_alone(tmp_path):
    data = planfile.dump(idle(project(tmp_path)))
    for file in tmp_path.rglob("*.dylog"):
        file.unlink()
    plan = planfile.parse(data, "plan.json")
    names = ["main.dylog", "protocols/speech_acts.dylog", "parts/main.dylog", "parts/more.dylog"]
    assert [source.name for source in plan.theory.sources] == names
    assert planfile.dump(plan) == data


def test_a_used_file_may_be_a_link(tmp_path):
    spec = project(tmp_path / "a")
    (tmp_path / "a/parts/more.dylog").rename(tmp_path / "elsewhere.dylog")
    (tmp_path / "a/parts/more.dylog").symlink_to(tmp_path / "elsewhere.dylog")
    assert planfile.dump(idle(spec)) == planfile.dump(idle(project(tmp_path / "b")))


def test_nothing_is_read_from_disk():
    data = edited(lambda file: file["sources"][0].update(text="use speech_acts. " + file["sources"][0]["text"]))
    with pytest.raises(DylogError, match="does not hold the text of `speech_acts`"):
        planfile.parse(data, "plan.json")


def test_a_change_to_any_used_file_is_noticed(tmp_path):
    plan = idle(spec := project(tmp_path))
    planfile.require_same_text(plan, load(str(spec)))
    (tmp_path / "parts/more.dylog").write_text("local wave, bow.")
    with pytest.raises(DylogError, match=r"other text than `.*more\.dylog`"):
        planfile.require_same_text(plan, load(str(spec)))


def test_saved_on_windows():
    assert planfile.dump(planfile.parse(b"\xef\xbb\xbf" + GOOD.replace(b"\n", b"\r\n"), "plan.json")) == GOOD


def test_format_1_can_still_be_read():
    plan = planfile.read(Path(__file__).with_name("format-1.json"))
    assert plan.query.name == "within_budget"
    assert "├─ if P <= $budget" in tree_lines(plan)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is not a plan file"),
        (b"\x89PNG\r\n\x1a\n\0\xff", "is not a plan file"),
        (b"agent me.", "is not a plan file"),
        (b"[]", "is not a plan file"),
        (b'{"queries": []}', "is not a plan file"),
        (b'{"a":' * 200_000, "is not a plan file"),
        (GOOD[:200], "truncated"),
        (GOOD.replace(b"agent", b"ag\xffnt"), "damaged"),
        (edited(lambda file: file.update(version=2, nodes=7)), "format version 2"),
        (edited(lambda file: file.update(verified=True)), "unknown field `verified`"),
        (edited(lambda file: file.update(query="other")), "no query called `other`"),
        (edited(lambda file: file.update(nodes=[])), r"\$\.nodes"),
        (edited(lambda file: file["nodes"][1].update(next=10)), "node 1, the next node is 10"),
        (edited(lambda file: file["nodes"][1].update(next=-1)), r"nodes\[1\]\.next"),
        (edited(lambda file: file["nodes"][1].update(event="1 + 2")), "not an action or a message"),
        (edited(lambda file: file["nodes"][1].update(event="ask(")), "in node 1"),
        (edited(lambda file: file["nodes"][2]["arms"][0].update(binds=["p"])), "`p` is not a variable"),
        (edited(lambda file: file["nodes"][1].update(event="ask($nope)")), r"`\$nope`, which is no input"),
        (GOOD.replace(b"P <= $budget", b"P <= $budgit"), r"`\$budgit`"),
        (edited(lambda file: file["sources"][0].update(text="agent")), "the spec inside it has errors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused_with_the_reason(data, words):
    with pytest.raises(DylogError, match=words) as refusal:
        planfile.parse(data, "plan.json")
    assert "plan.json" in str(refusal.value)


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, len(GOOD)), st.integers(0, 12), st.binary(max_size=2) | st.text(max_size=2).map(str.encode))
def test_any_damage_gives_a_drawable_plan_or_a_clear_error(at, length, patch):
    try:
        assert tree_lines(planfile.parse(GOOD[:at] + patch + GOOD[at + length :], "plan.json"))
    except DylogError as error:
        assert "plan.json" in str(error)


def stored(theory):
    return planfile.parse(planfile.dump(Plan(theory, theory.query(), PlanGraph((End(),)))), "plan.json").theory


def test_what_a_service_declares_is_placed_at_its_use_in_a_stored_plan_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    describe(operation("pay", record(card=TEXT)))
    describe(operation("ship"), file="post.json")
    program = call("pay", "{body: {}}", "?pay_request(_); ship(self, post, {}); ship_reply(post, self, _, _)")
    theory = load_spec(spec(f"query q: do {program}.", 'use "api.json" as psp.\nuse "post.json" as post.'))
    for each in (theory, stored(theory)):
        fresh = [entry.span.place for entry in assumptions(each, each.query()) if entry.kind == "fresh"]
        assert fresh == ["s.dylog:2", "s.dylog:3"]
        assert each.functions["pay_request", 1][0].span.place == "s.dylog:2"


def test_a_stored_workflow_is_placed_by_its_file_and_not_by_a_line_of_generated_text():
    step = stored(load_spec(SPECS / "arazzo/checkout.arazzo.yaml")).query().span
    assert str(step) == step.place == "checkout.arazzo.yaml"


def test_a_workflows_plan_outlasts_new_names_for_its_variables_but_no_other_change():
    workflow = planner.load(SPECS / "arazzo/checkout.arazzo.yaml")
    plan, (source,) = planner.plan(workflow, timeout=120).plan, workflow.sources
    assert "pay_attempt(IdempotencyKey," in source.text

    def made_for(old, new):
        return replace(plan, theory=replace(workflow, sources=(replace(source, text=source.text.replace(old, new)),)))

    planfile.require_same_text(made_for("IdempotencyKey", "Idempotency20key"), workflow)
    for old, new in [("IdempotencyKey", "Total"), ("POST", "PUT"), ("Retries < 2", "Retries < 3")]:
        with pytest.raises(DylogError, match="other text"):
            planfile.require_same_text(made_for(old, new), workflow)
