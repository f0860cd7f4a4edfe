"""`flows`, `verify --never-learns`, policies and SARIF."""

from pathlib import Path

import pytest

from tests.importers.arazzo.support import (
    action,
    asked,
    nested,
    parameter,
    policy,
    reached,
    schema,
    step,
    when,
    workflow,
    write,
)

XPATH = {"context": "$response.body", "condition": "/ok", "type": "xpath"}


def tokenised():
    login = step("login", {"card": "$inputs.card"}, outputs={"token": "$response.body#/token"})
    skip = [action("end", "$inputs.mode == 'dry'")]
    write(workflow(login | {"onSuccess": skip}, step("order", "Bearer {$steps.login.outputs.token}")))


def test_inputs_outputs_and_steering(dylog):
    tokenised()
    done = dylog("flows", "w.yaml", "--json")
    [found] = done.json["workflows"]
    brief = [
        {key: value for key, value in flow.items() if key != "lines"} for flow in found["flows"] + found["outputs"]
    ]
    assert brief == [
        {"input": "card", "source": "Bank", "operation": "login", "steps": ["login"]},
        {"output": "login.token", "from": "Bank", "source": "shop", "operation": "order", "steps": ["order"]},
    ]
    assert (done.status, found["steering"], found["unsent"]) == (0, ["mode"], [])
    assert done.json["assumptions"][0]["text"].startswith("`login.body#/token` is `fresh`")


def test_echoes_drops_the_assumption(dylog):
    tokenised()
    assert asked(dylog, "shop:card", "order:card", "Bank:card") == ["holds", "holds", "fails"]
    assert asked(dylog, "shop:card", "order:card", "shop:mode", more=["--echoes=Bank"]) == ["fails", "fails", "holds"]
    printed = dylog("flows", "w.yaml", "--echoes=Bank").out
    assert "order (echoed)" in printed and "login.body#/token" not in printed


def test_a_party_may_be_an_operation(dylog):
    write(workflow(step("charge", "$inputs.card"), step("refund")))
    assert asked(dylog, "charge:card", "refund:card", "Bank.refund:card", "login:card") == ["fails", *["holds"] * 3]


@pytest.mark.parametrize("question", ["shopp:card", "shop:crad", "shop:card.x", "shop", ":card"])
def test_a_misspelt_question_is_an_error(dylog, question):
    tokenised()
    assert dylog("verify", "w.yaml", "--never-learns", question).status == 2


def test_an_object_sends_each_leaf_but_what_is_replaced(dylog):
    who = schema(name="string", card="string", home=schema(city="string")) | {"additionalProperties": False}
    order = step("order", "$inputs.who")
    order["requestBody"]["replacements"] = [{"target": "/card", "value": "none"}]
    write(
        workflow(
            order,
            step("ship", "$inputs.who#/home"),
            step("note", "$inputs.free.a"),
            inputs=schema(who=who, free="object"),
        )
    )
    assert reached(dylog) == {"who.name": {"order"}, "who.home.city": {"order", "ship"}, "free.a": {"note"}}
    assert asked(dylog, "shop:who.card", "shop:who", "ship:who.name") == ["holds", "fails", "holds"]


@pytest.mark.parametrize(
    "read", ["$request.body#/c", "$url", "$request.header.X-C", "$request.query.c", "$inputs.card"]
)
def test_an_output_that_reads_the_request_is_not_fresh(dylog, read):
    sent = [parameter("query", "c", "$inputs.card"), parameter("header", "x-c", "$inputs.card")]
    charge = step("charge", {"c": "$inputs.card"}, parameters=sent, outputs={"o": read})
    write(workflow(charge, step("note", "$steps.charge.outputs.o")))
    assert reached(dylog) == {"card": {"charge", "note"}}


def test_an_undeclared_input_is_tracked(dylog):
    write(workflow(step("order", "$inputs.pin")))
    assert reached(dylog) == {"pin": {"order"}}
    assert "do not declare `pin`" in dylog("check", "w.yaml").err


def test_two_tests_of_one_value_agree(dylog):
    for subject in ("$inputs.mode", "$steps.login.outputs.kind"):
        login = step("login", outputs={"kind": "$response.body#/kind"}, onSuccess=[action("end", f"{subject} == 'a'")])
        order = step("order", onSuccess=[action("end", f"{subject} != 'A'")])
        write(workflow(login, order, step("note", "$inputs.card")))
        assert reached(dylog) == {}


