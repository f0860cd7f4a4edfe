"""The provider of psp.openapi.yaml, on a free port, whose address it prints. It loses its first answer."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

CHARGES = {}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["X-Api-Key"] != "demo-key":
            self.answer(401, {"error": "no such key"})
        elif (key := self.headers["Idempotency-Key"]) in CHARGES:
            self.answer(201, CHARGES[key])
        else:
            CHARGES[key] = {"id": f"ch-{len(CHARGES) + 1}", "state": "paid", "receipt_email": request["receipt_email"]}

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


with HTTPServer(("127.0.0.1", 0), Provider) as server:
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
