"""A page's calls, recorded by Playwright from a real browser, are held against the spec."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SPEC = Path(__file__).with_name("client.dylog")
CLIENT = """async ([api, total]) => {
    const body = new URLSearchParams({user: "ada lö+", pin: "739154"});
    const {token} = await (await fetch(`${api}/token`, {method: "POST", body})).json();
    const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json", "Idempotency-Key": "k"};
    await (await fetch(`${api}/items/old%20hat?sizes=38&sizes=39`, {headers})).json();
    const order = () => fetch(`${api}/orders`, {method: "POST", headers, body: JSON.stringify({total, card: "4242"})});
    await order().catch(order);
}"""


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body="", **headers):
        self.send_response(status)
        cors = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*, Authorization"}
        for name, value in (cors | {"Content-Type": "application/json", "Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_OPTIONS(self):
        self.answer(204)

    def do_GET(self):
        if "old" in self.path:
            self.answer(308, Location="/v1/items/hat")
        else:
            self.answer(200, '{"price": 0.2}')

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts += 1
        if self.server.posts != 2:  # the first order gets no answer
            self.answer(*((200, '{"token": "s3cret"}') if "token" in self.path else (201,)))

    def log_message(self, *_):
        pass


def record(browser, path, total, **options):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with browser.new_context(record_har_path=path, **options) as context:
            (page := context.new_page()).goto(f"http://localhost:{server.server_port}/")
            page.evaluate(CLIENT, [f"http://127.0.0.1:{server.server_port}/v1", total])
        server.shutdown()


@pytest.mark.slow
def test_a_browsers_calls_conform_unless_it_adds_in_floating_point(call, tmp_path):
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        record(browser, tmp_path / "exact.har", 0.3)
        record(browser, tmp_path / "float.har", 0.2 + 0.1, record_har_mode="minimal")
    exact, rounded = [
        json.loads(call("conforms", SPEC, x, "-q", "buy", "--json").out) for x in ("exact.har", "float.har")
    ]
    assert exact["status"] == "conforms" and exact["events"] == 6 and exact["redirected"]
    assert rounded["status"] == "departs" and "`body.total`" in rounded["failed"][0]["text"]
