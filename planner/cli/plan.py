"""`dylog plan`."""

from typing import Annotated

import typer

from planner.analysis.specs import queries_of
from planner.cli import console
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Json, QueryName, Spec, Timeout, open_spec
from planner.model.verdicts import Planning
from planner.rendering.records import Record, planning_record
from planner.rendering.text import indented
from planner.rendering.tree import MOST_LINES, planning_lines


def plan(
    spec: Spec,
    query: QueryName = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="PLAN", help="Save the plan.")] = None,
    paths: Annotated[bool, typer.Option("--paths", help="List each conversation that the plan can have.")] = False,
    linear: Annotated[bool, typer.Option("--linear", help="Find one run that counts on particular replies.")] = False,
    full: Annotated[bool, typer.Option("--full", help=f"Print the tree past {MOST_LINES} lines.")] = False,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
) -> Status:
    """Find a plan that keeps every property under any replies."""
    theory = open_spec(spec)
    queries = queries_of(theory, query) if output is None else [theory.query(query)]

    from planner.analysis import verifying
    from planner.analysis.planning import find_plan

    records: list[Record] = []
    for each in queries:
        planning = find_plan(theory, each, timeout, linear)
        listed = verifying.paths(planning.plan) if paths and planning.plan else None
        if not as_json:
            tree = planning_lines(planning, None if full else MOST_LINES, plain=not console.is_unicode())
            console.say(*[""] * bool(records), *tree, *indented(_path_lines(listed or []), 2))
        records.append(planning_record(planning) | ({} if listed is None else {"paths": listed}))
        if output is not None:
            _save(planning, output)
    if as_json:
        console.say_json({"queries": records})
    return console.status_of(record["status"] for record in records)


def _path_lines(paths: list[list[str]]) -> list[str]:
    return [line for n, path in enumerate(paths, 1) for line in ("", f"path {n}", *indented(path or ["no steps"], 2))]


def _save(planning: Planning, path: str) -> None:
    from planner.analysis import output, planfile

    if planning.plan is None:
        console.note(f"nothing was written to {path}")
        return
    output.write(path, planfile.dump(planning.plan), [source.name for source in planning.plan.theory.sources])
    console.note(f"wrote {path}")
