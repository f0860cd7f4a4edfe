"""Uninterpreted functions: what a proof has for the items of a list, and for whatever else it cannot express.

Each function has one intended meaning, and all that `facts` and `instances` say is true of it. A solver may pick any
other meaning that fits the part of those that it was given. So a refutation holds of the intended meaning, and a model
may be spurious unless every function in it `is_exact`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count

from planner.model.logic.formulas import (
    Formula,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    both,
    either,
    unless,
    walk,
)
from planner.model.logic.hash_consing import InternTable

Arguments = tuple[Value, ...]
Meaning = Callable[["Function", Arguments], "int | None"]
_NO_SYMBOL = -(10**9)
_numbers = count()


class Function:
    """A function to integers, or to codes."""

    is_exact = False

    def __init__(self, kind: str = "int") -> None:
        self.kind, self.name = kind, f"u{next(_numbers)}"

    def __call__(self, *arguments: Value) -> Sum:
        key = self, arguments
        return Sum.of(_calls.get(key) or _calls.add(key, FunctionCall(self, arguments)))

    def facts(self, call: FunctionCall) -> Guard:
        """What is known of the value of one call."""
        return True

    def instances(self, call: FunctionCall, others: Sequence[FunctionCall]) -> Iterable[Guard]:
        """Instances of the function's definition, at the places that the other calls read."""
        return ()

    def realistic(self, call: FunctionCall, size: int) -> Guard:
        """A condition under which the call has its intended value, with no list in it longer than `size`."""
        return True

    def completed(self, value: int | None, arguments: Arguments) -> int:
        """The value of a call in a model, which may have none or a wrong one for a call that its formula lacks."""
        return value or 0


class FunctionCall(Symbol):
    """A sum holds it as it does a symbol. `symbols` looks inside it."""

    __slots__ = ("arguments", "function")

    def __init__(self, function: Function, arguments: Arguments) -> None:
        spelling = [_spelling(argument) for argument in arguments]
        inside = [part.newest for argument in arguments for part in _roots(argument)]
        super().__init__(max(inside, default=_NO_SYMBOL), function.kind, "")
        self.op, self.function, self.arguments = "call", function, arguments
        self.order = (self.newest, self.op, len(function.name), function.name, spelling)

    def __repr__(self) -> str:
        return f"{self.function.name}{list(self.arguments)}"

    def operands(self) -> Sequence[Value]:
        return self.arguments

    def number(self, position: int) -> Sum:
        argument = self.arguments[position]
        assert isinstance(argument, Sum)
        return argument

    def compare(self, op: str, total: Sum, modulus: int = 0) -> Guard:
        atom = super().compare(op, total, modulus)
        if self.function is not IF or len(total.terms) > 1 or isinstance(guard := self.arguments[0], Sum):
            return atom
        then, otherwise = [Substitution({self: branch}).guard(atom) for branch in self.arguments[1:]]
        return either(both(guard, then), unless(otherwise, guard))

    def substituted(self, substitution: Substitution) -> Sum:
        arguments = tuple([substitution.value(argument) for argument in self.arguments])
        if isinstance(substitution, Interpretation) and self.function is not IF and not any(map(_roots, arguments)):
            return Sum.of(self.function.completed(substitution.meaning(self.function, arguments), arguments))
        return self.function(*arguments)


_calls: InternTable[FunctionCall] = InternTable()


def _roots(value: Value) -> list[Formula]:
    return (
        [symbol for symbol, _ in value.terms] if isinstance(value, Sum) else [] if isinstance(value, bool) else [value]
    )


def _spelling(value: Value) -> tuple[int, list[object]]:
    if isinstance(value, Sum):
        return value.constant, [(symbol.order, n) for symbol, n in value.terms]
    return int(value) if isinstance(value, bool) else value.newest, []


def calls_in(values: Iterable[Value], seen: set[Formula] | None = None) -> list[FunctionCall]:
    return [part for part in walk(values, seen) if isinstance(part, FunctionCall)]


class Interpretation(Substitution):
    """Values for the symbols, and a meaning for the functions."""

    def __init__(self, values: Mapping[Symbol, Value], meaning: Meaning) -> None:
        super().__init__(values)
        self.meaning, self._oldest = meaning, _NO_SYMBOL


def reassigned(model: Substitution, values: Mapping[Symbol, Value]) -> Substitution:
    """Other values for the symbols, with the model's meaning for the functions."""
    return Interpretation(values, model.meaning) if isinstance(model, Interpretation) else Substitution(values)


class _Conditional(Function):
    """`IF(guard, a, b)`, which solvers know."""

    is_exact = True

    def __call__(self, *arguments: Value) -> Sum:
        guard, then, otherwise = arguments
        assert isinstance(then, Sum)
        assert isinstance(otherwise, Sum)
        if isinstance(guard, bool) or then == otherwise:
            return then if guard else otherwise
        return super().__call__(*arguments)

    def definition(self, call: FunctionCall) -> Guard:
        """Its comparisons are made as they stand, since `compare` would see through them."""
        guard, differences = call.arguments[0], [Sum.of(call).plus(call.number(n), -1) for n in (1, 2)]
        then, otherwise = [Symbol.compare(call, "=", difference) for difference in differences]
        assert not isinstance(guard, Sum)
        return either(both(guard, then), unless(otherwise, guard))


IF = _Conditional()


class Selector(Function):
    """A part of the list or map whose code is the first argument: its length, or a value at the place in the second.

    Some list has any such parts at all, so long as each meets the `domain`, a guard over `value`.
    """

    is_exact = True

    def __init__(self, value: Symbol, domain: Guard) -> None:
        super().__init__(value.kind)
        self._value, self._domain = value, domain

    def _allows(self, value: Sum) -> Guard:
        return Substitution({self._value: value}).guard(self._domain)

    def facts(self, call: FunctionCall) -> Guard:
        return self._allows(Sum.of(call))

    def completed(self, value: int | None, arguments: Arguments) -> int:
        ends = [step - part.sum.constant for part in walk([self._domain]) for step in (0, 1)]
        return next((n for n in (value or 0, *ends) if self._allows(Sum.of(n)) is True), 0)
