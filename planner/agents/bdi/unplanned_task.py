"""A program under way with no plan: at each point it takes the first option that the gate lets through."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from planner.agents.bdi.secret_guard import require_local
from planner.agents.bdi.state import UNUSABLE, AgentState, Failed, Turn
from planner.agents.member import Deed, Did, Dropped
from planner.model.ast import agent_rules
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.step import filters
from planner.model.step.continuations import FINISHED, Threads
from planner.model.step.events import Act, Event, Options, Point, Transition
from planner.runtime.core.gate import Stopped


class Task:
    """Once it is `stuck`, `trouble` says why, unless that was the gate, which has spoken for itself."""

    def __init__(self, mind: AgentState, threads: Threads, told: set[Term] | None = None) -> None:
        self.mind, self.threads = mind, threads
        self.state: Literal["ready", "waiting", "finished", "stuck"] = "ready"
        self.trouble: str | None = None
        self.deadline: float | None = None
        self._since = mind.now
        self._asked: list[Struct] = []
        self._told = set() if told is None else told  # of the stopped messages, so that each is reported once

    @property
    def is_over(self) -> bool:
        return all(goal is FINISHED for goal in self.threads)

    def step(self) -> Turn:
        """True if it made an event."""
        try:
            return (yield from self._step())
        except (Failed, Stopped, *UNUSABLE) as error:
            self.state, self.trouble = "stuck", str(error)
            return False

    def _step(self) -> Turn:
        point = self.mind.point(self.threads)
        at = self.mind.machine.options(point)
        for rejection in at.withheld:
            assert isinstance(rejection.term, Struct)
            yield from self._stopped(rejection.term, filters.reason(rejection))
        was_stopped = bool(at.withheld)
        for option in at.order:
            if not isinstance(option, Act):
                return (yield from self._rest(point, at, option))
            if (yield from self._act(point, at, option)):
                return True
            was_stopped = True
        self.state, self.trouble = "stuck", None if was_stopped else _obstacle(at)
        return False

    def _stopped(self, term: Struct, reason: str) -> Iterator[Deed]:
        if (bare := t.plain(term)) not in self._told:
            self._told.add(bare)
            yield Dropped(term, reason)

    def _act(self, point: Point, at: Options, act: Act) -> Turn:
        mind = self.mind
        try:
            require_local(mind.machine.evaluator(point), act)
            passed = (
                None if act.kind == "sense" else mind.let_through(point, at, Event(act.kind, act.term, None, act.span))
            )
        except Stopped as stopped:
            yield from self._stopped(act.term, stopped.reason)
            return False
        if passed is None:
            outcome = yield from mind.sense(act)
            if not any(mind.machine.context.unify(pattern, outcome, {}) is True for pattern in act.outcomes):
                raise Failed(f"{show(act.term)} senses no such outcome as {mind.mask.outcome(outcome)}")
            passed = mind.let_through(point, at, Event("sense", act.term, outcome, act.span))
            yield Did(self._go(passed))
            return True
        assert passed.event
        yield from mind.carry_out(act, passed.event)
        self._go(passed)
        if act.term.key == agent_rules.JUSTIFY:
            mind.to_justify.append(passed.event.term)
        return True

    def _rest(self, point: Point, at: Options, option: str) -> Turn:
        self.state, self.deadline = "finished" if option == "end" else "waiting", None
        timer = next((reply.term for reply in at.replies if reply.kind == "after"), None)
        if option == "wait" and timer and isinstance(seconds := t.plain(timer.args[0]), int):
            self.deadline = self._since + seconds
            if self.deadline <= self.mind.now:
                yield Did(self._go(self.mind.let_through(point, at, Event("after", Struct(timer.name, (seconds,))))))
                return True
        return False

    def take(self, message: Struct) -> bool:
        """Whether it was waiting for this message, and has gone on."""
        machine, point, event = self.mind.machine, self.mind.point(self.threads), Event("receive", message)
        at = machine.options(point)
        if machine.can_come(at, event) is not True or machine.admits(at, event) is not True:
            return False
        self._go(self.mind.let_through(point, at, event))
        return True

    def _go(self, step: Transition) -> Event:
        assert step.event
        if awaited := self.mind.commit(step.event, step.point):
            self._asked += awaited.facts
            self.mind.asked.update(dict.fromkeys(awaited.facts))
        while step.event.kind == "after" and self._asked:  # as in a plan, a reply that comes now is too late
            self.mind.asked.pop(self._asked.pop(), None)
        self.threads, self.state, self.deadline, self._since = step.point.threads, "ready", None, self.mind.now
        return step.event


def _obstacle(at: Options) -> str:
    if not at.obstacles:
        return "it offers no step"
    span, step, _, _ = at.obstacles[0]
    return f"`{show(step)}` is not possible" if step else f"the test at {span.place} fails"
