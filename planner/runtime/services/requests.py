"""Makes the HTTP request of a message to a service. It holds the message's values and the credentials, and no more."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterator, Mapping

from planner.importers.openapi import parameter_styles as styles
from planner.importers.openapi.description import KEY_HEADER, Parameter
from planner.importers.openapi.parameter_styles import Unsendable
from planner.importers.openapi.pointers import ABSENT, Json
from planner.importers.services.binding import BODY, Operation
from planner.model.logic.json_values import NotJson, to_json
from planner.model.logic.terms import Struct
from planner.runtime.rest.request import KeySource, Request

_BYTES, _END = "\uffffbytes:", "\uffff"  # Unicode keeps U+FFFF for a program's own use, so no real text has it


def bytes_as_text(data: bytes) -> str:
    """The language has no bytes. So a binary body is a marked text, which `arguments_of` turns back."""
    return _BYTES + base64.b64encode(data).decode() + _END


def arguments_of(call: Struct, nullable: Collection[str]) -> dict[str, Json]:
    """A field that is `null` is left out, unless the description lets a field of that name be `null`."""

    def without_nulls(value: Json) -> Json:
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None or key in nullable}
        if isinstance(value, str) and _BYTES in value:
            return base64.b64decode(value.removeprefix(_BYTES).removesuffix(_END), validate=True)
        return list(map(without_nulls, value)) if isinstance(value, list) else value

    try:
        return dict(without_nulls(to_json(call.args[2])))
    except NotJson as problem:
        raise Unsendable(f"it cannot be written: {problem}") from None
    except ValueError:
        raise Unsendable("a binary body cannot be joined with a text") from None


def request_of(operation: Operation, call: Struct, credentials: Mapping[str, str]) -> Request:
    """`credentials` go by the name of their security scheme. Raises Unsendable."""
    given = arguments_of(call, operation.nullable)
    own = [(style, given.get(field)) for field, style in operation.parameters.items()]
    placed: dict[str, dict[str, str]] = {location: {} for location in ("path", "query", "header", "cookie")}
    for style, value in (*_credentials(operation, given, credentials), *own):
        if (text := _styled(style, value)) is not ABSENT:
            placed.get(style[1], placed["query"])[style[0]] = text
    headers, body = placed["header"], None
    if placed["cookie"]:
        headers["Cookie"] = "; ".join(filter(None, [headers.get("Cookie"), *placed["cookie"].values()]))
    if operation.media_type and given.get(BODY) is not None:
        headers["Content-Type"], body = operation.media_type, styles.body(tuple(operation.encoding), given[BODY])
    named = [name for name, location, *_ in operation.parameters.values() if location == "header"]
    keys = {name: KeySource(is_new=name not in headers) for name in named if KEY_HEADER.fullmatch(name)}
    target = styles.target((operation.path,), placed["path"], "&".join(placed["query"].values()))
    return Request(operation.method, operation.path, target, headers, body, keys)


def _styled(style: list[str], value: Json) -> Json:
    if style[1] != "querystring" or value is None:
        return styles.styled(tuple(style), value)
    return styles.querystring(
        (style[2], *[x for x in style[3:] if x.startswith("[")]), styles.as_json(value) if style[2] == "json" else value
    )


def _credentials(
    operation: Operation, given: Mapping[str, Json], configured: Mapping[str, str]
) -> Iterator[tuple[list[str], Json]]:
    """Those of one group of schemes that lacks none. A group for which the message has one comes first."""
    for group in sorted(operation.security, key=lambda group: not any(each.field in given for each in group)):
        values = [given.get(each.field, configured.get(each.scheme)) for each in group]
        if None not in values:
            for each, value in zip(group, values, strict=True):
                style = Parameter.credential(each.name, each.location)
                yield style.style_args, styles.credential((each.prefix,), value)
            return
