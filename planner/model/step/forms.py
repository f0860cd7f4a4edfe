"""Messages that declare types: whether one fits them, and which of its values a law calls fresh.

Each declaration is a form. The first form whose other arguments fit decides the type of the last argument.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, all_of, any_of, both, either, negate, unless
from planner.model.logic.terms import Struct, Term, Type, Var
from planner.model.semantics.context import Context
from planner.model.semantics.data import record_matching
from planner.model.semantics.received_provenance import Trust
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError

Form = Sequence[Type]


def forms_of(context: Context, event: Term) -> Sequence[Form]:
    message = context.theory.messages.get(event.key) if isinstance(event, Struct) else None
    return message.forms if message else ()


def selected(context: Context, message: Struct) -> Iterator[tuple[Guard, Form]]:
    """Each form that may decide, with the guard under which it does. A pattern's variables may select any."""
    earlier: Guard = False
    for form in forms_of(context, message):
        leads = all_of(map(context.has_type, message.args[:-1], form))
        if (first := unless(leads, earlier)) is not False:
            yield first, form
        if all(t.is_ground(arg) or kind is types.ANY for arg, kind in zip(message.args[:-1], form, strict=False)):
            earlier = either(earlier, leads)


def fits(context: Context, message: Struct) -> Guard:
    """For a pattern, whether some instance may."""
    if not forms_of(context, message):
        return True
    return any_of([both(g, context.has_type(message.args[-1], form[-1])) for g, form in selected(context, message)])


def check_sent(context: Context, message: Struct) -> None:
    if (misfit := negate(fits(context, message))) is not False:
        hint = "where that depends on an input or a reply, test the value first, as in `if X != null` or `if N > 0`"
        context.faults.report(misfit, EvaluationError(f"`{message.name}` {mismatch(context, message)}", hint))


def mismatch(context: Context, message: Struct) -> str:
    """Says where a message may not fit its types, without showing a value."""
    for _, form in selected(context, message):
        name = t.show(context.theory.messages[message.key].head.args[-1])
        if problem := _mismatch(context, message.args[-1], form[-1], name):
            return f"does not fit its declaration: {problem}"
    return "fits none of its declarations"


def _mismatch(context: Context, value: Term, kind: Type, path: str) -> str | None:
    if context.has_type(value, kind) is True:
        return None
    inner = kind.inner if isinstance(kind, types.Nullable) else kind
    if isinstance(inner, types.Record) and t.is_record(t.peel(value)):
        for name, wanted in inner.fields.items():
            part = record_matching.field(context, value, name)
            if problem := _mismatch(context, part, wanted, f"{path}.{t.show_field(name)}"):
                return problem
    return f"`{path}` is missing" if t.peel(value) is t.NULL else f"`{path}` is not of the type `{kind}`"


def narrowed(pattern: Term, kind: Type, tails: dict[Var, Type]) -> Term:
    """The pattern with a type on each variable. `tails` gets the type of each record that it takes apart."""
    pick = types.as_pick(pattern)
    inner = kind.inner if isinstance(kind, types.Nullable) else kind
    if kind is types.ANY:
        return pattern
    if isinstance(pattern, Var) or (pick and (pick.type is types.ANY or isinstance(pick.type, types.Record))):
        return types.Pick(pick.variable if pick else pattern, kind).term
    if t.is_record(pattern) and records.is_pattern(pattern) and isinstance(inner, types.Record):
        tails[t.variables(pattern.args[-1])[0]] = inner
        fields = {name: narrowed(part, inner.part(name), tails) for name, part in records.fields_of(pattern).items()}
        return records.record(fields, pattern.args[-1])
    if t.is_record(pattern) and records.is_pattern(pattern) and isinstance(inner, types.MapOf):
        return types.Pick(t.variables(pattern.args[-1])[0], inner).term
    if isinstance(pattern, Struct) and pattern.name == t.CONS and isinstance(inner, types.ListOf):
        return Struct(t.CONS, (narrowed(pattern.args[0], inner.item, tails), narrowed(pattern.args[1], inner, tails)))
    return pattern


def typed(context: Context, pattern: Term) -> list[Term]:
    """A pattern in each of its forms, for whoever makes up real values. `fits` must still judge those."""
    if not forms_of(context, pattern) or not isinstance(pattern, Struct):
        return [pattern]
    return [
        Struct(pattern.name, tuple([_with_required(arg, kind) for arg, kind in zip(pattern.args, form, strict=True)]))
        for _, form in selected(context, pattern)
    ]


def _with_required(pattern: Term, kind: Type) -> Term:
    inner = kind.inner if isinstance(kind, types.Nullable) else kind
    if not (t.is_record(pattern) and isinstance(inner, types.Record | types.MapOf)):
        return narrowed(pattern, kind, {})
    fields = {name: _with_required(part, inner.part(name)) for name, part in records.fields_of(pattern).items()}
    required = inner.required if isinstance(inner, types.Record) else ()
    return records.record({name: records.example(inner.part(name), name) for name in required} | fields)


def declared(context: Context, message: Struct) -> list[Form]:
    return [form for _, form in selected(context, message)]


def trusted(context: Context, message: Struct) -> list[Trust]:
    found: list[Trust] = []
    for law in context.theory.fresh.get(message.key, ()):
        if (applies := context.match_head(law.head, message, env := Env())) is not False:
            for value in law.values if context.needs.denies_flow else ():
                context.resolve(value, env)  # a proof must follow the field, which may be the only one
            paths = map(records.path_of, law.values)
            found += [(applies, (law.head.args.index(root), *names)) for root, names in paths]
    return found
