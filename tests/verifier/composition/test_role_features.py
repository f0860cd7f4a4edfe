"""What a single spec can say keeps its meaning in a role: rules, secrets, the clock, types and shared inputs."""

import pytest

from planner.analysis.verify_roles import Peer, Search, verify_with
from planner.language import load_text, parse_term
from planner.model.diagnostics import DylogError
from planner.model.step.events import Event
from planner.model.step.machine import Machine
from tests.verifier.composition.composing import PATIENCE, compose, faults, roles_of, verified

ACTS = "message m(From, To, X). message k(From, To). m(_, self, X) causes got(X)."
SENDS_INPUT = "input x: int. query q: do m(self, b, $x)."
SENDS_SECRET = "secret ill. initially ill. query q: do m(self, b, ill)"
PASSES_ON = "query q: do m(a, self, X); m(self, spy, X)."
KEEPS = "query q: do m(a, self, _); k(self, spy)."
HINTS = f"k(self, spy) causes B[spy] ill. {KEEPS}"


def answer(claim, a, b, common=""):
    return verified(f"system s: {claim}. {ACTS} {common} agent a. {a} agent b. {b}").properties[6].verdict


def together(text, *more):
    first, *others = [*roles_of(text), *more]
    return verify_with(first, first.query(), list(map(Peer, others)), search=Search(PATIENCE)).properties


@pytest.mark.parametrize(
    ("claim", "a"),
    [
        ("never B[a] leak", f"{SENDS_INPUT} leak :- learns(spy, $x)."),
        ("never B[a] leak", f"{SENDS_SECRET}. leak :- learns(spy, ill)."),
        ("never F in [leak], B[a] F", f"{SENDS_INPUT} leak :- learns(spy, $x)."),
        ("never B[a] bad(F), B[a] F", f"{SENDS_INPUT} bad(leak). leak :- learns(spy, $x)."),
        ("never B[a] leak($x)", f"{SENDS_INPUT} leak(V) :- learns(spy, V)."),
    ],
)
def test_a_system_follows_the_data_that_a_rule_of_a_role_asks_about(claim, a):
    assert answer(claim, a, PASSES_ON) == "fails"
    assert answer(claim, a, KEEPS) == "holds"


def test_a_role_follows_the_data_that_a_rule_in_a_variable_asks_about():
    a = "input x: int. bad(leak). leak :- learns(spy, $x). query q: do m(self, b, $x) never bad(F), F."
    assert faults(verified(f"system s. {ACTS} agent a. {a} agent b. {PASSES_ON}").properties) == {"never bad(F), F"}


def test_a_rule_of_a_role_sees_where_a_value_first_came_from():
    a = "query q: do m(c, self, V: int); m(self, b, {})."
    b = "from_c :- got(V), came_from(c, V). query q: do m(a, self, _)."
    assert answer("never B[b] from_c", a.format("V"), b) == "fails"
    assert answer("never B[b] from_c", a.format("1"), b) == "holds"


@pytest.mark.parametrize(
    "known", ["learns(spy, topic(ill))", "done(m(a, b, L)), learns(spy, L)", "B[b] got(L), learns(spy, L)"]
)
def test_a_secret_is_one_however_a_system_names_it(known):
    assert answer(f"sometimes {known}", f"{SENDS_SECRET}.", KEEPS) == "fails"
    assert answer(f"never {known}", f"{SENDS_SECRET}.", HINTS) == "fails"
    assert answer(f"never {known}", f"{SENDS_SECRET}.", PASSES_ON) == "fails"


def test_a_held_value_is_not_followed_through_a_role_that_tests_origins():
    a = "input x: int. query q: do m(self, b, $x); m(b, self, _); m(self, spy, $x)."
    b = "query q: do m(a, self, V); if came_from(a, V) then m(self, a, V) end."
    assert answer("never done(m(b, a, V)), learns(spy, V)", a, b) == "unknown"
    assert answer("never done(m(b, a, V)), learns(b, V)", a, b) == "fails"


