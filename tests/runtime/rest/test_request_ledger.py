"""A workflow's requests are made at most once, and each idempotency key stands for one payload."""

import random
from pathlib import Path

import pytest

from planner.importers.openapi import limits
from planner.runtime.journal.database import JournalError
from planner.runtime.journal.store import Journal
from tests.importers.arazzo.support import HANG_UP, action, nested, parameter, schema, step, when, workflow, write

KEY = "Idempotency-Key"
KEYED = {"/order": {"post": {"operationId": "order", "parameters": [{"name": KEY, "in": "header"}]}}}
QUOTE = step("note", outputs={"id": "$response.body#/id"})
OWN_KEY = {"parameters": [parameter("header", KEY, "$inputs.mode")]}


def requoting(place="body", **fields):
    quote, again = "$steps.note.outputs.id", [action("retry", stepId="note", retryLimit=5)]
    given = {"payload": [quote]} if place == "body" else {"parameters": [parameter(place, "quote", quote)]}
    write(workflow(QUOTE, step("order", onFailure=again, **given, **fields)), paths=KEYED)


def quotes(*names):
    return [(200, {"id": name}) for name in names]


def keys(server):
    return [request.headers[KEY] for request in server.requests if request.operation == "order"]


def crash_after_request(monkeypatch, server, count):
    """The process dies once, when the server has had that many orders and before their outcome is journalled."""
    write_logs, crashed = Journal._write, []

    def write_or_die(journal, logs):
        if len(keys(server)) == count and not crashed:
            crashed.append(count)
            raise JournalError("the disk has gone")
        write_logs(journal, logs)

    monkeypatch.setattr(Journal, "_write", write_or_die)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_key_changes_exactly_when_the_payload_does_even_across_a_crash(run, dylog, server, monkeypatch, seed):
    chance = random.Random(seed)
    requoting(chance.choice(["body", "query", "header"]))
    quoted = ["a", *chance.sample(["a", "b", "b"], 3)]
    crash = chance.randrange(len(quoted))
    answers = [402, 402, 402, 200]
    server.script = {"note": quotes(*quoted), "order": [*answers[: crash + 1], *answers[crash:]]}
    crash_after_request(monkeypatch, server, crash + 1)
    assert (run("--id=c").status, dylog("resume", "c").status) == (2, 0)
    sent = keys(server)
    assert sent.pop(crash) == sent[crash]
    assert [sent[n] == sent[n + 1] for n in range(3)] == [quoted[n] == quoted[n + 1] for n in range(3)]
    assert len(set(zip(sent, quoted, strict=True))) == len(set(sent))


@pytest.mark.parametrize(
    "answers", [[HANG_UP], [504], [HANG_UP, 429], [HANG_UP, 409], [504, 409], [HANG_UP, 422], [504, 400]]
)
def test_a_changed_payload_is_not_sent_while_the_old_one_may_have_had_its_effect(run, server, answers):
    requoting()
    server.script = {"note": quotes(*"a" * len(answers), "b"), "order": [*answers, 200]}
    done = run()
    assert (done.status, len(keys(server)), "payload has changed" in done.err) == (4, len(answers), True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "status", "count"), [(409, 0, 3), (429, 0, 3), (401, 4, 2), (404, 4, 2), (422, 4, 2)]
)
def test_a_repeat_that_is_turned_away_brings_no_new_key(run, dylog, server, monkeypatch, answer, status, count):
    requoting()
    server.script = {"note": quotes("a", "b"), "order": [200, answer, 200]}
    crash_after_request(monkeypatch, server, 1)
    run("--id=c")
    assert (dylog("resume", "c").status, keys(server)) == (status, keys(server)[:1] * count)


def test_the_workflows_own_key_is_never_replaced_or_reused(run, server):
    requoting(**OWN_KEY)
    server.script = {"note": quotes("a", "a", "b"), "order": [409]}
    done = run(mode="mine")
    assert (done.status, keys(server), "another payload" in done.err) == (4, ["mine", "mine"], True)


def test_a_new_token_is_no_new_payload(run, server):
    token = [parameter("header", "Authorization", "$steps.note.outputs.id")]
    write(workflow(QUOTE, step("order", parameters=token, onFailure=[action("retry", stepId="note")])), paths=KEYED)
    server.script = {"note": quotes("old", "new"), "order": [HANG_UP, 200]}
    assert run().status == 0
    assert keys(server) == [keys(server)[0]] * 2


@pytest.mark.parametrize(("given", "sent"), [({}, [None]), ({"mode": ""}, [""]), ({"mode": "k"}, ["k", "k"])])
def test_after_a_crash_a_request_is_repeated_only_if_it_had_its_key(run, dylog, server, monkeypatch, given, sent):
    write(workflow(step("order", **OWN_KEY), inputs=schema(mode="string")), paths=KEYED)
    crash_after_request(monkeypatch, server, 1)
    run("--id=c", **given)
    status = dylog("resume", "c", "--json").json["status"]
    assert (status, keys(server)) == ("completed" if len(sent) == 2 else "in_doubt", sent)


def test_a_step_that_a_retry_runs_first_keeps_its_key_across_a_crash(run, dylog, server, monkeypatch):
    write(workflow(step("order"), step("ship", onFailure=[action("retry", stepId="order")])), paths=KEYED)
    server.script = {"ship": [409, 200]}
    crash_after_request(monkeypatch, server, 2)
    run("--id=c")
    assert dylog("resume", "c").status == 0
    first, second, repeated = keys(server)
    assert first != second == repeated


