"""That an end stays in reach (`AG EF end`) in a graph with relations, by weakest preconditions.

For each location it builds a formula for some of the states from which some replies lead to an end, by one more
iteration of the loops in each sweep. A head is settled once an invariant shows that its formula holds of all its
reachable states. The caller rules out dead ends, and places where the graph lacks a run. True is then a proof, and
False says nothing.
"""

from __future__ import annotations

from collections.abc import Callable

from planner.model.logic.formulas import Guard, Substitution, all_of, any_of, both, negate, unless, walk
from planner.model.logic.quantifiers import exists
from planner.symbolic.cfa.graph import Edge, Graph, Location
from planner.symbolic.checking.block_encoding import Marks
from planner.symbolic.solver.budget import Budget

_IDLE_SWEEPS = 3
_MAX_SIZE = 500  # of the formulas that go round again: one substitution in larger ones can outlast any deadline


def can_always_end(graph: Graph, is_unreachable: Callable[[Marks], bool], budget: Budget) -> bool:
    ending: dict[Location, Guard] = dict.fromkeys(_plainly_ending(graph), True)
    unsettled, idle = [head for head in graph.heads if head not in ending], 0
    while unsettled and idle < _IDLE_SWEEPS and _size([ending.get(head, False) for head in unsettled]) <= _MAX_SIZE:
        for location in reversed(graph.locations):
            if ending.get(location) is not True:
                budget.check()  # with wide rows, each sweep can take many times as long as the last
                ending[location] = _before(location, ending)
        settled = [head for head in unsettled if is_unreachable({head: negate(ending[head])})]
        ending |= dict.fromkeys(settled, True)
        unsettled, idle = [head for head in unsettled if head not in settled], 0 if settled else idle + 1
    return not unsettled


def _size(guards: list[Guard]) -> int:
    return sum(1 for _ in walk(guards))


def _plainly_ending(graph: Graph) -> set[Location]:
    """The locations that have an unconditional way to an end. Finding these first spares the large formulas."""
    found: set[Location] = set()
    while new := [at for at in graph.locations if at not in found and _leads_into(at, found)]:
        found.update(new)
    return found


def _leads_into(location: Location, goals: set[Location]) -> bool:
    """Whether each edge leads there, or one that can always be taken. With no edge open, a run has ended or is dead."""
    inward = [edge for edge in location.edges if edge.target in goals]
    return len(inward) == len(location.edges) or any(_through(edge, True) is True for edge in inward)


def _before(location: Location, ending: dict[Location, Guard]) -> Guard:
    """It must hold however the location's tests choose."""
    if all(ending.get(edge.target) is True for edge in location.edges):
        return True
    ways = any_of([location.end, location.dead, *[_through(e, ending.get(e.target, False)) for e in location.edges]])
    if not location.axioms and not location.havocs:
        return ways
    return negate(exists([*location.axioms, *location.havocs], unless(all_of(location.axioms.values()), ways)))


def _through(edge: Edge, after: Guard) -> Guard:
    taken = both(edge.guard, all_of(edge.defined.values()))
    return exists([*edge.picks, *edge.defined], both(taken, Substitution(edge.assign).guard(after)))