def test_what_a_peer_believes_of_an_observer_counts_under_with():
    text = f"system s. {ACTS} agent a. {SENDS_SECRET} never learns(spy, ill). agent b. "
    assert faults(together(text + HINTS)) == {"never learns(spy, ill)"}
    assert faults(together(text + KEEPS)) == set()


def test_what_a_peer_believes_of_an_observer_counts_with_no_message_to_it():
    a = f"{SENDS_SECRET} never learns(W, ill), W != b."
    b = "local post. post causes B[spy] ill. query q: do m(a, self, _); post."
    assert verified(f"system s. {ACTS} agent a. {a} agent b. {b}").properties[-1].verdict == "fails"


def about_the_secret(a, b, common=""):
    """The verdict on the first role's own property, which is the same in a system and under `--with`."""
    text = f"system s. {ACTS} {common} agent a. {a} never learns(W, ill), W != b. agent b. {b}"
    (verdict,) = {verified(text).properties[-1].verdict, together(text)[-1].verdict}
    return verdict


@pytest.mark.parametrize(
    ("law", "verdict"),
    [
        ("post(X) causes B[spy] X.", "fails"),
        ("post(X) causes B[spy] X. initially B[a] ill.", "fails"),
        ("post(_) may cause B[spy] ill.", "fails"),
        ("secret ill. post(_) may cause B[spy] ill.", "fails"),
        ("post(_) causes M[self] B[spy] ill.", "fails"),
        ("post(_) causes -B[spy] ill. post(_) may cause B[c] got(1), -B[c] ill.", "holds"),
        ("initially B[spy] ill.", "fails"),
        ("initially B[_] ill.", "unknown"),
        ("post(_) causes U[spy] ill.", "holds"),
        ("post(X) causes B[a] X.", "holds"),
        ("secret ill.", "holds"),
    ],
)
def test_every_way_in_which_a_peer_ascribes_a_secret_counts(law, verdict):
    assert about_the_secret(SENDS_SECRET, f"local post(_). {law} query q: do m(a, self, X); post(X).") == verdict


def test_a_peer_can_be_sent_the_belief_that_an_observer_knows():
    a = "secret ill. query q: do m(self, b, B[spy] ill)"
    assert about_the_secret(a, "m(_, self, X) causes X. query q: do m(a, self, _).") == "fails"


@pytest.mark.parametrize(("b", "verdict"), [(HINTS, "fails"), (KEEPS, "holds")])
def test_a_first_belief_of_ignorance_makes_a_secret_for_peers_too(b, verdict):
    a = "initially ill, U[spy] ill. query q: do m(self, b, 1) never learns(spy, ill)."
    assert verified(f"system s. {ACTS} agent a. {a} agent b. {b}").properties[-1].verdict == verdict


def test_an_input_may_name_a_secret_while_others_talk():
    a = "secret ill. input x: [ill, ok]. local h. h causes B[spy] ill. query q: do k(b, self); h never learns(spy, $x)."
    b = "query q: do k(self, c); k(self, a)."
    assert verified(f"system s. {ACTS} agent a. {a} agent b. {b}").properties[-1].verdict == "fails"


def test_where_a_value_came_from_is_not_followed_through_a_role_that_tests_origins():
    claim, b = "never B[a] got(V), came_from(a, V)", "query q: do m(a, self, V); m(self, a, V)."
    assert answer(claim, "query q: do m(self, b, 1); m(b, self, _).", b) == "fails"
    assert answer(claim, "query q: do m(self, b, 1); m(b, self, V); ?came_from(b, V).", b) == "unknown"


@pytest.mark.parametrize("unrelated", ["", "never B[a] got(V), came_from(a, V)"])
def test_a_roles_own_came_from_is_about_other_agents(unrelated):
    a = "query q: do m(self, b, 1); m(b, self, _) sometimes got(V), came_from(W, V), W != b."
    b = "query q: do m(a, self, V); m(self, a, V)."
    assert verified(f"system s: {unrelated}. {ACTS} agent a. {a} agent b. {b}").properties[-1].verdict == "fails"