@pytest.mark.parametrize("seed", range(4))
def test_a_success_with_long_or_many_headers_is_taken(run, server, seed):
    chance = random.Random(seed)
    count, size = (1, chance.randint(9_000, 100_000)) if seed % 2 else (chance.randint(130, 900), 10)
    write(workflow(step("order", onFailure=[action("retry")])))
    server.script = {"order": [(200, {}, {f"X-{n}": "x" * size for n in range(count)})]}
    assert (run().status, server.calls) == (0, ["order"])


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, {}, {"X-Long": "x" * 300_000}), "headers"),
        ((200, {}, {"Bad Name": "x"}), "headers"),
        ((200, "x" * 200), "more than 100 bytes"),
        ((200, {}, {"Content-Length": "50"}), "cut short"),
        ((200, b"not gzip at all", {"Content-Encoding": "gzip"}), "compressed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_success_that_cannot_be_read_is_not_retried(run, server, monkeypatch, answer, said):
    monkeypatch.setattr(limits, "RESPONSE_BYTES", 100)
    write(workflow(step("order", onFailure=[action("retry")])))
    server.script = {"order": [answer]}
    done = run()
    assert (done.status, server.calls, said in done.err) == (4, ["order"], True), done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "quoted", "said"), [(OWN_KEY, "ab", "another payload"), ({}, "aab", "payload has changed")]
)
def test_a_key_of_a_request_that_the_user_has_settled_goes_with_no_other_payload(
    run, dylog, server, monkeypatch, own, quoted, said
):
    requoting(timeout=1000, **own)
    Path("peers.toml").write_text("[peers.shop]\ndeduplicates = false")
    server.script = {"note": quotes(*quoted), "order": [200, 409]}
    crash_after_request(monkeypatch, server, 1)
    run("--id=c", "--peers=peers.toml", mode="mine")
    done = dylog("resume", "c", "--in-doubt=done")
    assert (done.status, keys(server), said in done.err) == (4, keys(server)[:1] * (len(quoted) - 1), True)


def entered_anew(way, payload="$inputs.card"):
    """The step `order` fails, and is taken again by another way than its own retry."""
    back = action("goto", stepId="note" if way == "goto" else "ship")
    order = step("order", [payload], **({} if way == "nested" else {"onFailure": [back]}))
    if way == "nested":
        again = nested("pay", card="$inputs.card") | {"onFailure": [action("retry")]}
        write(workflow(again), workflow(QUOTE, order, name="pay"), paths=KEYED)
    else:
        write(workflow(QUOTE, order, step("ship", onFailure=[action("retry", stepId="order")])), paths=KEYED)
    return {"ship": [409, 200] if way == "helper" else [200], "note": quotes("a", "b")}


CUT_SHORT = (200, {}, {"Content-Length": "50"})


@pytest.mark.parametrize(
    ("way", "answer", "count"), [("goto", CUT_SHORT, 1), ("nested", HANG_UP, 1), ("helper", 504, 1), ("goto", 402, 2)]
)
def test_a_request_keeps_its_key_by_any_way_back_until_it_is_settled(run, server, way, answer, count):
    server.script = entered_anew(way) | {"order": [answer, 200]}
    assert (run("--workflow=main", card="c").status, len(keys(server)), len(set(keys(server)))) == (0, 2, count)


@pytest.mark.parametrize("media_type", ["application/json", "application/x-www-form-urlencoded"])
@pytest.mark.parametrize(("amount", "count"), [(1.5, 1), (2.5, 2)])
def test_a_request_keeps_its_key_in_whatever_order_another_step_writes_it(run, server, media_type, amount, count):
    def order(name, fields, **actions):
        given = [parameter(place, key, value) for place in ("query", "header") for key, value in fields.items()]
        body = {"contentType": media_type, "payload": fields | {"amount": fields["a"] if name == "first" else amount}}
        return step("order", name=name, parameters=given, requestBody=body, **actions)

    first = order("first", {"a": 1.5, "b": "x"}, onFailure=[action("goto", stepId="second")])
    write(workflow(first, order("second", {"b": "x", "a": 1.5})), paths=KEYED)
    server.script = {"order": [HANG_UP, 200]}
    assert (run().status, len(keys(server)), len(set(keys(server)))) == (0, 2, count)


@pytest.mark.parametrize("way", ["goto", "nested"])
def test_a_success_that_cannot_be_read_is_not_repeated_under_a_new_key(run, server, way):
    server.script = entered_anew(way, "$steps.note.outputs.id") | {"order": [CUT_SHORT, 200]}
    done = run("--workflow=main")
    assert (done.status, len(keys(server)), "may have succeeded" in done.err) == (4, 1, True)


def test_a_success_that_cannot_be_read_is_not_repeated_for_the_retry_of_another_step(run, server):
    order = step("order", onFailure=[action("goto", stepId="ship")])
    write(workflow(order, step("ship", onFailure=[action("retry", stepId="order")])))
    server.script = {"order": [CUT_SHORT, 200], "ship": [409, 200]}
    assert (run().status, server.calls) == (4, ["order", "ship"])


@pytest.mark.parametrize(("status", "count"), [(200, 1), (502, 2)])
def test_a_success_whose_json_is_malformed_is_not_retried(run, server, status, count):
    write(workflow(step("order", successCriteria=when("$response.body#/paid"), onFailure=[action("retry")])))
    server.script = {"order": [(status, b'{"paid": tr')]}
    assert (run().status, len(server.calls)) == (4, count)


@pytest.mark.parametrize(
    ("answer", "cause"), [((200, {}, {"X": "a" * 200_000}), "too long"), (HANG_UP, "lost"), (CUT_SHORT, "cut short")]
)
def test_a_step_with_no_usable_response_says_why(run, server, answer, cause):
    write(workflow(step("order")))
    server.script = {"order": [answer]}
    done = run()
    assert (done.status, cause in done.err.partition("`order` has no usable response")[2]) == (4, True)
