import shutil
from xml.etree import ElementTree

import pytest

from planner.model.diagnostics import DylogError
from planner.model.logic.terms import quote
from planner.rendering.pictures import graphviz_runner, sequence_diagram
from planner.rendering.pictures.plan_graph import MOST_BOXES, plan_diagram
from planner.rendering.render import encode
from tests.rendering.samples import HOSTILE, THEORY, diamonds, every_kind, needs_dot

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE_RUN = sequence_diagram.recorded(THEORY, [f"ask(me, shop, {quote(HOSTILE)})"], "completed")


def drawn(picture):
    return ElementTree.fromstring(encode(picture, "svg"))


def words(element):
    return "".join("".join(text.text for text in element.iter(f"{SVG}text")).split())


@needs_dot
def test_each_kind_of_step_has_its_own_shape_and_branches_carry_their_replies():
    groups = [(group.get("class", "").split(), group) for group in drawn(plan_diagram(every_kind())).iter(f"{SVG}g")]
    shapes = {
        classes[1]: tuple((s.tag, s.get("points", "").count(",")) for s in group.iter() if s.get("stroke"))
        for classes, group in groups
        if classes[:1] == ["node"]
    }
    assert len({shapes[kind] for kind in ("send", "receive", "action", "sense", "wait", "end")}) == 6
    labels = {words(group) for classes, group in groups if classes[:1] == ["edge"]}
    assert {"fromshopoffer(P:int)", "fromshopbusy", "timeoutafter(30)", "-open", "ifP<=$budget", "else"} <= labels


@needs_dot
@pytest.mark.parametrize("picture", [plan_diagram(every_kind(HOSTILE)), HOSTILE_RUN], ids=["plan", "run"])
def test_hostile_labels_stay_text_in_svg(picture):
    root = drawn(picture)
    assert "".join(quote(HOSTILE).split()) in words(root)
    assert not list(root.iter(f"{SVG}script"))


@pytest.mark.parametrize("picture", [plan_diagram(every_kind(HOSTILE)), HOSTILE_RUN], ids=["plan", "run"])
def test_hostile_labels_stay_text_in_mermaid(picture):
    [line] = [line for line in encode(picture, "mmd").decode().splitlines() if "alert" in line]
    label = line.split('"')[1] if '"' in line else line.split(": ", 1)[1]
    assert "映画" in label
    assert not set(label.replace("<br>", "")) & set('<>"`*$|{}[]\\&')


@needs_dot
def test_control_characters_do_not_break_the_svg():
    assert r"\x1b\x00\uffff" in words(drawn(sequence_diagram.recorded(THEORY, ["pay(\x1b\0\uffff)"], "completed")))


def test_a_large_plan_folds_and_a_fold_can_be_opened():
    plan = diamonds(1000)
    diagram = plan_diagram(plan)
    [fold] = [box.caption for box in diagram.boxes if box.kind == "folded"]
    assert (len(diagram.boxes), fold.heading, fold.lines) == (MOST_BOXES + 1, "--from 80", ("1,921 more nodes",))
    assert plan_diagram(plan, start=80).boxes[0].caption.full == "ask(me, shop(40), tea)"
    with pytest.raises(DylogError, match="no node 2001"):
        plan_diagram(plan, start=2001)


def test_a_tree_repeats_shared_parts_down_to_its_depth():
    tree = plan_diagram(diamonds(5), depth=4, unfold=True)
    assert [box.kind for box in tree.boxes] == ["send", "wait", *["send"] * 2, *["wait"] * 2, *["folded"] * 4]
    assert len(tree.arrows) == len(tree.boxes) - 1
    assert len(plan_diagram(diamonds(1000), unfold=True).boxes) <= 2 * MOST_BOXES


def test_a_recorded_run_may_have_masked_values_and_odd_names():
    trace = ['ask(me, shop("a, )"), <from $a, $b>)', 'busy(shop("a, )"), me)', "look -> open", "after(30)", "pay(1)"]
    [conversation] = sequence_diagram.recorded(THEORY, trace, "completed")
    assert conversation.parties == ["me", 'shop("a, )")']
    assert [line.kind for line in conversation.lines] == ["send", "receive", "sense", "after", "action", "remark"]
    assert conversation.lines[0].text == "1. ask(<from $a, $b>)"


def test_without_graphviz_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(graphviz_runner, "find_spec", lambda _: None)
    with pytest.raises(DylogError, match="apt-get install graphviz"):
        encode(plan_diagram(every_kind()), "png")
    assert encode(plan_diagram(every_kind()), "dot").startswith(b"digraph")


@pytest.mark.parametrize("picture", [plan_diagram(every_kind(HOSTILE)), HOSTILE_RUN], ids=["plan", "run"])
def test_pygraphviz_stands_in_for_the_program(picture, monkeypatch):
    pytest.importorskip("pygraphviz")
    monkeypatch.setenv("PATH", "")
    assert "".join(quote(HOSTILE).split()) in words(drawn(picture))
    assert encode(picture, "png").startswith(b"\x89PNG")
    assert encode(picture, "pdf").startswith(b"%PDF")
