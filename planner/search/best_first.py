"""Lazy greedy best-first search, with the FF heuristic, preferred operators and novelty.

A successor is filed under its parent's estimate, and gets its own only when it is taken out. One queue has all
successors, and another those that the parent's relaxed plan uses. Among equal estimates, a state comes first if it has
a fact that no earlier state with that estimate had.

It leaves out only states with no relaxed plan, so if it ends without a run there is none. A run may be a long one.
"""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from planner.search.conditions import Condition, holds
from planner.search.relaxation import Relaxation
from planner.search.state_graph import Effort, path_to
from planner.search.task import Operator, Parents, Run, Task, states_along

_BOOST = 1000  # the turns that the preferred queue gets after each progress
_FEW_STATES = 60
_BASE_COST, _RULES_PER_UNIT = 8, 50  # of the effort for one state

Allows = Callable[[int, Operator], bool]


class BestFirst:
    """`parents` has the states that the last search met."""

    def __init__(self, task: Task, relaxation: Relaxation, effort: Effort, allows: Allows = lambda *_: True) -> None:
        self.task, self.relaxation, self.effort, self.allows = task, relaxation, effort, allows
        self.parents: Parents = {}

    def run(self, start: int, is_goal: Callable[[int], bool], towards: Condition | None = None) -> Run | None:
        """With literals to head `towards`, it tries only a few states, and None shows nothing."""
        self.parents = {start: None}
        frontier = _Frontier()
        state: int | None = start
        while state is not None and (towards is None or len(self.parents) <= _FEW_STATES):
            if is_goal(state):
                return self._shortened(start, path_to(state, self.parents), is_goal)
            self.effort.spend(_BASE_COST + self.relaxation.size // _RULES_PER_UNIT)
            if (relaxed := self.relaxation.plan(state, towards)) is not None:
                frontier.add(state, self._in_order(state), relaxed)
            state = self._next(frontier)
        return None

    def _in_order(self, state: int) -> list[int]:
        """The enabled transitions. The uncertain ones that the last step has opened come first.

        So a run hears one answer before it asks the next question, and a plan need not cover every order of answers.
        """
        transitions, parent = self.task.transitions, self.parents[state]

        def is_new_and_uncertain(number: int) -> bool:
            condition, operator, _ = transitions[number]
            return len(operator.outcomes) > 1 and parent is not None and not holds(condition, parent[0])

        return sorted(self.task.enabled(state), key=is_new_and_uncertain, reverse=True)

    def _next(self, frontier: _Frontier) -> int | None:
        while entry := frontier.pop():
            parent, transition = entry[0], self.task.transitions[entry[1]]
            state = transition.outcome.after(parent)
            if state not in self.parents and self.allows(parent, transition.operator):
                self.parents[state] = parent, transition
                return state
        return None

    def _shortened(self, start: int, run: Run, is_goal: Callable[[int], bool]) -> Run:
        """Action elimination: drops a step, with all that it made possible, if the rest still reaches the goal."""
        states, place = list(states_along(start, run)), 0
        while place < len(run):
            self.effort.check()
            state, rest = states[place], []
            for transition in run[place + 1 :]:
                if holds(transition.condition, state) and self.allows(state, transition.operator):
                    state = transition.outcome.after(state)
                    rest.append(transition)
            if is_goal(state):
                run[place:], states[place:] = rest, states_along(states[place], rest)
            else:
                place += 1
        return run


class _Frontier:
    def __init__(self) -> None:
        self._queues: tuple[list[tuple[int, int, int, int, int]], ...] = ([], [])  # the preferred one first
        self._turns = [0, 0]
        self._facts: dict[int, int] = {}  # by estimate, all that its states have had
        self._order = count()

    def add(self, state: int, enabled: list[int], relaxed: set[int]) -> None:
        estimate = len(relaxed)
        if estimate < min(self._facts, default=0):
            self._turns[0] -= _BOOST
        seen = self._facts.get(estimate, 0)
        self._facts[estimate] = seen | state
        is_stale = not state & ~seen
        for number in enabled:
            entry = is_stale, estimate, next(self._order), state, number
            heappush(self._queues[1], entry)
            if number in relaxed:
                heappush(self._queues[0], entry)

    def pop(self) -> tuple[int, int] | None:
        """A state and the number of a transition from it."""
        if not self._queues[1]:
            return None
        which = 0 if self._queues[0] and self._turns[0] <= self._turns[1] else 1
        self._turns[which] += 1
        return heappop(self._queues[which])[-2:]
