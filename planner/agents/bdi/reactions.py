"""The top layer: `on` rules for what comes from outside, and `when` rules in a subsumption order."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from planner.agents.bdi.state import UNUSABLE, AgentState, Turn, why_not
from planner.agents.bdi.unplanned_task import Task
from planner.agents.member import Deed, Said
from planner.language.static.read_write_sets import Footprint, overlap
from planner.model.ast import agent_rules
from planner.model.ast.theory import Reaction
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
class _Watch:
    """A `when` rule. `in_vain` is the state in which it was last tried, if it did nothing there."""

    rule: Reaction
    rank: _Rank
    reads_time: bool
    next_try: float = -math.inf
    in_vain: Store | None = None
    stopped: set[Term] = field(default_factory=set)


class Reactions:
    """Of equal priority, events come first, in their order of arrival, and then `when` rules as they are written."""

    def __init__(self, mind: AgentState) -> None:
        assert mind.theory.life
        self._mind, self._arrivals = mind, count()
        rules = sorted(mind.theory.life.reactions, key=lambda rule: (-rule.priority, rule.span.source.is_library))
        self._by_event: dict[Key, list[Reaction]] = {}
        for rule in rules:
            if rule.event:
                self._by_event.setdefault(rule.event.key, []).append(rule)
        self._footprints = {
            rule: Footprint(mind.theory).add_program(rule.program).add_condition(rule.condition) for rule in rules
        }
        self._watches = [
            _Watch(rule, (-rule.priority, 1, place), overlap(self._footprints[rule].reads, {agent_rules.NOW}))
            for place, rule in enumerate(rules)
            if not rule.event
        ]
        self._running: list[_Running] = []

    @property
    def is_full(self) -> bool:
        return len(self._running) >= MOST_PENDING

    def hears(self, key: Key) -> bool:
        return key in self._by_event

    def about_to_listen(self) -> set[Footprint]:
        """The reactions that are under way, and have not come to a wait."""
        return {self._footprints[running.rule] for running in self._running if running.task.state == "ready"}

    def resume(self, message: Struct) -> bool:
        """Gives a message to the first reaction that waits for it."""
        return any(running.task.state == "waiting" and running.task.take(message) for running in self._running)

    def trigger(self, event: Struct) -> bool:
        """Takes an event in if a rule fits it: the head matches, the condition holds and the program can begin."""
        mind = self._mind
        for rule in self._by_event.get(event.key, ()):
            if not (taken := self._taken(rule, event)):
                continue
            step, env = taken
            assert step.event
            if found := next(self._beginnings(rule, env, step.point), None):
                mind.check(step)
                task, rank = Task(mind, found[0]), (-rule.priority, 0, next(self._arrivals))
                mind.commit(step.event, step.point, is_pending=not task.is_over)
                if not task.is_over:
                    self._running.append(_Running(rule, task, found[1], rank, step.event.term, mind.now))
                return True
        return False

    def _taken(self, rule: Reaction, event: Struct) -> tuple[Transition, Env] | None:
        mind, machine = self._mind, self._mind.machine
        assert rule.event
        pattern = machine.context.resolve(rule.event, {}, keep_types=True)
        assert isinstance(pattern, Struct)
        if machine.context.unify(pattern, event, {}) is not True:
            return None
        at, imagined = mind.imagine(event, pattern if event.key in mind.theory.messages else None)
        if machine.admits(at, imagined) is not True:
            return None
        step, env = machine.step(mind.point(), at, imagined), Env()
        assert step.event
        machine.context.unify(pattern, step.event.term, env)
        return (step, env) if mind.knows_its_goals(step) else None

    def _beginnings(self, rule: Reaction, env: Env, point: Point) -> Iterator[tuple[Threads, Env]]:
        machine = self._mind.machine
        for _, bound in machine.evaluator(point).solve(rule.condition, env):
            threads = self._mind.threads(rule.program, bound, point)
            at = machine.options(point._replace(threads=threads))
            if at.order or at.withheld:
                yield threads, bound

    def step(self) -> Turn:
        """One step of the highest rule that has one to take."""
        busy = {running.rule for running in self._running}
        rivals: list[_Running | _Watch] = [*self._running, *[w for w in self._watches if w.rule not in busy]]
        for rival in sorted(rivals, key=lambda rival: rival.rank):
            if (yield from self._go_on(rival) if isinstance(rival, _Running) else self._try(rival)):
                return True
        return False

    def _go_on(self, running: _Running) -> Turn:
        """A reaction that ends or begins to wait has used its turn, since that may free a message."""
        task, was = running.task, running.task.state
        acted = not self._is_called_off(running) and (yield from task.step())
        if acted and task.is_over:
            task.state = "finished"
        if task.state in ("finished", "stuck"):
            yield from self._close(running)
        return acted or task.state != was

    def _is_called_off(self, running: _Running) -> bool:
        if running.rule.until:
            with suppress(*UNUSABLE):
                if self._mind.machine.holds(self._mind.point(), running.rule.until, running.env) is False:
                    return False
            running.task.state = "finished"
        return running.rule.until is not None

    def _close(self, running: _Running) -> Iterator[Deed]:
        mind = self._mind
        self._running.remove(running)
        if running.event:
            mind.store = mind.memory.record(mind.store, running.event, running.came)
        if running.task.trouble:
            yield Said(f"gives up the reaction at {running.rule.span.place}: {running.task.trouble}")

    def _try(self, watch: _Watch) -> Turn:
        mind, rule = self._mind, watch.rule
        if mind.now < watch.next_try:
            return False
        if rule.every:
            watch.next_try = (mind.now // rule.every + 1) * rule.every
        if watch.in_vain is mind.store:
            return False
        watch.in_vain = mind.store
        try:
            for threads, env in self._beginnings(rule, {}, mind.point()):
                if (yield from self._fire(watch, _Running(rule, Task(mind, threads, watch.stopped), env, watch.rank))):
                    return True
        except UNUSABLE as error:
            yield Said(f"cannot try the rule at {rule.span.place}: {why_not(error)}")
        return False

    def _fire(self, watch: _Watch, running: _Running) -> Turn:
        """A rule whose every option is stopped has not fired, and leaves the turn to those below it."""
        first = running.task.threads
        self._running.append(running)
        yield from self._go_on(running)
        if running.task.threads is first and running.task.state != "waiting":
            return False
        watch.in_vain = None
        if watch.rule.once:
            self._watches.remove(watch)
        return True

    def pass_time(self, now: float) -> None:
        """A rule that nothing has woken was not tried meanwhile, but keeps to its beat."""
        for watch in self._watches:
            if watch.rule.every and watch.next_try < now and self._is_dormant(watch):
                watch.next_try = math.ceil(now / watch.rule.every) * watch.rule.every

    def _is_dormant(self, watch: _Watch) -> bool:
        return watch.in_vain is self._mind.store and not watch.reads_time

    def deadlines(self) -> Iterator[float]:
        now, busy = self._mind.now, {running.rule for running in self._running}
        yield from [r.task.deadline for r in self._running if r.task.deadline is not None]
        for watch in self._watches:
            if watch.rule not in busy and not self._is_dormant(watch) and (watch.rule.every or watch.reads_time):
                yield watch.next_try if watch.rule.every else now // 1 + 1

    def waits(self) -> list[Reaction]:
        return [running.rule for running in self._running]
