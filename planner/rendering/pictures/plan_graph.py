"""A diagram of boxes and arrows that is independent of the output format, and the drawing of a plan as one."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from planner.analysis.views.flowchart.workflows import request_line
from planner.model.ast.theory import Theory
from planner.model.diagnostics import DylogError
from planner.model.graphs import reachable
from planner.model.logic.terms import Struct, make_list, show
from planner.model.plans import graph as plans
from planner.model.plans.graph import Plan
from planner.rendering.labels import StepLabel, anchor, edges, node_step, shown_node
from planner.rendering.terminal.layout import clip, counted, escape_controls, width, wrap

MOST_BOXES = 80
_COLUMNS, _CHARACTERS = 34, 200
Tone = Literal["", "planned", "unsafe", "unused"]


class Caption(NamedTuple):
    """`full` is the step in the language's own syntax, uncut. `notes` go below the lines, in small type."""

    heading: str = ""
    lines: tuple[str, ...] = ()
    full: str = ""
    notes: tuple[str, ...] = ()


class Box(NamedTuple):
    """`anchor` ties a box or an arrow to what a page knows about that step."""

    kind: str
    caption: Caption = Caption()
    tone: Tone = ""
    anchor: str = ""


class Arrow(NamedTuple):
    source: int
    target: int
    kind: str = ""
    caption: Caption = Caption()
    tone: Tone = ""
    anchor: str = ""
    is_sure: bool = True


@dataclass
class Diagram:
    title: str
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    def add(self, box: Box) -> int:
        self.boxes.append(box)
        return len(self.boxes) - 1


def captioned(heading: str, text: str, full: str = "") -> Caption:
    """A long name widens the box, as far as that goes, and is not broken."""
    text = escape_controls(clip(text, _CHARACTERS))
    longest = min(max(map(width, text.split()), default=0), 2 * _COLUMNS)
    clauses = re.split(r"(?<=&&|\|\|) ", text) if width(text) > _COLUMNS else [text]
    lines = [line for clause in clauses if clause for line in wrap(clause, max(_COLUMNS, longest))]
    return Caption(escape_controls(clip(heading, 2 * _COLUMNS)), tuple(lines), escape_controls(full))


def heading_and_text(step: StepLabel) -> tuple[str, str]:
    """A message's two ends go in the heading, which leaves its content short."""
    if step.kind in ("send", "receive") and step.is_worded:
        party, _, text = step.text.partition(": ")
        return "send " * (step.kind == "send") + party, text
    if step.kind in ("send", "receive") and isinstance(step.term, Struct) and len(step.term.args) > 1:
        sender, receiver, *content = step.term.args
        heading = f"send to {show(receiver)}" if step.kind == "send" else f"from {show(sender)}"
        return heading, step.term.name + (f"({show(make_list(content))[1:-1]})" if content else "")
    headings = {"action": "do", "sense": "sense", "after": "timeout", "let": "let"}
    return headings.get(step.kind, ""), step.text or {"branch": "?"}.get(step.kind, step.kind)


def caption(step: StepLabel, theory: Theory | None = None) -> Caption:
    """With the theory, an HTTP request has its method and path."""
    words = captioned(*heading_and_text(step), step.text)
    request = (
        request_line(theory, step.term) if theory and step.kind == "send" and isinstance(step.term, Struct) else ""
    )
    return words._replace(lines=captioned("", request).lines + words.lines)


def plan_diagram(
    plan: Plan, start: int = 0, depth: int | None = None, unfold: bool = False, most: int = MOST_BOXES
) -> Diagram:
    """Every node, breadth first from `start`. What lies past `depth` steps or `most` boxes becomes one box a branch.

    `unfold` draws a shared part once for each way to it, which makes a tree.
    """
    nodes = plan.graph.nodes
    if not 0 <= start < len(nodes):
        raise DylogError(f"the plan has no node {start}: its nodes are 0 to {len(nodes) - 1}")
    diagram = Diagram(f"plan for {plan.query.name}" + (f", from node {start}" if start else ""))
    drawn: dict[int, int] = {}
    todo: deque[tuple[int, int, Arrow | None, str]] = deque([(shown_node(plan, start), 0, None, anchor(start))])
    while todo:
        node, level, arrow, end = todo.popleft()
        is_end = isinstance(nodes[node], plans.End)
        if unfold or is_end or node not in drawn:
            if not is_end and (len(diagram.boxes) >= most or level == depth):
                drawn[node] = diagram.add(folded(node, len(reachable([node], lambda n: plans.successors(nodes[n])))))
            else:
                last = diagram.boxes[arrow.source] if arrow else None
                drawn[node] = here = diagram.add(_end(last, end) if is_end else _box(plan, node))
                todo += [(target, level + 1, out, ending) for out, target, ending in _arrows(plan, node, here)]
        if arrow:
            diagram.arrows.append(arrow._replace(target=drawn[node]))
    return diagram


def _end(last: Box | None, at: str) -> Box:
    has_failed = last and last.kind == "action" and last.caption.full.startswith("fail at ")
    return Box("failed" if has_failed else "end", captioned("", "fails" if has_failed else "end"), anchor=at)


def _only_reply(plan: Plan, node: int) -> StepLabel | None:
    """A wait for one thing is drawn as that thing."""
    outgoing = edges(plan, node)
    return outgoing[0][0] if isinstance(plan.graph.nodes[node], plans.Wait) and len(outgoing) == 1 else None


def _box(plan: Plan, node: int) -> Box:
    reply = _only_reply(plan, node)
    step = reply or node_step(plan, node)
    return Box(step.kind, caption(step, plan.theory), anchor=anchor(node, 0 if reply else None))


def _arrows(plan: Plan, node: int, box: int) -> Iterator[tuple[Arrow, int, str]]:
    """Each with the node that it leads to, and the anchor of an end there."""
    only_reply = _only_reply(plan, node)
    for n, (edge, target) in enumerate(edges(plan, node)):
        arrow = (
            Arrow(box, box, edge.kind, caption(edge), anchor=anchor(node, n))
            if edge and not only_reply
            else Arrow(box, box)
        )
        yield arrow, target, anchor(node, n if edge else None, ending=True)


def folded(node: int, count: int, options: str = "") -> Box:
    return Box("folded", captioned(f"{options}--from {node}", counted(count, "more node")))
