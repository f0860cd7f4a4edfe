"""Makes the HTTP requests of an imported workflow, one for each message, and reads each response as its reply."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

from planner.importers.arazzo.ir.binding import KEY_CELL, Binding, Formula, HttpCall, from_term, to_term
from planner.importers.arazzo.ir.evaluate import evaluate
from planner.importers.arazzo.ir.expr import Expr, apply, field_name, response_fields
from planner.importers.arazzo.ir.input_leaves import Leaf, assemble
from planner.importers.openapi import located_yaml
from planner.importers.openapi.description import IDEMPOTENT_METHODS, KEY_HEADER
from planner.importers.openapi.parameter_styles import Missing, Unsendable
from planner.importers.openapi.pointers import ABSENT, Json, Path, descend, is_index
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.message_ids import message_id
from planner.runtime.rest.client import TURNED_AWAY, NoResponse, RestClient, check_headers, inconclusive
from planner.runtime.rest.request import KeySource, Request, Response
from planner.runtime.rest.request_ledger import RequestLedger
from planner.runtime.transports.peers_file import Peer

_ANY = "any"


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
                check_headers({part.data[0]: found})


class WorkflowTransport:
    enforces_timeout = True

    def __init__(self, binding: Binding, peer: Peer, addresses: dict[str, str], warn: Callable[[str], None]) -> None:
        self._binding, self._client, self._addresses, self._warn = binding, RestClient(peer), addresses, warn

    async def repeatable(self, job: Job) -> bool:
        try:
            http_call, request = self._request(job.message.term)
        except Unsendable:
            return False
        return http_call.repeatable and self._client.can_repeat(request)

    async def close(self) -> None:
        await self._client.close()

    async def attempt(self, job: Job) -> Receipt | Failure:
        if job.kind == "poll":
            return Receipt(memo=job.memo)
        ledger = RequestLedger(job, of_workflow=True)
        ledger.note_unanswered(lambda call: self._request(call)[1])
        try:
            http_call, request = self._request(job.message.term)
            seconds = http_call.milliseconds / 1000
            result = await self._client.send(job, ledger.admit(request), seconds, http_call.server)
        except Unsendable as problem:
            return Failure("failed", str(problem))
        if isinstance(result, Failure):
            return result
        # Where the method is idempotent, the workflow's own answer to a 401 or a 429 is safe, and may be needed.
        is_its_own = (
            isinstance(result, Response) and result.status in TURNED_AWAY and request.method in IDEMPOTENT_METHODS
        )
        if isinstance(result, Response) and not is_its_own and (failure := inconclusive(job, request, result)):
            return failure
        reply, result = _read(http_call, job.message.term, result, self._warn)
        if isinstance(result, NoResponse):  # the workflow sees only a failure, so nothing else would name the cause
            self._warn(f"`{job.message.term.name}` has no usable response: {result.why}")
        if isinstance(result, NoResponse) and result.may_be_a_success:
            is_repeatable = await self.repeatable(job)
            if not (is_repeatable and request.method in IDEMPOTENT_METHODS):
                ledger.forbid_repeat(result.why, but_under_its_key=is_repeatable)
        message = Message(reply, message_id(job.message.id, "reply"), in_reply_to=job.message.id)
        return Receipt((message,), memo=ledger.memo_after(result if isinstance(result, Response) else None))

    def _request(self, call: Struct) -> tuple[HttpCall, Request]:
        step, arguments = call.name, call.args[2:]
        http_call = self._binding.http_calls.get(step)
        if http_call is None or len(http_call.request.arguments) != len(arguments):
            raise Unsendable("this message is no step of the workflow")
        wire = evaluate_formula(http_call.request, arguments, self._addresses)
        target, headers = [_part(Expr.from_json(http_call.request.value), name) for name in ("target", "headers")]
        keys = {
            name: _key_source(x)
            for name, x in zip(headers.data, headers.parts, strict=True)
            if KEY_HEADER.fullmatch(name)
        }
        sent = wire["target"], wire.get("headers", {}), wire.get("body")
        return http_call, Request(http_call.method, target.data[0], *sent, keys)


def _read(
    http_call: HttpCall, call: Struct, response: Response | NoResponse, warn: Callable[[str], None]
) -> tuple[Struct, Response | NoResponse]:
    """The reply, and the response unless what the workflow needs of it cannot be read."""
    if isinstance(response, NoResponse):
        return _reply(http_call, call, ABSENT), response
    found: Json = {"status": response.status, "header": response.headers}
    is_garbled = False
    if response.text is not None:
        found["body"] = response.binary or response.text
    if response.text is not None and response.is_json:
        try:
            found["body"] = located_yaml.parse(response.text, "response.json", placed=False).value
        except DylogError:
            is_garbled = response.status < 300 and _reads_inside_body(http_call)
    try:
        reply = _reply(http_call, call, found)
    except Unsendable as problem:  # it breaks its schema, or is binary where text is needed
        return _reply(http_call, call, ABSENT), NoResponse(str(problem), response.status < 400)
    for field in (
        dict.fromkeys(response_fields(_values_read(http_call))) if response.status < 300 and not is_garbled else ()
    ):
        if _names_field_of_list(found, field):
            warn(f"`{field_name(call.name, field)}` has no value, because a list or a text has no fields")
    return reply, NoResponse("the JSON of its response is malformed", True) if is_garbled else response


def _names_field_of_list(value: Json, path: Path) -> bool:
    """Or of a text, as `items.size` may. Without a schema, only a run can show that."""
    return any(isinstance(descend(value, path[:i]), list | str) and not is_index(key) for i, key in enumerate(path))


def _values_read(http_call: HttpCall) -> Expr:
    return apply("array", *map(Expr.from_json, [http_call.success, *http_call.replies[0][1]]))


def _reads_inside_body(http_call: HttpCall) -> bool:
    values = _values_read(http_call)
    return values.has("select", "jsonpath") or any(x[1:] and x[0] == "body" for x in response_fields(values))


def _part(request: Expr, name: str) -> Expr:
    return request.parts[request.data.index(name)] if name in request.data else Expr("object")


def _key_source(value: Expr) -> KeySource:
    return KeySource(value.has("key"), [cell for cell in value.cells() if unquote(cell.rpartition(" ")[2]) == KEY_CELL])


def _reply(http_call: HttpCall, call: Struct, response: Json) -> Struct:
    def value(expr: Expr) -> Json:
        return evaluate(expr, lambda read: descend(response, read.data[1:]))

    succeeded = response is not ABSENT and value(Expr.from_json(http_call.success))
    name, values = http_call.replies[0 if succeeded else 1]
    picked = [to_term(expr, value(expr)) for expr in map(Expr.from_json, values)]
    return Struct(name, (call.args[1], call.args[0], *picked))
