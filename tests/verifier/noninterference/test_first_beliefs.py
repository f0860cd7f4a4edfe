"""`hides` of what the first state believes, over the protocol and under a plan."""

import pytest

import planner
from planner.model.plans import graph as plans
from tests.support import verdict

SPEC = """
agent me.
message order(From, To, What).
secret private(_), ill.
initially private({first}), ill.
order(self, _, What) causes ordered(What).
query q: do {program} {properties}.
"""
HIDES = "hides private(_) from shop"


def spec(program, properties=HIDES, first="none"):
    return planner.load(text=SPEC.format(first=first, program=program, properties=properties))


def shown_if(test, to="shop"):
    return f"if {test} then order(self, {to}, this) end; order(self, shop, that)"


TESTS = [
    ("[]", "private([])"),
    ("false", "private(X), X"),
    ("none", "private(cancer(_))"),
    ("none", "private(cancer(stage(N))), N > 2"),
    ("none", "private(N), N in 1..1000"),
    ("100", "private(N), N > 1000"),
    ('"1234"', "private(none)"),
    ("बुखार", "private(बुखार)"),
    ("tom@clinic", "private(tom@clinic)"),
    ("pair(1, 2)", "private(pair(X, X))"),
]


@pytest.mark.parametrize(("first", "test"), TESTS)
def test_a_value_of_any_kind_that_decides_what_is_sent_is_not_hidden(first, test):
    leaky = spec(shown_if(test), first=first)
    found = planner.verify(leaky).properties[1]
    assert found.verdict == "fails"
    assert found.run.supposing != found.contrast.other.supposing
    assert not planner.plan(leaky)


@pytest.mark.parametrize(("first", "test"), TESTS)
def test_it_is_hidden_from_one_who_is_not_sent_that(first, test):
    assert planner.verify(spec(shown_if(test, "doctor"), first=first))


def test_a_term_for_which_the_spec_has_an_error_is_no_world():
    """A name would be an error in the comparison, so it is not a value for which nothing is ordered."""
    assert planner.verify(spec("?(private(N), N + 1 > N); order(self, shop, that)", first="1"))


def test_a_term_that_steers_clear_of_the_error_is_a_world():
    program = "if private(none) then order(self, shop, this) else ?(private(N), N + 1 > N) end"
    assert planner.verify(spec(program, first="1")).properties[1].verdict == "fails"


def test_a_value_that_is_read_as_a_condition_is_said_to_be_taken_for_a_truth_value():
    report = planner.verify(spec(shown_if("private(X), X", "doctor"), first="false"))
    assert any("no belief but `true` or `false`" in each.message for each in report.assumptions)


@pytest.mark.parametrize(
    ("first", "test", "hidden"),
    [("none", "ill", "ill"), ("100", "private(N), N > 1000", "private(_)"), ("flu", "private(gout)", "private(_)")],
)
def test_a_plan_has_a_branch_for_the_other_worlds(first, test, hidden, tmp_path):
    planning = planner.plan(spec(shown_if(test, "doctor"), f"hides {hidden} from shop", first))
    assert "doctor" in repr(planning) and "else" in repr(planning)
    planning.plan.save(tmp_path / "plan.json")
    result = planner.run(tmp_path / "plan.json", replies=[])
    assert ("order(me, doctor, this)" in result.trace) == (test == "ill")


def test_a_plan_looks_up_the_value_that_it_sends_on():
    planning = planner.plan(spec("?private(N); order(self, bank, N); order(self, shop, that)", first="1234"))
    assert "1234" not in repr(planning)
    assert planner.run(planning, replies=[]).ask("ordered(N), N != that") == [{"N": 1234}]


@pytest.mark.parametrize(
    "broken",
    ["goal ill implies ordered(pills) goal -ill implies ordered(wine)", "never -ill, ordered(pills)", "sometimes ill"],
)
def test_a_plan_must_keep_its_properties_in_every_world(broken):
    program = "(order(self, shop, pills) | order(self, shop, wine))"
    open_query = spec(program, f"{broken} goal ill implies ordered(pills) hides ill from shop")
    pills = planner.plan(spec(program, "goal ordered(pills)")).plan.graph
    report = planner.verify(open_query, plan=plans.Plan(open_query, open_query.query(), pills))
    assert [each.verdict for each in report.properties[:-1]] == ["holds"] * (len(report.properties) - 1)
    assert (report.properties[-1].verdict, report.properties[-1].run.supposing) == ("fails", ("-ill",))
    assert not planner.plan(open_query)


@pytest.mark.parametrize(
    ("before", "test", "hidden"),
    [("skip", "$rich", "$rich"), ("order(bank, self, X: 1..2)", "X = 1", "order(bank, self, _)")],
)
@pytest.mark.parametrize(("otherwise", "verdict"), [("that", "fails"), ("this", "holds")])
def test_a_plan_must_keep_its_other_secrets_in_every_world(before, test, hidden, otherwise, verdict):
    program = f"{before}; if ill or {test} then order(self, shop, this) else order(self, shop, {otherwise}) end"
    properties = f"hides ill from spy hides {hidden} from shop"
    text = SPEC.format(first="spy", program=program, properties=properties) + "input rich: bool."
    both = planner.load(text=text)
    whole = planner.plan(planner.load(text=text.replace(f" hides {hidden} from shop", ""))).plan.graph
    report = planner.verify(both, plan=plans.Plan(both, both.query(), whole))
    assert [each.verdict for each in report.properties] == ["holds", verdict, "holds"]
    assert (f"the plan breaks `hides {hidden} from shop`" in repr(report)) == (verdict == "fails")
    assert bool(planner.plan(both)) == (verdict == "holds")


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("ill", "unknown"), ("weak", "unknown"), ("cause(F), F", "unknown"), ("cause(_)", "holds")],
)
def test_a_secret_may_settle_the_hidden_fluent_indirectly(condition, expected):
    spec = f"""agent me. secret ill, fever. initially ill. cause(ill). local rise.
        message reading(From, To, Degrees). message order(From, To).
        rise causes weak if ill.
        reading(lab, self, T) causes fever if {condition}, T > 38."""
    program = "rise; reading(lab, self, T: 36..42); if ill then order(self, shop) end"
    assert verdict(spec, program, "hides fever from shop").verdict == expected


@pytest.mark.parametrize(("first", "expected"), [('"2025-01-31"', "unknown"), ("2025-01-31T00:00:00Z", "holds")])
def test_a_text_that_is_read_as_a_time_is_not_taken_for_an_error(first, expected):
    program = shown_if("private(X), X > 2026-01-01T00:00:00Z", "doctor")
    leaky = spec(f"""{program}; {shown_if('private(Y), Y starts_with "2025"')}""", first=first)
    assert planner.verify(leaky).properties[1].verdict == expected
