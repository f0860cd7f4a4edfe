import pytest

from planner.language import assumptions, load_text


def listed(text):
    theory = load_text(text)
    return [(entry.span and entry.span.line, entry.message) for entry in assumptions(theory, theory.query("q"))]


def test_one_entry_for_each_kind_and_name_that_the_query_reaches():
    assert listed("""agent me. use yes_no_query. message ask(From, To). message token(From, To, T).
        local seal(_), unused.
        seal(S) senses sealed(S: fresh text).
        ask(self, psp) expects token(psp, self, _).
        elsewhere is unused; ask(self, crook).
        query q: do seal(_); ask(self, psp); (token(psp, self, T: fresh text) | after(5));
            get_info(shop, open); get_info(shop, late);
            query_if(self, shop, cheap); query_if(self, shop, near).""") == [
        (3, "`S` in `seal` is `fresh`: it reveals nothing of what the action was given"),
        (6, "`T` in `token` is `fresh`: it reveals nothing of what its sender was told"),
        (2, "`seal` is `local`: it sends nothing to anyone"),
        (8, "`query_if` draws no reply other than those that the program waits for"),
        (7, "a wait for `inform` ends with a message, however long that takes"),
        (None, "the other agents do not talk to each other"),
    ]


def test_a_fresh_value_is_listed_where_a_call_passes_it_on():
    found = listed("agent me. use yes_no_query.\nquery q: do get_info(psp, token(T: fresh text)).")
    assert found[0] == (2, "`T` in `get_info` is `fresh`: it reveals nothing of what its sender was told")


def test_a_query_without_messages_rests_on_nothing():
    assert listed("agent me. buy possible. query q: do buy.") == []


@pytest.mark.parametrize(
    ("program", "untimed"),
    [
        ("hear | after(1)", False),
        ("hear | give_up", False),
        ("if p then hear | after(1) end", False),
        ("while p do hear | after(1) end", False),
        ("(hear | after(1)); hear", True),
        ("hear; hear | after(1)", True),
        ("hear | ?p; after(1)", True),
        ("if p then hear else after(1) end", True),
    ],
)
def test_a_wait_is_timed_only_if_an_after_always_stands_beside_it(program, untimed):
    spec = "agent me. message hi(A, B). initially p. hear is hi(bob, self). give_up is after(9). "
    assert any("a wait" in message for _, message in listed(f"{spec}query q: do {program}.")) == untimed
