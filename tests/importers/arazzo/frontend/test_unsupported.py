"""No field, expression or action is passed over in silence, and a run does what its proof says."""

from pathlib import Path
from urllib.parse import parse_qs

import pytest

from planner.importers.openapi import limits
from tests.importers.arazzo.support import action, asked, nested, parameter, policy, step, when, workflow, write

CARD = "4242424242424242"


def test_a_cookie_header_is_sent_beside_cookie_parameters(dylog, run, server):
    given = [parameter("header", "cookie", "c={$inputs.card}"), parameter("cookie", "m", "x")]
    write(workflow(step("order", parameters=given)))
    assert asked(dylog, "shop:card") == ["fails"]
    assert run(card="1").status == 0 and server.requests[0].headers.get_all("Cookie") == ["c=1; m=x"]


def test_a_workflows_id_does_not_change_its_meaning(dylog):
    write(
        workflow(step("login", outputs={"c": "$inputs.card"}), step("order", "$steps.login.outputs.c"), name="retries")
    )
    assert dylog("verify", "w.yaml", "--json", "--never-learns=shop:card").verdicts == ["fails"]


def skipping(condition, **fields):
    """Sends the card only if the condition is met."""
    actions = [action("goto", condition, stepId="note"), action("end")]
    return [step("login", onSuccess=actions, **fields), step("note", "$inputs.card")]


@pytest.mark.parametrize(
    "main",
    [
        workflow(*skipping("$outputs.s == 'x'", outputs={"s": "$response.body#/s"})),
        workflow(step("order", "$outputs.c"), outputs={"c": "$inputs.card"}),
        workflow(step("order", "$workflows.main.outputs.c"), outputs={"c": "$inputs.card"}),
        workflow(
            step("login", successCriteria=when("$steps.charge.outputs.ok")),
            step("order", "$inputs.card"),
            step("charge", outputs={"ok": "$response.body"}),
        ),
        workflow(step("order", requestBody={"body": "$inputs.card"})),
        workflow(step("order", parameters=[parameter("query", "a", "") | {"x-value": "$inputs.card"}])),
        workflow(
            nested("inner"), parameters=[parameter("header", "card", "$inputs.card"), parameter("query", "card", 1)]
        ),
    ],
)
def test_what_runners_may_read_otherwise_is_unknown(dylog, main):
    write(main, workflow(step("order", "$inputs.card"), name="inner"))
    assert asked(dylog, "shop:card") == ["unknown"]


def test_two_unreadable_conditions_on_one_line_are_not_one(dylog):
    first = step("login", successCriteria=when("$statusCode >"), onSuccess=[action("end", "$statusCode <")])
    write(workflow(first, step("note", "$inputs.card")), file="w.json")
    Path("w.json").write_text(Path("w.json").read_text().replace("\n", ""))
    assert dylog("verify", "w.json", "--json", "--never-learns=shop:card").verdicts == ["unknown"]


@pytest.mark.parametrize(
    "first", [parameter("query", "card", "$inputs.card"), parameter("header", "card", "$inputs.card")]
)
def test_two_parameters_that_end_in_one_place_are_refused(dylog, first):
    twice = {"parameters": [first, parameter(None, "card", "x")]}
    write(
        workflow((step("order") if first["in"] == "query" else nested("inner")) | twice),
        workflow(step("note"), name="inner"),
    )
    assert "`card` is given twice" in dylog("check", "w.yaml").err


def test_a_called_workflow_keeps_its_outputs_when_it_goes_on_to_another(dylog):
    jumps = step("login", onSuccess=[action("goto", workflowId="last")])
    inner = workflow(jumps, name="inner", outputs={"c": "$inputs.card"})
    call = nested("inner", card="$inputs.card") | {"outputs": {"c": "$outputs.c"}}
    write(workflow(call, step("order", "$steps.inner.outputs.c")), inner, workflow(step("charge"), name="last"))
    assert asked(dylog, "shop:card") == ["fails"]


