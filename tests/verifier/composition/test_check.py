"""Each kind of misfit, and the cases that look like one and are not."""

import pytest

from benchmarks import contract_net
from planner.analysis.plan import find_plan
from planner.analysis.verify_roles import Peer, Search, verify_with
from planner.language import load_text
from planner.model.diagnostics import DylogError
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition.product.dependencies import RestartSearch
from planner.verifier.composition.symbolic_product import Findings, SymbolicProduct
from tests.verifier.composition.composing import PATIENCE, compose, faults, searched, theories

ACTS = "message m(From, To). message n(From, To). message v(From, To, Value). roll(X) senses rolled(X: int)."
TRUSTED = "initially rain, U[b] rain. authority(a, rain). query q: do inform(self, b, rain)."


def do(program):
    return f"query q: do {program}."


# The parties, and all that fails.
CASES = {
    "question and answer": ({"a": do("m(self, b); n(b, self)"), "b": do("m(a, self); n(self, a)")}, ""),
    "both wait": ({"a": do("n(b, self); m(self, b)"), "b": do("m(a, self); n(self, a)")}, "deadlock"),
    "a ring of three waits": (
        {"a": do("m(c, self); m(self, b)"), "b": do("m(a, self); m(self, c)"), "c": do("m(b, self); m(self, a)")},
        "deadlock",
    ),
    "another kind of message": ({"a": do("m(self, b)"), "b": do("n(a, self)")}, "taken"),
    "one message too many": ({"a": do("m(self, b); m(self, b)"), "b": do("m(a, self)")}, "read"),
    "a channel keeps its order": ({"a": do("m(self, b); n(self, b)"), "b": do("n(a, self); m(a, self)")}, "taken read"),
    "two channels do not": ({"a": do("m(b, self); m(c, self)"), "b": do("m(self, a)"), "c": do("m(self, a)")}, ""),
    "a wait for anyone hears either first": (
        {"a": do("m(X, self); n(Y, self)"), "b": do("m(self, a)"), "c": do("n(self, a)")},
        "taken read",
    ),
    "both send or both wait": (
        {"a": do("m(self, b) | n(b, self)"), "b": do("m(a, self) | n(self, a)")},
        "race read deadlock",
    ),
    "a crossing that is coped with": (
        {"a": do("m(self, b); n(b, self) | n(b, self); m(self, b)"), "b": do("n(self, a); m(a, self)")},
        "",
    ),
    "a late reply is set aside": (
        {"a": do("m(self, b); (n(b, self) | after(1))"), "b": do("m(a, self); n(self, a)")},
        "",
    ),
    "one value in billions": (
        {"a": do("roll(X); v(self, b, 3 * X + 1)"), "b": do("v(a, self, V: int); ?V != 30000000001")},
        "finishes",
    ),
    "a value that cannot come": ({"a": do("roll(X); v(self, b, 3 * X)"), "b": do("v(a, self, V: int); ?V != 31")}, ""),
    "an input outside the receiver's range": (
        {"a": "input x: 1..1001. " + do("v(self, b, $x)"), "b": do("v(a, self, V: 1..1000)")},
        "taken",
    ),
    "a value that comes back": (
        {"a": "input x: text. " + do("v(self, b, $x); v(b, self, $x)"), "b": do("v(a, self, V); v(self, a, V)")},
        "",
    ),
    "an outsider may send anything": (
        {"a": do("v(bank, self, V); v(self, b, V)"), "b": do("v(a, self, ok(_))")},
        "taken",
    ),
    "a goal that needs this peer": (
        {
            "a": do("v(b, self, V: int) goal done(v(b, self, 4)) sometimes done(v(b, self, 5))"),
            "b": do("v(self, a, 4)"),
        },
        ["sometimes done(v(b, self, 5))"],
    ),
    "a peer that trusts us": (
        {
            "a": "use speech_acts. " + TRUSTED,
            "b": "use speech_acts. authority(a, rain). " + do("inform(a, self, rain)"),
        },
        "",
    ),
    "a peer that does not": (
        {"a": "use speech_acts. " + TRUSTED, "b": "use speech_acts. " + do("inform(a, self, rain)")},
        "beliefs",
    ),
    "a secret that the peer has": (
        {"a": "secret pin(_). " + do("skip"), "b": "initially pin(7). " + do("skip")},
        "beliefs",
    ),
    "a secret that the peer has as a fact": (
        {"a": "secret pin(_). " + do("skip"), "b": "pin(7). " + do("skip")},
        "beliefs",
    ),
    "a filter": (
        {"a": do("v(self, b, 9)"), "b": "told v(_, self, V) if V < 5. " + do("v(a, self, V: int)")},
        "taken deadlock",
    ),
}


