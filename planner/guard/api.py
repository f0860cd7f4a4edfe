"""`planner.Guard`: runs the monitor's look-ups with the caller's functions, with or without an event loop."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import msgspec

from planner.analysis import load
from planner.analysis.recursion import deep_recursion
from planner.guard import saved
from planner.guard.monitor import ERROR, LOST, OK, Answer, Decision, Monitor, Read, Sense, Steps, Unavailable
from planner.guard.policy import Policy
from planner.guard.state import Stepper
from planner.importers.services.replies import parsed
from planner.language.static.read_write_sets import ANYTHING
from planner.model.ast.theory import Theory
from planner.model.diagnostics import DylogError
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import Fixed
from planner.model.step import clock
from planner.runtime.inputs import from_python
from planner.runtime.wire import term_python
from planner.runtime.wire.term_json import Malformed

T = TypeVar("T")
Call: TypeAlias = Callable[[str, Any], Any]
Confirm: TypeAlias = Callable[[str], Any]
_Calls: TypeAlias = Generator[Callable[[], object], object, T]
"""Yields each of the caller's functions that is to be called, and is sent what that returns."""
WAIT_SECONDS = 60
_log = logging.getLogger("planner.guard")


class Guard:
    """A policy, loaded once. `actions` has a function for each sensor, and may have `now`."""

    @deep_recursion()
    def __init__(
        self,
        policy: Theory | load.System | str | os.PathLike[str],
        query: str | None = None,
        *,
        inputs: Mapping[str, object] | None = None,
        actions: Mapping[str, Callable[..., object]] | None = None,
        observe: bool = False,
    ) -> None:
        theory = policy if isinstance(policy, Theory) else load.load_spec(policy)
        self._stepper = Stepper(
            Policy(theory, theory.query(query or next(iter(theory.queries), None))), from_python(theory, inputs or {})
        )
        self._actions, self._observes = dict(actions or {}), observe
        self._lock = threading.Lock()  # the sessions share one machine

    def session(self, *, call: Call | None = None, confirm: Confirm | None = None) -> Session:
        """A new conversation. `call(tool, arguments)` makes a look-up, and `confirm(question)` asks the user."""
        return Session(self, Monitor(self._stepper, self._observes), _Functions(self._actions, call, confirm))

    @deep_recursion()
    def restore(self, text: str | bytes, *, call: Call | None = None, confirm: Confirm | None = None) -> Session:
        """The conversation that `Session.save` has written."""
        session = self.session(call=call, confirm=confirm)
        with self._lock:
            saved.restore(session._monitor, text)
        return session


class Session:
    """One conversation with a model. Use its plain methods or its `async` ones, not both at once."""

    def __init__(self, guard: Guard, monitor: Monitor, functions: _Functions) -> None:
        self._monitor, self._functions, self._machine_lock = monitor, functions, guard._lock
        self._turn, self._async_turn = threading.Condition(), asyncio.Condition()

    def check(self, tool: str, arguments: Mapping[str, object] | str, *, wait: float = 0) -> Decision:
        """An allowed call counts as made. If it depends on one under way, this waits `wait` seconds for that result."""
        with self._turn:
            self._turn.wait_for(lambda: not self._monitor.awaited(tool), wait)
            return _run(self._checked(tool, arguments))

    async def acheck(self, tool: str, arguments: Mapping[str, object] | str, *, wait: float = WAIT_SECONDS) -> Decision:
        async with self._turn_of(tool, arguments, wait) as check:
            return await check()

    @asynccontextmanager
    async def _turn_of(
        self, tool: str, arguments: object, wait: float
    ) -> AsyncIterator[Callable[[], Awaitable[Decision]]]:
        """Gives the check of this call once it has waited. No result is taken in until the block ends."""
        async with self._async_turn:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._async_turn.wait_for(lambda: not self._monitor.awaited(tool))
            yield lambda: _run_async(self._checked(tool, arguments))

    def record(self, decision: Decision, result: object = None, *, error: bool = False, lost: bool = False) -> None:
        """Takes in the result of a call: a JSON value or a text. It is `lost` if nothing says whether it had effect."""
        with self._turn:
            self._turn.notify_all()
            _run(self._recorded(decision, result, error, lost))

    async def arecord(
        self, decision: Decision, result: object = None, *, error: bool = False, lost: bool = False
    ) -> None:
        async with self._async_turn:
            self._async_turn.notify_all()
            await _run_async(self._recorded(decision, result, error, lost))

    def tools(self) -> list[str]:
        """The tools that the policy knows, less those that no arguments would get allowed now."""
        with self._turn, self._machine_lock:
            return self._monitor.offered()

    @deep_recursion()
    def save(self) -> str:
        """JSON that holds every call, result and look-up so far. Keep it as you would those."""
        with self._turn:
            return saved.dump(self._monitor)

    def _checked(self, tool: str, arguments: object) -> _Calls[Decision]:
        try:
            return (yield from self._served(self._monitor.check(tool, as_arguments(arguments))))
        except Exception as error:  # whatever has gone wrong, the call must not go ahead
            _log.error("a call could not be checked: %s", type(error).__name__)
            if self._monitor.is_observing:  # it does all the same, and neither it nor its result is taken in
                self._monitor.unknown.add(ANYTHING)
            return Decision(
                str(tool), "undecided", reason="it could not be checked", goes_ahead=self._monitor.is_observing
            )

    def _recorded(self, decision: Decision, result: object, error: bool, lost: bool) -> _Calls[None]:
        try:
            body = _as_text(result) if error else _as_result(result)
            answer = Answer(LOST if lost else ERROR if error else OK, body)
        except (TypeError, ValueError, RecursionError):
            answer = Answer(LOST if lost else OK, object())  # which fits no schema
        yield from self._served(self._monitor.record(decision.id, answer))

    def _served(self, steps: Steps[T]) -> _Calls[T]:
        """The machine is free for other sessions while one of the caller's functions runs."""
        resume: Callable[[Any], Read | Sense] = steps.send
        given: object = None
        try:
            while True:
                try:
                    with self._machine_lock, deep_recursion():
                        request = resume(given)
                except StopIteration as done:
                    result: T = done.value
                    return result
                try:
                    resume, given = (
                        steps.send,
                        (yield from self._functions.answer(request, self._monitor.policy.theory)),
                    )
                except Unavailable as problem:
                    resume, given = steps.throw, problem
        finally:
            with self._machine_lock:
                steps.close()


