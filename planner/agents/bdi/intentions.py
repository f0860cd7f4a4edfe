"""The belief-desire-intention loop. An intention is a plan that has been proved from the agent's present state."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from planner.agents.bdi.deliberation import Deliberation, Objective
from planner.agents.bdi.secret_guard import require_local
from planner.agents.bdi.state import MODEL_ERRORS, ActionFailed, AgentState, Turn
from planner.agents.member import MemberStatus, Output, Performed, Remark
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


@dataclass(eq=False)
class _Intention:
    """`proved_in` is a state of which the plan's proof is known to speak. With no `threads`, it has to begin again."""

    objective: Objective
    role: PlanRunner
    threads: Threads
    proved_in: Store | None
    since: float
    cursor: Cursor = Cursor(0)  # noqa: RUF009
    awaited: Bucket | None = None
    waiting: Position | None = None
    steps: int = 0
    expired: set[Term] = field(default_factory=set)  # replies that it has waited for


class Intentions:
    """One intention at a time: the query's, and after it those of the desires, in the order written."""

    def __init__(self, state: AgentState, timeout: float, is_disturbed: bool) -> None:
        assert state.theory.life
        self._state, self._boldness = state, state.theory.life.boldness
        self._deliberation = Deliberation(state, timeout)
        self._intention: _Intention | None = None
        self._deliberated_in: Store | None = None
        self._outcome = MemberStatus("quiet")
        self._is_disturbed = is_disturbed  # some layer can change how the query runs
        if not is_idle(state.query):
            objective, role = self._deliberation.of_query()
            self._intention = _Intention(objective, role, role.first.point.threads, state.first.store, state.now)

    def member_status(self) -> MemberStatus:
        intention = self._intention
        return (
            MemberStatus("waiting", intention.role.expectation(intention.waiting))
            if intention and intention.waiting
            else self._outcome
        )

    def deadlines(self) -> Iterator[float]:
        if (intention := self._intention) and intention.waiting and intention.waiting.seconds is not None:
            yield intention.since + intention.waiting.seconds

    def step(self) -> Turn:
        """To deliberate or to plan takes a turn, as a step does."""
        intention = self._intention
        yield from self._deliberation.remarks()
        if intention is None or self._is_time_to_reconsider(intention):
            return (yield from self._deliberate(intention))
        if self._needs_replanning(intention):
            yield from self._replan(intention)
            return True
        try:
            return (yield from self._follow(intention))
        except (ActionFailed, Stopped) as failure:
            self._deliberation.settle(intention.objective)
            yield from self._abandon(intention, str(failure))
            return True

    def _is_time_to_reconsider(self, intention: _Intention) -> bool:
        may_drop = intention.objective.desire is not None and intention.awaited is None
        return may_drop and self._boldness is not None and intention.steps >= self._boldness

    def _deliberate(self, intention: _Intention | None) -> Turn:
        state = self._state
        if intention is None and self._deliberated_in is state.store:
            return False
        self._deliberated_in, chosen = state.store, None
        for objective in self._deliberation.options():
            if intention and objective.name is intention.objective.name:
                intention.steps = 0
                return True
            if role := self._deliberation.plan(objective, objective.threads, None, from_start=True):
                chosen = _Intention(objective, role, objective.threads, state.store, state.now)
                break
        yield from self._deliberation.remarks()
        if intention:
            yield Remark(f"drops {show(intention.objective.call)}")
        if chosen:
            yield Remark(f"intends {show(chosen.objective.call)}")
        self._intention = chosen
        return bool(intention or chosen)

    def _needs_replanning(self, intention: _Intention) -> bool:
        return intention.proved_in is None or intention.objective.differs(intention.proved_in, self._state.store)

    def _replan(self, intention: _Intention) -> Iterator[Output]:
        """From where its program stands if that can be done, and otherwise from the program's beginning."""
        objective, plan = intention.objective, self._deliberation.plan
        role = plan(objective, intention.threads, intention.awaited) if intention.threads else None
        if role is None and (role := plan(objective, objective.threads, intention.awaited, from_start=True)):
            intention.threads, intention.since = objective.threads, self._state.now
        yield from self._deliberation.remarks()
        if role is None:
            yield from self._abandon(intention, "no plan can be proved from its present beliefs")
            return
        yield Remark(f"has planned {show(objective.call)} again, and proved the new plan")
        intention.role, intention.cursor, intention.proved_in, intention.waiting = (
            role,
            Cursor(0),
            self._state.store,
            None,
        )

    def _abandon(self, intention: _Intention, reason: str) -> Iterator[Output]:
        self._intention = self._deliberated_in = None
        if intention.objective.desire is None:
            self._outcome = MemberStatus("broken", reason)
        self._state.raise_event(agent_rules.ABANDONED, intention.objective.call)
        yield Remark(f"abandons {show(intention.objective.call)}: {reason}")

    def _position(self, intention: _Intention) -> Position:
        return intention.role.position(self._state.point(intention.threads, intention.awaited), intention.cursor)

    def _follow(self, intention: _Intention) -> Turn:
        state, position, outcome = self._state, self._position(intention), None
        if position.kind == "stuck":
            raise ActionFailed(position.reason)
        if position.kind == "end":
            self._intention = self._deliberated_in = None
            self._deliberation.settle(intention.objective)
            self._outcome = self._outcome if intention.objective.desire else MemberStatus("completed")
            return True
        # A query that no layer touches does just what was checked and proved of it, as under `dylog run`.
        if position.kind != "wait" and (intention.objective.desire or self._is_disturbed):
            require_local(state.machine.evaluator(position.point), position.act)
        if position.kind == "wait":
            began, intention.waiting = intention.waiting is None, position
            if next(self.deadlines(), state.now + 1) > state.now:
                return began
            outcome = position.timer
        elif position.kind == "sense":
            outcome = yield from state.sense(position.act)
        else:
            yield from state.carry_out(position.act, position.successor[0])
        if (move := intention.role.move(position, outcome)) is None:
            assert outcome
            raise ActionFailed(intention.role.unexpected(position, outcome))
        self._commit(intention, move)
        if outcome:
            yield Performed(move.event)
        return True

    def _commit(self, intention: _Intention, move: Move) -> None:
        point = move.position.point
        self._state.check(Transition(point, move.event, [], []))
        if intention.waiting:
            intention.expired.update(intention.waiting.expected())
        intention.awaited = self._state.commit(move.event, point)
        intention.threads, intention.cursor, intention.proved_in = point.threads, move.position.cursor, point.store
        intention.waiting, intention.since, intention.steps = None, self._state.now, intention.steps + 1
        if move.event.kind == "send":
            self._deliberation.note_sent(intention.objective, move.event.term)

    def about_to_listen(self) -> list[Footprint]:
        return [self._intention.objective.footprint] if self._intention and not self._listening() else []

    def _listening(self) -> _Intention | None:
        intention = self._intention
        return intention if intention and intention.waiting and not self._needs_replanning(intention) else None

    def _adaptable(self) -> _Intention | None:
        """What a plan with `hides` makes of a message that its proof did not follow could show the secret."""
        intention = self._listening()
        return None if not intention or intention.objective.hides else intention

    def take(self, message: Struct, is_literal: bool) -> bool:
        """Whether the plan was waiting for this message, or for this reading of one, and has gone on."""
        intention = self._listening() if is_literal else self._adaptable()
        if not intention or not (move := intention.role.move(self._position(intention), message)):
            return False
        self._commit(intention, move)
        if (
            not is_literal and message.flags & t.TRACED
        ):  # a word that was learnt brings origins that the proof did not count on
            intention.proved_in = None
        return True

    def defers(self, message: Struct) -> bool:
        """One from a peer whose turn it is not is left for later."""
        intention = self._listening()
        if not intention or not intention.waiting or intention.waiting.listens_to(message.args[0]):
            return False
        return intention.objective.footprint.may_receive(t.plain_struct(message))

    def is_late(self, message: Struct) -> bool:
        """A proof sets aside a reply whose wait is over, so such a one must not disturb the plan."""
        intention = self._intention
        return intention is not None and any(intention.role.matches(pattern, message) for pattern in intention.expired)

    def take_unplanned(self, message: Struct) -> bool:
        """Takes in a reply that the plan has no branch for, if it bears on the plan. That then has to begin again."""
        state, intention = self._state, self._adaptable()
        if not intention or not intention.waiting or not intention.waiting.listens_to(message.args[0]):
            return False
        try:
            step = state.machine.step(state.point(), *state.unsolicited(message))
        except MODEL_ERRORS:
            return False
        if not step.event or not intention.objective.differs(state.store, step.point.store):
            return False
        state.check(step)
        state.commit(step.event, step.point)
        intention.threads, intention.awaited, intention.proved_in = {}, None, None
        return True
