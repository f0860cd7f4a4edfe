"""The clock and the records for the two policies here. `$TAU` names the folder with tau-bench's databases.

Each `fetch_…` gives a record as the database has it when a conversation begins, or None if there is none.
"""

import gzip
import json
import os
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any


@cache
def _database(domain: str) -> Any:
    with gzip.open(Path(os.environ["TAU"], f"{domain}-db.json.gz")) as file:
        return json.load(file, parse_float=Decimal)


def now() -> datetime:
    return datetime(2024, 5, 15, 15, tzinfo=UTC)  # no time in the databases has an offset, so all are read as UTC


def is_error(tool: str, result: object) -> bool:
    return isinstance(result, str) and result.startswith("Error")


def fetch_shopper(user_id: str) -> object:
    return _database("retail")["users"].get(user_id)


def fetch_order(order_id: str) -> object:
    return _database("retail")["orders"].get(order_id)


def fetch_variant(product_id: str, item_id: str) -> object:
    return _database("retail")["products"].get(product_id, {}).get("variants", {}).get(item_id)


def fetch_traveller(user_id: str) -> object:
    return _database("airline")["users"].get(user_id)


def fetch_reservation(reservation_id: str) -> object:
    return _database("airline")["reservations"].get(reservation_id)


def fetch_flight(number: str, date: str) -> object:
    flight = _database("airline")["flights"].get(number)
    day = flight and flight["dates"].get(date)
    return day and {"origin": flight["origin"], "destination": flight["destination"], "status": day["status"]}
