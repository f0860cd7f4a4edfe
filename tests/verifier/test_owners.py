"""That each value goes only to its owner, for any number of owners and rounds."""

from dataclasses import replace

import pytest

from planner.language import load_text
from planner.symbolic.cfa.builder import Problem, explore
from planner.symbolic.solver.budget import Budget
from planner.verifier.induction import TURNS, InductiveProver
from tests.support import PATIENCE, verdict

WORDS = """agent me. input key: text.
message put(From, To, Note). message result(From, To, Owner, Note). message get(From, To).
message here(From, To, Note). message close(From, To).
one note(Owner, _).
put(Who, self, N) causes note(Who, N).
result(lab, self, Who, N) causes note(Who, N).
"""


def is_proved(answer):
    theory = load_text(f"""{WORDS}
        go is put(Who, self, N: text); go | get(Who, self); {answer}; go | close(ops, self).
        query q: do go never done(put(Who, self, N)), learns(Other, N), Other != Who.""")
    problem = Problem(theory, theory.query(), merges_receptions=True, follows_one_owner=True)
    budget, claims = Budget(PATIENCE), problem.query.properties[1:]
    graph = explore(replace(problem, sliced=True), budget, relational=True)
    return bool(InductiveProver(problem, graph, claims, budget).prove(TURNS[0], claims, budget))


@pytest.mark.parametrize(
    ("answer", "is_safe"),
    [
        ("if note(Who, N) then here(self, Who, N) end", True),
        ("here(self, vault, $key); if note(Who, N) then here(self, Who, N) end", True),
        ("if note(_, N) then here(self, Who, N) end", False),
        ("if note(ann, N), Who = bob then here(self, Who, N) end", False),
    ],
)
def test_only_a_loop_that_answers_the_owner_is_proved(answer, is_safe):
    assert is_proved(answer) is is_safe


def test_the_owner_may_be_named_in_the_message():
    spec = f"""{WORDS} go is result(lab, self, Who: [ann, bob], N: int); go | close(ops, self)
        | get(Who: [ann, bob], self); if note(Who, N) then here(self, Who, N) end; go."""
    claim = "never done(result(lab, self, Who, N)), learns(Other, N), Other != Who"
    assert verdict(spec, "go", claim).verdict == "holds"


@pytest.mark.parametrize(("key", "expected"), [("Who", "holds"), ("_", "fails")])
def test_the_owner_may_be_any_sender(key, expected):
    spec = f"""{WORDS} go is put(Who, self, N: text); go | close(ops, self)
        | get(Who, self); if note({key}, N) then here(self, Who, N) end; go."""
    assert verdict(spec, "go", "never done(put(Who, self, N)), learns(Other, N), Other != Who").verdict == expected