def test_a_timeout_may_cut_a_called_workflow_short(dylog):
    inner = workflow(step("charge", onFailure=[action("goto", stepId="refund")]), step("refund"), name="inner")
    for more, verdict in [({}, "holds"), ({"timeout": 500}, "unknown")]:
        write(workflow(nested("inner") | more), inner)
        assert policy(dylog, "goal called(charge) implies called(refund)").verdicts == [verdict]


def test_a_name_in_quotes_proves_nothing(dylog):
    write(workflow(step("charge", name="pay-now")))
    assert policy(dylog, 'never called("pay-now")', "never called(pay_now)").verdicts == ["unknown", "fails"]


def test_a_policy_goes_on_after_a_workflow_that_fails(dylog, run, server):
    write(workflow(step("charge")), workflow(step("refund"), name="undo"))
    program = "main; if not completed then undo end"
    assert policy(dylog, "goal succeeded(charge) or called(refund)", program=program).verdicts == ["holds"]
    dylog("plan", "p.dylog", "-o", "plan.json")
    server.script = {"charge": [500], "refund": [500]}
    assert (run(file="plan.json").status, server.calls) == (4, ["charge", "refund"])
    program = "main; if completed then undo end"
    assert policy(dylog, "goal called(refund) implies completed", program=program).verdicts == ["fails"]


def test_a_run_is_not_left_half_done(run, server, monkeypatch):
    ship = step("ship", parameters=[parameter("header", "X-To", "$inputs.mode")])
    write(workflow(step("charge"), ship | {"onFailure": [action("goto", stepId="refund")]}, step("refund")))
    assert (run(mode="two\nlines").status, server.calls) == (2, [])
    monkeypatch.setattr(limits, "RESPONSE_BYTES", 10)
    server.script = {"ship": [(200, "more than ten bytes")]}
    assert (run(mode="one").status, server.calls) == (0, ["charge", "ship", "refund"])


def test_a_form_follows_its_encoding(run, server):
    form = {"encoding": {"meta": {"style": "deepObject", "explode": True}, "tags": {"explode": False}}}
    body = {"content": {"application/x-www-form-urlencoded": form}}
    payload = {"meta": {"m": "$inputs.mode"}, "tags": ["a", "b"], "plain": {"k": 1}}
    write(workflow(step("order", payload)), paths={"/order": {"post": {"operationId": "order", "requestBody": body}}})
    assert run(mode="&").status == 0
    assert parse_qs(server.requests[0].body) == {"meta[m]": ["&"], "tags": ["a,b"], "plain": ['{"k":1}']}


def test_a_source_is_what_its_file_says_and_not_what_it_is_called(dylog):
    own = {"/order": {"post": {"operationId": "order", "servers": [{"url": "https://one.example"}]}}}
    write(workflow(step("order", "$inputs.card")), paths=own, sources=[{"name": "twin", "url": "arazzo-demo.json"}])
    Path("arazzo-demo.json").write_text('{"openapi": "3.1.0", "servers": [{"url": "https://one.example"}]}')
    assert "shop and twin are separate parties, though they have one host" in dylog("flows", "w.yaml").out


