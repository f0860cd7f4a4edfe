"""A plan is proved again before it is run."""

import json
from pathlib import Path

import pytest

import planner
from planner import DylogError
from tests.runtime.samples import PA, plan_file, write


def leak(plan):
    next(node for node in plan["nodes"] if "-pay_by" in node.get("event", ""))["event"] = (
        "inform(pa, click_ticket, cc_number)"
    )


def drop_a_branch(plan):
    next(node for node in plan["nodes"] if len(node.get("arms", ())) == 3)["arms"].pop()


@pytest.mark.parametrize(
    "edit", [leak, drop_a_branch, lambda plan: plan.update(query="all_cinema"), lambda plan: plan.update(linear=True)]
)
def test_an_edited_plan_is_refused_before_its_first_message(call, stub, edit):
    plan, cinema = json.loads(Path(plan_file(PA)).read_text()), stub(lambda envelope: {})
    edit(plan)
    done = call("run", write("edited.json", json.dumps(plan)), "--peer", f"click_ticket={cinema.url}")
    assert (done.status, done.out, cinema.bytes) == (2, "", b"")
    assert "error: the plan is" in done.err
    with pytest.raises(DylogError, match="the plan is"):
        planner.run("edited.json", simulate=True)


def test_a_plan_for_other_text_is_refused(call):
    assert call("run", plan_file(PA), "--simulate", "--spec", write("same.dylog", PA)).status == 0
    done = call("run", plan_file(PA), "--simulate", "--spec", write("other.dylog", PA + "\ninitially rain."))
    assert (done.status, "made for other text" in done.err) == (2, True)
