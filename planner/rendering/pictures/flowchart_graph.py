"""Draws the flowchart of a plan or a protocol. A request and the wait for its replies are one box."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.analysis.views.flowchart.chart import Check, Link, Node
from planner.analysis.views.flowchart.folding import Flowchart
from planner.model.diagnostics import DylogError
from planner.model.graphs import reachable
from planner.model.logic.terms import Struct, Term, show
from planner.model.step.events import Event
from planner.rendering.labels import StepLabel, anchor, event_step
from planner.rendering.pictures.plan_graph import (
    MOST_BOXES,
    Arrow,
    Box,
    Caption,
    Diagram,
    Tone,
    caption,
    captioned,
    folded,
    heading_and_text,
)

_STOPS = {
    "end": ("end", ""),
    "failed": ("failed", "fails at"),
    "short": ("short", "ends without"),
    "missed": ("failed", "misses"),
    "dead": ("fault", "dead end"),
    "error": ("fault", "error"),
    "unsupported": ("folded", "not followed"),
}
_NO_WAY_ON = ("dead", "error", "unsupported")
_MOST_VALUES = 4


class _Way(NamedTuple):
    """One arrow: links that lead to one node, each with its words."""

    links: list[Link]
    captions: list[Caption]


def flowchart_diagram(chart: Flowchart, start: int = 0, depth: int | None = None, most: int = MOST_BOXES) -> Diagram:
    """Breadth first from `start`. What lies past `depth` steps, or past `most` boxes, becomes one box a branch."""
    nodes = chart.nodes[1:]
    if not 0 <= start < len(nodes):
        raise DylogError(f"the protocol has no node {start}: its nodes are 0 to {len(nodes) - 1}")
    drawing = _Drawing(chart)
    diagram, drawn = drawing.diagram, dict[object, int]()
    todo: deque[tuple[Node, int, Arrow | None]] = deque([(nodes[start], 0, None)])
    while todo:
        node, level, arrow = todo.popleft()
        is_own = not node.links and (node.kind != "failed" and node.subjects != ("completed",))
        key = (node, arrow and arrow.source) if is_own else node  # a shared end would need long arrows
        if key not in drawn and (len(diagram.boxes) >= most or level == depth) and (cut := drawing.cut(node)):
            drawn[key] = diagram.add(cut)
        elif key not in drawn:
            drawn[key] = here = diagram.add(drawing.box(node, arrow))
            todo += [(target, level + 1, out) for out, target in drawing.arrows(node, here)]
        if arrow:
            diagram.arrows.append(arrow._replace(target=drawn[key]))
    if start == 0:
        drawing.faults(0, chart.nodes[0].links[0], "broken from the start")
    diagram.title = _title(chart, start, any(not arrow.is_sure for arrow in diagram.arrows))
    return diagram


def _title(chart: Flowchart, start: int, has_doubts: bool) -> str:
    flow = chart.flow
    notes = ["the plan is bold"] * chart.has_plan + ["what cannot be finished safely is red"] * bool(flow.unsafe)
    notes += ["the solver could neither confirm nor rule out a dotted arrow"] * has_doubts
    notes += [f"some runs may be missing, since {flow.graph.partial}"] if flow.graph.partial else []
    notes += [f"not decided: {', '.join(flow.unchecked)}"] if flow.unchecked else []
    subject = f"{'plan for' if flow.plan else 'protocol of'} {flow.query.name}" + f", from node {start}" * bool(start)
    return f"{subject}: {'; '.join(notes)}" if notes else subject


class _Drawing:
    def __init__(self, chart: Flowchart) -> None:
        self.chart, self.theory, self.diagram = chart, chart.flow.theory, Diagram("")
        self.numbers = {node: number for number, node in enumerate(chart.nodes[1:])}
        self.entries = Counter([link.target for node in chart.nodes for link in node.links])
        self.planned = {link.target for node in chart.nodes for link in node.links if link.is_planned}

    def cut(self, node: Node) -> Box | None:
        """The box for all that lies past a node. A plan is opened at one of its own nodes."""
        number = node.number if self.chart.flow.plan else self.numbers[node]
        if number is None or not node.links:
            return None
        return folded(number, len(reachable([node], Node.targets)), "--unfold " * self.chart.is_unfolded)

    def box(self, node: Node, entry: Arrow | None) -> Box:
        tone = self._tone(node, node in self.planned)
        at = "" if node.number is None else anchor(node.number)
        if node.kind in _STOPS:
            kind, heading = _STOPS[node.kind]
            text = ", ".join(node.subjects)
            words = captioned(heading, text, text) if text else captioned("", heading or "end")
            return Box(
                "done" if kind == "end" and text else kind, words, entry.tone if entry and entry.tone else tone, at
            )
        if node.is_decision:
            is_choice = any(not link.checks and link.target.kind not in _NO_WAY_ON for link in node.links)
            return Box("branch", captioned("", "or" if is_choice else "?"), tone, at)
        if node.kind == "let":
            return Box("let", caption(StepLabel("let", ", ".join(node.subjects))), tone, at)
        lone = node.links[0] if _is_lone_reply(node) else None
        event = lone.event if lone else node.event
        step = self._step(event) if event else StepLabel("wait")
        words = caption(step, self.theory)
        at = anchor(*lone.arm) if lone and lone.arm else at
        return Box(event.kind if event else "wait", words._replace(notes=tuple(_rounds(node, step))), tone, at)

    def arrows(self, node: Node, box: int) -> Iterator[tuple[Arrow, Node]]:
        ways: dict[tuple[Node, Tone, bool], _Way] = {}
        for link, words in self._worded_links(node, box):
            self.faults(box, link, "can break", words)
            link, words = self._past_pause(link, words)
            tone = "unsafe" if link.is_unsafe else self._tone(link.target, link.is_planned)
            way = ways.setdefault((link.target, tone, link.is_sure), _Way([], []))
            way.links.append(link)
            way.captions.append(words)
        for (target, tone, is_sure), (links, captions) in ways.items():
            kinds = {link.event.kind if link.event and link.event.outcome is None else "" for link in links}
            kind = "outcome" if node.event and node.event.kind == "sense" else max(kinds)
            at = anchor(*links[0].arm) if links[0].arm and not _is_lone_reply(node) else ""
            kind = "" if _is_lone_reply(node) else kind
            yield Arrow(box, box, kind, _doubted(_any_of(captions), is_sure), tone, at, is_sure), target

    def faults(self, box: int, link: Link, heading: str, words: Caption | None = None) -> None:
        for text, is_sure in link.breaks:
            label = _doubted(words or Caption(), is_sure)
            fault = self.diagram.add(Box("fault", captioned(heading, text, text), "unsafe"))
            self.diagram.arrows.append(Arrow(box, fault, "fault", label, "unsafe", is_sure=is_sure))

    def _worded_links(self, node: Node, box: int) -> list[tuple[Link, Caption]]:
        if node.is_decision:
            return [(link, captioned("", text, text)) for link, text in self._cases(node, "if")]
        request = node.event.term if node.event and node.event.kind == "send" else None
        wait = node.links[0].target if request and len(node.links) == 1 else node
        if request and wait.kind == "wait" and wait.links[1:] and self._is_part_of(wait, node.links[0]):
            self.faults(box, node.links[0], "can break")
            return [(link, self._reply(link, request)) for link in wait.links]
        return [(link, Caption() if _is_lone_reply(node) else self._reply(link, None)) for link in node.links]

    def _is_part_of(self, node: Node, link: Link) -> bool:
        """Whether the link is the only way to the node, so that the two can be drawn as one."""
        return self.entries[node] == 1 and (link.is_sure or not any(onward.is_sure for onward in node.links))

    def _cases(self, node: Node, word: str) -> Iterator[tuple[Link, str]]:
        """A test and its opposite read as `if` and `else`, and a chain of them is one decision."""
        if (pair := _if_else(node)) is None:
            for link in node.links:
                guard = "else" if link.target.kind == "dead" and not link.checks else _guard("if", link.checks)
                when = min(link.when) if len(link.when) == 1 else ""
                is_news = when not in ("", guard) and link.is_planned
                yield link, " ".join(filter(None, [guard, f"(the plan: {when})" * is_news]))
            return
        then, otherwise = pair
        yield then, _guard(word, then.checks)
        if _if_else(otherwise.target) and self._is_part_of(otherwise.target, otherwise):
            yield from self._cases(otherwise.target, "else if")
        else:
            yield otherwise, "else"

    def _reply(self, link: Link, request: Struct | None) -> Caption:
        if (event := link.event) is None:
            return Caption()
        step = self._step(event) if event.outcome is None else event_step(self.theory, "outcome", event.outcome)
        heading, text = heading_and_text(step)
        if request and event.kind == "receive" and event.term.args[0] == request.args[1]:
            heading = ""
        return captioned(heading, f"{text} {_guard('if', link.checks)}".strip(), step.text)

    def _past_pause(self, link: Link, words: Caption) -> tuple[Link, Caption]:
        """A pause before a retry goes on the arrow."""
        pause = link.target
        if not (words.lines and _is_lone_reply(pause) and self._is_part_of(pause, link)):
            return link, words
        onward = pause.links[0]
        if onward.event is None or onward.event.kind != "after" or onward.breaks:
            return link, words
        step = self._step(onward.event)
        notes = (*captioned("", step.text if step.is_worded else f"then {step.text}").lines, *_rounds(pause, step))
        return link.then(onward), words._replace(notes=notes)

    def _step(self, event: Event) -> StepLabel:
        return event_step(self.theory, event.kind, event.term)

    def _tone(self, node: Node, is_planned: bool) -> Tone:
        flow = self.chart.flow
        ahead = [each for each in reachable([node], lambda n: n.targets() if n.is_decision else []) if each.steps]
        if ahead and all(each.is_unsafe for each in ahead):
            return "unsafe"
        if is_planned:
            return "planned"
        is_safe = flow.all_safe or any(step.option in flow.safe for each in ahead for step in each.steps)
        return "unused" if is_safe and self.chart.has_plan else ""


def _is_lone_reply(node: Node) -> bool:
    """A wait for one thing is drawn as that thing."""
    return node.kind == "wait" and len(node.links) == 1


def _if_else(node: Node) -> tuple[Link, Link] | None:
    if not node.is_decision or len(node.links) != 2 or any(len(link.checks) != 1 for link in node.links):
        return None
    then, otherwise = sorted(node.links, key=lambda link: not link.checks[0].holds)
    return (then, otherwise) if then.checks[0].opposite() == otherwise.checks[0] else None


def _guard(word: str, checks: Sequence[Check]) -> str:
    def part(check: Check) -> str:
        needs_brackets = (
            (" or " in check.text or " || " in check.text) and len(checks) > 1 if check.holds else " " in check.text
        )
        return "not " * (not check.holds) + (f"({check.text})" if needs_brackets else check.text)

    return f"{word} {' and '.join(map(part, checks))}" if checks else ""


def _any_of(captions: Sequence[Caption]) -> Caption:
    first, *others = captions = list(dict.fromkeys(captions))
    if not others:
        return first
    is_shared = all(each.heading in (first.heading, "timeout") for each in others) and first.heading != "timeout"
    headings = ["" if is_shared and each.heading == first.heading else each.heading for each in captions]
    lines: list[str] = []
    for heading, each in zip(headings, captions, strict=True):
        opening = " ".join(filter(None, ["or" * bool(lines), heading, *each.lines[:1]]))
        lines += [opening, *each.lines[1:], *each.notes]
    return Caption(first.heading * is_shared, tuple(lines), " | ".join([each.full for each in captions]))


def _doubted(words: Caption, is_sure: bool) -> Caption:
    return words if is_sure else words._replace(lines=(*words.lines, "(not confirmed)"))


def _rounds(node: Node, step: StepLabel) -> Iterator[str]:
    for written, values in () if step.is_worded else node.varying.items():
        yield from captioned("", f"{show(written)} = {_listed(values)}").lines
    if node.most:
        yield f"at most {node.most:,} times"


def _listed(values: Sequence[Term]) -> str:
    texts = list(map(show, values))
    return ", ".join(texts if len(texts) <= _MOST_VALUES else [*texts[:2], "…", texts[-1]])
