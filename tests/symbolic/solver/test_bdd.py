"""BDDs against truth tables."""

import random

import pytest

from planner.model.logic.formulas import Substitution, Symbol, symbols
from planner.symbolic.solver.bdd import BddManager
from planner.symbolic.solver.budget import Budget
from tests.support import PATIENCE
from tests.symbolic.formulas import contains, evaluate, random_formula, rows

BITS = [Symbol(n, "bool", "b") for n in range(5)]
ROWS = rows(BITS)


@pytest.fixture(params=[{}, {0: 4, 1: 3}], ids=["by age", "anchored"])
def manager(request):
    manager = BddManager(Budget(PATIENCE))
    manager.anchors = request.param
    return manager


def triples():
    rng = random.Random(1)
    return [[random_formula(rng, BITS) for _ in range(3)] for _ in range(100)]


def test_each_operation_has_its_truth_table(manager):
    for formulas in triples():
        f, g, h = map(manager.of, formulas)
        results = [f, manager.ite(f, g, h), manager.both(f, g), manager.either(f, g), manager.unless(f, g)]
        results += [manager.negate(f), manager.all_of([f, g, h]), manager.any_of([f, g, h])]
        for row in ROWS:
            a, b, c = [evaluate(formula, row) for formula in formulas]
            expected = [a, b if a else c, a and b, a or b, a and not b, not a, a and b and c, a or b or c]
            assert [contains(result, row) for result in results] == expected


def test_equal_functions_are_one_object_that_reads_back_as_an_equal_formula(manager):
    rng, by_table = random.Random(2), {}
    for _ in range(500):
        formula = random_formula(rng, BITS[:3])
        bdd, table = manager.of(formula), tuple(evaluate(formula, row) for row in ROWS)
        assert by_table.setdefault(table, bdd) is bdd
        assert tuple(evaluate(manager.formula(bdd), row) for row in ROWS) == table
    assert 20 < len(by_table) < 400


def test_substitution_is_simultaneous(manager):
    for formula, one, other in triples():
        values = {BITS[2]: one, BITS[4]: other}
        result = manager.substitute(manager.of(formula), Substitution(values), 2)
        for row in ROWS:
            after = row | {symbol: evaluate(value, row) for symbol, value in values.items()}
            assert contains(result, row) == evaluate(formula, after)


def test_split_separates_the_older_symbols_from_the_newer(manager):
    for formula, _, _ in triples():
        parts = manager.split(manager.of(formula), 3)
        for older, newer in parts.items():
            assert set(older.atoms()) <= set(BITS[:3])
            assert set(newer.atoms()) <= set(BITS[3:])
        for row in ROWS:
            assert sum(contains(a, row) and contains(b, row) for a, b in parts.items()) == evaluate(formula, row)


def test_restrict_agrees_on_the_care_set_and_adds_no_symbol(manager):
    saved = 0
    for formula, care, _ in triples():
        result = manager.restrict(manager.of(formula), manager.of(care))
        assert all(contains(result, row) == evaluate(formula, row) for row in ROWS if evaluate(care, row))
        assert set(result.atoms()) <= set(symbols([formula]))
        saved += manager.of(formula).size() - result.size()
    assert saved > 0


def test_comparisons_are_atoms(manager):
    rng, mixed = random.Random(3), [BITS[0], Symbol(5, "int", "x"), BITS[1], Symbol(6, "int", "y")]
    for _ in range(60):
        formula = random_formula(rng, mixed)
        bdd = manager.of(formula)
        assert all(contains(bdd, row) == evaluate(formula, row) for row in rows(mixed))
        assert bdd.has_arithmetic == any(atom not in BITS for atom in bdd.atoms())
