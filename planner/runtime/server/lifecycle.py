"""Starts the parts of a server in order, and drains it.

To drain, it begins no further step, answers the requests that it holds, closes its port, and then gives the calls that
have left their grace period. So what a restart finds is either done and journalled, or not begun.
"""

from __future__ import annotations

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple

from planner.model.diagnostics import DylogError
from planner.runtime.engine.driver import Driver
from planner.runtime.server.http import Endpoint, handling, listening
from planner.runtime.server.serving import ServingDispatcher
from planner.runtime.server.upkeep import Policy, start_upkeep
from planner.runtime.transports.peers_file import Peer

if TYPE_CHECKING:
    from planner.runtime.webhooks.inbox import Inbox


class Address(NamedTuple):
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    monitor: tuple[str, int] | None = None  # a second port, for health and metrics alone


class Hooks(NamedTuple):
    on_stop: Callable[[Driver], None]
    on_outage: Callable[[str | None], None]  # with its cause, and with None at its end


class RunningServer(NamedTuple):
    url: str
    monitor_url: str | None
    unrecovered: list[DylogError]  # why conversations that an earlier server left open were not taken up
    until_failure: Callable[[], Awaitable[None]]


@asynccontextmanager
async def running(
    dispatcher: ServingDispatcher,
    peers: Mapping[str, Peer],
    inbox: Inbox | None,
    address: Address,
    policy: Policy,
    hooks: Hooks,
) -> AsyncIterator[RunningServer]:
    engine, endpoint = dispatcher.engine, Endpoint(dispatcher, peers, inbox)
    monitor = endpoint.monitor

    def on_stop(driver: Driver) -> None:
        monitor.stopped[driver.status] += 1
        hooks.on_stop(driver)

    def on_outage(why: str | None) -> None:
        monitor.outages += why is not None
        hooks.on_outage(why)

    dispatcher.on_stop = on_stop
    async with AsyncExitStack() as stack:
        monitor_url = (
            await stack.enter_async_context(handling(monitor.handle, *address.monitor)) if address.monitor else None
        )
        stack.push_async_callback(engine.close, policy.grace)
        url = await stack.enter_async_context(listening(endpoint, address.host, address.port, address.tls))
        stack.callback(engine.stop)
        unrecovered = dispatcher.recover()
        if engine.journal:
            engine.journal.be_patient(on_outage)
        start_upkeep(dispatcher, policy, monitor.count_pruned)
        yield RunningServer(url, monitor_url, unrecovered, engine.until_failure)
