"""A workflow's inputs, from dotted names and JSON values to the leaves that its spec declares.

No error here repeats a value.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from planner.importers.arazzo.document.input_schema import SchemaNode
from planner.importers.arazzo.ir.binding import Binding, HttpCall, WorkflowEntry, to_text
from planner.importers.arazzo.ir.evaluate import evaluate, put
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf, assemble
from planner.importers.openapi import located_yaml
from planner.importers.openapi.parameter_styles import Unsendable
from planner.importers.openapi.pointers import ABSENT, Json, Path, descend
from planner.language.messages import code, suggest
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Term, Type
from planner.runtime.arazzo.input_schema import nested_violations, violations
from planner.runtime.arazzo.transport import check_sendable

T = TypeVar("T")


class _CommandLineText(NamedTuple):
    """Text from a command line, which its schema says how to read."""

    text: str


def split(
    theory: Theory, query: Query, binding: Binding, given: Mapping[str, T], prefix: str | None = None
) -> tuple[dict[str, Term], Theory, dict[str, T]]:
    """The values of the workflow's own inputs, then the theory and what was given with only a policy's inputs left.

    With a `prefix`, the values are text from a command line, and what is left out is looked for in the environment.
    """
    own = {binding.format.unset, *[name for entry in binding.workflows.values() for name in entry.inputs]}
    others = {name: declared for name, declared in theory.inputs.items() if name not in own}
    for_workflow = {
        name: _CommandLineText(str(value)) if prefix else value for name, value in given.items() if name not in others
    }
    values = {name: _any_value(each.type) for name, each in theory.inputs.items() if name in own}
    entered = binding.workflows_of(theory, query)
    values |= _leaves(entered, for_workflow, prefix)
    for entry in entered:
        _require_sendable(binding.calls[entry.name], {leaf: values[name] for name, leaf in entry.inputs.items()})
    return values, replace(theory, inputs=others), {name: given[name] for name in others if name in given}


def _any_value(kind: Type) -> Term:
    """For an input of a workflow that this run does not enter."""
    if isinstance(kind, types.Range | types.HalfLine):
        return next(end for end in (kind.low, kind.high) if end is not None)
    return 0 if kind is types.INT else t.FALSE if kind is types.BOOL else to_text(ABSENT)


def _require_sendable(calls: list[HttpCall], inputs: Mapping[Leaf, Term]) -> None:
    """To find this out only at the step would leave a run half done: paid, say, and neither shipped nor refunded."""
    for call in [call for call in calls if not Expr.from_json(call.request.value).has("opaque")]:
        try:
            check_sendable(call.request, inputs)
        except Unsendable as problem:
            raise DylogError(f"{code(call.name)} cannot be sent with these inputs: {problem}") from None


def _leaves(entered: list[WorkflowEntry], given: Mapping[str, object], prefix: str | None) -> dict[str, Term]:
    declared = SchemaNode()
    for entry in entered:
        declared.merge(entry.schema)
        for schema in entry.further:
            declared.merge(schema, certain=False)
    paths = _paths(entered)
    whole: Json = {}
    for name, path in paths.items():
        if prefix and (variable := prefix + name.upper()) in os.environ:
            if len({place for other, place in paths.items() if other.upper() == name.upper()}) > 1:
                raise DylogError(Diagnostic(f"{variable} could mean more than one input", hint="use --input-file"))
            whole = put(whole, path, _value(name, _CommandLineText(os.environ[variable]), declared.at(path)))
    for name, value in sorted(given.items(), key=lambda item: len(item[0])):
        if name not in paths:
            known = [".".join(path).removeprefix(f"{CREDENTIALS}.") for path in dict.fromkeys(paths.values())]
            hint = suggest(name, known) or (f"its inputs are {', '.join(known[:20])}" if known else "it takes none")
            raise DylogError(Diagnostic(f"the workflow has no input called {code(name)}", hint=hint))
        whole = put(whole, paths[name], _value(name, value, declared.at(paths[name])))
    whole = declared.with_defaults(whole)
    _check(entered, {key: value for key, value in whole.items() if key != CREDENTIALS}, prefix)
    leaves = {name: leaf for entry in entered for name, leaf in entry.inputs.items()}
    if stray := _untracked_place(whole, assemble([(leaf, leaf.extract(whole)) for leaf in leaves.values()]), ()):
        hint = "what a schema does not declare is not tracked, so it is not sent"
        raise DylogError(Diagnostic(f"the input {code(stray)} holds a field that its schema lacks", hint=hint))
    return {name: _term(leaf, leaf.extract(whole)) for name, leaf in leaves.items()}


def _paths(entered: list[WorkflowEntry]) -> dict[str, Path]:
    """Each place that can be given a value, by its dotted name and by its name in the spec."""
    found: dict[str, Path] = {}
    leaves = [(name, leaf) for entry in entered for name, leaf in entry.inputs.items()]
    for _, leaf in leaves:
        hidden = leaf.stem[:1] == (CREDENTIALS,)
        for length in range(len(leaf.stem) if hidden else 1, len(leaf.stem) + 1):
            found.setdefault(".".join(leaf.stem[hidden:length]), leaf.stem[:length])
    for name, path in list(found.items()):
        found.setdefault("".join([c if c.isalnum() else "_" for c in name]), path)
    return {name: leaf.stem for name, leaf in leaves if leaf.stem == leaf.path and leaf.besides is None} | found


def _value(name: str, value: object, declared: SchemaNode | None) -> Json:
    if not isinstance(value, _CommandLineText):
        try:
            return json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError, RecursionError):
            raise DylogError(f"the value given for {code(name)} is not JSON data") from None
    if declared is None:
        return value.text
    kinds = declared.types or {"object" if declared.fields else "array" if declared.item else "string"}
    if "string" in kinds and not (kinds & {"object", "array"} and value.text.lstrip().startswith(("{", "["))):
        return value.text
    try:
        return _value(name, located_yaml.parse(value.text, "input.json", placed=False).value, None)
    except DylogError:
        wanted = " or ".join(sorted(kinds))
        raise DylogError(f"the value given for {code(name)} is not JSON of its type, {wanted}") from None


def _check(entered: list[WorkflowEntry], inputs: Json, prefix: str | None) -> None:
    problems = [problem for entry in entered for problem in violations(entry.schema, inputs, bool(prefix))]
    for nested in [] if problems else [nested for entry in entered for nested in entry.nested]:
        with suppress(Unsendable):  # the step that passes the value on breaks off the run
            given = evaluate(Expr.from_json(nested.value), lambda read: descend(inputs, read.data))
            problems += nested_violations(nested.id, nested.schema, given)
    if problems:
        raise DylogError(list(dict.fromkeys(problems))[:20])


def _untracked_place(whole: Json, kept: Json, path: Path) -> str | None:
    """The object that holds something which no leaf does. Its key is left out, as that may be data."""
    if isinstance(whole, dict) and (isinstance(kept, dict) or kept is ABSENT):
        kept = {} if kept is ABSENT else kept
        if any(key not in kept and value != {} for key, value in whole.items()):
            return ".".join(path) or "object"
        return next(filter(None, [_untracked_place(whole[key], kept[key], (*path, key)) for key in kept]), None)
    if isinstance(whole, list) and isinstance(kept, list):
        return next(filter(None, [_untracked_place(a, b, path) for a, b in zip(whole, kept, strict=False)]), None)
    return None if whole == kept else ".".join(path)


def _term(leaf: Leaf, value: Json) -> Term:
    if leaf.type == "text":
        return to_text(value)
    if leaf.type == "bool" and isinstance(value, bool):
        return t.TRUE if value else t.FALSE
    if leaf.type == "int" and (type(value) is int or (type(value) is float and value.is_integer())):
        return int(value)
    raise DylogError(f"the input {code(leaf.name)} needs a value of its type, {leaf.type}")
