"""What `verify` says of a policy, and that a guard's sessions bear it out."""

import random
from unittest.mock import patch

import pytest

import planner
from planner.analysis.policies import refinement
from planner.analysis.soundness.report import report
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from tests.paths import ROOT

OWN = "tell cancel_order(self, shop, C) if order(C.id, O), customer(O.owner)."
ONCE = "tell refund(self, shop, C) if not done(refund(self, shop, {id: C.id}))."
ASK = "ask(Call) senses agreed(Call). agreed(Call) comes from ask(Call). tell refund(self, shop, C) if agreed(C)."
SECRET = "never done(get_order_reply(shop, self, ok, O)), learns(mail, O.email)"
BLOCKED = """screen(Id) senses blocked(Id, Why: [fraud, debt]) | clean(Id). blocked(Id, _) comes from screen(Id).
refund(self, shop, C) causes paid(C.id)."""


def verdicts(policy, rules, properties):
    return [each.verdict for each in planner.verify(policy(rules, properties), timeout=100).properties[1:]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "claim", "expected"),
    [
        (OWN, "before cancel_order(self, shop, _): customer(_)", "holds"),
        ("", "before cancel_order(self, shop, _): customer(_)", "fails"),
        (OWN, "sometimes done(cancel_order_reply(shop, self, ok, _))", "holds"),
        (OWN, 'before cancel_order(self, shop, C): order(C.id, O), O.status = "pending"', "fails"),
        (ONCE, "before refund(self, shop, C): not done(refund(self, shop, {id: C.id}))", "holds"),
        (ASK, "before refund(self, shop, C): agreed(C)", "holds"),
        (ASK, "before cancel_order(self, shop, _): not done(refund(self, shop, _))", "fails"),
        # A key that is read under `not` is looked up before the call, and not again after it.
        (f"{BLOCKED} tell refund(self, shop, C) if not blocked(C.id, _).", "never paid(X), blocked(X, _)", "holds"),
        (BLOCKED, "never paid(X), blocked(X, _)", "fails"),
        # After a write that fails, the order is forgotten.
        (f"{OWN} cancel_order(self, shop, C) causes tried(C.id).", "always tried(X) implies order(X, _)", "fails"),
        (OWN, "before cancel_order(self, shop, C): order(C.id, O), customer(O.owner)", "holds"),
        ("tell send_mail(self, mail, _) if not done(get_order(self, shop, _)).", SECRET, "holds"),
        ("tell send_mail(self, mail, _) if not customer(_).", SECRET, "fails"),
        # The services' calls interleave, whatever the query's own order.
        ("", "before find_user(self, shop, _): not done(send_mail(self, mail, _))", "fails"),
    ],
)
def test_a_policy_is_decided_for_any_calls(policy, rules, claim, expected):
    assert verdicts(policy, rules, claim) == [expected]


@pytest.mark.slow
def test_a_leak_is_found_to_a_service_with_several_tools(policy):
    assert verdicts(policy, "", "never done(send_mail_reply(mail, self, ok, R)), learns(shop, R)") == ["fails"]


def test_a_run_lets_time_pass_between_its_calls(policy, monkeypatch):
    rules = """refund(self, shop, _) causes last(T) if now(T).
    tell refund(self, shop, _) if now(T), not (last(L), T - L < 1 hour)."""
    monkeypatch.setattr(refinement, "_full_precision", lambda _: pytest.fail("the calls of the first run should do"))
    assert verdicts(policy, rules, "before refund(self, shop, _): not done(refund(self, shop, _))") == ["fails"]


def test_a_rule_on_earlier_calls_is_put_back_by_itself(policy):
    theory = policy("tell send_mail(self, mail, _) if not done(get_order(self, shop, _)).", SECRET)
    assert not theory.warnings
    with patch.object(refinement, "localized", wraps=refinement.localized) as localized:
        assert report(Problem(theory, theory.query("policy")), Budget(100)).properties[1].verdict == "holds"
    assert max(len(call.args[2].exact) for call in localized.call_args_list) == 1


