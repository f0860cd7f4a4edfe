"""Loops that pile up facts about unbounded values, which a proof has to forget."""

import pytest

from planner.language import load_text
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from tests.support import PATIENCE, verdict

SPEC = """
agent me.
input budget: int.
message offer(From, To, Price). message pay(From, To, Price). message refund(From, To, Price).
message no(From, To). message ok(From, To). message bye(From, To).
local keep(_).
offer(_, self, P) causes offered(P).
pay(self, _, P) causes paid(P).
refund(_, self, P) causes -paid(P).
keep(S) causes size(S).
band(1, 10). band(2, 20).
shop is bye(ann, self) | offer(ann, self, P: int); if P <= $budget then pay(self, ann, P) else no(self, ann) end; shop.
once is bye(ann, self) | offer(ann, self, P: int); if paid(P) then no(self, ann) else pay(self, ann, P) end; once.
undo is bye(ann, self) | offer(ann, self, P: int); pay(self, ann, P); (refund(ann, self, P) | ok(ann, self)); undo.
again is bye(ann, self) | no(ann, self); pay(self, ann, $budget); again.
count(N) is if N != $budget then ok(self, ann); count(N + 1) end.
initially balance(0).
refund(bob, self, P) causes balance(B + P) if balance(B).
refund(bob, self, P) causes -balance(B) if balance(B), P != 0.
save is bye(bob, self) | refund(bob, self, P: 0..10); save.
stall is bye(ann, self) | ok(ann, self); stall.
first is offer(ann, self, P: int); pay(self, bob, P); later.
later is bye(ann, self) | offer(ann, self, P: int); keep(P); later.
echo is after(30) | offer(Who: [ann, bob], self, P: int); pay(self, Who, P); echo.
"""


@pytest.mark.parametrize(
    ("program", "prop", "expected"),
    [
        ("shop", "always paid(P) implies offered(P)", "holds"),
        ("shop", "always offered(P) implies paid(P)", "fails"),
        ("shop", "goal (offered(P), P <= $budget) implies paid(P)", "holds"),
        ("shop", "never paid(P), offered(Q), Q > $budget, P = Q", "holds"),
        ("shop", "never paid(P), paid(Q), paid(R), paid(S), P < Q, Q < R, R < S", "fails"),
        ("once", "goal offered(P) implies paid(P)", "holds"),
        ("undo", "goal offered(P) implies paid(P)", "fails"),
        ("undo", "goal offered(P) implies (paid(P) or -paid(P))", "holds"),
        ("count(0)", "terminates", "fails"),
        ("?($budget >= 0); count(0)", "terminates", "holds"),
        ("save", "never balance(B), B < 0", "holds"),
        ("save", "never balance(B), B > 45", "fails"),
        ("again; if paid(P) then pay(self, bob, P) end", "goal paid(P) implies done(pay(self, bob, P))", "holds"),
        ("echo", "never done(offer(ann, self, P)), learns(bob, P)", "holds"),
        ("first", "never size(P), learns(bob, P)", "holds"),  # relations cannot tell these offers apart
        ("for I in 1..$budget do offer(ann, self, P: 1..9); pay(self, ann, P) end", "terminates", "holds"),
        (
            "offer(ann, self, P: 1..2); ?band(P, S); keep(S); stall; pay(self, bob, S)",
            "never done(ok(ann, self)), size(S), learns(bob, S)",
            "fails",
        ),
    ],
)
def test_verdict(program, prop, expected):
    assert verdict(SPEC, program, prop).verdict == expected


@pytest.mark.parametrize(("bound", "is_a_loop"), [("$budget", True), ("20", False)])
def test_a_counter_is_unrolled_where_that_ends_its_loop(bound, is_a_loop):
    theory = load_text(f"""agent me. input budget: int. message ok(From, To).
        go(N) is if N < {bound} then ok(self, ann); go(N + 1) end. query q: do go(0).""")
    graph = explore(Problem(theory, theory.query()), Budget(PATIENCE))
    assert bool(graph.heads) is is_a_loop
