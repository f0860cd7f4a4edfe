"""Reads the operations of an OpenAPI 3.0 to 3.2 description. Only those in use are read in full."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urljoin

from planner.importers.openapi.body_schema import UNREADABLE, BodySchema
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.parameter_styles import SEQUENCES
from planner.importers.openapi.pointers import Json, items_of, mapping_of
from planner.importers.openapi.refs import Files, Located, Unresolved, is_url
from planner.importers.openapi.schema_types import SchemaType, TypeReaders

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
FORM = "application/x-www-form-urlencoded"
KEY_HEADER = re.compile(r"(x-)?idempotency[-_]?(key|token)", re.IGNORECASE)
IDEMPOTENT_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PUT", "DELETE")
TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FRAMING = ("host", "content-length", "transfer-encoding")
_IGNORED = ("accept", "content-type", "authorization")  # as parameters, by the OpenAPI specification


class Parameter(NamedTuple):
    name: str
    location: str
    style: str  # one of OpenAPI's styles, or "json" or "text" for one that has such `content`
    explode: bool
    reserved: bool = False
    required: bool = False
    field_styles: tuple[str, ...] = ()  # of a whole query string, as `parameter_styles.body` takes them

    @property
    def style_args(self) -> list[str]:
        """As `parameter_styles.styled` takes it."""
        flags = {"explode": self.explode, "reserved": self.reserved, "nested": self.style == "deepObject"}
        rest = self.field_styles if self.location == "querystring" else [x for x, is_set in flags.items() if is_set]
        return [self.name, self.location, self.style, *rest]

    @property
    def can_be_set(self) -> bool:
        return self.location != "header" or (self.name.lower() not in _FRAMING and bool(TOKEN.fullmatch(self.name)))

    @classmethod
    def plain(cls, name: str, location: str) -> "Parameter":
        is_form = location in ("query", "cookie")
        return cls(name, location, "form" if is_form else "simple", is_form)

    @classmethod
    def credential(cls, name: str, location: str) -> "Parameter":
        """A security scheme has no style, so in a cookie its value stays as the server issued it."""
        return cls(name, location, "cookie", True) if location == "cookie" else cls.plain(name, location)


class Scheme(NamedTuple):
    """Where a credential goes. `prefix` is the word before it in an Authorization header."""

    name: str
    location: str
    field: str
    prefix: str = ""


Content = dict[str, Located]
"""The schema of a body, for each media type."""


class Declaration(NamedTuple):
    """An operation that has not been read yet. `path` is its key: a path, or the name of a webhook or a callback."""

    path: str
    method: str
    operation: Located
    item: Located

    @property
    def id(self) -> str:
        return str(self.operation.value.get("operationId", ""))


@dataclass
class Operation:
    """With no `method`, its name is all that is known. `gaps` says what could not be read."""

    name: str
    method: str = ""
    path: str = ""
    server: str = ""
    parameters: list[Parameter] = field(default_factory=list)
    field_styles: tuple[str, ...] = ()  # of the fields of a form that an `encoding` gives one
    security: list[list[Scheme]] = field(default_factory=list)  # any one of these groups will do
    gaps: list[str] = field(default_factory=list)
    request_body: BodySchema = field(default_factory=BodySchema)
    response_body: BodySchema = field(default_factory=BodySchema)  # of any of its responses
    schemas: dict[Parameter, Located] = field(default_factory=dict)
    content: Content = field(default_factory=dict)  # of the request
    needs_body: bool = False
    responses: dict[str, Content] = field(default_factory=dict)  # by `200`, `4XX` or `DEFAULT`
    types: TypeReaders = field(default_factory=lambda: TypeReaders(Files()))

    @property
    def media_type(self) -> str:
        """That in which its body is best sent."""
        concrete = [name for name in self.content if "*" not in name]
        return next((name for name in concrete if body_kind(name) == "json"), next(iter(concrete), "application/json"))

    @cached_property
    def request_type(self) -> SchemaType:
        """Of its body."""
        schemas = [self.content[name] for name in (self.media_type, *self.content) if name in self.content]
        return self.types.sent.read_any_of(schemas[:1])

    @cached_property
    def response_types(self) -> dict[str, SchemaType]:
        """Of their bodies, as far as those are JSON."""
        return {status: self.types.received.read_any_of(json_schemas(x)) for status, x in self.responses.items()}

    @property
    def path_variables(self) -> list[str]:
        return re.findall(r"\{([^{}]*)\}", self.path)

    def encoding(self, kind: str) -> list[str]:
        """As `parameter_styles.body` takes it."""
        return [kind, *self.field_styles] if kind == "url" else [kind]


def body_kind(media_type: str) -> str:
    name = media_type.partition(";")[0].strip().lower()
    kinds = {"json": "json", "xml": "xml", "x-www-form-urlencoded": "url", "form-data": "multipart"}
    kinds |= dict.fromkeys(("jsonl", "x-ndjson", "ndjson", "jsonlines"), "json-lines") | {"json-seq": "json-seq"}
    return kinds.get(re.split("[/+]", name)[-1], "text")


def json_schemas(content: Content) -> list[Located]:
    """A sequence is read as a list. Before OpenAPI 3.2, its `schema` was often that of one item."""
    return [
        schema
        for name, schema in content.items()
        if body_kind(name) == "json"
        or name == "*/*"
        or (body_kind(name) in SEQUENCES and mapping_of(schema.value).get("type") == "array")
    ]


def host_of(url: str) -> str | None:
    """With its port, unless that is a default one. None for a relative URL, and for a host that is a template."""
    match = re.match(r"(?:\w+:)?//(?:[^/?#\\{$]*@)?([\w.:\[\]-]+)(?:[/?#]|$)", url)
    return re.sub(r"\.?(:80|:443)?$", "", match[1].lower()) if match else None


class Description:
    def __init__(self, root: Node, types: TypeReaders) -> None:
        self._root, self._files, self._types = root, types.files, types
        self.file = root.span.source.name
        self.paths: dict[str, dict[str, Declaration]] = {}
        self.ids: dict[str, tuple[str, str]] = {}
        for path, written in mapping_of(root["paths"].value).items():
            for each in self._declarations(path, written, root) if not path.startswith("x-") else ():
                self.paths.setdefault(path, {})[each.method] = each
                if each.id:
                    self.ids.setdefault(each.id, (path, each.method))

    def _declarations(self, path: str, written: Json, document: Node) -> Iterator[Declaration]:
        item, own = self._follow(written, document, [])
        operations = {method: item[method] for method in METHODS if method in item}
        for method, operation in (operations | mapping_of(item.get("additionalOperations"))).items():
            yield Declaration(path, method, Located(*self._follow(operation, own, [])), Located(item, own))

    def webhooks(self) -> Iterator[Declaration]:
        """The requests that the service makes: its webhooks, and then the callbacks of its operations."""
        for name, written in mapping_of((self._root["webhooks"] or self._root["x-webhooks"]).value).items():
            yield from self._declarations(name, written, self._root)
        for operation, document in [each.operation for methods in self.paths.values() for each in methods.values()]:
            for name, written in mapping_of(operation.get("callbacks")).items():
                callback, own = self._follow(written, document, [])
                for url, item in callback.items():
                    yield from self._declarations(name, item, own) if not url.startswith("x-") else ()

    def _follow(self, value: Json, document: Node, gaps: list[str]) -> tuple[dict[str, Json], Node]:
        try:
            value, document = self._files.follow(value, document)
        except Unresolved as problem:
            gaps.append(str(problem))
            value = None
        return mapping_of(value), document

    def operation(self, path: str, method: str) -> Operation:
        return self.read(self.paths[path][method])

    def read(self, declared: Declaration) -> Operation:
        path, method, (written, document), item = declared
        method = method.upper() if method in METHODS else method  # any other is sent as it is spelt
        found = Operation(declared.id or f"{method} {path}", method, path, types=self._types)
        self._read_parameters(found, item, declared.operation)
        body, own = self._follow(written.get("requestBody"), document, found.gaps)
        found.content, found.needs_body = self._content(body, own), body.get("required") is True
        for status, response in mapping_of(written.get("responses")).items():
            found.responses[status.upper()] = self._content(*self._follow(response, document, []))
        found.request_body = self._body_schema([written.get("requestBody")], document)
        found.response_body = self._body_schema(mapping_of(written.get("responses")).values(), document)
        found.field_styles = self._field_styles(body, own)
        servers = written.get("servers") or item.value.get("servers") or self._root["servers"].value
        found.server = self._server(mapping_of(next(iter(items_of(servers)), None)))
        for group in items_of(written.get("security", self._root["security"].value)):
            schemes = [self._scheme(name, found.gaps) for name in mapping_of(group)]
            if schemes and all(schemes):
                found.security.append([scheme for scheme in schemes if scheme])
        return found

    def _read_parameters(self, operation: Operation, *owners: Located) -> None:
        """An operation's own parameter overrides that of its path."""
        found: dict[tuple[str, str], tuple[Parameter, Located]] = {}
        for owner, document in owners:
            for entry in items_of(owner.get("parameters")):
                fields, own = self._follow(entry, document, operation.gaps)
                parameter = _parameter(fields)._replace(field_styles=self._field_styles(fields, own))
                if fields and (parameter.location != "header" or parameter.name.lower() not in _IGNORED):
                    schema = next(iter(self._content(fields, own).values()), Located(fields.get("schema"), own))
                    found[parameter.name, parameter.location] = parameter, schema
        operation.schemas = dict(found.values())
        operation.parameters = list(operation.schemas)

    def _content(self, owner: dict[str, Json], document: Node) -> Content:
        media = {name: self._follow(each, document, []) for name, each in mapping_of(owner.get("content")).items()}
        return {name: Located(_whole_schema(each), own) for name, (each, own) in media.items()}

    def _field_styles(self, owner: dict[str, Json], document: Node) -> tuple[str, ...]:
        form, _ = self._follow(mapping_of(owner.get("content")).get(FORM), document, [])
        return tuple(
            json.dumps(_parameter(encoding | {"name": name, "in": "query"}).style_args)
            for name, encoding in mapping_of(form.get("encoding")).items()
            if mapping_of(encoding).keys() & {"style", "explode", "allowReserved"}
        )

    def _body_schema(self, bodies: Iterable[Json], document: Node) -> BodySchema:
        schemas, examples = [], []
        for written in bodies:
            unread: list[str] = []
            body, own = self._follow(written, document, unread)
            if unread:
                schemas.append(Located(UNREADABLE, own))
            schemas += [schema for schema in self._content(body, own).values() if schema.value is not None]
            for media, its in [self._follow(each, own, []) for each in mapping_of(body.get("content")).values()]:
                named = [self._follow(example, its, [])[0] for example in mapping_of(media.get("examples")).values()]
                examples += [media.get("example"), *[each.get("value", each.get("dataValue")) for each in named]]
        return BodySchema(self._files, tuple(schemas), tuple(examples))

    @property
    def servers(self) -> list[str]:
        return [self._server(mapping_of(server)) for server in items_of(self._root["servers"].value)]

    def hosts(self, extra_urls: list[str]) -> list[str]:
        """Of its own servers, and of the `extra_urls` that its operations name."""
        return [host for url in (*self.servers, *extra_urls) if (host := host_of(url))]

    def serves(self, url: str) -> bool:
        """Whether the URL is surely below one of its servers."""
        is_plain = host_of(url) is not None and not re.search(r"\.\.|%2e", url, re.IGNORECASE)
        return is_plain and any(host_of(own) and f"{url}/".startswith(own.rstrip("/") + "/") for own in self.servers)

    def may_be_at(self, host: str) -> bool:
        """By a server of the whole description, of a path or of an operation, with any values of its variables."""
        owners = [part.value for path in self.paths.values() for x in path.values() for part in (x.item, x.operation)]
        lists = [self._root["servers"].value, *[mapping_of(owner).get("servers") for owner in owners]]
        return any(self._may_have_host(mapping_of(server), host) for each in lists for server in items_of(each))

    def _may_have_host(self, server: dict[str, Json], host: str) -> bool:
        url, variables = str(server.get("url", "")), mapping_of(server.get("variables"))
        listed = [(name, value) for name, x in variables.items() for value in items_of(mapping_of(x).get("enum"))]
        urls = [url, *[url.replace(f"{{{name}}}", str(value)) for name, value in listed]]
        # A host that is nothing but a variable would match every other.
        template = re.sub(r"\{[^{}]*\}", "*", url).rpartition("//")[2].partition("/")[0].partition(":")[0].lower()
        is_like = "*" in template and bool(template.strip("*.")) and fnmatchcase(host.partition(":")[0], template)
        return is_like or any(host_of(self._server(server | {"url": each})) == host for each in urls)

    def _server(self, server: dict[str, Json]) -> str:
        url, origin = str(server.get("url", "")), self._root.span.source.name
        for name, variable in mapping_of(server.get("variables")).items():
            url = url.replace(f"{{{name}}}", str(mapping_of(variable).get("default", "")))
        return urljoin(origin, url or "/") if is_url(origin) and "//" not in url else url

    def _scheme(self, name: str, gaps: list[str]) -> Scheme | None:
        """From OpenAPI 3.2 on, a name that no component has is the URI of a scheme."""
        named = self._root["components"]["securitySchemes"][name].value
        if not isinstance(named, dict) and re.search("[#/]", name):
            named, name = {"$ref": name}, name.rpartition("/")[2]
        written = self._follow(named, self._root, gaps)[0]
        kind = written.get("type")
        if kind == "apiKey" and written.get("in") in ("query", "header", "cookie"):
            return Scheme(name, written["in"], str(written.get("name", name)))
        if kind == "http":
            return Scheme(name, "header", "Authorization", str(written.get("scheme", "bearer")).title())
        return Scheme(name, "header", "Authorization", "Bearer") if kind in ("oauth2", "openIdConnect") else None


def _whole_schema(media_type: dict[str, Json]) -> Json:
    """`itemSchema` describes each item of a sequence, and `schema` all of them as a list."""
    if "itemSchema" not in media_type:
        return media_type.get("schema")
    return {"type": "array", "items": media_type["itemSchema"], "allOf": [media_type.get("schema", {})]}


def _parameter(fields: dict[str, Json]) -> Parameter:
    default = Parameter.plain(str(fields.get("name")), str(fields.get("in")))
    style = "json" if any("json" in kind for kind in mapping_of(fields.get("content"))) else fields.get("style")
    kinds = set(map(body_kind, mapping_of(fields.get("content"))))
    if default.location == "querystring" and kinds and not kinds & {"json", "url"}:
        style = "text"
    return default._replace(
        style=str(style or default.style),
        explode=fields.get("explode", (style or default.style) in ("form", "cookie")) is True,
        reserved=fields.get("allowReserved") is True,
        required=fields.get("required") is True,
    )
