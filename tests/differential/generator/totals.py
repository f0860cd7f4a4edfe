"""Specs with `count`, `sum`, `one` and `before`.

Two in three have a few rounds, so that brute force meets every state and can confirm `holds`. The others go on for any
number, where it can only refute a wrong proof.
"""

import random


class Totals:
    def __init__(self, seed):
        self.random, self.rounds = random.Random(seed), (None, 2, 3)[seed % 3]

    def pick(self, *items):
        return self.random.choice(items)

    def solutions(self, key):
        """A condition that binds N."""
        return self.pick(
            *[f"done(pay(self, db, {key}, N))"] * 3,
            *[f"has({key}, N)"] * 2,
            f"level({key}, N)",
            f"done(ask(ann, self, {key}, N))",
            f"done(pay(self, db, {key}, N)), N > 1",
            f"done(pay(self, db, {key}, N)) or done(ask(ann, self, {key}, N))",
            f"done(pay(self, db, {key}, N)) or done(pay(self, db, 1, N))",
            f"done(pay(self, db, {key}, N)), {self.pick('', 'not ')}open(N)",
            f"done(pay(self, db, {key}, N)), done(ask(ann, self, _, N))",
            f"has({key}, N), {self.pick('', 'not ')}open(N)",
            f"has({key}, N) or level({key}, N)",
            f"has({key}, N), level(N, _)",
            f"paid({key}, N)",
            f"done(pay(self, db, {key}, X)), N in [X, 1, 1]",
        )

    def total(self, key):
        solutions = self.solutions(self.pick(key, key, "_"))
        return self.pick(f"count {{{solutions}}}", f"sum {{{self.pick('N', 'N', 'N - 2', 'N * 0.5')} : {solutions}}}")

    def test(self, key="K"):
        """Mostly about a total that the spec has elsewhere too, so that one test may imply another."""
        left, right = (self.pick(*self.shared, self.total("K")).replace("K", key) for _ in range(2))
        bound = self.pick("0", "1", "2", "3", "$most", right)
        return f"{left} {self.pick('<=', '<=', '<', '>=', '=', '!=')} {bound}"

    def effect(self):
        return self.pick(
            "causes has(K, V)",
            "causes has(K, V) if not has(K, _)",
            "causes -has(K, W) if has(K, W)",
            "causes -has(J, V) if has(J, V)",
            "causes has(K, 1), has(K, 2)",
            "may cause -has(K, V)",
            "causes open(K)",
            "causes -open(V)",
            f"causes open(K) if {self.test()}",
        )

    def handler(self):
        step = self.pick("pay(self, db, K, V)", "pay(self, db, K, V); put(K, V)", "set(K, V)", "put(K, V)")
        return self.pick(
            *[f"if {self.test()} then {step} end"] * 3,
            f"if {self.test()} then {step} else {self.pick('put(K, V)', 'set(V, K)', 'pay(self, db, K, 1)')} end",
            f"({step} | skip)",
            f"({step} | pay(self, db, K, 1); pay(self, db, K, 1))",
        )

    def property(self):
        return self.pick(
            f"always {self.test('_')}",
            f"goal {self.test('1')}",
            f"sometimes not {self.test('2')}",
            f"always done(pay(self, db, K, _)) implies {self.test()}",
            f"never has(K, _), not {self.test()}",
            f"before pay(self, db, K, _): {self.test()}",
            f"before put(K, V): {self.pick('not has(K, V)', 'not level(K, V)', 'done(pay(self, db, K, V))')}",
            self.pick("never level(K, 1), level(K, 2)", "never -level(1, 2)", "always count {level(1, _)} <= 1"),
        )

    def spec(self):
        self.shared = [self.total("K")] * 3 + [self.total("K")]
        served = f"ask(ann, self, K: 1..2, V: 1..2); {self.handler()}"
        rounds = "; ".join(["serve"] * self.rounds) if self.rounds else "serve; go | bye(ann, self)"
        lines = [
            "agent me. input most: 1..2." if self.rounds != 3 else "agent me. input most: 2..2.",
            "message ask(From, To, K, V). message pay(From, To, K, V). message bye(From, To).",
            "local put(_, _), set(_, _), never_done(_). one level(K, _).",
            "never_done(K) causes open(K), has(K, 1). set(K, V) causes level(K, V).",
            self.pick("", "", "initially has(1, 2), level(2, 1)."),
            "paid(K, V) :- done(pay(self, db, K, V)).",
            f"put(K, V) {self.effect()}.",
            self.pick("", "pay(self, db, K, V) causes level(K, V).", f"ask(ann, self, K, V) {self.effect()}."),
            f"serve is {served}.",
            f"go is {rounds}.",
            "query main: do go",
            *dict.fromkeys(f"    {self.property()}" for _ in range(3)),
        ]
        return "\n".join(filter(None, lines)) + ".\n"
