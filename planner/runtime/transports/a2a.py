"""The A2A transport: sends messages to an agent through the official SDK. A conversation is an A2A context."""

from __future__ import annotations

import asyncio
from typing import Any

import msgspec
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import get_data_parts, get_text_parts, new_data_part, new_text_part
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, Task, TaskState

from planner.model.diagnostics import DylogError
from planner.runtime.core.effects import Job
from planner.runtime.transports.message_mapping import Bindings, Rule, render, spell
from planner.runtime.transports.peers_file import Peer
from planner.runtime.transports.sdk_common import Attempt, MappedTransport

_BUSY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_SUCCESSFUL = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED)


class _Memo(msgspec.Struct):
    context: str = ""
    task: str = ""  # one that waits for our next message
    artifacts: list[str] = []  # of that task, those already seen


class A2aTransport(MappedTransport):
    def __init__(self, name: str, peer: Peer) -> None:
        super().__init__(name, peer, {"data", "text", "error", "state"})
        if any(call.tool or call.arguments or (call.text is None and call.data is None) for call in peer.calls):
            raise DylogError(f"peer {name}: a call by A2A has `text` or `data`, and no `tool` or `arguments`")

    async def call(self, job: Job, rule: Rule, bindings: Bindings, attempt: Attempt) -> tuple[dict[str, Any], str]:
        memo = msgspec.json.decode(job.memo or "{}", type=_Memo)
        parts = [] if rule.call.text is None else [new_text_part(spell(rule.call.text, bindings))]
        parts += [] if rule.call.data is None else [new_data_part(render(rule.call.data, bindings, doubles=True))]
        message = Message(
            role=Role.ROLE_USER, parts=parts, message_id=job.message.id, context_id=memo.context, task_id=memo.task
        )
        async with asyncio.timeout(self.peer.timeout), attempt.client() as http:
            client = await create_client(str(self.peer.url), ClientConfig(streaming=False, httpx_client=http))
            [response] = [event async for event in client.send_message(SendMessageRequest(message=message))]
            if response.HasField("message"):
                result = _result(list(response.message.parts), TaskState.TASK_STATE_COMPLETED)
                memo = _Memo(response.message.context_id or memo.context)
            else:
                result, memo = _outcome(await _poll_until_idle(client, response.task), memo)
        return result, msgspec.json.encode(memo).decode()


async def _poll_until_idle(client: Client, task: Task) -> Task:
    while task.status.state in _BUSY:
        await asyncio.sleep(0.25)
        task = await client.get_task(GetTaskRequest(id=task.id))
    return task


def _outcome(task: Task, memo: _Memo) -> tuple[dict[str, Any], _Memo]:
    new = [artifact for artifact in task.artifacts if artifact.artifact_id not in memo.artifacts]
    result = _result([*task.status.message.parts, *[part for a in new for part in a.parts]], task.status.state)
    if task.status.state != TaskState.TASK_STATE_INPUT_REQUIRED:
        return result, _Memo(task.context_id)
    return result, _Memo(task.context_id, task.id, [artifact.artifact_id for artifact in task.artifacts])


def _result(parts: list[Part], state: TaskState) -> dict[str, Any]:
    return {
        "data": (get_data_parts(parts) or [None])[-1],
        "text": "\n".join(get_text_parts(parts)),
        "state": TaskState.Name(state).removeprefix("TASK_STATE_").lower(),
        "error": state not in _SUCCESSFUL,
    }
