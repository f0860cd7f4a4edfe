"""The file of a system: its parts, a role that is taken out of it, and the errors."""

import pytest

import planner
from planner.analysis import planfile
from planner.analysis.load import load_spec
from planner.analysis.plan import find_plan
from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.paths import SPECS
from tests.verifier.composition.composing import roles_of

ROLES = """
message m(From, To).
agent a. input x: int. m(self, b) causes sent. query q: do m(self, b).
agent b. input x: int. m(a, self) causes got. query q: do m(a, self).
"""
PAYS = "agent c. message pay(From, To, Bill: {total: int}). query q: do pay(self, d, {total: 1})."
PAYMENT = SPECS / "systems/payment/payment.dylog"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("system s: never B[c] got.", "`c` occurs in a property and nowhere else"),
        ("system s: never B[got] sent.", "`got` is no role"),
        ("system s: never B[a] got.", "nothing makes a believe or disbelieve `got`"),
        ("system s: never B[b] gott.", "did you mean `got`"),
        ("system s: never got.", "write `B[b] got`"),
        ("system s: never B[self] got.", "a system has no `self`"),
        ("system s: never done(m(b, a)).", "no role has a step that is `m(b, a)`"),
        ("system s: never $x > 1.", "a and b each have an input `$x`"),
        ("system s: never $y > 1.", "no role has an input `$y`"),
        ("system s: never learns(b, sent).", "`sent` is no role's secret"),
        ("system s: never X > 1.", "`X` has no value"),
        ("system s: never learns([a, b], $k). input k: int.", "one agent must stand here, not a list"),
        ('system s: never learns("b", $k). input k: int.', "is not the agent `b`"),
        ("system s: never done(_: [m(a, b)]).", "nobody picks `_` here"),
        ("system s: never done([m(a, b)]).", "`done` takes an action or a message"),
        ("system s: never B[a] [sent].", "is a value, not a condition"),
        ("system s: never $k. agent c. input k: int. query q: do skip.", "`$k` is not a `bool`"),
        ("system s: never $k.totl = 1. agent c. input k: {total: int}. query q: do skip.", "did you mean `total`"),
        (f"system s: never done(pay(_, _, {{totl: 1}})). {PAYS}", "did you mean `total`"),
        ("system s: hides $x from b.", "`hides` is about one role"),
        ("system s. system t.", "a file has one `system`"),
        ("system s. channel a to c: lossy.", "`c` is no role"),
        ("system s. channel a to a: lossy.", "from one role to another"),
        ("system s. channel a to b: losy.", "did you mean `lossy`"),
        ("system s. channel a to b: bounded(0).", "a number of messages from 1"),
        ("system s. agent a. query q: do skip.", "two roles called `a`"),
        ("system s. agent c.", "the role c has no query"),
        ("system s. agent c. query q: do skip. query r: do skip.", "the role c has several queries"),
        ("system s. agent c. query q: do rest; m(a, self).", "no step can follow `rest`"),
        ("", "a file of several roles says `system NAME.`"),
    ],
)
def test_errors(text, problem):
    with pytest.raises(DylogError) as caught:
        roles_of(text + ROLES)
    assert problem in str(caught.value)
    assert caught.value.diagnostics[0].span


LINTED = """
message m(From, To, X). message bill(From, To, Bill: {kind: [cash, card]}).
agent a. input x: int. input k: int. input mode: [fast, slow]. secret pin(_). local keep(_).
    keep(N) causes pin(N). m(self, b, _) causes state(sent). odd :- state(fast).
    query q: do keep($k); m(self, b, "hello"); m(self, spy, $k); if $x > 1 then bill(self, b, {kind: cash}) end.
agent b. m(a, self, _) causes state(got). unused is m(self, a, 1).
    query q: do m(a, self, _); (bill(a, self, _) | rest).
"""


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("learns(cash, $k)", "`cash` is nowhere an agent"),
        ("learns(b, $x)", "a decision that rests on `$x`"),
        ("learns(spy, pin(_))", "may also be sent by itself"),
        ("B[a] state(got)", "nothing in the spec makes `state(got)`"),
        ("B[Role] state(cash)", "nothing in the spec makes `state(cash)`"),
        ("B[Spy] state(got)", "did you mean `spy`"),
        ("$mode = cash", "never equals `cash`"),
        ("done(m(b, a, _))", "no step that a query reaches"),
        ('done(m(_, _, "helo"))', 'did you mean `"hello"`'),
        ("done(bill(_, _, {kind: fast}))", "this field is never `fast`"),
        ("-B[a] state(_)", "for some instance"),
        ("learns(spy, $k)", None),
        ("B[b] state(got), not B[a] state(sent), B[_] state(got)", None),
        ('done(m(a, b, "hello")), $mode = fast', None),
    ],
)
def test_a_property_of_the_system_gets_the_warnings_of_a_role(condition, expected):
    warnings = planner.load(text=f"system s: never {condition}.{LINTED}").warnings
    found = [str(warning) for warning in warnings if warning.span.line == 1]
    assert len(found) == bool(expected)
    assert not expected or expected in found[0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f'system s: never learns("spy", $k).{LINTED}', "is not the agent `spy`"),
        (f"system s: never B[b] bad.{LINTED} bad :- stat(got).", "a property depends on `stat`"),
    ],
)
def test_a_misspelt_name_behind_a_property_of_the_system_is_an_error(text, problem):
    with pytest.raises(DylogError, match=problem):
        planner.load(text=text)


