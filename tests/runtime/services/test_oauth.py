"""specs/oauth, run against two authorization servers on loopback. The test plays the browser."""

import asyncio
import base64
import hashlib
import json
import logging
import queue
import runpy
import secrets
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

import planner
from tests.paths import SPECS

EXAMPLE = SPECS / "oauth"
CALLBACK = "https://app.example/callback"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(302, {}, Location=self.server.authorize(dict(parse_qsl(urlsplit(self.path).query))))

    def do_POST(self):
        self.answer(*self.server.post(self.rfile.read(int(self.headers["Content-Length"])).decode()))

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.posts = f"http://127.0.0.1:{self.server_port}", []


class Honest(Loopback):
    """Takes each code and each refresh token once."""

    def __init__(self):
        super().__init__()
        self.challenges, self.valid, self.granted = {}, set(), []

    def authorize(self, query):
        self.challenges[code := secrets.token_hex(8)] = query["code_challenge"]
        return f"{CALLBACK}?{urlencode({'code': code, 'state': query['state'], 'iss': 'https://honest.example'})}"

    def post(self, body):
        self.posts.append(form := dict(parse_qsl(body, strict_parsing=True)))
        digest = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest())
        if self.challenges.pop(form.get("code"), None) != digest.decode()[:-1]:
            if form.get("refresh_token") not in self.valid:
                return 400, {"error": "invalid_grant"}
            self.valid.remove(form["refresh_token"])
        self.granted.append({"access_token": secrets.token_hex(8), "refresh_token": secrets.token_hex(8)})
        self.valid.add(self.granted[-1]["refresh_token"])
        return 200, self.granted[-1] | {"token_type": "Bearer", "expires_in": 60}


class Rogue(Loopback):
    """Sends the browser on to the honest server, and keeps what the client posts."""

    def __init__(self, honest):
        super().__init__()
        self.honest = honest

    def authorize(self, query):
        return f"{self.honest.url}/authorize?{urlencode(query)}"

    def post(self, body):
        self.posts.append(body)
        return 400, {"error": "invalid_grant"}


class Browser(Loopback):
    def __init__(self, servers):
        super().__init__()
        self.servers, self.redirects = servers, queue.Queue()

    def post(self, body):
        if content := json.loads(body).get("content"):  # a poll has none
            self.redirects.put(content)
        return 200, {}

    def follow(self):
        """The query with which the next redirect leads back to the client."""
        [server], query = self.redirects.get(timeout=60)
        url = f"{self.servers[server].url}/authorize?{urlencode(query['{}'])}"
        while not url.startswith(CALLBACK):
            connection = HTTPConnection(urlsplit(url).netloc)
            connection.request("GET", url)
            url = connection.getresponse().headers["Location"]
            connection.close()
        return dict(parse_qsl(urlsplit(url).query))


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def world():
    with (
        serving(Honest()) as honest,
        serving(Rogue(honest)) as rogue,
        serving(Browser({"honest": honest, "rogue": rogue})) as browser,
    ):
        yield honest, rogue, browser


def converse(plan, browser, journal, *steps):
    """A step is a message from the browser. After a `sign_in` it follows the redirects."""
    actions = runpy.run_path(str(EXAMPLE / "actions.py"))
    peers = {name: server.url for name, server in (browser.servers | {"browser": browser}).items()}

    async def main():
        functions = {name: actions[name] for name in ("random", "s256", "store")}
        async with planner.Runtime(plan, actions=functions, peers=peers, journal=journal, timeout=300) as runtime:
            await runtime.start("c")
            for message, *values in map(str.split, steps):
                await runtime.deliver("c", "browser", message, *map(planner.Name, values))
                if message == "sign_in":
                    await runtime.deliver("c", "browser", "callback", await asyncio.to_thread(browser.follow))
            return await runtime.result("c")

    return asyncio.run(main()), actions["ACCESS_TOKENS"]


@pytest.mark.slow
def test_the_client_rotates_its_tokens_and_is_not_mixed_up(world, tmp_path, call, caplog):
    honest, rogue, browser = world
    caplog.set_level(logging.DEBUG, "dylog")
    plan = planner.plan(planner.load(EXAMPLE / "client.dylog"), query="grants", timeout=300)
    steps = ["sign_in rogue", "sign_in honest", "renew", "renew", "renew", "sign_out", "close"]
    result, stored = converse(plan, browser, tmp_path / "journal.db", *steps)
    assert result.status == "completed"
    assert rogue.posts == []
    assert [form["grant_type"] for form in honest.posts] == ["authorization_code", *["refresh_token"] * 3]
    assert len(honest.granted) == 4 and stored == {"honest": honest.granted[-1]["access_token"]}
    histories = [call("history", "c", "--journal", tmp_path / "journal.db", *flags) for flags in ([], ["--json"])]
    assert all("token_reply" in history.out for history in histories) and caplog.text
    printed = str([result, result.trace, histories, caplog.text])
    grants = [*honest.granted, {name: honest.posts[0][name] for name in ("code", "code_verifier")}]
    assert [value for grant in grants for value in grant.values() if value in printed] == []


def test_without_the_issuer_check_the_rogue_server_gets_the_users_tokens(world, tmp_path):
    honest, rogue, browser = world
    (spec := tmp_path / "careless.dylog").write_text(
        (EXAMPLE / "client.dylog").read_text().replace("issuer(Server, Query.iss), ", "").partition("query grants")[0]
        + "query unchecked: do sign_in(browser, self, Server); authorize(Server)."
    )
    (tmp_path / "server.openapi.yaml").symlink_to(EXAMPLE / "server.openapi.yaml")
    converse(planner.plan(planner.load(spec), timeout=300), browser, tmp_path / "journal.db", "sign_in rogue")
    [stolen] = rogue.posts
    assert honest.post(stolen)[0] == 200
