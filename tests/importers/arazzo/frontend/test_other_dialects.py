"""Workflows as people write them: with odd names, JavaScript's habits, files, cookies and OpenAPI 3.2."""

import email
import json
from pathlib import Path
from urllib.parse import unquote

import pytest

from planner.importers.arazzo.frontend.templates import split_query
from planner.importers.openapi.parameter_styles import styled
from planner.runtime.arazzo.input_schema import violations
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


def test_an_input_may_have_any_name_that_its_schema_declares(dylog, run, server):
    names = ["page[size]", "$top", "ids[0]", "first name", "dc:title"]
    inputs = schema(**dict.fromkeys([*names, "top", "page"], "string"), options=schema(**{"a[b]": "string"}))
    payload = [*[f"$inputs.{name}" for name in names], "n={$workflows.main.inputs.$top}", "$inputs.options.a[b]"]
    write(workflow(step("order", payload), inputs=inputs))
    assert set(reached(dylog)) == {*names, "options.a[b]"}
    assert asked(dylog, "shop:$top", "shop:top", "shop:dc:title") == ["fails", "holds", "fails"]
    assert run(**{name: str(n) for n, name in enumerate([*names, "options.a[b]"])}).status == 0
    assert server.requests[0].json == ["0", "1", "2", "3", "4", "n=1", "5"]


def test_a_name_that_could_be_a_path_into_another_input_is_not_guessed(dylog):
    inputs = schema(**{"page[size]": "string"}, page=schema(size="string"))
    write(workflow(step("order", "$inputs.page[size]"), inputs=inputs))
    assert asked(dylog, "shop:page.size", "shop:page[size]") == ["unknown", "unknown"]


@pytest.mark.parametrize(
    ("unreadable", "verdict"),
    [
        ("$steps.order.outputs.rows[*].note", "holds"),
        ("$env.TOKEN", "holds"),
        ("$steps.note.outputs.rows[*].id", "unknown"),
        ("${steps[which].outputs.rows}", "unknown"),
    ],
)
def test_an_unreadable_expression_waits_only_for_a_step_that_it_may_name(dylog, unreadable, verdict):
    rows = {"rows": "$response.body#/rows"}
    steps = [step("order", outputs=rows), step("ship", unreadable), step("note", "$inputs.card", outputs=rows)]
    write(workflow(step("login"), *steps))
    assert asked(dylog, "Bank:card") == [verdict]


def test_a_parameter_in_the_body_is_followed_as_it_is_sent(dylog, run, server):
    given = [parameter("body", "c", "$inputs.card"), parameter("body", "m", "$inputs.mode")]
    pay = step("charge", {"n": 1}, parameters=given, outputs={"sent": "$request.body#/c"})
    write(workflow(pay, step("order", "$steps.charge.outputs.sent")))
    assert asked(dylog, "Bank:card", "shop:card", "Bank:mode", "shop:mode") == ["fails", "fails", "fails", "holds"]
    assert run(card="c", mode="m").status == 0
    assert [request.json for request in server.requests] == [{"n": 1, "c": "c", "m": "m"}, "c"]


@pytest.mark.parametrize(
    ("given", "takes", "payload", "sent"),
    [
        (("body", "c", "$inputs.card"), None, None, '{"c":"4 2"}'),
        (("formData", "c", "$inputs.card"), None, None, "c=4%202"),
        (("body", "body", {"c": "$inputs.card"}), None, None, '{"c":"4 2"}'),
        (("body", "body", '{"c": "{$inputs.card}"}'), None, None, '{"c":"4 2"}'),
        (("body", "body", "$inputs.card"), schema(body="string", b="string"), None, '{"body":"4 2"}'),
        (("body", "order", {"c": "$inputs.card"}), schema(c="string"), None, '{"c":"4 2"}'),
        (("body", "order", {"c": "$inputs.card"}), schema(order="object"), None, '{"order":{"c":"4 2"}}'),
        (("body", "cards", ["$inputs.card"]), {"type": "array"}, None, '["4 2"]'),
        (("body", "order", {"c": "$inputs.card"}), None, None, None),
        (("body", "order.c", "$inputs.card"), None, None, None),
        (("body", "c", "$inputs.card"), None, {"c": 1}, None),
        (("body", "c", "$inputs.card"), None, "$inputs.mode", None),
    ],
)
def test_a_parameter_in_the_body_is_run_only_where_its_place_is_plain(dylog, run, server, given, takes, payload, sent):
    body = {"requestBody": {"content": {"application/json": {"schema": takes}}}} if takes else {}
    paths = {"/order": {"post": {"operationId": "order"} | body}}
    write(workflow(step("order", payload, parameters=[parameter(*given)])), paths=paths)
    assert asked(dylog, "shop:card") == ["fails"]
    assert (run(card="4 2").status, [each.body for each in server.requests]) == ((0, [sent]) if sent else (2, []))


