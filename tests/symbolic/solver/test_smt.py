"""The SMT layer against enumeration of small values."""

import random
from contextlib import suppress

import pytest

from planner.model.diagnostics import Undecided
from planner.model.graphs import reachable
from planner.model.logic.formulas import Sum, Symbol, all_of, any_of, as_value, at_most, both, equal, symbols
from planner.symbolic.solver.budget import Budget
from planner.symbolic.solver.deadline import OutOfTime
from planner.symbolic.solver.simplify import simplify, size
from planner.symbolic.solver.smt import Call, HornClause
from tests.support import PATIENCE
from tests.symbolic.formulas import NUMBERS, evaluate, in_range, random_formula, rows

SYMBOLS = X, B, Y = Symbol(0, "int", "x"), Symbol(1, "bool", "b"), Symbol(2, "int", "y")
ROWS, IN_RANGE = rows(SYMBOLS), in_range(SYMBOLS)


@pytest.fixture
def budget():
    return Budget(PATIENCE)


def row_of(model):
    return {symbol: evaluate(model.values(SYMBOLS).value(as_value(symbol)), {}) for symbol in SYMBOLS}


@pytest.mark.slow
def test_one_solver_answers_each_question_on_its_own(budget):
    rng, solver, answers = random.Random(1), budget.z3.solver(budget), []
    for _ in range(200):
        formulas = [random_formula(rng, SYMBOLS) for _ in range(2)]
        models = [row for row in ROWS if evaluate(both(*formulas), row)]
        model = solver.check(IN_RANGE, *formulas)
        assert row_of(model) in models if model else not models
        answers.append(bool(model))
    assert 20 < sum(answers) < 180


def test_preferences_are_met_in_their_order(budget):
    rng, solver = random.Random(2), budget.z3.solver(budget)
    for _ in range(30):
        wanted = [random_formula(rng, SYMBOLS) for _ in range(4)]
        row = row_of(solver.preferring(solver.check(IN_RANGE), [IN_RANGE], wanted))
        assert [evaluate(f, row) for f in wanted] == max([evaluate(f, other) for f in wanted] for other in ROWS)


@pytest.mark.slow
def test_elimination_says_that_some_value_will_do(budget):
    """Among these is a formula for which `qe` itself is wrong, which must be refused."""
    rng, answered = random.Random(9), 0
    for _ in range(60):
        formula = both(in_range([Y]), random_formula(rng, SYMBOLS, 2))
        with suppress(Undecided):
            result = budget.z3.eliminate([Y], formula, budget)
            answered += 1
            assert Y not in symbols([result])
            for row in rows([X, B], range(-7, 8)):
                assert evaluate(result, row) == any(evaluate(formula, row | {Y: y}) for y in NUMBERS)
    assert answered >= 57


def random_jump(rng):
    """With no remainder in it, on which Spacer may never end."""
    x, y, low = Sum.of(X), Sum.of(Y), Sum.of(rng.choice(NUMBERS))
    return all_of([in_range([Y]), at_most(low, x), equal(y, x.plus(Sum.of(rng.choice([-3, -2, 1, 2]))))])


def test_there_is_an_invariant_just_if_no_bad_state_is_reachable(budget):
    rng, answers = random.Random(4), []
    for _ in range(30):
        step = any_of([random_jump(rng) for _ in range(3)])
        first, bad = rng.sample(NUMBERS, 2)
        rules = [
            HornClause(None, equal(Sum.of(X), Sum.of(first)), Call("p", [X])),
            HornClause(Call("p", [X]), step, Call("p", [Y])),
            HornClause(Call("p", [X]), equal(Sum.of(X), Sum.of(bad)), None),
        ]
        edges = {x: [y for y in NUMBERS if evaluate(step, {X: x, Y: y})] for x in NUMBERS}
        answers.append(budget.z3.has_invariant({"p": [X]}, rules, budget))
        assert answers[-1] == (bad not in reachable([first], edges.get))
    assert set(answers) == {True, False}


def test_a_simplified_formula_agrees_on_the_care_set_and_is_no_longer(budget):
    rng, solver = random.Random(5), budget.z3.solver(budget)
    for _ in range(30):
        formula, care = random_formula(rng, SYMBOLS), random_formula(rng, SYMBOLS, 1)
        result = simplify(solver, formula, care)
        assert all(evaluate(result, row) == evaluate(formula, row) for row in ROWS if evaluate(care, row))
        assert size(result) <= size(formula)


def test_a_share_of_a_budget_is_the_same_job_and_gives_no_answer_once_spent(budget):
    spent = budget.share(0)
    assert spent.z3 is budget.z3 is not Budget(PATIENCE).z3
    with pytest.raises(OutOfTime, match=f"within {PATIENCE} s"):
        spent.z3.satisfiable(B, spent)
    assert budget.z3.satisfiable(B, budget.share(0.5))
    assert budget.stats["questions to z3"] == 1
