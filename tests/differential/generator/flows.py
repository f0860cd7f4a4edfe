"""Seeded random systems that pass values and secrets from role to role, and ask in many ways where these have gone."""

import random
from typing import NamedTuple

COMMON = """
input z: [4].
message m(From, To, X). message n(From, To, X). message k(From, To). message ask(From, To, X) names X.
m(_, self, X) causes got(X). n(_, self, X) causes last(X). one last(_).
local keep(_), hash(_), hint(_), mutter, infer, flag.
keep(X) causes kept(X). hash(_) senses digest(H: [5]). flag causes lit.
hint(F) causes B[spy] F. mutter may cause B[spy] ill. infer causes ill.
table(_, 6). other(spy). other(a). other(b). other(c).
"""
SECRETS = ("secret ill, pin(_). initially ill, pin(3).", "secret ill. initially ill, pin(3), U[_] pin(_).")
INPUTS = {"a": "input x: [1, 2]. input w: [ill, ok].", "b": "input y: {f: [3], g: [8]}.", "c": ""}
OWN = {"a": ["$x", "$x", "$w", "ill", "-ill", "pin(3)", "B[spy] ill"], "b": ["$y", "$y.f", "$y.g"], "c": ["ill"]}
ASKED = {"a": ["$x", "$x", "$w", "$z"], "b": ["$y.f", "$y", "$z"], "c": ["$z"]}


class RandomFlows(NamedTuple):
    """The `testers` have a step that tests origins. It decides nothing, so the data goes the same way without it."""

    head: str
    roles: dict
    testers: set

    def text(self, order=None):
        return "\n".join([self.head, *[f"agent {name}. {self.roles[name]}" for name in order or self.roles]])


class _Role:
    def __init__(self, name):
        self.name, self.steps, self.held, self.statements, self.claims = name, [], [], [INPUTS[name]], []


def flows(seed):
    rng = random.Random(seed)
    roles = {name: _Role(name) for name in "abc"[: rng.choice([2, 3, 3])]}
    keepers = ["a", "b"] if rng.random() < 0.2 else ["a"]
    for name in keepers:
        roles[name].statements.append(SECRETS[name == "a" and rng.random() < 0.2])
    teller = roles["a"]
    for k in range(rng.randint(2, 4)):
        hearer = rng.choice([role for role in roles.values() if role is not teller])
        _pass(rng, teller, hearer, k, keepers)
        for role in [role for role in (teller, hearer) if rng.random() < 0.35]:
            _give_away(rng, role, f"{k}{role.name}", keepers)
        teller = hearer if rng.random() < 0.7 else rng.choice(list(roles.values()))
    testers = {name for name, role in roles.items() if rng.random() < 0.12 and _test_origins(rng, role)}
    of_all = [claim for k in range(rng.randint(1, 2)) for claim in _claim(rng, roles, keepers, k)]
    channels = f"channel _ to _: {rng.choice(['lossy', 'unordered'])}." if rng.random() < 0.15 else ""
    texts = {
        name: f"{' '.join(role.statements)} query q: do {'; '.join(role.steps) or 'skip'} {' '.join(role.claims)}."
        for name, role in roles.items()
    }
    return RandomFlows(f"system s: {' '.join(of_all)}. {channels} {COMMON}", texts, testers)


def _value(rng, role, k, keepers):
    """Something to send. It may first go through a belief, a look-up, a sensing action or a secret."""
    held = role.held and rng.random() < 0.75
    value = rng.choice(role.held[-2:] if held else [*OWN[role.name], "$z", "0"])
    ways = [
        f"keep({value}); ?kept(V{k})",
        f"?table({value}, V{k})",
        f"hash({value}); ?digest(V{k})",
        f"?V{k} in [{value}, 0]",
        *[f"?pin(V{k})"] * 2 * (role.name in keepers),
        *[f"if got(G{k}) then keep(G{k}) else keep(0) end; ?kept(V{k})"] * bool(role.held),
    ]
    if rng.random() < 0.6:
        return value
    role.steps.append(rng.choice(ways))
    return f"V{k}"


