"""Solves a task whose states are all known, by a nested fixpoint: the greatest set within which an end is in reach.

With `strong`, an end must be reached whatever the outcomes. Otherwise it must stay reachable (strong cyclic planning).
The result is exact: a state is winning just if it has such a plan.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from planner.model.graphs import reachable
from planner.search.conditions import Condition, holds
from planner.search.controller import Controller, unfold
from planner.search.state_space import StateSpace
from planner.search.task import Operator, Outcome


class _Move(NamedTuple):
    operator: Operator
    results: list[tuple[Outcome, int]]


_Place = tuple[int, int | None]
"""A state and, while it is on the way to a witness, how far along that way it is."""


class Attractor:
    """In a state with a bit of `acyclic`, which no run meets twice, it takes the first operator that wins.

    In any other it takes the first that brings an end nearer.
    """

    def __init__(self, space: StateSpace, strong: bool, acyclic: int) -> None:
        assert space.is_complete
        self.initial, self.strong, self.acyclic = space.task.initial, strong, acyclic
        self.moves = {
            state: [_Move(operator, operator.results(state)) for operator in space.task.applicable(state)]
            for state in space.edges
        }
        while True:
            self.distance = self._distances()
            if len(self.distance) == len(self.moves):
                break
            self.moves = {state: list(filter(self._wins, self.moves[state])) for state in self.distance}

    @property
    def is_won(self) -> bool:
        return self.initial in self.distance

    def _wins(self, move: _Move) -> bool:
        return all(successor in self.distance for _, successor in move.results)

    def _distances(self) -> dict[int, int]:
        """From each state to an end, backwards and breadth first."""
        sources: dict[int, list[tuple[int, list[int]]]] = {}
        distance = {}
        for state, moves in self.moves.items():
            for move in moves:
                missing = [len(move.results) if self.strong else 1]
                for _, successor in move.results:
                    sources.setdefault(successor, []).append((state, missing))
                if not move.operator.outcomes:
                    distance[state] = 0
        queue = list(distance)
        for reached in queue:
            for state, missing in sources.get(reached, ()):
                missing[0] -= 1
                if not missing[0] and state not in distance:
                    distance[state] = distance[reached] + 1
                    queue.append(state)
        return distance

    def _choice(self, state: int) -> _Move:
        def progresses(move: _Move) -> bool:
            nearer = [self.distance[successor] < self.distance[state] for _, successor in move.results]
            return all(nearer) if self.strong else any(nearer) or not nearer

        return next(move for move in self.moves[state] if state & self.acyclic or progresses(move))

    def _way(self, start: int, wish: Condition) -> list[tuple[_Move, Outcome, int]] | None:
        """A shortest run of winning moves to a state with the wish."""
        ways: dict[int, list[tuple[_Move, Outcome, int]]] = {start: []}
        queue = [start]
        for state in queue:
            if holds(wish, state):
                return ways[state]
            for move in self.moves[state]:
                for outcome, successor in move.results:
                    if successor not in ways:
                        ways[successor] = [*ways[state], (move, outcome, successor)]
                        queue.append(successor)
        return None

    def can_show(self, wish: Condition) -> bool:
        """Whether some plan has a run through a state with the wish."""
        return self._way(self.initial, wish) is not None

    def controller(self, wishes: Sequence[Condition] = ()) -> Controller:
        """It first steers towards each wish that it would otherwise miss, as far as one run can."""
        met = reachable([self.initial], lambda state: [successor for _, successor in self._choice(state).results])
        way: list[tuple[_Move, Outcome, int]] = []
        for wish in wishes:
            if not any(holds(wish, state) for state in met):
                way += self._way(way[-1][2] if way else self.initial, wish) or []

        def decide(place: _Place) -> tuple[Operator, list[tuple[Outcome, _Place]]]:
            state, step = place
            if step is None or step == len(way):
                move = self._choice(state)
                return move.operator, [(outcome, (successor, None)) for outcome, successor in move.results]
            move, hoped, _ = way[step]
            return move.operator, [(each, (to, step + 1 if each is hoped else None)) for each, to in move.results]

        start: _Place = self.initial, 0
        return unfold(start, decide)
