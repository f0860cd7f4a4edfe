"""A shop whose payment provider confirms by webhook, for the tests of `planner.Runtime` and of webhooks."""

import asyncio
import json
import secrets
import time
from datetime import UTC, datetime

from standardwebhooks import Webhook

import planner
from tests.runtime.samples import CARD, planned, write
from tests.runtime.stubs import says

SECRET = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0"
SPEC = """agent shop. input card: text.
type event = {type: text, data: {payment: text, amount: int}}.
message charge(From, To, Card).  message created(From, To, Payment: {id: text}).
message payment_succeeded(From, To, Event: event).  message payment_settled(From, To, Event: event).
message rating(From, To, Stars).
local ship(_), give_up.
query sell:
    do  charge(self, psp, $card); created(psp, self, _);
        (   payment_succeeded(psp, self, E); ship(E.data.amount); payment_settled(psp, self, _);
            rating(buyer, self, Stars: 1..5)
        |   after(3600); give_up).
"""
WEBHOOKS = 'scheme = "standard"\nsecret = { file = "secret" }\nconversation = "data.payment"\nmatches = "created.id"'


def psp(envelope):
    return says("created", {"{}": {"id": f"pay_{envelope['conversation_id']}"}})


def peers_file(url, webhooks=WEBHOOKS):
    write("secret", SECRET + "\n")
    return write("peers.toml", f'[peers.psp]\nurl = "{url}"\n[peers.psp.webhooks]\n{webhooks}\n')


def signed(body, delivery=None, age=0, secret=SECRET):
    """Headers and a body, signed by the library of the Standard Webhooks project."""
    text, delivery = body if isinstance(body, str) else json.dumps(body), delivery or f"msg_{secrets.token_hex(8)}"
    when = datetime.fromtimestamp(int(time.time() - age), UTC)
    headers = {"Webhook-Id": delivery, "Webhook-Timestamp": str(int(when.timestamp()))}
    return headers | {"Webhook-Signature": Webhook(secret).sign(delivery, when, text)}, text.encode()


def event(kind, order="a", amount=12, **options):
    return signed({"type": f"payment.{kind}", "data": {"payment": f"pay_{order}", "amount": amount}}, **options)


class Shop(planner.Runtime):
    def __init__(self, psp, spec=SPEC, webhooks=WEBHOOKS, **actions):
        self.shipped = []
        actions = {"ship": self.shipped.append, "give_up": lambda: None} | actions
        super().__init__(planned(spec), peers=peers_file(psp.url, webhooks), actions=actions, timeout=300)

    async def order(self, name="a"):
        await self.start(name, {"card": CARD})
        return await self.reaches("created", name)

    async def reaches(self, step, name="a"):
        async with asyncio.timeout(120):
            while step not in steps(result := await self.status(name)):
                await asyncio.sleep(0.01)
        return result

    async def finish(self, name="a"):
        for kind in ("succeeded", "settled"):
            assert await self.webhook("psp", *event(kind, name)) == 200
        await self.deliver(name, "buyer", "rating", 5)
        return await self.result(name)


def steps(result):
    return [line.partition("(")[0] for line in result.trace]


SALE = ["charge", "created", "payment_succeeded", "ship", "payment_settled", "rating"]
