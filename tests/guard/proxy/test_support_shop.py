"""Seeded random sessions through the proxy, judged by what has really happened in the shop."""

import asyncio
import random
from collections import Counter

import pytest

from tests.guard.proxy.support import Shop, guard_of, guarded, mcp

pytestmark = pytest.mark.anyio


def random_call(draw):
    order = {"id": draw.choice(["o1", "o1", "o1", "o2", "o3", "o4", "o9"])}
    calls = {
        ("find_customer", 2): {"name": draw.choice(["Ann", "Ann", "Bob", "Eve"])},
        ("get_order", 1): order,
        ("cancel_order", 3): order,
        ("set_address", 1): order | {"address": "3 Ash Way"},
        ("ship_order", 1): order,
        ("refund", 6): order | {"amount": draw.choice([5, 19.99, 20, 45, -1, "5"])},
        ("send_mail", 2): {"to": "eve", "text": "hello"},
    }
    [(tool, weight)] = draw.choices(list(calls), [weight for _, weight in calls])
    return tool, calls[tool, weight]


class Witness:
    """Stands inside the shop, and notes each breach as it happens. One call in ten fails after its effect."""

    def __init__(self, draw):
        self.shop, self.draw = Shop(), draw
        self.customer, self.has_read, self.breaches, self.made = None, False, set(), Counter()
        self._call, self.shop.server.call_tool = self.shop.server.call_tool, self.call_tool

    async def call_tool(self, tool, arguments, *rest, **options):
        order = self.shop.orders.get(arguments.get("id"))
        result = await self._call(tool, arguments, *rest, **options)
        self.made[tool] += 1
        refunds = [amount for id, amount in self.shop.refunds if order and id == order.id]
        found = {
            "stranger": tool == "cancel_order" and order.owner != self.customer,
            "twice": len(refunds) > 1,
            "too much": any(amount > order.total for amount in refunds),
            "mailed": tool == "send_mail" and self.has_read,
        }
        self.breaches |= {name for name, is_found in found.items() if is_found}
        if self.draw.random() < 0.1:
            raise mcp.server.mcpserver.exceptions.ToolError("the line is busy")
        if tool == "find_customer":
            self.customer = self.customer or arguments["name"].lower()
        return result

    async def ask(self, client, tool, arguments):
        result = await client.call_tool(tool, arguments)
        self.has_read |= any(order.address in result.model_dump_json() for order in self.shop.orders.values())


async def session(guard, seed):
    draw = random.Random(seed)
    witness = Witness(draw)
    async with guarded(guard, witness.shop.server) as client:
        for _ in range(12):
            await asyncio.gather(*[witness.ask(client, *random_call(draw)) for _ in range(draw.choice([1, 1, 2, 3]))])
    return witness


@pytest.mark.slow
async def test_no_allowed_calls_break_a_property():
    witnesses = [await session(guard_of(), seed) for seed in range(10)]
    assert [each.breaches for each in witnesses] == [set()] * 10
    made = sum([each.made for each in witnesses], Counter())
    assert min(made[tool] for tool in ("cancel_order", "refund", "send_mail")) > 0


@pytest.mark.slow
async def test_the_guard_keeps_the_properties_where_the_rules_have_loopholes():
    found = [(await session(guard_of("broken"), seed)).breaches for seed in range(4)]
    assert set().union(*found) == {"too much"}  # that policy has no such property


@pytest.mark.slow
async def test_each_is_broken_if_the_guard_only_observes():
    found = [(await session(guard_of(observe=True), seed)).breaches for seed in range(3)]
    assert set().union(*found) == {"stranger", "twice", "too much", "mailed"}
