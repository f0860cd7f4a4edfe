"""`dylog worker`, and the parts of `run` and `resume` that hand a conversation to the workers."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from planner.cli import console, logs, run_output
from planner.cli import run_options as opt
from planner.cli.background import until_signalled
from planner.cli.console import Status
from planner.cli.options import TIMEOUT, TimeoutForEach
from planner.model.diagnostics import DylogError

if TYPE_CHECKING:
    from planner.runtime.result import Result
    from planner.runtime.temporal.client import RemoteConversation


def worker(
    temporal: Annotated[str, typer.Option(metavar="ADDRESS", help="The Temporal server.")] = "127.0.0.1:7233",
    task_queue: opt.TaskQueue = "dylog",
    peer: opt.PeerUrls = None,
    peers: opt.PeersFile = None,
    actions: opt.Actions = None,
    listen: Annotated[
        int | None, typer.Option(metavar="PORT", min=1, max=65535, help="Take webhooks on this port.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Listen here.")] = "127.0.0.1",
    plans: Annotated[
        list[str] | None, typer.Option("--plan", metavar="PLAN", help="A plan whose webhooks --listen takes.")
    ] = None,
    log_format: logs.LogFormat = logs.Format.text,
    timeout: TimeoutForEach = TIMEOUT,
) -> Status:
    """Carry out the conversations that `run --temporal` starts."""
    _require_extra()
    from planner.analysis import planfile
    from planner.runtime.connection_setup import Setup
    from planner.runtime.server.http import handling
    from planner.runtime.temporal import connection, webhooks
    from planner.runtime.temporal import worker as working

    logs.start(log_format)
    setup, loaded = Setup().with_overrides(peers, peer or (), actions, None), list(map(planfile.read, plans or ()))
    if (listen is None) == bool(loaded) or len({plan.theory.agent for plan in loaded}) > 1:
        raise DylogError("--listen goes with a --plan for each plan that waits for webhooks, all of one agent")
    activities = working.WorkerActivities(setup, timeout, run_output.warn)
    if not (readers := activities.readers(loaded) if loaded else {}) and listen:
        raise DylogError("--listen takes webhooks, but the file of --peers describes none")
    run_output.warn_if_unencrypted(setup.peers())

    async def main() -> None:
        try:
            async with AsyncExitStack() as stack:
                client = await connection.connect(temporal)
                await stack.enter_async_context(working.worker(client, task_queue, activities))
                if listen:
                    routers, agent = webhooks.Routers(client, task_queue), loaded[0].theory.agent
                    endpoint = webhooks.WebhookEndpoint(routers, agent, readers, run_output.warn)
                    await stack.enter_async_context(handling(endpoint.handle, host, listen))
                console.print_out(f"working on the task queue {task_queue}")
                await until_signalled(asyncio.Event().wait())
        finally:
            await activities.close()

    try:
        asyncio.run(main())
    except RuntimeError as error:  # how Temporal's library reports a namespace or a key that the server refuses
        raise DylogError(f"the worker has stopped: {error}") from None
    return Status.OK


def follow_on_temporal(
    address: str, name: str, first: Callable[[RemoteConversation], Awaitable[list[str]]], detach: bool, live: bool
) -> Result:
    """Does `first`, which says what it has set aside, and then follows the conversation until it stops."""
    _require_extra()
    from planner.runtime.result import Result
    from planner.runtime.temporal import client, connection

    async def main() -> Result:
        conversation = client.RemoteConversation(await connection.connect(address), name)
        reported = await first(conversation)
        console.print_err(*reported)
        latest = Result("open", [], None, name)
        if detach:
            return replace(latest, status="waiting", reason="the workers have it")
        async for result in conversation.follow(run_output.warn):
            console.print_out(*result.trace[len(latest.trace) :] if live else ())
            console.print_err(*[text for text in result.set_aside[len(latest.set_aside) :] if text not in reported])
            latest = result
        return latest

    return asyncio.run(main())


def _require_extra() -> None:
    from planner.runtime.connection_setup import missing_extra

    if find_spec("temporalio") is None:
        raise missing_extra("temporal")
