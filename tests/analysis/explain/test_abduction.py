import pytest

from planner.analysis.explain import abduction
from tests.analysis.explain.support import TALK, answer, printed

THIRTY = [f"a{n}" for n in range(30)]


def ways(assumables, *conditions, asked="goal there", given="", more=""):
    laws = " ".join(f"go possible if {condition}." for condition in conditions)
    return f"{TALK} assumable {assumables}. {laws} go causes there. {more} query q: {given} do go {asked}."


def sets(text):
    found = answer(text)
    assert found["assumptions_complete"]
    return found["assumptions"]


@pytest.fixture
def tries(monkeypatch):
    """The queries that were put to the planner."""
    asked, real = [], abduction.plan_within
    monkeypatch.setattr(abduction, "plan_within", lambda *given: asked.append(given[1]) or real(*given))
    return asked


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ways("p, q, r, s", "p", "q, r", "p, s"), [["p"], ["q", "r"]]),
        (ways("p, q", "p, not q"), [["p"]]),
        (ways("p, q, r", "p, not q", "p, q, r"), [["p"]]),
        (ways("p, q, r", "p, q, not r", "r, not p, not q"), [["r"], ["p", "q"]]),
        (ways("p, -p", "p, -p"), []),
        (ways("B[ann] p, M[ann] -p", "B[ann] p, M[ann] -p"), []),
        (ways("p, p", "p"), [["p"]]),
        (ways("B[ann] p, M[ann] p", "M[ann] p"), [["B[ann] p"], ["M[ann] p"]]),
        (ways("p", "p", more="initially -p."), [["p"]]),
        (ways("p, q", "p", "q", given="given -p"), [["q"]]),
        (ways("M[self] -p", "not p", more="initially p."), [["M[me] -p"]]),
        (ways("price(3), price(9)", "price(P), P < 5"), [["price(3)"]]),
        (ways("p, q", "p, $x > 0", "q, $x < 2", more="input x: int."), [["p", "q"]]),
        (ways("p, q", "p", "q", asked="never q"), [["p"]]),
        (ways("p", "not p"), [[]]),
        (ways("U[shop] card", "true", asked="never learns(shop, card)"), [["U[shop] card"]]),
    ],
)
def test_the_minimal_sets(text, expected):
    assert sets(text) == expected


def test_an_assumption_must_win_against_every_reply_and_round_a_loop():
    program = "main is ask(self, ann); (yes(ann, self); ?p | no(ann, self); (?q | ?r; main))."
    text = f"{TALK} assumable p, q, r. {program} query q: do main"
    assert sets(f"{text}.") == [["p", "q"], ["p", "r"]]
    assert sets(f"{text} terminates.") == [["p", "q"]]


@pytest.mark.parametrize(
    ("conditions", "asked", "expected"),
    [
        ([f"a{n}, a{n + 15}" for n in range(15)], "goal there", [[f"a{n}", f"a{n + 15}"] for n in range(15)]),
        ([", ".join(THIRTY)], "goal there", [THIRTY]),
        (["true"], f"sometimes {', '.join(THIRTY)}", [THIRTY]),
        ([f"{name}, -{name}" for name in THIRTY], "goal there", []),
    ],
)
def test_thirty_assumables_take_one_try_for_each_answer(tries, conditions, asked, expected):
    assert sets(ways(", ".join(THIRTY), *conditions, asked=asked)) == expected
    assert len(tries) == len(expected)


def test_a_set_that_fails_a_property_of_all_runs_rules_out_those_like_it(tries):
    program = f"if {', '.join(THIRTY)} or not $ill then skip else ask(self, ann) end"
    text = f"{TALK} input ill: bool. assumable {', '.join(THIRTY)}. query q: do {program} hides $ill from ann."
    assert sets(text) == [THIRTY]
    assert len(tries) == 1


def test_two_hopes_that_part_at_our_own_choice_need_a_way_to_both():
    text = f"""{TALK} assumable p, q. left causes l. right causes r. both causes l, r.
        query q: do ?p; both | left | right sometimes l sometimes r."""
    assert sets(text) == [["p"]]


def test_a_set_that_puts_the_spec_in_error_is_named_and_the_list_is_not_called_complete():
    text = ways("p, q, r", "p", "q, r", asked="", more="go causes -there if p.")
    found = answer(text)
    assert (found["assumptions"], found["assumptions_complete"]) == ([["q", "r"]], False)
    assert found["undecided"][0]["assumptions"] == ["p"]
    assert "contradict each other" in found["undecided"][0]["reason"]
    assert "q, r  (perhaps not minimal)\n  There may be other sets:\n    assuming p: " in printed(text)


def test_a_search_that_runs_out_of_time_says_so():
    """There are 2^15 answers, which no machine confirms in the time."""
    either = ", ".join(f"(a{n} or a{n + 15})" for n in range(15))
    found = answer(ways(", ".join(THIRTY), either), timeout=1)
    assert not found["assumptions_complete"]
    assert "no answer within 1 s" in found["stopped"]
    assert all(len(some) == 15 for some in found["assumptions"])


def test_without_assumables_nothing_gives_a_plan():
    assert sets(f"{TALK} go causes there. query q: do skip goal there.") == []
