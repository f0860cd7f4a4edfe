"""`count` and `sum`, by listing the solutions of their conditions.

Two solutions are one if they give all variables the same values, each `_` included, and come from the same occurrences
of events and the same places in lists. With unknown values the result is a list of cases, of which just one holds.
One row stands for all places of a list of unknown length, and `places.summed` adds those up.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple, Protocol, TypeAlias, cast

from planner.model.ast.theory import (
    Aggregate,
    Aggregating,
    And,
    Compare,
    Condition,
    Counted,
    Holds,
    Or,
    atoms,
    terms_in,
)
from planner.model.diagnostics import Undecided
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import ZERO, Guard, Sum, Symbol, any_of, both, either, symbols, unless
from planner.model.logic.functions import IF
from planner.model.logic.places import Place, summed
from planner.model.logic.quantifiers import exists
from planner.model.logic.quantities import Quantity
from planner.model.logic.terms import Origins, Struct, Term, Unknown, Var
from planner.model.semantics import provenance
from planner.model.semantics.context import Context
from planner.model.semantics.data.containers import leading_items
from planner.model.semantics.data.record_matching import unwrapped
from planner.model.semantics.derived import ranging
from planner.model.semantics.solutions import Env, Solutions, under
from planner.model.semantics.store import OCCURRED, Store
from planner.model.semantics.unification import EvaluationError, need_decimal

_MAX_SPLITS, _MAX_CASES, _MAX_MEMBERS = 5, 2000, 16
_ORDINAL, _BLANK = Var("occurrence "), "blank "

Cases: TypeAlias = list[tuple[Guard, Term]]


class Evaluator(Protocol):
    """What is needed here of `ConditionEvaluator`, which calls this module."""

    context: Context
    store: Store

    def solve(self, condition: Condition | None, env: Env, doubting: bool = False) -> Solutions: ...
    def unify(self, a: Term, b: Term, env: Env) -> Solutions: ...
    def lookup(self, pattern: Struct, env: Env, binding: bool = True) -> Solutions: ...


class Row(NamedTuple):
    """One solution, or one for all values of its `places`.

    `sources` are its occurrences and its tests with `in`. `values` are its positions in those lists, and the values
    of its variables.
    """

    guard: Guard
    sources: frozenset[Hashable]
    values: Term
    amount: Term
    env: Env
    places: tuple[Place, ...]


class _Match(NamedTuple):
    """The start of a row."""

    guard: Guard
    env: Env
    sources: tuple[Hashable, ...] = ()
    positions: tuple[Term, ...] = ()
    places: tuple[Place, ...] = ()

    def then(self, more: Iterable[_Match]) -> list[_Match]:
        return [
            _Match(
                guard, each.env, self.sources + each.sources, self.positions + each.positions, self.places + each.places
            )
            for each in more
            if (guard := both(self.guard, each.guard)) is not False
        ]


class Unlisted(Undecided):
    """One row stands for any number of solutions."""


def occurrence(store: Store, event: Struct) -> Struct:
    """The fact for one more. Where states have been merged, how many facts there are says nothing of their numbers."""
    numbers = [cast(int, fact.args[0]) for fact, _ in store.family((OCCURRED, event.key))]
    return Struct(OCCURRED, (max(numbers, default=-1) + 1, event))


def solve(evaluator: Evaluator, condition: Aggregating, env: Env, doubting: bool) -> Solutions:
    context, unknowns, test = evaluator.context, evaluator.context.unknowns, condition.test
    is_kept = not isinstance(test, Compare) or test.operator in ("=", "in")  # only then can its origins matter
    solutions: Solutions = [(True, env)]
    for aggregate in condition.aggregates:
        earlier, solutions = solutions, []
        try:
            cases = unknowns.running_total(evaluator.store, aggregate, env, is_kept) if unknowns else None
            via = _origins_given(context, aggregate, env)
            for guard, total in evaluate(evaluator, aggregate, env) if cases is None else cases:
                assert isinstance(aggregate.result, Var)
                total = provenance.trace(total, via=via) if is_kept else t.plain(total)
                solutions += under(guard, [(g, bound | {aggregate.result: total}) for g, bound in earlier])
        except EvaluationError as error:
            raise error.at(aggregate.span) from None
    found: Solutions = []
    for guard, bound in solutions:
        with context.faults.where(guard):
            found += under(guard, evaluator.solve(test, bound, doubting))
    results = [aggregate.result for aggregate in condition.aggregates]
    return [(guard, {var: value for var, value in bound.items() if var not in results}) for guard, bound in found]


def is_path(term: Term) -> bool:
    """Whether it is a variable or an input, or a field of one."""
    while isinstance(term, Struct) and term.name == t.FIELD:
        term = term.args[0]
    return isinstance(term, Var) or (isinstance(term, Struct) and term.name == t.INPUT)


def _origins_given(context: Context, aggregate: Aggregate, env: Env) -> Origins:
    """As with a look-up, the result derives from the values that were put into the braces."""

    def given(term: Term) -> Iterator[Term]:
        if is_path(term) and all(t.is_ground(context.resolve(var, env)) for var in t.variables(term)):
            yield context.resolve(term, env)
        elif isinstance(term, Struct):
            yield from [value for arg in term.args for value in given(arg)]

    values = [value for term in terms_in(aggregate.condition) for value in given(term)]
    return provenance.origins_of(Struct("", tuple(values)))


def evaluate(evaluator: Evaluator, aggregate: Aggregate, env: Env) -> Cases:
    context, scope = evaluator.context, len(evaluator.context.variables)
    try:
        found = rows(evaluator, aggregate, env)
    finally:
        variables = context.release(scope)
    if variables:
        found = [each for row in found for each in _listed(context, aggregate, row, variables)]
    found = distinct(context, found)
    via = origins(found)
    return [(guard, provenance.trace(total.term, via=via)) for guard, total in _totals(context, found)]


def _listed(context: Context, aggregate: Aggregate, row: Row, variables: Sequence[Symbol]) -> Iterator[Row]:
    """Without the variables that range over the rows of a relation. Those of small types take each value in turn."""
    variables = [variable for variable in variables if variable not in row.places]
    leaves = [leaf for leaf in dict.fromkeys(t.subterms(row.values)) if _holds_any(leaf, variables)]
    members = [cast(Unknown, leaf).type.members or () for leaf in leaves]
    if not 0 < prod(map(len, members)) <= _MAX_MEMBERS or any(_holds_any(x, variables) for x in t.subterms(row.amount)):
        raise Unlisted(f"the solutions of `{aggregate.span.text}` at {aggregate.span.place} cannot be listed")
    for values in product(*members):
        guard = both(row.guard, context.unify(Struct("", tuple(leaves)), Struct("", values), {}))
        via = [(origin, exists(variables, both(guard, counts))) for origin, counts in _origins(row, variables)]
        yield row._replace(
            guard=exists(variables, guard),
            values=_replaced(row.values, dict(zip(leaves, values, strict=True))),
            amount=provenance.trace(t.plain(row.amount), via=provenance.union(via)),
        )


def _holds_any(leaf: Term, variables: Collection[Symbol]) -> bool:
    return isinstance(leaf, Unknown) and not set(variables).isdisjoint(symbols([leaf.value]))


def _replaced(term: Term, leaves: dict[Term, Term]) -> Term:
    if isinstance(term, Struct) and term.flags & t.SYMBOLIC:
        return Struct(term.name, tuple([_replaced(arg, leaves) for arg in term.args]))
    return leaves.get(term, term)


def _origins(row: Row, variables: Collection[Symbol]) -> Origins:
    found = provenance.origins_of(row.amount)
    if variables and any(_holds_any(part, variables) for origin, _ in found for part in t.subterms(origin)):
        raise Unlisted("`count` or `sum` goes through any number of secrets")
    return found


def rows(evaluator: Evaluator, aggregate: Aggregate, env: Env) -> list[Row]:
    """Some may be the same solution. In a proof, one may stand for many, by new `Context.variables`."""
    context, found = evaluator.context, []
    variables = t.variables(*[term for atom in atoms(aggregate.condition) for term in _told_apart_by(atom)])
    env = env | {Var(_BLANK, var.index): value for var, value in env.items() if var.name == "_" and var.index > 0}
    for guard, bound, sources, positions, places in _search(evaluator, aggregate, aggregate.condition, env):
        with context.faults.where(guard):
            amount = context.present(context.resolve(aggregate.amount, bound))
            need_decimal(amount)
            values = Struct("", (*positions, *[context.resolve(var, bound) for var in variables]))
            secrets = [pair for pair in provenance.origins_of(values) if pair[0].name in (provenance.FLUENT, t.MASKED)]
            amount = provenance.trace(amount, via=tuple(secrets) if aggregate.is_count else ())
            plain = t.rename(t.plain(values), lambda _: t.NIL)
            found.append(Row(guard, frozenset(sources), plain, amount, bound, places))
    return found


def _told_apart_by(atom: Condition) -> list[Term]:
    if isinstance(atom, Counted):
        return [var for var in t.variables(atom.term) if var.name != "_"]
    return [_with_named_blanks(atom.term)] if isinstance(atom, Holds) else list(terms_in(atom))


def _with_named_blanks(term: Term) -> Term:
    """A look-up leaves `_` without a value."""
    return t.rename(term, lambda var: Var(_BLANK, var.index) if var.name == "_" else var)


def _search(evaluator: Evaluator, aggregate: Aggregate, condition: Condition, env: Env) -> list[_Match]:
    if isinstance(condition, Or):
        return [found for part in condition.conditions for found in _search(evaluator, aggregate, part, env)]
    if not isinstance(condition, And):
        try:
            found = _matches(evaluator, condition, env)
        except EvaluationError as error:
            raise error.at(condition.span) from None
        return [each for each in found if _is_finite(evaluator.context, aggregate, each.env)]
    found = [_Match(True, env)]
    for part in condition.conditions:
        earlier, found = found, []
        for start in earlier:
            with evaluator.context.faults.where(start.guard):
                found += start.then(_search(evaluator, aggregate, part, start.env))
    return found


def _matches(evaluator: Evaluator, atom: Condition, env: Env) -> list[_Match]:
    context, scope, found = evaluator.context, len(evaluator.context.variables), []
    if isinstance(atom, Holds) and not isinstance(atom, Counted):
        atom = replace(atom, term=_with_named_blanks(atom.term))
    if isinstance(atom, Holds | Compare) and (indices := ranging.open_index(context, atom, env)) is not None:
        for guard, bound in indices:
            with context.faults.where(guard):
                index = [bound[var] for var in bound if var not in env and isinstance(atom, Counted)]  # it may be `_`
                start = _Match(guard, bound, positions=tuple(index), places=_new_places(context, scope, guard))
                found += start.then(_matches(evaluator, atom, bound))
        return found
    if isinstance(atom, Counted):
        if not context.counts(atom.key):
            raise EvaluationError(f"the spec counts no `{atom.key[0]}`, so it has not been recorded how often one came")
        occurrences = evaluator.lookup(Struct(OCCURRED, (_ORDINAL, context.resolve(atom.event, env))), env)
        return [_Match(guard, bound, ((atom.key, bound.pop(_ORDINAL)),)) for guard, bound in occurrences]
    if isinstance(atom, Compare) and atom.operator == "in" and t.is_ground(listed := context.resolve(atom.right, env)):
        return _members(evaluator, atom, listed, env)
    return [_Match(guard, bound) for guard, bound in evaluator.solve(atom, env)]


def _members(evaluator: Evaluator, atom: Compare, listed: Term, env: Env) -> list[_Match]:
    context, (is_given, inner) = evaluator.context, unwrapped(listed)
    items, rest = leading_items(inner)
    sought = context.resolve(atom.left, env) if items else atom.left
    found = [
        _Match(guard, bound, (atom,), (n,))
        for n, item in enumerate(items)
        for guard, bound in evaluator.unify(sought, item, env)
    ]
    scope = len(context.variables)
    if types.is_summary(t.peel(rest)):
        context.domain.take_apart()
    for guard, bound in evaluator.solve(replace(atom, right=rest), env):
        places = _new_places(context, scope, guard)
        positions = [Unknown(Sum.of(place).plus(Sum.of(len(items))), types.INT) for place in places]
        found.append(_Match(guard, bound, (atom,), tuple(positions), places))
    return _Match(is_given, env).then(found)


def _new_places(context: Context, scope: int, guard: Guard) -> tuple[Place, ...]:
    """Only for the atom's own lists: a rule that goes through one may give the same solution for several places."""
    new = context.variables[scope:]
    return tuple([place for place in new if isinstance(place, Place) and place in symbols([guard])])


