"""A capsule: a participant in nested transactions that wraps a database, Python functions or an HTTP service."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TypeAlias

from planner.agents.member import Call, Dropped, Member, MemberStatus, Output, Remark
from planner.agents.negotiation.agent_description import DESCRIBE, NONE, Description, coerce
from planner.agents.negotiation.backends.base import CONFLICT, NO_ANSWER, Backend, BackendCall, Invocation
from planner.agents.negotiation.directory import value_of
from planner.agents.negotiation.spec_facts import Facts
from planner.agents.negotiation.transactions import (
    ACCEPT,
    REQUESTS,
    MessageFactory,
    Path,
    Reply,
    TransactionTable,
    is_within,
    owner_and_name,
    path_of,
    rejection,
)
from planner.model.logic.terms import Struct, Term, show
from planner.runtime.core.conversation import Message
from planner.runtime.core.effects import Job, Receipt

_Replying: TypeAlias = Generator[Output, None, Reply]
_HELD = Reply("conflict", Struct("held"))
_ANY_FAILURE = ("unsent", "blocked", "doubt", "failed")


class Capsule(Member):
    """Its strategy is the rules of its spec. With a `lease`, it takes back what is not prepared in that time."""

    def __init__(self, description: Description, facts: Facts, backend: Backend, conversation: str) -> None:
        self.agent, self._description, self._facts, self._backend = description.agent, description, facts, backend
        self._messages, self._lease = MessageFactory(description.agent, conversation), facts.seconds("lease")
        self._transactions: TransactionTable[Invocation] = TransactionTable()
        self._since: dict[Path, float] = {}

    def take(self, message: Message, now: float) -> Iterator[Output]:
        term = message.term
        if term.key not in REQUESTS or (path := path_of(term)) is None:
            yield Dropped(term, f"{self.agent} is a capsule, and takes only the requests of a negotiation")
            return
        if term.name == "plan":
            yield self._messages.reply(message, (yield from self._evaluate(term.args[0], term.args[3])))
        elif term.name == "query":
            yield self._messages.reply(message, (yield from self._query(term.args[0], path, term.args[3])))
        elif term.name == "prepare":
            if (vote := self._transactions.may_commit(path)).succeeded:
                self._transactions.prepared.add(path)
            yield self._messages.reply(message, vote)
        elif not path or (term.name == "rollback" and not self._transactions.knows(path)):
            yield Dropped(term, f"{self.agent} has no such open transaction")
        elif term.name == "commit":
            yield from self._commit(message, path)
        elif term.name == "rollback":
            yield from self._rollback(path)
        elif not (begun := self._transactions.begin(path)).succeeded:
            yield Dropped(term, f"{self.agent} cannot begin it: {begun.value}")
        self._since = {root: self._since.get(root, now) for root in self._transactions.roots(prepared=False)}

    def due(self) -> float | None:
        return min(self._since.values()) + self._lease if self._lease and self._since else None

    def tick(self, now: float) -> Iterator[Output]:
        root = min(self._since, key=self._since.__getitem__)
        del self._since[root]
        yield from self._rollback(root, unasked=True)
        yield self._messages.say("rollback", *owner_and_name(root))

    def finish(self) -> Iterator[Output]:
        self._since = {}
        for root in self._transactions.roots(prepared=False):
            owner, name = owner_and_name(root)
            yield Remark(f"rolls back {show(self.masked(name))}, which {self.masked(owner)} left open")
            yield from self._rollback(root, unasked=True)

    def member_status(self) -> MemberStatus:
        return (
            MemberStatus("prepared", in_doubt)
            if (in_doubt := self._transactions.in_doubt(self.masked))
            else MemberStatus("quiet")
        )

    def _refusal(self, sender: Term, job: Term) -> Reply | None:
        if not self._description.method_for(job):
            named = isinstance(job, Struct) and any(m.signature.key == job.key for m in self._description.methods)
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
        if job is DESCRIBE and not self._description.method_for(job):
            return Reply("answer", self._description.written())
        if refusal := self._refusal(sender, job):
            return refusal
        if path and not (admitted := self._transactions.admits(path)).succeeded:
            return admitted
        return (yield from self._solve(path, job))

    def _solve(self, path: Path, job: Term) -> _Replying:
        method, effects = self._description.method_for(job), self._transactions.effects
        if method is None or (method.updates and not path):
            return rejection("no_transaction" if method else "no_such_method")
        assert isinstance(job, Struct)
        if any(
            self._facts.holds("conflicts", job, invocation.job)
            for place, invocation in effects
            if not is_within(path, place)
        ):
            return _HELD
        invocation = Invocation(method, job, self._messages.fresh_id())
        backend_call = self._backend.do(invocation, [earlier for place, earlier in effects if is_within(path, place)])
        asked = Job("perform" if method.result is NONE else "sense", "", Message(job, invocation.key))
        yield (call := Call(backend_call, asked, ("doubt",) if method.updates else (), backend_call.refusal_settles))
        if isinstance(result := call.result, Receipt):
            return (yield from self._conclude(path, invocation._replace(answer=result.value and result.value.args[0])))
        if result in (CONFLICT, NO_ANSWER):
            return _HELD if result == CONFLICT else rejection("no_answer")
        yield Remark(f"failed at `{job.name}`: {result and result.reason}")
        return rejection("failed")

    def _conclude(self, path: Path, invocation: Invocation) -> _Replying:
        value = None if invocation.answer is None else coerce(invocation.answer, invocation.method.result)
        if value is None and invocation.method.result is not NONE:
            yield Remark(f"failed at `{invocation.job.name}`: its answer is not of the type {invocation.method.result}")
            if invocation.method.updates:
                yield self._retried(self._backend.undo(invocation), "undo", invocation.job)
            return rejection("failed")
        if invocation.method.updates:
            self._transactions.effects.append((path, invocation))
        return ACCEPT if value is None else Reply("answer", value)

    def _commit(self, message: Message, path: Path) -> Iterator[Output]:
        if not (vote := self._transactions.may_commit(path)).succeeded:
            yield Dropped(message.term, f"{self.agent} cannot commit it: {self.masked(value_of(vote))}")
            yield from self._rollback(path, unasked=True)
            yield self._messages.reply(message, Reply("rollback"))
        elif (
            (invocations := self._transactions.commit(path))
            and len(path) == 1
            and (backend_call := self._backend.keep(invocations))
        ):
            yield self._retried(backend_call, "commit", message.term.args[2])

    def _rollback(self, path: Path, unasked: bool = False) -> Iterator[Output]:
        for invocation in self._transactions.rollback(path, unasked):
            yield (call := self._retried(self._backend.undo(invocation), "undo", invocation.job))
            yield Remark(
                f"{'undoes' if isinstance(call.result, Receipt) else 'could not undo'} `{invocation.job.name}`"
            )

    def _retried(self, backend_call: BackendCall, what: str, subject: Term) -> Call:
        return Call(
            backend_call, Job("perform", "", Message(Struct(what, (subject,)), self._messages.fresh_id())), _ANY_FAILURE
        )
