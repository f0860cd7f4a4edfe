"""Writes linear sums and their comparisons in the language, each symbol by the name of its value.

The symbol of a decimal or a time counts tiny units, but its register holds the value itself. So factors and constants
are scaled back, which is exact, and a guard reads `P < 19.99` or `T <= Placed + 24 hours`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property, reduce

from planner.model.ast.theory import Theory
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.fixed_point import EPOCH, duration_text, fixed, trailing_zeros
from planner.model.logic.formulas import Formula, Operation, Sum, Symbol
from planner.model.logic.quantities import Quantity
from planner.model.logic.terms import Struct, Term, show

_OPERATORS = {"*": t.TIMES, "div": t.DIV, "mod": t.MODULO}
_MAX_DENOMINATOR = 10**6
_LONG_FRACTION = 12  # places


class LinearWriter:
    def __init__(self, theory: Theory, name: Callable[[Symbol], Term]) -> None:
        self._theory, self._name = theory, name

    @cached_property
    def _written(self) -> set[int]:
        """The spec's own numbers: where it says `P >= 10`, a guard should not say `P > 9`."""
        return {int(digits) for source in self._theory.sources for digits in re.findall("[0-9]{1,30}", source.text)}

    def term(self, amount: Quantity) -> Term:
        """The language can only subtract times, so each is written as its distance from one of them."""
        total, places, is_time = amount
        origin = self._origin(amount)
        start = EPOCH if origin is None else self._name(origin)
        parts: list[tuple[int, Term]] = []
        for symbol, n in [term for term in reversed(total.terms) if term[0] is not origin]:
            name = Struct(t.MINUS, (self._name(symbol), start)) if symbol.is_time else self._operand(symbol)
            factor = fixed(abs(n) * 10 ** self._places(symbol), places)
            parts.append((n, name if factor == 1 else Struct(t.TIMES, (factor, name))))
        if not parts and origin is None:
            return fixed(total.constant, places, is_time)
        parts += [(total.constant, fixed(abs(total.constant), places))] if total.constant else []
        (sign, first), *rest = [(1, start)] * is_time + sorted(parts, key=lambda part: part[0] < 0)
        first = first if sign > 0 else Struct(t.MINUS, (0, first))
        return reduce(lambda left, part: Struct(t.PLUS if part[0] > 0 else t.MINUS, (left, part[1])), rest, first)

    def _origin(self, amount: Quantity) -> Symbol | None:
        """A time that the others can be measured from, so that none has to be measured from 1970."""
        if self._times_in(amount) != amount.is_time:
            return None
        times = [symbol for symbol, n in amount.units.terms if symbol.is_time and (n > 0) == amount.is_time]
        return next(iter(times), None)

    def _times_in(self, amount: Quantity) -> Fraction:
        """The sum of the factors of its times."""
        units = sum([n * 10 ** self._places(symbol) for symbol, n in amount.units.terms if symbol.is_time])
        return Fraction(units, 10**amount.places)

    def _places(self, symbol: Symbol) -> int:
        if isinstance(symbol, Operation):
            left, right = self._operands(symbol)
            return {"*": left.places + right.places, "div": 0, "mod": left.places}[symbol.op]
        return symbol.places

    def _natural_places(self, total: Sum) -> int:
        """The scale at which its factors are the smallest whole numbers. Integers stay as they are."""
        if not any(self._places(symbol) for symbol, _ in total.terms):
            return 0
        return min([self._places(symbol) + trailing_zeros(n) for symbol, n in total.terms])

    def _operands(self, operation: Operation) -> tuple[Quantity, Quantity]:
        if operation.op not in _OPERATORS:
            raise Undecided("a plan would have to add up timeouts that may be negative; give them a range from 0")
        places = self._natural_places(operation.left)
        right_places = self._natural_places(operation.right) if operation.op == "*" else places
        return Quantity(operation.left, places), Quantity(operation.right, right_places)

    def _operand(self, symbol: Symbol) -> Term:
        if isinstance(symbol, Operation):
            return Struct(_OPERATORS[symbol.op], tuple(map(self.term, self._operands(symbol))))
        return self._name(symbol)

    def comparison(self, atom: Formula, holds: bool) -> str:
        total, places = atom.sum, self._natural_places(atom.sum)
        if atom.op == "|":
            left = Struct(t.MODULO, (self.term(Quantity(Sum(total.terms, 0), places)), fixed(atom.modulus, places)))
            return f"{show(left)} {'=' if holds else '!='} {fixed(-total.constant % atom.modulus, places)}"
        operators = ("=", "!=") if atom.op == "=" else ("<=", ">")
        if atom.op == "<=":
            factor, bound, is_strict = self._plainest(-total.constant, places)
            total = Sum(Sum(total.terms, 0).times(factor).terms, -bound)
            operators = ("<", ">=") if is_strict else operators
        return f" {operators[not holds]} ".join(self._sides(total, places))

    def _plainest(self, bound: int, places: int) -> tuple[int, int, bool]:
        """`X <= bound` as `factor * X <= other`, or `<` if strict. For whole units they say the same."""
        if not places:
            near, beyond = abs(bound), abs(bound + 1)
            is_strict = bool(near) and (not beyond or (beyond in self._written and near not in self._written))
            return 1, bound + is_strict, is_strict
        is_strict = bool(bound) and (bound == -1 or trailing_zeros(bound + 1) > trailing_zeros(bound))
        if (shown := bound + is_strict) and places - trailing_zeros(shown) > _LONG_FRACTION:
            simple = Fraction(bound, 10**places).limit_denominator(_MAX_DENOMINATOR)
            if bound <= simple * 10**places < bound + 1:
                return simple.denominator, simple.numerator * 10**places, False
        return 1, shown, is_strict

    def _sides(self, total: Sum, places: int) -> tuple[str, str]:
        """Of the comparison of a sum with 0."""
        left = Quantity(Sum(tuple([(symbol, n) for symbol, n in total.terms if n > 0]), 0), places)
        right = Quantity(Sum(tuple([(symbol, -n) for symbol, n in total.terms if n < 0]), -total.constant), places)
        if self._times_in(left) == 1 and self._times_in(right) in (0, 1):
            left, right = left._replace(is_time=True), right._replace(is_time=True)
        if not (right.is_time and right.units.terms and total.constant):
            return show(self.term(left)), show(self.term(right))
        moved, seconds = right._replace(units=Sum(right.units.terms, 0)), fixed(abs(total.constant), places)
        sign = "-" if total.constant > 0 else "+"
        return show(self.term(left)), f"{show(self.term(moved))} {sign} {duration_text(seconds)}"
