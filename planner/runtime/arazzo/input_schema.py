"""Checks a workflow's inputs against their JSON Schema. A schema that cannot be checked is refused, never skipped.

No error here repeats a value.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial

import regex
import regress
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from planner.importers.arazzo import limits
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
    schema = _in_draft_2020(schema, set(_keys(inputs)))
    if fault := next(Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema), None):
        place = "/".join(map(str, fault.absolute_path))
        raise _uncheckable(f"{code(place)} is not valid JSON Schema")
    try:
        return list(_Validator(schema, registry=Registry()).iter_errors(inputs))  # which fetches nothing
    except Unresolvable:
        raise _uncheckable("it has a `$ref` that cannot be followed, or a part that is not a schema") from None
    except (re.error, regex.error) as problem:
        raise _uncheckable(f"the pattern {code(vars(problem)['pattern'])} cannot be read ({problem})") from None
    except TimeoutError:
        raise _uncheckable("a pattern takes too long to match") from None


@cache
def _matcher(pattern: str) -> Callable[[str], object]:
    """A pattern is ECMA-262's, with the flag `u` if it is valid so. One in the dialect of Perl or Python is read so."""
    has_foreign_escape = re.search(r"\\[AZzpP]", pattern)  # without `u`, ECMA-262 would take it for the letter
    for flags in ("u",) if has_foreign_escape else ("u", ""):
        with suppress(regress.RegressError):
            find = regress.Regex(pattern, flags).find
            return lambda text: find(text.encode(errors="replace").decode())
    return partial(regex.compile(pattern).search, timeout=limits.REGEX_SECONDS)


def _pattern(validator: object, pattern: str, instance: Json, schema: Json) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not _matcher(pattern)(instance):
        yield ValidationError("it does not match")


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]


def _keys(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        yield from value if isinstance(value, dict) else ()
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)


def _listing(pattern: str, number: int, keys: set[str]) -> str:
    """Three keywords give `patternProperties` to Python's `re`. So each becomes a list of the keys that it matches."""
    try:
        matches = _matcher(pattern)
    except regex.error:
        return pattern  # which is refused if a value comes to it
    return rf"(?#{number})\A(?:{'|'.join(['(?!)', *map(re.escape, filter(matches, keys))])})\Z"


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


def _in_draft_2020(schema: Json, keys: set[str]) -> Json:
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
    if isinstance(patterns := found.get("patternProperties"), dict):
        found["patternProperties"] = {_listing(x, i, keys): part for i, (x, part) in enumerate(patterns.items())}
    for keyword, value in found.items():
        if keyword in SCHEMA_KEYWORDS:
            found[keyword] = _in_draft_2020(value, keys)
        elif keyword in SCHEMA_LIST_KEYWORDS and isinstance(value, list):
            found[keyword] = [_in_draft_2020(part, keys) for part in value]
        elif keyword in SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            found[keyword] = {name: _in_draft_2020(part, keys) for name, part in value.items()}
    return found
