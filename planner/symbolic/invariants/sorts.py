"""Sort inference, by union-find: values are of one sort if the program compares them or puts one in another's place.

Sorts only keep senseless candidates from being tried, such as that each order's id is also a customer's. No proof
rests on them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from planner.model.logic.fixed_point import Fixed, fixed
from planner.model.logic.formulas import Formula, Operation, Sum, Symbol, Value, symbols, walk
from planner.model.logic.functions import IF, FunctionCall
from planner.model.logic.quantifiers import Application
from planner.symbolic.cfa.graph import Graph

Sort = Hashable


def _operands(value: Sum) -> list[Symbol]:
    """The symbols that it is computed from. Those that only choose between two values are of other sorts."""
    found: list[Symbol] = []
    for symbol, _ in value.terms:
        if isinstance(symbol, FunctionCall):
            found += [*_operands(symbol.number(1)), *_operands(symbol.number(2))] if symbol.function is IF else [symbol]
        else:
            found += symbols([Sum.of(symbol)])
    return list(dict.fromkeys(found))


class Sorts:
    """Also collects the constants that the program uses with each sort."""

    def __init__(self, graph: Graph, roots: Iterable[Value]) -> None:
        self._parent: dict[Hashable, Hashable] = {}
        self._thresholds: list[tuple[Hashable, int]] = []
        self._moduli: list[tuple[Hashable, int]] = []
        self._offsets: list[tuple[Hashable, int | Fixed]] = []
        assigned = [(symbol, value) for edge in graph.edges for symbol, value in edge.assign.items()]
        axioms = [axiom for location in graph.locations for axiom in location.axioms.values()]
        for formula in walk([*roots, *axioms, *[edge.guard for edge in graph.edges], *[v for _, v in assigned]]):
            self._read(formula)
        for symbol, value in assigned:
            if isinstance(value, Sum):
                self.place(symbol, value)
        self._named = [pick for edge in graph.edges for pick in edge.picks if pick.hint[:1].isupper()]

    def _read(self, formula: Formula) -> None:
        if isinstance(formula, Application):
            for parameter, argument in zip(formula.relation.parameters, formula.arguments, strict=True):
                if isinstance(argument, Sum):
                    self.place(parameter, argument)
        elif isinstance(formula, Operation) and formula.op == "mod" and not formula.right.terms:
            self._moduli += [(symbol, formula.right.constant) for symbol in symbols([formula.left])]
        elif formula.op in ("<=", "=", "|"):
            first, *others = _operands(formula.sum) or [formula.sum.terms[0][0]]
            self.place(first, Sum(formula.sum.terms, 0))
            if formula.op == "|":
                self._moduli.append((first, formula.modulus))
            elif not others:
                bound = -formula.sum.constant
                self._thresholds += [(first, bound), (first, bound - 1 if formula.op == "=" else bound + 1)]
            elif places := max(symbol.places for symbol in (first, *others)):
                units = abs(formula.sum.constant)  # a strict comparison has moved it by one
                self._offsets.append((first, fixed(round(units, -1), places)))

    def place(self, where: Hashable, value: Sum) -> None:
        """Notes that the value may stand in that place."""
        for symbol in _operands(value):
            self._parent[self.of(symbol)] = self.of(where)
        if not value.terms:
            self._thresholds += [(where, value.constant), (where, value.constant - 1)]

    def of(self, place: Hashable) -> Sort:
        root = place
        while (parent := self._parent.get(root, root)) != root:
            root = parent
        self._parent[place] = root
        return root

    def thresholds(self, sort: Sort) -> list[int]:
        """Each n for which `X <= n` or `X > n` may be worth saying, nearest to 0 first."""
        return sorted(
            {-1, 0, *[n for place, n in self._thresholds if self.of(place) == sort]}, key=lambda n: (abs(n), n)
        )

    def offsets(self, sort: Sort) -> list[int | Fixed]:
        """The constants that the program adds to decimals and times, such as the hour for which a token lasts."""
        return list(dict.fromkeys([n for place, n in self._offsets if n and self.of(place) == sort]))

    def moduli(self, sort: Sort) -> list[int]:
        return sorted({n for place, n in self._moduli if self.of(place) == sort})

    def name(self, sort: Sort) -> str:
        """What the spec calls a value of the sort."""
        named: list[Symbol] = [pick for pick in self._named if self.of(pick) == sort]
        return named[0].hint.rstrip("0123456789") if named else "X"
