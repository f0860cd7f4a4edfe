"""`hides` in a system: what the observers can tell from the decisions of any role."""

import pytest

import planner
from planner.model.diagnostics import DylogError
from tests.verifier.composition.composing import verified

COMMON = "system s. message v(From, To, X). on causes lit."
BRANCH = "if X > 5 then v(self, c, 0) else v(self, c, 1) end"


def hides(b, a="input x: int.", sent="$x", claim="hides $x from c", c="v(b, self, _)"):
    roles = f"agent a. {a} query q: do v(self, b, {sent}) {claim}. agent c. query q: do {c}."
    laws, _, program = b.rpartition(". ")
    text = f"{COMMON} {roles} agent b. {laws}{'.' * bool(laws)} query q: do v(a, self, X); {program}."
    return verified(text).properties[-1]


@pytest.mark.parametrize(
    ("relay", "expected"),
    [
        ("v(self, c, 0)", "holds"),
        ("v(self, c, X + 1)", "fails"),
        (BRANCH, "fails"),
        ("if X > 5 then on end; v(self, c, 0)", "holds"),
        ("if X > 5 then on end; if lit then v(self, c, 0) else v(self, c, 1) end", "fails"),
        (f"({BRANCH} | v(self, c, 0) | v(self, c, 1))", "holds"),
        ("v(self, c, 0); ?X != 77", "fails"),  # the observer sees whether the conversation ends
        ("v(self, bank, X); v(self, c, 0)", "holds"),
        ("input y: int. if X > $y then v(self, c, 0) else v(self, c, 1) end", "fails"),
        ("input y: int. if X > 5 then v(self, c, $y) else v(self, c, $y + 0) end", "holds"),
        ("input y: int. if X > 5 then v(self, c, $y) else v(self, c, 3) end", "fails"),
        ("look senses saw(N: int). look; ?saw(N); if X > 5 then on end; v(self, c, N)", "holds"),
        (f"look senses saw(N: int). look; {BRANCH}", "fails"),
        ("look senses saw(N: int). look; ?saw(N); if X > N then v(self, c, 0) else v(self, c, 1) end", "unknown"),
        ("look senses saw(N: 0..1). look; ?saw(N); if X mod 2 = N then v(self, c, 0) else v(self, c, 1) end", "holds"),
    ],
)
def test_a_decision_of_another_role_can_give_an_input_away(relay, expected):
    assert hides(relay).verdict == expected


@pytest.mark.parametrize(
    ("relay", "observer"),
    [
        ("(v(a, self, 0) | ?X > 5; rest)", "c"),  # with a small value, the conversation never ends
        ("v(spy, self, X)", "spy"),  # the observer sees which of its messages is taken
    ],
)
def test_an_input_that_decides_no_move_can_still_be_seen(relay, observer):
    assert hides(relay, claim=f"hides $x from {observer}", c="skip").verdict == "fails"


def test_a_leak_comes_with_two_runs_that_differ_in_the_secret_alone():
    verdict = hides(f"input y: 1..9. {BRANCH}")
    one, other = verdict.run, verdict.contrast.other
    assert (one.inputs["x of a"] > 5) != (other.inputs["x of a"] > 5)
    assert one.inputs["y of b"] == other.inputs["y of b"]
    assert {one.trace[verdict.contrast.index], other.trace[verdict.contrast.other_index]} == {
        "v(b, c, 0)",
        "v(b, c, 1)",
    }


@pytest.mark.parametrize(("allowed", "expected"), [("$x > 5", "holds"), ("$x > 6", "fails")])
def test_except_allows_one_answer(allowed, expected):
    assert hides(BRANCH, claim=f"hides $x from c except {allowed}").verdict == expected


@pytest.mark.parametrize(("test", "expected"), [('X = "vip"', "fails"), ("X = X", "holds")])
def test_a_text_is_compared_with_every_other(test, expected):
    assert hides(BRANCH.replace("X > 5", test), a="input x: text.").verdict == expected


@pytest.mark.parametrize(("field", "expected"), [("age", "fails"), ("pin", "holds")])
def test_a_field_is_hidden_by_itself(field, expected):
    a = "input x: {age: int, pin: int}."
    assert hides(BRANCH.replace("X", "X.age"), a=a, claim=f"hides $x.{field} from c").verdict == expected


