"""What other runners get wrong, each against a real server."""

from pathlib import Path

from tests.importers.arazzo.support import action, parameter, schema, step, when, workflow, write

CARD = "4242424242424242"


def test_two_retries_make_three_calls_and_then_the_refund(run, server):
    actions = [action("retry", retryLimit=2), action("goto", stepId="refund")]
    write(workflow(step("charge", onFailure=actions), step("ship"), step("refund")))
    server.script = {"charge": [500]}
    assert run().status == 0
    assert server.calls == ["charge", "charge", "charge", "refund"]


def test_a_failure_that_no_action_matches_stops_the_run(run, server):
    write(workflow(step("charge", onFailure=[action("retry", "$statusCode == 503")]), step("ship")))
    server.script = {"charge": [402]}
    done = run()
    assert (done.status, server.calls) == (4, ["charge"])
    assert "stop(charge)" in done.err


def test_the_workflows_actions_apply_where_a_steps_own_do_not_match(run, server):
    own = [action("retry", "$statusCode == 503")]
    shared = [action("goto", "$statusCode == 402", stepId="note")]
    write(workflow(step("charge", onFailure=own), step("ship"), step("note"), failureActions=shared))
    server.script = {"charge": [402]}
    assert (run().status, server.calls) == (0, ["charge", "note"])


def test_a_step_whose_retry_succeeds_is_a_success(run, server):
    charge = step("charge", onFailure=[action("retry")], outputs={"id": "$response.body#/id"})
    write(workflow(charge, step("ship", {"paid": "$steps.charge.outputs.id"})))
    server.script = {"charge": [(500, {"id": "no"}), (200, {"id": "yes"})]}
    assert (run().status, server.calls) == (0, ["charge", "charge", "ship"])
    assert server.requests[-1].json == {"paid": "yes"}


def test_a_goto_on_200_is_taken(run, server):
    write(
        workflow(
            step("order", onSuccess=[action("goto", "$statusCode == 200", stepId="ship")]), step("note"), step("ship")
        )
    )
    assert (run().status, server.calls) == (0, ["order", "ship"])


def test_a_goto_to_its_own_step_is_reported_before_anything_runs(run, dylog, server):
    write(workflow(step("order"), step("ship", onSuccess=[action("goto", stepId="ship")])))
    done = run()
    assert (done.status, server.calls) == (2, [])
    assert "`ship` leads back to itself with no way out" in done.err
    assert "no way out" in dylog("check", "w.yaml").err


def test_a_simple_comparison_ignores_case(run, server):
    write(workflow(step("order", successCriteria=when("$response.body#/state == 'OK'")), step("ship")))
    server.script = {"order": [(200, {"state": "ok"})]}
    assert (run().status, server.calls) == (0, ["order", "ship"])


def test_a_string_that_looks_like_jsonpath_stays_text(run, server):
    write(workflow(step("order", {"query": "$.items[*]", "price": "$5"})))
    assert run().status == 0
    assert server.requests[0].json == {"query": "$.items[*]", "price": "$5"}


def test_a_redirect_to_another_origin_is_not_followed(run, server, serve):
    elsewhere = serve()
    write(workflow(step("charge", {"card": "$inputs.card"})))
    server.script = {"charge": [(307, {}, {"Location": f"{elsewhere.url}/Bank/charge"})]}
    assert run(card=CARD).status == 4
    assert (server.calls, elsewhere.requests) == (["charge"], [])


def test_an_input_appears_in_no_log_even_if_it_is_echoed(run, dylog, server):
    charge = step("charge", "$inputs.wallet", parameters=[parameter("query", "c", "$inputs.card")])
    charge["outputs"] = {"all": "$response.body", "pin": "$response.body#/pin", "url": "$url"}
    outputs = {"echo": "$steps.charge.outputs.all#/seen", "url": "$steps.charge.outputs.url", "card": "$inputs.card"}
    inputs = schema(card="string", wallet="object")
    write(workflow(charge, step("note", "$steps.charge.outputs.pin"), inputs=inputs, outputs=outputs))
    server.script = {"charge": [(200, {"seen": [CARD, "a sesame seed"], "pin": "7#1"})]}
    given = {"card": CARD, "wallet": '{"word": "sesame", "pin": "7#1"}'}
    printed = [
        run("--id=a", **given),
        run("--id=b", "--json", **given),
        dylog("history", "a"),
        dylog("history", "b", "--json"),
    ]
    assert [done.status for done in printed] == [0] * 4
    assert printed[1].json["outputs"] == {"echo": ["$card", "a $wallet seed"], "url": "<from $card>", "card": "$card"}
    stored = b"".join([file.read_bytes() for file in Path().glob("journal.db*") if file.is_file()]).decode("latin-1")
    for text in [*[done.out + done.err for done in printed], stored]:
        assert CARD not in text and "sesame" not in text
    assert not any("7#1" in done.out for done in printed)


def test_a_condition_is_never_run_as_code(run, server):
    code = "__import__('pathlib').Path('ran').touch()"
    write(workflow(step("order", successCriteria=when(f"$statusCode == 200 && {code}"))))
    done = run()
    assert (done.status, server.calls) == (2, [])
    assert "this condition cannot be read" in done.err
    write(workflow(step("order", successCriteria=when("$response.body#/a == $inputs.mode"))))
    server.script = {"order": [(200, {"a": f"1 or {code}"})]}
    assert run(mode="' || true || '").status == 4
    assert not Path("ran").exists()
