"""Widening of the lists that a loop builds: past a few items, a list becomes one unknown value, its summary.

A summary stands for some list that is not empty, and derives from all that its items do. Equal lists get one summary,
and whether an item is in it is a havoc symbol. So the graph gains runs and loses none. Whatever would take a summary
apart turns the widening off, and the graph is built again without it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.containers import as_suffix
from planner.model.logic.formulas import Guard, Sum, Symbol, either
from planner.model.logic.terms import Struct, Term, Unknown
from planner.model.semantics import information_flow, provenance
from planner.model.semantics.context import Context
from planner.model.semantics.store import Store
from planner.symbolic.cfa.graph import State
from planner.symbolic.cfa.precision import Precision
from planner.symbolic.cfa.state_layout import skeleton

_EXACT_ITEMS = 2
# How often a continuation may grow: with nothing else changing in it, and at all.
_FEW_ROUNDS, _MAX_ROUNDS = 5, 150


class ListSummaries:
    """Lasts for one pass. `havoc` enters a symbol as free at the location in hand, or makes one of a kind."""

    def __init__(self, context: Context, precision: Precision, havoc: Callable[[Symbol | str], Symbol]) -> None:
        self.context, self.precision, self.havoc = context, precision, havoc
        self._symbols: dict[tuple[Term, ...], Symbol] = {}
        self._depths: dict[str, int] = {}
        self._growth = Counter[object]()

    def symbol(self, kind: str, *about: Term) -> Symbol:
        """The same for the same terms: the code of a list, or whether an item is in a summary."""
        key = tuple(map(t.plain, about))
        self._symbols[key] = self.havoc(self._symbols.get(key, kind))
        return self._symbols[key]

    def forget_matches(self, store: Store) -> None:
        """Before each location. A match that is remembered would not enter its havoc symbols there."""
        if self._symbols and self.context.memo is not None:
            self.context.memo.clear()
            for bucket in store.buckets.values():
                bucket.memo.clear()

    def subjects(self) -> dict[Symbol, tuple[Term, ...]]:
        return {symbol: about for about, symbol in self._symbols.items()}

    def keeps_growing(self, goal: Struct) -> bool:
        """Notes a continuation. True if its lists have grown so often that the next pass is to summarise them."""
        if self.precision.summarises_lists is not None or goal.depth <= self._depths.setdefault(goal.name, goal.depth):
            return False
        self._depths[goal.name] = goal.depth
        if (outline := self._rewritten(goal, lambda _: t.NIL)) is goal:
            return False
        self._growth.update([goal.name, skeleton(outline)])
        if self._growth[skeleton(outline)] > _FEW_ROUNDS or self._growth[goal.name] > _MAX_ROUNDS:
            self.precision.summarises_lists = True
        return bool(self.precision.summarises_lists)

    def widened(self, state: State) -> State:
        point, cursor = state
        threads: dict[Struct, Guard] = {}
        for goal, guard in point.threads.items():
            shorter = self._rewritten(goal, self._summary)
            assert isinstance(shorter, Struct)
            threads[shorter] = either(threads.get(shorter, False), guard)
        if cursor:
            cursor = cursor._replace(values=tuple([self._rewritten(value, self._summary) for value in cursor.values]))
        return State(point._replace(threads=threads), cursor)

    def _summary(self, items: Term) -> Term:
        value = Unknown(Sum.of(self.symbol("code", items)), types.LIST)
        return provenance.trace(value, via=provenance.origins_of(items))

    def _rewritten(self, term: Term, change: Callable[[Term], Term]) -> Term:
        if not isinstance(bare := t.peel(term), Struct) or not bare.args:
            return term
        if bare.name == t.CONS:
            return change(term) if self._is_long(t.plain(bare)) else term
        return provenance.inherit(Struct(bare.name, tuple([self._rewritten(arg, change) for arg in bare.args])), term)

    def _is_long(self, whole: Term) -> bool:
        """A list that the spec may have written out is kept. So is one that holds a fluent, which is a flow."""
        (items, tail), theory = t.split_list(whole), self.context.theory
        if t.flags_of(whole) & (t.OPEN | t.GENERIC) or not (tail is t.NIL or types.is_summary(tail) or as_suffix(tail)):
            return False
        most = _EXACT_ITEMS if t.flags_of(whole) else max(source.text.count(",") for source in theory.sources) + 1
        if tail is t.NIL and len(items) <= most:
            return False
        is_private = any(isinstance(part, Struct) and part.key in theory.private for part in t.subterms(whole))
        return not is_private and not information_flow.literals_in(self.context, whole)
