"""Seeded random systems: a random composition with kinds of channel, servers that rest, and properties of the whole.

Each property comes with its meaning as a Python function, so the brute force needs nothing of the verifier to read it.
"""

import random
from itertools import permutations
from typing import NamedTuple

from tests.differential.generator import compositions

KINDS = ("unordered", "lossy", "duplicating", "selective", "bounded")
SECRET = 7  # the one value of `$s`. It is only ever copied, so whoever is sent a 7 has learnt it.
COMMON = """
message g(From, To, V).
enter causes inside. leave causes -inside.
m1(_, self, V) causes lit, got(V). m2(_, self, _) causes -lit. m2(self, _, _) causes lit. m0(self, _, _) causes -lit.
"""


class Claim(NamedTuple):
    """`holds` takes a function of a role and a belief, and the agents that have been sent the secret."""

    kind: str
    condition: str
    holds: object
    event: str | None = None  # for `before`: the name of a message

    @property
    def text(self):
        return f"before {self.event}(_, _, _): {self.condition}" if self.event else f"{self.kind} {self.condition}"


class RandomSystem(NamedTuple):
    text: str
    channels: dict  # for the names of a sender and a receiver: its words, and its bound or None
    claims: list


def system(seed, kind):
    """Some channel is of this kind, and now and then of others too."""
    rng = random.Random(f"{seed} {kind}")
    names = ["a", "b", "c"][: rng.choice([2, 3, 3])]
    steps, clauses = {name: [] for name in names}, {name: [] for name in names}
    for k in range(rng.randint(2, 3)):
        x, y = rng.sample(names, 2)
        z = rng.choice([name for name in names if name != y])
        for name, text in rng.choice([*compositions.EXCHANGES, burst, burst, gossip, gossip])(rng, x, y, z, k):
            (clauses if " is " in text else steps)[name].append(text)
    for name in names:
        steps[name].insert(rng.randint(0, len(steps[name])), "enter; leave")  # which only some orders show
        if rng.random() < 0.5:
            clauses[name].append(_server(rng, [other for other in names if other != name]))
            steps[name].append("serve")
    channels = {pair: _channel(rng, kind) for pair in permutations(names, 2) if rng.random() < 0.7}
    drawn = [_overlap(rng, names), *[_claim(rng, names) for _ in range(rng.randint(0, 2))]]
    claims = list({claim.text: claim for claim in drawn}.values())
    lines = [f"system s: {' '.join(claim.text for claim in claims)}.", compositions.COMMON, COMMON]
    for (x, y), (words, bound) in channels.items():
        lines.append(f"channel {x} to {y}: {', '.join([*sorted(words), *[f'bounded({bound})'] * bool(bound)])}.")
    for name in names:
        inputs = "input n: 0..1." + f" input s: [{SECRET}]." * (name == "a")
        program = "; ".join(f"({step})" for step in steps[name]).replace("$s", "$s" if name == "a" else "3") or "skip"
        own = {"a": "never heard(2)", "b": "goal heard(_) or lit"}.get(name, "")
        lines.append(f"agent {name}. {inputs} {' '.join(clauses[name])} query q: do {program} {own}.")
    return RandomSystem("\n".join(lines), channels, claims)


def _channel(rng, kind):
    words = {kind, *[other for other in KINDS if rng.random() < 0.2]}
    return words - {"bounded"}, rng.choice([1, 1, 2]) if "bounded" in words else None


def _server(rng, others):
    taken = [f"{name}({other}, self, _)" for name in ("m0", "m1", "m2", "g", "ask") for other in others]
    return f"serve is ({' | '.join(rng.sample(taken, rng.randint(len(taken) - 3, len(taken))))}); serve | rest."


def burst(rng, x, y, z, k):
    sent = [f"m{rng.randrange(3)}" for _ in range(rng.randint(2, 3))]
    taken = sent if rng.random() < 0.6 else rng.sample(sent, len(sent))
    return [
        (x, "; ".join(f"{name}(self, {y}, {n})" for n, name in enumerate(sent))),
        (y, "; ".join(f"{name}({x}, self, _)" for name in taken)),
    ]


def gossip(rng, x, y, z, k):
    onward = rng.choice([f"G{k}", f"G{k}", f"box(G{k})", "0"])
    return [(x, f"g(self, {y}, $s)"), (y, f"g({x}, self, G{k}); g(self, {z}, {onward})"), (z, f"g({y}, self, _)")]


def _atom(rng, names):
    role, belief = rng.choice(names), rng.choice(["lit", "lit", "-lit", "heard(1)", "heard(_)", "got(_)", "got(1)"])
    if rng.random() < 0.15 and role != "a":
        return f"learns({role}, $s)", lambda _, told: role in told
    if rng.random() < 0.35:
        return f"not B[{role}] {belief}", lambda believes, _: not believes(role, belief)
    return f"B[{role}] {belief}", lambda believes, _: believes(role, belief)


def _overlap(rng, names):
    x, y = rng.sample(names, 2)
    if rng.random() < 0.3:
        return Claim("before", f"not B[{x}] inside", lambda believes, _: not believes(x, "inside"), "m0")
    return Claim("never", f"B[{x}] inside, B[{y}] inside", lambda b, _: b(x, "inside") and b(y, "inside"))


def _claim(rng, names):
    (first, f), (second, g) = _atom(rng, names), _atom(rng, names)
    kind = rng.choice(["never", "never", "sometimes", "always", "goal", "before"])
    if kind in ("never", "sometimes"):
        return Claim(kind, f"{first}, {second}", lambda *state: f(*state) and g(*state))
    event = rng.choice(["m0", "m1", "m2"]) if kind == "before" else None
    return Claim(kind, f"{first} or {second}", lambda *state: f(*state) or g(*state), event)
