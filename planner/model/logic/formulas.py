"""Guards: conditions over values that only a run will fix.

Constants are folded as formulas are built. So where every value is known a guard is a plain `bool`, and one
step function serves real runs and proofs alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import gcd
from typing import NamedTuple, TypeAlias, TypeVar

from planner.model.logic.hash_consing import InternTable


class Formula:
    """`not`, `and` or `or` over `parts`; `<=` or `=` comparing `sum` with 0; or `|`, `modulus` dividing `sum`."""

    __slots__ = ("__weakref__", "modulus", "newest", "op", "parts", "sum")
    op: str
    parts: tuple[Formula, ...]
    sum: Sum
    modulus: int
    newest: int  # the greatest index of a symbol inside

    def __repr__(self) -> str:
        return f"({self.op} {' '.join(map(repr, self.parts)) or self.sum})"

    def operands(self) -> Sequence[Value]:
        """What a formula that has no `parts` is made of."""
        return (self.sum,)


class FirstOrder(Formula):
    """A formula of `quantifiers`. Only the proofs of loops that keep facts meet one."""

    __slots__ = ()

    def substituted(self, substitution: Substitution) -> Guard:
        raise NotImplementedError


class Symbol(Formula):
    """A variable of the encoding: a truth value, an integer, or the code of an atom or a text.

    The integer of a decimal or a time counts units of its last place. That matters only where it is shown.
    """

    __slots__ = ("hint", "is_time", "kind", "order", "places")

    def __init__(self, index: int, kind: str, hint: str, places: int = 0, is_time: bool = False) -> None:
        self.op, self.parts, self.sum, self.newest = "symbol", (), ZERO, index
        self.kind, self.places, self.is_time = kind, places, is_time
        self.hint = hint  # the name of the spec's variable, where there is one
        self.order: tuple[object, ...] = (index,)  # its place in a sum

    def __repr__(self) -> str:
        return f"{self.hint}_{self.newest}"

    def compare(self, op: str, total: Sum, modulus: int = 0) -> Guard:
        """The comparison of a sum whose newest symbol this is. The executor's symbols have values, and answer it."""
        return _make(op, (), total, modulus)

    def substituted(self, substitution: Substitution) -> Value:
        """Of a call of one of `functions`."""
        raise NotImplementedError


class Operation(Symbol):
    """`*`, `div`, `mod` or `max` of `left` and `right`, which a sum holds as a symbol. `symbols` looks inside it.

    Where `right` has only a few `cases`, the operation is linear in each. A value outside them counts as the last,
    so that z3 and `Substitution` agree on every value, though no run has such a one.
    """

    __slots__ = ("cases", "left", "right")

    def __init__(self, op: str, left: Sum, right: Sum, cases: range | None) -> None:
        super().__init__(max([side.terms[0][0].newest for side in (left, right) if side.terms]), "int", "")
        self.op, self.left, self.right, self.cases = op, left, right, cases
        spelling = [(side.constant, [(s.order, n) for s, n in side.terms]) for side in (left, right)]
        self.order = (self.newest, op, spelling, repr(cases))

    def __repr__(self) -> str:
        return f"(({self.left}) {self.op} ({self.right}))"

    def operands(self) -> Sequence[Value]:
        return self.left, self.right

    def compare(self, op: str, total: Sum, modulus: int = 0) -> Guard:
        if self.op == "mod" and op == "=" and len(total.terms) == 1 and not self.right.terms:
            modulus, rest = self.right.constant, -total.constant
            return 0 <= rest < modulus and divides(modulus, self.left.plus(Sum.of(rest), -1))
        return super().compare(op, total, modulus)


class Sum(NamedTuple):
    """A linear expression. Terms are ordered newest symbol first, and no factor is 0."""

    terms: tuple[tuple[Symbol, int], ...]
    constant: int

    @staticmethod
    def of(value: int | Symbol) -> Sum:
        return Sum((), value) if isinstance(value, int) else Sum(((value, 1),), 0)

    def plus(self, other: Sum, factor: int = 1) -> Sum:
        factors = dict(self.terms)
        for symbol, n in other.terms:
            factors[symbol] = factors.get(symbol, 0) + n * factor
        terms = sorted(((s, n) for s, n in factors.items() if n), key=lambda term: term[0].order, reverse=True)
        return Sum(tuple(terms), self.constant + other.constant * factor)

    def times(self, factor: int) -> Sum:
        return ZERO.plus(self, factor)

    def __repr__(self) -> str:
        return " + ".join([*(f"{n}*{s}" for s, n in self.terms), str(self.constant)])


