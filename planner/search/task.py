"""A finite task: STRIPS with conditional effects and uncertain outcomes, also known as FOND planning.

The agent picks an operator whose condition holds, and the other side picks one of its outcomes whose condition holds.
An operator with no outcomes ends the run. Labels are for whoever made the task: the search only compares them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from planner.search.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    Index,
    all_of,
    any_of,
    bits,
    holds,
    negate,
    polarities,
    support,
    union,
)


class Effect(NamedTuple):
    condition: Condition
    add: int
    delete: int


class Outcome:
    """All effects read the state before. Where one adds a bit and another deletes it, it is added."""

    __slots__ = ("adds", "condition", "deletes", "effects", "label")

    def __init__(self, label: Any, condition: Condition, effects: Sequence[Effect]) -> None:
        self.label, self.condition, self.effects = label, condition, effects
        self.adds = union([effect.add for effect in effects])
        self.deletes = union([effect.delete for effect in effects])

    def after(self, state: int) -> int:
        added = deleted = 0
        for condition, add, delete in self.effects:
            if condition is ALWAYS or holds(condition, state):
                added |= add
                deleted |= delete
        return state & ~deleted | added

    def regress(self, condition: Condition) -> Condition:
        """What must hold before, for the condition to hold after."""
        written = self.adds | self.deletes
        parts = [Condition(condition.true & ~written, condition.false & ~written)]
        parts += [self._sets(1 << bit) for bit in bits(condition.true & written)]
        parts += [negate(self._sets(1 << bit)) for bit in bits(condition.false & written)]
        return all_of([*parts, *[any_of(map(self.regress, clause)) for clause in condition.clauses]])

    def _sets(self, bit: int) -> Condition:
        kept = all_of([Condition(bit), *[negate(effect.condition) for effect in self.effects if effect.delete & bit]])
        return any_of([kept, *[effect.condition for effect in self.effects if effect.add & bit]])

    def support(self, wanted: int, state: int) -> int:
        """The bits of a state that fix the `wanted` bits of the next."""
        needed = written = 0
        for condition, add, delete in self.effects:
            if (add | delete) & wanted:
                needed |= support(condition, state)
                written |= add | delete if holds(condition, state) else 0
        return needed | wanted & ~written


class Operator(NamedTuple):
    label: Any
    condition: Condition
    outcomes: tuple[Outcome, ...]

    def results(self, state: int) -> list[tuple[Outcome, int]]:
        return [(outcome, outcome.after(state)) for outcome in self.outcomes if holds(outcome.condition, state)]


class Transition(NamedTuple):
    """An outcome as an operator of its own, as if the agent could pick it: the all-outcomes determinization."""

    condition: Condition
    operator: Operator
    outcome: Outcome


class Task:
    """The operators are in order of preference."""

    def __init__(self, initial: int, operators: Sequence[Operator]) -> None:
        self.initial = initial
        self.operators = [operator for operator in operators if operator.condition is not NEVER]

    @cached_property
    def transitions(self) -> list[Transition]:
        return [
            Transition(condition, operator, outcome)
            for operator in self.operators
            for outcome in operator.outcomes
            if (condition := all_of([operator.condition, outcome.condition])) is not NEVER
        ]

    @cached_property
    def facts(self) -> int:
        """All that are ever true, or that a transition reads."""
        effects = [effect for transition in self.transitions for effect in transition.outcome.effects]
        read = [mask for each in (*self.transitions, *effects) for mask in polarities(each[0])]
        return union([self.initial, *read, *[effect.add | effect.delete for effect in effects]])

    @cached_property
    def ends(self) -> Condition:
        return any_of([operator.condition for operator in self.operators if not operator.outcomes])

    @cached_property
    def enabled(self) -> Callable[[int], list[int]]:
        """The numbers of the transitions that a state allows."""
        return Index([transition.condition for transition in self.transitions], self.initial).holding

    def successors(self, state: int, numbers: list[int]) -> list[tuple[Transition, int]]:
        transitions = self.transitions
        return [(transition := transitions[number], transition.outcome.after(state)) for number in numbers]

    @cached_property
    def _operator_index(self) -> Index:
        return Index([operator.condition for operator in self.operators], self.initial)

    def applicable(self, state: int) -> list[Operator]:
        return [self.operators[number] for number in self._operator_index.holding(state)]


Run = list[Transition]
Parents = dict[int, tuple[int, Transition] | None]
"""For each state that a search has met, the state that it came from and how."""


def states_along(state: int, run: Run) -> Iterator[int]:
    """The first state too."""
    yield state
    for transition in run:
        state = transition.outcome.after(state)
        yield state
