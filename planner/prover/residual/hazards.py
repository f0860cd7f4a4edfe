"""One step of regression on the text: where an event at once breaks an `always`, a `never` or a `before`.

A property `never f(X), REST` is broken by an event that gains `f(X)` where `REST` holds. That ignores the event's other
effects and all later steps, so a plan that avoids these hazards is only a candidate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from planner.language.patterns import conjuncts, may_match
from planner.model.ast import theory as n
from planner.model.ast.rewriting import aggregate_with_terms, with_terms
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Var

_APART = 3 * 10**9  # added to the index of a property's variable, which no law's then shares
Causes = Iterator[tuple[Struct, list[n.Condition]]]


def hazards(theory: n.Theory, query: n.Query) -> dict[Key, list[n.Rule]]:
    """Each rule's head matches an event, and its condition says when that is unsafe."""
    found: dict[Key, list[n.Rule]] = {}
    for prop in query.properties:
        if isinstance(unmet := prop.condition, n.Unmet) and isinstance(event := unmet.occurs.event, Struct):
            found.setdefault(event.key, []).append(n.Rule(event, _negation(unmet.condition), prop.span))
            continue
        broken = _negation(prop.condition) if prop.kind == "always" and prop.condition else prop.condition
        parts = [_apart(part, 0) for part in conjuncts(broken)] if prop.kind in ("always", "never") else []
        for head, before in _completing(theory, parts, ()):
            found.setdefault(head.key, []).append(n.Rule(head, n.And(tuple(before), prop.span), prop.span))
    return found


def helpful(theory: n.Theory, query: n.Query) -> set[Key]:
    """The events that make true what a `goal` or a `sometimes` asks for."""
    wishes = [prop.condition for prop in query.properties if prop.kind in ("goal", "sometimes") and prop.condition]
    return {head.key for wish in wishes for part in _literals(wish, True) for head, _ in _causes(theory, part, ())}


def _literals(condition: n.Condition, holds: bool) -> Iterator[n.Condition]:
    if isinstance(condition, n.And | n.Or):
        for part in condition.conditions:
            yield from _literals(part, holds)
    elif isinstance(condition, n.Not):
        yield from _literals(condition.condition, not holds)
    else:
        yield condition if holds else _negation(condition)


def _completing(theory: n.Theory, parts: Sequence[n.Condition], within: tuple[Key, ...]) -> Causes:
    """The events that make a conjunction true, by making one of its parts so."""
    for part in parts:
        others = [other for other in parts if other is not part]
        for head, before in (*_causes(theory, part, within), *_additions(theory, part, others, within)):
            # Beside a total, a `done` of the event itself only names the keys, and the first event must be tested too.
            is_total = any(aggregate for test in before for aggregate in n.aggregates_in(test))
            yield head, [*before, *[other for other in others if not (is_total and _is_done(other, head))]]


def _is_done(test: n.Condition, event: Struct) -> bool:
    return isinstance(test, n.Holds) and may_match(test.term, Struct(n.DONE[0], (event,)))


def _additions(theory: n.Theory, part: n.Condition, others: Sequence[n.Condition], within: tuple[Key, ...]) -> Causes:
    """The events that give a `count` or a `sum` one more solution, each with when the part would hold with that."""
    test = part.condition if isinstance(part, n.Not) else part
    if isinstance(test, n.Aggregating):
        keys = t.variables(*[term for other in others for term in n.terms_in(other)])
        for new, after in [_one_more(test, aggregate, keys) for aggregate in test.aggregates]:
            for head, before in _completing(theory, list(conjuncts(new.condition)), within):
                yield head, [*before, after if test is part else _negation(after)]


def _one_more(test: n.Aggregating, old: n.Aggregate, keys: list[Var]) -> tuple[n.Aggregate, n.Aggregating]:
    """A solution with variables of its own, and the test with its amount added."""
    own = {var: Var(var.name, var.index + _APART // 2) for var in t.variables(*n.terms_in(test)) if var not in keys}
    new = aggregate_with_terms(old, lambda term: t.rename(term, lambda var: own.get(var, var)))
    total = Struct(t.PLUS, (old.result, new.amount))
    added = with_terms(test.test, lambda term: t.rename(term, lambda var: total if var == old.result else var))
    return new, replace(test, test=added)


def _causes(theory: n.Theory, atom: n.Condition, within: tuple[Key, ...]) -> Causes:
    """The events that make a belief true, or `not` true by gaining its opposite, each with what must hold for that.

    A defined predicate is unfolded, unless this is `within` it already.
    """
    if isinstance(atom, n.Not) and isinstance(lost := atom.condition, n.Holds):
        opposite = replace(lost, term=t.deny(lost.term))
        yield from ((head, [*before, lost]) for head, before in _causes(theory, opposite, within))
    for option in atom.conditions if isinstance(atom, n.Or) else ():
        yield from _completing(theory, list(conjuncts(option)), within)
    if not isinstance(atom, n.Holds) or not isinstance(atom.term, Struct):
        return
    for rule in () if atom.term.key in within else theory.rules.get(atom.term.key, ()):
        call, *body = [_apart(p, len(within) + 1) for p in (replace(atom, term=rule.head), *conjuncts(rule.condition))]
        same = n.Compare("=", next(iter(n.terms_in(call))), atom.term, atom.span)
        for head, before in _completing(theory, [same, *body], (*within, atom.term.key)):
            yield head, [same, *[test for test in before if test is not same]]
    if atom.term.key == n.DONE and isinstance(event := atom.term.args[0], Struct):
        yield event, []
    for law in [law for laws in theory.effects.values() for law in laws if law.sure]:
        for belief in [belief for belief in law.beliefs if may_match(belief, atom.term)]:
            yield law.head, [*conjuncts(law.condition), n.Compare("=", belief, atom.term, atom.span)]


def _negation(condition: n.Condition) -> n.Condition:
    return condition.condition if isinstance(condition, n.Not) else n.Not(condition, condition.span)


def _apart(condition: n.Condition, depth: int) -> n.Condition:
    return with_terms(
        condition, lambda term: t.rename(term, lambda var: Var(var.name, _APART * (depth + 1) + var.index))
    )
