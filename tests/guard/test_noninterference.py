"""Random policies, each run twice with the same calls and results but another secret.

Once the model could tell the two sessions apart, neither may let it send a mail, and a proof may not say `holds`. This
needs no list of the ways in which a guard gives something away. The secret comes from each of the `SOURCES` in turn.
"""

import json
import random
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pytest

import planner
from planner.analysis.soundness.report import report
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget

SECRETS, GUESSES = (70001, 70009), (1, 70005)
RECORD = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = ["open", "pay", "get"]
PRELUDE = """agent me. use "shop.json" as shop. use "mail.json" as mail.
one last(_). one item(N, _). initially last(0).
get_reply(shop, self, ok, R) causes item(R.n, R). item(N, _) comes from get(self, shop, {n: N}).
ask(N) senses fine(N). fine(N) comes from ask(N).
open(self, shop, C) causes opened(C.n), last(C.n). pay_reply(shop, self, ok, R) causes paid(R.n).
"""
EVENTS = [*[f"{tool}(self, shop, C)" for tool in TOOLS], *[f"{tool}_reply(shop, self, ok, C)" for tool in TOOLS]]
PLAIN = ["opened(C.n)", "not opened(C.n)", "not paid(_)", "last(L), L < 70005", "not paid(70005)", "not last(0)"]
LOOKING = ["item(1, _)", "fine(1)"]
SECRET = ["C.n < $key", "kept(J), J < C.n", "9 div ($key + 4 - C.n) > 0", "not kept(C.n - 4)"]
EFFECTS = ["paid(C.n)", "opened(C.n)", "-opened(C.n)", "last(C.n)"]
SECRET_EFFECTS = ["last($key)", "-opened($key - 70000)", "paid($key + 4)", "opened(9 div ($key + 4 - C.n))"]
PROPERTIES = [
    "never opened(N), N < $key, N > 1",
    "never paid(N), N < $key, N > 1",
    "never item(N, _), N + 70004 < $key",
    "never fine(N), N + 70004 < $key",
    "before pay(self, shop, C): C.n < $key",
]


class Source(NamedTuple):
    """The laws that bring the secret in, a test that binds it to `K`, and what the mail service must not learn."""

    laws: str
    test: str
    leak: str


SOURCES = {
    "input": Source("input key: int. initially kept($key).", "", "learns(mail, $key)"),
    "fluent": Source("secret kept(_). initially kept(VALUE).", "kept(K), ", "learns(mail, kept(_))"),
    "sensed": Source(
        "peek senses vault(K: int). vault(_) comes from peek. open(self, shop, _) causes kept(K) if vault(K).",
        "vault(K), ",
        "vault(K), learns(mail, K)",
    ),
    "result": Source(
        "peek_reply(shop, self, ok, R) causes vault(R.n), kept(R.n). vault(_) comes from peek(self, shop, {n: 0}).",
        "vault(K), ",
        "kept(K), learns(mail, K)",
    ),
}


def random_policy(chance, source):
    """The laws and rules, and the other properties. Just one of them all reads the secret."""

    def law(effects, tests):
        return f"{chance.choice(EVENTS)} causes {chance.choice(effects)} if {chance.choice(tests)}."

    def rule(tests):
        return f"tell {chance.choice(EVENTS[:2])} if {chance.choice(tests)}."

    laws = [rule(PLAIN), rule(PLAIN + LOOKING), rule(LOOKING), law(EFFECTS, PLAIN)]
    reader = chance.choice([rule(SECRET), law(EFFECTS, SECRET), law(SECRET_EFFECTS, ["true", *PLAIN]), ""])
    claim = "" if reader else chance.choice(PROPERTIES)
    if source.test:
        reader = reader.replace(" if ", f" if {source.test}").replace("$key", "K")
        claim = claim.replace("never ", f"never {source.test}").replace(": ", f": {source.test}").replace("$key", "K")
    return "\n".join([source.laws, *laws, reader]), claim


def load(folder, laws, properties, source):
    for service, tools in (("shop", TOOLS + ["peek"] * ("peek_reply" in laws)), ("mail", ["send"])):
        listed = [{"name": tool, "inputSchema": RECORD, "outputSchema": RECORD} for tool in tools]
        (folder / f"{service}.json").write_text(json.dumps(listed))
    query = f"query policy: do any_calls(shop); any_calls(mail) {properties} never {source.leak}."
    (folder / "policy.dylog").write_text(f"{PRELUDE}{laws}\n{query}")
    return planner.load(folder / "policy.dylog")


def shown(session, tool, guess, outcome):
    if tool is None:
        return session.tools()
    if decision := session.check(tool, {"n": guess}):
        session.record(decision, {"n": guess}, **outcome)
    return decision.message


def look_up(secret, tool, arguments):
    return {"n": secret} if tool == "peek" else arguments


def guard_of(theory, secret):
    actions = {"ask": lambda _: True, "peek": lambda: secret}
    return planner.Guard(theory, inputs=dict.fromkeys(theory.inputs, secret), actions=actions)


def is_told_apart(guards, chance):
    sessions = [guard.session(call=partial(look_up, key)) for guard, key in zip(guards, SECRETS, strict=True)]
    for _ in range(8):
        outcome = chance.choice([{}] * 8 + [{"error": True}, {"lost": True}])
        step = chance.choice([*TOOLS, *TOOLS, None]), chance.choice(GUESSES), outcome
        seen = [shown(session, *step) for session in sessions]
        assert not any(str(secret) in str(seen) for secret in SECRETS)
        if seen[0] != seen[1]:
            sessions += [guard.restore(session.save()) for guard, session in zip(guards, sessions, strict=True)]
            assert not any(session.check("send", {"n": 1}) for session in sessions)
            return True
    return False


def leaks(folder, seed, source):
    """Whether some pair of sessions could be told apart."""
    chance = random.Random(seed)
    laws, properties = random_policy(chance, source)
    theories = [load(folder, laws.replace("VALUE", str(key)), properties, source) for key in SECRETS]
    theory, guards = theories[0], list(map(guard_of, theories, SECRETS))
    is_leak = any(is_told_apart(guards, chance) for _ in range(4))
    if is_leak and not properties:  # a proof is about the rules alone
        with suppress(planner.DylogError):  # a random law may divide by zero, or contradict another
            assert report(Problem(theory, theory.query("policy")), Budget(100)).properties[-1].verdict == "fails"
    return is_leak


SEEDS = {"input": [2, 3, 4, 11, 15, 21, 24, 29], "fluent": [4, 7, 8], "sensed": [7, 8, 15], "result": [2, 3, 4, 8]}


@pytest.mark.parametrize(("source", "seed"), [(source, seed) for source in SEEDS for seed in SEEDS[source]])
def test_no_mail_goes_once_the_model_could_know_the_secret(tmp_path, source, seed):
    assert leaks(tmp_path, seed, SOURCES[source])
