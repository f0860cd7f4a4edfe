"""Validates the structure of an Arazzo document against the specification, field by field.

A breach whose meaning is still plain is tolerated with a warning, unless the check is strict. Any other is an error.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from planner.importers.arazzo.document.unknown_fields import IGNORE, UnknownField
from planner.importers.arazzo.finding_collector import FindingCollector
from planner.importers.openapi.located_yaml import Node
from planner.language.messages import code, either, suggest

_KEY = r"[a-zA-Z0-9.\-_]+"
_VERSIONS = {
    "jsonpath": ("rfc9535", "draft-goessner-dispatch-jsonpath-00"),
    "xpath": ("xpath-31", "xpath-30", "xpath-20", "xpath-10"),
    "jsonpointer": ("rfc6901",),
}


@dataclass
class _Checker:
    findings: FindingCollector
    strict: bool
    is_1_1: bool
    workflow: str | None = None  # the one that is being checked
    unknown: list[UnknownField] = field(default_factory=list)

    def pass_over(self, owner: Node, key: str) -> None:
        """The importer gives this field no meaning here."""
        self.unknown.append(UnknownField(key, owner[key], self.workflow))

    def tolerate(self, node: Node, message: str, hint: str | None = None, at_key: bool = False) -> None:
        """The meaning is still plain."""
        report = self.findings.error if self.strict else self.findings.warn
        report("format", message, node.key if at_key else node.span, hint)

    def reject(self, node: Node, message: str, hint: str | None = None) -> None:
        self.findings.error("format", message, node.span, hint)


_Check = Callable[[_Checker, Node, str], None]
"""Takes a node and what messages call it."""


def _anything(checker: _Checker, node: Node, what: str) -> None:
    pass


def _string(pattern: str | None = None, form: str = "") -> _Check:
    def check(checker: _Checker, node: Node, what: str) -> None:
        if isinstance(node.value, dict | list):
            checker.reject(node, f"{what} must be a string", "put it in quotes")
        elif not isinstance(node.value, str):
            checker.tolerate(node, f"{what} must be a string", "put it in quotes")
        elif pattern and not re.fullmatch(pattern, node.value):
            checker.tolerate(node, f"{what} must be {form}")

    return check


def _choice(*words: str, new: tuple[str, ...] = ()) -> _Check:
    def check(checker: _Checker, node: Node, what: str) -> None:
        if node.value not in (*words, *new):
            checker.reject(node, f"{what} must be {either(map(code, (*words, *new)))}", suggest(node.text, words))
        elif node.value in new and not checker.is_1_1:
            checker.tolerate(node, f"{code(node.value)} needs Arazzo 1.1")

    return check


def _number(integer: bool) -> _Check:
    def check(checker: _Checker, node: Node, what: str) -> None:
        if isinstance(node.value, str) and re.fullmatch("[0-9]{1,18}", node.value):
            checker.tolerate(node, f"{what} must be a number", "take away the quotes")
        elif type(node.value) not in (int, float) or not 0 <= node.value < 2**63 or (integer and node.value % 1):
            checker.reject(node, f"{what} must be a {'integer ' if integer else ''}number, 0 or more")

    return check


def _list(item: _Check, non_empty: bool = False) -> _Check:
    def check(checker: _Checker, node: Node, what: str) -> None:
        if not isinstance(node.value, list):
            (checker.tolerate if node.value is None else checker.reject)(node, f"{what} must be a list")
        elif non_empty and not node.value:
            checker.tolerate(node, f"{what} may not be empty")
        seen = set()
        for child in node:
            item(checker, child, f"an item of {what}")
            if (text := json.dumps(child.value, sort_keys=True)) in seen:
                checker.tolerate(child, f"this item of {what} is repeated")
            seen.add(text)

    return check


def _map(entry: _Check) -> _Check:
    def check(checker: _Checker, node: Node, what: str) -> None:
        if not isinstance(node.value, dict):
            (checker.tolerate if node.value is None else checker.reject)(node, f"{what} must be a mapping")
        for key, child in node.items():
            if not re.fullmatch(_KEY, key):
                checker.tolerate(
                    child, f"a name in {what} may hold only letters, digits, `.`, `-` and `_`", at_key=True
                )
            entry(checker, child, code(key))

    return check


def _object(name: str, fields: dict[str, _Check], *rules: Callable[[_Checker, Node], None]) -> _Check:
    """A key ends in `!` if nothing can be done without the field, `?` if it is only required, `+` if new in 1.1."""
    known = {key.rstrip("!?+"): (key[-1], check) for key, check in fields.items()}

    def check(checker: _Checker, node: Node, what: str) -> None:
        if not isinstance(node.value, dict):
            checker.reject(node, f"{what} must be {name}, written as a mapping")
            return
        for key, (mark, _) in known.items():
            if mark in "!?" and key not in node.value:
                (checker.reject if mark == "!" else checker.tolerate)(node, f"{name} needs {code(key)}")
        for key, child in node.items():
            if key in known:
                if known[key][0] == "+" and not checker.is_1_1:
                    checker.tolerate(child, f"{code(key)} needs Arazzo 1.1 here", at_key=True)
                known[key][1](checker, child, code(key))
                continue
            checker.pass_over(node, key)
            if not key.startswith("x-"):
                checker.tolerate(child, f"{name} has no field {code(key)}", suggest(key, known), at_key=True)
        for rule in rules:
            rule(checker, node)

    return check


def _either(is_first: Callable[[Node], bool], first: _Check, second: _Check) -> _Check:
    return lambda checker, node, what: (first if is_first(node) else second)(checker, node, what)


def _in_workflow(inner: _Check) -> _Check:
    def check(checker: _Checker, node: Node, what: str) -> None:
        checker.workflow = node["workflowId"].text
        inner(checker, node, what)
        checker.workflow = None

    return check


def _is_mapping(node: Node) -> bool:
    return isinstance(node.value, dict)


def _looks_like_selector(node: Node) -> bool:
    return bool(node["context"] and node["selector"])


def is_selector_object(node: Node) -> bool:
    """A payload may have fields of these names for a purpose of its own."""
    keys = {key for key in node.value if not key.startswith("x-")} if isinstance(node.value, dict) else None
    if keys != {"context", "selector", "type"}:
        return False
    return node["context"].text.startswith("$") and (node["type"]["type"] or node["type"]).text in _VERSIONS


def _schema(checker: _Checker, node: Node, what: str) -> None:
    if not isinstance(node.value, dict | bool):
        checker.tolerate(node, f"{what} must be a JSON Schema")
    elif checker.strict:
        from jsonschema import Draft202012Validator as Draft

        for error in Draft(Draft.META_SCHEMA).iter_errors(node.value):
            place = node
            for key in error.absolute_path:
                place = place[key]
            checker.tolerate(place, f"{what} is not a valid JSON Schema at this place")


def _version_fits(checker: _Checker, node: Node) -> None:
    versions = _VERSIONS.get(node["type"].text)
    if versions and node["version"] and node["version"].text not in versions:
        checker.tolerate(node["version"], f"`version` must be {either(map(code, versions))}")


def _has_context(checker: _Checker, node: Node) -> None:
    if node["type"] and not node["context"]:
        checker.tolerate(node, "a criterion with a `type` needs `context`")
    is_simple = node["type"].text in ("", "simple")
    if is_simple and node["context"] and "$" not in node["condition"].text:  # it may be meant as a pattern
        checker.pass_over(node, "context")


def _has_one_target(checker: _Checker, node: Node) -> None:
    targets = bool(node["stepId"]) + bool(node["workflowId"])
    if (targets > 1 and node["type"].value != "end") or (node["type"].value == "goto" and not targets):
        checker.reject(node, "this action needs one target: `stepId` or `workflowId`")
    for key in ("stepId", "workflowId") if node["type"].value == "end" else ():
        if node[key]:
            checker.pass_over(node, key)
    if node["parameters"] and not node["workflowId"]:
        checker.tolerate(node["parameters"], "an action's `parameters` need a `workflowId`", at_key=True)
        checker.pass_over(node, "parameters")


def _step_is_of_one_kind(checker: _Checker, node: Node) -> None:
    targets = ("operationId", "operationPath", "workflowId", "channelPath")
    found = [target for target in targets if node[target]]
    if len(found) != 1:
        report = checker.tolerate if not found and node["x-operation"] else checker.reject
        report(node, f"a step needs exactly one of {either(map(code, targets))}")
    elif node["channelPath"] and not node["action"]:
        checker.tolerate(node, "a step with `channelPath` needs `action`")
    elif node["action"] and found[0] in ("operationPath", "workflowId"):
        checker.tolerate(node["action"], f"`action` does not go with {code(found[0])}", at_key=True)
    if node["correlationId"] and node["action"].value != "receive":
        checker.tolerate(node["correlationId"], "`correlationId` needs `action: receive`", at_key=True)
    for parameter in () if node["workflowId"] else node["parameters"]:
        if parameter["name"] and not parameter["in"]:
            checker.tolerate(parameter, "a parameter of an operation needs `in`")


def _names_one_party(checker: _Checker, node: Node) -> None:
    """The importer follows an `x-operation` that is only a URL and a method, and an `x-security` that has no URL."""
    operation = node["x-operation"]
    is_followed = isinstance(operation["url"].value, str) and set(operation.value) <= {"url", "method"}
    if operation and not is_followed:
        checker.pass_over(node, "x-operation")
    if any("://" in leaf.text for _, leaf in node["x-security"].walk()):
        checker.pass_over(node, "x-security")


def _sends_nothing_itself(checker: _Checker, node: Node) -> None:
    for key in ("x-operation", "x-security", "requestBody") if node["workflowId"] else ():
        if node[key]:
            checker.pass_over(node, key)


def _is_a_plain_url(checker: _Checker, node: Node) -> None:
    for key in ("url", "x-serverUrl"):
        if re.search(r"[${}]", node[key].text):
            checker.pass_over(node, key)


def _keeps_the_host(checker: _Checker, node: Node) -> None:
    if node["name"].text.lower() == "host" and node["in"].value == "header":
        checker.unknown.append(UnknownField(node["name"].text, node["name"], checker.workflow))


def _unique(items: str, key: str) -> Callable[[_Checker, Node], None]:
    def rule(checker: _Checker, node: Node) -> None:
        seen = set()
        for name in [item[key] for item in node[items] if item[key]]:
            if name.text in seen:
                checker.reject(name, f"the {key} {code(name.text)} is used twice")
            seen.add(name.text)

    return rule


_TEXT = _string()
_LANGUAGE = _object("an expression type", {"type!": _choice(*_VERSIONS), "version?": _TEXT}, _version_fits)
_SELECTOR_TYPE = _either(_is_mapping, _LANGUAGE, _choice(*_VERSIONS))
_SELECTOR = _object("a selector", {"context!": _TEXT, "selector!": _TEXT, "type!": _SELECTOR_TYPE})
_VALUE = _either(_looks_like_selector, _SELECTOR, _anything)
_OUTPUTS = _map(_either(_is_mapping, _SELECTOR, _TEXT))
_REUSABLE = _object("a reusable object", {"reference!": _TEXT, "value": _anything})
_LOCATION = _choice("path", "query", "header", "cookie", new=("querystring", "channel"))


def _location(checker: _Checker, node: Node, what: str) -> None:
    if node.value in ("body", "formData"):  # as in Swagger 2
        checker.tolerate(node, f"{what} cannot be {code(node.value)}", "put the value in `requestBody`")
    else:
        _LOCATION(checker, node, what)


_PARAMETER = _object("a parameter", {"name!": _TEXT, "in": _location, "value!": _VALUE}, _keeps_the_host)


def _reusable(check: _Check) -> _Check:
    return _list(_either(lambda node: bool(node["reference"]), _REUSABLE, check))


_CRITERION_TYPE = _either(_is_mapping, _LANGUAGE, _choice("simple", "regex", "jsonpath", "xpath"))
_CRITERION = _object(
    "a criterion",
    {"condition!": _TEXT, "context": _TEXT, "type": _CRITERION_TYPE, "version": _TEXT},
    _has_context,
    _version_fits,
)
_ACTION = {"name?": _TEXT, "workflowId": _TEXT, "stepId": _TEXT, "parameters+": _reusable(_PARAMETER)}
_SUCCESS = _object(
    "a success action",
    {**_ACTION, "type!": _choice("end", "goto"), "criteria": _list(_CRITERION, non_empty=True)},
    _has_one_target,
)
_FAILURE = _object(
    "a failure action",
    {
        **_ACTION,
        "type!": _choice("end", "goto", "retry"),
        "retryAfter": _number(integer=False),
        "retryLimit": _number(integer=True),
        "criteria": _list(_CRITERION),
    },
    _has_one_target,
)
_REPLACEMENT_FIELDS = {"target!": _TEXT, "targetSelectorType+": _SELECTOR_TYPE, "value!": _VALUE}
_REPLACEMENT = _object("a replacement", _REPLACEMENT_FIELDS)
_BODY_FIELDS = {"contentType": _TEXT, "payload": _anything, "replacements": _list(_REPLACEMENT)}
_BODY = _object("a request body", _BODY_FIELDS)
_PREREQUISITE = _string(
    r"[^$].*|\$(workflows|sourceDescriptions\.[^.]+)\.[^.]+\.steps\.[^.]+",
    "a stepId, `$workflows.ID.steps.ID` or `$sourceDescriptions.NAME.ID.steps.ID`",
)
_STEP_FIELDS = {
    "stepId!": _TEXT,
    "description": _TEXT,
    "operationId": _TEXT,
    "operationPath": _TEXT,
    "workflowId": _TEXT,
    "channelPath+": _TEXT,
    "action+": _choice("send", "receive"),
    "correlationId+": _anything,
    "timeout+": _number(integer=True),
    "dependsOn+": _list(_PREREQUISITE, non_empty=True),
    "parameters": _reusable(_PARAMETER),
    "requestBody": _BODY,
    "successCriteria": _list(_CRITERION, non_empty=True),
    "onSuccess": _reusable(_SUCCESS),
    "onFailure": _reusable(_FAILURE),
    "outputs": _OUTPUTS,
    "x-operation": _anything,
    "x-security": _anything,
}
_STEP = _object("a step", _STEP_FIELDS, _step_is_of_one_kind, _names_one_party, _sends_nothing_itself)
_WORKFLOW_FIELDS = {
    "workflowId!": _TEXT,
    "summary": _TEXT,
    "description": _TEXT,
    "inputs": _schema,
    "dependsOn": _list(_TEXT),
    "steps!": _list(_STEP, non_empty=True),
    "successActions": _reusable(_SUCCESS),
    "failureActions": _reusable(_FAILURE),
    "outputs": _OUTPUTS,
    "parameters": _reusable(_PARAMETER),
}
_WORKFLOW = _in_workflow(_object("a workflow", _WORKFLOW_FIELDS, _unique("steps", "stepId")))
_SOURCE_FIELDS = {
    "name!": _string(r"[A-Za-z0-9_\-]+", "made of letters, digits, `-` and `_`"),
    "url?": _TEXT,
    "type": _choice("openapi", "arazzo", new=("asyncapi",)),
    "x-serverUrl": _anything,
}
_COMPONENT_FIELDS = {
    "inputs": _map(_schema),
    "parameters": _map(_PARAMETER),
    "successActions": _map(_SUCCESS),
    "failureActions": _map(_FAILURE),
}
_DOCUMENT = _object(
    "an Arazzo document",
    {
        "arazzo!": _string(r"1\.[01]\.\d+(-.+)?", "a full version, such as 1.0.1"),
        "$self+": _string("[^#]*", "a URI with no fragment"),
        "info?": _object("`info`", {"title?": _TEXT, "version?": _TEXT, "summary": _TEXT, "description": _TEXT}),
        "sourceDescriptions!": _list(_object("a source description", _SOURCE_FIELDS, _is_a_plain_url), non_empty=True),
        "workflows!": _list(_WORKFLOW, non_empty=True),
        "components": _object("`components`", _COMPONENT_FIELDS),
        IGNORE: _list(_TEXT),
    },
    _unique("sourceDescriptions", "name"),
    _unique("workflows", "workflowId"),
)


def check_document(root: Node, findings: FindingCollector, strict: bool) -> list[UnknownField]:
    """Gives the fields that the importer does not read. Raises DylogError unless it can rely on the structure."""
    version = root["arazzo"]
    checker = _Checker(findings, strict, version.text.startswith("1.1"))
    if not version:
        hint = (
            'name the workflow that uses it, or write `use "FILE" as NAME.` in a spec'
            if root["openapi"]
            else "it has no `arazzo` field"
        )
        kind = "an OpenAPI description, not" if root["openapi"] else "not"
        checker.reject(root, f"this is {kind} an Arazzo document", hint)
    elif not re.match(r"1\.[01](\.|$)", version.text):
        checker.reject(version, f"Arazzo {code(version.text)} is not supported", "dylog reads 1.0 and 1.1")
    else:
        _DOCUMENT(checker, root, "the document")
    findings.stop_at_errors()
    about = [child.key for _, child in root["info"].items()]
    return [each for each in checker.unknown if each.node.key not in about]
