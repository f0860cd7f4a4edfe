"""The conversation as a pure function: (state, event) -> (state, commands). It has no clock and does no I/O.

`PlanRunner` knows what the plan does next. This adds what a wire brings: ids, order, duplicates and late replies.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from planner.model.logic.terms import Struct, Term, plain
from planner.model.persistent.layered_dict import LayeredDict
from planner.model.step import events, late_replies
from planner.runtime import limits
from planner.runtime.core.plan_runner import Move, PlanRunner, Position
from planner.runtime.message_ids import message_id, with_counter


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    """`sequence` counts, from 1, what its sender has sent to its receiver in this conversation."""

    term: Struct
    id: str | None = None
    sequence: int | None = None
    in_reply_to: str | None = None
    transaction: str | None = None
    by_callback: bool = False  # its sender can be told that it is refused, so it cannot break the conversation off
    deferrable: bool = False  # it stays in the mailbox until a wait takes it, as a webhook does

    def __repr__(self) -> str:
        return f"<Message {self.id}>"


# Events. The journal stores them as they are.


class Arrived(msgspec.Struct, frozen=True, tag="arrived", omit_defaults=True):
    """With `set_aside`, which says why and for what reason, the message was not read and only uses up its number."""

    message: Message
    set_aside: tuple[Literal["late", "unexpected", "dropped"], str] | None = None


class Done(msgspec.Struct, frozen=True, tag="done", omit_defaults=True):
    """The message has gone, or the action has been performed and has sensed `outcome`."""

    outcome: Struct | None = None

    def __repr__(self) -> str:
        return "Done()"


class TimedOut(msgspec.Struct, frozen=True, tag="timed_out"):
    pass


class Failed(msgspec.Struct, frozen=True, tag="failed"):
    reason: str


Event: TypeAlias = Arrived | Done | TimedOut | Failed


# Commands. Each of the last four replaces the one before it; until then that one stands.


class Happened(msgspec.Struct, frozen=True):
    move: Move

    @property
    def event(self) -> events.Event:
        return self.move.event


class SetAside(msgspec.Struct, frozen=True):
    message: Message
    why: Literal["duplicate", "late", "unexpected", "unread", "out of order", "too many", "dropped"]
    reason: str = ""


class Send(msgspec.Struct, frozen=True):
    message: Message


class Perform(msgspec.Struct, frozen=True):
    """The action at the state's position. `id` is the same however often the conversation is replayed."""

    id: str


class Wait(msgspec.Struct, frozen=True):
    seconds: float | None


class Finish(msgspec.Struct, frozen=True):
    """With a reason, the conversation broke off."""

    reason: str | None = None


Order: TypeAlias = Send | Perform | Wait | Finish
"""The command that is under way: a conversation has exactly one at any time."""

Command: TypeAlias = Happened | SetAside | Order


class Channel(msgspec.Struct, frozen=True):
    """The traffic with one peer. Nothing here depends on other peers, so no id tells one about another."""

    sent: Message | None = None  # the latest
    read: Message | None = None
    received: int = 0  # every sequence number up to this one has come
    early: tuple[Message, ...] = ()
    seen: LayeredDict[str | None, None] = LayeredDict({})  # the ids of messages that had no sequence number

    def has_seen(self, message: Message) -> bool:
        if message.sequence is None:
            return message.id in self.seen
        return message.sequence <= self.received or any(m.sequence == message.sequence for m in self.early)


class State(msgspec.Struct, frozen=True):
    """A `lenient` conversation refuses an unexpected message and goes on waiting; any other breaks off."""

    role: PlanRunner
    id: str
    lenient: bool
    position: Position
    channels: Mapping[Term, Channel] = {}
    mailbox: tuple[Message, ...] = ()
    expired: LayeredDict[str | None, frozenset[Term]] = LayeredDict({})  # the replies given up, by their request's id
    actions: int = 0
    order: Order = Wait(None)
    matches_senders: bool = True  # false only for a stored conversation: see `entries.Opened`

    def __repr__(self) -> str:
        return f"<State of {self.id}>"

    def listens_to(self, sender: Term) -> bool:
        position = self.position
        return position.listens_to(sender) or (not self.matches_senders and position.waits_for_a_pattern)

    def channel(self, peer: Term) -> Channel:
        return self.channels.get(peer, _UNUSED)

    def has_seen(self, message: Message) -> bool:
        return self.channel(message.term.args[0]).has_seen(message)

    def has_room_for(self, message: Message) -> bool:
        sender = message.term.args[0]
        channel = self.channel(sender)
        if message.sequence is not None and message.sequence > channel.received + 1:
            return len(channel.early) < limits.UNREAD
        if len(self.mailbox) < limits.UNREAD:
            return True
        # Deferred messages that no wait will take must keep out neither a reply nor the one that is waited for.
        alike = sum(m.term.args[0] == sender and m.deferrable == message.deferrable for m in self.mailbox)
        return alike < limits.UNREAD or (message.deferrable and self.takes(message))

    def offers(self, message: Message) -> bool:
        """Whether the plan now waits for a message of this kind from this sender."""
        position, term = self.position, message.term
        is_heard = isinstance(self.order, Wait) and self.listens_to(term.args[0])
        return is_heard and any(reply.term.key == term.key for reply in position.options.replies)

    def takes(self, message: Message) -> bool:
        return self.offers(message) and self.role.move(self.position, message.term) is not None

    def has_use_for(self, message: Message) -> bool:
        """Whether the wait that listens to its sender would take it, or set it aside and go on."""
        return self.takes(message) or self.is_late(message) or self.role.drops(self.position, message.term) is not None

    def is_late(self, message: Message) -> bool:
        """Whether a wait that does not take it sets it aside."""
        return bool(self.expired) and _is_late(self, message, False)