def test_integers_are_compared_exactly(dylog):
    inputs = schema(n="integer", card="string") | {"required": ["n"]}
    first, second = [
        step(name, onSuccess=[action("end", test)])
        for name, test in [("order", "$inputs.n > 5"), ("ship", "$inputs.n <= 6")]
    ]
    write(workflow(first, second, step("note", "$inputs.card"), inputs=inputs))
    assert reached(dylog) == {}


HOLDER = schema(m="integer") | {"required": ["m"]}


@pytest.mark.parametrize(
    ("declared", "test", "verdict"),
    [
        ({"type": "integer"}, "$inputs.n == null", "holds"),
        ({"type": "integer", "nullable": True}, "$inputs.n == null", "fails"),
        ({"type": "boolean", "default": None}, "$inputs.n == null", "fails"),
        (HOLDER, "$inputs.n#/m == null", "holds"),
        (HOLDER | {"nullable": True}, "$inputs.n#/m == null", "fails"),
        ({key: HOLDER[key] for key in ("properties", "required")}, "$inputs.n#/m == null", "fails"),
        ({"type": "integer"}, "$inputs.n == 0.5", "holds"),
        ({"type": "integer"}, f"$inputs.n == {10**30}", "fails"),
        ({"type": "integer"}, "$inputs.n == -1e30", "fails"),
    ],
)
def test_a_required_input_can_have_each_value_that_its_schema_allows(dylog, declared, test, verdict):
    inputs = schema(n=declared, card="string") | {"required": ["n"]}
    gate = step("login", onSuccess=[action("end", f"!({test})")])
    write(workflow(gate, step("order", "$inputs.card"), inputs=inputs))
    assert asked(dylog, "order:card") == [verdict]


def sends_card_if(test):
    return step("login", onSuccess=[action("end", f"!({test})")]), step("order", "$inputs.card")


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        ({}, "fails"),
        ({"opts": {}}, "fails"),
        ({"opts": {"other": "$inputs.mode"}}, "fails"),
        ({"opts": {"send": False}}, "holds"),
    ],
)
def test_a_called_workflow_has_the_defaults_inside_its_objects(dylog, given, verdict):
    opts = schema(send={"type": "boolean", "default": True}, other="string") | {"default": {}}
    inner = workflow(*sends_card_if("$inputs.opts#/send"), name="inner", inputs=schema(card="string", opts=opts))
    write(workflow(nested("inner", card="$inputs.card", **given)), inner)
    assert asked(dylog, "order:card") == [verdict]


@pytest.mark.parametrize(("default", "verdict"), [("live", "fails"), ("dry", "holds")])
@pytest.mark.parametrize("way", ["goto", "retry", "dependsOn"])
def test_a_workflow_that_sees_its_callers_inputs_sees_their_defaults(dylog, way, default, verdict):
    inputs = schema(card="string", mode={"type": "string", "default": default})
    caller = (
        workflow(step("note"), name="inner", inputs=inputs, dependsOn=["last"])
        if way == "dependsOn"
        else workflow(step("note", onFailure=[action(way, workflowId="last")]), name="inner", inputs=inputs)
    )
    last = workflow(*sends_card_if("$inputs.mode == 'live'"), name="last")
    write(workflow(nested("inner", card="$inputs.card")), caller, last)
    assert asked(dylog, "order:card") == [verdict]


def test_a_step_waits_for_a_later_one_that_it_names_in_full(dylog):
    write(workflow(step("order", "$inputs.card", dependsOn=["$workflows.main.steps.note"]), step("note")))
    assert asked(dylog, "order:card") == ["fails"]


def test_a_step_cannot_wait_for_one_that_another_workflow_lacks(dylog):
    waiting = step("order", "$inputs.card", dependsOn=["$workflows.first.steps.notes"])
    write(workflow(waiting, dependsOn=["first"]), workflow(step("note"), name="first"))
    done = dylog("verify", "w.yaml", "--never-learns=order:card")
    assert done.status == 2 and "`notes`" in done.err


@pytest.mark.parametrize(
    "steps",
    [
        sends_card_if("$method == 'POST'"),
        (
            step("login", parameters=[parameter(None, "c", "$inputs.card")], outputs={"c": "$request.header.c"}),
            step("order", "$steps.login.outputs.c"),
        ),
    ],
)
def test_what_only_a_missing_description_says_of_a_request_is_unknown(dylog, steps):
    write(workflow(*steps))
    Path("Bank.json").unlink()
    assert asked(dylog, "order:card") == ["unknown"]


