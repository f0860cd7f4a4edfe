"""One new form is enough to give `null`, `now` and `X.name` their new meanings. A spec with none keeps the old."""

import pytest

from planner.language import load_text

HEAD = "agent me. local f(_). message m(From, To). "
FORMS = [
    "one s(K, _). f(X) causes s(1, X). query q: do f(1).",
    "query q: do f(1) before f(X): X > 0.",
    'query q: do f(1) never done(f(2)) as "a name".',
    'tell m(self, b) if true as "a name". query q: do m(self, b).',
    "query q: do f(1) always count {done(f(_))} < 2.",
    'query q: do f("a" ++ "b").',
    'query q: do ?"a" starts_with "b"; f(1).',
    "input l: list of int. query q: do f($l).",
    "query q: do ?L = [1]; f(L[0]).",
]


@pytest.mark.parametrize("text", FORMS)
def test_each_form_is_new(text):
    assert load_text(HEAD + text).has_json


def test_released_forms_are_not():
    assert not load_text(HEAD + "input n: 1..3. query q: do for X in [null, $n] do f(X) end never done(f(1)).").has_json
