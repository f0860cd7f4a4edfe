"""Warns of what is valid but looks like a typo, which could make a property hold by accident."""

from collections import Counter
from collections.abc import Iterator, Sequence

from planner.language import limits
from planner.language.checks.steps import looks_like_message, message_declaration
from planner.language.messages import closest, one_typo_apart, other_arity, pattern, shown, warning
from planner.language.patterns import inputs_in, is_a, is_named, may_match, reversed_message, structs
from planner.language.static.occurrences import Owner, Use, UseIndex
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Key, Struct, Term, Type, Var

_TYPE_NAMES = {
    **dict.fromkeys(("text", "string", "str"), "text"),
    **dict.fromkeys(("int", "integer"), "int"),
    **dict.fromkeys(("bool", "boolean"), "bool"),
    **dict.fromkeys(("decimal", "number"), "decimal"),
}
"""Words for types, here and in other languages, each with the type that it means."""


def check(index: UseIndex) -> Iterator[Diagnostic]:
    own = [use for use in index.uses if not use.in_library]
    steps: dict[Key, list[Struct]] = {}
    for step, _ in index.calls("step", "reply"):
        steps.setdefault(step.key, []).append(step)
    names = [(part, use) for use in own for part in structs(use.term) if is_named(part)]
    yield from _near_misses(index, names)
    yield from _look_alikes(index, names)
    yield from _singleton_variables(index, own, {part.name for part, _ in names if not part.args})
    yield from _undeclared_messages(index)
    yield from _reversed_messages(index, names, steps)
    yield from _outside_their_type(index)
    yield from _lists_of_type_names(index, own)


def _deletions(name: str) -> set[str]:
    """Two names that are one typo apart share one of these."""
    return {name, *(name[:i] + name[i + 1 :] for i in range(min(len(name), 60)))}


def _near_misses(index: UseIndex, names: list[tuple[Struct, Use]]) -> Iterator[Diagnostic]:
    """A name that is written once, beside one that is written more often."""
    theory = index.theory
    owners: dict[Key, set[Owner | None]] = {key: {None} for key in theory.messages}
    for part, use in names:
        owners.setdefault(part.key, set()).add(use.owner)
    written = Counter(part.key for part, use in names if not isinstance(use.owner, n.Senses))
    library = {part.key for use in index.uses if use.in_library for part in structs(use.term) if is_named(part)}
    established = {key for key in owners if len(owners[key]) > 1 or written[key] > 1} | library | set(theory.messages)
    neighbours: dict[str, list[Key]] = {}
    for key in sorted(established):
        for short in _deletions(key[0]):
            neighbours.setdefault(short, []).append(key)
    asked = {part.key for part, use in names if use.in_property}
    stated = Counter(part.key for part, use in names if not use.in_property)
    for part, use in names:
        repeated_in_property = (
            part.key in asked and stated[part.key] == 1 and not use.in_property
        )  # a property repeats the typo
        if (part.key in established and not repeated_in_property) or use.role == "clause":
            continue
        near = sorted({key for short in _deletions(part.name) for key in neighbours.get(short, ())})
        if repeated_in_property:
            near = [key for key in near if stated[key] > 1 and key not in asked]
        if meant := [key for key in near if key[1] == len(part.args) and one_typo_apart(key[0], part.name)]:
            where = "here and in properties" if repeated_in_property else "here"
            yield warning(f"`{part.name}` occurs only {where}", use.place(part), f"did you mean `{meant[0][0]}`?")
        elif (
            part is use.term
            and not repeated_in_property
            and (arity := other_arity(part.key, _other_arity_candidates(index, use, near, asked)))
        ):
            yield warning(arity, use.place(part), "nothing else in the spec refers to this one")


def _other_arity_candidates(index: UseIndex, use: Use, near: list[Key], asked: set[Key]) -> list[Key]:
    if use.role == "law" and isinstance(use.owner, n.Effect | n.Senses):
        return [key for key in near if key in index.events]
    return [key for key in near if key in asked and key not in index.events] if use.role in ("written", "rule") else []


def _look_alikes(index: UseIndex, names: list[tuple[Struct, Use]]) -> Iterator[Diagnostic]:
    """Names that read as an input or a secret, and are not."""
    theory = index.theory
    secrets = {s.term.name: s.term.key for s in theory.secrets if isinstance(s.term, Struct)}
    for part, use in names:
        if use.role != "step" or part is use.term:
            continue
        if not part.args and part.name in theory.inputs and not inputs_in(use.term):
            yield warning(f"`{part.name}` here is a constant", use.place(part), f"the input is written `${part.name}`")
        elif secrets.get(part.name, part.key) != part.key:
            message = f"{shown(part)} is not the secret `{pattern(secrets[part.name])}`, so `learns` does not follow it"
            yield warning(message, use.place(part), "give both the same number of arguments, or rename one")