@pytest.mark.parametrize(
    ("claim", "expected"),
    [("credit(N), C.amount <= N", "holds"), ("credit(N), not (N > 0, N < 1)", "fails")],
)
def test_a_result_with_no_schema_can_be_compared_with_a_number(policy, claim, expected):
    rules = """one credit(_). send_mail_reply(mail, self, ok, R) causes credit(R.credit).
    tell refund(self, shop, C) if credit(N), C.amount <= N."""
    assert verdicts(policy, rules, f"before refund(self, shop, C): {claim}") == [expected]


@pytest.mark.slow
def test_a_run_is_shown_only_if_every_rule_allows_it(policy):
    rules = f"{OWN} tell cancel_order(self, shop, C) if order(C.id, O), O.total * 2 > 100, C.why != null."
    result = planner.verify(policy(rules, "never done(cancel_order(self, shop, _))"), timeout=100)
    run = result.properties[1].run
    assert [event.term.name for event in run.events if event.kind == "send"][-1] == "cancel_order"
    assert "why: " in run.trace[-1]
    assert "only a guard that runs this very query denies it" in run.notes[-1][0]
    assert [each.message for each in result.assumptions] == [
        "nobody else changes a record between its look-up and the call",
        "the model sees nothing but what passes the guard",
    ]


def test_a_needless_rule_and_a_tool_out_of_reach_draw_warnings(policy):
    rules = f"""{OWN}
    refund_reply(shop, self, ok, _) causes trusted.
    tell refund(self, shop, _) if trusted.
    tell send_mail(self, mail, _) if not trusted as "No mail for the trusted".
    """
    result = planner.verify(policy(rules), timeout=600)
    assert sorted(each.message for each in result.warnings) == [
        "`refund` can never be called",
        'the rule "No mail for the trusted" can never deny a call',
    ]


def test_a_secret_in_a_fluent_that_can_be_forgotten_draws_a_warning(policy):
    theory = policy("", "never order(_, O), learns(mail, O.email)")
    assert any("can be forgotten or replaced" in each.message for each in theory.warnings)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("refund(self, shop, _) possible if customer(_).", "a guard does not read `possible` laws"),
        ("told refund_reply(shop, self, ok, _) if customer(_).", "a guard drops no result"),
        ("told model_calls_refund(model, self, _) if false.", "a step of the proof alone"),
        ("tell refund(self, shop, _) if not done(model_sees(self, model, _)).", "a step of the proof alone"),
        ("tell refund(self, shop, _) if not done(_).", "must name what it reads"),
        ("query other: do any_calls(shop) before refund(self, shop, _): done(_).", "must name what it reads"),
        ("meets(F) :- F. tell refund(self, shop, C) if meets(order(C.id, _)).", "must name what it reads"),
        ('refund_reply(shop, self, ok, _) causes odd if F = order("o1", _), not F.', "must name what it reads"),
        ("see(Id) senses order(Id, a, b). order(Id, _, _) comes from see(Id).", "two fluents that are looked up"),
        ('use "mail.json" as post. query other: do any_calls(post).', "mail and post each have `send_mail`"),
        ("done(refund(self, shop, _)) -> false.", "a guard runs no reactions"),
        ("mark causes paid. on refund_reply(shop, self, ok, _) do mark.", "a guard runs no reactions"),
        (f"{ASK} tell ask(_) if false.", "`tell` filters messages"),
        ("query other: do ?customer(_); any_calls(shop).", "a guard's query does nothing but `any_calls`"),
    ],
)
def test_what_a_guard_would_not_do_is_refused(policy, text, problem):
    with pytest.raises(planner.DylogError, match=problem):
        policy(text)


