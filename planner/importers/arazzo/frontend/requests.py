"""Builds a step's HTTP request, as an expression of the IR, from its parameters, its body and its operation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from planner.importers.arazzo.document.catalog import Service
from planner.importers.arazzo.document.input_schema import SchemaNode
from planner.importers.arazzo.frontend.foreign_notations import is_expression
from planner.importers.arazzo.frontend.runtime_expressions import Scope
from planner.importers.arazzo.frontend.templates import joined, json_template, quoted, split_query
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.binding import KEY_CELL
from planner.importers.arazzo.ir.expr import NOTHING, Expr, apply, constant
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS
from planner.importers.openapi.description import FORM, IDEMPOTENT_METHODS, KEY_HEADER, Operation, Parameter, body_kind
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.parameter_styles import SEQUENCES
from planner.importers.openapi.pointers import Path, pointer
from planner.language.messages import code, suggest
from planner.model.diagnostics import Span

_LOCATIONS = ("path", "query", "querystring", "header", "cookie")
_IN_BODY = ("body", "formData")  # Swagger 2 had these, and Arazzo has not
_WHOLE_BODY = ("body", "requestbody", "payload")


class StepParameter(NamedTuple):
    """A parameter as the workflow gives it. `inherited` is set for one of the workflow's own."""

    name: str
    location: str
    value: Node
    node: Node
    inherited: bool = False


Destination = tuple[str, str]
"""Where a parameter ends up: its name there, and its location."""


@dataclass
class Request:
    """`wire` has the target, headers and body to send, and `view` is what `$request` reads.

    `obstacles` say why it cannot be sent, and `approximations` why more may flow through it than really does.
    `expressions` has the runtime expressions in it, by their places.
    """

    wire: Expr = NOTHING
    view: Expr = NOTHING
    repeatable: bool = False
    obstacles: list[str] = field(default_factory=list)
    approximations: list[str] = field(default_factory=list)
    expressions: dict[Span, Expr] = field(default_factory=dict)


def parameters(
    scope: Scope, own: Node, inherited: Node | None, destination_of: Callable[[StepParameter], Destination]
) -> list[StepParameter]:
    """A step's own parameter overrides the workflow's that goes to the same place."""
    found: dict[Destination, StepParameter] = {}
    for nodes in (inherited or (), own):
        level: dict[Destination, StepParameter] = {}
        for node in nodes:
            whole = scope.workflow.catalog.component(scope.workflow.document, node, "parameters")
            name, location = whole["name"].text, whole["in"].text
            place = node["reference"] or node["name"]
            written = StepParameter(name, location, node["value"] or whole["value"], place, nodes is not own)
            first = level.setdefault(destination_of(written), written)
            if first.value.value != written.value.value:
                problem = f"the parameter {code(name)} is given twice, so one of its values would be lost"
                scope.findings.error("parameter", problem, place.span, "to send several values, give one list")
        found |= level
    return list(found.values())


