"""The built-in fluents and events of an agent with reactions, decisions or desires, and those rules as clauses."""

from __future__ import annotations

from collections.abc import Iterator

from planner.model.ast.theory import (
    NOW,
    And,
    Choice,
    Clause,
    Condition,
    Program,
    Property,
    Query,
    Seq,
    Step,
    Test,
    Theory,
)
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct

# Beliefs that the running agent keeps up itself.
PAST: Key = ("past", 2)
PRESENT: Key = ("present", 1)
TIMELY = (NOW, PAST, PRESENT)
# Beliefs that it gives a meaning to.
GOAL: Key = ("goal", 1)
SYNONYM: Key = ("synonym", 2)
SYMMETRIC: Key = ("symmetric", 1)
# Events that it raises, and the action that asks for the last of them.
UNCLEAR: Key = ("unclear", 2)
UNMET: Key = ("unmet", 2)
WITHDRAWN: Key = ("withdrawn", 1)
ABANDONED: Key = ("abandoned", 1)
CONFLICT: Key = ("conflict", 2)
JUSTIFIED: Key = ("justified", 3)
JUSTIFY: Key = ("justify", 2)
RAISED = (UNCLEAR, UNMET, WITHDRAWN, ABANDONED, CONFLICT, JUSTIFIED)


def idle_query(theory: Theory) -> Query:
    """For an agent that has no query: it plans nothing, and claims nothing."""
    span = Span(theory.sources[0], 0, 0)
    return Query("life", (), Seq((), span), (Property("finishes", "finishes", span),), False, span)


def is_step(theory: Theory, key: Key) -> bool:
    """Whether it is a message or an action, so that to decide it is to do it."""
    return any(key in table for table in (theory.messages, theory.possible, theory.effects, theory.locals))


def as_clauses(theory: Theory) -> Iterator[Clause]:
    """Each statement as a clause that binds, reads and does the same, for whatever walks programs."""
    if not (life := theory.life):
        return
    for reaction in life.reactions:
        event, span = reaction.event, reaction.span
        heard = [Step(event, span)] if event and event.key in theory.messages else []
        body = Choice((*_tests(reaction.until), reaction.program), span)
        yield _clause(event if event and not heard else t.NIL, [*heard, *_tests(reaction.condition), body], span)
    for desire in life.desires:
        yield _clause(t.NIL, [*_tests(desire.condition), desire.call, *_tests(desire.goal)], desire.span)
    for rule in life.inferences:
        done = [Step(rule.head, rule.span)] if is_step(theory, rule.head.key) else []
        yield _clause(t.NIL if rule.forward else rule.head, [*_tests(And(rule.body, rule.span)), *done], rule.span)
    for abducible in life.abducibles:
        if is_step(theory, abducible.head.key):
            yield _clause(abducible.head, [Step(abducible.head, abducible.span)], abducible.span)


def _tests(condition: Condition | None) -> list[Program]:
    return [Test(condition, condition.span)] if condition else []


def _clause(head: Struct, body: list[Program], span: Span) -> Clause:
    return Clause(head, Seq(tuple(body), span), span)
