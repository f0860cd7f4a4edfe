"""Products and remainders of unknown values, against Python's own arithmetic."""

from itertools import product

import pytest

from planner.analysis.verify import verify
from planner.language import load_text

WORDS = "agent me. message offer(From, To, P, Q). message pay(From, To, X). pay(self, _, X) causes paid(X).\n"


def verdicts(text):
    theory = load_text(WORDS + text)
    return [verdict.verdict for verdict in verify(theory, theory.query(), timeout=120).properties[1:]]


@pytest.mark.parametrize(
    "formula", ["P * Q", "P * P - Q", "P mod 3", "P mod -3", "P mod Q", "7 mod Q", "(P * Q + 1) mod 4 * (Q - 2)"]
)
def test_just_the_values_of_the_formula_can_be_paid(formula):
    values = {eval(formula.replace("mod", "%"), {"P": p, "Q": q}) for p, q in product(range(-3, 4), range(1, 5))}
    tried = range(-6, 7)
    hopes = " ".join(f"sometimes paid({n})" for n in tried)
    found = verdicts(f"query q: do offer(bob, self, P: -3..3, Q: 1..4); pay(self, bob, {formula}) {hopes}.")
    assert found == ["holds" if n in values else "fails" for n in tried]


@pytest.mark.parametrize("most", [10, 100000])
def test_a_loop_adds_up_products(most):
    assert verdicts(f"""input budget: 0..500.
        go(T) is offer(bob, self, P: 1..1000, Q: 1..{most});
            if T + P * Q <= $budget then pay(self, bob, T + P * Q); go(T + P * Q) end.
        query q: do go(0) never paid(X), X > $budget never paid(X), X < 1 never paid(91).""") == [
        "holds",
        "holds",
        "fails",
    ]


def test_a_total_that_begins_as_a_product_gets_an_invariant():
    assert verdicts("""input limit: 100..500.
        go(L, T) is offer(bob, self, P: 1..50, Q: 1..20); if T + P * Q <= $limit then go([Q | L], T + P * Q) end
            | pay(self, bob, T).
        query q: do go([], 0) never paid(X), X > $limit.""") == ["holds"]
