"""What goes over the wire."""

import base64
import email
import json
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qs, unquote
from xml.etree import ElementTree

import pytest

import planner
from planner.importers.openapi.parameter_styles import styled
from tests.cli.running import DYLOG
from tests.importers.arazzo.support import HANG, HANG_UP, action, asked, parameter, schema, step, when, workflow, write

AWKWARD = 'a/../b?c=1&d=2#e "f" \\ {$inputs.card} <g>\'; é%2F+'
ITEMS = {"/items/{id}": {"get": {"operationId": "items", "parameters": [{"name": "id", "in": "path"}]}}}


def body(content_type, payload, **fields):
    return {"requestBody": {"contentType": content_type, "payload": payload, **fields}}


@pytest.mark.parametrize(
    ("location", "style", "explode", "expected"),
    [
        ("path", "simple", False, ["a%20b", "1,2", "x,1,y,2"]),
        ("path", "simple", True, ["a%20b", "1,2", "x=1,y=2"]),
        ("path", "label", False, [".a%20b", ".1,2", ".x,1,y,2"]),
        ("path", "label", True, [".a%20b", ".1.2", ".x=1.y=2"]),
        ("path", "matrix", False, [";p=a%20b", ";p=1,2", ";p=x,1,y,2"]),
        ("path", "matrix", True, [";p=a%20b", ";p=1;p=2", ";x=1;y=2"]),
        ("query", "form", False, ["p=a%20b", "p=1,2", "p=x,1,y,2"]),
        ("query", "form", True, ["p=a%20b", "p=1&p=2", "x=1&y=2"]),
        ("query", "spaceDelimited", False, ["p=a%20b", "p=1%202", "p=x%201%20y%202"]),
        ("query", "pipeDelimited", False, ["p=a%20b", "p=1%7C2", "p=x%7C1%7Cy%7C2"]),
        ("query", "deepObject", True, ["p=a%20b", "p=1&p=2", "p%5Bx%5D=1&p%5By%5D=2"]),
        ("header", "simple", True, ["a b", "1,2", "x=1,y=2"]),
    ],
)
def test_parameter_styles(location, style, explode, expected):
    data = ("p", location, style, *["explode"] * explode)
    assert [styled(data, value) for value in ("a b", [1, 2], {"x": 1, "y": 2})] == expected


def test_a_declared_style_is_used_and_a_missing_value_is_left_out(run, server):
    declared = [{"name": "t", "in": "query", "style": "pipeDelimited"}, {"$ref": "#/components/parameters/f"}]
    api = {"components": {"parameters": {"f": {"name": "f", "in": "query", "content": {"application/json": {}}}}}}
    given = [
        parameter("query", "t", "$inputs.tags"),
        parameter("query", "f", {"a": 1}),
        parameter("query", "m", "$inputs.mode"),
    ]
    paths = {"/find": {"parameters": declared, "get": {"operationId": "find"}}}
    write(workflow(step("find", parameters=given), inputs=schema(tags="array", mode="string")), paths=paths, api=api)
    assert run(tags='["a", "b"]').status == 0
    assert server.requests[0][:2] == ("GET", "/shop/find?t=a%7Cb&f=%7B%22a%22%3A1%7D")
    assert "Content-Type" not in server.requests[0].headers


def test_text_stays_data_in_a_url_a_header_and_a_cookie(run, server):
    given = [
        parameter(where, name, "$inputs.mode")
        for where, name in [("path", "id"), ("query", "q"), ("header", "X-M"), ("cookie", "c")]
    ]
    whole = parameter("querystring", "all", "a={$inputs.mode}&b=1")
    write(workflow(step("items", parameters=given), step("note", parameters=[whole])), paths=ITEMS)
    assert run(mode=AWKWARD, card="secret").status == 0
    first, second = server.requests
    path, query = first.target.split("?")
    assert [unquote(segment) for segment in path.split("/")] == ["", "shop", "items", AWKWARD]
    assert parse_qs(query) == {"q": [AWKWARD]}
    assert first.headers["X-M"].encode("latin-1").decode() == AWKWARD
    assert ";" not in first.headers["Cookie"] and unquote(first.headers["Cookie"]) == f"c={AWKWARD}"
    assert parse_qs(second.target.partition("?")[2]) == {"a": [AWKWARD], "b": ["1"]}