@pytest.mark.parametrize("first_states", [10**9, 0], ids=["walk", "sweep"])
@pytest.mark.parametrize("case", CASES)
def test_what_fails(case, first_states):
    roles, expected = CASES[case]
    assert faults(searched(ACTS, roles, first_states)) == set(
        expected.split() if isinstance(expected, str) else expected
    )


def test_a_loop_over_unbounded_values_is_closed():
    report = compose(
        ACTS,
        a="p is roll(X); v(self, b, X); v(b, self, X + 1); (p | m(self, b)). " + do("p terminates"),
        b="p is v(a, self, V: int); v(self, a, V + 1); p | m(a, self). " + do("p"),
    )
    assert faults(report.properties) == {"terminates"}


def test_a_fault_deep_in_a_loop_is_found():
    report = compose(
        ACTS,
        a="p(N) is v(self, b, N); m(b, self); if N < 50 then p(N + 1) else n(self, b) end. " + do("p(0)"),
        b="p is v(a, self, V: 0..49); m(self, a); p | n(a, self). " + do("p"),
    )
    assert faults(report.properties) == {"taken", "deadlock"}


def test_a_party_that_spins_does_not_hide_the_others():
    report = compose(ACTS + " local tick.", a="p is tick; p. " + do("p"), b=do("m(self, c)"), c=do("n(b, self)"))
    assert faults(report.properties) == {"taken"}


def test_an_endless_search_is_unknown():
    first, peer = theories(
        ACTS,
        {
            "a": "p(N) is v(self, b, N); m(b, self); p(N + 1). " + do("p(0)"),
            "b": "p is v(a, self, V: int); m(self, a); p. " + do("p"),
        },
    )
    report = verify_with(first, first.query(), [Peer(peer)], search=Search(0.3))
    assert {verdict.verdict for verdict in report.properties} == {"unknown"}


@pytest.mark.parametrize(
    ("onward", "verdict"), [("v(self, c, V)", "fails"), ("v(self, c, 1)", "holds"), ("skip", "holds")]
)
def test_what_a_peer_passes_on_is_followed(onward, verdict):
    ours = "input card: text. leaked :- learns(Who, $card), Who != b. " + do("v(self, b, $card) never leaked")
    report = compose(ACTS, a=ours, b=do(f"v(a, self, V); {onward}"))
    assert report.properties[-1].verdict == verdict


def test_hides_is_not_judged():
    report = compose(ACTS, a="input x: bool. " + do("m(self, b) hides $x from b"), b=do("m(a, self)"))
    assert [verdict.verdict for verdict in report.properties[-2:]] == ["holds", "unknown"]


def test_a_plan_fits_where_its_protocol_does_not():
    ours = "input x: int. " + do("v(b, self, P: int); (m(self, b) | n(self, b) | v(self, b, 0))")[:-1]
    ours += " never done(v(b, self, P)), done(m(self, b)), P > $x."
    a, b = theories(ACTS, {"a": ours, "b": do("roll(P); v(self, a, P); (m(a, self) | n(a, self))")})
    graph = find_plan(a, a.query(), PATIENCE).plan.graph
    assert "taken" in faults(verify_with(a, a.query(), [Peer(b)], search=Search(PATIENCE)).properties)
    assert verify_with(a, a.query(), [Peer(b)], graph, Search(PATIENCE)).holds
    assert verify_with(b, b.query(), [Peer(a, None, graph)], search=Search(PATIENCE)).holds


def test_an_error_that_only_a_peer_brings_out_is_raised():
    with pytest.raises(DylogError, match="is used as a number"):
        compose(ACTS, a=do("v(self, b, tea)"), b=do("v(a, self, V); v(self, a, V + 1)"))


@pytest.mark.parametrize(("faulty", "expected"), [(False, set()), (True, {"deadlock"})])
def test_a_contract_net_with_one_inbox(faulty, expected):
    first, *others = map(load_text, contract_net.shared_inbox(3, faulty).values())
    assert (
        faults(verify_with(first, first.query(), list(map(Peer, others)), search=Search(PATIENCE)).properties)
        == expected
    )


