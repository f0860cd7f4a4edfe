"""The one way in which every command, and the Python API, gets from a file to a theory."""

import os
import sys

from planner.language import load
from planner.model.theory import Theory

_FRAMES = 100_000
_STACK_BYTES = 120 * 2**20  # Linux leaves at least 128 MiB free below the main thread's stack


def load_spec(path: str | os.PathLike[str]) -> Theory:
    allow_deep_terms()
    return load(os.fspath(path))


def allow_deep_terms() -> None:
    """The model recurses once for each item of a list, and a list may have thousands."""
    if sys.getrecursionlimit() >= _FRAMES:
        return
    sys.setrecursionlimit(_FRAMES)
    if sys.platform == "linux":
        import resource

        # Calls that pass through C use the real stack, and to overflow that is a crash, not an exception.
        soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
        if soft != resource.RLIM_INFINITY and soft < _STACK_BYTES:
            wanted = _STACK_BYTES if hard == resource.RLIM_INFINITY else min(_STACK_BYTES, hard)
            resource.setrlimit(resource.RLIMIT_STACK, (wanted, hard))
