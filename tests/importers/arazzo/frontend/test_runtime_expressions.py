"""Where runners or readers may differ on what a workflow sends, no `holds` rests on one reading."""

import random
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
    workflow,
    write,
)


@pytest.mark.parametrize(
    "early",
    [
        [step("order", "$steps.charge.outputs.c")],
        [nested("inner", card="$steps.charge.outputs.c")],
        [step("login", outputs={"c": "$steps.charge.outputs.c"}), step("order", "$steps.login.outputs.c")],
    ],
)
def test_a_runner_may_move_a_step_after_the_one_that_it_reads(dylog, run, server, early):
    late = step("charge", outputs={"c": "$inputs.card"})
    write(workflow(*early, late), workflow(step("order", "$inputs.card"), name="inner"))
    assert asked(dylog, "shop:card") == ["unknown"]
    assert (run("--workflow=main").status, server.calls) == (2, [])


def test_a_runner_may_keep_the_outputs_of_a_workflow_that_it_ran_earlier(dylog):
    first = workflow(step("login"), name="first", outputs={"c": "$inputs.card"})
    reads = workflow(step("order", "$workflows.first.outputs.c"))
    for more, verdict in [({}, "unknown"), ({"dependsOn": ["first"]}, "fails")]:
        write(first, reads | more)
        assert asked(dylog, "shop:card") == [verdict]


def test_a_step_may_read_the_one_that_its_retry_runs(dylog):
    order = step("order", "$steps.login.outputs.t", onFailure=[action("retry", stepId="login")])
    write(workflow(order, step("login", "$inputs.card", outputs={"t": "$response.body#/token"})))
    assert asked(dylog, "shop:card") == ["holds"]


@pytest.mark.parametrize("on", ["onSuccess", "onFailure"])
def test_with_no_criteria_an_error_may_count_either_way(dylog, on):
    order = step("order", **{on: [action("goto", "$statusCode == 500", stepId="note")]})
    del order["successCriteria"]
    write(workflow(order, step("ship", onSuccess=[action("end")]), step("note", "$inputs.card")))
    assert reached(dylog) == {"card": {"note"}}
    assert "has no `successCriteria`" in dylog("check", "w.yaml").err


@pytest.mark.parametrize(
    "payload",
    [
        {"c": {"$inputs.card": None}},  # how YAML reads `c: {$inputs.card}`
        {"{$inputs.card}": 1},
        "$response.body#/id-{$inputs.card}",
    ],
)
def test_an_expression_in_an_odd_place_is_not_overlooked(dylog, payload):
    write(workflow(step("order", payload)))
    assert asked(dylog, "shop:card", "Bank:card") == ["unknown", "holds"]


@pytest.mark.parametrize(
    "payload",
    [
        {"context": "$inputs.mode", "selector": "div", "card": "$inputs.card"},
        {"context": "$inputs.mode", "selector": "/a", "type": "$inputs.card"},
        '{"a": "{$inputs.card}", "a": "{$inputs.mode}"}',
    ],
)
def test_no_part_of_a_payload_is_dropped(dylog, run, server, payload):
    write(workflow(step("order", payload)))
    assert reached(dylog) == {"card": {"order"}, "mode": {"order"}}
    assert run(card="c4rd", mode="m").status == 0 and "c4rd" in server.requests[0].body


def test_a_parameter_that_is_given_twice_is_refused(dylog):
    twice = [parameter("query", "tag", "$inputs.card"), parameter("query", "tag", "x")]
    write(workflow(step("order", parameters=twice)))
    done = dylog("verify", "w.yaml", "--never-learns=shop:card")
    assert done.status == 2 and "`tag` is given twice" in done.err


@pytest.mark.parametrize("read, verdict", [("", "fails"), (" and more", "unknown")])
def test_a_nested_workflow_may_read_its_callers_undeclared_input(dylog, read, verdict):
    inner = workflow(step("order", f"$workflows.main.inputs.pin{read}"), name="inner")
    write(workflow(step("charge", "$inputs.pin"), nested("inner")), inner)
    assert asked(dylog, "shop:pin") == [verdict]


