"""A bound of the executor either never bites where a proof says `holds`, or the report names it."""

import random
from functools import partial

import pytest

import planner
from planner.analysis import verify_roles
from planner.model import message_limits
from planner.model.logic import terms as t
from planner.runtime.wire.term_json import Malformed, checked
from planner.verifier.composition.check import Composition
from tests.agents.societies import story, write
from tests.runtime.conftest import call, private_state  # noqa: F401
from tests.verifier.composition.composing import compose

ACTS = "message item(From, To, N). message start(From, To)."


def assumed(report):
    return " ".join([assumption.message for assumption in report.assumptions])


def burst(count):
    return {
        "me": f"query q: do start(self, shop); after(5); for I in 1..{count} do item(shop, self, ok) end.",
        "shop": f"query q: do start(me, self); for I in 1..{count} do item(self, me, ok) end.",
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_society_loses_no_message_of_a_burst(call, seed):  # noqa: F811
    count = random.Random(seed).randrange(257, 400)
    roles = burst(count)
    if seed % 2:
        roles["me"] += " on start(ann, self) do skip."
    write(**{name: ACTS + text for name, text in roles.items()})
    told = story(call, options=["--seed", str(seed), "--timeout", "300"])
    assert (told.status, told.dropped, len(told.of("item"))) == (0, [], count)


def test_what_never_finds_room_is_reported(call):  # noqa: F811
    write(me=ACTS + "query q: do start(self, shop); start(ann, self).", shop=ACTS + burst(260)["shop"])
    told = story(call, options=["--timeout", "300"])
    assert (told.status, told.dropped) == (4, [("item(shop, me, ok)", "me never read it")] * 260)


@pytest.mark.parametrize(("count", "is_listed"), [(5, False), (6, True)])
@pytest.mark.parametrize("first_states", [0, 10**9])
def test_the_bound_on_unread_messages_is_listed_where_it_can_be_passed(monkeypatch, count, is_listed, first_states):
    monkeypatch.setattr(message_limits, "UNREAD", 5)
    monkeypatch.setattr(verify_roles, "Composition", partial(Composition, first_states=first_states))
    report = compose(ACTS, **burst(count))
    assert (report.holds, "over 5 unread messages ahead of me" in assumed(report)) == (True, is_listed)


def test_a_loop_can_pass_it_only_on_the_channels_that_it_uses():
    report = compose(
        ACTS,
        me="take is item(shop, self, ok); take | start(shop, self). query q: do start(self, shop); take.",
        shop="give is item(self, me, ok); give | start(self, me). query q: do start(me, self); give.",
    )
    assert "over 256 unread messages ahead of me" in assumed(report)


@pytest.mark.parametrize("seed", range(3))
def test_a_reply_is_set_aside_however_many_time_outs_ago_it_was_due(call, seed):  # noqa: F811
    rounds = random.Random(seed).randrange(70, 120)
    waits = f"(item(shop, self, old) | after(1)); for I in 1..{rounds} do (item(ann, self, new) | after(1)) end"
    write(
        me=f"{ACTS} query q: do start(self, shop); {waits}; start(shop, self).",
        shop=f"{ACTS} query q: do start(me, self); after(500); item(self, me, old); start(self, me).",
    )
    told = story(call, options=["--timeout", "300"])
    assert (told.status, told.dropped) == (0, [("item(shop, me, old)", "me no longer waits for it")])


def test_a_message_that_no_dylog_peer_takes_is_listed():
    sender = f"query q: do item(self, shop, {[[0] * 101] * 100})."
    assert "`item` is taken even where it has over 10,000 parts" in assumed(
        planner.verify(planner.load(text=f"agent me. {ACTS} {sender}"))
    )
    assert "over 10,000 parts" in assumed(compose(ACTS, shop="query q: do item(me, self, L).", me=sender))


@pytest.mark.parametrize(
    ("kind", "value", "condition"),
    [
        ("decimal", "$x * 0.5", "30 places"),
        ("decimal", "$x * 0.5 div 0.01 * 0.01", None),
        ("int", f"0.{'0' * 29}1 * 0.5", "30 places"),
        ("time", "f([$x + 1 hour])", "years 1 to 9999"),
        ("decimal in 0..1", "2025-01-01T00:00:00Z + $x", "microseconds"),
        ("{at: time, sums: list of decimal}", "[$x, $x.at, 2025-01-01T00:00:00Z + 1 hour]", None),
        ("int", "[1 | $x]", "end in `[]`"),
        ("list of int", "[1 | $x]", None),
        ("int", "n" * 201, "200 characters"),
        ("int", f'"{"x" * 270_000}"', "256 KiB"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_value_that_the_wire_may_refuse_or_change_is_listed(kind, value, condition):
    sender = f"input x: {kind}. query q: do item(self, shop, {value})."
    report = compose(ACTS, me=sender, shop="query q: do item(me, self, _).")
    assert (report.holds, "whenever `item` is sent" in assumed(report)) == (True, bool(condition))
    assert not condition or condition in assumed(report)


def test_the_bounds_on_size_are_those_of_the_wire():
    chance, refused = random.Random(0), 0
    for _ in range(300):
        value = chance.choice([1, "text", t.TRUE, t.NIL, t.Struct("name")])
        for _ in range(chance.choice([1, 2, 30, 31, 32])):
            items = [value, *[0] * chance.choice([0] * 20 + [1, 197, 198, 199])]
            value = t.make_list(items) if chance.random() < 0.5 else t.Struct("f", tuple(items))
        message = t.Struct("item", (t.Struct("a"), t.Struct("b"), value, *[0] * chance.choice([0, 0, 0, 9_990])))
        try:
            checked(message)
        except Malformed:
            refused += 1
            assert message_limits.excess(message)
        else:
            assert not message_limits.excess(message)
    assert 50 < refused < 250
