"""What a verdict or a look-up gives away: the proof finds the leak, and a guard stops it."""

import json

import pytest

import planner
from planner.analysis.soundness.report import report
from planner.analysis.views.disclosure_matrix import who_learns
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
IF = "tell refund(self, shop, C) if"
ORDERS = """get_order_reply(shop, self, ok, O) causes order(O.id, O).
order(Id, _) comes from get_order(self, shop, {id: Id})."""


@pytest.fixture
def load(tmp_path):
    for service, tools in (("shop", ["refund", "get_order"]), ("mail", ["send_mail"])):
        (tmp_path / f"{service}.json").write_text(json.dumps([{"name": x, "inputSchema": ID} for x in tools]))

    def loaded(rules, properties=""):
        (path := tmp_path / "policy.dylog").write_text(
            f"""agent me. use "shop.json" as shop. use "mail.json" as mail. input key: text. {rules}
            query policy: do any_calls(shop); any_calls(mail) {properties}."""
        )
        return planner.load(path)

    return loaded


def proved(theory):
    return report(Problem(theory, theory.query("policy")), Budget(100)).properties[-1].verdict


def guard(theory):
    return planner.Guard(theory, inputs={"key": "k"}, actions={"screen": lambda *_: True})


def mail_after_refund(theory):
    """The verdict on a mail before a refund is asked for, after that, and after the session has been restored."""
    first, session = [guard(theory).session(call=lambda _, arguments: arguments) for _ in range(2)]
    if decision := session.check("refund", {"id": "a"}):
        session.record(decision, "done")
    sessions = (first, guard(theory).restore(session.save()), session)
    return [each.check("send_mail", {"id": "a"}).verdict for each in sessions]


@pytest.mark.parametrize(
    ("rules", "secret"),
    [
        ("tell refund(self, shop, {id: $key}) if false.", "$key"),
        ("refund(self, shop, C) causes hit if C.id = $key.", "$key"),
        ("refund_reply(shop, self, ok, _) causes -hit($key).", "$key"),
        ("initially t($key). refund(self, shop, C) causes -t(C.id). tell get_order(self, shop, _) if t(_).", "$key"),
        (f"bad($key). {IF} not bad(C.id).", "$key"),
        (f"screen(Id) senses tier(Id, T: [$key]). tier(Id, _) comes from screen(Id). {IF} tier(C.id, _).", "$key"),
        (
            f"""get_order_reply(shop, self, ok, O) causes tag(O.id, O.by, O.tag).
            tag(Id, $key, _) comes from get_order(self, shop, {{id: Id}}). {IF} not tag("a", C.id, _).""",
            "$key",
        ),
        (f"initially -good($key). {IF} M[self] good(C.id).", "$key"),
        (f"initially B[shop] bad($key). {IF} not B[shop] bad(C.id).", "$key"),
        (f"screen(Id, K) senses good(Id). good(Id) comes from screen(Id, $key). {IF} good(C.id).", "$key"),
        (f'one t(_). initially t($key). refund(self, shop, _) causes t("x"). {IF} not t(C.id).', "$key"),
        (f"initially vip, U[mail] vip. {IF} not vip.", "vip"),
        (f'secret pin(_). initially box(pin("1")). {IF} box(pin(C.id)).', "pin(_)"),
        (f"{ORDERS} secret vip. initially vip. tell get_order(self, shop, _) if not vip. {IF} order(C.id, _).", "vip"),
        (f"secret vip. screen senses vip. vip comes from screen. {IF} not vip.", "vip"),
    ],
)
def test_a_verdict_shows_all_that_was_read_to_reach_it(load, rules, secret):
    theory = load(rules, f"never learns(mail, {secret})")
    assert mail_after_refund(theory) == ["allowed", "denied", "denied"]
    assert proved(theory) == "fails"


@pytest.mark.parametrize(
    "rules",
    [
        f"initially t($key), u(1). {IF} u(1).",
        f'one t(_). initially t("b"). refund(self, shop, C) causes -t(C.id). {IF} not t(C.id).',
    ],
)
def test_it_shows_nothing_else(load, rules):
    theory = load(rules, "never learns(mail, $key)")
    assert mail_after_refund(theory) == ["allowed"] * 3
    assert proved(theory) == "holds"


@pytest.mark.slow
@pytest.mark.parametrize(
    "claim", ["never done(refund(self, shop, _)), vip", "never order(_, _), vip", "goal paid implies not vip"]
)
def test_a_verdict_shows_what_the_properties_read(load, claim):
    rules = f"{ORDERS} secret vip. initially vip. refund(self, shop, _) causes paid."
    theory = load(rules, f"{claim} never learns(mail, vip)")
    assert mail_after_refund(theory) == ["allowed", "denied", "denied"]


