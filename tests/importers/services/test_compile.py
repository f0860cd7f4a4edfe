"""`use "api.json" as psp`, from the description to verdicts."""

import json
from pathlib import Path

import pytest

import planner
from planner.importers.services import services_of
from tests.importers.services.support import INTEGER, KEY, TEXT, call, content, describe, operation, record, spec

CHARGE = record(
    "id", "state", "email_known", id=TEXT, state={"enum": ["paid", "open"]}, email_known={"type": "boolean"}
)
PAY = operation("createCharge", record("amount", amount=INTEGER | {"minimum": 1}, email=TEXT), CHARGE)
HEAD = "input email: text. message job(From, To, What).\n"


def passing_on(part):
    return (
        "create_charge(self, psp, {body: {amount: 5, email: $email}});"
        f"(create_charge_reply(psp, self, 200, Body); job(self, seller, {part})"
        "| create_charge_reply(psp, self, Status, _); ?Status != 200; job(self, seller, Status))"
    )


@pytest.mark.parametrize(
    ("part", "law", "verdict"),
    [
        ("Body.state", "", "holds"),
        ("Body.email_known", "", "fails"),
        ("Body.id", "", "fails"),
        ("Body.id", "create_charge_reply(psp, self, 200, C) gives fresh C.id.", "holds"),
        ("Body", "create_charge_reply(psp, self, 200, C) gives fresh C.id, C.email_known.", "fails"),
    ],
)
def test_only_the_status_and_unrelated_enumerations_are_fresh_by_default(dylog, part, law, verdict):
    describe(PAY)
    done = dylog("verify", spec(f"{HEAD}{law} query q: do {passing_on(part)} never learns(seller, $email)."), "--json")
    assert done.verdicts == [verdict]


def test_each_trusted_field_is_listed_at_the_use(dylog):
    describe(PAY)
    done = dylog("verify", spec(f"{HEAD}query q: do {passing_on('Body.state')} never learns(seller, $email)."))
    assert [line for line in done.out.splitlines() if "Body.state" in line and "fresh" in line and "s.dylog:2" in line]


def test_a_proof_covers_every_status_and_a_response_that_breaks_its_schema(dylog):
    describe(PAY)
    send = "create_charge(self, psp, {body: {amount: 5}}); create_charge_reply(psp, self,"
    assert "(psp, me, invalid" in dylog("verify", spec(f"query q: do {send} S: 100..599, _).")).out
    assert dylog("verify", spec(f"query q: do {send} 200, _).")).status == 1
    assert dylog("verify", spec(f"query q: do {send} _, _).")).status == 0


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("{body: {}}", ["amount", "lacks the required field"]),
        ('{body: {amount: 5, emial: "a"}}', ["emial", "did you mean `email`"]),
        ('{body: {amount: "5"}}', ["amount", "1..*"]),
        ("{body: {amount: 0}}", ["amount", "1..*"]),
        ("{}", ["body", "lacks the required field"]),
    ],
)
def test_a_request_that_does_not_fit_is_an_error_in_the_spec(dylog, request_, words):
    describe(PAY)
    done = dylog("verify", spec(f"query q: do {call('create_charge', request_)}."))
    assert done.status == 2 and done.err.startswith("s.dylog:3:")
    assert [word for word in words if word not in done.err] == []


@pytest.mark.parametrize("test", ['C)), C.state = "payd"', 'C)), C.state in ["open", "pad"]', '{state: "Paid"}))'])
def test_a_value_outside_an_enumeration_draws_a_warning(dylog, test):
    describe(PAY)
    program = call("create_charge", "{body: {amount: 1}}")
    done = dylog("check", spec(f"query q: do {program} never done(create_charge_reply(psp, self, 200, {test}."))
    assert done.err.count("this field is never") == done.err.count('did you mean `"paid"`') == 1


def test_a_request_is_checked_against_the_service_that_it_goes_to(dylog):
    describe(PAY)
    describe(operation("createCharge", record(cents=INTEGER)), file="other.json")
    use, program = 'use "other.json" as bank. use "api.json" as psp.', call("create_charge", "{body: {cents: 1}}")
    assert "no field `cents`" in dylog("check", spec(f"query q: do {program}.", use)).err
    assert dylog("check", spec(f"query q: do {program.replace('psp', 'bank')}.", use)).status == 0


