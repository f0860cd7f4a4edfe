"""Projections of a task onto some of its facts, as in a pattern database.

A projection forgets what conditions ask of any other fact, so it has all the task's runs and perhaps more. A target
that it cannot reach is unreachable. One that it can reach may be so or not.
"""

from __future__ import annotations

from collections.abc import Iterator

from planner.search.conditions import ALWAYS, Condition, all_of, any_of, polarities, union
from planner.search.state_graph import Effort
from planner.search.state_space import StateSpace
from planner.search.task import Effect, Operator, Outcome, Task

_MAX_FACTS, _MAX_EFFORT = 40, 3000


def _weakened(condition: Condition, facts: int) -> Condition:
    clauses = [any_of([_weakened(option, facts) for option in clause]) for clause in condition.clauses]
    return all_of([Condition(condition.true & facts, condition.false & facts), *clauses])


def _projected(task: Task, facts: int) -> Task:
    """The conditions of the effects on these facts must read no others."""
    operators = []
    for condition, _, outcome in task.transitions:
        if (outcome.adds | outcome.deletes) & facts:
            effects = [Effect(when, add & facts, delete & facts) for when, add, delete in outcome.effects]
            operators.append(Operator(None, _weakened(condition, facts), (Outcome(None, ALWAYS, effects),)))
    return Task(task.initial & facts, operators)


def _patterns(task: Task, facts: int, asked: int) -> Iterator[int]:
    """Ever larger sets, each of which adds what is needed to change the last, and what is `asked` and changes too."""
    while facts.bit_count() <= _MAX_FACTS:
        read = needed = 0
        for condition, _, outcome in task.transitions:
            for effect in [effect for effect in outcome.effects if (effect.add | effect.delete) & facts]:
                read |= union(polarities(effect.condition))
                needed |= condition.true | condition.false | (outcome.adds | outcome.deletes) & asked
        if not read & ~facts:
            yield facts
            if not needed & ~facts:
                return
            facts |= needed
        facts |= read


def excludes(task: Task, target: Condition, heart: int, effort: Effort) -> bool:
    """Whether some projection around the facts of `heart` cannot reach the target."""
    for facts in _patterns(task, heart, union(polarities(target))):
        space = StateSpace(_projected(task, facts), Effort(_MAX_EFFORT, effort.check))
        effort.spend(len(space.edges) + len(task.transitions) // 10)
        if not space.is_complete:
            break
        if space.find([_weakened(target, facts)]) is None:
            return True
    return False
