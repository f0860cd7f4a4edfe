"""Both ends of the wire format."""

import datetime
import ipaddress
import json
import ssl
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import planner
from planner.runtime import limits
from planner.runtime.journal.entries import Answered
from planner.runtime.journal.store import Journal
from planner.runtime.transports.peers_file import is_loopback
from tests.cli.running import DYLOG
from tests.paths import SPECS
from tests.runtime import stubs
from tests.runtime.samples import (
    ASKER,
    BOOKING,
    CINEMA,
    MESSAGES,
    PA,
    SHOP,
    impatient,
    plan_file,
    planned,
    role_of,
    write,
)
from tests.runtime.stubs import HANG_UP, eventually, free_port, post, says

TOKENS = '[peers.ann]\naccept_token = "ann-token"\n[peers.bob]\naccept_token = "bob-token"\n'


def envelope(performative="ask", content=({"tea": []},), **fields):
    parties = {"sender": "ann", "receiver": "shop", "conversation_id": "c"}
    return {"performative": performative, "content": content} | parties | fields


def order(proof="proof", **fields):
    return envelope("order", [proof], **fields)


def heard(response):
    return [message["performative"] for message in response[1].get("messages", ())]


@pytest.fixture
def shop(served):
    def start(**options):
        packed = []
        server = served(role_of(SHOP), {"pack": lambda proof: packed.append(proof)}, **options)
        server.packed = packed
        return server

    return start


