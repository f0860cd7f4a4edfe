"""`dylog conforms` on HAR files."""

import base64
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

SPEC = Path(__file__).with_name("client.dylog")
API = "https://api.example/v1"
FORM, JSON = "application/x-www-form-urlencoded", "application/json"
SECRETS = ["739154", "s3cret", "4242", "ada", "hat"]


def entry(at, target, status=200, answer=None, sent=None, kind=JSON, headers=None, lasts=0.5, **response):
    method, url = target.split()
    request = {"method": method, "url": API + url if url.startswith("/") else url}
    request["headers"] = [{"name": name, "value": value} for name, value in (headers or {}).items()]
    if sent is not None:
        request["postData"] = {"mimeType": kind, **(sent if isinstance(sent, dict) else {"text": sent})}
    content = answer if isinstance(answer, dict) else {"text": answer or "", "size": len(answer or "")}
    return {
        "startedDateTime": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=at)).isoformat(),
        "time": lasts * 1000,
        "request": request,
        "response": {"status": status, "content": {"mimeType": JSON, **content}, **response},
    }


def token(sent="user=ada&pin=739154", answer='{"token": "s3cret"}', kind=FORM):
    return entry(0, "POST /token", 200, answer, sent, kind)


def item(answer='{"price": 0.2}', url="/items/hat?sizes=38&sizes=39", bearer="s3cret", status=200, **more):
    return entry(1, f"GET {url}", status, answer, headers=bearer and {"authorization": f"Bearer {bearer}"}, **more)


def order(total="5", at=2, status=201, extra="", url="/orders", **more):
    return entry(at, f"POST {url}", status, sent=f'{{"total": {total}, "card": "4242"{extra}}}', **more)


@pytest.fixture
def run(call, tmp_path):
    def run(query, entries, *flags, spec=SPEC):
        text = entries if isinstance(entries, str) else json.dumps({"log": {"entries": entries}}, indent=1)
        (tmp_path / "a.har").write_text(text, encoding="utf-8-sig", newline="\r\n")
        outcome = call("conforms", spec, "a.har", "-q", query, *flags)
        printed = (
            (outcome.out + outcome.err)
            .replace(str(SPEC.parent), "")
            .replace("That", "")
            .replace("what", "")
            .replace("that", "")
        )
        assert [secret for secret in SECRETS if secret in printed] == []
        return outcome

    return run


@pytest.fixture
def answer(run):
    return lambda query, entries, *flags, **options: json.loads(run(query, entries, "--json", *flags, **options).out)


BASE64 = {"text": base64.b64encode(b'\xef\xbb\xbf{"price": 0.2}').decode(), "encoding": "base64"}
PARAMS = {"params": [{"name": "user", "value": "ada"}, {"name": "pin", "value": "739154"}]}
PARTS = "".join(
    f'--b\r\nContent-Disposition: form-data; name="{x["name"]}"\r\n\r\n{x["value"]}\r\n' for x in PARAMS["params"]
)


@pytest.mark.parametrize(
    "entries",
    [
        [token(), item(), order("0.30")],
        [order("3e-1"), item(), token()],
        [token(PARAMS), item(BASE64), order("0.3", extra=', "note": null')],
        [
            token(PARTS + "--b--\r\n", kind="multipart/form-data; boundary=b"),
            item(),
            order("0.3", extra=', "note": "x"'),
        ],
        [token(), item(bearer=None), order("0.3", headers={"Authorization": "Bearer x", "Idempotency-Key": "k"})],
        [token(), item(status=304), order("0.3")],
        [
            token(answer='{"token": "s3cret", "x": "\udcff"}'),
            item(),
            order("0.3", url="https://API.example:443/v1/orders/"),
        ],
    ],
)
def test_however_a_tool_writes_it(answer, entries):
    found = answer("buy", entries)
    assert (found["status"], found["events"]) == ("conforms", 6) and "incomplete" not in found