@pytest.mark.parametrize(
    "text",
    [
        "tell send_mail(self, shop, _) if false.",
        "tell refund(self, shop, {id: o1}) if false.",
        "refund_reply(shop, self, success, _) causes paid.",
    ],
)
def test_a_head_that_matches_no_event_draws_a_warning(policy, text):
    assert any("matches this head" in each.message for each in policy(text).warnings)
    assert not policy('tell refund(self, shop, {id: "o1", amount: 5}) if false.').warnings


@pytest.mark.parametrize(
    ("rules", "claim", "is_warned"),
    [
        ("tell refund(self, shop, C) if not done(refund(self, shop, C)).", "", True),
        ("", "before refund(self, shop, C): not done(refund(self, shop, C))", True),
        ("old(X) :- done(refund(self, shop, X)). tell refund(self, shop, C) if not old(C).", "", True),
        ("refund(self, shop, C) causes paid(C). tell refund(self, shop, C) if not paid(C).", "", True),
        ("tell refund(self, shop, C) if not (done(refund(self, shop, D)), D = C).", "", True),
        ("tell refund(self, shop, C) if count {done(refund(self, shop, C))} < 2.", "", True),
        ("old(X) :- done(refund(self, shop, {id: X.id})). tell refund(self, shop, C) if not old(C).", "", False),
        ("tell refund(self, shop, C) if C.amount > 9 implies done(cancel_order(self, shop, C)).", "", False),
        (f"{ONCE} {ASK} tell cancel_order(self, shop, C) if not agreed(C).", "", False),
    ],
)
def test_a_test_that_any_further_field_passes_draws_a_warning(policy, rules, claim, is_warned):
    assert any("adding any field" in each.message for each in policy(rules, claim).warnings) == is_warned


def test_a_call_that_puts_the_goal_out_of_reach_is_told_what_to_do_first(policy, shop):
    rules = """cancel_order_reply(shop, self, ok, O) causes closed(O.id).
    refund(self, shop, C) causes repaid(C.id).
    tell refund(self, shop, C) if not closed(C.id)."""
    guard = planner.Guard(policy(rules, 'goal closed(X) implies repaid(X) as "A closed order is repaid"'))
    session = guard.session(call=shop)
    assert session.check("cancel_order", {"id": "o1"}).rules == ("A closed order is repaid. First call refund",)
    session.record(session.check("refund", {"id": "o1", "amount": 1}), "done")
    assert session.check("cancel_order", {"id": "o1"}).verdict == "allowed"


RULES = [
    OWN,
    ONCE,
    "tell refund(self, shop, C) if order(C.id, O), C.amount <= O.total.",
    'tell refund(self, shop, C) if not (order(C.id, O), O.status != "cancelled").',
    "tell get_order(self, shop, _) if customer(_).",
    "tell cancel_order(self, shop, C) if not paid(C.id).",
    'refund_reply(shop, self, _, _) causes audited(O.owner) if order("o1", O).',
    'tell send_mail(self, mail, _) if not order("o2", _) or customer("bob").',
]
CLAIMS = [
    "always paid(_) implies customer(_)",
    "always paid(X) implies order(X, _)",
    "always order(_, _) implies customer(_)",
    'never paid(X), order(X, O), O.status = "pending"',
    "never done(cancel_order(self, shop, _)), not customer(_)",
    "always done(refund_reply(shop, self, _, _)) implies audited(_)",
    "always done(send_mail(self, mail, _)) implies customer(_) or done(get_order(self, shop, _))",
]


