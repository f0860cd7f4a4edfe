"""The inbox: brings each message from outside to its conversation, or holds it in the journal until that can be done.

Invariant: a message that has been acknowledged is on disk, either among its conversation's entries or among the held
messages, and moves from these to those in one transaction. A conversation takes each id once, and a redelivery goes to
the conversation that had the first, even if its key has passed to another since. So a crash loses no message and
repeats none, and any process on the journal may take a message for a conversation that another one has.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

from planner.model.diagnostics import DylogError
from planner.model.logic.terms import Struct, show
from planner.runtime import limits
from planner.runtime.core.conversation import Arrived, Message, Send
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.refusal import Refusal
from planner.runtime.journal.database import Outage
from planner.runtime.journal.held_messages import HeldMessages
from planner.runtime.journal.store import Removed
from planner.runtime.webhooks.reader import Dropped, WebhookReader, named_headers

SWEEP_SECONDS = 1.0  # between two looks at what other processes have left in the journal


class Conversations(Protocol):
    async def find(self, conversation: str) -> Driver | None:
        """One that this process has or can take over, and that is not halted."""

    def open_for(self, conversation: str, message: Message) -> Driver | None:
        """A new conversation, if this message can be its first."""


class Outcome(NamedTuple):
    """What became of a webhook. `text` holds no value of its body but its kind."""

    status: int
    text: str
    conversation: str | None = None
    is_lost: bool = False  # refused or dropped

    def describe(self, peer: str) -> str:
        return f"a webhook of {peer}{f' for {self.conversation}' if self.conversation else ''}: {self.text}"


class Inbox:
    def __init__(
        self, engine: Engine, agent: Struct, readers: Mapping[str, WebhookReader], conversations: Conversations
    ) -> None:
        assert engine.journal
        self._engine, self._journal, self._agent = engine, engine.journal, show(agent)
        self.readers, self._conversations = readers, conversations
        self._held = HeldMessages(engine.journal, self._agent)
        self.watch(engine)
        engine.spawn(self._sweep())

    def watch(self, engine: Engine) -> None:
        engine.on_open, engine.on_message = self._opened, self._on_message

    async def webhook(self, peer: str, headers: Iterable[tuple[str, str]], body: bytes) -> Outcome:
        """A status of 200 means that the peer need not send it again."""
        try:
            if (reader := self.readers.get(peer)) is None:
                raise Refusal(404, "no webhooks are taken here")
            message, key = reader.read(named_headers(headers), body, self._engine.clock())
            if self._journal.outage:
                raise Refusal(503, "it cannot be journalled")
            if reader.names_conversations:
                return await self.post(message, key)
            self._require_running()
            key = self._held.key(peer, key)
            taken_by = self._held.conversation_of(self._delivery_key(message))
            return await self._post(message, key, taken_by or self._held.conversation_of(key))
        except Removed:
            return Outcome(200, "dropped, as its conversation was pruned or erased", is_lost=True)
        except Dropped as why:
            return Outcome(200, f"dropped, as {why}", is_lost=True)
        except Refusal as refusal:
            return Outcome(refusal.status, f"refused with {refusal.status}, as {refusal}", is_lost=True)
        except DylogError:  # the journal has failed, or the process is stopping
            return Outcome(503, "refused with 503, as it cannot be journalled", is_lost=True)

    async def post(self, message: Message, conversation: str, through_outage: bool = False) -> Outcome:
        """Returns once the message is on disk. The conversation need not have begun."""
        self._require_running()
        exists = self._journal.reserve(conversation, self._agent) is not None or conversation in self._engine.open
        exists = exists or self._conversations.open_for(conversation, message) is not None
        return await self._post(message, self._held.key(conversation), conversation if exists else None, through_outage)

    async def _post(
        self, message: Message, key: str, conversation: str | None, through_outage: bool = False
    ) -> Outcome:
        driver = await self._conversations.find(conversation) if conversation else None
        self._require_running()
        if driver is None:
            if not self._held.hold(message, key, conversation, self._engine.clock()):
                raise Refusal(429, "too many messages are waiting for their conversations")
            what = "held"
        elif driver.durable.state.has_seen(message):
            what = "had come before"
        elif driver.durable.state.has_room_for(message):
            self._deliver(driver, message)
            what = "delivered"
        else:
            raise Refusal(429, f"a conversation holds at most {limits.UNREAD} unread messages of one sender")
        await self._journal.synced(through_outage)
        return Outcome(200, f"{message.term.name} {what}", conversation)

    def _deliver(self, driver: Driver, message: Message) -> None:
        try:
            driver.deliver(message)
        except Exception as error:
            self._engine.fail(error)
            self._require_running()

    def _require_running(self) -> None:
        if self._engine.failure or self._engine.stopping:
            raise Refusal(503, "the process is stopping")

    def _opened(self, driver: Driver) -> None:
        """The peers' file may be newer than the conversation, so its past is searched for keys too."""
        durable, state = driver.durable, driver.durable.state
        self._journal.stage_or_defer(partial(self._held.assign, self._held.key(state.id), state.id))
        terms = [event.term for event in durable.trace or () if event.kind in ("send", "receive")]
        terms += [state.order.message.term] if isinstance(state.order, Send) else []
        for reader in () if durable.finished else self.readers.values():
            keys = [*reader.keys_in_inputs(state.role.inputs), *[key for x in terms for key in reader.keys_in(x)]]
            self._journal.stage_or_defer(partial(self._learn, driver, reader, keys))
        self._drain(driver)

    def _delivery_key(self, message: Message) -> str:
        return self._held.key("delivery", show(message.term.args[0]), message.id)

    def _on_message(self, driver: Driver, message: Message) -> None:
        if message.deferrable and show(message.term.args[0]) in self.readers:
            self._journal.stage_or_defer(
                partial(self._held.route, self._delivery_key(message), driver.durable.state.id)
            )
        for reader in self.readers.values():
            if keys := list(reader.keys_in(message.term)):
                self._journal.stage_or_defer(partial(self._learn, driver, reader, keys))
                self._drain(driver)

    def _learn(self, driver: Driver, reader: WebhookReader, values: list[str]) -> None:
        conversation = driver.durable.state.id
        for key in [self._held.key(reader.name, value) for value in values]:
            if (owner := self._held.route(key, conversation)) == conversation:
                self._held.assign(key, conversation)
            else:
                problem = f"{conversation} and {owner} match the same webhooks of {reader.name}, which go to {owner}"
                self._engine.warn(f"the conversations {problem} until it ends")

    def _drain(self, driver: Driver) -> None:
        """Does not advance the conversation. Recording a message may lead back here, which its id makes harmless."""
        with suppress(Outage):  # a later sweep brings them
            for name, message in self._held.messages_for(driver.durable.state.id) if driver.log else ():
                state = driver.durable.state
                if state.has_seen(message) or state.has_room_for(message):
                    self._held.remove(name)
                    if not state.has_seen(message):
                        driver.record(Arrived(message))

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            with suppress(Outage):
                for conversation in self._held.conversations():
                    if not self._engine.stopping and (driver := await self._conversations.find(conversation)):
                        self._drain(driver)
                        driver.advance()
                    await asyncio.sleep(0)
