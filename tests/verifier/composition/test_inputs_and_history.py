"""Inputs of mixed kinds or with further fields, and the events that a system's history keeps."""

import pytest

from planner.rendering.terminal.verdicts import report_lines
from tests.verifier.composition.composing import verified
from tests.verifier.composition.test_systems import answer, system

MIXED = "input p: [free, 10, 20, f(1)]."
PASSES_ON = {"a": f"{MIXED} query q: do v(self, b, $p).", "b": "v(a, self, X); if X = 20 then on end"}


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        *[(f"never done(v(a, b, {value}))", "fails") for value in ("free", "10", "20", "f(1)")],
        *[(f"sometimes done(v(a, b, {value}))", "holds") for value in ("free", "f(1)")],
        ("never done(v(a, b, 15))", "holds"),
        ("sometimes done(v(a, b, 15))", "fails"),
        ("always B[b] lit implies $p = 20", "holds"),
        ("goal B[b] lit", "fails"),
    ],
)
def test_each_kind_that_an_input_lists_is_covered(claim, expected):
    assert answer(claim, **PASSES_ON) == expected


def test_a_misfit_in_one_kind_of_a_field_is_reported_once_among_all_the_checks():
    a = "input p: {plan?: [free, 10]}. query q: do v(self, b, $p.plan)."
    found = verified(system("terminates", a=a, b="v(a, self, free) | v(a, self, null)")).properties
    assert len(found) == 7
    assert [x.verdict for x in found if x.text == "every message can be taken"] == ["fails"]


@pytest.mark.parametrize(("declared", "own", "expected"), [(MIXED, "", "holds"), ("", MIXED, "fails")])
def test_an_input_of_all_roles_has_one_kind_in_each_case(declared, own, expected):
    a, b = f"{own} query q: do v(self, b, $p).", f"{own} query q: do v(a, self, X); if X != $p then on end."
    assert answer("never B[b] lit", declared, a=a, b=b) == expected


def test_hides_is_not_judged_within_one_kind_and_a_shared_reason_is_printed_once():
    a = "input p: [free, 10]. query q: do if $p = free then m(self, b) else n(self, b) end hides $p from b."
    report = verified(system("terminates", a=a, b="m(a, self) | n(a, self)"))
    assert all(x.verdict == "unknown" and "mixed kinds" in x.reason for x in report.properties)
    assert [line.split(":")[0].strip() for line in report_lines(report) if "mixed kinds" in line] == ["for these 8"]


@pytest.mark.parametrize("order", ["ab", "ba"])
@pytest.mark.parametrize(("more", "expected"), [("", "unknown"), (", born?: text", "holds")])
def test_a_comparison_with_a_wider_record_says_which_field_to_list(order, more, expected):
    roles = {
        "a": f"input x: {{name: text{more}}}. query q: do v(self, b, $x).",
        "b": "input y: {name: text, born: 1..9}. query q: do v(a, self, X); if X = $y, $y.born > 1 then on end.",
    }
    found = verified(system("always B[b] lit implies $x.name = $y.name", **{x: roles[x] for x in order})).properties[-1]
    assert found.verdict == expected
    assert more or "`born?: text`" in found.reason


RELAY = {
    "a": "p is v(self, b, ping); m(b, self); p. query q: do p.",
    "b": "p(N) is v(a, self, _); if N < 2 then v(self, c, N); m(self, a); p(N + 1) else m(self, a); p(N) end. "
    "query q: do p(0).",
    "c": "p is v(b, self, _); p | rest. query q: do p.",
}


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("always count {done(v(b, c, _))} <= 2", "holds"),
        ("always count {done(v(b, c, _))} <= 1", "fails"),
        ("always count {done(v(_, _, 1))} <= 1", "holds"),
        ("always count {B[c] done(v(_, c, _))} <= 1", "fails"),
        ("always count {done(v(b, c, 0)) or done(v(_, _, 1))} <= 1", "fails"),
        ("never done(v(b, c, 0)), done(v(_, _, ping))", "fails"),
    ],
)
def test_endless_events_that_no_pattern_asks_about_are_not_kept(claim, expected):
    assert answer(claim, **RELAY) == expected
