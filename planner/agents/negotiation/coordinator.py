"""The coordinator of an environment: its requests and their time-outs, and two-phase commit of nested transactions.

`prepare` succeeds only if every participant has voted to accept.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from planner.agents.member import Output
from planner.agents.negotiation.transactions import MessageFactory, Path, Reply, TransactionTable, rejection
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.runtime.core.conversation import Message

T = TypeVar("T")
Process: TypeAlias = Generator[None, None, T]
"""It yields when it cannot go on, and is tried again after each message and each tick."""


@dataclass(eq=False)
class Question:
    message: Message
    deadline: float
    reply: Reply | None = None


def replies(questions: Sequence[Question]) -> Process[list[Reply]]:
    while not all(question.reply for question in questions):
        yield
    return [question.reply for question in questions if question.reply]


class Coordinator:
    """Each effect in its table of transactions is an agent that takes part."""

    def __init__(self, messages: MessageFactory, timeout_for: Callable[[Term], float]) -> None:
        self.messages, self._timeout_for = messages, timeout_for
        self.transactions: TransactionTable[Term] = TransactionTable()
        self.outputs: list[Output] = []
        self.now = 0.0
        self._questions: list[Question] = []
        self._expired: list[Question] = []  # a late reply must not pass for that to a newer question
        self._steps = 0

    def tell(self, act: str, agent: Term, path: Path, value: Term | None = None) -> Message:
        self.outputs.append(sent := self.messages.say(act, agent, t.make_list(path[::-1]), value))
        return sent.message

    def ask(self, act: str, agent: Term, path: Path, job: Term | None = None) -> Question:
        self._questions.append(Question(self.tell(act, agent, path, job), self.now + self._timeout_for(agent)))
        return self._questions[-1]

    def take_reply(self, message: Message) -> bool:
        """Whether that was a reply in time. One that names no question answers the oldest that it fits."""
        sender, _, name, *value = message.term.args
        fitting = [q for q in (*self._expired, *self._questions) if q.message.term.args[1:3] == (sender, name)]
        question = next((q for q in fitting if q.message.id == message.in_reply_to), fitting[0] if fitting else None)
        if question is None or question.reply:
            self._expired = [other for other in self._expired if other is not question]
            return False
        self._settle(question, Reply(message.term.name, *value))
        return True

    def due(self) -> float | None:
        return min([q.deadline for q in self._questions if q.deadline < math.inf], default=None)

    def expire(self) -> None:
        for question in [question for question in self._questions if question.deadline <= self.now]:
            self._settle(question, rejection("timeout"))
            self._expired.append(question)

    def _settle(self, question: Question, reply: Reply) -> None:
        question.reply = reply
        self._questions.remove(question)

    def awaited(self) -> list[Term]:
        return list(dict.fromkeys([question.message.term.args[1] for question in self._questions]))

    def child(self, parent: Path, agent: Term | None = None) -> Path:
        """Begins a transaction, in which `agent` takes part."""
        self._steps += 1
        path = (*parent, Struct("step" if parent else "request", (self._steps,)))
        self.transactions.begin(path)
        if agent is not None:
            self.transactions.effects.append((path, agent))
            self.tell("begin", agent, path)
        return path

    def commit(self, path: Path) -> None:
        self._tell_all("commit", self.transactions.commit(path), path)

    def rollback(self, path: Path, unasked: bool = False) -> None:
        self._tell_all("rollback", self.transactions.rollback(path, unasked), path)

    def _tell_all(self, act: str, agents: Iterable[Term], path: Path) -> None:
        for agent in dict.fromkeys(agents):
            self.tell(act, agent, path)

    def prepare(self, path: Path) -> Process[Reply]:
        """The first phase. Silence counts as no."""
        if (vote := self.transactions.may_commit(path)).succeeded and path not in self.transactions.prepared:
            agents = list(dict.fromkeys(self.transactions.under(path)))
            votes = yield from replies([self.ask("prepare", agent, path) for agent in agents])
            if against := [agent for agent, vote in zip(agents, votes, strict=True) if vote.act != "accept"]:
                return rejection("not_prepared", against[0])
            self.transactions.prepared.add(path)
        return vote
