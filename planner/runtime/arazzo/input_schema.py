"""Checks a workflow's inputs against their JSON Schema. A schema that cannot be checked is refused, never skipped.

No error here repeats a value.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from jsonschema import Draft202012Validator, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from planner.importers.arazzo.document.input_schema import SCHEMA_KEYWORDS, SCHEMA_LIST_KEYWORDS, SCHEMA_MAP_KEYWORDS
from planner.importers.openapi.pointers import Json
from planner.language.messages import code
from planner.model.diagnostics import Diagnostic, DylogError

_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def nested_violations(workflow: str, schema: Json, given: Json) -> Iterator[Diagnostic]:
    """Responses may supply more, so only each value is checked. Its type is the calling workflow's to say."""
    for error in _errors(schema, given):
        if error.absolute_path and error.validator != "type":
            name = code(".".join(map(str, error.absolute_path)))
            yield Diagnostic(
                f"the input {name} of {code(workflow)} would not meet the `{error.validator}` of its schema"
            )


def _errors(schema: Json, inputs: Json) -> list[ValidationError]:
    schema = _in_draft_2020(schema)
    if fault := next(Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema), None):
        place = "/".join(map(str, fault.absolute_path))
        raise _uncheckable(f"{code(place)} is not valid JSON Schema")
    try:
        return list(Draft202012Validator(schema, registry=Registry()).iter_errors(inputs))  # which fetches nothing
    except Unresolvable:
        raise _uncheckable("it has a `$ref` that cannot be followed, or a part that is not a schema") from None
    except re.error as problem:
        raise _uncheckable(f"the pattern {code(str(problem.pattern))} cannot be read ({problem.msg})") from None


def violations(schema: Json, inputs: Json, from_command: bool) -> Iterator[Diagnostic]:
    for error in _errors(schema, inputs):
        path = list(map(str, error.absolute_path))
        if (
            error.validator == "required"
            and isinstance(error.validator_value, list)
            and isinstance(error.instance, dict)
        ):
            for name in [".".join([*path, key]) for key in error.validator_value if key not in error.instance]:
                hint = (
                    f"use --input {name}=VALUE or --input-file {name}=FILE" if from_command else "give it in `inputs`"
                )
                yield Diagnostic(f"the input {code(name)} has no value", hint=hint)
        else:
            subject = f"the value given for {code('.'.join(path))} does" if path else "the inputs do"
            yield Diagnostic(f"{subject} not meet the `{error.validator}` of the schema")


def _uncheckable(why: str) -> DylogError:
    hint = "mend the schema; `dylog check --strict` places most such faults"
    return DylogError(Diagnostic(f"the schema of the inputs cannot be checked: {why}", hint=hint))


def _in_draft_2020(schema: Json) -> Json:
    """Rewrites what OpenAPI 3.0 and the older drafts spell otherwise, and draft 2020-12 would refuse or ignore."""
    if not isinstance(schema, dict):
        return schema
    found = dict(schema)
    for exclusive, inclusive in _BOUNDS.items():
        if isinstance(found.get(exclusive), bool) and found.pop(exclusive) and inclusive in found:
            found[exclusive] = found.pop(inclusive)
    if isinstance(found.get("dependencies"), dict):
        for name, needed in found.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
            found["allOf"] = [*found.get("allOf", []), {keyword: {name: needed}}]
    for keyword, value in found.items():
        if keyword in SCHEMA_KEYWORDS:
            found[keyword] = _in_draft_2020(value)
        elif keyword in SCHEMA_LIST_KEYWORDS and isinstance(value, list):
            found[keyword] = list(map(_in_draft_2020, value))
        elif keyword in SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            found[keyword] = {name: _in_draft_2020(part) for name, part in value.items()}
    return found
