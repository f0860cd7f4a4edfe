"""Conditions with their terms replaced, and as text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from planner.model.ast.theory import Aggregate, Aggregating, And, Compare, Condition, Flow, Holds, Not, Or, Unmet
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term


def with_terms(condition: Condition, change: Callable[[Term], Term]) -> Condition:
    match condition:
        case Holds():
            return replace(condition, term=change(condition.term))
        case Compare():
            return replace(condition, left=change(condition.left), right=change(condition.right))
        case Flow():
            return replace(condition, agent=change(condition.agent), subject=change(condition.subject))
        case Not() | Unmet():
            return replace(condition, condition=with_terms(condition.condition, change))
        case Aggregating():
            aggregates = tuple([aggregate_with_terms(aggregate, change) for aggregate in condition.aggregates])
            return replace(condition, aggregates=aggregates, test=with_terms(condition.test, change))
    return replace(condition, conditions=tuple([with_terms(part, change) for part in condition.conditions]))


def aggregate_with_terms(aggregate: Aggregate, change: Callable[[Term], Term]) -> Aggregate:
    condition = with_terms(aggregate.condition, change)
    return replace(aggregate, result=change(aggregate.result), amount=change(aggregate.amount), condition=condition)


def condition_text(condition: Condition, text: Callable[[Term], str], inner: bool = False) -> str:
    """An `inner` one can stand beside others."""
    match condition:
        case Holds():
            return text(condition.term)
        case Compare():
            return f"{text(condition.left)} {condition.operator} {text(condition.right)}"
        case Flow():
            return f"{condition.relation}({text(condition.agent)}, {text(condition.subject)})"
        case Not():
            return f"not {condition_text(condition.condition, text, True)}"
        case And() | Or():
            parts = [condition_text(part, text, True) for part in condition.conditions]
            whole = (" and " if isinstance(condition, And) else " or ").join(parts)
            return f"({whole})" if inner else whole
        case Aggregating():
            texts = {aggregate.result: Struct(aggregate_text(aggregate, text)) for aggregate in condition.aggregates}
            return condition_text(condition.test, lambda term: text(t.rename(term, lambda var: texts.get(var, var))))
    return condition.span.text


def aggregate_text(aggregate: Aggregate, text: Callable[[Term], str]) -> str:
    inside = condition_text(aggregate.condition, text)
    return f"count {{{inside}}}" if aggregate.is_count else f"sum {{{text(aggregate.amount)} : {inside}}}"