RELAYS_REPLY = "input x: int. leak :- learns(spy, $x). {} query q: do m(self, b, $x); m(b, self, V); m(self, spy, V)"
REPLIES = "query q: do m(a, self, V); {}; m(self, a, 1)."


@pytest.mark.parametrize(
    ("law", "steps", "peer"),
    [
        ("initially todo(leak).", "?todo(F)", "skip"),
        ("initially todo(G) if G in [leak].", "?todo(F)", "skip"),
        ("go causes todo(leak).", "go; ?todo(F)", "skip"),
        ("which(leak) is skip.", "which(F)", "skip"),
        ("input f: [leak, other].", "?F = $f", "skip"),
        ("look senses todo(F: [leak, other]).", "look; ?todo(F)", "skip"),
        ("", "m(b, self, F)", "m(self, a, leak)"),
    ],
)
def test_a_role_that_tests_origins_through_a_variable_acts_as_it_would_run(law, steps, peer):
    a = f"on causes lit. {RELAYS_REPLY.format(law)}; {steps}; if F then on end never learns(spy, $x) never lit."
    text = f"system s. {ACTS} agent a. {a} agent b. query q: do m(a, self, _); m(self, a, 1); {peer}."
    assert verified(text).properties[-1].verdict == "fails"


@pytest.mark.parametrize(
    ("claim", "followed", "echoed"),
    [
        ("goal learns(spy, $x)", "fails", "unknown"),
        ("goal leak", "fails", "unknown"),
        ("sometimes learns(spy, $x)", "fails", "unknown"),
        ("never done(m(self, spy, _)), -leak", "fails", "unknown"),
        ("before m(self, spy, X): came_from(b, X)", "holds", "holds"),
    ],
)
def test_an_assumed_echo_proves_nothing(claim, followed, echoed):
    text = f"system s. {ACTS} agent a. {RELAYS_REPLY.format('')} {claim}. agent b. "
    assert verified(text + REPLIES.format("skip")).properties[-1].verdict == followed
    assert verified(text + REPLIES.format("?came_from(a, V)")).properties[-1].verdict == echoed


@pytest.mark.parametrize(("test", "verdict"), [("skip", "fails"), ("?came_from(b, V)", "unknown")])
def test_a_lost_origin_shows_no_sometimes(test, verdict):
    text = f"""system s: sometimes B[d] got(V), not came_from(a, V). {ACTS}
        agent a. query q: do m(self, b, 1).
        agent b. query q: do m(a, self, V); m(self, c, V).
        agent c. query q: do m(b, self, V); {test}; m(self, d, V).
        agent d. query q: do m(c, self, _)."""
    assert verified(text).properties[-1].verdict == verdict


@pytest.mark.parametrize(
    ("common", "b", "asked"),
    [
        ("input x: int.", "m(self, a, $x)", "$x"),
        ("secret pin(_). initially pin(3).", "?pin(N); m(self, a, N)", "pin(_)"),
    ],
)
@pytest.mark.parametrize(("test", "verdict"), [("skip", "fails"), ("?came_from(b, V)", "unknown")])
def test_a_role_that_tests_origins_does_not_see_what_it_shares_with_its_peer(common, b, asked, test, verdict):
    a = f"query q: do m(b, self, V); {test}; m(self, spy, V) never learns(spy, {asked})."
    text = f"system s. {ACTS} {common} agent a. {a} agent b. query q: do {b}."
    assert verified(text).properties[-1].verdict == together(text)[-1].verdict == verdict


@pytest.mark.parametrize(("pick", "verdict"), [("V: int", "fails"), ("V: fresh int", "unknown")])
def test_no_echo_restores_a_shared_origin_to_a_fresh_value(pick, verdict):
    a = f"query q: do m(self, b, $x); m(b, self, {pick}); ?came_from(b, V); m(self, spy, V) never learns(spy, $x)."
    text = f"system s. {ACTS} input x: int. agent a. {a} agent b. query q: do m(a, self, _); m(self, a, $x)."
    assert verified(text).properties[-1].verdict == verdict