def _is_finite(context: Context, aggregate: Aggregate, env: Env) -> bool:
    """False for endlessly many solutions that each add 0, as `initially balance(_, 0)` gives."""
    if not context.met_generic or not any(t.flags_of(context.resolve(var, env)) & t.GENERIC for var in env):
        return True
    if is_path(aggregate.amount) and t.plain(context.resolve(aggregate.amount, env)) == 0:
        return False
    raise Undecided(f"`{aggregate.span.text}` at {aggregate.span.place} may have endlessly many solutions")


def distinct(context: Context, found: Sequence[Row]) -> list[Row]:
    """Each row, where no earlier one is the same solution. Such a one lends it its origins."""
    groups: dict[frozenset[Hashable], dict[Term, Row]] = {}
    for row in found:
        group = groups.setdefault(row.sources, {})
        old = group.get(row.values)
        via = provenance.union([pair for each in (row, old) if each for pair in _lent(each)])
        guard = either(old.guard, row.guard) if old else row.guard
        group[row.values] = row._replace(guard=guard, amount=provenance.trace(t.plain(row.amount), via=via))
    return [row for group in groups.values() for row in _apart(context, list(group.values()))]


def _apart(context: Context, group: list[Row]) -> Iterator[Row]:
    loose: list[Row] = []
    for n, row in enumerate(group):
        is_loose = t.flags_of(row.values) & t.SYMBOLIC
        same = [
            exists(
                [place for place in old.places if place not in row.places],
                both(old.guard, context.unify(old.values, row.values, {})),
            )
            for old in (group[:n] if is_loose else loose)
        ]
        loose += [row] if is_loose else []
        yield row._replace(guard=unless(row.guard, any_of(same)))