def test_two_processes_book_the_ticket(call):
    command = [*DYLOG, "serve", SPECS / "cinema/click_ticket.dylog"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            done = call("run", plan_file(PA), "--peer", f"click_ticket={url}", "--json", "--id", "c")
        finally:
            server.terminate()
        log = server.stderr.read()
    assert url.startswith("http://127.0.0.1:"), log
    assert (done.status, json.loads(done.out)["trace"], server.returncode) == (0, BOOKING, 0)
    assert "c  pa  completed" in log
    sides = json.loads(call("history", "c", "--json").out)["conversations"]
    assert [(side["agent"], side["trace"]) for side in sides] == [("pa", BOOKING), ("click_ticket", BOOKING)]


@pytest.mark.parametrize(("film", "act"), [("metropolis", "inform"), ("solaris", "refuse_inform")])
def test_the_cinema_answers_for_any_film(served, film, act):
    question = envelope("query_if", [{"available": [{film: []}]}], receiver="click_ticket")
    answer = post(served(role_of(CINEMA)).url, question)
    assert (heard(answer), answer[1]["status"]) == ([act], "ended")


def test_the_ticket_is_booked_in_fipa_acl(served):
    peers = write("p.toml", f'[peers.click_ticket]\nurl = "{served(role_of(CINEMA)).url}"\ntransport = "fipa"')
    assert planner.run(planned(PA), peers=peers).trace == BOOKING


def test_the_ticket_is_booked_by_callback(call, served):
    port = free_port()
    back = f'[peers.pa]\nurl = "http://127.0.0.1:{port}"\ntoken = "back"\naccept_token = "forth"'
    cinema = served(role_of(CINEMA), peers=write("cinema.toml", back))
    forth = f'[peers.click_ticket]\nurl = "{cinema.url}"\ntoken = "forth"\naccept_token = "back"'
    done = call("run", plan_file(PA), "--peers", write("pa.toml", forth), "--listen", str(port), "--json", "--id", "c")
    assert json.loads(done.out)["trace"] == BOOKING
    assert eventually(lambda: cinema.ended) == [("c", "completed")]


def test_what_goes_out_is_the_documented_envelope(stub):
    shop = stub(stubs.shop)
    peers = f'[peers.shop]\nurl = "{shop.url}"\nprotocol = "buying"\nontology = "tea"\ntoken = {{ file = "token" }}'
    write("token", "sesame\n")
    assert planner.run(planned(ASKER), peers=write("p.toml", peers), conversation="c")
    sent = {"sender": "buyer", "reply_with": "c/buyer/shop/1", "protocol": "buying", "ontology": "tea"}
    assert shop.acts == [envelope(**sent, sequence=1, received=0, content=[{"tea": []}])]
    assert shop.tokens == ["Bearer sesame"]


def test_a_reply_carries_the_requests_ids(shop):
    status, body = post(shop().url, envelope(reply_with="q1", transaction_id="t9", protocol="buying"))
    assert (status, body["status"]) == (200, "open")
    assert body["messages"] == [
        envelope("quote", [12], sender="shop", receiver="ann", reply_with="c/shop/ann/1", in_reply_to="q1")
        | {"protocol": "buying", "transaction_id": "t9", "sequence": 1}
    ]


def test_a_repeated_message_gets_the_same_answer_and_no_second_effect_even_after_a_restart(shop):
    first = shop(journal="shop.db")
    post(first.url, envelope())
    answer = post(first.url, order(reply_with="o"))
    assert (heard(answer), post(first.url, order(reply_with="o"))) == (["shipped"], answer)
    first.__exit__()
    second = shop(journal="shop.db")
    assert post(second.url, order(reply_with="o")) == answer
    assert (first.packed, second.packed) == (["proof"], [])


def test_a_message_that_overtakes_another_waits_for_it(shop):
    server = shop()
    assert heard(post(server.url, order(sequence=2, received=0))) == []
    post(server.url, envelope(sequence=1, received=0))
    assert eventually(lambda: server.ended) == [("c", "completed")]


def test_a_peers_text_stays_text(shop):
    server, text = shop(), 'tea), cc_number. $card X 1 + 1 "\\ \x1b[31m'
    post(server.url, envelope())
    post(server.url, order(text))
    assert server.packed == [text]
    assert post(server.url, envelope(content=["tea"], conversation_id="d"))[0] == 422


def nested(depth):
    return json.dumps(envelope(content="X")).replace('"X"', "[" * depth + "]" * depth).encode()


def test_bad_requests_are_refused_and_harm_no_conversation(shop):
    server = shop()
    post(server.url, envelope())
    bad = [
        (400, b""),
        (400, b"\xff\xfe"),
        (400, b"[]"),
        (400, nested(limits.NESTING + 2)),
        (400, nested(20_000)),
        (400, nested(100_000)),
        (400, order(1.5)),
        (400, order(None)),
        (400, order({"X": []})),
        (400, order({"$": ["card"]})),
        (400, order({"+": [1, 1]})),
        (400, order({"a": [], "b": []})),
        (400, order("\ud800")),
        (400, order(list(range(limits.DEPTH + 1)))),
        (400, order(conversation_id="../x")),
        (400, order(conversation_id=None)),
        (400, order(sender=None)),
        (400, order(version=2)),
        (400, order(sequence=0)),
        (403, order(sender="shop")),
        (404, order(receiver="bank")),
        (404, order(sender="bob")),
        (413, order("x" * limits.BODY_BYTES)),
        (422, order(7)),
        (422, envelope("dance")),
        (422, envelope("after", [])),
        (422, order(conversation_id="new")),
    ]
    assert [post(server.url, body)[0] for _, body in bad] == [status for status, _ in bad]
    assert post(server.url, order(), method="PUT")[0] == 405
    assert post(server.url, order(), Content_Type="text/plain")[0] == 415
    assert post(server.url, order(), Origin="http://127.0.0.1")[0] == 403
    assert heard(post(server.url, order(7))) == ["not_understood"]
    assert heard(post(server.url, order())) == ["shipped"]
    assert server.ended == [("c", "completed")]


def test_a_token_ties_a_caller_to_its_name_and_its_conversations(shop):
    url = shop(peers=write("p.toml", TOKENS)).url
    poll = {"sender": "bob", "receiver": "shop", "conversation_id": "c"}
    assert [post(url, envelope(), token)[0] for token in (None, "guess", "bob-token", "ann-token")] == [
        401,
        401,
        403,
        200,
    ]
    assert post(url, order(sender="bob"), "bob-token")[0] == 404
    assert post(url + "/poll", poll, "bob-token")[0] == 404
    assert heard(post(url + "/poll", poll | {"sender": "ann"}, "ann-token")) == ["quote"]


def test_with_no_tokens_configured_the_first_one_locks_the_conversation(shop):
    url = shop().url
    post(url, envelope(), "mine")
    assert [post(url, order(), token)[0] for token in (None, "other", "mine")] == [404, 404, 200]


def test_one_caller_gets_half_of_the_open_conversations(shop):
    url = shop(max_open=4).url
    callers = ["ann", "ann", "ann", "bob", "bob", "cy"]
    statuses = [post(url, envelope(sender=who, conversation_id=f"c{n}"))[0] for n, who in enumerate(callers)]
    assert statuses == [200, 200, 429, 200, 200, 429]
    post(url, order(conversation_id="c0"))
    assert post(url, envelope(sender="cy", conversation_id="c9"))[0] == 200


def test_a_server_without_tokens_stays_on_loopback(call, monkeypatch):
    assert [is_loopback(host) for host in ("127.0.0.1", "::1", "localhost", "0.0.0.0", "")] == [True] * 3 + [False] * 2
    monkeypatch.setattr("planner.runtime.server.http.is_loopback", lambda host: False)
    done = call("serve", plan_file(CINEMA))
    assert (done.status, "must know its callers" in done.err) == (2, True)


def test_a_slow_answer_is_fetched_by_polling(served):
    spec = f"agent shop. {MESSAGES} query q: do ask(Who, self, tea); after(1); quote(self, Who, 12)."
    result = planner.run(planned(ASKER), peers={"shop": served(role_of(spec)).url})
    assert result.trace[-1] == "quote(shop, buyer, 12)"


def test_a_timer_runs_while_the_peer_holds_the_request_and_its_answer_is_then_late(call, stub):
    moved_on = threading.Event()

    def answer(envelope):
        if envelope["content"] == [{"tea": []}]:
            moved_on.wait(60)
            return says("quote", 1)
        moved_on.set()
        return says("quote", 2)

    done = call("run", plan_file(impatient(1)), "--peer", f"shop={stub(answer, dedupes=False).url}", "--json")
    assert json.loads(done.out)["trace"][1:] == ["after(1)", "ask(buyer, shop, coffee)", "quote(shop, buyer, 2)"]


def test_trouble_is_retried_with_the_same_id(stub):
    answers = [HANG_UP, (503, {}, {}), (500, {}, {}), says("sold_out")]
    shop = stub(lambda envelope: answers.pop(0))
    assert planner.run(planned(ASKER), peers={"shop": shop.url}, conversation="c")
    assert [act["reply_with"] for act in shop.acts] == ["c/buyer/shop/1"] * 4


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (b"<html>", "broken", "malformed"),
        (b" " * (limits.RESPONSE_BYTES + 1), "broken", "more than"),
        (says("quote", 1, sender="psp"), "broken", "between other agents"),
        (says("quote", 1, conversation_id="other"), "broken", "another conversation"),
        (says("not_understood"), "broken", "was not expected"),
        ({"status": "ended"}, "broken", "no more to say"),
        ((401, {}, {}), "stalled", "check its address and token"),
        ({}, "waiting", "the plan waits for"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_peer_that_answers_badly(stub, answer, status, said):
    result = planner.run(planned(ASKER), peers={"shop": stub(lambda envelope: answer).url})
    assert (result.status, said in result.reason) == (status, True), result.reason


def test_a_redirect_is_not_followed(stub):
    elsewhere = stub(stubs.shop)
    result = planner.run(planned(ASKER), peers={"shop": stub(lambda _: (307, {}, {"Location": elsewhere.url})).url})
    assert (result.status, "not followed" in result.reason, elsewhere.bytes) == ("stalled", True, b"")


def self_signed(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(addresses, False).sign(key, hashes.SHA256()).public_bytes(pem)
    Path(path).write_bytes(
        certificate + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(path)
    return context


def test_tls_is_verified(served):
    url = served(role_of(CINEMA), tls=self_signed("own.pem")).url
    result = planner.run(planned(PA), peers={"click_ticket": url})
    assert (result.status, "certificate could not be verified" in result.reason) == ("stalled", True)
    trusting = write("p.toml", f'[peers.click_ticket]\nurl = "{url}"\nca_file = "own.pem"')
    assert planner.run(planned(PA), peers=trusting).trace == BOOKING


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[peers.shop", "not valid TOML"),
        ('[shop]\nurl = "x"', "must hold only peers"),
        ('[peers.shop]\nuri = "x"', "unknown field `uri`"),
        ('[peers.shop]\nurl = "shop:80"', "not an http:// or https:// URL"),
        ('[peers.shop]\nurl = "http://me:sesame@127.0.0.1"', "holds a password"),
        ('[peers.shop]\ntoken = "open sesame"', "printable ASCII"),
        ('[peers.shop]\ntoken = { env = "NO_SUCH_VARIABLE" }', "is not set"),
        ('[peers.a]\naccept_token = "sesame"\n[peers.b]\naccept_token = "sesame"', "the same `accept_token`"),
        ("[peers.Shop]", "not the name of an agent"),
    ],
)
def test_a_bad_peers_file(call, text, said):
    done = call("run", plan_file(ASKER), "--peers", write("p.toml", text))
    assert (done.status, said in done.err, "sesame" in done.err) == (2, True, False), done.err


def test_a_message_that_is_never_acknowledged_is_told_of_without_the_input_in_its_address(call, stub):
    spec = f"""agent me. input n: int. {MESSAGES}
    query q: do ask(self, till($n), tea); (sold_out(till($n), self) | after(1))."""
    over = threading.Event()
    peer = f"till(7654)={stub(lambda envelope: over.wait(60), dedupes=False).url}"
    done = call("run", plan_file(spec), "--input", "n=7654", "--peer", peer, "--id", "c")
    over.set()
    assert (done.status, "ask(me, …, …) was never acknowledged" in done.err) == (0, True)
    assert "7654" not in done.out + done.err


def test_a_peer_that_keeps_failing_is_left_to_the_plans_timer(call, stub):
    shop = stub(lambda envelope: (500, {}, {}) if envelope["sequence"] == 1 else says("quote", 2))
    done = call("run", plan_file(impatient(1)), "--peer", f"shop={shop.url}", "--patience", "0", "--json")
    assert json.loads(done.out)["trace"][1:] == ["after(1)", "ask(buyer, shop, coffee)", "quote(shop, buyer, 2)"]


TWO_QUOTES = f"""agent buyer. {MESSAGES}
query q: do ask(self, shop, tea); quote(shop, self, P: int); quote(shop, self, Q: int)."""


def test_a_message_that_a_poll_could_bring_again_does_not_count_twice(stub):
    answer = says("quote", 12) | {"status": "open"}
    shop = stub(lambda envelope: answer, polled=lambda poll: answer if poll["received"] == 0 else {})
    result = planner.run(planned(TWO_QUOTES), peers={"shop": shop.url})
    assert (result.status, "`sequence`" in result.reason) == ("broken", True)


def test_a_poll_that_brings_nothing_new_is_not_journalled(stub):
    first, second = [says("quote", n, sequence=n) | {"status": "open"} for n in (1, 2)]
    answers = iter([first] * 4 + [second])
    shop = stub(lambda envelope: first, polled=lambda poll: next(answers))
    result = planner.run(planned(TWO_QUOTES), peers={"shop": shop.url}, conversation="c")
    with closing(Journal()) as journal:
        answered = [entry for _, entry in journal.read(*journal.rows("c"))[1] if isinstance(entry, Answered)]
    assert (result.trace[1:], len(answered)) == (["quote(shop, buyer, 1)", "quote(shop, buyer, 2)"], 2)
