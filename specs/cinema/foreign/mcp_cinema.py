"""A cinema that offers MCP tools and knows nothing of dylog: python mcp_cinema.py [PORT]"""

import sys

from mcp.server import MCPServer

server = MCPServer("click_ticket", log_level="ERROR")
SEATS = {"akira": 40, "metropolis": 0}


@server.tool()
def find_film(title: str) -> dict[str, bool | str]:
    return {"available": SEATS[title] > 0, "cinema": "odeon"}


@server.tool()
def book(title: str, by_card: bool) -> dict[str, str]:
    SEATS[title] -= 1
    return {"booked": title, "payment": "card" if by_card else "cash"}


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
