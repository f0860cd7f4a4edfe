"""Finds the service and the operation that a request calls.

It goes by all that a service describes, and not only by what the spec names: a call that the spec does not foresee is
the very thing to be found.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from planner.importers.har.archive import Entry, normalised
from planner.importers.openapi.description import host_of
from planner.importers.openapi.refs import Files
from planner.importers.openapi.schema_types import TypeReaders
from planner.importers.services import binding, catalog
from planner.importers.services.compile import open_catalog
from planner.language.messages import code, suggest
from planner.model.diagnostics import Diagnostic, DylogError, Source

_VARIABLE = re.compile(r"\{([^{}]*)\}")


class Route(NamedTuple):
    service: str
    name: str
    method: str
    template: str
    operation: binding.Operation | None  # None if the spec does not name it

    @property
    def path(self) -> str:
        return "/" + re.split("[?#]", self.template)[0].removeprefix("/")

    @property
    def fixed_query(self) -> list[tuple[str, str]]:
        return parse_qsl(self.template.partition("#")[0].partition("?")[2], keep_blank_values=True)


class Call(NamedTuple):
    route: Route
    server: str
    variables: dict[str, str]  # those of the path


class Router:
    """`servers` has the start of each service's URLs. Those that are not `given` are found from the entries."""

    def __init__(self, imported: Source, given: Mapping[str, str], entries: Sequence[Entry]) -> None:
        readers, self._hosts = TypeReaders(Files()), dict[str, set[str]]()
        self._routes: dict[str, list[tuple[Route, re.Pattern[str]]]] = {}
        for name, service in binding.read(imported).items():
            offered = open_catalog(dict.fromkeys(imported.descriptions[name]), readers)
            self._add(service, [entry for entry in offered.entries if entry.kind == "operation"])
        self.servers = {name: self._checked(name, url) for name, url in given.items()}
        others = [entry for entry in entries if not self.is_at_a_server(entry)]
        self.servers |= {name: url for name in self._routes if name not in given for url in self._guess(name, others)}

    def _add(self, service: binding.Service, operations: list[catalog.Entry]) -> None:
        routes = []
        for entry in operations:
            assert isinstance(entry.declared, tuple)
            description, declared = entry.declared
            name = next((name for name in entry.spellings if name in service.operations), entry.spellings[0])
            routes.append(
                Route(service.service, name, declared.method.upper(), declared.path, service.operations.get(name))
            )
            self._hosts.setdefault(service.service, set()).update(filter(None, map(host_of, description.servers)))
        if routes:
            self._routes[service.service] = [(route, _pattern(route)) for route in sorted(routes, key=_generality)]

    def _checked(self, name: str, url: str) -> str:
        if name not in self._routes:
            hint = suggest(name, self._routes) or f"it has {', '.join(self._routes) or 'none'}"
            raise DylogError(Diagnostic(f"the spec has no REST service called {code(name)}", hint=hint))
        parts = normalised(url)
        if parts.scheme not in ("http", "https") or not parts.netloc or parts.query:
            raise DylogError(f"the address of {name} is the start of each URL, such as https://api.example/v1")
        return unquote(parts.geturl()).rstrip("/")

    def _guess(self, name: str, entries: Sequence[Entry]) -> list[str]:
        """The one place where the service's operations are called. A host that its description lists comes first."""
        found: dict[str, bool] = {}  # whether it ever answers, and does not just send the client on
        for entry in entries:
            if servers := [call.server for call in self._calls(name, entry)]:
                server = min(servers, key=len)
                found[server] = found.get(server, False) or not entry.redirects_to
        answering = [server for server in found if found[server]] or list(found)
        listed = [server for server in found if host_of(server) in self._hosts[name]]
        servers = [server for server in listed if server in answering] or listed or answering
        if len(servers) > 1:
            hosts = ", ".join(dict.fromkeys(map(origin, servers)))
            raise DylogError(
                Diagnostic(f"the calls of {name} may be those at several places: {hosts}", hint=hint_for(name))
            )
        return servers

    def _calls(self, name: str, entry: Entry) -> Iterator[Call]:
        """Each route that fits the end of the URL, the most specific first."""
        url = entry.url
        for route, pattern in self._routes[name] if url.scheme in ("http", "https") else ():
            match = route.method == entry.method and pattern.search(url.path)
            if match and set(route.fixed_query) <= set(parse_qsl(url.query, keep_blank_values=True)):
                variables = dict(zip(_VARIABLE.findall(route.path), map(unquote, match.groups()), strict=True))
                yield Call(route, f"{url.scheme}://{url.netloc}{unquote(url.path[: match.start()])}", variables)

    def is_at_a_server(self, entry: Entry) -> bool:
        url = unquote(entry.url._replace(query="").geturl())
        return any(f"{url}/".startswith(f"{server}/") for server in self.servers.values())

    def call(self, entry: Entry) -> Call | None:
        found = []
        for name, server in self.servers.items():
            with suppress(StopIteration):
                found.append(next(call for call in self._calls(name, entry) if call.server == server))
        if found[1:]:
            names = [call.route.service for call in found]
            raise DylogError(Diagnostic(f"it may be a call of {' or of '.join(names)}", hint=hint_for(names[0])))
        return found[0] if found else None


def origin(url: str) -> str:
    """A path is not shown, since some services put a token in it."""
    return ascii("/".join(url.split("/")[:3]))[1:-1]


def hint_for(service: str) -> str:
    return f"give the start of each service's URLs, as in `--peer {service}=https://api.example/v1`"


def _generality(route: Route) -> tuple[list[tuple[bool, int]], int]:
    """`/users/me` comes before `/users/{id}`, as OpenAPI has it, and so does `/users/{id}:block`."""
    segments = route.path.split("/")
    return [("{" in each, -len(_VARIABLE.sub("", each))) for each in segments], -len(route.fixed_query)


def _pattern(route: Route) -> re.Pattern[str]:
    """A client may write any character of the path with a percent sign, and may add a slash."""

    def literal(text: str) -> str:
        escaped = [(c, "".join([f"%{byte:02x}" for byte in c.encode(errors="replace")])) for c in unquote(text)]
        return "".join([c if c == "/" else f"(?:{re.escape(c)}|(?i:{code_}))" for c, code_ in escaped])

    return re.compile("([^/]+)".join(map(literal, _VARIABLE.split(route.path.rstrip("/"))[::2])) + "/?$")
