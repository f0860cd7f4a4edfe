"""Reads a recorded request and its response as the messages of a call: the inverse of what `run` does to send one.

A parameter or a form has only texts, so its type says which of them are numbers, lists or records. What the archive has
not recorded becomes a variable.
"""

from __future__ import annotations

import email
import json
import re
from collections.abc import Iterator
from itertools import count
from urllib.parse import parse_qsl, unquote

from planner.importers.har.archive import Body, Entry, Request
from planner.importers.har.routes import Call
from planner.importers.openapi.description import KEY_HEADER, body_kind
from planner.importers.openapi.parameter_styles import SEQUENCES, as_one_json_text
from planner.importers.openapi.pointers import Json
from planner.importers.services.binding import BODY, Credential, Operation, reply_name
from planner.importers.services.replies import parsed, reply_to
from planner.model.diagnostics import DylogError
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.json_values import NotJson, from_json
from planner.model.logic.terms import Struct, Term, Type
from planner.model.semantics.context import Context
from planner.model.step import forms

Pairs = list[tuple[str, str]]
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_NOT_MODIFIED = 304


class MessageReader:
    def __init__(self, context: Context) -> None:
        self._context, self._numbers = context, count(10**6)

    def _unknown(self) -> Term:
        return t.Var("_", next(self._numbers))

    def request(self, call: Call, entry: Entry) -> Struct:
        parties, operation = (self._context.theory.agent, Struct(call.route.service)), call.route.operation
        if operation is None:
            return Struct(call.route.name, (*parties, self._unknown()))
        _, (*_, kind) = next(forms.selected(self._context, Struct(call.route.name, (*parties, t.NULL))))
        try:
            fields = self._fields(call, operation, entry, kind)
        except NotJson as problem:
            raise DylogError(f"its request cannot be read: {problem}") from None
        return Struct(call.route.name, (*parties, records.record(fields)))

    def _fields(self, call: Call, operation: Operation, entry: Entry, kind: Type) -> dict[str, Term]:
        query = [pair for pair in _pairs(entry.url.query) if pair not in call.route.fixed_query]
        cookies = [each.strip().partition("=") for each in (entry.request.header("Cookie") or "").split(";")]
        places = {"query": query, "cookie": [(name, unquote(value)) for name, _, value in cookies]}
        fields: dict[str, Term] = {}
        for each in _credentials(operation):
            value = _credential(each, entry.request, places)
            if value is not None or each.location == "cookie" or each.name.lower() == "authorization":
                fields[each.field] = self._unknown() if value is None else value  # browsers strip these on export
        found: dict[str, Json] = {}
        for field, style in sorted(operation.parameters.items(), key=lambda item: _is_map(kind.part(item[0]))):
            found[field] = _parameter(style, kind.part(field), call, entry, places)
        secured = [each.name for each in _credentials(operation) if each.location == "query"]
        for name, value in [pair for pair in query if pair[0] not in secured]:
            found[f"?{name}"] = value  # no operation has such a field, so it matches none
        fields |= {name: from_json(value, kind.part(name)) for name, value in found.items() if value is not None}
        if (body := self._body(operation, entry.request, _inner(kind.part(BODY)))) is not t.NULL:
            fields[BODY] = body
        return fields

    def _body(self, operation: Operation, request: Request, kind: Type) -> Term:
        body = request.post_data or Body()
        media_type = request.header("Content-Type") or body.mime_type or operation.media_type
        data, encoding = _decoded(body, "request"), body_kind(media_type)
        text = _text(data) if kind is types.TEXT else as_one_json_text(encoding, _text(data))
        if not data and not body.params:
            is_left_out = (request.body_size or 0) > 0 or (request.post_data and request.body_size != 0)
            return self._unknown() if is_left_out else t.NULL
        if encoding not in ("url", "multipart") or (kind is types.TEXT and data):
            is_json = encoding == "json" or operation.encoding[:1] == ["json"]
            is_json |= encoding in SEQUENCES and kind is not types.TEXT
            return from_json(parsed(text) if is_json else text, kind)
        pairs = [(pair.name, pair.value or "") for pair in body.params or ()]
        if data:
            pairs = _pairs(text) if encoding == "url" else list(_parts(data, media_type))
        if encoding == "url" and kind is not types.ANY and operation.encoding[:1] == ["json"]:
            return text  # a form is not the JSON that the operation takes
        own = {style[0]: style for style in map(json.loads, operation.encoding[1:])}
        fields: dict[str, Term] = {}
        for name in [*own, *[name.partition("[")[0] for name, _ in pairs]]:
            style = own.get(name) or [name, "query", "json" if _is_object(kind.part(name)) else "form", "explode"]
            if (value := _take(pairs, style, kind.part(name))) is not None:
                is_file = encoding == "multipart" and value == ""  # browsers leave out what a file holds
                fields[name] = self._unknown() if is_file else from_json(value, kind.part(name))
        return records.record(fields)

    def lists_status(self, request: Struct, status: int) -> bool:
        """Whether the description has a response for this very status."""
        _, form = next(forms.selected(self._context, _reply(request, status, t.NULL)))
        return status in (form[2].members or ())

    def reply(self, request: Struct, entry: Entry) -> Struct:
        assert entry.response and entry.status
        body, status = entry.response.content or Body(), entry.status
        media_type = entry.response.header("Content-Type") or body.mime_type or ""
        data, size = _decoded(body, "response"), body.size or 0
        if status == _NOT_MODIFIED and not self.lists_status(request, status) and (data or size > 0):
            status = 200  # the browser has given the client what it had in its cache
        text = as_one_json_text(body_kind(media_type), _text(data))
        value = parsed(text) if "json" in media_type.lower() else text
        is_cut_short = value is text and size > len(data)
        is_left_out = body.text is None and body.size != 0 and entry.response.body_size != 0
        if (is_cut_short or is_left_out) and status != 204 and entry.method != "HEAD":
            return _reply(request, status, self._unknown())
        return reply_to(self._context, request, status, value if data else None)[0]


