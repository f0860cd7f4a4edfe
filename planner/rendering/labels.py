"""The labels of a plan's nodes and edges, which the text tree and the pictures share."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from planner.analysis.views.flowchart.workflows import worded, workflow_criteria, workflow_words
from planner.model.ast.theory import AFTER, Condition, Theory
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

    @property
    def is_worded(self) -> bool:
        """Whether it is in a workflow's own words."""
        return self.term is not None and self.text != show(self.term)

    def __str__(self) -> str:
        return self.text if self.kind == "guard" else f"{_VERBS.get(self.kind, self.kind)} {self.text}".rstrip()


def node_step(plan: Plan, index: int) -> StepLabel:
    match node := plan.graph.nodes[index]:
        case plans.Act():
            return event_step(plan.theory, "send" if node.event.key in plan.theory.messages else "action", node.event)
        case plans.Sense():
            return event_step(plan.theory, "sense", node.event)
        case plans.Let():
            written = [f"{var.name} = {show(term)}" for var, term in node.values]
            return StepLabel("let", ", ".join(written + [f"{var.name} = ({_text(test)})" for var, test in node.tests]))
        case plans.Wait():
            return StepLabel("wait")
    return StepLabel("branch" if isinstance(node, plans.Branch) else "end")


def edges(plan: Plan, index: int) -> list[tuple[StepLabel | None, int]]:
    """Each edge out of a node, with the reply, outcome or guard that leads there."""
    node, theory = plan.graph.nodes[index], plan.theory
    labels: list[StepLabel | None] = [None] * len(plans.successors(node))
    match node:
        case plans.Wait():
            labels = [event_step(theory, _incoming(arm.pattern), arm.pattern) for arm in node.arms]
        case plans.Sense():
            labels = [event_step(theory, "outcome", arm.pattern) for arm in node.arms]
        case plans.Branch():
            labels = [_guard(plan, case.guard, position) for position, case in enumerate(node.cases)]
    return [(label, shown_node(plan, target)) for label, target in zip(labels, plans.successors(node), strict=True)]


def shown_node(plan: Plan, index: int) -> int:
    """The first node from this one on that is not a compiled workflow's own bookkeeping."""
    hidden, passed = _bookkeeping(plan), set()
    while index in hidden and index not in passed:
        passed.add(index)
        (index,) = plans.successors(plan.graph.nodes[index])
    return index


@lru_cache(maxsize=2)
def _bookkeeping(plan: Plan) -> set[int]:
    if (words := workflow_words(plan.theory)) is None:
        return set()
    own = {name for x in plan.theory.sources if x is not words.source for name in re.findall(r"\w+", x.text)}
    return {
        index
        for index, node in enumerate(plan.graph.nodes)
        if len(plans.successors(node)) == 1
        if (isinstance(node, plans.Act | plans.Sense) and words.is_bookkeeping(node.event))
        or (isinstance(node, plans.Let) and not node.tests and own.isdisjoint([var.name for var, _ in node.values]))
    }


def anchor(node: int, edge: int | None = None, ending: bool = False) -> str:
    """Names a node, one edge out of it, or the end that follows that, in the tree and in the pictures alike."""
    return f"n{node}" + ("" if edge is None else f"w{edge}") + ("e" if ending else "")


def _incoming(pattern: Term) -> Kind:
    return "after" if isinstance(pattern, Struct) and pattern.key == AFTER else "receive"


def event_step(theory: Theory, kind: Kind, term: Term) -> StepLabel:
    return StepLabel(kind, worded(theory, term), term)


@lru_cache(maxsize=2)
def _criteria(plan: Plan) -> dict[Condition, str]:
    return workflow_criteria(plan.theory, plan.graph)


def _guard(plan: Plan, guard: Condition | None, position: int) -> StepLabel:
    if guard is None:
        return StepLabel("guard", "else")
    return StepLabel("guard", f"{'else if' if position else 'if'} {_criteria(plan).get(guard) or _text(guard)}")


def _text(condition: Condition) -> str:
    return condition.span.text.replace("\n", " ")
