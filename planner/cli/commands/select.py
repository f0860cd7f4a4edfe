"""`dylog select`: ranks providers' protocols by how safely they grant one wish."""

import gc
import os
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import typer

from planner.cli import console
from planner.cli.background import each_task
from planner.cli.commands.plan import save_plan
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, QueryName, TimeoutForEach
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.rendering.terminal.rankings import Entry, entry_of, faulty_entry, ranked, ranking_lines, ranking_record

_MAX_DIAGNOSTICS = 20


class _Answer(NamedTuple):
    entry: Entry
    diagnostics: Sequence[Diagnostic]
    plan: Plan | None = None


def select(
    wish: Annotated[str, typer.Argument(metavar="WISH", help="A spec whose query calls what each provider defines.")],
    providers: Annotated[
        list[str], typer.Argument(metavar="PROVIDERS...", help="Folders of .dylog files, or such files.")
    ],
    query: QueryName = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PLAN", help="Save the plan for the best provider.")
    ] = None,
    as_json: Json = False,
    timeout: TimeoutForEach = TIMEOUT,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", metavar="N", min=1, max=256, help="Take N at a time. [default: one a core]"),
    ] = None,
) -> Status:
    """Rank providers' protocols by how safely they grant one wish."""
    from planner.analysis import rank_providers

    source = rank_providers.read_wish(wish)
    files = rank_providers.provider_files(providers, source)

    def answer(file: str) -> _Answer:
        gc.collect(1)  # the last provider's z3 contexts are megabytes each, which the collector does not see
        try:
            theory = rank_providers.with_provider(source, file)
            standing = rank_providers.rank_provider(theory, theory.query(query), timeout)
        except DylogError as error:
            return _Answer(faulty_entry(file, error.diagnostics), error.diagnostics)
        plan = None if output is None else standing.planning.plan
        return _Answer(entry_of(file, standing, theory.warnings), theory.warnings, plan)

    tasks = {f"judging {file} ({n} of {len(files)})": file for n, file in enumerate(files, 1)}
    answers = {found.entry.file: found for found in each_task(answer, tasks, jobs or os.cpu_count() or 1, _undecided)}
    entries = ranked([found.entry for found in answers.values()])
    if entries[0].rank == "error" and all(entry.details == entries[0].details for entry in entries):
        raise DylogError(answers[entries[0].file].diagnostics)  # there is nothing to rank
    _print_once([diagnostic for entry in entries for diagnostic in answers[entry.file].diagnostics])
    if as_json:
        console.print_json(ranking_record(entries))
    else:
        console.print_out(*ranking_lines(entries))
    if output is not None:
        save_plan(answers[entries[0].file].plan, output, [wish, *files])
    return _status(entries)


def _undecided(file: str, reason: str) -> _Answer:
    return _Answer(Entry(file, "unknown", None, [reason], [], {"reason": reason}), ())


def _print_once(diagnostics: Sequence[Diagnostic]) -> None:
    """What is wrong with the wish comes up with every provider, and is said once. Errors come first."""
    once = sorted({str(diagnostic): diagnostic for diagnostic in diagnostics}.values(), key=lambda c: c.severity)
    console.print_diagnostics(*once[:_MAX_DIAGNOSTICS])
    if len(once) > _MAX_DIAGNOSTICS:
        console.print_err(f"... and {len(once) - _MAX_DIAGNOSTICS:,} more; name a provider's file alone to see its own")


def _status(entries: Sequence[Entry]) -> Status:
    """One usable provider is a success. Status 1 says that every one of them is proved unsafe."""
    ranks = {entry.rank for entry in entries}
    if entries[0].is_usable:
        return Status.OK
    return Status.BAD_INPUT if "error" in ranks else Status.UNKNOWN if "unknown" in ranks else Status.FAILS