IDLE = "p is ({} | after(60)); p. " + do("p")
ENDLESS = {
    "a server that never answers": ({"a": do("m(self, b); n(b, self)"), "b": IDLE.format("m(a, self)")}, "deadlock"),
    "a server that answers": ({"a": do("m(self, b); n(b, self)"), "b": IDLE.format("m(a, self); n(self, a)")}, ""),
    "a server that leaves one value unanswered": (
        {
            "a": do("roll(X); v(self, b, X); n(b, self)"),
            "b": IDLE.format("v(a, self, V: int); if V != 77 then n(self, a) end"),
        },
        "deadlock",
    ),
    "a server that listens to another": (
        {"a": do("m(self, b)"), "b": IDLE.format("m(c, self)"), "c": do("skip")},
        "read",
    ),
    "a wait by choice": ({"a": do("m(self, b) | n(b, self)"), "b": IDLE.format("m(a, self)")}, "deadlock race"),
    "two wait for each other while a third goes on": (
        {"a": do("m(b, self)"), "b": do("m(a, self)"), "c": "p is after(1); p. " + do("p")},
        "deadlock",
    ),
    "a loop that some value ends": (
        {"a": do("m(b, self)"), "b": "p is roll(X); if X = 6 then m(self, a) else p end. " + do("p")},
        "",
    ),
    "a sender from a list": (
        {"a": do("m(X: [b, c], self); m(Y: [b, c], self)"), "b": do("m(self, a)"), "c": do("skip")},
        "deadlock",
    ),
}


@pytest.mark.parametrize("case", ENDLESS)
def test_a_party_that_goes_on_for_ever_excuses_no_other(case):
    roles, expected = ENDLESS[case]
    assert faults(compose(ACTS, **roles).properties) == set(expected.split())


def test_a_wait_that_one_input_never_ends_does_not_hold():
    peer = "input x: int. p is after(1); if $x = 7 then p else (m(self, a) | p) end. " + do("p")
    assert compose(ACTS, a=do("m(b, self)"), b=peer).properties[1].verdict != "holds"


def test_a_peer_that_is_never_spoken_to_is_pointed_out():
    report = compose(ACTS, a=do("m(self, shop); n(shop, self)"), b=do("m(buyer, self); n(self, buyer)"))
    assert any("b: no message passes" in item.message for item in report.assumptions)


def test_what_a_peer_has_from_an_outsider_is_followed():
    ours = do("(v(b, self, V: int) | ?false; m(bank, self)) never done(v(b, self, V)), came_from(bank, V)")
    assert compose(ACTS, a=ours, b=do("v(bank, self, V: int); v(self, a, V)")).properties[-1].verdict == "fails"


def test_a_channel_that_another_search_met_first_makes_this_one_start_again():
    roles = {"a": do("m(X, self)"), "b": do("m(self, a)")}
    findings = Findings()
    explicit, bmc = (
        SymbolicProduct([Problem(x, x.query()) for x in theories(ACTS, roles)], findings, Budget(PATIENCE))
        for _ in "12"
    )
    assert not explicit.topology.awaits(explicit.network.start()[0], 0)
    bmc.topology.add_channel(1, 0)
    with pytest.raises(RestartSearch):
        explicit.topology.add_channel(1, 0)


@pytest.mark.parametrize(("reply", "verdict"), [("V", "fails"), ('"token"', "holds")])
def test_a_fresh_value_that_the_peer_echoes_is_a_fault(reply, verdict):
    ours = "input card: text. " + do(
        "v(self, b, $card); v(b, self, T: fresh text); v(self, c, T) never learns(c, $card)"
    )
    report = compose(ACTS, a=ours, b=do(f"v(a, self, V); v(self, a, {reply})"))
    assert [(v.text, v.verdict) for v in report.properties[6:]] == [
        ("every `fresh` value is fresh", verdict),
        ("never learns(c, $card)", verdict),
    ]


@pytest.mark.parametrize(("then", "verdict"), [("v(self, c, V)", "unknown"), ("skip", "holds")])
def test_a_fluent_that_records_who_learns_is_not_called_safe_where_a_peer_talks(then, verdict):
    ours = "input card: text. m(self, c) causes leaked if learns(c, $card). " + do(
        "v(self, b, $card); m(self, c) never leaked"
    )
    report = compose(ACTS, a=ours, b=do(f"v(a, self, V); {then}"))
    assert report.properties[-1].verdict == verdict


