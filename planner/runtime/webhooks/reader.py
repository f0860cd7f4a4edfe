"""Reads a peer's webhook as a message, and finds the values by which webhooks and conversations are matched.

Nothing of a body is parsed before its signature has been checked.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from planner.importers.services import services_of
from planner.language.messages import suggest
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import json_values, records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Type, quote
from planner.model.plans.graph import Plan
from planner.model.semantics.context import Context, TrackedHistory
from planner.model.step import forms
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.core.plan_runner import awaited_patterns
from planner.runtime.engine.refusal import Refusal
from planner.runtime.transports.peers_file import Header, Peer, Webhooks, agent_named
from planner.runtime.webhooks.signatures import Verifier, header_value
from planner.runtime.wire import envelope
from planner.runtime.wire.term_json import Malformed


class Dropped(Exception):
    """A genuine webhook that no conversation could ever take."""


class _Kind(NamedTuple):
    message: str
    context: Context
    body: Type
    id: str | Header | None


class WebhookReader:
    """For one peer. Its webhooks are the messages `NAME(PEER, self, Body)` that a plan waits for."""

    def __init__(self, peer: str, settings: Webhooks, plans: Sequence[Plan]) -> None:
        self.name, self._peer, self._settings = peer, agent_named(peer), settings
        self._verifier = Verifier(peer, settings)
        self.kinds: dict[str, _Kind] = {}  # by message
        self._spellings: dict[str, _Kind] = {}
        places, matches = settings.conversation, settings.matches
        self._places = places if isinstance(places, list) else [places]
        self._matches = [source.split(".") for source in (matches if isinstance(matches, list) else [matches])]
        for plan in plans:
            self.add_plan(plan)
        if self.kinds:  # or the peers' file was written for another plan
            self._check(plans[0].theory)

    @property
    def names_conversations(self) -> bool:
        """Whether the key of a webhook is the id of its conversation."""
        return not self._matches

    @property
    def matched_messages(self) -> list[str]:
        """The names of the messages that tell a conversation its keys."""
        return [name for name, *_ in self._matches if not name.startswith("$")]

    def add_plan(self, plan: Plan) -> None:
        """The kinds of an earlier plan, which some conversations still follow, come after those known so far."""
        context = Context(plan.theory, {}, TrackedHistory(plan.theory, plan.query, ()), None)
        service = services_of(plan.theory).get(self.name)
        for name in [pattern.name for pattern in awaited_patterns(plan, self._peer) if len(pattern.args) == 3]:
            selected = forms.selected(context, Struct(name, (self._peer, plan.theory.agent, t.NULL)))
            body = next((form[-1] for _, form in selected), types.ANY)
            described = service.webhooks.get(name) if service else None
            delivery_id = self._settings.id
            if delivery_id is None and described and described.delivery_id:
                where, field = described.delivery_id
                delivery_id = Header(field) if where == "header" else field
            kind = self.kinds.setdefault(name, _Kind(name, context, body, delivery_id))
            for spelling in (name, described.event if described else name, *self._constant_kind(body)):
                self._spellings.setdefault(_letters(spelling), kind)

    def _constant_kind(self, body: Type) -> list[str]:
        """The one value that a type allows in the field of the kind. A longer list may be shared with other kinds."""
        if not isinstance(self._settings.kind, str):
            return []
        for field in self._settings.kind.split("."):
            body = body.part(field)
        return list(_keys(body.members[0], [])) if body.members and len(body.members) == 1 else []

    def _check(self, theory: Theory) -> None:
        problems = []
        if len(self.kinds) > 1 and not self._settings.kind:
            problems.append(Diagnostic(f"`kind` must tell {' from '.join(self.kinds)}"))
        messages = [name for name, _ in theory.messages]
        for name in self._settings.kinds.values():
            if name not in messages:
                problems.append(Diagnostic(f"the spec has no message `{name}`", hint=suggest(name, messages)))
        sources = [*messages, *[f"${name}" for name in theory.inputs]]
        for name, *fields in self._matches:
            if name not in sources:
                problem = f"`matches` names `{name}`, which is no message or input of the spec"
                problems.append(Diagnostic(problem, hint=suggest(name, sources)))
            elif name.startswith("$"):
                problems += _missing_field([theory.inputs[name[1:]].type], fields)
            else:
                declared = [each for key, each in theory.messages.items() if key[0] == name]
                problems += _missing_field([form[-1] for each in declared for form in each.forms], fields)
        if problems:
            raise DylogError([Diagnostic(f"the webhooks of {self.name}: {p.message}", hint=p.hint) for p in problems])

    def read(self, headers: Mapping[str, str], body: bytes, now: float) -> tuple[Message, str]:
        """The message, and the key that says which conversation it belongs to."""
        if len(body) > limits.BODY_BYTES:
            raise Refusal(413, f"a body may have at most {limits.BODY_BYTES:,} bytes")
        self._verifier.check(headers, body, now)
        try:
            data = envelope.decode(envelope.PLAIN_JSON, body)
            if _nesting(data) > limits.NESTING:
                raise Malformed(f"a value may nest at most {limits.NESTING} deep")
            kind = self._kind_of(headers, data)
            value = json_values.from_json(data, kind.body)
        except (Malformed, json_values.NotJson) as problem:
            raise Refusal(400, f"the body cannot be read: {problem}") from None
        except (ArithmeticError, RecursionError):
            raise Refusal(400, "the body nests too deep, or holds too large a number") from None
        key = next(filter(None, [_at(place, headers, data) for place in self._places]), None)
        if key is None:
            raise Dropped(f"its kind is {kind.message}, but it does not say which conversation it belongs to")
        term = Struct(kind.message, (self._peer, kind.context.theory.agent, value))
        if forms.fits(kind.context, term) is not True:
            raise Refusal(422, f"`{kind.message}` {forms.mismatch(kind.context, term)}")
        delivery = _at(kind.id, headers, data) if kind.id else secrets.token_hex(16)
        if not delivery or len(delivery) > limits.ID_CHARACTERS:
            raise Refusal(400, f"it needs a delivery id of at most {limits.ID_CHARACTERS:,} characters")
        # Some peers give one id to all events of a payment. A kind in a header is not signed, so it does not count.
        signed_kind = kind.message if isinstance(self._settings.kind, str) else ""
        return Message(term, f"webhook/{signed_kind}/{delivery}", deferrable=True), key

    def _kind_of(self, headers: Mapping[str, str], data: object) -> _Kind:
        settings = self._settings
        if not settings.kind and self.kinds:
            return next(iter(self.kinds.values()))
        said = _at(settings.kind, headers, data) if settings.kind else ""
        if said is None:
            raise Refusal(422, "it does not say what kind it is, where the peers' file expects that")
        kind = self.kinds.get(settings.kinds[said]) if said in settings.kinds else self._spellings.get(_letters(said))
        if kind is None:
            raise Dropped(f"the plan never waits for its kind, {quote(said[:100])}")
        return kind

    def keys_in_inputs(self, inputs: Mapping[str, Term]) -> Iterator[str]:
        for name, *fields in self._matches:
            if name.startswith("$") and name[1:] in inputs:
                yield from _keys(inputs[name[1:]], fields)

    def keys_in(self, message: Struct) -> Iterator[str]:
        """Only a message between us and this peer can say what the peer's webhooks will hold."""
        for name, *fields in self._matches:
            if name == message.name and self._peer in map(t.plain, message.args[:2]):
                yield from _keys(t.plain(message.args[-1]), fields)


