"""Checks each `comes from`, and adds the laws that a look-up needs to the theory.

The guard and the proof of `any_calls` then take the same steps: the look-up, an action that marks its key as known, and
one that forgets all instances again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from planner.language.messages import code, shown
from planner.language.patterns import direction, is_named, may_match, strip_prefixes
from planner.language.static.occurrences import UseIndex, flat
from planner.language.static.read_write_sets import Footprint
from planner.model.ast import lookups
from planner.model.ast import theory as n
from planner.model.diagnostics import Diagnostic
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Type

_Law = TypeVar("_Law", n.Rule, n.Effect, n.Expects, n.Fresh)


def check(index: UseIndex) -> Iterator[Diagnostic]:
    theory = index.theory
    is_policy = any(name == lookups.SEES for name, _ in theory.messages)
    for source in theory.comes_from.values():
        if not is_policy:
            yield Diagnostic("`comes from` is for a guard", source.span, "add a query that does `any_calls(SERVICE)`")
        else:
            yield from _source(theory, source)
    for head in _guarded_heads(theory) if is_policy else ():
        rule, forms = head, theory.messages[head.head.key].forms if head.head.key in theory.messages else ()
        for name in _optional_fields(rule.head.args[-1], forms[0][-1]) if forms else ():
            message = (
                f"this head needs the optional field {code(name)}, so a call could skip the rule by leaving it out"
            )
            yield Diagnostic(message, rule.span, f"name the whole call in the head, and test `Call.{name}`")


def _guarded_heads(theory: n.Theory) -> list[n.Rule]:
    claims = [prop.condition for query in theory.queries.values() for prop in query.properties]
    events = [(claim.occurs.event, claim.span) for claim in claims if isinstance(claim, n.Unmet)]
    before = [n.Rule(event, None, span) for event, span in events if isinstance(event, Struct) and event.args]
    return [rule for rule in (*flat(theory.tell), *before) if direction(rule.head, theory.agent) != "in"]


def _optional_fields(pattern: Term, kind: Type) -> Iterator[str]:
    for name, part in records.fields_of(pattern).items() if t.is_record(pattern) else ():
        if types.allows_null(kind.part(name)):
            yield name
        else:
            yield from [f"{name}.{inner}" for inner in _optional_fields(part, kind.part(name))]


def _source(theory: n.Theory, source: n.ComesFrom) -> Iterator[Diagnostic]:
    step, fluent = source.step, source.fluent
    is_call = step.key in theory.messages and direction(step, theory.agent) == "out"
    if not is_named(fluent) or fluent.key in theory.rules:
        yield Diagnostic(f"{shown(fluent)} is no fluent, so it cannot be looked up", source.span)
    elif not is_call and step.key not in theory.senses:
        yield Diagnostic(f"`{step.name}` is neither a call to a service nor a sensing action", source.span)
    elif loose := [var for var in t.variables(step) if var not in t.variables(fluent) + records.tails(step)]:
        yield Diagnostic(f"`{loose[0].name}` is no part of {shown(fluent)}, so it has no value", source.span)
    elif not any(may_match(strip_prefixes(belief), fluent) for belief in _found_by(theory, step)):
        hint = "add a law on its reply, or let it sense that" if is_call else None
        yield Diagnostic(f"`{step.name}` does not find out {shown(fluent)}", source.span, hint)


def _replies(theory: n.Theory, call: Struct) -> list[Key]:
    return list(dict.fromkeys([reply.key for law in theory.expects.get(call.key, ()) for reply in law.replies]))


def _found_by(theory: n.Theory, step: Struct) -> list[Term]:
    laws = [law for key in (step.key, *_replies(theory, step)) for law in theory.effects.get(key, ())]
    sensed = [outcome for law in theory.senses.get(step.key, ()) for outcome in law.outcomes]
    return [*sensed, *[belief for law in laws for belief in law.beliefs]]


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
    keys = [call.key, *_replies(theory, call)]
    found = {key for key, source in theory.comes_from.items() if source.step.key == call.key}
    rules = [x for x in theory.tell.get(call.key, ()) if not Footprint(theory).add_condition(x.condition).reads & found]
    declared = [replace(theory.messages[key], head=lookups.quiet(theory.messages[key].head)) for key in keys]
    expected = [replace(law, replies=tuple(map(lookups.quiet, law.replies))) for law in theory.expects[call.key]]
    return replace(
        theory,
        messages={**theory.messages, **{message.head.key: message for message in declared}},
        tell={**theory.tell, **_copied({call.key: rules}, keys)},
        expects={**theory.expects, **_copied({call.key: expected}, keys)},
        effects={**theory.effects, **_copied(theory.effects, keys)},
        fresh={**theory.fresh, **_copied(theory.fresh, keys)},
    )


def _copied(laws: Mapping[Key, Sequence[_Law]], keys: list[Key]) -> dict[Key, list[_Law]]:
    groups = [[replace(law, head=lookups.quiet(law.head)) for law in laws.get(key, ())] for key in keys]
    return {group[0].head.key: group for group in groups if group}