class RequestReader:
    def __init__(
        self, scope: Scope, service: Service, operation: Operation, fields_of: Callable[[Path], list[str] | None]
    ) -> None:
        assert scope.step is not None
        self.step, self.service, self.operation, self.fields_of = scope.step, service, operation, fields_of
        self.request = Request()
        self.scope = replace(scope, parsed=self.request.expressions)
        self.given: dict[Parameter, Expr] = {}

    def read(self) -> Request:
        operation, request = self.operation, self.request
        self._note_gaps()
        shared = self.scope.workflow.node["parameters"]
        written = parameters(self.scope, self.step["parameters"], shared, self._destination)
        for parameter in written:
            self._add(parameter)
        self._add_credentials()
        self._add_key()
        self._note_missing()
        media_type, payload, body = self._body([each for each in written if each.location in _IN_BODY])
        has_type = bool(self.step["requestBody"]["contentType"])
        target = apply(
            "target", v.record(self._styled("path")), self._list("&", "query", "querystring"), data=[operation.path]
        )
        headers = {"Content-Type": constant(media_type)} if body != NOTHING and not self._has("content-type") else {}
        headers |= self._headers()
        wire = {
            "target": target,
            "headers": v.record(headers),
            "body": body,
            "beside": self._read_by_other_runners(written),
        }
        request.wire = v.record({name: part for name, part in wire.items() if part.parts or part.data})
        request.repeatable = operation.method in IDEMPOTENT_METHODS or any(map(self._is_key, self.given))
        url = apply("join", Expr("server", (self.service.name, operation.server)), target)
        view = {where: v.record(self._values(where)) for where in ("path", "query")}
        stated = {name.lower(): value for name, value in headers.items() if name != "Content-Type" or has_type}
        view["header"] = v.record(stated | self._values("header"))
        if self._values("cookie"):
            view["header"] = v.replace(view["header"], ("cookie",), headers["Cookie"], self.fields_of)
        if self._values("querystring"):
            view["query"] = apply("fields", target.parts[1])
        unknown = f"line {self.step.span.line}: it is not known what request this step makes"
        for name, _, value, *_ in [each for each in written if not each.location and not operation.method]:
            for where, key in (("path", name), ("header", name.lower())):
                maybe = v.opaque(unknown, v.pick(view[where], (key,)), self.scope.value(value))
                view[where] = v.replace(view[where], (key,), maybe, self.fields_of)
        method = constant(operation.method) if operation.method else v.opaque(unknown)
        # A runner adds headers of its own, and some fill in parameters and bodies from the description's examples.
        problem = "this step does not set a part of `$request` that is read, and runners differ on what that holds"
        unset = v.opaque(f"line {self.step.span.line}: {problem}", *request.wire.reads())
        view = {where: apply("overlay", unset, part) if part.op == "object" else part for where, part in view.items()}
        view["body"] = unset if payload == NOTHING else payload
        request.view = v.record(view | {"url": url, "method": method})
        return request

    def _obstacle(self, rule: str, problem: str, node: Node, hint: str | None = None) -> None:
        self.scope.findings.warn(rule, problem, node.span, hint)
        self.request.obstacles.append(f"line {node.span.line}: {problem}")

    def _note_gaps(self) -> None:
        step, service = self.step, self.service
        if service.kind == "asyncapi" or step["action"] or step["channelPath"]:
            hint = "any verdict that this touches is `unknown`"
            self._obstacle("unsupported", "AsyncAPI is not supported", step["stepId"], hint)
            self.request.approximations += self.request.obstacles
        elif service.description is None and not self.operation.gaps:
            hint = f"give it with `--source {service.name}=FILE`"
            self.request.obstacles.append(f"there is no description of {code(service.name)}; {hint}")
        elif not self.operation.method:
            self.request.obstacles += [f"line {step.span.line}: {gap}" for gap in self.operation.gaps]
        else:
            for gap in self.operation.gaps:
                self.scope.findings.warn("unknown-name", f"in the description of this step, {gap}", step["stepId"].span)

    def _declared(self, name: str, location: str) -> Parameter | None:
        for parameter in self.operation.parameters:
            same = parameter.name.lower() == name.lower() if parameter.location == "header" else parameter.name == name
            if same and location in ("", parameter.location):
                return parameter
        return (
            Parameter.plain(name, "path")
            if location in ("", "path") and name in self.operation.path_variables
            else None
        )

    def _destination(self, written: StepParameter) -> Destination:
        name, location, *_ = self._parameter(written)
        return name.lower() if location == "header" else name, location

    def _parameter(self, written: StepParameter) -> Parameter:
        default = written.location if written.location not in ("", "channel") else "query"
        undeclared = Parameter.credential if self._is_credential(written.name) else Parameter.plain
        return self._declared(written.name, written.location) or undeclared(written.name, default)

    def _add(self, written: StepParameter) -> None:
        name, location, known = written.name, written.location, bool(self.operation.method)
        parameter = self._declared(name, location)
        if parameter is None and known and written.inherited and location == "path":
            return
        if parameter is None and not location:
            self._obstacle("parameter", f"nothing says where the parameter {code(name)} goes", written.node)
        elif parameter is None and known and location in ("path", "query", "cookie") and not self._is_credential(name):
            others = [other.name for other in self.operation.parameters if other.location == location]
            hint = suggest(name, others) or f"it has {', '.join(map(code, others)) or 'none'}"
            problem = f"{code(self.operation.name)} has no {location} parameter {code(name)}"
            if not written.inherited:
                self.scope.findings.warn("parameter", problem, written.node.span, hint)
        parameter = self._parameter(written)
        if not parameter.can_be_set:
            self._obstacle("parameter", f"a workflow cannot set a header called {code(name)}", written.node)
        if parameter.location not in _LOCATIONS and location not in _IN_BODY:
            self._obstacle("parameter", f"nothing says where the parameter {code(name)} goes", written.node)
            parameter = Parameter.plain(name, "query")  # so that a proof still follows it
        self.given[parameter] = self._value(parameter, written.value)

    def _value(self, parameter: Parameter, node: Node) -> Expr:
        """In a whole query string, an embedded value is escaped for the media type of that string."""
        if parameter.location != "querystring" or not isinstance(node.value, str) or is_expression(node.value.strip()):
            return self.scope.value(node)
        pieces = self.scope.pieces(node.value, node)
        if parameter.style == "json":
            return quoted(pieces)
        return joined(pieces, None if parameter.style == "text" else "url")

    def _is_credential(self, name: str) -> bool:
        return any(scheme.field == name for group in self.operation.security for scheme in group)

    def _has(self, name: str, location: str = "header") -> bool:
        return any(p.name.lower() == name.lower() and p.location == location for p in self.given)

    def _add_credentials(self) -> None:
        """Each group of schemes is sent if all its credentials are given. What the step sets itself is left alone."""
        groups = [[s for s in group if not self._has(s.field, s.location)] for group in self.operation.security]
        found: dict[Parameter, list[Expr]] = {}
        for group in groups if all(groups) else ():
            reads = [Expr("input", (CREDENTIALS, self.service.name, scheme.name)) for scheme in group]
            for scheme, read in zip(group, reads, strict=True):
                value = apply("credential", read, *[other for other in reads if other != read], data=[scheme.prefix])
                found.setdefault(Parameter.credential(scheme.field, scheme.location), []).append(value)
        self.given |= {p: values[0] if len(values) == 1 else apply("default", *values) for p, values in found.items()}

    def _is_key(self, parameter: Parameter) -> bool:
        """Only a server that declares the header can be trusted to act on it."""
        declared = parameter in self.operation.parameters
        return declared and parameter.location == "header" and bool(KEY_HEADER.fullmatch(parameter.name))

    def _add_key(self) -> None:
        for parameter in filter(self._is_key, self.operation.parameters):
            self.given.setdefault(parameter, v.cell(KEY_CELL))

    def _note_missing(self) -> None:
        name, place = code(self.operation.name), self.step["stepId"]
        for variable in self.operation.path_variables if self.operation.method else ():
            if not self._has(variable, "path"):
                self._obstacle("parameter", f"{name} needs the path parameter {code(variable)}", place)
        for parameter in self.operation.parameters:
            if (
                parameter.required
                and parameter.location != "path"
                and not self._has(parameter.name, parameter.location)
            ):
                problem = f"{name} needs the {parameter.location} parameter {code(parameter.name)}"
                self.scope.findings.warn("parameter", problem, place.span)

    def _values(self, location: str) -> dict[str, Expr]:
        found = {p.name: value for p, value in self.given.items() if p.location == location}
        return {name.lower(): value for name, value in found.items()} if location == "header" else found

    def _styled(self, location: str) -> dict[str, Expr]:
        return {
            p.name: apply("querystring", value, data=p.style_args[2:])
            if location == "querystring"
            else apply("styled", value, data=p.style_args)
            for p, value in self.given.items()
            if p.location == location
        }

    def _headers(self) -> dict[str, Expr]:
        """A `Cookie` header that the step sets shares its line with the cookie parameters."""
        headers, cookies = self._styled("header"), list(self._styled("cookie").values())
        if cookies:
            own = [headers.pop(name) for name in list(headers) if name.lower() == "cookie"]
            headers["Cookie"] = apply("list", *own, *cookies, data=["; "])
        return headers

    def _list(self, separator: str, *locations: str) -> Expr:
        parts = [part for location in locations for part in self._styled(location).values()]
        return apply("list", *parts, data=[separator]) if parts else NOTHING

    def _read_by_other_runners(self, written: list[StepParameter]) -> Expr:
        """What another runner may send because of an extension, or of a field that dylog takes as plain text."""
        found = [self.scope.value(self.step["correlationId"])] if self.step["correlationId"] else []
        for key in ("x-operation", "x-security"):
            if reads := self.scope.value(self.step[key]).reads():
                problem = f"{code(key)} reads the workflow's data, and dylog does not know what it sends"
                self._approximate(problem, self.step[key].key)
                found += reads
        body = self.step["requestBody"]
        plain = [
            (node.text, node) for node in (body["contentType"], *[each["target"] for each in body["replacements"]])
        ]
        for text, node in [*plain, *[(parameter.name, parameter.node) for parameter in written]]:
            if self.scope.may_be_evaluated(text):
                self._approximate(f"runners differ on whether they evaluate {code(text)} here", node.span)
                found += self.scope.query(text, node).reads()
        return apply("array", *found)

    def _approximate(self, problem: str, span: Span) -> None:
        self.scope.findings.warn("unsupported", problem, span, "any verdict that this touches is `unknown`")
        self.request.approximations.append(f"line {span.line}: {problem}")

    def _body(self, in_body: list[StepParameter]) -> tuple[str, Expr, Expr]:
        """The media type, the payload as a value, and the payload as it is sent."""
        node = self.step["requestBody"]
        is_form = not self.operation.content and any(each.location == "formData" for each in in_body)
        media_type = node["contentType"].text or (FORM if is_form else self.operation.media_type)
        kind = body_kind(media_type)
        payload, is_text = self._payload(node["payload"], kind)
        given = {each.name: self.given[self._parameter(each)] for each in in_body}
        if len(given) == len(in_body) == 1 and not node["payload"] and self._is_whole_body(in_body[0]):
            payload, is_text = self._payload(in_body[0].value, kind)
        elif in_body and self._are_fields(in_body, payload, kind):
            payload = v.record(dict(zip(payload.data, payload.parts, strict=True)) | given)
        elif in_body:
            problem = (
                f"it is not plain where in the body {code(in_body[0].name)} goes, so this can be proved but not run"
            )
            self._obstacle("parameter", problem, in_body[0].node, "put the value in `requestBody`")
            stray = [self.given[self._parameter(each)] for each in in_body]
            stray += [self.scope.value(each["value"]) for each in node["replacements"]]
            unknown = v.opaque(f"line {self.step.span.line}: {problem}", payload, *stray)
            return media_type, unknown, apply("default", v.record(given), payload, *stray)
        for replacement in node["replacements"]:
            payload = self._replace(payload, replacement, "xpath" if kind == "xml" else "jsonpointer", is_text)
        if kind in ("xml", "text") and payload.op in ("object", "array"):
            self._obstacle("unsupported", f"a payload of type {code(media_type)} must be written as a string", node)
        how = self.operation.encoding(kind)
        return media_type, payload, payload if is_text or payload == NOTHING else apply("body", payload, data=how)

    def _is_whole_body(self, written: StepParameter) -> bool:
        """In Swagger 2, the one parameter `in: body` is the body, and its name means nothing."""
        declared, value = self.operation.request_type, self.given[self._parameter(written)]
        if written.location != "body" or written.name in declared.fields:
            return False
        if written.name.lower() in _WHOLE_BODY or declared.kind in ("list", "text"):
            return True
        return bool(declared.fields) and self._type_of(value) == {"object"}

    def _are_fields(self, written: list[StepParameter], payload: Expr, kind: str) -> bool:
        """Whether each parameter can only be a further field of an object that is the body."""
        operation, names = self.operation, [each.name for each in written]
        declared = operation.request_body.at
        has_room = payload.op in ("absent", "object") and len({*names, *payload.data}) == len((*names, *payload.data))
        takes_body = bool(operation.content) or operation.method not in ("GET", "HEAD", "DELETE")
        takes_object = kind in ("json", "url", "multipart") and operation.request_type.kind in ("any", "record", "map")
        undeclared = [name for name in names if not declared((name,)).is_described]
        may_be_path = any(re.search(r"[./\[]", name) or name.lower() in _WHOLE_BODY for name in undeclared)
        types = self._type_of(self.given[self._parameter(written[0])])
        is_alone = len(written) == 1 and written[0].location == "body" and payload == NOTHING
        may_be_whole = is_alone and bool(undeclared) and (not types or bool(types & {"object", "array"}))
        return has_room and takes_body and takes_object and not may_be_path and not may_be_whole

    def _type_of(self, value: Expr) -> set[str]:
        """As JSON Schema names them, but any constant counts as a `string`. It is empty if the type is not known."""
        if value.op in ("object", "array"):
            return {value.op}
        if value.op != "input":
            return {"string"} if value.op in ("text", "json", "join", "string") else set()
        declared = self.scope.workflow.inputs
        for key in value.data:
            declared = declared.fields.get(key, SchemaNode())
        return set(declared.types)

    def _payload(self, node: Node, kind: str) -> tuple[Expr, bool]:
        """Also whether the payload is already the text to send."""
        if not isinstance(node.value, str) or is_expression(node.value.strip()):
            return self.scope.value(node), False
        pieces = self.scope.pieces(node.value, node)
        if kind in SEQUENCES:
            return quoted(pieces), True
        if kind != "json":
            return joined(pieces, kind if kind in ("url", "xml") else None), True
        if (parsed := json_template(pieces)) is not None:
            return parsed, False
        text = quoted(pieces)
        if not text.has("opaque"):
            self.scope.findings.warn("expression", "this payload is not JSON; it is sent as it is written", node.span)
        return text, True

    def _replace(self, payload: Expr, node: Node, default: str, is_text: bool) -> Expr:
        target, language, value = node["target"], node["targetSelectorType"], self.scope.value(node["value"])
        kind = language["type"].text or language.text or default
        query = split_query(target.text) if kind == "jsonpath" else None
        path = pointer(target.text) if kind == "jsonpointer" else None
        if query and query[1] == "$" and _acts_as_pointer(target.text, query[0], payload):
            path = query[0]
        if path is not None and not is_text:
            return v.replace(payload, path, value, self.fields_of)
        if query and not is_text:
            return apply("replace all", payload, self.scope.query(target.text, target), value)
        if kind == "xpath" or is_text:
            problem = "XPath is not supported" if kind == "xpath" else "replacing a part of plain text is not supported"
            return self.scope.warn_opaque("unsupported", problem, target, [payload, value])
        return self.scope.warn_opaque("expression", f"this is not valid as `{kind}`", target, [payload, value])


def _acts_as_pointer(query: str, keys: Path, payload: Expr) -> bool:
    """Unlike a pointer, JSONPath tells the index `[0]` from the name `['0']`, and neither finds the other."""
    return all(
        v.pick(payload, keys[:i]).op == "array" and not re.search(rf"['\"]{key}['\"]", query)
        for i, key in enumerate(keys)
        if v.is_position(key)
    )
