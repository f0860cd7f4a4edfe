"""The precision of the abstraction: what one pass of the builder leaves for the next.

A pass that leaves `refined` false has built the graph.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from planner.model.ast.theory import Condition
from planner.model.logic.formulas import Value
from planner.model.logic.terms import Key, Struct, Term, Var
from planner.model.semantics.store import Family
from planner.model.step.views import View
from planner.symbolic.cfa.partitioning import Partition
from planner.symbolic.cfa.state_layout import Name

Varying = dict[Name, Value | None]
"""The entries that change round a loop. One that has the same value whenever it is read comes with that value."""


class FactPredicate(NamedTuple):
    """Whether some fact matches a pattern and passes tests that no later step can change."""

    pattern: Struct
    tests: tuple[Condition, ...]
    bindings: tuple[tuple[Var, Term], ...]


@dataclass(eq=False, repr=False)
class Precision:
    """What the passes so far have found out."""

    refined: bool = False
    ranks: dict[object, int] = field(default_factory=dict)  # each location's place in reverse postorder
    heads: dict[object, Varying] = field(default_factory=dict)
    # At a head, a number for each set of variables that stay equal round the loop.
    equality_classes: dict[tuple[object, Name], int] = field(default_factory=dict)
    counting: set[Term] = field(default_factory=set)  # continuations whose numbers are held in symbols
    counted: set[Family] = field(default_factory=set)  # facts likewise
    growth: dict[tuple[object, Family], int] = field(default_factory=dict)  # passes that met new numbers in them
    capacity: dict[Term, int] = field(default_factory=dict)  # for facts that a loop accumulates: how many are kept
    relational: bool = False  # whether such facts go into relations instead
    layouts: dict[Term, Varying] = field(default_factory=dict)  # for each such relation, the entries of a row
    witnessed: bool = False  # whether a property needs some one of the forgotten facts
    predicates: dict[FactPredicate, int] = field(default_factory=dict)
    summarises_lists: bool | None = None  # None until a list is seen to grow, and False once one is taken apart
    unrecorded: set[Key] = field(default_factory=set)  # counted events whose occurrences a loop would pile up
    views: dict[str, View] = field(default_factory=dict)  # the aggregates that have running totals
    partition: Partition | None = None
    tried_partition: bool = False
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def number(self, thing: Hashable) -> int:
        """The same for the same thing in every pass."""
        return self._numbers.setdefault(thing, len(self._numbers))

    def start_again(self, partition: Partition | None) -> None:
        """The locations are about to be others, so nothing that was learnt of them holds."""
        self.partition, self.refined = partition, True
        self.ranks, self.heads, self.capacity, self.layouts = {}, {}, {}, {}
        self.unrecorded, self.views = set(), {}

    def reset_loops(self) -> None:
        """The entries are about to be named differently."""
        self.refined = True
        self.heads = {key: {} for key in self.heads}
