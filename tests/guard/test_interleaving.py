"""What a session does between a call and its reply, or between two look-ups, is a run of the proof too."""

import json

import pytest

import planner
from planner.analysis.soundness.report import report
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

RECORD = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ONE = {"n": 1}
ASKED = "ask(N) senses fine(N). fine(N) comes from ask(N)."
ITEMS = "get_reply(s, self, ok, R) causes item(R.n, R). item(N, _) comes from get(self, s, {n: N})."
PAYING = "pay(self, s, _) causes busy. pay_reply(s, self, _, _) causes -busy."


@pytest.fixture
def load(tmp_path):
    tools = [{"name": name, "inputSchema": RECORD, "outputSchema": RECORD} for name in ("pay", "ship", "get", "who")]
    (tmp_path / "s.json").write_text(json.dumps(tools))

    def loaded(laws, claim="never marked"):
        queries = f"query rules: do any_calls(s). query claim: do any_calls(s) {claim}."
        (path := tmp_path / "policy.dylog").write_text(f'agent me. use "s.json" as s. {laws} {queries}')
        return planner.load(path)

    return loaded


def session_of(theory, call=lambda _, arguments: arguments):
    return planner.Guard(theory, "rules", actions={"ask": lambda _: True}).session(call=call)


def proved(theory):
    return report(Problem(theory, theory.query("claim")), Budget(100)).properties[-1].verdict


@pytest.mark.parametrize(
    ("laws", "read"),
    [
        ("ask(N) senses fine(N, large). fine(N, large) comes from ask(N).", "fine(R.n, large)"),
        (ASKED, "B[self] fine(R.n)"),
        (
            f"""{PAYING} get_reply(s, self, ok, R) causes tag(R.n, on). tag(N, on) comes from get(self, s, {{n: N}}).
            tell get(self, s, _) if busy.""",
            "tag(R.n, on)",
        ),
    ],
)
def test_a_proof_has_each_look_up_that_a_reply_needs(load, laws, read):
    theory = load(f"{laws} pay_reply(s, self, ok, R) causes marked if {read}. tell ship(self, s, _) if not marked.")
    session = session_of(theory)
    session.record(session.check("pay", ONE), ONE)
    assert (session.check("ship", ONE).verdict, proved(theory)) == ("denied", "fails")


@pytest.mark.slow
def test_a_key_that_another_look_up_has_found_meanwhile_is_not_looked_up(load):
    laws = """get_reply(s, self, ok, R) causes item(R.n), marked. item(_) comes from get(self, s, {n: 1}).
    who_reply(s, self, ok, R) causes user(R.n), item(0). user(_) comes from who(self, s, {n: 1}).
    tell get(self, s, _) if user(_). tell get(self, s, _) if item(_), false. tell pay(self, s, _) if item(_)."""
    theory, made = load(laws), []
    assert session_of(theory, lambda tool, arguments: made.append(tool) or arguments).check("pay", ONE)
    assert (made, proved(theory)) == (["who"], "holds")


def test_a_call_that_reads_the_clock_waits_if_a_property_could_tell(load):
    laws = f"""{PAYING} pay(self, s, _) causes since(T) if now(T).
    tell pay(self, s, _) if not since(_). tell ship(self, s, _) if now(_)."""
    theory = load(laws, "never busy, since(T), now(U), U > T")
    session = session_of(theory)
    assert session.check("pay", ONE) and "has to wait" in session.check("ship", ONE).reason
    assert proved(theory) == "holds"


@pytest.mark.parametrize(("outcome", "verdict"), [({"lost": True}, "undecided"), ({"error": True}, "allowed")])
def test_what_a_reply_makes_of_an_unknown_fact_is_unknown(load, outcome, verdict):
    laws = """pay_reply(s, self, ok, _) causes paid. get_reply(s, self, ok, _) causes marked if paid.
    tell ship(self, s, _) if not marked."""
    session = session_of(load(laws))
    session.record(session.check("pay", ONE), **outcome)
    session.record(session.check("get", ONE), ONE)
    assert session.check("ship", ONE).verdict == verdict


def test_the_clock_is_read_for_a_look_up_that_a_reply_needs(load):
    laws = f"""{ITEMS} tell get(self, s, _) if not (now(T), T > "2001-01-01").
    pay_reply(s, self, ok, R) causes marked if item(R.n, _)."""
    session, made = session_of(load(laws), lambda tool, arguments: made.append(tool) or arguments), []
    session.record(session.check("pay", ONE), ONE)
    assert not made