@pytest.mark.parametrize(
    ("entries", "at", "field"),
    [
        ([token(), item(), order("0.30000000000000004")], 3, "`body.total`"),
        ([token(), item(), order('"0.3"')], 3, "`body.total`"),
        ([token(), item(), order("0.3", extra=', "birth_date": "739154"')], 3, "`body.birth_date`"),
        ([token(), item(), order("0.3", extra=', "ada@example.org": 1')], 3, "`body.…`"),
        ([token(), item(), order("0.3", url="/orders?email=ada")], 3, "the query parameter `email`"),
        ([token(), item(bearer="s3cret2")], 2, "`bearer`"),
        ([token(), item(url="/items/hat?sizes=38&sizes=40")], 2, "`sizes[1]`"),
        ([token("user=ada&pin=x739154")], 1, "`body.pin`"),
    ],
)
def test_a_departure_names_the_field_and_shows_no_value(answer, entries, at, field):
    found = answer("buy", entries)
    assert (found["status"], found["at"]) == ("departs", at)
    assert [note["text"] for note in found["failed"]] == [f"{field} is not what the protocol sends"]


def test_a_call_that_the_spec_never_names_departs(answer):
    found = answer("pay", [order(), entry(3, "GET /items/all")])
    assert (found["status"], found["event"]) == ("departs", "list_items(app, shop, _)")


def test_a_response_that_breaks_its_schema_is_invalid(answer):
    found = answer("buy", [token(), item('{"price": "4242"}')])
    assert (found["status"], found["event"]) == ("departs", "get_item_reply(shop, app, invalid, {price: <text>})")


def test_a_broken_property_is_named(run):
    outcome = run("buy", [token(), item('{"price": 99.91}'), order("100.01")], "--strict")
    assert outcome.status == 1 and 'breaks "No large order" at entry 3' in outcome.out


def test_other_traffic_is_listed(run):
    others = [
        entry(0, "GET data:image/png;base64,AAAA"),
        entry(0, "GET https://cdn.example/app.js", answer={"text": "?", "encoding": "base64"}),
        entry(1, "OPTIONS /orders", 204, headers={"Access-Control-Request-Method": "POST"}),
        order(url="https://stats.example/orders"),
        entry(3, "POST /refunds"),
    ]
    assert run("pay", [*others, order()]).out.splitlines() == [
        "conforms: a whole run of pay of app, with 2 events",
        "shop is at https://api.example",
        "passed over, as requests to a service that its description does not have: entry 5",
        "passed over, as no calls of a service: entries 1, 2, 3, 4",
    ]
    assert run("pay", [*others, order()], "--strict").status == 1


def test_where_two_hosts_may_be_the_service_the_user_says_which(run):
    entries = [order(url="http://a.example/s3cret/orders"), order("6", url="http://b.example/orders")]
    assert "http://a.example, http://b.example" in run("pay", entries).err
    assert run("pay", entries, "--peer", "shop=http://a.example/s3cret/").status == 0
    assert run("pay", entries, "--peer", "shop=http://b.example").status == 1
    assert "no entry of a.har is a call of shop" in run("pay", entries, "--peer", "shop=http://c.example").err
    assert "did you mean `shop`" in run("pay", entries, "--peer", "shopp=http://b.example").err


def test_a_redirect_that_is_followed_is_one_call(answer):
    moved = order(status=307, redirectURL="/v2/orders")
    found = answer(
        "cart",
        [
            order(status=307, extra=', "lines": []', redirectURL="/v2/orders"),
            order(at=3, url="https://api.example/v2/orders"),
        ],
        "--peer",
        f"shop={API}",
    )
    assert (found["status"], found["redirected"]) == ("conforms", [2])
    found = answer("pay", [moved, order(at=3, url="https://api.example/v2/orders")])
    assert (found["status"], found["events"]) == ("conforms", 2)


def test_a_second_post_does_not_follow_a_303(answer):
    found = answer("pay", [order(status=303, redirectURL=f"{API}/orders"), order(at=3)])
    assert found["status"] == "departs"


