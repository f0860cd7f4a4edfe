"""What an operation's schemas add to a workflow: integers with their bounds, and misspelt names."""

import pytest

from tests.importers.arazzo.support import action, asked, policy, schema, step, when, workflow, write
from tests.importers.services.support import INTEGER, KEY, TEXT, operation, record

ORDER = record("total", total=INTEGER | {"minimum": 1}, left=INTEGER | {"minimum": 0}, id=TEXT)
TOTALS = {"total": "$response.body#/total", "left": "$response.body#/left"}


def shop(*steps, inputs=None, parameters=()):
    order = operation("order", record(item=TEXT, to=record(city=TEXT)), ORDER, parameters=list(parameters))
    write(workflow(*steps, **({"inputs": inputs} if inputs else {})), paths={"/order": {"post": order}})


def leak_if(condition, *criteria, inputs=None):
    order = step("order", outputs=TOTALS, successCriteria=when("$statusCode == 200", *criteria))
    note = step("note", onSuccess=[action("goto", condition, stepId="charge"), action("end")])
    shop(order, note, step("charge", "$inputs.card"), inputs=inputs)


@pytest.mark.parametrize(
    ("condition", "criteria", "verdict"),
    [
        ("$steps.order.outputs.total < 1", [], "holds"),
        ("$steps.order.outputs.total < 2", [], "fails"),
        ("!($steps.order.outputs.total > 0)", [], "holds"),
        ("$steps.order.outputs.left < 0", [], "holds"),
        ("!($steps.order.outputs.left >= 0)", [], "fails"),
        ("$steps.order.outputs.left == null", [], "fails"),
        ("$steps.order.outputs.total > 100", ["$response.body#/total <= 100"], "holds"),
        ("$steps.order.outputs.total == 100", ["$response.body#/total <= 100"], "fails"),
    ],
)
def test_a_proof_follows_a_responses_integers(dylog, condition, criteria, verdict):
    leak_if(condition, *criteria)
    assert asked(dylog, "Bank:card") == [verdict]


def test_the_bounds_of_an_input_count(dylog, run, server):
    inputs = schema(card="string", n=INTEGER | {"minimum": 5}) | {"required": ["n"]}
    leak_if("$steps.order.outputs.total < 6", "$response.body#/total > $inputs.n", inputs=inputs)
    assert asked(dylog, "Bank:card") == ["holds"]
    server.script["order"] = [(200, {"total": 6})]
    assert (run(n=5).status, server.calls) == (0, ["order", "note"])


@pytest.mark.parametrize("body", [{"total": 0}, {"total": "7"}, {"total": 7.5}, {}])
def test_a_response_that_breaks_its_schema_fails_the_step_and_is_not_asked_for_again(dylog, run, server, body):
    charge = step("charge", {"amount": "$steps.order.outputs.total"})
    shop(step("order", outputs=TOTALS, onFailure=[action("retry")]), charge)
    assert policy(dylog, "sometimes called_twice(order)").verdicts == ["holds"]
    server.script["order"] = [(200, body)]
    done = run()
    assert (done.status, server.calls, "schema" in done.err) == (4, ["order"], True)


def test_an_integer_is_sent_on_as_one_and_a_missing_one_is_left_out(run, server):
    charge = step("charge", {"amount": "$steps.order.outputs.total", "left": "$steps.order.outputs.left"})
    shop(step("order", outputs=TOTALS, onFailure=[action("retry")]), charge, parameters=[KEY])
    server.script["order"] = [(200, {"total": "x"}), (200, {"total": 7})]
    assert (run().status, server.requests[2].body) == (0, '{"amount":7}')


@pytest.mark.parametrize(
    ("order", "warning", "hint"),
    [
        (step("order", {"itme": "a"}), "the body of `order` has no field `itme`", "did you mean `item`"),
        (step("order", {"to": {"town": "a"}}), "the body of `order` has no field `town`", "it has `city`"),
        (step("order", outputs={"n": "$response.body#/totl"}), "has the field `totl`", "did you mean `total`"),
        (step("order", successCriteria=when("$response.body#/idd")), "has the field `idd`", "did you mean `id`"),
    ],
)
def test_a_misspelt_field_or_pointer_is_reported(dylog, order, warning, hint):
    shop(order)
    done = dylog("check", "w.yaml")
    assert warning in done.err and hint in done.err


def test_what_the_schemas_leave_open_is_not_reported(dylog):
    order = step("order", {"item": "a"}, outputs=TOTALS, onFailure=[action("end", "$response.body#/error == 'x'")])
    shop(order, step("note", {"any": 1}, outputs={"n": "$response.body#/thing"}))
    assert dylog("check", "w.yaml").err == ""
