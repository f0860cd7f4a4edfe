"""Whatever shows a workflow says it in the workflow's own words, and with no value that a criterion would reject."""

import re
import shutil

import pytest

import planner
from planner.analysis.explain.explain import explain
from planner.analysis.views.data_flow import data_flow
from planner.model.logic.terms import Struct
from planner.rendering.render import Request, draw
from planner.rendering.terminal.explanations import explanation_lines
from planner.rendering.terminal.plan_tree import planning_lines
from planner.rendering.terminal.verdicts import report_lines
from tests.paths import SPECS
from tests.support import PATIENCE

pytest.importorskip("jsonschema")
SECRET = "sk_live_abcdefghijklmnop"
WORKFLOW = f"""arazzo: 1.0.1
info: {{title: t, version: "1"}}
sourceDescriptions:
  - {{name: shop, url: shop.openapi.yaml, type: openapi}}
  - {{name: courier, url: courier.openapi.yaml, type: openapi}}
workflows:
  - workflowId: buy
    inputs: {{type: object, properties: {{most: {{type: number}}, home: {{type: string}}}}}}
    steps:
      - stepId: place-order
        operationId: createOrder
        successCriteria: [{{condition: $statusCode == 201}}, {{condition: "$response.body#/total <= $inputs.most"}}]
        onFailure:
          - {{name: busy, type: retry, retryLimit: 7, criteria: [{{condition: $statusCode == 503}}]}}
        onSuccess:
          - {{name: free, type: end, criteria: [{{condition: "$response.body#/fee == 0"}}]}}
          - {{name: known, type: end, criteria: [{{condition: "$response.body#/key == '{SECRET}'"}}]}}
        outputs: {{number: $response.body#/id}}
      - stepId: send-it
        operationId: bookDelivery
        requestBody: {{payload: {{recipient: $inputs.home, proofOfPayment: $steps.place-order.outputs.number}}}}
        successCriteria: [{{condition: $statusCode == 201}}]
        onFailure: [{{name: anew, type: goto, stepId: place-order}}]
        outputs: {{code: $response.body#/tracking}}
    outputs: {{code: $steps.send-it.outputs.code}}
"""
GENERATED = re.compile(
    rf"Passes|Status\b|Retries|Seconds|unset|decide_|computed|_(success|failure|failed|attempt|step)|finish\(|stop\(|{SECRET}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(SPECS / "arazzo", tmp_path_factory.mktemp("words") / "arazzo")
    (folder / "buy.yaml").write_text(WORKFLOW)
    (folder / "once.dylog").write_text('agent me. use "buy.yaml". query q: do buy never called_twice(courier).')
    return folder


def test_a_counterexample_names_steps_and_actions_and_shows_only_values_that_were_followed(folder):
    lines = report_lines(planner.verify(folder / "once.dylog", timeout=PATIENCE))
    found = [" ".join(line.split("buy.yaml")[0].split()) for line in lines[3:11]]
    assert [line.removeprefix("> ") for line in found[:6]] == [
        "1. send to shop: place-order",
        "2. receive from shop: success so far, $statusCode 201",
        "test $statusCode == 201 && $response.body#/total <= $inputs.most is true",
        "test $response.body#/fee == 0 is false",
        f"test $response.body#/key == '{'*' * len(SECRET)}' is false",
        "3. send to courier: send-it with $inputs.home, $steps.place-order.outputs.number",
    ]
    assert found[7] == "goto place-order, by the action anew"
    assert not GENERATED.search("\n".join(lines))


def test_a_status_that_the_criteria_rule_out_is_not_shown(folder):
    from planner.analysis.views.flowchart.workflows import worded

    theory, ends = planner.load(folder / "buy.yaml"), (Struct("courier"), Struct("workflow"))
    shown = [worded(theory, Struct("send_it_failure", (*ends, status))) for status in (201, 500, 0)]
    assert shown == [f"from courier: failure{more}" for more in ("", ", $statusCode 500", ", no response")]


@pytest.mark.slow
def test_the_outline_of_a_plan_has_the_criteria(folder):
    text = "\n".join(planning_lines(planner.plan(folder / "buy.yaml", timeout=PATIENCE)))
    for part in ("if $response.body#/fee == 0", "if $statusCode == 503 && retries < 7", "do fail at place-order"):
        assert part in text
    assert not GENERATED.search(text)


@pytest.mark.slow
@pytest.mark.parametrize("request_", [Request(), Request(unfold=True), Request(view="protocol")], ids=str)
def test_a_picture_has_no_generated_name(folder, request_):
    text = draw(planner.load(folder / "buy.yaml"), "dot", request_).decode()
    assert "place-order" in text
    assert not GENERATED.search(text)


@pytest.mark.slow
def test_the_report_has_no_generated_name():
    page = draw(planner.load(SPECS / "arazzo/checkout.arazzo.yaml"), "html", Request()).decode()
    assert "from payments: success, $statusCode 201" in page
    assert not GENERATED.search(re.sub(r"(?s)<(script|style).*?</\1>", "", page))


@pytest.mark.slow
def test_the_winning_replies_have_no_generated_name(folder):
    theory = planner.load(folder / "once.dylog")
    text = "\n".join(explanation_lines(explain(theory, theory.query(None), PATIENCE)))
    assert "send to courier: send-it with $inputs.home" in text
    assert not GENERATED.search(text)


@pytest.mark.slow
def test_the_data_flow_names_the_field_that_is_passed_on(folder):
    theory = planner.load(folder / "buy.yaml")
    rows = data_flow(theory, theory.query(None), PATIENCE).rows
    assert [(row.agent, row.subject) for row in rows] == [
        ("courier", "$inputs.home"),
        ("courier", "place-order.body#/id"),
    ]