def test_a_verdict_shows_a_fluent_that_learns_compares_with_the_call(load):
    rules = f'secret pin(_). initially pin("1"). {IF} not learns(shop, pin(C.id)).'
    assert mail_after_refund(load(rules, "never learns(mail, pin(_))")) == ["allowed", "denied", "denied"]


def test_the_list_of_tools_shows_what_decides_it(load):
    theory = load(f"secret vip. initially vip. {IF} not vip.", "never learns(mail, vip)")
    session = guard(theory).session()
    assert session.tools() == ["get_order", "send_mail"]
    assert guard(theory).restore(session.save()).check("send_mail", {"id": "a"}).verdict == "denied"
    theory = load(f"{IF} C.id != $key.", "never learns(mail, $key)")
    assert (session := guard(theory).session()).tools()
    assert session.check("send_mail", {"id": "a"}).verdict == "allowed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "secret", "is_sent"),
    [
        ("mine($key). tell send_mail(self, mail, _) if mine(I), order(I, _).", "$key", False),
        ("initially mine($key). send_mail(self, mail, _) causes seen if mine(I), order(I, _).", "$key", False),
        ('secret pin(_). initially pin("1"). tell send_mail(self, mail, _) if pin(P), order(P, _).', "pin(_)", False),
        ("tell send_mail(self, mail, C) if order(C.id, _).", "$key", True),
    ],
)
def test_a_look_up_tells_its_key(load, rules, secret, is_sent):
    theory, sent = load(f"{ORDERS} {rules}", f"never learns(shop, {secret})"), []
    session = guard(theory).session(call=lambda _, arguments: sent.append(arguments) or arguments)
    assert bool(session.check("send_mail", {"id": "a"})) == bool(sent) == is_sent
    assert proved(theory) == ("holds" if is_sent else "fails")


def test_hides_is_refused(load):
    with pytest.raises(planner.DylogError, match="a guard cannot keep `hides`"):
        load("", "hides get_order_reply(shop, self, ok, _) from mail")


def test_a_secret_that_the_model_picks_draws_a_warning(load):
    theory = load("", "never done(refund(self, shop, C)), learns(mail, C.id)")
    assert any("before the call" in each.message for each in theory.warnings)


def test_a_view_rules_out_no_leak_of_a_policy_that_follows_no_data(load):
    theory = load(f"{IF} C.id != $key.")
    rows = who_learns(theory, theory.query("policy"), None, 20).rows
    assert [row.answers for row in rows if row.agent == "mail"] == [("unknown",)]


@pytest.mark.slow
def test_a_verdict_shows_the_input_that_has_settled_a_first_belief(policy):
    rules = "input limit: int. initially rich if $limit > 3. tell refund(self, shop, _) if rich."
    spec = policy(rules, "never learns(mail, $limit)")
    assert planner.verify(spec).properties[1].verdict == "fails"
    session = planner.Guard(spec, inputs={"limit": 1}).session()
    assert not session.check("refund", {"id": "o1", "amount": 1})
    assert not session.check("send_mail", {"text": "poor"})


def test_a_tool_that_is_named_like_a_reply_hides_none_of_its_sources(policy, shop, tmp_path):
    (tmp_path / "more.json").write_text('[{"name": "refund_reply"}]')
    rules = """use "more.json" as shop. tell find_user(self, shop, _) if not flag.
    refund_reply(shop, self, ok, _) causes flag if order("o1", O), O.email = "ann@example.org"."""
    session = planner.Guard(policy(rules, "never order(_, O), learns(mail, O.email)")).session(call=shop)
    session.record(session.check("refund", {"id": "o1", "amount": 1}), {})
    assert not session.check("find_user", {"name": "Ann"})
    assert not session.check("send_mail", {"text": "It is Ann"})


@pytest.mark.parametrize(
    "claim", ["before refund(self, shop, C): C.id != $key", "never done(refund(self, shop, {id: $key}))"]
)
def test_a_proof_counts_what_the_properties_of_any_query_show(load, claim):
    other = load(f"query live: do any_calls(shop) {claim}.", "never learns(mail, $key)")
    assert mail_after_refund(other) == ["allowed"] * 3  # under `live`, whose verdict on a refund depends on the key
    assert proved(other) == "fails"
    late = "get_order_reply(shop, self, ok, _) causes closed."  # no guard can deny a reply
    assert proved(load(late, f"{claim} never closed, learns(mail, $key)")) == "fails"


def test_a_warning_that_cannot_be_decided_leaves_the_verdicts(load):
    theory = load(f'initially -bad(_) if $key = "k". {IF} -bad(C.id).', "never learns(mail, $key)")
    assert planner.verify(theory, timeout=100).properties[-1].verdict in ("fails", "unknown")
