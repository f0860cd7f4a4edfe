"""Corner cases: ranges that may be empty, parties that may be `self`, and errors that only some values meet."""

import random

LAWS = """
input n: 0..2. input who: [me, bob, cy]. input door: [front, back].
message m(From, To, V). message k(From, To, V). message ask(From, To, V).
local look(_). local probe(_, _). local work(_).
m(self, _, _) causes sent. m(_, self, V) causes got(V).
probe(N, V) senses size(V: 1..N).
secret front. cheap :- got(1).
next(V, V + 1). label(front). broken :- label(L), L > 0.
hear(V) is m(ann, self, V).
pair(1, V, V + 1) is skip. pair(_, _, _) is skip.
"""
SENSORS = ["look(front) senses bell.", "look(back) senses open | ajar.", "look(_) senses dark."]
OPTIONAL_LAWS = [
    "work(V) possible if V != 1.",
    "work(1) causes total(L + 1) if label(L).",
    "work(V) causes B[bob] F if V = 2, $n > 1, F = cheap.",
    "work(V) causes up if V = 1. work(_) causes -up if $n = 1.",
    "ask(self, To, _) expects k(To, self, V: 1..$n).",
    "ask(self, cy, V) expects k(cy, self, V + 1).",
    "told k(_, self, V) if V != 1.",
    "tell m(self, To, _) if To != cy.",
    "tell k(self, cy, 1) if broken.",
    "k(self, To, V) causes B[To] got(V).",
    "k(From, self, V) causes B[From] got(V), B[ann] B[From] got(1).",
    "m(self, To, _) may cause -got(1). m(self, To, V) causes B[bob] U[To] got(V).",
    "secret got(2). initially front.",
    "probe(_, _) causes -size(V) if size(V), V > $n.",
    "initially -got(_). initially got(9) if $n > 2.",
]
PROPERTIES = ["never got(V), learns(Who, V), Who != ann", "never learns($who, front)", "never B[$who] got(_)"]
PROPERTIES += ["never sent", "sometimes got(_)", "goal $n > 0", "goal $who != me", "never got(2), $n = 0, broken"]


def corner_spec(seed):
    rng = random.Random(seed)
    writer = _Writer(rng)
    program = writer.program(
        {"number": ["$n", "1", "2"], "agent": ["$who", "ann", "bob"], "any": ["$door"]}, rng.choice([2, 2, 3])
    )
    laws = [law for law in OPTIONAL_LAWS if rng.random() < 0.2]
    laws += rng.sample(SENSORS, 2)
    query = f"query q: do {program} {' '.join(rng.sample(PROPERTIES, rng.choice([0, 0, 1, 2])))}."
    return "\n".join(["agent me.", LAWS, *laws, *writer.clauses, query])


def corner_peer(seed):
    """A role for ann to play beside it. Bob and cy stay outside."""
    rng = random.Random(seed)
    steps = ["m(self, me, $n)", "m(self, me, $who)", "k(self, me, $who)", "k(self, me, 1)", "m(me, self, _)", "skip"]
    program = "; ".join([f"({' | '.join(rng.sample(steps, 2))})" for _ in range(3)])
    declared = "input n: 0..2. input who: [me, bob]. message m(From, To, V). message k(From, To, V)."
    return f"agent ann. {declared} query q: do {program}."


