"""No part of the inputs' schema is skipped."""

import random

import pytest

from tests.importers.arazzo.support import action, nested, schema, step, workflow, write


def ordering(amount, **components):
    write(workflow(step("order", "$inputs.n"), inputs=schema(n=amount)), components={"inputs": components})


@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_of_openapi_30_are_checked(run, server, seed):
    chance = random.Random(seed)
    low, high = sorted(chance.sample(range(0, 100, 5), 2))
    above, below = chance.random() < 0.5, chance.random() < 0.5
    bounds = {"minimum": low, "exclusiveMinimum": above, "maximum": high, "exclusiveMaximum": below}
    ordering({"type": "number", **chance.choice([bounds, {"allOf": [bounds]}, {"not": {"not": bounds}}])})
    statuses = [run(n=value).status for value in (low - 1, low, low + 1, high, high + 1)]
    assert statuses == [2, 2 * above, 0, 2 * below, 2]
    assert len(server.calls) == statuses.count(0)


@pytest.mark.parametrize(
    "amount",
    [
        {"type": "string", "maxLength": "3"},
        {"type": "string", "required": True},
        {"type": "string", "pattern": "(?<name>a"},
        {"type": "string", "allOf": {"maxLength": 3}},
        {"$ref": "#/components/inputs/missing"},
        {"$dynamicRef": "#somewhere"},
        ["integer"],
    ],
    ids=str,
)
def test_a_schema_that_cannot_be_checked_is_refused(run, server, amount):
    ordering(amount)
    done = run(n="99999")
    assert (done.status, server.calls, "cannot be checked" in done.err) == (2, [], True), done.err


def test_a_recursive_schema_is_checked_at_every_depth(run):
    tree = {"$ref": "#/components/inputs/tree"}
    ordering(tree, tree=schema(size={"type": "integer", "maximum": 9}, next=tree))
    assert run(n='{"next": {"next": {"size": 9}}}').status == 0
    assert "`n.next.next.size` does not meet the `maximum`" in run(n='{"next": {"next": {"size": 10}}}').err


def test_a_schema_that_includes_itself_is_checked_once(run):
    itself = {"$ref": "#/components/inputs/small"}
    ordering(itself, small={"type": "integer", "maximum": 9, "allOf": [itself]})
    assert [run(n=value).status for value in (9, 10)] == [0, 2]


def test_the_dependencies_of_older_drafts_are_checked(run):
    ordering(schema(card="string", code="string") | {"dependencies": {"card": ["code"]}})
    assert [run(n=value).status for value in ('{"card": "1", "code": "2"}', '{"card": "1"}')] == [0, 2]


@pytest.mark.parametrize("way", ["step", "dependsOn", "goto"])
def test_an_input_must_meet_the_schema_of_the_workflow_that_it_goes_on_to(run, server, way):
    inner = workflow(step("order", "$inputs.n"), name="inner", inputs=schema(n={"type": "number", "maximum": 100}))
    main = {
        "step": workflow(step("note"), nested("inner", n="$inputs.n")),
        "dependsOn": workflow(step("note"), dependsOn=["inner"]),
        "goto": workflow(step("note", onSuccess=[action("goto", workflowId="inner")])),
    }[way]
    write(main | {"inputs": schema(n="number")}, inner)
    refused = run("--workflow=main", n=101)
    assert (refused.status, server.calls) == (2, []) and "`n` of `inner`" in refused.err
    assert (run("--workflow=main", n=100).status, sorted(server.calls)) == (0, ["note", "order"])


def test_an_input_need_not_fit_a_workflow_that_it_steers_the_run_away_from(run, server):
    inner = workflow(step("order"), name="inner", inputs=schema(mode={"enum": ["fast"]}))
    write(workflow(step("note", onSuccess=[action("goto", "$inputs.mode == 'fast'", workflowId="inner")])), inner)
    assert (run("--workflow=main", mode="slow").status, server.calls) == (0, ["note"])
