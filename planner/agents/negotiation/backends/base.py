"""The interface between a capsule and its backend."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol, TypeVar

from planner.agents.negotiation.agent_description import NONE, Description, Method
from planner.agents.negotiation.spec_facts import Facts, error
from planner.language.messages import shown
from planner.model.ast.theory import Rule
from planner.model.logic.terms import Key, Struct, Term
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.message_ids import message_id

T = TypeVar("T")
NO_ANSWER, CONFLICT = Failure("failed", "no_answer"), Failure("failed", "conflict")


class Invocation(NamedTuple):
    """One use of a method. `answer` is what the program gave, once it has."""

    method: Method
    job: Struct
    key: str
    answer: Term | None = None

    @property
    def undo_key(self) -> str:
        return message_id(self.key, "undo")

    @property
    def for_undoing(self) -> tuple[Term, ...]:
        return self.job.args if self.answer is None else (*self.job.args, self.answer)


class BackendCall:
    """One call to the backend, as a transport. `refusal_settles` is as for a `Call`."""

    def __init__(
        self, work: Callable[[], Awaitable[Receipt | Failure]], repeatable: bool, refusal_settles: bool = True
    ) -> None:
        self._work, self._repeatable, self.refusal_settles = work, repeatable, refusal_settles

    async def attempt(self, job: Job) -> Receipt | Failure:
        return await self._work()

    async def repeatable(self, job: Job) -> bool:
        return self._repeatable

    async def close(self) -> None:
        pass


class Backend(Protocol):
    """A failure of the kind `failed` says that there was no effect."""

    def do(self, work: Invocation, own: Sequence[Invocation]) -> BackendCall:
        """`own` is the work of the same transaction and of those around it, which this may build on."""

    def undo(self, work: Invocation) -> BackendCall: ...

    def keep(self, invocations: Sequence[Invocation]) -> BackendCall | None:
        """They will never be undone."""


def answered(value: Term | None) -> Receipt:
    return Receipt(value=None if value is None else Struct("value", (value,)))


def undo_rules(facts: Facts, description: Description) -> dict[Key, Rule]:
    """For a program that has no transactions of its own, each update needs its opposite."""
    updates = {method.signature.key: method for method in description.methods if method.updates}
    found: dict[Key, Rule] = {}
    for fact in facts.stated("undo", 2):
        name = fact.head.args[0]
        keys = [key for key in updates if Struct(key[0]) is name]
        if len(keys) != 1 or keys[0] in found:
            raise error(fact.span, f"{shown(name)} must be the name of one `update`, and have one `undo`")
        found[keys[0]] = fact
    for key, method in updates.items():
        if key not in found:
            given = "its arguments" if method.result is NONE else "its arguments and then its answer"
            hint = f"add `undo({key[0]}, …).`, which is given {given}"
            raise error(method.fact.span, f"nothing says how `{key[0]}` is rolled back", hint)
    return found


async def in_thread(function: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, a function that never returns does not keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as raised:
                future.set_exception(RuntimeError() if not isinstance(raised, Exception) else raised)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
