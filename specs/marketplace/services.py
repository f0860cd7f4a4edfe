"""A payment provider and a seller to try the marketplace against: python services.py

They know nothing of dylog. The provider sends each webhook twice and in random order, some before it has answered.
"""

import base64
import hmac
import http.client
import json
import os
import random
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(port, method, path, body=b"", headers=None):
    """The status and the body of a response from this machine. The status is None if no response came."""
    with suppress(OSError, http.client.HTTPException), closing(http.client.HTTPConnection("127.0.0.1", port)) as to:
        to.request(method, path, body, {"Content-Type": "application/json", **(headers or {})})
        response = to.getresponse()
        return response.status, response.read()
    return None, b""


class Service(ThreadingHTTPServer):
    """Acts once for each Idempotency-Key. `acts` lists the path and the body of each request that it has acted on."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.acts, self.answers, self.repeats, self.lock = [], {}, 0, threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, path, body, key):
        with self.lock:
            is_new = key is None or key not in self.answers
            if is_new:
                self.acts.append((path, body))
                self.answers[key] = {"id": f"{path.rpartition('/')[2][:3]}_{len(self.acts)}", **body}
            made, self.repeats = self.answers[key], self.repeats + (not is_new)
        if is_new:
            self.acted(path, made)
        return made

    def acted(self, path, made):
        pass

    def handle_error(self, request, client_address):
        pass  # the caller has gone


class Provider(Service):
    def __init__(self, market_port, secret, port=0, seed=None):
        self.market_port, self.random = market_port, random.Random(seed)
        self.key = base64.b64decode(secret.removeprefix("whsec_"))
        super().__init__(port)

    def acted(self, path, made):
        if path == "/payments":
            made["last4"] = made.pop("card")[-4:]
            kinds, early = self.random.sample(["authorized", "captured"] * 2, 4), self.random.randrange(5)
            self.notify(made, *kinds[:early])
            threading.Thread(target=self.notify, args=[made, *kinds[early:]], daemon=True).start()

    def notify(self, payment, *kinds):
        """Sends each until it is acknowledged."""
        for kind in kinds:
            body = json.dumps({"type": f"payment.{kind}", "data": payment}).encode()
            while (
                call(self.market_port, "POST", "/webhooks/psp", body, self.sign(kind + payment["id"], body))[0] != 200
            ):
                time.sleep(0.05)

    def sign(self, delivery, body):
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self.key, f"{delivery}.{now}.".encode() + body, "sha256")).decode()
        return {"webhook-id": delivery, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = json.dumps(self.server.answer(self.path, body, self.headers["Idempotency-Key"])).encode()
        self.send_response(201)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    Provider(8000, os.environ["PSP_WEBHOOK_SECRET"], port=8001)
    Service(port=8002)
    threading.Event().wait()
