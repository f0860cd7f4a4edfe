"""The subsets that a search has yet to try, held as one BDD, so that an answer can rule out many at once."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cache
from typing import Generic, TypeVar

from planner.model.logic.formulas import Formula, Guard, Symbol, all_of, negate
from planner.symbolic.solver.bdd import ALWAYS, NEVER, Bdd, BddManager

T = TypeVar("T")


class SubsetFamily(Generic[T]):
    """Each item has a truth value that says whether it is in. `left` reads nothing else."""

    def __init__(self, diagrams: BddManager, symbols: Mapping[T, Symbol], left: Bdd = ALWAYS) -> None:
        self.diagrams, self.symbols, self.left = diagrams, symbols, left

    def smallest(self) -> frozenset[T] | None:
        @cache
        def fewest(node: Bdd) -> tuple[Formula, ...]:
            if node.atom is None:
                return ()
            ways = [] if node.low is NEVER else [fewest(node.low)]
            return min(ways if node.high is NEVER else [*ways, (node.atom, *fewest(node.high))], key=len)

        if self.left is NEVER:
            return None
        return frozenset([item for item, symbol in self.symbols.items() if symbol in fewest(self.left)])

    def drop(self, items: Collection[T]) -> None:
        self._drop([symbol if item in items else negate(symbol) for item, symbol in self.symbols.items()])

    def drop_supersets(self, items: Collection[T]) -> None:
        self._drop([symbol for item, symbol in self.symbols.items() if item in items])

    def drop_subsets(self, items: Collection[T]) -> None:
        self._drop([negate(symbol) for item, symbol in self.symbols.items() if item not in items])

    def _drop(self, literals: list[Guard]) -> None:
        self.left = self.diagrams.unless(self.left, self.diagrams.of(all_of(literals)))
