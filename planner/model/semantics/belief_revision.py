"""Belief revision: gaining a belief, doubting its opposite, and building the first state.

The invariant is that a state is consistent. Gaining a literal drops all that contradict it, and keeps the strongest
of their weaker forms that do not. Beliefs that are gained together and contradict each other are a fault in the spec.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.model.ast.theory import DONE
from planner.model.diagnostics import Diagnostic, Span, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, Symbol, all_of, any_of, both, negate, unless
from planner.model.logic.quantifiers import exists
from planner.model.logic.terms import Struct, Term, Var, show
from planner.model.semantics import information_flow
from planner.model.semantics.conditions import ConditionEvaluator, not_believable
from planner.model.semantics.context import Context
from planner.model.semantics.derived.functional_fluents import is_same, with_key_of
from planner.model.semantics.faults import Fault
from planner.model.semantics.kd45 import Literal, contradicts, implies, normal_forms, weakenings
from planner.model.semantics.solutions import Env, total, with_fresh_constants
from planner.model.semantics.store import CANDIDATE, EXCEPTED, FORGOTTEN, LAPSED, Store, family_of
from planner.model.semantics.unification import EvaluationError, Unbound


class Change(NamedTuple):
    """Where `guard` holds, gain the literal; or, if it is not `sure`, only doubt its opposite.

    In a proof, that may go for all values of some `variables`, which no other change shares.
    """

    guard: Guard
    literal: Literal
    sure: bool
    span: Span
    variables: tuple[Symbol, ...] = ()


def changes(context: Context, guard: Guard, belief: Term, sure: bool, span: Span) -> list[Change]:
    """What gaining or doubting a resolved belief comes to. Nothing changes `done` or a defined predicate."""
    found = []
    for case in normal_forms(context, belief, {}):
        for literal in case.literals:
            fluent = literal.fluent
            if fluent.key in context.theory.private and len(literal.subject) > 1:
                context.faults.report(both(guard, case.guard), not_believable(fluent))
            fixed = fluent.key in context.theory.rules or fluent is t.TRUE or fluent is t.FALSE
            if not fixed and not (fluent.key == DONE and len(literal.subject) == 1):
                found.append(Change(both(guard, case.guard), literal, sure and not literal.weak, span))
    return [change for change in found if change.guard is not False]


def ground_changes(context: Context, guard: Guard, belief: Term, sure: bool, span: Span) -> list[Change]:
    if not t.is_ground(belief):
        raise Unbound(belief)
    if t.flags_of(belief) & t.GENERIC:
        raise Undecided(f"the law at {span.place} would change a belief about nearly every term")
    return changes(context, guard, belief, sure, span)


def for_all(context: Context, change: Change, variables: list[Symbol]) -> Iterator[Change]:
    for fact, guard, own in context.domain.instances(change.literal.fact, change.guard, variables):
        assert isinstance(fact, Struct)
        if own and len(fact.args) > 1:
            raise Undecided(f"the law at {change.span.place} changes what others believe of facts that a loop piles up")
        yield change._replace(guard=guard, literal=change.literal._replace(subject=fact.args), variables=own)


def revise(before: ConditionEvaluator, store: Store, wanted: list[Change], first: bool = False) -> None:
    """Applies the changes to a draft. Doubts come last, so they win."""
    context = before.context
    for change in [change for change in wanted if change.sure] if context.theory.functions else ():
        _drop_rivals(context, store, change)
    for change in sorted(wanted, key=lambda change: not change.sure):
        _drop_opposite(context, store, change)
        if change.sure:
            _add(store, change.literal.fact, change.guard)
        elif context.theory.functions:
            _drop_rivals(context, store, change)
        _generalize(context, store, change)
    watched = [c.literal for c in wanted if len(c.literal.subject) == 2 and context.watches(c.literal.fluent.key)]
    for subject in dict.fromkeys([t.plain(Struct(LAPSED, literal.subject)) for literal in watched]):
        assert isinstance(subject, Struct)
        states = [ConditionEvaluator(context, store)] if first else [before, ConditionEvaluator(context, store)]
        store.add(subject, negate(all_of([information_flow.is_ignorant(state, *subject.args) for state in states])))


def _generalize(context: Context, store: Store, change: Change) -> None:
    if change.variables and context.unknowns:
        context.unknowns.generalize(store, change.variables)


def _denials_of_rivals(context: Context, change: Change) -> list[Change]:
    """What else the change comes to, if it is of an instance of a function. These have a variable for each value."""
    literal = change.literal
    return [
        change._replace(guard=both(change.guard, covers), literal=Literal(f"{literal.modes[:-1]}-", alike))
        for covers, _, alike in (with_key_of(context, literal, {}) if literal.positive else ())
    ]


def _drop_rivals(context: Context, store: Store, change: Change) -> None:
    """A sure belief of the agent's own replaces even an equal one, which may have had other origins."""
    subject = change.literal.subject
    for denial in _denials_of_rivals(context, change):
        candidates = Struct(CANDIDATE, denial.literal.subject)
        if len(subject) == 1 and change.sure:
            _drop_opposite(context, store, denial, is_replaced=True)
            drop_all(context, store, candidates, denial.guard, denial.variables)
        else:
            _drop_opposite(context, store, denial, spared=subject)
            is_narrowed = ConditionEvaluator(context, store).present(candidates)
            store.add(Struct(CANDIDATE, subject), both(denial.guard, is_narrowed))
        _generalize(context, store, change)


