"""A property may name only what the spec can make true or false. Each name in the examples' is misspelt in turn."""

import pytest

import planner
from planner.language import load, load_text
from planner.language.syntax.lexer import within
from planner.model.diagnostics import DylogError
from tests.paths import SPECS


def is_accepted(text, path):
    try:
        load_text(text, str(path))
    except DylogError:
        return False
    return True


@pytest.mark.parametrize("name", ["cinema/pa", "checkout/checkout", "assistant/assistant", "haggling/haggling"])
def test_no_misspelt_word_of_a_property_is_accepted(name):
    theory = load(str(path := SPECS / f"{name}.dylog"))
    text = theory.sources[0].text
    claims = [claim for query in theory.queries.values() for claim in query.properties[1:]]
    words = [word for claim in claims for word in within(claim.span) if word.kind in ("NAME", "INPUT_NAME")]
    assert len(words) > 10
    assert is_accepted(text, path)
    doubled = {word: text[: word.end] + text[word.end - 1 :] for word in words}
    assert [word.text for word, slip in doubled.items() if is_accepted(slip, path)] == []


ORDERS = "one status(O, _). initially status(o1, open). query q: do send(self, shop, [o2, third]) "


def test_a_value_that_one_denies_can_be_tested_for_its_denial(diagnose):
    assert diagnose(ORDERS + "always -status(o1, third).") == []


def test_one_denies_only_under_a_key_that_has_a_value_and_makes_nothing_true(expect):
    expect("warning", ORDERS + "always -▸status(o2, third).", "makes `status(o2, third)` true or false")
    expect("warning", ORDERS + "never ▸status(o1, third).", "makes `status(o1, third)` true (")


@pytest.mark.parametrize(
    ("used", "slip", "hint"),
    [
        ("support/facts.dylog", "tell refund_order(self, shop, _) if true.", "did you mean `refund`?"),
        ("support/facts.dylog", "told refunds(shop, self, _, _) if true.", "did you mean `refund_reply`?"),
        ("support/facts.dylog", "p is model_see(self, a, b).", "declare it"),
        ("arazzo/checkout.arazzo.yaml", "p is total_passes.", "define it"),
        ("arazzo/checkout.arazzo.yaml", "p is checkout_end.", "did you mean `checkout`?"),
        ("arazzo/checkout.arazzo.yaml", "p is ?$unsent = 1.", "declare it"),
    ],
)
def test_a_suggestion_names_only_what_may_be_written_there(used, slip, hint):
    program = "any_calls(shop)" if "support" in used else "checkout"
    with pytest.raises(DylogError) as error:
        planner.load(text=f'agent me. use "{(SPECS / used).as_posix()}". {slip} query q: do {program}.')
    assert error.value.diagnostics[0].hint.startswith(hint)