def test_text_stays_data_in_every_kind_of_body(run, server):
    form = "application/x-www-form-urlencoded"
    bodies = [
        body("application/json", '{"a": "<{$inputs.mode}>", "b": {$inputs.mode}}'),
        body(form, {"a": "$inputs.mode"}),
        body(form, "a={$inputs.mode}"),
        body("application/xml", "<a>{$inputs.mode}</a>"),
        body("multipart/form-data", {"a": "$inputs.mode"}),
    ]
    write(workflow(*[step("note", name=f"s{n}", **fields) for n, fields in enumerate(bodies)]))
    assert run(mode=AWKWARD, card="secret").status == 0
    as_json, fields, template, xml, parts = server.requests
    assert as_json.json == {"a": f"<{AWKWARD}>", "b": AWKWARD}
    assert parse_qs(fields.body) == parse_qs(template.body) == {"a": [AWKWARD]}
    assert fields.headers["Content-Type"] == form
    assert ElementTree.fromstring(xml.body).text == AWKWARD
    message = email.message_from_bytes(f"Content-Type: {parts.headers['Content-Type']}\r\n\r\n{parts.body}".encode())
    assert [part.get_payload(decode=True).decode() for part in message.get_payload()] == [AWKWARD]


@pytest.mark.parametrize(
    ("where", "value", "why"),
    [("header", "a\r\nX-Evil: 1", "line break"), ("path", "..", "another path"), ("path", "", "has no value")],
)
def test_a_value_that_cannot_stay_data_is_not_sent(run, server, where, value, why):
    given = [parameter(place, "id", given) for place, given in {"path": "1", where: "$inputs.mode"}.items()]
    write(workflow(step("items", parameters=given)), paths=ITEMS)
    done = run(mode=value)
    assert (done.status, server.calls) == (2 if value else 4, [])
    assert why in done.err and "Evil" not in done.out + done.err


@pytest.mark.slow
def test_a_response_is_not_read_as_an_expression(run, server):
    order = step("order", outputs={"text": "$response.body#/text"})
    write(workflow(order, step("note", {"a": "$steps.order.outputs.text", "b": "<{$steps.order.outputs.text}>"})))
    for text in ("{$inputs.card}", "$inputs.card", "<absent>", "<json>1"):
        server.script = {"order": [(200, {"text": text})]}
        assert run(card="secret").status == 0
        assert server.requests[-1].json == {"a": text, "b": f"<{text}>"}


def test_values_keep_their_types_and_replacements_overwrite(run, server):
    item = schema(sku="string", price=schema(cents="integer"))
    inputs = schema(order=schema(card="string", n="integer", items={"type": "array", "items": item}), rate="number")
    replacements = [
        {"target": "/card", "value": "hidden"},
        {"target": "$.items[?@.sku == 'b'].sku", "targetSelectorType": "jsonpath", "value": "$inputs.rate"},
    ]
    write(
        workflow(step("order", **body("application/json", "$inputs.order", replacements=replacements)), inputs=inputs)
    )
    items = [{"sku": "a", "price": {"cents": 1}}, {"sku": "b"}]
    assert run(order=json.dumps({"card": "secret", "items": items}), rate=0.5, **{"order.n": 2}).status == 0
    assert server.requests[0].json == {"card": "hidden", "n": 2, "items": [items[0], {"sku": 0.5}]}


def test_selectors_headers_and_criteria_read_a_response(run, server):
    criteria = [
        {"context": "$statusCode", "condition": "^2", "type": "regex"},
        {"context": "$response.body", "condition": "$.pets[?@.kind == '{$inputs.mode}']", "type": "jsonpath"},
        *when("$response.body.pets[0].age >= 2 && !($response.header.X-Left == 0 || $response.body#/none != null)"),
    ]
    names = {"context": "$response.body", "selector": "$.pets[*].kind", "type": "jsonpath"}
    order = step("order", successCriteria=criteria, outputs={"names": names, "left": "$response.header.x-left"})
    write(workflow(order, step("note", ["$steps.order.outputs.names#/1", "$steps.order.outputs.left"])))
    server.script = {"order": [(202, {"pets": [{"kind": "cat", "age": 2}, {"kind": "dog"}]}, {"X-Left": "7"})]}
    assert run(mode="dog").status == 0
    assert server.requests[-1].json == ["dog", "7"]
    assert run(mode="x' || @.kind == 'dog").status == 4


