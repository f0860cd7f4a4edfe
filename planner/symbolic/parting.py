"""Continuations that cannot be open together go separate ways. Kept in one location, a loop would pile them up."""

from __future__ import annotations

from planner.model.continuations import Threads
from planner.model.formulas import Guard, assuming, conjuncts, negate
from planner.model.terms import Struct

_MAX_THREADS = 16


def parting(threads: Threads) -> list[tuple[Guard, Threads]]:
    """A test and its opposite, each with the fewer continuations that it leaves; or nothing, if no test does that."""
    if not 1 < len(threads) <= _MAX_THREADS:
        return []
    needs = {goal: set(conjuncts(guard)) for goal, guard in threads.items()}
    for denial in [part for guard in threads.values() for part in conjuncts(guard) if part.op == "not"]:
        test = denial.parts[0]
        passing = [goal for goal, parts in needs.items() if test in parts or parts.issuperset(conjuncts(test))]
        if passing:
            failing = [goal for goal, parts in needs.items() if denial in parts]
            return [_case(threads, test, failing), _case(threads, negate(test), passing)]
    return []


def _case(threads: Threads, test: Guard, closed: list[Struct]) -> tuple[Guard, Threads]:
    given = assuming(test)
    kept = {goal: given.guard(guard) for goal, guard in threads.items() if goal not in closed}
    return test, {goal: guard for goal, guard in kept.items() if guard is not False}