def test_a_workflow_that_is_jumped_to_has_all_the_inputs(run, dylog, server):
    jump = action("goto", workflowId="other", parameters=[parameter(None, "mode", "new")])
    picked = [{"context": "$inputs", "selector": f"$.{name}", "type": "jsonpath"} for name in ("card", "mode")]
    other = workflow(step("note", picked), step("login", "$inputs"), name="other", inputs={})
    write(workflow(step("charge", onSuccess=[jump])), other)
    assert asked(dylog, "shop:card", "shop:mode") == ["fails", "holds"]
    assert run("--workflow=main", card="c", mode="old").status == 0
    assert [request.json for request in server.requests[1:]] == [["c", "new"], {"card": "c", "mode": "new"}]


def test_a_step_may_hand_on_the_outputs_of_the_workflow_that_it_calls(dylog):
    inner = workflow(step("login"), name="inner", outputs={"c": "$inputs.card"})
    write(workflow(nested("inner", card="$inputs.card"), step("order", "$steps.inner.outputs.c")), inner)
    assert asked(dylog, "shop:card") == ["unknown"]


@pytest.mark.parametrize(
    "sent, read",
    [
        (parameter("querystring", "q", "c={$inputs.card}"), "$request.query.c"),
        (parameter("cookie", "c", "$inputs.card"), "$request.header.Cookie"),
    ],
)
def test_a_request_may_be_read_back_by_another_name(dylog, sent, read):
    write(workflow(step("charge", parameters=[sent], outputs={"o": read}), step("note", "$steps.charge.outputs.o")))
    assert reached(dylog) == {"card": {"charge", "note"}}


@pytest.mark.parametrize(
    "kind, ends",
    [({"anyOf": [{"type": "integer"}, {"const": "all"}]}, "$inputs.n != 'all'"), ("integer", "$inputs.n")],
)
def test_a_test_of_an_input_is_not_settled_too_soon(dylog, run, server, kind, ends):
    inputs = schema(n=kind, card="string") | {"required": ["n"]}
    write(workflow(step("login", onSuccess=[action("end", ends)]), step("note", "$inputs.card"), inputs=inputs))
    assert reached(dylog) == {"card": {"note"}}
    assert (run(n=0 if kind == "integer" else '"all"').status, server.calls) == (0, ["login", "note"])


@pytest.mark.parametrize("who", [{"type": "object"}, schema(name="string") | {"additionalProperties": True}])
def test_a_question_covers_a_workflow_that_sends_the_field_inside_its_object(dylog, who):
    named = workflow(step("charge", "$inputs.who.card"), inputs=schema(who=schema(card="string")))
    write(named, workflow(step("order", "$inputs.who"), name="whole", inputs=schema(who=who)))
    assert dylog("verify", "w.yaml", "--json", "--never-learns=shop:who.card").verdicts == ["holds", "fails"]


def test_a_question_covers_a_source_of_that_name_in_another_document(dylog):
    Path("lib").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("lib")
        write(workflow(step("order", "$inputs.card"), name="buy"))
    call = nested("buy", card="$inputs.card") | {"workflowId": "$sourceDescriptions.lib.buy"}
    write(workflow(call), sources=[{"name": "lib", "url": "lib/w.yaml", "type": "arazzo"}])
    assert asked(dylog, "shop:card", "Bank:card") == ["fails", "holds"]
    assert "shop and lib.shop are separate parties, though they have one name" in dylog("flows", "w.yaml").out


@pytest.mark.parametrize("file, shared", [("shop.json", "description"), ("copy.json", "host")])
def test_a_verdict_says_so_if_two_sources_may_be_one_party(dylog, file, shared):
    api = {"servers": [{"url": "https://api.example/v1"}]}
    write(workflow(step("order", "$inputs.card")), api=api, sources=[{"name": "twin", "url": file}])
    Path("copy.json").write_text(Path("shop.json").read_text().replace("v1", "v2"))
    printed = dylog("verify", "w.yaml", "--never-learns=twin:card").out
    assert f"shop and twin are separate parties, though they have one {shared}" in " ".join(printed.split())
    assert printed.count("separate parties") == 1


def test_a_policy_does_not_count_an_operation_that_a_step_may_call_by_its_path(dylog):
    again = {"stepId": "again", "operationPath": "{$sourceDescriptions.Bank.url}#/paths/~1charge/post"}
    write(workflow(step("charge", name="pay"), again))
    asks = ["never called_twice(charge)", "never called_twice(pay)"]
    assert policy(dylog, *asks).verdicts == ["fails", "holds"]
    Path("Bank.json").unlink()
    assert policy(dylog, *asks).verdicts == ["unknown", "holds"]


