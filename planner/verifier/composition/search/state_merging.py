"""State merging for BMC: the outcomes of moves that exclude each other become one party, with new symbols for what
differs.

Each new symbol is defined to the solver, so merging neither adds runs nor loses any.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, count

from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import (
    Formula,
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    at_most,
    both,
    either,
    equal,
    negate,
    same,
    symbols,
    unless,
)
from planner.model.logic.terms import Struct, Term, Traced, Unknown
from planner.model.semantics.store import Store
from planner.model.semantics.unification import need_number, number
from planner.model.step.events import Point
from planner.verifier.composition.product.state import Party
from planner.verifier.composition.symbolic_product import SymbolicProduct

Table = Mapping[Struct, Guard]
_A_NUMBER, _A_PARTY = Struct("a number"), Struct("a party")


class StateMerger:
    def __init__(self, product: SymbolicProduct) -> None:
        self._product = product
        self._names: dict[Guard, Symbol] = {}
        self._flag_of_equation: dict[Formula, Value] = {}
        self._in_flags = Substitution(self._flag_of_equation)

    def imply(self, premise: Guard, conclusion: Guard) -> None:
        self._product.assume(self._in_flags.guard(either(negate(premise), conclusion)))

    def named(self, guard: Guard) -> Guard:
        """A symbol for the guard, so that formulas stay small however long the run."""
        if isinstance(guard, bool | Symbol) or (guard.op == "not" and isinstance(guard.parts[0], Symbol)):
            return guard
        if guard not in self._names:
            self._names[guard] = self._product.values.symbol("bool")
            self._product.assume(same(self._names[guard], self._in_flags.guard(guard)))
        return self._names[guard]

    def possible(self, guards: Sequence[Guard], most: int | None = None) -> list[Guard]:
        """Each guard, or False if no run has it. One model may vouch for several, and one proof rules out the rest.

        After `most` models, the rest are kept unasked.
        """
        guards = list(map(self.named, guards))
        doubtful = [guard for guard in guards if not isinstance(guard, bool)]
        for models in count(1):
            if not doubtful or not (model := self._product.solver.check(any_of(doubtful))):
                break
            if models == most:
                return guards
            values = model.values(symbols(doubtful))
            doubtful = [guard for guard in doubtful if values.guard(guard) is False]
        if doubtful:
            self._product.assume(negate(any_of(doubtful)))
        return [guard not in doubtful and guard for guard in guards]

    def certain(self, guard: Guard) -> Guard:
        """The guard, or True if every run has it."""
        return negate(self.possible([negate(guard)])[0])

    def is_invariant(self, guard: Guard) -> bool:
        """Whether every run has the guard. If so, the solver keeps it as a lemma."""
        return self.certain(guard) is True

    def party(self, old: Party, cases: Sequence[tuple[Guard, Party]]) -> Party:
        """The party of the case that holds or, where none does, the old one."""
        store = Store()
        for fact, guard in self._table(dict(old.point.store), [(g, dict(p.point.store)) for g, p in cases]).items():
            store.put(fact, guard)
        records = self._table(old.records, [(guard, party.records) for guard, party in cases])
        records = self._pruned(records, [what for what, guard in records.items() if old.records.get(what) is not guard])
        threads = self._table(old.point.threads, [(guard, party.point.threads) for guard, party in cases])
        threads = self._merged_threads(self._pruned(threads, [goal for goal in threads if goal in old.point.threads]))
        return replace(old, point=Point(threads, store.finish()), records=records)

    def _pruned(self, table: dict[Struct, Guard], suspects: list[Struct]) -> dict[Struct, Guard]:
        """Without the suspects that no run has."""
        table |= zip(suspects, self.possible([table[key] for key in suspects]), strict=True)
        return {key: guard for key, guard in table.items() if guard is not False}

    def _table(self, old: Table, cases: list[tuple[Guard, Table]]) -> dict[Struct, Guard]:
        changes: dict[Struct, list[tuple[Guard, Guard]]] = {}
        for case, table in cases:
            for key in (*table, *[key for key in old if key not in table]):
                if (new := table.get(key, False)) is not old.get(key, False):
                    changes.setdefault(key, []).append((case, new))
        merged = dict(old)
        for key, changed in changes.items():
            kept = unless(old.get(key, False), any_of([case for case, _ in changed]))
            merged[key] = self.named(any_of([kept, *[both(case, new) for case, new in changed]]))
        return {key: guard for key, guard in merged.items() if guard is not False}

    def _merged_threads(self, threads: Table) -> dict[Struct, Guard]:
        """Continuations that exclude each other become one, if they differ only in numbers and in names of parties."""
        groups: dict[Term, list[tuple[Guard, Term]]] = {}
        for goal, guard in threads.items():
            groups.setdefault(self._shape(goal), []).append((guard, goal))
        merged: dict[Struct, Guard] = {}
        for group in groups.values():
            earlier: Guard = False
            overlap: Guard = False
            for guard, _ in group:
                earlier, overlap = either(earlier, guard), either(overlap, both(earlier, guard))
            for guard, kept in (
                [(self.named(earlier), self._joined(group))] if self.is_invariant(negate(overlap)) else group
            ):
                assert isinstance(kept, Struct)
                merged[kept] = guard
        return merged

    def _shape(self, term: Term) -> Term:
        if isinstance(term, Traced):
            return Traced(self._shape(term.value), term.own, term.via)
        if number(term) is not None:
            return _A_NUMBER
        if isinstance(term, Struct) and term.args:  # also a name such as `voter(1)`: an unknown is never compound
            return Struct(term.name, tuple(map(self._shape, term.args)))
        return _A_PARTY if self._product.network.is_party(term) else term

    def _joined(self, cases: list[tuple[Guard, Term]]) -> Term:
        first = cases[0][1]
        if all(term == first for _, term in cases):
            return first
        if isinstance(first, Traced):
            return Traced(self._joined([(guard, t.peel(term)) for guard, term in cases]), first.own, first.via)
        shape = self._shape(first)
        if shape is _A_NUMBER or shape is _A_PARTY:
            return self._number(cases) if shape is _A_NUMBER else self._agent(cases)
        assert isinstance(first, Struct)
        rows = [[(guard, arg) for arg in term.args] for guard, term in cases if isinstance(term, Struct)]
        return Struct(first.name, tuple([self._joined(list(column)) for column in zip(*rows, strict=True)]))

    def _number(self, cases: list[tuple[Guard, Term]]) -> Term:
        joined = Sum.of(self._product.values.symbol("int"))
        for guard, term in cases:
            self.imply(guard, _is(joined, need_number(term)))
        return Unknown(joined, types.INT)

    def _agent(self, cases: list[tuple[Guard, Term]]) -> Term:
        """It has a flag for each name. A chain of equalities would make the solver try every way through it."""
        context, joined = self._product.network.machines[0].context, Sum.of(self._product.values.symbol("code"))
        names = {
            name: guard
            for name in self._product.network.names
            if (guard := any_of([both(case, context.unify(term, name, {})) for case, term in cases])) is not False
        }
        flags = [self.named(guard) for guard in names.values()]
        for name, flag in zip(names, flags, strict=True):
            self.imply(flag, _is(joined, self._product.code(name)))
            is_name = equal(joined, self._product.code(name))
            assert isinstance(is_name, Formula)
            self._flag_of_equation[is_name] = flag
        self._in_flags = Substitution(self._flag_of_equation)
        self._product.assume(all_of([negate(both(*pair)) for pair in combinations(flags, 2)]))
        self.imply(any_of([case for case, _ in cases]), any_of(flags))
        return Unknown(joined, types.enumeration([*names]))


def _is(left: Sum, right: Sum) -> Guard:
    """Two bounds, which cost the solver less than an equation that it may also make false."""
    return both(at_most(left, right), at_most(right, left))
