"""Pairs of facts that are never true together, by the h² analysis of Haslum and Geffner.

It computes a superset of the pairs that some reachable state has. So what it excludes is excluded in every reachable
state, and a pair that it allows may still be unreachable.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import starmap
from typing import NamedTuple

from planner.search.conditions import ALWAYS, NEVER, Condition, all_of, assuming, bits, union
from planner.search.task import Effect, Operator, Outcome, Task, Transition


class _Rule(NamedTuple):
    """One way for a fact to become true that was false."""

    fact: int
    needs: tuple[int, ...]
    absent: int  # what is false afterwards, unless it is added
    beside: list[tuple[int, int]]  # what the same step may add, each after the facts that it needs for that


class Mutexes:
    """That a fact of `signed` is false counts as a fact too, which finds more and costs more."""

    def __init__(self, task: Task, check: Callable[[], None], signed: int = 0) -> None:
        self._facts, self._signed, self._shift = task.facts, signed & task.facts, task.facts.bit_length()
        task = self._with_complements(task) if signed else task
        self._reached = task.initial
        self._with = dict.fromkeys(bits(task.initial), task.initial)
        rules = [rule for transition in task.transitions for rule in _rules(transition)]
        while sum(map(self._apply, rules)):
            check()

    def _complemented(self, condition: Condition) -> Condition:
        true, false, clauses = condition
        return Condition(
            true | (false & self._signed) << self._shift,
            false & self._facts | (true & self._signed) << self._shift,
            tuple([tuple(map(self._complemented, clause)) for clause in clauses]),
        )

    def _with_complements(self, task: Task) -> Task:
        """Where one step adds and deletes a fact, both it and its complement count as added, which only adds pairs."""

        def effect(condition: Condition, add: int, delete: int) -> Effect:
            added, deleted, _ = self._complemented(Condition(add, delete))
            return Effect(self._complemented(condition), added, deleted)

        operators = [
            Operator(None, self._complemented(condition), (Outcome(None, ALWAYS, [*starmap(effect, outcome.effects)]),))
            for condition, _, outcome in task.transitions
        ]
        return Task(self._complemented(Condition(task.initial, ~task.initial)).true, operators)

    def _compatible(self, facts: tuple[int, ...]) -> int | None:
        """The facts that may be true beside all of these. None if these cannot be true together."""
        common = self._reached
        for fact in facts:
            common &= self._with.get(fact, 0)
        return common if all(common >> fact & 1 for fact in facts) else None

    def _apply(self, rule: _Rule) -> bool:
        if (common := self._compatible(rule.needs)) is None:
            return False
        together = common & ~rule.absent | union([add for needs, add in rule.beside if not needs & ~common])
        if not (new := together & ~self._with.get(rule.fact, 0)):
            return False
        own, rows = 1 << rule.fact, self._with
        self._reached |= own
        rows[rule.fact] = rows.get(rule.fact, 0) | new
        for other in bits(new):
            rows[other] = rows.get(other, 0) | own
        return True

    def implied(self, condition: Condition) -> Condition:
        """The literals of each reachable state in which the condition holds. Its `false` is an endless mask."""
        if condition.true & ~self._facts:
            return NEVER
        condition = self._complemented(condition._replace(clauses=()))
        common = self._compatible(tuple(bits(condition.true)))
        return NEVER if common is None else Condition(condition.true, condition.false | ~common)

    def allow(self, condition: Condition, known: Condition = ALWAYS) -> bool:
        """False only if no reachable state has both the condition and the literals of `known`."""
        known = Condition(condition.true | known.true, condition.false | known.false)
        true, false, _ = implied = self.implied(known)
        if implied is NEVER or true & false:
            return False
        return all(any(self.allow(option, known) for option in clause) for clause in condition.clauses)


def _rules(transition: Transition) -> Iterator[_Rule]:
    effects = transition.outcome.effects
    for effect in effects:
        for fact in bits(effect.add):
            before = all_of([transition.condition, effect.condition, Condition(false=1 << fact)])
            if before is not NEVER:
                left = [(assuming(before, other.condition), other) for other in effects]
                deleted = union([other.delete for condition, other in left if condition is ALWAYS])
                beside = [(condition.true, other.add) for condition, other in left if condition is not NEVER]
                yield _Rule(fact, tuple(bits(before.true)), deleted | before.false, [(0, effect.add), *beside])
