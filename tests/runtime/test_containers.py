"""Lists, maps and joins in a real run: in Python, on the wire, in plan files and in the journal."""

import pytest

import planner
from tests.runtime.samples import plan_file

SPEC = """agent me.
type line = {sku: text, n: 1..9}.
input prices: map of decimal.
message ask(From, To). message cart(From, To, Lines: list of line). message total(From, To, Names).
local keep(_, _).
query q: do ask(self, shop); cart(shop, self, Lines); go(Lines, []).
go([], Names) is total(self, shop, Names).
go([L | Rest], Names) is
    if L.sku starts_with "gift_", $prices[L.sku] != null then keep("sku:" ++ L.sku, $prices[L.sku]) end;
    go(Rest, Names).
"""


@pytest.mark.slow
def test_thousands_of_items_pass_the_wire_and_the_journal(call, stub):
    skus = [f"{'gift_' * (n % 1000 == 7)}{n}" for n in range(1200)]
    lines = [{"{}": {"sku": sku, "n": 1}} for sku in skus]
    shop, kept = (
        stub(lambda envelope: {"messages": [{"performative": "cart", "content": [lines]}][: 2 - len(shop.acts)]}),
        [],
    )
    result = planner.run(
        planner.Plan.read(plan_file(SPEC)),
        inputs={"prices": dict.fromkeys(skus[:1100], 31337)},
        actions={"keep": lambda *values: kept.append(values)},
        peers={"shop": shop.url},
    )
    assert (result.status, kept) == ("completed", [("sku:gift_7", 31337), ("sku:gift_1007", 31337)])
    history = call("history", result.conversation).out
    assert "sku:gift_1007" in history and "31337" not in history


def test_a_cached_step_tells_texts_apart_by_their_prefix_and_as_keys():
    text = """agent me. local read, put(_). read senses got(T: text). table({a: 1, b: 2}).
        query q: do for I in 1..4 do read; ?got(T); ?table(P); (?T starts_with "x"; put(0) | put(P[T])); forget end.
        local forget. forget causes -got(T) if got(T)."""
    texts, kept = iter(["xa", "ya", "a", "b"]), []
    actions = {"read": lambda: next(texts), "put": kept.append, "forget": lambda: None}
    planner.run(planner.plan(planner.load(text=text)), actions=actions, journal=False)
    assert kept == [0, None, 1, 2]


def test_the_keys_of_a_received_map_may_echo_what_its_sender_was_told():
    text = """agent me. input card: text. local look(_), put(_). look(_) senses got(H: map of int).
        query q: do look($card); ?got(H); if H[K] = 1 then put(K) end."""
    actions = {"look": lambda card: {card: 1}, "put": lambda key: None}
    result = planner.run(planner.plan(planner.load(text=text)), inputs={"card": "4111"}, actions=actions, journal=False)
    assert result.status == "completed" and "put(<from $card>)" in str(result.trace)