_UNUSED = Channel()
Step: TypeAlias = tuple[State, list[Command]]


def begin(role: PlanRunner, conversation: str, lenient: bool = False, matches_senders: bool = True) -> Step:
    commands: list[Command] = []
    state = State(role, conversation, lenient, role.first, matches_senders=matches_senders)
    return _enter(state, role.first, commands), commands


def step(state: State, event: Event) -> Step:
    commands: list[Command] = []
    if isinstance(event, Arrived):
        state = _skip(state, event, commands) if event.set_aside else _arrive(state, event.message, commands)
    elif isinstance(event, Done):
        state = _done(state, event.outcome, commands)
    elif isinstance(event, TimedOut):
        state = _time_out(state, commands)
    elif not isinstance(state.order, Finish):
        state = _finish(state, event.reason, commands)
    while state.mailbox and isinstance(state.order, Wait) and (read := _read(state, commands)):
        state = read
    return state, commands


def _enter(state: State, position: Position, commands: list[Command]) -> State:
    order: Order
    if position.kind == "wait":
        order = Wait(position.seconds)
    elif position.kind == "send":
        channel = state.channel(position.term.args[1])
        order = Send(next_message(state.id, position.term, channel.sent, channel.read))
    elif position.kind in ("action", "sense"):
        state = replace(state, actions=state.actions + 1)
        order = Perform(message_id(state.id, state.role.agent, state.actions))
    else:
        return _finish(replace(state, position=position), None if position.kind == "end" else position.reason, commands)
    commands.append(order)
    return replace(state, position=position, order=order)


def next_message(conversation: str, term: Struct, sent: Message | None, read: Message | None) -> Message:
    """Numbers a message. `sent` and `read` are the latest messages to and from its receiver.

    Each receiver's messages are counted apart, so that no id tells one peer about another.
    """
    if sent is None:
        sequence, name = 1, message_id(conversation, *map(plain, term.args[:2]), 1)
    else:
        sequence = (sent.sequence or 0) + 1
        name = with_counter(str(sent.id), sequence)
    if read is None:
        return Message(term, name, sequence)
    return Message(term, name, sequence, read.id, read.transaction)


def _finish(state: State, reason: str | None, commands: list[Command]) -> State:
    commands += [SetAside(message, "unread") for message in state.mailbox]
    commands += [SetAside(message, "out of order") for channel in state.channels.values() for message in channel.early]
    commands.append(order := Finish(reason))
    return replace(state, mailbox=(), order=order)


def _take_move(state: State, move: Move, commands: list[Command]) -> State:
    commands.append(Happened(move))
    return _enter(state, move.position, commands)


def _done(state: State, outcome: Struct | None, commands: list[Command]) -> State:
    position, order = state.position, state.order
    if not isinstance(order, (Send, Perform)) or (outcome is None) == (position.kind == "sense"):
        raise ValueError("nothing of the kind was under way")
    move = state.role.move(position, outcome)
    if move is None:
        assert outcome is not None
        return _finish(state, state.role.unexpected(position, outcome), commands)
    if isinstance(order, Send):
        receiver = order.message.term.args[1]
        channel = state.channel(receiver)
        if channel.sent and channel.sent.term is order.message.term:  # a retry may draw a second reply
            state = _expire(state, [(pattern, None) for pattern in position.awaited()])
        state = replace(state, channels={**state.channels, receiver: replace(channel, sent=order.message)})
    return _take_move(state, move, commands)


def _time_out(state: State, commands: list[Command]) -> State:
    position = state.position
    move = state.role.move(position, position.timer) if isinstance(state.order, Wait) and position.timer else None
    if move is None:
        raise ValueError("no timer was running")
    replies = [reply.term for reply in position.options.replies if reply.kind == "receive"]
    expired = [(reply, state.channel(plain(reply.args[0])).sent) for reply in replies]
    return _take_move(_expire(state, expired), move, commands)


