"""A guard and its proof agree on where a call's values come from, and on what the model has been shown."""

import json

import pytest

import planner
from planner.analysis.soundness.report import report
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
OPTIONAL = {"type": "object", "properties": {"id": {"type": "string"}}}
READ = "done(fetch_reply(web, self, ok, R))"
NOTED = "ask senses fine. fine comes from ask. send_reply(mail, self, ok, _) causes noted if fine"


@pytest.fixture
def load(tmp_path):
    def loaded(rules, properties, mail=("send",), arguments=ID, page=ID):
        fetch = {"name": "fetch", "inputSchema": ID} | ({"outputSchema": page} if page else {})
        (tmp_path / "web.json").write_text(json.dumps([fetch]))
        (tmp_path / "mail.json").write_text(json.dumps([{"name": name, "inputSchema": arguments} for name in mail]))
        (path := tmp_path / "policy.dylog").write_text(
            f"""agent me. use "web.json" as web. use "mail.json" as mail. input key: text. {rules}
            query policy: do any_calls(web); any_calls(mail) {properties}."""
        )
        return planner.load(path)

    return loaded


def proved(theory):
    return report(Problem(theory, theory.query("policy")), Budget(100)).properties[-1].verdict


def session_of(theory):
    return planner.Guard(theory, inputs={"key": "k"}, actions={"ask": lambda *_: True}).session(call=lambda _, x: x)


def verdicts(theory, *tools, **arguments):
    session, found = session_of(theory), []
    for tool in tools:
        found.append((decision := session.check(tool, arguments.get(tool, {"id": "a"}))).verdict)
        session.record(decision, {"id": "a"})
    return found


def test_a_service_is_guarded_though_each_of_its_replies_needs_a_look_up(load):
    assert verdicts(load(f"{NOTED}.", ""), "send") == ["allowed"]


@pytest.mark.slow
def test_a_tool_whose_reply_needs_a_look_up_can_leak_a_result(load):
    rules = f"{NOTED}. tell draft(self, mail, _) if not done(fetch(self, web, _))."
    theory = load(rules, f"never {READ}, learns(mail, R.id)", mail=("send", "draft"))
    assert verdicts(theory, "fetch", "send") == ["allowed", "denied"]
    assert proved(theory) == "fails"


@pytest.mark.parametrize("call", [{}, {"what was read": None}, {"what was read": {}}])
def test_a_call_with_no_values_still_carries_what_the_model_has_seen(load, call):
    theory = load("", f"never {READ}, learns(mail, R.id)", arguments=OPTIONAL)
    assert verdicts(theory, "send", "fetch", "send", send=call) == ["allowed", "allowed", "denied"]


def test_an_empty_record_does_not_pass_a_test_of_its_origins(load):
    rules = f"tell send(self, mail, C) if {READ}, not came_from(web, C). send_reply(mail, self, ok, _) causes sent."
    theory = load(rules, "never sent", arguments={"type": "object", "properties": {"to": OPTIONAL}, "required": ["to"]})
    assert verdicts(theory, "fetch", "send", send={"to": {}}) == ["allowed", "denied"]
    assert proved(theory) == "holds"


@pytest.mark.parametrize(
    ("page", "test"),
    [
        (None, "not came_from(web, R)"),
        (None, "R.to != null, not came_from(web, R.to)"),
        ({"type": "object", "properties": {"to": OPTIONAL}, "required": ["to"]}, "not came_from(web, R)"),
    ],
)
def test_a_proof_allows_for_a_result_with_no_values(load, page, test):
    theory = load(f"fetch_reply(web, self, ok, R) causes clean if {test}.", "never clean", page=page)
    session = session_of(theory)
    session.record(session.check("fetch", {"id": "a"}), {"to": {}} if page or "R.to" in test else {})
    assert session.check("send", {"id": "a"}).rules == ("never clean",)
    assert proved(theory) == "fails"


@pytest.mark.parametrize(
    ("result", "secret", "verdict"),
    [
        ({"ann@x": {}}, "R", "denied"),
        ({"ann@x": None}, "R", "denied"),
        ({"users": {"ann@x": {"users": None}}}, "R.users", "denied"),
        ({"users": {}, "ann@x": {}}, "R.users", "allowed"),
        ({}, "R", "allowed"),
    ],
)
def test_a_name_that_a_tool_has_picked_for_a_field_is_part_of_its_result(load, result, secret, verdict):
    session = session_of(load("", f"never {READ}, learns(mail, {secret})", page=None))
    session.record(session.check("fetch", {"id": "a"}), result)
    assert session.check("send", {"id": "ann@x"}).verdict == verdict


def test_a_fact_that_a_call_replaces_is_shown_before_that_call(load):
    rules = """one pin(_). initially pin($key). fetch(self, web, _) causes pin("1"), used.
    tell fetch(self, web, C) if not pin(C.id). tell send(self, mail, _) if used."""
    theory = load(rules, "never learns(mail, $key), not learns(web, $key)")
    assert verdicts(theory, "fetch", "send") == ["allowed", "allowed"]
    assert proved(theory) == "holds"


