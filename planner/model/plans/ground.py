"""Following a plan on ground values. The executor, the replay of counterexamples and the plan explorer all use this.

On ground values each guard of `PlanInterpreter` is True or False, so at most one of its cases applies, and a plan is
deterministic: the next event is fixed by the plan, or by what the other side picks.
"""

from __future__ import annotations

from planner.model.logic.terms import Term
from planner.model.plans import graph as plans
from planner.model.plans.interpreter import Cursor, PlanInterpreter
from planner.model.step.events import Act, Event, Options, Point
from planner.model.step.machine import Machine


class GroundInterpreter:
    def __init__(self, machine: Machine, plan: plans.PlanGraph) -> None:
        self.machine, self.plan = machine, plan
        self._cases = PlanInterpreter(machine, plan)
        self.registers = self._cases.registers

    def is_decision(self, cursor: Cursor) -> bool:
        """Whether it is at a `branch` or a `let`, which the plan passes without an event."""
        return isinstance(self.plan.nodes[cursor.node], plans.Branch | plans.Let)

    def decide(self, point: Point, cursor: Cursor) -> Cursor | None:
        """Passes one decision. None if no guard holds."""
        cases = self._cases.decide(self.machine.evaluator(point), cursor)
        return cases[0][1] if cases else None

    def past_decisions(self, point: Point, cursor: Cursor, most: int) -> Cursor:
        """The result is still at a decision if no guard of that holds, or if `most` have been passed."""
        for _ in range(most):
            if not self.is_decision(cursor) or (following := self.decide(point, cursor)) is None:
                break
            cursor = following
        return cursor

    def act(self, at: Options, cursor: Cursor) -> Act | None:
        """What the plan does here. None if it does not act, or if the protocol does not offer that act."""
        if not isinstance(self.plan.nodes[cursor.node], plans.Act | plans.Sense):
            return None
        cases = self._cases.acts(at, cursor)
        return cases[0][1] if cases else None

    def is_allowed(self, at: Options, cursor: Cursor) -> bool:
        """Whether the protocol lets the plan end, wait or act as it does here."""
        node = self.plan.nodes[cursor.node]
        if isinstance(node, plans.End):
            return at.can_end is True
        return at.can_wait is True if isinstance(node, plans.Wait) else self.act(at, cursor) is not None

    def accept(self, at: Options, cursor: Cursor, event: Event) -> Event | None:
        """The event as the step function takes it, if it can come next. Of an act, only its kind and outcome count."""
        if event.kind in ("receive", "after"):
            waits = isinstance(self.plan.nodes[cursor.node], plans.Wait)
            return event if waits and self.machine.can_come(at, event) is True else None
        act = self.act(at, cursor)
        return event_of(self.machine, act, event.outcome) if act and act.kind == event.kind else None

    def after(self, cursor: Cursor, event: Event) -> Cursor | None:
        """Where the plan goes after an event that has been stepped. None if it has no arm for that event."""
        cases = self._cases.after(cursor, event)
        return cases[0][1] if cases else None


def event_of(machine: Machine, act: Act, outcome: Term | None = None) -> Event | None:
    """The event that performs an act. None if the act cannot have this outcome."""
    unify = machine.context.unify
    if outcome is not None and not any(unify(pattern, outcome, {}) is True for pattern in act.outcomes):
        return None
    return Event(act.kind, act.term, outcome, act.span)
