"""Replay of a solver's run through the step function, on ground values.

A run that replays is a real run of the spec, whatever the abstraction that produced it. No other is shown to a user.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.terms import Term
from planner.model.plans import graph as plans
from planner.model.plans.ground import GroundInterpreter, event_of
from planner.model.plans.interpreter import Cursor
from planner.model.step.events import Event, Options, Point
from planner.model.step.machine import Machine
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import NO_ARM

_MAX_ALTERNATIVES = 32
_MAX_DECISIONS = 10_000


class Replay:
    def __init__(self, problem: Problem, inputs: dict[str, Term], machine: Machine | None = None) -> None:
        self.inputs = inputs
        self.machine = machine or problem.machine(inputs)
        self.interpreter = GroundInterpreter(self.machine, problem.plan) if problem.plan else None

    def after(self, events: Sequence[Event]) -> list[ReplayState]:
        """Where the events lead, if they are a run. Equal acts may differ in origin, so there can be several."""
        return self.advance(
            [ReplayState(self, self.machine.start().point, Cursor(0) if self.interpreter else None)], events
        )

    def advance(self, states: list[ReplayState], events: Sequence[Event]) -> list[ReplayState]:
        for event in events:
            states = [later for state in states for later in state.step(event)][:_MAX_ALTERNATIVES]
        return states


class ReplayState:
    """A point of a real run. Under a plan, `cursor` has passed every `branch` and `let` that it can."""

    def __init__(
        self,
        replay: Replay,
        point: Point,
        cursor: Cursor | None,
        event: Event | None = None,
        previous: ReplayState | None = None,
    ) -> None:
        self.replay, self.point, self.event, self.previous = replay, point, event, previous
        self.machine, self.interpreter = replay.machine, replay.interpreter
        self.evaluator = self.machine.evaluator(point)
        self.cursor = cursor
        if self.interpreter and cursor and cursor != NO_ARM:
            self.cursor = self.interpreter.past_decisions(point, cursor, _MAX_DECISIONS)

    @property
    def node(self) -> plans.Node | None:
        if not self.interpreter or not self.cursor or self.cursor == NO_ARM:
            return None
        return self.interpreter.plan.nodes[self.cursor.node]

    @cached_property
    def at(self) -> Options:
        return self.machine.options(self.point)

    @property
    def history(self) -> list[ReplayState]:
        states = [self]
        while previous := states[-1].previous:
            states.append(previous)
        return states[::-1]

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple([state.event for state in self.history if state.event])

    @property
    def had_no_choice(self) -> bool:
        steps = [{getattr(entry, "term", entry) for entry in state.at.order} for state in self.history[:-1]]
        return all(len(options) == 1 for options in steps)

    @property
    def ends(self) -> bool:
        return (not self.interpreter or isinstance(self.node, plans.End)) and self.at.can_end is True

    @property
    def is_dead(self) -> bool:
        if not self.interpreter or not self.cursor:
            return self.at.dead_end is True
        if self.cursor == NO_ARM:
            return True
        if self.interpreter.is_decision(self.cursor):
            return self.interpreter.decide(self.point, self.cursor) is None
        return not self.interpreter.is_allowed(self.at, self.cursor)

    def settles(self, prop: Property) -> bool:
        """Whether this point breaks the property or, for `sometimes`, shows it."""
        if prop.kind == "finishes":
            return self.is_dead
        if prop.kind == "goal" and not self.ends:
            return False
        return self.evaluator.holds(prop.condition) is (prop.kind in ("never", "sometimes"))

    def raise_errors(self) -> None:
        """Evaluates all that a run does at this point: its options, the plan's next step, and the properties."""
        _ = self.is_dead
        for prop in self.machine.query.properties:
            if prop.kind not in ("goal", "hides") or self.ends:
                self.evaluator.holds(prop.condition)

    def step(self, event: Event) -> Iterator[ReplayState]:
        for offered in dict.fromkeys(self._offers(event)):
            step = self.machine.step(self.point, self.at, offered)
            assert step.event is not None
            if t.plain(step.event.term) is t.plain(event.term) or not t.is_ground(event.term):  # a sensor fills it
                cursor = None
                if self.interpreter and self.cursor:
                    cursor = self.interpreter.after(self.cursor, step.event) or NO_ARM
                yield ReplayState(self.replay, step.point, cursor, step.event, self)

    def _offers(self, event: Event) -> list[Event]:
        """The event as the step function takes it, once for each way in which it can happen here."""
        if self.interpreter and self.cursor:
            offers = [] if self.cursor == NO_ARM else [self.interpreter.accept(self.at, self.cursor, event)]
        elif event.kind in ("receive", "after"):
            offers = [event] if self.machine.can_come(self.at, event) is True else []
        else:
            acts = [act for _, act in self.machine.offering(self.at, event.term) if act.kind == event.kind]
            offers = [event_of(self.machine, act, event.outcome) for act in acts]
        return [offer for offer in offers if offer]