@pytest.mark.slow
def test_a_fact_that_stands_only_during_a_call_can_be_shown(load):
    rules = """one page(_). fetch_reply(web, self, ok, R) causes page(R.id).
    page(_) comes from fetch(self, web, {id: "p"}).
    tell fetch(self, web, _) if busy. draft(self, mail, _) causes busy. draft_reply(mail, self, _, _) causes -busy.
    draft_reply(mail, self, ok, _) causes page("gone") if page("p").
    draft_reply(mail, self, _, _) causes page("gone") if page(_)."""
    theory = load(rules, "before send(self, mail, C): not came_from(web, C)", mail=("send", "draft"))
    assert verdicts(theory, "send", "draft", "send") == ["allowed", "allowed", "denied"]
    assert proved(theory) == "fails"


def test_the_key_of_a_sensing_action_comes_from_the_model(load):
    rules = """ask(I) senses fine(I). fine(I) comes from ask(I). ask(I) causes trusted if not came_from(web, I).
    tell send(self, mail, C) if fine(C.id), trusted."""
    assert verdicts(load(rules, ""), "send") == ["allowed"]
    assert verdicts(load(rules, ""), "fetch", "send") == ["allowed", "denied"]


def test_what_a_property_shows_may_open_a_rule(load):
    rules = "tell send(self, mail, _) if learns(model, $key). send_reply(mail, self, ok, _) causes sent."
    theory = load(rules, "before fetch(self, web, C): C.id != $key never sent")
    assert verdicts(theory, "send", "fetch", "send") == ["denied", "allowed", "allowed"]
    assert proved(theory) == "fails"


@pytest.mark.parametrize(
    ("rules", "claim"),
    [
        ("", "before send(self, mail, _): not learns(mail, $key)"),
        ("tell send(self, mail, _) if not learns(model, $key).", "never learns(mail, $key)"),
        (
            """fetch_reply(web, self, ok, R) causes user(R.id). user(_) comes from fetch(self, web, {id: "me"}).
            tell fetch(self, web, _) if user(_), false. tell send(self, mail, C) if C.id != $key, user(_).""",
            "never learns(web, $key)",
        ),
    ],
)
def test_a_guard_stops_no_call_for_a_secret_that_has_gone_nowhere(load, rules, claim):
    theory = load(rules, claim)
    assert verdicts(theory, "send", "send", "send") == ["allowed"] * 3
    assert proved(theory) == "holds"


@pytest.mark.slow
def test_a_rule_on_origins_is_proved_beside_facts_that_pile_up(load):
    rules = """draft_reply(mail, self, ok, D) causes drafted(D.id).
    tell send(self, mail, C) if drafted(C.id), not done(send(self, mail, {id: C.id})).
    tell send(self, mail, C) | draft(self, mail, C) if not came_from(web, C)."""
    assert proved(load(rules, f"never {READ}, learns(mail, R.id)", mail=("send", "draft"))) == "holds"


@pytest.mark.parametrize(
    ("rules", "claim", "is_warned"),
    [
        ("tell send(self, mail, C) if came_from(web, C.id).", "", True),
        ("tell send(self, mail, {id: To}) if not not came_from(web, To).", "", True),
        ("", "before send(self, mail, C): came_from(web, C.id)", True),
        ("tell send(self, mail, C) if not came_from(web, C.id).", "", False),
        (f"tell send(self, mail, _) if {READ}, came_from(web, R).", "", False),
    ],
)
def test_to_require_an_origin_of_a_call_draws_a_warning(load, rules, claim, is_warned):
    assert any("whatever value" in each.message for each in load(rules, claim).warnings) == is_warned


def test_learns_causes_no_look_up(load):
    rules = """ask senses fine. fine comes from ask. ask causes asked. tell send(self, mail, _) if asked.
    fetch_reply(web, self, ok, _) causes noted if Who = self, F = fine, learns(Who, F)."""
    assert verdicts(load(rules, ""), "fetch", "send")[-1] != "allowed"


def test_a_tool_stays_listed_while_a_reply_may_yet_open_it(load):
    session = session_of(load(f"tell send(self, mail, _) if {READ}.", ""))
    assert session.tools() == ["fetch"]
    decision = session.check("fetch", {"id": "a"})
    assert session.tools() == ["fetch", "send"]
    session.record(decision, "no such page", error=True)
    assert session.tools() == ["fetch"]


def test_an_error_in_a_rule_does_not_stop_the_list_of_tools(load):
    session = session_of(load("initially stock(0). tell send(self, mail, _) if not (stock(N), 9 div N > 3).", ""))
    assert session.tools() == ["fetch", "send"]
    assert session.check("send", {"id": "a"}).verdict == "undecided"