def test_a_law_of_a_sensing_action_may_not_need_a_look_up(load):
    with pytest.raises(planner.DylogError, match="cannot look up `item`"):
        load(f"{ASKED} {ITEMS} ask(N) causes marked if item(N, _).")


@pytest.mark.slow
@pytest.mark.parametrize("is_recorded", [False, True])
def test_no_call_follows_one_whose_reply_cannot_be_taken_in(load, is_recorded):
    laws = f"""{ITEMS} tell get(self, s, _) if false. pay_reply(s, self, _, _) causes marked if item(1, _).
    tell pay(self, s, _) if not done(ship(self, s, _))."""
    theory = load(laws, "never done(pay(self, s, _)), done(ship(self, s, _))")
    session = session_of(theory)
    paying = session.check("pay", ONE)
    if is_recorded:
        session.record(paying, ONE)
    assert paying and (session.check("ship", ONE).verdict, proved(theory)) == ("undecided", "holds")


ONCE = "pay(self, s, _) causes paid. tell pay(self, s, _) if not paid."
TAGS = """get_reply(s, self, ok, _) causes tag(low). tag(_) comes from get(self, s, {n: 1}).
who_reply(s, self, ok, R) causes user(R.n), tag(high). user(_) comes from who(self, s, {n: 1}).
tell who(self, s, _) if paid."""
OVERLAPS = {
    "a look-up changes what the reply reads": (
        f"""{ONCE} {TAGS} pay_reply(s, self, ok, _) causes marked if tag(high).
        tell ship(self, s, _) if user(_), tag(_).""",
        "never marked",
    ),
    "a look-up of the reply reads the clock": (
        f"""{ONCE} {ITEMS} pay(self, s, _) causes since(T) if now(T). tell get(self, s, _) if now(T), since(U), T > U.
        pay_reply(s, self, ok, _) causes marked if item(1, _). tell ship(self, s, _) if now(_).""",
        "never marked",
    ),
    "the reply reads a sensing action": (
        f"""{ONCE} {ASKED} tell pay(self, s, _) if not done(ask(_)). tell ship(self, s, _) if fine(1).
        pay_reply(s, self, ok, _) causes marked if done(ask(_)).""",
        "never marked",
    ),
    "a property reads a sensing action": (
        f"{PAYING} {ASKED} tell pay(self, s, _) if not done(ask(_)). tell ship(self, s, _) if fine(1).",
        "never busy, done(ask(_))",
    ),
    "a sensing action has a `before`": (
        f"{PAYING} {ASKED} tell ship(self, s, _) if fine(1).",
        "before ask(_): not busy",
    ),
    "a sensing action is possible only meanwhile": (
        f"{PAYING} {ASKED} ask(_) possible if busy. tell ship(self, s, _) if fine(1).",
        "never done(ship(self, s, _))",
    ),
    "a sensing action has another outcome": (
        f"""{ONCE} rate(N) senses level(N, low) | closed. level(N, _) comes from rate(N). rate(_) possible if paid.
        tell ship(self, s, _) if not level(1, _). pay_reply(s, self, ok, _) causes marked if closed.""",
        "never marked",
    ),
    "a rule reads what the reply shows the model": (
        "tell ship(self, s, Call) if not came_from(s, Call.n).",
        "before ship(self, s, _): not done(pay(self, s, _))",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("laws", "claim"), OVERLAPS.values(), ids=OVERLAPS)
def test_a_call_waits_for_what_its_look_ups_share_with_a_reply(load, laws, claim):
    session = session_of(theory := load(laws, claim))
    assert session.check("pay", ONE) and "has to wait" in session.check("ship", ONE).reason
    assert proved(theory) == "holds"


def test_a_reply_cannot_echo_a_later_call_where_a_property_asks_for_its_origins(load):
    laws = "pay_reply(s, self, ok, R) causes kept(R.n). who(self, s, _) causes noted(V) if kept(V)."
    session = session_of(load(laws, "never noted(V), came_from(s, V)"))
    assert session.check("pay", ONE) and "has to wait" in session.check("ship", ONE).reason


@pytest.mark.parametrize("claim", ["never marked", "never learns(s, vip)"])
def test_calls_that_only_read_overlap(load, claim):
    session = session_of(load(f"{ITEMS} secret vip. initially vip. pay(self, s, _) causes marked if vip.", claim))
    assert all(session.check(tool, {"n": key}) for tool in ("get", "who") for key in (1, 2))
