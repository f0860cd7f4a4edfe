"""A plan runner that caches each step under its path condition, and repeats it for other values without the model.

It gives the same events and positions as `PlanRunner`. A step that cannot be cached is taken by that.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from planner.model.ast.theory import DONE
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.terms import Struct, Term
from planner.model.plans import graph as plans
from planner.model.semantics import provenance
from planner.model.semantics.store import AWAITED, HAPPENED
from planner.model.step.events import Event, ResumedQuery
from planner.runtime.core.plan_runner import Move, PlanRunner, Position
from planner.runtime.core.step_cache.concolic import (
    ConcolicRun,
    TemplateBuilder,
    Uncacheable,
    abstract_term,
    compile_event,
    slot_values,
)
from planner.runtime.core.step_cache.templates import (
    StateTemplate,
    Values,
    as_struct,
    compile_template,
    fill,
    terms_within,
)

_MOST_STEPS = 4096
_MOST_CASES = 32  # of one step
_MOST_FACTS = 200  # that have changed since the first state
_TIMER = ("timer",)
_History: TypeAlias = "tuple[Callable[[Values], Event], Values, _History] | None"
"""The latest event, still to be made from its values, and those before it."""


class _CacheNode:
    """A state template, and the cached steps from it, by the abstraction of what the other side picks."""

    __slots__ = ("awaited", "steps", "template")

    def __init__(self, template: StateTemplate) -> None:
        self.template = template
        self.awaited = [reply for fact in map(as_struct, template.facts) if fact.name == AWAITED for reply in fact.args]
        self.steps: dict[Hashable, list[_CachedStep]] = {}


class _LazyPosition(Position):
    """A position that has only what every step reads. The rest is computed from the real values on demand.

    A template leaves out the events that no condition of the spec asks about, so that the rounds of a loop share one.
    """

    __slots__ = ("_concrete", "history", "node", "runner", "values")
    history: _History
    node: _CacheNode
    runner: CachingPlanRunner
    values: list[Term]
    _concrete: Position | None

    def __getattr__(self, name: str) -> Any:
        if name in ("point", "successor"):
            return getattr(self.with_history(), name)
        if self._concrete is None:
            self._concrete = self.runner.position(*self.node.template.filled(self.runner.first_state, self.values))
        return getattr(self._concrete, name)

    def with_history(self) -> Position:
        """The ordinary position, with every past event in its store."""
        point, cursor = self.node.template.filled(self.runner.first_state, self.values)
        store, events, history = point.store.draft(), [], self.history
        while history:
            make, values, history = history
            events.append(make(values).term)
        for event in reversed(events):
            store.add(Struct(HAPPENED, (event,)), True)
        return self.runner.position(point._replace(store=store.finish()), cursor)

    def awaited(self) -> list[Term]:
        return [fill(reply, self.values) for reply in self.node.awaited]


class _CachedStep:
    __slots__ = (
        "_hears_anyone",
        "_kind",
        "_named",
        "_node",
        "_senders",
        "_size",
        "_sources",
        "_term",
        "_timer",
        "event",
        "path_condition",
    )
    event: Callable[[Values], Event]

    def __init__(self, runner: CachingPlanRunner, run: ConcolicRun, reached: Position) -> None:
        builder = TemplateBuilder(run)
        template = StateTemplate.of(
            reached.point, reached.cursor, runner.first_state, runner.keeps, builder.leaf, builder.leaf_or_number
        )
        if reached.kind == "stuck" or len(template.facts) > _MOST_FACTS:
            raise Uncacheable
        self._kind, self._size = reached.kind, len(builder.sources)
        self._node = runner.node(template, tuple(map(type, slot_values(list(builder.sources), run.values))))
        self._term = None if reached.kind in ("wait", "end") else compile_template(builder.template(reached.term))
        self._timer = reached.timer and compile_template(builder.template(reached.timer))
        senders = reached.senders if reached.kind == "wait" else frozenset()
        self._hears_anyone = reached.kind == "wait" and not reached.fits
        self._named = frozenset([sender for sender in senders if sender is None or builder.template(sender) == sender])
        self._senders = [
            compile_template(builder.template(sender)) for sender in senders - self._named if sender is not None
        ]
        self._sources, self.path_condition = list(builder.sources), list(run.path_condition.items())

    def take(self, runner: CachingPlanRunner, old: Values, history: _History) -> _LazyPosition:
        values, position = slot_values(self._sources, old), _LazyPosition.__new__(_LazyPosition)
        position.runner, position.node, position.kind, position._concrete = runner, self._node, self._kind, None
        position.values, position.history = values[: self._size], history
        position.timer = self._timer(values) if self._timer else None
        if self._term:
            position.term = self._term(values)
        elif self._kind == "wait":
            position.fits = None if self._hears_anyone else runner.matches
            position.senders = self._named | {who(values) for who in self._senders} if self._senders else self._named
        return position


class _CachedMove(Move):
    __slots__ = ()

    def __init__(self, position: _LazyPosition) -> None:
        self.position = position

    def __getattr__(self, name: str) -> Any:
        if name != "event":
            raise AttributeError(name)
        assert isinstance(self.position, _LazyPosition) and self.position.history
        make, values, _ = self.position.history
        return make(values)


class CachingPlanRunner(PlanRunner):
    """Once a conversation meets a step that cannot be cached, such as a product of two values, it goes on uncached."""

    def __init__(self, plan: plans.Plan, inputs: Mapping[str, Term]) -> None:
        super().__init__(plan, inputs)
        self.first_state = self.first.point.store
        self._nodes: dict[tuple[StateTemplate, tuple[type, ...]], _CacheNode] = {}
        self._recorded: list[_CacheNode] = []  # once for each cached step
        written = set(terms_within([plan, inputs, t.NIL, t.TRUE, t.FALSE, t.NULL, *types.NAMED]))
        self._known = frozenset(
            [term for term in written if isinstance(term, str) or (isinstance(term, Struct) and not term.args)]
        )
        asked = [term.args[0] for term in written if isinstance(term, Struct) and term.key == DONE]
        self._asked = {
            event.key if isinstance(event, Struct) and event.name.isidentifier() else None for event in asked
        }
        # The model knows the agent's name, and a state that was handed to it, by identity.
        if not (isinstance(plan.query, ResumedQuery) or any(map(_reads_texts, written)) or self.agent.args):
            with suppress(Uncacheable, RecursionError):
                self.first = _CachedStep(self, ConcolicRun(()), self.first).take(self, (), None)

    def keeps(self, fact: Struct) -> bool:
        return fact.name != HAPPENED or None in self._asked or as_struct(t.peel(fact.args[0])).key in self._asked

    def node(self, template: StateTemplate, kinds: tuple[type, ...]) -> _CacheNode:
        if (template, kinds) not in self._nodes:
            self._nodes[template, kinds] = _CacheNode(template)
        return self._nodes[template, kinds]

    def drops(self, position: Position, message: Struct) -> str | None:
        if message.key not in self.plan.theory.told:
            return None
        asks = any(isinstance(part, Struct) and part.key == DONE for part in t.subterms(message))
        return super().drops(
            position.with_history() if asks and isinstance(position, _LazyPosition) else position, message
        )

    def move(self, position: Position, picked: Term | None = None) -> Move | None:
        if not isinstance(position, _LazyPosition):
            return super().move(position, picked)
        try:
            values = position.values
            key: Hashable = None if picked is None else _TIMER
            if picked is not None and picked is not position.timer:
                if self.mask.short_inputs and self._echoes_an_input(position, picked):
                    raise Uncacheable  # a placeholder would not be masked
                key = abstract_term(picked, values := values.copy(), self._known)
            step = _cached_step(position.node, key, values) or self._record(position.node, key, values)
            return _CachedMove(step.take(self, values, (step.event, values, position.history)))
        except (Uncacheable, RecursionError):
            return super().move(position.with_history(), picked)

    def _echoes_an_input(self, position: _LazyPosition, picked: Term) -> bool:
        if not (copied := self.mask.short_inputs.copied_in(picked)):
            return False
        move = self._move(self.position(*position.node.template.filled(self.first_state, position.values)), picked)
        origins = provenance.origins_of(move.event.outcome or move.event.term) if move else ()
        return any(origin.name == t.MASKED and origin.args[0] in copied for origin, _ in origins)

    def _record(self, node: _CacheNode, key: Hashable, values: Values) -> _CachedStep:
        run = ConcolicRun(values)
        start = self.position(*node.template.filled(self.first_state, run.placeholders), memoized=False)
        picked = None if key is None else start.timer if key is _TIMER else run.term(key)
        move = None if start.kind == "stuck" else self._move(start, picked, memoized=False)
        if move is None:  # perhaps only because of the placeholders
            raise Uncacheable
        if len(self._recorded) >= _MOST_STEPS:
            self._clear()
        step = _CachedStep(self, run, move.position)
        step.event = compile_event(move.event, run)
        node.steps[key] = [step, *node.steps.get(key, ())][:_MOST_CASES]
        self._recorded.append(node)
        return step

    def _clear(self) -> None:
        for node in self._recorded:
            node.steps = {}
        self._nodes, self._recorded = {}, []


def _cached_step(node: _CacheNode, key: Hashable, values: Values) -> _CachedStep | None:
    for step in node.steps.get(key, ()):
        for comparison, answer in step.path_condition:
            if comparison.at(values) is not answer:
                break
        else:
            return step
    return None


def _reads_texts(written: Term) -> bool:
    """Whether it can tell texts apart by more than equality, so that no placeholder can stand for one."""
    if isinstance(written, Struct) and written.name == t.INDEX:
        return not isinstance(written.args[1], int)
    return written.name == t.JOIN if isinstance(written, Struct) else written == "starts_with"
