"""Python functions as the inside of a capsule."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Sequence
from functools import partial

from planner.agents.negotiation.agent_description import NONE, Description
from planner.agents.negotiation.backends.base import NO_ANSWER, BackendCall, Invocation, answered, in_thread, undo_rules
from planner.agents.negotiation.spec_facts import Facts, error
from planner.language.messages import arguments, suggest
from planner.model.ast.theory import Rule
from planner.model.logic.terms import Term
from planner.runtime.core.effects import Failure, Receipt
from planner.runtime.transports.python_actions import Action, Functions, is_idempotent
from planner.runtime.wire import term_python
from planner.runtime.wire.term_json import Malformed


class PythonBackend:
    """A function that returns None, or raises, has no answer and is taken to have changed nothing."""

    def __init__(self, functions: Functions, facts: Facts, description: Description, seconds: int) -> None:
        self._seconds, undone = seconds, undo_rules(facts, description)
        self._doing = {m.fact: _bind(functions, m.fact, len(m.signature.args)) for m in description.methods}
        self._undoing = {
            m.fact: _bind(functions, undone[m.signature.key], len(m.signature.args) + (m.result is not NONE))
            for m in description.methods
            if m.updates
        }

    def do(self, invocation: Invocation, own: Sequence[Invocation]) -> BackendCall:
        action = self._doing[invocation.method.fact]
        call = partial(self._call, action, invocation.job.args, invocation.key, invocation.method.result is not NONE)
        return BackendCall(call, not invocation.method.updates or is_idempotent(action.function))

    def undo(self, invocation: Invocation) -> BackendCall:
        action = self._undoing[invocation.method.fact]
        return BackendCall(
            partial(self._call, action, invocation.for_undoing, invocation.undo_key, False),
            is_idempotent(action.function),
        )

    def keep(self, invocations: Sequence[Invocation]) -> None:
        return None

    async def _call(self, action: Action, given: Sequence[Term], key: str, answers: bool) -> Receipt | Failure:
        call = partial(action.function, *map(term_python.to_python, given), **{"key": key} if action.takes_key else {})
        try:
            async with asyncio.timeout(self._seconds) as limit:
                returned = await in_thread(call)
                returned = await returned if inspect.isawaitable(returned) else returned
        except Exception as raised:
            if limit.expired():
                return Failure("doubt", f"its function did not return in {self._seconds} s")
            return Failure("failed", f"its function raised {type(raised).__name__}")
        if not answers:
            return Receipt()
        try:
            return NO_ANSWER if returned is None else answered(term_python.from_python(returned))
        except Malformed as problem:
            return Failure("doubt", f"its function returned something unusable: {problem}")


def _bind(functions: Functions, fact: Rule, count: int) -> Action:
    name = fact.head.args[-1]
    if not isinstance(name, str) or name not in functions:
        hint = suggest(str(name), functions) or "give the name of a function, in quotes"
        raise error(fact.span, "the capsule's file has no such function", hint)
    if not (action := Action(functions[name], threaded=False)).accepts(count):
        raise error(fact.span, f"the function `{name}` must take {arguments(count)}")
    return action
