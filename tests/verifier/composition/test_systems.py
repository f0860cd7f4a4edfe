"""Whole systems: what their properties read, what each kind of channel does, and when the answer must be `unknown`."""

import pytest

from benchmarks import contract_net
from planner.analysis.verify_roles import Peer, Search, verify_with
from planner.language import load_text
from tests.verifier.composition.composing import PATIENCE, compose, faults, searched, verified

ACTS = "message m(From, To). message n(From, To). message v(From, To, X). on causes lit. off causes -lit."


def system(claims="", channels="", **roles):
    parts = [f"agent {name}. {text if 'query' in text else f'query q: do {text}.'}" for name, text in roles.items()]
    return f"system s: {claims}. {ACTS} {channels} {' '.join(parts)}"


def failing(*arguments, **roles):
    return faults(verified(system(*arguments, **roles)).properties)


def answer(claim, channels="", **roles):
    return verified(system(claim, channels, **roles)).properties[-1].verdict


SERVER = "p is m(a, self); n(self, a); p | rest. query q: do p."
TWO = "m(self, b); n(self, b)"
CHANNELS = {
    "in order": ("", TWO, "m(a, self); n(a, self)", ""),
    "unordered": ("unordered", TWO, "m(a, self); n(a, self)", "taken read"),
    "unordered, and picked out": ("unordered, selective", TWO, "n(a, self); m(a, self)", ""),
    "no overtaking from outside": ("unordered, bounded(1)", TWO, "m(a, self); n(a, self)", ""),
    "no room for what is wanted": ("unordered, selective, bounded(1)", TWO, "n(a, self); m(a, self)", "deadlock read"),
    "lossy": ("lossy", "m(self, b)", "m(a, self)", "deadlock"),
    "a lossy one need not be read": ("lossy", "m(self, b)", "skip", ""),
    "duplicating": ("duplicating", TWO, "m(a, self); n(a, self)", "taken read"),
    "a copy need not be read": ("duplicating", "m(self, b)", "m(a, self)", ""),
    "room for both": (
        "bounded(2)",
        f"{TWO}; m(b, self); m(b, self)",
        "m(self, a); m(self, a); m(a, self); n(a, self)",
        "",
    ),
    "room for one": (
        "bounded(1)",
        f"{TWO}; m(b, self); m(b, self)",
        "m(self, a); m(self, a); m(a, self); n(a, self)",
        "deadlock read",
    ),
    "a server rests": ("", "m(self, b); m(self, b); n(b, self); n(b, self)", SERVER, ""),
    "a server that does not say so": ("", "m(self, b); n(b, self)", SERVER.replace(" | rest", ""), "deadlock"),
    "a server takes repeated requests": ("lossy, duplicating", "m(self, b); (n(b, self) | after(1))", SERVER, ""),
    "a rest excuses no message": ("", "n(self, b)", SERVER, "taken"),
    "a message that is passed over for ever": (
        "unordered, selective",
        "p is m(self, b); n(b, self); p. query q: do v(self, b, 1); p.",
        SERVER,
        "read",
    ),
}


@pytest.mark.parametrize("case", CHANNELS)
def test_what_a_channel_does(case):
    kind, a, b, expected = CHANNELS[case]
    assert failing("", f"channel _ to _: {kind}." * bool(kind), a=a, b=b) == set(expected.split())


@pytest.mark.parametrize(("selective", "expected"), [(False, {"taken", "read"}), (True, set())])
def test_a_selective_party_takes_another_senders_message_first(selective, expected):
    text = system(a="m(self, c)", b="n(self, c)", c="n(a, self) | n(b, self); m(a, self)")
    assert faults(verified(text, selective=selective).properties) == expected


BLINK = {"a": "on; off", "b": "on; off"}
IN_TURN = {"a": "on; off; m(self, b)", "b": "m(a, self); on; off"}


