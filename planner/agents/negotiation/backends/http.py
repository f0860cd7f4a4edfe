"""An HTTP service that speaks plain JSON, as the inside of a capsule."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from yarl import URL

from planner.agents.negotiation.agent_description import NONE, Description
from planner.agents.negotiation.backends.base import CONFLICT, NO_ANSWER, BackendCall, Invocation, answered, undo_rules
from planner.agents.negotiation.spec_facts import Facts, error
from planner.model.ast.theory import Rule
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Var
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.transports import message_mapping
from planner.runtime.transports.http import HttpTransport, failure_for_status
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire import envelope, term_python
from planner.runtime.wire.envelope import JSON, Format
from planner.runtime.wire.term_json import Malformed

_VERBS = ("get", "put", "delete", "post", "patch")
_REPEATABLE = _VERBS[:3]
_PLACEHOLDER = re.compile(r"\{([0-9]{1,3})\}")
_DOCUMENT = msgspec.json.Decoder()
_ARGUMENT = Var("Argument")


class _Request(NamedTuple):
    verb: str
    path: str
    pick: Term  # a text, or a list of them
    fields: list[str]


class HttpBackend:
    def __init__(self, peer: Peer, facts: Facts, description: Description) -> None:
        self._peer, undone = peer, undo_rules(facts, description)
        self._doing = {m.fact: _read(m.fact, len(m.signature.args)) for m in description.methods}
        self._undoing = {
            m.fact: _read(undone[m.signature.key], len(m.signature.args) + (m.result is not NONE))
            for m in description.methods
            if m.updates
        }

    def do(self, invocation: Invocation, own: Sequence[Invocation]) -> BackendCall:
        request = self._doing[invocation.method.fact]
        job = Job(
            "perform" if invocation.method.result is NONE else "sense", "", Message(invocation.job, invocation.key)
        )
        reads = not invocation.method.updates
        # A repeated update may get a 404 or a 409 just because the first had its effect.
        return BackendCall(partial(self._call, request, job), reads or self._may_repeat(request), refusal_settles=reads)

    def undo(self, invocation: Invocation) -> BackendCall:
        request = self._undoing[invocation.method.fact]
        job = Job("perform", "", Message(Struct("undo", invocation.for_undoing), invocation.undo_key))
        return BackendCall(partial(self._take_back, request, job), self._may_repeat(request))

    def keep(self, invocations: Sequence[Invocation]) -> None:
        return None

    def _may_repeat(self, request: _Request) -> bool:
        return request.verb in _REPEATABLE if self._peer.deduplicates is None else self._peer.deduplicates

    async def _call(self, request: _Request, job: Job) -> Receipt | Failure:
        transport = _Service(self._peer, request)
        try:
            return await transport.attempt(job)
        finally:
            await transport.close()

    async def _take_back(self, request: _Request, job: Job) -> Receipt | Failure:
        result = await self._call(request, job)
        return Receipt() if result is NO_ANSWER and request.verb == "delete" else result  # it is gone already


class _Service(HttpTransport):
    def __init__(self, peer: Peer, request: _Request) -> None:
        super().__init__(peer)
        self._wanted, self.verb = request, request.verb.upper()

    def _request(self, job: Job) -> tuple[URL, bytes, Format]:
        bound = [{_ARGUMENT: argument} for argument in job.message.term.args]
        words = [quote(message_mapping.spell("{Argument}", each), safe="") for each in bound]
        path = _PLACEHOLDER.sub(lambda found: words[int(found[1]) - 1], self._wanted.path)
        if {".", ".."} & set(path.partition("?")[0].split("/")):
            raise Malformed("an argument would lead to another path")
        named = zip(self._wanted.fields, bound, strict=False)
        body = {field: message_mapping.render("{Argument}", each) for field, each in named if field}
        return URL(str(self._url).rstrip("/") + path, encoded=True), msgspec.json.encode(body) if body else b"", JSON

    def _headers(self, job: Job, form: Format) -> dict[str, str]:
        token = {"Authorization": f"Bearer {self._peer.token}"} if self._peer.token else {}
        return {"Content-Type": form.content_type, "Idempotency-Key": quote(str(job.message.id)), **token}

    def _answer(
        self, job: Job, form: Format, status: int, headers: Mapping[str, str], body: bytes
    ) -> Receipt | Failure:
        if not 200 <= status < 300:
            return {404: NO_ANSWER, 409: CONFLICT}.get(status) or failure_for_status(status, headers)
        if job.kind == "perform":
            return Receipt()
        with suppress(Malformed, KeyError, TypeError):
            document, picks = envelope.decode(_DOCUMENT, body), t.split_list(self._wanted.pick)[0]
            found = [_pick(document, str(p)) for p in picks] if picks else _pick(document, str(self._wanted.pick))
            return NO_ANSWER if found is None else answered(term_python.from_python(found))
        return Failure("doubt", "the service's response does not hold a value where the capsule looks for one")


def _pick(document: Any, path: str) -> Any:
    if not path:
        return document
    if isinstance(document, list):
        return [_pick(item, path) for item in document]
    field, _, rest = path.partition(".")
    return _pick(document[field], rest)


def _read(fact: Rule, count: int) -> _Request:
    written = fact.head.args[-1]
    hint = 'write get("/prices/{1}", "field.of.the.answer") or post("/orders", "id", ["item", "count"])'
    if not isinstance(written, Struct) or written.name not in _VERBS or not 1 <= len(written.args) <= 3:
        raise error(fact.span, f"a request is one of {', '.join(_VERBS)}", hint)
    defaults: list[Term] = ["", "", t.NIL]
    path, pick, named = [*written.args, *defaults[len(written.args) :]]
    fields, tail = t.split_list(named)
    if tail is not t.NIL or not all(isinstance(text, str) for text in (*(t.split_list(pick)[0] or [pick]), *fields)):
        raise error(fact.span, "the names of fields go in quotes", hint)
    if not isinstance(path, str) or not re.fullmatch(r"/[\x21-\x7e]*", path):
        raise error(fact.span, "a path is a text that begins with `/`, in ASCII with no space", hint)
    if len(fields) > count or any(not 1 <= int(number) <= count for number in _PLACEHOLDER.findall(path)):
        raise error(fact.span, f"the request uses an argument that is not there; it is given {count}")
    return _Request(written.name, path, pick, list(map(str, fields)))
