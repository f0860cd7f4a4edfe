"""The HTTP client for plain REST. It makes one attempt, and says whether the request may have arrived.

It follows no redirect, keeps no cookie and uses no proxy: each would tell someone what the spec does not.
"""

from __future__ import annotations

import math
import re
import time
from functools import partial
from typing import NamedTuple

import aiohttp
from aiohttp.helpers import parse_mimetype
from yarl import URL

from planner.importers.openapi import limits
from planner.importers.openapi.description import IDEMPOTENT_METHODS, body_kind
from planner.importers.openapi.parameter_styles import Unsendable, as_one_json_text, as_text
from planner.importers.openapi.pointers import Json
from planner.model.diagnostics import DylogError
from planner.runtime.core.effects import TOO_LATE_TO_REPEAT, Failure, Job
from planner.runtime.rest.request import Request, Response
from planner.runtime.transports.http import (
    UNREADABLE_HEADERS,
    connection_failure,
    failure_for_status,
    new_session,
    read_body,
    refused_repeat,
    without_resend,
)
from planner.runtime.transports.peers_file import Peer
from planner.runtime.wire.term_json import Malformed

SERVER = re.compile(r"https?://[^\s/@?#{}]+(/[^\s?#{}]*)?")
_CONNECT_TIMEOUT_SECONDS = 10
TURNED_AWAY = (401, 403, 408, 429)
_STILL_AT_WORK = 409  # what a server answers to a key whose first request it has not finished
_WITH_EFFECT = ("PUT", "DELETE")  # of the idempotent methods
_TEXTUAL = re.compile(r"^text/|json|[/+](xml|yaml|x-www-form-urlencoded)$")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class NoResponse(NamedTuple):
    """The request may have had its effect. With `may_be_a_success`, the server answered and that cannot be read."""

    why: str
    may_be_a_success: bool = False


def check_server(name: str, url: str) -> None:
    if not SERVER.fullmatch(url):
        raise DylogError(f"the address of {name} is the start of each URL, so it can have no `?` or `#`")


def check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if _CONTROL.search(value):
            raise Unsendable(f"the value of the header `{name}` holds a line break or a control character")


def inconclusive(job: Job, request: Request, response: Response) -> Failure | None:
    """An answer to a repeat that says nothing of the first attempt. The plan would take it for a refusal."""
    if not (job.is_repeat and response.may_refuse_a_repeat):
        return None
    if response.status in TURNED_AWAY:
        return failure_for_status(response.status, {"Retry-After": response.headers.get("retry-after", "")})
    if response.status == _STILL_AT_WORK and request.carries_key:
        return Failure("doubt", f"the peer may still be at work on the first attempt (HTTP {response.status})")
    is_safe = request.method in IDEMPOTENT_METHODS and request.method not in _WITH_EFFECT
    return None if is_safe else refused_repeat(response.status)


class RestClient:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._session: aiohttp.ClientSession | None = None

    def can_repeat(self, request: Request) -> bool:
        return self._peer.deduplicates is not False and (request.method in IDEMPOTENT_METHODS or request.carries_key)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def send(
        self, job: Job, request: Request, seconds: float, server: str = ""
    ) -> Response | NoResponse | Failure:
        """With a Failure this attempt never left. `server` is called if the peer has no address. Raises Unsendable."""
        relies_on_key = job.is_repeat and (job.is_overdue or request.method not in IDEMPOTENT_METHODS)
        if job.is_repeat and job.is_overdue and not request.carries_key:
            return TOO_LATE_TO_REPEAT
        if relies_on_key and job.since is not None and time.time() - job.since > self._peer.key_lifetime:
            return Failure("doubt", "it got no answer, and the peer may have forgotten its key by now", is_final=True)
        url, body = URL((self._peer.url or server).rstrip("/") + request.target, encoded=True), request.body
        if self._session is None:
            # A kept connection that the server has just closed would fail a step for nothing.
            self._session = new_session(aiohttp.TCPConnector(ssl=self._peer.tls(), limit=0, force_close=True))
        timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_TIMEOUT_SECONDS, ceil_threshold=math.inf)
        try:
            async with self._session.request(
                request.method,
                url,
                headers=self._headers(request),
                data=_form(body) if isinstance(body, dict) else body and _encoded(body, request.headers),
                timeout=timeout,
                allow_redirects=False,
                middlewares=(partial(_with_method, request.method), without_resend),  # in place of the session's
                skip_auto_headers=() if body else ("Content-Type",),
            ) as response:
                return await _read(response)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return connection_failure(error)
        except aiohttp.ClientResponseError:
            return NoResponse(UNREADABLE_HEADERS, may_be_a_success=True)
        except TimeoutError:
            return NoResponse("the peer did not answer in time")
        except (aiohttp.ClientError, OSError):
            return NoResponse("the connection was lost")

    def _headers(self, request: Request) -> dict[str, str]:
        headers = request.headers
        check_headers(headers)
        if isinstance(request.body, dict):
            headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        if self._peer.token and "authorization" not in map(str.lower, headers):
            return headers | {"Authorization": f"Bearer {self._peer.token}"}
        return headers


async def _with_method(
    method: str, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """The case of a method matters, and aiohttp puts it in capitals."""
    request.method = method
    return await handler(request)


def _encoded(body: str | bytes, headers: dict[str, str]) -> bytes:
    """A text is written in the charset that its media type names. JSON has none but UTF-8."""
    if isinstance(body, bytes):
        return body
    media = parse_mimetype(next((value for name, value in headers.items() if name.lower() == "content-type"), ""))
    is_text = media.type == "text" or "xml" in (media.subtype, media.suffix)
    try:
        return body.encode(errors="replace").decode().encode((is_text and media.parameters.get("charset")) or "utf-8")
    except (LookupError, UnicodeError):
        raise Unsendable("its body cannot be written in the charset of its `Content-Type`") from None


def _form(fields: dict[str, Json]) -> aiohttp.FormData:
    """A name is in UTF-8, since RFC 7578 forbids the `name*=` that aiohttp would write."""
    form = aiohttp.FormData(quote_fields=False, default_to_multipart=True)
    for name, value in fields.items():
        if _CONTROL.search(name):
            raise Unsendable("the name of a form field holds a line break or a control character")
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, bytes):
                form.add_field(name, item, content_type="application/octet-stream", filename=name)
            else:
                kind = "application/json" if isinstance(item, dict | list) else None
                form.add_field(name, as_text(item), content_type=kind)
    return form


async def _read(response: aiohttp.ClientResponse) -> Response | NoResponse:
    if not 100 <= response.status < 600:
        return NoResponse("the response has no valid status")
    try:
        data = await read_body(response, limits.RESPONSE_BYTES)
    except (Malformed, TimeoutError, aiohttp.ClientError, OSError) as error:
        why = error if isinstance(error, Malformed) else "it was cut short, came too slowly or is badly compressed"
        problem = f"the body of the response (HTTP {response.status}) cannot be read: {why}"
        return NoResponse(problem, may_be_a_success=response.status < 400)
    headers = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
    is_json, is_text = "json" in response.content_type, bool(_TEXTUAL.search(response.content_type))
    encoding = response.get_encoding() if response.charset and is_text else "utf-8"
    text = data.decode(encoding, "replace")
    is_binary = not is_json and "\ufffd" in text and text != data.decode(encoding, "ignore")
    text = text.removeprefix("\ufeff") if is_text else text
    text = as_one_json_text(body_kind(response.content_type), text)
    return Response(response.status, headers, text if data else None, is_json, data if is_binary else None)
