"""Small workflows, and a loopback server that records what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.paths import NO_OUTSIDE_DATA, OUTSIDE

SHARED = OUTSIDE / "arazzo"
needs_shared = pytest.mark.skipif(not OUTSIDE.is_dir(), reason=NO_OUTSIDE_DATA)
OPERATIONS = {"shop": ["order", "ship", "note"], "Bank": ["login", "charge", "refund"]}
HANG, HANG_UP = "hang", "hang up"


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def verdicts(self):
        """All but `finishes`."""
        return [p["verdict"] for query in self.json["queries"] for p in query["properties"][1:]]


def when(*conditions):
    return [{"condition": condition} for condition in conditions]


def action(kind, *conditions, **fields):
    return {"name": fields.pop("name", kind), "type": kind, **fields} | (
        {"criteria": when(*conditions)} if conditions else {}
    )


def step(operation, payload=None, name=None, **fields):
    source = "Bank" if operation in OPERATIONS["Bank"] else "shop"
    written = {"stepId": name or operation, "operationId": f"$sourceDescriptions.{source}.{operation}"}
    body = {} if payload is None else {"requestBody": {"payload": payload}}
    return written | body | {"successCriteria": when("$statusCode == 200")} | fields


def parameter(location, name, value):
    return {"name": name, "value": value} | ({"in": location} if location else {})


def schema(**properties):
    fields = {name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()}
    return {"type": "object", "properties": fields}


def workflow(*steps, name="main", **fields):
    return {"workflowId": name, "inputs": schema(card="string", mode="string"), "steps": list(steps)} | fields


def nested(name, **given):
    return {"stepId": name, "workflowId": name, "parameters": [parameter(None, *pair) for pair in given.items()]}


def write(*workflows, file="w.yaml", paths=None, api=None, sources=(), **fields):
    """Into the working folder, with a description of each source. `paths` and `api` add to the shop's."""
    import yaml

    for source, names in OPERATIONS.items():
        own = {f"/{name}": {"post": {"operationId": name}} for name in names}
        more = {"paths": own | (paths or {}), **(api or {})} if source == "shop" else {"paths": own}
        Path(f"{source}.json").write_text(json.dumps({"openapi": "3.1.0", **more}))
    described = [{"name": name, "url": f"{name}.json", "type": "openapi"} for name in OPERATIONS]
    document = {"arazzo": "1.1.0", "info": {"title": "t", "version": "1"}, "sourceDescriptions": [*described, *sources]}
    document |= {"workflows": list(workflows), **fields}
    text = json.dumps(document, indent=1) if file.endswith(".json") else yaml.safe_dump(document, sort_keys=False)
    Path(file).write_text(text)


def reached(dylog, *arguments, file="w.yaml"):
    """Each input, with the operations that it reaches."""
    found = {}
    for flow in dylog("flows", file, "--json", "--workflow=main", *arguments).json["workflows"][0]["flows"]:
        found.setdefault(flow["input"], set()).add(flow["operation"])
    return found


def asked(dylog, *questions, more=()):
    return dylog(
        "verify", "w.yaml", "--workflow=main", "--json", *more, *[f"--never-learns={q}" for q in questions]
    ).verdicts


def policy(dylog, *properties, program="main"):
    Path("p.dylog").write_text(f'agent me.\nuse "w.yaml".\nquery q: do {program} {" ".join(properties)}.')
    return dylog("verify", "p.dylog", "--json")


class Request(NamedTuple):
    method: str
    target: str
    headers: object
    body: str

    @property
    def operation(self):
        return self.target.partition("?")[0].split("/")[2]

    @property
    def json(self):
        return json.loads(self.body)


class Server(ThreadingHTTPServer):
    """`script` holds, for an operation, its answers in order, of which the last repeats. The default is 200.

    An answer is HANG, HANG_UP, a status, or a status with a body and perhaps headers.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests, self.script = f"http://127.0.0.1:{self.server_port}", [], {}
        self.stopping = threading.Event()

    @property
    def calls(self):
        return [request.operation for request in self.requests]

    def answer(self, request):
        answers = self.script.get(request.operation, [200])
        return answers.pop(0) if len(answers) > 1 else answers[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="surrogateescape")
        self.server.requests.append(request := Request(self.command, self.path, self.headers, body))
        answer = self.server.answer(request)
        if answer == HANG:
            self.server.stopping.wait(60)
        if answer in (HANG, HANG_UP):
            return
        status, body, headers = (answer, {}, {}) if isinstance(answer, int) else (*answer, {})[:3]
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass
