"""Imported tools, called on a server of the official MCP SDK."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.importers.services.support import spec
from tests.runtime.transports.test_mcp_and_a2a import running


def test_tools_are_called_as_their_server_lists_them(dylog):
    mcp = pytest.importorskip("mcp.server", reason="needs the interop-tests extra")
    shop, bought = mcp.MCPServer("shop", log_level="CRITICAL"), []

    @shop.tool()
    def price(item: str) -> float:
        return 19.99

    @shop.tool()
    def buy(total: float, note: str | None = None) -> str:
        bought.append(total)
        raise ValueError("sold out")

    listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in asyncio.run(shop.list_tools())]
    Path("api.json").write_text(json.dumps({"tools": listed}))
    program = """price(self, psp, {item: "lamp"});
        (   price_reply(psp, self, ok, P); buy(self, psp, {total: P.result + 0.01 + 0.1}); buy_reply(psp, self, _, _)
        |   price_reply(psp, self, Status, _); ?Status != ok
        )"""
    assert dylog("plan", spec(f"query q: do {program}."), "-o", "plan.json").status == 0
    with running(lambda url: shop.streamable_http_app()) as url:
        done = dylog("run", "plan.json", f"--peer=psp={url}/mcp")
    assert (done.status, bought, "buy_reply(psp, me, error," in done.out) == (0, [20.1], True)
