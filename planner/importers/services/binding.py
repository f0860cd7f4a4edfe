"""The binding: the last lines of the text that services are compiled to, which say how its messages travel.

With it a plan runs without the descriptions. The types are not repeated here: a run checks each body against the
declaration of its message, which is what the proof has used. The entries are a stored format.
"""

import json
from collections.abc import Mapping
from functools import lru_cache

import msgspec

from planner.model.diagnostics import Diagnostic, DylogError, Source

PREFIX = "%@ "
VERSION = 1
BODY = "body"
"""The field of a request that holds its body."""
INVALID = "invalid"
"""The status of a reply whose body does not fit its type."""


def reply_name(operation: str) -> str:
    return f"{operation}_reply"


class _Entry(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Credential(_Entry):
    """Where the credential of a security scheme goes. A request may give its own, in `field`."""

    scheme: str
    field: str
    name: str
    location: str
    prefix: str = ""  # the word before it in an Authorization header


class Operation(_Entry):
    """How `NAME(self, SERVICE, Request)` becomes an HTTP request."""

    method: str
    path: str
    parameters: dict[str, list[str]] = {}  # for a field of the request: its name, location, style and flags
    media_type: str = ""
    encoding: list[str] = []  # the kind of the body, and the styles of a form's fields
    security: list[list[Credential]] = []  # any one of these groups will do
    nullable: list[str] = []  # the names of the fields that may be sent as `null`


class Tool(_Entry):
    name: str
    nullable: list[str] = []


class Webhook(_Entry):
    """`NAME(SERVICE, self, Body)`. `event` is the key of the webhook or the callback in the description.

    `delivery_id` is `["header", NAME]` or `["body", FIELD]`, or empty if the description shows no such id.
    """

    event: str
    delivery_id: list[str] = []


class Service(_Entry):
    """Each table goes by the name of the message."""

    service: str
    version: int
    operations: dict[str, Operation] = {}
    tools: dict[str, Tool] = {}
    webhooks: dict[str, Webhook] = {}
    schemes: list[str] = []  # of security, whether or not an imported operation has them


def line(service: Service) -> str:
    return PREFIX + json.dumps(msgspec.to_builtins(service))


@lru_cache(maxsize=8)
def read(source: Source) -> Mapping[str, Service]:
    found = [_service(source, number, text) for number, text in enumerate(source.lines, 1) if text.startswith(PREFIX)]
    return {service.service: service for service in found}


def _service(source: Source, number: int, text: str) -> Service:
    hint = "make the plan again with `dylog plan SPEC -o FILE`"
    try:
        written = msgspec.convert(json.loads(text.removeprefix(PREFIX)), dict)
        if (version := written.get("version")) != VERSION:
            problem = f"`{source.name}` was imported in format {version}, and this dylog reads {VERSION}"
            raise DylogError(Diagnostic(problem, hint=hint))
        return msgspec.convert(written, Service)
    except (ValueError, RecursionError) as error:
        raise DylogError(Diagnostic(f"line {number} of `{source.name}` is damaged: {error}", hint=hint)) from None