def test_components_and_parameters_at_every_level(run, server):
    components = {"parameters": {"p": parameter("header", "X-P", "1")}, "successActions": {"out": action("end")}}
    shared = [{"reference": "$components.parameters.p"}, parameter("query", "m", "$inputs.mode")]
    own = {"parameters": [{"reference": "$components.parameters.p", "value": "2"}]}
    ends = {"onSuccess": [{"reference": "$components.successActions.out"}]}
    write(workflow(step("order"), step("ship", **own, **ends), step("note"), parameters=shared), components=components)
    assert run(mode="x").status == 0
    assert [(r.target, r.headers["X-P"]) for r in server.requests] == [
        ("/shop/order?m=x", "1"),
        ("/shop/ship?m=x", "2"),
    ]


def test_nested_workflows_prerequisites_and_other_documents(run, server):
    inputs = schema(user={"type": "string", "default": "guest"}, word="string")
    login = step("login", ["$inputs.user", "$inputs.word"], outputs={"t": "$response.body#/t"})
    write(workflow(login, name="auth", inputs=inputs, outputs={"token": "$steps.login.outputs.t"}), file="auth.json")
    nested = {"stepId": "in", "workflowId": "$sourceDescriptions.lib.auth", "outputs": {"t": "$outputs.token"}}
    nested["parameters"] = [parameter(None, "word", "$inputs.card")]
    first = workflow(step("note", "$inputs.count"), name="first", inputs=schema(count="integer"))
    main = workflow(step("order", "$steps.in.outputs.t", dependsOn=["in"]), nested, dependsOn=["first"])
    write(main, first, sources=[{"name": "lib", "url": "auth.json", "type": "arazzo"}])
    server.script = {"login": [(200, {"t": "T"})]}
    assert run("--workflow=main", card="c", count=3).status == 0
    assert [(r.operation, r.json) for r in server.requests] == [("note", 3), ("login", ["guest", "c"]), ("order", "T")]
    assert "--workflow: main, first" in run().err


def test_a_retry_may_run_another_step_first(run, server):
    login = step("login", outputs={"t": "$response.body#/t"})
    again = [action("retry", "$statusCode == 401", stepId="login")]
    write(workflow(login, step("order", "$steps.login.outputs.t", onFailure=again)))
    server.script = {"login": [(200, {"t": "old"}), (200, {"t": "new"})], "order": [401, 200]}
    assert run().status == 0
    assert [r.body for r in server.requests] == ["", '"old"', "", '"new"']


def test_security_schemes_take_credentials_for_their_own_source_alone(run, server, monkeypatch):
    schemes = {
        "key": {"type": "apiKey", "in": "query", "name": "k"},
        "basic": {"type": "http", "scheme": "basic"},
        "oauth": {"type": "oauth2"},
    }
    paths = {"/ship": {"post": {"operationId": "ship", "security": [{"oauth": []}]}}}
    api = {"components": {"securitySchemes": schemes}, "security": [{"key": [], "basic": []}]}
    write(workflow(step("order"), step("ship"), step("charge")), paths=paths, api=api)
    monkeypatch.setenv("DYLOG_INPUT_SHOP_OAUTH", "a-token")
    done = run(**{"shop.key": "a key", "shop.basic": "ada:sesame"})
    assert [(r.target, r.headers["Authorization"]) for r in server.requests] == [
        ("/shop/order?k=a%20key", "Basic " + base64.b64encode(b"ada:sesame").decode()),
        ("/shop/ship", "Bearer a-token"),
        ("/Bank/charge", None),
    ]
    assert "sesame" not in done.out and "a-token" not in done.out