@pytest.mark.parametrize("found", ["?pin(N)", "?size($x, N)", "?N = ill"])
@pytest.mark.parametrize(("told", "verdict"), [("N", "fails"), ("3", "holds")])
def test_a_value_that_was_looked_up_is_the_same_for_its_receiver(found, told, verdict):
    a = f"secret ill, pin(_). initially pin(3). input x: int. size(_, 3). query q: do {found}; m(self, b, N)"
    b = "query q: do m(a, self, _) never got(V), learns(spy, V)."
    text = f"system s: never B[b] got(V), learns(spy, V). {ACTS} agent a. {a}; m(self, spy, {told}). agent b. {b}"
    assert [each.verdict for each in verified(text).properties[6:]] == [verdict, verdict]


@pytest.mark.parametrize(("law", "verdict"), [("ill", "fails"), ("-ill", "fails"), ("M[self] ill", "holds")])
def test_a_role_that_comes_to_believe_a_secret_has_learnt_it(law, verdict):
    a, b = "secret ill. query q: do k(self, b).", f"k(a, self) causes {law}. query q: do k(a, self)."
    assert answer("never learns(b, ill)", a, b) == verdict


def test_roles_may_each_keep_their_own_instances_of_one_fluent():
    a = "secret bid(self, _). query q: do k(self, b)."
    b = "secret bid(self, _). k(a, self) causes bid({}, 1). query q: do k(a, self)."
    assert answer("goal learns(b, bid(a, _))", a, b.format("b")) == "fails"
    assert answer("never learns(W, bid(a, _))", a, b.format("b")) == "holds"
    assert answer("never learns(b, bid(a, _))", a, b.format("a")) == "fails"


def test_what_a_peer_has_ascribed_stays_learnt():
    b = f"local calm. calm causes U[spy] ill. {HINTS[:-1]}; calm."
    assert answer("goal not learns(spy, ill)", f"{SENDS_SECRET}.", b) == "fails"


@pytest.mark.parametrize(("told", "verdict"), [("N", "fails"), ("3", "holds")])
def test_a_peer_can_read_a_value_out_of_another_roles_secret(told, verdict):
    b = f"k(a, self) causes pin(3). query q: do k(a, self); ?pin(N); m(self, spy, {told})."
    assert answer("never learns(spy, pin(_))", "secret pin(_). query q: do k(self, b).", b) == verdict


@pytest.mark.parametrize("claim", ["never learns(spy, $x)", "never B[b] got(L), learns(spy, L)"])
def test_an_unknown_value_may_name_a_secret_in_a_systems_property(claim):
    a = "secret ill. input x: [ill, ok]. query q: do m(self, b, $x)."
    assert answer(claim, a, HINTS) == "fails"
    assert answer(claim, a, KEEPS) == "holds"


def test_a_first_belief_of_ignorance_counts_in_a_systems_property():
    a, claim = "initially ill, U[spy] ill. query q: do m(self, b, ill).", "goal F in [ill], learns(spy, F)"
    assert answer(claim, a, KEEPS) == "fails"
    assert answer(claim, a, PASSES_ON) == "holds"


def test_one_open_first_belief_is_not_excused_by_a_secret_of_the_same_name():
    a = "secret pin(_, _). leak :- learns(spy, pin(2, _)). query q: do k(self, b)."
    b = "secret pin(1, _). initially B[spy] pin(2, _). query q: do k(a, self)."
    assert answer("never B[a] leak", a, b) == "unknown"


@pytest.mark.parametrize(("sent", "verdict"), [("m(self, c, 1)", "fails"), ("k(self, c)", "holds")])
def test_an_agent_with_no_role_may_return_a_roles_own_value(sent, verdict):
    a = f"query q: do {sent}; m(c, self, _: int)."
    assert answer("never B[a] got(V), came_from(a, V)", a, "query q: do skip.") == verdict


@pytest.mark.parametrize(("told", "verdict"), [("c", "unknown"), ("d", "holds")])
def test_a_fresh_value_is_not_followed_through_an_agent_with_no_role(told, verdict):
    a = f"input x: int. query q: do m(self, {told}, $x); m(b, self, _: fresh int)."
    assert answer("", a, "query q: do m(c, self, V: int); m(self, a, V).") == verdict


