"""`dylog explain`: says why a query has no plan, and what would give one."""

from typing import Annotated

import typer

from planner.analysis.load import queries_of
from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.background import each_query
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, Jobs, Json, QueryName, Spec, Timeout, open_spec
from planner.cli.watchdog import watched
from planner.importers.arazzo import Options
from planner.model.ast.theory import Query, Theory
from planner.rendering.json import Record
from planner.rendering.terminal.explanations import explanation_lines, explanation_record


def explain(
    spec: Spec,
    query: QueryName = None,
    provider: Annotated[
        str | None, typer.Option(metavar="FILE", help="Take SPEC as a wish, with this provider as in `select`.")
    ] = None,
    workflow: arazzo.WorkflowId = None,
    never_learns: arazzo.NeverLearns = None,
    sources: arazzo.Sources = None,
    echoes: arazzo.Echoes = None,
    fresh: arazzo.Fresh = None,
    as_json: Json = False,
    timeout: Timeout = TIMEOUT,
    jobs: Jobs = 1,
) -> Status:
    """Say why there is no plan, and what would give one."""
    from planner.analysis.explain import explain as explaining

    theory = _open(spec, provider, arazzo.import_options(workflow, sources, echoes, never_learns, fresh=fresh))

    def answer(query: Query) -> tuple[list[str], Record]:
        explanation = explaining.explain(theory, query, timeout)
        return explanation_lines(explanation, plain=not console.is_unicode()), explanation_record(explanation)

    records: list[Record] = []
    for lines, record in each_query("explaining", answer, queries_of(theory, query), jobs):
        if not as_json:
            console.print_out(*[""] * bool(records), *lines)
        records.append(record)
    if as_json:
        console.print_json({"queries": records})
    elif not theory.assumable and any(record["status"] != "found" for record in records):
        console.print_out("", "To ask what would give a plan, declare `assumable` beliefs.")
    return console.status_of(record["status"] for record in records)


def _open(spec: str, provider: str | None, options: Options) -> Theory:
    from planner.analysis.rank_providers import read_wish, with_provider

    if provider is None:
        return open_spec(spec, options)
    with watched(f"loading {provider}"):
        theory = with_provider(read_wish(spec), provider, options)
    console.print_diagnostics(*theory.warnings)
    return theory