def _pass(rng, teller, hearer, k, keepers):
    value, name = _value(rng, teller, k, keepers), rng.choice(["m", "m", "m", "n", "ask"])
    wrap = rng.choice(["{}", "{}", "{}", "box({})", "[{}]", "{{f: {}}}", "pin({})"])
    sent = f"{name}(self, {hearer.name}, {wrap.format(value)})"
    teller.steps.append(rng.choice([sent, sent, sent, f"({sent} | {name}(self, {hearer.name}, {wrap.format(0)}))"]))
    sender = rng.choice([teller.name, teller.name, f"Who{k}"])
    hearer.steps.append(f"{name}({sender}, self, {rng.choice([wrap, wrap, '{}']).format(f'R{k}')})")
    hearer.held.append(f"R{k}")
    if rng.random() < 0.2:
        hearer.statements.append(f"{name}(_, self, F{k}) gives fresh F{k}.")


def _give_away(rng, role, k, keepers):
    draw = rng.random()
    if draw < 0.65:
        role.steps.append(f"m(self, spy, {_value(rng, role, k, keepers)})")
    elif draw < 0.85:
        role.steps.append(rng.choice(["hint(ill)", "hint(pin(3))", "hint(-ill)", "mutter", "infer"]))
    else:
        role.steps.append(f"m(self, clerk, {_value(rng, role, k, keepers)}); m(clerk, self, E{k}: [9])")
        role.held.append(f"E{k}")


def _test_origins(rng, role):
    role.statements.append("seen :- learns(spy, $z).")
    statement, step = rng.choice(
        [
            ("", "if learns(spy, $z) then skip end"),
            ("", "if seen then skip end"),
            ("", "?T = seen; if T then skip end"),
            ("initially todo(T) if T in [seen].", "?todo(T); if T then skip end"),
            ("which(seen) is skip.", "which(T); if T then skip end"),
            ("either(T) :- T or true.", "?either(seen)"),
            ("flag causes noted if seen.", "flag"),
            ("", "?count {other(A), learns(A, $z)} >= 0"),
        ]
    )
    role.statements.append(statement)
    role.steps.append(step)
    return True


def _claim(rng, roles, keepers, k):
    """It is the role's own, or else is returned for the system."""
    role = rng.choice([roles["a"], *roles.values()])
    is_own, by_rule = rng.random() < 0.45, rng.random() < 0.4
    prefix = "" if is_own or by_rule else f"B[{role.name}] "
    agent = rng.choice(["spy", "spy", "spy", *[name for name in roles if name != role.name]])
    sender = rng.choice([name for name in roles if name != role.name or prefix])
    holds = rng.choice([f"{prefix}got(V)", f"{prefix}got(V)", f"{prefix}last(V)", f"{prefix}done(m(_, _, V))"])
    secret = rng.choice(["ill", "pin(_)"])
    condition = rng.choice(
        [
            *[f"learns({agent}, {rng.choice(ASKED[role.name])})"] * 2,
            f"learns(W, {rng.choice(ASKED[role.name])}), W != {rng.choice(list(roles))}",
            f"count {{other(W), learns(W, {rng.choice(ASKED[role.name])})}} >= 2",
            f"{holds}, learns({agent}, V)",
            f"{holds}, came_from({sender}, V)",
            f"{holds}, came_from(W, V), W != {sender}",
            *[f"learns({agent}, {secret})", f"learns(W, {secret}), W != b", f"F in [ill], learns({agent}, F)"]
            * (role.name in keepers),
        ]
    )
    if by_rule:
        role.statements.append(f"leak{k} :- {condition}.")
        prefix = "" if is_own else f"B[{role.name}] "
        condition = rng.choice([f"{prefix}leak{k}", f"L in [leak{k}], {prefix}L"])
    forms = ["never {}", "never {}", "sometimes {}", "goal {}", "goal not ({})", "never not ({0}), {1}done(m(_, _, _))"]
    forms += ["before m(_, _, _): not ({})"] * (not is_own)
    claim = rng.choice(forms).format(condition, "" if is_own else f"B[{role.name}] ")
    role.claims += [claim] * is_own
    return [claim] * (not is_own)
