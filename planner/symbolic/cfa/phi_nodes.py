"""State merging with phi nodes: where the states that meet at a location differ, each edge assigns a new symbol.

Merging loses nothing: under an edge's assignments, the merged state is the one that the edge brought. At a loop head
the states that come back are not yet known, so the entries that earlier passes saw change get a phi node too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from planner.model.diagnostics import Undecided
from planner.model.logic import types
from planner.model.logic.formulas import (
    Guard,
    Operation,
    Sum,
    Symbol,
    Value,
    any_of,
    as_value,
    both,
    either,
    equal,
    symbols,
)
from planner.model.logic.terms import Struct, Term
from planner.model.plans.interpreter import Cursor
from planner.model.semantics.store import AWAITED, CLOCK, FORGOTTEN, OCCURRED, Family, Store, Trail, family_of
from planner.model.step.events import Point
from planner.symbolic.cfa.graph import Edge, Location, State
from planner.symbolic.cfa.precision import Precision, Varying
from planner.symbolic.cfa.state_layout import (
    Hole,
    Name,
    Slot,
    Table,
    TableReader,
    default_value,
    flatten,
    has_holes,
    is_read,
    is_rows,
    outline,
    owner,
    skeleton,
)
from planner.symbolic.cfa.symbolic_values import SymbolicValues

Arrival = tuple[Edge, State]
# A loop that adds more facts of one skeleton than this is taken to add them for ever.
_SPARE_SLOTS = 2
_COUNTER_PASSES = 6
_MAX_ORIGIN_SLOTS = 8


class StateMerger:
    def __init__(self, values: SymbolicValues, precision: Precision) -> None:
        self.values, self.precision = values, precision
        self._heads: dict[Location, tuple[Table, dict[Name, Symbol], Counter[Term]]] = {}

    def thread_shape(self, goal: Term) -> Term:
        if self.precision.counting and (shape := skeleton(goal, True)) in self.precision.counting:
            return shape
        return skeleton(goal)

    def cursor_shape(self, cursor: Cursor) -> Term:
        """Once a counter of the protocol is held in a symbol, so are the plan's, which count in step with it."""
        return skeleton(registers(cursor), bool(self.precision.counting))

    def fact_shape(self, fact: Struct) -> Term:
        if fact.name == FORGOTTEN:
            return fact
        return outline(fact) if family_of(fact) in self.precision.counted else skeleton(fact)

    def key(self, state: State) -> object:
        shapes = Counter([self.thread_shape(goal) for goal in state.point.threads])
        return frozenset(shapes.items()), state.cursor and self.cursor_shape(state.cursor)

    def table(self, state: State, facts: Iterable[tuple[Struct, Guard]]) -> Table:
        table: Table = {}
        flatten(table, "thread", [(goal, self.thread_shape(goal), g) for goal, g in state.point.threads.items()])
        flatten(table, "fact", [(fact, self.fact_shape(fact), guard) for fact, guard in facts])
        if state.cursor and state.cursor.values:
            flatten(table, "cursor", [(registers(state.cursor), self.cursor_shape(state.cursor), True)])
        return table

    def state(self, table: Table, like: State, store: Store) -> State:
        """The state of a table, whose facts are added to a draft."""
        reader = TableReader(table, self.values)
        threads: dict[Struct, Guard] = {}
        for goal, guard in reader.items("thread"):
            threads[goal] = either(threads.get(goal, False), guard)
        for fact, guard in reader.items("fact"):
            store.add(fact, guard)
        cursor = like.cursor
        if cursor and cursor.values:
            cursor = cursor._replace(values=reader.items("cursor")[0][0].args)
        return State(Point(threads, store), cursor)

    def join(self, location: Location, arrivals: list[Arrival]) -> State:
        """Only the facts that have changed since the states parted are looked at."""
        stores = [state.point.store for _, state in arrivals]
        common, changed = _divergence(stores)
        shapes = {self.fact_shape(fact): family_of(fact) for fact in changed}
        held = [self._facts_of(store, shapes) for store in stores]
        tables = [self.table(state, facts) for (_, state), facts in zip(arrivals, held, strict=True)]
        store = stores[0].draft()
        for fact, _ in held[0]:
            store.put(fact, False)
        state = self.state(self._merge(location, arrivals, tables, {})[0], arrivals[0][1], store)
        store.finish()
        made = [fact for fact, _ in self._facts_of(store, shapes)]
        store.trail = Trail(tuple(dict.fromkeys([*changed, *made])), common, common.length + 1 if common else 0)
        return state

    def _facts_of(self, store: Store, shapes: dict[Term, Family]) -> list[tuple[Struct, Guard]]:
        found: dict[Struct, Guard] = {}
        for shape, family in shapes.items():
            bucket = store.buckets.get(family)
            if bucket and isinstance(shape, Struct) and shape in bucket.facts:
                found[shape] = bucket.facts[shape]
        for family in dict.fromkeys(shapes.values()):
            if bucket := store.buckets.get(family):
                loose = bucket.facts if family in self.precision.counted else bucket.loose
                found |= {fact: bucket.facts[fact] for fact in loose if self.fact_shape(fact) in shapes}
        return list(found.items())

    def _merge(
        self, location: Location, arrivals: list[Arrival], tables: list[Table], varying: Varying
    ) -> tuple[Table, dict[Name, Symbol]]:
        joined: Table = {}
        phis: dict[Name, Symbol] = {}
        made: dict[object, Symbol] = {}
        for name in dict.fromkeys([name for table in tables for name in table]) | varying:
            entries = [table.get(name, default_value(name)) for table in tables]
            if name not in varying and all(entry == entries[0] for entry in entries):
                joined[name] = entries[0]
                continue
            if is_rows(name):
                joined[name] = self._by_arrival(arrivals, entries, made)
                continue
            read = [entry for entry, table in zip(entries, tables, strict=True) if is_read(name, table)]
            values = [*read, varying[name]] if name in varying else read
            first = values[0] if len(set(values)) == 1 else None
            if first is not None and self._is_constant_in_run(name, first):
                joined[name] = first
                continue
            kind = None if isinstance(name, Slot) else name.type if name.type.is_numeric else types.CONSTANT
            alike = kind, tuple(entries), location.key in self.precision.heads and self._equality_class(location, name)
            if alike not in made:
                hint = next((symbol.hint for symbol in symbols(entries) if isinstance(name, Hole)), "")
                hint = hint[1:].capitalize() if hint.startswith("$") else hint
                made[alike] = self.values.symbol("bool") if kind is None else self.values.symbol_of(kind, hint)
                for (edge, _), entry in zip(arrivals, entries, strict=True):
                    edge.assign[made[alike]] = entry
            phis[name] = made[alike]
            joined[name] = as_value(phis[name])
        location.phis = list(made.values())
        return joined, phis

    def _by_arrival(self, arrivals: list[Arrival], entries: list[Value], made: dict[object, Symbol]) -> Guard:
        """A guard over the columns of a relation has no one truth value, so a phi node says which of them counts."""
        if "arrival" not in made:
            made["arrival"] = self.values.symbol("int")
            for n, (edge, _) in enumerate(arrivals):
                edge.assign[made["arrival"]] = Sum.of(n)
        cases: dict[Guard, Guard] = {}
        for n, entry in enumerate(entries):
            assert not isinstance(entry, Sum)
            cases[entry] = either(cases.get(entry, False), equal(Sum.of(made["arrival"]), Sum.of(n)))
        return any_of([both(arrived, entry) for entry, arrived in cases.items()])

    def _equality_class(self, head: Location, name: Name) -> object:
        """Variables and a plan's registers that enter a loop equal are taken to stay so, until seen to differ.

        Otherwise z3 would have to find out, for each loop, that a plan counts in step with its protocol.
        """
        is_variable = isinstance(name, Hole) and name.slot.group in ("thread", "cursor")
        return self.precision.equality_classes.get((head.key, name), 0) if is_variable else name

    def _is_constant_in_run(self, name: Name, value: Value) -> bool:
        """A part of a term that depends on the inputs alone needs no symbol, though the term may be absent."""
        inputs = self.values.start.picks
        return owner(name) is not None and all(s in inputs for s in symbols([value]))

    def open_loop(self, head: Location, arrivals: list[Arrival]) -> State:
        """Joins the states that enter a loop, with a symbol for each entry that earlier passes saw it change."""
        tables = [self.table(state, state.point.store) for _, state in arrivals]
        # An invariant is linear, so it can speak of a product or a remainder only through a symbol.
        computed = [name for name, entry in tables[0].items() if _is_computed(entry)]
        varying = self.precision.heads[head.key] | dict.fromkeys(computed)
        if self.precision.layouts:  # from here on a relation symbol means the rows at this head
            reading = [name for table in tables for name, entry in table.items() if _reads_relation(entry)]
            varying = varying | dict.fromkeys([name for name in reading if not is_rows(name)])
        joined, phis = self._merge(head, arrivals, tables, varying)
        entering = dict.fromkeys([name for table in tables for name in table if isinstance(name, Slot)])
        self._heads[head] = joined, phis, Counter([slot.skeleton for slot in entering if slot.group == "fact"])
        head.scope = symbols(joined.values())
        state = self.state(joined, arrivals[0][1], Store())
        state.point.store.finish().trail = Trail(tuple([fact for fact, _ in state.point.store]), None, 0)
        return state

    def close_loop(self, head: Location, edge: Edge, state: State) -> None:
        """Fits a state that comes round again to the head's, or notes what the next pass must allow for."""
        joined, phis, entering = self._heads[head]
        table = self.table(state, state.point.store)
        changed_entries = []
        parts: dict[tuple[Symbol, Value], int] = {}
        for name in {**joined, **table}:
            entry = table.get(name, default_value(name))
            if name in phis:
                if edge.assign.setdefault(phis[name], entry) != entry:
                    new = parts.setdefault((phis[name], entry), self.precision.number(object()) + 1)
                    self.precision.equality_classes[head.key, name], self.precision.refined = new, True
            elif entry != joined.get(name, default_value(name)) and is_read(name, table):
                changed_entries.append(name)
        if changed_entries:
            self.precision.refined = True
            varying = self.precision.heads[head.key]
            for name in changed_entries:
                entry = table.get(name, default_value(name))
                is_first = not is_read(name, joined) and varying.get(name, entry) == entry
                varying[name] = entry if is_first and self._is_constant_in_run(name, entry) else None
            new_slots = [name for name in changed_entries if isinstance(name, Slot) and name not in joined]
            self._notice_growth(head, new_slots, entering, table)

    def _notice_growth(self, head: Location, new: list[Slot], entering: Counter[Term], table: Table) -> None:
        precision = self.precision
        if any(isinstance(slot.group, tuple) and slot.ordinal > _MAX_ORIGIN_SLOTS for slot in new):
            raise Undecided("a loop gathers values from ever more senders or secrets; name the senders, or bound it")
        facts = [(s, s.skeleton) for s in new if s.group == "fact" and isinstance(s.skeleton, Struct)]
        for slot, shape in facts:
            family = family_of(shape)
            if family[0] == OCCURRED and family[1]:
                precision.unrecorded.add(family[1])
                precision.reset_loops()
            elif precision.layouts and family[0] not in (AWAITED, CLOCK, FORGOTTEN) and has_holes(outline(shape)):
                precision.layouts.setdefault(outline(shape), {})  # with one relation, there is no gain in saving more
                precision.reset_loops()
            elif slot.ordinal >= entering[shape] + _SPARE_SLOTS and shape not in precision.capacity:
                if family[0] == AWAITED:
                    raise Undecided("a loop may await ever more replies; wait for each before sending the next")
                # A fact that starts as a constant and is then replaced needs only one slot, once they share it.
                alike = [
                    n for n in table if isinstance(n, Slot) and skeleton(n.skeleton, True) is skeleton(shape, True)
                ]
                if family not in precision.counted and 1 < len({name.skeleton for name in alike}) <= 3:
                    precision.counted.add(family)
                elif precision.relational:
                    precision.layouts.setdefault(outline(shape), {})
                else:
                    precision.capacity[shape] = 0
                precision.reset_loops()
        numbered = {family_of(s) for _, s in facts if s.name != FORGOTTEN and skeleton(s, True) is not s}
        for family in numbered - precision.counted:
            precision.growth[head.key, family] = precision.growth.get((head.key, family), 0) + 1
            if precision.growth[head.key, family] >= _COUNTER_PASSES:
                precision.counted.add(family)
                precision.reset_loops()


def _reads_relation(entry: Value) -> bool:
    return any(symbol.kind == "relation" for symbol in symbols([entry]))


def _is_computed(entry: Value) -> bool:
    return isinstance(entry, Sum) and any(isinstance(symbol, Operation) for symbol, _ in entry.terms)


def registers(cursor: Cursor) -> Struct:
    return Struct(f"node {cursor.node}", cursor.values)


def _divergence(stores: list[Store]) -> tuple[Trail | None, list[Struct]]:
    """The last step that all the stores have in common, and the facts that any has changed since."""
    changed: dict[Struct, None] = {}
    trails = {id(store.trail): store.trail for store in stores}
    while len(trails) > 1:
        longest = max(trail.length for trail in trails.values() if trail)
        for trail in [trail for trail in trails.values() if trail and trail.length == longest]:
            changed |= dict.fromkeys(trail.changed)
            del trails[id(trail)]
            trails[id(trail.earlier)] = trail.earlier
    return next(iter(trails.values())), list(changed)
