"""Reads a secret, such as an input or a token, from a file."""

from pathlib import Path

from planner.model.diagnostics import DylogError
from planner.runtime import limits


def read_secret(path: str, what: str) -> str:
    """The path stays out of errors: someone may have put the secret there."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(limits.BODY_BYTES + 1)
    except OSError as error:
        raise DylogError(f"cannot read {what}: {error.strerror}") from None
    except ValueError:
        raise DylogError(f"{what} is not UTF-8 text") from None
    if len(text) > limits.BODY_BYTES:
        raise DylogError(f"{what} has more than {limits.BODY_BYTES:,} characters")
    if not text.strip():
        raise DylogError(f"{what} is empty")
    content = text.rstrip()
    rest_of_last_line = text[len(content) :].partition("\n")[0]
    return content + rest_of_last_line
