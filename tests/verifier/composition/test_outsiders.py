"""`learns` and `came_from`, of values that pass between a role and an agent with no role."""

import pytest

from tests.support import verdict
from tests.verifier.composition.composing import verified


def judged(claim, a, b="skip"):
    text = f"""system s: {claim}. message v(From, To, X). message w(From, To, X).
    agent a. input n: 1..3. local look(_). look(X) senses seen(X: int). query q: do {a}."""
    return verified(f"{text} agent b. query q: do {b}.").properties[-1].verdict


@pytest.mark.parametrize(
    ("kind", "part"), [("", "X"), (": int", "X"), (": {card: text}", "X.card"), (": list of {k: text}", "X[0].k")]
)
def test_a_role_learns_what_an_outsider_sends_it(kind, part):
    asked, a = f"never done(v(ann, a, X)), learns(W, {part})", f"v(ann, self, X{kind})"
    assert judged(f"{asked}, W = a", a) == "fails"
    assert judged(f"{asked}, W != a", a) == "holds"


def test_a_role_does_not_learn_what_it_has_sensed_when_it_comes_back():
    a, b = "look(X); v(self, b, X); w(b, self, _)", "v(a, self, X); w(self, a, X)"
    assert judged("never B[a] seen(X), learns(a, X)", a, b) == "holds"
    assert judged("never B[a] seen(X), learns(b, X)", a, b) == "fails"


@pytest.mark.parametrize(
    "claim",
    [
        "never done(v(_, bank, X)), came_from(WHO, X)",
        "never B[a] done(v(_, bank, X)), came_from(WHO, X)",
        "before v(_, bank, X): not came_from(WHO, X)",
        "never count {done(v(_, bank, X)), came_from(WHO, X)} > 0",
    ],
)
@pytest.mark.parametrize(("who", "expected"), [("a", "fails"), ("b", "holds")])
def test_what_a_role_sends_to_an_outsider_comes_from_it(claim, who, expected):
    assert judged(claim.replace("WHO", who), "v(self, bank, $n)", "w(self, bank, 1)") == expected


@pytest.mark.parametrize(("who", "expected"), [("b", "fails"), ("spy", "holds")])
def test_a_roles_own_property_sees_what_an_outsider_has_sent_a_peer(who, expected):
    found = verified(f"""system s. message v(From, To, X).
        agent a. query q: do v(b, self, _); v(self, spy, 1) never done(v(b, _, X)), learns({who}, X).
        agent b. query q: do v(ann, self, X: int); v(self, a, X).""")
    assert found.properties[-1].verdict == expected


@pytest.mark.parametrize(("sent", "expected"), [("X", "fails"), ("1", "holds")])
@pytest.mark.parametrize("total", ["sum {Y : done(w(_, _, Y))}", "1 + sum {Y : done(w(_, _, Y))}"])
def test_learns_of_a_total_asks_about_the_received_amounts(total, sent, expected):
    claim, program = f"never learns(spy, {total})", f"w(ann, self, X: int); v(self, spy, {sent})"
    assert judged(claim, program) == expected
    assert verdict("agent a. message v(From, To, X). message w(From, To, X).", program, claim).verdict == expected