def supplied_fields(operation: Operation) -> frozenset[str]:
    """Those that a spec may leave to whoever sends the request: credentials and idempotency keys."""
    places = {(each.name.lower(), each.location) for each in _credentials(operation)}
    places |= {(name.lower(), "header") for name in key_headers(operation)}
    declared = [field for field, (name, place, *_) in operation.parameters.items() if (name.lower(), place) in places]
    return frozenset([*[each.field for each in _credentials(operation)], *declared])


def key_headers(operation: Operation) -> list[str]:
    return [
        name for name, place, *_ in operation.parameters.values() if place == "header" and KEY_HEADER.fullmatch(name)
    ]


def _reply(request: Struct, status: int, body: Term) -> Struct:
    return Struct(reply_name(request.name), (request.args[1], request.args[0], status, body))


def _credentials(operation: Operation) -> list[Credential]:
    return [each for group in operation.security for each in group]


def _credential(scheme: Credential, request: Request, places: dict[str, Pairs]) -> str | None:
    value = dict(places[scheme.location]).get(scheme.name) if scheme.location in places else request.header(scheme.name)
    if value is None or not scheme.prefix:
        return value
    word, _, token = value.partition(" ")
    if word.lower() == scheme.prefix.lower() == "basic":
        return _text(_decoded(Body(text=token, encoding="base64"), "Authorization header"))
    return token.strip() if word.lower() == scheme.prefix.lower() else value


def _decoded(body: Body, part: str) -> bytes:
    try:
        return body.decoded()
    except ValueError:
        raise DylogError(f"its {part} is said to be in base64, but is not") from None


def _text(data: bytes) -> str:
    return data.decode(errors="replace").removeprefix("\ufeff")


def _pairs(text: str) -> Pairs:
    return parse_qsl(text, keep_blank_values=True)


def _parts(data: bytes, media_type: str) -> Iterator[tuple[str, str]]:
    whole = email.message_from_bytes(f"Content-Type: {media_type}\r\n\r\n".encode(errors="replace") + data)
    if not whole.is_multipart():
        raise DylogError("its request is said to be a multipart form, but is not")
    for part in whole.walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            yield str(part.get_param("name", "", "Content-Disposition")), content.decode(errors="replace")