@pytest.mark.parametrize(
    ("claim", "roles", "expected"),
    [
        ("never B[a] lit, B[b] lit", BLINK, "fails"),
        ("never B[a] lit, B[b] lit", IN_TURN, "holds"),
        ("never B[P] lit, B[Q] lit, P != Q", BLINK, "fails"),
        ("sometimes U[a] lit, B[b] -lit", BLINK, "holds"),
        ("sometimes -B[a] -lit, B[b] -lit", IN_TURN, "fails"),
        ("before m(a, b): B[a] -lit", IN_TURN, "holds"),
        ("before m(a, b): not B[c] lit", IN_TURN | {"c": "on; off"}, "fails"),
        ("always done(m(a, b)) implies B[b] done(m(a, b))", IN_TURN, "fails"),
        ("goal B[b] done(m(a, b)), B[a] -lit", IN_TURN, "holds"),
        ("goal count {done(m(a, b))} = 1, count {done(on)} = 2", IN_TURN, "holds"),
        ("never count {B[_] lit} > 1", BLINK, "fails"),
        (
            "never B[a] done(v(b, a, X)), came_from(a, X)",
            {"a": "v(self, b, 1); v(b, self, _)", "b": "v(a, self, X); v(self, a, X)"},
            "fails",
        ),
        ("terminates", {"a": "m(self, b); n(b, self)", "b": SERVER}, "holds"),
        ("terminates", {"a": "p is m(self, b); n(b, self); p. query q: do p.", "b": SERVER}, "fails"),
    ],
)
def test_a_property_of_the_whole_sees_every_order(claim, roles, expected):
    assert answer(claim, **roles) == expected


def test_in_a_roles_own_property_a_belief_about_a_peer_is_the_roles():
    a = "m(self, b) causes B[b] lit. query q: do m(self, b) goal B[b] lit."
    assert failing("goal B[b] lit", a=a, b="query q: do m(a, self); off goal lit.") == {
        "beliefs",
        "goal B[b] lit",
        "goal lit",
    }
    own = [v for v in verified(system(a=a, b="m(a, self); off")).properties if v.role]
    assert [(v.label, v.verdict) for v in own] == [("a: goal B[b] lit", "holds")]


def test_the_goal_of_a_server_is_judged_where_it_rests():
    server = "p is m(a, self); on; p | rest. query q: do p goal lit."
    assert failing(a="m(self, b)", b=server) == set()
    assert failing(a="m(self, b) | skip", b=server) == {"goal lit"}


@pytest.mark.parametrize("server", ["m(user, self); on; p | rest", "m(user, self); on | rest"])
def test_an_agent_with_no_role_need_not_wake_a_server(server):
    b = f"p is {server}. query q: do p goal lit."
    assert failing("goal B[b] lit goal not B[b] lit", a="skip", b=b) == {
        "goal lit",
        "goal B[b] lit",
        "goal not B[b] lit",
    }


@pytest.mark.parametrize(
    ("a", "sender", "expected"),
    [
        ("beat", "a", {"goal lit"}),
        ("beat", "user", {"goal lit"}),
        ("m(self, b) | beat", "a", {"goal lit"}),
        ("m(self, b); beat", "a", set()),
        ("m(self, b); beat", "_", set()),
    ],
)
def test_the_goal_of_a_server_is_judged_while_others_go_on_for_ever(a, sender, expected):
    server = f"p is m({sender}, self); on; p | rest. query q: do p goal lit."
    assert failing(a=f"beat is on; beat. query q: do {a}.", b=server) == expected


def test_a_role_that_is_put_off_still_wakes_a_server():
    server = "p is m(user, self); p | m(c, self); on; p | rest. query q: do p goal lit."
    assert failing(a="beat is on; beat. query q: do beat.", b=server, c="on; off; m(self, b)") == set()


def test_a_wait_for_a_server_that_only_an_outsider_wakes_is_a_deadlock():
    assert failing(a="n(b, self)", b="m(user, self); n(self, a)") == set()
    assert failing(a="n(b, self)", b="m(user, self); n(self, a) | rest") == {"deadlock"}
    beat = "beat is on; beat. query q: do beat."
    assert failing(a="n(b, self)", b="m(user, self); n(self, a)", c=beat) == set()
    assert failing(a="n(b, self)", b="m(user, self); n(self, a) | rest", c=beat) == {"deadlock"}
    roles = {"a": "query q: do n(b, self).", "b": "query q: do m(user, self); n(self, a) | rest."}
    assert faults(searched(ACTS, roles, first_states=0)) == {"deadlock"}


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("goal sum {X : B[b] done(v(a, b, X))} = 10", "holds"),
        ("always sum {X : B[b] done(v(a, b, X))} <= 5", "fails"),
        (
            "goal count {B[_] done(v(_, _, _))} = 4, count {B[b] done(on)} = 2, count {B[a] done(v(_, _, _))} = 2",
            "holds",
        ),
        ("always count {B[b] done(v(a, b, _))} = count {done(v(a, b, _))}", "fails"),
    ],
)
def test_a_role_is_counted_each_time_that_it_takes_a_message(claim, expected):
    assert answer(claim, a="v(self, b, 5); v(self, b, 5)", b="v(a, self, _); on; v(a, self, _); on") == expected


