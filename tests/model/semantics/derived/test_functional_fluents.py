import pytest

from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.support import verdict

SPEC = """agent me.
message update(From, To, Order, Status).
message bye(From, To).
one status(Order, _).
one mode(_).
update(shop, self, O, S) causes status(O, S).
set(O, S) causes status(O, S).
unset(O) causes -status(O, S) if status(O, S).
risk(O, S) may cause status(O, S).
brief(O, S) causes B[ann] status(O, S).
hint(O, S) causes M[ann] status(O, S).
look senses mode(M: 1..3).
other(a). other(b). other(c). other(o). other(p). other(q).
listen is update(shop, self, O: text, S: [a, b]); listen | bye(shop, self).
"""


@pytest.mark.parametrize(
    ("more", "program", "goal"),
    [
        ("", "set(o, a); set(o, b)", "status(o, b), -status(o, a), -status(o, c), not -status(o, b)"),
        ("", "set(o, a); set(p, b)", "status(o, a), status(p, b), not -status(q, a)"),
        ("", "set(o, a)", "-status(O, b), O = o"),
        ("", "set(o, a); unset(o)", "not status(o, _), -status(o, a), -status(o, c)"),
        ("", "set(o, a); risk(o, b)", "not status(o, _), not -status(o, a), not -status(o, b), -status(o, c)"),
        ("", "set(o, a); risk(o, a)", "status(o, a), -status(o, b)"),
        ("", "set(o, a); risk(o, b); set(o, c); unset(o)", "-status(o, a), -status(o, b)"),
        ("", "risk(o, b)", "not -status(o, c)"),
        ("", "look; look", "mode(M), (mode(N) implies N = M), -mode(4)"),
        ("initially status(o, a).", "set(o, b)", "not status(o, a)"),
        ("initially status(_, a).", "set(o, b)", "-status(o, a), status(p, a), -status(p, b)"),
        ("initially status(_, a).", "risk(o, a); risk(p, b)", "status(o, a), not status(p, a), -status(p, c)"),
        ("", "brief(o, a); brief(o, b)", "not M[ann] status(o, a), B[ann] -status(o, c), not -status(o, c)"),
        ("", "brief(o, a); hint(o, b)", "not B[ann] status(o, a), M[ann] status(o, a), M[ann] status(o, b)"),
        ("secret status(_, _).", "brief(o, a)", "not M[ann] status(o, b), M[ann] status(o, a), U[ann] status(p, b)"),
    ],
)
def test_gaining_an_instance_denies_its_rivals(more, program, goal):
    assert verdict(SPEC + more, program, f"goal {goal}").verdict == "holds"


@pytest.mark.parametrize(
    ("prop", "expected"),
    [
        ("never status(O, a), status(O, b)", "holds"),
        ("always status(O, a) implies -status(O, b)", "holds"),
        ("never status(_, a), status(_, b)", "fails"),
        ('never status("x", a), -status("y", a)', "fails"),
    ],
)
def test_a_loop_over_any_keys(prop, expected):
    assert verdict(SPEC, "listen", prop).verdict == expected


@pytest.mark.parametrize(
    ("more", "program"),
    [
        ("initially status(o, a), status(o, b).", "skip"),
        ("initially status(_, a), status(o, b).", "skip"),
        ("initially status(o, _).", "skip"),
        ("set(O, _) causes status(O, a).", "set(o, b)"),
        ("pick causes mode(S) if status(_, S).", "listen; pick"),
    ],
)
def test_two_values_for_one_key_are_an_error(more, program):
    with pytest.raises(DylogError, match="contradict each other"):
        verdict(SPEC + more, program, "goal true")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("one status(O, S).", "has no `_`"),
        ("one statsu(O, _).", "no fluent `statsu"),
        ("one status(_).", "no fluent `status"),
        ("one set(O, _).", "no fluent `set"),
        ("one other(_).", "defined by rules"),
        ("one status(N + 1, _).", "only names"),
    ],
)
def test_a_declaration_that_is_about_no_function_is_refused(more, message):
    with pytest.raises(DylogError, match=message):
        load_text(SPEC + more)


def test_one_is_no_reserved_word():
    assert verdict("agent me. one. one(two). one causes as.", "one", "goal one, one(two), as").verdict == "holds"
