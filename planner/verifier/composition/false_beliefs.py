"""Finds a party's beliefs about a peer that the peer's own state contradicts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from planner.model.ast.theory import DONE
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import Guard, both, unless
from planner.model.logic.terms import Struct, Term
from planner.model.semantics.kd45 import Literal
from planner.model.semantics.solutions import total, with_fresh_constants
from planner.model.semantics.store import EXCEPTED, is_belief
from planner.model.semantics.unification import EvaluationError
from planner.verifier.composition.product.state import GlobalState, Party


class FalseBelief(NamedTuple):
    """The holder is sure that the peer believes this, and it does not; or, if it `is_held`, the other way round."""

    holder: Party
    peer: Party
    belief: Term
    is_held: bool
    guard: Guard


def false_beliefs(state: GlobalState) -> Iterator[FalseBelief]:
    for holder in state.parties:
        facts = [fact for fact, _ in holder.point.store if is_belief(fact)]
        facts += [fact for group in holder.machine.context.defaults.values() for _, fact, _ in group]
        about_others = [literal for fact in facts if len((literal := _literal(fact)).subject) > 1]
        for peer in state.parties:
            supposed = [b for literal in about_others if peer is not holder for b in _instances(holder, peer, literal)]
            for belief in dict.fromkeys(supposed):
                yield from _compare(holder, peer, belief)


def _literal(fact: Struct) -> Literal:
    return Literal(fact.name, tuple(map(t.plain, fact.args)))


def _instances(holder: Party, peer: Party, literal: Literal) -> Iterator[Term]:
    """What the peer might believe, or not, that bears on this. One term unlike all others stands for the rest."""
    context, env = holder.machine.context, {}  # type: ignore[var-annotated]
    if literal.fluent.key == DONE or context.unify(literal.subject[0], peer.name, env) is False:
        return
    inner = Literal(literal.modes[1:], tuple([context.resolve(part, env) for part in literal.subject[1:]]))
    belief = _apart((inner if literal.modes[0] == "B" else inner.opposite()).term())
    found = [belief]
    if literal.modes == "B+" and literal.fluent.key in holder.machine.theory.functions:  # it denies the other values
        name, arity = literal.fluent.key
        rival = Struct(name, tuple([t.Var("Value", n) for n in range(arity)]))
        found += _where_believed(peer, rival, t.deny(rival))
    if not t.is_ground(belief):
        _need_listed_exceptions(peer, inner)
        found += [*_where_believed(peer, belief, belief), *_where_believed(peer, t.deny(belief), belief)]
        lost = [fact.args[1:] for fact, _ in peer.point.store.family((EXCEPTED, inner.fluent.key))]
        found += [Literal(inner.modes, subject).term() for subject in lost if len(subject) == len(inner.subject)]
    for instance in found:
        yield t.plain(context.resolve(instance, with_fresh_constants(instance, {})))


def _apart(term: Term) -> Term:
    """The first beliefs of all parties name their variables alike."""
    return t.rename(term, lambda var: t.Var(f"ascribed {var.name}", var.index))


def _where_believed(peer: Party, asked: Term, wanted: Term) -> list[Term]:
    with suppress(EvaluationError):
        solutions = peer.machine.evaluator(peer.point).believes(asked, {})
        return [peer.machine.context.resolve(wanted, env) for _, env in solutions]
    return []


def _need_listed_exceptions(peer: Party, literal: Literal) -> None:
    """Where a rule holds of nearly every term, one such term does not stand for the rest."""
    context, fluent = peer.machine.context, literal.fluent
    is_tested = any(rule.condition for rule in context.theory.rules.get(fluent.key, ())) and not t.is_ground(fluent)
    if is_tested and _believes(peer, context.resolve(fluent, with_fresh_constants(fluent, {}))) is not False:
        raise Undecided(f"a belief about {peer.name}'s rule `{fluent.name}` has a variable; list its cases")


def _compare(holder: Party, peer: Party, belief: Term) -> Iterator[FalseBelief]:
    held, ascribed = _believes(peer, belief), Struct(t.BELIEVES, (peer.name, belief))
    wrong = {False: unless(_believes(holder, ascribed), held), True: both(_believes(holder, t.deny(ascribed)), held)}
    yield from [
        FalseBelief(holder, peer, belief, is_held, guard) for is_held, guard in wrong.items() if guard is not False
    ]


def _believes(party: Party, belief: Term) -> Guard:
    with suppress(EvaluationError):  # to this party it is a private abbreviation, which it ascribes to nobody
        return total(party.machine.evaluator(party.point).believes(belief, {}, binding=False))
    return False
