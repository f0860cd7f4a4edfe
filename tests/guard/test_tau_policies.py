"""Each rule of the policies in benchmarks/tau, on a small database of our own."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import cache

import pytest

import planner
from tests.paths import ROOT

METHODS = {
    "credit_card_1": {"source": "credit_card"},
    "credit_card_2": {"source": "credit_card"},
    "certificate_1": {"source": "certificate"},
    "gift_card_1": {"source": "gift_card", "balance": Decimal("0.3")},
}
USERS = {
    "ann": {"orders": ["open", "sent"], "payment_methods": METHODS, "membership": "silver", "reservations": ["late"]},
    "bob": {"orders": ["foreign"], "payment_methods": {}, "membership": "regular", "reservations": []},
}
PRICES = {"red": "10", "blue": "10.3", "gold": "10.31"}
STATUSES = {"05-14": "landed", "05-15": "delayed", "05-20": "available", "05-21": "available"}


def payment(amount, method="credit_card_1", kind="payment"):
    return {"transaction_type": kind, "amount": Decimal(amount), "payment_method_id": method}


def order(name, *more, status=None):
    return {
        "order_id": name,
        "user_id": "bob" if name == "foreign" else "ann",
        "status": status or ("delivered" if name == "sent" else "pending"),
        "items": [{"item_id": "red", "product_id": "cup", "price": 10}],
        "payment_history": [payment(10), *more],
    }


def legs(date, number="AB"):
    return [{"flight_number": number, "date": date, "origin": number[0], "destination": number[1]}]


def reservation(name, cabin=None):
    return {
        "reservation_id": name,
        "user_id": "ann",
        "destination": "B",
        "cabin": cabin or ("basic_economy" if name == "basic" else "economy"),
        "insurance": "no",
        "created_at": "2024-05-14T15:00:00" if name == "new" else "2024-05-14T14:59:59",
        "total_baggages": 1,
        "passengers": [{}],
        "flights": legs({"flown": "05-14", "late": "05-15"}.get(name, "05-20")),
    }


FUNCTIONS = {
    "now": lambda: datetime(2024, 5, 15, 15, tzinfo=UTC),
    "fetch_shopper": USERS.get,
    "fetch_traveller": USERS.get,
    "fetch_order": order,
    "fetch_variant": lambda _, item: {"available": True, "price": Decimal(PRICES[item])} if item in PRICES else None,
    "fetch_reservation": reservation,
    "fetch_flight": lambda number, date: legs(date, number)[0] | {"status": STATUSES[date]},
}


@cache
def guard(name):
    return planner.Guard(ROOT / f"benchmarks/tau/{name}.dylog", actions=FUNCTIONS, observe=True)


def assert_verdict(name, before, tool, arguments, words):
    session = guard(name).session()
    for earlier, given, result in before:
        session.record(session.check(earlier, given), result)
    decision = session.check(tool, arguments)
    assert decision.verdict == ("denied" if words else "allowed")
    assert not words or words in decision.rules[0]


def swap(old, new, method="gift_card_1"):
    return "exchange_delivered_order_items", given_back(old, method)[1] | {"new_item_ids": new}


def given_back(items, method):
    return "return_delivered_order_items", {"order_id": "sent", "item_ids": items, "payment_method_id": method}


def cancel(name, reason="no longer needed"):
    return "cancel_pending_order", {"order_id": name, "reason": reason}


def pay(method):
    return "modify_pending_order_payment", {"order_id": "open", "payment_method_id": method}


KNOWN = [("find_user_id_by_email", {"email": ""}, "ann")]
READ = [*KNOWN, *[("get_order_details", {"order_id": name}, order(name)) for name in ("open", "sent")]]
CREDITED = [*READ, (*cancel("open"), order("open", payment("0.01", "gift_card_1", "refund"), status="cancelled"))]
CHARGED = [*READ, (*pay("gift_card_1"), order("open", payment("0.01", "gift_card_1")))]


@pytest.mark.parametrize(
    ("before", "call", "words"),
    [
        ([], ("get_order_details", {"order_id": "open"}), "First identify"),
        (KNOWN, ("get_order_details", {"order_id": "foreign"}), "Serve only"),
        (KNOWN, ("get_user_details", {"user_id": "bob"}), "Serve only"),
        (KNOWN, ("get_user_details", {"user_id": "nobody"}), None),
        (KNOWN, cancel("open"), "Read an order"),
        (READ, cancel("open"), None),
        (READ, cancel("sent"), "only a pending order"),
        (CREDITED, cancel("open"), "only a pending order"),
        (READ, cancel("open", "too dear"), "The reason"),
        (READ, given_back(["red"], "gift_card_1"), None),
        (READ, given_back(["red", "red"], "credit_card_1"), "Name only items"),
        (READ, given_back(["red"], "credit_card_2"), "Refund to"),
        (READ, swap(["red"], ["red"]), "must differ"),
        (READ, swap(["red"], ["green"]), "one available variant"),
        (READ, swap(["red"], []), "one available variant"),
        (READ, swap(["red"], ["blue"], "credit_card_9"), "from the profile"),
        (READ, swap(["red"], ["blue"]), None),
        (READ, swap(["red"], ["gold"]), "A gift card"),
        (CREDITED, swap(["red"], ["gold"]), None),
        (CHARGED, swap(["red"], ["blue"]), "A gift card"),
        (READ, pay("credit_card_1"), "must differ"),
        (READ, pay("credit_card_2"), None),
        (READ, pay("gift_card_1"), "A gift card"),
    ],
)
def test_retail(before, call, words):
    assert_verdict("retail", before, *call, words)


PERSON = {"first_name": "Ann", "last_name": "Lee", "dob": "1990-01-01"}


def book(methods=("credit_card_1",), **changes):
    trip = {"user_id": "ann", "origin": "A", "destination": "B", "flight_type": "one_way", "cabin": "economy"}
    trip |= {"flights": legs("05-20"), "passengers": [PERSON], "total_baggages": 3, "nonfree_baggages": 1}
    paid = [{"payment_id": method, "amount": 1} for method in methods]
    return "book_reservation", trip | {"insurance": "no", "payment_methods": paid} | changes


def change(name, flights, cabin="economy", method="credit_card_1"):
    arguments = {"reservation_id": name, "cabin": cabin, "flights": flights, "payment_id": method}
    return "update_reservation_flights", arguments


def bags(total, paid):
    arguments = {"reservation_id": "plain", "total_baggages": total, "nonfree_baggages": paid, "payment_id": ""}
    return "update_reservation_baggages", arguments


def drop(name):
    return "cancel_reservation", {"reservation_id": name}


def compensate(amount):
    return "send_certificate", {"user_id": "ann", "amount": amount}


UPGRADE = change("basic", legs("05-20"), "business")
SENT = [(*compensate(50), "Certificate certificate_22 added to user ann with amount 50.")]
REPLANNED = [(*change("late", legs("05-20")), reservation("late"))]


@pytest.mark.parametrize(
    ("before", "call", "words"),
    [
        ([], drop("flown"), "has begun"),
        ([], drop("new"), None),
        ([], drop("basic"), "Cancel only"),
        ([], UPGRADE, None),
        ([(*UPGRADE, reservation("basic", "business"))], drop("basic"), None),
        ([], change("basic", legs("05-21"), "business"), "basic economy"),
        ([], change("plain", legs("05-21")), None),
        ([], change("plain", legs("05-21", "AC")), "must keep"),
        ([], change("plain", legs("05-15")), "are available"),
        ([], change("plain", legs("05-21"), method="certificate_1"), "with a certificate"),
        ([], book(), None),
        ([], book(flights=legs("05-15")), "are available"),
        (SENT, book(["certificate_22"]), None),
        (SENT, book(["certificate_2"]), "profile"),
        ([], book(["credit_card_1", "credit_card_2"]), "at most one"),
        ([], book(passengers=[PERSON] * 6, nonfree_baggages=0), "five"),
        ([], ("update_reservation_passengers", {"reservation_id": "plain", "passengers": []}), "number of passengers"),
        ([], bags(0, 0), "not removed"),
        ([], bags(2, 0), None),
        ([], bags(3, 0), "Charge for exactly"),
        ([], compensate(50), "Compensate only"),
        (REPLANNED, compensate(50), None),
        (REPLANNED, compensate(100), "Compensate only"),
    ],
)
def test_airline(before, call, words):
    assert_verdict("airline", before, *call, words)
