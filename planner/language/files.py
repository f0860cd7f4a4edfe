"""Reads spec files from disk, and protocols from the library that ships with dylog."""

import os
import re
from pathlib import Path

from planner.language import limits
from planner.language.messages import code, suggest
from planner.model.diagnostics import Diagnostic, DylogError, Source

SUFFIX = ".dylog"
CALENDAR_SUFFIX = ".ics"


def read_file(name: str, user: Source | None = None, library: bool = False) -> Source:
    """Reads the spec itself, or what a `use` in the source `user` names."""
    if library:
        return _read_library(name, user)
    path = name if user is None else os.path.join(os.path.dirname(user.name), name)
    if user is not None and os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise DylogError(f"{code(path)} is not an ordinary file")  # a pipe or a device could block for ever
    return read_source(path)


def read_source(path: str, limit: int = limits.FILE_CHARACTERS) -> Source:
    text = _read(path, limit)
    return Source(_identity(path), text)


def _identity(path: str) -> str:
    """One name for all the ways to a file, so that a `use` cycle closes."""
    if not os.path.isfile(path):
        return path
    real = os.path.realpath(path)
    return real if os.path.isabs(path) else os.path.relpath(real)


def _read(path: str, limit: int = limits.FILE_CHARACTERS) -> str:
    try:
        is_calendar = os.fspath(path).lower().endswith(CALENDAR_SUFFIX)
        with open(path, encoding="utf-8-sig", errors="surrogateescape" if is_calendar else "strict") as file:
            text = file.read(limit + 1)
        if is_calendar and len(text) <= limit:  # its lines are folded by bytes, even inside a character
            text = re.sub("\n[ \t]", "", text).encode(errors="surrogateescape").decode()
    except FileNotFoundError:
        hint = suggest(os.path.basename(path), _specs_in(Path(path).parent))
        raise DylogError(Diagnostic(f"there is no file {code(path)}", hint=hint)) from None
    except IsADirectoryError:
        raise DylogError(Diagnostic(f"{code(path)} is a folder", hint=f"name a {SUFFIX} file in it")) from None
    except OSError as error:
        raise DylogError(f"cannot read {code(path)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DylogError(Diagnostic(f"{code(path)} is not UTF-8 text", hint="save it as UTF-8")) from None
    except ValueError:
        raise DylogError(f"{code(path)} cannot be the name of a file") from None
    if "\0" in text:
        raise DylogError(Diagnostic(f"{code(path)} is not UTF-8 text", hint="save it as UTF-8"))
    if len(text) > limit:
        raise too_large(path, limit)
    return text


def too_large(name: str, limit: int = limits.FILE_CHARACTERS) -> DylogError:
    return DylogError(f"{code(name)} is too large: a file may have {limit:,} characters")


def _specs_in(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if name.endswith(SUFFIX))
    except OSError:
        return []


def specs_below(folder: str) -> list[str]:
    """Hidden folders, such as those of Git and of a virtual environment, are left out."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        found += [os.path.join(parent, name) for name in names if name.endswith(SUFFIX)]
    return sorted(filter(os.path.isfile, found))


def path_of(source: Source) -> str:
    """Where it lies on disk. A library's source is not named by its path."""
    return os.path.realpath(_library().parent / source.name if source.is_library else source.name)


def is_in_library(path: str) -> bool:
    return Path(path).parent == _library().resolve()


def _library() -> Path:
    package = Path(__file__).parent.parent
    return package / "protocols" if (package / "protocols").is_dir() else package.parent / "protocols"


def library_names() -> list[str]:
    return [file.removesuffix(SUFFIX) for file in _specs_in(_library())]


def _read_library(name: str, user: Source | None) -> Source:
    folder, known = _library(), library_names()
    if name in known:
        return Source(f"protocols/{name}{SUFFIX}", _read(str(folder / f"{name}{SUFFIX}")), is_library=True)
    if user is not None and name + SUFFIX in _specs_in(Path(user.name).parent):
        hint = f'for the file beside this one, write `use "{name}{SUFFIX}".`'
    else:
        hint = suggest(name, known) or f"it has {', '.join(known)}"
    raise DylogError(Diagnostic(f"the library has no protocol called {code(name)}", hint=hint))