class _Writer:
    def __init__(self, rng):
        self.pick, self.clauses, self.count = rng.choice, [], 0

    def program(self, scope, length):
        scope = {sort: list(names) for sort, names in scope.items()}
        return "; ".join([self.part(scope, length) for _ in range(length)])

    def part(self, scope, length):
        kind = self.pick(["step"] * 5 + ["choice", "timed", "if", "if", "for", "loop"] * (length > 1))
        if kind == "step":
            return self.step(scope)
        if kind == "loop":
            self.count += 1
            name = f"haggle{self.count}"
            stop = self.pick(["", " | after(5)", " | k(self, ann, 0)"])
            self.clauses.append(f"{name}(Last) is m(ann, self, P: 1..Last - 1); if P > 1 then {name}(P) end{stop}.")
            return f"{name}({self.value(scope, 'number')} + {self.pick([0, 2])})"
        one, other = self.program(scope, length - 1), self.program(scope, 1)
        if kind == "for":
            self.count += 1
            items = self.pick([f"1..{self.value(scope, 'number')}", f"[{self.value(scope)}, 1]"])
            body = self.pick(["work({})", "look({})", "m(self, ann, {})"]).format(f"Item{self.count}")
            return f"for Item{self.count} in {items} do {body} end"
        if kind == "if":
            return f"if {self.condition(scope)} then {one} else {other} end"
        return f"({one} | {other if kind == 'choice' else 'after(' + self.value(scope, 'number') + ')'})"

    def value(self, scope, sort=None):
        names = scope[sort or self.pick(list(scope))]
        return self.pick([*names, names[-1], names[0]])

    def fresh(self, scope, sort):
        self.count += 1
        scope[sort].append(f"V{self.count}")
        return scope[sort][-1]

    def condition(self, scope):
        number, agent = self.value(scope, "number"), self.value(scope, "agent")
        tests = [f"{agent} != self", f"{number} > 0", f"{number} > 2", "cheap", f"{self.value(scope)} = front"]
        anything = self.value(scope)
        tests += [f"B[_] B[{agent}] got(1)", f"B[ann] B[{agent}] B[_] got(_)", f"U[{agent}] front", "got(-front)"]
        tests += [f"learns({agent}, {self.pick(['$door', 'front', 'got(_)'])})"]
        tests += [f"_ in 1..{number}", f"{anything} in 1..{number}", f"{anything} = [_ | _]", f"{anything} = -front"]
        tests += [f"B[{agent}] done(m(_, _, {anything}))", f"not got({anything})", f"topic({anything}) = front"]
        tests += [f"{number} * $n > 1", f"{number} mod ($n + 1) = 0", f"{number} mod 2 < $n"]
        return self.pick([*tests, f"{self.pick(tests)}, next($door, _)", f"B[{agent}] got({number})"])

    def step(self, scope):
        number, agent, anything = self.value(scope, "number"), self.value(scope, "agent"), self.value(scope)
        kind = self.pick(["", ": [me, bob]", ": [[], cy]"])
        name, sender = self.pick("mk"), self.pick([agent, "ann"])
        return self.pick(
            [
                lambda: f"{name}({sender}, self, {self.fresh(scope, 'number')}: 1..{number})",
                lambda: f"{name}({sender}, self, {self.fresh(scope, 'number')}: {number} - 1..1)",
                lambda: f"{name}({agent}, self, {anything})",
                lambda: f"{name}(ann, self, {self.fresh(scope, 'agent')}{kind})",
                lambda: f"{name}({self.fresh(scope, 'agent')}{self.pick(['', ': [me, bob]', ': [me]'])}, self, 1)",
                lambda: f"{name}({self.fresh(scope, 'agent')}: [{agent}, me], self, 1)",
                lambda: f"hear({self.fresh(scope, 'any')}{self.pick(['', '', ': [cheap, dear]'])})",
                lambda: f"{name}(ann, self, [{(twice := self.fresh(scope, 'number'))}: 0..{number}, {twice}: 1..2])",
                lambda: f"{self.pick(['m', 'k', 'ask'])}(self, {agent}, {anything})",
                lambda: f"{name}(ann, {self.pick(['$who', *scope['agent'][3:]])}, 1)",
                lambda: "look($door)",
                lambda: f"look({self.pick(['$door', anything])})",
                lambda: f"probe({number}, {self.fresh(scope, 'number')})",
                lambda: f"work({number})",
                lambda: f"pair({number}, {self.pick(['$door', '1'])}, 2)",
            ]
        )()