@pytest.mark.parametrize(
    ("observer", "program"),
    [("v(2)", "m(self, v(2), X)"), ("spy", "for W in [spy, cop] do m(self, W, X) end"), ("spy", "pass_on(spy, X)")],
)
def test_a_role_may_ask_about_an_observer_that_only_another_role_names(observer, program):
    text = f"""system s. message m(From, To, X). pass_on(W, X) is m(self, W, X).
    agent a. input x: int. query q: do m(self, b, $x) never learns(%s, $x).
    agent b. query q: do m(a, self, X); {program}."""
    system = planner.load(text=text % observer)
    assert not system.warnings
    assert planner.verify(system, timeout=600).properties[-1].verdict == "fails"
    with pytest.raises(DylogError, match="`spi` occurs in a property and nowhere else"):
        planner.load(text=text % "spi")


SHARED = """system s. message m(From, To). m(boss, self) causes called. m(self, b) causes calling.
answer is m(boss, self).
agent boss. query q: do {}. agent a. query q: do answer. agent b. {} query q: do answer."""


def test_what_all_roles_share_may_be_about_only_some():
    assert len(roles_of(SHARED.format("m(self, a); m(self, b)", ""))) == 3


@pytest.mark.parametrize(("boss", "b"), [("answer", ""), ("skip", "m(boss, a) causes overheard.")])
def test_a_role_may_not_use_a_message_that_is_not_its_own(boss, b):
    with pytest.raises(DylogError, match="`m` here"):
        roles_of(SHARED.format(boss, b))


def test_no_word_is_reserved():
    theory = load_text("agent me. system. channel(a). local rest, to. channel is rest; to. query system: do channel.")
    assert [str(step.term) for step in theory.procedures["channel", 0][0].body.programs] == ["rest", "to"]


def test_one_part_can_be_that_of_several_roles():
    roles = roles_of("system s. message m(F, T). agent w(1), w(2). query q: do m(self, a). agent a. query q: do skip.")
    assert [str(role.query().program.term) for role in roles[:2]] == ["m(w(1), a)", "m(w(2), a)"]


def test_a_role_is_named_by_its_file_and_its_query(tmp_path):
    cinema = SPECS / "cinema"
    text = (
        f'system s. agent pa from "{cinema}/pa.dylog" query click_ticket. agent click_ticket from "{cinema}/%s.dylog".'
    )
    (path := tmp_path / "s.dylog").write_text(text % "click_ticket")
    assert planner.verify(path).holds
    path.write_text(text % "pa")
    with pytest.raises(DylogError, match="this file is of `pa`, but is named as the role of `click_ticket`"):
        planner.verify(path)


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        (PAYMENT, "name one of its roles"),
        (f"{PAYMENT}:clint", "did you mean `client`"),
        (f"{SPECS}/cinema/pa.dylog:pa", "is no system"),
    ],
)
def test_a_command_for_one_spec_needs_one_role(path, problem):
    with pytest.raises(DylogError, match=problem):
        load_spec(path)


def test_a_role_is_planned_alone_and_its_plan_file_remembers_which_it_is():
    provider = load_spec(f"{PAYMENT}:provider")
    plan = planfile.parse(planfile.dump(find_plan(provider, provider.query(), 600).plan), "plan")
    assert str(plan.theory.agent) == "provider"
    assert planner.verify(provider, plan=plan, timeout=600).holds
    with pytest.raises(DylogError, match="was made for the role provider, not for client"):
        planner.verify(f"{PAYMENT}:client", plan=plan)
