"""The entries of a HAR file. Tools differ in what they leave out or set to `null`, so few fields are required.

No error here repeats a value, since an archive is full of tokens.
"""

from __future__ import annotations

import base64
import json
import re
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import SplitResult, urljoin, urlsplit

import msgspec

from planner.model.diagnostics import Diagnostic, DylogError, Source

CHARACTERS = 200_000_000
_START = re.compile(r'\s*\{\s*"log"\s*:')
_CLOCK_ERROR = 2  # milliseconds: a start and a duration are each rounded


class _Part(msgspec.Struct, rename="camel", dict=True, eq=False):
    pass


class Pair(_Part):
    name: str
    value: str | None = None


class Body(_Part):
    mime_type: str | None = None
    text: str | None = None
    encoding: str | None = None
    size: float | None = None
    params: list[Pair] | None = None

    def decoded(self) -> bytes:
        """Raises ValueError."""
        if self.encoding == "base64":
            return base64.b64decode("".join((self.text or "").split()), validate=True)
        return (self.text or "").encode(errors="replace")


class _Message(_Part, kw_only=True):
    headers: list[Pair] | None = None
    body_size: float | None = None

    def header(self, name: str) -> str | None:
        values = [pair.value or "" for pair in self.headers or () if pair.name.lower() == name.lower()]
        return ("; " if name.lower() == "cookie" else ", ").join(values) if values else None


class Request(_Message):
    method: str
    url: str
    post_data: Body | None = None


class Response(_Message):
    status: int | None = None
    content: Body | None = None
    redirect_url: str | None = msgspec.field(default=None, name="redirectURL")


class Entry(_Part):
    started_date_time: datetime
    request: Request
    response: Response | None = None
    time: float | None = None
    timings: dict[str, object] | None = None

    @cached_property
    def url(self) -> SplitResult:
        return normalised(self.request.url)

    @property
    def method(self) -> str:
        return self.request.method.upper()

    @property
    def status(self) -> int | None:
        """None for a request that failed, to which tools give the status 0 or -1."""
        status = self.response and self.response.status
        return status if status and 100 <= status < 600 else None

    @property
    def is_preflight(self) -> bool:
        return self.method == "OPTIONS" and self.request.header("Access-Control-Request-Method") is not None

    @property
    def redirects_to(self) -> SplitResult | None:
        location = self.response and (self.response.redirect_url or self.response.header("Location"))
        is_redirect = self.status in (301, 302, 303, 307, 308)
        return normalised(location, self.url.geturl()) if location and is_redirect else None

    @property
    def start(self) -> float:
        moment = self.started_date_time
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    @property
    def end(self) -> float:
        return self.start + max(self.time or 0, 0) / 1000

    @property
    def earliest_answer(self) -> float:
        """A client may go on before the body has come, and some tools count the time to connect twice."""
        phases = [(self.timings or {}).get(name) for name in ("dns", "connect", "ssl", "receive")]
        doubtful = sum([max(phase, 0) for phase in phases if isinstance(phase, int | float)])
        return max(self.start, self.end - (doubtful + _CLOCK_ERROR) / 1000)


def normalised(url: str, base: str = "") -> SplitResult:
    """Without a user, a default port or a fragment. A URL that cannot be read is one of no host."""
    try:
        parts = urlsplit(urljoin(base, url))
    except ValueError:
        return urlsplit("")
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return parts._replace(netloc=host, path=parts.path or "/", fragment="")


def is_har(source: Source) -> bool:
    return source.name.lower().endswith(".har") or bool(_START.match(source.text))


def entries_of(source: Source) -> list[Entry]:
    try:
        written = json.loads(source.text)  # msgspec refuses the lone surrogates that stand for stray bytes
    except json.JSONDecodeError as error:
        raise DylogError(f"`{source.name}` is not JSON at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise DylogError(f"`{source.name}` nests too deep, or holds too large a number") from None
    match written:
        case {"log": {"entries": list(entries)}}:
            return [_entry(each, f"entry {number} of {source.name}") for number, each in enumerate(entries, 1)]
    raise DylogError(Diagnostic(f"`{source.name}` is not a HAR file", hint="it has no list `log.entries`"))


def _entry(written: object, place: str) -> Entry:
    try:
        return msgspec.convert(written, Entry, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem = str(error).replace("`$.", "`") if isinstance(error, msgspec.ValidationError) else "it is not Unicode"
        raise DylogError(f"{place} cannot be read: {problem}") from None