def _singleton_variables(index: UseIndex, own: list[Use], atoms: set[str]) -> Iterator[Diagnostic]:
    statements: dict[Owner, list[tuple[Var, Use]]] = {}
    typed: set[tuple[Owner, Term]] = set()
    for use in own:
        for part in t.subterms(use.term) if t.flags_of(use.term) & t.OPEN else ():
            if isinstance(part, Var) and not part.name.startswith("_"):
                statements.setdefault(use.owner, []).append((part, use))
            elif pick := types.as_pick(part):
                typed.add((use.owner, pick.variable))
    constants = {name.casefold(): name for name in (*atoms, "self")}
    for owner, occurrences in statements.items():
        counts = Counter(var for var, _ in occurrences)
        for var, use in occurrences:
            if counts[var] > 1 or (owner, var) in typed:
                continue
            message = f"`{var.name}` is a variable that occurs only here, so it stands for anything"
            meant = constants.get(var.name.casefold())
            if meant and (meant == "self" or use.role not in ("law", "clause", "rule")):
                yield warning(message, use.place(var), f"did you mean `{meant}`? If not, write `_`")
            elif len(counts) < 200 and use.role not in ("law", "clause", "rule"):
                near = [other.name for other in counts if one_typo_apart(other.name, var.name)]
                if use.in_property and var.name.isalpha():
                    near += filter(None, [closest(var.name, (o.name for o in counts if o.name.isalpha()), cutoff=0.8)])
                if near:
                    yield warning(message, use.place(var), f"did you mean `{near[0]}`? If not, write `_`")


def _undeclared_messages(index: UseIndex) -> Iterator[Diagnostic]:
    theory, seen = index.theory, set()
    for term, use in index.calls("step", "law"):
        undeclared = term.key in index.actions and term.key not in theory.locals
        if undeclared and term.key not in seen and looks_like_message(term, theory.agent):
            seen.add(term.key)
            hint = f"declare it with {message_declaration(term)}, or say `local {pattern(term.key)}.`"
            message = f"`{term.name}` looks like a message, but counts as an action that nobody sees"
            yield warning(message, use.place(term), hint)


def _reversed_messages(
    index: UseIndex, names: list[tuple[Struct, Use]], steps: dict[Key, list[Struct]]
) -> Iterator[Diagnostic]:
    """A law or a `done` for a message that only ever goes the other way."""
    named = [(part.args[0], use) for part, use in names if part.key == n.DONE]
    named += [(part, use) for part, use in names if use.role == "law" and part is use.term]
    for event, use in named[: limits.SEARCHES]:
        if isinstance(event, Struct) and event.key in index.theory.messages:
            reversed_event, happen = reversed_message(event), steps.get(event.key, ())
            if not any(may_match(event, s) for s in happen) and any(may_match(reversed_event, s) for s in happen):
                hint = f"the sender comes first: did you mean {shown(reversed_event)}?"
                yield warning(f"no step that a query reaches is {shown(event)}", use.place(event), hint)


def _outside_their_type(index: UseIndex) -> Iterator[Diagnostic]:
    for atom, _ in index.atoms:
        if isinstance(atom, n.Compare) and atom.operator in ("=", "!="):
            for given, other in ((atom.left, atom.right), (atom.right, atom.left)):
                if is_a(given, t.INPUT) and not t.flags_of(other):
                    declared = index.theory.inputs[str(given.args[0])].type
                    if not _may_hold(declared, other):
                        message = f"{shown(given)} never equals {shown(other)}"
                        yield warning(message, atom.span, f"its type is {shown(declared.term)}")


def _may_hold(declared: Type, value: Term) -> bool:
    if isinstance(declared, types.Nullable):
        return value is t.NULL or _may_hold(declared.inner, value)
    if declared.members is not None:
        return any(may_match(item, value) for item in declared.members)
    if isinstance(declared, types.Scale | types.Interval):
        return isinstance(value, (Fixed | str) if declared.is_time else (Fixed | int))
    return isinstance(value, str if declared is types.TEXT else int)


def _lists_of_type_names(index: UseIndex, own: list[Use]) -> Iterator[Diagnostic]:
    """`[text]` looks like the type of lists of texts. `[text, image]` is plainly a choice of two names."""
    declared = [(each.type, each.span) for each in index.theory.inputs.values()]
    declared += [(pick.type, use.place(pick.variable)) for use in own for pick in types.picks_in(use.term)]
    for type_, span in declared:
        if type_.members and all(map(_names_a_type, type_.members)):
            values = "one value" if len(type_.members) == 1 else "values"
            message = f"the type {shown(type_.term)} has only the {values} written in it, and is no type of lists"
            yield warning(message, span, f"for a list, write `list of {_item_type(type_.members)}`")


def _item_type(members: Sequence[Term]) -> str:
    """What was meant by the brackets around these, or `any` if that is no basic type."""
    item = members[0] if len(members) == 1 else None
    return _TYPE_NAMES.get(item.name, "any") if isinstance(item, Struct) and not item.args else "any"


def _names_a_type(term: Term) -> bool:
    """Also `[text]` and `item(text, int)`, as members of a type."""
    atoms = [part.name for part in structs(term) if is_named(part) and not part.args]
    return types.is_pick(term) or (bool(atoms) and set(atoms) <= _TYPE_NAMES.keys())