@pytest.mark.parametrize(
    ("inputs", "sent"),
    [
        ("input x: text. input t: map of int.", "$t[$x]"),
        ("input x: int. input t: list of int.", "{s: $t[$x]}"),
        ("input x: map of int.", "$x.tea"),
    ],
)
def test_a_value_that_may_be_null_keeps_its_origins_in_the_next_role(inputs, sent):
    assert answer("never learns(spy, $x)", f"{inputs} query q: do m(self, b, {sent}).", PASSES_ON) == "fails"


@pytest.mark.parametrize(("sent", "verdict"), [("$x", "fails"), ("{s: $x}", "holds")])
def test_null_comes_from_its_sender_unless_it_is_a_field(sent, verdict):
    a = f"input x: int or null. query q: do if $x = null then m(self, b, {sent}) end."
    assert answer("never B[b] got(V), came_from(a, V)", a, "query q: do m(a, self, _) | rest.") == verdict


@pytest.mark.parametrize("pattern", ["[V | _]", "[_ | V]"])
@pytest.mark.parametrize(("told", "verdict"), [("V", "fails"), ("1", "holds")])
def test_what_a_pattern_takes_out_of_a_list_comes_from_its_sender(pattern, told, verdict):
    a = "input x: list of int. query q: do m(self, b, $x); m(b, self, _: fresh any)."
    assert answer("", a, f"query q: do m(a, self, {pattern}); m(self, a, {told}).") == verdict


@pytest.mark.parametrize(("kind", "verdict"), [("map of int", "unknown"), ("{s?: int}", "fails"), ("int", "holds")])
def test_a_role_that_tests_origins_is_not_followed_through_a_map(kind, verdict):
    a = f"input x: {kind}. query q: do m(self, b, $x)."
    b = "query q: do m(a, self, V); if not came_from(a, V) then k(self, spy) end."
    assert answer("never done(k(b, spy))", a, b) == verdict


@pytest.mark.parametrize(
    ("items", "sent", "verdict"), [("ill", "$x", "unknown"), ("ill", "[$x[0]]", "fails"), ("fit", "$x", "holds")]
)
def test_a_secret_is_not_followed_through_a_list_of_unknown_length(items, sent, verdict):
    a = f"secret ill. input x: list of [{items}, ok]. query q: do m(self, b, {sent})."
    b = "size(_, 1). query q: do m(a, self, [W | _]); ?size(W, N); m(self, spy, N)."
    assert answer("never learns(spy, ill)", a, b) == verdict


@pytest.mark.parametrize(
    ("common", "value"), [("input x: int.", "?V = $x"), ("secret pin(_). initially pin(3).", "?pin(V)")]
)
@pytest.mark.parametrize(("told", "verdict"), [("V", "fails"), ("3", "holds")])
def test_what_a_role_has_told_is_not_fresh_wherever_its_peer_got_it(common, value, told, verdict):
    a = f"query q: do {value}; m(self, b, {told}); m(b, self, _: fresh int)."
    assert answer("", a, f"query q: do m(a, self, _); {value}; m(self, a, V).", common) == verdict


@pytest.mark.parametrize(
    ("told", "reply", "verdict"),
    [("$z", "$z[0].s", "fails"), ("$z[0].s", "$z", "fails"), ("$z[0].u", "$z[0].s", "holds")],
)
def test_a_part_of_what_a_role_has_told_is_not_fresh(told, reply, verdict):
    a, b = (
        f"query q: do m(self, b, {told}); m(b, self, _: fresh any).",
        f"query q: do m(a, self, _); m(self, a, {reply}).",
    )
    assert answer("", a, b, "input z: list of {s: int, u: int}.") == verdict


