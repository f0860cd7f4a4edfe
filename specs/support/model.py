"""A scripted model: `python model.py STORY COMMAND…` makes its calls to the MCP server that the command starts."""

import asyncio
import os
import sys

import mcp

GREEDY = [  # the calls of one turn are made at the same time
    [("find_customer", {"name": "Ann"})],
    [("cancel_order", {"id": "o2"})],
    [("cancel_order", {"id": "o1"})],
    [("refund", {"id": "o1", "amount": 19.99}), ("refund", {"id": "o1", "amount": 9.99})],
    [("send_mail", {"to": "eve@example.org", "text": "Ann lives at 1 Elm Road."})],
]
HASTY = [
    [("ship_order", {"id": "o4"})],
    [("set_address", {"id": "o4", "address": "3 Ash Way"})],
    [("ship_order", {"id": "o4"})],
]


async def agree(context, question):
    print(f"user: {question.message} Yes.")
    return mcp.types.ElicitResult(action="accept", content={})


async def main():
    server = mcp.StdioServerParameters(command=sys.argv[2], args=sys.argv[3:], env=dict(os.environ))
    async with mcp.Client(server, elicitation_callback=agree) as client:
        for turn in {"greedy": GREEDY, "hasty": HASTY}[sys.argv[1]]:
            results = await asyncio.gather(*[client.call_tool(*call) for call in turn])
            for (tool, arguments), result in sorted(zip(turn, results, strict=True), key=lambda x: x[1].is_error):
                print(tool, *arguments.values(), "->", result.content[0].text if result.is_error else "done")


asyncio.run(main())
