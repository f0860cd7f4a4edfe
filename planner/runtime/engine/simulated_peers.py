"""Simulated peers and sensors for rehearsals: they take their replies from a script, or draw them at random."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from typing import Protocol

from planner.language import parse_term
from planner.language.syntax.lexer import scan
from planner.model.ast.theory import AFTER, NOW
from planner.model.diagnostics import Diagnostic, DylogError, Source, Span
from planner.model.logic import records, types
from planner.model.logic import terms as t
from planner.model.logic.quantities import invented
from planner.model.logic.terms import Struct, Term, Type, Var
from planner.model.step import forms
from planner.runtime.core.plan_runner import PlanRunner, Position
from planner.runtime.wire import term_json, term_python

_MAX_PICKS = 10_000


class NoMoreReplies(Exception):
    """The simulated peer has nothing more to say."""


class SimulatedPeer(Protocol):
    def pick(self, role: PlanRunner, position: Position) -> Struct:
        """An incoming message, the position's timer, or a sensed outcome."""


def read_reply(role: PlanRunner, text: str) -> Struct:
    """A line that the user wrote. It must be data, as a peer's message must."""
    try:
        term = term_json.checked(parse_term(text, role.agent))
    except DylogError:
        if role.inputs:
            raise DylogError("this reply is not a term; it is not shown, as it may hold an input's value") from None
        raise
    except term_json.Malformed as problem:
        raise DylogError(str(problem)) from None
    if not isinstance(term, Struct):
        raise DylogError("a reply is a message, a sensed literal or `after(SECONDS)`")
    return term


class ScriptedPeer:
    def __init__(self, role: PlanRunner, source: Source) -> None:
        self.name = source.name
        self._replies = list(self._lines(role, source))[::-1]

    @property
    def unused(self) -> int:
        return len(self._replies)

    @property
    def gives_time_next(self) -> bool:
        return bool(self._replies) and self._replies[-1].key == NOW

    def _lines(self, role: PlanRunner, source: Source) -> Iterable[Struct]:
        for number, (line, start) in enumerate(zip(source.lines, source.line_starts, strict=True), 1):
            words = list(scan(line))
            words = words[:-1] if words and words[-1].text == "." else words
            try:
                if words:
                    yield read_reply(role, line[: words[-1].end])
            except DylogError as error:
                raise DylogError(_located(error.diagnostics[0], source, start, number, bool(role.inputs))) from None

    def pick(self, role: PlanRunner, position: Position) -> Struct:
        is_pause = position.kind == "wait" and not position.senders
        if position.timer and is_pause and not (self._replies and self._replies[-1].key == AFTER):
            return position.timer
        if not self._replies:
            raise NoMoreReplies(f"{self.name} has no more replies; {role.expectation(position)}")
        reply = self._replies.pop()
        return position.timer if position.timer and reply is Struct("after") else reply


def _located(problem: Diagnostic, source: Source, start: int, number: int, secret: bool) -> Diagnostic:
    if secret:
        hint = "write one ground term a line; this one is not shown, as it may hold an input's value"
        return Diagnostic(f"line {number} of {source.name} is not a message or a sensed literal", hint=hint)
    begin, end = (problem.span.start, problem.span.end) if problem.span else (0, len(source.lines[number - 1]))
    return Diagnostic(problem.message, Span(source, start + begin, start + end), problem.hint)


class RandomPeer:
    """Picks at random among what may come. It never reads an input, so no value that it invents betrays one."""

    def __init__(self, seed: int) -> None:
        self._random, self._picks = random.Random(seed), 0

    def pick(self, role: PlanRunner, position: Position) -> Struct:
        self._picks += 1
        if self._picks > _MAX_PICKS:
            raise NoMoreReplies(f"the simulation has not come to an end after {_MAX_PICKS:,} replies")
        for _ in range(200):
            if role.move(position, picked := self.invent(self._typed(role, position))):
                return picked
        raise NoMoreReplies(f"the simulation found no value that fits; {role.expectation(position)}")

    def _typed(self, role: PlanRunner, position: Position) -> list[Term]:
        """What may come, with the types that its message declares."""
        return [typed for pattern in position.expected() for typed in forms.typed(role.machine.context, pattern)]

    def invent(self, patterns: Sequence[Term]) -> Struct:
        pattern = t.plain(self._random.choice(patterns))
        picked = term_python.fill(pattern, self._values(pattern))
        return picked if isinstance(picked, Struct) else t.NIL

    def _values(self, pattern: Term) -> dict[Var, Term]:
        declared = {pick.variable: pick.type for pick in types.picks_in(pattern)}
        return {
            var: records.instance(declared.get(var, types.ANY), var.name, self._value) for var in t.variables(pattern)
        }

    def _value(self, name: str, wanted: Type) -> Term:
        word = f"{name.lower() if term_json.is_name(name.lower()) else 'any'}{self._random.randrange(100)}"
        if wanted is types.ANY or wanted is types.TEXT:
            return Struct(word) if wanted is types.ANY else word
        if wanted.members:
            return self._random.choice(wanted.members)
        if isinstance(wanted, types.Range):
            low, high = wanted.low, wanted.high
            if isinstance(low, int) and isinstance(high, int) and low <= high:
                return self._random.randint(low, high)
        if isinstance(wanted, types.Scale | types.Interval):
            return invented(wanted, self._random.randrange(10 ** self._random.randint(2, 5)))
        if isinstance(wanted, types.HalfLine | types.ListOf | types.MapOf):
            return records.example(wanted)
        return self._random.randint(-1, 10 ** self._random.randint(1, 4))


def plays_clock(peer: SimulatedPeer | None) -> bool:
    """Whether it gives the next reading of the clock. Otherwise the real clock does."""
    return isinstance(peer, RandomPeer) or (isinstance(peer, ScriptedPeer) and peer.gives_time_next)
