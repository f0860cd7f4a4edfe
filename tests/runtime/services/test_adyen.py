"""specs/adyen over the real descriptions, against a loopback server."""

import asyncio
import shutil
from pathlib import Path

import pytest

import planner
from tests.importers.arazzo.support import needs_shared
from tests.paths import OUTSIDE, SPECS
from tests.runtime.orders import steps

pytestmark = [needs_shared, pytest.mark.anyio]
REFUNDS = "post_payments_payment_psp_reference_refunds"
BUYER = {"card": "adyenjs_sesame", "email": "sesame@example.org"}
INPUTS = {"merchant": "Shop", "order": "o17", "amount": 1200, "returned": 200, "buyer": BUYER}
REFUND = {"merchantAccount": "Shop", "amount": {"currency": "EUR", "value": 200}}


@pytest.fixture
def spec():
    for file in [SPECS / "adyen/refund.dylog", *(OUTSIDE / "openapi").glob("*.json")]:
        shutil.copyfile(file, file.name)
    return Path("refund.dylog")


def test_it_is_proved_and_passing_on_the_whole_payment_fails(dylog, spec):
    assert dylog("verify", spec, "--json").verdicts == ["holds"] * 4
    spec.write_text(spec.read_text().replace("courier, Payment.pspReference", "courier, Payment"))
    assert dylog("verify", spec, "--json").verdicts == ["fails", "fails", "holds", "holds"]


@pytest.mark.slow
async def test_a_payment_and_a_refund_are_run(spec, server, stub, monkeypatch):
    monkeypatch.setenv("DYLOG_CREDENTIAL_ADYEN_APIKEYAUTH", "sesame")
    payment = {"resultCode": "Authorised", "pspReference": "P1", "additionalData": {"shopperEmail": BUYER["email"]}}
    taken_in = REFUND | {"paymentPspReference": "P1", "pspReference": "R1", "status": "received"}
    server.script["payments"] = [(200, payment), (201, taken_in)]
    item = {"amount": REFUND["amount"], "eventCode": "REFUND", "eventDate": "2025-01-31T09:30:00+01:00"}
    item |= {"merchantAccountCode": "Shop", "merchantReference": "o17", "pspReference": "R1", "success": "true"}
    notification = {"live": "false", "notificationItems": [{"NotificationRequestItem": item}]}
    courier = stub(lambda envelope: {})
    peers = {"adyen": f"{server.url}/v71", "courier": courier.url}
    runtime = planner.Runtime(planner.plan(spec, timeout=300), peers=peers, actions={"escalate": print}, timeout=300)
    async with runtime, asyncio.timeout(120):
        await runtime.start("o17", INPUTS)
        await runtime.deliver("o17", "adyen", "refund", notification, id="REFUND R1")
        result = await runtime.result("o17")
    assert steps(result) == ["post_payments", "post_payments_reply", "ship", REFUNDS, f"{REFUNDS}_reply", "refund"]
    paid, refunded = server.requests
    assert (paid.target, paid.headers["Idempotency-Key"], paid.headers["X-API-Key"]) == (
        "/v71/payments",
        "o17",
        "sesame",
    )
    assert paid.json["paymentMethod"] == {"type": "scheme", "encryptedCard": BUYER["card"]}
    assert (refunded.target, refunded.json) == ("/v71/payments/P1/refunds", REFUND)
    assert [act["content"] for act in courier.acts] == [["P1"]] and "sesame" not in str(result)
