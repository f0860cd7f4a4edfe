"""Explicit information flow: what a message carries, and the conditions `learns` and `came_from`.

Each send records the origins of what it carries against its receiver. An agent `learns` what is on that record, and
any secret of which it can no longer be believed to be unsure.
"""

from __future__ import annotations

from typing import Protocol

from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.containers import is_unknown, parts_of
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.logic.places import for_some
from planner.model.logic.terms import Origins, Struct, Term, Unknown, peel
from planner.model.logic.types import is_summary, is_untyped
from planner.model.semantics import provenance
from planner.model.semantics.context import Context
from planner.model.semantics.data import containers, record_matching
from planner.model.semantics.solutions import Env, Solutions, with_fresh_constants
from planner.model.semantics.store import LAPSED, TOLD
from planner.model.semantics.symbolic_domain import A_CONTAINER
from planner.model.semantics.unification import EvaluationError, Unbound


class Evaluator(Protocol):
    """What is needed here of `ConditionEvaluator`, which calls this module."""

    context: Context

    def lookup(self, pattern: Struct, env: Env, binding: bool = True) -> Solutions: ...
    def believes(self, belief: Term, env: Env, binding: bool = True) -> Solutions: ...
    def unify(self, a: Term, b: Term, env: Env) -> Solutions: ...


def literals_in(context: Context, term: Term, named: bool = False) -> list[tuple[Guard, Struct, bool]]:
    """Each watched fluent in a term, and whether it stands there denied. A `named` term does not hold itself."""
    found: list[tuple[Guard, Struct, bool]] = []
    todo = [(t.plain(term), False, named)]
    while todo:
        part, denied, skip = todo.pop()
        if context.watched and is_unknown(part):
            found += _literals_in_items(context, part)
        elif isinstance(part, Struct):
            if part.name == t.DENIAL:
                todo.append((part.args[0], True, skip))
                continue
            if part.name == t.MAYBE:
                inside = literals_in(context, part.args[1], skip)
                found += [
                    (both(records.is_given(part), guard), fluent, sign != denied) for guard, fluent, sign in inside
                ]
                continue
            if not skip and context.watches(part.key) and not t.is_record(part):
                found.append((True, part, denied))
            todo += [(arg, False, False) for arg in reversed(part.args)]
        elif isinstance(part, Unknown) and context.watched and types.owner_of(part.type):
            assert context.unknowns
            context.unknowns.take_on_trust(part, "free of secret fluents", None)
        elif isinstance(part, Unknown) and context.watched:
            context.note_shape(part, A_CONTAINER)
            atoms = [Struct(name) for name, arity in context.watched if not arity]
            if not skip and (is_untyped(part) or part.type.members):
                found += [(context.unify(part, atom, {}), atom, denied) for atom in atoms]
    return [literal for literal in found if literal[0] is not False]


def _literals_in_items(context: Context, items: Term) -> list[tuple[Guard, Struct, bool]]:
    """Of a list or a map of unknown length. As with a record, what its type leaves open is trusted to hold none."""
    whole = parts_of(items)[0]
    if lists_a_fluent(context, whole.type):
        place, item = containers.each_item(context, items)
        found = literals_in(context, item)
        return [(for_some(place, both(place.exists, guard)), fluent, denied) for guard, fluent, denied in found]
    for kind in map(types.of, t.subterms(whole.type.term)):
        if kind is types.ANY or isinstance(kind, types.Record):
            site = types.untyped(str(whole.type), "any") if kind is types.ANY else types.tail(kind, "")
            context.domain.take_on_trust(Unknown(whole.value, site), "free of secret fluents", None)
    return []


def lists_a_fluent(context: Context, kind: t.Type) -> bool:
    """Whether a watched one is among the values that the type writes out."""
    if isinstance(kind, types.Record):
        return any(lists_a_fluent(context, part) for part in kind.fields.values())
    if isinstance(kind, types.Nullable | types.ListOf | types.MapOf):
        return lists_a_fluent(context, kind.inner if isinstance(kind, types.Nullable) else kind.item)
    return any(literals_in(context, member) for member in kind.members or ())


def content(context: Context, event: Struct) -> list[tuple[Guard, Struct, bool]]:
    """The literals in a message or in an action's arguments. An agent's name is an address, and says nothing."""
    declared = context.theory.messages.get(event.key)
    arguments = list(enumerate(event.args))[2 if declared else 0 :]
    return [
        found for i, part in arguments for found in literals_in(context, part, bool(declared and i in declared.named))
    ]


def carried(context: Context, event: Struct) -> Origins:
    """All that a message, or the arguments of an action, hold or derive from."""
    held = [(provenance.of_fluent(fluent), guard) for guard, fluent, _ in content(context, event)]
    return provenance.union([*provenance.origins_of(event), *held])


def told(evaluator: Evaluator, agent: Term) -> Origins:
    """All that an agent has been told, and so may echo."""
    everything, scope = t.Var("Origin"), len(evaluator.context.variables)
    found = evaluator.lookup(Struct(TOLD, (agent, everything)), {})
    if evaluator.context.release(scope):
        raise Undecided("a loop tells an agent ever more secrets or senders' values, which it may then echo")
    return provenance.union([(origin, guard) for guard, env in found if isinstance(origin := env[everything], Struct)])


