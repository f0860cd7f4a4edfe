"""Finite specs in the style of a planning problem: one loop over actions with parameters, some of them uncertain."""

import random

THINGS = ["a", "b"]


class Worlds:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *items):
        return self.random.choice(items)

    def some(self, make, *counts):
        return ", ".join(make() for _ in range(self.pick(*counts)))

    def fluent(self, names):
        thing = self.pick(*names, *names, *THINGS)
        return self.pick(f"up({thing})", f"up({thing})", f"wet({thing})", "lit", "open")

    def test(self, names=()):
        return self.pick("", "", "", "not ", "not ", "-") + self.fluent(names)

    def laws(self, name):
        names = self.pick(["X"], ["X"], [])
        head = f"{name}(X)" if names else name
        tests = ["thing(X)"] * len(names) + [self.test(names) for _ in range(self.pick(0, 1, 1, 2))]
        yield f"{head} possible if {', '.join(tests) or 'true'}."
        changed = list(dict.fromkeys(self.fluent(names) for _ in range(self.pick(1, 2, 2))))
        if self.random.random() < 0.3:
            yield f"{head} senses {self.pick(changed.pop(), 'heads | tails', 'level(N: 1..2)')}."
        for fluent in changed:
            condition = self.pick("", "", "", f" if {self.test(names)}")
            yield f"{head} {self.pick(*['causes'] * 9, 'may cause')} {self.pick('', '', '-')}{fluent}{condition}."
        self.steps.append(f"{name}(_)" if names else name)

    def spec(self):
        self.steps = []
        lines = ["agent me.", " ".join(f"thing({thing})." for thing in THINGS)]
        lines += [f"initially {self.pick('', '-', '-')}{fluent}." for fluent in ("up(a)", "wet(b)", "lit", "open")]
        lines += [law for name in ("pull", "push", "turn", "rub")[: self.pick(3, 4)] for law in self.laws(name)]
        if self.random.random() < 0.3:
            lines += ["message ring(From, To, Thing).", f"ring(_, self, X) causes {self.fluent(['X'])}."]
            self.steps.append(self.pick("ring(ann, self, X: [a, b])", "(ring(ann, self, X: [a, b]) | after(5))"))
        body = " | ".join(self.steps)
        loop = self.pick(f"skip | ({body}); go", f"({body}); go | skip", f"while {self.test()} do {body} end")
        first = self.pick("", "", f"({self.steps[0]} | {self.steps[1]} | skip); ")
        properties = [f"goal {self.some(self.test, 1, 2)}", f"never {self.some(self.test, 2, 3)}"]
        properties += [self.pick("terminates", f"sometimes {self.some(self.test, 1, 2)}", f"goal {self.test()}")]
        query = [f"query main: do {first}go", *[f"    {text}" for text in dict.fromkeys(properties)]]
        return "\n".join([*lines, f"go is {loop}.", *query]) + ".\n"
