"""`dylog verify`: proves or refutes the properties of each query."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from planner.analysis.load import queries_of, warnings_of
from planner.cli import arazzo_options as arazzo
from planner.cli import console
from planner.cli.background import each_query, with_progress
from planner.cli.console import Status
from planner.cli.options import (
    TIMEOUT,
    ForcedEngine,
    Jobs,
    Json,
    QueryName,
    Receive,
    Spec,
    Timeout,
    WithStats,
    open_roles,
    open_spec,
)
from planner.cli.several_specs import add_to_sarif, for_each_spec
from planner.cli.stats import Stats
from planner.cli.watchdog import clock_stopped, watched
from planner.language.systems import IsSystem
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.results import Report, Verdict
from planner.rendering.json import diagnostic_record, report_record
from planner.rendering.select_counterexample import NothingToShow, replies_file, select_counterexample
from planner.rendering.terminal.verdicts import assumption_lines, report_lines, summary


@for_each_spec
def verify(
    spec: Spec,
    query: QueryName = None,
    plan: Annotated[
        str | None, typer.Option("--plan", metavar="PLAN", help="Judge the runs of this plan, not of the protocol.")
    ] = None,
    peers: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PEER", help="Judge the runs with this role: SPEC, SPEC:QUERY or a plan file."),
    ] = None,
    receive: Receive = "first",
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="With several roles, finish a large search after its first fault.")
    ] = False,
    chart: Annotated[
        str | None, typer.Option("--save-chart", metavar="FILE", help="Draw the first counterexample.")
    ] = None,
    replies: Annotated[
        str | None, typer.Option("--save-replies", metavar="FILE", help="Save the first counterexample's replies.")
    ] = None,
    invariants: Annotated[
        bool, typer.Option("--invariants", help="Show the invariant by which a loop that keeps facts was proved.")
    ] = False,
    workflow: arazzo.WorkflowId = None,
    never_learns: arazzo.NeverLearns = None,
    sources: arazzo.Sources = None,
    echoes: arazzo.Echoes = None,
    fresh: arazzo.Fresh = None,
    as_json: Json = False,
    sarif: arazzo.Sarif = False,
    timeout: Timeout = TIMEOUT,
    jobs: Jobs = 1,
    with_stats: WithStats = False,
    engine: ForcedEngine = None,
) -> Status:
    """Prove or refute each property, whatever either side does."""
    stats, graph, roles = Stats(), None, list[Theory]()
    with stats.phase("reading the spec"):
        options = arazzo.import_options(workflow, sources, echoes, never_learns, fresh=fresh)
        try:
            theory = open_spec(spec, options)
        except IsSystem as system:
            if plan or peers or query or replies or options != arazzo.import_options(None, None):
                hint = f"name one role, as in `{spec}:{system.roles[0]}`"
                problem = (
                    "a whole system takes none of --query, --plan, --with, --save-replies and a workflow's options"
                )
                raise DylogError(Diagnostic(problem, hint=hint)) from None
            theory = (roles := open_roles(system))[0]
    if (receive == "selective" or keep_going) and not (roles or peers):
        raise DylogError("--receive and --keep-going go with a system, or with --with")
    if plan is not None:
        from planner.analysis import planfile

        with watched(f"loading {plan}"):
            given = planfile.read(plan)
        query, graph = planfile.query_in(given, theory, query, f"the plan `{plan}`").name, given.graph
    queries = queries_of(theory, query) if replies is None and chart is None else [theory.query(query)]

    with stats.phase("loading the verifier"):
        from planner.analysis import verify as verifying

    judge = partial(verifying.verify, theory, graph=graph, timeout=timeout, engine=engine)
    if roles or peers:
        from planner.analysis.verify_roles import Search, as_peer, verify_system, verify_with

        search = Search(timeout, receive == "selective", not keep_going, _announce if keep_going else None)
        others = [as_peer(peer, open_spec) for peer in peers or ()]
        judge = partial(verify_with, theory, peers=others, graph=graph, search=search)
    reports, warnings = [], warnings_of(roles) if roles else theory.warnings
    for report in (
        [with_progress("verifying", lambda: verify_system(roles, search))]
        if roles
        else each_query("verifying", judge, queries, jobs, _undecided)
    ):
        reports.append(report)
        stats.queries[report.name] = report.stats
        if not (as_json or sarif):
            with clock_stopped():  # a counterexample is explained as it is printed
                console.print_out(*report_lines(report, invariants), "")
    proved = list(dict.fromkeys([warning for report in reports for warning in report.warnings]))
    if sarif:
        add_to_sarif(spec, [*warnings, *proved], reports)
    elif as_json:
        records = [report_record(report) for report in reports]
        console.print_json({"queries": records, "warnings": list(map(diagnostic_record, [*warnings, *proved]))})
    else:
        console.print_diagnostics(*proved)
        trusted = assumption_lines(reports)
        console.print_out(*trusted, *[""] * bool(trusted), summary(reports))
    if with_stats:
        stats.print()
    if replies is not None:
        _save(theory, reports[0], replies, replies_file)
    if chart is not None:
        _save(theory, reports[0], chart, lambda verdict: _drawn(theory, verdict, chart))
    return console.status_of(report.verdict for report in reports)


def _announce(title: str) -> None:
    console.print_err(f"{title} fails; the search goes on")


def _undecided(query: Query, reason: str) -> Report:
    return Report(
        query.name, tuple([Verdict(p.text, "unknown", p.span, reason=reason, name=p.name) for p in query.properties])
    )


def _drawn(theory: Theory, verdict: Verdict, path: str) -> bytes:
    from planner.rendering import render
    from planner.rendering.pictures import sequence_diagram

    return render.encode(sequence_diagram.counterexample(theory, verdict), render.format_of(path))


def _save(theory: Theory, report: Report, path: str, written: Callable[[Verdict], bytes]) -> None:
    from planner.analysis import output

    try:
        output.write(
            path, written(select_counterexample(report)), [name for source in theory.sources for name in source.files]
        )
        console.print_err(f"wrote {path}")
    except NothingToShow:
        console.print_err(f"there is no counterexample, so nothing was written to {path}")
