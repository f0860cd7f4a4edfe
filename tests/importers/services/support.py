"""Small descriptions, and specs that use them."""

import json
from pathlib import Path

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
KEY = {"name": "Idempotency-Key", "in": "header", "schema": TEXT}


def record(*required, **fields):
    return {"type": "object", "required": list(required), "properties": fields}


def content(schema, media_type="application/json"):
    return {"content": {media_type: {"schema": schema}}}


def operation(name, body=None, result=None, **fields):
    written = {"operationId": name, "responses": {"200": content(result) if result else {}}}
    return written | ({"requestBody": content(body) | {"required": True}} if body else {}) | fields


def describe(*operations, file="api.json", paths=None, **fields):
    """Into the working folder. Each operation is a POST to a path of its name."""
    own = {f"/{each['operationId']}": {"post": each} for each in operations}
    Path(file).write_text(json.dumps({"openapi": "3.1.0", "paths": own | (paths or {}), **fields}))


def spec(text, use='use "api.json" as psp.'):
    Path("s.dylog").write_text(f"agent me.\n{use}\n{text}\n")
    return "s.dylog"


def call(name, request="{}", then="skip"):
    """A program that takes any reply, as `Status` and `Body`."""
    return f"{name}(self, psp, {request}); {name}_reply(psp, self, Status, Body); {then}"
