"""The labels of a plan's nodes and edges, which the text tree and the pictures share."""

import re
from typing import Literal, NamedTuple

from planner.analysis.views.flowchart.workflows import workflow_binding
from planner.model.ast.theory import AFTER, Condition
from planner.model.logic.terms import Struct, Term, show
from planner.model.plans import graph as plans
from planner.model.plans.graph import Plan

Kind = Literal["send", "receive", "action", "sense", "after", "outcome", "wait", "branch", "guard", "let", "end"]
_VERBS = {"action": "do", "after": "timeout", "outcome": "sensed"}


class StepLabel(NamedTuple):
    """`term` is set for an event."""

    kind: Kind
    text: str = ""
    term: Term | None = None

    def __str__(self) -> str:
        return self.text if self.kind == "guard" else f"{_VERBS.get(self.kind, self.kind)} {self.text}".rstrip()


def node_step(plan: Plan, index: int) -> StepLabel:
    """A compiled workflow has an input that stands for no value. No user has written it, so it is not named."""
    step = _node_step(plan, index)
    if "$" in step.text and (binding := workflow_binding(plan.theory)) and binding.format.unset:
        text = re.sub(rf'("(?:[^"\\]|\\.)*")|\${binding.format.unset}\b', lambda x: x[1] or "<no value>", step.text)
        return step._replace(text=text)
    return step


def _node_step(plan: Plan, index: int) -> StepLabel:
    match node := plan.graph.nodes[index]:
        case plans.Act():
            return _event("send" if node.event.key in plan.theory.messages else "action", node.event)
        case plans.Sense():
            return _event("sense", node.event)
        case plans.Let():
            written = [f"{var.name} = {show(term)}" for var, term in node.values]
            return StepLabel("let", ", ".join(written + [f"{var.name} = ({_text(test)})" for var, test in node.tests]))
        case plans.Wait():
            return StepLabel("wait")
    return StepLabel("branch" if isinstance(node, plans.Branch) else "end")


def edges(plan: Plan, index: int) -> list[tuple[StepLabel | None, int]]:
    """Each edge out of a node, with the reply, outcome or guard that leads there."""
    match node := plan.graph.nodes[index]:
        case plans.Wait():
            return [(incoming(arm.pattern), arm.next) for arm in node.arms]
        case plans.Sense():
            return [(_event("outcome", arm.pattern), arm.next) for arm in node.arms]
        case plans.Branch():
            return [(_guard(case.guard, position), case.next) for position, case in enumerate(node.cases)]
    return [(None, target) for target in plans.successors(node)]


def anchor(node: int, edge: int | None = None, ending: bool = False) -> str:
    """Names a node, one edge out of it, or the end that follows that, in the tree and in the pictures alike."""
    return f"n{node}" + ("" if edge is None else f"w{edge}") + ("e" if ending else "")


def incoming(pattern: Term) -> StepLabel:
    return _event("after" if isinstance(pattern, Struct) and pattern.key == AFTER else "receive", pattern)


def _event(kind: Kind, term: Term) -> StepLabel:
    return StepLabel(kind, show(term), term)


def _guard(guard: Condition | None, position: int) -> StepLabel:
    return StepLabel("guard", "else" if guard is None else f"{'else if' if position else 'if'} {_text(guard)}")


def _text(condition: Condition) -> str:
    return condition.span.text.replace("\n", " ")
