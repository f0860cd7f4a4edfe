"""`dylog plan`: finds a plan for each query, and prints or saves it."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import typer

from planner.analysis.load import queries_of
from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.background import each_query
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, ForcedEngine, Jobs, Json, QueryName, Spec, Timeout, WithStats, open_spec
from planner.cli.stats import Figures, Stats
from planner.model.ast.theory import Query
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.rendering.json import Record, planning_record
from planner.rendering.terminal.layout import indented
from planner.rendering.terminal.plan_tree import MOST_LINES, planning_lines


class _Answer(NamedTuple):
    """Small enough to hand from one process to another, so it has the plan only if that is to be saved."""

    lines: list[str]
    record: Record
    figures: Figures
    plan: Plan | None


def plan(
    spec: Spec,
    query: QueryName = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="PLAN", help="Save the plan.")] = None,
    paths: Annotated[bool, typer.Option("--paths", help="List each conversation that the plan can have.")] = False,
    linear: Annotated[bool, typer.Option("--linear", help="Find one run that counts on particular replies.")] = False,
    full: Annotated[bool, typer.Option("--full", help=f"Print the tree past {MOST_LINES} lines.")] = False,
    workflow: arazzo.WorkflowId = None,
    sources: arazzo.Sources = None,
    echoes: arazzo.Echoes = None,
    fresh: arazzo.Fresh = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
    jobs: Jobs = 1,
    with_stats: WithStats = False,
    engine: ForcedEngine = None,
) -> Status:
    """Find a plan that keeps every property under any replies."""
    stats = Stats()
    with stats.phase("reading the spec"):
        theory = open_spec(spec, arazzo.import_options(workflow, sources, echoes, fresh=fresh))
    queries = queries_of(theory, query) if output is None else [theory.query(query)]

    with stats.phase("loading the planner"):
        from planner.analysis.plan import find_plan

    def answer(query: Query) -> _Answer:
        return answer_from(find_plan(theory, query, timeout, linear, engine))

    def undecided(query: Query, reason: str) -> _Answer:
        return answer_from(Planning(query.name, "unknown", reason=reason))

    def answer_from(planning: Planning) -> _Answer:
        listed = _paths(planning.plan) if paths and planning.plan else {}
        tree = [] if as_json else planning_lines(planning, None if full else MOST_LINES, plain=not console.is_unicode())
        if planning.status == "none" and not linear:
            tree.append(f"  `dylog explain --query {planning.name}` says why, and what would give one.")
        record = planning_record(planning) | listed
        plan = planning.plan if output is not None else None
        return _Answer([*tree, *indented(_path_lines(listed), 2)], record, planning.stats, plan)

    records: list[Record] = []
    for found in each_query("planning", answer, queries, jobs, undecided):
        if not as_json:
            console.print_out(*[""] * bool(records), *found.lines)
        records.append(found.record)
        stats.queries[found.record["name"]] = found.figures
        if output is not None:
            save_plan(found.plan, output)
    if as_json:
        console.print_json({"queries": records})
    if with_stats:
        stats.print()
    return console.status_of(record["status"] for record in records)


def _paths(plan: Plan) -> Record:
    from planner.analysis.plan_paths import MOST_PATHS, paths

    found = paths(plan)
    return {"paths": found[:MOST_PATHS]} | ({"more_paths": True} if len(found) > MOST_PATHS else {})


def _path_lines(listed: Record) -> list[str]:
    paths = enumerate(listed.get("paths", ()), 1)
    lines = [line for n, path in paths for line in ("", f"path {n}", *indented(path or ["no steps"], 2))]
    return lines + ["", "There are more paths than these."] * ("more_paths" in listed)


def save_plan(plan: Plan | None, path: str, spare: Sequence[str] = ()) -> None:
    from planner.analysis import output, planfile

    if plan is None:
        console.print_err(f"nothing was written to {path}")
        return
    used = [name for source in plan.theory.sources for name in source.files]
    output.write(path, planfile.dump(plan), [*used, *spare])
    console.print_err(f"wrote {path}")
