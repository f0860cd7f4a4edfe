"""Random systems that go through a list or a range of unknown length, against the same with each short one written out.

For more seeds: python -m tests.differential.systems.test_loops FIRST LAST
"""

import random
import sys
from collections import Counter
from itertools import product

import pytest

from planner.analysis.verify_roles import Search, verify_system
from tests.verifier.composition.composing import PATIENCE, roles_of

LISTS = [str(list(items)) for size in range(3) for items in product(range(2), repeat=size)]
LISTS += [str([n] * 4 + last) for n in range(2) for last in ([], [1 - n])]
INPUTS = {"list of 0..1": LISTS, "0..*": list(map(str, range(7)))}
CHANNELS = ["bounded(1)", "bounded(2)", "lossy, bounded(1)", "unordered, bounded(2)", "duplicating, bounded(1)"]
PROPERTIES = [
    "never B[b] deep",
    "sometimes B[b] deep",
    "goal B[b] closed",
    "always B[b] closed implies B[a] through",
    "before v(a, b, X): X <= 1",
    "before v(a, b, X): not B[b] deep",
]


def system(seed):
    """The text, with `$u` for the input, and the input's type."""
    draw = random.Random(seed)
    pick, is_list = draw.choice, draw.random() < 0.75
    items, value = ("$u", "X") if is_list else ("1..$u", pick(["X mod 2", "1"]))
    ask, answer = pick([("; ok(b, self)", "ok(self, a); ")] * 3 + [("", "")])
    step = pick([f"v(self, b, {value}){ask}"] * 3 + [f"put({value})"] * bool(ask))
    test = pick(["X = 1", "X = 0", "X > 1"] if is_list else ["X mod 2 = 0", "X != 3", "X > 4"])
    body = pick([step, step, f"if {test} then {step} end", f"if {test} then {step} else note end"])
    body = pick([body] * 5 + [f"{body}; if {test} then spin end", f"({body} | note)", f"for Y in [0, 1] do {body} end"])
    loop = pick([f"for X in {items} do {body} end"] * 2 + ["walk($u)"] * is_list)
    program = [loop] * 5 + [f"{loop}; {loop}", f"while not through do {loop}; (finish | note) end"]
    program += [f"if {pick(['1 in $u', 'not 0 in $u', '$u = [_, _, 1 | _]'])} then {loop} end"] * 2 * is_list
    last = pick(["note", "note", "?false", "bye(a, self)", "spin"])
    served = f"v(a, self, X); if N = 3 then mark; {last} end; {answer}"
    served += pick(["serve(N + 1)", "serve(N + 1)", "if X = 1 then serve(3) else serve(0) end"])
    text = f"""system drawn: terminates {" ".join(draw.sample(PROPERTIES, 3))}.
        {pick(["", f"channel _ to _: {pick(CHANNELS)}."] if ask else [f"channel _ to _: {pick(CHANNELS)}."])}
        message v(From, To, X). message ok(From, To). message bye(From, To).
        local note. spin is note; spin.
        agent a. INPUT finish causes through.
            put(V) is v(self, b, V); (ok(b, self) | after(1); put(V)).
            walk([]) is skip. walk([X | Rest]) is {body}; walk(Rest).
            query q: do {pick(program)}; {pick(["finish; bye(self, b)", "bye(self, b); finish"])} terminates.
        agent b. mark causes deep. bye(a, self) causes closed.
            serve(M) is ?N = M mod 4; ({served} | bye(a, self){pick(["", "; serve(N)"])}{pick(["", " | rest"])}).
            query q: do serve(0) terminates."""
    return text, "list of 0..1" if is_list else "0..*"


def answers(text, seconds):
    return [(each.text, each.verdict) for each in verify_system(roles_of(text), Search(seconds)).properties]


def compare(seed, seconds=PATIENCE):
    """The verdicts for the unknown input, which no short input contradicts. A run that is shown has been replayed."""
    text, kind = system(seed)
    found = answers(text.replace("INPUT", f"input u: {kind}."), seconds)
    short = [answers(text.replace("INPUT", "").replace("$u", value), seconds) for value in INPUTS[kind]]
    for n, (claim, verdict) in enumerate(found):
        seen = {each[n][1] for each in short if len(each) == len(found)}
        shown, otherwise = ("holds", "fails") if claim.startswith("sometimes") else ("fails", "holds")
        assert not (verdict == otherwise and shown in seen), f"seed {seed}: `{claim}` {verdict} in\n{text}"
    return [verdict for _, verdict in found]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_loop_of_any_length_agrees_with_the_short_ones(seed):
    assert set(compare(seed)) == {"holds", "fails"}


if __name__ == "__main__":
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            tally.update(verdicts := compare(number, 6))
            print(number, dict(Counter(verdicts)), flush=True)
        except AssertionError as error:
            tally["DISAGREE"] += 1
            print(error, flush=True)
    print(dict(tally))
