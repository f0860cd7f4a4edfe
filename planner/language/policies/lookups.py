"""Adds the laws that a look-up needs to the theory.

The guard and the proof of `any_calls` then take the same steps: the look-up, an action that marks its key as known, and
one that forgets all instances again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from planner.language.patterns import strip_prefixes
from planner.language.static.occurrences import flat
from planner.language.static.read_write_sets import Footprint
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Type, Var
from planner.model.step.filters import requirements

_Law = TypeVar("_Law", n.Rule, n.Effect, n.Fresh)


def guarded_calls(theory: n.Theory) -> list[Struct]:
    """A pattern for the calls of each tool, of all the services that some `any_calls` names."""
    expects = {**theory.expects, **theory.unawaited}
    picked = [key for key in expects if (lookups.pick_name(key[0]), key[1]) in theory.messages]
    return [expects[key][0].head for key in picked if (lookups.SEES, 3) in theory.messages]


def replies_to(theory: n.Theory, call: Struct) -> list[Key]:
    laws = theory.expects.get(call.key) or theory.unawaited.get(call.key, ())
    return list(dict.fromkeys([reply.key for law in laws for reply in law.replies]))


def is_tool(theory: n.Theory, reply: Key) -> bool:
    """Whether that is a tool's reply. An operation's has a number for its status."""
    return any(lookups.OK in (form[2].members or ()) for form in theory.messages[reply].forms)


def key_type(theory: n.Theory, source: n.ComesFrom, var: Var) -> Type:
    """What a part of the key can be: as the tool's schema has it or, for a sensor, as all its readers give it."""
    if source.step.key in theory.messages:
        return type_in(theory, source.step, var)
    laws: list[n.Rule | n.Effect] = [*flat(theory.tell), *flat(theory.effects), *flat(theory.rules)]
    laws += [rule for q in theory.queries.values() for each in requirements(q).values() for rule in flat(each)]
    readers = [(law.head, atom) for law in laws if law.head.name.isidentifier() for atom in n.atoms(law.condition)]
    read = [(head, strip_prefixes(atom.term)) for head, atom in readers if isinstance(atom, n.Holds)]
    kinds = {
        type_in(theory, head, given)
        for head, fluent in read
        if isinstance(fluent, Struct) and fluent.key == source.fluent.key
        for own, given in zip(source.fluent.args, fluent.args, strict=True)
        if own is var
    }
    return kinds.pop() if len(kinds) == 1 else types.ANY


def type_in(theory: n.Theory, call: Struct, term: Term) -> Type:
    """Of a variable in a call's arguments, or of a field of one."""
    declared, (root, names) = theory.messages.get(call.key), records.path_of(term)
    todo = [(call.args[-1], declared.forms[0][-1])] if declared and len(declared.forms) == 1 else []
    for part, kind in todo:
        if isinstance(root, Var) and part is root:
            return reduce(field_type, names, kind)
        todo += [(x, field_type(kind, key)) for key, x in records.fields_of(part).items()] if t.is_record(part) else []
    return types.ANY


def field_type(kind: Type, name: str) -> Type:
    """A map may lack any key."""
    return types.nullable(kind.item) if isinstance(kind, types.MapOf) else kind.part(name)


def with_lookups(theory: n.Theory) -> n.Theory:
    for source in theory.comes_from.values():
        theory = replace(theory, effects={**theory.effects, **_bookkeeping(source)})
        if source.step.key in theory.messages:
            theory = _with_quiet_copy(theory, source.step)
    return theory


def _bookkeeping(source: n.ComesFrom) -> dict[Key, list[n.Effect]]:
    marker, forget, span = lookups.known(source), lookups.forget(source), source.span
    fluent = t.rename(source.fluent, lambda var: t.Var(f"{var.name}{var.index}" if var.name == "_" else var.name))
    held = [marker, fluent, *([t.deny(fluent)] if lookups.is_question(source) else [])]
    return {
        marker.key: [n.Effect(marker, True, (marker,), None, span)],
        forget.key: [n.Effect(forget, False, (t.deny(each),), n.Holds(each, span), span) for each in held],
    }


def _with_quiet_copy(theory: n.Theory, call: Struct) -> n.Theory:
    """A rule that reads what the call is to find out cannot be asked before it, so the copy goes without that."""
    keys = [call.key, *replies_to(theory, call)]
    found = {key for key, source in theory.comes_from.items() if source.step.key == call.key}
    rules = [x for x in theory.tell.get(call.key, ()) if not Footprint(theory).add_condition(x.condition).reads & found]
    declared = [replace(theory.messages[key], head=lookups.quiet(theory.messages[key].head)) for key in keys]
    return replace(
        theory,
        messages={**theory.messages, **{message.head.key: message for message in declared}},
        tell={**theory.tell, **_copied({call.key: rules}, keys)},
        effects={**theory.effects, **_copied(theory.effects, keys)},
        fresh={**theory.fresh, **_copied(theory.fresh, keys)},
    )


def _copied(laws: Mapping[Key, Sequence[_Law]], keys: list[Key]) -> dict[Key, list[_Law]]:
    groups = [[replace(law, head=lookups.quiet(law.head)) for law in laws.get(key, ())] for key in keys]
    return {group[0].head.key: group for group in groups if group}
