"""What a rule sees of a call's arguments, given their schema."""

import json

import pytest

import planner

FIELDS = {"id": {"type": "integer"}, "at": {"type": "string", "format": "date-time"}, "day": {"type": "string"}}
FIELDS |= {"dry": {"type": "boolean"}, "tags": {"type": "object", "additionalProperties": {"type": "string"}}}
FIELDS |= {"guest": {"type": "object", "properties": {"name": {"type": "string"}}}}
NOON = "2025-01-31T12:00:00Z"


@pytest.fixture
def load(tmp_path):
    schema = {"type": "object", "properties": FIELDS, "required": ["id", "tags"], "additionalProperties": True}
    (tmp_path / "s.json").write_text(json.dumps([{"name": "book", "inputSchema": schema}]))

    def loaded(rules, query="any_calls(s)"):
        (tmp_path / "p.dylog").write_text(f'agent a. use "s.json" as s.\n{rules}\nquery q: do {query}.')
        return planner.load(tmp_path / "p.dylog")

    return loaded


def test_a_schema_that_invites_further_fields_keeps_the_types_of_its_own(load):
    rules = "tell book(self, s, C) if C.id + 1 > 4, C.force = null."
    spec = load(rules, "any_calls(s) before book(self, s, C): C.id >= 4 before book(self, s, C): C.more = null")
    assert [each.verdict for each in planner.verify(spec).properties[1:]] == ["holds", "fails"]
    session = planner.Guard(load(rules)).session()
    calls = [{"id": 4, "more": 1}, {"id": 3}, {"id": "4"}, {}, {"id": 4, "ID": 1}, {"id": 4, "force": True}]
    assert [session.check("book", call | {"tags": {}}).verdict for call in calls] == ["allowed", *["denied"] * 5]


def test_a_program_may_send_the_fields_that_a_schema_invites(load):
    spec = load("", "book(self, s, {id: 1, tags: {}, more: 2}); book_reply(s, self, _, _)")
    assert planner.verify(spec).properties[0].verdict == "holds"


@pytest.mark.parametrize(
    "rules",
    [
        "initially closed(@). tell book(self, s, C) if not closed(C.FIELD).",
        "closed(@) :- true. tell book(self, s, C) if not closed(C.FIELD).",
        "tell book(self, s, C) if not C.FIELD in [@].",
        "initially closed([@]). tell book(self, s, C) if closed(L), not C.FIELD in L.",
        "book(self, s, {FIELD: @}) causes late. tell book(self, s, _) if not late.",
        "tell book(self, s, _) if not done(book(self, s, {FIELD: @})).",
    ],
)
def test_a_time_in_quotes_that_can_equal_no_argument_draws_a_warning(load, rules):
    def warned(field, value):
        spec = load(rules.replace("FIELD", field).replace("@", value))
        return any("equals no time" in each.message for each in spec.warnings)

    assert [warned("at", f'"{NOON}"'), warned("at", NOON), warned("day", f'"{NOON}"')] == [True, False, False]


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"dry": True}, "allowed"),
        ({"dry": "true"}, "denied"),
        ({"day": b"off"}, "undecided"),
        ({"at": NOON}, "allowed"),
        ({"at": "2025-01-31"}, "allowed"),
        ({"at": "20250131"}, "denied"),
        ({"at": "2025-01-31-09:00"}, "denied"),
    ],
)
def test_a_rule_never_judges_another_value_than_the_tool_gets(load, fields, verdict):
    session = planner.Guard(load('tell book(self, s, C) if C.dry != false, C.day != "off".')).session()
    assert session.check("book", {"id": 1, "tags": {}} | fields).verdict == verdict


def test_a_look_up_may_be_made_for_a_key_that_a_map_lacks(load):
    rules = "ask(K) senses fine(K). fine(K) comes from ask(K). tell book(self, s, C) if fine(C.tags.env)."
    assert planner.Guard(load(rules), actions={"ask": lambda _: True}).session().check("book", {"id": 1, "tags": {}})
    spec = load(rules, "any_calls(s) before book(self, s, C): C.tags.env != null")
    assert planner.verify(spec).properties[1].verdict == "fails"


def test_a_head_may_not_need_a_key_of_a_map(load):
    with pytest.raises(planner.DylogError, match=r"optional field `tags\.env`"):
        load('tell book(self, s, {tags: {env: E}}) if E = "test".')


def test_a_tool_that_is_listed_twice_is_refused(load, tmp_path):
    (tmp_path / "more.json").write_text(json.dumps([{"name": "book"}]))
    with pytest.raises(planner.DylogError, match="s has two of `book`"):
        load('use "more.json" as s. tell book(self, s, C) if C.id > 3.')


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        pytest.param({"late": True}, "denied", id="plain"),
        pytest.param("[late] {no JSON}", "allowed", id="text"),
        pytest.param({"late": True, "note": "," * 200_001}, "undecided", id="long"),
        pytest.param('{"late": true, "note": ' + "[" * 300 + "]" * 300 + "}", "undecided", id="deep"),
        pytest.param('{"late": true, "note": NaN}', "undecided", id="NaN"),
    ],
)
def test_json_that_cannot_be_read_does_not_pass_for_a_text(load, result, verdict):
    rules = "book_reply(s, self, ok, R) causes late if R.late = true. tell book(self, s, _) if not late."
    session, call = planner.Guard(load(rules)).session(), {"id": 1, "tags": {}}
    session.record(session.check("book", call), result)
    assert session.check("book", call).verdict == verdict


def test_to_ask_for_an_optional_record_draws_no_warning(load):
    assert not load("tell book(self, s, C) if C.guest != null.").warnings