def test_a_flow_that_needs_a_second_round_of_a_loop(dylog):
    first = step("order", "$steps.charge.outputs.kept")
    again = [action("goto", "$response.body#/more", stepId="order")]
    write(
        workflow(
            first, step("charge", outputs={"kept": "x{$inputs.card}{$steps.charge.outputs.kept}"}, onSuccess=again)
        )
    )
    assert reached(dylog) == {"card": {"order"}}
    assert asked(dylog, "shop:card", "Bank:card") == ["fails", "holds"]
    assert policy(dylog, "terminates").verdicts == ["fails"]


def test_a_goto_hands_the_inputs_to_another_workflow(dylog):
    write(
        workflow(step("order", onSuccess=[action("goto", workflowId="other")])),
        workflow(step("note", "$inputs.card"), name="other"),
    )
    assert reached(dylog) == {"card": {"note"}}


def test_xpath_makes_unknown_only_what_it_touches(dylog, run, server):
    order = step("order", requestBody={"contentType": "application/xml", "payload": "<a/>"})
    order["requestBody"]["replacements"] = [{"target": "/a", "value": "$inputs.card"}]
    write(workflow(step("charge", "$inputs.mode"), order))
    assert asked(dylog, "shop:card", "Bank:card", "Bank:mode") == ["unknown", "holds", "fails"]
    done = dylog("flows", "w.yaml")
    assert done.status == 3 and "order ?" in done.out and "XPath is not supported" in done.out
    assert (run().status, server.calls) == (2, [])
    write(workflow(step("order", successCriteria=[XPATH]), step("note", "$inputs.card")))
    assert asked(dylog, "shop:card") == ["unknown"]


def test_asyncapi_is_named_and_unknown(dylog):
    send = {
        "stepId": "tell",
        "operationId": "$sourceDescriptions.bus.tell",
        "action": "send",
        "requestBody": {"payload": "$inputs.card"},
    }
    write(workflow(send), sources=[{"name": "bus", "url": "bus.yaml", "type": "asyncapi"}])
    done = dylog("verify", "w.yaml", "--never-learns=bus:card")
    assert done.status == 3 and "AsyncAPI is not supported" in done.out


def test_nothing_holds_past_a_workflow_that_cannot_be_read(dylog):
    nested = {
        "stepId": "s",
        "workflowId": "$sourceDescriptions.lib.x",
        "parameters": [parameter(None, "c", "$inputs.card")],
    }
    write(workflow(nested), sources=[{"name": "lib", "url": "gone.yaml", "type": "arazzo"}])
    assert asked(dylog, "shop:card") == ["unknown"]
    done = dylog("flows", "w.yaml", "--json")
    assert (done.status, done.json["workflows"][0]["unsent"]) == (3, [])


@pytest.mark.parametrize(
    "doubtful",
    [
        step("order", "card=$inputs.card&x"),
        step("order", "$input.card"),
        step("order", **{"x-security": [{"token": "$inputs.card"}]}),
        step("ordr", "$inputs.card"),
        step("order", "$inputs.card", operationId="order2"),
    ],
)
def test_no_verdict_rests_on_a_guess(dylog, doubtful):
    write(workflow(doubtful))
    assert asked(dylog, "order:card") == ["unknown"]


def test_a_missing_description_leaves_an_analysis_by_source(dylog, run, server):
    tokenised()
    Path("Bank.json").rename("moved.json")
    assert "the description of `Bank` is missing" in dylog("flows", "w.yaml").err
    assert asked(dylog, "shop:card", "Bank:card") == ["holds", "fails"]
    assert (run().status, server.calls) == (2, [])
    assert (run("--source=Bank=moved.json").status, server.calls) == (0, ["login", "order"])


def test_a_policy_speaks_of_order_counts_and_ends(dylog):
    write(workflow(step("charge", name="pay", onFailure=[action("retry", "$statusCode == 503")]), step("ship")))
    holding = [
        "never called(ship), not succeeded(pay)",
        "never succeeded_twice(charge)",
        "terminates",
        "never learns(shop, $card)",
    ]
    failing = ["never called_twice(charge)", "never called_twice(bank)", "goal completed", "never succeeded(shop)"]
    done = policy(dylog, *holding, *failing)
    assert (done.verdicts, done.err) == (["holds"] * 4 + ["fails"] * 4, "")
    assert policy(dylog, "never called(shipp)").status == 2


