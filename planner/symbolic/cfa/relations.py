"""The facts that a loop accumulates, as uninterpreted relations (as in Ivy and mypyvy). Nothing is forgotten.

All facts of one shape are one entry of the state, whose guard says which rows are there. At a loop head that guard is
a relation symbol, and each edge into the head defines the symbol anew. A row has a column for each value of the fact,
and for each origin that the value may have.

A look-up that binds a value gives one solution over new variables, which stands for all rows. The step function
quantifies them where it negates, and an effect takes place for all their values. Where a program goes on with such
a value, one solution is chosen (Hilbert's choice). That keeps every run, and adds none if the solution is unique.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from planner.model.ast.theory import And, Condition, Flow, Property, atoms, own_terms
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import (
    Guard,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    as_value,
    both,
    conjuncts,
    either,
    negate,
    same_value,
    symbols,
    unless,
)
from planner.model.logic.functions import calls_in
from planner.model.logic.places import Place
from planner.model.logic.quantifiers import Relation, exists, is_first_order, renaming, solved
from planner.model.logic.terms import Struct, Term
from planner.model.semantics import provenance
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import conditions, programs
from planner.model.semantics.derived.functional_fluents import is_same, rivals
from planner.model.semantics.solutions import Env, Solutions
from planner.model.semantics.store import FORGOTTEN, Store, family_of
from planner.model.semantics.symbolic_domain import Instances
from planner.symbolic.cfa.abstract_domain import AbstractDomain
from planner.symbolic.cfa.graph import Edge
from planner.symbolic.cfa.precision import Varying
from planner.symbolic.cfa.state_layout import Slot, Table, TableReader, default_value, flatten, outline, rows_of
from planner.symbolic.cfa.symbolic_values import unknowns_in


class Rows(NamedTuple):
    """One shape. `columns` is its table and `fact` its general row, both over the relation's parameters."""

    relation: Relation
    columns: Table
    fact: Struct


