"""The proxy between the SDK's own client and server, all in this process."""

import runpy
from contextlib import asynccontextmanager, closing, nullcontext
from functools import cache

import pytest

import planner
from planner.runtime.journal.store import Journal
from tests.paths import SPECS

mcp = pytest.importorskip("mcp", reason="needs the interop-tests extra")

import anyio  # noqa: E402
from mcp.client._memory import InMemoryTransport  # noqa: E402
from mcp.shared.memory import create_client_server_memory_streams  # noqa: E402

from planner.guard.proxy.conversation import Settings  # noqa: E402
from planner.guard.proxy.journal import ServerJournal  # noqa: E402
from planner.guard.proxy.relay import Relay  # noqa: E402

SUPPORT = SPECS / "support"
Shop = runpy.run_path(SUPPORT / "shop.py")["Shop"]
ANN, REFUND = ("find_customer", {"name": "Ann"}), ("refund", {"id": "o1", "amount": 19.99})


@cache
def guard_of(name="policy", query="policy", observe=False):
    return planner.Guard(SUPPORT / f"{name}.dylog", query, observe=observe)


async def agree(context, question):
    return mcp.types.ElicitResult(action="accept", content={})


async def _is_never_rounded(context):
    return False


@asynccontextmanager
async def guarded(guard, server, *, journal=False, name=None, log=None, **options):
    """A client of `server`. It agrees to everything, unless `options` say otherwise."""

    @asynccontextmanager
    async def proxy(settings):
        async with create_client_server_memory_streams() as (near, far), anyio.create_task_group() as tasks:
            tasks.start_soon(Relay(settings, far, lambda: InMemoryTransport(server), _is_never_rounded, name).run)
            yield near
            await near[1].aclose()

    with closing(Journal()) if journal else nullcontext() as store:
        kept = store and ServerJournal(store, guard._stepper.policy, ["shop"], b"")
        settings = Settings(guard, kept, ([] if log is None else log).append)
        async with mcp.Client(proxy(settings), **{"elicitation_callback": agree} | options) as client:
            yield client


async def told(client, tool, arguments):
    """The text of the error, if the call ends in one."""
    result = await client.call_tool(tool, arguments)
    return result.content[0].text if result.is_error else None


async def ready_to_refund(client):
    assert not await told(client, *ANN) and not await told(client, "cancel_order", {"id": "o1"})