@pytest.mark.parametrize(("observer", "expected"), [("spy", "fails"), ("c", "holds")])
def test_an_observer_needs_no_role(observer, expected):
    b = "if X > 5 then v(self, spy, 0) end; v(self, c, 0)"
    assert hides(b, claim=f"hides $x from {observer}").verdict == expected


def test_an_observer_may_be_known_only_to_a_role_in_another_file(tmp_path):
    (tmp_path / "b.dylog").write_text("query q: do v(a, self, X); if X > 5 then v(self, spy, 0) end.")
    teller = "agent a. input x: int. query q: do v(self, b, $x) hides $x from spy."
    (tmp_path / "s.dylog").write_text(f'system s. message v(From, To, X). {teller} agent b from "b.dylog".')
    system = planner.load(tmp_path / "s.dylog")
    assert (planner.verify(system).properties[-1].verdict, system.warnings) == ("fails", [])
    planner.plan(system.roles["a"]).plan.save(tmp_path / "a.json")
    assert planner.verify(system.roles["a"], plan=planner.Plan.read(tmp_path / "a.json"))


def test_a_first_belief_of_every_role_is_not_proved_hidden_by_varying_one():
    a, b = "query q: do skip hides ill from spy.", "query q: do if ill then v(self, spy, 0) end."
    verdict = verified(f"{COMMON} secret ill. initially ill. agent a. {a} agent b. {b}").properties[-1]
    assert verdict.verdict == "unknown"
    assert "give it to one role" in verdict.reason


def test_an_observer_that_no_role_talks_to_is_an_error():
    with pytest.raises(DylogError, match="`spi` occurs in a property and nowhere else"):
        hides("v(self, spy, 0)", claim="hides $x from spi")


@pytest.mark.parametrize(
    ("laws", "relay", "expected"),
    [
        ("initially ill.", BRANCH, "fails"),
        ("initially ill.", "if X > 5 then on end; v(self, c, 0)", "holds"),
        ("initially ill. test senses ill.", "v(self, c, 0)", "unknown"),
    ],
)
def test_a_first_belief_is_compared_with_its_denial(laws, relay, expected):
    a = f"secret ill. {laws} query q: do if ill then v(self, b, 9) else v(self, b, 0) end hides ill from c."
    text = f"{COMMON} agent a. {a} agent b. query q: do v(a, self, X); {relay}. agent c. query q: do v(b, self, _)."
    verdict = verified(text).properties[-1]
    assert verdict.verdict == expected
    if expected == "fails":
        assert {*verdict.run.supposing, *verdict.contrast.other.supposing} == {"ill", "-ill"}
        assert not verdict.run.inputs


@pytest.mark.parametrize(("test", "expected"), [("", "fails"), ("?came_from(a, X);", "unknown")])
def test_an_except_does_not_rest_on_an_assumed_echo(test, expected):
    a = """input s: 1..2. input k: int. query q:
        do if $s = 1 then v(self, b, $k) else v(self, b, 0) end; v(b, self, Y); v(self, c, Y);
           if $s = 1 then v(self, spy, 0) end
        hides $s from spy except learns(c, $k)."""
    b = f"query q: do v(a, self, X); {test} v(self, a, 5)."
    assert verified(f"{COMMON} agent a. {a} agent b. {b}").properties[-1].verdict == expected


@pytest.mark.parametrize(("reply", "expected"), [("N", "holds"), ("0", "fails")])
def test_a_server_that_tests_its_secret_takes_requests_from_the_observer(reply, expected):
    a = f"""input x: 1..2. query q: do p hides $x from spy.
        p is v(spy, self, N: 1..3); if N = $x then v(self, spy, {reply}) else v(self, spy, N) end; p | rest."""
    assert verified(f"{COMMON} agent a. {a} agent b. query q: do skip.").properties[-1].verdict == expected


@pytest.mark.parametrize(("guard", "expected"), [("", "unknown"), ("$x.tip != null,", "holds")])
def test_an_error_after_except_is_no_answer(guard, expected):
    a = f"""input x: {{tip?: 0..3}}. query q: do if $x.tip != null, $x.tip > 1 then v(self, spy, 0) end
        hides $x from spy except {guard} $x.tip > 1."""
    assert verified(f"{COMMON} agent a. {a} agent b. query q: do skip.").properties[-1].verdict == expected