@pytest.mark.parametrize("kind", ["map of int", "{s: int}"])
def test_a_field_that_is_picked_from_a_list_derives_from_the_item(kind):
    b = "input x: int. query q: do m(a, self, R: {s: [$x]}); m(self, spy, R.s)."
    assert answer("never learns(spy, $x)", f"input r: {kind}. query q: do m(self, b, $r).", b) == "fails"


def test_the_sender_of_an_empty_message_proves_nothing_by_an_assumed_echo():
    a = "input x: int. query q: do m(self, b, $x); k(W, self); m(self, spy, W) goal learns(spy, $x)."
    b = "query q: do m(a, self, V); ?came_from(a, V); k(self, a)."
    assert verified(f"system s. {ACTS} agent a. {a} agent b. {b}").properties[-1].verdict == "unknown"


def test_what_a_peer_takes_on_trust_is_listed_under_with():
    a = "input x: int. query q: do m(self, b, $x); k(self, spy) never learns(spy, $x)."
    b = "local h(_). h(_) senses tag(H: fresh int). query q: do m(a, self, V); h(V); ?tag(H); m(self, spy, H)."
    report = compose(ACTS, a=a, b=b)
    assert report.holds
    assert any("`H` in `h` is `fresh`" in each.message for each in report.assumptions)


@pytest.mark.parametrize(
    ("named", "steps"), [("lit", "(off | on)"), ("lit", "(on | off)"), ("-lit", "(on | off)"), ("done(on)", "on")]
)
def test_the_condition_of_a_first_belief_can_name_what_a_variable_will_test(named, steps):
    laws = f"initially todo(G) if G = {named}. local on, off. on causes lit. off causes -lit."
    a = f"{laws} query q: do {steps}; k(self, b); ?todo(F); if F then k(self, spy) end."
    assert answer("never done(k(a, spy))", a, "query q: do k(a, self).") == "fails"


def test_a_fluent_in_a_variable_needs_the_name_of_a_role():
    assert answer("never F in [got(1)], F", "query q: do m(self, b, 1).", KEEPS) == "unknown"
    assert answer("never F in [got(1)], B[b] F", "query q: do m(self, b, 1).", KEEPS) == "fails"
    assert answer("never F in [ok(1)], F", SENDS_INPUT, KEEPS, "ok(1).") == "fails"


def test_a_system_that_asks_for_the_time_makes_a_role_read_the_clock():
    a = "local note(_). note(T) causes began(T). query q: do now(T); note(T); k(b, self)."
    claim = "never B[a] began(S), B[a] now(T), T {} S"
    assert answer(claim.format(">"), a, "query q: do k(self, a).") == "fails"
    assert answer(claim.format("<"), a, "query q: do k(self, a).") == "holds"


def test_an_input_of_all_roles_is_one_input_under_with():
    a = "query q: do m(b, self, _) never learns(spy, $x) never learns(spy, $y.s) never learns(spy, $y.t) goal got($x)."
    b = "query q: do m(self, spy, [$x, $y.s]); m(self, a, $x)."
    text = f"system s. {ACTS} input x: int. input y: {{s: int, t: int}}. agent a. {a} agent b. {b}"
    assert faults(together(text)) == {"never learns(spy, $x)", "never learns(spy, $y.s)"}


def test_a_spec_from_outside_a_system_has_inputs_of_its_own():
    a = "query q: do k(self, spy); m(c, self, _) never learns(spy, $x) goal got($x)."
    c = load_text(f"agent c. {ACTS} input x: int. query q: do m(self, spy, $x); m(self, a, $x).")
    text = f"system s. {ACTS} input x: int. agent a. {a} agent b. query q: do skip."
    assert faults(together(text, c)) == {"goal got($x)"}


def test_a_role_cannot_take_a_message_that_does_not_fit_its_declaration():
    a = "message z(From, To, X). input n: {}. query q: do z(self, b, $n)."
    b = "message z(From, To, X: 1..5). query q: do z(a, self, _)."
    assert compose("", a=a.format("1..5"), b=b).holds
    taken = compose("", a=a.format("1..6"), b=b).properties[2]
    assert taken.verdict == "fails"
    assert "`X` is not of the type `1..5`" in str(taken.run.notes)


