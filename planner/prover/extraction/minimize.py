"""Makes a plan smaller without changing what it does: dead-store elimination, and the merging of equal nodes.

Registers are then allocated by greedy colouring of their interference graph.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count

from planner.model.graphs import DepthFirst, depth_first
from planner.model.logic.terms import Var
from planner.model.plans import graph as plans
from planner.model.plans.graph import Node, PlanGraph
from planner.model.plans.interpreter import live_registers, outputs


def minimize(plan: PlanGraph) -> PlanGraph:
    while True:
        smaller = _without_redundant_nodes(_without_dead_writes(plan))
        if len(smaller.nodes) == len(plan.nodes):
            return smaller
        plan = smaller


def _without_dead_writes(plan: PlanGraph) -> PlanGraph:
    if not any(map(_may_be_idle, plan.nodes)):
        return plan
    live = live_registers(plan)

    def kept(node: Node) -> Node:
        if isinstance(node, plans.Branch) and set((last := node.cases[-1]).binds).isdisjoint(live[last.next]):
            return plans.Branch((*node.cases[:-1], plans.Case(None, last.next)))
        if not isinstance(node, plans.Let):
            return node
        values = tuple([(var, term) for var, term in node.values if var in live[node.next] and var is not term])
        return plans.Let(values, tuple([(var, test) for var, test in node.tests if var in live[node.next]]), node.next)

    return replace(plan, nodes=tuple(map(kept, plan.nodes)))


def _may_be_idle(node: Node) -> bool:
    """A last guard with no `else` is there only for what it binds."""
    if isinstance(node, plans.Branch):
        return node.cases[-1].guard is not None
    return isinstance(node, plans.Let) and bool(node.values or node.tests)


def _redirected(node: Node, to: Callable[[int], int]) -> Node:
    if isinstance(node, plans.Wait | plans.Sense):
        return replace(node, arms=tuple([plans.Arm(arm.pattern, arm.binds, to(arm.next)) for arm in node.arms]))
    if isinstance(node, plans.Branch):
        cases = [plans.Case(case.guard, to(case.next), case.binds) for case in node.cases]
        while len(cases) > 1 and cases[-2].next == cases[-1].next and cases[-1].guard is None and not cases[-2].binds:
            del cases[-2]
        return plans.Branch(tuple(cases))
    return node if isinstance(node, plans.End) else replace(node, next=to(node.next))


def _without_redundant_nodes(plan: PlanGraph) -> PlanGraph:
    """Leads past each node that does nothing, or the same as another. Successors come first, so one pass does most."""
    nodes, stands_for = list(plan.nodes), list(range(len(plan.nodes)))
    seen: dict[object, int] = {}

    def final(number: int) -> int:
        while stands_for[number] != number:
            number = stands_for[number]
        return number

    for number in _search(plan).postorder:
        node = nodes[number] = _redirected(nodes[number], final)
        is_noop = isinstance(node, plans.Branch) and len(node.cases) == 1 and node.cases[0].guard is None
        is_noop |= isinstance(node, plans.Let) and not node.values and not node.tests
        stands_for[number] = plans.successors(node)[0] if is_noop else seen.setdefault(_key(node), number)
    nodes = [_redirected(node, final) for node in nodes]
    return renumbered(replace(plan, nodes=tuple(nodes)), final(0))


def _key(node: Node) -> object:
    """Conditions compare by identity, so their text stands in."""
    if isinstance(node, plans.Branch):
        return tuple([(case.guard and case.guard.span.text, case.next, case.binds) for case in node.cases])
    if isinstance(node, plans.Let):
        return node.values, tuple([(var, test.span.text) for var, test in node.tests]), node.next
    return node


def signature(plan: PlanGraph) -> object:
    """Equal for minimized plans that read alike."""
    return tuple(map(_key, plan.nodes))


def _search(plan: PlanGraph, start: int = 0) -> DepthFirst[int]:
    return depth_first([start], lambda number: plans.successors(plan.nodes[number]))


def renumbered(plan: PlanGraph, start: int = 0) -> PlanGraph:
    numbers = {old: new for new, old in enumerate(_search(plan, start).preorder)}
    return replace(plan, nodes=tuple([_redirected(plan.nodes[old], numbers.__getitem__) for old in numbers]))


def allocate_registers(plan: PlanGraph, hints: Mapping[Var, str], others: Callable[[Var], list[str]]) -> dict[Var, Var]:
    """Names each register after its hint. Two share a name unless one is written while the other is still needed.

    All registers of a hint then take their nth `others`, for the n that tells most apart. Numbers are the last resort.
    """
    live = live_registers(plan)
    interferes: dict[Var, set[Var]] = {var: set() for var in hints}
    for number, node in enumerate(plan.nodes):
        writes = [(arm.binds, arm.next) for arm in node.arms] if isinstance(node, plans.Wait | plans.Sense) else []
        if isinstance(node, plans.Branch):
            writes = [(case.binds, case.next) for case in node.cases]
        if isinstance(node, plans.Let):
            writes = [(tuple([var for var, _ in (*node.values, *node.tests)]), node.next)]
        # A pattern also reads registers, and one that it binds cannot be among them.
        read = () if isinstance(node, plans.Let) else live[number]
        for written, target in writes:
            together = {*written, *live[target], *read, *(outputs(node) if isinstance(node, plans.Sense) else ())}
            for var in [var for var in written if var in hints]:
                for other in together.intersection(hints) - {var}:
                    interferes[var].add(other)
                    interferes[other].add(var)

    def clashes(named: dict[Var, str]) -> int:
        return sum(named.get(other) == name for var, name in named.items() for other in interferes[var])

    groups: dict[str, dict[Var, str]] = {}
    for var, hint in hints.items():
        groups.setdefault(hint, {})[var] = hint
    chosen = dict(hints)
    for group in filter(clashes, groups.values()):
        namings = [dict(zip(group, nth, strict=True)) for nth in zip(*map(others, group), strict=True)]
        chosen |= min([group, *namings], key=clashes)
    names: dict[Var, Var] = {}
    for var, hint in chosen.items():
        taken = {names[other] for other in interferes[var] if other in names}
        names[var] = next(name for n in count(1) if (name := Var(f"{hint}{n if n > 1 else ''}")) not in taken)
    return names