def learns(evaluator: Evaluator, agent: Term, subject: Term, env: Env, through_variable: bool) -> Solutions:
    """A subject with origins is asked about as a value, a secret as a fluent, and one that is both as both."""
    parts = t.subterms(subject) if t.flags_of(subject) & t.SYMBOLIC else ()
    if (unknowns := evaluator.context.unknowns) and any(map(is_summary, parts)):
        unknowns.take_apart()
    identity = provenance.identity(subject)
    found = _learns_value(evaluator, agent, identity, env)
    is_value = provenance.any_counts(identity)
    own = provenance.without_marks(subject.own) if through_variable and isinstance(subject, t.Traced) else ()
    was_picked = both(is_value, provenance.any_counts(own))
    for case, atom in as_fluent(evaluator.context, _fluent_in(subject, through_variable)):
        named = provenance.of_fluent(atom)  # another role has sent the secret itself, and no value that equals it
        was_sent = any_of([g for part in provenance.traced_parts(subject) for each, g in part.own if each is named])
        counts = unless(case, unless(was_picked, was_sent) if atom.key in evaluator.context.secrets else is_value)
        if counts is not False:
            found += [(both(counts, g), e) for g, e in _learns_fluent(evaluator, agent, atom, env)]
    return [(guard, bound) for guard, bound in found if guard is not False]


def allow_for_no_origins(context: Context, picked: Term) -> None:
    """A value with no type may be an empty record, which has none. A proof needs a case of its own for that."""
    for part in t.subterms(picked) if context.theory.has_json and t.flags_of(picked) & t.SYMBOLIC else ():
        if isinstance(part, Unknown) and is_untyped(part) and not types.is_sender(part):
            context.note_shape(part, types.ANY_RECORD)


def _learns_value(evaluator: Evaluator, agent: Term, identity: Origins, env: Env) -> Solutions:
    found: Solutions = []
    for origin, counts in identity:
        related = provenance.related(origin) if evaluator.context.theory.has_json else [origin]
        told = [(both(counts, g), e) for each in related for g, e in evaluator.lookup(Struct(TOLD, (agent, each)), env)]
        if provenance.is_blurred(origin) and evaluator.context.unknowns:
            evaluator.context.unknowns.mark_unsupported(
                any_of([guard for guard, _ in told]),
                "`learns` asks about what was looked up from a value of an earlier lap; ask about the received value",
            )
        else:
            found += told
    return found


def _fluent_in(subject: Term, through_variable: bool) -> Term:
    """A message may carry a belief, so a variable may be bound to one. It then stands for the belief's fluent."""
    fluent = t.plain(subject)
    while isinstance(fluent, Struct) and (fluent.name == t.DENIAL or fluent.name in t.MODALS):
        if fluent.name in t.MODALS and not through_variable:
            raise EvaluationError("`learns` asks about a fluent or a value, not about a belief")
        fluent = fluent.args[-1]
    if isinstance(fluent, t.Var):
        raise Unbound(fluent)
    return fluent


def as_fluent(context: Context, fluent: Term) -> list[tuple[Guard, Struct]]:
    """Each fluent that a value may be, and when it is."""
    if t.is_record(fluent) or (fluent is t.NULL and context.theory.has_own_json):
        return []
    if records.is_maybe(fluent):
        given, value = record_matching.unwrapped(fluent)
        return [(both(given, guard), atom) for guard, atom in as_fluent(context, value)]
    if isinstance(fluent, Unknown):
        return [(context.unify(fluent, a, {}), a) for a in fluent.type.members or () if isinstance(a, Struct)]
    return [(True, fluent)] if isinstance(fluent, Struct) else []


def _learns_fluent(evaluator: Evaluator, agent: Term, fluent: Struct, env: Env) -> Solutions:
    context = evaluator.context
    if context.is_demanding and t.plain(agent) is context.theory.agent:  # a look-up that a proof would not offer
        raise EvaluationError("`learns` asks about another agent, not `self`")
    if context.unknowns:
        context.unknowns.watch(fluent.key)
    found = evaluator.lookup(Struct(TOLD, (agent, provenance.of_fluent(fluent))), env)
    found += evaluator.lookup(Struct(LAPSED, (agent, fluent)), env)
    # Every instance that a step has touched is on record, so one that none has touched speaks for the rest.
    generic = with_fresh_constants(Struct("", (agent, fluent)), env)
    generic |= {tail: records.record({t.ANY_OTHER: Struct(t.ANY_OTHER, (0,))}) for tail in records.tails(fluent)}
    knows = negate(is_ignorant(evaluator, context.resolve(agent, generic), context.resolve(fluent, generic)))
    context.met_generic |= knows is not False and len(generic) > len(env)
    return [*found, (knows, generic)]


def is_ignorant(evaluator: Evaluator, agent: Term, fluent: Term) -> Guard:
    context = evaluator.context
    return context.some(len(context.variables), evaluator.believes(Struct(t.UNSURE, (agent, fluent)), {}, False))


def came_from(evaluator: Evaluator, agent: Term, value: Term, env: Env) -> Solutions:
    if isinstance(peel(value), t.Var):
        raise Unbound(value)
    return [
        (joint, bound)
        for origin, counts in provenance.origins_of(value)
        if origin.name == provenance.SENDER
        for guard, bound in evaluator.unify(agent, origin.args[0], env)
        if (joint := both(counts, guard)) is not False
    ]


def restore_origins(evaluator: Evaluator, agent: Term, env: Env, bound: int) -> None:
    """The records of who was told or sent what hold bare names and values, and a test has just bound some.

    They may come from anything that the agent was told, its own name included, or from an input that names it.
    """
    context = evaluator.context
    if len(env) > bound and not t.flags_of(name := context.resolve(agent, env)) & (t.OPEN | t.GENERIC):
        parts = list(t.subterms(t.plain(name)))
        if context.unknowns and any(map(is_summary, parts)):
            context.unknowns.take_apart()
        named = [
            (origin, both(counts, any_of([context.unify(given, part, {}) for part in parts])))
            for value in context.inputs.values()
            for given in provenance.traced_parts(value)
            for origin, counts in given.own
        ]
        context.derive(env, bound, provenance.union([*told(evaluator, name), *named]))
