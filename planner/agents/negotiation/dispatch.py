"""How an environment answers a query: in turn, in parallel, by contract net or in parts, and else from outside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from planner.agents.member import USER
from planner.agents.negotiation import subqueries
from planner.agents.negotiation.coordinator import Coordinator, Process, Question, replies
from planner.agents.negotiation.directory import Candidate, Directory, value_of
from planner.agents.negotiation.transactions import Path, Reply, rejection
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term

_GATHERING = {(name, 1) for name in ("all", "any", "min", "max", "sum", "count")} | {("aggregate", 2)}
_AWARDING = {("award", 1), ("award", 2)}
_ADDRESSING = {("to", 2), ("able", 2)}
_DEEPEST_SPLIT = 32


class _Attempt(NamedTuple):
    candidate: Candidate
    path: Path
    question: Question


@dataclass(frozen=True)
class Dispatch:
    """Each attempt at an update has a child transaction of its own, which commits only if its answer is used."""

    directory: Directory
    coordinator: Coordinator
    client: Term
    depth: int = 0

    def solve(self, request: Term, path: Path) -> Process[Reply]:
        key = request.key if isinstance(request, Struct) else None
        for rewriting in self.directory.rewritings(request):
            for listed, answer in self.directory.facts.find_several(2, "splits", rewriting):
                return (yield from self._in_parts(request, listed, answer, path))
        if isinstance(request, Struct) and key in _GATHERING:
            reply = yield from self._in_parallel(request, path)
        elif isinstance(request, Struct) and key in _AWARDING:
            reply = yield from self._by_award(request, path)
        else:
            reply = yield from self._in_turn(request, path)
        if reply.act == "reject" and self.client is not self.directory.outer:
            return (yield from self._outward(request, path)) or reply
        return reply

    def evaluate(self, request: Term) -> Process[Reply]:
        candidates = self.directory.candidates(request, self.client)
        bids = yield from replies([self.coordinator.ask("plan", each.agent, (), each.job) for each in candidates])
        ranked = _ranked(bids, None)
        return bids[ranked[0]] if ranked else rejection("no_bid")

    def _attempt(self, candidate: Candidate, parent: Path) -> _Attempt:
        path = self.coordinator.child(parent, candidate.agent) if candidate.method.updates else ()
        return _Attempt(candidate, path, self.coordinator.ask("query", candidate.agent, path, candidate.job))

    def _answers(self, attempts: Sequence[_Attempt]) -> Process[list[Reply]]:
        found = yield from replies([attempt.question for attempt in attempts])
        return [self.directory.validated(each.candidate, reply) for each, reply in zip(attempts, found, strict=True)]

    def _end(self, path: Path, keep: bool) -> None:
        if path:
            (self.coordinator.commit if keep else self.coordinator.rollback)(path)

    def _in_turn(self, request: Term, path: Path) -> Process[Reply]:
        failures = []
        for candidate in self.directory.candidates(request, self.client):
            attempt = self._attempt(candidate, path)
            [reply] = yield from self._answers([attempt])
            self._end(attempt.path, reply.succeeded)
            if reply.succeeded:
                return reply
            failures.append(reply)
        return _failure(failures)

    def _in_parallel(self, request: Struct, path: Path) -> Process[Reply]:
        attempts = [self._attempt(each, path) for each in self.directory.candidates(request.args[-1], self.client)]
        found = yield from self._answers(attempts)
        answers = {at: value_of(reply) for at, reply in enumerate(found) if reply.succeeded}
        used, reply = self._aggregate(request, answers) if answers else ([], _failure(found))
        reply = self.directory.constrained(request, reply)
        for at, attempt in enumerate(attempts):
            self._end(attempt.path, reply.succeeded and at in used)
        return reply

    def _aggregate(self, request: Struct, answers: dict[int, Term]) -> tuple[list[int], Reply]:
        """The answers that count, and what they come to. A tie goes to the agent that is listed first."""
        how, used, listed = request.name, list(answers), t.make_list(answers.values())
        if how == "aggregate":
            values = self.directory.facts.find("aggregates", request.args[0], listed)
            return used, Reply("answer", values[0]) if values else rejection("no_aggregate")
        if how in ("all", "count"):
            return used, Reply("answer", listed if how == "all" else len(answers))
        if how == "any":
            return used[:1], Reply("answer", answers[used[0]])
        numbers = {at: number for at, value in answers.items() if (number := _number(value)) is not None}
        if len(numbers) < len(answers):
            return [], rejection("not_numbers")
        if how == "sum":
            return used, Reply("answer", sum(numbers.values()))
        best = (min if how == "min" else max)(numbers, key=numbers.__getitem__)
        return [best], Reply("answer", answers[best])

    def _by_award(self, request: Struct, parent: Path) -> Process[Reply]:
        """The environment is the client's proxy in a contract net. If the lowest bidder fails, the next is asked."""
        coordinator, calls = self.coordinator, []
        for each in self.directory.candidates(request.args[0], self.client):
            path = coordinator.child(parent, each.agent)
            calls.append(_Attempt(each, path, coordinator.ask("plan", each.agent, path, each.job)))
        bids = yield from replies([call.question for call in calls])
        reply = rejection("no_bid" if calls else "no_such_method")
        for at in _ranked(bids, request.args[1] if len(request.args) == 2 else None):
            winner, path, _ = calls[at]
            [reply] = yield from self._answers(
                [_Attempt(winner, path, coordinator.ask("query", winner.agent, path, winner.job))]
            )
            if reply.succeeded:
                reply = Reply("answer", Struct("awarded", (winner.agent, value_of(bids[at]), value_of(reply))))
                coordinator.commit(path)
                break
        for call in calls:
            coordinator.rollback(call.path)  # the winner's has ended
        return reply

    def _in_parts(self, request: Term, listed: Term, answer: Term, parent: Path) -> Process[Reply]:
        if self.depth >= _DEEPEST_SPLIT:
            return rejection("too_deep")
        path, inner = self.coordinator.child(parent), replace(self, depth=self.depth + 1)
        reply = yield from subqueries.run(listed, answer, lambda job: inner.solve(job, path))
        reply = self.directory.constrained(request, reply)
        self._end(path, reply.succeeded)
        return reply

    def _outward(self, request: Term, parent: Path) -> Process[Reply | None]:
        outer = self.directory.outer
        path = () if outer is USER else self.coordinator.child(parent, outer)
        [reply] = yield from replies([self.coordinator.ask("query", outer, path, request)])
        reply = self.directory.constrained(request, reply)
        for job, answer in _answers_in(request, value_of(reply)) if reply.succeeded else ():
            if not (validated := self.directory.constrained(job, Reply("answer", answer))).succeeded:
                reply = validated
        self._end(path, answered := reply.act in ("answer", "accept"))
        return reply if answered else None


