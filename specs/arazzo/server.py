"""Plays the shop, the payment service and the courier on one loopback port, and prints its URL.

The payment service is busy the first time that it sees an idempotency key. The courier does not go to "Atlantis".
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

keys: set[str] = set()


class Services(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/orders":
            self.answer(201, {"id": "o-17", "total": 1250})
        elif self.path == "/deliveries":
            self.answer(*((422, {}) if b"Atlantis" in body else (201, {"tracking": "t-42"})))
        elif not self.path.startswith("/charges"):
            self.answer(404, {})
        elif not self.headers["X-Api-Key"]:
            self.answer(401, {})
        elif self.path.endswith("/refund"):
            self.answer(200, {})
        elif self.headers["Idempotency-Key"] not in keys:
            keys.add(self.headers["Idempotency-Key"])
            self.answer(503, {})
        else:
            self.answer(201, {"receipt": "r-93"})

    def answer(self, status: int, body: dict[str, object]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if status == 503:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 0), Services)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
