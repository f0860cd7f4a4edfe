"""What a channel from one role to another may do with its messages. Proofs and societies read the same kinds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from planner.model.diagnostics import Span
from planner.model.logic.terms import Term


class ChannelKind(NamedTuple):
    """By default a channel holds any number of messages, and delivers each once, in order.

    With a `bound`, the sender of one more is held up until there is room or, if the channel is `lossy`, that message
    is lost. In a `selective` one, a message that does not fit stays where it is while the wait can end in another way.
    """

    unordered: bool = False
    lossy: bool = False
    duplicating: bool = False
    selective: bool = False
    bound: int | None = None

    def joined(self, other: ChannelKind) -> ChannelKind:
        bounds = [bound for bound in (self.bound, other.bound) if bound is not None]
        flags = {name: getattr(self, name) or getattr(other, name) for name in FLAGS}
        return ChannelKind(**flags, bound=min(bounds, default=None))

    def is_full(self, length: int) -> bool:
        return self.bound is not None and length >= self.bound

    def holds_up_sender(self, length: int) -> bool:
        return self.is_full(length - 1)

    def __str__(self) -> str:
        words = [name for name in FLAGS if getattr(self, name)]
        return ", ".join(words + [f"bounded({self.bound})"] * (self.bound is not None))


FLAGS = ("unordered", "lossy", "duplicating", "selective")
RELIABLE = ChannelKind()


class ChannelRule(NamedTuple):
    """A `channel` statement: it gives its kind to the channel from each of the senders to each of the receivers."""

    senders: tuple[Term, ...]
    receivers: tuple[Term, ...]
    kind: ChannelKind
    span: Span | None = None


def kind_of(rules: Iterable[ChannelRule], sender: Term, receiver: Term, selective: bool = False) -> ChannelKind:
    kind = ChannelKind(selective=selective)
    for rule in rules:
        if sender in rule.senders and receiver in rule.receivers:
            kind = kind.joined(rule.kind)
    return kind
