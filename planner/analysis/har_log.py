"""Makes a log of a HAR file: each call to a service is a request where it starts, and a reply where it is answered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import NamedTuple

from planner.importers.har import archive
from planner.importers.har.messages import MessageReader, key_headers, supplied_fields
from planner.importers.har.routes import Call, Router, hint_for, origin
from planner.importers.openapi.description import IDEMPOTENT_METHODS
from planner.importers.services import imported_source, services_of
from planner.importers.services.binding import BODY, reply_name
from planner.model.ast.theory import Theory
from planner.model.conformance import Logged
from planner.model.diagnostics import Diagnostic, DylogError, Source
from planner.model.logic import records
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct
from planner.model.results import EntryKind
from planner.model.semantics.context import Context, TrackedHistory
from planner.verifier.conformance.log import Answer, Log, Remark, Traffic
from planner.verifier.conformance.redaction import Redaction

_UNRECORDED: frozenset[EntryKind] = frozenset(["action", "sense", "after", "send", "receive"])


class _Numbered(NamedTuple):
    number: int
    entry: archive.Entry


@dataclass
class _Exchange:
    """One call. Its `last` entry has the answer, which may have come after repeats and redirects."""

    call: Call
    request: Struct
    first: _Numbered
    last: _Numbered
    reply: Struct | None = None

    def is_redirected_to(self, entry: archive.Entry) -> bool:
        """A client follows a redirect with a read or, except after a 303, with the same method."""
        earlier = self.last.entry
        is_resent = entry.method == earlier.method and earlier.status != HTTPStatus.SEE_OTHER
        return earlier.redirects_to == entry.url and (is_resent or entry.method in ("GET", "HEAD"))

    def is_repeated_by(self, request: Struct, entry: archive.Entry) -> bool:
        """As `run` repeats a request that got no response: only if that is safe."""
        operation, earlier = self.call.route.operation, self.first.entry
        if self.last.entry.status or not operation or t.canonical(request) != t.canonical(self.request):
            return False
        has_key = any((earlier.request.header(name) or "").strip() for name in key_headers(operation))
        return has_key or earlier.method in IDEMPOTENT_METHODS


def har_log(source: Source, theory: Theory, servers: Mapping[str, str]) -> Log:
    services = {name: service for name, service in services_of(theory).items() if not service.tools}
    if not services or not (imported := imported_source(theory.sources)):
        hint = 'describe the API with `use "api.yaml" as NAME.`'
        raise DylogError(
            Diagnostic(f"{theory.sources[0].name} calls no REST service, so a HAR file says nothing of it", hint=hint)
        )
    entries = sorted(map(_Numbered._make, enumerate(archive.entries_of(source), 1)), key=lambda each: each.entry.start)
    router = Router(imported, servers, [each.entry for each in entries])
    needs = TrackedHistory(theory, next(iter(theory.queries.values())))
    reader = _Reader(source.name, router, MessageReader(Context(theory, {}, needs, None)))
    for each in entries:
        reader.add(each)
    if not reader.exchanges:
        problem = f"no entry of {source.name} is a call of {' or '.join(services)}"
        raise DylogError(Diagnostic(problem, hint=hint_for(next(iter(services)))))
    reader.read_replies()
    names = [name for service in services.values() for name in service.operations]
    redaction = Redaction(theory, {reply_name(name) for name in names})
    events = sorted(_events(reader.exchanges, redaction), key=lambda event: event[0])
    traffic = Traffic(
        frozenset([key for name in names for key in ((name, 3), (reply_name(name), 4))]),
        _answers([(exchange, logged) for _, exchange, logged in events]),
        redaction,
        {name: origin(url) for name, url in router.servers.items()},
        {remark: sorted(numbers) for remark, numbers in reader.remarks.items()},
    )
    return Log([logged for *_, logged in events], True, "entry", _UNRECORDED, traffic=traffic)


class _Reader:
    def __init__(self, path: str, router: Router, messages: MessageReader) -> None:
        self._path, self._router, self._messages = path, router, messages
        self.exchanges: list[_Exchange] = []
        self.remarks: dict[Remark, set[int]] = defaultdict(set)
        self._open: list[_Exchange] = []  # those that a later entry may continue

    @contextmanager
    def _errors_at(self, number: int) -> Iterator[None]:
        place = f"entry {number} of {self._path}"
        try:
            yield
        except DylogError as error:
            raise DylogError([replace(x, message=f"{place}: {x.message}") for x in error.diagnostics]) from None
        except RecursionError:
            raise DylogError(f"{place} nests too deep") from None

    def add(self, numbered: _Numbered) -> None:
        with self._errors_at(numbered.number):
            if remark := self._add(numbered):
                self.remarks[remark].add(numbered.number)

    def _add(self, numbered: _Numbered) -> Remark | None:
        entry = numbered.entry
        if entry.is_preflight:
            return "passed_over"
        if earlier := next((each for each in self._open if each.is_redirected_to(entry)), None):
            self._continue(earlier, numbered)
            return "redirected"
        if not (call := self._router.call(entry)):
            is_undescribed = self._router.is_at_a_server(entry) and entry.method not in ("GET", "HEAD", "OPTIONS")
            return "undescribed" if is_undescribed else "passed_over"
        request = self._messages.request(call, entry)
        if earlier := next((each for each in self._open if each.is_repeated_by(request, entry)), None):
            self._continue(earlier, numbered)
            return "repeated"
        self.exchanges.append(exchange := _Exchange(call, request, numbered, numbered))
        self._continue(exchange, numbered)
        return "incomplete" if call.route.operation and _lacks_body(request) else None

    def _continue(self, exchange: _Exchange, numbered: _Numbered) -> None:
        """A redirect that the description lists is the reply. Any other is taken to be followed."""
        exchange.last, entry = numbered, numbered.entry
        self._open = [each for each in self._open if each is not exchange]
        if exchange.call.route.operation and (
            not entry.status or (entry.redirects_to and not self._messages.lists_status(exchange.request, entry.status))
        ):
            self._open.append(exchange)

    def read_replies(self) -> None:
        for exchange in [each for each in self.exchanges if each.call.route.operation]:
            number, entry = exchange.last
            with self._errors_at(number):
                exchange.reply = self._messages.reply(exchange.request, entry) if entry.status else None
            if exchange.reply is None:
                self.remarks["unanswered"].add(number)
            elif not t.is_ground(exchange.reply):
                self.remarks["incomplete"].add(number)


def _lacks_body(request: Struct) -> bool:
    fields = request.args[2]
    return isinstance(fields, Struct) and not t.is_ground(records.fields_of(fields).get(BODY, t.NULL))


def _events(exchanges: list[_Exchange], redaction: Redaction) -> Iterator[tuple[float, _Exchange, Logged]]:
    for each in exchanges:
        operation = each.call.route.operation
        supplied = supplied_fields(operation) if operation else None
        logged = Logged(each.request, None, redaction.show(each.request), each.first.number, supplied=supplied)
        yield each.first.entry.start, each, logged
        if each.reply:
            yield (
                each.last.entry.earliest_answer,
                each,
                Logged(each.reply, None, redaction.show(each.reply), each.last.number),
            )


def _answers(events: list[tuple[_Exchange, Logged]]) -> dict[int, Answer]:
    asked = {
        id(exchange): position for position, (exchange, logged) in enumerate(events) if logged.term is exchange.request
    }
    return {
        position: Answer(asked[id(exchange)], exchange.last.entry.end - exchange.first.entry.start)
        for position, (exchange, logged) in enumerate(events)
        if logged.term is exchange.reply
    }
