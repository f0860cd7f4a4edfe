"""Loads an Arazzo document with its sources, and resolves the names of operations, workflows and components."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import unquote, urljoin

from planner.importers.arazzo import embedded_secrets
from planner.importers.arazzo.document import input_schema
from planner.importers.arazzo.document.schema_check import check_document
from planner.importers.arazzo.document.unknown_fields import UnknownField
from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.openapi.description import Description, Operation, host_of
from planner.importers.openapi.diagnostics import import_error
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import Json, pointer
from planner.importers.openapi.refs import Files, is_url, resolve_path, standing_alone
from planner.importers.openapi.schema_types import SchemaType, TypeReader, TypeReaders
from planner.language.messages import code, either, suggest
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.graphs import reachable


@dataclass(eq=False)
class Service:
    """A source description, or the host of an `x-operation` (of kind "url").

    `name` is unique among all documents. With no `description`, it could not be read.
    """

    name: str
    kind: Literal["openapi", "asyncapi", "arazzo", "url"]
    node: Node
    location: str
    description: Description | None = None
    document: Document | None = None

    @property
    def local_name(self) -> str:
        """Its name in its own document."""
        return self.name if self.kind == "url" else self.node["name"].text

    def may_be_at(self, host: str) -> bool:
        is_named = self.kind != "url" and host_of(self.node["x-serverUrl"].text) == host
        return is_named or bool(self.description and self.description.may_be_at(host))


@dataclass(eq=False)
class Document:
    root: Node
    unknown: list[UnknownField]
    services: dict[str, Service] = field(default_factory=dict)
    workflows: dict[str, Workflow] = field(default_factory=dict)


@dataclass(eq=False)
class Workflow:
    """`key` is unique among all documents."""

    id: str
    key: str
    node: Node
    document: Document
    catalog: Catalog

    @cached_property
    def steps(self) -> dict[str, Node]:
        return {step["stepId"].text: step for step in self.node["steps"]}

    @cached_property
    def schema(self) -> Json:
        return input_schema.inline_refs(
            self.node["inputs"], self.document.root, self.catalog.files, self.catalog.findings
        )

    @cached_property
    def input_type(self) -> SchemaType:
        return TypeReader(self.catalog.files, for_requests=False).read(*standing_alone(self.schema, self.node))

    @cached_property
    def inputs(self) -> input_schema.SchemaNode:
        declared = input_schema.SchemaNode()
        declared.merge(self.schema)
        return declared

    @property
    def unknown_fields(self) -> list[UnknownField]:
        return [each for each in self.document.unknown if each.workflow in (None, self.id)]


class Catalog:
    def __init__(self, path: str, sources: Mapping[str, str], findings: FindingCollector, strict: bool) -> None:
        self.files, self.findings, self._given, self._strict = Files(), findings, sources, strict
        self.services: dict[str, Service] = {}
        self._documents: dict[int, Document] = {}
        self.entry = self._document(self.files.read(path, placed=True), "")
        known = {name for document in self._documents.values() for name in document.services} | set(self.services)
        for name in sources:
            if name not in known:
                hint = suggest(name, known) or f"it has {', '.join(sorted(known))}"
                raise DylogError(Diagnostic(f"{code(path)} has no source called {code(name)}", hint=hint))
        self._url_parties: dict[str, Service] = {}
        for step in [step for workflow in self.all_workflows() for step in workflow.steps.values()]:
            if step["x-operation"]["url"]:
                self._add_url_party(step)

    def _add_url_party(self, step: Node) -> None:
        name = host = _url_party_key(step)
        if host not in self._url_parties and not self._serving(step["x-operation"]["url"].text):
            while name in self.services:
                name += "_"
            self._url_parties[host] = self.services[name] = Service(name, "url", step["x-operation"]["url"], host)

    def _serving(self, url: str) -> list[Service]:
        """The sources that have this URL below one of their servers."""
        return [
            service for service in self.services.values() if service.description and service.description.serves(url)
        ]

    def workflows(self, wanted: str | None) -> list[Workflow]:
        own, name = self.entry.workflows, self.entry.root.span.source.name
        if wanted is not None and wanted not in own:
            hint = suggest(wanted, own) or f"it has {', '.join(own)}"
            raise DylogError(Diagnostic(f"{code(name)} has no workflow called {code(wanted)}", hint=hint))
        if not own:
            raise DylogError(f"{code(name)} has no workflow")
        return list(own.values()) if wanted is None else [own[wanted]]

    def all_workflows(self) -> list[Workflow]:
        return [workflow for document in self._documents.values() for workflow in document.workflows.values()]

    @cached_property
    def data_names(self) -> set[str]:
        """Of all inputs, declared or only read, and of all outputs and steps."""
        found: set[str] = set()
        for workflow in self.all_workflows():
            owners = [workflow.node, *workflow.steps.values()]
            found.update(workflow.steps, [name for owner in owners for name, _ in owner["outputs"].items()])
            found.update(workflow.inputs.names())
        for document in self._documents.values():
            for read in re.findall(r"\$inputs[.#/]+([\w.#/-]+)", document.root.span.source.text):
                found.update(re.findall(r"[\w-]+", read))
        return found

    @cached_property
    def keys(self) -> set[str]:
        """Each key in the documents, with the names of their parameters and workflows."""
        roots = [document.root for document in self._documents.values()]
        keys = {key for value in reachable(roots, _children) for key, _ in value.items()}
        named = {leaf.text for root in roots for key, leaf in root.walk() if key in ("name", "workflowId")}
        return keys | named

    def _document(self, root: Node, prefix: str) -> Document:
        if id(root) in self._documents:
            return self._documents[id(root)]
        self.findings.documents.append(root.span.source)
        for kind, span in embedded_secrets.in_requests(root):
            self.findings.secret(kind, span)
        document = self._documents[id(root)] = Document(root, check_document(root, self.findings, self._strict))
        for node in root["workflows"]:
            name = node["workflowId"].text
            document.workflows[name] = Workflow(name, prefix + name, node, document, self)
        own = [self._service(document, node, prefix) for node in root["sourceDescriptions"]]
        for service in filter(None, own):
            self._load(service)
        return document

    def _service(self, document: Document, node: Node, prefix: str) -> Service | None:
        """Two documents that name one description talk to one service, which is then None the second time."""
        written, url = node["name"].text, node["url"].text
        location = resolve_path(document.root.span.source.name, url) or url
        same = [other for other in self.services.values() if prefix and other.location == location]
        if same:
            document.services[written] = next((other for other in same if other.name == written), same[0])
            return None
        name = prefix + written if written in self.services else written
        kind: Json = node["type"].value or ("arazzo" if "arazzo" in url.rpartition("/")[2] else "openapi")
        service = document.services[written] = self.services[name] = Service(name, kind, node, location)
        return service

    def _load(self, service: Service) -> None:
        location = self._given.get(service.name) or self._on_disk(service)
        if location is not None and service.kind != "asyncapi":
            root = self.files.read(location, placed=service.kind == "arazzo")
            if not service.node["type"]:
                service.kind = "openapi"  # the file's name counts only where there is no file
            if root["arazzo"] or service.kind == "arazzo":
                service.kind = "arazzo"
                service.document = self._document(self.files.read(location, placed=True), f"{service.name}.")
            elif root["asyncapi"]:
                service.kind = "asyncapi"
            elif root["openapi"].text.startswith("3."):
                service.description = Description(root, TypeReaders(self.files))
            else:
                problem = f"{code(location)} is not an OpenAPI 3 description, so it is left unread"
                self.findings.warn("missing-source", problem, service.node["url"].span)
        elif service.kind != "asyncapi":
            why = "is not fetched" if is_url(service.location) else "is missing"
            effect = "its workflows are unknown" if service.kind == "arazzo" else "the analysis goes by source alone"
            problem = f"the description of {code(service.name)} {why}, so {effect}"
            hint = f"give it with `--source {service.name}=FILE`"
            self.findings.warn("missing-source", problem, service.node["url"].span, hint)

    def _on_disk(self, service: Service) -> str | None:
        """A URL under the same folder as the document's own `$self` names a file beside the document."""
        if not is_url(service.location):
            return service.location if os.path.isfile(service.location) else None
        root = next(d.root for d in self._documents.values() if d.root.span.source is service.node.span.source)
        home = urljoin(root["$self"].text, ".") if re.match(r"https?://[\w.:-]+/", root["$self"].text) else None
        if home is None or not service.location.startswith(home):
            return None
        path = resolve_path(root.span.source.name, service.location.removeprefix(home))
        return path if path and os.path.isfile(path) else None

    def resolve_name(self, what: str, name: str, known: Iterable[str], node: Node) -> str | None:
        """The name as it is declared. One that differs only in case is plainly meant."""
        if name in known:
            return name
        alike = [other for other in known if other.casefold() == name.casefold()]
        if len(alike) != 1:
            return None
        problem = f"there is no {what} {code(name)}, but there is {code(alike[0])}"
        self.findings.warn("unknown-name", problem, node.find(name), "names are case-sensitive")
        return alike[0]

    def require(self, what: str, name: str, known: Iterable[str], node: Node) -> str:
        found = self.resolve_name(what, name, known, node)
        if found is None:
            raise import_error(
                "unknown-name", f"there is no {what} {code(name)}", node.find(name), suggest(name, known)
            )
        return found

    def source(self, document: Document, name: str, node: Node) -> Service:
        return document.services[self.require("source", name, document.services, node)]

    def component(self, document: Document, node: Node, kind: str) -> Node:
        """What a reusable object stands for. Any other object stands for itself."""
        reference, table = node["reference"], document.root["components"][kind]
        if not reference:
            return node
        known = [f"$components.{kind}.{name}" for name, _ in table.items()]
        return table[self.require("component", reference.text, known, reference).removeprefix(f"$components.{kind}.")]

    def workflow(self, document: Document, node: Node) -> Workflow | Service:
        """The workflow that a `workflowId` names, or the source that holds it if that could not be read."""
        name = node.text
        if match := re.fullmatch(r"\$sourceDescriptions\.([^.]+)\.(?:workflows\.)?(.+)", name):
            service, name = self.source(document, match[1], node), match[2]
            if service.document is None:
                return service
            document = service.document
        return document.workflows[self.require("workflow", name.removeprefix("$workflows."), document.workflows, node)]

    def operations(self, document: Document, step: Node) -> list[tuple[Service, Operation]]:
        """What a step calls. There are several where the document does not say which party it means."""
        if not (url := step["x-operation"]["url"]):
            return self._declared_operations(document, step)
        problem = "dylog does not call the URL of an `x-operation`, so this workflow can be verified but not run"
        self.findings.warn("unsupported", problem, url.key)
        called = [(party, Operation("x-operation", path="/", gaps=[problem])) for party in self._parties_at(step)]
        names_one_too = step["operationId"] or step["operationPath"] or step["channelPath"]
        return [*self._declared_operations(document, step), *called] if names_one_too else called

    def _parties_at(self, step: Node) -> list[Service]:
        """Who may be behind the URL of an `x-operation`: a party of its own, and any source on the same host."""
        url = step["x-operation"]["url"].text
        if serving := self._serving(url):
            return serving
        if (host := host_of(url)) is None:
            return [service for service in self.services.values() if service.kind != "arazzo"]
        sharing = [s for s in self.services.values() if s.may_be_at(host)]
        return [*sharing, self._url_parties[host]]

    def _declared_operations(self, document: Document, step: Node) -> list[tuple[Service, Operation]]:
        node = step["operationId"] or step["operationPath"] or step["channelPath"] or step["x-operation"]
        services = [service for service in document.services.values() if service.kind != "arazzo"]
        name = node.text if step["x-operation"].value is not node.value else "x-operation"
        qualified = re.match(r"\{?\$sourceDescriptions\.([^.#}]+)(?:(?:\.url)?\}?(?=#)|\.)", name)
        if qualified:
            services, name = [self.source(document, qualified[1], node)], name[qualified.end() :]
        elif name.partition(".")[0] in document.services and not any(self._declares(s, name) for s in services):
            problem = f"{code(name)} lacks `$sourceDescriptions.` at its start"
            self.findings.warn("expression", problem, node.span)
            services, name = [document.services[name.partition(".")[0]]], name.partition(".")[2]
        if not services:
            raise import_error("unknown-name", "this document names no API that could have this operation", node.span)
        by_path = "#" in name and not step["operationId"]
        if by_path and (file := name.partition("#")[0]):
            services = [s for s in services if file in (s.local_name, s.node["url"].text)] or services
        elif not by_path and "$" not in name:
            has = [s for s in services if not s.description or name.casefold() in map(str.casefold, s.description.ids)]
            exact = [s for s in has if not s.description or self._declares(s, name)]
            services = exact if any(s.description for s in exact) else has or services
        return [(s, self._at_path(s, name, node) if by_path else self._with_id(s, name, node)) for s in services]

    def _declares(self, service: Service, name: str) -> bool:
        return service.description is not None and name in service.description.ids

    def _with_id(self, service: Service, name: str, node: Node) -> Operation:
        if service.description is None:
            return Operation(name)
        ids = service.description.ids
        if found := self.resolve_name("operation", name, ids, node):
            return service.description.operation(*ids[found])
        problem = f"{code(service.name)} has no operation {code(name)}"
        self.findings.warn("unknown-name", problem, node.find(name), suggest(name, ids))
        return Operation(name, gaps=[problem])

    def _at_path(self, service: Service, written: str, node: Node) -> Operation:
        keys = pointer(unquote(written.partition("#")[2])) or ()
        path, method = (*keys[1:3], "", "")[:2]
        method = keys[3] if method == "additionalOperations" and keys[3:] else method
        name = f"{method.upper()} {path}".strip() or written
        if service.description is None:
            return Operation(name, path=path or written)
        methods = service.description.paths.get(path, {}) if keys[:1] == ("paths",) else {}
        if not method and len(methods) == 1:
            method = next(iter(methods))
            self.findings.warn("expression", "this names a path, not an operation", node.span, f"add `/{method}`")
        if method in methods:
            return service.description.operation(path, method)
        problem = f"{code(service.name)} has no operation {code(name)}"
        hint = f"the path has {either(map(code, methods))}" if methods else suggest(path, service.description.paths)
        self.findings.warn("unknown-name", problem, node.span, hint)
        return Operation(name, gaps=[problem])


def _children(node: Node) -> list[Node]:
    return [*node, *[child for _, child in node.items()]]


def _url_party_key(step: Node) -> str:
    """Steps that call one host call one party. Where only a run can tell the host, the step names the party."""
    return host_of(step["x-operation"]["url"].text) or f"{step['stepId'].text}.url"
