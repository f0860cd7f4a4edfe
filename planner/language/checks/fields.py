"""Checks that each field is one that its record's type has, and that a sent record fits its message's declaration."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from planner.language.messages import code, either, shown, suggest, warning
from planner.language.patterns import direction, is_a, is_input, is_named, structs
from planner.language.static.occurrences import Use, UseIndex, flat
from planner.language.static.type_inference import Kinds, TypeInference, has_part, is_matched, parts
from planner.language.syntax.lexer import locate
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic, Span, Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import read_time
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
        if declared and direction(step, theory.agent) == "out" and (form := _only_form(inferred, declared, step, use)):
            for arg, kind, name in zip(step.args, form, declared.head.args, strict=True):
                yield from _sent(inferred, arg, kind, t.show(name), use)
    for law in flat(theory.fresh):
        if law.head.key not in theory.messages or direction(law.head, theory.agent) == "out":
            yield Diagnostic(f"`gives fresh` is about an incoming message, and `{law.head.name}` is none", law.span)


def warnings(index: UseIndex) -> Iterator[Diagnostic]:
    """A property about a misspelt value of an enumeration would hold for no reason."""
    if not index.theory.has_json:
        return
    inferred = TypeInference(index)
    yield from _times_in_quotes(index, inferred)
    for atom, owner in index.atoms:
        if isinstance(atom, n.Compare) and atom.operator in ("=", "!=", "in"):
            for field, other in ((atom.left, atom.right), (atom.right, atom.left)):
                for value in t.split_list(other)[0] if atom.operator == "in" else [other]:
                    yield from _unlisted(value, inferred.of(field, owner), atom.span) if is_a(field, t.FIELD) else ()
    for use in index.uses:
        for part in filter(is_named, structs(use.term)) if is_matched(use, index.theory) else ():
            for place, arg in enumerate(part.args):
                yield from _unlisted(arg, inferred.of_argument(part, place), use.span) if t.is_record(arg) else ()


def _times_in_quotes(index: UseIndex, inferred: TypeInference) -> Iterator[Diagnostic]:
    """Only a comparison reads such a text as a time. So a list of forbidden times would forbid nothing."""
    searched = {}  # each list, as it is written after `in`, with the types of what is sought in it
    for atom, owner in index.atoms:
        if isinstance(atom, n.Compare) and atom.operator == "in":
            searched[owner, atom.right] = sought = inferred.of(atom.left, owner)
            yield from _items_in_quotes(atom.right, sought, atom.span)
    facts = [(use, part) for use in index.uses if use.role != "step" for part in filter(is_named, structs(use.term))]
    places = [(use, fact, place, arg) for use, fact in facts for place, arg in enumerate(fact.args)]
    lists = {(fact.key, place): kinds for use, fact, place, arg in places if (kinds := searched.get((use.owner, arg)))}
    for use, fact, place, arg in places:
        yield from _in_quotes(arg, inferred.of_argument(fact, place), use.span)
        yield from _items_in_quotes(arg, lists.get((fact.key, place), Kinds()), use.span)


def _items_in_quotes(items: Term, kinds: Kinds, span: Span) -> list[Diagnostic]:
    return [found for item in t.split_list(items)[0] for found in _in_quotes(item, kinds, span)]


def _in_quotes(value: Term, kinds: Kinds, span: Span) -> Iterator[Diagnostic]:
    if isinstance(value, str) and types.TIME in kinds and types.TEXT not in kinds and (time := read_time(value)):
        yield warning(f"{shown(value)} is a text here, so it equals no time", span, f"write {shown(time)}")
    for name, part in records.fields_of(value).items() if t.is_record(value) else ():
        yield from _in_quotes(part, parts(kinds, name), span)
    yield from _items_in_quotes(value, parts(kinds, None), span) if is_a(value, t.CONS) else ()


def _unlisted(value: Term, kinds: Kinds, span: Span) -> Iterator[Diagnostic]:
    if t.is_record(value):
        for name, part in records.fields_of(value).items():
            yield from _unlisted(part, parts(kinds, name), span)
    elif kinds and not t.flags_of(value) and value is not t.NULL and all(kind.members for kind in kinds):
        listed = [member for kind in kinds for member in kind.members or ()]
        if value not in listed:
            yield warning(f"this field is never {shown(value)}", span, _meant(value, listed))


def _meant(value: Term, listed: Sequence[Term]) -> str | None:
    return suggest(t.show(value), map(t.show, listed))


def _only_form(inferred: TypeInference, declared: n.Message, step: Struct, use: Use) -> Sequence[Type] | None:
    """Of several declarations, the first that the other arguments may fit, if those agree on the last."""
    forms = [
        x
        for x in declared.forms
        if all(_may_fit(inferred, *pair, use) for pair in zip(step.args[:-1], x, strict=False))
    ]
    forms = forms or list(declared.forms)
    return forms[0] if len({form[-1] for form in forms}) == 1 else None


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
        hint = f'a text is written in quotes, as in "{t.show(value)}"' if is_name else _meant(value, kind.members or ())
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
