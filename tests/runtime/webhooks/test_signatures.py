import base64
import hmac

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from planner import DylogError
from planner.runtime.engine.refusal import Refusal
from planner.runtime.transports.peers_file import read_peers
from planner.runtime.webhooks.signatures import Verifier
from tests.runtime.samples import write

NOW, BODY = 1614265330, b'{"test": 2432232314}'
KEY = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
STANDARD = {  # the test vector of the Standard Webhooks libraries
    "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
    "webhook-timestamp": str(NOW),
    "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
}
GITHUB = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}


def digest(content, algorithm="sha256"):
    return hmac.digest(KEY.encode(), content, algorithm)


def verifier(settings, *secrets):
    files = ", ".join(f'{{ file = "{write(f"secret{n}", secret)}" }}' for n, secret in enumerate(secrets))
    table = f'[peers.psp.webhooks]\nconversation = "id"\nkind = ""\nsecret = [{files}]\n{settings}'
    return Verifier("psp", read_peers(write("peers.toml", table), {})["psp"].webhooks)


def accepts(verifier, headers, body=BODY, now=NOW):
    try:
        verifier.check(headers, body, now)
    except Refusal as refusal:
        assert refusal.status == 401
        return False
    return True


SCHEMES = [
    ('scheme = "standard"', KEY, STANDARD, BODY, True),
    ('scheme = "github"', "It's a Secret to Everybody", GITHUB, b"Hello, World!", False),
    (
        'scheme = "stripe"',
        KEY,
        {"stripe-signature": f"t={NOW},v1={'0' * 64},v1={digest(b'%d.%s' % (NOW, BODY)).hex()},v0=00"},
        BODY,
        True,
    ),
    ('scheme = "shopify"', KEY, {"x-shopify-hmac-sha256": base64.b64encode(digest(BODY)).decode()}, BODY, False),
    (
        'scheme = "hmac"\nheader = "X-Sig"\nalgorithm = "sha512"\nprefix = "v0="\n'
        'timestamp = { header = "X-Time" }\nsigned = "v0:{timestamp}:{body}"',
        KEY,
        {"x-time": str(NOW), "x-sig": "v0=" + digest(b"v0:%d:%s" % (NOW, BODY), "sha512").hex().upper()},
        BODY,
        True,
    ),
]


@pytest.mark.parametrize(("settings", "secret", "headers", "body", "is_timed"), SCHEMES)
def test_only_what_was_signed_just_now_is_accepted(settings, secret, headers, body, is_timed):
    check = verifier(settings, secret)
    assert accepts(check, headers, body)
    assert not accepts(check, headers, body + b" ")
    assert not accepts(verifier(settings, "whsec_b3RoZXI="), headers, body)
    assert accepts(verifier(settings, "whsec_b3RoZXI=", secret), headers, body)
    assert [accepts(check, headers, body, NOW + shift) for shift in (-301, -300, 300, 301)] == [
        not is_timed,
        True,
        True,
        not is_timed,
    ]
    for name, value in headers.items():
        cut = value[:-3] if "v0=00" not in value else value[:-9]
        for changed in ("", "é\udcff", cut, value.replace(str(NOW), str(NOW + 1)).replace("v1", "v2") * 2):
            if changed != value * 2:
                assert not accepts(check, headers | {name: changed}, body), (name, changed)
        assert not accepts(check, {other: headers[other] for other in headers if other != name}, body)


def test_standard_webhooks_may_have_several_signatures_and_a_public_key():
    private = Ed25519PrivateKey.generate()
    public = "whpk_" + base64.b64encode(private.public_key().public_bytes_raw()).decode()
    signature = base64.b64encode(private.sign(b"msg_p5jXN8AQM9LWM0D4loKWxJek.%d.%s" % (NOW, BODY))).decode()
    both = STANDARD | {"webhook-signature": f"v2,AAAA v1,AAAA {STANDARD['webhook-signature']} v1a,{signature}"}
    assert accepts(verifier('scheme = "standard"', KEY.removeprefix("whsec_")), both)
    asymmetric = verifier('scheme = "standard"', public)
    assert accepts(asymmetric, both)
    assert not accepts(asymmetric, both, BODY + b" ") and not accepts(asymmetric, STANDARD)


@pytest.mark.parametrize(
    ("settings", "secrets", "said"),
    [
        ('scheme = "standard"', ["whsec_"], "a key in base64"),
        ('scheme = "standard"', ["my very secret"], "a key in base64"),
        ('scheme = "standard"', ["whpk_AAAA"], "a key in base64"),
        ('scheme = "github"', [], "is empty"),
        ('scheme = "hmac"', [KEY], "`header`"),
        ('scheme = "none"\nheader = "x"', [KEY], "scheme"),
        ('scheme = "stripe"\nsigned = "{body}"', [KEY], "must have {body} and {timestamp}"),
        ('scheme = "github"\nsigned = "{id}"', [KEY], "must have {body}"),
        ('scheme = "github"\nsigned = "{url}{body}"', [KEY], "`signed`"),
    ],
)
def test_settings_that_would_check_less_than_they_seem_to_are_refused(settings, secrets, said):
    with pytest.raises(DylogError) as raised:
        verifier(settings, *secrets)
    assert said in str(raised.value) and "very secret" not in str(raised.value)