def webhook_readers(
    peers: Mapping[str, Peer], plans: Sequence[Plan], can_come: bool, warn: Callable[[str], None]
) -> dict[str, WebhookReader]:
    """Warns where a plan would wait in vain, or take one webhook twice."""
    readers = {name: WebhookReader(name, peer.webhooks, plans) for name, peer in peers.items() if peer.webhooks}
    for name, reader in readers.items():
        if not reader.kinds:
            warn(f"the plan waits for no webhook of {name}, so each is dropped")
        elif not can_come:
            warn(f"the plan waits for webhooks of {name}, and none can come without --listen")
        if without_id := [kind.message for kind in reader.kinds.values() if not kind.id]:
            warn(f"the webhooks of {name} have no `id`, so each redelivery of {', '.join(without_id)} is a new event")
    for plan in plans:
        for name, service in services_of(plan.theory).items():
            is_awaited = any(pattern.name in service.webhooks for pattern in awaited_patterns(plan))
            if is_awaited and name in peers and name not in readers:
                warn(f"the plan waits for webhooks of {name}, but the peers' file has no [peers.{name}.webhooks]")
    return readers


def named_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    named: dict[str, str] = {}
    for name, value in headers:
        named[name.lower()] = f"{named[name.lower()]}, {value}" if name.lower() in named else value
    return named


def _nesting(data: object) -> int:
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else None
    return 0 if items is None else 1 + max(map(_nesting, items), default=0)


def _letters(kind: str) -> str:
    """`payment.succeeded`, `payment_succeeded` and `paymentSucceeded` are one kind."""
    return "".join(filter(str.isalnum, kind)).casefold()


def _at(place: str | Header, headers: Mapping[str, str], data: object) -> str | None:
    if isinstance(place, Header):
        return _bytes_as_text(header_value(headers, place)) or None
    for field in place.split("."):
        parts = {str(number): item for number, item in enumerate(data)} if isinstance(data, list) else data
        data = parts.get(field) if isinstance(parts, dict) else None
    return str(data) if isinstance(data, str | int) and not isinstance(data, bool) else None


def _bytes_as_text(header: str) -> str:
    """A header need not be valid UTF-8, and what is journalled must be."""
    return header.encode(errors="backslashreplace").decode()


def _keys(value: Term, fields: Iterable[str]) -> Iterator[str]:
    """The text, name or integer in a field, if it has one."""
    for field in fields:
        value = records.fields_of(value).get(field, t.NULL) if t.is_record(value) else t.NULL
    if isinstance(value, str | int):
        yield str(value)
    elif isinstance(value, Struct) and not value.args and value not in (t.NULL, t.TRUE, t.FALSE, t.NIL):
        yield value.name


def _missing_field(kinds: list[Type], fields: list[str]) -> list[Diagnostic]:
    """A misspelt field would match nothing, and each webhook would be held for ever."""
    for field in fields:
        inner = [kind.inner if isinstance(kind, types.Nullable) else kind for kind in kinds]
        known = [kind.fields for kind in inner if isinstance(kind, types.Record)]
        kinds = [each[field] for each in known if field in each]
        if known and not kinds:
            hint = suggest(field, [name for each in known for name in each])
            return [Diagnostic(f"`matches` names the field `{field}`, which its type does not have", hint=hint)]
    return []