def drop_all(context: Context, store: Store, pattern: Struct, guard: Guard, variables: Sequence[Symbol] = ()) -> None:
    """Of facts that are no beliefs."""
    for fact, held in store.family(family_of(pattern)):
        store.put(fact, unless(held, exists(variables, both(guard, context.unify(pattern, fact, {})))))
    if context.unknowns and (FORGOTTEN, None) in store.buckets:
        context.unknowns.drop_abstracted(store, pattern, guard, variables, ())


def _add(store: Store, fact: Struct, guard: Guard) -> None:
    """Only the strongest beliefs are kept: their weaker forms are too many."""
    bucket = store.buckets.get(family_of(fact))
    others = [Struct(modes, fact.args) for modes in bucket.names if modes != fact.name] if bucket else []
    if any(implies(other.name, fact.name) and store.get(other) is True for other in others):
        return
    for other in others:
        if guard is True and implies(fact.name, other.name):
            store.put(other, False)
    store.add(fact, guard)


def _drop_opposite(
    context: Context, store: Store, change: Change, spared: tuple[Term, ...] | None = None, is_replaced: bool = False
) -> None:
    """Beliefs about the `spared` subject stay. A function's instance leaves a candidate, unless it `is_replaced`."""
    modes, subject = change.literal.modes, change.literal.subject
    family = family_of(change.literal.fact)
    is_function = family[1] in context.theory.functions and family[1] not in context.theory.comes_from
    leaves_candidate = modes == "-" and is_function and not is_replaced  # what is looked up again may be anything

    def remains(name: str) -> list[str]:
        return [CANDIDATE] if leaves_candidate else weakenings(name, modes)

    left: list[tuple[Struct, Guard]] = []
    for fact, alike in _opposed(context, store, change.literal):
        alike = unless(alike, is_same(context, fact, spared)) if spared else alike
        hit, held = exists(change.variables, both(change.guard, alike)), store.get(fact)
        store.put(fact, unless(held, hit))
        left.append((fact, both(held, hit)))
    for index, default, guard in context.defaults.get(family, ()):
        if contradicts(default.name, modes):
            env: Env = {}
            hit = all_of([guard, change.guard, context.unify(default, Struct(default.name, subject), env)])
            instance = Struct(default.name, tuple([context.resolve(part, env) for part in subject]))
            left += _except(context, store, index, instance, hit, spared)
    if context.unknowns and (FORGOTTEN, None) in store.buckets:
        for name in [name for name in store.names(family) if contradicts(name, modes)]:
            fact = Struct(name, subject)
            context.unknowns.drop_abstracted(store, fact, change.guard, change.variables, remains(name), spared)
    for fact, guard in left:
        for weaker in remains(fact.name) if guard is not False else ():
            _add(store, Struct(weaker, fact.args), guard)


def _except(
    context: Context, store: Store, index: int, instance: Struct, hit: Guard, spared: tuple[Term, ...] | None
) -> list[tuple[Struct, Guard]]:
    """Takes an instance out of an initial belief about everything, and gives it if it was still there."""

    def exception(subject: tuple[Term, ...]) -> Struct:
        return Struct(EXCEPTED, (index, *map(t.plain, subject)))

    present = ConditionEvaluator(context, store).present
    if t.is_ground(instance):
        hit = unless(hit, is_same(context, instance, spared))
        dropped = [(instance, unless(hit, present(exception(instance.args))))]
    else:  # the rivals of a secret, each of which another agent held possible
        assert spared
        _add(store, Struct(instance.name, spared), unless(hit, present(exception(spared))))
        dropped = []
    store.add(exception(instance.args), hit)
    return dropped


def _opposed(context: Context, store: Store, literal: Literal) -> list[tuple[Struct, Guard]]:
    """The stored beliefs that contradict the literal, each with the guard under which it is about the same."""
    bucket = store.buckets.get(family_of(literal.fact))
    found = []
    for modes in bucket.names if bucket else ():
        if bucket and contradicts(modes, literal.modes):
            pattern = t.plain(Struct(modes, literal.subject))
            assert isinstance(pattern, Struct)
            found += [(fact, context.unify(pattern, fact, {})) for fact in bucket.candidates(pattern)]
    return [(fact, alike) for fact, alike in found if alike is not False]


