"""The summaries of lists that a loop builds."""

from planner.language import load_text
from planner.model.logic.formulas import symbols
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from tests.support import PATIENCE


def test_each_location_that_asks_about_a_summary_has_its_havoc_symbol():
    """Both branches make the same look-up in the same facts."""
    theory = load_text("""agent me. message got(From, To, What). message out(From, To, What).
        go(L) is got(ann, self, X: int); go([X | L]) | got(ann, self, stop); out(self, bob, L);
            ( got(ann, self, left); if done(out(self, bob, [1 | L])) then out(self, carl, 1) end
            | got(ann, self, right); if done(out(self, bob, [1 | L])) then out(self, carl, 2) end ).
        query q: do go([]) terminates.""")
    graph = explore(Problem(theory, theory.query()), Budget(PATIENCE))
    asked = [(at, s) for at in graph.locations for s in symbols([e.guard for e in at.edges]) if s in graph.summaries]
    assert len(asked) >= 2
    assert all(symbol in at.havocs for at, symbol in asked)
