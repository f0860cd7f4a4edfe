"""Reads the values of a plan's inputs, from Python or the command line, and checks them against their types.

No error here repeats a value.
"""

from __future__ import annotations

import json
import os
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import TypeVar

from planner.importers.arazzo import binding_of
from planner.language.messages import suggest
from planner.model.ast.theory import Input, Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import json_values, types
from planner.model.logic.fixed_point import read_decimal
from planner.model.logic.terms import Term, Var, show
from planner.model.semantics.unification import Matcher
from planner.runtime.secret_files import read_secret
from planner.runtime.wire import term_json, term_python
from planner.runtime.wire.term_json import Malformed

T = TypeVar("T")
PREFIX = "DYLOG_INPUT_"


def from_python(theory: Theory, given: Mapping[str, object], query: Query | None = None) -> dict[str, Term]:
    found, theory, given = _of_workflow(theory, query, given, None)
    _require_exactly(theory, given, "give it in `inputs`")
    for name, declared in theory.inputs.items():
        try:
            value = term_python.from_python(given[name], theory.has_json)
        except Malformed as problem:
            raise _ill_typed(declared, str(problem)) from None
        found[name] = _checked(
            theory, declared, term_python.as_declared(value, types.Pick(Var("_"), declared.type).term)
        )
    return found


def from_command(
    theory: Theory, pairs: Iterable[str], files: Iterable[str], query: Query | None = None
) -> dict[str, Term]:
    """`NAME=VALUE` and `NAME=FILE` pairs; what they leave out is looked for in the environment."""
    given: dict[str, str] = {}
    for option, items in (("--input", pairs), ("--input-file", files)):
        for item in items:
            name, sign, text = item.partition("=")
            name = unicodedata.normalize("NFC", name if _is_own_name(theory, name) else name.removeprefix("$"))
            is_padded = not text.strip("=") and name not in theory.inputs  # a value in base64, with no name before it
            if not sign or not (binding_of(theory) or (name.isidentifier() and not is_padded)):
                raise DylogError(f"{option} takes NAME={'VALUE' if option == '--input' else 'FILE'}")
            if name in given:
                raise DylogError(f"the input {name} is given twice")
            given[name] = text if option == "--input" else read_secret(text, f"the file for ${name}")
    found, theory, given = _of_workflow(theory, query, given, PREFIX)
    for name in theory.inputs:
        # A secret that a CI job lacks comes as an empty variable.
        if name not in given and (text := os.environ.get(PREFIX + name.upper(), "")):
            given[name] = text
    _require_exactly(theory, given, f"use --input {{0}}=VALUE, --input-file {{0}}=FILE, or set {PREFIX}{{1}}")
    return found | {name: _checked(theory, each, _read(each, given[name])) for name, each in theory.inputs.items()}


def _is_own_name(theory: Theory, name: str) -> bool:
    """In a workflow, a name may itself start with a dollar, as OData's `$top` does."""
    entries = binding.workflows.values() if (binding := binding_of(theory)) else ()
    return any(f"{leaf.name}.".startswith(f"{name}.") for entry in entries for leaf in entry.inputs.values())


def _of_workflow(
    theory: Theory, query: Query | None, given: Mapping[str, T], prefix: str | None
) -> tuple[dict[str, Term], Theory, dict[str, T]]:
    """The values of an imported workflow's inputs, and what is left to read."""
    if (binding := binding_of(theory)) is None:
        return {}, theory, dict(given)
    from planner.runtime.arazzo.inputs import split

    return split(theory, query or theory.query(), binding, given, prefix)


def _require_exactly(theory: Theory, given: Mapping[str, object], hint: str) -> None:
    known = f"its inputs are {', '.join(theory.inputs)}" if theory.inputs else "it takes none"
    problems = [
        Diagnostic(f"the plan has no input called {name}", hint=suggest(str(name), theory.inputs) or known)
        for name in given
        if name not in theory.inputs
    ]
    problems += [
        Diagnostic(f"the input ${name} has no value", declared.span, hint.format(name, name.upper()))
        for name, declared in theory.inputs.items()
        if name not in given
    ]
    if problems:
        raise DylogError(problems)


def _read(declared: Input, text: str) -> Term:
    """The type says how to read the text, so it is never parsed as a term."""
    if declared.type is types.TEXT:
        try:
            return term_python.from_python(text)
        except Malformed:
            raise _ill_typed(declared) from None
    if (
        isinstance(declared.type, types.Record | types.ListOf | types.MapOf | types.Nullable)
        or declared.type is types.ANY
    ):
        try:
            return term_json.checked(json_values.from_json(json.loads(text, parse_float=Decimal), declared.type))
        except ValueError:
            raise DylogError(Diagnostic(f"the value given for ${declared.name} is not JSON", declared.span)) from None
    word = unicodedata.normalize("NFC", text.strip())
    listed = [item for item in declared.type.members or () if show(item) == word or item == text]
    try:
        return listed[0] if listed else json_values.time_for(word, declared.type) or read_decimal(word)
    except ValueError:
        raise _ill_typed(declared) from None


def _checked(theory: Theory, declared: Input, value: Term) -> Term:
    matcher = Matcher(theory, {}, None)
    if matcher.has_type(value, matcher.resolve_type(declared.type, {})) is not True:
        raise _ill_typed(declared)
    return value


def _ill_typed(declared: Input, hint: str | None = None) -> DylogError:
    problem = f"the value given for ${declared.name} is not of its type, {declared.type}"
    return DylogError(Diagnostic(problem, declared.span, hint))
