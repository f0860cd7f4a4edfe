"""specs/adyen over Adyen's own descriptions, run against a loopback server."""

import shutil
from pathlib import Path

import pytest

from tests.importers.arazzo.support import HANG_UP
from tests.paths import NO_OUTSIDE_DATA, OUTSIDE, SPECS

pytestmark = pytest.mark.skipif(not (OUTSIDE / "openapi").is_dir(), reason=NO_OUTSIDE_DATA)
INPUTS = {
    "merchant": "Shop",
    "order": "o-1",
    "amount": 1000,
    "returned": 250,
    "buyer": '{"card": "card-canary", "email": "ada@example.org"}',
}


@pytest.fixture
def example(dylog):
    for path in (OUTSIDE / "openapi").glob("*.json"):
        Path(path.name).symlink_to(path)
    return Path(shutil.copy(SPECS / "adyen/refund.dylog", "."))


def test_the_payment_and_the_refund_are_proved_and_run(dylog, example, server, monkeypatch):
    assert dylog("plan", example, "-o", "plan.json").status == 0
    monkeypatch.setenv("DYLOG_CREDENTIAL_ADYEN_APIKEYAUTH", "key")
    amount = {"currency": "EUR", "value": 250}
    refunded = {"amount": amount, "merchantAccount": "Shop", "paymentPspReference": "P1", "pspReference": "R1"}
    server.script["payments"] = [
        HANG_UP,
        (200, {"resultCode": "Authorised", "pspReference": "P1", "additionalData": {"email": "ada@example.org"}}),
        (201, refunded | {"status": "received"}),
    ]
    peers = [f"--peer=adyen={server.url}/v71", f"--peer=courier={server.url}/courier/jobs"]
    done = dylog("run", "plan.json", *peers, "--detach", *[f"--input={name}={x}" for name, x in INPUTS.items()])
    lost, payment, job, refund = server.requests
    assert (lost.body, lost.headers["Idempotency-Key"]) == (payment.body, payment.headers["Idempotency-Key"])
    assert payment.json["paymentMethod"] == {"type": "scheme", "encryptedCard": "card-canary"}
    assert "P1" in job.body and "example.org" not in job.body
    assert (refund.target, refund.headers["X-API-Key"]) == ("/v71/payments/P1/refunds", "key")
    assert refund.json == {"amount": amount, "merchantAccount": "Shop"}
    assert "refunds_reply(adyen, shop, 201," in done.out and "waits for refund(" in done.out + done.err


@pytest.mark.parametrize(
    ("right", "wrong", "broken"),
    [
        ("courier, Payment.pspReference", "courier, Payment.additionalData", "never learns(courier, $buyer.email)"),
        (", $returned <= $amount then", " then", "always done(post_payments_payment_psp_reference_refunds("),
    ],
)
def test_a_broken_variant_fails(dylog, example, right, wrong, broken):
    example.write_text(example.read_text().replace(right, wrong))
    assert f"fails   {broken}" in dylog("verify", example).out
