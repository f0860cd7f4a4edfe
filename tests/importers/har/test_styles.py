"""A request that `run` makes is read back as the message that it was made from, in each of OpenAPI's styles."""

import json

from planner.analysis.load import load_spec
from planner.analysis.logs import read_log
from planner.importers.services import services_of
from planner.language import parse_term
from planner.runtime.services.requests import request_of

INTEGERS = {"type": "array", "items": {"type": "integer"}}
POINT = {"type": "object", "properties": {"x": {"type": "number"}, "on": {"type": "boolean"}}}
VALUES = [({"type": "string"}, '"1 ü/&=7"'), (INTEGERS, "[1, 2]"), (INTEGERS, "[1]"), (POINT, "{x: 2, on: true}")]
STYLES = {
    "path": "simple label matrix",
    "query": "form spaceDelimited pipeDelimited",
    "header": "simple",
    "cookie": "form",
}
CASES = [
    ({"in": place, "style": style, "explode": explode, "schema": schema}, value)
    for place, styles in STYLES.items()
    for style in styles.split()
    for explode in (False, True)[: 1 if "Delimited" in style else 2]
    for schema, value in VALUES
]
NESTED = {"type": "object", "properties": {"at": POINT, "ids": INTEGERS}}
CASES += [
    ({"in": "query", "style": "deepObject", "schema": NESTED}, "{at: {x: 0.25}, ids: [3, 4]}"),
    ({"in": "query", "content": {"application/json": {"schema": NESTED}}}, "{at: {x: 0.25}}"),
    ({"in": "query", "schema": {"type": "object", "additionalProperties": {"type": "integer"}}}, "{a: 1, b: 2}"),
]


def test_each_style(tmp_path):
    paths = {
        f"/p{n}" + "/{v}" * (case["in"] == "path"): {
            "get": {"operationId": f"op{n}", "parameters": [case | {"name": "v"}]}
        }
        for n, (case, _) in enumerate(CASES)
    }
    calls = [f"op{n}(self, api, {{v: {value}}})" for n, (_, value) in enumerate(CASES)]
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    (tmp_path / "a.dylog").write_text(f'agent me. use "api.json" as api. query q: do {" | ".join(calls)}.')
    theory, entries = load_spec(str(tmp_path / "a.dylog")), []
    terms = [parse_term(text, theory.agent) for text in calls]
    for term in terms:
        made = request_of(services_of(theory)["api"].operations[term.name], term, {})
        headers = [{"name": name, "value": value} for name, value in made.headers.items()]
        request = {"method": made.method, "url": f"https://api.example{made.target}", "headers": headers}
        entries.append({"startedDateTime": "2026-01-01T00:00:00Z", "request": request})
    (tmp_path / "a.har").write_text(json.dumps({"log": {"entries": entries}}))
    assert [entry.term for entry in read_log(str(tmp_path / "a.har"), theory).entries] == terms
