"""Each name in each property of the examples is misspelt in turn, and the spec must then be refused."""

import pytest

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
