"""A flowchart, and the rewriting that makes it small without changing which steps can follow which.

Choices with no test are closed over, as in the removal of ε-transitions, and bisimilar nodes are merged by partition
refinement. Either can give the other more to do, so they take turns.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from planner.analysis.views.flowchart.control_flow import Step
from planner.model.graphs import reachable
from planner.model.logic.terms import Term
from planner.model.step.events import Event


class Check(NamedTuple):
    """A test, as a picture has it."""

    text: str
    holds: bool

    def opposite(self) -> Check:
        return Check(self.text, not self.holds)


@dataclass(frozen=True)
class Link:
    """`event` is the reply or the outcome. Links that differ only in what is not compared are one."""

    target: Node
    checks: tuple[Check, ...] = ()
    event: Event | None = None
    is_unsafe: bool = False
    breaks: tuple[tuple[str, bool], ...] = ()  # each property, and whether a run that breaks it here is confirmed
    is_sure: bool = field(default=True, compare=False)
    is_planned: bool = field(default=False, compare=False)
    when: frozenset[str] = field(default=frozenset(), compare=False)  # the plan's conditions for taking it
    arm: tuple[int, int] | None = field(default=None, compare=False)  # a node of the plan, and one of its arms

    def then(self, other: Link) -> Link:
        """`other` leaves a decision."""
        checks = tuple(dict.fromkeys(self.checks + other.checks))
        return replace(
            self,
            target=other.target,
            checks=checks,
            is_sure=self.is_sure and other.is_sure,
            is_planned=self.is_planned and other.is_planned,
            when=self.when | other.when,
        )


@dataclass(eq=False)
class Node:
    """`kind` is that of its `steps`, or "start", "decision" or "let". `number` is a node of the plan."""

    kind: str
    event: Event | None = None
    subjects: tuple[str, ...] = ()
    is_unsafe: bool = False
    number: int | None = None
    steps: list[Step] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    varying: dict[Term, list[Term]] = field(default_factory=dict)  # the values that the rounds of a loop have
    most: int | None = None  # how often a run can come to it, if that is bounded and more than once

    @property
    def is_decision(self) -> bool:
        return self.kind == "decision"

    def targets(self) -> list[Node]:
        return [link.target for link in self.links]


def merged(links: Iterable[Link]) -> list[Link]:
    found: dict[Link, Link] = {}
    for link in links:
        old = found.setdefault(link, link)
        marks = {"is_sure": old.is_sure or link.is_sure, "is_planned": old.is_planned or link.is_planned}
        found[link] = replace(old, when=old.when | link.when, **marks)  # type: ignore[arg-type]
    return list(found.values())


def simplify(start: Node) -> list[Node]:
    """The nodes that are left, breadth first from the start."""
    size = None
    while size != (size := _size(start)):
        _close_decisions(reachable([start], Node.targets))
        _merge_bisimilar(reachable([start], Node.targets))
    return reachable([start], Node.targets)


def _size(start: Node) -> tuple[int, int, int]:
    nodes = reachable([start], Node.targets)
    return len(nodes), sum(len(node.links) for node in nodes), sum(len(x.checks) for n in nodes for x in n.links)


def _close_decisions(nodes: list[Node]) -> None:
    for node in reversed(nodes):
        if node.is_decision:
            node.links = _without_idle_tests(node, merged(_closure(node)))
    for node in nodes:
        if not node.is_decision:
            node.links = merged(map(_past_plain_decision, node.links))


def _closure(node: Node) -> Iterator[Link]:
    """A decision takes over the links of another that it reaches by no test, or that has only one."""
    todo, seen = node.links[::-1], {(node, tuple[Check, ...]())}
    while todo:
        link = todo.pop()
        target = link.target
        if not target.is_decision or (link.checks and (target is node or len(target.links) > 1)):
            yield link
        elif (target, link.checks) not in seen:
            seen.add((target, link.checks))
            node.number = target.number if node.number is None else node.number
            todo += [link.then(onward) for onward in reversed(target.links)]


def _without_idle_tests(node: Node, links: list[Link]) -> list[Link]:
    """A test is idle if both its results lead to the same place, if one only comes back to it, or if fewer do."""
    ways, by_target = {(link.target, link.checks) for link in links}, dict[Node, list[tuple[Check, ...]]]()
    for link in links:
        by_target.setdefault(link.target, []).append(link.checks)

    def shortened(link: Link) -> Link:
        other = (*link.checks[:-1], link.checks[-1].opposite()) if link.checks else None
        if (link.target, other) in ways or (node, other) in ways:
            return replace(link, checks=link.checks[:-1])
        weaker = [checks for checks in by_target[link.target] if set(checks) < set(link.checks)]
        return replace(link, checks=weaker[0]) if weaker else link

    return merged([shortened(link) for link in links if link.target is not node])


def _past_plain_decision(link: Link) -> Link:
    onward = link.target.links
    return link.then(onward[0]) if link.target.is_decision and len(onward) == 1 and not onward[0].checks else link


def _merge_bisimilar(nodes: list[Node]) -> None:
    def said(event: Event | None) -> Hashable:
        return event and (event.kind, str(event))

    def label(node: Node, link: Link) -> Hashable:
        """A way that is confirmed after one event does not confirm it after another."""
        return link.checks, said(link.event), link.is_unsafe, link.breaks, node.is_decision and link.is_sure

    def numbered(keys: Iterable[Hashable]) -> dict[Node, int]:
        numbers: dict[Hashable, int] = {}
        return {node: numbers.setdefault(key, len(numbers)) for node, key in zip(nodes, keys, strict=True)}

    labels = {node: [(label(node, link), link.target) for link in node.links] for node in nodes}
    block = numbered([(n.kind, said(n.event), n.subjects, n.is_unsafe, str(n.varying)) for n in nodes])
    while block != (block := numbered([(block[n], frozenset([(x, block[to]) for x, to in labels[n]])) for n in nodes])):
        pass
    first: dict[int, Node] = {}
    for node in nodes:
        if (kept := first.setdefault(block[node], node)) is not node:
            kept.steps, kept.links = kept.steps + node.steps, kept.links + node.links
    for node in first.values():
        events = {said(link.event): link.event for link in reversed(node.links)}
        node.links = merged(
            [replace(x, target=first[block[x.target]], event=events[said(x.event)]) for x in node.links]
        )
