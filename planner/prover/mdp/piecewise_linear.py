"""Piecewise linear functions of the state, such as an expected cost: a linear expression in each of some regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from math import floor, lcm
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import Formula, Guard, Operation, Substitution, Sum, Symbol, Value, at_most, symbols
from planner.symbolic.checking.preimage import Regions
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd

MAX_PIECES = 2000
TIE = 1e-9  # amounts that differ by less than this part of themselves are equal


class Linear(NamedTuple):
    """A factor applies to the value of its symbol, and not to its units, so that all are of a like size."""

    terms: tuple[tuple[Symbol, float], ...]
    constant: float

    @staticmethod
    def of(total: Sum, places: int = 0) -> Linear:
        """Of `total / 10**places`."""
        if any(isinstance(symbol, Operation) for symbol, _ in total.terms):
            raise Undecided("a cost is a product or a remainder of unknown values; list the values of one")
        terms = [(symbol, n * 10**symbol.places / 10**places) for symbol, n in total.terms]
        return ZERO.plus(Linear(tuple(terms), total.constant / 10**places))

    def plus(self, other: Linear, factor: float = 1) -> Linear:
        if not other.terms:
            return Linear(self.terms, self.constant + factor * other.constant)
        factors = dict(self.terms)
        for symbol, n in other.terms:
            old = factors.get(symbol, 0)
            factors[symbol] = 0 if abs(old + n * factor) <= TIE * abs(old) else old + n * factor
        terms = sorted([(symbol, n) for symbol, n in factors.items() if n], key=lambda term: -term[0].newest)
        return Linear(tuple(terms), self.constant + factor * other.constant)

    def at_most(self, other: Linear, slack: float = 0) -> Guard:
        terms, constant = self.plus(other, -1)
        constant -= slack * max(1, abs(self.constant), abs(other.constant))
        if not terms:
            return constant <= 0
        largest = max(abs(n) for _, n in terms)
        factors = [Fraction(n / largest).limit_denominator(10**6) for _, n in terms]
        scale = lcm(*[factor.denominator for factor in factors])
        whole = [(symbol, int(factor * scale)) for (symbol, _), factor in zip(terms, factors, strict=True) if factor]
        bound, places = -constant / largest * scale, max(symbol.places for symbol, _ in whole)
        units = Sum(tuple([(symbol, n * 10 ** (places - symbol.places)) for symbol, n in whole]), 0)
        return at_most(units, Sum.of(floor(Fraction(f"{round(bound, 6):.9g}") * 10**places if places else bound)))


ZERO = Linear((), 0)
Piecewise = dict[Linear, Bdd]
"""Regions that do not overlap, each with its amount. Outside them there is none."""


class PiecewiseAlgebra:
    def __init__(self, regions: Regions) -> None:
        self.regions = regions
        self.is_empty = cache(regions.is_empty)

    def gather(self, pieces: Iterable[tuple[Linear, Bdd]]) -> Piecewise:
        found: Piecewise = {}
        for amount, region in pieces:
            if not self.is_empty(region):
                found[amount] = self.regions.either(found.get(amount, NEVER), region)
        if len(found) > MAX_PIECES:
            raise Undecided(f"the cost takes over {MAX_PIECES} forms at one point")
        return found

    def within(self, pieces: Piecewise, region: Bdd) -> Piecewise:
        if region is ALWAYS:
            return pieces
        return self.gather([(amount, self.regions.both(own, region)) for amount, own in pieces.items()])

    def domain(self, pieces: Piecewise) -> Bdd:
        return self.regions.any_of(list(pieces.values()))

    def pairs(self, one: Piecewise, other: Piecewise) -> Iterator[tuple[Linear, Linear, Bdd]]:
        for a, here in one.items():
            for b, there in other.items():
                if (shared := self.regions.both(here, there)) is not NEVER:
                    yield a, b, shared

    def add(self, one: Piecewise, other: Piecewise, factor: float = 1) -> Piecewise:
        return self.gather([(a.plus(b, factor), shared) for a, b, shared in self.pairs(one, other)])

    def extreme(self, one: Piecewise, other: Piecewise, greatest: bool) -> Piecewise:
        """The greater or the lesser of the two, and either where it alone has an amount."""
        if not one or not other:
            return one or other
        regions, found = self.regions, []
        for a, b, shared in self.pairs(one, other):
            first = regions.of(b.at_most(a) if greatest else a.at_most(b))
            found += [(a, regions.both(shared, first)), (b, regions.unless(shared, first))]
        for own, rest in ((one, self.domain(other)), (other, self.domain(one))):
            found += [(amount, regions.unless(region, rest)) for amount, region in own.items()]
        return self.gather(found)

    def substitute(self, pieces: Piecewise, values: Mapping[Symbol, Value]) -> Piecewise:
        if not values:
            return pieces
        change, oldest = Substitution(values), min(symbol.newest for symbol in values)
        found = []
        for old, region in pieces.items():
            amount = Linear((), old.constant)
            for symbol, n in old.terms:
                amount = amount.plus(Linear.of(change.sum(Sum.of(symbol)), symbol.places), n)
            found.append((amount, self.regions.substitute(region, change, oldest)))
        return self.gather(found)

    def extreme_over(self, picks: Sequence[Symbol], pieces: Piecewise, greatest: bool) -> Piecewise:
        """The greatest or least amount that any values of the picks give."""
        for pick in reversed(picks):
            found: Piecewise = {}
            for amount, region in pieces.items():
                if any(symbol is pick for symbol, _ in amount.terms):
                    candidates = [
                        self.substitute({amount: region}, {pick: at})
                        for at in self._breakpoints(pick, amount, region, greatest)
                    ]
                else:
                    candidates = [self.gather([(amount, self.regions.exists([pick], region))])]
                for candidate in candidates:
                    found = self.extreme(found, candidate, greatest)
            pieces = found
        return pieces

    def _breakpoints(self, pick: Symbol, amount: Linear, region: Bdd, greatest: bool) -> list[Sum]:
        """A linear amount is at its extreme where some comparison is about to change its answer."""
        side = 1 if (dict(amount.terms)[pick] > 0) == greatest else -1
        found = []
        beyond: dict[Formula, Value] = {}
        for atom in dict.fromkeys([node.atom for node in region.nodes() if node.atom and pick in symbols([node.atom])]):
            factor = dict(atom.sum.terms).get(pick, 0)
            if abs(factor) != 1 or atom.op == "|" or pick in symbols([atom.sum.plus(Sum.of(pick), -factor)]):
                raise Undecided(f"the cost depends on {pick.hint}, which is tested in multiples or by its remainder")
            meets = Sum.of(pick).plus(atom.sum, -factor)
            found += [meets.plus(Sum.of(step)) for step in (-1, 0, 1)]
            beyond[atom] = atom.op == "<=" and factor * side < 0
        if not self.is_empty(self.regions.substitute(region, Substitution(beyond), pick.newest)):
            raise Undecided(f"the cost grows without limit with {pick.hint}; give it a range")
        return list(dict.fromkeys(found))
