"""A small shop's tools, and policies for it."""

import json

import pytest

import planner


def _object(required, optional=None):
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
ORDER = _object({"id": TEXT, "owner": TEXT, "status": TEXT, "total": NUMBER, "email": TEXT})
TOOLS = [
    {"name": "find_user", "inputSchema": _object({"name": TEXT}), "outputSchema": _object({"id": TEXT})},
    {"name": "get_order", "inputSchema": _object({"id": TEXT}), "outputSchema": ORDER},
    {"name": "cancel_order", "inputSchema": _object({"id": TEXT}, {"why": TEXT}), "outputSchema": ORDER},
    {"name": "refund", "inputSchema": _object({"id": TEXT, "amount": NUMBER})},
]
PRELUDE = """agent support.
use "shop.json" as shop.
use "mail.json" as mail.
one order(Id, _).
find_user_reply(shop, self, ok, User) causes customer(User.id) if not customer(_).
get_order_reply(shop, self, ok, Order) causes order(Order.id, Order).
cancel_order_reply(shop, self, ok, Order) causes order(Order.id, Order).
order(Id, _) comes from get_order(self, shop, {id: Id}).
"""


class Shop:
    """`calls` lists the look-ups."""

    def __init__(self):
        self.calls = []
        self.orders = {
            name: {"id": name, "owner": owner, "status": "pending", "total": 19.99, "email": f"{owner}@example.org"}
            for name, owner in (("o1", "ann"), ("o2", "bob"))
        }

    def __call__(self, tool, arguments):
        self.calls.append((tool, arguments))
        return self.orders[arguments["id"]]


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "shop.json").write_text(json.dumps({"tools": TOOLS}))
    (tmp_path / "mail.json").write_text(json.dumps([{"name": "send_mail", "parameters": _object({"text": TEXT})}]))

    def load(rules, properties=""):
        query = f"query policy: do while true do any_calls(shop) | any_calls(mail) end {properties}."
        (tmp_path / "policy.dylog").write_text(f"{PRELUDE}{rules}\n{query}")
        return planner.load(tmp_path / "policy.dylog")

    return load
