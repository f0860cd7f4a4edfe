"""Events, points of a conversation, and the options that a point leaves to the agent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple

from planner.model.ast.theory import Query, node
from planner.model.diagnostics import Span
from planner.model.logic.formulas import Guard, any_of, negate
from planner.model.logic.terms import Struct, Term, plain, plain_struct, show
from planner.model.semantics.belief_revision import Change
from planner.model.semantics.faults import Fault
from planner.model.semantics.store import Store
from planner.model.step.continuations import Code, Expansion, Obstacle, Offer, Threads

BLANK = Struct("_")
"""An argument of a sensing action that its outcome gave no value."""

Kind = Literal["send", "receive", "action", "sense", "after"]


class Event(NamedTuple):
    """A ground message, action or `after`, with what was sensed. `span` is the step that offered it."""

    kind: Kind
    term: Struct
    outcome: Term | None = None
    span: Span | None = None
    filler: Term | None = None  # in a proof, the listed outcome that is known to fill in the action's variables

    def text(self, reveal: bool = False) -> str:
        """Once `Machine.step` has given the event its origins, inputs and what derives from them are masked."""
        sensed = "" if self.outcome is None else f" -> {show(self.outcome, reveal=reveal)}"
        return show(self.term, reveal=reveal) + sensed

    def bare(self) -> Event:
        """Without origins, as a replay takes it."""
        return Event(self.kind, plain_struct(self.term), None if self.outcome is None else plain(self.outcome))

    def __str__(self) -> str:
        return self.text()


class Point(NamedTuple):
    """A state and all the ways in which the program can go on. `serial` numbers the receptions."""

    threads: Threads
    store: Store
    serial: Term = 0

    def key(self) -> object:
        """Equal for equal points."""
        return frozenset(self.threads.items()), frozenset(self.store), self.serial


@node
class ResumedQuery(Query):
    """A query whose runs begin at a point that a real run has reached. `code` has the labels of its continuations.

    At a point that has none, the query's program begins.
    """

    point: Point
    code: Code

    def pending(self) -> Sequence[Term]:
        return list(self.point.threads)


def resumed(query: Query, point: Point, code: Code) -> ResumedQuery:
    return ResumedQuery(**{each.name: getattr(query, each.name) for each in fields(Query)}, point=point, code=code)


class Transition(NamedTuple):
    """`event` has its origins filled in."""

    point: Point
    event: Event | None
    changes: list[Change]
    faults: list[Fault]


class Act(NamedTuple):
    """An action or message that is offered and possible. A sensing action's outcomes share its variables."""

    guard: Guard
    kind: Kind
    term: Struct
    outcomes: tuple[Term, ...]
    rest: Term
    span: Span
    law: Span | None = None  # the `senses` law


class Reply(NamedTuple):
    """What can come while the agent waits: a pattern for an incoming message, or the shortest `after`."""

    guard: Guard
    kind: Kind
    term: Struct
    span: Span | None


@dataclass(repr=False)
class Options:
    """`order` lists the options as a depth-first reading meets them: an Act, "wait" or "end".

    The agent can wait, or sense, only if something can come of it. Under the guard of a fault the rest means nothing.
    """

    acts: list[Act] = field(default_factory=list)
    incoming: list[Offer] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    can_wait: Guard = False
    can_end: Guard = False
    finished: Guard = False
    order: list[Act | Literal["wait", "end"]] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    fixed: dict[Term, list[Act]] = field(default_factory=dict)  # the acts with no unknown in them, by their value
    varying: list[Act] = field(default_factory=list)
    withheld: list[Obstacle] = field(default_factory=list)  # the messages that a `tell` rule keeps from being acts
    store: Store = field(default_factory=Store)
    faults: list[Fault] = field(default_factory=list)
    unanswerable: list[tuple[Term, Span]] = field(default_factory=list)  # the patterns that surely no value fits
    expansion: Expansion = field(default_factory=Expansion)

    @property
    def dead_end(self) -> Guard:
        return negate(any_of([self.can_wait, self.can_end, *[act.guard for act in self.acts]]))
