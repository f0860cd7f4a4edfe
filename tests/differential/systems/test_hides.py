"""`hides` in random systems, against the sets of traces of every interleaving, for every value of the inputs.

For more seeds: python -m tests.differential.systems.test_hides FIRST LAST
"""

import random
import sys
from collections import Counter
from itertools import permutations, product

import pytest

from planner.language import parse_condition
from planner.model.logic import terms as t
from tests.differential.systems.brute_force import Side, TooLarge, Walk
from tests.verifier.composition.composing import roles_of, verified

COMMON = "message m(From, To, V). roll senses rolled(N: 0..2). on causes lit. m(_, self, 1) causes lit."
KINDS = ["lossy", "unordered", "duplicating", "bounded(1)", "lossy, bounded(1)"]


def drawn(seed):
    """The secret `$n` of a steers a and, by a message, b. The observer is c, and b has an input of its own."""
    rng = random.Random(seed)

    def step(others):
        x, y = (f"m(self, {rng.choice(others)}, {rng.randrange(2)})" for _ in range(2))
        return rng.choice([x, x, x, "on", "skip", f"({x} | {y})", f"{x}; {y}", f"roll; if rolled(1) then {x} end"])

    def branch(tests, others):
        then, otherwise = step(others), step(others)
        otherwise = rng.choice([otherwise, then, f"on; {then}", f"({then} | {otherwise})"])
        return f"if {rng.choice(tests)} then {then} else {otherwise} end"

    first = rng.choice(["m(self, b, $n)", "m(self, b, $n)", "m(self, b, 0)", "m(c, self, _); m(self, b, $n)"])
    then = rng.choice([branch(["$n = 0", "$n < 2"], "bcc"), "skip"])
    a = f"{first}; {then}; {rng.choice(['serve', 'serve', 'skip'])}"
    b = f"m(a, self, X); {branch(['X = 1', 'X > $n', 'X != 2'], 'acc')}; serve"
    c = rng.choice(["serve", "serve", "(m(_, self, _) | after(1)); m(self, a, 1); serve", "m(b, self, _); serve"])
    c = f"m(self, a, 0); {c}" if first.startswith("m(c") else c
    excepted = rng.choice([None, None, None, "$n = 0", "lit"])
    kinds = {pair: rng.choice(KINDS) for pair in permutations("abc", 2) if rng.random() < 0.2}
    text = f"""system s. {COMMON} serve is m(_, self, _); serve | rest.
        {" ".join(f"channel {x} to {y}: {kind}." for (x, y), kind in kinds.items())}
        agent b. input n: 0..1. query q: do {b}.
        agent c. input n: 0..0. query q: do {c}.
        agent a. input n: 0..2. query q: do {a} hides $n from c {f"except {excepted}" * bool(excepted)}."""
    return text, {pair: (set(kind.split(", ")), 1 if "(1)" in kind else None) for pair, kind in kinds.items()}, excepted


class Observed(Walk):
    """`edges` has what c sees of each move, or None. A step leaves that in `told`, from where `explore` takes it."""

    def step(self, who, side, event):
        term = t.plain(event.term)
        is_seen = str(self.names[who]) == "c" or (event.kind == "send" and str(term.args[1]) == "c")
        return super().step(who, side, event)._replace(told=frozenset([(event.kind, term)] * is_seen))

    def explore(self, excepted):
        self.first = (
            tuple(self.arrive(n, Side(None), m.start().point) for n, m in enumerate(self.machines)),
            frozenset(),
        )
        self.edges, self.ends, todo = {self.first: []}, {}, [self.first]
        for sides, queues in todo:
            for who in range(3):
                for later, channels in list(self.moves(sides, dict(queues), who)):
                    state = tuple(side._replace(told=frozenset()) for side in later), channels
                    self.edges[sides, queues].append((next(iter(later[who].told), None), state))
                    if state not in self.edges:
                        self.edges[state] = []
                        todo.append(state)
            is_fine = not any(self.is_stuck(who, sides, queues) or sides[who].broken for who in range(3))
            if is_fine and not self.edges[sides, queues]:
                point, condition = self.points[sides[2].point][0], parse_condition(excepted or "true", self.names[2])
                self.ends[sides, queues] = bool(self.machines[2].holds(point, condition))
            if len(todo) > 1500:
                raise TooLarge
        return self

    def closure(self, states, through=lambda seen: seen is None):
        found = list(states)
        for state in found:
            found += {to for seen, to in self.edges[state] if through(seen)} - set(found)
        return frozenset(found)

    def after(self, states, letter):
        if letter == "end":
            return frozenset(states & self.ends.keys())
        return self.closure({to for state in states for seen, to in self.edges[state] if seen == letter})

    def answers(self, states):
        return {self.ends[state] for state in self.closure(states, lambda _: True) if state in self.ends}


def leaks(one, other, excepted):
    todo = [(one.closure([one.first]), other.closure([other.first]))]
    for ours, theirs in todo:
        for letter in {"end", *[seen for state in ours for seen, _ in one.edges[state] if seen]}:
            later = one.after(ours, letter), other.after(theirs, letter)
            if later[0] and not later[1] and (excepted != "lit" or one.answers(later[0]) & other.answers(theirs)):
                return True
            todo += [later] * (all(later) and later not in todo)
    return False


def compare(seed):
    text, channels, excepted = drawn(seed)
    roles, verdict = roles_of(text), verified(text).properties[-1]
    if excepted == "lit" and "some runs cannot end" in (verdict.reason or ""):
        return "passed over"
    try:
        walks = {
            (y, x): Observed(roles, (y, 0, x), channels, ()).explore(excepted) for y, x in product((0, 1), range(3))
        }
    except TooLarge:
        return "passed over"
    pairs = [
        (p, q) for p, q in permutations(walks, 2) if p[0] == q[0] and not (excepted == "$n = 0" and 0 in (p[1], q[1]))
    ]
    expected = "fails" if any(leaks(walks[p], walks[q], excepted) for p, q in pairs) else "holds"
    assert verdict.verdict == expected, f"{verdict.verdict} ({verdict.reason}), and not {expected}, in\n{text}"
    return expected


@pytest.mark.slow
def test_hides_agrees_with_the_traces_of_every_interleaving():
    tally = Counter(map(compare, range(10)))
    assert min(tally["holds"], tally["fails"]) >= 2


if __name__ == "__main__":
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            tally[compare(number)] += 1
        except AssertionError as error:
            tally["DISAGREE"] += 1
            print(number, error, flush=True)
    print(dict(tally))