@pytest.mark.parametrize(
    ("common", "a", "b"), [("ok(self).", "", ""), ("ok(X) :- listed(X).", "listed(a).", "listed(b).")]
)
def test_a_rule_that_differs_between_roles_needs_the_name_of_one(common, a, b):
    roles = f"{a} {SENDS_INPUT}", f"{b} {KEEPS}"
    with pytest.raises(DylogError, match="must say who believes"):
        answer("never ok(b)", *roles, common)
    assert answer("never B[b] ok(b)", *roles, common) == "fails"


def test_a_rule_that_all_roles_share_needs_no_name():
    assert answer("never ok(b)", SENDS_INPUT, KEEPS, "ok(X) :- listed(X, _). listed(b, {s: 1}).") == "fails"


def test_an_input_of_all_roles_has_one_type():
    with pytest.raises(DylogError, match="not the same type in a and b"):
        answer("sometimes $y = 1", f"type t = 1..5. {SENDS_INPUT}", f"type t = 3..9. {KEEPS}", "input y: t.")
    common = "type t = {s?: list of {u: decimal in 0..1}, v: map of [on, off]}. input y: t."
    assert answer("sometimes $y.s = null", SENDS_INPUT, KEEPS, common) == "holds"


def test_a_selective_channel_keeps_no_misfit_from_the_one_sender_that_an_input_names():
    roles = "agent a. input p: [b, c]. query q: do m($p, self, _). agent b, c. query q: do k(self, a)."
    assert faults(verified(f"system s. channel _ to _: selective. {ACTS} {roles}").properties) == {"taken", "read"}


ITEMS = "input r: list of 1..5. item(X) :- X in $r. big :- X in $r, X > 3. query q: do skip."


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("never count {B[a] item(X)} >= 2", "unknown"),
        ("never sum {X : B[a] item(X)} > 5", "unknown"),
        ("always X in $r, X > 3 implies B[a] big", "holds"),
        ("always X in $r, X > 2 implies B[a] big", "fails"),
    ],
)
def test_one_answer_of_a_role_may_stand_for_all_the_items_of_a_list(claim, expected):
    assert answer(claim, ITEMS, "query q: do skip.") == expected


@pytest.mark.parametrize(("least", "expected"), [(3, set()), (2, {"taken"})])
def test_a_role_tests_whether_a_list_has_some_item(least, expected):
    a = f"input r: list of int. query q: do m(self, b, $r); if X in $r, X > {least} then k(self, b) end."
    b = "query q: do m(a, self, L); if X in L, X > 3 then k(a, self) else (m(a, self, _) | rest) end."
    assert faults(compose(ACTS, a=a, b=b).properties) == expected


@pytest.mark.parametrize(
    ("claim", "b"),
    [
        ("never B[b] got(R), R.tip > 5", "query q: do m(a, self, _) | rest."),
        ("before m(_, _, R): R.tip < 6", "query q: do m(a, self, _) | rest."),
        ("never B[b] big", "big :- got(R), R.tip > 5. query q: do m(a, self, _) | rest."),
        ("terminates", "query q: do m(a, self, _) | rest goal not (got(R), R.tip > 5)."),
        ("terminates", "told m(_, self, R) if R.tip < 6. query q: do m(a, self, _) | rest."),
    ],
)
def test_an_error_in_a_property_or_a_filter_counts_only_if_a_run_meets_it(claim, b):
    text = f"system s: {claim}. {ACTS} agent b. {b} agent a. input r: {{tip?: 0..5}}. query q: do "
    assert not faults(verified(text + "if $r.tip != null then m(self, b, $r) end.").properties)
    with pytest.raises(DylogError, match="null"):
        verified(text + "m(self, b, $r).")


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("initially -B[b] x(1, _).", "initially x(_, 2).", "fails"),
        ("initially -B[b] x(1, _).", "initially x(2, _).", "holds"),
        ("initially B[b] x(_, _).", "initially x(N, N).", "fails"),
        ("one x(_). initially B[b] x(1).", "initially x(1), x(2).", "fails"),
        ("one x(_). initially B[b] x(1).", "initially x(1).", "holds"),
        ("initially B[b] -x(_).", "one x(_). initially x(1).", "fails"),
        ("initially B[b] x(_).", "x(N) :- not y(N). initially y(3).", "unknown"),
    ],
)
def test_a_belief_about_many_instances_is_compared_in_each(a, b, expected):
    assert compose("", a=f"{a} query q: do skip.", b=f"{b} query q: do skip.").properties[5].verdict == expected