def test_one_variable_of_the_environment_does_not_fill_two_inputs(run, server, monkeypatch):
    write(workflow(step("charge", "$inputs.key"), step("order", "$inputs.Key"), inputs={}))
    monkeypatch.setenv("DYLOG_INPUT_KEY", "for the bank")
    done = run()
    assert (done.status, server.calls) == (2, []) and "DYLOG_INPUT_KEY could mean" in done.err


def test_hides_does_not_overlook_a_criterion_that_reads_an_echo(dylog):
    ends = [action("end", "$response.body#/c == $inputs.mode")]
    write(workflow(step("charge", "$inputs.card", onSuccess=ends), step("order")))
    assert policy(dylog, "hides $card from shop").verdicts == ["holds"]
    assert dylog("verify", "p.dylog", "--json", "--echoes=Bank").verdicts != ["holds"]


def test_a_policy_does_not_lose_an_input_that_another_workflow_splits_otherwise(dylog, run, server):
    named = workflow(step("charge", "$inputs.who.card"), inputs=schema(who=schema(card="string")))
    write(named, workflow(step("order", "$inputs.who"), name="whole", inputs=schema(who="object")))
    policy(dylog, "sometimes completed", program="main; whole")
    dylog("plan", "p.dylog", "-o", "plan.json")
    assert run(file="plan.json", who='{"card": "c"}').status == 0 and server.requests[1].json == {"card": "c"}
    assert policy(dylog, "never learns(shop, $who_card)", program="main; whole").verdicts == ["unknown"]
    assert policy(dylog, "never learns(shop, $who_card)").verdicts == ["holds"]


def after_login(order, ticket="$inputs.card"):
    outputs = {"ticket": "$steps.login.outputs.ticket"}
    first = workflow(step("login", "$inputs.card", outputs={"ticket": ticket}), name="first", outputs=outputs)
    write(first, workflow(order, dependsOn=["first"]))


@pytest.mark.parametrize("seed", range(5))
def test_text_that_another_runner_evaluates_is_no_constant(dylog, seed):
    rng = random.Random(seed)
    known = ["dependencies.first.ticket", "dependencies['first'].ticket", "inputs['card']"]
    for _ in range(4):
        inner = rng.choice(known)
        text = rng.choice([f"a ${inner} b", f"a {{${inner}}}", f"${{{inner}}}", f"{{{{ {inner} }}}}", f"${inner}"])
        whole = rng.choice([text, text, "$env.CARD", "$vars.card", "a {$context.card}", "$.inputs.card"])
        places = [
            step("order", {"a": [whole]}),
            step("order", parameters=[parameter("header", "A", whole)]),
            step("order", {text: 1}),
            step("order", parameters=[parameter("query", text, 1)]),
            step("order", requestBody={"contentType": f"text/plain; a={text}", "payload": "a"}),
            step("order", requestBody={"payload": {}, "replacements": [{"target": f"/{text}", "value": 1}]}),
            step("order", {"context": "$inputs.mode", "selector": f"/{text}", "type": "jsonpointer"}),
            step("order", **{"x-auth": text}),
        ]
        after_login(order := rng.choice(places))
        assert asked(dylog, "shop:card") == ["unknown"], order


def test_a_dependency_holds_what_its_output_holds_and_is_not_run(dylog, run, server):
    after_login(step("order", "$dependencies.first.ticket"), ticket="$response.body#/id")
    assert asked(dylog, "shop:card") == ["holds"]
    assert "write `$workflows.first.outputs.ticket`" in dylog("check", "w.yaml").err
    assert (run("--workflow=main", card="c").status, server.calls) == (2, [])


def test_an_expression_that_cannot_be_parsed_may_read_the_workflow_that_it_names(dylog):
    inner = workflow(step("login", "$inputs.card", outputs={"all": "$response.body"}), name="inner")
    main = workflow(nested("inner"), step("order", "$workflows['inner'].steps.login.outputs.all"))
    write(inner, main)
    rows = dylog("flows", "w.yaml", "--workflow=main", "--json").json["workflows"][0]["outputs"]
    assert ("login.all", "order") in [(row["output"], row["operation"]) for row in rows]


