"""Functional fluents, as in SAS+: after `one status(Order, _)`, gaining an instance denies its rivals.

An instance's rivals are the other instances with its key. They are endless, so their denials are not stored. A rival is
denied while some instance with its key is believed. When that belief goes and none takes its place, the instance stays
on record as a candidate, and so does each that may since have been gained: all the others are still denied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, both, unless
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.context import Context
from planner.model.semantics.kd45 import Literal
from planner.model.semantics.solutions import Env, Solutions, under, when, with_fresh_constants

Lookup = Callable[[tuple[Term, ...], Env, bool], Solutions]
"""Matches the agents and the fluent of a belief. The last argument says whether the bindings are needed."""


def with_key_of(context: Context, literal: Literal, env: Env) -> Iterator[tuple[Guard, Env, tuple[Term, ...]]]:
    """For each `one` that covers the literal's fluent, the literal's subject with a variable for each value."""
    *agents, fluent = map(t.plain, literal.subject)
    for declared in context.theory.functions.get(literal.fluent.key, ()):
        pattern, matched = t.rename(declared.term, lambda var: Var(f"one {var.name}", var.index)), dict(env)
        if (covers := context.unify(pattern, fluent, matched)) is not False:
            keys = {var: t.plain(context.resolve(var, matched)) for var in t.variables(pattern) if var.name != "one _"}
            bound = env | {var: t.plain(context.resolve(var, matched)) for var in t.variables(fluent) if var in matched}
            yield covers, bound, (*agents, context.resolve(pattern, keys))


def denials(context: Context, literal: Literal, env: Env, believed: Lookup, candidates: Lookup | None) -> Solutions:
    """The instances of a negative literal that are rivals of a `believed` one or else of the `candidates`."""

    def has(lookup: Lookup, subject: tuple[Term, ...], bound: Env) -> Guard:
        filled = tuple([context.resolve(part, bound) for part in subject])
        return context.some(len(context.variables), lookup(filled, {}, False))

    found: Solutions = []
    for covers, start, alike in with_key_of(context, literal, env):
        asked = t.variables(*literal.subject)
        for lookup in filter(None, (believed, candidates)):
            for guard, bound in lookup(alike, start, not set(asked).isdisjoint(t.variables(*alike))):
                bound = env | {var: context.resolve(var, bound) for var in asked if var in bound}
                generic = with_fresh_constants(context.resolve(literal.fact, bound), bound)
                context.met_generic |= len(generic) > len(bound)
                guard = unless(both(covers, guard), has(lookup, literal.subject, generic))
                found += when(guard if lookup is believed else unless(guard, has(believed, alike, generic)), generic)
    return found


def denied_by(context: Context, belief: Term, pattern: Term) -> list[tuple[Guard, Term]]:
    """What gaining a belief that is no instance of the pattern denies of it. `any` stands for every value."""
    if not (isinstance(belief, Struct) and isinstance(pattern, Struct) and belief.key == pattern.key):
        return []
    found: list[tuple[Guard, Term]] = []
    for covers, _, (alike,) in with_key_of(context, Literal("+", (belief,)), {}):
        env: Env = {}
        guard = unless(both(covers, context.unify(pattern, alike, env)), context.unify(pattern, belief, {}))
        if guard is not False:
            found.append((guard, t.deny(t.rename(t.plain(context.resolve(pattern, env)), lambda _: Struct("any ")))))
    return found


def rivals(context: Context, key: Key, lookup: Callable[[Struct, Env], Solutions]) -> Solutions:
    """The pairs of rivals that the agent has both stored. A real state has none."""
    pattern = Struct("+", (Struct(key[0], tuple([Var("place ", n) for n in range(key[1])])),))
    found: Solutions = []
    for guard, env in lookup(pattern, {}):
        subject = (context.resolve(pattern.args[0], env),)
        for covers, _, alike in with_key_of(context, Literal("+", subject), {}):
            for also, bound in under(both(guard, covers), lookup(Struct("+", alike), {})):
                found += when(unless(also, context.unify(context.resolve(alike[0], bound), subject[0], {})), env)
    return found


def is_same(context: Context, fact: Struct, subject: tuple[Term, ...] | None) -> Guard:
    """Whether a stored belief is about just this subject."""
    return subject is not None and context.unify(t.plain(fact), t.plain(Struct(fact.name, subject)), {})