def _lent(row: Row) -> Origins:
    return provenance.only_if(row.guard, _origins(row, row.places))


def origins(found: Sequence[Row]) -> Origins:
    return provenance.union([(origin, exists(row.places, guard)) for row in found for origin, guard in _lent(row)])


def summand(row: Row) -> tuple[Guard, Quantity]:
    """What the row adds, if the guard holds."""
    guard, amount = row.guard, need_decimal(row.amount)
    for place in reversed(row.places):
        guard, units = summed(place, guard, amount.units)
        amount = amount._replace(units=units)
    return guard, amount


def conditional_sum(parts: Sequence[tuple[Guard, Quantity]]) -> Quantity:
    """The sum of those whose guards hold, as one value."""
    amounts = [amount._replace(units=IF(guard, amount.units, ZERO)) for guard, amount in parts]
    return reduce(Quantity.plus, amounts, Quantity(ZERO))


def _totals(context: Context, found: Sequence[Row]) -> list[tuple[Guard, Quantity]]:
    """A few uncertain rows are split into cases, which a plan can test."""
    parts = [summand(row) for row in found if row.guard is not False]
    uncertain = [part for part in parts if part[0] is not True]
    if len(uncertain) > _MAX_SPLITS and context.unknowns and context.unknowns.has_arithmetic:
        return [(True, conditional_sum(parts))]
    cases: dict[Quantity, Guard] = {conditional_sum([part for part in parts if part[0] is True]): True}
    for guard, amount in uncertain:
        earlier, cases = cases, {}
        for total, case in earlier.items():
            for new, where in ((total.plus(amount), both(case, guard)), (total, unless(case, guard))):
                cases[new] = either(cases.get(new, False), where)
        cases = {total: case for total, case in cases.items() if case is not False}
        if len(cases) > _MAX_CASES:
            raise Undecided(f"a sum may have over {_MAX_CASES} values")
    return [(case, total) for total, case in cases.items()]
