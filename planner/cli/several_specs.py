"""Lets `check` and `verify` take several files, and gathers what they find in them into one SARIF log."""

import inspect
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Annotated, Any

import typer

from planner.cli import console
from planner.cli.console import Status
from planner.model.diagnostics import Diagnostic, DylogError, Undecided
from planner.model.results import Report

_Specs = Annotated[
    list[str], typer.Argument(metavar="SPEC...", help="Each a .dylog file, or an Arazzo workflow.", show_default=False)
]
_FOR_ONE_SPEC = {"as_json": "--json", "plan": "--plan", "chart": "--save-chart", "replies": "--save-replies"}
_GRAVEST_FIRST = (Status.BAD_INPUT, Status.FAILS, Status.UNKNOWN, Status.OK)
_findings: ContextVar[list[tuple[str, Sequence[Diagnostic], Sequence[Report]]]] = ContextVar("findings")


def add_to_sarif(path: str, diagnostics: Sequence[Diagnostic], reports: Sequence[Report] = ()) -> None:
    _findings.get().append((path, diagnostics, reports))


def for_each_spec(command: Callable[..., Status]) -> Callable[..., Status]:
    """Makes a command's argument `spec` a list. An error in one file does not keep the others from their turn."""
    has_heading = "query" in command.__annotations__  # verdicts go by their query, and do not name their file

    @wraps(command)
    def run(spec: list[str], **options: Any) -> Status:
        paths = list(dict.fromkeys(spec))
        if paths[1:] and (given := [flag for name, flag in _FOR_ONE_SPEC.items() if options.get(name)]):
            raise DylogError(f"{given[0]} goes with one spec")
        if options.get("as_json") and options["sarif"]:
            raise DylogError("--json and --sarif do not go together")
        _findings.set([])
        statuses: list[Status] = []
        for path in paths:
            if paths[1:] and has_heading and not options["sarif"]:
                console.print_out(*[""] * bool(statuses), f"{path}:")
            statuses.append(_status(command, path, options))
        if options["sarif"]:
            from planner.rendering import sarif

            console.print_json(sarif.log(_findings.get()))
        return min(statuses, key=_GRAVEST_FIRST.index)

    signature = inspect.signature(command)
    first, *others = signature.parameters.values()
    run.__signature__ = signature.replace(parameters=[first.replace(annotation=_Specs), *others])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {first.name: _Specs}
    return run


def _status(command: Callable[..., Status], path: str, options: dict[str, Any]) -> Status:
    try:
        return command(path, **options)
    except DylogError as error:
        console.print_diagnostics(*error.diagnostics)
        add_to_sarif(path, error.diagnostics)
        return Status.BAD_INPUT
    except Undecided as reason:
        console.print_err(f"unknown: {reason}")
        add_to_sarif(path, [Diagnostic(f"the answer is unknown: {reason}", severity="warning")])
        return Status.UNKNOWN
