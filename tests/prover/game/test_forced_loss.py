"""A loss is forced only on a run where the agent has no other option."""

import pytest

from planner.language import load_text
from planner.prover.game.forced_loss import has_forced_loss
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget


@pytest.mark.parametrize(
    ("rest", "is_forced"),
    [
        ("pay(self, bob, P) never paid(9)", True),
        ("(pay(self, bob, P) | ?P < 9) never paid(9)", True),
        ("(pay(self, bob, P) | ?P > 8) never paid(9)", False),
        ("(skip | ?P < 9; pay(self, bob, P)) goal paid(_)", True),
        ("(skip | pay(self, bob, P)) goal paid(_)", False),
        ("?P < 9", True),
    ],
)
def test_a_way_out_is_no_forced_loss(rest, is_forced):
    theory = load_text(f"""agent me. message offer(From, To, P). message pay(From, To, P).
        pay(self, _, P) causes paid(P).
        query q: do offer(bob, self, P: 1..9); {rest}.""")
    budget = Budget(120)
    assert has_forced_loss(explore(Problem(theory, theory.query()), budget), theory.query(), budget) == is_forced