Guard: TypeAlias = bool | Formula
Value: TypeAlias = Guard | Sum
Replaced = TypeVar("Replaced", bound=Formula)
ZERO = Sum((), 0)
_table: InternTable[Formula] = InternTable()


def _make(op: str, parts: tuple[Formula, ...], total: Sum = ZERO, modulus: int = 0) -> Formula:
    key = (op, parts or total, modulus)
    formula = _table.get(key)
    if formula is None:
        formula = Formula()
        formula.op, formula.parts, formula.sum, formula.modulus = op, parts, total, modulus
        formula.newest = max([part.newest for part in parts]) if parts else total.terms[0][0].newest
        formula = _table.add(key, formula)
    return formula


def operate(op: str, left: Sum, right: Sum, cases: range | None = None) -> Sum:
    """`div` and `mod` need a positive `right`, and `max` a known one. See `Operation` for the `cases` of `right`."""
    if op == "max" and not left.terms:
        return Sum.of(max(left.constant, right.constant))
    if not right.terms:
        known = right.constant if cases is None or right.constant in cases else cases[-1]
        if op == "*" or (op == "div" and known == 1):
            return left.times(known)
        if not left.terms:
            return Sum.of(divmod(left.constant, known)[op == "mod"])
        right, cases = Sum.of(known), None
    elif op == "*" and cases is None and not left.terms:
        return right.times(left.constant)
    key = (op, left, right, cases)
    operation = _table.get(key) or _table.add(key, Operation(op, left, right, cases))
    assert isinstance(operation, Operation)
    return Sum.of(operation)


def negate(guard: Guard) -> Guard:
    if isinstance(guard, bool):
        return not guard
    return guard.parts[0] if guard.op == "not" else _make("not", (guard,))


# Flattening a long list into its parent would copy it each time that it is used.
_FLATTEN_UP_TO = 8
_BLOCK = 12


def _join(op: str, guards: Iterable[Guard], decisive: bool) -> Guard:
    parts: dict[Formula, None] = {}
    for guard in guards:
        if isinstance(guard, bool):
            if guard is decisive:
                return decisive
        elif guard.op == op and len(guard.parts) <= _FLATTEN_UP_TO:
            parts.update(dict.fromkeys(guard.parts))
        else:
            parts[guard] = None
    if len(parts) < 2:
        return next(iter(parts), not decisive)
    for part in parts:
        if part.op == "not":
            inner = part.parts[0]
            if inner in parts or (inner.op == op and all(p in parts for p in inner.parts)):
                return decisive
    return _make(op, tuple(parts))


def all_of(guards: Iterable[Guard]) -> Guard:
    return _join("and", guards, False)


def any_of(guards: Iterable[Guard]) -> Guard:
    return _join("or", guards, True)


def any_of_many(guards: list[Guard]) -> Guard:
    """For a list that grows at its end: all but the last of its blocks are then the same formulas as before."""
    if len(guards) <= _BLOCK:
        return any_of(guards)
    return any_of_many([any_of(guards[start : start + _BLOCK]) for start in range(0, len(guards), _BLOCK)])


def both(a: Guard, b: Guard) -> Guard:
    return b if a is True else a if b is True else _join("and", (a, b), False)


def either(a: Guard, b: Guard) -> Guard:
    return b if a is False else a if b is False else _join("or", (a, b), True)


def unless(a: Guard, b: Guard) -> Guard:
    return both(a, negate(b))


def same(a: Guard, b: Guard) -> Guard:
    return a is b or either(both(a, b), both(negate(a), negate(b)))


