"""The messages that are on their way in a society, and the mishaps that a system's `channel` statements allow.

The seed decides each loss, copy and overtaking. A reliable channel draws no random number, so it leaves a run as it is.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeAlias

from planner.agents.member import Member
from planner.model.ast.channels import RELIABLE, ChannelKind
from planner.model.logic.terms import Term
from planner.runtime.core.conversation import Message

Pair: TypeAlias = tuple[Term, ...]  # a sender and a receiver
Kinds: TypeAlias = Callable[[Term, Term], ChannelKind]
_CHANCE = 0.25  # of a loss, and of each further copy


class Channels:
    def __init__(self, kinds: Kinds | None, draw: random.Random) -> None:
        self._kind, self._random = cache(kinds or (lambda *_: RELIABLE)), draw
        self._queues: dict[Pair, deque[Message]] = {}

    def put(self, message: Message) -> str | None:
        """Why the message is lost, if it is."""
        pair = message.term.args[:2]
        kind = self._kind(*pair)
        if kind.lossy and kind.is_full(len(self._queues.get(pair, ()))):
            return "its channel is full"
        if kind.lossy and self._random.random() < _CHANCE:
            return "its channel lost it"
        self._queues.setdefault(pair, deque()).append(message)
        return None

    def holds_up_sender(self, pair: Pair) -> bool:
        return self._kind(*pair).holds_up_sender(len(self._queues.get(pair, ())))

    def ready(self, idle: Callable[[Term], Member | None]) -> list[tuple[Pair, int]]:
        """The place of each message that can be delivered now."""
        found = []
        for pair, queue in self._queues.items():
            kind, member = self._kind(*pair), idle(pair[1])
            for place in range(len(queue) if kind.unordered else 1)[: kind.bound] if member else ():
                assert member
                # Out of a channel that may do anything else, a message comes only when it is read at once.
                if member.has_room_for(queue[place]) and (
                    kind == RELIABLE or member.reads(queue[place], kind.selective)
                ):
                    found.append((pair, place))
        return found

    def take(self, pair: Pair, place: int) -> tuple[Message, bool]:
        """The message, and whether a copy of it stays."""
        queue = self._queues[pair]
        message, stays = queue[place], self._kind(*pair).duplicating and self._random.random() < _CHANCE
        if not stays:
            del queue[place]
        if not queue:
            del self._queues[pair]
        return message, stays

    def clear(self) -> Iterator[Message]:
        queues, self._queues = self._queues, {}
        return (message for queue in queues.values() for message in queue)
