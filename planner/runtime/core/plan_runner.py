"""A plan with its inputs, run on ground values through the model's step function.

A `Position` is immutable and says what has to happen next, and a `Move` leads to the next one. A message or an action
has passed the gate by the time that its position exists. All conversations of one plan share one runner.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from planner.analysis.recursion import deep_recursion
from planner.language.patterns import may_match
from planner.language.static.secret_places import secret_places
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.plans.ground import GroundInterpreter, event_of
from planner.model.plans.interpreter import Cursor
from planner.model.semantics.masking import SecretPlaces
from planner.model.semantics.store import AWAITED
from planner.model.semantics.unification import EvaluationError
from planner.model.step import events, filters, forms
from planner.model.step.events import Event, Options, Point
from planner.model.step.machine import Machine
from planner.runtime.core import gate
from planner.runtime.core.redaction import Mask

_MAX_DECISIONS = 1_000_000
_REMEMBERED_SIZE, _POSITION_SIZE = 40_000, 40  # in facts: what all that is memoized may take, and a bare position
_SMALL_STORE = 200  # comparing a larger state with earlier ones costs more than a step
_NOT_ALLOWED: dict[type, str] = {
    plans.End: "the plan ends where the protocol may not",
    plans.Wait: "the plan waits where the protocol offers nothing to wait for",
}
_MODEL_ERRORS = (DylogError, Undecided, EvaluationError, RecursionError)


class Position:
    """A point of the protocol and a node of the plan at which something has to happen. It never changes."""

    __slots__ = ("act", "cursor", "fits", "kind", "options", "point", "reason", "senders", "successor", "term", "timer")
    options: Options
    act: events.Act  # of a send, an action or a sensing action, with its origins
    term: Struct  # the same without them
    successor: tuple[Event, Point]  # what a send or an action leads to
    senders: frozenset[Term | None]  # whom a wait listens to; None is anyone, or whoever `fits` a pattern
    fits: Callable[[Term, Term], bool] | None  # for a wait such as `bid(bidder(N), self)`
    reason: str

    def __init__(self, point: Point, cursor: Cursor) -> None:
        self.point, self.cursor = point, cursor
        self.kind: Literal["send", "action", "sense", "wait", "end", "stuck"] = "end"
        self.timer: Struct | None = None

    @property
    def seconds(self) -> float | None:
        seconds = self.timer.args[0] if self.timer else None
        if isinstance(seconds, Fixed):
            return float(seconds.to_decimal())
        return seconds if isinstance(seconds, int) else None

    def listens_to(self, sender: Term) -> bool:
        if not self.waits_for_a_pattern:
            return self.kind == "wait" and sender in self.senders
        return not (fits := self.fits) or any(fits(pattern, sender) for pattern in _senders(self.options))

    @property
    def waits_for_a_pattern(self) -> bool:
        return self.kind == "wait" and None in self.senders

    def expected(self) -> list[Term]:
        """The patterns of the messages that may come, or of the outcomes that may be sensed."""
        return list(self.act.outcomes) if self.kind == "sense" else [reply.term for reply in self.options.replies]

    def awaited(self) -> list[Term]:
        """The replies that `expects` laws await."""
        return [reply for entry, _ in self.point.store.family((AWAITED, None)) for reply in entry.args]


class Move:
    __slots__ = ("event", "position")

    def __init__(self, event: Event, position: Position) -> None:
        self.event, self.position = event, position


class PlanRunner:
    """Memoizes positions and moves. It does not check that the plan is proved: `runtime.reverify` does."""

    def __init__(self, plan: plans.Plan, inputs: Mapping[str, Term], secrets: SecretPlaces | None = None) -> None:
        self.plan, self.inputs, self.agent = plan, inputs, plan.theory.agent
        secrets = secret_places(plan.theory, plan.query) if secrets is None else secrets
        self.mask = Mask(plan.theory, inputs, secrets)
        self.machine = Machine(plan.theory, plan.query, inputs, reads=plan.graph.conditions(), secret_places=secrets)
        self.machine.context.short_inputs = self.mask.short_inputs
        self._interpreter = GroundInterpreter(self.machine, plan.graph)
        self._moves: dict[tuple[Position, Term | None], Move] = {}
        self._positions: dict[object, Position] = {}
        self._remembered = 0
        awaited = awaited_patterns(plan)
        self.awaited_kinds, senders = {pattern.key for pattern in awaited}, [pattern.args[0] for pattern in awaited]
        self.named_senders = {t.plain(self.machine.context.resolve(s, {})) for s in senders if t.is_ground(s)}
        self.hears_anyone = not all(map(t.is_ground, senders))
        roles = plan.theory.system.roles if plan.theory.system else ()
        self.other_roles = [role for role in roles if role is not self.agent]
        self.heard_roles = [role for role in self.other_roles if any(may_match(s, role) for s in senders)]
        self.first = self.position(self.machine.start().point, Cursor(0))

    def __repr__(self) -> str:
        return f"<PlanRunner {self.agent} in {self.plan.query.name}>"

    def move(self, position: Position, picked: Term | None = None) -> Move | None:
        """Goes on after the agent's own step, or after what the other side picked. None if that cannot come."""
        move = self._moves.get((position, picked))
        if move is None and (move := self._move(position, picked)):
            self._make_room(_copied_facts(position.point, move.position.point))
            self._moves[position, picked] = move
        return move

    def _make_room(self, facts: int) -> None:
        self._remembered += _POSITION_SIZE + facts
        if self._remembered > _REMEMBERED_SIZE:
            self._moves, self._positions, self._remembered = {}, {}, 0

    def matches(self, pattern: Term, term: Term) -> bool:
        try:
            return self.machine.context.unify(pattern, term, {}) is True
        except _MODEL_ERRORS:
            return False

    def may_match(self, pattern: Term, term: Term) -> bool:
        """For some values of the variables in a step of the spec."""
        context = self.machine.context
        try:
            return context.unify(context.resolve(pattern, {}, keep_types=True), term, {}) is True
        except _MODEL_ERRORS:
            return True

    def starts_with(self, message: Struct) -> bool:
        return self.first.listens_to(message.args[0]) and self.move(self.first, message) is not None

    def drops(self, position: Position, message: Struct) -> str | None:
        """Why a `told` rule turns down a message that comes to a wait, if one does."""
        if message.key not in self.plan.theory.told:
            return None
        try:
            rejected = self.machine.rejections(position.options, Event("receive", message))
        except _MODEL_ERRORS:
            return "a `told` rule cannot be applied to it"
        return filters.reason(rejected[0][1]) if rejected else None

    def unexpected(self, position: Position, came: Term) -> str:
        what = self.mask.outcome(came, position.act.term) if position.kind == "sense" else self.mask.message(came)
        return f"{what} {self.misfit(came) or 'was not expected'}; {self.expectation(position)}"

    def misfit(self, message: Term) -> str | None:
        """Where a message is not of its declared type. It shows no value."""
        context = self.machine.context
        if isinstance(message, Struct) and forms.fits(context, message) is False:
            return forms.mismatch(context, message)
        return None

    def expectation(self, position: Position) -> str:
        subject = f"{self.mask.term(position.act.term)} senses" if position.kind == "sense" else "the plan waits for"
        return f"{subject} {' or '.join(map(self.mask.term, position.expected()))}"

    @deep_recursion()  # an application's event loop runs under Python's usual limit
    def _move(self, position: Position, picked: Term | None, memoized: bool = True) -> Move | None:
        try:
            if (stepped := position.successor if picked is None else self._take(position, picked)) is None:
                return None
            event, point = stepped
            cursor = self._interpreter.after(position.cursor, event)
        except _MODEL_ERRORS:
            return None  # data that the spec's laws cannot be applied to, such as a `U` under a denial
        return None if cursor is None else Move(event, self.position(point, cursor, memoized))

    def _take(self, position: Position, picked: Term) -> tuple[Event, Point] | None:
        event = None
        if position.kind == "sense":
            event = event_of(self.machine, position.act, picked)
        elif isinstance(picked, Struct) and (picked is position.timer or picked.key in self.plan.theory.messages):
            came = Event("after" if picked is position.timer else "receive", picked)
            if self._interpreter.accept(position.options, position.cursor, came) and not self.drops(position, picked):
                event = came
        if event is None:
            return None
        transition = self.machine.step(position.point, position.options, event)
        assert transition.event
        return transition.event, transition.point

    def position(self, point: Point, cursor: Cursor, memoized: bool = True) -> Position:
        size = sum([bucket.size for bucket in point.store.buckets.values()])
        small = memoized and size <= _SMALL_STORE
        key = (point.key(), cursor) if small else None
        position = self._positions.get(key)
        if position is None:
            position = Position(point, cursor)
            try:
                self._classify(position)
            except (gate.Stopped, *_MODEL_ERRORS) as error:
                position.kind, position.reason = "stuck", self.mask.scrub(str(error))
            if small:
                self._make_room(size)  # its key lists them
                self._positions[key] = position
        return position

    def _classify(self, position: Position) -> None:
        """Finds what happens next at a new position. A proved plan fails none of these checks."""
        interpreter, point = self._interpreter, position.point
        cursor = position.cursor = interpreter.past_decisions(point, position.cursor, _MAX_DECISIONS)
        if interpreter.is_decision(cursor):
            if interpreter.decide(point, cursor) is None:
                raise gate.Stopped("no guard of the plan holds here")
            raise gate.Stopped("the plan goes round in a circle without acting")
        node = self.plan.graph.nodes[cursor.node]
        at = position.options = self.machine.options(point)
        if act := interpreter.act(at, cursor):
            self._prepare(position, act)
        elif not interpreter.is_allowed(at, cursor):
            raise gate.Stopped(
                _NOT_ALLOWED.get(type(node), "the plan takes a step that the protocol does not offer here")
            )
        elif isinstance(node, plans.Wait):
            _listen(position, self.matches)

    def _prepare(self, position: Position, act: events.Act) -> None:
        position.act, position.term = act, t.plain_struct(act.term)
        if act.kind == "sense":
            gate.check_sensing(self.machine, position.point, act)
            position.kind = "sense"
            return
        passed = gate.checked_step(
            self.machine, position.point, position.options, Event(act.kind, act.term, None, act.span)
        )
        assert passed.event
        position.kind, position.successor = "send" if act.kind == "send" else "action", (passed.event, passed.point)


