"""Incremental view maintenance: a `count` or `sum` over what a loop piles up is read from a ghost fact for each key.

The invariant: in each state of a real run, the fact `total(KEYS, N)` is there just if the view's value for those keys
is N, and N is not 0. A view without keys always has its fact. A step keeps that up by solving the view's condition
before and after it, for just the solutions that it touches, and adding the difference.

Where that cannot be done the total gets any value, or the whole view is *opaque*: an unknown function of its keys and
of how often it has been touched. Both only add runs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations, product
from typing import Literal, NamedTuple, NoReturn, Protocol, cast

from planner.model.ast import theory as n
from planner.model.diagnostics import DylogError, Undecided
from planner.model.logic import terms as t
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    at_most,
    both,
    equal,
    negate,
    symbols,
    unless,
)
from planner.model.logic.functions import IF, Function
from planner.model.logic.quantities import Quantity
from planner.model.logic.terms import Origins, Struct, Term
from planner.model.semantics import provenance
from planner.model.semantics.belief_revision import drop_all
from planner.model.semantics.conditions import ConditionEvaluator
from planner.model.semantics.context import Context
from planner.model.semantics.derived import aggregates
from planner.model.semantics.derived.aggregates import Cases, Row, conditional_sum
from planner.model.semantics.solutions import Env, under, when
from planner.model.semantics.store import FORGOTTEN, OCCURRED, TOTAL, Store, family_of
from planner.model.semantics.unification import is_ordered, need_decimal, need_number
from planner.model.step.views import (
    TOTAL_VALUE,
    Changes,
    View,
    as_set,
    blanked,
    determined,
    finds_keys,
    null_cases,
    occurrences_joined,
    view_of,
)
from planner.symbolic.cfa.precision import Precision
from planner.symbolic.cfa.state_layout import skeleton
from planner.symbolic.cfa.symbolic_values import unknowns_in


class Domain(Protocol):
    """What is needed here of `AbstractDomain`, which calls this module."""

    context: Context
    precision: Precision
    exact: bool
    searches: int

    @property
    def reads_origins(self) -> bool: ...
    def inexact(self, symbol: Symbol | str) -> Symbol: ...
    def one_of(self, term: Term, guard: Guard, variables: Sequence[Symbol]) -> tuple[Term, Guard, Guard]: ...


class _Delta(NamedTuple):
    """A solution that a step gains or loses. Where it `has_others`, it stands for several of the same keys."""

    keys: tuple[Term, ...]
    row: Row
    sign: int
    has_others: Guard


class RunningTotals:
    """`views` are those that the first state of this pass has."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self._context, self._precision = domain, domain.context, domain.precision
        self.views = {view.identity: replace(view) for view in domain.precision.views.values()}
        self._functions: dict[tuple[View, Term], Function] = {}
        self.summands: list[Value] = []
        self._is_updating = False
        forgotten = [family_of(shape) for shape in self._precision.capacity if isinstance(shape, Struct)]
        # These have no totals either, but their updates are still worked out, for the errors that they meet.
        self._forgotten = [
            view
            for view in self.views.values()
            if not view.is_opaque and (TOTAL, (view.name, len(view.keys) + 1)) in forgotten
        ]
        for view in self._forgotten:
            view.is_opaque = True

    def _refine(self, view: View, **changes: int) -> None:
        """The next pass will have the view so."""
        views = self._precision.views
        old = views.get(view.identity) or replace(view, name=f"total {len(views)}")
        views[view.identity] = new = replace(old, **changes)  # type: ignore[arg-type]
        self._precision.counted.update([(TOTAL, (new.name, size)) for size in (1, len(new.keys) + 1)])
        self._precision.reset_loops()

    # Reading

    def read(self, evaluator: ConditionEvaluator, aggregate: n.Aggregate, env: Env, is_kept: bool) -> Cases:
        """By listing the solutions, if no loop has piled them up."""
        cases = null_cases(self._context, *view_of(self._context, aggregate, env)) if self.views else []
        if not cases or any(view.identity not in self.views for _, view, _ in cases):
            return self._listed(evaluator, aggregate, env)
        found: Cases = []
        for guard, view, keys in cases:
            with self._context.faults.where(guard):
                totals = self._stored(evaluator, self.views[view.identity], keys, is_kept)
                found += [(both(guard, case), total) for case, total in totals]
        return [case for case in found if case[0] is not False]

    def _stored(self, evaluator: ConditionEvaluator, view: View, keys: Sequence[Term], is_kept: bool) -> Cases:
        aggregate = view.aggregate
        if self._is_updating:
            raise aggregates.Unlisted("a total is read by another")
        if is_kept and self._domain.reads_origins and not view.is_traced:
            self._refine(view, is_traced=True)
        if not view.is_opaque:
            return view.cases(evaluator, keys)
        if is_kept and view.is_traced:
            raise Undecided(
                f"the origins of `{aggregate.span.text}` cannot be followed through a loop; only compare it"
            )
        has_any = view in self._forgotten or self._has_any(evaluator, view, keys)
        value = self._unknown_value(evaluator, view, keys)
        if aggregate.is_count:
            least = ZERO if view in self._forgotten else Sum.of(1)
            value = IF(at_most(value, least), least, value)
        return [(True, Quantity(IF(has_any, value, ZERO), view.places).term)]

    def _has_any(self, evaluator: ConditionEvaluator, view: View, keys: Sequence[Term]) -> Guard:
        """Whether there is a solution. To ask also meets the errors that listing them all would."""
        self._remember(view.aggregate)
        scope = len(self._context.variables)
        found = aggregates.rows(evaluator, as_set(view.aggregate), dict(zip(view.keys, keys, strict=True)))
        self._make_room(view, found)
        self.summands += [value for row in found for value in (row.guard, *_values(row.values), *_values(row.amount))]
        return self._context.some(scope, [(row.guard, row.env) for row in found])

    def _make_room(self, view: View, rows: Iterable[Row]) -> bool:
        """Whether the view needs more decimal places for these amounts. The next pass will have them."""
        places = max([need_decimal(row.amount).places for row in rows], default=0)
        if places > view.places:
            self._refine(view, places=places)
        return places > view.places

    def _remember(self, aggregate: n.Aggregate) -> None:
        """An event that is only counted has no `done` fact so far."""
        events = {atom.key for atom in n.atoms(aggregate.condition) if isinstance(atom, n.Counted)}
        if not all(map(self._context.remembers, events)):
            self._context.needs.events |= events
            self._precision.reset_loops()

    def _listed(self, evaluator: ConditionEvaluator, aggregate: n.Aggregate, env: Env) -> Cases:
        searches = self._domain.searches
        if self._joins_unrecorded(aggregate.condition):
            self._need_view(aggregate, env)
        try:
            cases = aggregates.evaluate(evaluator, aggregate, env)
        except Undecided as limit:
            if not isinstance(limit, aggregates.Unlisted) and searches == self._domain.searches:
                raise
            self._need_view(aggregate, env)
        return cases if searches == self._domain.searches else self._need_view(aggregate, env)

    def _joins_unrecorded(self, condition: n.Condition) -> bool:
        if isinstance(condition, n.And | n.Or):
            return any(map(self._joins_unrecorded, condition.conditions))
        return isinstance(condition, n.Counted) and condition.key in self._precision.unrecorded

    def _need_view(self, aggregate: n.Aggregate, env: Env) -> NoReturn:
        view, keys = view_of(self._context, aggregate, env)
        condition = view.aggregate.condition
        if view.keys and self._domain.reads_origins and any(Changes(self._context, ()).touching(condition)):
            raise Undecided(f"`{aggregate.span.text}` asks about origins, and goes through what a loop piles up")
        for _, case, _ in null_cases(self._context, view, keys):
            if case.identity not in self._precision.views:
                self._refine(case, is_opaque=not finds_keys(self._context.theory, case.aggregate.condition, case.keys))
        raise aggregates.Unlisted(f"`{aggregate.span.text}` goes through what a loop piles up")

    def _unknown_value(self, evaluator: ConditionEvaluator, view: View, keys: Sequence[Term]) -> Sum:
        if not self._precision.relational:
            if any(blanked(key, self._context.variables) != key for key in keys):
                raise Undecided(f"`{view.aggregate.span.text}` is asked of each item of a list of unknown length")
            return Sum.of(self._domain.inexact("int"))
        self._domain.exact = False
        whole = Struct("", tuple(keys))
        function = self._functions.setdefault((view, skeleton(whole)), Function())
        return function(self._value(evaluator, view, ())[0], *_values(whole))

    # Updating

    def update(self, before: Store | None, store: Store, changed: Iterable[Struct]) -> None:
        """`store` has the step's other changes, and its event as an occurrence."""
        after = ConditionEvaluator(self._context, store)
        if self.views and before is None:
            self._start(store)
            self._update(store, lambda _: [(after, {}, 1)])
        elif self.views and before is not None:
            states = (ConditionEvaluator(self._context, before), -1), (after, 1)
            changes = Changes(self._context, changed)
            self._update(
                store, lambda view: [(s, env, sign) for env in self._touched(view, changes) for s, sign in states]
            )
        for fact, _ in [entry for key in self._precision.unrecorded for entry in store.family((OCCURRED, key))]:
            store.put(fact, False)

    def _start(self, store: Store) -> None:
        for view in self.views.values():
            if view.is_opaque or not view.keys:
                store.put(view.fact((), 0), True)
            if view.is_opaque:  # so that no result is carried from one location to another
                store.put(Struct(FORGOTTEN, (view.fact((), 0), "opaque")), True)

    def _is_followed(self, view: View) -> bool:
        return not view.is_opaque or view in self._forgotten

    def _touched(self, view: View, changes: Changes) -> list[Env]:
        condition = view.aggregate.condition
        found = list(changes.touching(condition))
        is_joined = occurrences_joined(condition) > 1 or not all(isinstance(atom, n.Counted) for atom, _ in found)
        if found and is_joined and self._joins_unrecorded(condition) and self._is_followed(view):
            raise Undecided("it would need the earlier occurrences")
        return list({frozenset(env.items()): env for _, env in found}.values())

    def _update(self, store: Store, touched: Callable[[View], list[tuple[ConditionEvaluator, Env, int]]]) -> None:
        self._is_updating = True
        for view in self.views.values():
            scope, searches = len(self._context.variables), self._domain.searches
            try:
                searched = touched(view)
                deltas = [d for each in searched if self._is_followed(view) for d in self._deltas(view, *each)]
                if searches != self._domain.searches:
                    raise Undecided("it would need forgotten facts")
                if not searched or self._make_room(view, [delta.row for delta in deltas]):
                    continue
                if view.is_opaque:
                    self._set(store, view, {(): (self._value(searched[-1][0], view, ())[0].plus(Sum.of(1)), ())})
                else:
                    self._add(store, view, deltas)
            except Undecided:
                self._context.release(scope)
                self._refine(view, is_opaque=True)
        self._is_updating = False

    def _deltas(self, view: View, state: ConditionEvaluator, env: Env, sign: int) -> Iterator[_Delta]:
        context, scope, condition = self._context, len(self._context.variables), view.aggregate.condition
        aggregate = view.aggregate
        if view.is_traced:  # a value has the origins of its fact only if it is looked up
            tests = [n.Compare("=", var, value, aggregate.span) for var, value in env.items() if var.name != "_"]
            aggregate = replace(aggregate, condition=n.And((condition, *tests), aggregate.span))
        rows = aggregates.rows(state, aggregate, {v: x for v, x in env.items() if v.name == "_" or not view.is_traced})
        released, known = context.release(scope), determined(context.theory, condition, env)
        for row in rows:
            keys = Struct("", tuple([t.plain(context.resolve(key, row.env)) for key in view.keys]))
            chosen: Term = Struct("", (keys, row.values, row.amount))
            guard, has_others = row.guard, cast(Guard, False)
            variables = [variable for variable in released if variable not in row.places]
            variables = [variable for variable in variables if variable in symbols([guard, *_values(chosen)])]
            if (row.places and variables) or blanked(keys, row.places) is not keys:
                raise Undecided("the items of a list are joined with facts, or have keys of their own")
            if variables:
                if not known.issuperset(view.keys) and blanked(keys, variables) is not keys:
                    raise Undecided("one step may change the totals of several keys")
                chosen, guard, has_others = self._domain.one_of(chosen, guard, variables)
            assert isinstance(chosen, Struct) and isinstance(chosen.args[0], Struct)
            is_unique = known.issuperset(t.variables(*n.terms_in(condition)))
            row = row._replace(guard=guard, values=chosen.args[1], amount=chosen.args[2])
            yield _Delta(chosen.args[0].args, row, sign, not is_unique and has_others)

    def _add(self, store: Store, view: View, deltas: list[_Delta]) -> None:
        context, state = self._context, ConditionEvaluator(self._context, store)
        totals: dict[tuple[Term, ...], tuple[Sum, Origins]] = {}
        for keys in dict.fromkeys([delta.keys for delta in deltas]):
            own = [(context.unify(Struct("", keys), Struct("", delta.keys), {}), delta) for delta in deltas]
            gained, lost = [
                aggregates.distinct(
                    context, [d.row._replace(guard=both(g, d.row.guard)) for g, d in own if d.sign == s]
                )
                for s in (1, -1)
            ]
            more, less = [conditional_sum(list(map(aggregates.summand, rows))) for rows in (gained, lost)]
            old, via = self._value(state, view, keys)
            new = old.plus(more.plus(less, -1).at(view.places))
            if (has_others := any_of([both(g, delta.has_others) for g, delta in own])) is not False:
                new = IF(has_others, IF(self._has_solution(state, view, keys), self._any_number(), ZERO), new)
            totals[keys] = new, self._origins(via, gained, lost) if view.is_traced else ()
            if view.is_traced and has_others is not False:
                raise Undecided("the origins of several solutions would have to be followed at once")
        self._set(store, view, totals)

    def _any_number(self) -> Sum:
        return Sum.of(self._domain.inexact("int"))

    def _has_solution(self, state: ConditionEvaluator, view: View, keys: Sequence[Term]) -> Guard:
        if occurrences_joined(view.aggregate.condition):
            return True
        return state.holds(view.aggregate.condition, dict(zip(view.keys, keys, strict=True)))

    def _origins(self, old: Origins, gained: list[Row], lost: list[Row]) -> Origins:
        """An origin of a solution that is lost may or may not be that of another too."""
        leaving = dict(aggregates.origins(lost))
        kept = [
            (origin, unless(guard, both(any_of(leaving.values()), self._domain.inexact("bool")) if leaving else False))
            for origin, guard in old
        ]
        return provenance.union([*kept, *aggregates.origins(gained)])

    def _value(self, state: ConditionEvaluator, view: View, keys: Sequence[Term]) -> tuple[Sum, Origins]:
        """The stored units, as one value."""
        scope, state.reading = len(self._context.variables), None
        found = [(guard, env[TOTAL_VALUE]) for guard, env in state.lookup(view.fact(keys), {})]
        if variables := self._context.release(scope):
            chosen = [self._domain.one_of(units, guard, variables) for guard, units in found]
            found = [(guard, units) for units, guard, _ in chosen]
        total = ZERO
        for guard, units in found:
            total = IF(guard, need_number(units), total)
        via = [pair for guard, units in found for pair in provenance.only_if(guard, provenance.origins_of(units))]
        return total, provenance.union(via)

    def _set(self, store: Store, view: View, totals: dict[tuple[Term, ...], tuple[Sum, Origins]]) -> None:
        for keys in totals:
            drop_all(self._context, store, view.fact(keys), True)
        for keys, (units, via) in totals.items():
            is_stored = not keys or any_of([negate(equal(units, ZERO)), provenance.any_counts(via)])
            store.add(view.fact(keys, provenance.trace(Quantity(units).term, via=via)), is_stored)

    # What follows from the invariant

    def axioms(self, state: ConditionEvaluator) -> Guard:
        """True of each real state, though no induction over the ghost facts would show them."""
        views, found = [view for view in self.views.values() if not view.is_opaque], []
        of_one = (self._two_totals, self._total_of_nothing, self._total_below_a_part, self._two_without_a_pair)
        violations = [violation(state, view) for view in views for violation in of_one]
        for violation in violations + [self._greater_for_no_key(state, *pair) for pair in permutations(views, 2)]:
            scope = len(self._context.variables)
            try:
                with self._context.faults.collecting([]):
                    found.append(negate(self._context.some(scope, list(violation))))
            except (Undecided, DylogError):
                self._context.release(scope)
        return all_of(found)

    def _greater_for_no_key(self, state: ConditionEvaluator, one: View, other: View) -> Iterator[tuple[Guard, Env]]:
        """If one total over all keys is greater than another, then it is so for some key."""
        wholes = [self.views.get(View(view.aggregate, ()).identity) for view in (one, other)]
        if len(one.keys) == len(other.keys) > 0 and all(whole and not whole.is_opaque for whole in wholes):
            scope, found = len(self._context.variables), []
            for view in (one, other):
                for guard, env in view.stored(state, view.keys, {}):
                    found.append((both(guard, _is_greater(state, one, other, [env[key] for key in view.keys])), env))
            first, second = cast(list[View], wholes)
            yield unless(_is_greater(state, first, second, ()), self._context.some(scope, found)), {}

    def _two_totals(self, state: ConditionEvaluator, view: View) -> Iterator[tuple[Guard, Env]]:
        for guard, env in view.stored(state, view.keys, {}) if view.keys else ():
            for other, again in under(guard, view.stored(state, [env[key] for key in view.keys], {})):
                yield unless(other, self._context.unify(env[TOTAL_VALUE], again[TOTAL_VALUE], {})), env

    def _total_of_nothing(self, state: ConditionEvaluator, view: View) -> Iterator[tuple[Guard, Env]]:
        """A total above 0 needs an amount above 0, and one below 0 an amount below."""
        if not occurrences_joined(view.aggregate.condition):
            for guard, env in view.stored(state, view.keys, {}):
                for sign in ("<", ">"):
                    is_so = state.holds(n.Compare(sign, TOTAL_VALUE, 0, view.aggregate.span), env)
                    yield unless(both(guard, is_so), _has_amount(state, view, sign, env)), env

    def _two_without_a_pair(self, state: ConditionEvaluator, view: View) -> Iterator[tuple[Guard, Env]]:
        """A count above 1 needs two different solutions."""
        if view.aggregate.is_count and not occurrences_joined(view.aggregate.condition):
            for guard, env in view.stored(state, view.keys, {}):
                scope, keys = len(self._context.variables), {key: env[key] for key in view.keys}
                pairs = product(*[aggregates.rows(state, view.aggregate, keys) for _ in range(2)])
                found = [(unless(both(a.guard, b.guard), self._is_same(a, b)), env) for a, b in pairs]
                yield unless(both(guard, is_ordered(1, env[TOTAL_VALUE], True)), self._context.some(scope, found)), env

    def _is_same(self, one: Row, other: Row) -> Guard:
        return one.sources == other.sources and self._context.unify(one.values, other.values, {})

    def _total_below_a_part(self, state: ConditionEvaluator, view: View) -> Iterator[tuple[Guard, Env]]:
        if not occurrences_joined(view.aggregate.condition):
            for row in aggregates.rows(state, view.aggregate, {}):
                keys = {key: t.plain(self._context.resolve(key, row.env)) for key in view.keys}
                has_no_negative = unless(row.guard, _has_amount(state, view, "<", keys))
                for guard, total in view.cases(state, list(keys.values())):
                    yield from when(both(both(has_no_negative, guard), is_ordered(total, row.amount, True)), keys)


def _is_greater(state: ConditionEvaluator, one: View, other: View, keys: Sequence[Term]) -> Guard:
    pairs = product(one.cases(state, keys), other.cases(state, keys))
    return any_of([all_of([g, h, is_ordered(b, a, True)]) for (g, a), (h, b) in pairs])


def _values(term: Term) -> list[Sum]:
    return [leaf.value for leaf in unknowns_in(term)]


def _has_amount(state: ConditionEvaluator, view: View, sign: Literal["<", ">"], env: Env) -> Guard:
    aggregate = view.aggregate
    is_so = n.Compare(sign, aggregate.amount, 0, aggregate.span)
    return state.holds(n.And((aggregate.condition, is_so), aggregate.span), env)
