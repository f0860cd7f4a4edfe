import random

import pytest

from planner.language import load_text


@pytest.mark.parametrize("seed", range(10))
def test_a_list_of_type_names_is_not_taken_for_a_choice_in_silence(seed):
    rng = random.Random(seed)
    name, other = rng.sample(["text", "int", "bool", "string"], 2)
    meant_as_list = rng.choice([f"[{name}]", f"[[{name}]]", f"[{name}, {other}]", f"[item({name}, {other})]"])
    place = rng.choice(
        [
            "input items: {}. query q: do wants(self, shop, $items).",
            "query q: do wants(user, self, Items: {}).",
            "wants(self, A, _) expects wants(A, self, Items: fresh {}).",
            "look(Items) senses cart(Items: {}).",
        ]
    )
    for written, warns in ((meant_as_list, True), (f"[{name}, image]", False), (f'["{name}"]', False)):
        theory = load_text(f"agent me. message wants(From, To, Items). {place.format(written)}")
        assert any("no type of lists" in warning.message for warning in theory.warnings) == warns


@pytest.mark.parametrize(
    ("written", "meant"), [("[text]", "text"), ("[integer]", "int"), ("[number]", "decimal"), ("[text, int]", "any")]
)
def test_brackets_around_a_type_name_suggest_a_list_type(diagnose, expect, written, meant):
    rest = "query q: do send(self, shop, $items)."
    expect("warning", f"▸input items: {written}. {rest}", f"write `list of {meant}`")
    assert diagnose(f"input items: list of {meant}. {rest}") == []
