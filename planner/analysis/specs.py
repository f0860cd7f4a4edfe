"""How every command, and the Python API, gets from a file to a theory and its queries."""

import os
import sys

from planner.analysis.workflows import load_any
from planner.importers import Options
from planner.model.source import DylogError
from planner.model.theory import Query, Theory

_LONGEST = 1_000_000  # z3 counts milliseconds in 32 bits
_FRAMES = 100_000
STACK_BYTES = 120 * 2**20  # Linux leaves at least 128 MiB free below the main thread's stack


def load_spec(path: str | os.PathLike[str], options: Options | None = None) -> Theory:
    allow_deep_terms()
    return load_any(os.fspath(path), options or Options())


def queries_of(theory: Theory, name: str | None) -> list[Query]:
    """The query of that name or, with no name, all. To have none is an error: nothing would be proved."""
    return list(theory.queries.values()) if name is None and theory.queries else [theory.query(name)]


def seconds(timeout: float) -> float:
    if not 0 < timeout <= _LONGEST:
        raise DylogError(f"a timeout is a number of seconds above 0 and up to {_LONGEST:,}")
    return timeout


def allow_deep_terms() -> None:
    """The model recurses once for each item of a list, and a list may have thousands."""
    if sys.getrecursionlimit() >= _FRAMES:
        return
    sys.setrecursionlimit(_FRAMES)
    if sys.platform == "linux":
        import resource

        # Calls that pass through C use the real stack, and to overflow that is a crash, not an exception.
        soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
        if soft != resource.RLIM_INFINITY and soft < STACK_BYTES:
            wanted = STACK_BYTES if hard == resource.RLIM_INFINITY else min(STACK_BYTES, hard)
            resource.setrlimit(resource.RLIMIT_STACK, (wanted, hard))
