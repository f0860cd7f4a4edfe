"""An environment: an agent whose inside is other agents."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from planner.agents.member import Deed, Dropped, Member, Standing
from planner.agents.negotiation.coordinator import Coordinator, Process
from planner.agents.negotiation.directory import Directory
from planner.agents.negotiation.dispatch import Dispatch
from planner.agents.negotiation.interface import DESCRIBE
from planner.agents.negotiation.transactions import REPLIES, REQUESTS, Path, Reply, Voice, is_within, path_of
from planner.model.logic.terms import Term
from planner.runtime.core.conversation import Message


class _Request(NamedTuple):
    path: Path
    process: Process[None]


class Environment(Member):
    """It serves requests side by side, but those of one transaction, or of it and its parent, in their order."""

    def __init__(self, directory: Directory, conversation: str, patience: Callable[[Term], float]) -> None:
        self.agent, self._directory = directory.card.agent, directory
        self._desk = Coordinator(Voice(self.agent, conversation), patience)
        self._requests: list[_Request] = []

    def take(self, message: Message, now: float) -> list[Deed]:
        term, self._desk.now = message.term, now
        if term.key in REPLIES:
            if not self._desk.hear(message):
                return [Dropped(term, f"{self.agent} does not wait for it")]
        elif term.key in REQUESTS and (path := path_of(term)) is not None:
            self._requests.append(_Request(path, self._serve(message, path)))
        else:
            return [Dropped(term, f"{self.agent} is an environment, and takes only the messages of a negotiation")]
        return self._go_on()

    def due(self) -> float | None:
        return self._desk.due()

    def tick(self, now: float) -> list[Deed]:
        self._desk.now = now
        self._desk.expire()
        return self._go_on()

    def finish(self) -> list[Deed]:
        """It gives up what is still being asked, as it must when the clock has been stopped."""
        self._requests = []
        for root in self._desk.ledger.roots(prepared=False):
            self._desk.rollback(root, unasked=True)
        return self._go_on()

    def standing(self) -> Standing:
        if awaited := self._desk.awaited():
            return Standing("waiting", f"it waits for a reply from {', '.join(map(str, awaited))}")
        return Standing("prepared", doubts) if (doubts := self._desk.ledger.doubts()) else Standing("quiet")

    def _go_on(self) -> list[Deed]:
        unfinished: list[_Request] = []
        for request in self._requests:
            if any(_are_kin(request.path, other.path) for other in unfinished) or next(request.process, True) is None:
                unfinished.append(request)
        self._requests = unfinished
        deeds, self._desk.deeds = self._desk.deeds, []
        return deeds

    def _serve(self, message: Message, path: Path) -> Process[None]:
        desk, term, reply = self._desk, message.term, None
        dispatch = Dispatch(self._directory, desk, term.args[0])
        if term.name == "plan":
            reply = yield from dispatch.evaluate(term.args[3])
        elif term.name == "query":
            reply = yield from self._query(dispatch, term.args[3], path)
        elif term.name == "prepare":
            reply = yield from desk.prepare(path)
        elif not path or (term.name == "rollback" and not desk.ledger.knows(path)):
            desk.deeds.append(Dropped(term, f"{self.agent} has no such open transaction"))
        elif term.name == "rollback":
            desk.rollback(path)
        elif term.name == "begin" and not (begun := desk.ledger.begin(path)).succeeded:
            desk.deeds.append(Dropped(term, f"{self.agent} cannot begin it: {begun.value}"))
        elif term.name == "commit" and not (vote := (yield from self._commit(path))).succeeded:
            desk.deeds.append(Dropped(term, f"{self.agent} cannot commit it: {vote.value}"))
            reply = Reply("rollback")
        if reply:
            desk.deeds.append(desk.voice.reply(message, reply))

    def _query(self, dispatch: Dispatch, request: Term, path: Path) -> Process[Reply]:
        """A query outside any transaction gets one of its own, so that it has all its effects or none."""
        if request is DESCRIBE:
            return Reply("answer", self._directory.card.written())
        if path:
            admitted = self._desk.ledger.admits(path)
            return (yield from dispatch.solve(request, path)) if admitted.succeeded else admitted
        reply = yield from dispatch.solve(request, path := self._desk.child(()))
        if not reply.succeeded:
            self._desk.rollback(path)
            return reply
        vote = yield from self._commit(path)
        return reply if vote.succeeded else vote

    def _commit(self, path: Path) -> Process[Reply]:
        """The outermost transaction always ends in two phases, whether or not its owner asked for the first."""
        vote = (yield from self._desk.prepare(path)) if len(path) == 1 else self._desk.ledger.may_commit(path)
        if vote.succeeded:
            self._desk.commit(path)
        else:
            self._desk.rollback(path, unasked=True)
        return vote


def _are_kin(one: Path, other: Path) -> bool:
    return bool(one and other) and (is_within(one, other) or is_within(other, one))