def test_a_count_of_what_was_sent_ends_although_copies_do_not():
    claim = "always count {done(m(a, b))} <= 2"
    assert answer(claim, "channel a to b: duplicating.", a="m(self, b); m(self, b)", b=FLOOD["b"]) == "holds"


def test_an_input_before_the_first_role_has_one_value():
    roles = {"a": "v(self, b, $x)", "b": "v(a, self, $x)"}
    assert failing("", "input x: int.", **roles) == set()
    assert failing(**{name: f"input x: int. query q: do {text}." for name, text in roles.items()}) == {"taken"}


TELLER = "input card: int. secret pin(_). initially pin(7). query q: do v(self, b, {})."
RELAYS = {
    "a value": ("$card", "v(a, self, X); v(self, c, X)", "$card", "fails"),
    "what is computed from it": ("$card", "v(a, self, X: int); v(self, c, X + 1)", "$card", "fails"),
    "something else": ("pair($card, 1)", "v(a, self, pair(_, X)); v(self, c, X)", "$card", "holds"),
    "a secret": ("pin(7)", "v(a, self, X); v(self, c, X)", "pin(_)", "fails"),
    "a part of a secret": ("pin(7)", "v(a, self, pin(X)); v(self, c, X)", "pin(_)", "fails"),
    "no part of it": ("pin(7)", "v(a, self, pin(_)); v(self, c, 7)", "pin(_)", "holds"),
}


@pytest.mark.parametrize("case", RELAYS)
def test_learns_follows_data_through_every_role(case):
    told, relay, subject, expected = RELAYS[case]
    claim = f"never learns(c, {subject})"
    own = TELLER.format(told).removesuffix(".") + f" {claim}."
    verdicts = verified(system(claim, a=own, b=relay, c="v(b, self, _)")).properties
    assert [verdict.verdict for verdict in verdicts[-2:]] == [expected] * 2


@pytest.mark.parametrize("source", ["?X = $card", "look; ?seen(X)"])
@pytest.mark.parametrize(("told", "expected"), [("X", "fails"), ("1", "holds")])
def test_a_roles_own_value_may_be_told_by_the_role_that_it_came_from(source, told, expected):
    a = f"input card: int. look senses seen(N: int). query q: do {source}; v(self, b, X); v(self, c, {told})."
    b = "query q: do v(a, self, _) never done(v(a, self, X)), learns(c, X)."
    assert answer("", a=a, b=b, c="v(a, self, _)") == expected


@pytest.mark.parametrize(("told", "expected"), [("Code", "fails"), ("1", "holds")])
@pytest.mark.parametrize("sent", ["ill", "$state"])
def test_what_is_looked_up_by_a_secret_derives_from_it(sent, told, expected):
    a = f"secret ill. input state: [ill, well]. query q: do v(self, b, {sent})."
    b = f"code(ill, 1). code(well, 0). query q: do v(a, self, L); ?code(L, Code); v(self, c, {told})."
    assert answer("never learns(c, ill)", a=a, b=b, c="v(b, self, _)") == expected


@pytest.mark.parametrize(
    ("effect", "expected"), [("B[spy] ill", "fails"), ("B[spy] -ill", "fails"), ("M[spy] ill", "holds")]
)
def test_a_peer_can_give_a_secret_away_by_the_laws_of_its_message(effect, expected):
    a = "secret ill. query q: do v(self, b, ill); n(self, spy) never learns(spy, ill)."
    b = f"m(self, spy) causes {effect}. query q: do v(a, self, _); m(self, spy)."
    verdicts = verified(system("never learns(spy, ill)", a=a, b=b)).properties
    assert [verdict.verdict for verdict in verdicts[-2:]] == [expected] * 2


