"""What OpenAPI 3.2 has added, as it goes on the wire."""

import json
from pathlib import Path

import pytest

from planner.importers.openapi.parameter_styles import Unsendable, styled, target
from tests.importers.arazzo import support
from tests.importers.arazzo.conftest import dylog, run, serve, server  # noqa: F401
from tests.importers.arazzo.support import asked, parameter, schema, step, when, workflow, write

# ruff: noqa: F811


def test_further_methods_are_sent_as_they_are_spelt(run, server, monkeypatch):
    methods = {"query": "QUERY", "additionalOperations/COPY": "COPY", "additionalOperations/Link": "Link"}
    for method in methods.values():
        monkeypatch.setattr(support._Handler, f"do_{method}", support._Handler.do_POST, raising=False)
    paths = {"/x": {"query": {}, "additionalOperations": {"COPY": {}, "Link": {}}}}
    at = "{$sourceDescriptions.shop.url}#/paths/~1x/"
    write(workflow(*[{"stepId": name, "operationPath": at + key} for key, name in methods.items()]), paths=paths)
    assert (run().status, [request.method for request in server.requests]) == (0, list(methods.values()))


def test_the_fields_of_a_whole_query_string_follow_their_encoding(run, server):
    form = {"application/x-www-form-urlencoded": {"$ref": "#/components/mediaTypes/form"}}
    declared = [{"name": "q", "in": "querystring", "content": form}]
    write(
        workflow(step("order", parameters=[parameter("querystring", "q", {"ids": [1, 2], "tags": [3, 4]})])),
        paths={"/order": {"get": {"operationId": "order", "parameters": declared}}},
        api={"components": {"mediaTypes": {"form": {"encoding": {"ids": {"explode": False}}}}}},
    )
    assert (run().status, server.requests[0].target) == (0, "/shop/order?ids=1,2&tags=3&tags=4")


def test_reserved_expansion_keeps_escapes_and_cannot_leave_the_path():
    assert styled(("q", "query", "form", "reserved"), "a%2Bb/50%&") == "q=a%2Bb/50%25%26"
    assert styled(("m", "path", "matrix"), "") == ";m"
    with pytest.raises(Unsendable):
        target(("/a/{p}/b",), {"p": styled(("p", "path", "simple", "reserved"), "%2e%2E")}, "")


@pytest.mark.parametrize("place", ["https://shop.example/v1/parts/keys.json", "/v1/parts/keys.json", "parts/keys.json"])
def test_a_security_scheme_may_be_named_by_a_uri_that_self_resolves(run, server, place):
    Path("parts").mkdir()
    back = {"$self": "https://shop.example/v1/parts/keys.json", "key": {"$ref": "../api#/x-key"}}
    Path("parts/keys.json").write_text(json.dumps(back))
    api = {"$self": "https://shop.example/v1/api", "x-key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
    write(workflow(step("order")), api=api | {"security": [{f"{place}#/key": []}]})
    assert (run(**{"shop.key": "k"}).status, server.requests[0].headers["X-Key"]) == (0, "k")


@pytest.mark.parametrize(("kind", "start"), [("application/x-ndjson", ""), ("application/geo+json-seq", "\x1e")])
def test_a_sequence_is_a_list_whose_items_have_the_item_schema(dylog, run, server, kind, start):
    responses = {"200": {"content": {kind: {"itemSchema": schema(id="object")}}}}
    first = step("order", "$inputs.card", outputs={"id": "$response.body#/0/id"})
    first["successCriteria"] = when("$response.body#/0/id/n == 1")
    second = step("charge", requestBody={"contentType": kind, "payload": ["$steps.order.outputs.id", 2]})
    write(workflow(first, second), paths={"/order": {"post": {"operationId": "order", "responses": responses}}})
    server.script["order"] = [(200, f'{start}{{"id": {{"n": 1}}}}\n'.encode(), {"Content-Type": kind})]
    assert (run(card="c").status, server.requests[1].body) == (0, f'{start}{{"n":1}}\n{start}2\n')
    assert asked(dylog, "Bank:card") == ["fails"]