def test_a_misspelt_field_of_a_reply_is_an_error(dylog):
    describe(PAY)
    assert "did you mean `state`" in dylog("check", spec(f"{HEAD}query q: do {passing_on('Body.staet')}.")).err


def test_a_misspelt_operation_gets_a_suggestion(dylog):
    describe(PAY)
    assert "did you mean `create_charge`" in dylog("check", spec("query q: do create_chrage(self, psp, {}).")).err


def test_only_what_the_spec_names_is_imported_under_either_spelling(dylog):
    describe(PAY, operation("listAll", parameters=[{"name": "pageSize", "in": "query"}]), operation("unused"))
    theory = planner.load(spec(f"query q: do {call('listAll', '{pageSize: 3}')}."))
    assert {name for name, _ in theory.messages} == {"listAll", "listAll_reply"}
    assert not theory.warnings


def test_a_law_on_a_reply_reads_its_request_and_no_second_overtakes_it(dylog):
    describe(PAY)
    law = "create_charge_reply(psp, self, 200, _) causes paid(R.body.amount) if create_charge_request(R)."
    send, wait = "create_charge(self, psp, {body: {amount: %d}})", "create_charge_reply(psp, self, _, _)"
    in_turn = f"{send % 5}; {wait}; {send % 7}; {wait}"
    asked = "sometimes paid(5), not paid(7) sometimes paid(7), not paid(5) never paid(6)"
    assert dylog("verify", spec(f"{law} query q: do {in_turn} {asked}.")).status == 0
    assert dylog("verify", spec(f"{law} query q: do {send % 5}; ({wait} | after(3)); {send % 7}; {wait}.")).status == 0
    assert dylog("verify", spec(f"{law} query q: do {send % 5}; {send % 7}; {wait}.")).status == 1


def test_two_services_may_share_a_description(dylog):
    describe(PAY)
    use = 'use "api.json" as a. use "api.json" as b.'
    program = "?To in [a, b]; create_charge(self, To, {body: {amount: 1}}); create_charge_reply(To, self, _, _)"
    assert dylog("verify", spec(f"query q: do {program} sometimes done(create_charge(self, b, _)).", use)).status == 0


def test_webhooks_and_callbacks_come_in_from_any_file_of_the_service(dylog):
    def hook(body, *parameters):
        return {"post": {"requestBody": content(body), "parameters": list(parameters)}}

    callback = {"onPaid": {"{$request.body#/url}": hook(record("id", "n", id=TEXT, n=INTEGER | {"minimum": 1}))}}
    describe(PAY | {"callbacks": callback})
    webhooks = {
        "charge.failed": hook(CHARGE, KEY | {"name": "webhook-id"}),
        "Ping": hook(record("id", "type", id=TEXT)),
    }
    describe(file="hooks.json", webhooks=webhooks)
    program = "on_paid(psp, self, _); charge_failed(psp, self, _); ping(psp, self, _)"
    path = spec(
        f"query q: do {program} never done(on_paid(psp, self, E)), E.n < 1.",
        'use "api.json" as psp. use "hooks.json" as psp.',
    )
    assert dylog("verify", path).status == 0
    found = services_of(planner.load(path))["psp"].webhooks
    assert {name: (each.event, each.delivery_id) for name, each in found.items()} == {
        "on_paid": ("onPaid", []),
        "charge_failed": ("charge.failed", ["header", "webhook-id"]),
        "ping": ("Ping", ["body", "id"]),
    }


@pytest.mark.usefixtures("dylog")
def test_a_count_of_webhooks_with_no_delivery_id_is_warned_of_and_listed():
    bodies = {"paid": record("n", n=INTEGER), "ping": record("id", "type", id=TEXT)}
    describe(webhooks={name: {"post": {"requestBody": content(body)}} for name, body in bodies.items()})
    claim = "goal count {done(paid(psp, self, _))} = count {done(ping(psp, self, _))}"
    theory = planner.load(spec(f"query q: do paid(psp, self, _); ping(psp, self, _) {claim}."))
    [warning] = theory.warnings
    assert warning.message.startswith("`paid` has no delivery id") and warning in planner.verify(theory).assumptions
    peer = planner.load(text="agent other. query q: do skip.")
    assert warning in planner.verify(theory, peers=[peer]).assumptions


