"""Checks that each field is one that its record's type has, and that a sent record fits its message's declaration."""

from collections.abc import Iterator
from contextlib import suppress

from planner.language.messages import code, either, shown, suggest
from planner.language.patterns import direction, is_a, is_input, is_named, structs
from planner.language.static.occurrences import Use, UseIndex, flat
from planner.language.static.type_inference import Kinds, TypeInference, has_part, is_matched, parts
from planner.language.syntax.lexer import locate
from planner.model.diagnostics import Diagnostic, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, Type, Var
from planner.model.semantics.unification import EvaluationError, Matcher

_LISTED = 8


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    if not theory.has_json:
        return
    inferred = TypeInference(index)
    for use in index.uses:
        for part in structs(use.term):
            if part.name == t.FIELD:
                yield from _field(str(part.args[1]), inferred.of(part.args[0], use.owner), use)
            for place, arg in enumerate(part.args) if is_named(part) and is_matched(use, theory) else ():
                yield from _pattern(arg, inferred.of_argument(part, place), use)
    for step, use in index.calls("step"):
        declared = theory.messages.get(step.key)
        if declared and len(declared.forms) == 1 and direction(step, theory.agent) == "out":
            for arg, kind, name in zip(step.args, declared.forms[0], declared.head.args, strict=True):
                yield from _sent(inferred, arg, kind, t.show(name), use)
    for law in flat(theory.fresh):
        if law.head.key not in theory.messages or direction(law.head, theory.agent) == "out":
            yield Diagnostic(f"`gives fresh` is about an incoming message, and `{law.head.name}` is none", law.span)


def _field(name: str, kinds: Kinds, use: Use) -> Iterator[Diagnostic]:
    if kinds and not any(has_part(kind, name) for kind in kinds):
        known = sorted({field for kind in kinds if isinstance(kind, types.Record) for field in kind.fields})
        listed = f"it has {', '.join(map(code, known[:_LISTED]))}{', …' * (len(known) > _LISTED)}" if known else None
        message = f"{either(sorted(shown(kind.term) for kind in kinds)[:3])} has no field {code(name)}"
        yield Diagnostic(f"the type {message}", locate(name, use.span), suggest(name, known) or listed)


def _pattern(pattern: Term, kinds: Kinds, use: Use) -> Iterator[Diagnostic]:
    for name, part in records.fields_of(pattern).items() if t.is_record(pattern) else ():
        yield from _field(name, kinds, use)
        yield from _pattern(part, parts(kinds, name), use)


def _sent(inferred: TypeInference, value: Term, wanted: Type, path: str, use: Use) -> Iterator[Diagnostic]:
    """What only a run can tell is left to the proof."""
    kind = wanted.inner if isinstance(wanted, types.Nullable) else wanted
    if t.is_record(value) and isinstance(kind, types.Record | types.MapOf):
        fields = records.fields_of(value)
        unknown = [
            error for name in fields if kind is not types.ANY_RECORD for error in _field(name, Kinds([kind]), use)
        ]
        yield from unknown
        for name in kind.required if isinstance(kind, types.Record) and not unknown else ():
            if name not in fields:
                yield Diagnostic(
                    f"`{path}` lacks the required field {code(name)}",
                    use.span,
                    f"its type is {shown(kind.part(name).term)}",
                )
        for name, part in fields.items():
            yield from _sent(inferred, part, kind.part(name), f"{path}.{t.show_field(name)}", use)
    elif is_a(value, t.CONS) and isinstance(kind, types.ListOf):
        for item in t.split_list(value)[0]:
            yield from _sent(inferred, item, kind.item, f"{path}[…]", use)
    elif not _may_fit(inferred, value, wanted, use):
        is_name = (
            isinstance(value, Struct) and not value.args and (kind is types.TEXT or value.name in (kind.members or ()))
        )
        hint = f'a text is written in quotes, as in "{t.show(value)}"' if is_name else None
        yield Diagnostic(
            f"`{path}` must be of the type {shown(wanted.term)}, and {shown(value)} is not", use.place(value), hint
        )


def _may_fit(inferred: TypeInference, value: Term, wanted: Type, use: Use) -> bool:
    matcher, candidates = Matcher(inferred.theory, {}, None), [value]
    if t.flags_of(value):
        given = inferred.of(value, use.owner) if is_input(value) else ()
        candidates = [types.Pick(Var("_"), kind).term for kind in given] or [Var("_")]
    with suppress(EvaluationError, Undecided):
        return any(matcher.has_type(each, wanted) is not False for each in candidates)
    return True
