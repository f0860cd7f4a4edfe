"""A diagram on a page. `graph_viewer.js` lets the reader pan, zoom, search, fold and print it."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from planner.rendering.html.markup import inline_svg, tag
from planner.rendering.pictures.dot import diagram_dot
from planner.rendering.pictures.graphviz_runner import run_graphviz
from planner.rendering.pictures.plan_graph import MOST_BOXES, Diagram


def viewer(diagram: Diagram, folds: bool = True) -> Element:
    """All of it is laid out here, so that the page can unfold with no Graphviz. If it `folds`, box 0 is its start."""
    picture = inline_svg(run_graphviz(diagram_dot(replace(diagram, title="")), "svg"))
    controls = tag(
        "div.controls",
        tag("input", type="search", placeholder="Search", aria_label="Search the graph"),
        tag("button", "\N{MINUS SIGN}", data_action="out", aria_label="Zoom out"),
        tag("button", "+", data_action="in", aria_label="Zoom in"),
        tag("button", "Fit", data_action="fit"),
        tag("button", "Unfold all", data_action="unfold") if folds else None,
        tag("output.quiet"),
        hidden="",
    )
    return tag(
        "figure.viewer",
        tag("figcaption.quiet", diagram.title),
        controls,
        tag("div.picture", picture, tabindex="0", role="group", aria_label=diagram.title),
        data_open=str(MOST_BOXES) if folds else "",
    )
