"""Makes the HTTP requests of an imported workflow, one for each message, and reads each response as its reply."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import aiohttp
from yarl import URL

from planner.importers.arazzo.ir.binding import IDEMPOTENT_METHODS, Binding, Formula, HttpCall, from_term, to_term
from planner.importers.arazzo.ir.evaluate import evaluate
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.arazzo.ir.input_leaves import Leaf, assemble
from planner.importers.openapi import limits, located_yaml
from planner.importers.openapi.parameter_styles import Missing, Unsendable, as_text
from planner.importers.openapi.pointers import ABSENT, Json, descend
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, Term
from planner.runtime.arazzo.request_ledger import RequestLedger, carries_key
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.message_ids import message_id
from planner.runtime.transports.http import UNREADABLE_HEADERS, connection_failure, new_session, read_body
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire.term_json import Malformed

_CONNECT_TIMEOUT_SECONDS = 10
_ANY = "any"
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def evaluate_formula(formula: Formula, arguments: Sequence[Term], addresses: dict[str, str]) -> Json:
    """It can read its arguments and nothing else. `addresses` are those that the user gave, by source."""
    given = list(zip(formula.arguments, map(from_term, arguments), strict=True))
    inputs = assemble([(key, value) for key, value in given if isinstance(key, Leaf)])
    cells = {tuple(key): value for key, value in given if not isinstance(key, Leaf)}

    def read(expr: Expr) -> Json:
        if expr.op == "server":
            return addresses.get(expr.data[0], expr.data[1]).rstrip("/")
        return descend(inputs, expr.data) if expr.op == "input" else cells[expr.data]

    return evaluate(Expr.from_json(formula.value), read)


def check_sendable(request: Formula, inputs: Mapping[Leaf, Term]) -> None:
    """Raises Unsendable if these inputs cannot go into the request, whatever the responses before it hold."""
    arguments = [inputs.get(key, _ANY) if isinstance(key, Leaf) else _ANY for key in request.arguments]
    wire = Expr.from_json(request.value)
    for part in [part for part in wire.inside() if part.op in ("target", "styled")]:
        with suppress(Missing):  # a run may never come to this request
            found = evaluate_formula(Formula(request.arguments, part.to_json()), arguments, {})
            if part.op == "styled" and part.data[1] == "header" and found is not ABSENT:
                _check_headers({part.data[0]: found})


def _check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if _CONTROL.search(value):
            raise Unsendable(f"the value of the header `{name}` holds a line break or a control character")


class _UnreadableResponse(Exception):
    """The server has answered, and for all that is known with a success."""


class OpenApiTransport:
    """It follows no redirect, keeps no cookie and uses no proxy: each would tell someone what the spec does not."""

    enforces_timeout = True

    def __init__(self, binding: Binding, peer: Peer, addresses: dict[str, str]) -> None:
        self._binding, self._peer, self._addresses = binding, peer, addresses
        self._session: aiohttp.ClientSession | None = None

    async def repeatable(self, job: Job) -> bool:
        try:
            http_call, wire = self._request(job)
        except Unsendable:
            return False
        if not http_call.repeatable or self._peer.deduplicates is False:
            return False
        return http_call.method in IDEMPOTENT_METHODS or carries_key(http_call, wire)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return Receipt(memo=job.memo)
        ledger = RequestLedger(job)
        try:
            http_call, wire = self._request(job)
            response = await self._send(http_call, ledger.admit(http_call, wire))
        except Unsendable as problem:
            return Failure("failed", str(problem))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return connection_failure(error)
        except _UnreadableResponse as problem:
            if not await self.repeatable(job):
                ledger.forbid_repeat(http_call, str(problem))
            response = ABSENT
        except (TimeoutError, aiohttp.ClientError, OSError):
            response = ABSENT
        reply = _reply(http_call, job.message.term, response)
        message = Message(reply, message_id(job.message.id, "reply"), in_reply_to=job.message.id)
        return Receipt((message,), memo=ledger.memo_after(None if response is ABSENT else response["status"]))

    def _request(self, job: Job) -> tuple[HttpCall, Json]:
        step, arguments = job.message.term.name, job.message.term.args[2:]
        http_call = self._binding.http_calls.get(step)
        if http_call is None or len(http_call.request.arguments) != len(arguments):
            raise Unsendable("this message is no step of the workflow")
        return http_call, evaluate_formula(http_call.request, arguments, self._addresses)

    async def _send(self, http_call: HttpCall, wire: Json) -> Json:
        url = URL((self._peer.url or http_call.server).rstrip("/") + wire["target"], encoded=True)
        headers, body = self._headers(wire.get("headers", {})), wire.get("body")
        if isinstance(body, dict):
            headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        if self._session is None:
            # A kept connection that the server has just closed would fail a step for nothing.
            self._session = new_session(aiohttp.TCPConnector(ssl=self._peer.tls(), force_close=True))
        seconds = http_call.milliseconds / 1000
        timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_TIMEOUT_SECONDS, ceil_threshold=math.inf)
        try:
            async with self._session.request(
                http_call.method,
                url,
                headers=headers,
                data=_form(body) if isinstance(body, dict) else body and body.encode(errors="replace"),
                timeout=timeout,
                allow_redirects=False,
                skip_auto_headers=() if body else ("Content-Type",),
            ) as response:
                return await _read(response) if 100 <= response.status < 600 else ABSENT
        except aiohttp.ClientResponseError:
            raise _UnreadableResponse(UNREADABLE_HEADERS) from None

    def _headers(self, written: dict[str, str]) -> dict[str, str]:
        _check_headers(written)
        if self._peer.token and "authorization" not in map(str.lower, written):
            return written | {"Authorization": f"Bearer {self._peer.token}"}
        return written


def _form(fields: dict[str, Json]) -> aiohttp.FormData:
    form = aiohttp.FormData(default_to_multipart=True)
    for name, value in fields.items():
        if _CONTROL.search(name):
            raise Unsendable("the name of a form field holds a line break or a control character")
        for item in value if isinstance(value, list) else [value]:
            kind = "application/json" if isinstance(item, dict | list) else None
            form.add_field(name, as_text(item), content_type=kind)
    return form


async def _read(response: aiohttp.ClientResponse) -> Json:
    try:
        data = await read_body(response, limits.RESPONSE_BYTES)
    except (Malformed, TimeoutError, aiohttp.ClientError, OSError) as error:
        if response.status >= 400:
            return ABSENT
        why = error if isinstance(error, Malformed) else "it was cut short, came too slowly or is badly compressed"
        raise _UnreadableResponse(f"the body of the response (HTTP {response.status}) cannot be read: {why}") from None
    headers = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
    found: Json = {"status": response.status, "header": headers}
    return found | {"body": _body(data, response)} if data else found


def _body(data: bytes, response: aiohttp.ClientResponse) -> Json:
    text = data.decode(response.get_encoding() if response.charset else "utf-8", "replace").removeprefix("\ufeff")
    try:
        return (
            located_yaml.parse(text, "response.json", placed=False).value if "json" in response.content_type else text
        )
    except DylogError:
        return text


def _reply(http_call: HttpCall, call: Struct, response: Json) -> Struct:
    def value(expr: Expr) -> Json:
        return evaluate(expr, lambda read: descend(response, read.data[1:]))

    succeeded = response is not ABSENT and value(Expr.from_json(http_call.success))
    name, values = http_call.replies[0 if succeeded else 1]
    picked = [to_term(expr, value(expr)) for expr in map(Expr.from_json, values)]
    return Struct(name, (call.args[1], call.args[0], *picked))
