"""The sending end of the wire format."""

import datetime
import ipaddress
import json
import ssl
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
from tests.runtime import stubs
from tests.runtime.samples import (
    ASKER,
    BOOKING,
    CINEMA,
    MESSAGES,
    PA,
    impatient,
    plan_file,
    planned,
    role_of,
    write,
)
from tests.runtime.stubs import HANG_UP, envelope, says


def test_what_goes_out_is_the_documented_envelope(stub):
    shop = stub(stubs.shop)
    peers = f'[peers.shop]\nurl = "{shop.url}"\nprotocol = "buying"\nontology = "tea"\ntoken = {{ file = "token" }}'
    write("token", "sesame\n")
    assert planner.run(planned(ASKER), peers=write("p.toml", peers), conversation="c")
    sent = {"sender": "buyer", "reply_with": "c/buyer/shop/1", "protocol": "buying", "ontology": "tea"}
    assert shop.acts == [envelope(**sent, sequence=1, received=0, content=[{"tea": []}])]
    assert shop.tokens == ["Bearer sesame"]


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


@pytest.mark.slow
def test_a_message_that_is_never_acknowledged_is_told_of_without_the_input_in_its_address(call, stub):
    spec = f"""agent me. input n: int. {MESSAGES}
    query q: do ask(self, till($n), tea); (sold_out(till($n), self) | after(1))."""
    over = threading.Event()
    peer = f"till(7654)={stub(lambda envelope: over.wait(60), dedupes=False).url}"
    done = call("run", plan_file(spec), "--input", "n=7654", "--peer", peer, "--id", "c")
    over.set()
    assert (done.status, "ask(me, …, …) was never acknowledged" in done.err) == (0, True)
    assert "7654" not in done.out + done.err


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("answer", "status"),
    [((400, {}, {}), "in_doubt"), ((422, b"no", {}), "in_doubt"), ((422, says("not_understood"), {}), "broken")],
)
def test_a_refused_repeat_is_in_doubt_unless_the_receiver_itself_refuses(stub, answer, status):
    answers = [HANG_UP, answer]
    shop = stub(lambda envelope: answers.pop(0))
    assert (planner.run(planned(ASKER), peers={"shop": shop.url}).status, answers) == (status, [])
