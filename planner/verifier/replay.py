"""Running what z3 found through the step function, with real values. Only what survives is shown to a user."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic.terms import Term
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor, PlanInterpreter
from planner.model.step.events import Event, Options, Point
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.cfa.graph import STRANDED

_MAX_ALTERNATIVES = 32
_MAX_SILENT_NODES = 10_000


class Replay:
    def __init__(self, subject: Problem, inputs: dict[str, Term]) -> None:
        self.inputs = inputs
        self.machine = subject.machine(inputs)
        self.interpreter = PlanInterpreter(self.machine, subject.plan) if subject.plan else None

    def after(self, events: Sequence[Event]) -> list[Moment]:
        """Where the events lead, if they are a run. Equal acts may differ in origin, so there can be several."""
        return self.go_on([Moment(self, self.machine.start().point, Cursor(0) if self.interpreter else None)], events)

    def go_on(self, moments: list[Moment], events: Sequence[Event]) -> list[Moment]:
        for event in events:
            moments = [later for moment in moments for later in moment.step(event)][:_MAX_ALTERNATIVES]
        return moments


class Moment:
    """A point of a real run. Under a plan, `cursor` has passed every `branch` and `let` that it can."""

    def __init__(
        self,
        replay: Replay,
        point: Point,
        cursor: Cursor | None,
        event: Event | None = None,
        earlier: Moment | None = None,
    ) -> None:
        self.replay, self.point, self.event, self.earlier = replay, point, event, earlier
        self.machine, self.interpreter = replay.machine, replay.interpreter
        self.evaluator = self.machine.evaluator(point)
        self.cursor = cursor
        for _ in range(_MAX_SILENT_NODES):
            if not (self.interpreter and self.cursor and isinstance(self.node, plans.Branch | plans.Let)):
                break
            if not (cases := self.interpreter.decide(self.evaluator, self.cursor)):
                break
            self.cursor = cases[0][1]

    @property
    def node(self) -> plans.Node | None:
        if not self.interpreter or not self.cursor or self.cursor == STRANDED:
            return None
        return self.interpreter.plan.nodes[self.cursor.node]

    @cached_property
    def at(self) -> Options:
        return self.machine.options(self.point)

    @property
    def history(self) -> list[Moment]:
        moments = [self]
        while earlier := moments[-1].earlier:
            moments.append(earlier)
        return moments[::-1]

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple([moment.event for moment in self.history if moment.event])

    @property
    def had_no_choice(self) -> bool:
        steps = [{getattr(entry, "term", entry) for entry in moment.at.order} for moment in self.history[:-1]]
        return all(len(options) == 1 for options in steps)

    @property
    def ends(self) -> bool:
        return (not self.interpreter or isinstance(self.node, plans.End)) and self.at.can_end is True

    @property
    def is_dead(self) -> bool:
        if not self.interpreter or not self.cursor:
            return self.at.dead_end is True
        match self.node:
            case plans.End():
                return not self.at.can_end
            case plans.Wait():
                return not self.at.can_wait
            case plans.Act() | plans.Sense():
                return not self.interpreter.acts(self.at, self.cursor)
            case plans.Branch() | plans.Let():
                return not self.interpreter.decide(self.evaluator, self.cursor)
        return True

    def settles(self, prop: Property) -> bool:
        """Whether this point breaks the property or, for `sometimes`, shows it."""
        if prop.kind == "finishes":
            return self.is_dead
        if prop.kind == "goal" and not self.ends:
            return False
        return self.evaluator.holds(prop.condition) is (prop.kind in ("never", "sometimes"))

    def step(self, event: Event) -> Iterator[Moment]:
        for offered in dict.fromkeys(self._offers(event)):
            step = self.machine.step(self.point, self.at, offered)
            assert step.event is not None
            if t.plain(step.event.term) is t.plain(event.term):
                cases = self.interpreter.after(self.cursor, step.event) if self.interpreter and self.cursor else []
                cursor = cases[0][1] if cases else self.cursor and STRANDED
                yield Moment(self.replay, step.point, cursor, step.event, self)

    def _offers(self, event: Event) -> list[Event]:
        """The event as the step function takes it, if it can happen here."""
        if event.kind in ("receive", "after"):
            waits = not self.interpreter or isinstance(self.node, plans.Wait)
            return [event] if waits and self.machine.can_come(self.at, event) is True else []
        if not self.interpreter or not self.cursor:
            acts = self.machine.offering(self.at, event.term)
        else:
            acts = self.interpreter.acts(self.at, self.cursor) if isinstance(self.node, plans.Act | plans.Sense) else []
        unify, sensed = self.machine.context.unify, event.outcome
        return [
            Event(act.kind, act.term, sensed, act.span)
            for _, act in acts
            if act.kind == event.kind and (sensed is None or any(unify(o, sensed, {}) for o in act.outcomes))
        ]
