"""Nested transactions: the messages of protocols/negotiation.dylog, and a participant's table of open ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from planner.agents.member import Sent
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.runtime import limits
from planner.runtime.core.conversation import Message
from planner.runtime.message_ids import message_id

E = TypeVar("E")
Path: TypeAlias = tuple[Term, ...]
"""From the outermost transaction inward. The first name is `of(Owner, Name)`; the empty path is no transaction."""

REQUESTS = {("begin", 3), ("plan", 4), ("query", 4), ("prepare", 3), ("commit", 3), ("rollback", 3)}
REPLIES = {("evaluate", 4), ("answer", 4), ("accept", 3), ("reject", 4), ("conflict", 4)}


class Reply(NamedTuple):
    act: str
    value: Term | None = None

    @property
    def succeeded(self) -> bool:
        return self.act in ("answer", "accept", "evaluate")


ACCEPT = Reply("accept")


def rejection(why: str, *details: Term) -> Reply:
    return Reply("reject", Struct(why, details))


def path_of(message: Struct) -> Path | None:
    """Each agent has its own names for transactions, so none can end another's."""
    names, tail = t.split_list(message.args[2])
    if tail is not t.NIL:
        return None
    return (Struct("of", (message.args[0], names[-1])), *names[-2::-1]) if names else ()


def owner_and_name(path: Path) -> tuple[Term, Term]:
    """Who began it, and what they call it."""
    assert isinstance(path[0], Struct)
    owner, root = path[0].args
    return owner, t.make_list([*path[:0:-1], root])


def is_within(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


class MessageFactory:
    """Numbers an agent's messages."""

    def __init__(self, agent: Struct, conversation: str) -> None:
        self._agent, self._conversation, self._count = agent, conversation, 0

    def fresh_id(self) -> str:
        self._count += 1
        return message_id(self._conversation, self._agent, self._count)

    def say(self, act: str, to: Term, name: Term, value: Term | None = None, answers: str | None = None) -> Sent:
        term = Struct(act, (self._agent, to, name, *([] if value is None else [value])))
        transaction = None if name is t.NIL else show(name)[: limits.ID_CHARACTERS]
        return Sent(Message(term, self.fresh_id(), None, answers, transaction))

    def reply(self, request: Message, reply: Reply) -> Sent:
        return self.say(reply.act, request.term.args[0], request.term.args[2], reply.value, request.id)


class TransactionTable(Generic[E]):
    """The transactions that have not ended, and their effects in the order in which they came about.

    A transaction need not be begun before its child is: it is open from the time that the child commits into it.
    """

    def __init__(self) -> None:
        self.open: dict[Path, None] = {}
        self.prepared: set[Path] = set()
        self.effects: list[tuple[Path, E]] = []
        self._lost: set[Path] = set()  # rolled back on this side, which their owner may not know yet

    def begin(self, path: Path) -> Reply:
        self._lost.discard(path)
        if not path or path in self.open:
            return rejection("already_begun" if path else "no_transaction")
        if not (refusal := self._closed(path)):
            self.open[path] = None
        return refusal or ACCEPT

    def knows(self, path: Path) -> bool:
        begun = any(is_within(other, path) for other in (*self.open, *self._lost))
        return begun or any(is_within(path, lost) for lost in self._lost)

    def admits(self, path: Path) -> Reply:
        """Whether work may be done in it."""
        return self._closed(path) or (ACCEPT if path in self.open else rejection("no_transaction"))

    def _closed(self, path: Path) -> Reply | None:
        if any(is_within(path, lost) for lost in self._lost):
            return rejection("rolled_back")
        return rejection("prepared") if any(is_within(path, outer) for outer in self.prepared) else None

    def may_commit(self, path: Path) -> Reply:
        if children := [other for other in self.open if other != path and is_within(other, path)]:
            return rejection("unfinished", owner_and_name(children[0])[1])
        return ACCEPT if path in self.prepared else self.admits(path)

    def under(self, path: Path) -> list[E]:
        return [effect for place, effect in self.effects if is_within(place, path)]

    def commit(self, path: Path) -> list[E]:
        """Its effects. They pass to its parent, and last only if it has none."""
        effects, parent = self.under(path), path[:-1]
        if parent:
            self.open.setdefault(parent)
            self.effects = [(parent if place == path else place, effect) for place, effect in self.effects]
        self._end(path)
        return effects

    def rollback(self, path: Path, unasked: bool = False) -> list[E]:
        """Its effects and its children's, the latest first."""
        effects = self.under(path)[::-1]
        self._end(path)
        if unasked:
            self._lost.add(path)
        return effects

    def _end(self, path: Path) -> None:
        self.open = {other: None for other in self.open if not is_within(other, path)}
        self.prepared = {other for other in self.prepared if not is_within(other, path)}
        self._lost = {other for other in self._lost if not is_within(other, path)}
        self.effects = [(place, effect) for place, effect in self.effects if not is_within(place, path)]

    def roots(self, prepared: bool) -> list[Path]:
        return [root for root in dict.fromkeys([p[:1] for p in self.open]) if (root in self.prepared) == prepared]

    def in_doubt(self, masked: Callable[[Term], Term]) -> str | None:
        """A promise is kept even when its coordinator has fallen silent."""
        held = [f"{masked(name)} of {masked(owner)}" for owner, name in map(owner_and_name, self.roots(prepared=True))]
        return f"it has prepared {', '.join(held)}, and waits for commit or rollback" if held else None
