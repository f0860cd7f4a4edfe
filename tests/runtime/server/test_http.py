"""The receiving end of the wire format."""

import json
import random
import socket
import subprocess
import threading

import pytest

import planner
from planner.runtime import limits
from planner.runtime.transports.peers_file import is_loopback
from tests.cli.running import DYLOG
from tests.paths import SPECS
from tests.runtime.samples import (
    ASKER,
    BOOKING,
    CINEMA,
    MESSAGES,
    PA,
    SHOP,
    plan_file,
    planned,
    role_of,
    write,
)
from tests.runtime.stubs import envelope, eventually, free_port, post

TOKENS = '[peers.ann]\naccept_token = "ann-token"\n[peers.bob]\naccept_token = "bob-token"\n'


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
        (400, order(list(range(limits.PARTS + 1)))),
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


HOOKS = """agent shop. message hook(From, To, Kind).
query q: do hook(ann, self, A: [paid, failed]); hook(ann, self, B: [sent])."""


@pytest.mark.parametrize("seed", range(3))
def test_refused_callbacks_end_no_run(call, seed):
    chance, port, statuses = random.Random(seed), free_port(), []
    first, second = [chance.choices(["created", "lost"], k=chance.randint(1, 3)) for _ in range(2)]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def call_back():
        eventually(is_listening)
        for kind in [*first, "paid", *second, "sent"]:
            statuses.append(post(f"http://127.0.0.1:{port}", envelope("hook", [{kind: []}]), "ann-token")[0])

    plan, caller = plan_file(HOOKS), threading.Thread(target=call_back, daemon=True)
    caller.start()
    done = call("run", plan, "--peers", write("p.toml", TOKENS), "--listen", str(port), "--id", "c", "--json")
    caller.join(60)
    assert statuses == [422] * len(first) + [200] + [422] * len(second) + [200]
    record = json.loads(done.out)
    assert (record["status"], len(record["set_aside"])) == ("completed", len(first + second))
    assert json.loads(call("resume", "c", "--json").out)["trace"] == record["trace"]