def test_an_operation_is_counted_across_steps(dylog):
    write(workflow(step("charge"), step("charge", name="tip", successCriteria=when("$inputs.mode == 'a'"))))
    assert policy(dylog, "never succeeded_twice(charge)", "never called_twice(tip)").verdicts == ["fails", "holds"]


def test_a_policy_gets_no_holds_from_a_name_that_means_nothing_there(dylog):
    write(workflow(step("charge", "$inputs.card")), workflow(step("note"), name="other", inputs=schema(pin="string")))
    for vacuous in ("never learns(charge, $card)", "never learns(bank, $pin)"):
        done = policy(dylog, vacuous)
        assert done.status == 2 or done.verdicts == ["unknown"]


def test_hides_does_not_overlook_a_criterion(dylog):
    tokenised()
    assert policy(dylog, "hides $mode from shop", "hides $card from shop").verdicts == ["unknown", "holds"]
    inputs = schema(ill="boolean") | {"required": ["ill"]}
    write(workflow(step("login", onSuccess=[action("end", "$inputs.ill")]), step("order"), inputs=inputs))
    assert policy(dylog, "hides $ill from shop").verdicts == ["fails"]


def test_a_policy_that_fails_has_no_plan_and_one_that_holds_runs(dylog, run, server):
    tokenised()
    policy(dylog, "never learns(bank, $card)")
    assert dylog("plan", "p.dylog").status == 1
    policy(dylog, "never learns(shop, $card)")
    assert dylog("plan", "p.dylog", "-o", "plan.json").status == 0
    done = run(file="plan.json", card="c")
    assert (done.status, server.calls) == (0, ["login", "order"]), done.err


def test_places_point_into_the_yaml_and_sarif_carries_them(dylog):
    write(workflow(step("order", "$steps.order.outputs.no"), step("charge", "$inputs.card"), step("ship")))
    lines = Path("w.yaml").read_text().split("\n")
    line = lines.index("  - stepId: charge") + 1
    assert f"w.yaml:{line}\n" in dylog("verify", "w.yaml", "--never-learns=Bank:card").out
    done = dylog("verify", "w.yaml", "--never-learns=Bank:card", "--sarif")
    warning, failure = done.json["runs"][0]["results"]
    assert (done.status, done.json["version"], failure["level"], warning["ruleId"]) == (
        1,
        "2.1.0",
        "error",
        "unknown-name",
    )
    (field,) = [number for number, text in enumerate(lines, 1) if "$inputs.card" in text]
    assert failure["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "w.yaml"},
        "region": {"startLine": field, "startColumn": 16, "endLine": field, "endColumn": 28},
    }
    assert dylog("check", "w.yaml", "--sarif").json["runs"][0]["results"] == [warning]
    Path("w.yaml").write_text("arazzo: [")
    done = dylog("check", "w.yaml", "--sarif")
    assert (done.status, done.json["runs"][0]["results"][0]["level"]) == (2, "error")


def test_out_of_time_every_flow_that_is_written_is_listed_as_unknown(dylog):
    tokenised()
    done = dylog("flows", "w.yaml", "--json", "--timeout=1e-9")
    [found] = done.json["workflows"]
    assert [(flow["operation"], "unknown" in flow) for flow in found["flows"] + found["outputs"]] == [
        ("login", True),
        ("order", True),
    ]
    assert (done.status, found["unsent"], found["steering"]) == (3, [], [])


def test_a_loop_over_two_calls_is_decided(dylog):
    polls = [action("goto", "$response.body#/state == 'pending'", stepId="order")]
    write(
        workflow(
            step("order", "$inputs.mode"),
            step("ship", onSuccess=polls, onFailure=[action("retry")]),
            step("charge", "$inputs.card"),
        )
    )
    assert asked(dylog, "shop:card", "Bank:card") == ["holds", "fails"]
    assert dylog("plan", "w.yaml").status == 0


def test_a_nested_workflow_sees_only_what_it_is_passed(dylog):
    inner = workflow(
        step("note", {"context": "a", "selector": "$inputs.card"}),
        name="inner",
        inputs=schema(card="string") | {"required": ["card"]},
    )
    write(workflow({"stepId": "s", "workflowId": "inner"}), inner)
    assert reached(dylog) == {}
    assert "`inner` needs the input `card`" in dylog("check", "w.yaml").err
    assert dylog("flows", "w.yaml", "--workflow=inner").status == 0
