"""The client side of Temporal: starts a conversation, follows its progress, and resolves a step in doubt."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import msgspec
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import TemporalError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from planner.model.diagnostics import Diagnostic, DylogError
from planner.runtime.connection_setup import Setup
from planner.runtime.core.plan_runner import PlanRunner
from planner.runtime.engine.manual_resolution import Resolution
from planner.runtime.journal import encryption, entries, plan_runner_codec
from planner.runtime.result import Result
from planner.runtime.temporal.connection import Progress, Start, decode
from planner.runtime.temporal.workflow import Conversation

_QUERY_TIMEOUT = timedelta(seconds=15)
_NO_WORKER = "no worker answers; start `dylog worker` with the same task queue and key"


class RemoteConversation:
    """One conversation. Its id is its workflow's."""

    def __init__(self, client: Client, conversation: str) -> None:
        self._client, self.id = client, conversation
        self._handle: WorkflowHandle[Any, bytes] = client.get_workflow_handle(conversation)
        self._texts = [b"", b"", b""]  # as much of each as has been fetched

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except WorkflowAlreadyStartedError:
            problem = f"Temporal already has a conversation {self.id}"
            raise DylogError(Diagnostic(problem, hint="`dylog resume --temporal` takes it up")) from None
        except encryption.DecryptionFailed:
            raise DylogError(f"conversation {self.id} was written with another key") from None
        except RPCError as error:
            silent = error.status in (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
            raise DylogError(_NO_WORKER if silent else f"Temporal says: {error.message}") from None
        except TemporalError as error:
            raise DylogError(f"Temporal has lost or ended conversation {self.id} ({type(error).__name__})") from None

    async def start(self, role: PlanRunner, setup: Setup, queue: str, patience: float | None) -> None:
        packed = plan_runner_codec.pack(role, setup)
        written = entries.encode(Start(packed, self.id, secrets.token_hex(16), patience, matches_senders=True))
        with self._reporting():
            await self._client.start_workflow(
                Conversation.run,
                written,
                id=self.id,
                task_queue=queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,  # its messages' ids would be the old one's
            )

    async def resolve(self, resolution: Callable[[PlanRunner], Resolution]) -> list[str]:
        """Says which of its replies were not taken."""
        with self._reporting():
            role = plan_runner_codec.unpack(await self._handle.query(Conversation.role, rpc_timeout=_QUERY_TIMEOUT))[0]
            given = resolution(role)
            try:
                if await self._is_running():
                    before = (await self.now()).set_aside if given.replies else []
                    _refuse(await self._handle.execute_update(Conversation.rule, entries.encode(given)))
                    return (await self.now()).set_aside[len(before) :] if given.replies else []
            except (RPCError, TemporalError):
                if await self._is_running():  # or else it has ended while it was being asked
                    raise
            return [f"set aside (late): {role.mask.message(reply.term)}" for reply in given.replies]

    async def _is_running(self) -> bool:
        return (await self._handle.describe()).status is WorkflowExecutionStatus.RUNNING

    async def now(self) -> Result:
        with self._reporting():
            return await self._result(*await self._next_pages())

    async def _next_pages(self) -> tuple[bytes, list[int]]:
        offsets = list(map(len, self._texts))
        return await self._handle.query(Conversation.progress, offsets, rpc_timeout=_QUERY_TIMEOUT), offsets

    async def follow(self, warn: Callable[[str], None]) -> AsyncIterator[Result]:
        """How it stands, about once a second, until it has ended or halted."""
        ending, warned = asyncio.ensure_future(self._ending()), set[str]()
        try:
            while not (await asyncio.wait([ending], timeout=1))[0]:
                asking = asyncio.ensure_future(self._ask())
                await asyncio.wait([ending, asking], return_when=asyncio.FIRST_COMPLETED)
                if asking.cancel():
                    break
                if isinstance(result := asking.result(), Result):
                    yield result
                    if result.status != "open":
                        return
                elif result not in warned:
                    warn(result)
                    warned.add(result)
            yield ending.result()
        finally:
            ending.cancel()

    async def _ask(self) -> Result | str:
        """Or why there is no answer for now."""
        try:
            return await self.now()
        except DylogError as error:
            return error.diagnostics[0].message

    async def _ending(self) -> Result:
        with self._reporting():
            return await self._result(await self._handle.result(), [0, 0, 0])

    async def _result(self, written: bytes, offsets: list[int]) -> Result:
        while True:
            progress = decode(written, Progress)
            _refuse(progress.problems)
            for index, (offset, page) in enumerate(zip(offsets, progress.pages, strict=True)):
                self._texts[index] += page[len(self._texts[index]) - offset :]  # two fetches may overlap
            if not progress.has_more:
                break
            written, offsets = await self._next_pages()
        trace, set_aside, outputs = [
            msgspec.json.Decoder().decode_lines(text[: text.rfind(b"\n") + 1]) for text in self._texts
        ]
        result = Result(progress.status, progress.trace + trace, progress.reason, self.id)
        return replace(result, outputs=outputs[0] if outputs else {}, set_aside=progress.set_aside + set_aside)


def _refuse(problems: list[str]) -> None:
    if problems:
        raise DylogError([Diagnostic(problem) for problem in problems])
