"""A diagram on a page. `graph_viewer.js` lets the reader pan, zoom, search, fold and print it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from xml.etree.ElementTree import Element

from planner.model.graphs import depth_first
from planner.rendering.html.markup import inline_svg, tag
from planner.rendering.pictures.dot import diagram_dot
from planner.rendering.pictures.graphviz_runner import run_graphviz
from planner.rendering.pictures.plan_graph import MOST_BOXES, Diagram

_MOST_LENGTH = 3000  # Graphviz adds a node wherever an arrow crosses a rank, and its time grows faster than they do


def largest(draw: Callable[..., Diagram], most: int) -> Diagram:
    """The diagram of up to `most` boxes, or of fewer if Graphviz would take long to lay that out."""
    while _length(diagram := draw(most=most)) > _MOST_LENGTH and most > MOST_BOXES:
        most = max(MOST_BOXES, min(most, len(diagram.boxes)) * 3 // 4)
    return diagram


def _length(diagram: Diagram) -> int:
    """How many ranks all arrows span, in a longest-path layering."""
    successors: list[list[int]] = [[] for _ in diagram.boxes]
    for arrow in diagram.arrows:
        successors[arrow.source].append(arrow.target)
    height: dict[int, int] = {}
    for box in depth_first([0], successors.__getitem__).postorder:
        height[box] = 1 + max([height.get(target, 0) for target in successors[box]], default=0)
    return sum(abs(height.get(arrow.source, 0) - height.get(arrow.target, 0)) for arrow in diagram.arrows)


def foldable(diagrams: Sequence[Diagram]) -> Element:
    """A picture and, if it has more boxes, the same with every round and step. A button changes between the two."""
    compact, whole = diagrams[0], diagrams[-1]
    if len(whole.boxes) <= len(compact.boxes):
        return viewer(compact)
    unfolded = viewer(whole, switch="Fold the steps")
    unfolded.set("hidden", "")
    return tag("div.foldable", viewer(compact, switch="Show every step"), unfolded)


def viewer(diagram: Diagram, folds: bool = True, switch: str = "") -> Element:
    """All of it is laid out here, so that the page can unfold with no Graphviz. If it `folds`, box 0 is its start."""
    picture = inline_svg(run_graphviz(diagram_dot(replace(diagram, title="")), "svg"))
    controls = tag(
        "div.controls",
        tag("input", type="search", placeholder="Search", aria_label="Search the graph"),
        tag("button", "\N{MINUS SIGN}", data_action="out", aria_label="Zoom out"),
        tag("button", "+", data_action="in", aria_label="Zoom in"),
        tag("button", "Fit", data_action="fit"),
        tag("button", "Unfold all", data_action="unfold") if folds else None,
        tag("button", switch, data_action="switch") if switch else None,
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
