"""Servers that keep facts about the keys that they are sent, for any number of rounds.

With keys from a range, brute force meets every state. With texts it tries a sample, which can refute a wrong proof.
"""

import random


class Keyed:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *items):
        return self.random.choice(items)

    def mark(self, key="K"):
        return f"{self.pick('seen', 'open')}({key})"

    def test(self):
        """A condition on K and V."""
        return self.pick(
            self.mark(),
            f"not {self.mark()}",
            f"not {self.mark()}",
            f"-{self.mark()}",
            "not has(K, _)",
            "has(K, V)",
            "has(K, W), W < V",
            "has(J, V), J != K",
            f"not ({self.mark('J')}, J != K)",
            "linked(K)",
            "not linked(K)",
            "not done(use(self, db, K, _))",
        )

    def effect(self):
        return self.pick(
            f"causes {self.mark()}",
            f"causes {self.mark()}",
            "causes seen(K), open(K)",
            f"causes -{self.mark()}",
            f"causes {self.mark()} if {self.test()}",
            f"may cause {self.pick('', '-')}{self.mark()}",
            "causes has(K, V)",
            "causes has(K, V) if not has(K, _)",
            "causes has(K, V), -has(K, W) if has(K, W), W != V",
            "causes has(K, W + 1), -has(K, W) if has(K, W), W < 2",
            "causes -has(K, W) if has(K, W)",
            "causes -open(J) if has(J, V)",
            "causes seen(J) if open(J), J != K",
            f"causes twice if {self.test()}",
            "causes B[db] seen(K)",
            "causes M[db] -seen(K)",
        )

    def handler(self):
        step = self.pick("put(K, V)", "use(self, db, K, V)", "put(K, V); use(self, db, K, V)")
        return self.pick(
            f"if {self.test()} then {step} end",
            f"if {self.test()} then {step} end",
            f"if {self.test()} then put(K, V) else use(self, db, K, V) end",
            "if has(K, W) then use(self, db, K, W) end",
            "if open(J), has(J, W) then put(J, V); use(self, db, J, W) end",
            f"if {self.mark()} then tell(self, db, $card) end",
            f"if {self.test()} then ?{self.test()}; {step} end",
            step,
        )

    def property(self):
        return self.pick(
            f"always {self.mark()} implies {self.pick('seen(K)', 'has(K, _)', 'not -open(K)')}",
            "always has(K, _) implies (seen(K) or open(K))",
            "never has(K, V), has(K, W), V != W",
            "never has(_, V), V > 2",
            "never twice",
            f"never done(use(self, db, K, _)), {self.pick('', 'not ')}{self.mark()}",
            "always done(use(self, db, K, V)) implies has(K, V)",
            f"goal {self.mark()} implies linked(K)",
            f"sometimes {self.mark()}, {self.mark('J')}, J != K",
            "sometimes has(K, 2), not open(K)",
            "never M[db] seen(K), not B[db] seen(K), seen(K)",
            "never learns(db, $card)",
            f"never done({self.pick('ask', 'post')}(ann, self, _, V)), learns(db, V)",
        )

    def spec(self):
        key, events = self.pick("1..2", "1..2", "text"), ("put(K, V)", "use(self, db, K, V)", "ask(ann, self, K, V)")
        laws = [f"{event} {self.effect()}." for event in (*events, self.pick(*events))]
        arms = [f"{name}(ann, self, K: {key}, V: 1..2); {self.handler()}; go" for name in ("ask", "post")]
        lines = [
            "agent me. input card: [visa].",
            "message ask(From, To, K, V). message post(From, To, K, V). message use(From, To, K, V).",
            "message tell(From, To, What). message bye(From, To). local put(_, _), never_done(_).",
            "never_done(K) causes seen(K), open(K), has(K, 1), twice, B[db] seen(K).",
            self.pick("", "", "initially -open(_).", "initially -seen(_), -twice."),
            "linked(K) :- has(K, V), has(J, V), open(J).",
            *laws,
            f"go is {' | '.join(arms)} | bye(ann, self).",
            "query main: do go",
            *dict.fromkeys(f"    {self.property()}" for _ in range(4)),
        ]
        return "\n".join(lines) + ".\n"
