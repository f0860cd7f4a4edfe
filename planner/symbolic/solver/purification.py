"""Takes products, quotients and remainders out of a formula, for the parts of z3 that cannot be given them.

Spacer gives up on a product, and `qe` has been seen to give wrong results for a remainder inside a sum.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import count
from typing import NamedTuple

from planner.model.diagnostics import Undecided
from planner.model.logic.formulas import (
    ZERO,
    Guard,
    Operation,
    Substitution,
    Sum,
    Symbol,
    Value,
    all_of,
    any_of,
    as_value,
    at_most,
    both,
    divides,
    either,
    equal,
    negate,
    symbols,
    walk,
)
from planner.model.logic.functions import IF, FunctionCall, Selector, calls_in
from planner.model.logic.quantifiers import solved
from planner.symbolic.solver.instantiation import axioms, congruence

_CALLS = -(10**6)  # the indices of the symbols for calls lie below those for products
_SMALL_MODULUS = 32  # up to here each remainder is a case of its own, which `qe` does faster


class Purified(NamedTuple):
    """For some values of `bound` the guard holds. `restore` puts back the operations on the other symbols."""

    bound: list[Symbol]
    guard: Guard
    restore: Substitution


def purified(bound: Sequence[Symbol], guard: Guard) -> Purified:
    """Says the same without operations: each gets a new symbol, which is defined and bound if its operands are."""
    fresh = (Symbol(-n, "int", "") for n in count(1))
    guard = _with_calls_defined(bound, guard)
    names = {part: next(fresh) for part in walk([guard]) if isinstance(part, Operation | FunctionCall)}
    values: dict[Symbol, Value] = {operation: Sum.of(name) for operation, name in names.items()}
    named = Substitution(values)
    variables, definitions, free = list(bound), [], dict[Symbol, Value]()
    for operation, name in names.items():
        if set(symbols([Sum.of(operation)])).isdisjoint(bound):
            free[name] = Sum.of(operation)
        else:
            variables.append(name)
            definitions.append(not isinstance(operation, Operation) or _definition(operation, named, Sum.of(name)))
    return Purified(variables, all_of([named.guard(guard), *definitions]) if names else guard, Substitution(free))


def _with_calls_defined(bound: Sequence[Symbol], guard: Guard) -> Guard:
    """The guard with all that is known of the calls that read a bound symbol. That must be all there is to know."""
    if not calls_in([guard]):
        return guard
    while fixed := _forced_value(bound, guard):
        guard = Substitution(fixed).guard(guard)
    calls = [call for call in calls_in([guard]) if not set(symbols([Sum.of(call)])).isdisjoint(bound)]
    reads = [call for call in calls if call.function is not IF]
    compared = {symbol for part in walk([guard]) for symbol, _ in part.sum.terms}
    if not all(_is_picked(call, bound, compared) for call in reads):
        raise Undecided("a choice or a secret depends on what a list, a map or a joined text holds; test it with `if`")
    return all_of([guard, *congruence(calls), *[call.function.facts(call) for call in reads]])


def _forced_value(bound: Sequence[Symbol], guard: Guard) -> dict[Symbol, Value]:
    """The one-point rule, for an equation without which the guard is false."""
    equations = [(part, solved(part, bound)) for part in walk([guard]) if part.op == "="]
    return next((fixed for part, fixed in equations if fixed and Substitution({part: False}).guard(guard) is False), {})


def _is_picked(call: FunctionCall, bound: Sequence[Symbol], compared: Collection[Symbol]) -> bool:
    """Whether it is a part of a list that is bound and compared with no other, and so can have any value."""
    if not isinstance(call.function, Selector) or len(call.number(0).terms) != 1:
        return False
    code = call.number(0).terms[0][0]
    return code not in compared and (
        _is_picked(code, bound, compared) if isinstance(code, FunctionCall) else code in bound
    )


def without_functions(guard: Guard, given: Sequence[Symbol], then: Sequence[Symbol]) -> tuple[Guard, Substitution]:
    """A weaker guard for a Horn clause with these arguments, and the symbol that stands for each call."""
    if not calls_in([guard, *map(as_value, (*given, *then))]):
        return guard, Substitution({})
    guard = both(guard, axioms([guard, *map(as_value, given)]))
    calls = calls_in([guard, *map(as_value, (*given, *then))])
    names: dict[Symbol, Value] = {call: Sum.of(Symbol(_CALLS - n, "int", "")) for n, call in enumerate(calls)}
    named = Substitution(names)
    return named.guard(all_of([guard, *congruence(calls)])), named


def _definition(operation: Operation, named: Substitution, result: Sum) -> Guard:
    left, right = named.sum(operation.left), named.sum(operation.right)

    def with_right(n: int) -> Guard:
        if operation.op == "*":
            return equal(result, left.times(n))
        if operation.op == "max":
            return all_of(
                [at_most(left, result), at_most(right, result), either(equal(result, left), equal(result, right))]
            )
        if operation.op == "div":
            return both(at_most(result.times(n), left), at_most(left, result.times(n).plus(Sum.of(n - 1))))
        if n <= _SMALL_MODULUS:
            return any_of([both(equal(result, Sum.of(r)), divides(n, left.plus(Sum.of(-r)))) for r in range(n)])
        return all_of([divides(n, left.plus(result, -1)), at_most(ZERO, result), at_most(result, Sum.of(n - 1))])

    if not right.terms:
        return with_right(right.constant)
    if operation.cases is None:
        raise Undecided("a condition on the values multiplies two of them; give one a range of at most 128 values")
    tests = {n: equal(right, Sum.of(n)) for n in operation.cases[:-1]}
    tests[operation.cases[-1]] = negate(any_of(tests.values()))
    return any_of([both(test, with_right(n)) for n, test in tests.items()])


def linearized(guard: Guard) -> Guard:
    """A weaker guard that Spacer can take: of a product without cases it knows only how positive factors bound it."""
    products = [part for part in walk([guard]) if isinstance(part, Operation) and part.op == "*" and not part.cases]
    bounds = [
        either(negate(both(at_most(Sum.of(least), a), at_most(ZERO, b))), at_most(b.times(least), Sum.of(product)))
        for product in products
        for a, b in ((product.left, product.right), (product.right, product.left))
        for least in (0, 1)
    ]
    free: dict[Symbol, Value] = {product: Sum.of(Symbol(-n, "int", "")) for n, product in enumerate(products, 1)}
    return Substitution(free).guard(all_of([guard, *bounds])) if products else guard
