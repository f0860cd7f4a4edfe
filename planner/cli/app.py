"""Builds the typer application, and turns whatever a command raises into a message and an exit status."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from planner.analysis.recursion import deep_recursion
from planner.cli import console, quantities
from planner.cli.console import Status
from planner.cli.watchdog import LIMITS, Abort, Exceeded
from planner.model.diagnostics import Diagnostic, DylogError, Undecided

_ABOUT = """Prove what a conversation between agents can reveal, find a safe plan, and carry it out.

Exit status: 0 all holds, is found or completed; 1 something fails, or there is no plan; 2 bad input or usage;
3 something is unknown; 4 a conversation broke off.
"""


class _Command(TyperCommand):
    allow_extra_args = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        """A command that loads or proves has a `--timeout`, and with it a `--max-memory`."""
        super().__init__(*arguments, **options)
        if self.name != "worker" and any(parameter.name == "timeout" for parameter in self.params):
            about = "For loading and proving, in each process, such as 2G. Past it, the answer is `unknown`."
            self.params.append(
                TyperOption(
                    param_decls=["--max-memory"], metavar="SIZE", help=about, expose_value=False, callback=_limit_memory
                )
            )

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """What is left over beside `--input` may be the rest of a secret, so it is not repeated."""
        has_input = any(word.startswith("--input") for word in args)
        if extra := super().parse_args(ctx, args):
            hint = "write --input NAME=VALUE as one word, in quotes if the value has spaces"
            ctx.fail(
                f"Got unexpected extra arguments; {hint}"
                if has_input
                else f"Got unexpected extra argument(s) ({' '.join(extra)})"
            )
        return extra


def _limit_memory(context: object, parameter: object, text: str | None) -> None:
    try:
        LIMITS.memory = None if text is None else quantities.size("it", text)
    except DylogError as error:
        raise typer.BadParameter(error.diagnostics[0].message) from None


def start(commands: Mapping[str, str], arguments: list[str]) -> None:
    console.prepare()
    LIMITS.reset()
    app = typer.Typer(help=_ABOUT, add_completion=False, rich_markup_mode=None, no_args_is_help=True)
    app.callback()(_options)
    for name in arguments[:1] if arguments and arguments[0] in commands else commands:
        module, function = commands[name].split(":")
        app.command(name, cls=_Command)(
            _with_exit_status(getattr(import_module(f"planner.cli.commands.{module}"), function))
        )
    command = typer.main.get_command(app)
    command.main(arguments, prog_name="dylog", help_option_names=["-h", "--help"], max_content_width=110)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        console.print_out(f"dylog {version('dylog-planner')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _with_exit_status(command: Callable[..., int | None]) -> Callable[..., None]:
    """A command returns its exit status."""

    @wraps(command)
    @deep_recursion()
    def run(*arguments: Any, **options: Any) -> None:
        try:
            status = command(*arguments, **options)
        except (typer.Exit, typer.Abort, typer.BadParameter):
            raise
        except Abort:  # it came just as the work ended
            status = _report_error(Exceeded(LIMITS.reason))
        except Exception as error:
            if os.environ.get("DYLOG_DEBUG"):
                raise
            status = _report_error(error)
        raise typer.Exit(int(status or Status.OK))

    return run


def _report_error(error: Exception) -> Status:
    if isinstance(error, DylogError):
        console.print_diagnostics(*error.diagnostics)
        return Status.BAD_INPUT
    if isinstance(error, Undecided | RecursionError | MemoryError):
        reason = str(error) if isinstance(error, Undecided) else "the spec is too large or too deeply nested"
        console.print_err(f"unknown: {reason}")
        return Status.UNKNOWN
    if isinstance(error, OSError) and error.strerror:
        console.print_diagnostics(
            Diagnostic(f"`{error.filename}`: {error.strerror}" if error.filename else error.strerror)
        )
        return Status.BAD_INPUT
    # The exception's own text may hold the value of an input, so it stays out.
    hint = "this is a fault in dylog, not in your input; DYLOG_DEBUG=1 shows where it arose"
    console.print_diagnostics(Diagnostic(f"internal error ({type(error).__name__})", hint=hint))
    return Status.INTERNAL
