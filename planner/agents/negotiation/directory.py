"""An environment's directory of the agents inside: which can do a job, after rewriting it by the ontology."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from planner.agents.negotiation.agent_description import NONE, Description, Method, coerce
from planner.agents.negotiation.spec_facts import Facts
from planner.agents.negotiation.transactions import Reply, rejection
from planner.model.logic.terms import Struct, Term

_MOST_REWRITINGS = 64
ACCEPTED = Struct("accepted")
"""Stands for `accept` where answers are gathered or constrained."""


class Candidate(NamedTuple):
    """`job` is in the candidate's own words, and `asked` in the client's."""

    agent: Struct
    method: Method
    job: Term
    asked: Term


@dataclass(frozen=True)
class Directory:
    facts: Facts
    description: Description  # as those outside see it
    descriptions: Sequence[Description]
    outer: Struct

    def candidates(self, wanted: Term, client: Term) -> list[Candidate]:
        """By name for `to(Name, Job)`, by capability for `able(Capability, Job)`, and otherwise by method."""
        proxies = [fact.head.args for fact in self.facts.stated("proxy", 2)]
        own = [proxy for principal, proxy in proxies if principal is client]
        foreign = [proxy for _, proxy in proxies if proxy not in own]
        descriptions = [
            description
            for description in self.descriptions
            if description.agent is not client and description.agent not in foreign
        ]
        while isinstance(wanted, Struct) and wanted.key in (("to", 2), ("able", 2)):
            by_name, (which, wanted) = wanted.name == "to", wanted.args
            descriptions = [
                description
                for description in descriptions
                if (description.agent is which if by_name else which in description.capabilities)
            ]
        rewritings = self.rewritings(wanted)
        found = [each for description in descriptions if (each := _first_fit(description, rewritings))]
        return [each for each in found if each.agent in own] or found

    def rewritings(self, job: Term) -> list[Term]:
        """The job, and all that the ontology turns it into, the nearest first."""
        found = [job]
        for rewriting in found:
            found += [other for other in dict.fromkeys(self._rewritten(rewriting)) if other not in found]
            del found[_MOST_REWRITINGS:]
        return found

    def _rewritten(self, term: Term) -> Iterator[Term]:
        yield from self.facts.find("means", term)
        if isinstance(term, Struct) and ("means", 2) in self.facts.theory.rules:
            for at, part in enumerate(term.args):
                for other in self._rewritten(part):
                    yield Struct(term.name, (*term.args[:at], other, *term.args[at + 1 :]))

    def validated(self, candidate: Candidate, reply: Reply) -> Reply:
        """An answer must be of its method's type. It is put in the common words, and must then be allowed."""
        kind, value = candidate.method.result, reply.value
        if not reply.succeeded:
            return reply
        if reply.act != ("accept" if kind is NONE else "answer") or (
            value is not None and coerce(value, kind) != value
        ):
            return rejection("ill_typed")
        if value is not None and (converted := self.facts.find("converts", candidate.agent, candidate.job, value)):
            reply = Reply("answer", converted[0])
        return self.constrained(candidate.asked, reply)

    def constrained(self, job: Term, reply: Reply) -> Reply:
        """A constraint holds in whichever words the job was put."""
        if reply.succeeded and any(self.facts.holds("forbids", each, value_of(reply)) for each in self.rewritings(job)):
            return rejection("forbidden")
        return reply


def value_of(reply: Reply) -> Term:
    return ACCEPTED if reply.value is None else reply.value


def _first_fit(description: Description, rewritings: list[Term]) -> Candidate | None:
    fitting = (
        Candidate(description.agent, method, job, rewritings[0])
        for job in rewritings
        if (method := description.method_for(job))
    )
    return next(fitting, None)
