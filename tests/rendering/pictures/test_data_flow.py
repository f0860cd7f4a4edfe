"""The data-flow diagram never shows less than a party can learn."""

import planner
from planner.analysis.views.data_flow import data_flow
from planner.rendering.pictures.data_flow_graph import data_flow_diagram

SHOP = "agent me. input card: text. message say(From, To, What). message quote(From, To, Price). "


def arrows(text, timeout=60):
    spec = planner.load(text=SHOP + text)
    diagram = data_flow_diagram("q", data_flow(spec, spec.query(), timeout))
    ends = [(diagram.boxes[arrow.source], diagram.boxes[arrow.target]) for arrow in diagram.arrows if arrow.source]
    return {party.caption.lines[0]: set(note.caption.lines) for note, party in ends}


def test_it_shows_an_echo_and_a_value_that_is_passed_on():
    program = "say(self, shop, $card); quote(shop, self, P: int); say(self, bank, P + 1); say(self, pal, hi)"
    assert arrows(f"query q: do {program}; say(self, shop, P).") == {
        "shop": {"$card"},
        "bank": {"$card", "Price of quote"},
        "pal": {"none of them"},
        "anyone else": {"none of them"},
    }


def test_a_party_that_only_a_run_names_is_anyone():
    found = arrows("query q: do quote(shop, self, P: int); say(Who, self, hi); say(self, Who, [P, $card]).")
    assert {"$card", "Price of quote"} <= found["anyone"]


def test_parties_past_the_limit_are_anyone_else():
    found = arrows("query q: do for I in 1..12 do say(self, shop(I), hi) end; say(self, last, $card).")
    assert (len(found), found["anyone else"]) == (13, {"$card"})


def test_a_long_list_is_not_cut():
    names = [f"$a_long_name_{n}" for n in range(20)]
    inputs = "".join([f"input {name[1:]}: text. " for name in names])
    assert arrows(f"{inputs}query q: do say(self, bank, [{', '.join(names)}]).")["bank"] == set(names)


def test_what_is_undecided_is_shown():
    found = arrows("query q: do quote(shop, self, P: int); say(self, bank, [P, $card]).", timeout=1e-9)
    assert {"$card (unknown)", "Price of quote (unknown)"} <= found.get("bank", found.get("anyone"))


def test_it_shows_a_sender_and_a_field_that_are_passed_on():
    found = arrows("query q: do quote(Who, self, R: {sum: int, id: text}); say(self, a, R.sum); say(self, b, Who).")
    assert ("Price of quote" in found["a"], "sender of quote" in found["b"]) == (True, True)


def test_what_a_reaction_may_send_is_shown():
    found = arrows("on quote(_, self, P) do say(self, spy, [P, $card]). query q: do say(self, bank, hi).")
    assert {"$card (unknown)", "Price of quote (unknown)"} <= found["anyone else"]
