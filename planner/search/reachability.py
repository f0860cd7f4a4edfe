"""Can a run reach a state in which some target holds? The methods are tried from the cheapest on.

A small state space is searched in full. In a large one each case of a target is a question of its own: mutexes or a
projection may exclude it; or else a breadth-first search with stubborn sets, and last a greedy one, may decide it.

A run that is given is one of the task. None is a proof that there is none. Without an answer, `Exhausted` is raised.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from planner.search import projection
from planner.search.best_first import BestFirst
from planner.search.conditions import ALWAYS, Condition, any_of, holds, polarities, split, union
from planner.search.mutexes import Mutexes
from planner.search.relaxation import Relaxation
from planner.search.state_graph import Effort, Exhausted, StateGraph
from planner.search.state_space import StateSpace
from planner.search.stubborn_sets import StubbornSets
from planner.search.task import Run, Task, Transition, states_along

_STUBBORN_SET_COST = 8


class Reachability:
    """Each search may spend as much as `effort` gives it."""

    def __init__(self, task: Task, effort: Callable[[], Effort]) -> None:
        self.task, self.effort = task, effort

    @cached_property
    def space(self) -> StateSpace:
        return StateSpace(self.task, self.effort())

    @cached_property
    def mutexes(self) -> Mutexes:
        return Mutexes(self.task, self.effort().check)

    @cached_property
    def _signed_mutexes(self) -> Mutexes:
        return Mutexes(self.task, self.effort().check, self.task.facts)

    @cached_property
    def _stubborn_sets(self) -> StubbornSets:
        return StubbornSets(self.task)

    def find(self, targets: Sequence[Condition]) -> tuple[Run, int] | None:
        """A run to one of the targets, and which that is."""
        if not targets:
            return None
        if (found := self.space.find(targets)) or self.space.is_complete:
            return found
        cases = [
            (number, case, union(polarities(option)))
            for number, target in enumerate(targets)
            for option, case in split(target)
            if self.mutexes.allow(case) and self._signed_mutexes.allow(case)
        ]
        effort = self.effort()
        try:
            while cases:
                number, case, heart = cases[0]
                is_excluded = projection.excludes(self.task, case, heart, effort)
                if not is_excluded and (run := self._reduced_search(case, heart, effort)) is not None:
                    return run, number
                del cases[0]
        except Exhausted:
            return self._greedy_search([(number, case) for number, case, _ in cases])
        return None

    def _reduced_search(self, target: Condition, heart: int, effort: Effort) -> Run | None:
        task, sets = self.task, self._stubborn_sets
        cone = sets.cone(heart, target.true & ~heart)

        def successors(state: int) -> list[tuple[Transition, int]]:
            taken = sets.reduced(state, task.enabled(state), target, cone)
            effort.spend(_STUBBORN_SET_COST + len(taken))
            return task.successors(state, taken)

        graph = StateGraph(task.initial, successors)
        if (found := graph.search(until=partial(holds, target))) is not None:
            return graph.path_to(found)
        if not graph.is_complete:
            raise Exhausted
        return None

    def _greedy_search(self, cases: list[tuple[int, Condition]]) -> tuple[Run, int] | None:
        task, target = self.task, any_of([case for _, case in cases])
        run = BestFirst(task, Relaxation(task, target), self.effort()).run(task.initial, partial(holds, target))
        if run is None:
            return None
        *_, last = states_along(task.initial, run)
        return run, next(number for number, case in cases if holds(case, last))

    def lasso(self) -> tuple[Run, Run] | None:
        """An endless run: a stem, and a cycle."""
        if not _may_cycle(self.task):
            return None
        if (found := self.space.lasso()) or self.space.is_complete:
            return found
        raise Exhausted

    def trap(self) -> Run | None:
        """A run to a state from which no run ends."""
        if (found := self.space.trap()) is not None or self.space.is_complete:
            return found
        raise Exhausted


def _may_cycle(task: Task) -> bool:
    """A transition is on no cycle if it surely changes a fact that nothing on a cycle changes back."""
    left = task.transitions
    while True:
        added = union([transition.outcome.adds for transition in left])
        deleted = union([transition.outcome.deletes for transition in left])
        undone = [
            transition
            for transition in left
            if not any(
                delete & transition.condition.true & ~added or add & transition.condition.false & ~deleted
                for condition, add, delete in transition.outcome.effects
                if condition is ALWAYS
            )
        ]
        if len(undone) == len(left):
            return bool(left)
        left = undone