@pytest.mark.slow
def test_a_retry_keeps_its_idempotency_key_and_heeds_retry_after(run, server):
    paths = {"/order": {"post": {"operationId": "order", "parameters": [{"name": "Idempotency-Key", "in": "header"}]}}}
    write(
        workflow(step("order", onFailure=[action("retry", retryAfter=3600)]), step("order", name="more")), paths=paths
    )
    server.script = {"order": [(503, {}, {"Retry-After": "1"}), 200]}
    assert "after(1)" in run("--json").json["trace"]
    first, second, third = [request.headers["Idempotency-Key"] for request in server.requests]
    assert first == second != third


@pytest.mark.slow
@pytest.mark.parametrize("answer", [HANG, HANG_UP])
def test_no_response_fails_the_step_and_nothing_is_sent_again(run, server, answer):
    fields = {"parameters": [parameter("path", "id", 1)], "onFailure": [action("goto", stepId="refund")]}
    write(
        workflow(step("items", timeout=1500 if answer == HANG else 30_000, **fields), step("ship"), step("refund")),
        paths=ITEMS,
    )
    server.script = {"items": [answer]}
    assert (run().status, server.calls) == (0, ["items", "refund"])


def test_cookies_are_not_kept_and_odd_bodies_are_text(run, server):
    order = step("order", outputs={"all": "$response.body"})
    write(workflow(order, step("note", ["$steps.order.outputs.all"])))
    for sent, read in [(b"{broken", "{broken"), (b'"\\ud800"', "?"), (b"[" * 5000, "[" * 5000), (b"", None)]:
        server.script = {"order": [(200, sent, {"Set-Cookie": "s=1"})]}
        assert run().status == 0
        assert (server.requests[-1].json, server.requests[-1].headers["Cookie"]) == ([read], None)


def test_the_declared_server_is_called_only_if_no_address_is_given(dylog, server, serve):
    variables = {"base": {"default": "v1"}}
    write(workflow(step("order")), api={"servers": [{"url": server.url + "/{base}/", "variables": variables}]})
    assert dylog("run", "w.yaml", "--simulate").status in (0, 4)
    assert "no source called `shopp`" in dylog("run", "w.yaml", f"--peer=shopp={serve().url}").err
    assert "shop, who has no address" in dylog("run", "w.yaml", f"--peer=Bank={serve().url}").err
    assert server.requests == []
    done = dylog("run", "w.yaml")
    assert (done.status, server.requests[0].target) == (0, "/v1/order")
    assert f"shop is at {server.url}/v1/" in done.err


@pytest.mark.slow
def test_a_paused_run_is_resumed_from_the_journal_alone(run, dylog, server):
    write(
        workflow(
            step("order", outputs={"id": "$response.body#/id"}),
            step("charge", ["$steps.order.outputs.id", "$inputs.card"], onFailure=[action("retry", retryAfter=3)]),
        )
    )
    server.script = {"order": [(200, {"id": 7})], "charge": [503, 200]}
    assert run("--detach", "--id=a", card="c").status == 3
    for file in ("w.yaml", "shop.json", "Bank.json"):
        Path(file).unlink()
    assert dylog("resume", "a").status == 0
    assert [r.body for r in server.requests] == ["", '[7,"c"]', '[7,"c"]']


def test_a_plan_file_and_an_imported_spec_stand_alone(run, dylog, server):
    write(workflow(step("charge", "$inputs.card")))
    assert dylog("import", "w.yaml", "-o", "w.dylog").status == 0
    for made_from in ("w.yaml", "w.dylog"):
        assert dylog("plan", made_from, "-o", "plan.json").status == 0
        assert run("--spec", made_from, file="plan.json", card=made_from).status == 0
    assert [request.json for request in server.requests] == ["w.yaml", "w.dylog"]
    for spared in ("w.yaml", "shop.json"):
        assert "would be overwritten" in dylog("plan", "w.yaml", "-o", spared).err


