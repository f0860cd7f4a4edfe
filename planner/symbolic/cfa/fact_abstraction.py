"""Predicate abstraction of the facts that a loop accumulates, which keeps the state at its head finite.

Of the facts of one shape only a few are kept. For the rest the state has a bit that says that there were some, and a
bit for each tracked predicate that one of them satisfied, such as "a `paid(P)` over the budget". No fact is dropped
without setting its bits. Receptions are renamed after the values that still hold them, so they too stay finite.

It serves the methods that cannot hold a relation, and each `learns` that must tell the rounds of a reception apart.
Safety is otherwise proved with `relations`, which forgets nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, product
from math import prod

from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Sum,
    all_of,
    any_of,
    both,
    either,
    equal,
    negate,
    same_value,
    unless,
)
from planner.model.logic.terms import Origins, Struct, Term, Traced
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context
from planner.model.semantics.solutions import under
from planner.model.semantics.store import FORGOTTEN, TOLD, Store
from planner.symbolic.cfa.graph import Edge, State
from planner.symbolic.cfa.phi_nodes import StateMerger, registers
from planner.symbolic.cfa.precision import FactPredicate
from planner.symbolic.cfa.state_layout import Hole, Table, TableReader, default_value, flatten
from planner.symbolic.cfa.symbolic_values import unknowns_in

SOME, HAD_ORIGINS = "some", "had origins"
MAX_KEPT, MAX_ENUMERATED = 16, 32
ONCE = "once"  # names a reception that comes before every loop
Facts = list[tuple[Struct, Guard]]


def marker(shape: Term, what: str | int) -> Struct:
    return Struct(FORGOTTEN, (shape, what))


def satisfies(context: Context, predicate: FactPredicate, fact: Struct) -> Guard:
    evaluator = ConditionEvaluator(context, Store())
    scope = len(context.variables)
    solutions = evaluator.unify(predicate.pattern, fact, dict(predicate.bindings))
    for test in predicate.tests:
        solutions = [found for guard, env in solutions for found in under(guard, evaluator.solve(test, env))]
    return context.some(scope, solutions)


class FactAbstraction:
    """Keeps the newest facts `for_planning`. A proof keeps the oldest, or tries both."""

    def __init__(self, context: Context, merger: StateMerger, for_planning: bool) -> None:
        self.context, self.merger, self.for_planning = context, merger, for_planning
        self.values, self.precision = merger.values, merger.precision

    def abstract(self, head: object, edge: Edge, state: State) -> State:
        state = state._replace(point=state.point._replace(store=self._enumerate(state.point.store)))
        if self.precision.capacity:
            state = state._replace(point=state.point._replace(store=self._drop_excess(edge, state.point.store)))
        renames = self.context.needs.receptions and not self.precision.relational
        return self._rename_receptions(head, state) if renames else state

    def _enumerate(self, old: Store) -> Store:
        """A fact about one of a few listed names is entered under each of them, and so does not accumulate."""
        store = old.draft()
        for fact, guard in old:
            if fact.flags & t.SYMBOLIC and self._accumulates(fact):
                listed = {leaf: names for leaf in unknowns_in(fact) if (names := leaf.type.members)}
                if listed and prod(map(len, listed.values())) <= MAX_ENUMERATED:
                    store.put(fact, False)
                    for chosen in product(*listed.values()):
                        case = dict(zip(listed, chosen, strict=True))
                        alike = [self.context.unify(leaf, name, {}) for leaf, name in case.items()]
                        store.add(_filled(fact, case), all_of([guard, *alike]))
        return store.finish()

    def _accumulates(self, fact: Struct) -> bool:
        return fact.name == TOLD or self.merger.fact_shape(fact) in self.precision.capacity

    def _drop_excess(self, edge: Edge, old: Store) -> Store:
        by_shape: dict[Term, Facts] = {}
        for fact, guard in old:
            if (shape := self.merger.fact_shape(fact)) in self.precision.capacity:
                by_shape.setdefault(shape, []).append((fact, guard))
        newest: Guard = self.for_planning
        if self.precision.witnessed and not self.for_planning:
            # One bit for all shapes, so that the facts of one round are kept together.
            newest = self.values.symbol("bool")
            edge.selectors.append(newest)
        store = old.draft()
        for shape, facts in by_shape.items():
            capacity = self._capacity(shape, len(facts))
            if len(facts) > capacity:
                facts = _distinct(shape, facts) if capacity else facts
                places = _places([guard for _, guard in facts], capacity, newest)
                for (fact, guard), where in zip(facts, places, strict=True):
                    store.put(fact, False)
                    self._summarise(store, shape, fact, unless(guard, any_of(where)))
                for place in range(capacity):
                    for fact, guard in self._select(edge, shape, facts, [where[place] for where in places]):
                        store.add(fact, guard)
        return store.finish()

    def _capacity(self, shape: Term, facts: int) -> int:
        """Every fact must be among the oldest or among the newest, or a proof could not keep it as its witness."""
        capacity = self.precision.capacity[shape]
        if capacity and facts > 2 * capacity:
            if facts > 2 * MAX_KEPT:
                raise Undecided(f"a loop works on over {2 * MAX_KEPT} facts of one kind that hold unknown values")
            capacity = self.precision.capacity[shape] = (facts + 1) // 2
            self.precision.refined = True
        return capacity

    def _summarise(self, store: Store, shape: Term, fact: Struct, lost: Guard) -> None:
        store.add(marker(shape, SOME), lost)
        if any(not isinstance(part.value, t.Unknown) for part in provenance.traced_parts(fact)):
            store.add(marker(shape, HAD_ORIGINS), lost)
        for predicate, number in self.precision.predicates.items():
            if predicate.pattern.name == fact.name and len(predicate.pattern.args) == len(fact.args):
                store.add(marker(shape, number), both(lost, satisfies(self.context, predicate, fact)))

    def _select(self, edge: Edge, shape: Term, facts: Facts, chosen: list[Guard]) -> Facts:
        """The one fact whose condition in `chosen` holds."""
        cases: list[tuple[Guard, Table]] = []
        for (fact, _), guard in zip(facts, chosen, strict=True):
            if guard is not False:
                cases.append((guard, {}))
                flatten(cases[-1][1], "fact", [(fact, shape, True)])
        joined: Table = {}
        for name in dict.fromkeys([name for _, table in cases for name in table]):
            entries = [(guard, table.get(name, default_value(name))) for guard, table in cases]
            if not isinstance(name, Hole):
                joined[name] = any_of([both(guard, entry) for guard, entry in entries if not isinstance(entry, Sum)])
            elif all(entry == entries[0][1] for _, entry in entries):
                joined[name] = entries[0][1]
            else:
                symbol = self.values.symbol_of(name.type)
                value = joined[name] = Sum.of(symbol)
                entries.append((negate(any_of(chosen)), ZERO))
                edge.defined[symbol] = any_of([both(g, equal(value, e)) for g, e in entries if isinstance(e, Sum)])
        return TableReader(joined, self.values).items("fact")

    def _rename_receptions(self, head: object, state: State) -> State:
        """Names each reception after a value that still holds it. The others are known only as `EARLIER`."""
        point, cursor = state
        holders: dict[Struct, Origins] = {}
        groups = [list(point.threads.items()), [(f, g) for f, g in point.store if f.flags & t.TRACED]]
        groups.append([(registers(cursor), True)] if cursor else [])
        shapes: list[Callable[[Struct], Term]] = [self.merger.thread_shape, self.merger.fact_shape, _bare_name]

        def visit(change: Callable[[Traced, Struct], Term]) -> list[Facts]:
            found: list[Facts] = []
            for group, shape_of in zip(groups, shapes, strict=True):
                seen: Counter[Term] = Counter()
                found.append([])
                for term, guard in group:
                    seen[shape := shape_of(term)] += 1
                    names = (
                        Struct(provenance.RECEPTION, (self.precision.number((head, shape, seen[shape], n)),))
                        for n in count()
                    )
                    changed = _each_traced(term, change, names)
                    assert isinstance(changed, Struct)
                    found[-1].append((changed, guard))
            return found

        def collect(value: Traced, name: Struct) -> Term:
            if own := tuple([pair for pair in _receptions(value.own) if len(pair[0].args) == 1]):
                holders[name] = own
            return value

        def overlap(held: Origins) -> Origins:
            guards = dict(held)
            shared = [(name, any_of([both(g, guards.get(r, False)) for r, g in own])) for name, own in holders.items()]
            shared += [
                (Struct(name.name, (*name.args, provenance.EACH)), both(guard, g))
                for part, guard in held
                for name, own in (holders.items() if _is_reception(part) and len(part.args) > 1 else ())
                for whole, g in own
                if whole.args[0] == part.args[0]
            ]
            return provenance.union([*shared, (provenance.EARLIER, provenance.any_counts(_receptions(held)))])

        def rename(value: Traced, name: Struct) -> Term:
            own = _others(value.own) + (((name, any_of([g for _, g in holders[name]])),) if name in holders else ())
            via = _others(value.via) + tuple(
                [p for p in overlap(provenance.union(value.own + value.via)) if p[0] is not name]
            )
            return provenance.trace(value.value, own, via)

        visit(collect)
        threads, facts, held = visit(rename)
        store = point.store.draft()
        told = [(f, g) for f, g in store.family((TOLD, None)) if _is_reception(f.args[1])]
        for fact, _ in groups[1] + told:
            store.put(fact, False)
        for fact, guard in facts:
            store.add(fact, guard)
        for fact, guard in told:
            assert isinstance(fact.args[1], Struct)
            for name, shared in overlap(((fact.args[1], guard),)):
                store.add(Struct(TOLD, (fact.args[0], name)), shared)
        if any(m.args[1] == SOME and _tells_reception(m.args[0]) for m, _ in store.family((FORGOTTEN, None))):
            raise Undecided("a loop passes received values to ever more agents, and `learns` asks which; name them")
        merged: dict[Struct, Guard] = {}
        for goal, guard in threads:
            merged[goal] = either(merged.get(goal, False), guard)
        cursor = cursor and cursor._replace(values=held[0][0].args)
        return State(point._replace(threads=merged, store=store.finish()), cursor)


def _bare_name(term: Struct) -> Term:
    return Struct(term.name)


def _places(present: list[Guard], capacity: int, newest: Guard) -> list[list[Guard]]:
    """For each fact and each place, the condition under which the fact is kept there."""

    def in_turn(guards: list[Guard]) -> list[list[Guard]]:
        filled: list[Guard] = [n == 0 for n in range(capacity)]  # filled[n]: exactly n places are taken
        found = []
        for guard in guards:
            found.append([both(guard, exactly) for exactly in filled])
            filled = [either(unless(filled[n], guard), n > 0 and both(filled[n - 1], guard)) for n in range(capacity)]
        return found

    pairs = zip(in_turn(present), in_turn(present[::-1])[::-1], strict=True)
    return [[either(unless(a, newest), both(b, newest)) for a, b in zip(old, new, strict=True)] for old, new in pairs]


def _distinct(shape: Term, facts: Facts) -> Facts:
    """A fact that is gained again, with the same values and origins, must not take a second place."""
    tables: list[Table] = [{} for _ in facts]
    for table, (fact, _) in zip(tables, facts, strict=True):
        flatten(table, "fact", [(fact, shape, True)])

    def alike(a: Table, b: Table) -> Guard:
        pairs = [(a.get(name, default_value(name)), b.get(name, default_value(name))) for name in a | b]
        return all_of([same_value(one, other) for one, other in pairs])

    return [
        (fact, unless(guard, any_of([both(facts[j][1], alike(tables[j], tables[i])) for j in range(i)])))
        for i, (fact, guard) in enumerate(facts)
    ]


def _filled(fact: Struct, case: dict[t.Unknown, Term]) -> Struct:
    def fill(term: Term) -> Term:
        if isinstance(term, Traced):
            return provenance.inherit(fill(term.value), term)
        if isinstance(term, Struct):
            return _filled(term, case)
        return case.get(term, term) if isinstance(term, t.Unknown) else term

    return Struct(fact.name, tuple(map(fill, fact.args)))


def _is_reception(origin: Term) -> bool:
    """One that a loop may come round to. The others keep their names."""
    is_any = isinstance(origin, Struct) and origin.name == provenance.RECEPTION
    return is_any and not any(isinstance(part, Struct) and part.name == ONCE for part in t.subterms(origin))


def _tells_reception(shape: Term) -> bool:
    return isinstance(shape, Struct) and shape.name == TOLD and _is_reception(shape.args[1])


def _receptions(held: Origins) -> Origins:
    return tuple([pair for pair in held if _is_reception(pair[0])])


def _others(held: Origins) -> Origins:
    return tuple([pair for pair in held if not _is_reception(pair[0])])


def _each_traced(term: Term, change: Callable[[Traced, Struct], Term], names: Iterator[Struct]) -> Term:
    """Rewrites each value that has origins, handing it a name that depends only on where it stands."""
    name, bare = next(names), t.peel(term)
    if isinstance(bare, Struct) and bare.args:
        bare = Struct(bare.name, tuple([_each_traced(arg, change, names) for arg in bare.args]))
    return change(Traced(bare, term.own, term.via), name) if isinstance(term, Traced) else bare
