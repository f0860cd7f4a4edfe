"""Routes an incoming message to its conversation. Of HTTP it knows only the status codes."""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakValueDictionary

from msgspec.structs import replace

from planner.model.logic.terms import Struct
from planner.runtime import limits
from planner.runtime.core.conversation import Finish, Message, State
from planner.runtime.engine.driver import Driver
from planner.runtime.engine.engine import Engine
from planner.runtime.engine.refusal import Refusal
from planner.runtime.journal import entries


def not_understood() -> Refusal:
    # What was expected stays unsaid: it may hold values that this caller is not to learn.
    return Refusal(422, "this message is not expected at this point of the conversation")


def no_such_conversation() -> Refusal:
    return Refusal(404, "you have no such conversation here")


def _would_hoard(state: State, message: Message) -> bool:
    """What is next, and of a kind that the plan waits for, is always taken: a proof counts on that."""
    sender = message.term.args[0]
    channel = state.channel(sender)
    if not (channel.early or state.mailbox) or isinstance(state.order, Finish):
        return False
    is_next = message.sequence in (None, channel.received + 1)
    if is_next and (message.term.key in state.role.awaited_kinds or state.listens_to(sender)):
        return False
    return len(entries.encode([channel.early, state.mailbox])) > limits.UNREAD_BYTES


class Dispatcher:
    """For `run --listen`: callers may only join conversations that the engine has."""

    def __init__(self, engine: Engine, agent: Struct) -> None:
        self.engine, self.agent = engine, agent
        self.known: WeakValueDictionary[str, Driver] = WeakValueDictionary(engine.open)

    def join(self, conversation: str, sender: Struct, credential: str, message: Message | None) -> Driver:
        driver = self.engine.open.get(conversation) or self.known.get(conversation) or self._find(conversation)
        driver = driver or self._open(conversation, sender, message)
        durable = driver.durable
        has_just_opened_it = driver.opener is sender and not durable.credentials
        if not has_just_opened_it:
            if not durable.admits(sender, credential):
                raise no_such_conversation()
            if driver.status != "open" and not durable.finished:
                raise Refusal(503, "the conversation is halted")
        if sender not in durable.credentials:
            driver.record(entries.Admitted(sender, credential))
        if message and not durable.state.has_seen(message):
            if not durable.state.has_room_for(message):
                raise Refusal(429, f"a conversation holds at most {limits.UNREAD} unread messages of one sender")
            if durable.refusals >= limits.REFUSED and not durable.state.takes(message):
                raise Refusal(429, "this conversation has set too many messages aside")
            if _would_hoard(durable.state, message):
                raise Refusal(429, "this conversation holds too much that it cannot read yet")
            driver.deliver(message if durable.state.lenient else replace(message, by_callback=True))
        else:
            driver.advance()
        return driver

    async def find(self, conversation: str) -> Driver | None:
        with suppress(Refusal):
            driver = self.engine.open.get(conversation) or self.known.get(conversation) or self._find(conversation)
            return driver if driver and (driver.status == "open" or driver.durable.finished) else None
        return None

    def open_for(self, conversation: str, message: Message) -> Driver | None:
        return None

    def _find(self, conversation: str) -> Driver | None:
        return None

    def _open(self, conversation: str, sender: Struct, message: Message | None) -> Driver:
        raise no_such_conversation()
