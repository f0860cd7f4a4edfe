"""Changes to a spec's text that leave its meaning alone must leave its verdicts alone."""

import os
import random
import re
from functools import cache

import pytest

from planner.analysis.verify import verify
from planner.language import load_text
from planner.model.diagnostics import DylogError
from tests.differential import checks

SEEDS = range(1, 1 + int(os.environ.get("DYLOG_SEEDS", "6")))
NAMES = [
    "ann",
    "bob",
    "spy",
    "shop",
    "red",
    "blue",
    "none",
    "p",
    "q",
    "r",
    "card",
    "pin",
    "got",
    "tag",
    "ill",
    "level",
    "quote",
    "bid",
    "note",
    "box",
    "x",
    "n",
]


def renamed(text, chance):
    new = {name: f"{chance.choice(['z', 'aa', 'true_', 'é'])}{number}" for number, name in enumerate(NAMES)}
    text = re.sub(r'"[^"]*"|\b[a-z]\w*', lambda word: new.get(word[0], word[0]), text)
    return re.sub(r"\bV(\d+)", lambda variable: f"W{1000 - int(variable[1])}", text)


def commented(text, chance):
    words = ["true", "false", "red", "[]", "box(1)", "1, 2, 3", '"x"', "hides"]
    return "".join(f"{line} % {chance.choice(words)}\n" for line in text.splitlines())


def reordered(text, chance):
    statements, query = text.split("query main:")
    lines = statements.splitlines()
    return "\n".join([f"query main:{query}", *chance.sample(lines, len(lines))])


def with_lists(text, chance):
    def listed(match):
        numbers = list(range(int(match[2]), int(match[3]) + 1))
        return f"{match[1]}{chance.sample(numbers, len(numbers))}"

    return re.sub(r"(: (?:fresh )?)(\d)\.\.(\d)(?! [-+*]|\d)", listed, text)


@cache
def verdicts(text):
    try:
        theory = load_text(text)
        return [each.verdict for each in verify(theory, theory.query(), timeout=checks.TIMEOUT).properties]
    except DylogError:
        return None


@pytest.mark.slow
@pytest.mark.parametrize("check", [checks.verifier_against_brute_force, checks.hides_against_brute_force])
def test_no_verdict_changes(check):
    compared = 0
    for seed in SEEDS:
        text, chance = checks.spec_for(check, seed), random.Random(seed)
        for change in (renamed, commented, reordered, with_lists):
            changed = change(text, chance)
            assert verdicts(changed) == verdicts(text), (seed, change.__name__)
            compared += changed != text and verdicts(text) is not None
    assert compared > 2 * len(SEEDS)
