"""What one pass over a query leaves for the next. A pass that learns nothing has built the graph."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.ast.theory import Condition
from planner.model.logic.formulas import Value
from planner.model.logic.terms import Struct, Term, Var
from planner.model.semantics.store import Family
from planner.symbolic.cfa.state_layout import Name

Varying = dict[Name, Value | None]
"""The entries that change round a loop. One that has the same value whenever it is read comes with that value."""


class FactPredicate(NamedTuple):
    """Whether some fact matches a pattern and passes tests that no later step can change."""

    pattern: Struct
    tests: tuple[Condition, ...]
    bindings: tuple[tuple[Var, Term], ...]


@dataclass
class Precision:
    refined: bool = False
    ranks: dict[object, int] = field(default_factory=dict)
    heads: dict[object, Varying] = field(default_factory=dict)
    equality_classes: dict[tuple[object, Name], int] = field(
        default_factory=dict
    )  # at a head, a number for each set of equals
    counting: set[Term] = field(default_factory=set)  # continuations whose numbers are held in symbols
    counted: set[Family] = field(default_factory=set)  # facts likewise
    growth: dict[tuple[object, Family], int] = field(default_factory=dict)
    capacity: dict[Term, int] = field(default_factory=dict)  # for facts that a loop piles up: how many are kept
    witnessed: bool = False
    predicates: dict[FactPredicate, int] = field(default_factory=dict)
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def number(self, thing: Hashable) -> int:
        """The same for the same thing in every pass."""
        return self._numbers.setdefault(thing, len(self._numbers))

    def reset_loops(self) -> None:
        """The entries are about to be named differently."""
        self.refined = True
        self.heads = {key: {} for key in self.heads}