def test_a_sample_of_the_first_format_still_runs(run, dylog, server):
    assert dylog("plan", Path(__file__).parent / "format-1.dylog", "-o", "plan.json").status == 0
    server.script = {"order": [(200, {"id": 7})]}
    assert run("--json", file="plan.json", card="c", mode="PAY").json["outputs"] == {"id": 7}
    assert [(request.target, request.body) for request in server.requests] == [
        ("/shop/order", ""),
        ("/Bank/charge", '{"card":"c","order":7}'),
    ]


def test_from_python(dylog, server):
    order = step("order", "$inputs.who", outputs={"id": "$response.body#/id"})
    write(workflow(order, inputs=schema(who=schema(age="number")), outputs={"id": "$steps.order.outputs.id"}))
    server.script = {"order": [(200, {"id": [7]})]}
    result = planner.run(planner.plan("w.yaml"), inputs={"who": {"age": 1.5}}, peers={"shop": f"{server.url}/shop"})
    assert (result.outputs, server.requests[0].json) == ({"id": [7]}, {"age": 1.5})


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({}, "the input `n` has no value"),
        ({"n": "sesame"}, "is not JSON of its type, integer"),
        ({"n": "987654"}, "does not meet the `maximum`"),
        ({"n": "1", "whom": "sesame"}, "did you mean `who`"),
        ({"n": "1", "who": '{"name": "a", "sesame": "sesame"}'}, "`who` holds a field that its schema lacks"),
    ],
)
def test_bad_inputs_are_refused_without_being_shown(run, server, given, why):
    inputs = schema(n={"type": "integer", "maximum": 9}, who=schema(name="string")) | {"required": ["n"]}
    write(workflow(step("order", "$inputs.who"), inputs=inputs))
    done = run(**given)
    assert (done.status, server.calls) == (2, [])
    assert why in done.err and "sesame" not in done.err and "987654" not in done.err


@pytest.mark.slow
@pytest.mark.parametrize("keyed", [False, True])
def test_after_a_crash_only_a_request_with_a_key_is_sent_again(dylog, server, keyed):
    declared = [{"name": "Idempotency-Key", "in": "header"}] * keyed
    write(
        workflow(step("order", timeout=600_000)),
        paths={"/order": {"post": {"operationId": "order", "parameters": declared}}},
    )
    server.script = {"order": [HANG, 200]}
    with subprocess.Popen([*DYLOG, "run", "w.yaml", "--id=a", f"--peer=shop={server.url}/shop"]) as process:
        while len(server.script["order"]) > 1 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    done = dylog("resume", "a")
    keys = [request.headers["Idempotency-Key"] for request in server.requests]
    assert (done.status, keys) == ((0, [keys[0]] * 2) if keyed else (4, [None]))
    assert keyed or "in doubt" in done.err


def test_what_json_cannot_spell_is_no_number(run, server):
    write(workflow(step("order", "$inputs.n"), inputs=schema(n="number")))
    for value in ("NaN", "1e999"):
        assert "`n` is not JSON of its type" in run(n=value).err
    assert server.calls == []


@pytest.mark.parametrize(
    ("payload", "query", "expected"),
    [
        ({"0": "$inputs.card"}, "$[0]", "fails"),
        (["$inputs.card"], "$['0']", "fails"),
        (["$inputs.card"], "$[0]", "holds"),
    ],
)
def test_jsonpath_tells_an_index_from_a_name(dylog, payload, query, expected):
    replacements = [{"target": query, "targetSelectorType": "jsonpath", "value": 1}]
    write(workflow(step("order", requestBody={"payload": payload, "replacements": replacements})))
    assert asked(dylog, "shop:card") == [expected]


def test_a_second_append_does_not_overwrite_the_first(dylog):
    replacements = [{"target": "/list/-", "value": value} for value in ("$inputs.card", 1)]
    write(workflow(step("order", requestBody={"payload": {}, "replacements": replacements})))
    assert asked(dylog, "shop:card") == ["fails"]


def test_a_value_put_past_the_end_of_a_list_is_read_at_its_end(dylog):
    body = {"payload": [], "replacements": [{"target": "/3", "value": "$inputs.card"}]}
    first = step("order", requestBody=body, outputs={"first": "$request.body#/0"})
    write(workflow(first, step("charge", "$steps.order.outputs.first")))
    assert asked(dylog, "Bank:card") == ["fails"]
