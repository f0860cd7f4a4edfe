"""The HTML report: one page with the verdicts, the plan and the protocol of each query of a spec."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from xml.etree.ElementTree import Element

from planner.analysis.load import distinct, warnings_of
from planner.analysis.views.disclosure_matrix import Disclosure
from planner.analysis.views.flowchart.folding import Flowchart
from planner.analysis.views.report_data import ReportData
from planner.analysis.views.step_beliefs import Position, Snapshot
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import IMPORTED, Diagnostic, Span
from planner.model.results import Answer, Planning, Report
from planner.rendering.html.graph_viewer import foldable, largest, viewer
from planner.rendering.html.legend import legend
from planner.rendering.html.markup import Content, document, prose, tag
from planner.rendering.html.overview import Checked, contents, failures
from planner.rendering.html.plan_explorer import explorer
from planner.rendering.html.source_listing import SourceListing
from planner.rendering.html.verdicts import Cite, badge, listed, query_id, verdict_table
from planner.rendering.pictures.flowchart_graph import flowchart_diagram
from planner.rendering.pictures.graphviz_runner import NoGraphviz
from planner.rendering.pictures.plan_graph import Diagram
from planner.rendering.pictures.program_graph import program_diagram
from planner.rendering.terminal.layout import counted
from planner.rendering.terminal.plan_tree import odds_lines

_PROTOCOL_BOXES = 300


def report_page(theory: Theory, findings: Sequence[ReportData]) -> bytes:
    name, listing = os.path.basename(theory.sources[0].name).removesuffix(IMPORTED), SourceListing(theory.sources)
    return _page(
        name,
        [tag("h1", name), tag("p.quiet", "As the agent ", tag("code", str(theory.agent)), " sees it.")],
        [Checked(found.protocol, found.planning) for found in findings],
        theory.warnings,
        [tag("section", _query(theory, found, listing.link), id=f"query-{n}") for n, found in enumerate(findings)],
        listing,
    )


def system_page(roles: Sequence[Theory], diagram: Diagram, report: Report) -> bytes:
    listing, checked = SourceListing([source for role in roles for source in role.sources]), Checked(report)
    try:
        picture = viewer(diagram, folds=False)
    except NoGraphviz:
        picture = tag("p.quiet", "The picture of the roles needs Graphviz.")
    table = verdict_table(roles[0], {"In the system": report}, listing.link)
    body = tag("section", _heading(checked), table, tag("h3", "Roles and channels"), picture)
    heading = tag("h1", os.path.basename(roles[0].sources[0].name))
    return _page(report.name, heading, [checked], warnings_of(roles), body, listing)


def _page(
    name: str,
    heading: Content,
    checked: Sequence[Checked],
    warnings: Sequence[Diagnostic],
    body: Content,
    listing: SourceListing,
) -> bytes:
    warnings = distinct([*warnings, *[item for each in checked for item in each.report.warnings]])
    parts: dict[str, tuple[str, Content]] = {
        "assumptions": ("Assumptions", _assumptions(checked, listing.link)),
        "spec": ("The spec", listing.files()),  # a generator, which is read after all that cites a line
        "legend": ("How to read this report", legend()),
    }
    titles = {"failures": "What fails", "properties": "All properties"}
    titles |= {"warnings": counted(len(warnings), "warning")} if warnings else {}
    titles |= {key: title for key, (title, _) in parts.items()}
    page = tag(
        "div",
        heading,
        tag("nav", [tag("a", title, href=f"#{key}") for key, title in titles.items()], aria_label="Parts"),
        tag("section", failures(checked, listing.link), id="failures"),
        tag("section", tag("h2", "All properties"), contents(checked), id="properties"),
        tag("section", listed("Warnings", warnings, listing.link), id="warnings") if warnings else None,
        body,
        [tag("section", tag("h2", title), content, id=key) for key, (title, content) in parts.items()],
        tag("a.top.on-screen", "Back to the top", href="#"),
    )
    return document(f"{name}: dylog report", listing.link_mentions(page))


def _assumptions(checked: Sequence[Checked], cite: Cite) -> Iterator[Element]:
    """Queries of one spec share most of them, so each stands once."""
    places: dict[str, dict[str, Span]] = {}
    users: dict[str, dict[str, None]] = {}
    for report in [report for each in checked for report in each.reports]:
        for item in report.assumptions:
            places.setdefault(item.message, {}).update({item.span.place: item.span} if item.span else {})
            users.setdefault(item.message, {})[report.name] = None
    yield tag("p.quiet", "A proof is about the spec, not the world.", " These are taken on trust:" if places else None)
    items = [
        tag(
            "li",
            prose(message),
            [[" ", cite(span)] for span in spans.values()],
            tag("div.quiet", f"Only for {', '.join(users[message])}.") if len(users[message]) < len(checked) else None,
        )
        for message, spans in places.items()
    ]
    yield tag("ul", items)


def _heading(checked: Checked) -> Element:
    report = checked.report
    return tag("h2", f"{report.subject.title()} ", tag("code", report.name), " ", checked.badge(), id=query_id(report))


def _query(theory: Theory, found: ReportData, cite: Cite) -> Iterator[Element]:
    checked = Checked(found.protocol, found.planning)
    yield _heading(checked)
    headings = ("Over the protocol", "With the plan") if found.planning is not None else ("Under the policy",)
    yield verdict_table(theory, dict(zip(headings, checked.reports, strict=False)), cite)
    yield from _disclosure(found.disclosure)
    if found.planning is not None:
        yield from _plan(found.planning, found.plan_chart, found.snapshots, cite)
    if found.protocol.verdict == "fails" and found.planning is not None:
        yield from _protocol(theory, theory.query(found.protocol.name), found.protocol_charts)


def _plan(
    planning: Planning, chart: Flowchart | None, snapshots: Mapping[Position, Snapshot], cite: Cite
) -> Iterator[Element]:
    yield tag("h3", "The plan")
    if planning.plan:
        cost = "" if planning.expected_cost is None else f", at an expected cost of {planning.expected_cost:.6g}"
        yield tag("p.quiet", f"Written out, it has {counted(len(planning.plan.graph.nodes), 'node')}{cost}.")
        if lines := odds_lines(planning):
            yield tag("ul", *[tag("li", line.strip()) for line in lines])
        yield explorer(planning.plan, chart, snapshots, cite)
    else:
        answer = "No plan exists" if planning.status == "none" else "It is unknown whether a plan exists"
        yield tag("p", prose(f"{answer}: {planning.reason}" if planning.reason else f"{answer}."))


def _protocol(theory: Theory, query: Query, charts: Sequence[Flowchart]) -> Iterator[Element]:
    with suppress(NoGraphviz):
        diagrams = [largest(partial(flowchart_diagram, chart), _PROTOCOL_BOXES) for chart in charts]
        picture = foldable(diagrams or [program_diagram(theory, query)])
        yield tag("details.protocol", tag("summary", "Where the protocol goes wrong"), picture)


def _disclosure(table: Disclosure) -> Iterator[Element]:
    yield tag("h3", "Who can learn what")
    if not table.rows:
        yield tag("p.quiet", "The spec has no secret and no input.")
        return
    agents = list(dict.fromkeys([row.agent for row in table.rows]))
    rows = [
        tag(
            "tr",
            tag("td", tag("code", subject)),
            [tag("td", badge(*_disclosure_cell(row.answers)), data_heading=row.agent) for row in cells],
        )
        for subject, cells in groupby(table.rows, lambda row: row.subject)
    ]
    yield tag(
        "div.scroll", tag("table.learning", tag("tr.headings", tag("th"), [tag("th", agent) for agent in agents]), rows)
    )
    left_out = f" Secrets and inputs left out: {table.left_out:,}." if table.left_out else ""
    scope = "The table shows where values are sent. A decision can give a value away too, which `hides` rules out."
    yield tag("p.quiet", prose(scope + left_out))


def _disclosure_cell(answers: Sequence[Answer]) -> tuple[str, str]:
    """The answers are to "can it learn this?", over the protocol and then over the plan."""
    if answers[0] == "fails":
        return "holds", "never"
    if answers[-1] == "fails":
        return "holds", "not with the plan"
    if answers[-1] == "holds":
        return "can", "can learn"
    return "unknown", "unknown with the plan" if answers[0] == "holds" else "unknown"