class RelationalDomain(AbstractDomain):
    """Answers the step function's look-ups and changes from the `rows` of each shape that accumulates."""

    rows: Mapping[Term, Rows] = {}
    _shapes = 0

    def begin_pass(self) -> None:
        if len(self.precision.layouts) > self._shapes:  # what the last pass saw change has since gone into relations
            self._shapes = len(self.precision.layouts)
            self.precision.reset_loops()
        super().begin_pass()
        self.rows = {shape: self._rows(layout) for shape, layout in self.precision.layouts.items() if layout}

    def _rows(self, layout: Varying) -> Rows:
        kinds = {n: "bool" if isinstance(n, Slot) else "int" if n.type.is_numeric else "code" for n in layout}
        parameters = {name: self.values.symbol(kinds[name]) for name, fixed in layout.items() if fixed is None}
        self._quantified.update(parameters.values())
        columns = {name: as_value(parameters[name]) if fixed is None else fixed for name, fixed in layout.items()}
        relation = Relation(self.values.symbol("relation").newest, list(parameters.values()))
        return Rows(relation, columns, TableReader(columns, self.values).items("fact")[0][0])

    def enter_loop(self, edge: Edge, old: Store) -> Store:
        """The store at a loop head. The edge defines each relation as the rows that it brings."""
        store = old.draft()
        for fact, _ in old:
            if fact.name != FORGOTTEN and outline(fact) in self.precision.layouts:
                self._absorb(store, fact, ())
        for shape, (relation, _, _) in self.rows.items():
            edge.assign[relation] = store.get(rows_of(shape))
            store.put(rows_of(shape), relation.of_parameters)
        return store.finish()

    def _absorb(self, store: Store, fact: Struct, variables: Sequence[Symbol]) -> None:
        """Moves a fact into the entry of its shape, for all values of the variables."""
        shape, guard = outline(fact), store.get(fact)
        table: Table = {}
        flatten(table, "fact", [(fact if self.reads_origins else t.plain(fact), shape, True)])
        store.put(fact, False)
        if self._widen(shape, table) or shape not in self.rows:
            self.precision.refined = True
            return
        row = [same_value(v, table.get(name, default_value(name))) for name, v in self.rows[shape].columns.items()]
        store.add(rows_of(shape), exists(variables, all_of([guard, *row])))

    def _widen(self, shape: Term, table: Table) -> bool:
        """Makes room for a row, and says whether that was needed. An origin that all rows have needs no column."""
        old = self.precision.layouts.get(shape)
        new: Varying = {
            name: True if table.get(name) is True and (not old or old.get(name) is True) else None
            for name in {**(old or {}), **table}
        }
        self.precision.layouts[shape] = new
        return new != old

    def generalize(self, store: Store, variables: Sequence[Symbol]) -> None:
        for fact, guard in list(store):
            if fact.name != FORGOTTEN and not set(variables).isdisjoint(symbols([guard, *values_in(fact)])):
                self._absorb(store, fact, variables)

    def lookup_abstracted(
        self, store: Store, site: Condition | None, pattern: Struct, env: Env, binding: bool
    ) -> Solutions:
        found: Solutions = []
        for shape, (relation, _, fact) in self.rows.items():
            if fact.name != pattern.name or (rows := store.get(rows_of(shape))) is False:
                continue
            variables, bound = self._copies(relation.parameters), dict(env)
            row = self.values.substituted(fact, renaming(relation.parameters, variables))
            if (fits := self.context.unify(pattern, row, bound)) is False:
                continue
            given = Substitution({s: v for part in conjuncts(fits) for s, v in solved(part, variables).items()})
            arguments = [given.value(as_value(variable)) for variable in variables]
            held = Substitution(dict(zip(relation.parameters, arguments, strict=True))).guard(rows)
            guard, left = both(given.guard(fits), held), [v for v in variables if v in symbols(arguments)]
            if left and not is_first_order([guard]) and set(left) & set(symbols(map(Sum.of, calls_in([guard])))):
                raise Undecided(_FROM_ITEMS)
            if binding and len(bound) > len(env):
                self.context.variables += left
                found.append((guard, self._substituted_env(bound, given)))
            else:
                found.append((exists(left, guard), env))
        return [solution for solution in found if solution[0] is not False]

    def drop_abstracted(
        self,
        store: Store,
        fact: Struct,
        guard: Guard,
        variables: Sequence[Symbol],
        weaker: Sequence[str],
        spared: tuple[Term, ...] | None = None,
    ) -> None:
        for shape, rows in self.rows.items():
            if rows.fact.name == fact.name and (held := store.get(rows_of(shape))) is not False:
                hit = both(guard, self.context.unify(t.plain(rows.fact), t.plain(fact), {}))
                hit = unless(hit, is_same(self.context, rows.fact, spared))
                store.put(rows_of(shape), unless(held, hit := exists(variables, hit)))
                for modes in weaker if hit is not False else ():
                    left, guard_left, own = self.apart(rows.fact, both(held, hit), rows.relation.parameters)
                    assert isinstance(left, Struct)
                    store.add(left := Struct(modes, left.args), guard_left)
                    self._absorb(store, left, own)

    def choose(self, solutions: Solutions, variables: Sequence[Symbol], future: Term) -> Solutions:
        if all(isinstance(v, Place) for v in variables) and not is_first_order([guard for guard, _ in solutions]):
            return super().choose(solutions, variables, future)
        chosen: Solutions = []
        cases = [self._case(self.context.resolve(future, env, True), guard, variables) for guard, env in solutions]
        for (term, guard, kept), (_, env) in zip(cases, solutions, strict=True):
            choice = self._choice(guard, kept)
            chosen.append((choice.guard(guard), self._substituted_env(env, choice)))
            if self._compares_origins:
                same = all_of([same_value(v, choice.value(v)) for v in _origin_values(term)])
                self.mark_unsupported(both(choice.guard(guard), exists(kept, unless(guard, same))), _AMBIGUOUS)
        if self._needs_all_solutions and any(kept for _, _, kept in cases):
            for (term, guard, kept), (taken, env) in product(cases, chosen):
                alike = self.context.unify(term, self.context.resolve(future, env, True), {})
                self.mark_unsupported(both(taken, exists(kept, unless(guard, alike))), _AMBIGUOUS)
        return chosen

    def one_of(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[Term, Guard, Guard]:
        _, guard, kept = self._case(term, guard, variables)
        choice = self._choice(guard, kept)
        chosen = self.values.substituted(term, choice)
        return chosen, choice.guard(guard), exists(kept, unless(guard, self.context.unify(term, chosen, {})))

    def _choice(self, guard: Guard, variables: Sequence[Symbol]) -> Substitution:
        choice = renaming(variables, copies := self._copies(variables))
        self._quantified.difference_update(copies)
        self.axioms |= dict.fromkeys(copies, either(negate(exists(variables, guard)), choice.guard(guard)))
        return choice

    def invariants(self, store: Store) -> Guard:
        """What is so in each real state by construction, and is hard or impossible to show by induction."""
        state, violations = ConditionEvaluator(self.context, store), []
        piled_up = {family_of(rows.fact)[1] for rows in self.rows.values() if rows.fact.name == "+"}
        for key in [key for key in self.theory.functions if key in piled_up]:
            with suppress(Undecided):
                violations.append(
                    self.context.some(len(self.context.variables), rivals(self.context, key, state.lookup))
                )
        return both(negate(any_of(violations)), self.totals.axioms(state))

    def _case(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[Term, Guard, list[Symbol]]:
        """Quantifies the variables that the term does not hold, and lists the others."""
        held = symbols(values_in(term))
        return term, exists([v for v in variables if v not in held], guard), [v for v in variables if v in held]

    @cached_property
    def _compares_origins(self) -> bool:
        """A run can send one row's value, and go on with an equal value of another origin. No one choice does both."""
        steering = conditions(self.theory, replace(self.query, properties=()))
        if any(map(_flows, [*steering, *(self.plan.conditions() if self.plan else ())])):
            return True
        return not all(map(_reads_one_origin, (*self.query.properties, *self.query.lemmas)))

    @cached_property
    def _needs_all_solutions(self) -> bool:
        """A plan must be able to end whichever ways are open, and a value is `fresh` only if they all say so."""
        theory = self.theory
        written = [term for part in programs(theory, self.query) for term in own_terms(part)]
        written += [reply for group in theory.expects.values() for law in group for reply in law.replies]
        written += [outcome for group in theory.senses.values() for law in group for outcome in law.outcomes]
        says_fresh = any(pick.fresh for term in written for pick in types.picks_in(term))
        return self.plan is not None or (self.reads_origins and says_fresh)

    def instances(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> list[Instances]:
        return [self.apart(term, guard, variables)]

    def apart(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> Instances:
        _, guard, kept = self._case(term, guard, variables)
        renamed = renaming(kept, copies := self._copies(kept))
        return self.values.substituted(term, renamed), renamed.guard(guard), tuple(copies)

    def _copies(self, originals: Sequence[Symbol]) -> list[Symbol]:
        copies = [
            self.data.place(old.size) if isinstance(old, Place) else self.values.symbol(old.kind, old.hint)
            for old in originals
        ]
        self._quantified.update(copies)
        return copies

    @cached_property
    def _quantified(self) -> set[Symbol]:
        """The symbols that stand for the values of all rows at once."""
        return set()

    def summary_of(self, items: Term) -> Sum:
        self._need_one_value(items)
        return super().summary_of(items)

    def is_in_summary(self, item: Term, summary: Term) -> Guard:
        self._need_one_value(item, summary)
        return super().is_in_summary(item, summary)

    def _need_one_value(self, *terms: Term) -> None:
        """A summary answers with one havoc symbol, which would be the same for every row."""
        if not self._quantified.isdisjoint(symbols([leaf.value for term in terms for leaf in unknowns_in(term)])):
            self.take_apart()


_FROM_ITEMS = "a test searches the facts that a law made from a list's items; ask about a value, or search the list"
_AMBIGUOUS = "a test may find several of the facts that a loop piles up, and the program goes on with their values"


def _flows(condition: Condition | None) -> list[Flow]:
    return [atom for atom in atoms(condition) if isinstance(atom, Flow)]


def _reads_one_origin(claim: Property) -> bool:
    """Whether one row is the worst for it: it has a single `learns`, which it forbids or whose subject is fixed."""
    condition = claim.condition
    if not (flows := _flows(condition)):
        return True
    if len(flows) > 1 or flows[0].relation != "learns":
        return False
    is_forbidden = claim.kind == "never" and flows[0] in (
        condition.conditions if isinstance(condition, And) else [condition]
    )
    return is_forbidden or not t.variables(flows[0].subject)


def values_in(term: Term) -> list[Value]:
    """The unknown values in a term, and all that says which origins they have."""
    return [*[leaf.value for leaf in unknowns_in(term)], *_origin_values(term)]


def _origin_values(term: Term) -> list[Value]:
    origins = [entry for part in provenance.traced_parts(term) for entry in (*part.own, *part.via)]
    return [value for origin, guard in origins for value in (guard, *values_in(origin))]