ARGUMENTS = record("id", id={"$ref": "#/$defs/Id"}) | {"$defs": {"Id": INTEGER}}


@pytest.mark.parametrize(
    "tools",
    [
        {"tools": [{"name": "get-order", "inputSchema": ARGUMENTS}]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "get-order", "inputSchema": ARGUMENTS}]}},
        [{"type": "web_search"}, {"type": "function", "function": {"name": "get-order", "parameters": ARGUMENTS}}],
        [{"type": "function", "name": "get-order", "parameters": ARGUMENTS}],
    ],
)
def test_a_file_of_tools_imports_with_ok_or_error(dylog, tools):
    Path("api.json").write_text(json.dumps(tools))
    asked = "always done(get_order_reply(psp, self, S, _)) implies S in [ok, error, invalid]"
    assert dylog("verify", spec(f"query q: do {call('get_order', '{id: 1}')} {asked}.")).status == 0
    assert dylog("verify", spec(f"query q: do {call('get_order', '{id: true}')}.")).status == 2


def test_text_from_the_description_stays_text(dylog):
    odd = 'x"].\nagent other. %\r\u2028\\ {"service": "\ud83d'
    schemas = {odd.replace("%", ""): record(odd, **{odd: {"enum": [odd]}})}
    result = {"$ref": f"#/components/schemas/{odd.replace('%', '')}"}
    parameters = [{"name": odd, "in": "query"}]
    describe(
        paths={f"/{odd}": {"post": operation("go", None, result, parameters=parameters)}},
        components={"schemas": schemas},
    )
    theory = planner.load(spec(f"query q: do {call('go')}."))
    assert (str(theory.agent), list(services_of(theory)), len(theory.messages)) == ("me", ["psp"], 2)
    assert dylog("import", "api.json", "-o", "start.dylog").status == dylog("check", "start.dylog").status == 0


def test_a_spec_may_name_a_type_of_the_description(dylog):
    describe(
        components={
            "schemas": {
                "CardDetails": record("n", n=INTEGER | {"maximum": 9}),
                "Age": {"type": "integer", "minimum": 0},
            }
        }
    )
    text = "input card: psp_card_details. input age: psp_age. query q: do skip always $card.n < 10, $age >= 0."
    assert dylog("verify", spec(text)).status == 0


@pytest.mark.parametrize(
    ("text", "use", "why"),
    [
        (None, 'use "api.json" as psp.', "s.dylog:2:1: error: there is no file `api.json`"),
        ('{"openapi": ', 'use "api.json" as psp.', "api.json:1:13: error: this is not JSON"),
        ('{"swagger": "2.0"}', 'use "api.json" as psp.', "convert it from Swagger 2"),
        ('{"arazzo": "1.0.0"}', 'use "api.json" as psp.', "leave out `as`"),
        ('{"tools": [{}]}', 'use "api.json" as psp.', "tool 1 of `api.json` has no name"),
        ('{"openapi": "3.0.3"}', 'use "api.json".', 'use "FILE" as NAME.'),
        ('{"openapi": "3.0.3"}', 'use "api.json" as me.', "`me` is this agent itself"),
        ('{"openapi": "3.0.3"}', 'use "." as psp.', "is not an ordinary file"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(dylog, text, use, why):
    if text:
        Path("api.json").write_text(text)
    done = dylog("check", spec("", use))
    assert done.status == 2 and why in done.err


def test_a_broken_reference_is_reported(dylog):
    describe(operation("go", None, {"$ref": "#/nowhere"}), operation("stop", parameters=[{"$ref": "#/nowhere"}]))
    assert "warning: the `$ref` `#/nowhere` leads nowhere" in dylog("check", spec(f"query q: do {call('go')}.")).err
    assert "error: `stop` cannot be imported" in dylog("check", spec(f"query q: do {call('stop')}.")).err


def test_import_lists_the_messages_as_the_start_of_a_spec(dylog):
    describe(PAY)
    assert dylog("import", "api.json", "-o", "start.dylog").status == 0
    start = Path("start.dylog").read_text()
    assert "message create_charge(From, To: [api], Request: {body: {amount: 1..*, email?: text}})." in start
    Path("start.dylog").write_text(
        f"{start}query q: do {call('create_charge', '{body: {amount: 1}}').replace('psp', 'api')}."
    )
    assert dylog("verify", "start.dylog").status == 0
