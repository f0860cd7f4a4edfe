"""Parses runtime expressions (`$inputs.card`), templates and selectors to expressions of the IR.

Text that cannot be parsed, or that runners read in different ways, becomes an opaque expression over all that it may
read. So the result over-approximates what any runner sends.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote as percent_encoded

from planner.importers.arazzo.document.catalog import Workflow
from planner.importers.arazzo.document.input_schema import SchemaNode
from planner.importers.arazzo.document.schema_check import is_selector_object
from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.arazzo.frontend.foreign_notations import (
    ROOTS,
    SELECTS,
    UNBRACED,
    is_expression,
    mention,
    steps_named_in,
)
from planner.importers.arazzo.frontend.templates import joined, quoted, split_query
from planner.importers.arazzo.ir import expr as v
from planner.importers.arazzo.ir.expr import NOTHING, REQUEST, RESPONSE, Expr, apply, cell, constant, pick
from planner.importers.openapi.description import Operation
from planner.importers.openapi.located_yaml import Node
from planner.importers.openapi.pointers import ABSENT, Path, is_index, pointer
from planner.importers.openapi.schema_types import SchemaType
from planner.language.messages import closest, code, suggest
from planner.model.diagnostics import Span
from planner.model.graphs import reachable

LAST_OUTPUTS = "$outputs"
_START = re.compile(r"\$([A-Za-z]+)(?=$|[.#\[])")
_ACCESS = re.compile(r"((?:\.[^.\[\]#\s{}$/]+|\[[0-9]+\])*)(?:#([^{}]*))?")
_EMBEDDED = re.compile(r"\{\s*(\$[^{}\n]*?)\s*\}")
_LENGTH = re.compile(r"([\w-]*)\.length(?![\w.\[(-])")
_COUNT_IN_KEY = re.compile(r"\.length$|^length-[0-9]")
_OPERATOR = re.compile(r"""[%*|()\[\]?+,;!=<>&\s'"]""")


class Arguments(NamedTuple):
    """What `$inputs` means in a workflow. If `inherits`, any other name is an input of the whole run."""

    values: tuple[tuple[str, Expr], ...] = ()
    inherits: bool = True

    def readable(self) -> list[Expr]:
        given = [value for _, value in self.values]
        return [*given, v.INPUTS] if self.inherits else given


def cell_name(workflow: Workflow, *names: str) -> str:
    """The name of a cell that belongs to a workflow. No id can make it the name of another cell."""
    return " ".join(["of", *[percent_encoded(name, "$") for name in (workflow.key, *names)]])


def _join_dotted_name(keys: Path, known: Collection[str]) -> Path:
    """A name may hold dots, so the first key is the longest run of them that is known."""
    count = next((n for n in range(len(keys), 1, -1) if ".".join(keys[:n]) in known), 1)
    return (".".join(keys[:count]), *keys[count:]) if keys else ()


def _declared_names(text: str, declared: SchemaNode) -> tuple[Path, str] | None:
    """The declared names that `.a.b…` starts with, and the rest. A name may hold any sign, as `page[size]` does.

    None if such a name could as well be a path into another input.
    """
    names = [name for name in declared.fields if text.startswith(f".{name}") and text[len(name) + 1 :][:1] in ".#["]
    if not (name := max(names, key=len, default="")):
        return (), text
    rivals = [declared.fields[other] for other in names if other != name]
    if any(not rival.types or rival.types & {"object", "array"} for rival in rivals):
        return ((), text) if re.fullmatch(r"[\w.-]+", name) else None
    inner = _declared_names(text[len(name) + 1 :], declared.fields[name])
    return inner and ((name, *inner[0]), inner[1])


@dataclass(frozen=True)
class Scope:
    """Where an expression stands. `callee` is the workflow that the step calls. `parsed` gathers the expressions."""

    workflow: Workflow
    arguments: Arguments
    step: Node | None = None
    callee: Workflow | None = None
    callee_transfers: bool = False  # it has a `goto` to another workflow
    parsed: dict[Span, Expr] = field(default_factory=dict, compare=False)

    @property
    def findings(self) -> FindingCollector:
        return self.workflow.catalog.findings

    def value(self, node: Node) -> Expr:
        if is_selector_object(node):
            return self.select(self.expression(node["context"].text, node["context"]), node["selector"], node["type"])
        if isinstance(node.value, dict):
            return self.mapping(node)
        if isinstance(node.value, list):
            return apply("array", *map(self.value, node))
        if isinstance(node.value, str):
            return self.string(node.value, node)
        return constant(node.value) if node else NOTHING

    def output(self, node: Node) -> Expr:
        """An output has to be an expression, so a runner may take for a path what elsewhere would be text."""
        found = self.value(node)
        if isinstance(node.value, str) and v.is_constant(found) and not is_expression(node.value.strip()):
            return self._foreign(node.value, node.value, node) if SELECTS.match(node.value) else found
        return found

    def mapping(self, node: Node) -> Expr:
        found = v.record({key: self.value(child) for key, child in node.items()})
        if isinstance(node["$ref"].value, str):
            problem = "some runners put what a `$ref` leads to in its place, and others send it as it is"
            hint = "write the value out or, if it is meant as it is, make it an input's `default`"
            return self.warn_opaque("expression", problem, node["$ref"], [found, *self.all_readable("")], hint=hint)
        meant = [(key, child) for key, child in node.items() if self.may_be_evaluated(key)]
        if not meant:
            return found
        key, child = meant[0]
        problem = f"{code(key)} stands in a key, where no expression is read"
        parts = [self.expression(f"${match[1]}", child) for key, child in meant for match in UNBRACED.finditer(key)]
        parts += [read for key, _ in meant if self._mention(key) for read in self.all_readable(key)]
        return self.warn_opaque(
            "expression", problem, child, [found, *parts], hint="in YAML, `{$…}` needs quotes around it"
        )

    def may_be_evaluated(self, text: str) -> bool:
        """Whether some runner could find an expression in a text that dylog takes as it is, such as a name."""
        return bool(UNBRACED.search(text) or self._mention(text))

    def _mention(self, text: str, paths: bool = False) -> str | None:
        return mention(text, self.workflow.catalog, paths)

    def _foreign(self, written: str, text: str, node: Node) -> Expr:
        problem = f"{code(written)} is no runtime expression, and runners differ on what it gives"
        hint = "if it is meant as text, make it an input's `default`"
        named = [self.expression(f"${match[1]}", node) for match in UNBRACED.finditer(text)]
        return self.warn_opaque("expression", problem, node, [*self.all_readable(text), *named], written, hint)

    def string(self, text: str, node: Node, escape: str | None = None) -> Expr:
        return self.expression(text.strip(), node) if is_expression(text.strip()) else self.template(text, node, escape)

    def pieces(self, text: str, node: Node, is_query: bool = False) -> list[str | Expr]:
        """A string's own text, with the expressions in braces between."""
        found: list[str | Expr] = []
        end = 0
        for match in _EMBEDDED.finditer(text):
            if is_expression(match[1]):
                found += [self.literal(text[end : match.start()], node, is_query), self.expression(match[1], node)]
                end = match.end()
        return [piece for piece in (*found, self.literal(text[end:], node, is_query)) if piece]

    def literal(self, text: str, node: Node, is_query: bool) -> str | Expr:
        if foreign := self._mention(text, paths=not is_query):
            return self._foreign(foreign, text, node)
        meant = list(UNBRACED.finditer(text))
        if not meant:
            return text
        problem = f"{code(meant[0][0])} stands inside text but not as `{{$…}}`, and runners differ on what that sends"
        parts = [self.expression(f"${match[1]}", node) for match in meant]
        return self.warn_opaque(
            "expression", problem, node, parts, meant[0][0], f"write {code('{$' + meant[0][1] + '}')}"
        )

    def template(self, text: str, node: Node, escape: str | None = None) -> Expr:
        return joined(self.pieces(text, node), escape)

    def warn_opaque(
        self, rule: str, problem: str, node: Node, parts: list[Expr], at: str = "", hint: str | None = None
    ) -> Expr:
        span = node.find(at) if at else node.span
        self.findings.warn(rule, problem, span, hint or "any verdict that this touches is `unknown`")
        # With its place, it differs from another on the same line, whose value may differ too.
        return v.opaque(f"line {span.line}: {problem}", constant(span.start), *parts)

    def select(self, context: Expr, selector: Node, language: Node) -> Expr:
        kind = language["type"].text or language.text
        if kind == "jsonpath" and (counted := self.counting_query(context, selector)):
            return counted
        if (
            kind == "jsonpointer"
            and not self.may_be_evaluated(selector.text)
            and (path := pointer(selector.text)) is not None
        ):
            return pick(context, path)
        if kind == "jsonpath" and not _EMBEDDED.search(selector.text) and (parsed := split_query(selector.text)):
            path, rest = parsed
            return apply("select", pick(context, path), constant(rest)) if rest != "$" else pick(context, path)
        query = self.query(selector.text, selector)
        if kind == "jsonpath" and not v.is_constant(query):
            return apply("select", context, query)
        if kind == "xpath":
            return self.warn_opaque("unsupported", "XPath is not supported", selector, [context, query])
        return self.warn_opaque("expression", f"this is not valid as `{kind}`", selector, [context, query])

    def query(self, text: str, node: Node) -> Expr:
        return quoted(self.pieces(text, node, is_query=True), is_query=True)

    def expression(self, text: str, node: Node, in_condition: bool = False) -> Expr:
        start = _START.match(text)
        split = self._leading_names(text, start.end()) if start else None
        access = _ACCESS.fullmatch(split[1]) if split else None
        path = pointer(access[2] or "") if access else None
        found = None
        if start and split and access and path is not None:
            keys = (*split[0], *re.findall(r"[^.\[\]]+", access[1]))
            is_measured = keys[-1:] == ("length",) and len(keys) > 1 and "length" not in self.workflow.catalog.keys
            is_plain = not any(self._is_more_than_a_name(key, start[1]) for key in (*keys, *path))
            if is_plain and (not is_measured or in_condition or start[1] in ("response", "message")):
                found = self._read(_Reference(self, node, text, path, in_condition), start[1], keys)
        if found is None:
            near = closest(start[1], ROOTS) if start and start[1] not in ROOTS else None
            hint = f"did you mean `${near}`?" if near else "if it is meant as text, make it an input's `default`"
            parts = [cell(RESPONSE)] if text.startswith(("$response", "$message")) else self.all_readable(text)
            inside = [match[1] for match in UNBRACED.finditer(text) if match[0] != text]
            if text.startswith("$request"):
                parts += [cell(REQUEST, "url"), cell(REQUEST, "header"), cell(REQUEST, "body")]
            if start and self.may_be_evaluated(text[start.end() :]):
                parts += self.all_readable(text)
            parts += [self.expression(f"${other}", node) for other in inside]
            return self.warn_opaque("expression", f"{code(text)} is not a runtime expression", node, parts, text, hint)
        self.parsed[node.find(text)] = found
        return found

    def _leading_names(self, text: str, root_end: int) -> tuple[Path, str] | None:
        """The keys after an expression's root that only a schema of inputs can delimit, and the text that is left."""
        match = re.match(r"\$(?:workflows\.([\w-]+)\.)?inputs(?=\.)", text)
        owner = self.workflow.document.workflows.get(match[1]) if match and match[1] else self.workflow
        if match is None or owner is None or self.may_be_evaluated(text[match.end() :]):
            return (), text[root_end:]
        given = {name: SchemaNode() for name, _ in self.arguments.values if owner is self.workflow}
        found = _declared_names(text[match.end() :], SchemaNode(given | owner.inputs.fields))
        return found and ((match[1], "inputs", *found[0]) if match[1] else found[0], found[1])

    def _read(self, reference: _Reference, root: str, keys: Path) -> Expr | None:
        """Unless a schema has a field of that name, `length` counts, and a condition's `a?.b` or `a+1` is no name."""
        path, node = reference.pointer, reference.node
        is_odd = any(_OPERATOR.search(key) or _COUNT_IN_KEY.search(key) for key in (*keys, *path))
        is_odd = is_odd and reference.in_condition and root in ("response", "message", "steps")
        if not (is_odd or (*keys, *path)[-1:] == ("length",)) or self._names_a_field(root, keys, path):
            return reference.read(root, keys)
        outer = None if is_odd else replace(reference, pointer=path[:-1]).read(root, keys if path else keys[:-1])
        if outer is None:
            return None
        problem = "`length` is JavaScript: dylog counts with it, but to another runner it may be a field"
        hint = "a `jsonpath` criterion can count, as `$[?length($.items) > 0]` does"
        self.findings.warn("expression", problem, node.find("length"), hint)
        return apply("length", outer)

    def _names_a_field(self, root: str, keys: Path, path: Path) -> bool:
        """Whether the last key is the name of a header, an input or an output, or of a field that a schema has."""
        if root == "inputs":
            outer = self.workflow.inputs
            for key in (*keys, *path)[:-1]:
                outer = outer.fields.get(key, SchemaNode())
            is_object = outer is self.workflow.inputs or bool(outer.fields) or "object" in outer.types
            return is_object or bool(path and not outer.types)
        if root == "steps" and keys and (step := self.workflow.steps.get(keys[0])):
            name, *inside = (*keys[2 if keys[1:2] == ("outputs",) else 1 :], *path) or ("",)
            body = re.fullmatch(r"\$response\.body([.#].*)?", step["outputs"][name].text)
            around = re.findall(r"[^.#/\[\]]+", body[1] or "") if body else []
            return not inside or bool(body and self.describes(step, (*around, *inside)))
        if root in ("response", "message") and keys[:1] in (("body",), ("payload",)):
            return self.describes(self.step, (*keys[1:], *path))
        before = (root, *keys, *path)[-2]
        return before in ("header", "query", "path", "inputs", "outputs", "parameters") or root == "request"

    def _operations(self, step: Node | None) -> list[Operation]:
        if not step or step["workflowId"]:
            return []
        return [operation for _, operation in self.workflow.catalog.operations(self.workflow.document, step)]

    def describes(self, step: Node | None, field: Path) -> bool:
        return any(operation.response_body.at(field).is_described for operation in self._operations(step))

    def counting_query(self, context: Expr, query: Node) -> Expr | None:
        """An opaque value for JSONPath in which `.length` is meant to count, and None for any other."""
        if not (owners := set(_LENGTH.findall(query.text))):
            return None
        steps = [self.step] if RESPONSE in context.cells() else self.workflow.steps.values()
        bodies = [body for step in steps for each in self._operations(step) for body in each.response_types.values()]
        fields = [pair for kind in reachable(bodies, SchemaType.parts) for pair in kind.fields.items()]
        countable = {name for name, field in fields if field.type.kind in ("list", "text")}
        if "length" in dict(fields) and owners.isdisjoint(countable):
            return None
        problem = "in JSONPath `.length` is a field and does not count, though some runners count with it"
        hint = "count as in `$[?length($.items) > 0]`, or write `['length']` for a field"
        return self.warn_opaque("expression", problem, query, [context, self.query(query.text, query)], ".length", hint)

    def _is_more_than_a_name(self, key: str, root: str) -> bool:
        """`card|upper` and `*` name nothing, but a runner may read them as a filter, a wildcard or further text."""
        if re.fullmatch(r"[\w-]*", key):
            return False
        if root in ("response", "message"):  # any field of these may hold anything
            return self.may_be_evaluated(key)
        known = self.workflow.catalog.keys | self.workflow.catalog.data_names
        is_named = key in known or key.casefold() in map(str.casefold, known)
        return not is_named and bool(_OPERATOR.search(key) or re.split(r"[^\w-]", key)[0] in known or "$" in key[1:])

    def all_readable(self, text: str) -> list[Expr]:
        """All that an expression which cannot be parsed may read, here and in the other workflows that it may name."""
        others = [other for other in self.workflow.catalog.all_workflows() if other is not self.workflow]
        named = [other for other in others if other.id in re.findall(r"[\w-]+", text)]
        if not named and re.search(r"\b(workflows|dependencies)\b", text):
            named = others
        cells = [cell_name(other, part) for other in named for part in ("$inputs", "$outputs")]
        cells += [cell_name(w, name) for w in named for name, step in w.steps.items() if step["outputs"]]
        own = [name for name, step in self.workflow.steps.items() if step["outputs"]]
        meant = steps_named_in(text, self.workflow.steps)
        cells += [cell_name(self.workflow, name) for name in own if name in meant]
        guessed = v.guessed(*[cell(cell_name(self.workflow, name)) for name in own if name not in meant])
        return [*self.arguments.readable(), guessed, *map(cell, (*cells, LAST_OUTPUTS, RESPONSE))]

    def inputs(self) -> Expr:
        if self.arguments is ROOT:
            return v.INPUTS
        named = v.record(
            {name: self.input(name) for name in (*self.workflow.inputs.fields, *dict(self.arguments.values))}
        )
        return apply("overlay", v.INPUTS, named) if self.arguments.inherits else named

    def input(self, name: str) -> Expr:
        found = dict(self.arguments.values).get(name, pick(v.INPUTS, (name,)) if self.arguments.inherits else NOTHING)
        declared = self.workflow.inputs.fields.get(name)
        # The defaults of the workflow that is run are filled in before it starts.
        return found if declared is None or self.arguments is ROOT else _with_defaults(found, declared)

    def shared_arguments(self) -> Arguments:
        """For a workflow that sees this one's inputs, and so its defaults."""
        values, inherits = self.arguments
        given = dict(values)
        filled = {
            name: self.input(name)
            for name, declared in self.workflow.inputs.fields.items()
            if name in given or (declared.default is not ABSENT and self.arguments is not ROOT)
        }
        return Arguments(tuple((given | filled).items()), inherits)


ROOT = Arguments()


def _with_defaults(value: Expr, declared: SchemaNode) -> Expr:
    """Goes inside an object that is written out. To look inside any other would be to read all of it."""
    if v.is_constant(value):
        return constant(declared.with_defaults(v.value_of(value)))
    if value.op == "object":
        given = dict(zip(value.data, value.parts, strict=True))
        filled = {name: _with_defaults(given.get(name, NOTHING), part) for name, part in declared.fields.items()}
        return v.record(given | {name: part for name, part in filled.items() if part != NOTHING})
    default = constant(declared.with_defaults(ABSENT))
    has_one = value.op == "default" and v.is_constant(value.parts[-1]) and value.parts[-1] != NOTHING
    return value if default == NOTHING or has_one else apply("default", value, default)


@dataclass
class _Reference:
    """One runtime expression. Each method takes the keys after its own word, and gives None if they make no sense."""

    scope: Scope
    node: Node
    text: str
    pointer: Path
    in_condition: bool

    def warn(self, rule: str, problem: str, hint: str | None = None) -> None:
        self.scope.findings.warn(rule, problem, self.node.find(self.text), hint)

    def read(self, root: str, keys: Path) -> Expr | None:
        workflow = self.scope.workflow
        match root, keys:
            case "statusCode" | "url" | "method" | "self", _ if self.pointer:
                return None
            case "statusCode", ():
                return v.STATUS
            case "url" | "method", ():
                return cell(REQUEST, root)
            case "self", ():
                return constant(workflow.document.root["$self"].value)
            case "request" | "response" | "message", (_, *_):
                return self.message(REQUEST if root == "request" else RESPONSE, keys)
            case "inputs", _:
                return self.input(keys)
            case "outputs", _:
                return self.last_output(keys)
            case "steps", (_, *_):
                return self.step_output(workflow, keys)
            case "workflows", (name, "inputs" | "outputs" | "steps", *_):
                return self.other_workflow(name, keys[1], keys[2:])
            case "dependencies", (name, *_) if name in workflow.document.workflows:
                return self.dependency(workflow.document.workflows[name], keys[1:])
            case "sourceDescriptions", (name, "url" | "type" | "name" as field) if name in workflow.document.services:
                return constant(workflow.document.services[name].node[field].value)
            case "components", ("parameters", *name):
                written = workflow.document.root["components"]["parameters"][".".join(name)]["value"]
                return self.scope.value(written) if written and "$components" not in written.text else None
        return None

    def message(self, owner: str, keys: Path) -> Expr | None:
        part, rest = keys[0], keys[1:]
        if part in ("body", "payload"):
            if rest and part == "body" and not self.in_condition:
                meant = f"${owner}.body#/{'/'.join((*rest, *self.pointer))}"
                self.warn("expression", f"{code(self.text)} is read as {code(meant)}", "a body takes a JSON Pointer")
            return pick(cell(owner, "body"), rest + self.pointer)
        if part == "headers" and rest:
            self.warn("expression", f"{code(self.text)} has `headers` for `header`")
        if part in ("header", "headers") and rest:
            return pick(cell(owner, "header", ".".join(rest).lower()), self.pointer)
        if part in ("query", "path") and rest and owner == REQUEST:
            return pick(cell(owner, part, ".".join(rest)), self.pointer)
        return None

    def input(self, keys: Path) -> Expr:
        scope = self.scope
        declared, arguments = scope.workflow.inputs, dict(scope.arguments.values)
        path = _join_dotted_name(keys, {*declared.fields, *arguments}) + self.pointer
        if not path:
            return scope.inputs()
        if (lacking := declared.undeclared(path)) and not lacking[0].open:
            problem = f"the inputs of {code(scope.workflow.id)} do not declare {code(lacking[1])}"
            self.warn("unknown-name", problem, suggest(lacking[1], lacking[0].fields))
            if lacking[1].casefold() in map(str.casefold, lacking[0].fields) and path[0] not in arguments:
                return self.any_readable(f"{problem}, but a name that differs only in case")
        elif (outer := declared.at(path[:-1])) and outer.types in ({"array"}, {"string"}) and not is_index(path[-1]):
            self.warn("unknown-name", f"{code(self.text)} has no value, because a list or a text has no fields")
        return pick(scope.input(path[0]), path[1:])

    def other_workflow(self, name: str, part: str, keys: Path) -> Expr | None:
        known = self.scope.workflow.document.workflows
        if name not in known:
            self.warn("unknown-name", f"there is no workflow {code(name)}", suggest(name, known))
            return self.any_readable(f"there is no workflow {code(name)}")
        if part == "inputs" and known[name] is self.scope.workflow:
            return self.input(keys)
        if part == "inputs":
            return pick(
                cell(cell_name(known[name], "$inputs")),
                _join_dotted_name(keys, known[name].inputs.fields) + self.pointer,
            )
        if part == "outputs" and known[name] is self.scope.workflow and self.scope.step:
            return self.unfinished_output()
        if part == "outputs":
            return self.workflow_output(known[name], keys)
        return self.step_output(known[name], keys) if keys else None

    def dependency(self, workflow: Workflow, keys: Path) -> Expr:
        """To some runners `$dependencies.W.NAME` is an output of the workflow W, and to others it is text."""
        keys = keys[1:] if keys[:1] == ("outputs",) and not workflow.node["outputs"]["outputs"] else keys
        problem = f"{code(self.text)} is not in the specification, and runners differ on what it gives"
        hint = f"write {code('.'.join(['$workflows', workflow.id, 'outputs', *keys]))}"
        output = self.workflow_output(workflow, keys)
        return self.scope.warn_opaque("expression", problem, self.node, [output], self.text, hint)

    def any_readable(self, problem: str) -> Expr:
        return v.opaque(f"line {self.node.find(self.text).line}: {problem}", *self.scope.all_readable(self.text))

    def unfinished_output(self) -> Expr:
        problem = f"{code(self.text)} is no output of a workflow that has ended, and runners differ on what it gives"
        hint = "a step's output is `$steps.STEP.outputs.NAME`"
        return self.scope.warn_opaque(
            "expression", problem, self.node, self.scope.all_readable(self.text), self.text, hint
        )

    def last_output(self, keys: Path) -> Expr:
        """`$outputs` are those of the workflow that the step calls or, if it goes on to others, of the last of them."""
        scope, callee = self.scope, self.scope.callee
        if callee and not scope.callee_transfers:
            return self.workflow_output(callee, keys)
        others = [w for w in scope.workflow.catalog.all_workflows() if w is not scope.workflow]
        names = {name for w in others for name, _ in w.node["outputs"].items()}
        path = _join_dotted_name(keys, names)
        if scope.step and not scope.step["workflowId"]:
            owners = (scope.workflow.node, scope.step)
            if not path or path[0] not in names or any(owner["outputs"][path[0]] for owner in owners):
                return self.unfinished_output()
        last = pick(cell(LAST_OUTPUTS), path + self.pointer)
        if callee and (not path or callee.node["outputs"][path[0]]):
            return apply("default", last, self.workflow_output(callee, keys))
        return last

    def workflow_output(self, workflow: Workflow, keys: Path) -> Expr:
        return self.output(cell_name(workflow, "$outputs"), f"the workflow {code(workflow.id)}", workflow.node, keys)

    def step_output(self, workflow: Workflow, keys: Path) -> Expr:
        name, *rest = _join_dotted_name(keys, workflow.steps)
        found = workflow.catalog.resolve_name("step", name, workflow.steps, self.node)
        if found is None:
            self.warn("unknown-name", f"there is no step {code(name)}", suggest(name, workflow.steps))
            # Some runners keep the steps of all workflows in one table.
            owners = [other for other in workflow.catalog.all_workflows() if name in other.steps]
            problem = f"line {self.node.find(self.text).line}: {code(name)} is a step of another workflow"
            return v.opaque(problem, *[cell(cell_name(other, name)) for other in owners]) if owners else NOTHING
        step = workflow.steps[found]
        declared = dict(step["outputs"].items())
        if not rest or _join_dotted_name(tuple(rest), declared)[0].casefold() not in map(
            str.casefold, ["outputs", *declared]
        ):
            problem = f"{code(self.text)} is not in the specification, and runners differ on what it gives"
            parts = [*self.scope.all_readable(self.text), v.INPUTS]
            return self.scope.warn_opaque("expression", problem, self.node, parts, self.text, "give the step an output")
        if rest[:1] != ["outputs"]:
            meant = f"$steps.{'.'.join([name, 'outputs', *rest])}"
            self.warn("expression", f"`.outputs` is missing in {code(self.text)}", f"it is read as {code(meant)}")
        keys = tuple(rest[1:] if rest[:1] == ["outputs"] else rest)
        callee = workflow.catalog.workflow(workflow.document, step["workflowId"]) if step["workflowId"] else None
        if isinstance(callee, Workflow) and keys and callee.node["outputs"][keys[0]] and not step["outputs"][keys[0]]:
            problem = (
                f"{code(keys[0])} is an output of the workflow {code(callee.id)}, and not of the step that calls it"
            )
            hint = f"give the step the output {code(f'{keys[0]}: $outputs.{keys[0]}')}"
            return self.scope.warn_opaque(
                "unknown-name", problem, self.node, [self.workflow_output(callee, keys)], hint=hint
            )
        return self.output(cell_name(workflow, found), f"the step {code(found)}", step, keys)

    def output(self, name: str, owner: str, node: Node, keys: Path) -> Expr:
        declared = dict(node["outputs"].items())
        path = _join_dotted_name(keys, declared) + self.pointer
        if not path:
            return v.record({key: cell(name, key) for key in declared})
        found = self.scope.workflow.catalog.resolve_name("output", path[0], declared, self.node)
        if found is None:
            hint = suggest(path[0], declared) or "it never has a value"
            self.warn("unknown-name", f"{owner} defines no output {code(path[0])}", hint)
            return NOTHING
        return pick(cell(name, found), path[1:])
