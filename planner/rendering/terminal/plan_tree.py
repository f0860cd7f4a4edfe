"""A plan as a text tree. A part that several branches share stands once, under a label."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from planner.analysis.views.step_beliefs import as_sequence
from planner.model.graphs import depth_first
from planner.model.plans import graph as plans
from planner.model.plans.graph import Plan
from planner.model.results import Planning
from planner.rendering.labels import anchor, edges, node_step, shown_node
from planner.rendering.terminal.layout import counted, indented

MOST_LINES = 200
_DEEPEST = 10  # forks inside one another; a deeper one starts again at the margin
_SHORT = 2  # a shared part of so few steps reads better repeated
_ASCII = str.maketrans("├└─│", "|`-|")


class Row(NamedTuple):
    """`kind` is that of a step, or "label", "part" or "jump". A row that `forks` begins one branch of several."""

    margin: str
    kind: str
    text: str
    anchor: str
    forks: bool = False

    @property
    def depth(self) -> int:
        return len(self.margin) // 3


def planning_lines(planning: Planning, most: int | None = MOST_LINES, plain: bool = False) -> list[str]:
    if planning.plan is None:
        answer = "no plan exists" if planning.status == "none" else "unknown whether a plan exists"
        return [f"query {planning.name}: {answer}", *([f"  {planning.reason}"] if planning.reason else [])]
    graph = planning.plan.graph
    heading = (
        f"query {planning.name}: found a {'linear ' if graph.linear else ''}plan of {counted(len(graph.nodes), 'node')}"
    )
    if planning.expected_cost is not None:
        heading += f", at an expected cost of {planning.expected_cost:.6g}"
    if (shown := as_sequence(planning.plan)) is not planning.plan:
        heading += f", whose only run has {counted(len(shown.graph.nodes) - 1, 'step')}"
    lines = tree_lines(shown, most, plain)
    if graph.linear:
        lines.append("It counts on these very replies, so `dylog run` refuses it.")
    notes = odds_lines(planning)
    return [heading, *indented(lines, 2), *(["", *indented(notes, 2)] if notes else [])]


def odds_lines(planning: Planning) -> list[str]:
    """For `minimize cost`: how likely each ending and each `sometimes` is, and any doubt that the plan is cheapest."""
    shares = [
        " to ".join(dict.fromkeys([f"{100 * n:.4g}%" for n in (odds.least, odds.most)])) for odds in planning.chances
    ]
    column = max(map(len, shares), default=0)
    lines = []
    for share, odds in zip(shares, planning.chances, strict=True):
        ending = f"ends after {odds.text}" if odds.text else "ends at once"
        lines.append(f"{share:>{column}}  {ending if odds.kind == 'ending' else odds.text}")
    return [*lines, f"Note: {planning.reason}."] if planning.reason else lines


def tree_lines(plan: Plan, most: int | None = MOST_LINES, plain: bool = False) -> list[str]:
    """`plain` keeps the tree's own lines to ASCII."""
    lines: list[str] = []
    for count, row in enumerate(rows(plan)):
        if count == most:
            return [*lines, f"... cut off after {most:,} lines; `dylog plan --full` prints them all"]
        if row.kind == "part":
            lines.append("")
        lines.append((row.margin.translate(_ASCII) if plain else row.margin) + row.text)
    return lines


def rows(plan: Plan) -> Iterator[Row]:
    tree = _Tree(plan)
    yield from tree.part(tree.first, "")
    while tree.deferred:
        node = min(tree.deferred, key=tree.order.__getitem__)
        tree.deferred.remove(node)
        yield from tree.part(node, "")


class _Tree:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.nodes = plan, plan.graph.nodes
        self.first = shown_node(plan, 0)
        self.order, self.entries, self.loop_heads = _shape(plan, self.first)
        self.labels: dict[int, str] = {}
        self.printed: set[int] = set()
        self.deferred: set[int] = set()

    def _label(self, node: int) -> str:
        return self.labels.setdefault(node, f"[{len(self.labels) + 1}]")

    def part(self, node: int, margin: str, end: str = "") -> Iterator[Row]:
        """Follows the plan in a straight line until it forks, ends or reaches a part that stands elsewhere.

        `end` is the anchor that the first node has if it is an end.
        """
        opening = not margin
        while opening or self._is_short(node) or not self._is_printed_elsewhere(node, len(margin) // 3):
            self.printed.add(node)
            if node in self.loop_heads or node in self.labels:
                yield Row(
                    margin, "part" if opening and node != self.first else "label", self._label(node), anchor(node)
                )
            opening = False
            step, outgoing = node_step(self.plan, node), edges(self.plan, node)
            if step.kind != "branch" and (step.kind != "wait" or len(outgoing) != 1):
                yield Row(margin, step.kind, str(step), end if step.kind == "end" and end else anchor(node))
            if len(outgoing) != 1:
                yield from self._fork(node, margin)
                return
            edge, following = outgoing[0]
            if edge:
                yield Row(margin, edge.kind, str(edge), anchor(node, 0))
            node, end = following, anchor(node, 0 if edge else None, ending=True)
        if node not in self.printed:
            self.deferred.add(node)
        yield Row(margin, "jump", f"{'back' if node in self.printed else 'go'} to {self._label(node)}", anchor(node))

    def _fork(self, node: int, margin: str) -> Iterator[Row]:
        outgoing = edges(self.plan, node)
        for position, (edge, target) in enumerate(outgoing):
            assert edge
            last = position == len(outgoing) - 1
            yield Row(margin + ("└─ " if last else "├─ "), edge.kind, str(edge), anchor(node, position), forks=True)
            yield from self.part(target, margin + ("   " if last else "│  "), anchor(node, position, ending=True))

    def _is_printed_elsewhere(self, node: int, depth: int) -> bool:
        return node in self.printed or self.entries[node] > 1 or depth > _DEEPEST

    def _is_short(self, node: int) -> bool:
        for _ in range(_SHORT):
            if len(following := edges(self.plan, node)) == 1:
                node = following[0][1]
        return isinstance(self.nodes[node], plans.End)


def _shape(plan: Plan, first: int) -> tuple[dict[int, int], Counter[int], set[int]]:
    """The nodes' topological order, the number of forward edges into each, and the targets of back edges."""
    targets = [[shown_node(plan, target) for target in plans.successors(node)] for node in plan.graph.nodes]
    search = depth_first([first], lambda node: reversed(targets[node]))
    order = {node: position for position, node in enumerate(reversed(search.postorder))}
    forward = [target for node in order for target in targets[node] if order[target] > order[node]]
    return order, Counter(forward), {target for _, target in search.back_edges}
