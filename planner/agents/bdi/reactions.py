"""The reactive layer: `on` rules for messages and events, and `when` rules for beliefs, ordered by priority."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from planner.agents.bdi.state import MODEL_ERRORS, AgentState, Turn, error_text
from planner.agents.bdi.unplanned_task import Task
from planner.agents.member import Output, Remark
from planner.language.static.read_write_sets import Footprint, overlap
from planner.model.ast.theory import NOW, Reaction
from planner.model.logic.terms import Key, Struct, Term
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import Store
from planner.model.step.continuations import Threads
from planner.model.step.events import Point, Transition

MOST_PENDING = 10_000
_Rank = tuple[int, int, int]


@dataclass(eq=False)
class _Running:
    rule: Reaction
    task: Task
    env: Env
    rank: _Rank
    event: Struct | None = None
    came: float = 0


@dataclass(eq=False)
class _WhenRule:
    """A `when` rule. `idle_in` is the state in which it was last tried, if it did nothing there."""

    rule: Reaction
    rank: _Rank
    reads_time: bool
    next_try: float = -math.inf
    idle_in: Store | None = None
    stopped: set[Term] = field(default_factory=set)


class Reactions:
    """Of equal priority, events come first, in their order of arrival, and then `when` rules as they are written."""

    def __init__(self, state: AgentState) -> None:
        assert state.theory.life
        self._state, self._arrivals = state, count()
        rules = sorted(state.theory.life.reactions, key=lambda rule: (-rule.priority, rule.span.source.is_library))
        self._by_event: dict[Key, list[Reaction]] = {}
        for rule in rules:
            if rule.event:
                self._by_event.setdefault(rule.event.key, []).append(rule)
        self._footprints = {
            rule: Footprint(state.theory).add_program(rule.program).add_condition(rule.condition) for rule in rules
        }
        self._when_rules = [
            _WhenRule(rule, (-rule.priority, 1, place), overlap(self._footprints[rule].reads, {NOW}))
            for place, rule in enumerate(rules)
            if not rule.event
        ]
        self._running: list[_Running] = []

    @property
    def is_full(self) -> bool:
        return len(self._running) >= MOST_PENDING

    def has_rule_for(self, key: Key) -> bool:
        return key in self._by_event

    def about_to_listen(self) -> set[Footprint]:
        """The reactions that are under way, and have not come to a wait."""
        return {self._footprints[running.rule] for running in self._running if running.task.phase == "ready"}

    def resume(self, message: Struct) -> bool:
        """Gives a message to the first reaction that waits for it."""
        return any(running.task.phase == "waiting" and running.task.take(message) for running in self._running)

    def trigger(self, event: Struct) -> bool:
        """Takes an event in if a rule fits it: the head matches, the condition holds and the program can begin."""
        state = self._state
        for rule in self._by_event.get(event.key, ()):
            if not (taken := self._taken(rule, event)):
                continue
            step, env = taken
            assert step.event
            if found := next(self._starts(rule, env, step.point), None):
                state.check(step)
                task, rank = Task(state, found[0]), (-rule.priority, 0, next(self._arrivals))
                state.commit(step.event, step.point, is_pending=not task.is_over)
                if not task.is_over:
                    self._running.append(_Running(rule, task, found[1], rank, step.event.term, state.now))
                return True
        return False

    def _taken(self, rule: Reaction, event: Struct) -> tuple[Transition, Env] | None:
        state, machine = self._state, self._state.machine
        assert rule.event
        pattern = machine.context.resolve(rule.event, {}, keep_types=True)
        assert isinstance(pattern, Struct)
        if machine.context.unify(pattern, event, {}) is not True:
            return None
        at, arrival = state.unsolicited(event, pattern if event.key in state.theory.messages else None)
        if machine.admits(at, arrival) is not True:
            return None
        step, env = machine.step(state.point(), at, arrival), Env()
        assert step.event
        machine.context.unify(pattern, step.event.term, env)
        return (step, env) if state.has_rules_for_goals(step) else None

    def _starts(self, rule: Reaction, env: Env, point: Point) -> Iterator[tuple[Threads, Env]]:
        machine = self._state.machine
        for _, bound in machine.evaluator(point).solve(rule.condition, env):
            threads = self._state.threads(rule.program, bound, point)
            at = machine.options(point._replace(threads=threads))
            if at.order or at.withheld:
                yield threads, bound

    def step(self) -> Turn:
        """One step of the highest rule that has one to take."""
        busy = {running.rule for running in self._running}
        candidates: list[_Running | _WhenRule] = [*self._running, *[w for w in self._when_rules if w.rule not in busy]]
        for candidate in sorted(candidates, key=lambda candidate: candidate.rank):
            if (yield from self._continue(candidate) if isinstance(candidate, _Running) else self._try(candidate)):
                return True
        return False

    def _continue(self, running: _Running) -> Turn:
        """A reaction that ends or begins to wait has used its turn, since that may free a message."""
        task, was = running.task, running.task.phase
        acted = not self._is_cancelled(running) and (yield from task.step())
        if acted and task.is_over:
            task.phase = "finished"
        if task.phase in ("finished", "stuck"):
            yield from self._close(running)
        return acted or task.phase != was

    def _is_cancelled(self, running: _Running) -> bool:
        if running.rule.until:
            with suppress(*MODEL_ERRORS):
                if self._state.machine.holds(self._state.point(), running.rule.until, running.env) is False:
                    return False
            running.task.phase = "finished"
        return running.rule.until is not None

    def _close(self, running: _Running) -> Iterator[Output]:
        state = self._state
        self._running.remove(running)
        if running.event:
            state.store = state.temporal.record(state.store, running.event, running.came)
        if running.task.failure:
            yield Remark(f"gives up the reaction at {running.rule.span.place}: {running.task.failure}")

    def _try(self, when: _WhenRule) -> Turn:
        state, rule = self._state, when.rule
        if state.now < when.next_try:
            return False
        if rule.every:
            when.next_try = (state.now // rule.every + 1) * rule.every
        if when.idle_in is state.store:
            return False
        when.idle_in = state.store
        try:
            for threads, env in self._starts(rule, {}, state.point()):
                if (yield from self._fire(when, _Running(rule, Task(state, threads, when.stopped), env, when.rank))):
                    return True
        except MODEL_ERRORS as error:
            yield Remark(f"cannot try the rule at {rule.span.place}: {error_text(error)}")
        return False

    def _fire(self, when: _WhenRule, running: _Running) -> Turn:
        """A rule whose every option is stopped has not fired, and leaves the turn to those below it."""
        first = running.task.threads
        self._running.append(running)
        yield from self._continue(running)
        if running.task.threads is first and running.task.phase != "waiting":
            return False
        when.idle_in = None
        if when.rule.once:
            self._when_rules.remove(when)
        return True

    def pass_time(self, now: float) -> None:
        """A rule that nothing has woken was not tried meanwhile, but keeps to its beat."""
        for when in self._when_rules:
            if when.rule.every and when.next_try < now and self._is_dormant(when):
                when.next_try = math.ceil(now / when.rule.every) * when.rule.every

    def _is_dormant(self, when: _WhenRule) -> bool:
        return when.idle_in is self._state.store and not when.reads_time

    def deadlines(self) -> Iterator[float]:
        now, busy = self._state.now, {running.rule for running in self._running}
        yield from [r.task.deadline for r in self._running if r.task.deadline is not None]
        for when in self._when_rules:
            if when.rule not in busy and not self._is_dormant(when) and (when.rule.every or when.reads_time):
                yield when.next_try if when.rule.every else now // 1 + 1

    def waits(self) -> list[Reaction]:
        return [running.rule for running in self._running]
