"""Random formulas, and their truth tables, worked out without the code under test."""

from itertools import product

from planner.model.logic.formulas import Sum, all_of, any_of, at_most, divides, equal, negate, operate
from planner.symbolic.solver.bdd import ALWAYS

NUMBERS = range(-2, 3)


def random_atom(rng, symbols, remainders):
    symbol = rng.choice(symbols)
    if symbol.kind == "bool":
        return symbol
    other = rng.choice([other for other in symbols if other.kind == "int"])
    factor = rng.choice([1, 1, -1, 2] if remainders else [1, -1])
    total = Sum.of(symbol).times(factor).plus(Sum.of(other), rng.choice([0, 0, 1, -1]))
    if remainders and rng.random() < 0.25:
        op, cases = rng.choice([("mod", None), ("mod", range(1, 3)), ("*", range(-1, 2))])
        total = operate(op, total, Sum.of(other if cases else rng.choice([2, 3])), cases)
        total = total.plus(Sum.of(other), rng.choice([0, -1]))
    bound = Sum.of(rng.choice(NUMBERS))
    atoms = [at_most(total, bound), at_most(bound, total), equal(total, bound)]
    return rng.choice([*atoms, divides(3, total.plus(bound))] if remainders else atoms)


def random_formula(rng, symbols, depth=3, remainders=True):
    """Without `remainders` it has none, and no product that would give one when a symbol is eliminated."""
    if not depth or rng.random() < 0.15:
        formula = random_atom(rng, symbols, remainders)
    else:
        join = rng.choice([all_of, any_of])
        formula = join([random_formula(rng, symbols, depth - 1, remainders) for _ in range(2)])
    return negate(formula) if rng.random() < 0.3 else formula


def evaluate(value, row):
    if isinstance(value, bool):
        return value
    if isinstance(value, Sum):
        return value.constant + sum(factor * evaluate(symbol, row) for symbol, factor in value.terms)
    if value.op == "symbol":
        return row[value]
    if value.op in ("*", "mod"):
        left, right = evaluate(value.left, row), evaluate(value.right, row)
        right = right if value.cases is None or right in value.cases else value.cases[-1]
        return left * right if value.op == "*" else left % right
    if value.parts:
        parts = [evaluate(part, row) for part in value.parts]
        return {"and": all(parts), "or": any(parts), "not": not parts[0]}[value.op]
    total = evaluate(value.sum, row)
    return total <= 0 if value.op == "<=" else total == 0 if value.op == "=" else total % value.modulus == 0


def rows(symbols, numbers=NUMBERS):
    domains = [(False, True) if symbol.kind == "bool" else numbers for symbol in symbols]
    return [dict(zip(symbols, values, strict=True)) for values in product(*domains)]


def in_range(symbols, numbers=NUMBERS):
    low, high = Sum.of(numbers[0]), Sum.of(numbers[-1])
    totals = [Sum.of(symbol) for symbol in symbols if symbol.kind == "int"]
    return all_of([bound for total in totals for bound in (at_most(low, total), at_most(total, high))])


def contains(bdd, row):
    while bdd.atom:
        bdd = bdd.high if evaluate(bdd.atom, row) else bdd.low
    return bdd is ALWAYS
