"""From a spec or a plan to the bytes of a picture or a page. The command and the Python API both come here."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.plans.graph import Plan
from planner.model.results import Report
from planner.rendering.pictures import dot, mermaid, sequence_diagram
from planner.rendering.pictures.graphviz_runner import run_graphviz
from planner.rendering.pictures.plan_graph import MOST_BOXES, Diagram, plan_diagram
from planner.rendering.pictures.sequence_diagram import SequenceDiagram
from planner.rendering.select_counterexample import NothingToShow, select_counterexample
from planner.symbolic.solver.deadline import OutOfTime

FORMATS = ("svg", "png", "pdf", "dot", "mmd", "html")
View: TypeAlias = Literal["plan", "tree", "protocol", "counterexample", "dataflow"]
Picture: TypeAlias = Diagram | Sequence[SequenceDiagram]


@dataclass(frozen=True)
class Request:
    """With no `view`, a page is the whole report and any other format shows the plan."""

    query: str | None = None
    view: View | None = None
    depth: int | None = None
    start: int = 0
    words: str | None = None
    timeout: float = 30
    unfold: bool = False

    def __post_init__(self) -> None:
        if self.view not in (None, *get_args(View)):
            raise DylogError(f"`{self.view}` is not a view: the views are {', '.join(get_args(View))}")
        if self.words is not None and self.view != "counterexample":
            raise DylogError("--property picks a counterexample, so it needs `--view counterexample`")
        if self.is_partial and self.view == "counterexample":
            raise DylogError("--depth and --from fold a graph, and a counterexample is not one")
        if self.unfold and self.view in ("counterexample", "dataflow"):
            raise DylogError("--unfold is for the picture of a plan or a protocol")
        if self.is_partial and self.view == "dataflow":
            raise DylogError("--depth and --from would leave out some of what a party can learn")
        if self.depth is not None and self.depth < 1:
            raise DylogError("the depth must be at least 1")

    @property
    def is_partial(self) -> bool:
        return self.depth is not None or self.start != 0


def format_of(path: str | os.PathLike[str]) -> str:
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in FORMATS:
        hint = f"end its name with one of {', '.join(f'.{known}' for known in FORMATS)}"
        raise DylogError(Diagnostic(f"cannot tell which format `{path}` is to have", hint=hint))
    return suffix


def draw(subject: Theory | Plan, suffix: str, request: Request) -> bytes:
    if isinstance(subject, Plan) and request.query not in (None, subject.query.name):
        raise DylogError(f"the plan was made for the query {subject.query.name}, not for {request.query}")
    if suffix == "html" and request.view is None and not request.is_partial and not request.unfold:
        return _report(subject, request)
    return encode(_picture(subject, request), suffix)


def draw_system(roles: Sequence[Theory], suffix: str, request: Request) -> bytes:
    """The roles and their channels, a counterexample, or a page with the first and every verdict."""
    from planner.analysis.verify_roles import Search, verify_system
    from planner.rendering.pictures.system_graph import system_diagram

    if request.view not in (None, "counterexample") or request.is_partial or request.unfold or request.query:
        hint = f"name one role, as in `{roles[0].sources[0].title}`"
        raise DylogError(Diagnostic("a whole system has no plan, protocol or query to draw", hint=hint))
    if request.view is None and suffix != "html":
        return encode(system_diagram(roles), suffix)
    report = verify_system(roles, Search(request.timeout))
    if request.view is None:
        from planner.rendering.html.report import system_page

        return system_page(roles, system_diagram(roles), report)
    return encode(sequence_diagram.counterexample(roles[0], select_counterexample(report, request.words)), suffix)


def encode(picture: Picture, suffix: str) -> bytes:
    if suffix == "html":
        return _page(picture)
    if suffix == "mmd":
        if isinstance(picture, Diagram):
            return mermaid.diagram_mermaid(picture).encode()
        return mermaid.sequences_mermaid(picture).encode()
    source = dot.diagram_dot(picture) if isinstance(picture, Diagram) else dot.sequences_dot(picture)
    return source.encode() if suffix == "dot" else run_graphviz(source, suffix)


def _picture(subject: Theory | Plan, request: Request) -> Picture:
    if request.view in (None, "plan", "tree"):
        return _plan_picture(*((subject, None) if isinstance(subject, Plan) else _planned(subject, request)), request)
    if isinstance(subject, Plan):
        theory, query, graph = subject.theory, subject.query, subject.graph
    else:
        theory, query, graph = subject, subject.query(request.query), None
    if request.view == "dataflow":
        from planner.analysis.views.data_flow import data_flow
        from planner.rendering.pictures.data_flow_graph import data_flow_diagram

        return data_flow_diagram(query.name, data_flow(theory, query, request.timeout))
    if request.view == "protocol":
        from planner.analysis.views.flowchart.charts import protocol_chart
        from planner.rendering.pictures.flowchart_graph import flowchart_diagram
        from planner.rendering.pictures.program_graph import program_diagram

        try:
            chart = protocol_chart(theory, query, graph, request.timeout, not request.unfold)
        except OutOfTime:
            return program_diagram(theory, query)
        return flowchart_diagram(chart, request.start, request.depth)
    from planner.analysis.verify import verify

    return sequence_diagram.counterexample(
        theory, select_counterexample(verify(theory, query, graph, request.timeout), request.words)
    )


def _plan_picture(plan: Plan, report: Report | None, request: Request) -> Diagram:
    from planner.analysis.views.flowchart.charts import plan_chart
    from planner.analysis.views.step_beliefs import as_sequence
    from planner.rendering.pictures.flowchart_graph import flowchart_diagram

    is_whole = request.view != "tree" and not request.unfold and not request.start
    if (
        is_whole
        and (moves := as_sequence(plan)) is not plan
        and len(moves.graph.nodes) <= MOST_BOXES
        and not request.depth
    ):
        return plan_diagram(moves)
    if is_whole and (chart := plan_chart(plan, report, request.timeout)):
        return flowchart_diagram(chart, depth=request.depth)
    return plan_diagram(plan, request.start, request.depth, unfold=request.view == "tree")


def _planned(theory: Theory, request: Request) -> tuple[Plan, Report | None]:
    from planner.analysis.plan import find_plan

    query = theory.query(request.query)
    if query.is_guard:
        hint = "an .html file gets the report, and `--view counterexample` draws a run that breaks a property"
        raise DylogError(Diagnostic("a policy has no plan to draw, since the model makes the choices", hint=hint))
    planning = find_plan(theory, query, request.timeout)
    if planning.plan is None:
        problem = f"the query {planning.name} has no plan to draw" + (f": {planning.reason}" if planning.reason else "")
        hint = "`--view protocol` and `--view counterexample` show what goes wrong"
        raise NothingToShow(Diagnostic(problem, hint=hint), planning.status)
    return planning.plan, planning.report


def _report(subject: Theory | Plan, request: Request) -> bytes:
    from planner.analysis.load import queries_of
    from planner.analysis.views.report_data import gather
    from planner.rendering.html.report import report_page

    if isinstance(subject, Plan):
        return report_page(subject.theory, gather(subject.theory, [subject.query], subject.graph, request.timeout))
    return report_page(subject, gather(subject, queries_of(subject, request.query), None, request.timeout))


def _page(picture: Picture) -> bytes:
    from planner.rendering.html.graph_viewer import viewer
    from planner.rendering.html.markup import document, tag
    from planner.rendering.html.verdicts import charts

    if isinstance(picture, Diagram):
        return document(picture.title, viewer(picture))
    return document(picture[0].title, tag("h3", picture[0].title), charts(picture))
