"""A loss that needs no game: a run that breaks a property, on which the agent has just one option at each point.

Every plan has such a run. So if an exact graph has one, no plan is valid.
"""

from __future__ import annotations

from itertools import accumulate

from planner.model.ast.theory import Query
from planner.model.logic.formulas import Guard, all_of, any_of, either, negate
from planner.prover.game.regression import Regression
from planner.symbolic.cfa.graph import Edge, Graph, Location, Option
from planner.symbolic.checking.reachability import Reachability
from planner.symbolic.solver.budget import Budget


def has_forced_loss(graph: Graph, query: Query, budget: Budget) -> bool:
    rules = Regression(query, budget, False, {})
    alone = {option: guard for at in graph.locations for option, guard in _alone(at).items()}
    of_edge: dict[Edge, Guard] = {edge: guard for option, guard in alone.items() for edge in option.edges}
    forced = graph.restricted(of_edge.__getitem__)
    marks = {}
    for at in graph.locations[1:]:
        ends_badly = [all_of([o.guard, alone[o], negate(rules.goal(at))]) for o in at.options if o.kind == "end"]
        marks[forced.locations[at.index]] = any_of([negate(rules.safe(at)), at.dead, *ends_badly])
    return Reachability(forced, marks.values(), budget).find(marks, budget) is not None


def _alone(location: Location) -> dict[Option, Guard]:
    """For each option, that no other is open."""
    guards = [option.guard for option in location.options]
    before, after = (list(accumulate([False, *each], either)) for each in (guards, guards[::-1]))
    return {o: negate(either(before[n], after[len(guards) - n - 1])) for n, o in enumerate(location.options)}
