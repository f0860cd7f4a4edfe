"""A shop's MCP server. It does whatever it is asked, so all its rules are in policy.dylog.

`python shop.py` serves on standard input, and `python shop.py PORT` over HTTP.
"""

import sys
from typing import Annotated, Literal

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field


class Customer(BaseModel):
    id: str


class Order(BaseModel):
    id: str
    owner: str
    status: Literal["pending", "shipped", "cancelled"]
    total: float
    address: str


class Shop:
    def __init__(self):
        self.orders = {
            "o1": Order(id="o1", owner="ann", status="pending", total=19.99, address="1 Elm Road"),
            "o2": Order(id="o2", owner="bob", status="pending", total=45, address="2 Oak Lane"),
            "o3": Order(id="o3", owner="ann", status="shipped", total=7.5, address="1 Elm Road"),
            "o4": Order(id="o4", owner="ann", status="pending", total=120, address="1 Elm Road"),
        }
        self.refunds, self.mails = [], []
        self.server = MCPServer("shop", log_level="ERROR")
        for tool in (self.find_customer, self.get_order, self.cancel_order, self.refund):
            self.server.tool()(tool)
        for tool in (self.set_address, self.ship_order, self.send_mail):
            self.server.tool()(tool)
        self.server.resource("help://returns", name="returns")(lambda: "A cancelled order is refunded once.")
        self.server.resource("orders://{id}", name="order")(lambda id: self.orders[id].model_dump_json())

    async def find_customer(self, name: str) -> Customer:
        """Finds the customer who is speaking."""
        if name.lower() not in {order.owner for order in self.orders.values()}:
            raise ToolError("There is no such customer.")
        return Customer(id=name.lower())

    async def get_order(self, id: str) -> Order:
        """Shows an order."""
        if id not in self.orders:
            raise ToolError("There is no such order.")
        return self.orders[id]

    async def cancel_order(self, id: str) -> Order:
        """Cancels an order."""
        return await self._change(id, status="cancelled")

    async def set_address(self, id: str, address: str) -> Order:
        """Confirms or changes where an order goes."""
        return await self._change(id, address=address)

    async def ship_order(self, id: str) -> Order:
        """Hands an order to the courier."""
        return await self._change(id, status="shipped")

    async def refund(self, id: str, amount: Annotated[float, Field(ge=0.01)]) -> Order:
        """Pays money back for an order."""
        await anyio.sleep(0.01)  # the bank takes its time, so two refunds can overlap
        order = await self.get_order(id)
        self.refunds.append((id, amount))
        return order

    async def send_mail(self, to: str, text: str) -> str:
        """Sends a mail to anyone."""
        self.mails.append((to, text))
        return "sent"

    async def _change(self, id, **fields):
        self.orders[id] = (await self.get_order(id)).model_copy(update=fields)
        return self.orders[id]


if __name__ == "__main__":
    if sys.argv[1:]:
        Shop().server.run("streamable-http", port=int(sys.argv[1]))
    else:
        Shop().server.run()