def _expire(state: State, waits: Sequence[tuple[Term, Message | None]]) -> State:
    """None is ever forgotten, since a proof counts on a late reply being set aside however late it is."""
    expired = state.expired.copy()
    for pattern, request in waits:
        name = request.id if request else None
        if pattern not in (patterns := expired.get(name, frozenset())):
            expired[name] = patterns | {pattern}
    return replace(state, expired=expired)


def _arrive(state: State, message: Message, commands: list[Command]) -> State:
    """Each sender's messages reach the mailbox once, and in the order in which it sent them."""
    sender = message.term.args[0]
    channel = state.channel(sender)
    is_next = message.sequence == channel.received + 1 and not state.mailbox
    if not is_next and (channel.has_seen(message) or not state.has_room_for(message)):
        commands.append(SetAside(message, "duplicate" if channel.has_seen(message) else "too many"))
        return state
    channel, ready = _release(channel, message)
    if isinstance(state.order, Finish):
        commands.append(SetAside(message, "late"))  # those that it releases have been set aside already
        ready = ()
    return replace(state, channels={**state.channels, sender: channel}, mailbox=state.mailbox + ready)


def _skip(state: State, event: Arrived, commands: list[Command]) -> State:
    assert event.set_aside
    sender = event.message.term.args[0]
    channel, ready = _release(state.channel(sender), event.message)
    commands.append(SetAside(event.message, *event.set_aside))
    released = () if isinstance(state.order, Finish) else ready[1:]
    return replace(state, channels={**state.channels, sender: channel}, mailbox=state.mailbox + released)


def _release(channel: Channel, message: Message) -> tuple[Channel, tuple[Message, ...]]:
    if message.sequence is None:
        if message.id:
            channel = replace(channel, seen=channel.seen.copy())
            channel.seen[message.id] = None
        return channel, (message,)
    if not channel.early and message.sequence == channel.received + 1:
        return replace(channel, received=message.sequence), (message,)
    queue = sorted((*channel.early, message), key=lambda m: m.sequence or 0)
    count = sum(m.sequence == channel.received + n for n, m in enumerate(queue, 1))
    return replace(channel, received=channel.received + count, early=tuple(queue[count:])), tuple(queue[:count])


def _read(state: State, commands: list[Command]) -> State | None:
    """Deals with the first message that can be dealt with. One from a peer whose turn it is not stays.

    So does a deferrable one that does not fit. It answers no request, so it is neither late nor unexpected.
    """
    role, position = state.role, state.position
    for i, message in enumerate(state.mailbox):
        sender = message.term.args[0]
        heard = state.offers(message) if message.deferrable else state.listens_to(sender)
        if heard and (reason := role.drops(position, message.term)):
            commands.append(SetAside(message, "dropped", reason))
            return replace(state, mailbox=state.mailbox[:i] + state.mailbox[i + 1 :])
        move = role.move(position, message.term) if heard else None
        late = state.expired and not message.deferrable and _is_late(state, message, move is not None)
        if not (move if message.deferrable else heard or late):
            continue
        rest = state.mailbox[:i] + state.mailbox[i + 1 :]
        if move and message.deferrable:
            return _take_move(replace(state, mailbox=rest), move, commands)
        if move and not late:
            channels = {**state.channels, sender: replace(state.channel(sender), read=message)}
            return _take_move(replace(state, mailbox=rest, channels=channels), move, commands)
        commands.append(SetAside(message, "late" if late else "unexpected"))
        state = replace(state, mailbox=rest)
        goes_on = late or state.lenient or message.by_callback
        return state if goes_on else _finish(state, role.unexpected(position, message.term), commands)
    return None


def _is_late(state: State, message: Message, fits: bool) -> bool:
    matches, term = state.role.matches, message.term
    # One that fits can be late only for the request that it answers, which spares matching it with all the others.
    answered = message.in_reply_to
    waits = [(answered, state.expired.get(answered, frozenset()) if answered is not None else frozenset())]
    waits = waits if fits else list(state.expired.items())
    matching = {pattern for pattern in {p for _, patterns in waits for p in patterns} if matches(pattern, term)}
    expired = [(request, True) for request, patterns in waits if not matching.isdisjoint(patterns)]
    latest = state.channel(term.args[0]).sent
    answers_latest = latest is not None and latest.id == message.in_reply_to

    def is_awaited() -> bool:
        return any(matches(pattern, term) for pattern in state.position.awaited())

    return late_replies.is_late(fits, expired, message.in_reply_to, answers_latest, is_awaited) is True
