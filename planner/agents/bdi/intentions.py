"""The belief-desire-intention loop. An intention is a plan that has been proved from the agent's present state."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from planner.agents.bdi.deliberation import Aim, Deliberation
from planner.agents.bdi.secret_guard import require_local
from planner.agents.bdi.state import UNUSABLE, AgentState, Failed, Turn
from planner.agents.member import Deed, Did, Said, Standing
from planner.analysis.soundness.agent_layers import is_idle
from planner.language.static.read_write_sets import Footprint
from planner.model.ast import agent_rules
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans.interpreter import Cursor
from planner.model.semantics.store import Bucket, Store
from planner.model.step.continuations import Threads
from planner.model.step.events import Transition
from planner.runtime.core.gate import Stopped
from planner.runtime.core.plan_runner import Move, PlanRunner, Position

_BYGONE = 256


@dataclass(eq=False)
class _Intention:
    """`proved_in` is a state of which the plan's proof is known to speak. With no `threads`, it has to begin again."""

    aim: Aim
    role: PlanRunner
    threads: Threads
    proved_in: Store | None
    since: float
    cursor: Cursor = Cursor(0)  # noqa: RUF009
    awaited: Bucket | None = None
    waiting: Position | None = None
    steps: int = 0
    bygone: deque[Term] = field(default_factory=lambda: deque(maxlen=_BYGONE))  # replies that it has waited for