def awaited_patterns(plan: plans.Plan, sender: Struct | None = None) -> list[Struct]:
    """Of the messages that the plan waits for anywhere, those that may come from `sender`, or from anyone."""
    waits = [node for node in plan.graph.nodes if isinstance(node, plans.Wait)]
    patterns = [arm.pattern for node in waits for arm in node.arms if isinstance(arm.pattern, Struct)]
    messages = [pattern for pattern in patterns if pattern.key in plan.theory.messages]
    return [m for m in messages if sender is None or m.args[0] is sender or t.flags_of(m.args[0])]


def _copied_facts(before: Point, after: Point) -> int:
    """A step copies each family of facts that it changes, and shares the others."""
    old = before.store.buckets
    return sum([bucket.size for family, bucket in after.store.buckets.items() if old.get(family) is not bucket])


def _senders(options: Options) -> list[Term]:
    return [t.plain(reply.term.args[0]) for reply in options.replies if reply.kind == "receive"]


def _listen(position: Position, matches: Callable[[Term, Term], bool]) -> None:
    replies, senders = position.options.replies, _senders(position.options)
    position.kind = "wait"
    position.fits = None if any(isinstance(sender, t.Var) for sender in senders) else matches
    position.senders = frozenset([None if t.flags_of(sender) & ~t.SYMBOLIC else sender for sender in senders])
    position.timer = next((t.plain_struct(reply.term) for reply in replies if reply.kind == "after"), None)
