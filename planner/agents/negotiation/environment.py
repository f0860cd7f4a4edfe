"""An environment: a broker that passes its clients' queries and transactions on to the agents inside it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from planner.agents.member import Dropped, Member, MemberStatus, Output
from planner.agents.negotiation.agent_description import DESCRIBE
from planner.agents.negotiation.coordinator import Coordinator, Process
from planner.agents.negotiation.directory import Directory, value_of
from planner.agents.negotiation.dispatch import Dispatch
from planner.agents.negotiation.transactions import REPLIES, REQUESTS, MessageFactory, Path, Reply, is_within, path_of
from planner.model.logic.terms import Term
from planner.runtime.core.conversation import Message


class _Request(NamedTuple):
    path: Path
    process: Process[None]


class Environment(Member):
    """It serves requests side by side, but those of one transaction, or of it and its parent, in their order."""

    def __init__(self, directory: Directory, conversation: str, timeout_for: Callable[[Term], float]) -> None:
        self.agent, self._directory = directory.description.agent, directory
        self._coordinator = Coordinator(MessageFactory(self.agent, conversation), timeout_for)
        self._requests: list[_Request] = []

    def take(self, message: Message, now: float) -> list[Output]:
        term, self._coordinator.now = message.term, now
        if term.key in REPLIES:
            if not self._coordinator.take_reply(message):
                return [Dropped(term, f"{self.agent} does not wait for it")]
        elif term.key in REQUESTS and (path := path_of(term)) is not None:
            self._requests.append(_Request(path, self._serve(message, path)))
        else:
            return [Dropped(term, f"{self.agent} is an environment, and takes only the messages of a negotiation")]
        return self._advance()

    def due(self) -> float | None:
        return self._coordinator.due()

    def tick(self, now: float) -> list[Output]:
        self._coordinator.now = now
        self._coordinator.expire()
        return self._advance()

    def finish(self) -> list[Output]:
        """It gives up what is still being asked, as it must when the clock has been stopped."""
        self._requests = []
        for root in self._coordinator.transactions.roots(prepared=False):
            self._coordinator.rollback(root, unasked=True)
        return self._advance()

    def member_status(self) -> MemberStatus:
        if awaited := self._coordinator.awaited():
            return MemberStatus("waiting", f"it waits for a reply from {', '.join(map(str, awaited))}")
        return (
            MemberStatus("prepared", in_doubt)
            if (in_doubt := self._coordinator.transactions.in_doubt(self.masked))
            else MemberStatus("quiet")
        )

    def _advance(self) -> list[Output]:
        unfinished: list[_Request] = []
        for request in self._requests:
            must_queue = any(_are_nested(request.path, other.path) for other in unfinished)
            if must_queue or next(request.process, "ended") != "ended":
                unfinished.append(request)
        self._requests = unfinished
        outputs, self._coordinator.outputs = self._coordinator.outputs, []
        return outputs

    def _serve(self, message: Message, path: Path) -> Process[None]:
        coordinator, term, reply = self._coordinator, message.term, None
        dispatch = Dispatch(self._directory, coordinator, term.args[0])
        if term.name == "plan":
            reply = yield from dispatch.evaluate(term.args[3])
        elif term.name == "query":
            reply = yield from self._query(dispatch, term.args[3], path)
        elif term.name == "prepare":
            reply = yield from coordinator.prepare(path)
        elif not path or (term.name == "rollback" and not coordinator.transactions.knows(path)):
            coordinator.outputs.append(Dropped(term, f"{self.agent} has no such open transaction"))
        elif term.name == "rollback":
            coordinator.rollback(path)
        elif term.name == "begin" and not (begun := coordinator.transactions.begin(path)).succeeded:
            coordinator.outputs.append(Dropped(term, f"{self.agent} cannot begin it: {begun.value}"))
        elif term.name == "commit" and not (vote := (yield from self._commit(path))).succeeded:
            coordinator.outputs.append(Dropped(term, f"{self.agent} cannot commit it: {self.masked(value_of(vote))}"))
            reply = Reply("rollback")
        if reply:
            coordinator.outputs.append(coordinator.messages.reply(message, reply))

    def _query(self, dispatch: Dispatch, request: Term, path: Path) -> Process[Reply]:
        """A query outside any transaction gets one of its own, so that it has all its effects or none."""
        if request is DESCRIBE:
            return Reply("answer", self._directory.description.written())
        if path:
            admitted = self._coordinator.transactions.admits(path)
            return (yield from dispatch.solve(request, path)) if admitted.succeeded else admitted
        reply = yield from dispatch.solve(request, path := self._coordinator.child(()))
        if not reply.succeeded:
            self._coordinator.rollback(path)
            return reply
        vote = yield from self._commit(path)
        return reply if vote.succeeded else vote

    def _commit(self, path: Path) -> Process[Reply]:
        """The outermost transaction always ends in two phases, whether or not its owner asked for the first."""
        vote = (
            (yield from self._coordinator.prepare(path))
            if len(path) == 1
            else self._coordinator.transactions.may_commit(path)
        )
        if vote.succeeded:
            self._coordinator.commit(path)
        else:
            self._coordinator.rollback(path, unasked=True)
        return vote


def _are_nested(one: Path, other: Path) -> bool:
    return bool(one and other) and (is_within(one, other) or is_within(other, one))
