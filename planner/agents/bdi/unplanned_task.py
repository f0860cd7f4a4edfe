"""Runs the program of a reaction or a decision with no plan: it takes the first option that passes the gate."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from planner.agents.bdi.secret_guard import require_local
from planner.agents.bdi.state import MODEL_ERRORS, ActionFailed, AgentState, Turn
from planner.agents.member import Dropped, Output, Performed
from planner.model.ast import agent_rules
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.step import filters
from planner.model.step.continuations import FINISHED, Threads
from planner.model.step.events import Act, Event, Options, Point, Transition
from planner.runtime.core.gate import Stopped, check_sensing


class Task:
    """Once it is `stuck`, `failure` says why, unless that was the gate, which has spoken for itself."""

    def __init__(self, state: AgentState, threads: Threads, reported: set[Term] | None = None) -> None:
        self.state, self.threads = state, threads
        self.phase: Literal["ready", "waiting", "finished", "stuck"] = "ready"
        self.failure: str | None = None
        self.deadline: float | None = None
        self._since = state.now
        self._asked: list[Struct] = []
        self._reported = (
            set() if reported is None else reported
        )  # of the stopped messages, so that each is reported once

    @property
    def is_over(self) -> bool:
        return all(goal is FINISHED for goal in self.threads)

    def step(self) -> Turn:
        """True if it made an event."""
        try:
            return (yield from self._step())
        except (ActionFailed, Stopped, *MODEL_ERRORS) as error:
            self.phase, self.failure = "stuck", str(error)
            return False

    def _step(self) -> Turn:
        point = self.state.point(self.threads)
        at = self.state.machine.options(point)
        for rejection in at.withheld:
            assert isinstance(rejection.term, Struct)
            yield from self._stopped(rejection.term, filters.reason(rejection))
        was_stopped = bool(at.withheld)
        for option in at.order:
            if not isinstance(option, Act):
                return (yield from self._wait_or_end(point, at, option))
            if (yield from self._act(point, at, option)):
                return True
            was_stopped = True
        self.phase, self.failure = "stuck", None if was_stopped else _obstacle(at)
        return False

    def _stopped(self, term: Struct, reason: str) -> Iterator[Output]:
        if (bare := t.plain(term)) not in self._reported:
            self._reported.add(bare)
            yield Dropped(term, reason)

    def _act(self, point: Point, at: Options, act: Act) -> Turn:
        state = self.state
        try:
            require_local(state.machine.evaluator(point), act)
            passed = None
            if act.kind == "sense":
                check_sensing(state.machine, point, act)
            else:
                passed = state.checked_step(point, at, Event(act.kind, act.term, None, act.span))
        except Stopped as stopped:
            yield from self._stopped(act.term, stopped.reason)
            return False
        if passed is None:
            outcome = yield from state.sense(act)
            if not any(state.machine.context.unify(pattern, outcome, {}) is True for pattern in act.outcomes):
                raise ActionFailed(
                    f"{show(act.term)} senses no such outcome as {state.mask.outcome(outcome, act.term)}"
                )
            passed = state.checked_step(point, at, Event("sense", act.term, outcome, act.span))
            yield Performed(self._commit(passed))
            return True
        assert passed.event
        yield from state.carry_out(act, passed.event)
        self._commit(passed)
        if act.term.key == agent_rules.JUSTIFY:
            state.to_justify.append(passed.event.term)
        return True

    def _wait_or_end(self, point: Point, at: Options, option: str) -> Turn:
        self.phase, self.deadline = "finished" if option == "end" else "waiting", None
        timer = next((reply.term for reply in at.replies if reply.kind == "after"), None)
        if option == "wait" and timer and isinstance(seconds := t.plain(timer.args[0]), int):
            self.deadline = self._since + seconds
            if self.deadline <= self.state.now:
                yield Performed(
                    self._commit(self.state.checked_step(point, at, Event("after", Struct(timer.name, (seconds,)))))
                )
                return True
        return False

    def take(self, message: Struct) -> bool:
        """Whether it was waiting for this message, and has gone on."""
        machine, point, event = self.state.machine, self.state.point(self.threads), Event("receive", message)
        at = machine.options(point)
        if machine.can_come(at, event) is not True or machine.admits(at, event) is not True:
            return False
        self._commit(self.state.checked_step(point, at, event))
        return True

    def _commit(self, step: Transition) -> Event:
        assert step.event
        if awaited := self.state.commit(step.event, step.point):
            self._asked += awaited.facts
            self.state.asked.update(dict.fromkeys(awaited.facts))
        while step.event.kind == "after" and self._asked:  # as in a plan, a reply that comes now is too late
            self.state.asked.pop(self._asked.pop(), None)
        self.threads, self.phase, self.deadline, self._since = step.point.threads, "ready", None, self.state.now
        return step.event


def _obstacle(at: Options) -> str:
    if not at.obstacles:
        return "it offers no step"
    span, step, *_ = at.obstacles[0]
    return f"`{show(step)}` is not possible" if step else f"the test at {span.place} fails"
