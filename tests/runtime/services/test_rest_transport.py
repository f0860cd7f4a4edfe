"""Plans that call an imported service, against a loopback server that speaks only JSON."""

import asyncio
import base64
import time
from pathlib import Path

import aiohttp
import pytest

from tests.importers.arazzo.support import HANG, HANG_UP
from tests.importers.services.support import INTEGER, KEY, TEXT, call, content, describe, operation, record, spec

NUMBER = {"type": "number"}
PAY = operation("pay", record("n", n=INTEGER), record("id", id=TEXT))
SCHEMES = {
    "key": {"type": "apiKey", "in": "query", "name": "k"},
    "basic": {"type": "http", "scheme": "basic"},
    "oauth": {"type": "oauth2"},
}


@pytest.fixture
def run(dylog, server):
    """Plans a program, takes the description away, and runs the plan."""

    def go(program, *options, head=""):
        planned = dylog("plan", spec(f"{head} query q: do {program}."), "-o", "plan.json")
        assert planned.status == 0, planned
        Path("api.json").unlink()
        return dylog("run", "plan.json", f"--peer=psp={server.url}/psp", "--id=c", *options)

    return go


def keys(server):
    return [request.headers["Idempotency-Key"] for request in server.requests]


def test_parameters_go_where_their_styles_say(run, server):
    parameters = [
        {"name": "orderId", "in": "path", "schema": TEXT},
        {"name": "tag", "in": "query"},
        {"name": "ids", "in": "query", "style": "pipeDelimited"},
        {"name": "filter", "in": "query", "style": "deepObject"},
        {"name": "left", "in": "query"},
        {"name": "X-Trace", "in": "header"},
        {"name": "session", "in": "cookie"},
    ]
    describe(paths={"/orders/{orderId}": {"get": operation("find", parameters=parameters)}})
    request = '{order_id: "a/b?", tag: ["x&", "y"], ids: [1, 2], '
    request += 'filter: {open: [true]}, left: null, x_trace: 7, session: "s;"}'
    assert run(call("find", request)).status == 0
    [sent] = server.requests
    assert (sent.method, sent.target) == (
        "GET",
        "/psp/orders/a%2Fb%3F?tag=x%26&tag=y&ids=1%7C2&filter%5Bopen%5D%5B0%5D=true",
    )
    assert (sent.headers["X-Trace"], sent.headers["Cookie"], sent.body) == ("7", "session=s%3B", "")


def test_a_form_and_a_whole_query_string(run, server):
    fields = content(record(a=TEXT, b=INTEGER), "application/x-www-form-urlencoded")
    describe(operation("go", requestBody=fields, parameters=[{"name": "q", "in": "querystring"} | fields]))
    assert run(call("go", '{q: {b: 2}, body: {a: "x y", b: 1}}')).status == 0
    assert [(each.target, each.body) for each in server.requests] == [("/psp/go?b=2", "a=x%20y&b=1")]


def test_null_is_sent_only_where_the_description_allows_it(run, server):
    describe(operation("go", record(a=TEXT, b={"type": ["string", "null"]})))
    assert run(call("go", "{body: {a: null, b: null}}")).status == 0
    assert server.requests[0].json == {"b": None}