def _answers_in(request: Term, value: Term) -> list[tuple[Term, Term]]:
    """The answers to single jobs that the answer to a request shows, each after its job."""
    if not isinstance(request, Struct):
        return [(request, value)]
    if request.key == ("all", 1):
        return [found for item in t.split_list(value)[0] for found in _answers_in(request.args[0], item)]
    if request.key in _AWARDING and isinstance(value, Struct) and value.key == ("awarded", 3):
        return _answers_in(request.args[0], value.args[-1])
    picking = _ADDRESSING | {("any", 1), ("min", 1), ("max", 1)}
    return _answers_in(request.args[-1], value) if request.key in picking else [(request, value)]


def _number(value: Term | None) -> int | None:
    first = value.args[0] if isinstance(value, Struct) and value.args else value
    return first if isinstance(first, int) else None


def _ranked(bids: Sequence[Reply], limit: Term | None) -> list[int]:
    prices = {at: n for at, bid in enumerate(bids) if bid.act == "evaluate" and (n := _number(bid.value)) is not None}
    within = [at for at, price in prices.items() if limit is None or (isinstance(limit, int) and price <= limit)]
    return sorted(within, key=prices.__getitem__)


def _failure(failures: Sequence[Reply]) -> Reply:
    """A conflict comes first, since it may pass."""
    return min(failures, key=lambda reply: reply.act != "conflict", default=rejection("no_such_method"))
