"""Dead-branch elimination: drops each case of a plan that no run takes, whatever state the round before starts in."""

from __future__ import annotations

from dataclasses import replace
from itertools import starmap

from planner.model.logic.formulas import Guard, any_of, both
from planner.model.plans import graph as plans
from planner.prover.extraction.minimize import minimize
from planner.symbolic.cfa.builder import KeepsFacts, Problem, explore
from planner.symbolic.cfa.graph import Location
from planner.symbolic.checking.reachability import Reachability
from planner.symbolic.solver.budget import Budget


def without_dead_branches(problem: Problem, plan: plans.PlanGraph, budget: Budget) -> plans.PlanGraph:
    """The result is only a candidate, since the graph may lack some runs."""
    if not any(isinstance(node, plans.Branch) and len(node.cases) > 1 for node in plan.nodes):
        return plan
    problem = replace(problem, plan=plan, merges_receptions=True)
    try:
        graph = explore(problem, budget, relational=True, may_keep_facts=False)
    except KeepsFacts:  # which facts there may be is known only from an invariant
        return plan
    reach, solver = Reachability(graph, (), budget), budget.z3.solver(budget)
    blocks = reach.encoding.blocks
    ways: dict[tuple[int, int], dict[Location, list[Guard]]] = {}
    for entry, block in blocks.items():
        for edge, takes in block.takes.items():
            if (source := edge.source.state.cursor) and (target := edge.target.state.cursor):
                ways.setdefault((source.node, target.node), {}).setdefault(entry, []).append(takes)

    def is_taken(entry: Location, guards: list[Guard]) -> bool:
        """The block before a loop's head tells the types of the values that have just come."""
        arrives = entry is graph.start or any_of([block.arrives.get(entry, False) for block in blocks.values()])
        before = reach.text(both(graph.entry_edge.guard, arrives), 0)
        return solver.check(before, reach.text(any_of(guards), 1)) is not None

    def pruned(number: int, node: plans.Branch) -> plans.Branch:
        taken = [case for case in node.cases if any(starmap(is_taken, ways.get((number, case.next), {}).items()))]
        return plans.Branch(tuple(taken)) if taken else node

    nodes = [pruned(n, node) if isinstance(node, plans.Branch) else node for n, node in enumerate(plan.nodes)]
    return minimize(plans.PlanGraph(tuple(nodes)))
