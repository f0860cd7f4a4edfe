"""Nested beliefs in the modal logic KD45, brought to a normal form.

Negations are pushed inwards, and of two operators in a row for one agent only the inner stays. What is left is a
literal: a chain of other agents, `B` or `M` for each, a sign and a fluent. Implication and contradiction between two
literals can then be read off their operators.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, any_of, both, negate, unless
from planner.model.logic.terms import Struct, Term, Unknown, Var, peel, show
from planner.model.semantics import provenance
from planner.model.semantics.data import record_matching
from planner.model.semantics.solutions import Env
from planner.model.semantics.symbolic_domain import A_BELIEF
from planner.model.semantics.unification import MAY_BE_NULL, EvaluationError, Matcher, Unbound

VALUE = "value "
"""Wraps a number, a text, a list or a record that stands where a fluent should."""
_FLIP = str.maketrans("BM+-", "MB-+")


class Literal(NamedTuple):
    """`B[ann] M[bob] -rain` is Literal("BM-", (ann, bob, rain)).

    A `weak` literal stands under `M[self]`: it says only that the opposite is not believed.
    """

    modes: str
    subject: tuple[Term, ...]
    weak: bool = False

    @property
    def fact(self) -> Struct:
        return Struct(self.modes, self.subject)

    @property
    def fluent(self) -> Struct:
        fluent = peel(self.subject[-1])
        assert isinstance(fluent, Struct)
        return fluent

    @property
    def positive(self) -> bool:
        return self.modes[-1] == "+"

    def opposite(self) -> Literal:
        return Literal(self.modes.translate(_FLIP), self.subject)

    def term(self) -> Term:
        belief = provenance.arguments(self.subject[-1])[0] if self.fluent.name == VALUE else self.subject[-1]
        belief = belief if self.positive else t.deny(belief)
        for mode, agent in reversed(list(zip(self.modes, self.subject[:-1], strict=False))):
            belief = Struct(t.BELIEVES if mode == "B" else t.POSSIBLE, (agent, belief))
        return belief


@lru_cache
def implies(strong: str, weak: str) -> bool:
    """Whether one belief about a subject implies another, given their modes."""
    return strong == weak or (
        strong[-1] == weak[-1] and all(s == "B" or w != "B" for s, w in zip(strong, weak, strict=True))
    )


@lru_cache
def contradicts(a: str, b: str) -> bool:
    return implies(a, b.translate(_FLIP))


def weakenings(dropped: str, gained: str) -> list[str]:
    """The strongest of the weaker forms of `dropped` that do not contradict `gained`."""
    return [f"{dropped[:i]}M{dropped[i + 1 :]}" for i, mode in enumerate(gained) if mode == "M"]


class NormalForm(NamedTuple):
    """Where `guard` holds, the belief means all of `literals`."""

    guard: Guard
    env: Env
    literals: list[Literal]


def normal_forms(matcher: Matcher, belief: Term, env: Env) -> list[NormalForm]:
    """The normal form of a resolved belief. There are several where it turns on an unknown agent or atom."""
    if isinstance(belief, Struct) and belief.name.isidentifier():  # a fluent with no prefix
        return [NormalForm(True, env, [Literal("+", (matcher.resolve(belief, env) if env else belief,))])]
    if matcher.memo is None or env:
        return _normal_forms(matcher, belief, env)
    found: list[NormalForm] | None = matcher.memo.get(belief)
    if found is None:
        found = matcher.memo[belief] = _normal_forms(matcher, belief, env)
    return [form._replace(env=dict(form.env)) for form in found] if t.flags_of(belief) & t.OPEN else found


def _normal_forms(matcher: Matcher, belief: Term, env: Env) -> list[NormalForm]:
    agents, chains, fluent = _operators(belief)
    found = []
    for guard, bound, kept in _collapse(matcher, agents, env):
        chain = [matcher.resolve(agents[i], bound) for i in kept[1:]]
        for case, atom in _fluents(matcher, matcher.resolve(fluent, bound)):
            literals = [
                Literal("".join([modes[i] for i in kept[1:]]) + modes[-1], (*chain, atom), modes[kept[0]] == "M")
                for modes in chains
            ]
            found.append(NormalForm(both(guard, case), bound, literals))
    return found


def _operators(belief: Term) -> tuple[list[Term], list[str], Term]:
    """Pushes denials inwards and splits `U` in two. Place 0 is the unwritten `B[self]`."""
    agents: list[Term] = [t.NIL]
    chains = [("B", False)]
    whole = belief
    while isinstance(bare := peel(belief), Struct) and (bare.name == t.DENIAL or bare.name in t.MODALS):
        *agent, belief = provenance.arguments(belief)
        agents += agent
        if bare.name == t.DENIAL:
            chains = [(modes, not denied) for modes, denied in chains]
        elif bare.name != t.UNSURE:
            chains = [(modes + _mode(bare.name, denied), denied) for modes, denied in chains]
        elif any(denied or "M" in modes for modes, denied in chains):
            raise EvaluationError(f"`{show(whole)}` puts U under -, M or U, which makes it a disjunction")
        else:
            chains = [(chains[0][0] + "M", False), (chains[0][0] + "M", True)]
    return agents, [modes + ("-" if denied else "+") for modes, denied in chains], belief


def _mode(operator: str, denied: bool) -> str:
    """A denial that is pushed through `B` or `M` turns it into the other."""
    is_possible = operator == t.POSSIBLE
    return "B" if is_possible == denied else "M"


def _collapse(matcher: Matcher, agents: list[Term], env: Env) -> list[tuple[Guard, Env, list[int]]]:
    """Of two operators in a row for one agent the inner stays. Gives the places that stay, case by case."""
    me = matcher.theory.agent
    cases: list[tuple[Guard, Env, list[int]]] = [(True, env, [0])]
    for i, agent in enumerate(agents[1:], 1):
        split = []
        for guard, bound, kept in cases:
            outer, merged = me if len(kept) == 1 else agents[kept[-1]], dict(bound)
            alike = matcher.unify(outer, agent, merged)
            if isinstance(agent, Var) != isinstance(outer, Var):  # a variable ranges over the other agents
                alike = unless(alike, matcher.unify(outer if isinstance(agent, Var) else agent, me, {}))
            if alike is not False:
                split.append((both(guard, alike), merged, [*kept[:-1], i]))
            apart = guard if len(merged) > len(bound) else unless(guard, alike)
            if apart is not False:
                split.append((apart, bound, [*kept, i]))
        cases = split
    return cases


def _fluents(matcher: Matcher, fluent: Term) -> list[tuple[Guard, Term]]:
    bare = peel(fluent)
    if isinstance(bare, Var) or types.is_pick(bare):
        raise Unbound(bare)
    if records.is_maybe(bare):
        given, value = record_matching.unwrapped(fluent)
        if _operators(value)[2] is not value:
            raise Undecided(MAY_BE_NULL)
        return [*[(both(given, guard), atom) for guard, atom in _fluents(matcher, value)], (negate(given), t.NULL)]
    if isinstance(bare, Struct):
        # Data has one form here, whether or not a proof knows its parts.
        is_data = t.is_record(bare) or bare is t.NIL or bare.name in (t.CONS, t.SUFFIX, t.JOINED)
        return [(True, Struct(VALUE, (fluent,)) if is_data and matcher.theory.has_json else fluent)]
    items = bare.type.members if isinstance(bare, Unknown) else None
    if types.is_hidden(bare):
        return _truth_values(matcher, fluent)
    if items is None:
        matcher.note_shape(bare, A_BELIEF)
        return [(True, Struct(VALUE, (fluent,)))]
    atoms = [(matcher.unify(bare, item, {}), provenance.inherit(item, fluent)) for item in items]
    return [(guard, atom if isinstance(peel(atom), Struct) else Struct(VALUE, (atom,))) for guard, atom in atoms]


def _truth_values(matcher: Matcher, value: Term) -> list[tuple[Guard, Term]]:
    """A hidden first value that is read as a belief could be any of endlessly many, and no case split covers those."""
    bare = peel(value)
    assert matcher.unknowns and isinstance(bare, Unknown)
    matcher.unknowns.take_on_trust(bare, "no belief but `true` or `false`", None)
    cases: list[tuple[Guard, Term]] = [(matcher.unify(bare, atom, {}), atom) for atom in (t.TRUE, t.FALSE)]
    return [*cases, (negate(any_of([guard for guard, _ in cases])), Struct(VALUE, (value,)))]