def states(theory, chance):
    """Of one session under the rules alone, in which results come late, fail, and say what they like."""

    def order(name):
        owner, status = chance.choice(["ann", "bob"]), chance.choice(["pending", "cancelled"])
        return {"id": name, "owner": owner, "status": status, "total": 5, "email": "e"}

    def look_up(tool, arguments):
        return order(arguments["id"]) if chance.random() < 0.9 else None

    session, pending = planner.Guard(theory, "rules").session(call=look_up), []
    for _ in range(14):
        name, tool = chance.choice(["o1", "o2"]), chance.choice(list(session._monitor.policy.tools))
        arguments = {"id": name, "amount": chance.choice([1, 9]), "name": "n", "text": "t"}
        if decision := session.check(tool, arguments):
            pending.append((decision, {"id": "ann"} if tool == "find_user" else order(name)))
        while pending and chance.random() < 0.7:
            how = chance.choice([{}] * 6 + [{"error": True}, {"lost": True}])
            session.record(*pending.pop(chance.randrange(len(pending))), **how)
    stepper = session._monitor.stepper
    point = stepper.first
    for entry in session._monitor.log:
        yield stepper.machine, (point := stepper.after(point, entry))


def breaches(policy, seed):
    """Each verdict, with whether some session breaks the property."""
    chance = random.Random(seed)
    rules = ["refund(self, shop, C) causes paid(C.id). after(_) causes audited(nobody).", *chance.sample(RULES, 5)]
    theory = policy("\n".join([*rules, "query rules: do any_calls(shop)."]), " ".join(chance.sample(CLAIMS, 2)))
    result = planner.verify(theory, "policy", timeout=60)
    seen = [state for _ in range(20) for state in states(theory, chance)]
    for prop, verdict in zip(theory.query("policy").properties[1:], result.properties[1:], strict=True):
        truths = {machine.holds(point, prop.condition) for machine, point in seen}
        yield prop.text, verdict.verdict, (prop.kind == "never") in truths


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_no_session_breaks_a_proved_property(policy, seed):
    found = list(breaches(policy, seed))
    assert [each for each in found if each[1] == "unknown" or each[1:] == ("holds", True)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "query", "expected"),
    [
        ("specs/support/policy.dylog", "policy", {"holds"}),
        ("specs/support/broken.dylog", "policy", {"fails"}),
        ("benchmarks/tau/retail.dylog", "policy", {"holds"}),
        ("benchmarks/tau/airline.dylog", "loophole", {"fails"}),
    ],
)
def test_the_examples_are_decided(path, query, expected):
    theory = planner.load(ROOT / path)
    found = report(Problem(theory, theory.query(query)), Budget(300))
    assert {each.verdict for each in found.properties[1:]} == expected


@pytest.mark.parametrize(("first", "test"), [("vip", "not vip"), ("-vip", "not -vip")])
def test_a_denial_shows_the_secret_that_its_rule_reads(tmp_path, first, test):
    """The only tool of the shop is never called, so nothing but its verdict can tell the model."""
    for service, tool in (("shop", "upgrade"), ("mail", "send_mail")):
        (tmp_path / f"{service}.json").write_text(f'[{{"name": "{tool}"}}]')
    (path := tmp_path / "policy.dylog").write_text(
        f"""agent me. use "shop.json" as shop. use "mail.json" as mail. secret vip. initially {first}.
        tell upgrade(self, shop, _) if {test}.
        tell send_mail(self, mail, _) if not done(send_mail(self, mail, _)).
        query policy: do any_calls(shop); any_calls(mail) never learns(mail, vip)."""
    )
    session = planner.Guard(path).session()
    assert [session.check(tool, {}).verdict for tool in ("upgrade", "send_mail")] == ["denied", "denied"]
    assert planner.verify(path, timeout=100).properties[1].verdict == "fails"


def test_a_proof_names_the_queries_whose_guards_it_does_not_cover(policy):
    rules = """tell refund(self, shop, _) if staff.
    query office: given staff do any_calls(shop). query same: do any_calls(shop)."""
    spec = policy(rules, "never done(refund(self, shop, _))")
    result = planner.verify(spec, "policy")
    assert result.properties[1].verdict == "holds"
    assert [each.message for each in result.assumptions if "given" in each.message] == [
        "the guard does not run the query `office`, whose `given` beliefs differ"
    ]
    assert planner.Guard(spec, "office").session().check("refund", {"id": "o1", "amount": 1})
