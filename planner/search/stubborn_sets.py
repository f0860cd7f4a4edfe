"""Partial-order reduction by stubborn sets (Valmari; Wehrle and Helmert), to reach one target condition.

A stubborn set has a transition that each run to the target must take. With each enabled transition it has all that
interfere with it, and with each disabled one a set of which one must come first. So the first transition of the set
that a run takes is enabled, and can be moved to the front. A search that takes only those still reaches the target if
any run does, and by a run as short. No condition on cycles is needed.

Sets of transitions are bit masks, too.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from planner.search.conditions import Condition, bits, holds, polarities, union
from planner.search.task import Task

_Table = defaultdict[int, int]
"""For each fact, a set of transitions."""


def _of(table: _Table, facts: int) -> int:
    return union([table[fact] for fact in bits(facts)])


class StubbornSets:
    def __init__(self, task: Task) -> None:
        self._transitions = task.transitions
        self._adding, self._deleting, self._needing_true, self._needing_false = tables = [_Table(int) for _ in range(4)]
        for number, (condition, _, outcome) in enumerate(task.transitions):
            # Whichever way it changes, a fact that an effect's condition reads may change the result.
            either_way = union([mask for effect in outcome.effects for mask in polarities(effect.condition)])
            true, false = polarities(condition)
            reads = true | either_way, false | either_way
            for table, facts in zip(tables, (outcome.adds, outcome.deletes, *reads), strict=True):
                for fact in bits(facts):
                    table[fact] |= 1 << number
        self._interfering = cache(self._find_interfering)

    def _find_interfering(self, number: int) -> int:
        """Those that it may disable, and those whose order with it may matter to a state.

        One that only disables it can be left out: it is moved before that one, and never after.
        """
        outcome = self._transitions[number].outcome
        either_way = union([mask for effect in outcome.effects for mask in polarities(effect.condition)])
        disabled = _of(self._needing_true, outcome.deletes) | _of(self._needing_false, outcome.adds)
        return (
            disabled | _of(self._adding, outcome.deletes | either_way) | _of(self._deleting, outcome.adds | either_way)
        )

    def cone(self, facts: int, fixed: int) -> list[int]:
        """Ever larger sets: the transitions that write the facts, then also those that write what these need, …

        It does not grow through the `fixed` facts.
        """
        layers, near = [0], 0
        while (wider := near | _of(self._adding, facts) | _of(self._deleting, facts)) != near:
            needs = [self._transitions[number].condition for number in bits(wider & ~near)]
            facts = union([condition.true | condition.false for condition in needs]) & ~fixed
            layers.append(near := wider)
        return layers

    def _enabling(self, condition: Condition, state: int) -> list[int]:
        """For a condition that is false: sets of transitions, of each of which one must come before it is true."""
        found = [self._adding[fact] for fact in bits(condition.true & ~state)]
        found += [self._deleting[fact] for fact in bits(condition.false & state)]
        for clause in condition.clauses:
            if not any(holds(option, state) for option in clause):
                found.append(union([min(self._enabling(option, state), key=int.bit_count) for option in clause]))
        return found

    def reduced(self, state: int, enabled: list[int], target: Condition, cone: list[int]) -> list[int]:
        """Which of the enabled transitions to take. It begins as near as it can to the heart of the `cone`."""

        def distance(landmark: int) -> tuple[int, int]:
            return next((n for n, near in enumerate(cone) if not landmark & ~near), len(cone)), landmark.bit_count()

        left = every = union([1 << number for number in enabled])
        chosen = todo = min(self._enabling(target, state), key=distance)
        while todo and (left := left & ~chosen):
            number = todo.bit_length() - 1
            if every >> number & 1:
                more = self._interfering(number)
            else:
                choices = self._enabling(self._transitions[number].condition, state)
                more = min(choices, key=lambda choice: ((choice & left).bit_count(), (choice & ~chosen).bit_count()))
            todo = todo ^ 1 << number | more & ~chosen
            chosen |= more
        return [number for number in enabled if chosen >> number & 1]
