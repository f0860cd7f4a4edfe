"""Writing a result to the file that the user named."""

import os
from collections.abc import Iterable
from pathlib import Path

from planner.model.diagnostics import Diagnostic, DylogError


def write(path: str | os.PathLike[str], data: bytes, inputs: Iterable[str] = ()) -> None:
    """`inputs` names the files that the result was made from."""
    target = Path(path)
    try:
        if target.exists() and any(os.path.exists(name) and target.samefile(name) for name in inputs):
            raise DylogError(Diagnostic(f"`{path}` is an input, and would be overwritten", hint="name another file"))
        target.write_bytes(data)
    except FileNotFoundError:
        raise DylogError(f"cannot write `{path}`: there is no folder `{target.parent}`") from None
    except OSError as error:
        raise DylogError(f"cannot write `{path}`: {error.strerror}") from None
