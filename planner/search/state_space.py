"""The states of a task, with no reduction.

Each state in it is reachable, by a shortest run. If it `is_complete` it has every reachable state, and so decides every
question. Otherwise a run that it gives is still a real one, and the lack of one shows nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from planner.search.conditions import Condition, Index, holds
from planner.search.state_graph import Effort, StateGraph
from planner.search.task import Run, Task, Transition


class StateSpace(StateGraph[int, Transition]):
    def __init__(self, task: Task, effort: Effort) -> None:
        costs = [1 + len(transition.outcome.effects) // 4 for transition in task.transitions]

        def successors(state: int) -> list[tuple[Transition, int]]:
            enabled = task.enabled(state)
            effort.spend(1 + sum([costs[number] for number in enabled]))
            return task.successors(state, enabled)

        super().__init__(task.initial, successors)
        self.task, self._check = task, effort.check
        self.search()

    def find(self, targets: Sequence[Condition]) -> tuple[Run, int] | None:
        """A shortest run to any of the targets, and which that is."""
        index = Index(targets, self.task.initial)
        for state in self.parents if targets else ():
            self._check()
            if found := index.holding(state):
                return self.path_to(state), found[0]
        return None

    def lasso(self) -> tuple[Run, Run] | None:
        """A run to a state, and one from there back to it."""
        return next(((self.path_to(state), cycle) for state, cycle in self.lassos()), None)

    def trap(self) -> Run | None:
        """A run to a state from which no run ends."""
        ends = self.task.ends
        free = self.reaching([state for state in self.parents if state not in self.edges or holds(ends, state)])
        return next((self.path_to(state) for state in self.parents if state not in free), None)
