"""Breadth-first search of a task's states, with no reduction.

Each state in it is reachable, by a shortest run. If it `is_complete` it has every reachable state, and so decides every
question. Otherwise a run that it gives is still a real one, and the lack of one shows nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from planner.model.graphs import depth_first, reachable
from planner.search.conditions import Condition, Index, holds
from planner.search.task import Effort, Exhausted, Parents, Run, Task, run_to


class StateSpace:
    """`edges` has the transitions and successors of each state that was expanded."""

    def __init__(self, task: Task, effort: Effort) -> None:
        self.task, self._check = task, effort.check
        self.parents: Parents = {task.initial: None}
        self.edges: dict[int, list[tuple[int, int]]] = {}
        with suppress(Exhausted):
            self._expand(effort)
        self.is_complete = len(self.edges) == len(self.parents)

    def _expand(self, effort: Effort) -> None:
        transitions, parents, queue = self.task.transitions, self.parents, [self.task.initial]
        costs = [1 + len(transition.outcome.effects) // 4 for transition in transitions]
        for state in queue:
            enabled = self.task.enabled(state)
            effort.spend(1 + sum([costs[number] for number in enabled]))
            edges = self.edges[state] = [(number, transitions[number].outcome.after(state)) for number in enabled]
            for number, successor in edges:
                if successor not in parents:
                    parents[successor] = state, transitions[number]
                    queue.append(successor)

    def _successors(self, state: int) -> list[int]:
        return [successor for _, successor in self.edges.get(state, ())]

    def find(self, targets: Sequence[Condition]) -> tuple[Run, int] | None:
        """A shortest run to any of the targets, and which that is."""
        index = Index(targets, self.task.initial)
        for state in self.parents if targets else ():
            self._check()
            if found := index.holding(state):
                return run_to(state, self.parents), found[0]
        return None

    def lasso(self) -> tuple[Run, Run] | None:
        """A run to a state, and one from there back to it."""
        closing = depth_first([self.task.initial], self._successors).back_edges
        if not closing:
            return None
        heads = {head for _, head in closing}
        head = next(state for state in self.parents if state in heads)
        parents: Parents = {head: None}
        for state in reachable([head], self._successors):
            for number, successor in self.edges.get(state, ()):
                if successor == head:
                    return run_to(head, self.parents), [*run_to(state, parents), self.task.transitions[number]]
                parents.setdefault(successor, (state, self.task.transitions[number]))
        raise AssertionError("the target of a back edge is on a cycle")

    def trap(self) -> Run | None:
        """A run to a state from which no run ends."""
        sources: dict[int, list[int]] = {}
        for state in self.edges:
            for successor in self._successors(state):
                sources.setdefault(successor, []).append(state)
        exits = [state for state in self.parents if state not in self.edges or holds(self.task.ends, state)]
        free = set(reachable(exits, lambda state: sources.get(state, ())))
        return next((run_to(state, self.parents) for state in self.parents if state not in free), None)
