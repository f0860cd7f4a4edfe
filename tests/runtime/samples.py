"""Small specs, and their plans."""

from functools import cache
from pathlib import Path

import planner
from planner.language import parse_term
from planner.model.logic.terms import Struct
from planner.runtime.core.step_cache.runner import CachingPlanRunner
from tests.paths import SPECS

PA = (SPECS / "cinema/pa.dylog").read_text("utf-8")
CINEMA = (SPECS / "cinema/click_ticket.dylog").read_text("utf-8")
CARD = "4111111111111111"

BOOKING = [
    "query_if(pa, click_ticket, available(akira))",
    "inform(click_ticket, pa, available(akira))",
    "inform(click_ticket, pa, cinema(odeon))",
    "query_if(click_ticket, pa, pay_by(credit_card))",
    "inform(pa, click_ticket, -pay_by(credit_card))",
    "inform(click_ticket, pa, pay_by(cash))",
    "inform(click_ticket, pa, booked(akira))",
]

MESSAGES = """
message ask(From, To, Item).     message quote(From, To, Price).    message sold_out(From, To).
message order(From, To, Proof).  message shipped(From, To).
message charge(From, To, Card, Amount).  message paid(From, To, Proof).
"""

BUYER = f"""agent buyer. input card: text. {MESSAGES}
local file_away(_).
query buy:
    do  ask(self, shop, tea);
        (   quote(shop, self, P: int); charge(self, psp, $card, P); paid(psp, self, Proof: fresh text);
            file_away(Proof); order(self, shop, Proof); shipped(shop, self)
        |   sold_out(shop, self))
    never learns(shop, $card).
"""

PURCHASE = [
    "ask(buyer, shop, tea)",
    "quote(shop, buyer, 12)",
    "charge(buyer, psp, $card, 12)",
    'paid(psp, buyer, "proof")',
    'file_away("proof")',
    'order(buyer, shop, "proof")',
    "shipped(shop, buyer)",
]

SHOP = f"""agent shop. {MESSAGES}
local pack(_).
query sell:
    do  ask(Who, self, tea); quote(self, Who, 12); order(Who, self, Proof: text); pack(Proof); shipped(self, Who).
"""

ASKER = f"""agent buyer. {MESSAGES}
query once: do ask(self, shop, tea); (quote(shop, self, P: int) | sold_out(shop, self)).
"""

NOTING = """agent me. input card: text. local note(_).
query q: do note($card)."""


def impatient(seconds):
    """Asks for tea and, hearing nothing, for coffee."""
    return f"""agent buyer. {MESSAGES}
    ask(self, shop, _) expects quote(shop, self, P: int).
    query twice:
        do  ask(self, shop, tea);
            (quote(shop, self, P: int) | after({seconds}); ask(self, shop, coffee); quote(shop, self, Q: int)).
    """


@cache
def planned(text):
    planning = planner.plan(planner.load(text=text), "click_ticket" if text is PA else None, timeout=300)
    assert planning.plan, planning.reason
    return planning.plan


def plan_file(text, name="plan.json"):
    planned(text).save(name)
    return name


def role_of(text, **inputs):
    return CachingPlanRunner(planned(text), inputs)


def term(text):
    return parse_term(text, Struct("self"))


def write(name, text):
    Path(name).write_text(text, "utf-8")
    return name
