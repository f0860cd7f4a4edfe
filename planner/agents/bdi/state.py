"""The state that all layers of a BDI agent share, and the operations by which they change it."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from itertools import count
from typing import TypeAlias

from planner.agents.bdi.temporal_beliefs import TemporalBeliefs
from planner.agents.member import Call, Output, Performed, Sent
from planner.language.patterns import may_match
from planner.model.ast import agent_rules
from planner.model.ast.theory import Program, Query, Theory
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Term, Var, show
from planner.model.semantics.masking import SecretPlaces
from planner.model.semantics.solutions import Env
from planner.model.semantics.store import AWAITED, Bucket, Store
from planner.model.semantics.unification import EvaluationError
from planner.model.step.continuations import FINISHED, Offer, Threads, close
from planner.model.step.events import Act, Event, Options, Point, Transition
from planner.model.step.machine import Machine
from planner.runtime.core import gate
from planner.runtime.core.conversation import Message, next_message
from planner.runtime.core.effects import Job, LocalEffects, Receipt
from planner.runtime.core.redaction import Mask
from planner.runtime.engine.durable_state import with_plain_arguments
from planner.runtime.engine.simulated_peers import RandomPeer
from planner.runtime.message_ids import message_id
from planner.runtime.wire import term_python
from planner.runtime.wire.term_json import Malformed

Turn: TypeAlias = Generator[Output, None, bool]
"""What a layer does with its turn, and whether it used it."""

MODEL_ERRORS = (DylogError, Undecided, EvaluationError, RecursionError)
"""What the model raises where a law cannot be applied to a value. A peer can cause it, so it ends one task alone."""

_AWAITED = (AWAITED, None)


class ActionFailed(Exception):
    """A function did not do what was asked of it."""


class AgentState:
    """The gate holds the `always` and `never` of `query` for the whole of the agent's life."""

    def __init__(
        self,
        theory: Theory,
        query: Query,
        inputs: Mapping[str, Term],
        name: str,
        effects: LocalEffects,
        seed: int | None,
        secrets: SecretPlaces,
    ) -> None:
        self.theory, self.query, self.inputs = theory, query, inputs
        self.machine, self.mask = Machine(theory, query, inputs, secret_places=secrets), Mask(theory, inputs, secrets)
        self.machine.context.short_inputs = self.mask.short_inputs
        self.first = self.machine.start().point
        self.store, self.serial, self.now = self.first.store, self.first.serial, 0.0
        self.temporal = TemporalBeliefs(self.machine)
        self.raised: deque[Struct] = deque()
        self.to_justify: deque[Struct] = deque()
        self.asked: dict[Struct, None] = {}  # for each open question of a reaction or a decision, its replies
        self._conversation, self._name, self._effects = name, message_id(name, theory.agent), effects
        self._simulation = None if seed is None or effects.actions else RandomPeer(seed)
        self._calls = count(1)
        self._sent: dict[Term, Message] = {}
        self._read: dict[Term, Message] = {}

    def advance(self, now: float) -> None:
        self.now = now
        self.store = self.temporal.at(self.store, now)

    def raise_event(self, key: Key, *arguments: Term) -> None:
        self.raised.append(Struct(key[0], arguments))

    def point(self, threads: Threads | None = None, awaited: Bucket | None = None) -> Point:
        """Each task has continuations and awaited replies of its own."""
        store = Store({**self.store.buckets, _AWAITED: awaited}) if awaited else self.store
        return Point(threads or {}, store, self.serial)

    def threads(self, program: Program, env: Env, point: Point | None = None) -> Threads:
        goal = close(self.machine.evaluator(point or self.point()), self.machine.code.push(program, {}, FINISHED), env)
        assert isinstance(goal, Struct)
        return {goal: True}

    def unsolicited(self, term: Struct, pattern: Struct | None = None) -> tuple[Options, Event]:
        """What the step function needs to take a message that no program waits for, or an event."""
        if term.key not in self.theory.messages and pattern is None:
            return Options(store=self.store), Event("action", term)
        offer = Offer(True, pattern or wildcard_pattern(term), FINISHED, self.query.span)
        return Options(incoming=[offer], store=self.store), Event("receive", term)

    def checked_step(self, point: Point, at: Options, event: Event) -> Transition:
        return gate.checked_step(self.machine, point, at, event)

    def check(self, step: Transition) -> None:
        gate.check(self.machine, step)

    def traced(self, message: Struct) -> tuple[Term, Term]:
        """The sender of a message that is not taken in, and the message, with the origins that they would have."""
        term = self.machine.arriving(*self.unsolicited(message, wildcard_pattern(message)))
        return term.args[0], term

    def has_rules_for_goals(self, step: Transition) -> bool:
        """False if the step sets a goal that no rule speaks of, so that another reading of it may do better."""
        assert self.theory.life
        heads = [rule.head for rule in self.theory.life.conclusions()]
        gained = [c.literal.fluent for c in step.changes if c.sure and c.literal.modes == "+"]
        goals = [fluent.args[0] for fluent in gained if fluent.key == agent_rules.GOAL]
        return all(any(may_match(head, t.plain(goal)) for head in heads) for goal in goals)

    def commit(self, event: Event, point: Point, is_pending: bool = False) -> Bucket | None:
        """Makes a step the agent's own, and gives the replies that its task now awaits."""
        buckets = point.store.buckets
        awaited = buckets.get(_AWAITED)
        store = Store({family: b for family, b in buckets.items() if family != _AWAITED}) if awaited else point.store
        self.store, self.serial = self.temporal.record(store, event.term, self.now, is_pending), point.serial
        return awaited if awaited and awaited.facts else None

    def mark_read(self, message: Message) -> None:
        self._read[message.term.args[0]] = message
        for replies in self.answered_by(message.term):
            del self.asked[replies]

    def answered_by(self, message: Struct) -> list[Struct]:
        unify = self.machine.context.unify
        return [replies for replies in self.asked if any(unify(r, message, {}) is True for r in replies.args)]

    def carry_out(self, act: Act, event: Event) -> Iterator[Output]:
        """Sends a message, or performs an action, that has passed the gate."""
        if act.kind == "send":
            yield Sent(self._addressed(event.term))
        else:
            yield from self._call(act)
            yield Performed(event)

    def sense(self, act: Act) -> Generator[Output, None, Struct]:
        """Only a society that has no functions at all draws the outcome at random."""
        receipt = yield from self._call(act)
        try:
            if receipt and receipt.value:
                return term_python.outcome_of(act.outcomes, receipt.value.args[0])
        except Malformed as problem:
            raise ActionFailed(f"{show(act.term)}: {problem}") from None
        if self._simulation is None:
            raise ActionFailed(f"no function is bound to `{act.term.name}`")
        return self._simulation.invent(act.outcomes)

    def _call(self, act: Act) -> Generator[Output, None, Receipt | None]:
        if (function := self._effects.actions.get(act.term.name)) is None:
            return None
        message = Message(with_plain_arguments(act.term), message_id(self._name, next(self._calls)))
        job = Job("sense" if act.kind == "sense" else "perform", self._name, message, has_json=self.theory.has_json)
        yield (call := Call(function, job))
        assert call.result
        if not isinstance(call.result, Receipt):
            raise ActionFailed(
                f"{show(act.term)}: {call.result.reason}{self.mask.remark(call.result.remark, act.term)}"
            )
        return call.result

    def _addressed(self, term: Struct) -> Message:
        receiver = t.plain(term.args[1])
        self._sent[receiver] = next_message(
            self._conversation, term, self._sent.get(receiver), self._read.get(receiver)
        )
        return self._sent[receiver]


def error_text(error: Exception) -> str:
    """Without the place and the word "error", to go into a remark that has a place of its own."""
    return error.diagnostics[0].message if isinstance(error, DylogError) else str(error)


def wildcard_pattern(term: Struct, name: str = "_") -> Struct:
    return Struct(term.name, tuple([Var(name, 1 + place) for place in range(len(term.args))]))
