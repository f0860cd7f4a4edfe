"""The arguments that several commands share, and what they name."""

import math
from typing import Annotated

import typer

from planner.cli import console
from planner.model.theory import Query, Theory

TIMEOUT = 30.0
_LONGEST = 1_000_000  # z3 counts milliseconds in 32 bits


def _seconds(value: float) -> float:
    if math.isnan(value) or not 0 < value <= _LONGEST:
        raise typer.BadParameter(f"give a number of seconds above 0 and up to {_LONGEST:,}")
    return value


Spec = Annotated[str, typer.Argument(metavar="SPEC", help="A .dylog file.", show_default=False)]
QueryName = Annotated[str | None, typer.Option("--query", "-q", metavar="NAME", help="Take this query alone.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Timeout = Annotated[
    float,
    typer.Option(metavar="SECONDS", callback=_seconds, help="For each query. After it, the answer is `unknown`."),
]


def open_spec(path: str) -> Theory:
    """Loads a spec and prints its warnings."""
    from planner.analysis.specs import load_spec

    theory = load_spec(path)
    console.complain(*theory.warnings)
    return theory


def queries_of(theory: Theory, name: str | None) -> list[Query]:
    """The query of that name or, with no name, all. To have none is an error: nothing would be proved."""
    return list(theory.queries.values()) if name is None and theory.queries else [theory.query(name)]
