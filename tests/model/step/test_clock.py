"""`now` in proofs."""

import pytest

import planner
from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.support import verdict

SPEC = """agent me. input pause: -5..5.
message ask(From, To, When). message late(From, To). message ready(From, To).
until(Deadline) is ready(job, self) | after(10); now(T); if T < Deadline then until(Deadline) end.
backoff(Pause) is ready(job, self) | after(Pause); backoff(Pause * 2).
watch(Last) is ready(job, self); now(T); if T < Last then late(self, job) else watch(T) end.
"""
LATE = "never done(late(self, _))"


@pytest.mark.parametrize(
    ("program", "prop", "expected"),
    [
        ("now(T); watch(T)", LATE, "holds"),
        ("now(T); watch(T)", "terminates", "fails"),
        ("now(T); until(T + 1 hour)", "terminates", "holds"),
        ("now(A); now(B); if B > A + 1 week then late(self, job) end", LATE, "fails"),
        ("now(A); after(20); after(40); now(B); if B - A < 1 minute then late(self, job) end", LATE, "holds"),
        ("now(A); after($pause); now(B); if B < A or B < A + $pause then late(self, job) end", LATE, "holds"),
        ("now(A); backoff($pause); now(B); if B < A then late(self, job) end", LATE, "holds"),
        ("now(A); ask(self, job, A); now(_)", "never done(ask(_, _, Then)), now(T), T > Then", "fails"),
        ("?now(A); ready(job, self); if now(B), B > A then late(self, job) end", LATE, "fails"),
        ("?now(A); ready(job, self); if now(B), B < A then late(self, job) end", LATE, "holds"),
    ],
)
def test_verdicts(program, prop, expected):
    assert verdict(SPEC, program, prop).verdict == expected


@pytest.mark.slow
def test_an_invariant_can_say_how_long_a_token_lasts():
    spec = """agent me. message login(From, To, Key). message use(From, To, Key). message grant(From, To, Key).
    local open(_, _). one expires(Key, _). one began(Key, _).
    open(K, T) causes expires(K, T + 1 hour), began(K, T).
    serve is login(ann, self, K: text); now(T); open(K, T); serve
        | use(ann, self, K: text); if expires(K, E), now(T), T < E then grant(self, ann, K) end; serve."""
    assert verdict(spec, "serve", "before grant(self, _, K): began(K, B), now(T), T - B < 1 hour").verdict == "holds"


def test_a_tell_rule_reads_the_time_after_the_wait():
    spec = f"{SPEC} recent(Then) :- now(T), T - Then <= 1 day. tell ask(self, _, Then) if recent(Then)."
    assert verdict(spec, "now(T); ready(job, self); (ask(self, job, T) | ?not recent(T); late(self, job))", LATE).run


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("ready(_, self) causes since(T) if now(T). query q: do watch(1).", "from before the wait"),
        ("query q: do now(T); now(T).", "can have no value yet"),
    ],
)
def test_a_reading_that_would_mislead_is_an_error(rest, words):
    with pytest.raises(DylogError, match=words):
        planner.verify(planner.load(text=SPEC + rest))


@pytest.mark.parametrize(
    "own", ["now(3).", "initially now(3).", "now(T) is skip.", "message now(From, To). p :- now(_)."]
)
def test_a_spec_keeps_its_own_now(own):
    assert not load_text(f"agent me. {own}").has_clock
