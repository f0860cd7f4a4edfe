"""A capsule: it negotiates for a program that knows nothing of negotiation."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TypeAlias

from planner.agents.member import Call, Deed, Dropped, Member, Said, Standing
from planner.agents.negotiation.backends.base import CONFLICT, NO_ANSWER, Backend, Errand, Work
from planner.agents.negotiation.config import Facts
from planner.agents.negotiation.interface import DESCRIBE, NONE, Card, fit
from planner.agents.negotiation.transactions import (
    ACCEPT,
    REQUESTS,
    Ledger,
    Path,
    Reply,
    Voice,
    is_within,
    owner_and_name,
    path_of,
    rejection,
)
from planner.model.logic.terms import Struct, Term, show
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Job, Receipt

_Replying: TypeAlias = Generator[Deed, None, Reply]
_HELD = Reply("conflict", Struct("held"))
_ANY_TROUBLE = ("unsent", "blocked", "doubt", "failed")


class Capsule(Member):
    """Its strategy is the rules of its spec. With a `lease`, it takes back what is not prepared in that time."""

    def __init__(self, card: Card, facts: Facts, solver: Backend, conversation: str) -> None:
        self.agent, self._card, self._facts, self._solver = card.agent, card, facts, solver
        self._voice, self._lease = Voice(card.agent, conversation), facts.seconds("lease")
        self._ledger: Ledger[Work] = Ledger()
        self._since: dict[Path, float] = {}

    def take(self, message: Message, now: float) -> Iterator[Deed]:
        term = message.term
        if term.key not in REQUESTS or (path := path_of(term)) is None:
            yield Dropped(term, f"{self.agent} is a capsule, and takes only the requests of a negotiation")
            return
        if term.name == "plan":
            yield self._voice.reply(message, (yield from self._evaluate(term.args[0], term.args[3])))
        elif term.name == "query":
            yield self._voice.reply(message, (yield from self._query(term.args[0], path, term.args[3])))
        elif term.name == "prepare":
            if (vote := self._ledger.may_commit(path)).succeeded:
                self._ledger.prepared.add(path)
            yield self._voice.reply(message, vote)
        elif not path or (term.name == "rollback" and not self._ledger.knows(path)):
            yield Dropped(term, f"{self.agent} has no such open transaction")
        elif term.name == "commit":
            yield from self._commit(message, path)
        elif term.name == "rollback":
            yield from self._rollback(path)
        elif not (begun := self._ledger.begin(path)).succeeded:
            yield Dropped(term, f"{self.agent} cannot begin it: {begun.value}")
        self._since = {root: self._since.get(root, now) for root in self._ledger.roots(prepared=False)}

    def due(self) -> float | None:
        return min(self._since.values()) + self._lease if self._lease and self._since else None

    def tick(self, now: float) -> Iterator[Deed]:
        root = min(self._since, key=self._since.__getitem__)
        del self._since[root]
        yield from self._rollback(root, unasked=True)
        yield self._voice.say("rollback", *owner_and_name(root))

    def finish(self) -> Iterator[Deed]:
        self._since = {}
        for root in self._ledger.roots(prepared=False):
            owner, name = owner_and_name(root)
            yield Said(f"rolls back {show(name)}, which {owner} left open")
            yield from self._rollback(root, unasked=True)

    def standing(self) -> Standing:
        return Standing("prepared", doubts) if (doubts := self._ledger.doubts()) else Standing("quiet")

    def _refusal(self, sender: Term, job: Term) -> Reply | None:
        if not self._card.method_for(job):
            named = isinstance(job, Struct) and any(m.signature.key == job.key for m in self._card.methods)
            return rejection("ill_typed" if named else "no_such_method")
        if self._facts.holds("declines", sender, job):
            return rejection("declined")
        return None

    def _evaluate(self, sender: Term, job: Term) -> _Replying:
        if refusal := self._refusal(sender, job):
            return refusal
        for bid in self._facts.find("bid", job):
            if not (isinstance(bid, Struct) and bid.key == ("result", 1)):
                return Reply("evaluate", bid)
            if (quoted := (yield from self._solve((), bid.args[0]))).act == "answer":
                return Reply("evaluate", quoted.value)
        return rejection("no_bid")

    def _query(self, sender: Term, path: Path, job: Term) -> _Replying:
        if job is DESCRIBE and not self._card.method_for(job):
            return Reply("answer", self._card.written())
        if refusal := self._refusal(sender, job):
            return refusal
        if path and not (admitted := self._ledger.admits(path)).succeeded:
            return admitted
        return (yield from self._solve(path, job))

    def _solve(self, path: Path, job: Term) -> _Replying:
        method, effects = self._card.method_for(job), self._ledger.effects
        if method is None or (method.updates and not path):
            return rejection("no_transaction" if method else "no_such_method")
        assert isinstance(job, Struct)
        if any(self._facts.holds("conflicts", job, work.job) for place, work in effects if not is_within(path, place)):
            return _HELD
        work = Work(method, job, self._voice.fresh_id())
        errand = self._solver.do(work, [earlier for place, earlier in effects if is_within(path, place)])
        asked = Job("perform" if method.result is NONE else "sense", "", Message(job, work.key))
        yield (call := Call(errand, asked, insists=("doubt",) if method.updates else ()))
        if isinstance(result := call.result, Receipt):
            return (yield from self._conclude(path, work._replace(answer=result.value and result.value.args[0])))
        if result in (CONFLICT, NO_ANSWER):
            return _HELD if result == CONFLICT else rejection("no_answer")
        yield Said(f"failed at `{job.name}`: {result and result.reason}")
        return rejection("failed")

    def _conclude(self, path: Path, work: Work) -> _Replying:
        value = None if work.answer is None else fit(work.answer, work.method.result)
        if value is None and work.method.result is not NONE:
            yield Said(f"failed at `{work.job.name}`: its answer is not of the type {work.method.result}")
            if work.method.updates:
                yield self._surely(self._solver.undo(work), "undo", work.job)
            return rejection("failed")
        if work.method.updates:
            self._ledger.effects.append((path, work))
        return ACCEPT if value is None else Reply("answer", value)

    def _commit(self, message: Message, path: Path) -> Iterator[Deed]:
        if not (vote := self._ledger.may_commit(path)).succeeded:
            yield Dropped(message.term, f"{self.agent} cannot commit it: {vote.value}")
            yield from self._rollback(path, unasked=True)
            yield self._voice.reply(message, Reply("rollback"))
        elif (works := self._ledger.commit(path)) and len(path) == 1 and (errand := self._solver.keep(works)):
            yield self._surely(errand, "commit", message.term.args[2])

    def _rollback(self, path: Path, unasked: bool = False) -> Iterator[Deed]:
        for work in self._ledger.rollback(path, unasked):
            yield (call := self._surely(self._solver.undo(work), "undo", work.job))
            yield Said(f"{'undoes' if isinstance(call.result, Receipt) else 'could not undo'} `{work.job.name}`")

    def _surely(self, errand: Errand, what: str, subject: Term) -> Call:
        return Call(errand, Job("perform", "", Message(Struct(what, (subject,)), self._voice.fresh_id())), _ANY_TROUBLE)
