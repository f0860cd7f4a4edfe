"""Masks pass from member to member by origin."""

import json
import random
from pathlib import Path

import pytest

from planner.agents.society.journal import SocietyJournal
from planner.model.diagnostics import DylogError
from planner.runtime.journal.entries import Noted
from tests.agents.societies import story, write

TALK = "message give(From, To, X). message pass(From, To, X). local keep(_)."


@pytest.mark.parametrize("seed", range(6))
def test_what_a_receiver_derives_is_masked_and_its_own_equal_constant_is_not(call, seed):
    chance = random.Random(seed)
    pin, shift = chance.randrange(3, 99), chance.randrange(1000, 9000)
    steps = f"keep({pin}); keep(X + {shift}); pass(self, c, [X])"
    receiver = f"on give(a, self, X: int) do {steps}." if seed % 2 else f"query q: do give(a, self, X: int); {steps}."
    write(
        a=f"{TALK} input pin: int. query q: do give(self, b, $pin).",
        b=TALK + receiver,
        c=f"{TALK} query q: do pass(b, self, L); keep(L).",
    )
    told = story(call, options=["--input", f"pin={pin}", "--seed", str(seed), *["--http"] * (seed > 3)])
    assert told.trace == [
        "give(a, b, $pin)",
        f"keep({pin})",
        "keep(<from $pin>)",
        "pass(b, c, [$pin])",
        "keep([$pin])",
    ]


def test_a_remark_is_masked_by_origin(call):
    write(
        me="use alpha. input pin: 0..9. when true once do request(self, shop, pay($pin)).",
        shop="use alpha. abducible take(_, _, _). comply(_, pay(P)) <- Q = P * 1111, take(P, Q, 7).",
    )
    assert "% shop decides take($pin, <from $pin>, 7)" in call("society", ".", "--input", "pin=7").out


def test_what_the_receiver_keeps_secret_is_masked_where_its_sender_first_has_it(call):
    write(
        issuer=f"{TALK} mint(T) senses made(T: text). query q: do mint(T); give(self, client, T); keep(5).",
        client=f"{TALK} query q: do give(issuer, self, T: text); keep(T) never done(give(_, self, T)), learns(_, T).",
    )
    Path("world.py").write_text('def mint(): return "TOKEN"\ndef keep(value): pass\n')
    told = story(call, options=["--actions", "world.py", "--journal", "j.db"])
    assert sorted(told.trace) == [
        "give(issuer, client, <secret>)",
        "keep(5)",
        "keep(<secret>)",
        "mint(<secret>) -> made(<secret>)",
    ]
    assert "TOKEN" not in call("history", told.record["conversation"], "--journal", "j.db").out
    Path("log.json").write_text(json.dumps(told.record))
    assert call("conforms", "client.dylog", "log.json", "--strict").status == 0


def test_a_capsule_s_remark_masks_what_it_was_told(call):
    Path("inside.py").write_text("def ping(): return 1\n")
    write(
        me="use negotiation. input order: int. query q: do begin(self, box, [job($order)]).",
        box='capsule(python("inside.py")). method(ping, int, "ping").',
    )
    assert "% box rolls back [job($order)], which me" in call("society", ".", "--input", "order=12", "--no-journal").out


@pytest.mark.parametrize(
    ("before", "now", "is_same"),
    [
        ('give(a, b, "T")', "give(a, b, <secret>)", True),
        ("keep($pin, 8)", "keep(7, <from $pin>)", True),
        ('give(a, c, "T")', "give(a, b, <secret>)", False),
        ("keep(7)", "keep(8)", False),
    ],
)
def test_a_journal_that_was_masked_otherwise_is_still_taken_up(before, now, is_same):
    journal = SocietyJournal(None, [(0, Noted("line", text=before)), (0, Noted("line", text="end"))])
    if is_same:
        journal.check_line(now)
        now = "another end"
    with pytest.raises(DylogError, match=f"now has `{now.split('(')[0]}"):
        journal.check_line(now)


def test_the_keys_of_a_map_are_withheld_where_no_spec_names_them(call):
    write(
        a=f"{TALK} input pins: {{bank: int}}. query q: do give(self, b, $pins).",
        b=f"{TALK} query q: do give(a, self, X); keep(X).",
    )
    told = story(call, options=["--input", 'pins={"bank": 1, "zz": 2}'])
    assert told.trace == ['give(a, b, {bank: $pins.bank, "…": …})', 'keep({bank: $pins.bank, "…": …})']


def test_the_fields_of_a_list_s_items_are_named_and_the_keys_of_a_map_are_not(call):
    kind = "list of {sku: text, qty: int, tags: map of int}"
    steps = "keep(I.sku); keep(I.qty + 1); keep(I); if I.tags[K] = V then keep(K); keep(V) end"
    write(
        a=f"{TALK} input cart: {kind}. query q: do give(self, b, $cart); for I in $cart do pass(self, b, I.sku) end.",
        b=f"{TALK} query q: do give(a, self, L: {kind}); for I in L do pass(a, self, _); {steps} end.",
    )
    trace = story(call, options=["--input", 'cart=[{"sku": "zq", "qty": 77, "tags": {"xyzzy": 55}}]']).trace
    assert trace[1:5] == [
        "pass(a, b, <from $cart[].sku>)",
        "keep(<from $cart[].sku>)",
        "keep(<from $cart[].qty>)",
        "keep(<from $cart>)",
    ]
    assert len(trace) == 7
    assert not any(value in line for line in trace for value in ("zq", "77", "78", "xyzzy", "55"))