def at_most(left: Sum, right: Sum) -> Guard:
    total = left.plus(right, -1)
    if not total.terms:
        return total.constant <= 0
    if total.terms[0][1] < 0:  # one spelling for a comparison and its opposite
        return negate(at_most(Sum.of(1), total))
    d = gcd(*[n for _, n in total.terms])
    return total.terms[0][0].compare("<=", Sum(tuple([(s, n // d) for s, n in total.terms]), -(-total.constant // d)))


def equal(left: Sum, right: Sum) -> Guard:
    total = left.plus(right, -1)
    if not total.terms:
        return total.constant == 0
    d = gcd(*[n for _, n in total.terms]) * (1 if total.terms[0][1] > 0 else -1)
    if total.constant % d:
        return False
    return total.terms[0][0].compare("=", Sum(tuple([(s, n // d) for s, n in total.terms]), total.constant // d))


def same_value(a: Value, b: Value) -> Guard:
    """Of two numbers, or of two truth values."""
    if isinstance(a, Sum) and isinstance(b, Sum):
        return equal(a, b)
    assert not isinstance(a, Sum)
    assert not isinstance(b, Sum)
    return same(a, b)


def divides(modulus: int, total: Sum) -> Guard:
    terms = tuple([(s, n % modulus) for s, n in total.terms if n % modulus])
    if not terms:
        return total.constant % modulus == 0
    return terms[0][0].compare("|", Sum(terms, total.constant % modulus), modulus)


def conjuncts(guard: Guard) -> tuple[Formula, ...]:
    return () if isinstance(guard, bool) else guard.parts if guard.op == "and" else (guard,)


class Substitution:
    """Replaces symbols, or any other formulas, by values. Results are remembered between calls."""

    def __init__(self, values: Mapping[Replaced, Value]) -> None:
        self._done: dict[Formula, Value] = dict(values.items())
        self._oldest = min([key.newest for key in values], default=None)

    def guard(self, guard: Guard) -> Guard:
        if isinstance(guard, bool) or self._oldest is None or guard.newest < self._oldest:
            return guard
        result = self._done.get(guard)
        if result is None:
            result = self._done[guard] = self._rebuild(guard)
        assert not isinstance(result, Sum)
        return result

    def sum(self, total: Sum) -> Sum:
        result = Sum.of(total.constant)
        for symbol, factor in total.terms:
            value = self._done.get(symbol)
            if value is None and isinstance(symbol, Operation):
                value = self._done[symbol] = operate(
                    symbol.op, self.sum(symbol.left), self.sum(symbol.right), symbol.cases
                )
            elif value is None and symbol.op == "call":
                value = self._done[symbol] = symbol.substituted(self)
            result = result.plus(value if isinstance(value, Sum) else Sum.of(symbol), factor)
        return result

    def value(self, value: Value) -> Value:
        return self.sum(value) if isinstance(value, Sum) else self.guard(value)

    def _rebuild(self, formula: Formula) -> Guard:
        match formula.op:
            case "symbol":
                return formula
            case "not":
                return negate(self.guard(formula.parts[0]))
            case "and" | "or":
                return _join(formula.op, [self.guard(part) for part in formula.parts], formula.op == "or")
            case "|":
                return divides(formula.modulus, self.sum(formula.sum))
        if isinstance(formula, FirstOrder):
            return formula.substituted(self)
        return (at_most if formula.op == "<=" else equal)(self.sum(formula.sum), ZERO)


def assuming(known: Guard) -> Substitution:
    """Simplifies guards for a place where `known` holds."""
    facts: dict[Formula, Value] = {}
    for part in () if isinstance(known, bool) else (known, *conjuncts(known)):
        facts[part.parts[0] if part.op == "not" else part] = part.op != "not"
        if part.op == "not" and part.parts[0].op == "or":
            facts |= {case: False for case in part.parts[0].parts if case.op != "not"}
    return Substitution(facts)


def walk(values: Iterable[Value], seen: set[Formula] | None = None) -> Iterator[Formula]:
    """Each formula and symbol inside the values once, leaving out those in `seen` and adding to it."""
    seen = set() if seen is None else seen
    todo = list(values)[::-1]
    while todo:
        value = todo.pop()
        if isinstance(value, Sum):
            todo.extend([symbol for symbol, _ in value.terms])
        elif not isinstance(value, bool) and value not in seen:
            seen.add(value)
            yield value
            todo.extend((value.parts or value.operands())[::-1])


def symbols(values: Iterable[Value], seen: set[Formula] | None = None) -> list[Symbol]:
    return [formula for formula in walk(values, seen) if isinstance(formula, Symbol) and formula.op == "symbol"]


def as_value(symbol: Symbol) -> Value:
    return symbol if symbol.kind == "bool" else Sum.of(symbol)
