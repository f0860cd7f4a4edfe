"""The options that go with an Arazzo workflow."""

from collections.abc import Sequence
from typing import Annotated

import typer

from planner.importers.arazzo import Options
from planner.model.diagnostics import DylogError

Document = Annotated[str, typer.Argument(metavar="WORKFLOW", help="An Arazzo document.", show_default=False)]
WorkflowId = Annotated[str | None, typer.Option("--workflow", metavar="ID", help="Take this Arazzo workflow alone.")]
Sources = Annotated[
    list[str] | None, typer.Option("--source", metavar="NAME=FILE", help="Where a source's description is.")
]
Echoes = Annotated[
    list[str] | None,
    typer.Option("--echoes", metavar="SOURCE|FIELD", help="It may hold all that its service was told."),
]
Fresh = Annotated[
    list[str] | None, typer.Option("--fresh", metavar="FIELD", help="Trust a field of a response not to echo.")
]
NeverLearns = Annotated[
    list[str] | None,
    typer.Option("--never-learns", metavar="PARTY:INPUT", help="Ask this of a workflow's source or operation."),
]
Sarif = Annotated[bool, typer.Option("--sarif", help="Print the findings as SARIF.")]
_Many = Sequence[str] | None


def import_options(
    workflow: str | None,
    sources: _Many,
    echoes: _Many = None,
    never_learns: _Many = None,
    strict: bool = False,
    fresh: _Many = None,
) -> Options:
    pairs = [pair.partition("=") for pair in sources or ()]
    if not all(name and location for name, _, location in pairs):
        raise DylogError("--source takes NAME=FILE")
    located = {name: location for name, _, location in pairs}
    return Options(workflow, located, tuple(echoes or ()), tuple(never_learns or ()), strict, tuple(fresh or ()))
