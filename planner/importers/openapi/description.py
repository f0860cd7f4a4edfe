"""Reads the operations of an OpenAPI 3.0 or 3.1 description. Only those in use are read in full."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urljoin

from planner.importers.openapi.body_schema import UNREADABLE, BodySchema
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import Json
from planner.importers.openapi.refs import Files, Located, Unresolved, is_url

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_IGNORED = ("accept", "content-type", "authorization")  # as parameters, by the OpenAPI specification


class Parameter(NamedTuple):
    name: str
    location: str
    style: str  # one of OpenAPI's styles, or "json"
    explode: bool
    reserved: bool = False
    required: bool = False

    @property
    def style_args(self) -> list[str]:
        """As `parameter_styles.styled` takes it."""
        flags = {"explode": self.explode, "reserved": self.reserved}
        return [self.name, self.location, self.style, *[flag for flag, is_set in flags.items() if is_set]]

    @classmethod
    def plain(cls, name: str, location: str) -> "Parameter":
        is_form = location in ("query", "cookie")
        return cls(name, location, "form" if is_form else "simple", is_form)


class Scheme(NamedTuple):
    """Where a credential goes. `prefix` is the word before it in an Authorization header."""

    name: str
    location: str
    field: str
    prefix: str = ""


@dataclass
class Operation:
    """With no `method`, its name is all that is known. `gaps` says what could not be read."""

    name: str
    method: str = ""
    path: str = ""
    server: str = ""
    parameters: list[Parameter] = field(default_factory=list)
    media_types: list[str] = field(default_factory=list)
    form_fields: list[Parameter] = field(default_factory=list)  # those that an `encoding` gives a style
    security: list[list[Scheme]] = field(default_factory=list)  # any one of these groups will do
    gaps: list[str] = field(default_factory=list)
    request_body: BodySchema = field(default_factory=BodySchema)
    response_body: BodySchema = field(default_factory=BodySchema)  # of any of its responses


def host_of(url: str) -> str | None:
    """With its port, unless that is a default one. None for a relative URL, and for a host that is a template."""
    match = re.match(r"(?:\w+:)?//(?:[^/?#\\{$]*@)?([\w.:\[\]-]+)(?:[/?#]|$)", url)
    return re.sub(r"\.?(:80|:443)?$", "", match[1].lower()) if match else None


def _mapping(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def _items(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


class Description:
    def __init__(self, root: Node, files: Files) -> None:
        self._root, self._files = root, files
        self.file = root.span.source.name
        self.paths: dict[str, dict[str, tuple[Located, Json]]] = {}
        self.ids: dict[str, tuple[str, str]] = {}
        for path, written in _mapping(root["paths"].value).items():
            item, own = self._follow(written, root, [])
            for method in [method for method in METHODS if method in item]:
                operation = Located(*self._follow(item[method], own, []))
                self.paths.setdefault(path, {})[method] = operation, Located(item, own)
                if "operationId" in operation.value:
                    self.ids.setdefault(str(operation.value["operationId"]), (path, method))

    def _follow(self, value: Json, document: Node, gaps: list[str]) -> tuple[dict[str, Json], Node]:
        try:
            value, document = self._files.follow(value, document)
        except Unresolved as problem:
            gaps.append(str(problem))
            value = None
        return _mapping(value), document

    def operation(self, path: str, method: str) -> Operation:
        (written, document), item = self.paths[path][method]
        found = Operation(str(written.get("operationId", f"{method.upper()} {path}")), method.upper(), path)
        parameters: dict[tuple[str, str], Parameter] = {}
        for owner, own in (item, (written, document)):
            for entry in _items(owner.get("parameters")):
                if fields := self._follow(entry, own, found.gaps)[0]:
                    parameter = _parameter(fields)
                    parameters[parameter.name, parameter.location] = parameter
        found.parameters = [p for p in parameters.values() if p.location != "header" or p.name.lower() not in _IGNORED]
        body = self._follow(written.get("requestBody"), document, found.gaps)[0]
        found.media_types = list(_mapping(body.get("content")))
        found.request_body = self._body_schema([written.get("requestBody")], document)
        found.response_body = self._body_schema(_mapping(written.get("responses")).values(), document)
        form = _mapping(_mapping(body.get("content")).get("application/x-www-form-urlencoded"))
        for name, encoding in _mapping(form.get("encoding")).items():
            if _mapping(encoding).keys() & {"style", "explode", "allowReserved"}:
                found.form_fields.append(_parameter(encoding | {"name": name, "in": "query"}))
        servers = written.get("servers") or item.value.get("servers") or self._root["servers"].value
        found.server = self._server(_mapping(next(iter(_items(servers)), None)))
        for group in _items(written.get("security", self._root["security"].value)):
            schemes = [self._scheme(name, found.gaps) for name in _mapping(group)]
            if schemes and all(schemes):
                found.security.append([scheme for scheme in schemes if scheme])
        return found

    def _body_schema(self, bodies: Iterable[Json], document: Node) -> BodySchema:
        schemas, examples = [], []
        for written in bodies:
            unread: list[str] = []
            body, own = self._follow(written, document, unread)
            if unread:
                schemas.append(Located(UNREADABLE, own))
            for media in map(_mapping, _mapping(body.get("content")).values()):
                if "schema" in media:
                    schemas.append(Located(media["schema"], own))
                named = [self._follow(example, own, [])[0] for example in _mapping(media.get("examples")).values()]
                examples += [media.get("example"), *[example.get("value") for example in named]]
        return BodySchema(self._files, tuple(schemas), tuple(examples))

    @property
    def servers(self) -> list[str]:
        return [self._server(_mapping(server)) for server in _items(self._root["servers"].value)]

    def hosts(self, extra_urls: list[str]) -> list[str]:
        """Of its own servers, and of the `extra_urls` that its operations name."""
        return [host for url in (*self.servers, *extra_urls) if (host := host_of(url))]

    def serves(self, url: str) -> bool:
        """Whether the URL is surely below one of its servers."""
        is_plain = host_of(url) is not None and not re.search(r"\.\.|%2e", url, re.IGNORECASE)
        return is_plain and any(host_of(own) and f"{url}/".startswith(own.rstrip("/") + "/") for own in self.servers)

    def _server(self, server: dict[str, Json]) -> str:
        url, origin = str(server.get("url", "")), self._root.span.source.name
        for name, variable in _mapping(server.get("variables")).items():
            url = url.replace(f"{{{name}}}", str(_mapping(variable).get("default", "")))
        return urljoin(origin, url or "/") if is_url(origin) and "//" not in url else url

    def _scheme(self, name: str, gaps: list[str]) -> Scheme | None:
        written = self._follow(self._root["components"]["securitySchemes"][name].value, self._root, gaps)[0]
        kind = written.get("type")
        if kind == "apiKey" and written.get("in") in ("query", "header", "cookie"):
            return Scheme(name, written["in"], str(written.get("name", name)))
        if kind == "http":
            return Scheme(name, "header", "Authorization", str(written.get("scheme", "bearer")).title())
        return Scheme(name, "header", "Authorization", "Bearer") if kind in ("oauth2", "openIdConnect") else None


def _parameter(fields: dict[str, Json]) -> Parameter:
    default = Parameter.plain(str(fields.get("name")), str(fields.get("in")))
    style = "json" if any("json" in kind for kind in _mapping(fields.get("content"))) else fields.get("style")
    return default._replace(
        style=str(style or default.style),
        explode=fields.get("explode", (style or default.style) == "form") is True,
        reserved=fields.get("allowReserved") is True,
        required=fields.get("required") is True,
    )