@dataclass(frozen=True)
class _Functions:
    actions: Mapping[str, Callable[..., object]]
    call: Call | None
    confirm: Confirm | None

    def answer(self, request: Read | Sense, theory: Theory) -> _Calls[object]:
        name = request.tool if isinstance(request, Read) else request.act.term.name
        try:
            if isinstance(request, Sense):
                return (yield from self._sensed(request, theory))
            if (call := self.call) is None:
                raise Unavailable(f"nothing here can call {name} to look that up")
            return Answer(OK, _as_result((yield lambda: call(name, request.arguments))))
        except Unavailable:
            raise
        except Exception as error:
            _log.warning(
                "the look-up by %s has failed: %s",
                name,
                error if isinstance(error, Malformed) else type(error).__name__,
            )
            raise Unavailable(f"the look-up by {name} has failed") from None

    def _sensed(self, request: Sense, theory: Theory) -> _Calls[object]:
        act, function, confirm = request.act, self.actions.get(request.act.term.name), self.confirm
        is_clock = clock.is_reading(theory, act.term)
        if function is not None:
            returned = yield lambda: function(
                *[] if is_clock else [term_python.to_python(x, True) for x in act.term.args]
            )
        elif is_clock:
            return clock.reading(act, time.time())
        elif request.is_question and confirm is not None:
            returned = (yield lambda: confirm(t.show(t.plain(act.term), reveal=True))) is True
        else:
            raise Unavailable(f"nothing here can carry out `{act.term.name}`")
        outcome = term_python.outcome_of(act.outcomes, term_python.from_python(returned, True))
        return clock.reading(act, shown) if is_clock and isinstance(shown := outcome.args[0], Fixed) else outcome


def _as_json(value: object) -> object:
    """With exact numbers. A text counts as the object or the list that it spells, if it does."""
    data = parsed(_as_text(value))
    return value if isinstance(value, str) and not isinstance(data, dict | list) else data


def _as_result(value: object) -> object:
    """JSON that is past the limits must not pass for a text, in which a law would find none of its fields."""
    if isinstance(data := _as_json(value), str) and data.lstrip().startswith(("{", "[")):
        with suppress(json.JSONDecodeError):
            json.loads(data, parse_int=str)
            raise ValueError("this JSON cannot be read exactly")
    return data


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else _ENCODER.encode(value).decode()


def as_arguments(value: object) -> object:
    """An infinite number or NaN would be written as `null`, and judged as absent. As a text it fits no schema.

    Bytes would be judged in Base64, so they are an error.
    """
    plain = msgspec.to_builtins(value, enc_hook=_fields_of, builtin_types=(bytes, bytearray))
    try:
        json.dumps(plain, allow_nan=False)
    except ValueError:
        return json.dumps(plain)
    return _as_json(value)


def _fields_of(value: Any) -> object:
    """The tools of agent frameworks take and give Pydantic's models."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} is no JSON value")
    return value.model_dump(by_alias=True)


_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=_fields_of)


def _run(calls: _Calls[T]) -> T:
    with closing(calls):
        try:
            function = next(calls)
            while True:
                try:
                    if inspect.isawaitable(returned := function()):
                        raise DylogError("an `async` function needs `acheck` and `arecord`")
                except Exception as error:
                    function = calls.throw(error)
                else:
                    function = calls.send(returned)
        except StopIteration as done:
            result: T = done.value
            return result


async def _run_async(calls: _Calls[T]) -> T:
    with closing(calls):
        try:
            function = next(calls)
            while True:
                try:
                    returned = await value if inspect.isawaitable(value := function()) else value
                except Exception as error:
                    function = calls.throw(error)
                else:
                    function = calls.send(returned)
        except StopIteration as done:
            result: T = done.value
            return result