@pytest.mark.parametrize(
    "text",
    [
        f"requestBody: {{payload: {CARD}}}, timeout: soon",
        f"requestBody: {{payload: {CARD}]",
        "parameters: [{name: password, in: body, value: hunter2}]",
        "parameters: [{value: 'hunter2', name: X-Api-Key}}",
        "requestBody: {payload: {password: !hunter2 }}",
        "requestBody: {payload: {password: *hunter2}}",
        "requestBody: {payload: {secret: hunter2, secret: hunter2}}",
        "requestBody: {payload: 'Basic hunter2hunter2'}, onSuccess: [{type: goto, stepId: none}]",
        f'successCriteria: [{{condition: "$inputs.card = {CARD}"}}]',
    ],
)
def test_no_message_repeats_a_literal_secret(dylog, text):
    write(
        workflow(nested("main") | {"workflowId": "$sourceDescriptions.lib.main"}),
        sources=[{"name": "lib", "url": "l.yaml"}],
    )
    head = "arazzo: 1.1.0\ninfo: {title: t, version: v}\nsourceDescriptions: [{name: shop, url: shop.json}]\n"
    Path("l.yaml").write_text(
        f"{head}workflows:\n- workflowId: main\n  steps:\n  - {{stepId: s, operationId: order, {text}}}\n"
    )
    for file in ("w.yaml", "l.yaml"):
        printed = dylog("check", file).err
        assert "l.yaml:7:" in printed and "hunter" not in printed and "42424" not in printed


@pytest.mark.parametrize("part", ["header.Accept", "header.Content-Type", "query.page"])
def test_a_runner_may_fill_what_a_step_leaves_out_of_its_request(dylog, part):
    body = {"requestBody": {"payload": {}}}
    write(workflow(*skipping(f"$request.{part} == 'a'", **body)))
    assert asked(dylog, "shop:card") == ["unknown"]
    write(workflow(*skipping(f"$request.{part} == 'a'", **body, parameters=[parameter(*part.split("."), "b")])))
    assert asked(dylog, "shop:card") == ["holds"]


def test_a_runner_may_make_up_a_body(dylog):
    write(workflow(*skipping("$request.body#/a == 1")))
    assert asked(dylog, "shop:card") == ["unknown"]


@pytest.mark.parametrize(
    "criteria",
    [
        ["$statusCode >= 600"],
        ["$statusCode == 200", "$statusCode == 201"],
        ["false"],
        ["$response.body#/a == 1 && $response.body#/a == 2"],
    ],
)
def test_a_step_that_no_response_satisfies_never_succeeds(dylog, run, server, criteria):
    login = step("login", successCriteria=when(*criteria), onFailure=[action("goto", stepId="note")])
    write(workflow(login, step("order", "$inputs.card"), step("note")))
    done = policy(dylog, "never succeeded(login)", "never learns(shop, $card)", "never called(note)")
    assert done.verdicts == ["holds", "holds", "fails"]
    assert "no run reaches the step `order`" in dylog("check", "w.yaml").err
    assert (run().status, server.calls) == (0, ["login", "note"])


@pytest.mark.parametrize(
    "criterion",
    [
        {"condition": "$statusCode == '2XX'"},
        {"condition": "'$method' == 'POST'"},
        {"condition": "/^2/", "context": "$statusCode", "type": "regex"},
        {"condition": "$[?(@ == 200)]", "context": "$statusCode", "type": "jsonpath"},
    ],
)
def test_a_criterion_in_another_runners_notation_is_not_false(dylog, criterion):
    inner = workflow(step("login", successCriteria=[criterion]), name="inner")
    write(workflow(nested("inner", items=[1]), step("order", "$inputs.card")), inner)
    assert asked(dylog, "shop:card") == ["unknown"]


@pytest.mark.parametrize("read", ["$steps.login", "$steps.login.requestBody", "$steps.login.inputs.card"])
def test_a_runner_may_keep_more_of_a_step_than_its_outputs(dylog, read):
    write(workflow(step("login", "$inputs.card"), step("order", read)))
    assert asked(dylog, "shop:card") == ["unknown"]


def test_a_runner_may_share_the_steps_of_all_workflows(dylog):
    inner = workflow(step("order", "$steps.login.outputs.c"), name="inner")
    write(workflow(step("login", outputs={"c": "$inputs.card"}), nested("inner")), inner)
    assert asked(dylog, "shop:card") == ["unknown"]


def test_no_run_is_promised_of_a_step_that_a_runner_may_skip(dylog):
    write(workflow(step("order", skip=True)))
    assert policy(dylog, "sometimes succeeded(order)").verdicts == ["unknown"]