def test_a_blank_key_makes_no_repeat_safe(answer):
    entries = [order(at=at, status=s, headers={"Idempotency-Key": " "}) for at, s in [(2, 0), (3, 201)]]
    assert not answer("pay", entries).get("repeated")


@pytest.mark.parametrize("status", [0, -1])
def test_a_failed_request_has_no_reply(answer, status):
    found = answer("pay", [order(status=status), order(at=3)])
    assert (found["events"], found["unanswered"], found["unrecorded"]) == (3, [1], ["after(30)"])
    found = answer(
        "pay", [order(at=at, status=s, headers={"Idempotency-Key": "k"}) for at, s in [(2, status), (3, 201)]]
    )
    assert (found["status"], found["events"], found["repeated"]) == ("conforms", 2, [2])


def test_no_time_out_excuses_a_second_order_if_the_first_was_answered_in_time(answer):
    assert answer("pay", [order(), order(at=40)])["at"] == 2
    assert answer("pay", [order(lasts=2), order(at=2.1)])["at"] == 2
    assert answer("pay", [order(lasts=45), order(at=33, lasts=20)])["status"] == "conforms"


def test_calls_may_overlap_only_where_the_protocol_lets_them(answer):
    a, b = entry(0, "GET /items/a", 200, '{"price": 5}', lasts=1.5), entry(0.1, "GET /items/b", 404)
    assert answer("compare", [a, b, order()])["status"] == "conforms"
    assert answer("compare", [a, b, order(at=1)])["status"] == "departs"


def test_a_client_need_not_wait_for_what_a_tool_has_counted_in(answer):
    slow = token() | {"time": 1300, "timings": {"connect": 200, "ssl": 100, "dns": -1, "receive": 1, "comment": "x"}}
    assert answer("buy", [slow, item(), order("0.3")])["status"] == "conforms"


@pytest.mark.parametrize("content", [{"size": 14}, {"size": -1, "_file": "a.json"}, {"size": 2000, "text": '{"pri'}])
def test_a_body_that_was_not_recorded_may_be_anything(answer, content):
    found = answer("buy", [token({"text": ""}), item(content), order("7")])
    assert (found["status"], found["incomplete"]) == ("conforms", [1, 2])


def test_a_whole_input_with_a_list_is_matched(answer):
    assert answer("cart", [order(extra=', "lines": [{"sku": "hat"}, {"sku": "x"}]')])["status"] == "conforms"
    assert answer("cart", [order(extra=', "lines": [{"sku": 1}]')])["status"] == "departs"


def test_messages_that_are_no_calls_are_taken_to_be_unrecorded(answer):
    found = answer("track", [order(), order("6", at=3)])
    assert [step.partition("(")[0] for step in found["unrecorded"]] == ["shipped", "tell_user"]
    assert answer("track", [order(), order("7", at=3)])["at"] == 2


@pytest.mark.parametrize(
    ("entries", "error"),
    [
        ('{"log": {"entries": [\n{"s3cret', "`a.har` is not JSON at line 2"),
        ('{"log": {}}', "`a.har` is not a HAR file"),
        ("[" * 100_000, "nests too deep"),
        ([], "no entry of a.har is a call of shop"),
        ([order(), {"request": {}}], "entry 2 of a.har cannot be read: Object missing required field `method`"),
        ([order() | {"startedDateTime": "s3cret"}], "at `startedDateTime`"),
        ([order(), item({"text": "s3cret!", "encoding": "base64"})], "entry 2 of a.har: its response is said to be in"),
        ([order("4242e999999")], "entry 1 of a.har: its request cannot be read"),
    ],
    ids=range(8),
)
def test_an_error_names_its_place(run, entries, error):
    outcome = run("pay", entries)
    assert outcome.status == 2 and error in " ".join(outcome.err.split())


def test_a_loop_of_unrecorded_messages_departs_unless_the_program_reads_what_they_leave(answer):
    assert answer("serve", [order(), order("6", at=3)])["at"] == 2
    assert answer("picky", [order()])["status"] == "conforms"
    assert answer("picky", [order("6")])["reason"].startswith("no run explains entry 1 with up to")
