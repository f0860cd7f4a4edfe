"""A value that a property keeps secret is in no trace, however it comes and wherever it goes. Others still show."""

import random

import pytest

import planner

SECRET, PUBLIC = 918273, 4
COMMON = """agent me. message give(From, To, X). message tell(From, To, X). message show(From, To, X).
local fetch(_). local keep(_). local save(_). secret code(_). unused is tell(self, spy, 0)."""

# How the value X comes: laws, the program, what the other side picks, and a condition that binds X.
SOURCES = {
    "received": ("", "give(bank, self, X: fresh int)", [f"give(bank, me, {SECRET})"], "done(give(bank, self, X))"),
    "nested": (
        "",
        "give(bank, self, box([1, X: int]))",
        [f"give(bank, me, box([1, {SECRET}]))"],
        "done(give(_, self, box([_, X])))",
    ),
    "sensed": ("fetch(X) senses code(X: int).", "fetch(X)", [f"code({SECRET})"], "code(X)"),
    "through a call": (
        "ask(Y) is give(bank, self, Y: int). give(_, self, Y) causes code(Y).",
        "ask(X)",
        [f"give(bank, me, {SECRET})"],
        "code(X)",
    ),
    "stored later": (
        "save(Y) causes code(Y).",
        "give(bank, self, Z: int); keep(Z); ?X = Z; save(X)",
        [f"give(bank, me, {SECRET})"],
        "code(X)",
    ),
    "a first belief": (f"initially code({SECRET}).", "?code(X)", [], "code(X)"),
}
USES = [
    ("keep(X)", []),
    ("keep(X + 1)", []),
    ("keep([pair(X, a)])", []),
    ("for I in [X] do keep(I) end", []),
    ("tell(self, vault, X); show(vault, self, E: int); keep(E)", [f"show(vault, me, {SECRET + 2})"]),
]


def properties(source):
    binder = SOURCES[source][3]
    yield f"never {binder}, learns(spy, X)"
    yield f"always not ({binder}, learns(spy, X))"
    yield "never leaked"
    if binder == "code(X)":
        yield from ["never learns(spy, code(_))", "always U[spy] code(1)"]
    if source == "sensed":
        yield "hides code(_) from spy"


def spec(source, uses, prop):
    laws, program, replies, binder = SOURCES[source]
    steps = ["show(shop, self, P: int)", program, *[use for use, _ in uses], "tell(self, spy, P)"]
    text = f"{COMMON} {laws} leaked :- {binder}, learns(spy, X). query q: do {'; '.join(steps)} {prop}."
    return text, [f"show(shop, me, {PUBLIC})", *replies, *[reply for _, more in uses for reply in more]]


@pytest.mark.parametrize("seed", range(48))
def test_a_secret_is_masked_and_a_public_value_is_not(seed):
    chance, source = random.Random(seed), list(SOURCES)[seed % len(SOURCES)]
    prop = chance.choice(list(properties(source)))
    text, replies = spec(source, chance.sample(USES, 2), prop)
    result = planner.run(planner.plan(planner.load(text=text), timeout=300).plan, replies=replies)
    assert result, text
    assert str(SECRET)[:-1] not in str(result.trace), text
    assert "<secret>" in str(result.trace)
    assert result.trace[-1] == f"tell(me, spy, {PUBLIC})"


def run(program, prop, *replies, laws=""):
    plan = planner.plan(planner.load(text=f"{COMMON} {laws} query q: do {program} {prop}."), timeout=300).plan
    return planner.run(plan, replies=list(replies))


def test_an_equal_value_of_another_origin_is_not_masked():
    program = "give(bank, self, X: int); give(shop, self, Y: int); keep([X, Y, 1])"
    result = run(program, "hides give(bank, self, _) from spy", "give(bank, me, 1)", "give(shop, me, 1)")
    assert result.trace == ["give(bank, me, <secret>)", "give(shop, me, 1)", "keep([<secret>, 1, 1])"]


def test_what_a_property_wants_to_be_learnt_is_no_secret():
    prop = "goal done(give(bank, self, X)), learns(shop, X)"
    result = run("give(bank, self, X: int); tell(self, shop, X)", prop, "give(bank, me, 7)")
    assert result.trace == ["give(bank, me, 7)", "tell(me, shop, 7)"]


def test_a_message_that_is_not_taken_is_not_printed_either():
    result = run("give(bank, self, X: int)", "hides give(bank, self, _) from spy", f'give(bank, me, "{SECRET}")')
    assert result.status == "broken"
    assert str(SECRET) not in result.reason


