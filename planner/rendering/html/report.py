"""The HTML report: one page with the verdicts, the plan and the protocol of each query of a spec."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from xml.etree.ElementTree import Element

from planner.analysis.load import warnings_of
from planner.analysis.views.disclosure_matrix import Disclosure
from planner.analysis.views.protocol_map import ProtocolMap
from planner.analysis.views.report_data import ReportData
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Source
from planner.model.results import Answer, Report
from planner.rendering.html.markup import document, inline_svg, prose, tag
from planner.rendering.html.plan_explorer import explorer
from planner.rendering.html.verdicts import badge, listed, verdict_table
from planner.rendering.pictures.dot import diagram_dot
from planner.rendering.pictures.graphviz_runner import NoGraphviz, run_graphviz
from planner.rendering.pictures.plan_graph import Diagram
from planner.rendering.pictures.protocol_graph import protocol_diagram
from planner.rendering.terminal.layout import counted
from planner.rendering.terminal.plan_tree import odds_lines

_ANY_RUN, _PLANNED = "Over the protocol", "With the plan"


def report_page(theory: Theory, findings: Sequence[ReportData]) -> bytes:
    name = os.path.basename(theory.sources[0].name)
    links = [tag("a", f.protocol.name, " ", _summary_badge(f), href=f"#query-{n}") for n, f in enumerate(findings)]
    return document(
        f"{name}: dylog report",
        tag("h1", name),
        tag("p.quiet", "As the agent ", tag("code", str(theory.agent)), " sees it."),
        tag("nav", links) if len(links) > 1 else None,
        listed("Warnings", theory.warnings),
        [tag("section", _query(theory, found), id=f"query-{n}") for n, found in enumerate(findings)],
        tag("section", tag("h2", "The spec"), [_source(source) for source in theory.sources]),
    )


def system_page(roles: Sequence[Theory], diagram: Diagram, report: Report) -> bytes:
    sources = {source.name: source for role in roles for source in role.sources}
    try:
        picture = tag("div.picture", inline_svg(run_graphviz(diagram_dot(diagram), "svg")))
    except NoGraphviz:
        picture = tag("p.quiet", "The picture of the roles needs Graphviz.")
    return document(
        f"{report.name}: dylog report",
        tag("h1", "System ", tag("code", report.name), " ", badge(report.verdict)),
        listed("Warnings", warnings_of(roles)),
        tag("section", picture, tag("div.scroll", verdict_table(roles[0], {"In the system": report}))),
        listed("What it rests on", report.assumptions),
        tag("section", tag("h2", "The spec"), list(map(_source, sources.values()))),
    )


def _summary_badge(found: ReportData) -> Element:
    planned = found.planning.report
    if planned is not None and not planned.holds:
        return badge(planned.verdict, "the plan fails" if planned.verdict == "fails" else "the plan is not proved")
    if found.protocol.holds:
        return badge("holds", "holds whatever we do")
    if planned is not None:
        return badge("holds", "holds with a plan")
    return badge("fails", "no plan") if found.planning.status == "none" else badge("unknown")


def _query(theory: Theory, found: ReportData) -> Iterator[Element]:
    planning = found.planning
    yield tag("h2", "Query ", tag("code", planning.name), " ", _summary_badge(found))
    reports = {_ANY_RUN: found.protocol} | ({} if planning.report is None else {_PLANNED: planning.report})
    yield tag("div.scroll", verdict_table(theory, reports))
    yield from _disclosure(found.disclosure)
    yield tag("h3", "The plan")
    if planning.plan:
        cost = "" if planning.expected_cost is None else f", at an expected cost of {planning.expected_cost:.6g}"
        yield tag("p.quiet", f"{counted(len(planning.plan.graph.nodes), 'node')}{cost}.")
        if lines := odds_lines(planning):
            yield tag("ul", *[tag("li", line.strip()) for line in lines])
        yield explorer(planning.plan, found.snapshots)
    else:
        answer = "No plan exists" if planning.status == "none" else "It is unknown whether a plan exists"
        yield tag("p", prose(f"{answer}: {planning.reason}" if planning.reason else f"{answer}."))
    if found.map:
        yield from _protocol(found.map)
    yield from listed("What the proofs rest on", found.protocol.assumptions)


def _protocol(protocol: ProtocolMap) -> Iterator[Element]:
    with suppress(NoGraphviz):
        picture = inline_svg(run_graphviz(diagram_dot(protocol_diagram(protocol)), "svg"))
        yield tag("h3", "Where the protocol goes wrong")
        yield tag("div.picture", picture)


def _disclosure(table: Disclosure) -> Iterator[Element]:
    yield tag("h3", "Who can learn what")
    if not table.rows:
        yield tag("p.quiet", "The spec has no secret and no input.")
        return
    agents = list(dict.fromkeys([row.agent for row in table.rows]))
    rows = [
        tag("tr", tag("td", tag("code", subject)), [tag("td", badge(*_disclosure_cell(row.answers))) for row in cells])
        for subject, cells in groupby(table.rows, lambda row: row.subject)
    ]
    yield tag("div.scroll", tag("table.learning", tag("tr", tag("th"), [tag("th", agent) for agent in agents]), rows))
    left_out = f" Secrets and inputs left out: {table.left_out:,}." if table.left_out else ""
    yield tag("p.quiet", prose(f"This follows data. Whether a decision shows is a question for `hides`.{left_out}"))


def _disclosure_cell(answers: Sequence[Answer]) -> tuple[str, str]:
    """The answers are to "can it learn this?", over the protocol and then over the plan."""
    if answers[0] == "fails":
        return "holds", "never"
    if answers[-1] == "fails":
        return "holds", "not with the plan"
    if answers[-1] == "holds":
        return "can", "can learn"
    return "unknown", "unknown with the plan" if answers[0] == "holds" else "unknown"


def _source(source: Source) -> Element:
    lines = [tag("span", line + "\n") for line in source.text.removesuffix("\n").split("\n")]
    return tag("details", tag("summary", tag("code", os.path.basename(source.name))), tag("pre.source", lines))
