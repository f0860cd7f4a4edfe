"""The A2A transport: sends messages to an agent through the official SDK. A conversation is an A2A context."""

from __future__ import annotations

import asyncio
import hashlib
import re
from contextlib import AsyncExitStack
from typing import Any

import httpx2
import msgspec
from a2a.client import A2ACardResolver, AgentCardResolutionError, Client, ClientConfig, ClientFactory
from a2a.helpers import get_data_parts, get_text_parts, new_data_part, new_text_part
from a2a.types import AgentCard, Artifact, GetTaskRequest, Message, Part, Role, SendMessageRequest, Task, TaskState
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import MessageToDict

from planner.model.diagnostics import DylogError
from planner.runtime.core.effects import Failure, Job
from planner.runtime.transports.message_mapping import Bindings, Rule, render, spell
from planner.runtime.transports.peers_file import HOST_AND_PORT, Peer
from planner.runtime.transports.sdk_common import Attempt, MappedTransport, address, json_in

_BINDINGS = ("JSONRPC", "HTTP+JSON")
_GRPC = "GRPC"
_CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")  # the second is that before version 0.3
_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.25, 5
_BUSY = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)
_SUCCESSFUL = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED)


class _Memo(msgspec.Struct):
    context: str = ""
    task: str = ""  # one that waits for our next message
    artifacts: list[str] = []  # of that task, the versions already seen; an older journal has bare ids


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
        async with asyncio.timeout(self.peer.timeout), AsyncExitStack() as stack:
            client = await _connect(stack, attempt)
            [response] = [event async for event in client.send_message(SendMessageRequest(message=message))]
            if response.HasField("message"):
                result = _result(list(response.message.parts), TaskState.TASK_STATE_COMPLETED)
                memo = _Memo(response.message.context_id or memo.context)
            else:
                result, memo = _outcome(await _poll_until_idle(client, response.task, attempt), memo)
        return result, msgspec.json.encode(memo).decode()


async def _connect(stack: AsyncExitStack, attempt: Attempt) -> Client:
    """By gRPC if the peers' file says so, or if the card offers nothing else that dylog speaks."""
    http = await stack.enter_async_context(attempt.client())
    card = await _card(http, attempt)
    config = ClientConfig(streaming=False, httpx_client=http, supported_protocol_bindings=[*_BINDINGS])
    offered = {each.protocol_binding: each.url for each in reversed(card.supported_interfaces)}
    if _GRPC not in offered or not (attempt.peer.grpc or offered.keys().isdisjoint(_BINDINGS)):
        return ClientFactory(config).create(_usable(card, attempt))
    target = attempt.peer.grpc or _own_target(offered[_GRPC], attempt)
    try:
        from planner.runtime.transports.a2a_grpc import connected
    except ImportError:
        hint = 'in the checkout, run `pip install ".[a2a-grpc]"`'
        raise attempt.give_up(f"gRPC at {target} needs the `a2a-grpc` extra, which is not installed; {hint}") from None
    channel = await stack.enter_async_context(connected(target, attempt))
    config.supported_protocol_bindings, config.grpc_channel_factory = [_GRPC], lambda _: channel
    return ClientFactory(config).create(card)


def _own_target(named: str, attempt: Attempt) -> str:
    """The token and the message go only to an address that the user has written."""
    own = httpx2.URL(str(attempt.peer.url))
    target = (named.partition("://")[2] or named).lstrip("/").partition("/")[0]
    port = own.port or (443 if own.scheme == "https" else 80)
    if target.lower() == own.netloc.decode():
        return target if own.port else f"{target}:{port}"
    if target.lower() == f"{own.netloc.decode()}:{port}":
        return target
    shown = target if re.fullmatch(HOST_AND_PORT, target) else "HOST:PORT"
    problem = f"the card of {address(own)} has only the binding GRPC, at another address than its own"
    raise attempt.give_up(f'{problem}; to call it there, put `grpc = "{shown}"` in the peers\' file')


