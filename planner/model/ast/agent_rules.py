"""What a spec says of an agent that lives on beside its query: reactions, decisions and desires."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from planner.model.ast.theory import And, Choice, Clause, Condition, Program, Seq, Step, Test, Theory, node
from planner.model.diagnostics import Span
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct

# Beliefs that the running agent keeps up itself.
NOW: Key = ("now", 1)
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


@node
class Reaction:
    """An `on` rule has an `event`. A `when` rule has none, and may be tried only `every` so many seconds or `once`."""

    event: Struct | None
    condition: Condition | None
    program: Program
    until: Condition | None
    priority: int
    every: int | None
    once: bool
    span: Span


@node
class Expiry:
    event: Struct
    seconds: int
    span: Span


@node
class Inference:
    """`head <- body.` or, `forward`, `body -> head.` With the head `false` it is an integrity constraint."""

    head: Struct
    body: tuple[Condition, ...]
    forward: bool
    span: Span


@node
class Abducible:
    head: Struct
    span: Span


@node
class Desire:
    call: Step
    condition: Condition | None
    goal: Condition | None
    span: Span


@node
class PeerSpec:
    """A peer's spec, by the name of its file."""

    file: str
    query: str | None
    span: Span


@node
class AgentRules:
    """`boldness` is how many steps an intention takes between two reconsiderations; None is for all of them."""

    reactions: Sequence[Reaction]
    expiries: Sequence[Expiry]
    abducibles: Sequence[Abducible]
    inferences: Sequence[Inference]
    desires: Sequence[Desire]
    acquaintances: Sequence[PeerSpec]
    boldness: int | None

    def conclusions(self) -> list[Inference | Abducible]:
        """The statements whose heads decisions make true."""
        return [*[rule for rule in self.inferences if rule.head is not t.FALSE], *self.abducibles]

    def propositions(self) -> set[Key]:
        return {statement.head.key for statement in self.conclusions()}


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
