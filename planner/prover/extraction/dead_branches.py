"""Dead-branch elimination: drops each case of a plan that no run takes.

Short runs show most cases to be taken. In a loop, the others are dropped where a simple invariant excludes them.
"""

from __future__ import annotations

from dataclasses import replace

from planner.model.logic.formulas import any_of, both, either
from planner.model.plans import graph as plans
from planner.prover.extraction.minimize import minimize
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.cfa.graph import Graph
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.checking.reachability import Reachability
from planner.symbolic.solver.budget import Budget

_ROUNDS, _ROWS = 5, 2
Case = tuple[int, int]
"""The numbers of a branch and of the node that it may lead to."""


def without_dead_branches(problem: Problem, plan: plans.PlanGraph, budget: Budget) -> plans.PlanGraph:
    """The result is only a candidate, since the graph may lack some runs."""
    nodes = list(plan.nodes)
    branches = {n: node for n, node in enumerate(plan.nodes) if isinstance(node, plans.Branch) and node.cases[1:]}
    if not branches:
        return plan
    for number, node in branches.items():
        nodes[number] = branches[number] = _with_own_targets(node, nodes)
    query = replace(problem.query, properties=problem.query.properties[:1])  # its slice has all that a guard reads
    problem = replace(problem, query=query, plan=plans.PlanGraph(tuple(nodes)))
    graph = explore(problem, budget, relational=True)
    cases = [(number, case.next) for number, node in branches.items() for case in node.cases]
    dead = _excluded(problem, graph, cases, budget) if graph.heads else _untaken(graph, cases, budget)
    for number, node in branches.items():
        nodes[number] = plans.Branch(tuple([c for c in node.cases if (number, c.next) not in dead]) or node.cases)
    return minimize(plans.PlanGraph(tuple(nodes))) if dead else plan


def _with_own_targets(branch: plans.Branch, nodes: list[plans.Node]) -> plans.Branch:
    """An edge tells only where it leads, so a case that shares its target gets an idle node, added to `nodes`."""
    cases: dict[int, plans.Case] = {}
    for case in branch.cases:
        if case.next in cases:
            nodes.append(plans.Let((), (), case.next))
        target = len(nodes) - 1 if case.next in cases else case.next
        cases[target] = replace(case, next=target)
    return plans.Branch(tuple(cases.values()))


def _marks(graph: Graph) -> dict[Case, Marks]:
    """The states in which each case is taken."""
    found: dict[Case, Marks] = {}
    for edge in graph.edges:
        if (source := edge.source.state.cursor) and (target := edge.target.state.cursor):
            marks = found.get(case := (source.node, target.node), {})
            found[case] = {**marks, edge.source: either(marks.get(edge.source, False), edge.guard)}
    return found


def _untaken(graph: Graph, cases: list[Case], budget: Budget) -> list[Case]:
    """Those that no run takes within a few rounds."""
    reach, marks = Reachability(graph, (), budget), _marks(graph)
    blocks = reach.encoding.blocks
    ways = {c: any_of([both(reach.at[e], block.meets(marks.get(c, {}))) for e, block in blocks.items()]) for c in cases}
    for rounds in range(_ROUNDS + 1 if graph.heads else 1):
        reach.unroll(rounds)
        cases = [case for case in cases if reach.solver.check(reach.text(ways[case], rounds)) is None]
    return cases


def _excluded(problem: Problem, graph: Graph, cases: list[Case], budget: Budget) -> list[Case]:
    """Those that no run of any length takes."""
    from planner.symbolic.invariants.candidates import candidates_at_heads
    from planner.symbolic.invariants.houdini import Houdini
    from planner.symbolic.invariants.small_states import SmallStates
    from planner.symbolic.invariants.transition_system import TransitionSystem

    system, marks = TransitionSystem(graph, ()), _marks(graph)
    cases = _untaken(SmallStates(graph, system.relevant, _ROWS).instance() if graph.relations else graph, cases, budget)
    houdini = Houdini(system, budget)
    if cases:
        _, candidates = candidates_at_heads(system, (), problem.plan)
        houdini.extend({head: found.up_to(0, ()) for head, found in candidates.items()}, False, False)
    return [case for case in cases if houdini.support(marks.get(case, {})) is not None]
