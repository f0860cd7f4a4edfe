"""Room for deep recursion, for as long as a call into dylog lasts.

The model recurses once for each item of a list, and a list may have thousands. Python's limit and the size of the
stack belong to the whole process, so each public entry point raises them, and the last to return puts them back.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

FRAMES = 100_000
STACK_BYTES = 120 * 2**20  # Linux leaves at least 128 MiB free below the main thread's stack

_lock = Lock()
_calls = 0
_restore = ExitStack()


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Also a decorator. Calls may nest, and overlap in several threads."""
    global _calls
    with _lock:
        if not _calls:
            _raise_limits()
        _calls += 1
    try:
        yield
    finally:
        with _lock:
            _calls -= 1
            if not _calls:
                _restore.close()


def _raise_limits() -> None:
    if (frames := sys.getrecursionlimit()) < FRAMES:
        sys.setrecursionlimit(FRAMES)
        _restore.callback(sys.setrecursionlimit, frames)
    if sys.platform == "linux":
        import resource

        # Calls that pass through C use the real stack, and to overflow that is a crash, not an exception.
        soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
        if soft != resource.RLIM_INFINITY and soft < STACK_BYTES:
            wanted = STACK_BYTES if hard == resource.RLIM_INFINITY else min(STACK_BYTES, hard)
            resource.setrlimit(resource.RLIMIT_STACK, (wanted, hard))
            _restore.callback(resource.setrlimit, resource.RLIMIT_STACK, (soft, hard))