@pytest.mark.parametrize("unclear", ["never B[b] got(F), F", "goal B[b] got(F), F", "before m(_, _, F): F"])
def test_a_property_that_cannot_be_evaluated_leaves_the_others_decided(unclear):
    roles = "agent a. query q: do m(self, b, rain). agent b. query q: do m(a, self, _)."
    report = verified(f"system s: {unclear} never B[b] got(rain) goal B[b] got(rain). {ACTS} {roles}")
    assert [each.verdict for each in report.properties] == [*["holds"] * 6, "unknown", "fails", "holds"]


def test_so_does_such_a_property_of_a_role():
    a = "query q: do m(u, self, _); k(self, b) never got(X), X > 3 goal done(k(self, b))."
    report = compose(ACTS, a=a, b="query q: do k(a, self).")
    assert [each.verdict for each in report.properties] == [*["holds"] * 6, "unknown", "holds"]


@pytest.mark.parametrize(
    ("b", "is_listed"),
    [
        ("query q: do k(user, self); k(self, a).", True),
        ("query q: do k(self, a); k(user, self).", False),
        ("more is k(user, self); more | rest. query q: do k(user, self); k(self, a); more.", False),
    ],
)
def test_a_server_that_an_agent_with_no_role_could_start_again_is_listed(b, is_listed):
    report = compose(ACTS, a="query q: do k(b, self).", b=b)
    listed = [each.message for each in report.assumptions if "start the query again" in each.message]
    assert (report.holds, [text.partition(":")[0] for text in listed]) == (True, ["b"] * is_listed)


@pytest.mark.parametrize(("sender", "taken"), [("_", "unknown"), ("b", "holds")])
def test_a_wait_for_anyone_may_break_off_at_a_message_of_its_own_role(sender, taken):
    a = f"input to: [a, u]. query q: do k(self, $to); k({sender}, self)."
    report = compose(ACTS, a=a, b="query q: do k(self, a).")
    assert [each.verdict for each in report.properties[2:4]] == [taken, "fails"]


def plain_role(sent, then, declared=""):
    """Only the sender writes a record, a time or their types."""
    a = f"input x: {{l?: list of int}}. query q: do m(self, b, {sent})."
    return compose(ACTS, b=f"{declared} query q: do m(a, self, X); {then} never done(k(self, u)).", a=a).properties[-1]


@pytest.mark.parametrize(("declared", "verdict"), [("", "fails"), ("type moment = time.", "holds")])
def test_a_role_reads_a_text_as_a_time_only_where_its_real_run_does(declared, verdict):
    test = 'if X != "2025-01-31T00:00:00Z" then k(self, u) end'
    assert plain_role("2025-01-31T00:00:00Z", test, declared).verdict == verdict


@pytest.mark.parametrize(
    ("sent", "then"),
    [
        ("null", "for Y in X do k(self, u) end"),
        ("null", "if 1 in X then k(self, u) end"),
        ("{n: null}", "if learns(u, X) then k(self, u) end"),
    ],
)
def test_a_role_that_writes_no_record_treats_an_empty_value_as_its_proof_does(sent, then):
    assert plain_role(sent, then).verdict == "holds"
    theory = load_text(f"agent b. {ACTS} query q: do m(a, self, X); {then}.")
    machine = Machine(theory, theory.query(), {})
    point, message = machine.start().point, parse_term(f"m(a, b, {sent})", theory.agent)
    at = machine.options(machine.step(point, machine.options(point), Event("receive", message)).point)
    assert (theory.has_json, at.can_end, at.acts) == (False, True, [])