@pytest.mark.parametrize(
    ("query", "keys", "rest"),
    [
        ("$.a[?!(@.b == 1)].c", ("a",), "$[?!(@.b == 1)].c"),
        ("$['a.]'] [ 0 ][?@.b && !(@.c < 1e2)]", ("a.]", "0"), "$[?@.b && !(@.c < 1e2)]"),
        ("$.a.*.b", ("a",), "$.*.b"),
        ("$.a..b", ("a",), "$..b"),
        ("$.a[-1]", ("a",), "$[-1]"),
        ("$.a[0,1]", ("a",), "$[0,1]"),
        ("$.a[?@ == $.b]", (), "$.a[?@ == $.b]"),
    ],
)
def test_a_query_is_split_without_being_rewritten(query, keys, rest):
    assert split_query(query) == (keys, rest)


def on_body(kind, condition):
    return {"context": "$response.body", "type": kind, "condition": condition}


@pytest.mark.parametrize(
    ("criterion", "passes"),
    [
        ("$response.body#/version == '1.10'", False),
        ("$response.body#/version == '1.1'", True),
        ("$response.body#/version == 1.10", True),
        ("$response.body#/id == '7.0'", True),
        ("$response.body#/text", True),
        ("$response.body#/zero", False),
        (on_body("jsonpath", "$[?@ == {$response.header.X-Id}]"), True),
        (on_body("jsonpath", "$[?@ == {$response.header.X-Odd}]"), False),
        (on_body("jsonpath", "$.{$response.header.X-Field}"), True),
    ],
)
def test_what_an_action_takes_a_criterion_to_mean(run, server, criterion, passes):
    criteria = [criterion if isinstance(criterion, dict) else {"condition": criterion}]
    write(workflow(step("order", onSuccess=[action("end", criteria=criteria)]), step("note")))
    headers = {"X-Id": "7", "X-Odd": "1 || @", "X-Field": "id"}
    server.script["order"] = [(200, {"version": "1.1", "id": 7, "text": "0", "zero": 0}, headers)]
    assert (run().status, server.calls) == (0, ["order"] if passes else ["order", "note"])


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [("X == '1.1' && X != '1.10'", "fails"), ("X && X == 0", "fails"), ("X == '1' && X == '2'", "holds")],
)
def test_a_proof_tells_the_spellings_of_a_number_apart(dylog, condition, verdict):
    jump = action("goto", condition.replace("X", "$response.body#/x"), stepId="note")
    write(workflow(step("login", onSuccess=[jump, action("end")]), step("note", "$inputs.card")))
    assert asked(dylog, "shop:card") == [verdict]


def responding(**fields):
    content = {"application/json": {"schema": schema(**fields)}}
    return {"/order": {"post": {"operationId": "order", "responses": {"200": {"content": content}}}}}


@pytest.mark.parametrize(
    ("criterion", "status"),
    [
        ("$response.body.rows.length == 2", 0),
        ("$response.body#/rows/length > 2", 4),
        ("$steps.login.outputs.rows.length == 1 && $inputs.card.length == 3", 0),
        ("$response.body.box.length == 7", 0),
        (on_body("regex", "/AA/gi"), 0),
        (on_body("regex", "/^aa$/"), 4),
        (on_body("regex", "/aa/"), 2),
        (on_body("jsonpath", "$[?@.rows.length > 0]"), 2),
        ("$statusCode === 200", 2),
        ("$response.body.box?.length == 7", 2),
        ("$response.body#/rows.length == 2", 2),
        ("$response.body#/rows[0] == 'aa'", 2),
        ("$response.body.rows.length-1 == 1", 2),
        ("$response.body.rows.includes('aa')", 2),
    ],
)
def test_an_idiom_of_javascript_is_evaluated_or_refused_before_any_call(dylog, run, server, criterion, status):
    criteria = [criterion if isinstance(criterion, dict) else {"condition": criterion}]
    login = step("login", {"length": 1}, outputs={"rows": "$response.body#/rows"})
    write(workflow(login, step("order", successCriteria=criteria)))
    server.script = {"login": [(200, {"rows": [1]})], "order": [(200, {"rows": ["aa", "b"], "box": {"length": 7}})]}
    done = run(card="123")
    assert (done.status, server.calls) == (status, [] if status == 2 else ["login", "order"])
    assert "warning" in done.err and "warning" in dylog("verify", "w.yaml").err


def test_a_regex_for_a_path_keeps_its_slashes(run, server):
    criterion = {"context": "$response.header.Location", "type": "regex", "condition": "/orders/"}
    write(workflow(step("order", successCriteria=[criterion])))
    server.script["order"] = [(200, {}, {"Location": "/orders/7"}), (200, {}, {"Location": "/reorders"})]
    assert [run().status, run().status] == [0, 4]


