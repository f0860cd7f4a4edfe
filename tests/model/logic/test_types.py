import pickle

import pytest

from planner.language import parse_term
from planner.model.logic import types
from planner.model.logic.terms import FALSE, TRUE, Struct, Var

ME = Struct("me")


def pick(text):
    return types.as_pick(parse_term(f"f(X: {text})", ME).args[0])


@pytest.mark.parametrize(
    ("text", "kind", "is_integer", "members"),
    [
        ("int", types.Integers, True, None),
        ("1..5", types.Range, True, None),
        ("text", types.Texts, False, None),
        ("bool", types.Enumeration, False, (TRUE, FALSE)),
        ('[me, 1, "a"]', types.Enumeration, False, (ME, 1, "a")),
    ],
)
def test_each_kind_of_type(text, kind, is_integer, members):
    found = pick(text).type
    assert (type(found), found.is_integer, found.members, str(found)) == (kind, is_integer, members, text)
    assert pick(text).type is found
    assert pickle.loads(pickle.dumps(found)) is found


def test_a_pick_is_read_back_from_its_term():
    fresh = types.Pick(Var("X"), types.TEXT, fresh=True)
    assert pick("fresh text") == fresh
    assert types.picks_in(Struct("f", (1, Struct("g", (fresh.term,))))) == [fresh]