def test_other_text_with_a_dollar_stays_text(run, server):
    texts = ["$HOME/bin", "$USD", "$9.99", "$ref", "Dear {{name}}", "${PATH}", "$AAPL.US rose", "{{ message.text }}"]
    write(workflow(step("order", texts)))
    assert run().status == 0 and server.requests[0].json == texts


@pytest.mark.parametrize(
    "text",
    [
        "${inputs}",
        "{{ toJson inputs.card }}",
        "{{ workflows.first.outputs.ticket }}",
        "{{env.CARD}}",
        "$(inputs.card)",
        "<%= inputs.card %>",
        "Bearer $input.card",
        "a $inputs#/card",
        "$steps.note.request.body",
        "$steps.note.response.body",
    ],
)
def test_a_mention_of_the_data_in_another_notation_is_no_constant(dylog, text):
    write(workflow(step("note", "$inputs.card"), step("charge", {"a": text})))
    assert asked(dylog, "Bank:card") == ["unknown"]


@pytest.mark.parametrize(
    "more",
    [
        {"x-auth": "$outputs.c"},
        {"x-auth": "$components.parameters.c"},
        {"x-auth": "$env.CARD"},
        {"parameters": [{"reference": "$components.parameters.extended"}]},
        {"parameters": [{"reference": "$components.parameters.c", "value": 1, "x-value": "$inputs.card"}]},
    ],
)
def test_an_extension_may_read_the_data_by_way_of_another_name(dylog, more):
    inner = workflow(step("note"), name="inner", outputs={"c": "$inputs.card"})
    extended = parameter("header", "d", 1) | {"x-value": "$inputs.card"}
    components = {"parameters": {"c": parameter("header", "c", "$inputs.card"), "extended": extended}}
    write(workflow(nested("inner", card="$inputs.card"), step("charge", **more)), inner, components=components)
    assert asked(dylog, "Bank:card") == ["unknown"]


@pytest.mark.parametrize("text", ["all: $inputs", "card $.inputs.card", "$context.inputs.card and more"])
def test_any_mention_of_the_inputs_after_a_dollar_is_no_constant(dylog, text):
    write(workflow(step("order", {"a": text})))
    assert asked(dylog, "shop:card") == ["unknown"]


@pytest.mark.parametrize(
    "value",
    [
        *["$.card", "a {$.card}", "$['card']", '$["card"]', "$..card", "$.*", "$card", "{$card}", "inputs.card"],
        *["${CARD}", "{{ card | upper }}", "#{card}", "%card%", "{card}"],
        *["a [[inputs.card]]", "=inputs.card", "$inputs.Card", "$inputs#/%63ard", "$url#/card"],
        *["$inputs.card|upper", "$inputs.card@example.org", "$inputs#/card or none", "$inputs.*"],
        *["$response.body#/a || $inputs.card", {"$ref": "body.yaml"}, {"{{ toJson inputs.card }}": 1}, {"${card}": 1}],
    ],
    ids=str,
)
def test_any_notation_that_names_the_data_is_no_constant(dylog, value):
    write(workflow(step("order", {"a": value})))
    assert asked(dylog, "shop:card") == ["unknown"]


@pytest.mark.parametrize(
    ("output", "read"),
    [
        ("$.data.all", "c"),
        ("body.all", "c"),
        ("$inputs.card", "c|trim"),
        ("$request.body#/a|trim", "c"),
        ("$request.body['a']", "c"),
    ],
)
def test_an_output_that_a_runner_may_fill_is_not_empty(dylog, output, read):
    login = step("login", {"a": "$inputs.card"}, outputs={"c": output})
    write(workflow(login, step("order", f"$steps.login.outputs.{read}")))
    assert asked(dylog, "shop:card") == ["unknown"]


def test_graphql_and_odd_names_that_are_declared_stay_as_they_are(dylog, run, server):
    query = "mutation($card: ID) { pay(card: $card) { card } }"
    inputs = {"type": "object", "properties": {"card": {"type": "string"}, "a+b": {"default": "x"}}}
    write(workflow(step("order", {"query": query, "b": "$inputs.a+b"}), inputs=inputs))
    assert asked(dylog, "shop:card") == ["holds"]
    assert run().status == 0 and server.requests[0].json == {"query": query, "b": "x"}