def test_a_mark_does_not_make_a_condition_true():
    """The two values bear the same mark, and only one of them is told."""
    program = "give(bank, self, a(X: int)); give(bank, self, b(Y: int)); tell(self, shop, Y)"
    props = "never done(give(bank, self, a(X))), learns(_, X) never done(give(bank, self, b(Y))), learns(spy, Y)"
    result = run(program, props, "give(bank, me, a(1))", "give(bank, me, b(2))")
    assert (result.status, result.trace[-1]) == ("completed", "tell(me, shop, <secret>)")
    assert result.ask("done(give(bank, self, a(X)))") == [{"X": 1}]


def test_a_secret_that_an_agent_perceives_is_masked():
    rules = "swipe(C) causes code(C). on swipe(C) do keep(C). query q: do skip never learns(spy, code(_))."
    agent = planner.Agent(planner.load(text=f"{COMMON} {rules}"))
    agent.perceive(f"swipe({SECRET})")
    assert agent.run() == ["keep(<secret>)"]


def test_a_fresh_value_is_masked_if_it_may_echo_a_secret():
    program = """give(bank, self, X: int); show(vault, self, A: fresh int); tell(self, vault, X);
        show(vault, self, B: fresh int); show(shop, self, C: fresh int); peek(X); ?seen(D);
        tell(self, spy, [B, C, D])"""
    replies = ["give(bank, me, 77)", "show(vault, me, 1)", "show(vault, me, 77)", "show(shop, me, 3)", "seen(77)"]
    laws = "local peek(_). peek(_) senses seen(D: fresh int)."
    result = run(program, "never done(give(bank, self, X)), learns(spy, X)", *replies, laws=laws)
    assert result.status == "completed"
    assert "77" not in str(result.trace)
    assert result.trace[1] == "show(vault, me, 1)"
    assert result.trace[-1] == "tell(me, spy, [<secret>, 3, <secret>])"


@pytest.mark.parametrize(
    ("prop", "shown"),
    [
        ("never done(give(bank, self, X)), done(tell(self, spy, X))", "<secret>"),
        ("never done(tell(self, Who, [X])), done(give(bank, self, X)), Who != vault", "<secret>"),
        ("always done(give(bank, self, X)) implies not done(tell(self, spy, X))", "<secret>"),
        ("never code(X), done(tell(self, spy, X))", "<secret>"),
        ("never done(tell(self, spy, code(_)))", "<secret>"),
        ("never done(tell(self, spy, X))", "7"),
        ("never done(give(bank, self, X)), done(tell(self, vault, X)), X > 10", "7"),
        ("always done(tell(self, vault, X)) implies done(give(bank, self, X))", "7"),
        ("goal done(give(bank, self, X)), done(tell(self, vault, X))", "7"),
    ],
)
def test_what_a_message_may_never_hold_is_secret(prop, shown):
    program, laws = "give(bank, self, X: 1..9); tell(self, vault, X)", "give(_, self, X) causes code(X)."
    result = run(program, prop, "give(bank, me, 7)", laws=laws)
    assert result.trace == [f"give(bank, me, {shown})", f"tell(me, vault, {shown})"]


@pytest.mark.parametrize(
    ("kind", "value", "picked", "echo", "is_masked"),
    [
        ("int", 4821, "int", "4821", True),
        ("int", 7, "0..9", "7", True),
        ("int", 4821, "text", '"pin4821 is fine"', True),
        ("text", "4821", "int", "4821", True),
        ("text", "ab", "text", '"ab"', True),
        ("text", "Ulm", "any", 'at(["to Ulm"])', True),
        ("{pin: int}", {"pin": 123}, "{last: int}", "{last: 123}", True),
        ("[visa, amex]", planner.Name("visa"), "[visa, amex]", "visa", True),
        ("int", 4821, "int", "48210", False),
        ("int", 7, "text", '"row 7"', False),
        ("int", 200, "100..599", "200", False),
        ("bool", True, "bool", "true", False),
    ],
)
def test_a_short_input_that_a_fresh_value_echoes_is_masked(kind, value, picked, echo, is_masked):
    """The shop was told nothing, so its equal value is no copy."""
    program = f"tell(self, bank, $pin); give(bank, self, X: fresh {picked}); keep(X)"
    text = f"{COMMON} input pin: {kind}. query q: do {program}; give(shop, self, Y: fresh {picked})."
    replies = [f"give(bank, me, {echo})", f"give(shop, me, {echo})"]
    trace = planner.run(planner.plan(planner.load(text=text)), inputs={"pin": value}, replies=replies).trace
    assert ["<from $pin>" in line for line in trace[1:]] == [is_masked, is_masked, False]
    assert [echo in line for line in trace[1:]] == [not is_masked, not is_masked, True]