class Intentions:
    """One intention at a time: the query's, and after it those of the desires, in the order written."""

    def __init__(self, mind: AgentState, timeout: float, is_disturbed: bool) -> None:
        assert mind.theory.life
        self._mind, self._boldness = mind, mind.theory.life.boldness
        self._deliberation = Deliberation(mind, timeout)
        self._held: _Intention | None = None
        self._deliberated_in: Store | None = None
        self._outcome = Standing("quiet")
        self._is_disturbed = is_disturbed  # some layer can change how the query runs
        if not is_idle(mind.query):
            aim, role = self._deliberation.of_query()
            self._held = _Intention(aim, role, role.first.point.threads, mind.first.store, mind.now)

    def standing(self) -> Standing:
        held = self._held
        return Standing("waiting", held.role.expectation(held.waiting)) if held and held.waiting else self._outcome

    def deadlines(self) -> Iterator[float]:
        if (held := self._held) and held.waiting and held.waiting.seconds is not None:
            yield held.since + held.waiting.seconds

    def step(self) -> Turn:
        """To deliberate or to plan takes a turn, as a step does."""
        held = self._held
        yield from self._deliberation.remarks()
        if held is None or self._is_time_to_reconsider(held):
            return (yield from self._deliberate(held))
        if self._is_touched(held):
            yield from self._plan_again(held)
            return True
        try:
            return (yield from self._follow(held))
        except (Failed, Stopped) as failure:
            self._deliberation.settle(held.aim)
            yield from self._abandon(held, str(failure))
            return True

    def _is_time_to_reconsider(self, held: _Intention) -> bool:
        may_drop = held.aim.desire is not None and held.awaited is None
        return may_drop and self._boldness is not None and held.steps >= self._boldness

    def _deliberate(self, held: _Intention | None) -> Turn:
        mind = self._mind
        if held is None and self._deliberated_in is mind.store:
            return False
        self._deliberated_in, chosen = mind.store, None
        for aim in self._deliberation.options():
            if held and aim.name is held.aim.name:
                held.steps = 0
                return True
            if role := self._deliberation.plan(aim, aim.threads, None, anew=True):
                chosen = _Intention(aim, role, aim.threads, mind.store, mind.now)
                break
        yield from self._deliberation.remarks()
        if held:
            yield Said(f"drops {show(held.aim.call)}")
        if chosen:
            yield Said(f"intends {show(chosen.aim.call)}")
        self._held = chosen
        return bool(held or chosen)

    def _is_touched(self, held: _Intention) -> bool:
        return held.proved_in is None or held.aim.differs(held.proved_in, self._mind.store)

    def _plan_again(self, held: _Intention) -> Iterator[Deed]:
        """From where its program stands if that can be done, and otherwise from the program's beginning."""
        aim, plan = held.aim, self._deliberation.plan
        role = plan(aim, held.threads, held.awaited) if held.threads else None
        if role is None and (role := plan(aim, aim.threads, held.awaited, anew=True)):
            held.threads, held.since = aim.threads, self._mind.now
        yield from self._deliberation.remarks()
        if role is None:
            yield from self._abandon(held, "no plan can be proved from its present beliefs")
            return
        yield Said(f"has planned {show(aim.call)} again, and proved the new plan")
        held.role, held.cursor, held.proved_in, held.waiting = role, Cursor(0), self._mind.store, None

    def _abandon(self, held: _Intention, reason: str) -> Iterator[Deed]:
        self._held = self._deliberated_in = None
        if held.aim.desire is None:
            self._outcome = Standing("broken", reason)
        self._mind.raise_event(agent_rules.ABANDONED, held.aim.call)
        yield Said(f"abandons {show(held.aim.call)}: {reason}")

    def _position(self, held: _Intention) -> Position:
        return held.role.position(self._mind.point(held.threads, held.awaited), held.cursor)

    def _follow(self, held: _Intention) -> Turn:
        mind, position, outcome = self._mind, self._position(held), None
        if position.kind == "stuck":
            raise Failed(position.reason)
        if position.kind == "end":
            self._held = self._deliberated_in = None
            self._deliberation.settle(held.aim)
            self._outcome = self._outcome if held.aim.desire else Standing("completed")
            return True
        # A query that no layer touches does just what was checked and proved of it, as under `dylog run`.
        if position.kind != "wait" and (held.aim.desire or self._is_disturbed):
            require_local(mind.machine.evaluator(position.point), position.act)
        if position.kind == "wait":
            began, held.waiting = held.waiting is None, position
            if next(self.deadlines(), mind.now + 1) > mind.now:
                return began
            outcome = position.timer
        elif position.kind == "sense":
            outcome = yield from mind.sense(position.act)
        else:
            yield from mind.carry_out(position.act, position.ahead[0])
        if (move := held.role.move(position, outcome)) is None:
            assert outcome
            raise Failed(held.role.unexpected(position, outcome))
        self._go(held, move)
        if outcome:
            yield Did(move.event)
        return True

    def _go(self, held: _Intention, move: Move) -> None:
        point = move.position.point
        self._mind.check(Transition(point, move.event, [], []))
        if held.waiting:
            held.bygone += held.waiting.expected()
        held.awaited = self._mind.commit(move.event, point)
        held.threads, held.cursor, held.proved_in = point.threads, move.position.cursor, point.store
        held.waiting, held.since, held.steps = None, self._mind.now, held.steps + 1
        if move.event.kind == "send":
            self._deliberation.note_sent(held.aim, move.event.term)

    def about_to_listen(self) -> list[Footprint]:
        return [self._held.aim.footprint] if self._held and not self._listening() else []

    def _listening(self) -> _Intention | None:
        held = self._held
        return held if held and held.waiting and not self._is_touched(held) else None

    def _adaptable(self) -> _Intention | None:
        """What a plan with `hides` makes of a message that its proof did not follow could show the secret."""
        held = self._listening()
        return None if not held or held.aim.hides else held

    def take(self, message: Struct, is_literal: bool) -> bool:
        """Whether the plan was waiting for this message, or for this reading of one, and has gone on."""
        held = self._listening() if is_literal else self._adaptable()
        if not held or not (move := held.role.move(self._position(held), message)):
            return False
        self._go(held, move)
        if message.flags & t.TRACED:  # a word that was learnt brings origins that the proof did not count on
            held.proved_in = None
        return True

    def keeps(self, message: Struct) -> bool:
        """One from a peer whose turn it is not is left for later."""
        held = self._listening()
        if not held or not held.waiting or held.waiting.listens_to(message.args[0]):
            return False
        return held.aim.footprint.may_receive(message)

    def finds_late(self, message: Struct) -> bool:
        """A proof sets aside a reply whose wait is over, so such a one must not disturb the plan."""
        held = self._held
        return held is not None and any(held.role.matches(pattern, message) for pattern in held.bygone)

    def leave_by(self, message: Struct) -> bool:
        """Takes in a reply that the plan has no branch for, if it bears on the plan. That then has to begin again."""
        mind, held = self._mind, self._adaptable()
        if not held or not held.waiting or not held.waiting.listens_to(message.args[0]):
            return False
        try:
            step = mind.machine.step(mind.point(), *mind.imagine(message))
        except UNUSABLE:
            return False
        if not step.event or not held.aim.differs(mind.store, step.point.store):
            return False
        mind.check(step)
        mind.commit(step.event, step.point)
        held.threads, held.awaited, held.proved_in = {}, None, None
        return True