def test_a_peer_remembers_an_event_that_it_is_asked_about():
    ours = do("m(self, b); v(self, b, done(m(self, b)))")
    peer = do("m(a, self); v(a, self, F); if F then n(self, a) end")
    assert faults(compose(ACTS, a=ours, b=peer).properties) == {"read"}


@pytest.mark.parametrize("first_states", [0, 1000])
@pytest.mark.parametrize(("expected", "broken"), [(1, {"taken", "never bad"}), (2, {"taken"})])
def test_an_expected_reply_that_the_program_does_not_take_has_its_effects(expected, broken, first_states):
    laws = f"m(self, b) expects n(b, self) | v(b, self, {expected}). v(b, self, _) causes bad. "
    roles = {"a": laws + do("m(self, b); n(b, self) never bad"), "b": do("m(a, self); v(self, a, 1)")}
    assert faults(searched(ACTS, roles, first_states)) == broken


@pytest.mark.parametrize(
    ("sender", "broken"), [("w(N)", {"deadlock"}), ("w(N: int)", {"deadlock"}), ("w(N: 1..2)", set()), ("z(N)", set())]
)
def test_no_stranger_answers_a_wait_for_any_of_a_kind_of_party(sender, broken):
    assert faults(compose(ACTS, **{"a": do(f"m({sender}, self)"), "w(1)": do("skip")}).properties) == broken


@pytest.mark.parametrize(("opening", "verdict"), [("m", "unknown"), ("n", "holds")])
def test_a_late_message_that_would_start_a_server_again_is_not_called_safe(opening, verdict):
    roles = {"a": do(f"{opening}(self, b); m(self, b)"), "b": do(f"{opening}(a, self); (m(a, self) | after(5))")}
    assert {each.verdict for each in compose(ACTS, **roles).properties} == {verdict}


@pytest.mark.parametrize("before", ["m(self, b); n(b, self)", "v(self, b, 1)"])
def test_what_a_server_would_bring_about_by_going_on_is_not_called_safe(before):
    ours = "v(self, c, _) causes bad. " + do(f"{before}; m(self, b); n(b, self); v(self, c, 0) never bad")
    verdicts = compose(ACTS, a=ours, b=do("m(a, self); n(self, a)")).properties
    assert (verdicts[1].verdict, verdicts[-1].verdict) == ("fails", "unknown")


@pytest.mark.parametrize("first_states", [10**9, 0], ids=["walk", "sweep"])
@pytest.mark.parametrize("test", ["X = w(2)", "X = w(N), N > 1", "X in [w(1)]"])
def test_merged_runs_keep_a_party_whose_name_is_compound(test, first_states):
    hub = "on causes lit. " + do(f"m(X, self); m(Y, self); n(self, X); n(self, Y); if {test} then on end never lit")
    roles = {"a": hub} | dict.fromkeys(["w(1)", "w(2)"], do("m(self, a); n(a, self)"))
    assert faults(searched(ACTS, roles, first_states)) == {"never lit"}


@pytest.mark.parametrize(
    ("peer", "is_learnt"),
    [
        ("v(self, a, $x); v(self, c, $x)", True),
        ("v(user, self, X: int); v(self, c, X + 1); v(self, a, X)", True),
        ("v(self, a, $x); v(self, c, $y)", False),
    ],
)
def test_a_received_value_is_learnt_from_the_peer_that_sent_it(peer, is_learnt):
    claim = "never done(v(b, self, X)), learns(c, X)"
    ours = do(f"v(b, self, X: int); m(self, c) {claim}")
    report = compose(ACTS, a=ours, b="input x: int. input y: int. " + do(peer))
    assert faults(report.properties) == ({claim} if is_learnt else set())


@pytest.mark.parametrize("use", ["v(self, b, Fee + 1)", "if Fee < 3 then m(self, b) end"])
def test_a_value_that_a_solver_made_up_is_called_by_its_variable(use):
    text = f"m(self, b) expects v(b, self, P: 1..9). query q: do m(self, b); v(b, self, Fee); {use}."
    (a,) = theories(ACTS, {"a": text})
    with pytest.raises(DylogError, match="Fee is used as a number") as error:
        find_plan(a, a.query(), PATIENCE)
    assert "`Fee: int`" in error.value.diagnostics[0].hint
