"""`told` and `tell` rules. A message passes if every rule whose head matches it holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from planner.model.ast.theory import Rule
from planner.model.logic.formulas import Guard, any_of, negate, unless
from planner.model.logic.terms import Key, Struct
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.unification import Env, Misuse
from planner.model.step.continuations import Obstacle

Filters = Mapping[Key, Sequence[Rule]]


def objections(solver: ConditionEvaluator, filters: Filters, message: Struct) -> list[tuple[Guard, Obstacle]]:
    """Each rule that may turn the message down, with the condition under which it does."""
    found: list[tuple[Guard, Obstacle]] = []
    for rule in filters.get(message.key, ()):
        env: Env = {}
        try:
            fits = solver.context.match_head(rule.head, message, env)
        except Misuse as misuse:
            raise misuse.at(rule.span) from None
        if fits is not False and (fails := unless(fits, solver.holds(rule.condition, env))) is not False:
            found.append((fails, Obstacle(rule.span, message, rule.condition, env)))
    return found


def passes(objected: list[tuple[Guard, Obstacle]]) -> Guard:
    return negate(any_of([guard for guard, _ in objected]))


def reason(objection: Obstacle) -> str:
    """Quotes the rule and none of the message, which may hold a secret."""
    assert objection.condition
    asked = " ".join(objection.condition.span.text.split())
    return f"the `{objection.span.text[:4]}` rule at {objection.span.place} requires `{asked}`"
