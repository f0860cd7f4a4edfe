"""What a solver is told of uninterpreted functions: ground instances of their axioms, and Ackermann's reduction.

All that is added is true of the functions' intended meaning, so it changes no formula's truth under that meaning.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from math import inf

from planner.model.logic.formulas import (
    Formula,
    Guard,
    Sum,
    Symbol,
    Value,
    all_of,
    both,
    either,
    equal,
    negate,
    same_value,
    symbols,
    walk,
)
from planner.model.logic.functions import IF, Function, FunctionCall, Selector, calls_in
from planner.model.logic.places import Total, Witness
from planner.model.logic.quantifiers import Bound

_ROUNDS = 2  # an instance may read a list inside an item, which gives instances of its own
_MAX_CALLS = 400
LIST_SIZES = (1, 3, 12, 48)  # those with which a `realistic` model is looked for, in turn


def _ground_calls(values: Iterable[Value], seen: set[Formula]) -> list[FunctionCall]:
    calls = calls_in(values, seen)
    return [call for call in calls if not any(isinstance(symbol, Bound) for symbol in symbols([Sum.of(call)]))]


def _closure(values: Iterable[Value], says: Callable[[FunctionCall], Guard], most: float = inf) -> list[Guard]:
    """What is said of each call in the values, and of each call in that. Past `most` calls, it says False."""
    seen: set[Formula] = set()
    found: list[Guard] = []
    todo = _ground_calls(values, seen)
    while todo:
        if len(found) + len(todo) > most:
            return [False]
        found.append(says(todo.pop()))
        todo += _ground_calls(found[-1:], seen)
    return found


def axioms(values: Sequence[Value]) -> Guard:
    """For the calls in the values."""
    seen: set[Formula] = set()
    calls = new = _ground_calls(values, seen)
    instances: list[Guard] = []
    for _ in range(_ROUNDS):
        if len(calls) <= _MAX_CALLS:
            found = [instance for call in new for instance in call.function.instances(call, calls)]
            new = _ground_calls(found, seen)
            calls, instances = calls + new, instances + found
    return all_of([*instances, *_closure(map(Sum.of, calls), lambda call: call.function.facts(call))])


def realistic(calls: Iterable[FunctionCall], size: int) -> Guard:
    """In a model of this, the calls have their intended values. It has no list that is longer than `size`."""

    def says(call: FunctionCall) -> Guard:
        return both(call.function.realistic(call, size), call.function.facts(call))

    return all_of(_closure(map(Sum.of, calls), says, _MAX_CALLS))


def are_real_if_short(calls: Sequence[FunctionCall], guard: Guard) -> bool:
    """Whether each `realistic` model of the guard is real. Not so with joins, or with two codes for one list."""
    lists = {part for call in calls if isinstance(call.function, Selector) for part, _ in call.number(0).terms}
    compares = any(sum(symbol in lists for symbol, _ in part.sum.terms) > 1 for part in walk([guard]))
    return not compares and all(call.function.is_exact or isinstance(call.function, Witness | Total) for call in calls)


def congruence(calls: Sequence[FunctionCall]) -> Iterator[Guard]:
    """With these, each call can be replaced by a symbol of its own."""
    groups: dict[Function, list[FunctionCall]] = {}
    for call in calls:
        groups.setdefault(call.function, []).append(call)
    yield from map(IF.definition, groups.pop(IF, ()))
    for one, other in [pair for group in groups.values() for pair in combinations(group, 2)]:
        alike = all_of(map(same_value, one.arguments, other.arguments))
        yield either(negate(alike), equal(Sum.of(one), Sum.of(other)))


def calls_over(calls: Sequence[FunctionCall], live: Sequence[Symbol], counters: Sequence[Symbol]) -> list[FunctionCall]:
    """Those that read only live symbols, and for each sum over a list what is left of it from each counter on."""
    held = [call for call in calls if call.function is not IF and set(symbols([Sum.of(call)])).issubset(live)]
    places = {call.arguments[1]: None for call in calls if isinstance(call.function, Selector) and call.arguments[1:]}
    rests = [
        call.function.start(call, Sum.of(counter))
        for call in held
        for counter in counters
        if isinstance(call.function, Total) and counter in live and Sum.of(counter) in places
    ]
    return list(dict.fromkeys([*held, *[part for rest in rests for part in calls_in([rest])[:1]]]))