def test_a_reply_derives_only_from_what_is_in_it():
    a = "input card: text. query q: do v(self, b, $card); v(b, self, R); v(self, c, R) never learns(c, $card)."
    assert failing(a=a, b="v(a, self, _); v(self, a, ok)", c="v(a, self, _)") == set()


@pytest.mark.parametrize(
    ("kind", "relay", "subject", "expected"),
    [
        ("list of int", "if X = [First | _] then v(self, c, First) else v(self, c, 0) end", "$x", "fails"),
        ("{card: text, name: text}", "v(self, c, X.card)", "$x.card", "fails"),
        ("{card: text, name: text}", "v(self, c, X.name)", "$x.card", "holds"),
    ],
)
def test_a_role_that_declares_no_type_can_take_a_value_apart(kind, relay, subject, expected):
    a = f"input x: {kind}. query q: do v(self, b, $x)."
    assert answer(f"never learns(c, {subject})", a=a, b=f"v(a, self, X); {relay}", c="v(b, self, _)") == expected


def test_two_inputs_of_one_name_are_told_apart():
    a = "input key: int. query q: do v(self, b, $key) never learns(c, $key)."
    assert failing(a=a, b="input key: int. query q: do v(a, self, _); v(self, c, $key).", c="v(b, self, _)") == set()


@pytest.mark.parametrize(("back", "verdict"), [("X", "fails"), ("1", "holds")])
def test_a_fresh_value_is_checked_however_far_it_has_come(back, verdict):
    roles = {
        "a": "v(self, b, 5); v(b, self, T: fresh int)",
        "b": "v(a, self, X); v(self, c, X); v(c, self, Y); v(self, a, Y)",
        "c": f"v(b, self, X); v(self, b, {back})",
    }
    last = verified(system(**roles)).properties[-1]
    assert (last.text, last.verdict) == ("every `fresh` value is fresh", verdict)


def test_what_may_pass_through_an_outsider_is_not_called_safe():
    a = "input card: text. query q: do v(self, bank, $card)."
    assert answer("never learns(c, $card)", a=a, b="v(bank, self, X); v(self, c, X)", c="v(b, self, _)") == "unknown"


def test_what_passes_through_a_role_that_tests_origins_is_not_called_safe():
    a, b = "input card: text. query q: do v(self, b, $card).", "v(a, self, X); ?not learns(c, X); v(self, c, X)"
    assert answer("never learns(c, $card)", a=a, b=b, c="v(b, self, _)") == "unknown"


FLOOD = {
    "a": "p is m(self, b); (n(b, self) | after(1); p). query q: do p.",
    "b": "p is m(a, self); p | rest. query q: do p.",
}
HOARD = {"a": "p is m(self, b); p | m(self, c). query q: do p.", "c": "m(a, self); n(self, b)"}


def test_a_channel_that_grows_is_named_with_its_loop():
    b = "p is m(a, self); p | rest. query q: do n(c, self); p."
    (verdict,) = verified(system(**HOARD, b=b)).properties
    assert verdict.verdict == "unknown"
    assert "the channel from a to b grows without bound" in verdict.reason
    assert verdict.run.trace[verdict.run.loop :] == ["m(a, b)"]
    assert failing("", "channel a to b: bounded(2).", **HOARD, b=b) == {"deadlock", "read"}


def test_a_sender_that_never_waits_needs_no_bound_if_it_is_read():
    assert failing(**FLOOD) == set()


def test_a_server_rests_under_with_too():
    assert compose(ACTS, a="query q: do m(self, b); n(b, self).", b=SERVER).holds


def test_a_large_search_stops_soon_after_its_first_fault():
    first, *others = map(load_text, contract_net.shared_inbox(8, faulty=True).values())
    found = []
    search = Search(PATIENCE, stops_early=True, on_fault=found.append)
    report = verify_with(first, first.query(), list(map(Peer, others)), search=search)
    assert found == ["`no deadlock`"]
    assert [verdict.verdict for verdict in report.properties[:3]] == ["unknown", "fails", "unknown"]
    assert "merged steps" not in report.stats


def test_a_message_that_overtakes_another_does_not_end_the_race_for_it():
    a = "v(self, b, 0); m(b, self) | n(b, self); m(b, self)"
    b = "m(self, a); n(self, a); (v(a, self, _) | rest)"
    assert failing("terminates", "channel b to a: unordered, selective.", a=a, b=b) == {"read", "race"}
