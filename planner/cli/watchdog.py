"""Holds loading and proving to `--timeout` and `--max-memory`, also where the code never looks at its deadline.

Solvers stop by themselves when their time is up, and keep what they have decided. The watchdog is for all other code.
It raises an exception in the working thread that nothing there catches, so no verdict comes of work that was cut short.
"""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic, process_time

from planner.cli import console
from planner.model.diagnostics import Undecided
from planner.symbolic.solver.deadline import CEILING

_POLL_SECONDS = 0.05
# For winding up once the time is over. It is CPU time, so that a busy machine does not lose verdicts.
_GRACE_CPU_SECONDS, _GRACE_SECONDS = 1.5, 20
_ABORTS, _ABORT_SECONDS = 6, 0.5  # how often work is told to stop before the process ends, and how long each time


class Exceeded(Undecided):
    pass


class Abort(BaseException):
    pass


@dataclass(eq=False, repr=False)
class Limits:
    """The limits of one command."""

    seconds: float = 30  # for each piece of work
    end: float | None = None  # of the whole command
    memory: int | None = None
    overdue_since: tuple[float, float] | None = None  # by the clock, and in CPU time
    reason: str | None = None  # why work was last cut short
    is_watching: bool = False

    def reset(self) -> None:
        self.__dict__ = Limits().__dict__


LIMITS = Limits()


@contextmanager
def watched(label: str | None, share: float = 1) -> Iterator[None]:
    """Raises Exceeded. The work may take that share of the time that is left. With a label, it shows progress."""
    if LIMITS.is_watching:
        yield
        return
    now = monotonic()
    end = None if LIMITS.end is None else LIMITS.end - max(LIMITS.end - now, 0) * (1 - share)
    if end is None or end > now:
        LIMITS.overdue_since = None
    watchdog = _Watchdog(label, end)
    LIMITS.is_watching, CEILING.end = True, math.inf if end is None else end
    try:
        try:
            watchdog.start()
            yield
        finally:
            watchdog.dismiss()
        if watchdog.has_fired:  # a finalizer has swallowed the exception
            raise Abort
    except (Abort, Exception):  # ctypes turns it into one of its own
        if not watchdog.has_fired:
            raise
        raise Exceeded(LIMITS.reason) from None
    finally:
        LIMITS.is_watching, CEILING.end = False, math.inf


@contextmanager
def clock_stopped() -> Iterator[None]:
    """For work between two proofs that is none of theirs, so that it leaves the later ones all their time."""
    began = monotonic()
    try:
        yield
    finally:
        if LIMITS.end is not None:
            LIMITS.end += monotonic() - began


class _Watchdog(threading.Thread):
    def __init__(self, label: str | None, end: float | None) -> None:
        super().__init__(daemon=True)
        self._label, self._end, self._worker = label, end, threading.get_ident()
        self._began, self._cpu_began = monotonic(), process_time()
        self._dismissed, self._aborting = threading.Event(), threading.Lock()
        self._shown, self.has_fired = 0, False
        left_for_others = 0 if end is None or LIMITS.end is None else LIMITS.end - end
        self._grace = min(max(left_for_others / 2, 1), _GRACE_SECONDS) if left_for_others else _GRACE_SECONDS

    def run(self) -> None:
        while not self._dismissed.wait(_POLL_SECONDS):
            if reason := self._lacks_memory() or self._lacks_time():
                return self._abort(reason)
            if self._label and (seconds := int(monotonic() - self._began)) > self._shown:
                self._shown = seconds
                console.progress(f"{self._label}: {seconds} s")
        return None

    def dismiss(self) -> None:
        with self._aborting:
            self._dismissed.set()
        self.join()
        if self._shown:
            console.progress("")

    def _lacks_memory(self) -> str | None:
        if LIMITS.memory is None:
            return None
        import psutil

        if psutil.Process().memory_info().rss <= LIMITS.memory:
            return None
        return (
            f"no answer within {LIMITS.memory / 2**20:,.0f} MB of memory; raise --max-memory, or make the spec smaller"
        )

    def _lacks_time(self) -> str | None:
        now, cpu = monotonic(), process_time()
        if self._end is None:
            is_overdue = cpu - self._cpu_began > LIMITS.seconds and now > CEILING.latest
        else:
            is_overdue = now > self._end
        since = LIMITS.overdue_since = (LIMITS.overdue_since or (now, cpu)) if is_overdue else None
        if since is None or (now - since[0] < self._grace and cpu - since[1] < _GRACE_CPU_SECONDS):
            return None
        doing = f" while {self._label}" if self._label else ""
        return f"no answer within {LIMITS.seconds:g} s{doing}; raise --timeout, or bound the loops and the values"

    def _abort(self, reason: str) -> None:
        import ctypes

        LIMITS.reason = reason
        for _ in range(_ABORTS):
            with self._aborting:
                if self._dismissed.is_set():
                    return
                self.has_fired = True
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._worker), ctypes.py_object(Abort))
            if self._dismissed.wait(_ABORT_SECONDS):
                return
        console.progress("")  # the work is inside a library, where no exception reaches it
        console.print_err(f"unknown: {reason}")
        sys.stdout.flush()
        os._exit(console.Status.UNKNOWN)
