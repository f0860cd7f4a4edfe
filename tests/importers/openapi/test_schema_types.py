"""JSON Schemas as types, shown as the importer of services writes them."""

import json

import pytest

from planner.importers.openapi import located_yaml
from planner.importers.openapi.refs import Files
from planner.importers.openapi.schema_types import TypeReader
from planner.importers.services.type_text import TypeWriter
from planner.language import load_text
from tests.importers.services.support import INTEGER, TEXT, record

NAMED = {
    "Count": {"type": "integer", "minimum": 0},
    "Tree": record("kids", kids={"type": "array", "items": {"$ref": "#/Tree"}}),
    "User": record("id", "pin", id=TEXT | {"readOnly": True}, pin=TEXT | {"writeOnly": True}),
}


def written(schema, is_sent=False):
    """With the definitions that it needs. All of it is valid in the language."""
    writer, root = TypeWriter("s", set()), located_yaml.parse(json.dumps(NAMED), "api.json")
    text = writer.text(TypeReader(Files(), is_sent).read(schema, root), is_sent, "x")
    load_text(f"agent me. type x = {text}. {' '.join(writer.definitions.values())}")
    return " ".join([text, *writer.definitions.values()])


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({}, "any"),
        ({"type": "string", "maxLength": 3}, "text"),
        ({"type": "string", "format": "date-time"}, "time"),
        ({"type": "integer", "minimum": 1}, "1..*"),
        ({"type": "integer", "minimum": 0.5, "exclusiveMaximum": 9}, "1..8"),
        ({"type": "integer", "maximum": 0, "exclusiveMaximum": True}, "*..-1"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "int"),
        ({"type": "number", "minimum": 0.01, "maximum": 1e3}, "decimal in 0.01..1000.0"),
        ({"$ref": "#/Count", "maximum": 5}, "0..5"),
        ({"enum": ["a", "b", None]}, '["a", "b"] or null'),
        ({"const": 7}, "[7]"),
        ({"type": ["boolean", "null"]}, "bool or null"),
        ({"type": "string", "nullable": True}, "text or null"),
        ({"anyOf": [INTEGER, {"type": "number"}, {"type": "null"}]}, "decimal or null"),
        ({"oneOf": [INTEGER, TEXT]}, "any"),
        ({"type": "object", "additionalProperties": INTEGER}, "map of int"),
        ({"items": {"type": ["string", "null"]}}, "list of s_x_item type s_x_item = text or null."),
        ({"type": "array", "prefixItems": [TEXT], "items": INTEGER}, "list of any"),
        (record("a", **{"a": TEXT, "x-y": INTEGER}), '{a: text, "x-y"?: int}'),
        ({"allOf": [record("a", a=TEXT), record(b=INTEGER), {"required": ["b"]}]}, "{a: text, b: int}"),
        (
            {"oneOf": [record("k", "a", k={"const": "x"}, a=TEXT), record("k", k={"const": "y"})]},
            '{k: ["x", "y"], a?: text}',
        ),
        ({"$ref": "#/Tree"}, "s_tree type s_tree = {kids: list of any}."),
        ({"$ref": "#/Nothing"}, "any"),
    ],
)
def test_a_schema_has_the_narrowest_type_that_holds_its_values(schema, text):
    assert written(schema) == text


def test_a_request_needs_no_read_only_field_and_a_response_no_write_only_one():
    assert written({"$ref": "#/User"}) == "s_user type s_user = {id: text, pin?: text}."
    assert written({"$ref": "#/User"}, is_sent=True) == "s_user_input type s_user_input = {id?: text, pin: text}."


def test_an_object_that_invites_further_fields_may_be_sent_with_any():
    schema = record(a=TEXT) | {"additionalProperties": True}
    assert (written(schema), written(schema, is_sent=True)) == ("{a?: text}", '{a?: text, "*"?: any}')


def test_a_schema_that_is_very_deep_is_cut():
    schema = TEXT
    for _ in range(2000):
        schema = {"type": "array", "items": schema}
    assert "list of any" in written(schema)
