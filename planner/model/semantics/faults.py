"""Faults: the errors of a spec that only some values meet.

On real values an error is raised. On unknown ones it may lie behind a guard that no run satisfies, so it is logged
with that guard and evaluation goes on. The invariant: real values raise an error just if they satisfy the guard of
some fault. What the step function gives for such values means nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias

from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic.formulas import Guard, any_of, both
from planner.model.semantics.unification import EvaluationError

Fault: TypeAlias = tuple[Guard, Diagnostic]
"""An error in the spec, if a run can get here with the guard true."""

_UNGUARDED = nullcontext()


def as_fault(error: DylogError | EvaluationError, guard: Guard = True) -> Fault:
    return guard, error.diagnostics[0] if isinstance(error, DylogError) else Diagnostic(str(error), hint=error.hint)


def any_fault(faults: Iterable[Fault]) -> Guard:
    return any_of([guard for guard, _ in faults])


class FaultLog:
    """Unless someone is `collecting`, a fault is raised whatever its guard, so none is ever lost."""

    def __init__(self) -> None:
        self.count = 0  # of all faults so far: a result during which it has grown must not be cached
        self._faults: list[Fault] | None = None

    def collecting(self, faults: list[Fault]) -> AbstractContextManager[None]:
        """Meanwhile guarded faults go into the list. An error that no guard stands before is still raised."""
        return _Collecting(self, faults)

    def report(self, guard: Guard, error: DylogError | EvaluationError) -> None:
        if guard is not False:
            with self.where(guard):
                raise error

    def where(self, guard: Guard) -> AbstractContextManager[None]:
        """For a block that real values would enter only if the guard holds. An error ends the block."""
        return _UNGUARDED if guard is True or self._faults is None else self._guarded(guard, self._faults)

    @contextmanager
    def _guarded(self, guard: Guard, faults: list[Fault]) -> Iterator[None]:
        earlier = len(faults)
        try:
            yield
        except (DylogError, EvaluationError) as error:
            faults.append(as_fault(error))
            self.count += 1
        finally:
            if len(faults) > earlier:
                faults[earlier:] = [(joint, d) for g, d in faults[earlier:] if (joint := both(guard, g)) is not False]


class _Collecting:
    """A class, since a generator would cost each real step several times as much."""

    def __init__(self, log: FaultLog, faults: list[Fault] | None) -> None:
        self._log, self._faults = log, faults

    def __enter__(self) -> None:
        self._log._faults, self._faults = self._faults, self._log._faults

    def __exit__(self, *_: object) -> None:
        self.__enter__()
