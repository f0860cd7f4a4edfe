"""Systems with a loop whose length is not known."""

import pytest

from tests.verifier.composition.composing import faults, verified

SERVER = "p is v(a, self, _); ok(self, a); p | bye(a, self). query q: do p."
READER = "p is v(a, self, _); p | bye(a, self). query q: do p."
COUNTER = "p(N) is v(a, self, _); ?N < 5; ok(self, a); p(N + 1) | bye(a, self). query q: do p(1)."
POSITIVE = "before v(_, _, X): X > 0"


def judged(program, b=SERVER, claims="terminates", channels=""):
    return verified(
        f"""system s: {claims}. {channels} message v(From, To, X). message ok(From, To). message bye(From, To).
        agent a. input u: list of int. input n: int. local note. look(N) senses size(N: 0..*).
            ask(X) is v(self, b, X); ok(b, self).
            retry(X) is v(self, b, X); (ok(b, self) | after(1); retry(X)).
            down(N) is if N > 0 then ask(N); down(N - 1) end.
            spin is note; spin.
            query q: do {program}.
        agent b. {b}"""
    ).properties


LOOPS = {
    "a list": ("for X in $u do ask(X) end", SERVER, {POSITIVE}),
    "a range": ("for X in 1..$n do ask(X) end", SERVER, set()),
    "a range from 0": ("for X in 0..$n do ask(X) end", SERVER, {POSITIVE}),
    "a range up to 9": ("for X in $n..9 do ask(X) end", SERVER, {POSITIVE}),
    "a filter": ("for X in $u do if X > 0 then ask(X) end end", SERVER, set()),
    "a stream": ("for X in $u do if X > 0 then v(self, b, X) end end", READER, set()),
    "a test of all items": ("if not (Y in $u, Y <= 0) then for X in $u do ask(X) end end", SERVER, set()),
    "a sensed count": ("look(N); down(N)", SERVER, set()),
    "a fault at the fifth item": ("for X in $u do ask(1) end", COUNTER, {"finishes", "deadlock"}),
    "a fault at the ninth place": ("for X in 1..$n do if X = 9 then ask(0) else ask(X) end end", SERVER, {POSITIVE}),
    "an endless round": ("for X in $u do ask(1); if X = 7 then spin end end", SERVER, {"terminates", "deadlock"}),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_judged_for_every_length(name):
    program, b, expected = LOOPS[name]
    assert faults(judged(f"{program}; bye(self, b)", b, f"terminates {POSITIVE}")) == expected


@pytest.mark.parametrize("items", ["1..N", "N - 2..N", "6 - N..6"])
@pytest.mark.parametrize(
    ("test", "expected"), [("X mod 2 = 0", {"before v(a, _, X): X < 6"}), ("X in [1, 3, 5]", set()), ("X = 7", set())]
)
def test_a_range_with_rounds_that_have_no_event_ends_where_its_type_does(items, test, expected):
    program = f"v(user, self, N: 0..6); for X in {items} do if {test} then ask(X) end end; bye(self, b)"
    assert faults(judged(program, SERVER, "terminates before v(a, _, X): X < 6")) == expected


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("never done(v(a, b, 7))", "holds"),
        ("never done(v(a, b, 6))", "fails"),
        ("goal count {done(v(a, b, _))} <= 6", "holds"),
        ("goal count {done(v(a, b, _))} <= 5", "fails"),
        ("goal done(v(a, b, 4)) implies done(v(a, b, 3))", "holds"),
    ],
)
def test_a_short_range_is_decided_although_its_numbers_are_kept(claim, expected):
    found = judged("v(user, self, N: 0..6); for X in 1..N do ask(X) end; bye(self, b)", SERVER, claim)
    assert [each.verdict for each in found] == ["holds"] * 6 + [expected]


def test_a_short_range_does_not_fill_a_channel():
    found = verified(
        """system s: never done(m(a, b, 4)). message m(From, To, X).
        agent a. input n: 1..5. query q: do for I in 1..$n do if I >= 4 then m(self, b, 4) else after(1) end end.
        agent b. r is m(a, self, _); r | rest. query q: do r."""
    )
    assert [each.verdict for each in found.properties] == ["holds"] * 6 + ["fails"]


@pytest.mark.parametrize("field", ["sku", "note"])
def test_learns_of_an_inputs_items_is_decided_for_every_length(field):
    found = verified(
        f"""system s: never L in $u, learns(stock, L.{field}). channel a to b: bounded(2). message v(From, To, X).
        agent a. input u: list of {{sku: text, note: text}}. query q: do for L in $u do v(self, b, L.sku) end.
        agent b. p is v(a, self, X); v(self, stock, X); p | rest. query q: do p."""
    )
    assert found.properties[-1].verdict == ("fails" if field == "sku" else "holds")


@pytest.mark.parametrize("binder", ["done(v(a, b, X)), X in $u", "(X in $u or done(v(a, b, X))), X in $u"])
def test_a_received_value_that_is_found_in_an_input_keeps_its_own_origin(binder):
    found = judged("ask(1)", "query q: do v(a, self, X); v(self, spy, X).", f"never {binder}, learns(spy, X)")
    assert found[-1].verdict == "fails"


def test_a_loop_that_starts_again_does_not_use_its_list_up():
    found = judged("while true do note; for X in $u do ask(X) end end", SERVER.replace("bye(a, self)", "rest"))
    assert faults(found) == {"terminates"}


def test_retries_inside_a_loop_leave_nobody_waiting():
    b, channels = SERVER.replace("bye(a, self)", "rest"), "channel _ to _: lossy, bounded(1)."
    assert faults(judged("for X in $u do retry(X) end", b, channels=channels)) == {"terminates"}


def test_a_choice_to_pass_an_item_over_is_unknown():
    found = judged("for X in $u do (ask(X) | skip) end; bye(self, b)", claims=POSITIVE)
    assert found[0].verdict == "unknown" and "let a test decide" in found[0].reason


def test_the_length_of_a_list_is_not_hidden_by_widening():
    found = judged("for X in $u do ask(1) end; bye(self, b) hides $u from b")
    assert found[-1].verdict != "holds"


def test_an_error_that_a_role_meets_only_alone_is_not_reported():
    b = "p is v(a, self, R); ?R.n > 0; ok(self, a); p | bye(a, self). query q: do p."
    assert (
        faults(judged("look(N); up(N). up(N) is if N > 0 then ask({n: N}); up(N - 1) else bye(self, b) end", b))
        == set()
    )


def test_passes_over_a_list_that_never_come_to_an_event_do_not_finish():
    passes = "while true do for X in $u do if X > 0 then ask(X) end end end"
    found = judged(f"if $u = [_, _, _ | _] then {passes} end; bye(self, b)", SERVER.replace("p |", "p | rest |"))
    assert found[0].verdict == "unknown" and "again and again" in found[0].reason


def test_a_property_that_cannot_be_evaluated_stays_unknown_after_a_short_loop():
    b, claim = f"v(a, self, F) causes got(F). {SERVER}", "never B[b] got(F), not F"
    *fit, found = judged("if $n <= 3 then for X in 1..$n do ask(hot) end end; bye(self, b)", b, claim)
    assert not faults(fit) and found.verdict == "unknown"