@pytest.mark.parametrize("count", [0, 1])
def test_a_proof_also_covers_a_runner_that_does_not_count(dylog, count):
    inner = workflow(step("login", successCriteria=when(f"$inputs.items.length == {count}")), name="inner")
    outer = nested("inner", items=[1]) | {"onFailure": [action("goto", stepId="note")]}
    write(
        workflow(outer, step("charge", "$inputs.mode", onSuccess=[action("end")]), step("note", "$inputs.card")), inner
    )
    assert asked(dylog, "shop:card", "Bank:mode") == ["fails", "fails"]


def test_a_proof_follows_what_is_counted(dylog):
    counting = step("login", "$inputs.card", outputs={"n": "$response.body.rows.length"})
    write(workflow(counting, step("order", "$steps.login.outputs.n")))
    assert asked(dylog, "shop:card", "shop:mode") == ["fails", "holds"]


@pytest.mark.parametrize(("query", "warned"), [("$[?(@.ok == true)]", True), ("$[?$.ok == true]", False)])
def test_a_filter_that_misses_the_objects_own_field_draws_a_warning(dylog, query, warned):
    write(workflow(step("order", successCriteria=[on_body("jsonpath", query)])), paths=responding(ok="boolean"))
    assert ("write `$.ok`" in dylog("check", "w.yaml").err) == warned


def test_a_field_called_length_draws_no_warning(dylog):
    criteria = [{"condition": "$response.body#/length > 0"}]
    write(workflow(step("order", successCriteria=criteria)), paths=responding(length="number"))
    assert dylog("check", "w.yaml").err == ""


def test_a_required_field_that_a_payload_lacks_is_named(dylog):
    takes = schema(a="string", b=schema(c="string", d="string") | {"required": ["c"]}) | {"required": ["a"]}
    paths = {"/order": {"post": {"operationId": "order", "requestBody": {"content": {"*/*": {"schema": takes}}}}}}
    write(workflow(step("order", {"a": "x", "b": {"d": "y"}})), paths=paths)
    assert [line.partition("warning: ")[2] for line in dylog("check", "w.yaml").err.splitlines() if "warn" in line] == [
        "the body of `order` needs the field `b.c`"
    ]


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Åsa", "A1"),
        (r"^(?<n>\d)\k<n>$", "11", "\u0661\u0661"),
        (r"^\w+$", "a", "a\n"),
        (r"^[\w\-\_]+$", "a-b", "é"),
        (r"(?i)\Aab\Z", "AB", "AabZ"),
    ],
)
def test_a_pattern_is_read_as_javascript_reads_it(pattern, good, bad):
    def fits(written, value):
        return not list(violations(written, value, False))

    keyed = {"patternProperties": {pattern: {"type": "integer"}}, "additionalProperties": False}
    assert [fits({"pattern": pattern}, text) for text in (good, bad)] == [True, False]
    assert [fits(keyed, value) for value in ({good: 1}, {good: "x"}, {bad: 1})] == [True, False, False]


@pytest.mark.parametrize("kind", ["application/pdf", "application/pdf; charset=ISO-8859-1", "text/csv"])
def test_a_file_is_handed_on_with_its_bytes(run, server, kind):
    file, read = b"\xef\xbb\xbf%PDF\xe2\xe3\x00\xff", "$steps.order.outputs.file"
    form = {"contentType": "multipart/form-data", "payload": {"città": "Roma", "file": read}}
    steps = [step("ship", requestBody={"contentType": kind, "payload": read}), step("note", requestBody=form)]
    download = step("order", outputs={"file": "$response.body"})
    write(workflow(download, *steps, outputs={"file": read}))
    server.script["order"] = [(200, file, {"Content-Type": kind})]
    assert run("--json").json["outputs"] == {"file": "<11 bytes>"}
    whole, framed = [request.body.encode(errors="surrogateescape") for request in server.requests[1:]]
    head = f"Content-Type: {server.requests[2].headers['Content-Type']}\r\n\r\n".encode()
    parts = [part.get_payload(decode=True) for part in email.message_from_bytes(head + framed).get_payload()]
    assert (whole, parts, 'name="città"'.encode() in framed) == (file, [b"Roma", file], True)
    write(workflow(download, step("ship", {"inside": read})))
    done = run()
    assert (done.status, "binary" in done.err, server.calls[3:]) == (4, True, ["order"])