def _inner(kind: Type) -> Type:
    return kind.inner if isinstance(kind, types.Nullable) else kind


def _is_map(kind: Type) -> bool:
    return isinstance(_inner(kind), types.MapOf)


def _is_object(kind: Type) -> bool:
    return isinstance(_inner(kind), types.Record | types.MapOf)


def _parameter(style: list[str], kind: Type, call: Call, entry: Entry, places: dict[str, Pairs]) -> Json:
    name, location, form, *flags = style
    if location == "querystring":
        pairs, places["query"][:] = [*places["query"]], []
        whole = parsed(unquote(entry.url.query)) if form == "json" else dict(pairs) if _is_object(kind) else None
        return _typed(whole or unquote(entry.url.query), kind) if pairs else None
    if location in places:
        return _take(places[location], style, kind)
    text = call.variables.get(name) if location == "path" else entry.request.header(name)
    if text is None or form == "json":
        return text and parsed(text)
    if form == "matrix":
        return _take([(key, value) for key, _, value in [x.partition("=") for x in text.split(";")[1:]]], style, kind)
    delimiter = r"\." if form == "label" and "explode" in flags else ", ?" if location == "header" else ","
    return _split(text.removeprefix("." * (form == "label")), delimiter, "explode" in flags, kind)


def _take(pairs: Pairs, style: list[str], kind: Type) -> Json:
    """Removes from `pairs` those of one parameter, and gives its value."""
    (name, _, form, *flags), kind = style, _inner(kind)
    is_spread = _is_object(kind) and "explode" in flags and form in ("form", "matrix")

    def is_its(key: str) -> bool:
        is_field = is_spread and (not isinstance(kind, types.Record) or key in kind.fields)
        return is_field or key == name or key.startswith(f"{name}[")

    own, pairs[:] = [pair for pair in pairs if is_its(pair[0])], [pair for pair in pairs if not is_its(pair[0])]
    if not own:
        return None
    if all(key.startswith(f"{name}[") for key, _ in own):
        return _typed(_nested([(re.findall(r"\[(.*?)\]", key[len(name) :]), value) for key, value in own]), kind)
    if is_spread:
        return _typed(_nested([([key], value) for key, value in own]), kind)
    if own[1:] or (isinstance(kind, types.ListOf) and "explode" in flags and form != "json"):
        return _typed([value for _, value in own], kind)
    return (
        parsed(own[0][1]) if form == "json" else _split(own[0][1], re.escape(_DELIMITERS.get(form, ",")), False, kind)
    )


def _nested(leaves: list[tuple[list[str], str]]) -> Json:
    """`a[b][0]=c` is a list in a record. So is `a[b][]=c`, and a key that comes twice."""
    if not all(path and path[0] for path, _ in leaves):
        values = [value for _, value in leaves]
        return values if values[1:] or leaves[0][0] else values[0]
    groups: dict[str, list[tuple[list[str], str]]] = {}
    for path, value in leaves:
        groups.setdefault(path[0], []).append((path[1:], value))
    found = {key: _nested(group) for key, group in groups.items()}
    return list(found.values()) if list(found) == [str(n) for n in range(len(found))] else found


def _split(text: str, delimiter: str, explode: bool, kind: Type) -> Json:
    items = re.split(delimiter, text) if text else []
    if isinstance(_inner(kind), types.ListOf):
        return _typed(items, kind)
    if _is_object(kind) and (explode or len(items) % 2 == 0):
        pairs = [item.partition("=")[::2] for item in items] if explode else zip(items[::2], items[1::2], strict=True)
        return _typed(dict(pairs), kind)
    return _typed(text, kind)


def _typed(value: Json, kind: Type) -> Json:
    kind = _inner(kind)
    if isinstance(value, dict):
        return {name: _typed(item, kind.part(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, kind.part(None)) for item in value]
    is_text = kind.is_time or kind in (types.TEXT, types.ANY) or value in (kind.members or ())
    return parsed(value) if isinstance(value, str) and not is_text else value
