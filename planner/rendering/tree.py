"""A plan as a text tree. A part that several branches share stands once, under a label."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from planner.model import plans
from planner.model.plans import Plan
from planner.model.verdicts import Planning
from planner.rendering.steps import edges, node_step
from planner.rendering.text import counted, indented

MOST_LINES = 200
_DEEPEST = 10  # forks inside one another; a deeper one starts again at the margin
_SHORT = 2  # a shared part of so few steps reads better repeated


def planning_lines(planning: Planning, most: int | None = MOST_LINES, plain: bool = False) -> list[str]:
    if planning.plan is None:
        answer = "no plan exists" if planning.status == "none" else "unknown whether a plan exists"
        return [f"query {planning.name}: {answer}", *([f"  {planning.reason}"] if planning.reason else [])]
    graph = planning.plan.graph
    heading = f"query {planning.name}: found a {'linear ' * graph.linear}plan of {counted(len(graph.nodes), 'node')}"
    if planning.expected_cost is not None:
        heading += f", at an expected cost of {planning.expected_cost:.6g}"
    lines = tree_lines(planning.plan, most, plain)
    if graph.linear:
        lines.append("It counts on these very replies, so `dylog run` refuses it.")
    return [heading, *indented(lines, 2)]


def tree_lines(plan: Plan, most: int | None = MOST_LINES, plain: bool = False) -> list[str]:
    """`plain` keeps the tree's own lines to ASCII."""
    lines = list(islice(_Tree(plan, plain).lines(), None if most is None else most + 1))
    if most is not None and len(lines) > most:
        lines[most:] = [f"... cut off after {most:,} lines; `dylog plan --full` prints them all"]
    return lines


class _Tree:
    def __init__(self, plan: Plan, plain: bool) -> None:
        self.plan, self.nodes = plan, plan.graph.nodes
        self.middle, self.last, self.bar = ("|- ", "`- ", "|  ") if plain else ("├─ ", "└─ ", "│  ")
        self.order, self.entries, self.loop_heads = _shape(plan.graph)
        self.labels: dict[int, int] = {}
        self.begun: set[int] = set()
        self.waiting: set[int] = set()

    def lines(self) -> Iterator[str]:
        yield from self._part(0, "", 0)
        while self.waiting:
            node = min(self.waiting, key=self.order.__getitem__)
            self.waiting.remove(node)
            yield from self._part(node, "", 0)

    def _label(self, node: int) -> str:
        return f"[{self.labels.setdefault(node, len(self.labels) + 1)}]"

    def _part(self, node: int, margin: str, depth: int) -> Iterator[str]:
        """Follows the plan in a straight line until it forks, ends or reaches a part that stands elsewhere."""
        first = True
        while True:
            if not self._is_short(node) and not (first and depth == 0) and self._stands_apart(node, depth):
                if node not in self.begun:
                    self.waiting.add(node)
                yield f"{margin}{'back' if node in self.begun else 'go'} to {self._label(node)}"
                return
            first = False
            self.begun.add(node)
            if node in self.loop_heads or node in self.labels:
                yield margin + self._label(node)
            step, ways = node_step(self.plan, node), edges(self.plan, node)
            if step.kind != "branch" and (step.kind != "wait" or len(ways) != 1):
                yield f"{margin}{step}"
            if len(ways) != 1:
                yield from self._fork(node, margin, depth)
                return
            way, node = ways[0]
            if way:
                yield f"{margin}{way}"

    def _fork(self, node: int, margin: str, depth: int) -> Iterator[str]:
        ways = edges(self.plan, node)
        for position, (way, target) in enumerate(ways, 1):
            last = position == len(ways)
            yield f"{margin}{self.last if last else self.middle}{way}"
            yield from self._part(target, margin + ("   " if last else self.bar), depth + 1)

    def _stands_apart(self, node: int, depth: int) -> bool:
        return node in self.begun or self.entries[node] > 1 or depth > _DEEPEST

    def _is_short(self, node: int) -> bool:
        for _ in range(_SHORT):
            if len(following := plans.successors(self.nodes[node])) == 1:
                node = following[0]
        return isinstance(self.nodes[node], plans.End)


def _shape(graph: plans.PlanGraph) -> tuple[dict[int, int], Counter[int], set[int]]:
    """The nodes' topological order, the number of forward edges into each, and the targets of back edges."""
    finished: dict[int, int] = {}
    entries: Counter[int] = Counter()
    loop_heads = set()
    stack = {0: reversed(plans.successors(graph.nodes[0]))}
    while stack:
        node = next(reversed(stack))
        target = next(stack[node], None)
        if target is None:
            finished[stack.popitem()[0]] = -len(finished)
        elif target in stack:
            loop_heads.add(target)
        else:
            entries[target] += 1
            if target not in finished:
                stack[target] = reversed(plans.successors(graph.nodes[target]))
    return finished, entries, loop_heads
