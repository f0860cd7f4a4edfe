"""Quantifiers and sums over the places of a list of unknown length, as terms without quantifiers.

"Some place passes the test" is written "the test passes at its *witness*": a function of all else that the test
reads (Hilbert's epsilon). A sum is a function too. Tests that differ only in constant parts share one function.

That is exact for the intended meaning. A solver learns it from ground instances, one for each place that its formula
reads, as in the decision procedure for the array property fragment (Bradley, Manna and Sipma).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    as_value,
    assuming,
    at_most,
    both,
    either,
    equal,
    negate,
    symbols,
    unless,
    walk,
)
from planner.model.logic.functions import IF, Function, FunctionCall, Selector, calls_in
from planner.model.logic.hash_consing import InternTable

ONE = Sum.of(1)
PLACE = "Place "  # the hint of a place, which it keeps when a quantifier binds it


def is_within(place: Sum, size: Sum) -> Guard:
    return both(at_most(ZERO, place), negate(at_most(size, place)))


class Place(Symbol):
    """A variable for all the places from 0 up to, but without, `size`."""

    __slots__ = ("size",)

    def __init__(self, index: int, size: Sum) -> None:
        super().__init__(index, "int", PLACE)
        self.size = size

    @property
    def exists(self) -> Guard:
        return is_within(Sum.of(self), self.size)


@cache
def _parameter(position: int, kind: str) -> Symbol:
    return Symbol(-1 - position, kind, "parameter")


_PLACE = _parameter(-1, "int")
_NAMED = -(10**7)  # below the indices of all other symbols


def _constant_parts(place: Place, values: Sequence[Value]) -> list[Symbol]:
    """The largest symbols and calls in the values that are the same at every place."""
    calls = [call for call in calls_in(values) if place not in symbols([Sum.of(call)])]
    names = {Symbol(_NAMED - n, "int", ""): call for n, call in enumerate(calls)}
    named = Substitution({call: Sum.of(name) for name, call in names.items()})
    left = {*symbols([named.value(value) for value in values])} - {place}
    held = {names.get(symbol, symbol) for symbol in left}
    return [part for part in walk(values) if isinstance(part, Symbol) and part in held]


class _Fold(Function):
    """A function of the parameters of `parts`, which are the size, a guard and perhaps more, over `_PLACE`."""

    def __init__(self, parts: tuple[Value, ...], parameters: Sequence[Symbol]) -> None:
        super().__init__()
        self._parts, self._parameters = parts, parameters
        reads = [call for call in calls_in(parts) if isinstance(call.function, Selector) and call.arguments[1:]]
        self._reads = [call for call in reads if (_PLACE, 1) in call.number(1).terms]

    @classmethod
    def over(cls, place: Place, *parts: Value) -> tuple[Function, list[Value]]:
        """The function, and the values of its parameters."""
        others = _constant_parts(place, [place.size, *parts])
        if any(symbol.kind == "relation" for symbol in others):
            raise Undecided("the items of a list are counted or added up by facts that a loop piles up")
        parameters = [_parameter(n, "bool" if symbol.kind == "bool" else "int") for n, symbol in enumerate(others)]
        general = Substitution(dict(zip([place, *others], map(as_value, [_PLACE, *parameters]), strict=True)))
        key = cls.__name__, tuple([general.value(part) for part in (place.size, *parts)])
        return _folds.get(key) or _folds.add(key, cls(key[1], parameters)), list(map(as_value, others))

    def _filling(self, call: FunctionCall, place: Sum) -> Substitution:
        return Substitution({_PLACE: place, **dict(zip(self._parameters, call.arguments, strict=False))})

    def _at(self, call: FunctionCall, place: Sum) -> tuple[Sum, Guard, Sum]:
        """The size, and the guard and the amount at a place."""
        size, guard, amount, *_ = map(self._filling(call, place).value, (*self._parts, ZERO))
        assert isinstance(size, Sum)
        assert not isinstance(guard, Sum)
        assert isinstance(amount, Sum)
        return size, guard, amount

    def _places(self, call: FunctionCall, others: Sequence[FunctionCall]) -> list[Sum]:
        """Those at which the parts would read what another call does, of any list of the same type."""
        first = self._filling(call, ZERO)
        found = [
            other.number(1).plus(first.sum(own.number(1)), -1)
            for own in self._reads
            for other in others
            if other.function is own.function
        ]
        return list(dict.fromkeys([ZERO, *found]))

    def _instance(self, call: FunctionCall, place: Sum) -> Guard:
        raise NotImplementedError

    def instances(self, call: FunctionCall, others: Sequence[FunctionCall]) -> Iterable[Guard]:
        return [self._instance(call, place) for place in self._places(call, others)]

    def realistic(self, call: FunctionCall, size: int) -> Guard:
        is_short = at_most(self._at(call, ZERO)[0], Sum.of(size))
        return all_of([is_short, *[self._instance(call, Sum.of(n)) for n in range(size)]])


_folds: InternTable[_Fold] = InternTable()


class Witness(_Fold):
    """The first place, from 0 on, at which the guard holds. With none, it is any other number at which it does."""

    def _instance(self, call: FunctionCall, place: Sum) -> Guard:
        passes, found = self._at(call, place)[1], Sum.of(call)
        is_first = either(negate(at_most(ZERO, place)), is_within(found, place.plus(ONE)))
        return either(negate(passes), both(self._at(call, found)[1], is_first))


class Total(_Fold):
    """The sum of the amounts where the guard holds, from the place in the last argument on."""

    def start(self, call: FunctionCall, place: Sum) -> Sum:
        return self(*call.arguments[:-1], place)

    def _may_fall(self, call: FunctionCall) -> Guard:
        """Whether some amount is negative."""
        return self._for_some(call, lambda amount: negate(at_most(ZERO, amount)))

    def _for_some(self, call: FunctionCall, test: Callable[[Sum], Guard]) -> Guard:
        place = Place(call.newest + 1, self._at(call, ZERO)[0])
        _, guard, amount = self._at(call, Sum.of(place))
        return for_some(place, all_of([place.exists, guard, test(amount)]))

    def facts(self, call: FunctionCall) -> Guard:
        value, start, (size, _, amount) = Sum.of(call), call.number(-1), self._at(call, Sum.of(_PLACE))
        is_past = at_most(size, start)
        found = [either(negate(is_past), equal(value, ZERO)), either(self._may_fall(call), at_most(ZERO, value))]
        found.append(either(self._for_some(call, lambda _: True), equal(value, ZERO)))
        if not amount.terms and amount.constant > 0:
            found.append(either(is_past, at_most(value, size.plus(start, -1).times(amount.constant))))
        return all_of(found)

    def instances(self, call: FunctionCall, others: Sequence[FunctionCall]) -> Iterable[Guard]:
        return super().instances(call, others) if call.number(-1) == ZERO else ()

    def realistic(self, call: FunctionCall, size: int) -> Guard:
        return call.number(-1) != ZERO or super().realistic(call, size)

    def _instance(self, call: FunctionCall, place: Sum) -> Guard:
        size, guard, amount = self._at(call, place)
        here, after = self.start(call, place), self.start(call, place.plus(ONE))
        step = equal(here, after.plus(IF(guard, amount, ZERO)))
        return either(
            negate(is_within(place, size)), both(step, either(self._may_fall(call), at_most(here, Sum.of(call))))
        )


def witness(place: Place, guard: Guard) -> Sum:
    _need_one_meaning(place, guard)
    function, arguments = Witness.over(place, guard)
    return function(*arguments)


def for_some(place: Place, guard: Guard) -> Guard:
    if place not in symbols([guard]):
        return guard
    rest = assuming(place.exists).guard(guard)
    if place not in symbols([rest]) and _needs(place, guard):
        return unless(rest, at_most(place.size, ZERO))
    return Substitution({place: witness(place, guard)}).guard(guard)


def summed(place: Place, guard: Guard, amount: Sum) -> tuple[Guard, Sum]:
    """The sum of the amounts at the places where the guard holds, as a guard and an amount without the place."""
    _need_one_meaning(place, guard, amount)
    if not _needs(place, guard):
        raise Undecided("`count` or `sum` joins the items of a list with other solutions by `or`; add two sums")
    outside, inside = _split(place, assuming(place.exists).guard(guard))
    if inside is True and not amount.terms:
        return outside, place.size.times(amount.constant)
    function, arguments = Total.over(place, inside, amount)
    return outside, function(*arguments, ZERO)


def _needs(place: Place, guard: Guard) -> bool:
    """Whether the guard holds only where the list has the place."""
    return assuming(negate(at_most(ZERO, Sum.of(place)))).guard(guard) is False


def _split(place: Place, guard: Guard) -> tuple[Guard, Guard]:
    """The conjuncts that do not hold the place, and those that do."""
    parts = list(all_conjuncts(guard))
    inside = [part for part in parts if place in symbols([part])]
    return all_of([part for part in parts if part not in inside]), all_of(inside)


def all_conjuncts(guard: Guard) -> Iterator[Guard]:
    if isinstance(guard, bool) or guard.op != "and":
        yield guard
    else:
        yield from (inner for part in guard.parts for inner in all_conjuncts(part))


def _need_one_meaning(place: Place, *parts: Value) -> None:
    """A symbol that was made after the place stands for something else at each of them."""
    if any(symbol.newest > place.newest and not isinstance(symbol, Place) for symbol in symbols(parts)):
        raise Undecided("a condition asks, for each item of a list, about facts that a loop piles up; bound the loop")
