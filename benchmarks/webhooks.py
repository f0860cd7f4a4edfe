"""What `planner.Runtime` costs on the plan of specs/marketplace: python benchmarks/webhooks.py [ORDERS]

Each figure is CPU time of this process, and includes the write to the journal. The services run in another process.
Each order has inputs of its own, and the webhooks come one at a time through the ASGI application.
"""

import asyncio
import base64
import hmac
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import chdir
from pathlib import Path
from statistics import fmean, median

import planner

FOLDER = Path(__file__).parents[1] / "specs/marketplace"
KEY = b"the key of the benchmark"
SERVICES = "from services import *; print(Service().server_port, Service().server_port, flush=True); input()"


async def post(runtime: planner.Runtime, kind: str, order: int) -> None:
    payment = {
        "id": f"pay_{order + 1}",
        "amount": 100 + order,
        "last4": "4242",
        "receipt_email": f"{order}@example.org",
    }
    body, now = json.dumps({"type": f"payment.{kind}", "data": payment}).encode(), b"%d" % time.time()
    delivery = f"{kind}_{order}".encode()
    signature = b"v1," + base64.b64encode(hmac.digest(KEY, b".".join([delivery, now, body]), "sha256"))
    headers = [(b"webhook-id", delivery), (b"webhook-timestamp", now), (b"webhook-signature", signature)]

    async def receive() -> dict[str, object]:
        return {"type": "http.request", "body": body}

    async def send(event: dict[str, object]) -> None:
        assert event.get("status", 200) == 200

    await runtime({"type": "http", "method": "POST", "path": "/psp", "headers": headers}, receive, send)


async def measure(runtime: planner.Runtime, orders: int) -> None:
    async def report(what: str, call: Callable[[int], Awaitable[object]], events: int | None = None) -> None:
        """With `events`, each order then gets the time that it needs to reach that many, which is not counted."""
        seconds = []
        for order in range(orders):
            began = time.process_time()
            await call(order)
            seconds.append(time.process_time() - began)
            while events and len((await runtime.status(f"o{order}")).trace) < events:
                await asyncio.sleep(0.005)
        print(f"{fmean(seconds) * 1000:6.2f} ms on average, {median(seconds) * 1000:6.2f} in the median: {what}")

    def start(order: int) -> Awaitable[object]:
        buyer = {"card": "4242424242424242", "email": f"{order}@example.org", "address": f"{order} High Street"}
        return runtime.start(f"o{order}", {"amount": 100 + order, "buyer": buyer})

    began = time.process_time()
    async with runtime:
        print(f"{time.process_time() - began:6.2f} s to prove the plan and open the journal")
        await report("starting an order", start, 2)
        await report("a webhook that is held for an unknown payment", lambda n: post(runtime, "captured", orders + n))
        await report("a webhook that leads to the next wait", lambda n: post(runtime, "authorized", n), 3)
        await report("the same again", lambda n: post(runtime, "authorized", n))
        await report("a webhook that leads to a request", lambda n: post(runtime, "captured", n), 6)
        await report("a webhook that ends its order", lambda n: post(runtime, "settled", n), 7)
        assert await runtime.result("o0")
    async with runtime:
        await report("reading an ended order from the journal", lambda n: runtime.status(f"o{n}"))


def main(orders: int) -> None:
    plan = planner.plan(FOLDER / "marketplace.dylog")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", SERVICES], cwd=FOLDER, **pipes) as services,
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
    ):
        psp, seller = services.stdout.readline().split()
        Path("peers.toml").write_text((FOLDER / "peers.toml").read_text().replace("8001", psp).replace("8002", seller))
        os.environ.update(PSP_WEBHOOK_SECRET=base64.b64encode(KEY).decode(), DYLOG_KEY_FILE="key")
        runtime = planner.Runtime(plan, peers="peers.toml", actions={"escalate": print}, journal="journal.db")
        asyncio.run(measure(runtime, orders))
        services.communicate("\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
