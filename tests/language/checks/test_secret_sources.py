"""A value that is stored in a secret, and also sent by itself."""

import random

import pytest

import planner
from planner.language import load_text

HEAD = """
agent me. input code: int. secret pin(_).
message got(From, To, N, Name). message note(From, To, What). message back(From, To, What).
local keep(_), jot(_), read(_).
keep(N) causes pin(N). jot(N) causes jotted(N). read(N) senses dial(N: 0..9).
pass(To, X) is note(self, To, X).
"""


def stored(text):
    return [warning for warning in load_text(text).warnings if "is stored in" in warning.message]


@pytest.mark.parametrize("seed", range(12))
def test_it_warns_exactly_where_the_verifier_sees_the_value_arrive(tmp_path, seed):
    rng = random.Random(seed)
    got = "got(bank, self, N: 0..9, Name: 0..9)"
    law, start, direct = rng.choice(
        [
            ("got(_, self, N, _) causes pin(N).", got, "done(got(_, self, N, _)), learns(spy, N)"),
            ("", f"{got}; keep(N)", "done(got(_, self, N, _)), learns(spy, N)"),
            ("", "got(bank, self, _, Name: 0..9); keep($code); ?N = $code", "learns(spy, $code)"),
            ("", "read(N); ?Name = 1; keep(N)", "done(read(N)), learns(spy, N)"),
        ]
    )
    echo = "note(self, shop, N); back(shop, self, E: {}int); note(self, spy, E)"
    leaks = ["note(self, spy, N)", "pass(spy, [N + 1])", "jot(N); ?jotted(X); note(self, spy, X)", echo.format("")]
    harmless = ["note(self, spy, Name)", "pass(shop, N); pass(spy, 0)", echo.format("fresh ")]
    for rest in (rng.choice(leaks), rng.choice(harmless)):
        query = f"{HEAD} {law} query q: do {start}; {rest} never learns(spy, pin(_))"
        (spec := tmp_path / "s.dylog").write_text(f"{query} never {direct}.")
        _, of_secret, of_value = [verdict.verdict for verdict in planner.verify(spec).properties]
        assert of_secret == "holds"
        assert bool(stored(f"{query}.")) == (of_value == "fails"), query
        assert not stored(spec.read_text())


@pytest.mark.parametrize(
    ("program", "prop", "warns"),
    [
        ("note(self, bank, N)", "never learns(A, pin(_)), A != bank", False),
        ("note(self, spy, N)", "never learns(A, pin(_)), A != bank", True),
        ("note(self, spy, N)", "never leaked", True),
        ("?pin(X); note(self, spy, X)", "never learns(spy, pin(_))", False),
    ],
)
def test_whom_the_property_speaks_of(program, prop, warns):
    start = "got(bank, self, N: 0..9, _); keep(N)"
    assert bool(stored(f"{HEAD} leaked :- learns(spy, pin(_)). query q: do {start}; {program} {prop}.")) == warns


def test_the_hint_gives_the_property_that_decides_it():
    query = "query q: do got(bank, self, N: 0..9, _); keep(N); note(self, spy, N) never learns(spy, pin(_))."
    (warning,) = stored(HEAD + query)
    assert warning.hint.endswith("`never done(got(bank, me, N, _)), learns(spy, N)`")


@pytest.mark.parametrize(
    ("laws", "steps", "warns"),
    [
        ("band(1, vip). band(0, -vip).", "?band(N, L); take(L)", True),
        ("", "?Bands = [vip, -vip], L = Bands[N]; take(L)", True),
        ("jot(N) causes vip if N > 0.", "jot(N)", False),  # a decision, which is for `hides`
    ],
)
def test_a_secret_with_no_arguments_stores_the_value_that_looks_up_its_sign(laws, steps, warns):
    query = f"query q: do got(bank, self, N: 0..1, _); {steps}; note(self, spy, N) never learns(spy, vip)."
    assert bool(stored(f"{HEAD} secret vip. local take(_). take(L) causes L. {laws} {query}")) == warns
