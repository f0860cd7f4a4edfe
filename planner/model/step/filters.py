"""`told` and `tell` rules, and `before`. An event passes if every rule whose head matches it holds just before it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from planner.model.ast.theory import Query, Rule, Unmet
from planner.model.logic.formulas import Guard, any_of, negate, unless
from planner.model.logic.terms import Key, Struct, quote
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.solutions import Env
from planner.model.semantics.unification import EvaluationError
from planner.model.step.continuations import Obstacle

Filters = Mapping[Key, Sequence[Rule]]


def rejections(evaluator: ConditionEvaluator, filters: Filters, message: Struct) -> list[tuple[Guard, Obstacle]]:
    """Each rule that may turn the message down, with the condition under which it does."""
    found: list[tuple[Guard, Obstacle]] = []
    for rule in filters.get(message.key, ()):
        env: Env = {}
        try:
            fits = evaluator.context.match_head(rule.head, message, env)
        except EvaluationError as error:
            raise error.at(rule.span) from None
        if fits is False:
            continue
        with evaluator.context.faults.where(fits):
            if (fails := unless(fits, evaluator.holds(rule.condition, env))) is not False:
                found.append((fails, Obstacle(rule.span, message, rule.condition, env, rule.name)))
    return found


def requirements(query: Query) -> dict[Unmet, Filters]:
    """Each `before` of the query as a filter. It drops no event: one that does not pass breaks the property."""
    return {p.condition: requirement(p.condition) for p in query.properties if isinstance(p.condition, Unmet)}


def requirement(unmet: Unmet) -> Filters:
    event = unmet.occurs.event
    assert isinstance(event, Struct)
    return {event.key: [Rule(event, unmet.condition, unmet.span)]}


def passes(rejected: list[tuple[Guard, Obstacle]]) -> Guard:
    return negate(any_of([guard for guard, _ in rejected]))


def reason(rejection: Obstacle) -> str:
    """Quotes the rule and none of the message, which may hold a secret."""
    assert rejection.condition
    asked = " ".join(rejection.condition.span.text.split())
    if rejection.name:
        return f"it breaks the rule {quote(rejection.name)} at {rejection.span.place}"
    return f"the `{rejection.span.text[:4]}` rule at {rejection.span.place} requires `{asked}`"
