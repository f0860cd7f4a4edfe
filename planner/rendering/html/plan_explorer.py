"""The interactive view of a plan in the HTML report: a click on a step shows the beliefs there."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from xml.etree.ElementTree import Element

from planner.analysis.views.flowchart.folding import Flowchart
from planner.analysis.views.step_beliefs import Position, Snapshot
from planner.model.diagnostics import Span
from planner.model.plans.graph import Plan
from planner.rendering.html.graph_viewer import foldable, largest
from planner.rendering.html.markup import tag
from planner.rendering.html.verdicts import Cite
from planner.rendering.labels import anchor
from planner.rendering.pictures.flowchart_graph import flowchart_diagram
from planner.rendering.pictures.graphviz_runner import NoGraphviz
from planner.rendering.pictures.plan_graph import plan_diagram
from planner.rendering.terminal.layout import clip
from planner.rendering.terminal.plan_tree import Row, rows

_ROWS, _BOXES = 2000, 1000
_OPEN_ROWS = 80  # branches that begin after so many rows start folded
_BELIEFS = 60


def explorer(plan: Plan, chart: Flowchart | None, snapshots: Mapping[Position, Snapshot], cite: Cite) -> Element:
    graph = None
    with suppress(NoGraphviz):  # the outline offers all that the graph does
        compact = [largest(partial(flowchart_diagram, chart), _BOXES)] if chart else []
        graph = foldable([*compact, largest(partial(plan_diagram, plan), _BOXES)])
    outline = tag("details.as-text", tag("summary", "Outline"), _outline(plan), open="")
    prompt = tag("p.quiet", "Choose a step to see the beliefs there.")
    inspector = tag("aside.inspector", prompt, aria_live="polite", aria_label="Beliefs", tabindex="0")
    templates = [tag("template", _snapshot(snapshot, cite), data_at=anchor(*at)) for at, snapshot in snapshots.items()]
    return tag("div.explorer", graph, inspector, outline, templates)


def _outline(plan: Plan) -> Element:
    shown = list(islice(rows(plan), _ROWS + 1))
    nesting = [tag("div.outline")]
    for count, row in enumerate(shown[:_ROWS]):
        del nesting[row.depth + (not row.forks) :]
        if row.forks:
            fold = tag("button.fold", aria_label="Fold", aria_expanded="true" if count < _OPEN_ROWS else "false")
            nesting.append(tag("div.steps"))
            nesting[-2].append(tag("div.fork", fold, _step(row), nesting[-1]))
        else:
            nesting[-1].append(tag("div", _step(row)))
    if len(shown) > _ROWS:
        nesting[0].append(tag("p.quiet", f"Cut off after {_ROWS:,} steps: dylog plan --full prints them all."))
    return nesting[0]


def _step(row: Row) -> Element:
    return tag(f"button.step.{row.kind}.at-{row.anchor}", clip(row.text, 300))


def _snapshot(snapshot: Snapshot, cite: Cite) -> Iterator[Element]:
    yield tag("h4", tag("code", clip(snapshot.heading, 300)))
    if snapshot.span:
        yield _excerpt(snapshot.span, cite)
    if snapshot.inputs:
        yield tag("p.quiet", "In a run with ", tag("code", clip(", ".join(snapshot.inputs), 300)), ".")
    if snapshot.shared:
        yield tag("p.quiet", "Several ways lead here. These are the beliefs on the way listed below.")
    changes = [tag("li.gained", tag("code", text)) for text in snapshot.gained[:_BELIEFS]]
    changes += [tag("li.lost", tag("code", text)) for text in snapshot.lost[:_BELIEFS]]
    yield tag("h5", "What changed")
    yield tag("ul.changes", changes) if changes else tag("p.quiet", "No belief.")
    yield from _beliefs("Own beliefs", "own", snapshot.own)
    yield from _beliefs("Beliefs about others", "nested", snapshot.nested)
    if snapshot.way:
        start = max(0, len(snapshot.way) - _BELIEFS)
        steps = tag("ol", [tag("li", tag("code", text)) for text in snapshot.way[start:]], start=str(start + 1))
        yield tag("details", tag("summary", "The way here"), steps)


def _beliefs(heading: str, name: str, beliefs: Sequence[str]) -> list[Element]:
    items = [tag("li", tag("code", clip(text, 300))) for text in beliefs[-_BELIEFS:]]
    if len(beliefs) > _BELIEFS:
        items.insert(0, tag("li.quiet", f"{len(beliefs) - _BELIEFS:,} more"))
    return [tag("h5", heading), tag(f"ul.{name}", items) if items else tag("p.quiet", "None.")]


def _excerpt(span: Span, cite: Cite) -> Element:
    span = span.origin
    line, start = span.source.lines[span.line - 1], span.column - 1
    end = start + span.end - span.start
    code = tag("pre", line[:start].lstrip()[-120:], tag("mark", clip(line[start:end], 300)), clip(line[end:], 120))
    return tag("div.excerpt", cite(span), code)