async def _card(http: httpx2.AsyncClient, attempt: Attempt) -> AgentCard:
    url = str(attempt.peer.url)
    places = [url] if url.endswith(".json") else [url.rstrip("/") + path for path in _CARD_PATHS]
    for place in places:
        try:
            return await A2ACardResolver(http, *place.rsplit("/", 1)).get_agent_card()
        except AgentCardResolutionError:
            if attempt.status != 404:
                raise
    tried = " or ".join([address(httpx2.URL(place)) for place in places])
    raise attempt.give_up(f"the peer has no agent card (HTTP 404) at {tried}")


def _usable(card: AgentCard, attempt: Attempt) -> AgentCard:
    """With only the interfaces that are in a binding of ours and at the peer's own address."""
    spoken = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
    if not spoken:
        names = [each.protocol_binding for each in card.supported_interfaces]
        offered = (
            ", ".join([name for name in names if re.fullmatch(r"[\w+.-]{1,12}", name)][:5]) or "none that is known"
        )
        at = address(httpx2.URL(str(attempt.peer.url)))
        raise attempt.give_up(f"the card of {at} has no binding {', '.join(_BINDINGS)} or {_GRPC}: it offers {offered}")
    if not (own := [each for each in spoken if attempt.is_own(httpx2.URL(each.url))]):
        named = f"its card names {address(httpx2.URL(spoken[0].url))}"
        raise attempt.give_up(f"the peer points to another address than its own, which is not followed: {named}")
    usable = AgentCard()
    usable.CopyFrom(card)
    usable.ClearField("supported_interfaces")
    usable.supported_interfaces.extend(own)
    return usable


async def _poll_until_idle(client: Client, task: Task, attempt: Attempt) -> Task:
    """To ask after a task changes nothing, so a poll that fails is made again until the peer's `timeout`."""
    pause = _POLL_SECONDS
    while task.status.state in _BUSY:
        attempt.failure = attempt.failure or Failure("doubt", "the task was still at work when the time ran out")
        await asyncio.sleep(pause)
        attempt.failure = None
        try:
            task, pause = await client.get_task(GetTaskRequest(id=task.id)), _POLL_SECONDS
        except Exception as error:
            is_final = attempt.failure is not None and attempt.failure.kind in ("blocked", "failed")
            if is_final or isinstance(error, TaskNotFoundError):
                raise
            attempt.failure = attempt.classify(error)
            pause = max(min(2 * pause, _LONGEST_POLL_SECONDS), attempt.failure.retry_after)
    return task


def _version(artifact: Artifact) -> str:
    """An agent may replace or extend an artifact under its id."""
    content = msgspec.json.encode([MessageToDict(part) for part in artifact.parts], order="sorted")
    return f"{artifact.artifact_id} {hashlib.sha256(content).hexdigest()[:24]}"


def _outcome(task: Task, memo: _Memo) -> tuple[dict[str, Any], _Memo]:
    new = [each for each in task.artifacts if {each.artifact_id, _version(each)}.isdisjoint(memo.artifacts)]
    result = _result([*task.status.message.parts, *[part for a in new for part in a.parts]], task.status.state)
    if task.status.state != TaskState.TASK_STATE_INPUT_REQUIRED:
        return result, _Memo(task.context_id)
    return result, _Memo(task.context_id, task.id, list(map(_version, task.artifacts)))


def _result(parts: list[Part], state: TaskState) -> dict[str, Any]:
    data, texts = get_data_parts(parts), get_text_parts(parts)
    files = [part.raw.decode(errors="replace") for part in parts if "json" in part.media_type]
    return {
        "data": data[-1] if data else json_in(files + texts),
        "text": "\n".join(texts),
        "state": TaskState.Name(state).removeprefix("TASK_STATE_").lower(),
        "error": state not in _SUCCESSFUL,
    }
