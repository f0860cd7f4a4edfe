"""Python functions bound to world actions and sensors."""

from __future__ import annotations

import asyncio
import inspect
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeAlias, TypeVar

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.terms import Struct
from planner.runtime.core.effects import Failure, Job, Receipt
from planner.runtime.wire import term_python
from planner.runtime.wire.term_json import Malformed

Functions: TypeAlias = Mapping[str, Callable[..., object]]
F = TypeVar("F", bound=Callable[..., object])
_MARK = "dylog_idempotent"
_KEPT_ERRORS = 100


def idempotent(function: F) -> F:
    """Marks a function that may be called again when a crash leaves it unclear whether it ran."""
    setattr(function, _MARK, True)
    return function


def is_idempotent(function: Callable[..., object]) -> bool:
    return getattr(function, _MARK, False) is True


class Action:
    """With `threaded`, a function that blocks does not hold up other conversations."""

    def __init__(self, function: Callable[..., object], threaded: bool) -> None:
        self.function, self.threaded = function, threaded and not inspect.iscoroutinefunction(function)
        self.errors: dict[str, BaseException] = {}  # by conversation: the latest that the function has raised
        try:
            self.signature: inspect.Signature | None = inspect.signature(function)
        except (TypeError, ValueError):
            self.signature = None
        key = self.signature.parameters.get("key") if self.signature else None
        self.takes_key = key is not None and key.kind is key.KEYWORD_ONLY

    def accepts(self, arguments: int) -> bool:
        try:
            if self.signature:
                self.signature.bind(*[None] * arguments, **{"key": ""} if self.takes_key else {})
        except TypeError:
            return False
        return True

    async def attempt(self, job: Job) -> Receipt | Failure:
        options: dict[str, Any] = {"key": job.message.id} if self.takes_key else {}
        try:
            args = [term_python.to_python(arg, job.has_json) for arg in job.message.term.args]
            if self.threaded:
                returned = await _in_thread_to_its_end(partial(self.function, *args, **options))
            else:
                returned = self.function(*args, **options)
            if inspect.isawaitable(returned):
                returned = await returned
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            self.errors = dict([*self.errors.items(), (job.conversation, error)][-_KEPT_ERRORS:])
            return Failure("failed", f"its function raised {type(error).__name__}", str(error))
        try:
            sensed = [term_python.from_python(returned, job.has_json)] if job.kind == "sense" else []
            return Receipt(value=Struct("value", tuple(sensed)) if sensed else None)
        except Malformed as problem:
            return Failure("failed", f"its function returned something unusable: {problem}")

    async def repeatable(self, job: Job) -> bool:
        return is_idempotent(self.function)

    async def close(self) -> None:
        pass


async def _in_thread_to_its_end(function: Callable[[], object]) -> object:
    """A thread cannot be cancelled, and the process waits for it before it exits. So its result is never dropped."""
    running = asyncio.get_running_loop().run_in_executor(None, copy_context().run, function)
    while not running.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([running])
    return running.result()


def load_functions(path: str) -> Functions:
    """The public functions of a Python file, which is run to find them."""
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)  # so that it can import its neighbours, as a script can
    try:
        names = runpy.run_path(path, run_name="dylog_actions")
    except OSError as error:
        raise DylogError(f"cannot load the Python file `{path}`: {error.strerror}: `{error.filename}`") from None
    except (Exception, SystemExit) as error:
        problem = f"the Python file `{path}` raised {type(error).__name__} when loaded"
        raise DylogError(Diagnostic(problem, hint=f"`python {path}` shows where")) from None
    return {name: value for name, value in names.items() if inspect.isroutine(value) and not name.startswith("_")}
