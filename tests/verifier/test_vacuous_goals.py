"""A `goal` speaks of where runs end. Where none does, `holds` comes with a warning."""

import random

import pytest

import planner

SPEC = """
agent me.
message hello(From, To). message ship(From, To).
ship(shop, self) causes shipped.
poll is ship(shop, self) | after(5); poll.
chat is hello(self, shop); chat.
query q: do {} goal shipped.
"""
WARNING = "warning: no run can end, so any goal would hold"


def goal(program, *peers):
    roles = [planner.load(text=f"agent shop. message hello(From, To). message ship(From, To). {p}") for p in peers]
    return planner.verify(planner.load(text=SPEC.format(program)), peers=roles).properties[-1]


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_is_warned_of_just_if_it_cannot_end(seed):
    chance = random.Random(seed)
    ways = [chance.choice(["chat", "poll; chat", "poll; ?(not shipped)", "poll"]) for _ in range(2)]
    found = goal(f"(hello(self, ann); {ways[0]} | hello(self, bob); {ways[1]})")
    assert (found.verdict, found.reason) == ("holds", None if "poll" in ways else WARNING)


def test_so_is_one_whose_peer_never_lets_it_end():
    found = goal("hello(self, shop); poll", "query q: do hello(me, self).")
    assert (found.verdict, found.reason) == ("holds", WARNING)
    assert WARNING in repr(found)
    assert goal("poll", "query q: do ship(self, me).").reason != WARNING
