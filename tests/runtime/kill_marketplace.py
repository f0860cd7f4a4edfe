"""Kills the marketplace's FastAPI application at random: python -m tests.runtime.kill_marketplace [KILLS [SEED]]

Buyers place orders and ask for refunds, and the provider sends its webhooks early, twice and out of order. Each
repeats a request only until it is acknowledged. At the end each order must have the steps of an undisturbed one, and
each effect must have happened once.
"""

import json
import multiprocessing.connection
import os
import random
import runpy
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from functools import cache, partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import uvicorn

import planner
from planner.runtime import reverify
from tests.paths import SPECS
from tests.runtime.orders import SECRET, signed
from tests.runtime.samples import CARD, write
from tests.runtime.stubs import eventually

FOLDER = SPECS / "marketplace"
services = SimpleNamespace(**runpy.run_path(str(FOLDER / "services.py")))
REFUND = ["refund_wanted", "create_refund", "create_refund_reply"]
STEPS = ["create_payment", "create_payment_reply", "payment_authorized", "payment_captured", "create_shipment"]
STEPS += ["create_shipment_reply", *REFUND, "refund_wanted", *REFUND, "payment_settled"]
BUYERS = 2

_forks = multiprocessing.get_context("forkserver")


@cache
def plan():
    return planner.plan(FOLDER / "marketplace.dylog", timeout=300).plan


def _application(folder, listener, is_proved):
    os.chdir(folder)
    os.environ.pop("DYLOG_KEY", None)
    os.environ.update(DYLOG_JOURNAL="journal.db", DYLOG_KEY_FILE="key", PSP_WEBHOOK_SECRET=SECRET)
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    prove = reverify.prove  # only in the first process: a hundred more proofs would take most of the trial's time
    reverify.prove = lambda plan, timeout: is_proved or prove(plan, 300)
    app = runpy.run_path(str(FOLDER / "app.py"))["app"]
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


class Trial:
    def __init__(self, seed):
        self.random, self.listener = random.Random(seed), socket.create_server(("127.0.0.1", 0))
        self.port, self.app = self.listener.getsockname()[1], None
        self.psp, self.seller = services.Provider(self.port, SECRET, seed=seed), services.Service()
        peers = (FOLDER / "peers.toml").read_text().replace("8001", str(self.psp.server_port))
        write("peers.toml", peers.replace("8002", str(self.seller.server_port)))
        plan().save("plan.json")

    def restart(self):
        """Returns once the application answers."""
        is_proved = self.app is not None
        self.kill()
        self.app = _forks.Process(target=_application, args=[os.getcwd(), self.listener, is_proved], daemon=True)
        self.app.start()
        threading.Thread(target=self.close_if_failed, args=[self.app], daemon=True).start()
        assert services.call(self.port, "GET", "/")[0] == 404, Path("log").read_text()

    def close_if_failed(self, app):
        multiprocessing.connection.wait([app.sentinel])
        if app is self.app:
            self.listener.close()

    def kill(self):
        app, self.app = self.app, None
        if app:
            app.kill()
            app.join()

    def request(self, method, path, body=None, **headers):
        def answer():
            status, content = services.call(self.port, method, path, json.dumps(body).encode(), headers)
            assert status in (None, 200, 202), (status, content)
            return content

        return json.loads(eventually(answer))

    def order(self, name):
        buyer = {"card": CARD, "email": f"{name}@example.org", "address": f"{name} Street"}
        self.request("PUT", f"/orders/{name}", {"amount": 100, "buyer": buyer})
        if name == "undisturbed":
            self.send_bad_webhooks(eventually(lambda: self.payment_of(name)))
        for number, amount in enumerate([30, 71, 70]):
            self.request("POST", f"/orders/{name}/refunds", {"amount": amount}, **{"Idempotency-Key": str(number)})
        payment = eventually(lambda: self.payment_of(name))
        self.psp.notify(payment, "settled")
        eventually(lambda: self.request("GET", f"/orders/{name}")["status"] != "open")
        result = self.request("GET", f"/orders/{name}")
        assert (result["status"], [line.partition("(")[0] for line in result["trace"]]) == ("completed", STEPS), result

    def send_bad_webhooks(self, payment):
        """Any of them would end the order before its refunds, if it were taken."""
        settled = {"type": "payment.settled", "data": payment}
        forged, stale = signed(settled, secret="whsec_b3RoZXI="), signed(settled, age=600)
        for status, (headers, body) in [(401, forged), (401, stale), (413, signed(settled | {"x": "x" * 2**18}))]:
            post = partial(services.call, self.port, "POST", "/webhooks/psp", body, headers)
            assert eventually(lambda post=post: post()[0]) == status

    def payment_of(self, name):
        made = [each for each in list(self.psp.answers.values()) if "last4" in each]
        return next((each for each in made if each["receipt_email"] == f"{name}@example.org"), None)

    def check(self, names):
        ids = {name: self.payment_of(name)["id"] for name in names}
        charges = [body["receipt_email"] for path, body in self.psp.acts if path == "/payments"]
        refunds = [(path, body["amount"]) for path, body in self.psp.acts if path != "/payments"]
        assert sorted(charges) == sorted(f"{name}@example.org" for name in names)
        assert sorted(refunds) == sorted((f"/payments/{id_}/refunds", n) for id_ in ids.values() for n in (30, 70))
        shipments = sorted([body for _, body in self.seller.acts], key=str)
        assert shipments == sorted([{"address": f"{name} Street", "payment": ids[name]} for name in names], key=str)
        assert [line for line in Path("log").read_text().splitlines() if "refused with 4" not in line] == []


def trial(kills, seed, folder):
    with chdir(folder), ThreadPoolExecutor(BUYERS) as pool:
        run, names, numbers, is_over = Trial(seed), ["undisturbed"], count(), threading.Event()

        def buy():
            while not is_over.is_set():
                names.append(name := f"order{next(numbers)}")
                run.order(name)

        try:
            run.restart()
            began = time.monotonic()
            run.order(names[0])
            longest_delay = time.monotonic() - began  # with a fixed one, no order would move on a busy machine
            buyers = [pool.submit(buy) for _ in range(BUYERS)]
            for _ in range(kills):
                time.sleep(run.random.uniform(0, longest_delay))
                run.restart()
            is_over.set()
            for buyer in buyers:
                buyer.result()
        finally:
            is_over.set()
            run.kill()
            run.listener.close()
            for service in (run.psp, run.seller):
                service.shutdown()
                service.server_close()
        run.check(names)
    return {
        "kills": kills,
        "orders": len(names),
        "calls repeated under their key": run.psp.repeats + run.seller.repeats,
    }


if __name__ == "__main__":
    kills, seed = [*map(int, sys.argv[1:]), *(100, random.randrange(10**6))[len(sys.argv) - 1 :]]
    print(f"seed {seed}")
    modules = [f"planner.runtime.{name}" for name in ("async_api", "services.connect", "services.rest_transport")]
    _forks.set_forkserver_preload(["__main__", "tests.runtime.warm", "fastapi", "uvicorn", *modules])
    with tempfile.TemporaryDirectory() as folder:
        for what, number in trial(kills, seed, folder).items():
            print(f"{number:5}  {what}")
    print("every order was charged once, shipped once and refunded within its capture")
