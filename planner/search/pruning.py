"""Keeps a task out of bad states, by regressing them into the conditions of its operators.

The new task has just those runs of the old one in which the agent never risks a step into a bad state, if it starts
outside them. The relaxation then sees what must be avoided, which it cannot see in a test of each state.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from planner.search.conditions import NEVER, Condition, all_of, assuming, negate, polarities, union
from planner.search.mutexes import Mutexes
from planner.search.task import Operator, Task

_FEW_FACTS = 3


def _risks(operator: Operator, bad: Sequence[tuple[Condition, int, int]]) -> Iterator[Condition]:
    """The conditions under which it may enter a bad state."""
    for outcome in operator.outcomes:
        for condition, true, false in bad:
            if outcome.adds & true or outcome.deletes & false:
                yield all_of([outcome.condition, outcome.regress(condition)])


def avoiding(task: Task, bad: Sequence[Condition]) -> Task:
    signed = [(condition, *polarities(condition)) for condition in bad]
    operators = []
    for operator in task.operators:
        safe = [negate(assuming(operator.condition, risk)) for risk in _risks(operator, signed)]
        operators.append(operator._replace(condition=all_of([operator.condition, *safe])))
    return Task(task.initial, operators)


def avoiding_where_simple(task: Task, dead_end: Condition, mutexes: Mutexes) -> Task:
    """Leaves out each condition that would read more than a few facts, so some steps into the dead end remain."""
    signed, operators = [(dead_end, *polarities(dead_end))], []
    for operator in task.operators:
        known = mutexes.implied(operator.condition)
        risks = [assuming(known, risk) for risk in _risks(operator, signed)]
        safe = [negate(risk) for risk in risks if union(polarities(risk)).bit_count() <= _FEW_FACTS]
        operators.append(operator._replace(condition=NEVER if known is NEVER else all_of([operator.condition, *safe])))
    return Task(task.initial, operators)
