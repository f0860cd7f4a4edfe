"""The options that most commands share, and the loading of the spec that they name."""

from time import monotonic
from typing import Annotated, Literal

import typer

from planner.analysis import load
from planner.cli import console
from planner.cli.watchdog import LIMITS, watched
from planner.importers.arazzo import Options
from planner.language.systems import IsSystem
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.results import Engine

TIMEOUT = 30.0


def _seconds(value: float) -> float:
    try:
        LIMITS.seconds = load.seconds(value)
    except DylogError as error:
        raise typer.BadParameter(error.diagnostics[0].message) from None
    return value


def _seconds_in_all(context: typer.Context, value: float) -> float:
    """The default is for each query, so that a spec with many needs no option."""
    source = context.get_parameter_source("timeout")
    if source and source.name != "DEFAULT":
        LIMITS.end = monotonic() + value
    return _seconds(value)


Spec = Annotated[
    str, typer.Argument(metavar="SPEC", help="A .dylog file, SYSTEM:ROLE, or an Arazzo workflow.", show_default=False)
]
QueryName = Annotated[str | None, typer.Option("--query", "-q", metavar="NAME", help="Take this query alone.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        callback=_seconds_in_all,
        show_default=False,
        help="For all loading and proving. After it, the answer is `unknown`. [default: 30 for each query]",
    ),
]
TimeoutForEach = Annotated[
    float, typer.Option(metavar="SECONDS", callback=_seconds, help="For each proof. After it, the answer is `unknown`.")
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", metavar="N", min=1, max=256, help="Take N queries at a time.")]
WithStats = Annotated[bool, typer.Option("--stats", help="Say where the time went.")]
Receive = Annotated[
    Literal["first", "selective"],
    typer.Option(help="With `selective`, a message that does not fit stays in its channel while another can come."),
]
ForcedEngine = Annotated[Engine | None, typer.Option("--engine", hidden=True)]


def open_spec(path: str, options: Options | None = None) -> Theory:
    """Loads a spec and prints its warnings."""
    try:
        with watched(f"loading {path}"):
            theory = load.load_spec(path, options)
    except DylogError:
        from planner.analysis import planfile

        if planfile.is_marked(path):
            hint = f"`dylog verify SPEC --plan {path}` judges it, and `dylog run {path}` carries it out"
            raise DylogError(Diagnostic(f"`{path}` is a plan, not a spec", hint=hint)) from None
        raise
    console.print_diagnostics(*theory.warnings)
    return theory


def open_roles(system: IsSystem) -> list[Theory]:
    """Loads every role of a system, and prints their warnings."""
    with watched("loading the roles"):
        roles = load.load_roles(system)
    console.print_diagnostics(*load.warnings_of(roles))
    return roles
