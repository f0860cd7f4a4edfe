"""The protocol as a diagram, with a plan marked in it and the unsafe branches in red."""

from collections import deque

from planner.analysis.views.protocol_map import Move, ProtocolMap, Status
from planner.model.diagnostics import DylogError
from planner.model.logic.terms import show
from planner.model.step.events import Event
from planner.rendering.labels import StepLabel
from planner.rendering.pictures.plan_graph import MOST_BOXES, Arrow, Box, Caption, Diagram, caption, captioned, folded


def protocol_diagram(
    protocol: ProtocolMap, start: int = 0, depth: int | None = None, most: int = MOST_BOXES
) -> Diagram:
    if not 0 <= start < len(protocol.places):
        raise DylogError(f"the protocol has no node {start}: its nodes are 0 to {len(protocol.places) - 1}")
    scope = f", from node {start}" if start else ""
    legend = ("the plan is bold, and " if protocol.has_plan else "") + "what cannot be finished safely is red"
    drawing = _Drawing(Diagram(f"protocol of {protocol.query.name}{scope}: {legend}"))
    diagram, drawn = drawing.diagram, {}
    drawing.todo.append((start, 0, None))
    while drawing.todo:
        number, level, arrow = drawing.todo.popleft()
        if number not in drawn:
            if (len(diagram.boxes) >= most or level == depth) and protocol.successors(number):
                drawn[number] = diagram.add(folded(number, protocol.successors))
            else:
                drawn[number] = drawing.place(protocol.moves(number), level)
        if arrow:
            diagram.arrows.append(arrow._replace(target=drawn[number]))
    if start == 0:
        drawing.faults(drawn[0], protocol.broken_at_first(), "broken from the start")
    return diagram


class _Drawing:
    """Each method gives the box by which what it drew is entered."""

    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        self.todo: deque[tuple[int, int, Arrow | None]] = deque()  # a place, its depth, and the arrow into it
        self.boxes: dict[object, int] = {}

    def place(self, moves: list[Move], level: int) -> int:
        if not moves:
            return self.diagram.add(Box("fault", captioned("", "dead end"), "unsafe"))
        if len(moves) == 1:
            return self.move(moves[0], level)
        fork = self.diagram.add(Box("branch", caption(StepLabel("branch")), _best([move.status for move in moves])))
        for move in moves:
            self.diagram.arrows.append(Arrow(fork, self.move(move, level), "", captioned("", move.when), move.status))
        return fork

    def move(self, move: Move, level: int) -> int:
        """A wait for one thing is drawn as that thing."""
        if move.option in self.boxes:
            return self.boxes[move.option]
        lone = move.outcomes[0].event if move.option.kind == "wait" and len(move.outcomes) == 1 else None
        event = lone or move.event
        step = (
            StepLabel(event.kind, show(event.term), event.term)
            if event
            else StepLabel("wait" if move.outcomes else "end")
        )
        box = self.boxes[move.option] = self.diagram.add(Box(step.kind, caption(step), move.status))
        for outcome in move.outcomes:
            self.todo.append(
                (outcome.target, level + 1, Arrow(box, box, *_label(None if lone else outcome.event), outcome.status))
            )
        self.faults(box, move.breaks, "can break")
        return box

    def faults(self, box: int, properties: list[str], heading: str) -> None:
        for text in properties:
            fault = self.diagram.add(Box("fault", captioned(heading, text, text), "unsafe"))
            self.diagram.arrows.append(Arrow(box, fault, "fault", tone="unsafe"))


def _label(event: Event | None) -> tuple[str, Caption]:
    if event is None:
        return "", Caption()
    step = (
        StepLabel(event.kind, show(event.term), event.term)
        if event.outcome is None
        else StepLabel("outcome", show(event.outcome))
    )
    return step.kind, caption(step)


def _best(standings: list[Status]) -> Status:
    order: list[Status] = ["planned", "unused", "", "unsafe"]
    return min(standings, key=order.index)