def clashes(context: Context, gains: list[Change], what: str) -> list[Fault]:
    """The ground beliefs that cannot be gained together."""
    functions = context.theory.functions
    if functions:  # a change for all values of some variables may clash with itself
        gains = gains + [
            copy
            for g in gains
            if g.variables and _is_instance(context, g)
            for copy in for_all(context, g, list(g.variables))
        ]
    if len({(len(gain.literal.subject), gain.literal.fluent.key) for gain in gains}) == len(gains):
        return []
    store, faults = Store(), []
    written: dict[Struct, list[Change]] = {}
    for gain in gains:
        for fact, alike in _opposed(context, store, gain.literal):
            faults += [_clash(other, gain, alike, what) for other in written[fact]]
        for denial in _denials_of_rivals(context, gain) if functions else ():
            for fact, alike in _opposed(context, store, denial.literal):
                differs = unless(both(alike, denial.guard), is_same(context, fact, gain.literal.subject))
                faults += [_clash(other, gain, differs, what) for other in written[fact]]
        store.add(gain.literal.fact, gain.guard)
        written.setdefault(gain.literal.fact, []).append(gain)
    return [fault for fault in faults if fault[0] is not False]


def _is_instance(context: Context, change: Change) -> bool:
    return change.literal.positive and change.literal.fluent.key in context.theory.functions


def _clash(one: Change, other: Change, alike: Guard, what: str) -> Fault:
    def told(change: Change) -> str:
        symbolic = change.literal.fact.flags & t.SYMBOLIC
        text = f"{'' if change.literal.positive else '-'}{change.literal.fluent.name}(…)"
        return ("M[self] " if change.literal.weak else "") + (text if symbolic else show(change.literal.term()))

    problem = f"{what} contradict each other: `{told(other)}` here, and `{told(one)}` at {one.span.place}"
    hint = "give them conditions that cannot hold together, or drop one"
    if one.literal.positive and other.literal.positive:
        hint = f"`one {one.literal.fluent.name}(…)` allows one value for each key: {hint}"
    diagnostic = Diagnostic(problem, other.span, hint, also=(("the other one", one.span),))
    return all_of([one.guard, other.guard, alike]), diagnostic


def first_state(context: Context, store: Store) -> list[Fault]:
    """Fills an empty store, and the context's defaults, from `initially` and `secret`."""
    evaluator, stated = ConditionEvaluator(context, store), []
    for statement in context.theory.initially:
        try:
            solutions = evaluator.solve(statement.condition, {})
            if context.release(0):
                raise Undecided("`initially` goes through a list of unknown length; write a rule with `:-` instead")
            for guard, env in solutions:
                for belief in statement.beliefs:
                    with context.faults.where(guard):
                        finite = _require_finite(context.resolve(belief, env))
                        stated += changes(context, guard, finite, True, statement.span)
        except EvaluationError as error:
            raise error.at(statement.span) from None
    for secret in context.theory.secrets:
        belief = Struct(t.UNSURE, (Var("Anyone", -1), context.resolve(secret.term, {})))
        stated += changes(context, True, belief, True, secret.span)
    particular = [change for change in stated if change.sure and t.is_ground(change.literal.fact)]
    faults = clashes(context, particular, "the initial beliefs")
    for index, change in enumerate(stated):
        if change.sure and t.is_ground(change.literal.fact):
            _add(store, change.literal.fact, change.guard)
            continue
        fact = _rename_apart(change.literal.fact, index)
        faults += _general_clashes(evaluator, change, fact, stated)
        if change.sure:
            context.defaults.setdefault(family_of(fact), []).append((index, fact, change.guard))
    return faults


def _require_finite(belief: Term) -> Term:
    if t.flags_of(belief) & t.GENERIC:
        raise Undecided("the condition of an `initially` holds for endlessly many terms; list them, or drop it")
    return belief


def _rename_apart(fact: Struct, index: int) -> Struct:
    """Gives a default variables of its own, which no condition can share."""
    renamed = t.rename(fact, lambda var: Var(f"{var.name} {var.index}", -1 - index))
    assert isinstance(renamed, Struct)
    return renamed


def _are_rivals(evaluator: ConditionEvaluator, fact: Struct, other: Literal) -> Guard:
    """Whether two beliefs with variables have instances that differ and have one key."""
    context, found = evaluator.context, []
    for covers, env, alike in with_key_of(context, Literal(fact.name, fact.args), {}):
        for guard, bound in evaluator.unify(Struct("", alike), Struct("", other.subject), env):
            pair = Struct("", fact.args), Struct("", other.subject)
            generic = with_fresh_constants(context.resolve(Struct("", pair), bound), bound)
            found.append(unless(both(covers, guard), context.unify(*pair, generic)))
    return any_of(found)


def _general_clashes(evaluator: ConditionEvaluator, change: Change, fact: Struct, stated: list[Change]) -> list[Fault]:
    faults = []
    for other in stated:
        related = other.sure and family_of(other.literal.fact) == family_of(fact)
        if related and contradicts(other.literal.modes, fact.name):
            alike = total(evaluator.unify(Struct(fact.name, other.literal.subject), fact, {}))
            faults.append(_clash(other, change, alike, "the initial beliefs"))
        elif related and change.literal.positive and contradicts(other.literal.modes, f"{fact.name[:-1]}-"):
            faults.append(_clash(other, change, _are_rivals(evaluator, fact, other.literal), "the initial beliefs"))
    return [fault for fault in faults if fault[0] is not False]
