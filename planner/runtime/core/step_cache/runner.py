"""A plan runner that caches its steps, to take them again for other values without the model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from planner.model.ast.theory import DONE
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.semantics.store import AWAITED, HAPPENED
from planner.model.step.events import Event, ResumedQuery
from planner.runtime.core.plan_runner import Move, PlanRunner, Position
from planner.runtime.core.step_cache.concolic import Slots, Trial, Unfit, event_maker, gather, outline
from planner.runtime.core.step_cache.templates import Shape, Values, as_struct, fill, filler, mentioned

_MOST_SHORTCUTS = 4096
_MOST_CASES = 32  # of one step
_MOST_FACTS = 200  # that have changed since the first state
_TIMER = ("timer",)
_Past: TypeAlias = "tuple[Callable[[Values], Event], Values, _Past] | None"
"""The latest event, still to be made from its values, and those before it."""


class _Place:
    """A shape, and the shortcuts from it by the outline of what is picked."""

    __slots__ = ("awaited", "shape", "shortcuts")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.awaited = [reply for fact in map(as_struct, shape.facts) if fact.name == AWAITED for reply in fact.args]
        self.shortcuts: dict[Hashable, list[_Shortcut]] = {}


class _Sketch(Position):
    """Has what every step reads. The rest is worked out from the real values if anyone asks.

    A shape leaves out the events that no condition of the spec asks about, so that the rounds of a loop share one.
    """

    __slots__ = ("_settled", "past", "place", "role", "values")
    past: _Past
    place: _Place
    role: PractisedRole
    values: list[Term]
    _settled: Position | None

    def __getattr__(self, name: str) -> Any:
        if name in ("point", "ahead"):
            return getattr(self.whole(), name)
        if self._settled is None:
            self._settled = self.role.position(*self.place.shape.filled(self.role.first_state, self.values))
        return getattr(self._settled, name)

    def whole(self) -> Position:
        point, cursor = self.place.shape.filled(self.role.first_state, self.values)
        store, events, past = point.store.draft(), [], self.past
        while past:
            make, values, past = past
            events.append(make(values).term)
        for event in reversed(events):
            store.add(Struct(HAPPENED, (event,)), True)
        return self.role.position(point._replace(store=store.finish()), cursor)

    def awaited(self) -> list[Term]:
        return [fill(reply, self.values) for reply in self.place.awaited]


class _Shortcut:
    __slots__ = ("_kind", "_named", "_place", "_senders", "_size", "_sources", "_term", "_timer", "checks", "event")
    event: Callable[[Values], Event]

    def __init__(self, role: PractisedRole, trial: Trial, reached: Position) -> None:
        slots = Slots(trial)
        shape = Shape.of(reached.point, reached.cursor, role.first_state, role.keeps, slots.leaf, slots.number_too)
        if reached.kind == "stuck" or len(shape.facts) > _MOST_FACTS:
            raise Unfit
        self._kind, self._size = reached.kind, len(slots.sources)
        self._place = role.place(shape, tuple(map(type, gather(list(slots.sources), trial.values))))
        self._term = None if reached.kind in ("wait", "end") else filler(slots.template(reached.term))
        self._timer = reached.timer and filler(slots.template(reached.timer))
        senders = reached.senders if reached.kind == "wait" else frozenset()
        self._named = frozenset([sender for sender in senders if sender is None or slots.template(sender) == sender])
        self._senders = [filler(slots.template(sender)) for sender in senders - self._named if sender is not None]
        self._sources, self.checks = list(slots.sources), list(trial.checks.items())

    def take(self, role: PractisedRole, old: Values, past: _Past) -> _Sketch:
        values, sketch = gather(self._sources, old), _Sketch.__new__(_Sketch)
        sketch.role, sketch.place, sketch.kind, sketch._settled = role, self._place, self._kind, None
        sketch.values, sketch.past = values[: self._size], past
        sketch.timer = self._timer(values) if self._timer else None
        if self._term:
            sketch.term = self._term(values)
        elif self._kind == "wait":
            sketch.senders = self._named | {who(values) for who in self._senders} if self._senders else self._named
        return sketch


class _TakenMove(Move):
    __slots__ = ()

    def __init__(self, position: _Sketch) -> None:
        self.position = position

    def __getattr__(self, name: str) -> Any:
        if name != "event":
            raise AttributeError(name)
        assert isinstance(self.position, _Sketch) and self.position.past
        make, values, _ = self.position.past
        return make(values)


class PractisedRole(PlanRunner):
    """Once a conversation meets a step that has no shortcut, such as a product of two values, it goes on without."""

    def __init__(self, plan: plans.Plan, inputs: Mapping[str, Term]) -> None:
        super().__init__(plan, inputs)
        self.first_state = self.first.point.store
        self._places: dict[tuple[Shape, tuple[type, ...]], _Place] = {}
        self._tried: list[_Place] = []  # once for each shortcut
        written = set(mentioned([plan, inputs, t.NIL, t.TRUE, t.FALSE, *types.NAMED]))
        self._known = frozenset(
            [term for term in written if isinstance(term, str) or (isinstance(term, Struct) and not term.args)]
        )
        asked = [term.args[0] for term in written if isinstance(term, Struct) and term.key == DONE]
        self._asked = {
            event.key if isinstance(event, Struct) and event.name.isidentifier() else None for event in asked
        }
        # The model knows the agent's name, and a state that was handed to it, by identity.
        if not (isinstance(plan.query, ResumedQuery) or self.agent.args):
            with suppress(Unfit, RecursionError):
                self.first = _Shortcut(self, Trial(()), self.first).take(self, (), None)

    def keeps(self, fact: Struct) -> bool:
        return fact.name != HAPPENED or None in self._asked or as_struct(t.peel(fact.args[0])).key in self._asked

    def place(self, shape: Shape, kinds: tuple[type, ...]) -> _Place:
        if (shape, kinds) not in self._places:
            self._places[shape, kinds] = _Place(shape)
        return self._places[shape, kinds]

    def drops(self, position: Position, message: Struct) -> str | None:
        if message.key not in self.plan.theory.told:
            return None
        asks = any(isinstance(part, Struct) and part.key == DONE for part in t.subterms(message))
        return super().drops(position.whole() if asks and isinstance(position, _Sketch) else position, message)

    def move(self, position: Position, picked: Term | None = None) -> Move | None:
        if not isinstance(position, _Sketch):
            return super().move(position, picked)
        try:
            values = position.values
            key: Hashable = None if picked is None else _TIMER
            if picked is not None and picked is not position.timer:
                key = outline(picked, values := values.copy(), self._known)
            shortcut = _fitting(position.place, key, values) or self._try(position.place, key, values)
            return _TakenMove(shortcut.take(self, values, (shortcut.event, values, position.past)))
        except (Unfit, RecursionError):
            return super().move(position.whole(), picked)

    def _try(self, place: _Place, key: Hashable, values: Values) -> _Shortcut:
        trial = Trial(values)
        start = self.position(*place.shape.filled(self.first_state, trial.stand_ins))
        picked = None if key is None else start.timer if key is _TIMER else trial.term(key)
        move = None if start.kind == "stuck" else self._move(start, picked)
        if move is None:  # perhaps only because of the stand-ins
            raise Unfit
        if len(self._tried) >= _MOST_SHORTCUTS:
            self._forget()
        shortcut = _Shortcut(self, trial, move.position)
        shortcut.event = event_maker(move.event, trial)
        place.shortcuts[key] = [shortcut, *place.shortcuts.get(key, ())][:_MOST_CASES]
        self._tried.append(place)
        return shortcut

    def _forget(self) -> None:
        for place in self._tried:
            place.shortcuts = {}
        self._places, self._tried = {}, []


def _fitting(place: _Place, key: Hashable, values: Values) -> _Shortcut | None:
    for shortcut in place.shortcuts.get(key, ()):
        for check, answer in shortcut.checks:
            if check.at(values) is not answer:
                break
        else:
            return shortcut
    return None
