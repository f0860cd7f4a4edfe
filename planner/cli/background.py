"""Runs long work in a thread or in forked processes, so that the main thread can show progress and stop on Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from planner.analysis.recursion import STACK_BYTES
from planner.cli import console
from planner.cli.watchdog import LIMITS, Exceeded, clock_stopped, watched
from planner.model.ast.theory import Query

S = TypeVar("S")
T = TypeVar("T")
_UPDATE_INTERVAL, _FIRST_UPDATE = 0.25, 1.0  # seconds between updates, and before the first
_inherited: list[Callable[[], Any]] = []
"""What forked workers are to do. A theory is slow to pickle, so they are sent a position in this list."""


def with_progress(label: str, work: Callable[[], T]) -> T:
    """The result of `work`, which is held to the command's limits."""
    return _in_thread(label, partial(_limited, work, 1, None))


def _limited(work: Callable[[], T], share: float, otherwise: Callable[[str], T] | None) -> T:
    try:
        with watched(None, share):
            return work()
    except Exceeded as error:
        if otherwise is None:
            raise
        return otherwise(str(error))


def _in_thread(label: str, work: Callable[[], T]) -> T:
    """Python cannot act on a signal in a thread that is inside z3, so the work gets another thread."""
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    def has_ended(seconds: float) -> bool:
        thread.join(seconds)
        return not thread.is_alive()

    thread, usual = threading.Thread(target=run, daemon=True), threading.stack_size(STACK_BYTES)
    with _exit_at_once_on_interrupt():
        thread.start()
        threading.stack_size(usual)
        _show_progress_until(label, has_ended)
        if errors:
            raise errors[0]
    return results[0]


def each_query(
    verb: str,
    work: Callable[[Query], T],
    queries: Sequence[Query],
    jobs: int,
    otherwise: Callable[[Query, str], T] | None = None,
) -> Iterator[T]:
    """The results in the order of the queries, each as soon as it is known."""
    labels: dict[str, Query] = {}
    for number, query in enumerate(queries, 1):
        count = f" ({number} of {len(queries)})" if len(queries) > 1 else ""
        labels[f"{verb} {query.name}{count}"] = query
    return each_task(work, labels, jobs, otherwise)


def each_task(
    work: Callable[[S], T], subjects: Mapping[str, S], jobs: int, otherwise: Callable[[S, str], T] | None = None
) -> Iterator[T]:
    """The results in order. The keys are what progress shows, and `otherwise` answers for work that was cut short.

    While others wait, a task gets half of the command's time that is left, so that a hard one leaves some for them.
    """
    jobs = min(jobs, len(subjects)) if hasattr(os, "fork") else 1
    tasks: dict[str, Callable[[], T]] = {}
    for number, (label, subject) in enumerate(subjects.items()):
        share = 0.5 if number < len(subjects) - jobs else 1
        tasks[label] = partial(_limited, partial(work, subject), share, otherwise and partial(otherwise, subject))
    return _in_processes(tasks, jobs) if jobs > 1 else (_in_thread(label, task) for label, task in tasks.items())


def _in_processes(tasks: Mapping[str, Callable[[], T]], jobs: int) -> Iterator[T]:
    import multiprocessing
    import pickle
    from concurrent.futures import ProcessPoolExecutor, wait
    from concurrent.futures.process import BrokenProcessPool

    def kill_workers() -> None:
        for child in multiprocessing.active_children():
            child.kill()

    _inherited[:] = tasks.values()
    with (
        ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _init_worker) as pool,
        _exit_at_once_on_interrupt(),
    ):
        try:
            futures = [pool.submit(_run_inherited, position) for position in range(len(tasks))]
            for label, future in zip(tasks, futures, strict=True):
                _show_progress_until(label, partial(lambda future, seconds: bool(wait([future], seconds).done), future))
                yield pickle.loads(future.result())
        except BrokenProcessPool:  # the watchdog has ended a worker, or the system has
            raise Exceeded("a process of --jobs ran out of time or memory") from None
        finally:
            kill_workers()


def _init_worker() -> None:
    """Ctrl-C reaches every process of a terminal, and it is the parent's to deal with."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    LIMITS.overdue_since = None  # a new process counts its CPU time anew
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
    os._exit(1)


def _run_inherited(position: int) -> bytes:
    from multiprocessing.reduction import ForkingPickler

    result = _inherited[position]()
    with clock_stopped():  # a counterexample is explained as it is pickled
        return bytes(ForkingPickler.dumps(result))


def _show_progress_until(label: str, has_ended: Callable[[float], bool]) -> None:
    began = monotonic()
    try:
        while not has_ended(_UPDATE_INTERVAL):
            if (seconds := monotonic() - began) >= _FIRST_UPDATE:
                console.progress(f"{label}: {seconds:.0f} s")
    finally:
        if monotonic() - began >= _FIRST_UPDATE:
            console.progress("")


@contextmanager
def _exit_at_once_on_interrupt() -> Iterator[None]:
    """An orderly exit would pull z3's memory from under the thread that is still in it."""
    try:
        yield
    except KeyboardInterrupt:
        sys.stdout.flush()
        os._exit(console.Status.INTERRUPTED)


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """`asyncio.run` then winds down on SIGTERM as it does on Ctrl-C, even in a background job, which ignores that."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    if before[signal.SIGINT] is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def until_signalled(work: Awaitable[object]) -> None:
    """Awaits `work`, and cancels it on SIGINT or SIGTERM. A second signal ends the process at once."""
    import asyncio

    task, loop, numbers = asyncio.ensure_future(work), asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)

    def cancel() -> None:
        for number in numbers:
            loop.add_signal_handler(number, os._exit, console.Status.INTERRUPTED)
        task.cancel()

    for number in numbers:
        with suppress(NotImplementedError):  # Windows
            loop.add_signal_handler(number, cancel)
    with suppress(asyncio.CancelledError):
        await task
