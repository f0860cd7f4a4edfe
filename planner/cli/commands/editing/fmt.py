"""`dylog fmt`: sets the indentation and spacing of specs."""

import codecs
import os
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from planner.cli import console
from planner.cli.console import Status
from planner.editor.formatter import formatted
from planner.language.files import read_file, specs_below
from planner.model.diagnostics import DylogError


def fmt(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Specs, or folders to search for them.")],
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and exit with 1 if a file would.")] = False,
) -> Status:
    """Set the indentation and spacing of specs. Comments and line breaks stay."""
    statuses = [Status.OK]
    for file in [file for path in paths for file in (specs_below(path) if os.path.isdir(path) else [path])]:
        try:
            statuses.append(_format(file, check))
        except DylogError as error:
            console.print_diagnostics(*error.diagnostics)
            statuses.append(Status.BAD_INPUT)
    return max(statuses)


def _format(file: str, check: bool) -> Status:
    source = read_file(file)
    if (text := formatted(source)) == source.text:
        return Status.OK
    if check:
        console.print_out(f"{file} is not formatted")
        return Status.FAILS
    if not (os.path.isfile(file) and os.access(file, os.W_OK)):
        raise DylogError(f"cannot write `{file}`: it is read-only, or no ordinary file")
    try:
        _replace(Path(file).resolve(), text)
    except OSError as error:
        raise DylogError(f"cannot write `{file}`: {error.strerror}") from None
    console.print_out(f"formatted {file}")
    return Status.OK


def _replace(file: Path, text: str) -> None:
    """In one step, so that a full disk loses nothing. The file keeps its line ends and its byte-order mark."""
    old = file.read_bytes()
    encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as folder:
        new = Path(folder, file.name)
        new.write_text(text, encoding, newline="\r\n" if b"\r\n" in old else "\n")
        shutil.copymode(file, new)
        new.replace(file)
