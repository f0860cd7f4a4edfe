"""Seeded random compositions: a script of exchanges is dealt out to the parties, and then now and then spoilt."""

import random

COMMON = """
message m0(From, To, V). message m1(From, To, V). message m2(From, To, V). message ask(From, To, V).
roll(X) senses rolled(X: 0..2).
m0(_, self, V) causes heard(V).
"""
LAWS = [
    "ask(self, To, _) expects m2(To, self, V: 0..2).",
    "m1(self, To, V) causes B[To] heard(V).",
    "m0(self, To, V) causes B[To] heard(V).",
    "m1(From, self, _) causes U[From] heard(1).",
    "secret heard(2).",
]
PROPERTIES = "never heard(2) sometimes heard(1) goal heard(_) or $n = 0"


def composition(seed):
    rng = random.Random(seed)
    names = ["a", "b", "c"][: rng.choice([2, 3, 3])]
    steps, clauses = {name: [] for name in names}, {name: [] for name in names}
    for k in range(rng.randint(2, 4)):
        x, y = rng.sample(names, 2)
        z = rng.choice([name for name in names if name != y])
        for name, text in rng.choice(EXCHANGES)(rng, x, y, z, k):
            (clauses if " is " in text else steps)[name].append(text)
    for own in steps.values():
        _spoil(rng, own)
    return {
        name: " ".join([*clauses[name], *[law for law in LAWS if rng.random() < 0.15], "input n: 0..1."])
        + f" query q: do {'; '.join(f'({step})' for step in own) or 'skip'} {PROPERTIES * (name == 'a')}."
        for name, own in steps.items()
    }


def crowd(seed):
    """Three write to one, who hears them in any order, and keeps one of them in mind while it answers another."""
    rng = random.Random(seed)
    answer = rng.choice(["m1(self, {}, 0)"] * 5 + ["m2(self, {}, 0)", "skip"])
    hub = f"""
        take(Left, Kept, V) is ?Left > 0; (m2(_, self, 0); take(Left - 1, Kept, V) | m0(New, self, W: 0..2);
            if W {rng.choice(["<", "<=", ">"])} V then tell(Kept); take(Left - 1, New, W)
            else {answer.format("New")}; take(Left - 1, Kept, V) end).
        take(0, Kept, _) is tell(Kept).
        tell(Whom) is if Whom != nobody then m1(self, Whom, 0) end.
        query q: do take({rng.choice([3, 3, 3, 2, 4])}, nobody, 1) {PROPERTIES}."""
    bids = ["m0(self, a, $n); m1(a, self, 0)", "m0(self, a, 2); (m1(a, self, 0) | after(5))", "m2(self, a, 0)"]
    others = {name: f"query q: do {' | '.join(rng.sample(bids, rng.choice([1, 2])))}." for name in "bcd"}
    return {name: f"input n: 0..1. {text}" for name, text in ({"a": hub} | others).items()}


def _spoil(rng, steps):
    if len(steps) > 1 and rng.random() < 0.15:
        n = rng.randrange(len(steps) - 1)
        steps[n : n + 2] = rng.choice([steps[n + 1 : n + 2] + steps[n : n + 1], steps[n : n + 1]])


def _take(rng, kind, sender, k):
    sender = f"Anyone{k}" if rng.random() < 0.2 else sender
    return f"{kind}({sender}, self, V{k}: {rng.choice(['0..2'] * 7 + ['0..1'])})" + " | after(5)" * (
        rng.random() < 0.25
    )


def plain(rng, x, y, z, k):
    kind = f"m{rng.randrange(3)}"
    return [(x, f"{kind}(self, {y}, {rng.choice(['1', '2', '$n'])})"), (y, _take(rng, kind, x, k))]


def choice(rng, x, y, z, k):
    return [(x, f"m0(self, {y}, 1) | m1(self, {y}, $n)"), (y, f"m0({x}, self, 1) | {_take(rng, 'm1', x, k)}")]


def relay(rng, x, y, z, k):
    onward = f"if V{k} > {rng.randrange(2)} then m1(self, {z}, V{k} - 1) else m2(self, {z}, V{k}) end"
    return [
        (x, f"roll(X{k}); m0(self, {y}, X{k})"),
        (y, f"m0({x}, self, V{k}: 0..2); {onward}"),
        (z, f"m2({y}, self, W{k}: 0..2) | {_take(rng, 'm1', y, k)}"),
    ]


def gather(rng, x, y, z, k):
    either = f"m0(First{k}, self, V{k}: 0..2); m0(Second{k}, self, W{k}: 0..2); ?W{k} + {rng.choice([-1, 2])} >= V{k}"
    return [(x, f"m0(self, {y}, $n)"), (z, f"m0(self, {y}, 1)"), (y, either)]


def mixed(rng, x, y, z, k):
    other = f"m0({x}, self, 1) | m1(self, {x}, 1)" + f"; m0({x}, self, 1)" * (rng.random() < 0.5)
    return [(x, f"m0(self, {y}, 1) | m1({y}, self, 1)"), (y, other)]


def retry(rng, x, y, z, k):
    request, reply = f"ask(self, {y}, 0)", f"m2({y}, self, V{k}: 0..2)"
    serve = f"ask({x}, self, 0); m2(self, {x}, 1)"
    return [
        (x, f"{request}; ({reply} | after(5); {request}; ({reply} | after(5)))"),
        (y, f"{serve}; ({serve} | after(5))"),
    ]


def loop(rng, x, y, z, k):
    leave = f" | m2(self, {y}, 0)" * (rng.random() < 0.8)
    return [
        (x, f"ping{k} is roll(X); m1(self, {y}, X); m1({y}, self, X); ping{k}{leave}."),
        (y, f"pong{k} is m1({x}, self, V: 0..2); m1(self, {x}, V); pong{k} | m2({x}, self, 0)."),
        (x, f"ping{k}"),
        (y, f"pong{k}"),
    ]


EXCHANGES = [plain, plain, plain, choice, relay, gather, mixed, retry, loop]
