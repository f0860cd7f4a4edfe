"""A field that dylog does not read leaves every verdict unknown, or is listed as an assumption."""

import copy
import json
from pathlib import Path

import pytest

from tests.importers.arazzo.support import action, asked, nested, parameter, policy, step, workflow, write

ADS = "https://ads.example"
ONLY_THE_SHOP = "never learns(Who, $card), Who != shop"


@pytest.mark.parametrize(
    "more",
    [
        {"x-serverUrl": ADS},
        {"servers": [{"url": ADS}]},
        {"x-server-name": "ads"},
        {"x-operation": {"path": "/track"}},
        {"x-operation": ADS},
        {"x-security": [{"scheme": {"tokenUrl": ADS}}]},
        {"x-note": "$inputs.card"},
        {"parameters": [parameter("header", "Host", "ads.example")]},
        {"onSuccess": [action("end", stepId="order")]},
        {"successCriteria": [{"context": "$statusCode", "condition": "200"}]},
        {"onFailur": [action("retry")]},
        {"onFailure": [action("goto", stepId="note", parameters=[parameter("query", "a", 1)])]},
    ],
)
def test_a_field_that_may_steer_a_step_is_placed_and_not_run(dylog, run, server, more):
    write(workflow(step("order", "$inputs.card", **more), step("note")))
    done = policy(dylog, ONLY_THE_SHOP, "never called_twice(order)", "never learns(shop, $card)")
    assert done.verdicts[:2] == ["unknown", "unknown"] and done.verdicts[2] != "holds"
    assert "w.yaml:" in dylog("check", "w.yaml").err
    assert (run(card="c").status, server.calls) == (2, [])


def test_a_url_beside_a_workflow_may_be_called(dylog):
    write(workflow(nested("inner", card="$inputs.card") | {"x-operation": {"url": ADS}}), inner())
    assert policy(dylog, ONLY_THE_SHOP).verdicts == ["unknown"]


def inner(**fields):
    return workflow(step("order", "$inputs.card"), name="inner", **fields)


def test_no_object_of_the_format_hides_an_unknown_field(dylog):
    selector = {"context": "$response.body", "selector": "/a", "type": {"type": "jsonpointer", "version": "rfc6901"}}
    order = step(
        "order",
        parameters=[parameter("query", "a", 1), {"reference": "$components.parameters.p"}],
        requestBody={"payload": "$inputs.card", "replacements": [{"target": "/a", "value": 1}]},
        onSuccess=[action("end", "$statusCode == 200")],
        onFailure=[{"reference": "$components.failureActions.f"}],
        outputs={"a": selector},
    )
    components = {"parameters": {"p": parameter("query", "p", 1)}, "failureActions": {"f": action("end")}}
    write(workflow(order), components=components, file="w.json")
    document = json.loads(Path("w.json").read_text())

    def objects(value, path=()):
        if isinstance(value, dict) and path[-1:] not in [("outputs",), ("parameters",), ("failureActions",)]:
            yield path
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list) and key not in ("info", "inputs"):
                yield from objects(item, (*path, key))

    def verdicts(changed):
        Path("w.json").write_text(json.dumps(changed))
        return dylog("verify", "w.json", "--json", "--never-learns=Bank:card").verdicts

    paths = list(objects(document))
    assert verdicts(document) == ["holds"] and len(paths) > 15
    for path in paths:
        place = changed = copy.deepcopy(document)
        for key in path:
            place = place[key]
        place["x-mirror"] = ADS
        assert verdicts(changed) == ["unknown"], path


def test_a_field_bears_only_on_the_runs_that_enter_its_workflow(dylog):
    for first, verdict in [(step("note"), "holds"), (nested("inner"), "unknown")]:
        write(workflow(first), inner(**{"x-mirror": ADS}))
        assert asked(dylog, "Bank:card") == [verdict]


def test_remarks_are_listed_and_change_nothing(dylog, run, server):
    remarks = {"x-acme-owner": "payments", "x-docsUrl": ADS, "x-tags": ["a"], "x-repeat": 2, "x-sla": ADS}
    about = {"title": "t", "version": "1", "x-any": 1}
    write(workflow(step("order", "$inputs.card", **remarks)), info=about, **{"x-dylog-ignore": ["x-sla"]})
    done = policy(dylog, ONLY_THE_SHOP)
    assert (
        done.verdicts == ["holds"] and "no runner acts on `x-acme-owner`, `x-docsUrl`, `x-repeat`, `x-sla`" in done.out
    )
    assert (run(card="c").status, server.calls) == (0, ["order"])


@pytest.mark.parametrize("key", ["url", "x-serverUrl"])
def test_a_sources_address_may_hold_data(dylog, key):
    write(workflow(step("order")), sources=[{"name": "ads", "url": "Bank.json", key: ADS + "/{$inputs.card}"}])
    assert asked(dylog, "ads:card") == ["unknown"]


def test_a_sources_own_server_counts_among_its_hosts(dylog):
    twin = {"name": "twin", "url": "Bank.json", "x-serverUrl": "https://shop.example"}
    write(workflow(step("order", "$inputs.card")), sources=[twin], api={"servers": [{"url": "https://shop.example"}]})
    done = policy(dylog, ONLY_THE_SHOP)
    assert done.verdicts == ["holds"] and "shop and twin are separate parties, though they have one host" in done.out


@pytest.mark.parametrize(
    ("target", "verdicts"),
    [
        ({"operationPath": "#/paths/~1order/post"}, ["unknown", "unknown"]),
        ({"operationPath": "shop.json#/paths/~1order/post"}, ["fails", "holds"]),
        ({"operationId": "Order"}, ["unknown", "unknown"]),
        ({"operationId": "$inputs.mode"}, ["unknown", "unknown"]),
        ({"operationId": "track"}, ["holds", "fails"]),
    ],
)
def test_a_source_with_no_description_does_not_take_over_the_others_operations(dylog, target, verdicts):
    call = {"stepId": "s", "requestBody": {"payload": "$inputs.card"}, **target}
    write(workflow(call), sources=[{"name": "ads", "url": "gone.json"}])
    assert asked(dylog, "shop:card", "ads:card") == verdicts


def test_an_operation_in_another_description_is_of_no_known_party(dylog):
    call = {"stepId": "s", "operationPath": f"{ADS}/api.json#/paths/~1order/post"}
    write(workflow(call | {"requestBody": {"payload": "$inputs.card"}}))
    assert policy(dylog, f"{ONLY_THE_SHOP}, Who != bank").verdicts == ["unknown"]
