"""`dylog lsp`: the language server."""

from importlib.util import find_spec
from typing import Annotated

import typer

from planner.model.diagnostics import Diagnostic, DylogError


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = False,  # many clients pass it unasked
) -> None:
    """Serve an editor by the Language Server Protocol, on standard input and output."""
    if not find_spec("pygls"):
        hint = 'in the checkout, run `pip install ".[lsp]"`'
        raise DylogError(Diagnostic("the language server needs the `lsp` extra, which is not installed", hint=hint))
    from planner.editor.server import server

    server.start_io()