def test_decimals_are_exact_both_ways(run, server):
    describe(operation("quote", None, record("p", p=NUMBER)), operation("pay", record(p=NUMBER)))
    server.script["quote"] = [(200, b'{"p": 12345678901234567.89}')]
    pay = "pay(self, psp, {body: {p: Q.p + 0.1 + 0.2}}); pay_reply(psp, self, _, _)"
    program = (
        f"quote(self, psp, {{}}); (quote_reply(psp, self, 200, Q); {pay} | quote_reply(psp, self, S, _); ?S != 200)"
    )
    assert run(program).status == 0
    assert server.requests[1].body == '{"p":12345678901234568.19}'


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ((200, {"id": "a", "more": [1.5]}), "200"),
        ((200, {"id": 5}), "invalid"),
        ((200, {}), "invalid"),
        ((200, b"{"), "invalid"),
        ((200, b""), "invalid"),
        ((200, b"[" * 5000 + b"]" * 5000), "invalid"),
        ((200, b'{"id": "a", "more": [' + b"0," * 200_000 + b"0]}"), "invalid"),
        ((302, {}, {"Location": "/psp/other"}), "302"),
        ((503, b"<html>", {"Content-Type": "text/html"}), "503"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_response_is_one_reply(run, server, answer, status):
    describe(PAY | {"parameters": [KEY]})
    server.script["pay"] = [answer]
    done = run(call("pay", "{body: {n: 1}}"))
    assert (done.status, server.calls, f"pay_reply(psp, me, {status}," in done.out) == (0, ["pay"], True)
    assert ("the answer to `pay`, with the status 200" in done.err) == (status == "invalid")


def test_a_lost_response_is_asked_for_again_under_the_same_key(run, server):
    describe(PAY | {"parameters": [KEY]})
    server.script["pay"] = [HANG_UP, 409, 429, (200, {"id": "a"}), 409]
    done = run(f"{call('pay', '{body: {n: 1}}')}; pay(self, psp, {{body: {{n: 1}}}}); pay_reply(psp, self, _, _)")
    assert (done.status, "me, 200," in done.out, done.out.count("me, 409,")) == (0, True, 1)
    assert len(set(keys(server)[:4])) == 1 and keys(server)[4] != keys(server)[0]


@pytest.mark.parametrize(
    ("parameters", "request_", "peers"),
    [([], "", ""), ([KEY], 'idempotency_key: " ",', ""), ([KEY], "", "deduplicates = false")],
)
def test_without_a_key_a_lost_response_is_a_doubt(run, dylog, server, parameters, request_, peers):
    describe(PAY | {"parameters": parameters})
    Path("peers.toml").write_text(f"[peers.psp]\n{peers}")
    server.script["pay"] = [HANG_UP, (200, {"id": "a"})]
    done = run(call("pay", f"{{{request_} body: {{n: 1}}}}"), "--peers=peers.toml")
    assert "was not repeated" in done.out + done.err
    assert (dylog("resume", "c").status, server.calls) == (done.status, ["pay"])
    assert (dylog("resume", "c", "--in-doubt=again").status, server.calls) == (0, ["pay", "pay"])


def test_a_key_that_the_peer_may_have_forgotten_is_not_relied_on(run, dylog, server, monkeypatch):
    describe(PAY | {"parameters": [KEY]})
    server.script["pay"] = [HANG_UP]
    run(call("pay", "{body: {n: 1}}"), "--patience=0")
    now = time.time
    for hours, attempts, said in [(23, 2, "stalled"), (25, 2, "may have forgotten its key")]:
        monkeypatch.setattr(time, "time", lambda hours=hours: now() + hours * 3600)
        done = dylog("resume", "c", "--patience=0")
        assert (len(server.calls), said in done.out + done.err) == (attempts, True), done
    server.script["pay"] = [(200, {"id": "a"})]
    assert (dylog("resume", "c", "--in-doubt=again").status, len(server.calls), len(set(keys(server)))) == (0, 3, 1)


def test_the_names_of_fields_in_a_response_are_shown_only_if_the_spec_has_them(run, dylog, server):
    describe(PAY)
    server.script["pay"] = [(200, {"id": "a", "sesame": None}), (500, {"id": {"open sesame": 1}})]
    done = run("; ".join(["pay(self, psp, {body: {n: 1}}); pay_reply(psp, self, _, _)"] * 2))
    assert '200, {id: <text>, "…": …}' in done.out and "sesame" not in done.out + dylog("history", "c").out


def test_the_specs_own_key_never_goes_with_another_payload(run, server):
    describe(PAY | {"parameters": [KEY]})
    steps = [
        f'pay(self, psp, {{idempotency_key: "k", body: {{n: {n}}}}}); pay_reply(psp, self, _, _)' for n in (1, 1, 2)
    ]
    done = run("; ".join(steps))
    assert (done.status, keys(server), "another payload" in done.err) == (4, ["k", "k"], True)


@pytest.mark.slow
def test_a_key_goes_with_no_other_payload_while_its_request_is_unanswered(run, server):
    describe(PAY | {"parameters": [KEY]})
    Path("peers.toml").write_text("[peers.psp]\ntimeout = 1.5")
    server.script["pay"] = [HANG, 200]
    pay = 'pay(self, psp, {idempotency_key: "k", body: {n: N}})'
    program = f"{pay.replace('N', '1')}; (pay_reply(psp, self, _, _) | after(1); {pay.replace('N', '2')}; REPLY)"
    done = run(program.replace("REPLY", "pay_reply(psp, self, _, _)"), "--peers=peers.toml")
    assert (done.status, keys(server), "another payload" in done.err) == (4, ["k"], True)


@pytest.mark.slow
@pytest.mark.parametrize(("parameters", "repeats"), [([], []), ([KEY], ["book"])])
def test_once_the_plan_has_gone_on_only_a_key_allows_a_repeat(run, server, parameters, repeats):
    """A PUT that came again after the cancellation would book a second time."""
    describe(operation("cancel"), paths={"/book": {"put": operation("book", parameters=parameters)}})
    Path("peers.toml").write_text("[peers.psp]\ntimeout = 1.5")
    server.script["book"] = [HANG, 200]
    linger = "(book_reply(psp, self, 418, _) | after(1))"
    program = f"book(self, psp, {{}}); (book_reply(psp, self, _, _) | after(1); {call('cancel', then=linger)})"
    assert (run(program, "--peers=peers.toml").status, server.calls) == (0, ["book", "cancel", *repeats])


@pytest.mark.slow
@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_call_that_never_arrived_is_not_made_once_the_plan_has_gone_on(run, dylog, server, monkeypatch, is_resumed):
    """The booking would follow its own cancellation."""
    connect = aiohttp.TCPConnector.connect

    async def time_out_once(*_, **__):
        monkeypatch.setattr(aiohttp.TCPConnector, "connect", connect)
        while not server.calls:
            await asyncio.sleep(0.01)
        raise aiohttp.ConnectionTimeoutError

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", time_out_once)
    describe(operation("book", parameters=[KEY]), operation("cancel"))
    cancel = call("cancel", then="ok(boss, self)" if is_resumed else "skip")
    program = f"book(self, psp, {{}}); (book_reply(psp, self, _, _) | after(1); {cancel})"
    done = run(program, *["--patience=0"] * is_resumed, head="message ok(From, To).")
    if is_resumed:
        assert dylog("resume", "c", "--reply=ok(boss, me)").status == 0
    assert (server.calls, "it never arrived" in done.err) == (["cancel"], True)


@pytest.mark.slow
def test_the_plans_timer_ends_the_wait_for_a_response(run, server):
    describe(PAY)
    Path("peers.toml").write_text("[peers.psp]\ntimeout = 1.5")
    server.script["pay"] = [HANG]
    done = run("pay(self, psp, {body: {n: 1}}); (pay_reply(psp, self, _, _) | after(1))", "--peers=peers.toml")
    assert (done.status, server.calls, "after(1)" in done.out) == (0, ["pay"], True)


@pytest.mark.parametrize(
    ("peers", "variable", "given", "target", "authorization"),
    [
        ('credentials = {key = "sesame-1"}', None, "", "?k=sesame-1", None),
        ("", "KEY", "", "?k=sesame-2", None),
        ('credentials = {basic = "u:sesame"}', None, "", "", f"Basic {base64.b64encode(b'u:sesame').decode()}"),
        ('token = "sesame-3"', None, "", "", "Bearer sesame-3"),
        ("", "KEY", "oauth: $token", "", "Bearer sesame-4"),
    ],
)
def test_credentials_are_sent_and_never_shown(run, server, monkeypatch, peers, variable, given, target, authorization):
    describe(operation("go"), security=[{name: []} for name in SCHEMES], components={"securitySchemes": SCHEMES})
    Path("peers.toml").write_text(f"[peers.psp]\n{peers}")
    if variable:
        monkeypatch.setenv(f"DYLOG_CREDENTIAL_PSP_{variable}", "sesame-2")
    server.script["go"] = [(401, {"error": "sesame-1 or sesame-2 has expired"})]
    inputs = ["--input=token=sesame-4"] if given else []
    done = run(call("go", f"{{{given}}}"), "--peers=peers.toml", *inputs, head="input token: text." * bool(given))
    assert [(x.target, x.headers["Authorization"]) for x in server.requests] == [(f"/psp/go{target}", authorization)]
    assert done.status == 0 and "sesame" not in done.out + done.err


@pytest.mark.parametrize(
    ("peers", "program", "why"),
    [
        ('credentials = {kye = "a"}', call("go"), "did you mean `key`"),
        ('transport = "fipa"', call("go"), "drop `transport`"),
        ("", f"{call('go')}; hello(self, psp)", "which the description of psp does not have"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_request(run, server, peers, program, why):
    describe(operation("go"), components={"securitySchemes": SCHEMES})
    Path("peers.toml").write_text(f"[peers.psp]\n{peers}")
    done = run(program, "--peers=peers.toml", head="message hello(From, To).")
    assert (done.status, server.calls, why in done.err) == (2, [], True)


def test_the_descriptions_own_server_is_never_called(dylog, server):
    describe(operation("go"), servers=[{"url": f"{server.url}/psp"}])
    Path("peers.toml").write_text("[peers.psp]")
    dylog("plan", spec(f"query q: do {call('go')}."), "-o", "plan.json")
    assert "--peer psp=URL" in dylog("run", "plan.json", "--peers=peers.toml").err
    assert (dylog("run", "plan.json", "--simulate").status, server.calls) == (0, [])


@pytest.mark.parametrize(
    ("method", "answer", "is_taken"),
    [
        *[("post", status, False) for status in (400, 404, 410, 422, 307)],
        *[("put", status, False) for status in (409, 412)],
        ("post", (400, {}, {"Idempotent-Replayed": "true"}), True),
        ("post", 402, True),
        ("get", 404, True),
    ],
)
def test_the_refusal_of_a_repeat_is_not_taken_for_that_of_the_first_attempt(
    run, dylog, server, method, answer, is_taken
):
    describe(paths={"/pay": {method: operation("pay", parameters=[KEY] * (method == "post"))}})
    server.script["pay"] = [HANG_UP, answer]
    done = run(call("pay"), "--json").json
    assert (done["status"], len(done["trace"])) == (("completed", 2) if is_taken else ("in_doubt", 0))
    assert server.calls == ["pay", "pay"]
    if not is_taken:
        assert "me, 200," in dylog("resume", "c", "--in-doubt=done", "--reply=pay_reply(psp, me, 200, {})").out


def test_a_key_of_a_request_that_the_user_has_settled_goes_with_no_other_payload(run, dylog, server):
    describe(PAY | {"parameters": [KEY]})
    Path("peers.toml").write_text("[peers.psp]\ndeduplicates = false")
    server.script["pay"] = [HANG_UP, 200]
    pay = 'pay(self, psp, {idempotency_key: "k", body: {n: N}}); pay_reply(psp, self, _, _)'
    run(f"{pay.replace('N', '1')}; {pay.replace('N', '2')}", "--peers=peers.toml")
    done = dylog("resume", "c", "--in-doubt=done", "--reply=pay_reply(psp, me, 500, {})")
    assert (done.status, keys(server), "another payload" in done.err) == (4, ["k"], True)


@pytest.mark.parametrize(
    ("then", "said"),
    [
        ("use(self, psp, {body: {id: Token.id}}); use_reply(psp, self, _, _)", "in doubt: use(me, psp"),
        ("noted(psp, self, Token.id)", "the plan waits for noted(psp, me"),
    ],
)
def test_a_reason_shows_no_text_that_the_trace_hides(run, dylog, server, then, said):
    describe(operation("login", None, record("id", id=TEXT)), operation("use", record(id=TEXT)))
    server.script = {"login": [(200, {"id": "sesame"})], "use": [HANG_UP]}
    replies = f"login_reply(psp, self, 200, Token); {then} | login_reply(psp, self, S, _); ?S != 200"
    done = run(f"login(self, psp, {{}}); ({replies})", head="message noted(From, To, Id).")
    assert said in done.err
    assert "sesame" not in done.out + done.err + dylog("history", "c").out


def test_a_short_input_is_masked_in_a_trusted_field_and_not_in_a_status(run, server):
    describe(operation("pay", record(n=INTEGER), record("last", last=INTEGER)))
    server.script["pay"] = [(200, {"last": 200})]
    head = "input pin: int. pay_reply(psp, self, 200, Body) gives fresh Body.last."
    done = run(call("pay", "{body: {n: $pin}}"), "--input=pin=200", head=head)
    assert "pay_reply(psp, me, 200, {last: <from $pin>})" in done.out


FILE = b"%PDF\xe2\xe3\x00\xff"


def handing_on(received, sent):
    stored = f"fetch_reply(psp, self, 200, {received}); {call('store', f'{{body: {sent}}}')}"
    return f"fetch(self, psp, {{}}); ({stored} | fetch_reply(psp, self, _, _))"


@pytest.mark.parametrize(
    ("media_type", "body", "status"),
    [("application/pdf", "File", 0), ("multipart/form-data", "{file: File}", 0), ("application/json", "[File]", 4)],
)
def test_a_binary_body_is_handed_on_with_its_bytes_or_not_at_all(run, server, media_type, body, status):
    describe(operation("fetch"), operation("store", requestBody=content({}, media_type)))
    server.script["fetch"] = [(200, FILE, {"Content-Type": "application/pdf"})]
    done = run(handing_on("File: text", body))
    sent = [request.body.encode(errors="surrogateescape") for request in server.requests[1:]]
    assert (done.status, [FILE in each for each in sent]) == (status, [True] * (status == 0)), done


def test_a_sequence_of_json_values_is_a_typed_list(run, server):
    lines = {"content": {"application/jsonl": {"itemSchema": record("n", n=INTEGER)}}}
    describe(operation("fetch", responses={"200": lines}), operation("store", requestBody=lines))
    server.script["fetch"] = [(200, b'{"n": 1}\r\n{"n": 2}\n', {"Content-Type": "application/jsonl"})]
    done = run(handing_on("Rows", "Rows"))
    assert (done.status, server.requests[1].body) == (0, '{"n":1}\n{"n":2}\n')