@pytest.mark.parametrize(
    ("media_type", "value", "sent"),
    [
        ("application/json", '{"q":"{$inputs.mode}","off":"1%25"}', r'{"q":"a\"&b","off":"1%25"}'),
        ("application/json", {"q": "$inputs.mode"}, r'{"q":"a\"&b"}'),
        ("application/x-www-form-urlencoded", {"q": "$inputs.mode"}, 'q=a"&b'),
        ("text/plain", "1%25 {$inputs.mode}", '1%25 a"&b'),
    ],
)
def test_a_whole_query_string_is_written_in_its_media_type(run, server, media_type, value, sent):
    declared = [{"name": "q", "in": "querystring", "content": {media_type: {}}}]
    paths = {"/order": {"get": {"operationId": "order", "parameters": declared}}}
    write(workflow(step("order", parameters=[parameter("querystring", "q", value)])), paths=paths)
    assert run(mode='a"&b').status == 0
    query = server.requests[0].target.partition("?")[2]
    assert (unquote(query), "&" in query) == (sent, False)


def test_a_cookie_keeps_its_signs_and_cannot_add_another(run, server):
    assert styled(("c", "cookie", "cookie", "explode"), "a%3Ab:c; admin=1") == "c=a%3Ab:c%3B admin=1"
    schemes = {"key": {"type": "apiKey", "in": "cookie", "name": "sid"}}
    write(workflow(step("order")), api={"security": [{"key": []}], "components": {"securitySchemes": schemes}})
    assert run(**{"shop.key": "s%3Aa|1:2"}).status == 0
    assert server.requests[0].headers["Cookie"] == "sid=s%3Aa|1:2"


def test_a_reference_may_go_by_the_descriptions_own_uri(dylog):
    paths = {"/order": {"$ref": "https://shop.example/api#/components/pathItems/order"}}
    items = {"order": {"post": {"operationId": "order"}}}
    api = {"$self": "https://shop.example/api", "components": {"pathItems": items}}
    write(workflow(step("order")), paths=paths, api=api)
    assert dylog("check", "w.yaml").err == ""


def test_the_report_of_a_plan_does_not_warn_of_generated_text(dylog):
    write(workflow(step("refund", "$inputs.refund"), inputs=schema(refund="integer")))
    policy(dylog, "never called_twice(refund)")
    assert (
        dylog("plan", "p.dylog", "-o", "plan.json").status == dylog("render", "plan.json", "-o", "r.html").status == 0
    )
    assert "Warnings" not in Path("r.html").read_text()


@pytest.mark.parametrize("command", ["check", "verify"])
def test_sarif_covers_several_files_with_help_and_lasting_fingerprints(dylog, command):
    for file in ("a.yaml", "b.yaml"):
        write(workflow(step("order", "Hello $inputs.card"), step("note", "Hello $inputs.card")), file=file)

    def found():
        done = dylog(command, "a.yaml", "missing.yaml", "b.yaml", "--sarif")
        [log] = done.json["runs"]
        assert done.status == 2 and all(rule["help"]["text"] for rule in log["tool"]["driver"]["rules"])
        return log["results"], [json.dumps(result["partialFingerprints"]) for result in log["results"]]

    results, prints = found()
    files = [result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in results]
    assert list(dict.fromkeys(files)) == ["a.yaml", "missing.yaml", "b.yaml"]
    assert "`{{$inputs.card}}`" in results[0]["message"]["text"]
    Path("a.yaml").write_text("# one line more\n" + Path("a.yaml").read_text())
    assert found()[1] == prints and len(set(prints)) == len(prints)


@pytest.mark.parametrize(
    ("read", "named"),
    [
        ("$response.body.rows.size", "order.body#/rows/size"),
        ("$steps.login.outputs.rows.count", "login.body#/rows/count"),
        ("$inputs.card.size", "$inputs.card.size"),
        ("$response.body.box.size", None),
    ],
)
def test_a_field_of_a_list_or_a_text_draws_a_warning(run, server, read, named):
    login = step("login", outputs={"rows": "$response.body#/rows"})
    write(workflow(login, step("order", successCriteria=when(f"{read} == 1"))))
    server.script = {name: [(200, {"rows": [1], "box": {"size": 1}})] for name in ("login", "order")}
    done = run(card="c")
    warned = [line.split("`")[1] for line in done.err.splitlines() if "has no fields" in line]
    assert (done.status, warned) == ((4, [named]) if named else (0, []))


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("text/plain; charset=ISO-8859-1", [b"caf\xe9"]),
        ('application/soap+xml; charset="utf-16be"', [b"\0c\0a\0f\0\xe9"]),
        ("application/json; charset=ISO-8859-1", ['"café"'.encode()]),
        ("text/plain; charset=us-ascii", []),
    ],
)
def test_a_text_is_sent_in_the_charset_that_its_type_names(run, server, kind, sent):
    write(workflow(step("order", requestBody={"contentType": kind, "payload": "$inputs.card"})))
    done = run(card="café")
    assert [each.body.encode(errors="surrogateescape") for each in server.requests] == sent
    assert ("charset" in done.err) == (not sent)
